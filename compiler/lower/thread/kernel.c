/* The kernel's frame: its parameters and what is known of them, its grid, and its warps' roles. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/products/products.h"
#include "compiler/lower/thread/work/items.h"

#include <string.h>

/* What every launch checks. */
static const int64_t address_limit = (int64_t)1 << 56, size_limit = (int64_t)1 << 40;

static Reg read_special(Emitter *emitter, Opcode opcode, Facts facts) {
    Reg reg = emit(emitter->builder, REG_I32, &(Instruction){opcode, .result_count = 1});
    return int_assume(emitter->builder, reg, facts);
}

Reg add_parameter(Emitter *emitter, ParameterKind kind, int ref) {
    bool real =
        kind == PARAMETER_SYMBOL && type_is_float(emitter->program->symbols.items[ref].type);
    int64_t number = (int64_t)emitter->kernel->parameters.count;
    LIST_PUSH(emitter->arena, emitter->kernel->parameters, (Parameter){kind, ref});
    return emit(emitter->builder, real ? REG_F32 : REG_I64,
                &(Instruction){T_PARAMETER, .immediate = number, .result_count = 1});
}

static Reg add_address(Emitter *emitter, ParameterKind kind, int ref, int align) {
    return int_assume(emitter->builder, add_parameter(emitter, kind, ref),
                      (Facts){0, address_limit, align});
}

Reg add_region(Emitter *emitter, Region region) {
    LIST_PUSH(emitter->arena, emitter->kernel->regions, region);
    return add_address(emitter, PARAMETER_REGION, (int)emitter->kernel->regions.count - 1,
                       REGION_ALIGN);
}

Reg add_map(Emitter *emitter, const TensorMap *map) {
    Reg address = add_parameter(emitter, PARAMETER_TENSOR_MAP, (int)emitter->kernel->maps.count);
    LIST_PUSH(emitter->arena, emitter->kernel->maps, *map);
    EMIT_EFFECT(emitter, T_PREFETCH_TENSOR_MAP, OPERANDS(thread_leads(emitter), address));
    return address;
}

static Reg add_symbol(Emitter *emitter, int number) {
    Builder *builder = emitter->builder;
    const Symbol *symbol = &emitter->program->symbols.items[number];
    Reg passed = add_parameter(emitter, PARAMETER_SYMBOL, number);
    Type passed_type = type_is_float(symbol->type) ? TYPE_F32 : TYPE_I64;
    if (!symbol->is_size)
        return symbol->type == passed_type
                   ? passed
                   : scalar_apply(builder, OP_CAST, symbol->type, passed_type, &passed);
    bool is_extent = symbol->tensor >= 0 && !symbol->from_stride && symbol->offset >= 0;
    return int_assume(builder, passed, (Facts){0, (is_extent ? EXTENT_LIMIT : size_limit) - 1, 1});
}

static void assume_facts(Emitter *emitter, const Value *value, Facts facts) {
    if (value->op == OP_CAST && type_is_integer(value->operands[0]->type) &&
        value->type == TYPE_I64)
        value = value->operands[0];
    if (!type_is_integer(value->type) || value->op == OP_CONSTANT)
        return;
    Reg reg = emit_single(emitter, value);
    Facts known = int_facts(emitter->builder, reg);
    if (facts.low > known.high || facts.high < known.low)
        return;
    reg = int_assume(emitter->builder, reg, facts);
    if (value->op == OP_SYMBOL)
        emitter->symbols[value->ref] = reg;
}

/* Learns from the conditions that the integer analysis can use: divisibility and constant bounds.
 */
static void assume(Emitter *emitter, const Value *condition) {
    if (condition->op == OP_AND) {
        assume(emitter, condition->operands[0]);
        assume(emitter, condition->operands[1]);
    }
    if (condition->op != OP_EQUAL && condition->op != OP_LESS && condition->op != OP_LESS_EQUAL)
        return;
    for (int side = 0; side < 2; side++) {
        const Value *value = condition->operands[side];
        int64_t constant, divisor;
        if (!value_is_integer(condition->operands[!side], &constant) || constant == INT64_MIN ||
            constant == INT64_MAX)
            continue;
        int strict = condition->op == OP_LESS;
        Facts facts = {side ? constant + strict : INT64_MIN, side ? INT64_MAX : constant - strict,
                       1};
        if (condition->op == OP_EQUAL && constant == 0 && value->op == OP_MODULO &&
            value_is_integer(value->operands[1], &divisor) && divisor > 0)
            assume_facts(emitter, value->operands[0], (Facts){INT64_MIN, INT64_MAX, divisor});
        else
            assume_facts(emitter, value,
                         condition->op == OP_EQUAL ? (Facts){constant, constant, 1} : facts);
    }
}

