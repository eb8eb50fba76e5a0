/* The chunks of a fold: the tiles of its chunk indices, in row-major order. */
#include "compiler/lower/thread/emitter.h"

const Chunks *chunks_of(Emitter *emitter, const Stage *fold, Cut cut) {
    Builder *builder = emitter->builder;
    Chunks *chunks = ARENA_NEW(emitter->arena, Chunks);
    chunks->indices = fold_chunks(fold);
    Reg count = int_constant(builder, 1);
    FOR_EACH_INDEX (index, chunks->indices) {
        chunks->spans[index] = index_span(emitter, index);
        count = int_min(builder, int_multiply(builder, count, chunks->spans[index].count),
                        int_constant(builder, INT32_MAX));
    }
    if (fold->beside || index_is_fused(emitter->program, fold->over))
        limit_count(emitter, COUNTED_CHUNKS, count, tiles_at_launch(emitter, chunks->indices));
    chunks->first = cut.first ? cut.first : int_constant(builder, 0);
    chunks->end = cut.end ? cut.end : count;
    return chunks;
}

static void locate_chunk(Emitter *emitter, const Chunks *chunks, Reg number, Reg *digits) {
    Reg counts[MAX_INDICES];
    FOR_EACH_INDEX (index, chunks->indices)
        counts[index] = chunks->spans[index].count;
    split_number(emitter, number, chunks->indices, counts, digits);
}

static void open_at(Emitter *emitter, const Chunks *chunks, Reg number, const Reg *digits) {
    scope_open(emitter, chunks->indices)->steps = true;
    emitter->scope->round = number;
    FOR_EACH_INDEX (index, chunks->indices)
        bind_tile(emitter, index, &chunks->spans[index], digits[index]);
}

void chunk_open(Emitter *emitter, const Chunks *chunks, Reg number) {
    Reg digits[MAX_INDICES];
    locate_chunk(emitter, chunks, number, digits);
    open_at(emitter, chunks, number, digits);
}

Odometer odometer_start(Emitter *emitter, const Chunks *chunks) {
    Builder *builder = emitter->builder;
    bool divides = false;
    FOR_EACH_INDEX (index, chunks->indices & (chunks->indices - 1)) {
        Facts count = int_facts(builder, chunks->spans[index].count);
        divides |= count.low != count.high;
    }
    if (!divides)
        return (Odometer){.chunks = chunks};
    Reg *digits = ARENA_ARRAY(emitter->arena, Reg, MAX_INDICES);
    locate_chunk(emitter, chunks, chunks->first, digits);
    FOR_EACH_INDEX (index, chunks->indices)
        digits[index] = emit_variable(builder, int_as(builder, digits[index], REG_I32));
    return (Odometer){chunks, digits};
}

void odometer_open(Emitter *emitter, const Odometer *odometer, Reg number) {
    Builder *builder = emitter->builder;
    const Chunks *chunks = odometer->chunks;
    if (!odometer->digits) {
        chunk_open(emitter, chunks, number);
        return;
    }
    Reg digits[MAX_INDICES], zero = int_constant(builder, 0), carries = emit_bool(builder, true);
    for (IndexSet left = chunks->indices; left; left &= ~INDEX_BIT(innermost(left))) {
        int index = innermost(left);
        Reg count = chunks->spans[index].count;
        int64_t most = int_facts(builder, count).high;
        digits[index] = int_assume(builder, emit_read(builder, odometer->digits[index]),
                                   (Facts){0, most > 1 ? most - 1 : 0, 1});
        Reg next =
            int_select(builder, carries, int_offset(builder, digits[index], 1), digits[index]);
        carries = int_less_equal(builder, count, next);
        emit_write(builder, odometer->digits[index],
                   int_as(builder, int_select(builder, carries, zero, next), REG_I32));
    }
    open_at(emitter, chunks, number, digits);
}

static Cut interior_along(Emitter *emitter, int index, const Span *span) {
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[index];
    Reg size = int_constant(builder, emitter->tiling->sizes[index]);
    Reg edges[2] = {emit_at_corner(emitter, range->low, true),
                    emit_at_corner(emitter, range->high, false)};
    for (int i = 0; i < 2; i++) {
        edges[i] = int_max(builder, int_subtract(builder, edges[i], span->origin),
                           int_constant(builder, 0));
        edges[i] = int_min(builder, edges[i], int_constant(builder, INT32_MAX));
    }
    return (Cut){int_divide_up(builder, edges[0], size), int_divide(builder, edges[1], size)};
}

Cut interior_chunks(Emitter *emitter, const Chunks *chunks) {
    Builder *builder = emitter->builder;
    Reg zero = int_constant(builder, 0), whole = emit_bool(builder, true);
    FOR_EACH_INDEX (index, chunks->indices) {
        Cut interior = interior_along(emitter, index, &chunks->spans[index]);
        if (chunks->indices == INDEX_BIT(index))
            return interior;
        whole = emit_and(builder, whole,
                         emit_and(builder, int_equal(builder, interior.first, zero),
                                  int_equal(builder, interior.end, chunks->spans[index].count)));
    }
    return (Cut){zero, int_select(builder, whole, chunks->end, zero)};
}
