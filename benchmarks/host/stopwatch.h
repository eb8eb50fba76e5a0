/* The host's clock, and the median of its readings. */
#ifndef DFC_BENCHMARKS_HOST_STOPWATCH_H
#define DFC_BENCHMARKS_HOST_STOPWATCH_H

#include <stdlib.h>
#include <time.h>

static inline double now_us(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * (double)time.tv_sec + 1e-3 * (double)time.tv_nsec;
}

static inline int ascending(const void *left, const void *right) {
    double one = *(const double *)left, other = *(const double *)right;
    return (one > other) - (one < other);
}

/* Sorts the times. */
static inline double median(double *times, size_t count) {
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}

#endif
