/* The work that the workload's call makes for the tiles in hand. */
#ifndef DFC_COMPILER_SEARCH_WORK_DEMAND_H
#define DFC_COMPILER_SEARCH_WORK_DEMAND_H

#include "compiler/search/scheduler/problem.h"
#include "compiler/search/tiles/tiling.h"

/* The chunk index of the first fold, or -1. */
int folded_index(const Sketch *sketch);
/* Its further chunk indices. */
IndexSet folded_beside(const Sketch *sketch);
/* Whether its range comes from tensors. */
bool folds_ragged_ranges(const Sketch *sketch);

/* Fills in the problem's part "the work". */
void measure_demand(Problem *problem, const Sketch *sketch);

/* The workload's distribution, which no order of its tasks changes. */
json_t *demand_features(const Sketch *sketch, const Problem *problem);
/* The chunks that a CTA of the workload folds under the chosen tile scheduler; infinite if the
 * workload does not say. */
double mean_share(const Sketch *sketch);

enum { SHORT_ITEM_CHUNKS = 3 }; /* an item with no more fills no pipeline */

#endif
