/* Puts loads or stores that interleave, such as x[2 * j] and x[2 * j + 1], next to each other, so
 * that they can share vectors. Loads move up to the first of them, and stores down to the last. */
#include "compiler/tile/passes.h"

typedef struct {
    TileKernel *kernel;
    bool *placed; /* by id */
} Joiner;

static bool can_join(const Joiner *joiner, const TileOp *op) {
    if ((op->opcode != TILE_LOAD && op->opcode != TILE_STORE) || !op->access.neighbours ||
        op->operands.items[LOAD_BUFFER] || op->access.adds || op->access.table)
        return false;
    if (op->opcode == TILE_LOAD)
        return tile_fragment(joiner->kernel, op).count > 1;
    return !tile_nest(joiner->kernel, op->block)->tensors[op->access.tensor].edge_offset ||
           joiner->kernel->frame.scheduler.edge_slots;
}

/* Whether it can be computed wherever what has been placed so far is known. */
static bool can_move_up(const Joiner *joiner, const TileOp *op, int depth) {
    enum { DEEPEST = 8 };
    if (!op || joiner->placed[op->id])
        return true;
    bool can = depth < DEEPEST && (op->opcode == TILE_CONST || op->opcode == TILE_INDEX ||
                                   op->opcode == TILE_MAP || op->opcode == TILE_LOAD);
    for (size_t i = 0; i < op->operands.count && can; i++)
        can = can_move_up(joiner, op->operands.items[i], depth + 1);
    return can;
}

static void place_operands(Joiner *joiner, TileBuilder *builder, const TileOp *op);

static void place(Joiner *joiner, TileBuilder *builder, TileOp *op) {
    if (!op || joiner->placed[op->id])
        return;
    place_operands(joiner, builder, op);
    joiner->placed[op->id] = true;
    tile_append(builder, op);
}

static void place_operands(Joiner *joiner, TileBuilder *builder, const TileOp *op) {
    for (size_t i = 0; i < op->operands.count; i++)
        place(joiner, builder, op->operands.items[i]);
}

static void place_together(Joiner *joiner, TileBuilder *builder, const TileOpList *group) {
    for (size_t i = 0; i < group->count; i++)
        place_operands(joiner, builder, group->items[i]);
    for (size_t i = 0, count = 0; i < group->count; i++) {
        if (joiner->placed[group->items[i]->id])
            continue;
        group->items[i]->access.joined = count++ > 0;
        place(joiner, builder, group->items[i]);
    }
}

static void join_loads(Joiner *joiner, TileBuilder *builder, const TileOpList *ops, size_t first) {
    const TileOp *leader = ops->items[first];
    TileOpList group = {0};
    for (size_t i = first; i < ops->count; i++) {
        TileOp *op = ops->items[i];
        if (op->opcode == TILE_LOAD && op->access.neighbours == leader->access.neighbours &&
            can_join(joiner, op) && layout_equal(&op->layout, &leader->layout) &&
            can_move_up(joiner, op, 0))
            LIST_PUSH(joiner->kernel->arena, group, op);
    }
    place_together(joiner, builder, &group);
}

/* Whether a later store to the same tensor goes with this one. */
static bool has_later_partner(const Joiner *joiner, const TileOpList *ops, size_t store) {
    for (size_t i = store + 1; i < ops->count; i++) {
        const TileOp *op = ops->items[i];
        if (op->opcode == TILE_STORE && op->access.tensor == ops->items[store]->access.tensor)
            return can_join(joiner, op);
        if (op->opcode != TILE_STORE && !tile_is_pure(op))
            break;
    }
    return false;
}

static void join_stores(Joiner *joiner, TileBuilder *builder, const TileOpList *ops, size_t last) {
    TileOpList group = {0};
    for (size_t i = 0; i <= last; i++) {
        TileOp *op = ops->items[i];
        if (op->opcode == TILE_STORE && !joiner->placed[op->id] &&
            op->access.tensor == ops->items[last]->access.tensor)
            LIST_PUSH(joiner->kernel->arena, group, op);
    }
    place_together(joiner, builder, &group);
}

static void join_block(Joiner *joiner, TileBlock *block) {
    TileBuilder builder = {joiner->kernel, .block = block};
    TileOpList ops = block->ops;
    block->ops = (TileOpList){0};
    for (size_t i = 0; i < ops.count; i++) {
        TileOp *op = ops.items[i];
        if (joiner->placed[op->id])
            continue;
        if (!can_join(joiner, op))
            place(joiner, &builder, op);
        else if (op->opcode == TILE_LOAD)
            join_loads(joiner, &builder, &ops, i);
        else if (!has_later_partner(joiner, &ops, i))
            join_stores(joiner, &builder, &ops, i);
        for (size_t k = 0; k < op->regions.count; k++)
            join_block(joiner, op->regions.items[k]);
    }
}

void join_accesses(TileKernel *kernel) {
    join_block(&(Joiner){kernel, .placed = TILE_TABLE(kernel, bool)}, kernel->body);
}
