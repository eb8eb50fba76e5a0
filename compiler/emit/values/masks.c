/* Tests of a tile's points against the ranges of its indices. */
#include "compiler/emit/memory/memory.h"

/* Knowing where a clamped number comes from, the optimizer would compare that, in 64 bits. */
static Reg clamp_opaquely(Builder *builder, Reg number, int most) {
    number = int_min(builder, int_max(builder, number, int_constant(builder, 0)),
                     int_constant(builder, most));
    return emit(
        builder, REG_I32,
        &(Instruction){T_KEEP, OPERANDS(int_as(builder, number, REG_I32)), .result_count = 1});
}

/* Where each row has bounds of its own, as in causal attention, every element is compared with
 * them. So they are first counted from the thread's first point, which leaves one comparison of 32
 * bits for each element. */
static Tile inside_own_row(Emitter *emitter, int index, const Layout *layout) {
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[index];
    IndexSet rows = bounds_indices(emitter->program, INDEX_BIT(index));
    bool starts_inside = tile_elements(range->low->free, emitter->nest->sizes) == 1 &&
                         !(emitter->nest->aligned & INDEX_BIT(index));
    Reg first =
        int_add(builder, emitter->scope->bases[index], thread_coordinate(emitter, layout, index));
    Tile low = emit_spread(emitter, range->low, layout, rows),
         starts = tile_blank(emitter, layout, rows);
    Tile high = emit_spread(emitter, range->high, layout, rows),
         lengths = tile_blank(emitter, layout, rows);
    for (int i = 0, size = emitter->scope->sizes[index]; i < starts.fragment.count; i++) {
        Reg from = starts_inside ? first : int_max(builder, first, low.elements[i]);
        starts.elements[i] =
            starts_inside ? emit_i32(builder, 0)
                          : clamp_opaquely(builder, int_subtract(builder, from, first), size);
        lengths.elements[i] =
            clamp_opaquely(builder, int_subtract(builder, high.elements[i], from), size);
    }
    Tile tile = tile_blank(emitter, layout, INDEX_BIT(index) | rows);
    for (int i = 0; i < tile.fragment.count; i++) {
        Point point = fragment_point(&tile.fragment, i);
        Reg place = emit_binary(builder, T_SUBTRACT, emit_i32(builder, point.at[index]),
                                tile_at(&starts, &point));
        tile.elements[i] = emit_binary(builder, T_LESS_UNSIGNED, place, tile_at(&lengths, &point));
    }
    return tile;
}

/* A fused index may need 64 bits, but what is left of its range in one tile does not. */
Tile emit_inside(Emitter *emitter, int index, const Layout *layout) {
    Builder *builder = emitter->builder;
    Program *program = emitter->program;
    Reg base = emitter->scope->bases[index];
    if (program->indices.items[index].kind == INDEX_CHUNK && emitter->scope->sizes[index] > 1 &&
        tile_elements(bounds_indices(program, INDEX_BIT(index)), emitter->scope->sizes) > 1)
        return inside_own_row(emitter, index, layout);
    if (!index_is_fused(program, index) || int_facts(builder, base).high < EXTENT_LIMIT)
        return emit_expression(emitter, value_inside(program, index, value_index(program, index)),
                               layout);
    Reg high = emit_single(emitter, program->indices.items[index].high);
    Reg left = int_max(builder, int_subtract(builder, high, base), int_constant(builder, 0));
    left = int_min(builder, left, int_constant(builder, emitter->scope->sizes[index]));
    Tile tile = tile_blank(emitter, layout, INDEX_BIT(index));
    Reg first = thread_coordinate(emitter, &tile.fragment.layout, index);
    for (int i = 0; i < tile.fragment.count; i++)
        tile.elements[i] = int_less(
            builder, int_offset(builder, first, fragment_point(&tile.fragment, i).at[index]), left);
    return tile;
}

Tile emit_mask(Emitter *emitter, IndexSet indices, const Layout *layout) {
    indices &= ~emitter->scope->inside;
    IndexSet all = indices | bounds_indices(emitter->program, indices);
    Tile mask = tile_filled(emitter, layout, all, emit_bool(emitter->builder, true));
    FOR_EACH_INDEX (index, indices) {
        Tile inside = emit_inside(emitter, index, layout);
        for (int i = 0; i < mask.fragment.count; i++) {
            Point point = fragment_point(&mask.fragment, i);
            mask.elements[i] =
                emit_and(emitter->builder, mask.elements[i], tile_at(&inside, &point));
        }
    }
    return mask;
}

