#include "compiler/search/scheduler/selection.h"

#include "compiler/search/scheduler/stage_plan.h"
#include "compiler/support/digest.h"

#include <math.h>
#include <string.h>

/* One kernel serves all lengths. Where they come from tensors, some call will hold a range this
 * many times the workload's mean. */
enum { RAGGED_SKEW = 64 };

static double mean_chunks(const Problem *problem) {
    double total = 0;
    for (size_t i = 0; i < problem->chunks.count; i++)
        total += problem->chunks.items[i];
    return problem->chunks.count ? total / (double)problem->chunks.count : 0;
}

/* The tiles beyond the sample run at the rate that the GPU can keep up. */
static double unplanned_us(const Problem *problem, const WorkCandidate *candidate,
                           const Prices *prices) {
    double tiles = (double)problem->tiles - (double)problem->chunks.count;
    double chunks = mean_chunks(problem);
    if (!candidate->rules.blind) {
        Price tile = price_of_fold(prices, chunks);
        return tiles * fmax(tile.own_us / candidate->ctas, tile.claim_us);
    }
    int cluster = candidate->choices.cluster;
    return even_work_us(prices, POLICY_CLUSTER_LOCAL, cluster, tiles, chunks, 1) -
           even_work_us(prices, POLICY_CLUSTER_LOCAL, cluster, 0, chunks, 1);
}

/* How much later the longest range of such a call ends on the few CTAs that this candidate can give
 * it, than it would on all. The workload's own tiles hide as much as they take, if they are known.
 */
static double imbalance_us(const Problem *problem, const WorkCandidate *candidate,
                           const Prices *prices, double workload_us) {
    const Choices *choices = &candidate->choices;
    int ways = choices->reduce == REDUCE_NONE            ? 1
               : choices->policy == POLICY_CLUSTER_LOCAL ? choices->cluster
                                                         : candidate->ctas;
    if (problem->uncuttable || (problem->counted && !problem->ragged))
        return 0;
    double chunks = fmax(mean_chunks(problem), problem->least_share);
    Price longest = price_of_fold(prices, problem->ragged ? RAGGED_SKEW * chunks : chunks);
    double spread_us = fmax(longest.own_us / candidate->ctas, longest.claim_us);
    if (ways < candidate->ctas)
        return fmax(longest.own_us / ways - fmax(spread_us, problem->counted ? workload_us : 0), 0);
    /* Pieces that are dealt round, with no regard to loads, leave some CTA a share too many. */
    bool dealt =
        choices->policy == POLICY_CYCLIC && choices->reduce != REDUCE_NONE && problem->ragged;
    return dealt ? longest.own_us / candidate->ctas : 0;
}

static Prices prices_of(const Problem *problem, const WorkCandidate *candidate) {
    const Choices *choices = &candidate->choices;
    TileCost tile = problem->tile;
    if (choices->policy == POLICY_CAPACITY)
        tile = out_of_step(&problem->model, tile, (double)problem->tiles, mean_chunks(problem),
                           candidate->ctas);
    Prices prices =
        prices_for(&problem->model, &tile, candidate->sms, candidate->ctas, choices->cluster);
    prices.shared_slots = choices->transport != TRANSPORT_GLOBAL;
    return prices;
}

static PlanRequest request_of(const Problem *problem, const WorkCandidate *candidate) {
    return (PlanRequest){&candidate->rules, (uint32_t)candidate->ctas, problem->chunks.count,
                         problem->chunks.items};
}

/* Whole tiles whose lengths differ with the task, as causal ones do, are not dealt round: each goes
 * to whichever CTA asks next, the longest first. Infinite for any other candidate. */
static double on_demand_us(const Problem *problem, const WorkCandidate *candidate,
                           const Prices *prices) {
    double longest = 0, mean = mean_chunks(problem);
    for (size_t i = 0; i < problem->chunks.count; i++)
        longest = fmax(longest, problem->chunks.items[i]);
    if (candidate->choices.plan == PLAN_HOST || candidate->choices.reduce != REDUCE_NONE ||
        problem->ragged || longest == mean)
        return INFINITY;
    Price each = price_of_fold(prices, mean);
    double tiles = (double)problem->tiles;
    return fmax(fmax(tiles * each.own_us / candidate->ctas, tiles * each.claim_us) +
                    each.own_us / 2,
                price_of_fold(prices, longest).own_us);
}

