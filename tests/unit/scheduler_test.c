/* The planner and the scheduler on random lengths and topologies, with no program. */
#include "compiler/cost/constants.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/support/json.h"
#include "ir/eval/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    int sms, cluster;
} Topology;

static const Topology topologies[] = {{4, 2}, {8, 4}, {6, 3}, {16, 8}, {132, 2}, {5, 1}, {1, 1}};

/* A kernel much like a decode. */
static Problem problem_on(Topology topology, Arena *arena) {
    CostModel *model =
        arena_copy(arena, cost_model_load(NULL, &(Diagnostics){.arena = arena}), 1, sizeof *model);
    model->cluster_4_share = model->cluster_8_share = 1;
    return (Problem){.counted = true,
                     .tile = {{0.3, 1, 32768, 8192, .memory_share = 1}, 128, .part_bytes = 8448},
                     .item_cost = 1,
                     .least_share = 2,
                     .ctas_per_sm = 1,
                     .ring_bytes = 1 << 17,
                     .target = "a GPU",
                     .sms = topology.sms,
                     .most_cluster = PLAN_MOST_CLUSTER,
                     .model = model,
                     .pins = {PLAN_HOST, .cluster = topology.cluster}};
}

static void add_tiles(Problem *problem, int count, uint32_t chunks, Arena *arena) {
    for (int i = 0; i < count; i++, problem->tiles++)
        LIST_PUSH(arena, problem->chunks, chunks);
}

/* From no tiles to several a CTA, and from empty ranges to ones that dwarf the rest. */
static Problem random_problem(Topology topology, Random *random, Arena *arena) {
    Problem problem = problem_on(topology, arena);
    int64_t count = random_below(random, 2 + (topology.sms << random_below(random, 3)));
    int64_t most_bits = 1 + random_below(random, 14);
    for (int64_t i = 0; i < count; i++)
        add_tiles(&problem, 1,
                  (uint32_t)random_below(random, 1 << random_below(random, most_bits + 1)), arena);
    problem.ragged = random_below(random, 2);
    problem.item_cost = (int)random_below(random, 5);
    problem.least_share = 1 + (int)random_below(random, 8);
    problem.batch_invariant = random_below(random, 4) == 0;
    problem.pins.plan = random_below(random, 6) ? PLAN_HOST : PLAN_DEVICE;
    problem.pins.transport = (int)random_below(random, 4) == 0;
    if (problem.pins.plan == PLAN_DEVICE)
        return problem;
    problem.pins.queue_order = (int)random_below(random, 3);
    problem.pins.consumer = (int)random_below(random, 5) % 3;
    problem.pins.tree_shape = random_below(random, 4) == 0 ? TREE_LEAST_HEIGHT : TREE_AUTO;
    problem.pins.scratch_slots = random_below(random, 4) == 0 ? WISH_TRUE : WISH_AUTO;
    problem.ring_bytes = problem.tile.part_bytes * (2 + (int)random_below(random, 3));
    return problem;
}

static PlanRequest request_of(const Problem *problem, const WorkCandidate *candidate) {
    return (PlanRequest){&candidate->rules, (uint32_t)candidate->ctas, problem->chunks.count,
                         problem->chunks.items};
}

static const char *fault_of(const Problem *problem, const WorkCandidate *candidate,
                            const PlanRecord *plan, bool crowded, Arena *arena) {
    PlanRequest request = request_of(problem, candidate);
    Prices prices = prices_for(problem->model, &problem->tile, candidate->sms, candidate->ctas,
                               candidate->choices.cluster);
    return simulate_plan(plan, &request, &prices, crowded, arena).fault;
}

/* Whatever the buffer held, the same bytes are written, and none beyond. */
static void check_writing(const Problem *problem, const WorkCandidate *candidate, Arena *arena) {
    PlanRequest request = request_of(problem, candidate);
    size_t capacity = dfcrt_plan_capacity(&request), used = candidate->plan->header.records;
    PlanRecord *dirty = ARENA_ARRAY(arena, PlanRecord, used + 1);
    memset(dirty, 0xa5, (used + 1) * sizeof *dirty);
    assert_true(used <= capacity && dfcrt_plan_make(dirty, &request));
    assert_memory_equal(dirty, candidate->plan, used * sizeof *dirty);
    assert_int_equal(dirty[used].words[0], 0xa5a5a5a5);
}

