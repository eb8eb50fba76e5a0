/* Simulates a tile scheduler's plan. Each CTA has a clock, and a partial state is only the range of
 * chunks that it covers. That both checks the plan and says how long it takes. */
#ifndef DFC_COMPILER_COST_SIMULATION_H
#define DFC_COMPILER_COST_SIMULATION_H

#include "compiler/cost/prices.h"

/* The time that a CTA gives to one split of a task tile, or to its share of a merge. */
typedef struct {
    uint32_t cta, tile;
    uint32_t first, end; /* the chunks of a split */
    uint32_t parts;      /* of a merge; 0 for a split */
    double start_us, end_us;
    uint32_t stage; /* of a stage graph, from 1; `first` is then the number of its tile */
} Interval;

typedef LIST(Interval) IntervalList;

typedef struct {
    /* NULL if every position is covered once, merges keep the order, slots are within the workspace
     * and not reused while they are live, and no waits form a cycle. */
    const char *fault;
    double us; /* from the first fold to the last CTA's end */
} Simulation;

/* A plan's whole time, with the launch, rounded as a plan file has it. */
typedef struct {
    const char *fault; /* or NULL */
    double us;
    double imbalance_us; /* the part of that which allows for calls unlike the workload */
} PlanTime;

/* A CTA volunteers to wait for a merge and share it only if it has seen the whole grid running.
 * With `crowded`, as on a GPU that other kernels use too, none does. */
Simulation simulate_plan(const PlanRecord *plan, const PlanRequest *request, const Prices *prices,
                         bool crowded, Arena *arena);

/* The intervals of a plan that has no fault, on a clock that starts with the first fold. */
IntervalList simulate_intervals(const PlanRecord *plan, const PlanRequest *request,
                                const Prices *prices, Arena *arena);

#endif
