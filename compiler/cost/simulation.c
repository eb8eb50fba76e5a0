#include "compiler/cost/simulation.h"

#include "compiler/cost/constants.h"

#include <math.h>
#include <stdlib.h>

/* Holds the partial state of chunks `first` to `end` of a tile. */
typedef struct {
    bool live;
    uint32_t tile, first, end;
    /* For a shared slot: the barriers that its cluster had passed when it was last written, and
     * when another CTA may first write it again. */
    uint32_t written, released;
} Slot;

/* Of one merge. A CTA counts itself in once its part is stored. */
typedef struct {
    uint32_t arrivals, volunteers;
    uint32_t shares;    /* that are done, */
    uint64_t rank_sum;  /* and the sum of their ranks */
    uint32_t barriers;  /* passed by the last share of a merge within a cluster */
    double complete_us; /* the latest arrival */
} ArrivalCounter;

/* What a CTA learned by arriving at a merge. */
typedef struct {
    uint32_t merge, rank;
    bool volunteered, last;
} Arrival;

typedef struct {
    uint32_t at;           /* its step, or 0 at the end */
    uint32_t owed, passed; /* barriers: still before that step, and in all */
    bool at_barrier;
    Arrival arrivals[PLAN_CLERKS];
    double clock_us, folded_us, claim_us;
    Slot shared;
} Cta;

typedef struct {
    uint32_t waiting, passed;
    double latest_us, opened_us;
} ClusterBarrier;

typedef struct {
    const PlanRecord *plan;
    const PlanRequest *request;
    const Prices *prices;
    bool crowded;
    Arena *arena;
    IntervalList *intervals; /* or NULL, if none are wanted */
    const char *fault;

    Cta *ctas;
    const Cta **by_folds;     /* in the order in which their folds end */
    ClusterBarrier *barriers; /* by cluster */
    ArrivalCounter *counters;
    Slot *slots;
    size_t slot_count;
    bool *finished; /* by tile */
} Grid;

static bool fail(Grid *grid, const char *fault) {
    grid->fault = grid->fault ? grid->fault : fault;
    return false;
}

