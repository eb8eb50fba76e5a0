#define _GNU_SOURCE /* for pipe2 and environ */
#include "codegen/process.h"

#include "codegen/interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* An errno value, or 0. */
static int spawn(pid_t *child, const char *const *arguments, int output) {
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!error)
        error = posix_spawn(child, arguments[0], &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

/* Kills the child if dfc is to end. Another thread may have taken the signal, hence the polling. */
static void drain(int descriptor, pid_t child, Text *output) {
    enum { POLL_MILLISECONDS = 50 };
    char block[4096];
    while (!interrupt_is_pending()) {
        if (poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, POLL_MILLISECONDS) <= 0)
            continue;
        ssize_t count = read(descriptor, block, sizeof block);
        if (count > 0)
            text_append(output, block, (size_t)count);
        else if (count == 0 || errno != EINTR)
            return;
    }
    kill(child, SIGKILL);
}

static const char *await(pid_t child, Arena *arena) {
    int status;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return arena_format(arena, "could not be waited for: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return arena_format(arena, "was killed by signal %d (%s)", WTERMSIG(status),
                            strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) ? arena_format(arena, "failed with status %d", WEXITSTATUS(status))
                               : NULL;
}

const char *process_run(const char *const *arguments, Text *output) {
    /* Closed on exec, or the child of another thread would hold the pipe open. */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return arena_format(output->arena, "could not be started: %s", strerror(errno));
    pid_t child;
    interrupt_hold();
    int error = spawn(&child, arguments, ends[1]);
    close(ends[1]);
    if (!error)
        drain(ends[0], child, output);
    close(ends[0]);
    const char *failure =
        error ? arena_format(output->arena, "could not be started: %s", strerror(error))
              : await(child, output->arena);
    interrupt_release();
    return failure;
}

const char *process_own_folder(Arena *arena) {
    char *path = arena_allocate(arena, PATH_MAX, 1);
    char *slash = readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? strrchr(path, '/') : NULL;
    if (!slash)
        return NULL;
    *slash = '\0';
    return path;
}
