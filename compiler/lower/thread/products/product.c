/* A whole product, over all the tiles of its summed axes. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/products/products.h"

/* Adds the product of the tiles in hand to `sums`. Those of a warpgroup need no start of 0. */
static void multiply_tiles(Emitter *emitter, const Value *value, Tile *sums, bool from_zero) {
    bool by_group = emitter->tiling->products[value->id]->multiplier == MULTIPLY_GROUP;
    if (by_group && from_zero)
        sums->elements = NULL;
    (by_group ? multiply_by_group : multiply_by_warps)(emitter, value, sums);
}

/* One tile's integer sums fit the tensor cores' 32 bits, and are added up in 64. */
static void multiply_widely(Emitter *emitter, const Value *value, Tile *sums) {
    Builder *builder = emitter->builder;
    Tile parts = tile_filled(emitter, &sums->fragment.layout, value->free, emit_i32(builder, 0));
    multiply_tiles(emitter, value, &parts, true);
    for (int i = 0; i < sums->fragment.count; i++)
        sums->elements[i] = int_add(builder, sums->elements[i], parts.elements[i]);
}

Tile emit_product(Emitter *emitter, const Value *value, const Value *addend) {
    const Product *product = emitter->tiling->products[value->id];
    bool is_wide = !addend && sums_in_i64(emitter->sketch, emitter->tiling, value);
    Type type = type_is_float(value->type) || is_wide ? value->type : TYPE_I32;
    Tile sums = addend ? emit_spread(emitter, addend, &product->result, value->free)
                       : tile_filled(emitter, &product->result, value->free,
                                     scalar_constant(emitter->builder, type, (Number){0}));
    Carried carried = carried_create(emitter, type, &sums);
    Nest nest = nest_open(emitter, value->bound);
    bool fed = value == emitter->tiling->deep;
    if (fed) {
        emitter->scope->fed = true;
        ring_acquire(emitter, RING_DEEP);
    }
    sums = carried_read(emitter, &carried);
    if (is_wide)
        multiply_widely(emitter, value, &sums);
    else
        multiply_tiles(emitter, value, &sums, !addend && !nest.depth);
    carried_write(emitter, &carried, &sums);
    if (fed)
        ring_release(emitter, RING_DEEP);
    nest_close(emitter, &nest);
    return carried_read(emitter, &carried);
}
