/* The time of a finished kernel, by which the search holds it against others for the same work. */
#ifndef DFC_COMPILER_COST_KERNEL_TIME_H
#define DFC_COMPILER_COST_KERNEL_TIME_H

#include "compiler/cost/execution.h"

/* One loop nest, with what is decided after its tiles. */
typedef struct {
    TiledKernel tiled;
    const bool *buffered; /* by access: whether the pipeline does fetch it ahead */
    bool lacks_pipeline;  /* some product loops over many tiles without a pipeline */
    int split_fold;       /* the program's stage whose chunks are split among CTAs, or -1 */
    Chain chain;
    const int *bins_bytes; /* by tensor, as in TensorSchedule; or NULL */
    double plan_us;        /* under the tile scheduler's plan; not used in a stage graph */
} PlannedNest;

typedef struct {
    LIST(PlannedNest) nests; /* one, unless it is a stage graph */
    const Emitted *emitted;
    int resident_ctas;     /* that an SM holds at once */
    double snapshot_bytes; /* of the inouts that each call copies before it starts */
} PlannedKernel;

double kernel_time_us(const PlannedKernel *kernel);

/* The links of a chain whose loads, if all are on their way, just keep the memory busy. */
double links_in_flight(const CostModel *model, const Estimate *estimate);

/* The least that the instructions of one nest take. */
double execution_us(const PlannedKernel *whole, int number);

/* The parts of the time for a product's factors that no pipeline copies, for one `+=`, for one
 * store of accumulators, and for one load. */
double unbuffered_us(const PlannedNest *nest, const Value *product);
double contention_us(const PlannedNest *nest, const Access *access);
double narrow_stores_us(const TiledKernel *kernel, const Access *access);
double gather_us(const TiledKernel *kernel, const Access *access);

/* Shared memory adds only an i32 by itself. Other types retry a compare-and-swap, which is slow
 * where the lanes of a warp must collide. Such a tensor gets bins for each thread, or none. */
bool swaps_collide(CallSize call, int number);

#endif
