/* A pool of threads that lives for one list of jobs. */
#define _GNU_SOURCE
#include "cmd/common/jobs/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>

/* The passes recurse along a program's chains of operations. The longest take about 16 MB, by how
 * dfc was built. */
enum { STACK_BYTES = 64 << 20 };

typedef struct {
    const Jobs *jobs;
    pthread_mutex_t lock;
    size_t started, finished;
    bool *worked;
} Pool;

static void *serve(void *argument) {
    Pool *pool = argument;
    const Jobs *jobs = pool->jobs;
    pthread_mutex_lock(&pool->lock);
    while (pool->started < jobs->count) {
        size_t job = pool->started++;
        pthread_mutex_unlock(&pool->lock);
        jobs->work(jobs->context, job);
        pthread_mutex_lock(&pool->lock);
        pool->worked[job] = true;
        while (jobs->finish && pool->finished < jobs->count && pool->worked[pool->finished])
            jobs->finish(jobs->context, pool->finished++);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

void jobs_run(const Jobs *jobs, size_t threads, Arena *arena) {
    Pool pool = {.jobs = jobs,
                 .lock = PTHREAD_MUTEX_INITIALIZER,
                 .worked = ARENA_ARRAY(arena, bool, jobs->count)};
    pthread_t *others = ARENA_ARRAY(arena, pthread_t, jobs->count);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    size_t count = 0;
    while (count + 1 < threads && count + 1 < jobs->count &&
           pthread_create(&others[count], &attributes, serve, &pool) == 0)
        count++;
    pthread_attr_destroy(&attributes);

    serve(&pool);
    for (size_t i = 0; i < count; i++)
        pthread_join(others[i], NULL);
}

size_t processor_count(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
}

void main_stack_enlarge(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= STACK_BYTES)
        return;
    limit.rlim_cur = limit.rlim_max < STACK_BYTES ? limit.rlim_max : STACK_BYTES;
    setrlimit(RLIMIT_STACK, &limit);
}
