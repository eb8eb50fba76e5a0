/* Scopes, and the branches and loops that open them. */
#include "compiler/emit/emitter.h"

Scope *scope_open(Emitter *emitter, IndexSet binds) {
    builder_spend(emitter->builder); /* all that is done in it may turn out to be there already */
    Scope *scope = arena_copy(emitter->arena, emitter->scope, 1, sizeof *scope);
    scope->parent = emitter->scope;
    scope->binds = binds;
    scope->steps = false;
    scope->round = 0;
    scope->chunks = NULL;
    return emitter->scope = scope;
}

void scope_close(Emitter *emitter) {
    emitter->scope->ended = true;
    emitter->scope = emitter->scope->parent;
}

void point_open(Emitter *emitter, IndexSet indices, const Reg *offsets) {
    Scope *scope = scope_open(emitter, indices);
    FOR_EACH_INDEX (index, indices) {
        scope->bases[index] = int_add(emitter->builder, scope->bases[index], offsets[index]);
        scope->sizes[index] = 1;
    }
}

void halo_open(Emitter *emitter, int axis, const Value *start) {
    Scope *first_point = scope_open(emitter, start->free);
    FOR_EACH_INDEX (index, start->free)
        first_point->sizes[index] = 1;
    Reg base = emit_single(emitter, start);
    scope_close(emitter);
    Scope *scope = scope_open(emitter, INDEX_BIT(axis));
    scope->bases[axis] = base;
    scope->sizes[axis] = emitter->nest->sizes[axis];
}

void branch_open(Emitter *emitter) {
    block_open(emitter->builder);
    scope_open(emitter, 0);
}

void branch_close(Emitter *emitter, Reg condition) {
    scope_close(emitter);
    emit_if(emitter->builder, condition, block_close(emitter->builder), NULL);
}

Loop loop_open(Emitter *emitter, Reg from, Reg to, Reg step, IndexSet binds) {
    Builder *builder = emitter->builder;
    Facts first = int_facts(builder, from), end = int_facts(builder, to);
    bool narrow = first.low >= INT32_MIN && first.high <= INT32_MAX &&
                  end.high <= (int64_t)INT32_MAX + 1 - int_facts(builder, step).high;
    RegType type = narrow ? REG_I32 : REG_I64;
    Loop loop = {.variable = emit_variable(builder, int_as(builder, from, type)), .step = step};
    block_open(builder);
    scope_open(emitter, binds);
    emit_break_if(builder, int_less_equal(builder, to, emit_read(builder, loop.variable)));
    /* A second read, since what is known of it holds only past the test. */
    Facts within = {first.low, end.high > first.low ? end.high - 1 : first.low, 1};
    loop.counter = int_assume(builder, emit_read(builder, loop.variable), within);
    return loop;
}

void loop_close(Emitter *emitter, const Loop *loop) {
    Builder *builder = emitter->builder;
    Reg next = int_add(builder, loop->counter, loop->step);
    emit_write(builder, loop->variable, int_as(builder, next, reg_type(builder, loop->variable)));
    scope_close(emitter);
    emit_loop(builder, block_close(builder));
}

static IndexSet tiled_among(const Emitter *emitter, IndexSet indices) {
    FOR_EACH_INDEX (index, indices)
        if (emitter->scope->sizes[index] == 1)
            indices &= ~INDEX_BIT(index);
    return indices;
}

Tile emit_along_edge(Emitter *emitter, const Value *value, bool last, const Layout *layout,
                     IndexSet kept) {
    Builder *builder = emitter->builder;
    IndexSet tasks = tiled_among(emitter, value->free & ~kept);
    Reg offsets[MAX_INDICES];
    FOR_EACH_INDEX (task, tasks) {
        const Index *range = &emitter->program->indices.items[task];
        Reg edge = emit_single(emitter, last ? range->high : range->low);
        edge = int_subtract(builder, edge, emitter->scope->bases[task]);
        Reg size = int_constant(builder, emitter->scope->sizes[task]);
        offsets[task] = last ? int_offset(builder, int_min(builder, edge, size), -1)
                             : int_max(builder, edge, int_constant(builder, 0));
    }
    point_open(emitter, tasks, offsets);
    Tile result = emit_expression(emitter, value, layout);
    scope_close(emitter);
    return result;
}

Reg emit_at_corner(Emitter *emitter, const Value *value, bool last) {
    return emit_along_edge(emitter, value, last, &(Layout){0}, 0).elements[0];
}

Span index_span(Emitter *emitter, int index) {
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[index];
    Span span = {.low = emit_at_corner(emitter, range->low, false),
                 .high = emit_at_corner(emitter, range->high, true)};
    Reg size = int_constant(builder, emitter->nest->sizes[index]);
    Reg zero = int_constant(builder, 0);
    span.origin = span.low;
    if (emitter->nest->aligned & INDEX_BIT(index))
        span.origin = int_multiply(builder, int_divide(builder, span.low, size), size);
    Reg length = int_max(builder, int_subtract(builder, span.high, span.origin), zero);
    if (!index_is_fused(emitter->program, index))
        length = int_min(builder, length, int_constant(builder, INT32_MAX));
    span.count = int_divide_up(builder, length, size);
    /* The length of an empty range wraps if its bounds are far enough apart. */
    bool may_wrap =
        (double)int_facts(builder, span.origin).high - (double)int_facts(builder, span.high).low >
        (double)INT64_MAX;
    if (span.origin != span.low || may_wrap)
        span.count = int_select(builder, int_less(builder, span.low, span.high), span.count, zero);
    return span;
}

void bind_tile(Emitter *emitter, int index, const Span *span, Reg number) {
    Builder *builder = emitter->builder;
    Scope *scope = emitter->scope;
    int size = scope->sizes[index] = emitter->nest->sizes[index];
    scope->bases[index] = int_add(builder, span->origin, int_scale(builder, number, size));
    scope->inside &= ~INDEX_BIT(index);
    if (size == 1 && !tiled_among(emitter, bounds_indices(emitter->program, INDEX_BIT(index))) &&
        index_fixed_extent(emitter->program, index) != 0)
        scope->inside |= INDEX_BIT(index);
}

void split_number(Emitter *emitter, Reg number, IndexSet indices, const Reg *counts, Reg *digits) {
    Builder *builder = emitter->builder;
    while (indices) {
        int index = innermost(indices);
        Reg count = int_max(builder, counts[index], int_constant(builder, 1));
        indices &= ~INDEX_BIT(index);
        Reg digit = indices ? int_modulo(builder, number, count) : number;
        digits[index] =
            int_min(builder, digit, int_constant(builder, int_facts(builder, count).high - 1));
        number = int_divide(builder, number, count);
    }
}
