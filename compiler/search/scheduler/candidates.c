#include "compiler/search/scheduler/candidates.h"

#include "compiler/cost/prices.h"
#include "compiler/search/sketch.h"

#include <math.h>
#include <string.h>

enum {
    LAST_INPUTS = 4, /* three merges fuse with the later stages */
    /* For fixed cuts: a piece reads this many times its part, and a tile's parts take this much. */
    PIECE_TO_PART = 16,
    BYTES_OF_PIECES = 1 << 20,
};

static bool allows(int pin, int choice) {
    return !pin || pin == choice;
}

static bool has_consumer(int reduce) {
    return reduce == REDUCE_ALL_AT_ONCE || reduce == REDUCE_STREAMING || reduce == REDUCE_TREE;
}

/* Whether a CTA can work this out by itself. */
static bool has_device_form(const Choices *choices) {
    if (choices->queue_order != ORDER_TASK)
        return false;
    if (choices->policy == POLICY_CYCLIC)
        return choices->reduce == REDUCE_NONE;
    return choices->reduce == REDUCE_SLICED &&
           (choices->policy == POLICY_CAPACITY ||
            (choices->policy == POLICY_CLUSTER_LOCAL && choices->cluster > 1));
}

/* Each cluster cuts every tile that it gets, by that tile's length alone. */
static bool runs_in_step(const Choices *choices) {
    return choices->plan == PLAN_DEVICE && choices->policy == POLICY_CLUSTER_LOCAL;
}

/* Makes the choices that no candidates differ in. False if a pin is for another strategy. */
static bool complete(Choices *choices, const Problem *problem) {
    const Choices *pins = &problem->pins;
    choices->queue_order = pins->queue_order ? pins->queue_order : ORDER_TASK;
    if (choices->reduce == REDUCE_TREE)
        choices->tree_shape = pins->tree_shape           ? pins->tree_shape
                              : problem->batch_invariant ? TREE_LEAST_HEIGHT
                                                         : TREE_READY_TIME;
    if (has_consumer(choices->reduce))
        choices->consumer = pins->consumer                        ? pins->consumer
                            : choices->reduce == REDUCE_STREAMING ? CONSUMER_RIGHT
                                                                  : CONSUMER_LEFT;
    return allows(pins->policy, choices->policy) && allows(pins->reduce, choices->reduce) &&
           allows(pins->tree_shape, choices->tree_shape) &&
           allows(pins->consumer, choices->consumer);
}

static void add_clusters(WorkCandidateList *list, Choices choices, const Problem *problem,
                         Arena *arena) {
    bool local = choices.policy == POLICY_CLUSTER_LOCAL;
    int pinned = problem->pins.cluster, last = local ? LARGEST_PORTABLE_CLUSTER : 1;
    for (choices.cluster = pinned ? pinned : local ? 2 : 1;; choices.cluster *= 2) {
        const char *id = arena_format(arena, "%s.%s.%s", plan_names[choices.plan],
                                      policy_names[choices.policy], reduce_names[choices.reduce]);
        if (choices.cluster > 1)
            id = arena_format(arena, "%s.c%d", id, choices.cluster);
        if (choices.plan == PLAN_HOST || has_device_form(&choices))
            LIST_PUSH(arena, *list, (WorkCandidate){.id = id, .choices = choices});
        if (pinned || choices.cluster >= last)
            return;
    }
}

static WorkCandidateList enumerate(PlanSite plan, const Problem *problem, Arena *arena) {
    WorkCandidateList list = {0};
    for (int policy = POLICY_CYCLIC; policy < POLICY_COUNT; policy++) {
        for (int reduce = REDUCE_NONE; reduce < REDUCE_COUNT; reduce++) {
            Choices choices = {.plan = (int)plan, .policy = policy, .reduce = reduce};
            if (complete(&choices, problem))
                add_clusters(&list, choices, problem, arena);
        }
    }
    return list;
}

