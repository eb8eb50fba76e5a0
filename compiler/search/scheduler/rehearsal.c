#include "compiler/search/scheduler/rehearsal.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    bool live;
    uint32_t tile, first, end;
    /* For a shared slot: the barriers that its cluster had passed when it was last written, and
     * when another CTA may first write it again. */
    uint32_t written, released;
} Slot;

typedef struct {
    uint32_t arrivals, volunteers;
    uint32_t shares;    /* that are done, */
    uint64_t rank_sum;  /* and the sum of their ranks */
    uint32_t barriers;  /* passed by the last share of a gathering */
    double complete_us; /* the latest arrival */
} Meeting;

/* What a CTA learned by arriving at a merge. */
typedef struct {
    uint32_t merge, rank;
    bool volunteered, last;
} Ticket;

typedef struct {
    uint32_t at;           /* its step, or 0 at the end */
    uint32_t owed, passed; /* barriers: still before that step, and in all */
    bool at_barrier;
    Ticket tickets[PLAN_CLERKS];
    double clock_us, folded_us, claim_us;
    Slot shared;
} Runner;

typedef struct {
    uint32_t waiting, passed;
    double latest_us, opened_us;
} Gate;

typedef struct {
    const PlanRecord *plan;
    const PlanRequest *request;
    const Prices *prices;
    bool crowded;
    Arena *arena;
    StintList *stints; /* or NULL, if none are wanted */
    const char *fault;

    Runner *runners;
    const Runner **by_folds; /* in the order in which their folds end */
    Gate *gates;             /* by cluster */
    Meeting *meetings;
    Slot *slots;
    size_t slot_count;
    bool *finished; /* by tile */
} Grid;

static bool fail(Grid *grid, const char *fault) {
    grid->fault = grid->fault ? grid->fault : fault;
    return false;
}

static uint32_t cta_of(const Grid *grid, const Runner *runner) {
    return (uint32_t)(runner - grid->runners);
}

static const PlanMerge *merge_at(Grid *grid, uint32_t number) {
    const PlanRequest *request = grid->request;
    if (number >= grid->plan->header.merges || number >= grid->slot_count) {
        fail(grid, "a step names a merge that has no counter");
        return NULL;
    }
    return &grid->plan[dfcrt_plan_first_merge(request->rules, request->ctas) + number].merge;
}

static Slot *workspace_slot(Grid *grid, int64_t number) {
    if (number >= 0 && (size_t)number < grid->slot_count)
        return &grid->slots[number];
    fail(grid, "a slot is outside the workspace");
    return NULL;
}

/* Hands a state to its slot, or to the later stages. */
static bool deliver(Grid *grid, Runner *runner, int32_t place, Slot state) {
    if (state.tile >= grid->request->tiles)
        return fail(grid, "a step names a tile that does not exist");
    if (place == SLOT_FINISH) {
        if (state.first != 0 || state.end != PLAN_OPEN_END || grid->finished[state.tile])
            return fail(grid, "a tile is finished twice, or without all of its range");
        grid->finished[state.tile] = true;
        return true;
    }
    Slot *slot = place == SLOT_SHARED ? &runner->shared : workspace_slot(grid, place);
    if (!slot || slot->live || slot->released > runner->passed)
        return fail(grid, "a slot is reused while it is live");
    state.live = true;
    state.written = runner->passed;
    state.released = 0;
    *slot = state;
    return true;
}

static void spend(Runner *runner, Price price) {
    runner->clock_us += price.own_us;
    runner->claim_us += price.claim_us;
}

/* It ends now. */
static void note_stint(Grid *grid, const Runner *runner, Stint stint) {
    stint.cta = cta_of(grid, runner);
    stint.end_us = runner->clock_us;
    if (grid->stints)
        LIST_PUSH(grid->arena, *grid->stints, stint);
}

static bool run_fold(Grid *grid, Runner *runner, const PlanStep *step) {
    Slot state = {.tile = step->fold.tile, .first = step->fold.first, .end = step->fold.end};
    if (!deliver(grid, runner, step->fold.slot, state))
        return false;
    if (state.end < state.first || state.end == 0)
        return fail(grid, "a piece ends before it starts, or leaves the start to another");
    double end = fmax(fmin(state.end, grid->request->chunks[state.tile]), state.first);
    Stint stint = {.tile = state.tile, state.first, (uint32_t)end, .start_us = runner->clock_us};
    if (step->fold.slot == SLOT_FINISH) {
        spend(runner, price_of_fold(grid->prices, end - state.first));
    } else {
        spend(runner, price_of_piece(grid->prices, end - state.first));
        spend(runner, price_of_part(grid->prices, step->fold.slot == SLOT_SHARED));
    }
    runner->folded_us = runner->clock_us;
    note_stint(grid, runner, stint);
    return true;
}

