/* Tests of a tile's points against the ranges of its indices. */
#include "compiler/emit/memory/memory.h"

/* A fused index may need 64 bits, but what is left of its range in one tile does not. */
Tile emit_inside(Emitter *emitter, int index, const Layout *layout) {
    Builder *builder = emitter->builder;
    Program *program = emitter->program;
    Reg base = emitter->scope->bases[index];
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

static Reg is_storable(Emitter *emitter, const TileOp *op) {
    Reg within = is_within_every_range(emitter, op->masked);
    return emit_and(emitter->builder, within,
                    boxes_start_within(emitter, op->operands.items[0]->buffer.mirror));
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
    default: {
        Reg place =
            int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, op->mask.threads));
        return tile_single(emitter, int_equal(builder, place, int_constant(builder, 0)));
    }
    }
}