static Tile mask_of_union(Emitter *emitter, const TileOp *op) {
    Tile mask = tile_filled(emitter, &op->layout, op->indices, emit_bool(emitter->builder, true));
    FOR_EACH_INDEX (axis, op->masked & ~emitter->scope->inside) {
        const Index *range = &emitter->program->indices.items[axis];
        Tile low = emit_along_edge(emitter, range->low, false, &op->layout, op->indices);
        Tile high = emit_along_edge(emitter, range->high, true, &op->layout, op->indices);
        Tile positions = emit_expression(emitter, value_index(emitter->program, axis), &op->layout);
        for (int i = 0; i < mask.fragment.count; i++) {
            Point point = fragment_point(&mask.fragment, i);
            mask.elements[i] = emit_and(emitter->builder, mask.elements[i],
                                        int_within(emitter->builder, tile_at(&positions, &point),
                                                   tile_at(&low, &point), tile_at(&high, &point)));
        }
    }
    return mask;
}

static Reg is_covered(Emitter *emitter, IndexSet indices) {
    Builder *builder = emitter->builder;
    Reg covered = emit_bool(builder, true);
    FOR_EACH_INDEX (index, indices) {
        Span span = index_span(emitter, index);
        Reg first = emitter->scope->bases[index];
        Reg last = int_offset(builder, first, emitter->scope->sizes[index] - 1);
        covered = emit_and(builder, covered,
                           emit_and(builder, int_within(builder, first, span.low, span.high),
                                    int_within(builder, last, span.low, span.high)));
    }
    return covered;
}

Reg is_within_every_range(Emitter *emitter, IndexSet indices) {
    Builder *builder = emitter->builder;
    Reg within = emit_bool(builder, true);
    FOR_EACH_INDEX (index, indices & ~emitter->scope->inside) {
        const Index *range = &emitter->program->indices.items[index];
        Reg first = emitter->scope->bases[index],
            end = int_offset(builder, first, emitter->scope->sizes[index]);
        Reg starts = int_less_equal(builder, emit_at_corner(emitter, range->low, true), first);
        Reg ends = int_less_equal(builder, end, emit_at_corner(emitter, range->high, false));
        within = emit_and(builder, within, emit_and(builder, starts, ends));
    }
    return within;
}

/* A warp that copies its one run of rows out by itself tests only those. */
static Reg is_storable(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    const Mirror *mirror = op->operands.items[0]->buffer.mirror;
    const SharedDigit *rows = &mirror->boxes.layout.digits[mirror->boxes.layout.box_digits];
    bool is_own = mirror->by_warps && rows->count == computing_warps(emitter);
    if (is_own) {
        Scope *scope = scope_open(emitter, INDEX_BIT(rows->index));
        scope->sizes[rows->index] = rows->weight;
        scope->bases[rows->index] =
            int_add(builder, scope->parent->bases[rows->index],
                    int_scale(builder, integer_digit(builder, emitter->warp, 1, rows->count),
                              rows->weight));
    }
    Reg within = is_within_every_range(emitter, op->masked);
    if (is_own)
        scope_close(emitter);
    return emit_and(builder, within, boxes_start_within(emitter, mirror));
}

static Reg half_is_used(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    int task = innermost(op->masked);
    Reg half = op->mask.kind == MASK_OWN_HALF
                   ? integer_digit(builder, emitter->warp, computing_warps(emitter) / 2, 2)
                   : int_constant(builder, 1);
    Reg first = int_add(builder, emitter->scope->bases[task],
                        int_scale(builder, half, emitter->scope->sizes[task] / 2));
    return int_less(builder, first, index_span(emitter, task).high);
}

Tile emit_mask_op(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    switch (op->mask.kind) {
    case MASK_OWN: {
        Tile mask = emit_mask(emitter, op->masked, &op->layout);
        return tile_spread(emitter, &mask, &op->layout, op->indices);
    }
    case MASK_UNION:
        return mask_of_union(emitter, op);
    case MASK_COVERED:
        return tile_single(emitter, is_covered(emitter, op->masked));
    case MASK_STORABLE:
        return tile_single(emitter, is_storable(emitter, op));
    case MASK_OWN_HALF:
    case MASK_BOTH_HALVES:
        return tile_single(emitter, half_is_used(emitter, op));
    case MASK_INTERIOR:
        return tile_single(emitter, emit_bool(builder, !op->masked));
    default: {
        Reg place =
            int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, op->mask.threads));
        return tile_single(emitter, int_equal(builder, place, int_constant(builder, 0)));
    }
    }
}
