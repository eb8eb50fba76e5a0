/* Trace slices, in the format of ir/thread/kernel.h. Each role of each CTA has its own slots, which
 * its first thread writes, so a slice costs two clock reads and two stores. */
#include "compiler/emit/memory/memory.h"

#include <string.h>

static void write_words(Emitter *emitter, Reg condition, Reg address, Reg *words, int count) {
    Transfers transfers = transfers_create(emitter, T_STORE_GLOBAL, TYPE_I32, count);
    for (int i = 0; i < count; i++) {
        transfers.addresses[i] = int_offset(emitter->builder, address, (int64_t)4 * i);
        transfers.conditions[i] = emit_and(emitter->builder, condition, thread_leads(emitter));
    }
    emit_transfers(emitter, &transfers, words);
}

void trace_enter(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Tracer *tracer = &emitter->tracer;
    if (!emitter->kernel->trace_writers)
        return;
    Reg writer = int_offset(
        builder, int_scale(builder, emitter->cta, emitter->kernel->trace_writers), emitter->role);
    Reg first = int_multiply(builder, writer, tracer->capacity);
    tracer->slots = int_add(builder, tracer->buffer, int_scale(builder, first, TRACE_SLOT_BYTES));
    tracer->count = emit_variable(builder, emit_i32(builder, 0));

    size_t ranges = is_producer(emitter) ? 0 : emitter->tiles->ranges.count;
    tracer->began = ARENA_ARRAY(emitter->arena, Reg, ranges);
    tracer->payload = ARENA_ARRAY(emitter->arena, Reg, ranges);
    for (size_t i = 0; i < ranges; i++) {
        tracer->began[i] = emit_variable(builder, emit_constant(builder, REG_I64, 0));
        if (emitter->tiles->ranges.items[i].flags & TRACE_HAS_PAYLOAD)
            tracer->payload[i] = emit_variable(builder, emit_constant(builder, REG_I64, 0));
    }
}

void trace_leave(Emitter *emitter) {
    Builder *builder = emitter->builder;
    if (!emitter->kernel->trace_writers)
        return;
    Reg words[] = {emit_read(builder, emitter->tracer.count),
                   emit(builder, REG_I32, &(Instruction){T_SM, .result_count = 1}),
                   int_as(builder, emitter->tracer.capacity, REG_I32),
                   int_as(builder, emitter->cta_count, REG_I32)};
    write_words(emitter, emit_bool(builder, true), emitter->tracer.slots, words, COUNT_OF(words));
}

Reg trace_now(Emitter *emitter) {
    return emitter->kernel->trace_writers
               ? emit(emitter->builder, REG_I64, &(Instruction){T_GLOBAL_TIME, .result_count = 1})
               : 0;
}

static int range_number(Emitter *emitter, TraceRange range) {
    Kernel *kernel = emitter->kernel;
    for (size_t i = 0; i < kernel->trace_ranges.count; i++) {
        const TraceRange *known = &kernel->trace_ranges.items[i];
        if (!strcmp(known->name, range.name) && !strcmp(known->lane, range.lane) &&
            known->flags == range.flags)
            return (int)i;
    }
    LIST_PUSH(emitter->arena, kernel->trace_ranges, range);
    return (int)kernel->trace_ranges.count - 1;
}

static void write_slice(Emitter *emitter, TraceRange range, Reg began, SliceFacts facts,
                        Reg wanted) {
    Builder *builder = emitter->builder;
    const Tracer *tracer = &emitter->tracer;
    Reg zero = int_constant(builder, 0), words[TRACE_SLOT_BYTES / 4];
    range.flags |= (facts.payload ? TRACE_HAS_PAYLOAD : 0) | (facts.from ? TRACE_HAS_RANGE : 0);
    scalar_pack(builder, TYPE_I64, &began, 1, words);
    words[2] = emit_unary(builder, T_TRUNCATE, REG_I32,
                          emit_binary(builder, T_SUBTRACT, trace_now(emitter), began));
    words[3] = emit_i32(builder, range_number(emitter, range));
    scalar_pack(builder, TYPE_I64, facts.payload ? &facts.payload : &zero, 1, words + 4);
    words[6] = scalar_apply(builder, OP_CAST, TYPE_I32, TYPE_I64, facts.from ? &facts.from : &zero);
    words[7] = scalar_apply(builder, OP_CAST, TYPE_I32, TYPE_I64, facts.to ? &facts.to : &zero);

    Reg count =
        int_assume(builder, emit_read(builder, tracer->count), (Facts){0, INT32_MAX - 1, 1});
    Reg slot = int_offset(builder, count, 1);
    write_words(emitter, emit_and(builder, wanted, int_less(builder, slot, tracer->capacity)),
                int_add(builder, tracer->slots, int_scale(builder, slot, TRACE_SLOT_BYTES)), words,
                COUNT_OF(words));
    slot = int_min(builder, slot, int_constant(builder, INT32_MAX - 1));
    emit_write(builder, tracer->count, int_select(builder, wanted, slot, count));
}

void trace_phase(Emitter *emitter, const char *name, Reg began, SliceFacts facts) {
    if (began)
        write_slice(emitter,
                    (TraceRange){name, role_lane(emitter->arena, emitter->role), TRACE_OF_COMPILER},
                    began, facts, emit_bool(emitter->builder, true));
}

void emit_mark(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    const Tracer *tracer = &emitter->tracer;
    TraceRange range = emitter->tiles->ranges.items[op->mark.range];
    Reg began = tracer->began[op->mark.range], payload = tracer->payload[op->mark.range];
    if (op->mark.ends) {
        bool may_be_muted = tracer->muted && !(range.flags & TRACE_OF_COMPILER);
        write_slice(emitter, range, emit_read(builder, began),
                    (SliceFacts){.payload = payload ? emit_read(builder, payload) : 0},
                    may_be_muted ? emit_not(builder, tracer->muted) : emit_bool(builder, true));
        return;
    }
    Reg given = op->mark.payload ? emit_at_corner(emitter, op->mark.payload, false)
                                 : single_of(emitter, op->operands.items[0]);
    if (payload && given)
        emit_write(builder, payload, int_as(builder, given, REG_I64));
    emit_write(builder, began, op->mark.at_merge ? tracer->merge_began : trace_now(emitter));
}
