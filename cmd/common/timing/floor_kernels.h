/* The kernels that compete to be the floor. They are baselines, so they are written in PTX. */
#ifndef DFC_CMD_COMMON_TIMING_FLOOR_KERNELS_H
#define DFC_CMD_COMMON_TIMING_FLOOR_KERNELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

enum { FLOOR_VECTOR_BYTES = 16 };

typedef enum { FLOOR_LOADS, FLOOR_BULK, FLOOR_COPY, FLOOR_MEMCPY } FloorMethod;

/* A CTA takes pieces in turn, a grid's width apart. Each kernel's parameters are the source, the
 * destination and the number of bytes, a multiple of FLOOR_VECTOR_BYTES. */
typedef struct {
    FloorMethod method;
    int threads;
    int piece_bytes;
    int ctas_per_sm; /* 0 for a CTA a piece */
    bool evict_first;
} FloorKernel;

extern const FloorKernel floor_kernels[];
extern const size_t floor_kernel_count;

bool floor_kernel_runs_on(const FloorKernel *kernel, int compute_capability);

/* Writes a module in which "floor_N" is floor_kernels[N]. FLOOR_MEMCPY is the driver's own. */
void floor_kernels_write(FILE *out, int compute_capability, bool dependent);

#endif
