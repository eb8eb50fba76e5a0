/* The dispatcher's merges: in a cluster's shared memory, in a second launch, and by climbing, in
 * which the CTA that finishes a merge takes its result on to the parent merge. */
#include "compiler/emit/schedulers/dispatch.h"

typedef struct {
    const Dispatcher *dispatcher;
    Reg number; /* of its counter too */
    LoadedRecord record;
    Reg tile, count;
} Merge;

bool merges_by_climbing(const PlanRules *rules) {
    return rules->reduce != REDUCE_NONE && rules->reduce != REDUCE_SECOND_KERNEL;
}

static bool merges_in_rounds(const PlanRules *rules) {
    return rules->reduce == REDUCE_TREE || rules->reduce == REDUCE_STREAMING;
}

void declare_queued_merges(Emitter *emitter) {
    const PlanRules *rules = &emitter->scheduler->rules;
    SlotBudget budget = dfcrt_plan_slots(rules);
    const Value *more =
        budget.per_tile
            ? value_binary(emitter->program, OP_MULTIPLY, emitter->scheduler->most_tiles,
                           value_integer(emitter->program, budget.per_tile))
            : NULL;
    declare_part_slots(emitter, merges_by_climbing(rules) ? (int)budget.per_cta : NO_COUNTERS,
                       (int)budget.per_cta, more);
}

static Reg is_set(Emitter *emitter, Reg word) {
    return emit_not(emitter->builder, equals(emitter, word, 0));
}

static Merge load_merge(const Dispatcher *dispatcher, Reg number, bool gathered) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    const PlanRules *rules = dispatcher->rules;
    Merge merge = {dispatcher, .number = held_below(emitter, number, dispatcher->slot_count)};
    Reg first =
        int_offset(builder, int_scale(builder, emitter->cta_count, dfcrt_plan_launches(rules)), 1);
    merge.record = load_record(dispatcher, int_add(builder, first, merge.number));
    merge.tile = held_below(emitter, MERGE_FIELD(&merge.record, tile), dispatcher->space->count);
    int most = merges_in_rounds(rules) ? (int)rules->last_inputs
               : gathered              ? (int)rules->cluster
                                       : PLAN_MOST_CTAS;
    merge.count =
        held_below(emitter, MERGE_FIELD(&merge.record, count), int_constant(builder, most + 1));
    builder->location = merge_location(emitter);
    return merge;
}

static Reg input_below(const Merge *merge, Reg number, Reg count) {
    Emitter *emitter = merge->dispatcher->emitter;
    Reg word = int_add(emitter->builder, MERGE_FIELD(&merge->record, inputs), number);
    return held_below(emitter, load_plan_word(merge->dispatcher, word), count);
}

static Reg workspace_input(const Merge *merge, Reg number) {
    return slot_address(merge->dispatcher->emitter,
                        input_below(merge, number, merge->dispatcher->slot_count));
}

static Reg slot_of(Emitter *emitter, const Parts *parts, Reg number) {
    const Merge *merge = parts->context;
    if (parts->load == T_LOAD_SHARED)
        return shared_slot(emitter, number);
    if (parts->load == T_LOAD_GLOBAL)
        return workspace_input(merge, number);
    Reg cluster = int_constant(emitter->builder, merge->dispatcher->rules->cluster);
    return slot_of_rank(emitter, input_below(merge, number, cluster));
}

static void make_share(Merge *merge, Opcode load, Reg rank, Reg sharers) {
    const Dispatcher *dispatcher = merge->dispatcher;
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg slot = MERGE_FIELD(&merge->record, slot), zero = int_constant(builder, 0);
    bool gathered = load == T_LOAD_CLUSTER, in_rounds = merges_in_rounds(dispatcher->rules);
    Parts parts = {load, merge->count, slot_of, .context = merge};
    if (gathered || in_rounds)
        parts.onward[parts.onward_count++] =
            (Onward){T_STORE_GLOBAL,
                     slot_address(emitter, held_below(emitter, slot, dispatcher->slot_count)),
                     int_less_equal(builder, zero, slot)};
    if (gathered && in_rounds)
        parts.onward[parts.onward_count++] = (Onward){T_STORE_SHARED, shared_slot(emitter, zero),
                                                      equals(emitter, slot, SLOT_SHARED)};
    task_tile_open(emitter, dispatcher->space, merge->tile);
    finish_slices(emitter, &parts, rank, sharers);
    scope_close(emitter);
}

