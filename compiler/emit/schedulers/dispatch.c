/* The dispatcher's loop, and its folds. */
#include "compiler/emit/schedulers/dispatch.h"

enum { LINE_BYTES = 128, MOST_BARRIERS = 4 * PLAN_MOST_CLUSTER };

Reg held_below(Emitter *emitter, Reg number, Reg count) {
    Builder *builder = emitter->builder;
    return int_max(builder, int_min(builder, number, int_offset(builder, count, -1)),
                   int_constant(builder, 0));
}

static void load_words(const Dispatcher *dispatcher, Reg offset, Reg *words, int count) {
    Emitter *emitter = dispatcher->emitter;
    Transfers transfers = transfers_create(emitter, T_LOAD_GLOBAL, TYPE_I32, count);
    transfers.mode = LOAD_READ_ONLY;
    for (int i = 0; i < count; i++)
        transfers.addresses[i] = int_offset(
            emitter->builder, int_add(emitter->builder, dispatcher->plan, offset), (int64_t)4 * i);
    emit_transfers(emitter, &transfers, words);
}

LoadedRecord load_record(const Dispatcher *dispatcher, Reg number) {
    Emitter *emitter = dispatcher->emitter;
    LoadedRecord record;
    number = held_below(emitter, number, dispatcher->records);
    load_words(dispatcher, int_scale(emitter->builder, number, PLAN_RECORD_BYTES), record.words,
               COUNT_OF(record.words));
    return record;
}

Reg load_plan_word(const Dispatcher *dispatcher, Reg number) {
    Builder *builder = dispatcher->emitter->builder;
    Reg word, count = int_scale(builder, dispatcher->records, PLAN_RECORD_WORDS);
    load_words(dispatcher, int_scale(builder, held_below(dispatcher->emitter, number, count), 4),
               &word, 1);
    return word;
}

/* Adds the parameter at its first use, since every role asks for it. */
static Reg parameter(Emitter *emitter, ParameterKind kind, Facts facts) {
    const Kernel *kernel = emitter->kernel;
    size_t number = 0;
    while (number < kernel->parameters.count && kernel->parameters.items[number].kind != kind)
        number++;
    Reg reg =
        number == kernel->parameters.count
            ? add_parameter(emitter, kind, 0)
            : emit(emitter->builder, REG_I64,
                   &(Instruction){T_PARAMETER, .immediate = (int64_t)number, .result_count = 1});
    return int_assume(emitter->builder, reg, facts);
}

static Dispatcher open_dispatcher(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Dispatcher dispatcher = {emitter, &emitter->scheduler->rules,
                             .space = tile_space(emitter, emitter->program->tasks)};
    dispatcher.plan =
        parameter(emitter, PARAMETER_PLAN, (Facts){0, (int64_t)1 << 56, PLAN_RECORD_BYTES});
    dispatcher.records =
        parameter(emitter, PARAMETER_PLAN_RECORDS, (Facts){1, PLAN_MOST_RECORDS, 1});
    Reg tiles = dispatcher.space->count =
        int_min(builder, dispatcher.space->count, int_constant(builder, PLAN_MOST_RECORDS));
    SlotBudget budget = dfcrt_plan_slots(dispatcher.rules);
    dispatcher.slot_count = int_add(builder, int_scale(builder, emitter->cta_count, budget.per_cta),
                                    int_scale(builder, tiles, budget.per_tile));
    if (is_producer(emitter) || !merges_by_climbing(dispatcher.rules))
        return dispatcher;
    count_as_started(emitter);
    dispatcher.started = emit_variable(builder, emit_i32(builder, 1));
    dispatcher.arrival.volunteers = emit_variable(builder, emit_bool(builder, false));
    dispatcher.arrival.before = emit_variable(builder, emit_i32(builder, 0));
    dispatcher.arrival.after = emit_variable(builder, emit_i32(builder, 0));
    return dispatcher;
}

/* The later steps then wait for the L2 cache at most. */
static void prefetch_plan(const Dispatcher *dispatcher) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg line =
        int_add(builder, int_multiply(builder, emitter->thread, emitter->cta_count), emitter->cta);
    Reg offset = int_scale(builder, line, LINE_BYTES);
    Reg within =
        int_less(builder, offset, int_scale(builder, dispatcher->records, PLAN_RECORD_BYTES));
    EMIT_EFFECT(
        emitter, T_PREFETCH,
        OPERANDS(within, int_as(builder, int_add(builder, dispatcher->plan, offset), REG_I64)));
}

