#include "compiler/candidate/tiling.h"

#include "ir/thread/target.h"

int tiling_threads(const Tiling *tiling) {
    return WARP_SIZE << tiling->warp_bits;
}

bool state_in_memory(const Tiling *tiling, const State *state) {
    return state->axes & tiling->looped;
}

Product *tensor_product(const Tiling *tiling, const Value *value) {
    Product *product = tiling->products[value->id];
    return product && product->atom >= FIRST_TENSOR_ATOM ? product : NULL;
}

IndexSet product_operand_indices(const Product *product, const Value *value, int side) {
    return product->contraction.batch | product->contraction.own[side] | value->bound;
}

const Value *factor_load(const Value *factor) {
    while (factor->op == OP_CAST)
        factor = factor->operands[0];
    return factor->op == OP_LOAD ? factor : NULL;
}

IndexSet pipelined_axes(const Tiling *tiling, const Value *product) {
    return product && tiling->loops[product->id] ? (product->free | product->bound) & tiling->looped
                                                 : 0;
}

bool is_renewed(const Tiling *tiling, const Value *product, const Value *part) {
    return part->transient || (part->free & pipelined_axes(tiling, product));
}
