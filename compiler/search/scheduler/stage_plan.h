/* The candidates of a stage graph, and their plans.
 *
 * Through global memory, CTAs draw tickets. The task tiles go in rounds, and within a round the
 * tickets list all pieces of the first stage, then of the second, and so on. Tile n has slot n
 * modulo their number. Through a cluster, tile n goes to cluster n modulo their number, whose CTAs
 * take each stage's pieces in turn and then meet. */
#ifndef DFC_COMPILER_SEARCH_SCHEDULER_STAGE_PLAN_H
#define DFC_COMPILER_SEARCH_SCHEDULER_STAGE_PLAN_H

#include "compiler/search/scheduler/candidates.h"

WorkCandidateList list_stage_candidates(const Problem *problem, Arena *arena);

/* Makes the candidate's plan and gives it a cost; or a rejection, if some piece would not run once,
 * would wait for a later one, or would find its slot still in use. */
void evaluate_stages(WorkCandidate *candidate, const Problem *problem, Arena *arena);

#endif
