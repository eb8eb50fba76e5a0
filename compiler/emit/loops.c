/* Loops over the tiles of one or several indices, in row-major order. */
#include "compiler/emit/emitter.h"

/* For a loop that takes every tile in order. It counts along each index, where finding a tile's
 * place from its number would take divisions that hold up the copies and the products. */
typedef struct {
    const Chunks *chunks;
    Reg *digits; /* variables, by index; NULL if all divisors are constants */
} Odometer;

static bool are_chunks(const Emitter *emitter, IndexSet indices) {
    return indices && emitter->program->indices.items[innermost(indices)].kind == INDEX_CHUNK;
}

/* A fold numbers its chunks in 32 bits. */
const Chunks *chunks_of(Emitter *emitter, IndexSet indices, Cut cut) {
    Builder *builder = emitter->builder;
    Chunks *chunks = ARENA_NEW(emitter->arena, Chunks);
    bool of_fold = are_chunks(emitter, indices);
    chunks->indices = indices;
    Reg count = int_constant(builder, 1);
    FOR_EACH_INDEX (index, indices) {
        chunks->spans[index] = index_span(emitter, index);
        count = int_multiply(builder, count, chunks->spans[index].count);
        count = of_fold ? int_min(builder, count, int_constant(builder, INT32_MAX)) : count;
    }
    if (of_fold &&
        ((indices & (indices - 1)) || index_is_fused(emitter->program, innermost(indices))))
        limit_count(emitter, COUNTED_CHUNKS, count, tiles_at_launch(emitter, indices));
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
    scope_open(emitter, chunks->indices)->steps = are_chunks(emitter, chunks->indices);
    emitter->scope->chunks = chunks;
    emitter->scope->round = number;
    FOR_EACH_INDEX (index, chunks->indices)
        bind_tile(emitter, index, &chunks->spans[index], digits[index]);
}

void chunk_open(Emitter *emitter, const Chunks *chunks, Reg number) {
    Reg digits[MAX_INDICES];
    locate_chunk(emitter, chunks, number, digits);
    open_at(emitter, chunks, number, digits);
}

