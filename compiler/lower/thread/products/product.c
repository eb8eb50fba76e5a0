/* A whole product, over all the tiles of its summed axes. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/products/products.h"

Tile emit_product(Emitter *emitter, const Value *value, const Value *addend) {
    const Product *product = emitter->tiling->products[value->id];
    Type type = type_is_float(value->type) ? TYPE_F32 : TYPE_I32;
    bool by_group = product->multiplier == MULTIPLY_GROUP;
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
    if (by_group && !addend && !nest.depth)
        sums.elements = NULL;
    (by_group ? multiply_by_group : multiply_by_warps)(emitter, value, &sums);
    carried_write(emitter, &carried, &sums);
    if (fed)
        ring_release(emitter, RING_DEEP);
    nest_close(emitter, &nest);
    return carried_read(emitter, &carried);
}
