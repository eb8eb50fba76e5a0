/* Chooses the tile scheduler: how task tiles go to CTAs, whether a fold is cut between them, and
 * what must be kept in the workspace. It asks search/scheduler, and keeps the answer.
 */
#ifndef DFC_COMPILER_SEARCH_WORK_WORK_H
#define DFC_COMPILER_SEARCH_WORK_WORK_H

#include "compiler/search/tiles/tiling.h"
#include "ir/schedule/compact.h"
#include "ir/thread/kernel.h"

typedef struct Sketch Sketch;
typedef struct Selection Selection;

typedef struct {
    const Selection *selection;
    bool on_host;
    PlanRules rules;
    int split_stage; /* or -1 */
    Chain chain;

    bool persistent; /* as many CTAs as fit at once; otherwise one for each task tile */
    int ctas_per_sm;

    bool shared_slots;    /* the parts of a gathering lie in shared memory, not in the workspace */
    bool fetches_parts;   /* the inputs of other merges are copied there first */
    bool slots_in_ring;   /* both may use the pipeline's part of it */
    bool tiles_in_step;   /* they have equal ranges and share loads, so are best cut alike */
    IndexSet team_tasks;  /* where ranges differ: the tasks whose tiles share the largest load */
    bool polls_parts;     /* as in TileScheduler, */
    CompactState compact; /* and so is this */

    /* By tensor. */
    Hazard *hazards;
    int *bins_bytes; /* as in TensorSchedule; NULL if no tensor has bins */
} Work;

bool plan_work(Sketch *sketch);

/* The parts of that which a stage graph needs too. */
struct Problem *pose_topology(const Sketch *sketch);
struct TileCost tile_cost(const Tiling *tiling, int part_bytes);
int count_ctas_per_sm(const Sketch *sketch, const Tiling *tiling);
bool refuse_work_pins(const Sketch *sketch, const char *reason);
/* Refuses a state in the workspace that has no size, and sets `any` if there is one. */
bool bound_memory_states(const Sketch *sketch, bool *any);
void find_hazards(Sketch *sketch);

/* chain.c */

/* For a kernel as it is without a chain: whether one is worth pricing. */
bool might_gain_as_chain(const Sketch *sketch);
/* Fills in Work.chain, or says why these tiles allow none. */
bool plan_chain(Sketch *sketch);
/* Reports the obstacle, and returns false. */
bool refuse_chain(const Sketch *sketch, const char *obstacle);

/* At least the number of task tiles, from sizes and scalars alone; or NULL. */
const Value *task_tile_bound(const Sketch *sketch);

/* What the states of a fold take in the slot of a part. */
int part_bytes(const Sketch *sketch, int fold, const CompactState *compact);
/* As TileScheduler.plans_first. There is then one role of producers, and it has no idle warps. */
bool producers_plan_first(const Sketch *sketch);
/* compact.c: the state that the parts may hold in f16, if any. */
CompactState choose_compact_state(const Sketch *sketch);

/* Whether the pins allow the kernel to take whole task tiles round-robin. */
bool schedule_is_round_robin(const Sketch *sketch);

/* For a program with ragged tasks: whether the scheduler may cut their tiles. */
bool cuts_ragged_tasks(const Sketch *sketch);

#endif