static void run_share(const Dispatcher *dispatcher, const LoadedRecord *step, Opcode load) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg most = int_constant(builder, PLAN_MOST_CTAS + 1);
    Merge merge = load_merge(dispatcher, STEP_FIELD(step, merge), load == T_LOAD_CLUSTER);
    make_share(&merge, load, held_below(emitter, STEP_FIELD(step, share.rank), most),
               int_max(builder, held_below(emitter, STEP_FIELD(step, share.count), most),
                       int_constant(builder, 1)));
}

void run_gather(Dispatcher *dispatcher, const LoadedRecord *step) {
    run_share(dispatcher, step, T_LOAD_CLUSTER);
}

void run_merge(Dispatcher *dispatcher, const LoadedRecord *step) {
    run_share(dispatcher, step, T_LOAD_GLOBAL);
}

/* The clerks arrive, and keep what they learn. */
static void arrive(const Dispatcher *dispatcher, Reg is_clerk, Reg merge, Reg volunteers) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg began = trace_now(emitter);
    Reg all_started = equals(emitter, emit_read(builder, dispatcher->started), 0);
    Arrival arrival =
        arrive_at(emitter, is_clerk, held_below(emitter, merge, dispatcher->slot_count),
                  emit_and(builder, volunteers, all_started));
    write_where(builder, is_clerk, dispatcher->arrival.volunteers, arrival.volunteers);
    write_where(builder, is_clerk, dispatcher->arrival.before, arrival.before);
    write_where(builder, is_clerk, dispatcher->arrival.after, arrival.after);
    trace_phase(emitter, "arrive", began, (SliceFacts){0});
}

void run_arrivals(Dispatcher *dispatcher, const LoadedRecord *step) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg count = held_below(emitter, STEP_FIELD(step, arrive.climbs),
                           int_constant(builder, PLAN_CLERKS + 1));
    LoadedRecord climb = load_record(dispatcher, int_add(builder, STEP_FIELD(step, next),
                                                         int_min(builder, emitter->thread, count)));
    emit_barrier(emitter);
    arrive(dispatcher, int_less(builder, emitter->thread, count), STEP_FIELD(&climb, merge),
           is_set(emitter, STEP_FIELD(&climb, climb.volunteers)));
}

/* Starts to copy an input to the shared slot of its number. */
static void fetch_input(const Merge *merge, Reg number) {
    Emitter *emitter = merge->dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg from = workspace_input(merge, number), to = shared_slot(emitter, number);
    Reg yes = emit_bool(builder, true);
    Loop loop = loop_open(emitter, emitter->thread,
                          int_constant(builder, emitter->scheduler->part_bytes / VECTOR_BYTES),
                          int_constant(builder, computing_threads(emitter)), 0);
    Reg offset = int_scale(builder, loop.counter, VECTOR_BYTES);
    EMIT_EFFECT(emitter, T_COPY_ASYNC, .immediate = VECTOR_BYTES,
                OPERANDS(yes, int_as(builder, int_add(builder, to, offset), REG_I32),
                         int_as(builder, int_add(builder, from, offset), REG_I64), yes));
    loop_close(emitter, &loop);
}

static void await_inputs(Emitter *emitter) {
    EMIT_EFFECT(emitter, T_COPY_COMMIT);
    EMIT_EFFECT(emitter, T_COPY_WAIT);
    emit_barrier(emitter);
}

