/* Products by FFMA: each thread adds up the terms whose factors it holds. */
#include "compiler/emit/products/products.h"

/* A step along the summed axes at a time, so that its factors are soon used up. */
Tile multiply_by_ffma(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    const Layout *layout = &op->contract.fit->operands[ROWS];
    const Tile *rows = &result_of(emitter, op->operands.items[ROWS])->tile,
               *columns = &result_of(emitter, op->operands.items[COLUMNS])->tile;
    Tile sums = addend_tile(emitter, op), mask = emit_mask(emitter, op->masked, layout);
    /* Where a block of sums shares its mask, zeroing the factors takes fewer registers. */
    IndexSet common = rows->fragment.indices & columns->fragment.indices;
    bool zeroes_factors = !(mask.fragment.indices & ~common) && rows->fragment.indices != common &&
                          columns->fragment.indices != common;
    Reg zero = emit_f32(builder, 0);
    Fragment steps = fragment_make(layout, op->axes, emitter->scope->sizes);
    for (int k = 0; k < steps.count; k++) {
        Point step = fragment_point(&steps, k);
        for (int i = 0; i < sums.fragment.count; i++) {
            Point own = fragment_point(&sums.fragment, i), point = point_sum(&own, &step);
            Reg counts = tile_at(&mask, &point), a = tile_at(rows, &point),
                b = tile_at(columns, &point);
            Reg *sum = &sums.elements[i];
            *sum = zeroes_factors
                       ? emit_fma(builder, emit_select(builder, counts, a, zero),
                                  emit_select(builder, counts, b, zero), *sum)
                       : emit_select(builder, counts, emit_fma(builder, a, b, *sum), *sum);
        }
    }
    return sums;
}