static Odometer odometer_start(Emitter *emitter, const Chunks *chunks) {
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

static void odometer_open(Emitter *emitter, const Odometer *odometer, Reg number) {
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

/* The tiles that lie from `low` to `high` for every task in hand. */
static Cut tiles_between(Emitter *emitter, int index, const Span *span, const Value *low,
                         const Value *high) {
    Builder *builder = emitter->builder;
    Reg size = int_constant(builder, emitter->nest->sizes[index]);
    Reg edges[2] = {emit_at_corner(emitter, low, true), emit_at_corner(emitter, high, false)};
    for (int i = 0; i < 2; i++) {
        edges[i] = int_max(builder, int_subtract(builder, edges[i], span->origin),
                           int_constant(builder, 0));
        edges[i] = int_min(builder, edges[i], int_constant(builder, INT32_MAX));
    }
    return (Cut){int_divide_up(builder, edges[0], size), int_divide(builder, edges[1], size)};
}

/* The tiles that lie within the range of every task in hand. */
static Cut interior_chunks(Emitter *emitter, const Chunks *chunks) {
    Builder *builder = emitter->builder;
    Reg zero = int_constant(builder, 0), whole = emit_bool(builder, true);
    FOR_EACH_INDEX (index, chunks->indices) {
        const Index *range = &emitter->program->indices.items[index];
        Cut interior =
            tiles_between(emitter, index, &chunks->spans[index], range->low, range->high);
        if (chunks->indices == INDEX_BIT(index))
            return interior;
        whole = emit_and(builder, whole,
                         emit_and(builder, int_equal(builder, interior.first, zero),
                                  int_equal(builder, interior.end, chunks->spans[index].count)));
    }
    return (Cut){zero, int_select(builder, whole, chunks->end, zero)};
}

/* Of the tiles `within` every range, those in which the interior's facts hold. */
static Cut where_facts_hold(Emitter *emitter, const Chunks *chunks, const Interior *interior,
                            Cut within) {
    if (!interior->facts)
        return within;
    int index = innermost(chunks->indices);
    const Index *range = &emitter->program->indices.items[index];
    Cut cut = tiles_between(emitter, index, &chunks->spans[index],
                            interior->low ? interior->low : range->low,
                            interior->high ? interior->high : range->high);
    return (Cut){int_max(emitter->builder, within.first, cut.first),
                 int_min(emitter->builder, within.end, cut.end)};
}

/* Emits one of the loop's regions for the tile in hand, and closes that tile's scope. */
static void emit_and_close(Emitter *emitter, const TileOp *op, int region) {
    result_of(emitter, op)->tile = tile_single(emitter, emitter->scope->round);
    emit_block(emitter, op->regions.items[region]);
    scope_close(emitter);
}

static void emit_round(Emitter *emitter, const TileOp *op, int region, const Odometer *odometer,
                       Reg number) {
    odometer_open(emitter, odometer, number);
    emit_and_close(emitter, op, region);
}

/* A peeled loop has a copy of its body without masks, the interior. It takes its tiles in runs:
 *
 *     for (first = 0; first < count; first = end) {
 *         BODY(first);                      with masks; it may start a deferred product
 *         end = the end of the interior tiles that directly follow `first`;
 *         for (tile = first + 1; tile < end; tile++)
 *             INTERIOR(tile);
 *         if (tile end - 1 lies within every range, and end < count)
 *             EDGE(end++);                  with masks, but still overlapped; optional
 *         DRAIN(end - 1);                   ends the deferred product; optional
 *     }
 *
 * So one masked copy serves both ends of the range. A causal row is a single run, whose edge is the
 * diagonal. */
typedef struct {
    const TileOp *op;
    const Odometer *odometer;
    Cut within;   /* the tiles that lie within the range of every task in hand */
    Cut interior; /* those of them that need no other mask either */
} PeeledLoop;

static bool has_region(const TileOp *op, size_t region) {
    return op->regions.count > region;
}

/* Whether no interior tile can follow `first`. A product that `first` defers runs in the next
 * round, so then `first` too must lie within the ranges. */
static Reg stays_alone(Builder *builder, const PeeledLoop *loop, Reg first, Reg next) {
    Reg unmasked = has_region(loop->op, FOR_DRAIN) ? first : next;
    Reg is_early = int_less(builder, unmasked, loop->within.first);
    if (!loop->op->loop.interior.low)
        return is_early;
    return emit_or(builder, is_early, int_less(builder, next, loop->interior.first));
}

/* Returns the tile after the last that it took. */
static Reg emit_interior(Emitter *emitter, const PeeledLoop *loop, Reg first) {
    Builder *builder = emitter->builder;
    Reg next = int_offset(builder, first, 1);
    Reg is_alone = stays_alone(builder, loop, first, next);
    Reg end = int_select(builder, is_alone, next, int_max(builder, next, loop->interior.end));
    Loop tiles = loop_open(emitter, next, end, int_constant(builder, 1), 0);
    emit_round(emitter, loop->op, FOR_INTERIOR, loop->odometer, tiles.counter);
    loop_close(emitter, &tiles);
    return end;
}

/* Adds the tile `end` to the run if it can, which saves draining twice. Returns the new end. */
static Reg emit_edge(Emitter *emitter, const PeeledLoop *loop, Reg end) {
    Builder *builder = emitter->builder;
    Reg count = loop->odometer->chunks->end;
    Reg tile_remains = int_less(builder, end, count);
    Reg within_end = int_min(builder, loop->within.end, count);
    Reg last_is_within =
        int_within(builder, int_offset(builder, end, -1), loop->within.first, within_end);
    Reg goes_on = emit_and(builder, last_is_within, tile_remains);
    branch_open(emitter);
    emit_round(emitter, loop->op, FOR_EDGE, loop->odometer, end);
    branch_close(emitter, goes_on);
    return int_select(builder, goes_on, int_offset(builder, end, 1), end);
}

static void emit_runs(Emitter *emitter, const TileOp *op, const Odometer *odometer) {
    Builder *builder = emitter->builder;
    const Chunks *chunks = odometer->chunks;
    PeeledLoop loop = {op, odometer, .within = interior_chunks(emitter, chunks)};
    loop.interior = where_facts_hold(emitter, chunks, &op->loop.interior, loop.within);
    loop.interior.end = int_min(builder, loop.interior.end, chunks->end);

    Loop runs = loop_open(emitter, chunks->first, chunks->end, int_constant(builder, 1), 0);
    emit_round(emitter, op, FOR_BODY, odometer, runs.counter);
    Reg end = emit_interior(emitter, &loop, runs.counter);
    if (has_region(op, FOR_EDGE))
        end = emit_edge(emitter, &loop, end);
    if (has_region(op, FOR_DRAIN)) {
        chunk_open(emitter, chunks, int_offset(builder, end, -1));
        emit_and_close(emitter, op, FOR_DRAIN);
    }
    runs.step = int_subtract(builder, end, runs.counter);
    loop_close(emitter, &runs);
}

void emit_for(Emitter *emitter, const TileOp *op) {
    TileOp *const *bounds = op->operands.items;
    const Chunks *chunks = chunks_of(
        emitter, op->axes,
        (Cut){single_of(emitter, bounds[FOR_FIRST]), single_of(emitter, bounds[FOR_END])});
    Reg step = single_of(emitter, bounds[FOR_STEP]);
    Odometer odometer = step ? (Odometer){.chunks = chunks} : odometer_start(emitter, chunks);
    if (has_region(op, FOR_INTERIOR)) {
        emit_runs(emitter, op, &odometer);
        return;
    }
    Loop loop = loop_open(emitter, chunks->first, chunks->end,
                          step ? step : int_constant(emitter->builder, 1), 0);
    emit_round(emitter, op, FOR_BODY, &odometer, loop.counter);
    loop_close(emitter, &loop);
}
