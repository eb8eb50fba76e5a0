/* Warp specialization. Each role gets a region with its own operations, the loops and branches
 * around them, and the values that they need. All roles go through the same work items. */
#include "compiler/tile/passes.h"

/* Backwards, so that all of a value's users have been seen before it. Returns whether the role has
 * anything to do in the block. */
static bool mark_wanted(const TileBlock *block, int role, bool *wanted) {
    bool any = false;
    for (size_t i = block->ops.count; i-- > 0;) {
        const TileOp *op = block->ops.items[i];
        for (size_t k = op->regions.count; k-- > 0;)
            wanted[op->id] |= mark_wanted(op->regions.items[k], role, wanted);
        wanted[op->id] |= op->opcode == TILE_ITEMS || (op->role == role && !tile_is_pure(op));
        any |= wanted[op->id];
        for (size_t k = 0; k < op->operands.count && wanted[op->id]; k++)
            if (op->operands.items[k])
                wanted[op->operands.items[k]->id] = true;
    }
    return any;
}

static void forget_role(TileOp *op, void *context) {
    const TileOp *role = context;
    if (op->opcode == TILE_FOR && role->role)
        op->loop = (Pipelining){0};
    op->role = 0;
}

void specialize_warps(TileKernel *kernel) {
    if (kernel->frame.roles.count == 1)
        return;
    TileBuilder builder = {kernel, .block = kernel->body};
    TileOpList all = kernel->body->ops;
    TileBlock own = {0}; /* all but the buffers that the roles share */
    kernel->body->ops = (TileOpList){0};
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i]->opcode == TILE_ALLOC && all.items[i]->buffer.kind != BUFFER_REGISTERS)
            tile_append(&builder, all.items[i]);
        else
            LIST_PUSH(kernel->arena, own.ops, all.items[i]);
    }

    for (builder.role = 0; builder.role < (int)kernel->frame.roles.count; builder.role++) {
        bool *wanted = TILE_TABLE(kernel, bool);
        TileOp **copies = TILE_TABLE(kernel, TileOp *);
        mark_wanted(&own, builder.role, wanted);
        TileOp *role = tile_create(&builder, &(TileOp){.opcode = TILE_ROLE});
        tile_open(&builder, role);
        tile_clone_ops(&builder, &own, wanted, copies);
        tile_walk(builder.block, forget_role, role);
        tile_close(&builder, role);
    }
}
