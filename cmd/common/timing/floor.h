/* Floors: the time of the best plain kernel that only reads, or only copies, a number of bytes. The
 * benchmark scripts call these functions too. */
#ifndef DFC_CMD_COMMON_TIMING_FLOOR_H
#define DFC_CMD_COMMON_TIMING_FLOOR_H

#include "runtime/dfcrt.h"

#include <stdbool.h>

typedef struct Floors Floors;

typedef struct {
    double microseconds;
    char variant[64]; /* the kernel that won */
} Floor;

/* With `dependent`, the kernels use programmatic dependent launch. */
DfcStatus floors_open(Floors **floors, bool dependent, DfcError *error);
void floors_close(Floors *floors);

/* A copy reads `bytes` and writes as many. */
DfcStatus floors_measure(Floor *floor, Floors *floors, uint64_t bytes, bool copy, DfcError *error);

#endif
