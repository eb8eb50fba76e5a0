/* Runs numbered jobs in processes of their own, so that one which crashes, hangs or spoils its CUDA
 * context harms no other. The caller must have no other threads, and must not have started CUDA. */
#ifndef DFC_CMD_COMMON_JOBS_PROCESSES_H
#define DFC_CMD_COMMON_JOBS_PROCESSES_H

#include "ir/support/diagnostics.h"

typedef struct Processes Processes;

struct Processes {
    size_t count, width; /* jobs in all, and at once */
    unsigned timeout;    /* in seconds */
    size_t result_bytes;
    void *context;
    /* In the caller's process, in order, just before the job's is forked. May be NULL. */
    void (*prepare)(void *context, size_t job);
    /* In the job's. `result` starts as zeros, and is all that outlives the process. */
    void (*work)(const Processes *processes, size_t job, void *result);
    /* In the caller's, as each ends. `death` says why `work` did not return, or is NULL. */
    void (*finish)(void *context, size_t job, const void *result, const char *death);

    int lock; /* set by processes_run */
};

bool processes_run(Processes *processes, Diagnostics *diagnostics);

/* For `work`: gives the job its whole timeout again. With `alone`, it first waits until no other
 * job that asked to be alone is running. */
void processes_next_step(const Processes *processes, bool alone);

#endif