static void check_replay(const Selection *selection, Arena *arena) {
    Diagnostics diagnostics = {.arena = arena};
    Text text = {.arena = arena};
    Problem again;
    json_write(problem_write(selection->problem, arena), JSON_COMPACT, &text);
    json_t *json = json_read(&text);
    assert_true(
        problem_read(&again, json, &(JsonFile){&(SourceFile){.path = "plan"}, &diagnostics}));
    json_decref(json);
    const Selection *replayed = select_schedule(&again, arena);
    assert_string_equal(replayed->fingerprint, selection->fingerprint);
    for (size_t i = 0; i < selection->candidates.count; i++) {
        const WorkCandidate *one = &selection->candidates.items[i];
        const WorkCandidate *other = &replayed->candidates.items[i];
        assert_true(one->cost_us == other->cost_us && !one->plan == !other->plan);
        if (one->plan)
            assert_memory_equal(one->plan, other->plan,
                                one->plan->header.records * sizeof *one->plan);
    }
}

static int check_candidates(const Selection *selection, Arena *arena) {
    int legal = 0;
    for (size_t i = 0; i < selection->candidates.count; i++) {
        const WorkCandidate *candidate = &selection->candidates.items[i];
        if (candidate->rejection && strstr(candidate->rejection, "its plan"))
            fail_msg("%s: %s", candidate->id, candidate->rejection);
        if (candidate->rejection)
            continue;
        assert_true(dfcrt_plan_rules_valid(&candidate->rules));
        assert_null(fault_of(selection->problem, candidate, candidate->plan, true, arena));
        assert_true(candidate->cost_us >= selection->selected->cost_us);
        check_writing(selection->problem, candidate, arena);
        legal++;
    }
    return legal;
}

static void every_legal_plan_validates_and_replays(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(topologies); i++) {
        int legal = 0, seeds = topologies[i].sms > 100 ? 25 : 150;
        for (int seed = 0; seed < seeds; seed++) {
            Arena arena = {0};
            Random random = random_stream((uint64_t)seed, i);
            Problem problem = random_problem(topologies[i], &random, &arena);
            const Selection *selection = select_schedule(&problem, &arena);
            assert_non_null(selection->selected);
            legal += check_candidates(selection, &arena);
            check_replay(selection, &arena);
            arena_free(&arena);
        }
        assert_true(legal > 5 * seeds);
    }
}

/* Its CTAs arrive in several rounds, and each has many parts of one tree. */
static void a_cta_may_have_more_parts_than_clerks(void **state) {
    (void)state;
    Arena arena = {0};
    Problem problem = problem_on((Topology){3, 1}, &arena);
    problem.batch_invariant = true;
    add_tiles(&problem, 20, 1000, &arena);
    const Selection *selection = select_schedule(&problem, &arena);
    assert_true(check_candidates(selection, &arena) >= 15);
    arena_free(&arena);
}

static PlanStep *find_step(PlanRecord *plan, StepKind kind, int skip) {
    for (uint32_t cta = 0; cta < plan->header.ctas; cta++)
        for (uint32_t at = 1 + cta; at; at = plan[at].step.next)
            if (plan[at].step.kind == kind && skip-- == 0)
                return &plan[at].step;
    abort();
}

static PlanMerge *first_merge(PlanRecord *plan) {
    return &plan[1 + plan->header.ctas].merge;
}

static void leave_a_gap(PlanRecord *plan) {
    find_step(plan, STEP_FOLD, 0)->fold.end--;
}

static void swap_two_inputs(PlanRecord *plan) {
    uint32_t *inputs = plan[first_merge(plan)->inputs / PLAN_RECORD_WORDS].words, first = inputs[0];
    inputs[0] = inputs[1];
    inputs[1] = first;
}