static uint32_t number_of(const Grid *grid, const Cta *cta) {
    return (uint32_t)(cta - grid->ctas);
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
static bool deliver(Grid *grid, Cta *cta, int32_t place, Slot state) {
    if (state.tile >= grid->request->tiles)
        return fail(grid, "a step names a tile that does not exist");
    if (place == SLOT_FINISH) {
        if (state.first != 0 || state.end != PLAN_OPEN_END || grid->finished[state.tile])
            return fail(grid, "a tile is finished twice, or without all of its range");
        grid->finished[state.tile] = true;
        return true;
    }
    Slot *slot = place == SLOT_SHARED ? &cta->shared : workspace_slot(grid, place);
    if (!slot || slot->live || slot->released > cta->passed)
        return fail(grid, "a slot is reused while it is live");
    state.live = true;
    state.written = cta->passed;
    state.released = 0;
    *slot = state;
    return true;
}

static void spend(Cta *cta, Price price) {
    cta->clock_us += price.own_us;
    cta->claim_us += price.claim_us;
}

/* The interval ends at the CTA's present time. */
static void note_interval(Grid *grid, const Cta *cta, Interval interval) {
    interval.cta = number_of(grid, cta);
    interval.end_us = cta->clock_us;
    if (grid->intervals)
        LIST_PUSH(grid->arena, *grid->intervals, interval);
}

static bool run_fold(Grid *grid, Cta *cta, const PlanStep *step) {
    Slot state = {.tile = step->fold.tile, .first = step->fold.first, .end = step->fold.end};
    if (!deliver(grid, cta, step->fold.slot, state))
        return false;
    if (state.end < state.first || state.end == 0)
        return fail(grid, "a piece ends before it starts, or leaves the start to another");
    double end = fmax(fmin(state.end, grid->request->chunks[state.tile]), state.first);
    Interval interval = {.tile = state.tile, state.first, (uint32_t)end, .start_us = cta->clock_us};
    if (step->fold.slot == SLOT_FINISH) {
        spend(cta, price_of_fold(grid->prices, end - state.first));
    } else {
        spend(cta, price_of_split(grid->prices, end - state.first));
        spend(cta, price_of_part(grid->prices, step->fold.slot == SLOT_SHARED));
    }
    cta->folded_us = cta->clock_us;
    note_interval(grid, cta, interval);
    return true;
}

static Slot *input_of(Grid *grid, const Cta *cta, const PlanMerge *merge, uint32_t i,
                      bool in_cluster) {
    uint32_t word = merge->inputs + i;
    uint32_t cluster = grid->request->rules->cluster;
    uint32_t input = word / PLAN_RECORD_WORDS < grid->plan->header.records
                         ? dfcrt_plan_word(grid->plan, word)
                         : UINT32_MAX;
    if (!in_cluster)
        return workspace_slot(grid, input);
    Slot *slot = input < cluster
                     ? &grid->ctas[number_of(grid, cta) / cluster * cluster + input].shared
                     : NULL;
    if (slot && slot->written < cta->passed)
        return slot;
    fail(grid, "a shared slot is outside the cluster, or read with no barrier after its write");
    return NULL;
}

/* The last share frees the inputs and delivers the result. */
static bool join_inputs(Grid *grid, Cta *cta, const PlanMerge *merge, bool in_cluster) {
    Slot whole = {.tile = merge->tile};
    for (uint32_t i = 0; i < merge->count; i++) {
        Slot *input = input_of(grid, cta, merge, i, in_cluster);
        if (!input || !input->live || input->tile != merge->tile ||
            (i && input->first != whole.end))
            return fail(grid, "a merge's inputs are not neighbouring parts of its tile, in order");
        whole.first = i ? whole.first : input->first;
        whole.end = input->end;
        input->live = false;
        bool in_place = input == &cta->shared && merge->slot == SLOT_SHARED;
        input->released = in_cluster && !in_place ? cta->passed + 1 : 0;
    }
    return deliver(grid, cta, merge->slot, whole);
}

static bool run_share(Grid *grid, Cta *cta, uint32_t number, uint32_t rank, uint32_t sharers,
                      bool in_cluster) {
    const PlanMerge *merge = merge_at(grid, number);
    if (!merge || merge->count < 2 || rank >= sharers)
        return fail(grid, "a merge has fewer than two inputs, or a share that does not exist");
    ArrivalCounter *counter = &grid->counters[number];
    Interval interval = {.tile = merge->tile, .parts = merge->count, .start_us = cta->clock_us};
    cta->clock_us += merge_us(grid->prices, merge->count, sharers, in_cluster);
    if (merge->slot != SLOT_FINISH) {
        cta->clock_us += price_of_part(grid->prices, merge->slot == SLOT_SHARED).own_us / sharers;
    } else if (grid->prices->tile.shares_last_pass) {
        spend(cta, price_of_last_pass(grid->prices, sharers));
        cta->folded_us = cta->clock_us;
    }
    note_interval(grid, cta, interval);
    counter->rank_sum += rank;
    if (counter->shares++ && counter->barriers != cta->passed && in_cluster)
        return fail(grid, "the shares of a gathering lie between different barriers");
    counter->barriers = cta->passed;
    if (counter->shares < sharers)
        return true;
    if (counter->shares > sharers || counter->rank_sum != (uint64_t)sharers * (sharers - 1) / 2)
        return fail(grid, "a share of a merge is made twice");
    return join_inputs(grid, cta, merge, in_cluster);
}

static bool arrive(Grid *grid, const Cta *cta, Arrival *arrival, uint32_t number, bool volunteers) {
    const PlanMerge *merge = merge_at(grid, number);
    if (!merge)
        return false;
    ArrivalCounter *counter = &grid->counters[number];
    *arrival = (Arrival){number, counter->volunteers, volunteers && !grid->crowded,
                         ++counter->arrivals == merge->count};
    counter->volunteers += arrival->volunteered;
    counter->complete_us = fmax(counter->complete_us, cta->clock_us);
    return counter->arrivals <= merge->count || fail(grid, "too many arrive at a merge");
}

static bool run_arrivals(Grid *grid, Cta *cta, const PlanStep *step) {
    uint32_t count = step->arrive.climbs;
    if (count > PLAN_CLERKS || (uint64_t)step->next + count > grid->plan->header.records)
        return fail(grid, "an arrival has too many climbs");
    cta->clock_us += grid->prices->model->signal_us;
    for (uint32_t i = 0; i < count; i++) {
        const PlanStep *climb = &grid->plan[step->next + i].step;
        if (climb->kind != STEP_CLIMB || climb->climb.clerk != i)
            return fail(grid, "an arrival's climbs do not follow it");
        if (!arrive(grid, cta, &cta->arrivals[i], climb->merge, climb->climb.volunteers))
            return false;
    }
    return true;
}

/* Takes the CTA's share of a merge that it arrived at, and goes on up the tree of merges for as
 * long as it arrives last or volunteers. False while it waits. */
static bool run_climb(Grid *grid, Cta *cta, const PlanStep *step) {
    const CostModel *model = grid->prices->model;
    Arrival *arrival = &cta->arrivals[step->climb.clerk % PLAN_CLERKS];
    for (const PlanMerge *merge; (merge = merge_at(grid, arrival->merge));) {
        const ArrivalCounter *counter = &grid->counters[arrival->merge];
        if (!arrival->volunteered && (!arrival->last || counter->volunteers))
            return true;
        if (counter->arrivals < merge->count)
            return false;
        if (counter->complete_us > cta->clock_us)
            cta->clock_us = counter->complete_us + model->l2_round_trip_us;
        uint32_t sharers = counter->volunteers ? counter->volunteers : 1;
        if (!run_share(grid, cta, arrival->merge, arrival->rank, sharers, false) ||
            merge->slot == SLOT_FINISH)
            return true;
        if (merge->parent <= arrival->merge || sharers > 1)
            return fail(grid, "a merge leads to an earlier one, or is shared and leads on");
        cta->clock_us += model->signal_us;
        arrive(grid, cta, arrival, merge->parent, merge->volunteers && step->climb.may_wait);
    }
    return false;
}

/* False while the CTA waits. */
static bool pass_barriers(Grid *grid, Cta *cta) {
    uint32_t cluster = grid->request->rules->cluster;
    ClusterBarrier *barrier = &grid->barriers[number_of(grid, cta) / cluster];
    for (; cta->owed; cta->owed--) {
        if (!cta->at_barrier) {
            cta->at_barrier = true;
            barrier->latest_us = fmax(barrier->latest_us, cta->clock_us);
            if (++barrier->waiting == cluster)
                *barrier = (ClusterBarrier){.passed = barrier->passed + 1,
                                            .opened_us = barrier->latest_us +
                                                         grid->prices->model->cluster_barrier_us};
        }
        if (barrier->passed == cta->passed)
            return false;
        cta->at_barrier = false;
        cta->passed++;
        cta->clock_us = barrier->opened_us;
    }
    return true;
}

static bool run_step(Grid *grid, Cta *cta, const PlanStep *step) {
    switch (step->kind) {
    case STEP_REST:
        return true;
    case STEP_FOLD:
        return run_fold(grid, cta, step);
    case STEP_GATHER:
    case STEP_MERGE:
        return run_share(grid, cta, step->merge, step->share.rank, step->share.count,
                         step->kind == STEP_GATHER);
    case STEP_ARRIVE:
        return run_arrivals(grid, cta, step);
    case STEP_CLIMB:
        return run_climb(grid, cta, step);
    default:
        return fail(grid, "a step is of no known kind");
    }
}

static void enter(Grid *grid, Cta *cta, uint32_t at) {
    if (at && (at <= cta->at || at >= grid->plan->header.records))
        fail(grid, "a queue leads backwards, or out of the plan");
    cta->at = grid->fault ? 0 : at;
    cta->owed = cta->at ? grid->plan[at].step.barriers : 0;
}

/* Changes whenever a CTA gets any further. */
static double progress_of(const Cta *cta) {
    return cta->clock_us + cta->at + cta->passed + cta->at_barrier / 2.0;
}

static void run_launch(Grid *grid, uint32_t launch, double start_us) {
    uint32_t ctas = grid->request->ctas;
    for (uint32_t i = 0; i < ctas; i++) {
        grid->ctas[i].at = 0;
        grid->ctas[i].clock_us = start_us;
        enter(grid, &grid->ctas[i], 1 + launch * ctas + i);
    }
    for (bool running = true; running && !grid->fault;) {
        bool moved = false;
        running = false;
        for (Cta *cta = grid->ctas; cta < grid->ctas + ctas; cta++) {
            double before = progress_of(cta);
            while (cta->at && pass_barriers(grid, cta) &&
                   run_step(grid, cta, &grid->plan[cta->at].step))
                enter(grid, cta, grid->plan[cta->at].step.next);
            moved |= progress_of(cta) != before;
            running |= cta->at != 0;
        }
        if (running && !moved)
            fail(grid, "its waits form a cycle");
    }
}

static double latest_end(const Grid *grid) {
    double latest = 0;
    for (uint32_t i = 0; i < grid->request->ctas; i++)
        latest = fmax(latest, grid->ctas[i].clock_us);
    return latest;
}

static int by_end_of_folds(const void *left, const void *right) {
    const Cta *one = *(const Cta *const *)left, *other = *(const Cta *const *)right;
    if (one->folded_us != other->folded_us)
        return one->folded_us < other->folded_us ? -1 : 1;
    return (one > other) - (one < other);
}

static void sort_by_folds(Grid *grid) {
    uint32_t ctas = grid->request->ctas;
    grid->by_folds = ARENA_ARRAY(grid->arena, const Cta *, ctas);
    for (uint32_t i = 0; i < ctas; i++)
        grid->by_folds[i] = &grid->ctas[i];
    qsort(grid->by_folds, ctas, sizeof *grid->by_folds, by_end_of_folds);
}

/* The clocks ran as if each CTA were alone. This adds the time that they have lost by `clock_us`,
 * while their claims on the GPU added up to more than all of it. */
static double with_contention(const Grid *grid, double clock_us) {
    const Cta **sorted = grid->by_folds;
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
    for (const Cta *cta = grid->ctas; cta < grid->ctas + grid->request->ctas; cta++)
        if (cta->shared.live || cta->shared.released > cta->passed)
            fail(grid, "a CTA ends while its shared slot is live");
}

static void run_plan(Grid *grid) {
    const PlanRequest *request = grid->request;
    SlotBudget budget = dfcrt_plan_slots(request->rules);
    grid->slot_count = (size_t)budget.per_cta * request->ctas + budget.per_tile * request->tiles;
    grid->ctas = ARENA_ARRAY(grid->arena, Cta, request->ctas);
    grid->barriers = ARENA_ARRAY(grid->arena, ClusterBarrier, request->ctas);
    grid->counters = ARENA_ARRAY(grid->arena, ArrivalCounter, grid->plan->header.merges);
    grid->slots = ARENA_ARRAY(grid->arena, Slot, grid->slot_count);
    grid->finished = ARENA_ARRAY(grid->arena, bool, request->tiles);
    for (uint32_t launch = 0; launch < dfcrt_plan_launches(request->rules); launch++)
        run_launch(grid, launch, launch ? latest_end(grid) + grid->prices->model->relaunch_us : 0);
    check_end(grid);
    sort_by_folds(grid);
}

Simulation simulate_plan(const PlanRecord *plan, const PlanRequest *request, const Prices *prices,
                         bool crowded, Arena *arena) {
    const PlanHeader *header = &plan->header;
    if (header->ctas != request->ctas || header->tiles != request->tiles ||
        header->records > dfcrt_plan_capacity(request) ||
        (uint64_t)dfcrt_plan_first_merge(request->rules, request->ctas) + header->merges >
            header->records)
        return (Simulation){.fault = "its header is for another call"};
    Grid grid = {plan, request, prices, crowded, .arena = arena};
    run_plan(&grid);
    return (Simulation){grid.fault, with_contention(&grid, latest_end(&grid))};
}

IntervalList simulate_intervals(const PlanRecord *plan, const PlanRequest *request,
                                const Prices *prices, Arena *arena) {
    IntervalList intervals = {0};
    Grid grid = {plan, request, prices, .arena = arena, .intervals = &intervals};
    run_plan(&grid);
    for (size_t i = 0; i < intervals.count; i++) {
        intervals.items[i].start_us = with_contention(&grid, intervals.items[i].start_us);
        intervals.items[i].end_us = with_contention(&grid, intervals.items[i].end_us);
    }
    return intervals;
}
