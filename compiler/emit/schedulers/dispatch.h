/* The dispatcher, which runs any queue of a host plan (runtime/plan/format.h).
 *
 * A damaged plan makes the kernel trap. Other CTAs may act on it until then, so each number in it
 * is clamped to its range before it becomes an address. */
#ifndef DFC_COMPILER_EMIT_SCHEDULERS_DISPATCH_H
#define DFC_COMPILER_EMIT_SCHEDULERS_DISPATCH_H

#include "compiler/emit/schedulers/arrivals.h"

typedef struct {
    Emitter *emitter;
    const PlanRules *rules;
    Reg plan, records;
    Reg slot_count; /* and as many counters */
    TileSpace *space;
    Reg started;     /* a variable, as read_started left it */
    Arrival arrival; /* variables: each clerk's latest */
} Dispatcher;

typedef struct {
    Reg words[PLAN_RECORD_WORDS];
} LoadedRecord;

#define STEP_FIELD(record, member) ((record)->words[offsetof(PlanStep, member) / 4])
#define MERGE_FIELD(record, member) ((record)->words[offsetof(PlanMerge, member) / 4])

/* dispatch.c */

/* `number`, clamped to 0 .. count - 1. */
Reg held_below(Emitter *emitter, Reg number, Reg count);
LoadedRecord load_record(const Dispatcher *dispatcher, Reg number);
Reg load_plan_word(const Dispatcher *dispatcher, Reg number);

/* queued_merges.c */

/* Whether parts in the workspace are merged at arrival counters, within the one launch. */
bool merges_by_climbing(const PlanRules *rules);
void declare_queued_merges(Emitter *emitter);

void run_gather(Dispatcher *dispatcher, const LoadedRecord *step);
void run_merge(Dispatcher *dispatcher, const LoadedRecord *step);
void run_arrivals(Dispatcher *dispatcher, const LoadedRecord *step);
void run_climb(Dispatcher *dispatcher, const LoadedRecord *step);

#endif