/* A merge's consumer has made one of its inputs, and fetches that one ahead of its wait. */
static void attend_with_fetches(Merge *merge, ArrivalCounter *arrivals, Reg is_consumer) {
    Emitter *emitter = merge->dispatcher->emitter;
    Builder *builder = emitter->builder;
    bool last = merge->dispatcher->rules->consumer == CONSUMER_RIGHT;
    Reg zero = int_constant(builder, 0),
        own = last ? held_below(emitter, merge->count, merge->count) : zero;
    branch_open(emitter);
    fetch_input(merge, own);
    branch_close(emitter, is_consumer);

    counter_await(emitter, arrivals);
    Loop loop = loop_open(emitter, zero, merge->count, int_constant(builder, 1), 0);
    Reg missing =
        emit_not(builder, emit_and(builder, is_consumer, int_equal(builder, loop.counter, own)));
    branch_open(emitter);
    fetch_input(merge, loop.counter);
    branch_close(emitter, missing);
    loop_close(emitter, &loop);
    await_inputs(emitter);
    make_share(merge, T_LOAD_SHARED, arrivals->rank, arrivals->participants);
    counter_leave(emitter, arrivals);
    await_inputs(emitter);
}

/* Ends with a barrier: the result is stored, and the mailbox free. */
static Reg attend(Merge *merge, Reg clerk, Reg is_consumer) {
    const Arrival *kept = &merge->dispatcher->arrival;
    Emitter *emitter = merge->dispatcher->emitter;
    Builder *builder = emitter->builder;
    const Facts counted = {0, INT32_MAX, 1};
    ArrivalCounter arrivals = {merge->number, merge->count, merge->tile, clerk,
                               .mailbox = int_constant(builder, 0)};
    arrivals.arrival.volunteers = emit_read(builder, kept->volunteers);
    arrivals.arrival.before = int_assume(builder, emit_read(builder, kept->before), counted);
    arrivals.arrival.after = int_assume(builder, emit_read(builder, kept->after), counted);
    if (emitter->scheduler->fetches_parts) {
        attend_with_fetches(merge, &arrivals, is_consumer);
    } else {
        counter_await(emitter, &arrivals);
        make_share(merge, T_LOAD_GLOBAL, arrivals.rank, arrivals.participants);
        counter_leave(emitter, &arrivals);
        emit_barrier(emitter);
    }
    return arrivals.takes_part;
}

void run_climb(Dispatcher *dispatcher, const LoadedRecord *step) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg clerk =
        held_below(emitter, STEP_FIELD(step, climb.clerk), int_constant(builder, PLAN_CLERKS));
    Reg number = emit_variable(builder, int_as(builder, STEP_FIELD(step, merge), REG_I32));
    Reg consumes = emit_variable(builder, is_set(emitter, STEP_FIELD(step, climb.volunteers)));
    Loop loop = loop_open(emitter, int_constant(builder, 0),
                          merges_in_rounds(dispatcher->rules) ? dispatcher->slot_count
                                                              : int_constant(builder, 1),
                          int_constant(builder, 1), 0);
    Merge merge = load_merge(dispatcher, emit_read(builder, number), false);
    Reg made = attend(&merge, clerk, emit_read(builder, consumes));
    if (merges_in_rounds(dispatcher->rules)) {
        Reg parent = MERGE_FIELD(&merge.record, parent);
        emit_break_if(builder, emit_or(builder, emit_not(builder, made),
                                       int_less_equal(builder, parent, merge.number)));
        Reg volunteers = emit_and(builder, is_set(emitter, MERGE_FIELD(&merge.record, volunteers)),
                                  is_set(emitter, STEP_FIELD(step, climb.may_wait)));
        arrive(dispatcher, int_equal(builder, emitter->thread, clerk), parent, volunteers);
        emit_write(builder, number, int_as(builder, parent, REG_I32));
        emit_write(builder, consumes, volunteers);
    }
    loop_close(emitter, &loop);
}
