/* What several passes ask about a pipelined loop. */
#include "compiler/tile/passes.h"

static void note_uses(TileOp *op, void *context) {
    RingUses *uses = context;
    for (size_t i = 0; i < op->operands.count; i++) {
        int ring = tile_ring_of(op->operands.items[i]);
        RingSet bit = ring < 0 ? 0 : RING_BIT(ring);
        if (op->opcode == TILE_COPY && bit &&
            tile_buffer(op->operands.items[i])->buffer.mirror->atom == ATOM_TMA)
            uses->filled_by_tma |= bit;
        if (op->opcode == TILE_READ)
            uses->read_by_threads |= bit;
        if (op->opcode != TILE_CONTRACT)
            continue;
        uses->read_by_wgmma |= bit;
        *(op->contract.part == PRODUCT_HEAD   ? &uses->read_by_heads
          : op->contract.part == PRODUCT_TAIL ? &uses->read_by_tails
                                              : &uses->read_alone) |= bit;
    }
}

RingUses ring_uses(const TileBlock *block) {
    RingUses uses = {0};
    tile_walk(block, note_uses, &uses);
    return uses;
}

void make_bounds_explicit(TileBuilder *builder, TileOp *loop) {
    TileOp **bounds = loop->operands.items;
    if (!bounds[FOR_FIRST])
        bounds[FOR_FIRST] = tile_integer(builder, 0);
    if (!bounds[FOR_END])
        bounds[FOR_END] =
            tile_emit(builder, &(TileOp){TILE_COUNT, .type = TYPE_I64, .axes = loop->axes});
}
