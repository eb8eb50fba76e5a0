/* Preloaded into dfc, it makes the $FAULT_STEP'th change to the file system go wrong: the process
 * is killed there, or that call and all later ones fail with the errno $FAULT_ERRNO. A negative
 * one is a signal to raise instead. A write gets half way first. Programs that dfc starts are left
 * alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static int steps_left, cause;

__attribute__((constructor)) static void begin(void) {
    steps_left = atoi(getenv("FAULT_STEP"));
    cause = atoi(getenv("FAULT_ERRNO"));
    unsetenv("LD_PRELOAD");
}

static bool fails(void) {
    if (steps_left-- > 0)
        return false;
    if (cause <= 0)
        raise(cause ? -cause : SIGKILL);
    errno = cause;
    return cause > 0;
}

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return flags & O_ACCMODE && fails() ? -1 : REAL(open)(path, flags, mode);
}

ssize_t write(int file, const void *bytes, size_t length) {
    struct stat status;
    if (file <= STDERR_FILENO || fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return REAL(write)(file, bytes, length);
    if (steps_left == 0 && cause >= 0)
        REAL(write)(file, bytes, length / 2);
    return fails() ? -1 : REAL(write)(file, bytes, length);
}

int mkdir(const char *path, mode_t mode) {
    return fails() ? -1 : REAL(mkdir)(path, mode);
}

/* Replacing a file takes no room, so a full disk does not strike here. */
int rename(const char *from, const char *to) {
    return cause != ENOSPC && fails() ? -1 : REAL(rename)(from, to);
}
