/* Carries out the scheduler's choice: which code deals the items, on what grid and workspace. */
#include "compiler/lower/thread/work/dispatch.h"

static void declare_cluster_slots(Emitter *emitter) {
    if (!emitter->sketch->work.shared_slots)
        declare_meetings(emitter, NO_COUNTERS, 1, NULL);
}

static void declare_tickets(Emitter *emitter) {
    if (emitter->sketch->order.tickets)
        emitter->counters =
            add_region(emitter, (Region){REGION_COUNTERS, "tickets",
                                         value_integer(emitter->program, TICKET_BYTES),
                                         value_integer(emitter->program, 0), -1});
}

typedef struct {
    void (*declare)(Emitter *emitter);
    void (*deal)(Emitter *emitter);
} Dealer;

static const Dealer *dealer_of(const Work *work) {
    static const Dealer from_host = {declare_queued_merges, dispatch_queue};
    static const Dealer cyclic = {declare_tickets, deal_cyclically};
    static const Dealer capacity = {declare_sliced_merge, deal_by_capacity};
    static const Dealer cluster_local = {declare_cluster_slots, deal_to_clusters};
    static const Dealer stage_graph = {declare_stage_graph, deal_stage_graph};
    if (work->on_host)
        return &from_host;
    switch (work->rules.policy) {
    case POLICY_CAPACITY:
        return &capacity;
    case POLICY_CLUSTER_LOCAL:
        return &cluster_local;
    case POLICY_STAGE_GRAPH:
        return &stage_graph;
    default:
        return &cyclic;
    }
}

int64_t describe_grid(Emitter *emitter) {
    const Sketch *sketch = emitter->sketch;
    const Work *work = &sketch->work;
    Kernel *kernel = emitter->kernel;
    bool by_tile = !work->on_host && work->split_stage < 0 && !sketch->graph;
    kernel->ctas_per_sm = work->persistent ? work->ctas_per_sm : 0;
    kernel->most_sms = sketch->options.sms.value;
    kernel->cluster = sketch->tiling.paired_task >= 0 ? 2 : (int)work->rules.cluster;
    kernel->cta_limit =
        by_tile ? task_tile_bound(sketch) : value_integer(emitter->program, PLAN_MOST_CTAS);
    kernel->planning = work->on_host ? describe_planning(sketch) : NULL;
    return by_tile ? INT32_MAX : PLAN_MOST_CTAS;
}

void declare_work(Emitter *emitter) {
    const Work *work = &emitter->sketch->work;
    if (!work->on_host || work->split_stage >= 0)
        dealer_of(work)->declare(emitter);
}

Cut cut_within_range(Emitter *emitter, Reg first, Reg end) {
    Builder *builder = emitter->builder;
    Reg chunks = chunks_in_hand(emitter);
    first = int_min(builder, int_max(builder, first, int_constant(builder, 0)),
                    int_max(builder, chunks, int_constant(builder, 1)));
    return (Cut){first, int_max(builder, first, int_min(builder, end, chunks))};
}

void deal_items(Emitter *emitter) {
    dealer_of(&emitter->sketch->work)->deal(emitter);
    if (!emitter->producing)
        reserve_shared_slots(emitter);
}
