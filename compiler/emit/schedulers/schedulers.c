/* Which tile scheduler a kernel has, on what grid and workspace. */
#include "compiler/emit/schedulers/arrivals.h"
#include "compiler/emit/schedulers/dispatch.h"

static void declare_cluster_slots(Emitter *emitter) {
    if (!emitter->scheduler->shared_slots)
        declare_part_slots(emitter, NO_COUNTERS, 1, NULL);
}

static void declare_tickets(Emitter *emitter) {
    if (emitter->scheduler->order.tickets)
        emitter->counters =
            add_region(emitter, (Region){REGION_COUNTERS, "tickets",
                                         value_integer(emitter->program, TICKET_BYTES),
                                         value_integer(emitter->program, 0), -1});
}

typedef struct {
    void (*declare)(Emitter *emitter);
    void (*run)(Emitter *emitter);
} Protocol;

static const Protocol *protocol_of(const TileScheduler *scheduler) {
    static const Protocol from_host = {declare_queued_merges, dispatch_queue};
    static const Protocol cyclic = {declare_tickets, schedule_round_robin};
    static const Protocol capacity = {declare_sliced_merge, schedule_stream_k};
    static const Protocol cluster_local = {declare_cluster_slots, schedule_on_clusters};
    static const Protocol stage_graph = {declare_stage_graph, schedule_stage_graph};
    static const Protocol chain = {declare_chain, schedule_chain};
    if (scheduler->on_host)
        return &from_host;
    if (scheduler->chain.link_chunks)
        return &chain;
    switch (scheduler->rules.policy) {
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

static bool cuts_tiles(const TileScheduler *scheduler) {
    return scheduler->rules.policy != POLICY_STAGE_GRAPH && scheduler->rules.reduce > REDUCE_NONE;
}

/* What the runtime needs to make host plans. */
static const Planning *describe_planning(const Emitter *emitter) {
    Program *program = emitter->program;
    Planning *planning = ARENA_NEW(emitter->arena, Planning);
    const Value *zero = value_integer(program, 0);
    planning->rules = &emitter->scheduler->rules;
    FOR_EACH_INDEX (task, program->tasks)
        planning->tasks[task] = tiled_range(emitter, task);
    planning->folded = emitter->nest->folded
                           ? tiled_range(emitter, innermost(emitter->nest->folded))
                           : (TiledRange){zero, zero, 1, false};
    planning->repeats = value_integer(program, 1);
    FOR_EACH_INDEX (index, emitter->nest->beside)
        planning->repeats =
            value_binary(program, OP_MULTIPLY, planning->repeats, count_tiles(emitter, index));
    return planning;
}

int64_t describe_grid(Emitter *emitter) {
    const TileScheduler *scheduler = emitter->scheduler;
    Kernel *kernel = emitter->kernel;
    bool by_tile = !scheduler->on_host && !cuts_tiles(scheduler) && !scheduler->chain.link_chunks &&
                   scheduler->rules.policy != POLICY_STAGE_GRAPH;
    kernel->ctas_per_sm = scheduler->ctas_per_sm;
    kernel->most_sms = scheduler->most_sms;
    kernel->cluster =
        ctas_in_step(scheduler) > 1 ? ctas_in_step(scheduler) : (int)scheduler->rules.cluster;
    kernel->cta_limit =
        by_tile ? scheduler->most_tiles : value_integer(emitter->program, PLAN_MOST_CTAS);
    if (scheduler->order.heavy && scheduler->most_tiles)
        kernel->cta_limit =
            value_binary(emitter->program, OP_ADD, scheduler->most_tiles, scheduler->most_tiles);
    kernel->planning = scheduler->on_host ? describe_planning(emitter) : NULL;
    return by_tile ? INT32_MAX : PLAN_MOST_CTAS;
}

void declare_scheduler(Emitter *emitter) {
    if (!emitter->scheduler->on_host || cuts_tiles(emitter->scheduler))
        protocol_of(emitter->scheduler)->declare(emitter);
}

Cut cut_within_range(Emitter *emitter, Reg first, Reg end) {
    Builder *builder = emitter->builder;
    Reg chunks = chunks_in_hand(emitter);
    first = int_min(builder, int_max(builder, first, int_constant(builder, 0)),
                    int_max(builder, chunks, int_constant(builder, 1)));
    return (Cut){first, int_max(builder, first, int_min(builder, end, chunks))};
}

void emit_items(Emitter *emitter, const TileOp *items) {
    emitter->items = items;
    protocol_of(emitter->scheduler)->run(emitter);
}