static Slot *input_of(Grid *grid, const Runner *runner, const PlanMerge *merge, uint32_t i,
                      bool gathered) {
    uint32_t word = merge->inputs + i;
    uint32_t cluster = grid->request->rules->cluster;
    uint32_t input = word / PLAN_RECORD_WORDS < grid->plan->header.records
                         ? dfcrt_plan_word(grid->plan, word)
                         : UINT32_MAX;
    if (!gathered)
        return workspace_slot(grid, input);
    Slot *slot = input < cluster
                     ? &grid->runners[cta_of(grid, runner) / cluster * cluster + input].shared
                     : NULL;
    if (slot && slot->written < runner->passed)
        return slot;
    fail(grid, "a shared slot is outside the cluster, or read with no barrier after its write");
    return NULL;
}

/* The last share frees the inputs and delivers the result. */
static bool join_inputs(Grid *grid, Runner *runner, const PlanMerge *merge, bool gathered) {
    Slot whole = {.tile = merge->tile};
    for (uint32_t i = 0; i < merge->count; i++) {
        Slot *input = input_of(grid, runner, merge, i, gathered);
        if (!input || !input->live || input->tile != merge->tile ||
            (i && input->first != whole.end))
            return fail(grid, "a merge's inputs are not neighbouring parts of its tile, in order");
        whole.first = i ? whole.first : input->first;
        whole.end = input->end;
        input->live = false;
        bool in_place = input == &runner->shared && merge->slot == SLOT_SHARED;
        input->released = gathered && !in_place ? runner->passed + 1 : 0;
    }
    return deliver(grid, runner, merge->slot, whole);
}

static bool run_share(Grid *grid, Runner *runner, uint32_t number, uint32_t rank, uint32_t sharers,
                      bool gathered) {
    const PlanMerge *merge = merge_at(grid, number);
    if (!merge || merge->count < 2 || rank >= sharers)
        return fail(grid, "a merge has fewer than two inputs, or a share that does not exist");
    Meeting *meeting = &grid->meetings[number];
    Stint stint = {.tile = merge->tile, .parts = merge->count, .start_us = runner->clock_us};
    runner->clock_us += merge_us(grid->prices, merge->count, sharers, gathered);
    if (merge->slot != SLOT_FINISH) {
        runner->clock_us +=
            price_of_part(grid->prices, merge->slot == SLOT_SHARED).own_us / sharers;
    } else if (grid->prices->tile.shares_last_pass) {
        spend(runner, price_of_last_pass(grid->prices, sharers));
        runner->folded_us = runner->clock_us;
    }
    note_stint(grid, runner, stint);
    meeting->rank_sum += rank;
    if (meeting->shares++ && meeting->barriers != runner->passed && gathered)
        return fail(grid, "the shares of a gathering lie between different barriers");
    meeting->barriers = runner->passed;
    if (meeting->shares < sharers)
        return true;
    if (meeting->shares > sharers || meeting->rank_sum != (uint64_t)sharers * (sharers - 1) / 2)
        return fail(grid, "a share of a merge is made twice");
    return join_inputs(grid, runner, merge, gathered);
}

static bool arrive(Grid *grid, const Runner *runner, Ticket *ticket, uint32_t number,
                   bool volunteers) {
    const PlanMerge *merge = merge_at(grid, number);
    if (!merge)
        return false;
    Meeting *meeting = &grid->meetings[number];
    *ticket = (Ticket){number, meeting->volunteers, volunteers && !grid->crowded,
                       ++meeting->arrivals == merge->count};
    meeting->volunteers += ticket->volunteered;
    meeting->complete_us = fmax(meeting->complete_us, runner->clock_us);
    return meeting->arrivals <= merge->count || fail(grid, "too many arrive at a merge");
}

