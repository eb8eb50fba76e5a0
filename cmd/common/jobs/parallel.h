/* Runs numbered jobs on several threads, and finishes them in order. */
#ifndef DFC_CMD_COMMON_JOBS_PARALLEL_H
#define DFC_CMD_COMMON_JOBS_PARALLEL_H

#include "ir/support/arena.h"

typedef struct {
    size_t count;
    void *context;
    void (*work)(void *context, size_t job); /* any number at once */
    /* One at a time, and as soon as this job and all before it have been worked. May be NULL. */
    void (*finish)(void *context, size_t job);
} Jobs;

/* The caller is one of the threads, so this works even if no other can be started. */
void jobs_run(const Jobs *jobs, size_t threads, Arena *arena);

/* The processors that this process may run on. */
size_t processor_count(void);

/* Lets the main thread's stack grow as large as that of a job's thread. */
void main_stack_enlarge(void);

#endif
