/* The planner: cuts task tiles into pieces, places them on CTAs and arranges their merges. Its
 * arithmetic is integer, so the same request gives the same bytes anywhere. The compiler plans
 * with it too, to cost its candidates. */
#ifndef DFC_RUNTIME_PLAN_PLANNER_H
#define DFC_RUNTIME_PLAN_PLANNER_H

#include "runtime/plan/format.h"

#include <stdbool.h>
#include <stddef.h>

/* In each of these, 0 is for the compiler: a choice not yet made. */
typedef enum {
    POLICY_AUTO,
    POLICY_CYCLIC,
    POLICY_CAPACITY,
    POLICY_CLUSTER_LOCAL,
    POLICY_MINIMAX,
    POLICY_COPACKED,
    POLICY_COUNT
} Policy;

typedef enum {
    REDUCE_AUTO,
    REDUCE_NONE, /* no tile is cut */
    REDUCE_SLICED,
    REDUCE_ALL_AT_ONCE,
    REDUCE_STREAMING,
    REDUCE_TREE,
    REDUCE_SECOND_KERNEL,
    REDUCE_COUNT
} Reduce;

typedef enum { ORDER_AUTO, ORDER_TASK, ORDER_LONG_FIRST } QueueOrder;
typedef enum { TREE_AUTO, TREE_LEAST_HEIGHT, TREE_READY_TIME } TreeShape;
typedef enum { CONSUMER_AUTO, CONSUMER_LEFT, CONSUMER_RIGHT } Consumer;

enum { PLAN_MOST_CLUSTER = 16, PLAN_MOST_PIECES = 32, PLAN_MOST_COST = 1 << 16 };

/* All that is fixed when the kernel is compiled. Its metadata holds a copy. */
typedef struct PlanRules {
    uint32_t policy, reduce, queue_order, tree_shape, consumer;
    uint32_t cluster;
    uint32_t gathers;     /* whether parts within a cluster are merged in its shared memory */
    uint32_t last_inputs; /* how many a chain's or a tree's last merge takes: 2 or more */

    /* In chunks: what starting a piece costs, and a merge of two; the least that is worth a cut. */
    uint32_t item_cost, merge_cost, least_share;

    /* Unless they are 0, a tile's cuts depend on its own length alone: it falls into pieces of
     * `piece_chunks`, or into longer ones where that would make more than `most_pieces`. */
    uint32_t piece_chunks, most_pieces;

    /* Plans as a kernel does on the device, where a CTA sees no tile but its own. */
    uint32_t mimics_device;
} PlanRules;

typedef struct {
    const PlanRules *rules;
    uint32_t ctas; /* whole clusters, and at most PLAN_MOST_CTAS */
    uint64_t tiles;
    const uint32_t *chunks; /* by task tile; each is below PLAN_OPEN_END */
} PlanRequest;

bool dfcrt_plan_rules_valid(const PlanRules *rules);
uint32_t dfcrt_plan_stamp(const PlanRules *rules);
uint32_t dfcrt_plan_launches(const PlanRules *rules);

/* The workspace has this many slots, and as many counters. */
typedef struct {
    uint32_t per_cta, per_tile;
} SlotBudget;

SlotBudget dfcrt_plan_slots(const PlanRules *rules);

/* The records that any lengths could need, whatever `chunks` is; 0 if that is too many. */
size_t dfcrt_plan_capacity(const PlanRequest *request);

/* Writes the first `header.records` of those. False if the host is out of memory. */
bool dfcrt_plan_make(PlanRecord *plan, const PlanRequest *request);

static inline uint32_t dfcrt_plan_word(const PlanRecord *plan, uint32_t number) {
    return plan[number / PLAN_RECORD_WORDS].words[number % PLAN_RECORD_WORDS];
}

/* The record of merge number 0. */
static inline uint32_t dfcrt_plan_first_merge(const PlanRules *rules, uint32_t ctas) {
    return 1 + dfcrt_plan_launches(rules) * ctas;
}

#endif