static bool run_arrivals(Grid *grid, Runner *runner, const PlanStep *step) {
    uint32_t count = step->arrive.climbs;
    if (count > PLAN_CLERKS || (uint64_t)step->next + count > grid->plan->header.records)
        return fail(grid, "an arrival has too many climbs");
    runner->clock_us += grid->prices->model->signal_us;
    for (uint32_t i = 0; i < count; i++) {
        const PlanStep *climb = &grid->plan[step->next + i].step;
        if (climb->kind != STEP_CLIMB || climb->climb.clerk != i)
            return fail(grid, "an arrival's climbs do not follow it");
        if (!arrive(grid, runner, &runner->tickets[i], climb->merge, climb->climb.volunteers))
            return false;
    }
    return true;
}

/* False while it waits. */
static bool run_climb(Grid *grid, Runner *runner, const PlanStep *step) {
    const CostModel *model = grid->prices->model;
    Ticket *ticket = &runner->tickets[step->climb.clerk % PLAN_CLERKS];
    for (const PlanMerge *merge; (merge = merge_at(grid, ticket->merge));) {
        const Meeting *meeting = &grid->meetings[ticket->merge];
        if (!ticket->volunteered && (!ticket->last || meeting->volunteers))
            return true;
        if (meeting->arrivals < merge->count)
            return false;
        if (meeting->complete_us > runner->clock_us)
            runner->clock_us = meeting->complete_us + model->l2_round_trip_us;
        uint32_t sharers = meeting->volunteers ? meeting->volunteers : 1;
        if (!run_share(grid, runner, ticket->merge, ticket->rank, sharers, false) ||
            merge->slot == SLOT_FINISH)
            return true;
        if (merge->parent <= ticket->merge || sharers > 1)
            return fail(grid, "a merge leads to an earlier one, or is shared and leads on");
        runner->clock_us += model->signal_us;
        arrive(grid, runner, ticket, merge->parent, merge->volunteers && step->climb.may_wait);
    }
    return false;
}

/* False while it waits. */
static bool pass_barriers(Grid *grid, Runner *runner) {
    uint32_t cluster = grid->request->rules->cluster;
    Gate *gate = &grid->gates[cta_of(grid, runner) / cluster];
    for (; runner->owed; runner->owed--) {
        if (!runner->at_barrier) {
            runner->at_barrier = true;
            gate->latest_us = fmax(gate->latest_us, runner->clock_us);
            if (++gate->waiting == cluster)
                *gate =
                    (Gate){.passed = gate->passed + 1,
                           .opened_us = gate->latest_us + grid->prices->model->cluster_barrier_us};
        }
        if (gate->passed == runner->passed)
            return false;
        runner->at_barrier = false;
        runner->passed++;
        runner->clock_us = gate->opened_us;
    }
    return true;
}

static bool run_step(Grid *grid, Runner *runner, const PlanStep *step) {
    switch (step->kind) {
    case STEP_REST:
        return true;
    case STEP_FOLD:
        return run_fold(grid, runner, step);
    case STEP_GATHER:
    case STEP_MERGE:
        return run_share(grid, runner, step->merge, step->share.rank, step->share.count,
                         step->kind == STEP_GATHER);
    case STEP_ARRIVE:
        return run_arrivals(grid, runner, step);
    case STEP_CLIMB:
        return run_climb(grid, runner, step);
    default:
        return fail(grid, "a step is of no known kind");
    }
}

static void enter(Grid *grid, Runner *runner, uint32_t at) {
    if (at && (at <= runner->at || at >= grid->plan->header.records))
        fail(grid, "a queue leads backwards, or out of the plan");
    runner->at = grid->fault ? 0 : at;
    runner->owed = runner->at ? grid->plan[at].step.barriers : 0;
}

/* Changes whenever a CTA gets any further. */
static double progress_of(const Runner *runner) {
    return runner->clock_us + runner->at + runner->passed + runner->at_barrier / 2.0;
}

static void run_launch(Grid *grid, uint32_t launch, double start_us) {
    uint32_t ctas = grid->request->ctas;
    for (uint32_t cta = 0; cta < ctas; cta++) {
        grid->runners[cta].at = 0;
        grid->runners[cta].clock_us = start_us;
        enter(grid, &grid->runners[cta], 1 + launch * ctas + cta);
    }
    for (bool running = true; running && !grid->fault;) {
        bool moved = false;
        running = false;
        for (Runner *runner = grid->runners; runner < grid->runners + ctas; runner++) {
            double before = progress_of(runner);
            while (runner->at && pass_barriers(grid, runner) &&
                   run_step(grid, runner, &grid->plan[runner->at].step))
                enter(grid, runner, grid->plan[runner->at].step.next);
            moved |= progress_of(runner) != before;
            running |= runner->at != 0;
        }
        if (running && !moved)
            fail(grid, "its waits form a cycle");
    }
}

