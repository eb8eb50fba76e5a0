/* Products by FFMA: each thread adds up the terms whose factors it holds. */
#include "compiler/emit/products/products.h"

/* A step along the summed axes at a time, so that its factors are soon used up. */
Tile multiply_by_ffma(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    const Layout *layout = &op->contract.fit->operands[ROWS];
    const Tile *rows = &result_of(emitter, op->operands.items[ROWS])->tile,
               *columns = &result_of(emitter, op->operands.items[COLUMNS])->tile;
    Tile sums = addend_tile(emitter, op), mask = emit_mask(emitter, op->masked, layout);
    Fragment steps = fragment_make(layout, op->axes, emitter->scope->sizes);
    for (int k = 0; k < steps.count; k++) {
        Point step = fragment_point(&steps, k);
        for (int i = 0; i < sums.fragment.count; i++) {
            Point own = fragment_point(&sums.fragment, i), point = point_sum(&own, &step);
            Reg more = emit_fma(builder, tile_at(rows, &point), tile_at(columns, &point),
                                sums.elements[i]);
            sums.elements[i] = emit_select(builder, tile_at(&mask, &point), more, sums.elements[i]);
        }
    }
    return sums;
}
