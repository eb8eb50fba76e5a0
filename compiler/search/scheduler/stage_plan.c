#include "compiler/search/scheduler/stage_plan.h"

#include "compiler/search/sketch.h"

#include <math.h>

enum {
    ROUND_WAVES = 16, /* a stage of a full round gives each CTA so many pieces */
    MOST_SLOTS = 4096,
    MOST_WORKSPACE_BYTES = 32 << 20, /* unless one slot is larger */
    MOST_PLANNED_PIECES = 1 << 13,
};

static const StageWay *way_of(const Problem *problem, const WorkCandidate *candidate) {
    return &problem->ways[candidate->choices.transport != TRANSPORT_GLOBAL];
}

static int count_slots(const StageWay *way, int ctas) {
    double fewest = INT32_MAX;
    for (size_t i = 0; i < way->stages.count; i++)
        fewest = fmin(fewest, way->stages.items[i].pieces);
    double room = floor((double)MOST_WORKSPACE_BYTES / greatest(way->slot_bytes, 1));
    return (int)fmax(fmin(fmin(ceil(ROUND_WAVES * ctas / fewest), room), MOST_SLOTS), 1);
}

static WorkCandidate stage_candidate(const Problem *problem, Transport transport, int cluster,
                                     Arena *arena) {
    WorkCandidate candidate = {
        arena_format(arena, "%s.%s.%s", plan_names[PLAN_DEVICE], policy_names[POLICY_STAGE_GRAPH],
                     transport_names[transport]),
        {PLAN_DEVICE, POLICY_STAGE_GRAPH, REDUCE_NONE, ORDER_TASK, .cluster = cluster,
         .transport = (int)transport, .scratch_slots = WISH_FALSE},
        topology_objection(problem, cluster, arena),
        .rules = {POLICY_STAGE_GRAPH, REDUCE_NONE, .cluster = (uint32_t)cluster}};
    const StageWay *way = way_of(problem, &candidate);
    if (cluster > 1)
        candidate.id = arena_format(arena, "%s.c%d", candidate.id, cluster);
    candidate.rejection = candidate.rejection ? candidate.rejection : way->obstacle;
    if (problem->pins.policy && problem->pins.policy != POLICY_STAGE_GRAPH)
        candidate.rejection = "the schedule pins another policy";
    if (candidate.rejection)
        return candidate;
    count_ctas(&candidate, problem, way->ctas_per_sm);
    candidate.slots =
        transport == TRANSPORT_GLOBAL ? count_slots(way, candidate.ctas) : candidate.ctas / cluster;
    return candidate;
}

WorkCandidateList list_stage_candidates(const Problem *problem, Arena *arena) {
    const Choices *pins = &problem->pins;
    WorkCandidateList list = {0};
    if (pins->transport != TRANSPORT_CLUSTER)
        LIST_PUSH(arena, list,
                  stage_candidate(problem, TRANSPORT_GLOBAL, greatest(pins->cluster, 1), arena));
    /* A cluster of one keeps all in its own shared memory, which is not what a pin asks for. */
    int first = pins->cluster ? pins->cluster : pins->transport == TRANSPORT_CLUSTER ? 2 : 1;
    int last = pins->cluster ? pins->cluster : LARGEST_PORTABLE_CLUSTER;
    for (int cluster = first; cluster <= last && pins->transport != TRANSPORT_GLOBAL; cluster *= 2)
        LIST_PUSH(arena, list, stage_candidate(problem, TRANSPORT_CLUSTER, cluster, arena));
    return list;
}

/* How far one task tile has come. */
typedef struct {
    int stage, pieces; /* the stage in hand, and its pieces that have been placed */
    double ready_us;   /* when the stage before ends */
    double end_us;
} Progress;

typedef struct {
    WorkCandidate *candidate;
    const Problem *problem;
    const StageWay *way;
    Arena *arena;
    int tiles;
    Progress *progress;
    double *clocks; /* by CTA */
    double meeting_us;
} Planner;

/* With `busy` CTAs at work. */
static double piece_us(const Planner *planner, int stage, double busy) {
    const StageCost *cost = &planner->way->stages.items[stage];
    Prices prices = prices_for(&planner->problem->model, &cost->tile, planner->candidate->sms,
                               planner->candidate->ctas, planner->candidate->choices.cluster);
    Price price = price_of_fold(&prices, cost->chunks);
    return fmax(price.own_us, busy * price.claim_us);
}

