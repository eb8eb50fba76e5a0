/* A plan's bounds, and the order of its making. */
#include "runtime/plan/draft.h"

#include <stdlib.h>
#include <string.h>

bool dfcrt_plan_rules_valid(const PlanRules *rules) {
    bool fixed = rules->piece_chunks != 0;
    return rules->policy > POLICY_AUTO && rules->policy < POLICY_COUNT &&
           rules->reduce > REDUCE_AUTO && rules->reduce < REDUCE_COUNT && rules->cluster >= 1 &&
           rules->cluster <= PLAN_MOST_CLUSTER && rules->last_inputs >= 2 &&
           rules->least_share >= 1 && rules->item_cost <= PLAN_MOST_COST &&
           rules->merge_cost <= PLAN_MOST_COST && fixed == (rules->most_pieces != 0) &&
           rules->most_pieces <= PLAN_MOST_PIECES &&
           !(fixed && rules->policy == POLICY_CLUSTER_LOCAL) &&
           !(rules->gathers && rules->reduce == REDUCE_SECOND_KERNEL);
}

/* FNV-1a by words. It is never 0, so zeroed memory is no plan. */
uint32_t dfcrt_plan_stamp(const PlanRules *rules) {
    uint32_t words[sizeof *rules / sizeof(uint32_t)], hash = 0x811c9dc5;
    memcpy(words, rules, sizeof words);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = (hash ^ words[i]) * 0x01000193;
    return hash >> 1 | 1;
}

uint32_t dfcrt_plan_launches(const PlanRules *rules) {
    return rules->reduce == REDUCE_SECOND_KERNEL ? 2 : 1;
}

/* A tile that is cut into pieces of at most a fair share is longer than one, so it makes fewer than
 * two parts for each share that it fills. */
SlotBudget dfcrt_plan_slots(const PlanRules *rules) {
    if (rules->reduce == REDUCE_NONE || rules->piece_chunks)
        return (SlotBudget){0, rules->reduce == REDUCE_NONE ? 0 : rules->most_pieces};
    if (rules->policy != POLICY_CLUSTER_LOCAL)
        return (SlotBudget){2, 0};
    return (SlotBudget){(uint32_t)greater(rules->cluster, 4),
                        rules->mimics_device ? rules->cluster : 0};
}

static uint64_t most_parts(const PlanRequest *request) {
    SlotBudget slots = dfcrt_plan_slots(request->rules);
    return (uint64_t)slots.per_cta * request->ctas + slots.per_tile * request->tiles;
}

/* A part brings at most a fold, a merge, a record of inputs, and two steps towards the merge. */
size_t dfcrt_plan_capacity(const PlanRequest *request) {
    if (request->tiles >= PLAN_MOST_RECORDS)
        return 0;
    uint64_t records = dfcrt_plan_first_merge(request->rules, request->ctas) + request->ctas +
                       request->tiles + 5 * most_parts(request);
    return records < PLAN_MOST_RECORDS ? records : 0;
}

static void *carve(char *memory, size_t *used, size_t count, size_t size) {
    size_t at = *used;
    *used += divide_up(count * size, sizeof(uint64_t)) * sizeof(uint64_t);
    return memory ? memory + at : NULL;
}

/* Returns the bytes that it takes; without `memory` it only counts them. */
static size_t lay_out(Draft *draft, const PlanRequest *request, char *memory) {
    size_t parts = most_parts(request), pieces = request->tiles + parts, used = 0;
    draft->queues = carve(memory, &used, draft->first_merge - 1, sizeof(Queue));
    draft->cluster_barriers = carve(memory, &used, draft->ctas, sizeof(uint32_t));
    if (memory)
        memset(memory, 0, used);
    draft->pieces = carve(memory, &used, pieces, sizeof(Piece));
    draft->order = carve(memory, &used, pieces, sizeof(uint32_t));
    draft->spare = carve(memory, &used, pieces, sizeof(uint32_t));
    draft->heap = carve(memory, &used, draft->ctas + 1, sizeof(uint64_t));
    draft->operands = carve(memory, &used, draft->ctas + PLAN_MOST_PIECES, sizeof(Operand));
    draft->gathered = carve(memory, &used, PLAN_MOST_CLUSTER, sizeof(Operand));
    draft->arrivals = carve(memory, &used, parts, sizeof(Arrival));
    return used;
}

static void find_shares(Draft *draft) {
    uint64_t chunks = 0, line = 0;
    for (uint32_t tile = 0; tile < draft->tiles; tile++) {
        chunks += draft->chunks[tile];
        line += weight_of(draft, draft->chunks[tile]);
    }
    draft->fair_chunks = greater(divide_up(chunks, draft->ctas), draft->rules->least_share);
    draft->quota = greater(divide_up(line, draft->ctas), draft->rules->least_share);
}

bool dfcrt_plan_make(PlanRecord *plan, const PlanRequest *request) {
    Draft draft = {request->rules, request->chunks, (uint32_t)request->tiles, request->ctas,
                   .plan = plan};
    draft.records = draft.first_merge = dfcrt_plan_first_merge(request->rules, request->ctas);
    char *memory = malloc(lay_out(&draft, request, NULL));
    if (!memory)
        return false;
    lay_out(&draft, request, memory);
    memset(plan, 0, draft.records * sizeof *plan);
    find_shares(&draft);
    dfcrt_draft_pieces(&draft);
    dfcrt_draft_steps(&draft);
    plan->header = (PlanHeader){dfcrt_plan_stamp(request->rules), draft.ctas, draft.tiles,
                                draft.merge_count, draft.records};
    free(memory);
    return true;
}
