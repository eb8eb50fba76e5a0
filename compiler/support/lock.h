/* Taking turns at a file that several processes read, change and replace. */
#ifndef DFC_COMPILER_SUPPORT_LOCK_H
#define DFC_COMPILER_SUPPORT_LOCK_H

#include "ir/support/arena.h"

typedef struct {
    const char *path; /* NULL if nothing is held */
    int descriptor;
} FileLock;

/* Waits for the turn at `path`, which need not exist, and makes its folder. Returns 0, or the errno
 * of why it cannot be locked. A process that dies gives up its turn. */
int lock_acquire(FileLock *lock, const char *path, Arena *arena);
void lock_release(const FileLock *lock);

#endif
