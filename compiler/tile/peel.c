/* Gives a loop a second body, without masks along its axes, for the tiles that lie within every
 * range. In causal attention only the tile on the diagonal then compares positions. */
#include "compiler/tile/passes.h"

/* A copy may be for another round, which may lie at an edge. */
static void unmask(TileOp *op, void *context) {
    const TileOp *loop = context;
    if (op->opcode != TILE_COPY)
        op->masked &= ~loop->axes;
}

static void peel(TileBuilder *builder, TileOp *op, void *context) {
    tile_rewrite_regions(builder, op, peel, context);
    if (op->opcode != TILE_FOR || !op->loop.peeled || op->regions.count > 1) {
        tile_append(builder, op);
        return;
    }
    tile_open(builder, op);
    tile_clone_ops(builder, op->regions.items[FOR_BODY], NULL,
                   TILE_TABLE(builder->kernel, TileOp *));
    tile_walk(builder->block, unmask, op);
    tile_close(builder, op);
}

void peel_edges(TileKernel *kernel) {
    tile_rewrite(&(TileBuilder){.kernel = kernel}, kernel->body, peel, NULL);
}
