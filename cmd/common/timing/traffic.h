/* The distinct bytes that a call reads and writes: what any kernel for it would have to move. */
#ifndef DFC_CMD_COMMON_TIMING_TRAFFIC_H
#define DFC_CMD_COMMON_TIMING_TRAFFIC_H

#include "ir/eval/arguments.h"

typedef struct {
    int64_t read, written;
    /* Some subscripts depend on a fold's state or a reduction, or take too many values to list, and
     * were taken to cover their whole dimensions. */
    bool estimated;
} Traffic;

/* An access counts at every point of its indices' ranges, whatever guards it. */
Traffic traffic_count(const Arguments *arguments, Arena *arena);

#endif
