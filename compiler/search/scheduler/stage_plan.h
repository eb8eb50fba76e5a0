/* The scheduler's candidates for a stage graph. */
#ifndef DFC_COMPILER_SEARCH_SCHEDULER_STAGE_PLAN_H
#define DFC_COMPILER_SEARCH_SCHEDULER_STAGE_PLAN_H

#include "compiler/search/scheduler/candidates.h"

WorkCandidateList list_stage_candidates(const Problem *problem, Arena *arena);

/* Simulates the candidate, and keeps its intervals. */
PlanTime evaluate_stages(WorkCandidate *candidate, const Problem *problem, Arena *arena);

#endif
