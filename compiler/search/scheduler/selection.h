/* The scheduler: picks among the candidates by a record or by the cost model. */
#ifndef DFC_COMPILER_SEARCH_SCHEDULER_SELECTION_H
#define DFC_COMPILER_SEARCH_SCHEDULER_SELECTION_H

#include "compiler/search/scheduler/candidates.h"

typedef struct Selection {
    const Problem *problem;
    WorkCandidateList candidates;
    RecordLookup record;

    const WorkCandidate *selected; /* or NULL, and then `reason` says why there is none */
    const char *reason;
    const char *fingerprint; /* of the selected plan */
} Selection;

Selection *select_schedule(const Problem *problem, Arena *arena);

/* What each CTA does when, under the selected plan, as the cost model has it. */
IntervalList selection_intervals(const Selection *selection, Arena *arena);

/* The candidates, the choice and its reason, as the artifact's "scheduler" has them. */
json_t *selection_write(const Selection *selection);
/* The selected plan's fingerprint and totals; if `in_full`, its steps too. */
json_t *plan_write(const Selection *selection, bool in_full);

/* What `dfc plan` writes: the problem, and all that follows from it. */
json_t *plan_file_write(const Selection *selection, Arena *arena);
/* The problem of such a file. */
bool plan_file_read(Problem *problem, json_t *json, const JsonFile *file);

#endif