static Emitter *emitter_for(const Sketch *sketch, Kernel *kernel, Builder *builder) {
    Arena *arena = sketch->arena;
    Program *program = sketch->program;
    Emitter *emitter = ARENA_NEW(arena, Emitter);
    *emitter =
        (Emitter){.arena = arena,
                  .builder = builder,
                  .sketch = sketch,
                  .program = program,
                  .kernel = kernel,
                  .tiling = &sketch->tiling,
                  .tensors = ARENA_ARRAY(arena, Reg, program->tensors.count),
                  .readable = ARENA_ARRAY(arena, Reg, program->tensors.count),
                  .symbols = ARENA_ARRAY(arena, Reg, program->symbols.count),
                  .scope = ARENA_NEW(arena, Scope),
                  .memos = ARENA_ARRAY(arena, Memo *, sketch->analysis.value_count),
                  .staged = ARENA_ARRAY(arena, const Scope *, 2 * sketch->analysis.value_count),
                  .maps = ARENA_ARRAY(arena, Reg, sketch->analysis.accesses.count),
                  .states = ARENA_ARRAY(arena, StateStorage, program->states.count),
                  .transfers = ARENA_ARRAY(arena, Transfer, sketch->analysis.accesses.count)};
    emitter->scope->block = builder->block;
    for (int index = 0; index < MAX_INDICES; index++)
        emitter->scope->sizes[index] = 1;
    return emitter;
}

static void assume_what_launches_check(Emitter *emitter) {
    const Program *program = emitter->program;
    for (size_t i = 0; i < program->assumptions.count; i++)
        assume(emitter, program->assumptions.items[i].condition);
    for (size_t i = 0; i < emitter->kernel->program->tensors.count; i++)
        for (int d = 0; d < program->tensors.items[i].rank; d++)
            assume_facts(emitter, program->tensors.items[i].shape[d],
                         (Facts){0, EXTENT_LIMIT - 1, 1});
    for (int index = 0; index < (int)program->indices.count; index++)
        if (index_is_fused(program, index))
            assume_facts(emitter, program->indices.items[index].high, (Facts){0, address_limit, 1});
}

Emitter *emitter_create(const Sketch *sketch, Kernel *kernel) {
    const Program *program = sketch->graph ? sketch->graph->whole->program : sketch->program;
    *kernel = (Kernel){.program = program, .target = sketch->target};
    Emitter *emitter =
        emitter_for(sketch, kernel, builder_create(sketch->arena, sketch->target, &kernel->code));
    for (int i = 0; i < (int)program->tensors.count; i++)
        emitter->readable[i] = emitter->tensors[i] =
            add_address(emitter, PARAMETER_TENSOR, i, program->tensors.items[i].align);
    for (int i = 0; i < (int)program->symbols.count; i++)
        emitter->symbols[i] = add_symbol(emitter, i);
    assume_what_launches_check(emitter);
    return emitter;
}

static void take_place_of(Emitter *phase, const Emitter *frame) {
    phase->shared = frame->shared;
    phase->cta = frame->cta;
    phase->cta_count = frame->cta_count;
    phase->thread = frame->thread;
    phase->warp = frame->warp;
    phase->producing = frame->producing;
    phase->tracer = frame->tracer;
    memcpy(phase->reading, frame->reading, sizeof phase->reading);
    memcpy(phase->filling, frame->filling, sizeof phase->filling);
}

void phase_enter(Emitter *phase, const Emitter *frame) {
    take_place_of(phase, frame);
    scope_open(phase, 0)->closed_in = true;
    trace_find_marks(phase);
}

void phase_leave(Emitter *phase, Emitter *frame) {
    scope_close(phase);
    frame->scratch_bytes = greatest(frame->scratch_bytes, phase->scratch_bytes);
}

static void describe_launch(Emitter *emitter) {
    const Sketch *sketch = emitter->sketch;
    Kernel *kernel = emitter->kernel;
    kernel->threads = tiling_threads(&sketch->tiling) + sketch->pipeline.producer_warps * WARP_SIZE;
    kernel->dependent_launch = sketch->options.pdl.value && sketch->target->dependent_launch;
    int pinned = sketch->options.ctas_per_sm.value;
    kernel->resident_ctas = pinned ? pinned : greatest(sketch->tiling.resident_ctas, 1);
    emitter->thread = read_special(emitter, T_THREAD, (Facts){0, kernel->threads - 1, 1});
    int64_t most = describe_grid(emitter);
    emitter->cta = read_special(emitter, T_CTA, (Facts){0, most - 1, 1});
    emitter->cta_count = read_special(emitter, T_CTA_COUNT, (Facts){1, most, 1});
    emitter->shared = read_special(emitter, T_SHARED_BASE, (Facts){0, 1 << 25, SWIZZLE_ALIGN});
}

static void declare_own_workspace(Emitter *emitter) {
    const Sketch *sketch = emitter->sketch;
    for (int i = 0; i < (int)emitter->program->tensors.count; i++) {
        const char *name = emitter->program->tensors.items[i].name;
        if (sketch->work.hazards[i] == HAZARD_SNAPSHOT)
            emitter->readable[i] = add_region(
                emitter, (Region){REGION_SNAPSHOT, arena_format(emitter->arena, "copy of %s", name),
                                  .tensor = i});
    }
    declare_memory_states(emitter);
}