/* A kernel that plans for itself is judged by the host plan that does the same. */
static void evaluate(WorkCandidate *candidate, const Problem *problem, Arena *arena) {
    PlanRequest request = request_of(problem, candidate);
    size_t capacity = dfcrt_plan_capacity(&request);
    PlanRecord *plan = ARENA_ARRAY(arena, PlanRecord, capacity);
    if (!capacity || !dfcrt_plan_make(plan, &request)) {
        candidate->rejection = "its plan is too large";
        return;
    }
    Prices prices = prices_of(problem, candidate);
    Rehearsal rehearsal = rehearse(plan, &request, &prices, false, arena);
    if (rehearsal.fault) {
        candidate->rejection = arena_format(arena, "its plan is invalid: %s", rehearsal.fault);
        return;
    }
    double work_us = fmin(rehearsal.us + unplanned_us(problem, candidate, &prices),
                          on_demand_us(problem, candidate, &prices));
    /* Items that may be cut take more code and registers each, which many of them add up. */
    if (candidate->choices.reduce != REDUCE_NONE && !problem->ragged &&
        problem->tiles > candidate->ctas)
        work_us *= 1.03;
    candidate->plan = plan;
    candidate->imbalance_us = real_as_written(imbalance_us(problem, candidate, &prices, work_us));
    candidate->cost_us = real_as_written(start_us(&prices, (PlanSite)candidate->choices.plan,
                                                  (Policy)candidate->choices.policy,
                                                  (double)problem->tiles, problem->ragged) +
                                         work_us + candidate->imbalance_us);
}

/* The first of the cheapest. */
static const WorkCandidate *evaluate_all(const WorkCandidateList *list, const Problem *problem,
                                         Arena *arena) {
    const WorkCandidate *best = NULL;
    for (WorkCandidate *candidate = list->items; candidate < list->items + list->count;
         candidate++) {
        if (!candidate->rejection)
            (is_stage_graph(problem) ? evaluate_stages : evaluate)(candidate, problem, arena);
        if (!candidate->rejection && (!best || candidate->cost_us < best->cost_us))
            best = candidate;
    }
    return best;
}

static WorkCandidateList only(const WorkCandidateList *list, const char *id) {
    for (size_t i = 0; id && i < list->count; i++)
        if (strcmp(list->items[i].id, id) == 0)
            return (WorkCandidateList){&list->items[i], 1, 1};
    return (WorkCandidateList){0};
}

static void follow_record(Selection *selection, Arena *arena) {
    RecordLookup *record = &selection->record;
    WorkCandidateList named = only(&selection->candidates, record->candidate);
    selection->selected = evaluate_all(&named, selection->problem, arena);
    if (selection->selected) {
        selection->candidates = named;
        selection->reason = arena_format(arena, "best_known_record:%s", selection->selected->id);
        return;
    }
    record->status = RECORD_MISS;
    record->rejection_reason =
        named.count ? named.items->rejection : "it names none of this program's candidates";
}

static const char *explain_failure(const Selection *selection) {
    const Problem *problem = selection->problem;
    if (selection->candidates.count)
        return selection->candidates.items[0].rejection;
    if (problem->candidate)
        return "no candidate has that id";
    return problem->pins.plan == PLAN_DEVICE
               ? "a kernel can plan only cyclic with no merge, and capacity and cluster_local with "
                 "sliced, in the order of the tasks; plan=host has all the others"
               : "only a tree has a shape, and only it, streaming and all_at_once have a consumer";
}

static const char *fingerprint_plan(const Selection *selection, Arena *arena) {
    const WorkCandidate *selected = selection->selected;
    const Problem *problem = selection->problem;
    Text text = {.arena = arena};
    text_format(&text, "%s %lld\n", selected->id, (long long)problem->tiles);
    if (selected->plan)
        text_append(&text, selected->plan, selected->plan->header.records * sizeof *selected->plan);
    for (size_t i = 0; i < selected->stints.count; i++) {
        const Stint *stint = &selected->stints.items[i];
        text_format(&text, "%u %u %u %u %u\n", stint->cta, stint->tile,
                    stint->tile % (uint32_t)selected->slots, stint->stage, stint->first);
    }
    if (problem->chunks.count)
        text_append(&text, problem->chunks.items, problem->chunks.count * sizeof(uint32_t));
    return digest_bytes(arena, text.bytes, text.length);
}

Selection *select_schedule(const Problem *problem, Arena *arena) {
    Selection *selection = ARENA_NEW(arena, Selection);
    *selection = (Selection){
        problem,
        (is_stage_graph(problem) ? list_stage_candidates : list_candidates)(problem, arena),
        .record = problem->record};
    if (problem->candidate)
        selection->candidates = only(&selection->candidates, problem->candidate);
    if (selection->record.status == RECORD_HIT)
        follow_record(selection, arena);
    if (!selection->selected) {
        selection->selected = evaluate_all(&selection->candidates, problem, arena);
        selection->reason = selection->selected ? arena_format(arena, "cost_model_minimum:%s",
                                                               selection->selected->id)
                                                : explain_failure(selection);
    }
    if (selection->selected)
        selection->fingerprint = fingerprint_plan(selection, arena);
    return selection;
}

StintList selection_stints(const Selection *selection, Arena *arena) {
    if (is_stage_graph(selection->problem))
        return selection->selected->stints;
    PlanRequest request = request_of(selection->problem, selection->selected);
    Prices prices = prices_of(selection->problem, selection->selected);
    return rehearse_stints(selection->selected->plan, &request, &prices, arena);
}
