/* Tensor-core products over an axis whose range differs between the tasks of a tile.
 *
 * One factor is zero beyond each task's range, but the tasks share the other, and zero times
 * infinity is NaN. So the product is checked before it joins the addend, and what is not finite is
 * computed again a term at a time. */
#include "compiler/emit/products/products.h"

#include <math.h>

/* The product needs registers beside the addend's, so it is taken in batches. A warp waits for each
 * batch of wgmma, which favours large ones. The operands of mma.sync leave room for few. */
static int batch_size(const TileOp *op, int accumulators) {
    enum { BY_MMA = 16, BESIDE_MANY = 32 };
    return !atom_info(op->contract.atom)->asynchronous ? BY_MMA
           : accumulators > LARGEST_BATCH              ? BESIDE_MANY
                                                       : LARGEST_BATCH;
}

static BatchList list_batches(Emitter *emitter, const TileOp *op, const Fragment *fragment) {
    const Fit *fit = op->contract.fit;
    BatchList batches = {0};
    int size = batch_size(op, fragment->count);
    for (int i = 0; i < fragment->count; i++) {
        Point corner = fragment_point(fragment, i);
        if (point_has(&corner, fit->pair) || point_has(&corner, fit->upper))
            continue;
        if (!batches.count || batches.items[batches.count - 1].count == size)
            LIST_PUSH(emitter->arena, batches, (Batch){0});
        Batch *batch = &batches.items[batches.count - 1];
        for (int k = 0; k < 4; k++)
            batch->numbers[batch->count++] = accumulator_at(fit, fragment, &corner, k);
    }
    return batches;
}

/* Each batch overwrites the `products` of the last, or else ptxas would keep them all, and add them
 * at the end. */
static void multiply_batch(Emitter *emitter, const TileOp *op, Multiplier *multiplier,
                           const Batch *batch, Reg *products) {
    Tile sums = tile_blank(emitter, &op->layout, op->indices);
    for (int k = 0; k < batch->count; k++)
        if (batch->numbers[k] >= 0)
            sums.elements[batch->numbers[k]] = products[k];
    sums = multiplier(emitter, op, sums, true);
    for (int k = 0; k < batch->count; k++)
        if (batch->numbers[k] >= 0)
            products[k] = sums.elements[batch->numbers[k]];
}

/* A sum is finite only if all its terms are. If it overflows, no more than time is lost. */
static Reg sum_of(Builder *builder, const Reg *terms, int count) {
    if (count == 1)
        return terms[0];
    Reg half = sum_of(builder, terms, count / 2);
    return emit_binary(builder, T_ADD, half, sum_of(builder, terms + count / 2, count - count / 2));
}

/* Tasks that only pad the tile may have anything for factors, so theirs do not count. */
static Reg are_finite(Emitter *emitter, const Batch *batch, const Reg *products,
                      const Tile *exists) {
    Builder *builder = emitter->builder;
    Reg finite = emit_bool(builder, true), masks[LARGEST_BATCH], terms[LARGEST_BATCH];
    for (int k = 0; k < batch->count; k++)
        masks[k] = batch->numbers[k] < 0 ? 0 : exists->elements[batch->numbers[k]];
    for (int first = 0; first < batch->count; first++) {
        Reg mask = masks[first];
        int count = 0;
        for (int k = first; k < batch->count && mask; k++) {
            if (masks[k] == mask) {
                terms[count++] = products[k];
                masks[k] = 0;
            }
        }
        if (!count)
            continue;
        Reg size = emit_unary(builder, T_ABS, REG_F32, sum_of(builder, terms, count));
        Reg fits = emit_binary(builder, T_LESS, size, emit_f32(builder, INFINITY));
        finite = emit_and(builder, finite, emit_or(builder, emit_not(builder, mask), fits));
    }
    return finite;
}

static Tile multiply_at_edge(Emitter *emitter, const TileOp *op, Multiplier *multiplier,
                             Tile tile) {
    Builder *builder = emitter->builder;
    Reg zero = emit_f32(builder, 0), all_finite = emit_bool(builder, true), products[LARGEST_BATCH];
    for (int k = 0; k < LARGEST_BATCH; k++)
        products[k] = zero;
    Tile exists = emit_mask(emitter, op->indices & emitter->program->tasks, &op->layout);
    exists = tile_spread(emitter, &exists, &op->layout, op->indices);
    BatchList batches = list_batches(emitter, op, &tile.fragment);
    for (Batch *batch = batches.items; batch < batches.items + batches.count; batch++) {
        multiply_batch(emitter, op, multiplier, batch, products);
        batch->is_finite = are_finite(emitter, batch, products, &exists);
        all_finite = emit_and(builder, all_finite, batch->is_finite);
        for (int k = 0; k < batch->count; k++) {
            if (batch->numbers[k] < 0)
                continue;
            Reg *element = &tile.elements[batch->numbers[k]];
            *element = emit_select(builder, batch->is_finite,
                                   emit_binary(builder, T_ADD, *element, products[k]), *element);
        }
    }

    Carried sums = carried_create(emitter, TYPE_F32, 0, &tile);
    Reg lanes =
        emit(builder, REG_I32,
             &(Instruction){T_BALLOT, OPERANDS(emit_not(builder, all_finite)), .result_count = 1});
    Reg any_not_finite =
        emit_not(builder, emit_binary(builder, T_EQUAL, lanes, emit_i32(builder, 0)));
    branch_open(emitter);
    add_term_by_term(emitter, op, &batches, &sums);
    branch_close(emitter, any_not_finite);
    return carried_read(emitter, &sums);
}

Tile multiply_within_ranges(Emitter *emitter, const TileOp *op, Multiplier *multiplier) {
    Tile tile = addend_tile(emitter, op);
    if (!op->masked)
        return multiplier(emitter, op, tile, !op->operands.items[CONTRACT_ADDEND]);
    if (!atom_info(op->contract.atom)->asynchronous || tile.fragment.count <= LARGEST_BATCH)
        return multiply_at_edge(emitter, op, multiplier, tile);

    /* There is no room for a second copy of so many accumulators, and ptxas keeps them in place
     * only if a wgmma may be what wrote them last. So tiles within every range go unchecked. */
    Carried sums = carried_create(emitter, TYPE_F32, 0, &tile);
    Reg within = is_within_every_range(emitter, op->masked);
    Block *ways[2];
    for (int at_edge = 0; at_edge < 2; at_edge++) {
        branch_open(emitter);
        tile = carried_read(emitter, &sums);
        tile = at_edge ? multiply_at_edge(emitter, op, multiplier, tile)
                       : multiplier(emitter, op, tile, false);
        carried_write(emitter, &sums, &tile);
        scope_close(emitter);
        ways[at_edge] = block_close(emitter->builder);
    }
    emit_if(emitter->builder, within, ways[0], ways[1]);
    return carried_read(emitter, &sums);
}
