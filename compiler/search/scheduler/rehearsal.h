/* Runs a plan as the kernel would, with ranges in place of states and a clock for each CTA. That
 * both proves it right and says how long it takes. */
#ifndef DFC_COMPILER_SEARCH_SCHEDULER_REHEARSAL_H
#define DFC_COMPILER_SEARCH_SCHEDULER_REHEARSAL_H

#include "compiler/search/scheduler/prices.h"

/* The time that a CTA gives to a piece, or to a share of a merge. */
typedef struct {
    uint32_t cta, tile;
    uint32_t first, end; /* the chunks of a piece */
    uint32_t parts;      /* of a merge; 0 for a piece */
    double start_us, end_us;
    uint32_t stage; /* of a stage graph, from 1; `first` is then the number of the piece */
} Stint;

typedef LIST(Stint) StintList;

typedef struct {
    /* NULL if every position is covered once, merges keep the order, slots are within the workspace
     * and not reused while they are live, and no waits form a cycle. */
    const char *fault;
    double us; /* from the first fold to the last CTA's end */
} Rehearsal;

/* With `crowded`, no CTA ever sees the whole grid running, and so none volunteers. */
Rehearsal rehearse(const PlanRecord *plan, const PlanRequest *request, const Prices *prices,
                   bool crowded, Arena *arena);

/* The stints of a plan that has no fault, on a clock that starts with the first fold. */
StintList rehearse_stints(const PlanRecord *plan, const PlanRequest *request, const Prices *prices,
                          Arena *arena);

#endif
