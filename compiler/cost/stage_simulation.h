/* Simulates the plan of a stage graph: a kernel of several nests, in which the tiles of one nest
 * wait for those of the nest before that belong to the same task tile.
 *
 * With a work counter, the task tiles go in rounds, and within a round CTAs take all tiles of the
 * first nest, then of the second, and so on. Task tile n passes its values on in workspace slot n
 * modulo their number. Without one, it goes to cluster n modulo their number, whose CTAs take each
 * nest's tiles in turn and then meet at a barrier. */
#ifndef DFC_COMPILER_COST_STAGE_SIMULATION_H
#define DFC_COMPILER_COST_STAGE_SIMULATION_H

#include "compiler/cost/simulation.h"

/* One nest, for one task tile. */
typedef struct {
    int pieces, chunks; /* its own tiles, and the chunks of each */
    TileCost tile;
} StageCost;

/* A stage graph as it is tiled for passing values through the workspace, or within a cluster. */
typedef struct {
    const char *obstacle; /* why there is no such kernel, or NULL */
    int tiles, slot_bytes, ctas_per_sm;
    LIST(StageCost) stages;
} StageWay;

typedef struct {
    const CostModel *model;
    const StageWay *way;
    bool by_counter; /* an atomic work counter hands out the tiles; otherwise clusters own them */
    bool ragged;     /* the number of task tiles differs from call to call */
    int sms, ctas, cluster, slots;
} StagePlan;

/* There is a fault if some tile would not run once, would wait for a later one, or would find its
 * slot still in use. */
PlanTime simulate_stages(const StagePlan *plan, IntervalList *intervals, Arena *arena);

#endif
