#include "compiler/cost/stage_simulation.h"

#include "compiler/cost/constants.h"

#include <math.h>

enum { MOST_PLANNED_PIECES = 1 << 13 };

/* How far one task tile has come. A stage is one of the nests, and a piece is one of its tiles. */
typedef struct {
    int stage, pieces; /* the stage in hand, and its pieces that have been placed */
    double ready_us;   /* when the stage before ends */
    double end_us;
} Progress;

typedef struct {
    const StagePlan *plan;
    const StageWay *way;
    Arena *arena;
    IntervalList *intervals;
    Progress *progress;
    double *clocks;     /* by CTA */
    double handover_us; /* from the end of a stage to the start of the next */
    const char *fault;
} Planner;

/* The time of one piece, with `busy` CTAs at work. */
static double piece_us(const Planner *planner, int stage, double busy) {
    const StageCost *cost = &planner->way->stages.items[stage];
    Prices prices = prices_for(planner->plan->model, &cost->tile, planner->plan->sms,
                               planner->plan->ctas, planner->plan->cluster);
    Price price = price_of_fold(&prices, cost->chunks);
    return fmax(price.own_us, busy * price.claim_us);
}

/* Pieces are placed in the order in which they start, so what one waits for must be placed. */
static void place(Planner *planner, int cta, int tile, int stage, int piece, double us) {
    const StagePlan *plan = planner->plan;
    Progress *progress = &planner->progress[tile];
    const Progress *tenant = tile < plan->slots ? NULL : progress - plan->slots;
    if (progress->stage != stage || progress->pieces != piece)
        planner->fault = "a piece comes before one that it waits for";
    if (tenant && tenant->stage < (int)planner->way->stages.count)
        planner->fault = "a slot is used again while it is live";
    double start =
        fmax(planner->clocks[cta], fmax(progress->ready_us, tenant ? tenant->ready_us : 0));
    LIST_PUSH(planner->arena, *planner->intervals,
              (Interval){(uint32_t)cta, (uint32_t)tile, (uint32_t)piece, (uint32_t)piece + 1,
                         .stage = (uint32_t)stage + 1, .start_us = start, .end_us = start + us});
    planner->clocks[cta] = start + us;
    progress->end_us = fmax(progress->end_us, start + us);
    if (++progress->pieces == least(planner->way->stages.items[stage].pieces, MOST_PLANNED_PIECES))
        *progress =
            (Progress){stage + 1, 0, progress->end_us + planner->handover_us, progress->end_us};
}

/* One stage of `count` tiles. More pieces than a plan has room for are taken several at a time. */
static void place_stage(Planner *planner, int first, int count, int stage) {
    const StagePlan *plan = planner->plan;
    int cluster = plan->cluster, all = planner->way->stages.items[stage].pieces;
    int pieces = least(all, MOST_PLANNED_PIECES);
    double busy =
        fmin(plan->ctas, (double)count * (plan->by_counter ? pieces : least(pieces, cluster)));
    double us = piece_us(planner, stage, busy) * all / pieces;
    for (int tile = first; tile < first + count; tile++) {
        for (int piece = 0; piece < pieces; piece++) {
            int cta = plan->by_counter ? 0 : tile % plan->slots * cluster + piece % cluster;
            for (int other = 1; plan->by_counter && other < plan->ctas; other++)
                cta = planner->clocks[other] < planner->clocks[cta] ? other : cta;
            place(planner, cta, tile, stage, piece, us);
        }
    }
}

PlanTime simulate_stages(const StagePlan *plan, IntervalList *intervals, Arena *arena) {
    const StageWay *way = plan->way;
    const CostModel *model = plan->model;
    double per_tile = 0, work_us = 0;
    for (size_t i = 0; i < way->stages.count; i++)
        per_tile += way->stages.items[i].pieces;
    /* A sample fills the GPU, and the other tiles take as long each. */
    int tiles = (int)fmin(way->tiles, ceil(MOST_PLANNED_PIECES / per_tile));
    Planner planner = {plan,
                       way,
                       arena,
                       intervals,
                       ARENA_ARRAY(arena, Progress, (size_t)tiles),
                       ARENA_ARRAY(arena, double, (size_t)plan->ctas),
                       .handover_us = plan->by_counter ? model->signal_us + model->l2_round_trip_us
                                                       : model->cluster_barrier_us};
    int rounds = (tiles - 1) / plan->slots + 1;
    int size = plan->by_counter ? (tiles - 1) / rounds + 1 : plan->slots;
    for (int first = 0; first < tiles; first += size)
        for (size_t stage = 0; stage < way->stages.count; stage++)
            place_stage(&planner, first, least(size, tiles - first), (int)stage);
    for (int tile = 0; tile < tiles; tile++) {
        if (planner.progress[tile].stage != (int)way->stages.count)
            planner.fault = "a piece never runs";
        work_us = fmax(work_us, planner.progress[tile].end_us);
    }
    double more =
        plan->by_counter ? (double)way->tiles / tiles : ceil((double)way->tiles / size) / rounds;
    /* Another call has other tiles, and clusters that take them whole end half a round apart. */
    double imbalance_us =
        real_as_written(plan->ragged && !plan->by_counter ? work_us / rounds / 2 : 0);
    double before_us = model->launch_us + (plan->by_counter ? model->l2_round_trip_us : 0);
    return (PlanTime){planner.fault, real_as_written(before_us + work_us * more + imbalance_us),
                      imbalance_us};
}
