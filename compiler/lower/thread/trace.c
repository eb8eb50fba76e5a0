/* Trace slices, in the format of ir/thread/kernel.h. Each role of each CTA has its own slots, which
 * its first thread writes, so a slice costs two clock reads and two stores. */
#include "compiler/lower/thread/emitter.h"

#include <string.h>

/* A statement that tracing acts on: the begin or end of a range, or a definition before one. */
struct Mark {
    const Statement *statement;
    Reg began, payload; /* variables, which a range's two marks share; it may have no payload */
    bool at_merge;
    bool open; /* while they are listed: a begin whose end is yet to come */
};

static const char *role_name(const Emitter *emitter) {
    return emitter->producing ? "copy warps" : "compute warps";
}

static void write_words(Emitter *emitter, Reg condition, Reg address, Reg *words, int count) {
    Transfers transfers = transfers_create(emitter, T_STORE_GLOBAL, TYPE_I32, count);
    for (int i = 0; i < count; i++) {
        transfers.addresses[i] = int_offset(emitter->builder, address, (int64_t)4 * i);
        transfers.conditions[i] = emit_and(emitter->builder, condition, thread_leads(emitter));
    }
    emit_transfers(emitter, &transfers, words);
}

/* The analysis gave no access or layout to what only a payload in `reduce` uses. */
static bool is_plain(const Program *program, const Value *payload) {
    ValueList parts = values_under(program, &payload, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD || parts.items[i]->op == OP_STATE ||
            parts.items[i]->bound)
            return false;
    return true;
}

static Mark open_mark(Emitter *emitter, const Statement *statement, bool merging) {
    Builder *builder = emitter->builder;
    Reg zero = int_as(builder, int_constant(builder, 0), REG_I64);
    Mark mark = {statement, emit_variable(builder, zero), .at_merge = merging, .open = true};
    if (statement->value && (!merging || is_plain(emitter->program, statement->value)))
        mark.payload = emit_variable(builder, zero);
    return mark;
}

/* The latest range of that name, or for NULL of any, that has not ended; or NULL. */
static Mark *find_open(const Tracer *tracer, const char *name) {
    for (size_t i = tracer->marks.count; i-- > 0;) {
        Mark *mark = &tracer->marks.items[i];
        if (mark->open && (!name || !strcmp(mark->statement->name, name)))
            return mark;
    }
    return NULL;
}

static void list_marks(Emitter *emitter, const StatementList *body, bool merging) {
    Tracer *tracer = &emitter->tracer;
    size_t marked = body->count;
    while (marked > 0 && !statement_marks(body->items[marked - 1]))
        marked--;
    for (size_t i = 0; i < body->count; i++) {
        const Statement *statement = body->items[i];
        Mark *begin = find_open(tracer, statement_marks(statement) ? statement->name : NULL);
        if (statement->kind == STATEMENT_TRACE_BEGIN) {
            LIST_PUSH(emitter->arena, tracer->marks, open_mark(emitter, statement, merging));
        } else if (statement->kind == STATEMENT_TRACE_END && begin) {
            begin->open = false;
            LIST_PUSH(emitter->arena, tracer->marks,
                      (Mark){statement, begin->began, begin->payload, .at_merge = merging});
        } else if (statement->kind == STATEMENT_DEFINE && (begin || i < marked)) {
            LIST_PUSH(emitter->arena, tracer->marks, (Mark){.statement = statement});
        }
    }
}

void trace_find_marks(Emitter *emitter) {
    Tracer *tracer = &emitter->tracer;
    *tracer = (Tracer){tracer->buffer, tracer->capacity, tracer->slots, .count = tracer->count};
    if (!emitter->kernel->trace_writers || emitter->producing)
        return;
    for (int i = 0; i < (int)emitter->program->stages.count; i++) {
        const Stage *stage = &emitter->program->stages.items[i];
        list_marks(emitter, &stage->body, false);
        if (i != emitter->sketch->work.split_stage)
            continue;
        list_marks(emitter, &stage->merge, true);
        for (size_t k = 0; k < tracer->marks.count; k++)
            tracer->marks.items[k].at_merge |= tracer->marks.items[k].open;
    }
}

void trace_enter(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Tracer *tracer = &emitter->tracer;
    if (!emitter->kernel->trace_writers)
        return;
    Reg writer =
        int_offset(builder, int_scale(builder, emitter->cta, emitter->kernel->trace_writers),
                   emitter->producing);
    Reg first = int_multiply(builder, writer, tracer->capacity);
    tracer->slots = int_add(builder, tracer->buffer, int_scale(builder, first, TRACE_SLOT_BYTES));
    tracer->count = emit_variable(builder, emit_i32(builder, 0));
    trace_find_marks(emitter);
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

static Reg emit_payload(Emitter *emitter, const Value *payload) {
    if (!emitter->sketch->analysis.traits[payload->id].collective)
        return emit_at_corner(emitter, payload, false);
    Layout layout = layout_for(emitter->sketch, emitter->tiling, payload, payload->free);
    return emit_tile(emitter, payload, &layout).elements[0];
}

static void begin_range(Emitter *emitter, const Mark *mark, Reg time) {
    Builder *builder = emitter->builder;
    if (mark->payload)
        emit_write(builder, mark->payload,
                   int_as(builder, emit_payload(emitter, mark->statement->value), REG_I64));
    emit_write(builder, mark->began, time ? time : trace_now(emitter));
}

static void end_range(Emitter *emitter, const Mark *mark) {
    Builder *builder = emitter->builder;
    Reg muted = emitter->tracer.muted;
    write_slice(emitter, (TraceRange){mark->statement->name, mark->statement->lane, 0},
                emit_read(builder, mark->began),
                (SliceFacts){.payload = mark->payload ? emit_read(builder, mark->payload) : 0},
                muted ? emit_not(builder, muted) : emit_bool(builder, true));
}

/* A merge stands for all the lines of `reduce`, and for the beginning of each range that another
 * CTA began before the split. */
static void mark_merge(Emitter *emitter, Reg began) {
    for (size_t i = 0; i < emitter->tracer.marks.count; i++) {
        const Mark *mark = &emitter->tracer.marks.items[i];
        if (mark->at_merge && mark->statement->kind == STATEMENT_TRACE_BEGIN)
            begin_range(emitter, mark, began);
        else if (mark->at_merge)
            end_range(emitter, mark);
    }
}

void trace_phase(Emitter *emitter, const char *name, Reg began, SliceFacts facts) {
    if (!began)
        return;
    if (!strcmp(name, "merge"))
        mark_merge(emitter, began);
    write_slice(emitter, (TraceRange){name, role_name(emitter), TRACE_OF_COMPILER}, began, facts,
                emit_bool(emitter->builder, true));
}

/* Values are computed on demand, so one that is to fall in the right range is asked for early. */
static void compute_now(Emitter *emitter, const Value *value) {
    const Tiling *tiling = emitter->tiling;
    if (tiling->anchored[value->id] && !(value->free & tiling->looped))
        emit_tile(emitter, value, &tiling->natural[value->id]);
}

void trace_statement(Emitter *emitter, const Statement *statement) {
    for (size_t i = 0; i < emitter->tracer.marks.count; i++) {
        const Mark *mark = &emitter->tracer.marks.items[i];
        if (mark->statement != statement)
            continue;
        if (statement->kind == STATEMENT_TRACE_BEGIN)
            begin_range(emitter, mark, 0);
        else if (statement->kind == STATEMENT_TRACE_END)
            end_range(emitter, mark);
        else
            compute_now(emitter, statement->value);
    }
}