static void share_a_slot(PlanRecord *plan) {
    find_step(plan, STEP_FOLD, 1)->fold.slot = find_step(plan, STEP_FOLD, 0)->fold.slot;
}

static void leave_the_workspace(PlanRecord *plan) {
    find_step(plan, STEP_FOLD, 0)->fold.slot = (int32_t)(2 * plan->header.ctas);
}

static void finish_a_part(PlanRecord *plan) {
    find_step(plan, STEP_FOLD, 0)->fold.slot = SLOT_FINISH;
}

static void never_arrive(PlanRecord *plan) {
    PlanStep *arrival = find_step(plan, STEP_ARRIVE, 1);
    *arrival = (PlanStep){.kind = STEP_REST};
}

static void skip_a_barrier(PlanRecord *plan) {
    find_step(plan, STEP_GATHER, 0)->barriers = 0;
}

static void end_early(PlanRecord *plan) {
    for (int i = 0; i < 4; i++)
        find_step(plan, STEP_GATHER, i)->next = 0;
}

static void a_spoiled_plan_is_found_out(void **state) {
    static const struct {
        void (*spoil)(PlanRecord *plan);
        int cluster;
        const char *fault;
    } cases[] = {
        {leave_a_gap, 1, "not neighbouring"},
        {swap_two_inputs, 1, "in order"},
        {share_a_slot, 1, "reused while it is live"},
        {leave_the_workspace, 1, "outside the workspace"},
        {finish_a_part, 1, "without all of its range"},
        {never_arrive, 1, "cycle"},
        {skip_a_barrier, 4, "barrier"},
        {end_early, 4, "ends while its shared slot"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Arena arena = {0};
        Problem problem = problem_on((Topology){4, cases[i].cluster}, &arena);
        problem.pins.policy = POLICY_CAPACITY;
        problem.pins.reduce = REDUCE_SLICED;
        add_tiles(&problem, 1, 400, &arena);
        const WorkCandidate *selected = select_schedule(&problem, &arena)->selected;
        PlanRecord *plan =
            arena_copy(&arena, selected->plan, selected->plan->header.records, sizeof *plan);
        assert_null(fault_of(&problem, selected, plan, false, &arena));
        cases[i].spoil(plan);
        const char *fault = fault_of(&problem, selected, plan, false, &arena);
        if (!fault || !strstr(fault, cases[i].fault))
            fail_msg("wanted '%s', and got '%s'", cases[i].fault, fault ? fault : "no fault");
        arena_free(&arena);
    }
}

/* The search for tiles must see what the scheduler will. */
static void the_formula_for_equal_tiles_agrees_with_the_simulation(void **state) {
    static const struct {
        int tiles;
        uint32_t chunks;
    } cases[] = {{1, 4000}, {12, 256}, {64, 128}, {132, 64}, {140, 64}, {500, 32}, {2000, 16}};
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Arena arena = {0};
        Problem problem = problem_on((Topology){132, 0}, &arena);
        problem.pins.plan = PLAN_DEVICE;
        add_tiles(&problem, cases[i].tiles, cases[i].chunks, &arena);
        const WorkCandidateList *list = &select_schedule(&problem, &arena)->candidates;
        assert_int_equal(list->count, 5);
        for (const WorkCandidate *one = list->items; one < list->items + list->count; one++) {
            Prices prices =
                prices_for(problem.model, &problem.tile, one->sms, one->ctas, one->choices.cluster);
            double us = even_work_us(&prices, (Policy)one->choices.policy, one->choices.cluster,
                                     cases[i].tiles, cases[i].chunks, problem.least_share);
            if (fabs(us / one->cost_us - 1) > 0.1)
                fail_msg("%s on %d tiles: %g us against %g", one->id, cases[i].tiles, us,
                         one->cost_us);
        }
        arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_legal_plan_validates_and_replays),
        cmocka_unit_test(a_cta_may_have_more_parts_than_clerks),
        cmocka_unit_test(a_spoiled_plan_is_found_out),
        cmocka_unit_test(the_formula_for_equal_tiles_agrees_with_the_simulation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
