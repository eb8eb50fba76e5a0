/* Gives every value a layout. One that has none takes that of its first user. Where another user
 * wants a second layout, such a value is computed again, and an anchored one is converted. */
#include "compiler/tile/passes.h"

/* A value in a further layout. */
typedef struct Variant {
    struct Variant *next;
    TileOp *tile;
} Variant;

typedef struct {
    TileKernel *kernel;
    bool *anchored;     /* by id */
    Variant **variants; /* by id */
    Layout *
        *awaited; /* by id: what the first user of an anchored value wants, if that is beside it */
    int count;    /* of the ids that those have */
} Layouts;

static bool is_plain_convert(const TileOp *op) {
    return op->opcode == TILE_CONVERT && !op->convert.staging;
}

/* Backwards, so that an operation has its own layout by now, and the first user has the last word.
 */
static void propagate(Layouts *layouts, const TileBlock *block) {
    for (size_t i = block->ops.count; i-- > 0;) {
        TileOp *op = block->ops.items[i];
        for (size_t k = op->regions.count; k-- > 0;)
            propagate(layouts, op->regions.items[k]);
        if (tile_op_info(op->opcode)->has_result)
            op->has_layout = true;
        for (size_t k = 0; k < op->operands.count; k++) {
            TileOp *operand = op->operands.items[k];
            Layout wanted = op->layout;
            if (!operand || (!is_plain_convert(op) && !tile_operand_layout(op, k, &wanted)))
                continue;
            if (!layouts->anchored[operand->id])
                operand->layout = wanted;
            else if (operand->block != block || layout_equal(&wanted, &operand->layout))
                layouts->awaited[operand->id] = NULL;
            else
                layouts->awaited[operand->id] =
                    arena_copy(layouts->kernel->arena, &wanted, 1, sizeof wanted);
        }
    }
}

static void match_operands(Layouts *layouts, TileBuilder *builder, TileOp *op);

/* The innermost block around the cursor that has the same tiles in hand as where `value` is. */
static TileBlock *block_with_tiles_of(const TileOp *value, TileBlock *cursor) {
    TileBlock *found = cursor;
    for (const TileBlock *block = cursor; block != value->block && block->owner;
         block = block->owner->block)
        if ((block->owner->opcode == TILE_FOR || block->owner->opcode == TILE_AT) &&
            (block->owner->axes & value->indices))
            found = block->owner->block;
    return found;
}

/* The value in this layout, at the cursor. */
static TileOp *in_layout(Layouts *layouts, TileBuilder *builder, TileOp *value,
                         const Layout *layout) {
    TileOp *original = value->id < layouts->count ? value : value->original;
    if (tile_has_layout(layouts->kernel, value, layout))
        return value;
    if (tile_has_layout(layouts->kernel, original, layout))
        return original;
    for (Variant *variant = layouts->variants[original->id]; variant; variant = variant->next)
        if (tile_has_layout(layouts->kernel, variant->tile, layout) &&
            tile_block_within(builder->block, variant->tile->block))
            return variant->tile;

    TileOp *tile;
    if (layouts->anchored[original->id]) {
        tile = tile_convert(builder, original, layout);
    } else {
        TileBuilder outside = *builder;
        outside.block = block_with_tiles_of(original, builder->block);
        tile = tile_duplicate(&outside, original);
        tile->layout = layout_restrict(layout, tile->indices);
        match_operands(layouts, &outside, tile);
        tile_append(&outside, tile);
    }
    tile->original = original;
    Variant *variant = ARENA_NEW(layouts->kernel->arena, Variant);
    *variant = (Variant){layouts->variants[original->id], tile};
    layouts->variants[original->id] = variant;
    return tile;
}

static void match_operands(Layouts *layouts, TileBuilder *builder, TileOp *op) {
    Layout layout;
    for (size_t i = 0; i < op->operands.count; i++)
        if (tile_operand_layout(op, i, &layout))
            op->operands.items[i] = in_layout(layouts, builder, op->operands.items[i], &layout);
}

static void lay_out(TileBuilder *builder, TileOp *op, void *context) {
    if (is_plain_convert(op)) {
        op->replacement = in_layout(context, builder, op->operands.items[0], &op->layout);
        return;
    }
    match_operands(context, builder, op);
    tile_rewrite_regions(builder, op, lay_out, context);
    tile_append(builder, op);

    /* A fresh result is converted at once, while the warps are still in step. */
    const Layout *awaited = ((Layouts *)context)->awaited[op->id];
    if (awaited && op->opcode != TILE_READ && op->opcode != TILE_ARGUMENT &&
        !(op->opcode == TILE_CONTRACT && op->contract.part))
        in_layout(context, builder, op, awaited);
}

static void note_anchor(TileOp *op, void *context) {
    ((Layouts *)context)->anchored[op->id] = op->has_layout;
}

void assign_layouts(TileKernel *kernel) {
    Layouts layouts = {kernel, TILE_TABLE(kernel, bool), TILE_TABLE(kernel, Variant *),
                       TILE_TABLE(kernel, Layout *), kernel->op_count};
    tile_walk(kernel->body, note_anchor, &layouts);
    propagate(&layouts, kernel->body);
    tile_rewrite(&(TileBuilder){.kernel = kernel}, kernel->body, lay_out, &layouts);
    kernel->laid_out = true;
    tile_remove_dead(kernel);
}
