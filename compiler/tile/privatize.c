/* Private bins. Where many terms are added to few elements, each CTA adds its own to a copy of them
 * in shared memory, and at its end adds that copy to the tensor. */
#include "compiler/tile/passes.h"

static void route_to_bins(TileOp *op, void *context) {
    TileOp *bins = context;
    if (op->opcode == TILE_STORE && op->access.adds && op->access.tensor == bins->buffer.tensor)
        op->operands.items[STORE_BUFFER] = bins;
}

void privatize_additions(TileKernel *kernel) {
    const NestTiles *nest = kernel->nests.items;
    TileBuilder builder = {kernel, .block = kernel->body};
    TileOpList all = {0}, body = kernel->body->ops;
    for (int tensor = 0; tensor < (int)nest->program->tensors.count; tensor++) {
        if (!nest->tensors[tensor].bins_bytes)
            continue;
        TileOp *bins = tile_create(
            &builder, &(TileOp){TILE_ALLOC, .type = nest->program->tensors.items[tensor].type,
                                .has_layout = true,
                                .buffer = {BUFFER_BINS, .tensor = tensor,
                                           .bytes = nest->tensors[tensor].bins_bytes,
                                           .per_thread = nest->tensors[tensor].bins_per_thread}});
        tile_walk(kernel->body, route_to_bins, bins);
        LIST_PUSH(kernel->arena, all, bins);
    }
    if (!all.count)
        return;

    kernel->body->ops = (TileOpList){0};
    for (size_t i = 0; i < all.count; i++)
        tile_emit(&builder,
                  &(TileOp){TILE_WRITE, TILE_OPERANDS(tile_append(&builder, all.items[i]))});
    tile_wait(&builder, EVENT_THREADS, 0);
    for (size_t i = 0; i < body.count; i++)
        tile_append(&builder, body.items[i]);
    tile_wait(&builder, EVENT_THREADS, 0);
    for (size_t i = 0; i < all.count; i++)
        tile_emit(&builder, &(TileOp){TILE_COPY, TILE_OPERANDS(all.items[i]), .type = TYPE_I32,
                                      .has_layout = true});
}