const char *topology_objection(const Problem *problem, int cluster, Arena *arena) {
    if (cluster > 1 && !problem->most_cluster)
        return arena_format(arena, "%s has no clusters, so the limit is cluster=1",
                            problem->target);
    if (cluster > greatest(problem->most_cluster, 1))
        return arena_format(arena, "a cluster of %s has at most %d CTAs", problem->target,
                            problem->most_cluster);
    if (problem->most_sms > problem->sms)
        return arena_format(arena, "%s has %d SMs", problem->target, problem->sms);
    int sms = problem->most_sms ? problem->most_sms : problem->sms;
    return cluster > sms
               ? arena_format(arena, "a cluster of %d does not fit on %d SMs", cluster, sms)
               : NULL;
}

static bool any_tile_has(const Problem *problem, int chunks) {
    for (size_t i = 0; i < problem->chunks.count; i++)
        if (problem->chunks.items[i] >= (uint32_t)chunks)
            return true;
    return false;
}

static const char *cutting_objection(const Problem *problem, const Choices *choices, Arena *arena) {
    if (problem->uncuttable)
        return problem->uncuttable;
    if (problem->batch_invariant && !runs_in_step(choices) &&
        (choices->policy == POLICY_MINIMAX || choices->policy == POLICY_CLUSTER_LOCAL))
        return "its cuts depend on the other tasks, which batch_invariant forbids";
    if (problem->batch_invariant && choices->tree_shape == TREE_READY_TIME)
        return "ready times depend on the other tasks, which batch_invariant forbids";
    if (choices->policy == POLICY_CLUSTER_LOCAL && !problem->pins.policy &&
        !problem->pins.cluster && !problem->candidate && !any_tile_has(problem, choices->cluster))
        return arena_format(arena, "no task tile has %d chunks", choices->cluster);
    return NULL;
}

/* How many parts shared memory has room for. */
static int room_for_parts(const Problem *problem, bool in_ring) {
    return (in_ring ? problem->ring_bytes : problem->spare_bytes) /
           greatest(problem->tile.part_bytes, 1);
}

/* With scratch_slots=true, all the inputs of a merge are fetched to shared memory at once. */
static const char *choose_landing(WorkCandidate *candidate, const Problem *problem, Arena *arena) {
    Choices *choices = &candidate->choices;
    if (choices->reduce != REDUCE_TREE && choices->reduce != REDUCE_STREAMING)
        return "scratch_slots needs a bound on the slots that are live in a CTA, and this merge "
               "takes all the parts at once";
    int room = room_for_parts(problem, room_for_parts(problem, true) >= 2);
    if (room < 2)
        return arena_format(arena, "scratch_slots needs shared memory for two parts of %d bytes",
                            problem->tile.part_bytes);
    candidate->rules.last_inputs = (uint32_t)least(room, LAST_INPUTS);
    choices->scratch_slots = WISH_TRUE;
    return NULL;
}

static const char *choose_transport(WorkCandidate *candidate, const Problem *problem,
                                    Arena *arena) {
    Choices *choices = &candidate->choices;
    const Choices *pins = &problem->pins;
    bool in_step = runs_in_step(choices);
    bool in_ring = pins->scratch_slots != WISH_FALSE && room_for_parts(problem, true);
    bool shared = choices->cluster > 1 && pins->transport != TRANSPORT_GLOBAL &&
                  (in_step || choices->plan == PLAN_HOST) &&
                  choices->reduce != REDUCE_SECOND_KERNEL &&
                  (in_ring || room_for_parts(problem, false));
    if (pins->transport == TRANSPORT_CLUSTER && !shared)
        return "its parts cannot travel through a cluster's shared memory";
    choices->transport = shared ? TRANSPORT_CLUSTER : TRANSPORT_GLOBAL;
    choices->scratch_slots = shared && in_ring ? WISH_AUTO : WISH_FALSE;
    candidate->rules.gathers = shared || in_step;
    candidate->rules.mimics_device = in_step;
    return pins->scratch_slots != WISH_TRUE || (in_step && shared)
               ? NULL
               : choose_landing(candidate, problem, arena);
}

/* Neither the workload nor the cost model has a say in this. */
static void fix_cuts(PlanRules *rules, const Problem *problem) {
    double part_bytes = fmax(problem->tile.part_bytes, 1);
    double chunks = PIECE_TO_PART * part_bytes / fmax(problem->tile.estimate.chunk_bytes, 1);
    rules->piece_chunks = (uint32_t)fmin(fmax(ceil(chunks), problem->least_share), PLAN_MOST_COST);
    rules->most_pieces =
        (uint32_t)fmin(fmax(ceil(BYTES_OF_PIECES / part_bytes), 2), PLAN_MOST_PIECES);
}