/* Pieces are placed in the order in which they start, so what one waits for must be placed. */
static void place(Planner *planner, int cta, int tile, int stage, int piece, double us) {
    WorkCandidate *candidate = planner->candidate;
    Progress *progress = &planner->progress[tile];
    const Progress *tenant = tile < candidate->slots ? NULL : progress - candidate->slots;
    if (progress->stage != stage || progress->pieces != piece)
        candidate->rejection = "its plan is invalid: a piece comes before one that it waits for";
    if (tenant && tenant->stage < (int)planner->way->stages.count)
        candidate->rejection = "its plan is invalid: a slot is used again while it is live";
    double start =
        fmax(planner->clocks[cta], fmax(progress->ready_us, tenant ? tenant->ready_us : 0));
    LIST_PUSH(planner->arena, candidate->stints,
              (Stint){(uint32_t)cta, (uint32_t)tile, (uint32_t)piece, (uint32_t)piece + 1,
                      .stage = (uint32_t)stage + 1, .start_us = start, .end_us = start + us});
    planner->clocks[cta] = start + us;
    progress->end_us = fmax(progress->end_us, start + us);
    if (++progress->pieces == least(planner->way->stages.items[stage].pieces, MOST_PLANNED_PIECES))
        *progress =
            (Progress){stage + 1, 0, progress->end_us + planner->meeting_us, progress->end_us};
}

/* One stage of `count` tiles. More pieces than a plan has room for are taken several at a time. */
static void place_stage(Planner *planner, int first, int count, int stage) {
    const WorkCandidate *candidate = planner->candidate;
    bool by_ticket = candidate->choices.transport == TRANSPORT_GLOBAL;
    int cluster = candidate->choices.cluster, all = planner->way->stages.items[stage].pieces;
    int pieces = least(all, MOST_PLANNED_PIECES);
    double busy =
        fmin(candidate->ctas, (double)count * (by_ticket ? pieces : least(pieces, cluster)));
    double us = piece_us(planner, stage, busy) * all / pieces;
    for (int tile = first; tile < first + count; tile++) {
        for (int piece = 0; piece < pieces; piece++) {
            int cta = by_ticket ? 0 : tile % candidate->slots * cluster + piece % cluster;
            for (int other = 1; by_ticket && other < candidate->ctas; other++)
                cta = planner->clocks[other] < planner->clocks[cta] ? other : cta;
            place(planner, cta, tile, stage, piece, us);
        }
    }
}

void evaluate_stages(WorkCandidate *candidate, const Problem *problem, Arena *arena) {
    const StageWay *way = way_of(problem, candidate);
    const CostModel *model = &problem->model;
    bool by_ticket = candidate->choices.transport == TRANSPORT_GLOBAL;
    double per_tile = 0, work_us = 0;
    for (size_t i = 0; i < way->stages.count; i++)
        per_tile += way->stages.items[i].pieces;
    /* A sample fills the GPU, and the other tiles take as long each. */
    int tiles = (int)fmin(way->tiles, ceil(MOST_PLANNED_PIECES / per_tile));
    Planner planner = {candidate,
                       problem,
                       way,
                       arena,
                       tiles,
                       ARENA_ARRAY(arena, Progress, (size_t)tiles),
                       ARENA_ARRAY(arena, double, (size_t)candidate->ctas),
                       by_ticket ? model->signal_us + model->l2_round_trip_us
                                 : model->cluster_barrier_us};
    int rounds = (tiles - 1) / candidate->slots + 1;
    int size = by_ticket ? (tiles - 1) / rounds + 1 : candidate->slots;
    for (int first = 0; first < tiles; first += size)
        for (size_t stage = 0; stage < way->stages.count; stage++)
            place_stage(&planner, first, least(size, tiles - first), (int)stage);
    for (int tile = 0; tile < tiles; tile++) {
        if (planner.progress[tile].stage != (int)way->stages.count)
            candidate->rejection = "its plan is invalid: a piece never runs";
        work_us = fmax(work_us, planner.progress[tile].end_us);
    }
    double more = by_ticket ? (double)way->tiles / tiles : ceil((double)way->tiles / size) / rounds;
    /* Another call has other tiles, and clusters that take them whole end half a round apart. */
    candidate->imbalance_us =
        real_as_written(problem->ragged && !by_ticket ? work_us / rounds / 2 : 0);
    candidate->cost_us =
        real_as_written(model->launch_us + (by_ticket ? model->l2_round_trip_us : 0) +
                        work_us * more + candidate->imbalance_us);
}
