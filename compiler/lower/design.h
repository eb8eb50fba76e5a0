/* A kernel's design: every decision of the lowering, level by level, beside the program it is for.
 * Each pass fills in its part; the thread level then only carries them out. */
#ifndef DFC_COMPILER_LOWER_DESIGN_H
#define DFC_COMPILER_LOWER_DESIGN_H

#include "compiler/cost/model.h"
#include "compiler/lower/async/pipeline.h"
#include "compiler/lower/index/analysis.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/options.h"
#include "compiler/lower/tile/tiling.h"
#include "compiler/lower/work/order.h"
#include "compiler/lower/work/work.h"

typedef struct StageGraph StageGraph;

struct Design {
    Arena *arena;
    Diagnostics *diagnostics;
    const LowerInput *input;
    const Target *target;
    const CostModel *model;
    Options options;
    const StageGraph *graph; /* that this is one phase of, or NULL */
    int first_passed;        /* its tensors from this one on lie in the workspace */
    const char *no_graph;    /* why a program with a `reshare` is no stage graph, or NULL */
    IndexSet demoted;        /* axes that were tasks, and are again in the phases that have them */
    /* The one axis, if its ragged rows are so short that a tile takes a task for each thread. */
    IndexSet short_rows;
    bool trace;

    Program *program;
    Analysis analysis;
    IndexProfile profile[MAX_INDICES];
    double
        extents[MAX_INDICES]; /* that tiles are chosen for: exact, or by the workload, or a guess */

    bool enlarged; /* some of those are beyond the workload, which is only an example */
    Tiling tiling;
    LIST(TileCandidate) tile_candidates; /* the chosen one first */
    Pipeline pipeline;
    Work work;
    Order order;
    LIST(Slicing) slicings; /* from the coarsest */
};

/* price.c */

/* The workload's time by the tiles alone, which is what a stage graph is held against. */
double kernel_us(const Design *design);
/* With all that the later levels found. */
double design_us(const Design *design, const Kernel *kernel);

/* The parts of that for one product's factors that no pipeline copies, and for one `+=`. */
double unbuffered_us(const Design *design, const Value *product);
double contention_us(const Design *design, const Access *access);

/* bottleneck.c: fills in all but the time. */
void find_bottleneck(Quote *price, const Design *design);

/* Whether the tensor is a temporary that one phase of a stage graph passes to another. */
static inline bool is_passed(const Design *design, int tensor) {
    return design->graph && tensor >= design->first_passed;
}

/* The highest member of a set: tasks and axes tend to be written outermost first. */
static inline int innermost(IndexSet indices) {
    return MAX_INDICES - 1 - __builtin_clzll(indices);
}

static inline int power_of_two_above(double number) {
    int power = 1;
    while (power < number && power < EXTENT_LIMIT)
        power *= 2;
    return power;
}

static inline int round_up(int number, int multiple) {
    return (number + multiple - 1) / multiple * multiple;
}

static inline int least(int left, int right) {
    return left < right ? left : right;
}

static inline int greatest(int left, int right) {
    return left > right ? left : right;
}

#endif