/* Returns the launch's number. A second launch waits for the first, and continues its trace. */
static Reg begin_launch(const Dispatcher *dispatcher) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    int64_t launches = dfcrt_plan_launches(dispatcher->rules);
    if (launches == 1)
        return int_constant(builder, 0);
    Reg launch = parameter(emitter, PARAMETER_ROUND, (Facts){0, launches - 1, 1});
    if (emitter->kernel->target->dependent_launch && !emitter->kernel->dependent_launch) {
        EMIT_EFFECT(emitter, T_WAIT_FOR_PREDECESSOR);
        EMIT_EFFECT(emitter, T_RELEASE_DEPENDENTS);
    }
    if (emitter->kernel->trace_writers)
        emit_write(builder, emitter->tracer.count,
                   emit(builder, REG_I32,
                        &(Instruction){T_LOAD_GLOBAL, .mode = LOAD_FROM_L2, .immediate = 4,
                                       .result_count = 1,
                                       OPERANDS(emit_not(builder, equals(emitter, launch, 0)),
                                                int_as(builder, emitter->tracer.slots, REG_I64))}));
    return launch;
}

static Reg checksum_of(const Dispatcher *dispatcher, Reg number) {
    Builder *builder = dispatcher->emitter->builder;
    LoadedRecord record = load_record(dispatcher, number);
    Reg checksum = emit_binary(builder, T_ADD, int_as(builder, number, REG_I32),
                               emit_i32(builder, PLAN_CHECKSUM_SEED));
    for (size_t i = 0; i < COUNT_OF(record.words); i++) {
        checksum = emit_binary(builder, T_XOR, checksum, int_as(builder, record.words[i], REG_I32));
        checksum =
            emit_binary(builder, T_MULTIPLY, checksum, emit_i32(builder, PLAN_CHECKSUM_FACTOR));
        Reg upper = emit_binary(builder, T_SHIFT_RIGHT, checksum, emit_i32(builder, 16));
        checksum = emit_binary(builder, T_XOR, checksum, upper);
    }
    return checksum;
}

/* The consumer threads of the whole grid share out the records, while the producers fetch the first
 * chunks. Most threads get none. */
static void verify_checksums(const Dispatcher *dispatcher, const LoadedRecord *header, Reg fits) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    Reg stated = header->words[offsetof(PlanHeader, records) / 4];
    Reg records = int_max(builder, held_below(emitter, stated, dispatcher->records),
                          int_constant(builder, 1));
    Reg first =
        int_add(builder, int_multiply(builder, emitter->thread, emitter->cta_count), emitter->cta);
    Loop loop =
        loop_open(emitter, first, int_select(builder, fits, records, int_constant(builder, 0)),
                  int_scale(builder, emitter->cta_count, computing_threads(emitter)), 0);
    Reg stored = load_plan_word(
        dispatcher, int_add(builder, int_scale(builder, records, PLAN_RECORD_WORDS), loop.counter));
    Reg intact = int_equal(builder, stored, checksum_of(dispatcher, loop.counter));
    EMIT_EFFECT(emitter, T_TRAP, .mode = TRAP_DAMAGED_PLAN, OPERANDS(emit_not(builder, intact)));
    loop_close(emitter, &loop);
    EMIT_EFFECT(emitter, T_SYNC_WARP);
}

static Reg plan_fits(const Dispatcher *dispatcher, const LoadedRecord *header) {
    Emitter *emitter = dispatcher->emitter;
    Builder *builder = emitter->builder;
    const struct {
        size_t offset;
        Reg wanted;
    } checks[] = {
        {offsetof(PlanHeader, stamp), int_constant(builder, dfcrt_plan_stamp(dispatcher->rules))},
        {offsetof(PlanHeader, ctas), emitter->cta_count},
        {offsetof(PlanHeader, tiles), dispatcher->space->count}};
    Reg fits = emit_not(builder, equals(emitter, dispatcher->space->count, 0));
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        fits = emit_and(builder, fits,
                        int_equal(builder, header->words[checks[i].offset / 4], checks[i].wanted));
    return fits;
}

/* Where the plan does not fit, the step is to fold all of `tile`. The shuffles tell ptxas that the
 * lanes agree. */
static LoadedRecord fetch_step(const Dispatcher *dispatcher, Reg fits, Reg at, Reg tile) {
    Builder *builder = dispatcher->emitter->builder;
    const PlanRecord whole = {.step = {STEP_FOLD, .fold = {0, 0, PLAN_OPEN_END, SLOT_FINISH}}};
    LoadedRecord step = load_record(dispatcher, at), otherwise;
    for (size_t i = 0; i < COUNT_OF(step.words); i++)
        otherwise.words[i] = int_constant(builder, (int32_t)whole.words[i]);
    STEP_FIELD(&otherwise, fold.tile) = tile;
    for (size_t i = 0; i < COUNT_OF(step.words); i++)
        step.words[i] = shuffle(
            dispatcher->emitter, TYPE_I32,
            int_as(builder, int_select(builder, fits, step.words[i], otherwise.words[i]), REG_I32),
            SHUFFLE_INDEX, int_constant(builder, 0));
    return step;
}

typedef struct {
    const Dispatcher *dispatcher;
    Reg slot;
} Destination;