static void declare_maps(Emitter *emitter) {
    const Sketch *sketch = emitter->sketch;
    const Pipeline *pipeline = &sketch->pipeline;
    for (size_t i = 0; i < pipeline->buffers.count; i++) {
        const Buffer *buffer = &pipeline->buffers.items[i];
        if (buffer->method == COPY_TENSOR)
            emitter->maps[sketch->analysis.traits[buffer->load->id].access] =
                add_map(emitter, &buffer->boxes.map);
    }
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++)
        if (pipeline->outlets[i].kind == OUTLET_TENSOR)
            emitter->maps[i] = add_map(emitter, &pipeline->outlets[i].boxes.map);
}

static void declare_phases(Emitter *frame) {
    const StageGraph *graph = frame->sketch->graph;
    const Program *whole = frame->kernel->program;
    frame->phases = ARENA_ARRAY(frame->arena, Emitter *, graph->phases.count);
    for (size_t i = 0; i < graph->phases.count; i++) {
        Emitter *phase = frame->phases[i] =
            emitter_for(graph->phases.items[i].sketch, frame->kernel, frame->builder);
        memcpy(phase->tensors, frame->tensors, whole->tensors.count * sizeof(Reg));
        memcpy(phase->readable, frame->tensors, whole->tensors.count * sizeof(Reg));
        for (size_t k = 0; k < whole->symbols.count; k++)
            phase->symbols[k] = frame->symbols[k];
        take_place_of(phase, frame);
        assume_what_launches_check(phase);
        declare_own_workspace(phase);
        declare_maps(phase);
    }
}

static void declare_trace(Emitter *emitter) {
    emitter->kernel->trace_writers = emitter->sketch->pipeline.producer_warps ? 2 : 1;
    emitter->tracer.buffer = add_address(emitter, PARAMETER_TRACE, 0, TRACE_SLOT_BYTES);
    emitter->tracer.capacity =
        int_assume(emitter->builder, add_parameter(emitter, PARAMETER_TRACE_SLOTS, 0),
                   (Facts){1, INT32_MAX - 1, 1});
}

static void emit_items(Emitter *emitter) {

    trace_enter(emitter);
    rings_enter(emitter);
    if (!emitter->producing)
        turns_enter(emitter);
    deal_items(emitter);
    if (!emitter->producing) {
        turns_leave(emitter);
        outlets_drain(emitter);
    }
    trace_leave(emitter);
}

/* A role's threads count from 0. Producer warps that have nothing to copy only give up registers.
 */
static Block *emit_role(Emitter *emitter, bool producing) {
    Builder *builder = emitter->builder;
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    int first = producing ? 1 << emitter->tiling->warp_bits : 0;
    int warps = producing ? pipeline->copying_warps : 1 << emitter->tiling->warp_bits;
    Reg thread = emitter->thread;
    branch_open(emitter);
    if (pipeline->trades_registers)
        EMIT_EFFECT(emitter, T_SET_REGISTERS, .mode = !producing,
                    .immediate = producing ? PRODUCER_REGISTERS : CONSUMER_REGISTERS);
    Reg busy = producing ? int_less(builder, emitter->warp, int_constant(builder, first + warps))
                         : emit_bool(builder, true);
    branch_open(emitter);
    emitter->producing = producing;
    emitter->thread = int_modulo(builder, int_offset(builder, thread, (int64_t)-first * WARP_SIZE),
                                 int_constant(builder, (int64_t)warps * WARP_SIZE));
    emit_items(emitter);
    emitter->thread = thread;
    branch_close(emitter, busy);
    /* The other CTA of a pair arrives at this one's barriers until it is done. */
    if (emitter->tiling->paired_task >= 0)
        EMIT_EFFECT(emitter, T_CLUSTER_BARRIER);
    scope_close(emitter);
    return block_close(builder);
}

void emit_kernel(Emitter *emitter) {
    Builder *builder = emitter->builder;
    const Sketch *sketch = emitter->sketch;
    describe_launch(emitter);
    declare_work(emitter);
    if (sketch->graph) {
        declare_phases(emitter);
    } else {
        declare_own_workspace(emitter);
        declare_maps(emitter);
    }
    if (sketch->trace)
        declare_trace(emitter);
    /* The shuffle tells ptxas that a warp's lanes agree. */
    Reg warp = int_divide(builder, emitter->thread, int_constant(builder, WARP_SIZE));
    emitter->warp = int_assume(
        builder, shuffle(emitter, TYPE_I32, warp, SHUFFLE_INDEX, int_constant(builder, 0)),
        int_facts(builder, warp));
    if (!plans_first(sketch)) {
        rings_initialize(emitter);
        rings_await(emitter);
    }
    if (emitter->kernel->dependent_launch) {
        EMIT_EFFECT(emitter, T_WAIT_FOR_PREDECESSOR);
        EMIT_EFFECT(emitter, T_RELEASE_DEPENDENTS);
    }
    if (!sketch->pipeline.producer_warps) {
        emit_items(emitter);
        return;
    }
    Reg consumes =
        int_less(builder, emitter->warp, int_constant(builder, 1 << emitter->tiling->warp_bits));
    Block *consumer = emit_role(emitter, false);
    emit_if(builder, consumes, consumer, emit_role(emitter, true));
}
