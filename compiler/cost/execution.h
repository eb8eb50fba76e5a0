/* What a warp's instructions take for one task tile, from the kernel's thread IR: the cycles for
 * which they keep an SM's pipes busy, and those of their longest chain of dependences. */
#ifndef DFC_COMPILER_COST_EXECUTION_H
#define DFC_COMPILER_COST_EXECUTION_H

#include "compiler/cost/tiled_kernel.h"
#include "compiler/emit/emit.h"

typedef struct {
    double busy_cycles; /* of the SM's busiest pipe, for all the computing warps of a CTA */
    double wait_cycles; /* for results, barriers and loads, on an SM that has nothing else to do */
} Execution;

/* For the kernel's nest of this number, whose loops run as often as `kernel->call` says. */
Execution trace_execution(const TiledKernel *kernel, const Emitted *emitted, int nest);

#endif
