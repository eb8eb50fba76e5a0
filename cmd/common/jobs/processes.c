/* A job times itself out by an alarm, and waits for its turn on a file lock. The system ends both
 * with the process, however that dies, so the caller has only to wait for its children. */
#include "cmd/common/jobs/processes.h"

#include "codegen/interrupt.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    pid_t process; /* 0 if it is free */
    size_t job;
    void *result;
} Seat;

void processes_next_step(const Processes *processes, bool alone) {
    alarm(0);
    while (alone && lockf(processes->lock, F_LOCK, 0) != 0 && errno == EINTR)
        continue;
    alarm(processes->timeout);
}

/* Its group holds the tools that it starts, which must not outlive it. */
static void become_job(const Processes *processes, const Seat *seat) {
    setpgid(0, 0);
    (void)signal(SIGTERM, SIG_DFL);
    (void)signal(SIGALRM, SIG_DFL);
    interrupt_catch(SIGTERM);
    interrupt_catch(SIGALRM);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    (void)signal(SIGTTOU, SIG_IGN);
    processes_next_step(processes, false);
    processes->work(processes, seat->job, seat->result);
    _exit(0);
}

static bool start(const Processes *processes, Seat *seat, size_t job, Arena *arena) {
    if (processes->prepare)
        processes->prepare(processes->context, job);
    *seat = (Seat){.job = job, .result = memset(seat->result, 0, processes->result_bytes)};
    (void)fflush(NULL);
    pid_t process = fork();
    if (process == 0)
        become_job(processes, seat);
    if (process < 0)
        processes->finish(processes->context, job, seat->result,
                          arena_format(arena, "could not start: %s", strerror(errno)));
    seat->process = process < 0 ? 0 : process;
    return process > 0;
}

static const char *describe_death(const Processes *processes, int status, Arena *arena) {
    if (WIFEXITED(status))
        return WEXITSTATUS(status)
                   ? arena_format(arena, "ended with status %d", WEXITSTATUS(status))
                   : NULL;
    return WTERMSIG(status) == SIGALRM
               ? arena_format(arena, "did not end within %u s", processes->timeout)
               : arena_format(arena, "crashed: %s", strsignal(WTERMSIG(status)));
}

/* False if the child that ended was no job. Until it is reaped, its group's number is still its. */
static bool finish_one(const Processes *processes, Seat *seats, Arena *arena) {
    siginfo_t ended = {0};
    if (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT) != 0)
        return false;
    Seat *seat = seats, *end = seats + processes->width;
    while (seat < end && seat->process != ended.si_pid)
        seat++;
    if (seat < end)
        kill(-seat->process, SIGKILL);
    int status = 0;
    waitpid(ended.si_pid, &status, 0);
    if (seat == end)
        return false;
    seat->process = 0;
    processes->finish(processes->context, seat->job, seat->result,
                      describe_death(processes, status, arena));
    return true;
}

static void run_in_seats(const Processes *processes, Seat *seats, Arena *arena) {
    size_t started = 0, running = 0;
    while (started < processes->count || running) {
        for (Seat *seat = seats; seat < seats + processes->width; seat++)
            if (!seat->process && started < processes->count)
                running += start(processes, seat, started++, arena);
        if (running)
            running -= finish_one(processes, seats, arena);
    }
}

bool processes_run(Processes *processes, Diagnostics *diagnostics) {
    size_t bytes = processes->width * processes->result_bytes;
    char *results = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    FILE *lock = results == MAP_FAILED ? NULL : tmpfile();
    if (lock) {
        Seat *seats = ARENA_ARRAY(diagnostics->arena, Seat, processes->width);
        for (size_t i = 0; i < processes->width; i++)
            seats[i].result = results + i * processes->result_bytes;
        processes->lock = fileno(lock);
        (void)signal(SIGCHLD, SIG_DFL);
        run_in_seats(processes, seats, diagnostics->arena);
        (void)fclose(lock);
    } else {
        diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot share memory and a lock: %s",
                 strerror(errno));
    }
    if (results != MAP_FAILED)
        munmap(results, bytes);
    return lock != NULL;
}