void count_ctas(WorkCandidate *candidate, const Problem *problem, int ctas_per_sm) {
    int cluster = candidate->choices.cluster;
    int sms = cost_model_cluster_sms(problem->model, problem->sms, cluster);
    candidate->sms = greatest(problem->most_sms ? least(sms, problem->most_sms) : sms, cluster);
    candidate->ctas = candidate->sms * ctas_per_sm / cluster * cluster;
}

static const char *work_out(WorkCandidate *candidate, const Problem *problem, Arena *arena) {
    Choices *choices = &candidate->choices;
    const char *objection = topology_objection(problem, choices->cluster, arena);
    if (objection || (choices->plan == PLAN_HOST && problem->unplannable))
        return objection ? objection : problem->unplannable;
    count_ctas(candidate, problem, problem->ctas_per_sm);
    candidate->rules = (PlanRules){(uint32_t)choices->policy,
                                   (uint32_t)choices->reduce,
                                   (uint32_t)choices->queue_order,
                                   (uint32_t)choices->tree_shape,
                                   (uint32_t)choices->consumer,
                                   (uint32_t)choices->cluster,
                                   .last_inputs = LAST_INPUTS,
                                   .item_cost = (uint32_t)problem->item_cost,
                                   .least_share = (uint32_t)problem->least_share};
    choices->transport = TRANSPORT_GLOBAL;
    choices->scratch_slots = WISH_FALSE;
    if (choices->reduce == REDUCE_NONE)
        return problem->pins.transport == TRANSPORT_CLUSTER ? "it cuts no tile, so nothing travels"
                                                            : NULL;
    Prices prices = prices_for(problem->model, &problem->tile, candidate->sms, candidate->ctas,
                               candidate->choices.cluster);
    candidate->rules.merge_cost = (uint32_t)fmin(merge_in_chunks(&prices), PLAN_MOST_COST);
    if (problem->batch_invariant && !runs_in_step(choices))
        fix_cuts(&candidate->rules, problem);
    objection = cutting_objection(problem, choices, arena);
    return objection ? objection : choose_transport(candidate, problem, arena);
}

/* All of these round alike. */
static bool merges_left_to_right(const Choices *choices) {
    return choices->reduce != REDUCE_NONE && choices->reduce != REDUCE_TREE &&
           !runs_in_step(choices) &&
           (choices->reduce != REDUCE_STREAMING || choices->consumer == CONSUMER_RIGHT);
}

/* A kernel for one sequence and one for a batch must agree too, whatever each is chosen for. */
static void keep_one_rounding(const WorkCandidateList *list) {
    bool any = false;
    for (size_t i = 0; i < list->count; i++)
        any |= !list->items[i].rejection && merges_left_to_right(&list->items[i].choices);
    for (size_t i = 0; any && i < list->count; i++)
        if (!list->items[i].rejection && !merges_left_to_right(&list->items[i].choices))
            list->items[i].rejection =
                "it rounds unlike fixed pieces merged from left to right, so under "
                "batch_invariant it must be pinned";
}

static bool names_a_host_plan(const char *id) {
    return id && strncmp(id, plan_names[PLAN_HOST], strlen(plan_names[PLAN_HOST])) == 0;
}

WorkCandidateList list_candidates(const Problem *problem, Arena *arena) {
    WorkCandidateList list = {0};
    if (allows(problem->pins.plan, PLAN_DEVICE) && !names_a_host_plan(problem->candidate))
        list = enumerate(PLAN_DEVICE, problem, arena);
    if (allows(problem->pins.plan, PLAN_HOST) && !list.count)
        list = enumerate(PLAN_HOST, problem, arena);
    for (size_t i = 0; i < list.count; i++)
        list.items[i].rejection = work_out(&list.items[i], problem, arena);
    if (problem->batch_invariant && problem->ragged)
        keep_one_rounding(&list);
    return list;
}