static void keep_part(Emitter *emitter, void *context) {
    Builder *builder = emitter->builder;
    const Destination *destination = context;
    const Dispatcher *dispatcher = destination->dispatcher;
    if (dispatcher->started) {
        /* The first thread has counted this CTA in before the others ask. */
        EMIT_EFFECT(emitter, T_SYNC_WARP);
        Reg is_clerk = int_less(builder, emitter->thread, int_constant(builder, PLAN_CLERKS));
        emit_write(builder, dispatcher->started, read_started(emitter, is_clerk));
    }
    Reg shared = dispatcher->rules->gathers ? equals(emitter, destination->slot, SLOT_SHARED)
                                            : emit_bool(builder, false);
    Reg global = emit_not(builder, shared);
    if (dispatcher->rules->gathers) {
        branch_open(emitter);
        store_shared_part(emitter);
        branch_close(emitter, shared);
    }
    branch_open(emitter);
    store_part(
        emitter, T_STORE_GLOBAL,
        slot_address(emitter, held_below(emitter, destination->slot, dispatcher->slot_count)));
    branch_close(emitter, global);
}

static void run_fold(Dispatcher *dispatcher, const LoadedRecord *step) {
    Emitter *emitter = dispatcher->emitter;
    Reg tile = held_below(emitter, STEP_FIELD(step, fold.tile), dispatcher->space->count);
    Destination destination = {dispatcher, STEP_FIELD(step, fold.slot)};
    task_tile_open(emitter, dispatcher->space, tile);
    if (dispatcher->rules->reduce == REDUCE_NONE)
        emit_whole_item(emitter, tile);
    else
        emit_cut_item(
            emitter, tile,
            cut_within_range(emitter, STEP_FIELD(step, fold.first), STEP_FIELD(step, fold.end)),
            equals(emitter, destination.slot, SLOT_FINISH), keep_part, &destination);
    scope_close(emitter);
}

static void pass_barriers(Emitter *emitter, Reg count) {
    Builder *builder = emitter->builder;
    Loop loop = loop_open(emitter, int_constant(builder, 0),
                          held_below(emitter, count, int_constant(builder, MOST_BARRIERS)),
                          int_constant(builder, 1), 0);
    emit_cluster_barrier(emitter);
    loop_close(emitter, &loop);
}

/* A kernel has code only for the steps that its rules can give. The producer only folds. */
static void run_step(Dispatcher *dispatcher, const LoadedRecord *step) {
    Emitter *emitter = dispatcher->emitter;
    const PlanRules *rules = dispatcher->rules;
    const struct {
        void (*run)(Dispatcher *dispatcher, const LoadedRecord *step);
        bool occurs;
    } kinds[STEP_KIND_COUNT] = {
        [STEP_FOLD] = {run_fold, true},
        [STEP_GATHER] = {run_gather, rules->gathers},
        [STEP_MERGE] = {run_merge, rules->reduce == REDUCE_SECOND_KERNEL},
        [STEP_ARRIVE] = {run_arrivals, merges_by_climbing(rules)},
        [STEP_CLIMB] = {run_climb, merges_by_climbing(rules)},
    };
    if (rules->gathers)
        pass_barriers(emitter, STEP_FIELD(step, barriers));
    for (int kind = 0; kind < STEP_KIND_COUNT; kind++) {
        if (!kinds[kind].occurs || (is_producer(emitter) && kind != STEP_FOLD))
            continue;
        Reg is_kind = equals(emitter, STEP_FIELD(step, kind), kind);
        branch_open(emitter);
        kinds[kind].run(dispatcher, step);
        branch_close(emitter, is_kind);
    }
}

/* If the plan is not for this launch, the same loop takes whole task tiles round-robin instead. */
void dispatch_queue(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Dispatcher dispatcher = open_dispatcher(emitter);
    Reg launch = begin_launch(&dispatcher), began = trace_now(emitter);
    if (!is_producer(emitter))
        prefetch_plan(&dispatcher);
    Reg head = int_add(builder, int_multiply(builder, launch, emitter->cta_count), emitter->cta);
    Reg cursor = emit_variable(builder, int_as(builder, int_offset(builder, head, 1), REG_I32));
    LoadedRecord header = load_record(&dispatcher, int_constant(builder, 0));
    Reg fits = plan_fits(&dispatcher, &header);
    if (!is_producer(emitter))
        verify_checksums(&dispatcher, &header, fits);
    Reg unplanned = int_select(builder, equals(emitter, launch, 0), dispatcher.space->count,
                               int_constant(builder, 0));
    trace_phase(emitter, "plan", began,
                (SliceFacts){.payload = emit_unary(builder, T_ZERO_EXTEND, REG_I32, fits)});

    Reg step_of_tiles = int_select(builder, fits, int_constant(builder, 0), emitter->cta_count);
    Loop loop =
        loop_open(emitter, emitter->cta, int_select(builder, fits, emitter->cta_count, unplanned),
                  step_of_tiles, 0);
    Reg at = emit_read(builder, cursor);
    LoadedRecord step = fetch_step(&dispatcher, fits, at, loop.counter);
    run_step(&dispatcher, &step);
    Reg next = STEP_FIELD(&step, next);
    emit_break_if(builder, emit_and(builder, fits, int_less_equal(builder, next, at)));
    emit_write(builder, cursor, int_as(builder, next, REG_I32));
    loop_close(emitter, &loop);
}