static double latest_end(const Grid *grid) {
    double latest = 0;
    for (uint32_t cta = 0; cta < grid->request->ctas; cta++)
        latest = fmax(latest, grid->runners[cta].clock_us);
    return latest;
}

static int by_end_of_folds(const void *left, const void *right) {
    const Runner *one = *(const Runner *const *)left, *other = *(const Runner *const *)right;
    if (one->folded_us != other->folded_us)
        return one->folded_us < other->folded_us ? -1 : 1;
    return (one > other) - (one < other);
}

static void sort_by_folds(Grid *grid) {
    uint32_t ctas = grid->request->ctas;
    grid->by_folds = ARENA_ARRAY(grid->arena, const Runner *, ctas);
    for (uint32_t cta = 0; cta < ctas; cta++)
        grid->by_folds[cta] = &grid->runners[cta];
    qsort(grid->by_folds, ctas, sizeof *grid->by_folds, by_end_of_folds);
}

/* The clocks ran as if each CTA were alone. This adds what they have lost to one another by then.
 */
static double with_contention(const Grid *grid, double clock_us) {
    const Runner **sorted = grid->by_folds;
    double demand = 0, lost = 0;
    for (uint32_t i = grid->request->ctas; i-- > 0 && sorted[i]->folded_us > 0;) {
        double span = fmin(sorted[i]->folded_us, clock_us) - (i ? sorted[i - 1]->folded_us : 0);
        demand += sorted[i]->claim_us / sorted[i]->folded_us;
        lost += fmax(demand - 1, 0) * fmax(span, 0);
    }
    return clock_us + lost;
}

static void check_end(Grid *grid) {
    for (uint64_t tile = 0; tile < grid->request->tiles; tile++)
        if (!grid->finished[tile])
            fail(grid, "a tile is never finished");
    for (size_t i = 0; i < grid->slot_count; i++)
        if (grid->slots[i].live)
            fail(grid, "a part is never merged");
    for (const Runner *runner = grid->runners; runner < grid->runners + grid->request->ctas;
         runner++)
        if (runner->shared.live || runner->shared.released > runner->passed)
            fail(grid, "a CTA ends while its shared slot is live");
}

static void run_plan(Grid *grid) {
    const PlanRequest *request = grid->request;
    SlotBudget budget = dfcrt_plan_slots(request->rules);
    grid->slot_count = (size_t)budget.per_cta * request->ctas + budget.per_tile * request->tiles;
    grid->runners = ARENA_ARRAY(grid->arena, Runner, request->ctas);
    grid->gates = ARENA_ARRAY(grid->arena, Gate, request->ctas);
    grid->meetings = ARENA_ARRAY(grid->arena, Meeting, grid->plan->header.merges);
    grid->slots = ARENA_ARRAY(grid->arena, Slot, grid->slot_count);
    grid->finished = ARENA_ARRAY(grid->arena, bool, request->tiles);
    for (uint32_t launch = 0; launch < dfcrt_plan_launches(request->rules); launch++)
        run_launch(grid, launch, launch ? latest_end(grid) + grid->prices->model->relaunch_us : 0);
    check_end(grid);
    sort_by_folds(grid);
}

Rehearsal rehearse(const PlanRecord *plan, const PlanRequest *request, const Prices *prices,
                   bool crowded, Arena *arena) {
    const PlanHeader *header = &plan->header;
    if (header->ctas != request->ctas || header->tiles != request->tiles ||
        header->records > dfcrt_plan_capacity(request) ||
        (uint64_t)dfcrt_plan_first_merge(request->rules, request->ctas) + header->merges >
            header->records)
        return (Rehearsal){.fault = "its header is for another call"};
    Grid grid = {plan, request, prices, crowded, .arena = arena};
    run_plan(&grid);
    return (Rehearsal){grid.fault, with_contention(&grid, latest_end(&grid))};
}

StintList rehearse_stints(const PlanRecord *plan, const PlanRequest *request, const Prices *prices,
                          Arena *arena) {
    StintList stints = {0};
    Grid grid = {plan, request, prices, .arena = arena, .stints = &stints};
    run_plan(&grid);
    for (size_t i = 0; i < stints.count; i++) {
        stints.items[i].start_us = with_contention(&grid, stints.items[i].start_us);
        stints.items[i].end_us = with_contention(&grid, stints.items[i].end_us);
    }
    return stints;
}
