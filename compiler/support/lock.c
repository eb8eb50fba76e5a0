/* The lock is on a hidden file beside the one in question, which is itself replaced by a rename.
 * Not on their folder: NFS locks only what is open for writing. */
#include "compiler/support/lock.h"

#include "compiler/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* The holder deletes the file, so whoever waited for it must start again. */
static bool is_still_at(int descriptor, const char *path) {
    struct stat held, named;
    return fstat(descriptor, &held) == 0 && stat(path, &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

static int take_turn(FileLock *lock, const char *path) {
    while (!lock->path) {
        int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (descriptor < 0)
            return errno;
        int error = flock(descriptor, LOCK_EX) == 0 ? 0 : errno;
        if (!error && is_still_at(descriptor, path))
            *lock = (FileLock){path, descriptor};
        else
            close(descriptor);
        if (error && error != EINTR)
            return error;
    }
    return 0;
}

int lock_acquire(FileLock *lock, const char *path, Arena *arena) {
    struct stat status;
    *lock = (FileLock){0};
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) /* it holds nothing to lose */
        return 0;
    path = path_absolute(arena, path);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *folder = arena_format(arena, "%.*s", (int)(name - path), path);
    int error = slash ? folder_create(arena, folder) : 0;
    return error ? error
                 : take_turn(lock,
                             arena_format(arena, "%s" TEMPORARY_PREFIX "%s.lock", folder, name));
}

void lock_release(const FileLock *lock) {
    if (!lock->path)
        return;
    unlink(lock->path);
    close(lock->descriptor);
}
