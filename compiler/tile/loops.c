/* What several passes ask about a pipelined loop, or add to one. */
#include "compiler/tile/passes.h"

#include "compiler/analysis/analysis.h"

static void note_uses(TileOp *op, void *context) {
    RingUses *uses = context;
    for (size_t i = 0; i < op->operands.count; i++) {
        int ring = tile_ring_of(op->operands.items[i]);
        RingSet bit = ring < 0 ? 0 : RING_BIT(ring);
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

void zero_edges(TileBuilder *builder, const TileOpList *buffers) {
    IndexSet edges = 0;
    for (size_t i = 0; i < buffers->count; i++)
        edges |= buffers->items[i]->buffer.mirror->zero_filled;
    if (!edges)
        return;
    TileOp *covered = tile_emit(builder, &(TileOp){TILE_MASK, .type = TYPE_BOOL, .masked = edges,
                                                   .mask.kind = MASK_COVERED});
    TileOp *branch = tile_open_if(builder, tile_scalar(builder, OP_NOT, covered, NULL));
    for (size_t i = 0; i < buffers->count; i++) {
        TileOp *buffer = buffers->items[i];
        if (buffer->buffer.mirror->zero_filled)
            tile_emit(builder, &(TileOp){TILE_WRITE, TILE_OPERANDS(buffer),
                                         .masked = buffer->buffer.mirror->zero_filled});
    }
    tile_close(builder, branch);
}

void free_after_last_round(TileBuilder *builder, TileOp *loop, RingSet rings) {
    if (!rings)
        return;
    TileOp *branch =
        tile_open_if(builder, tile_scalar(builder, OP_EQUAL, tile_offset(builder, loop, 1),
                                          loop->operands.items[FOR_END]));
    FOR_EACH_RING (ring, rings)
        tile_signal(builder, EVENT_FREE, ring, NULL);
    tile_close(builder, branch);
}

static bool has_load(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD)
            return true;
    return false;
}

/* The row -1 lies outside the tensor, so the copy needs no further test of ragged tasks. */
static const Value *none_beyond_ranges(Program *program, const Value *row) {
    FOR_EACH_INDEX (task, row->free)
        if (bounds_indices(program, INDEX_BIT(task)))
            row = value_select(program, value_inside(program, task, value_index(program, task)),
                               row, value_integer(program, -1));
    return row;
}

void hoist_row_numbers(TileBuilder at_loop, TileOp *copy) {
    enum { MOST_ROWS = 8 }; /* a producer has few registers */
    TileBuilder *builder = &at_loop;
    const Mirror *mirror = copy->operands.items[COPY_BUFFER]->buffer.mirror;
    Program *program = tile_nest(builder->kernel, builder->block)->program;
    const int *sizes = tile_sizes(builder->kernel, builder->block);
    const RingSchedule *ring = &builder->kernel->frame.rings.items[mirror->ring];
    builder->role = ring->producer;
    for (int d = 0; d < program->tensors.items[mirror->tensor].rank; d++) {
        const Value *subscript = mirror->subscripts[d];
        Layout layout = layout_restrict(&mirror->vectors, subscript->free);
        bool stays = mirror->atom == ATOM_CP_ASYNC && !ring->once && !subscript->transient &&
                     !(subscript->free & ~program->tasks) && has_load(program, subscript);
        FOR_EACH_INDEX (task, subscript->free)
            stays &= mirror->spans[task] == 1;
        if (!stays || !frame_holds_layout(&builder->kernel->frame, &layout, sizes) ||
            fragment_make(&layout, subscript->free, sizes).count > MOST_ROWS)
            continue;
        while (copy->operands.count <= COPY_SUBSCRIPTS + (size_t)d)
            LIST_PUSH(builder->kernel->arena, copy->operands, NULL);
        const Value *rows = none_beyond_ranges(program, subscript);
        copy->operands.items[COPY_SUBSCRIPTS + d] =
            tile_emit(builder, &(TileOp){TILE_INDEX, .type = rows->type, .indices = rows->free,
                                         .has_layout = true, .layout = layout, .expression = rows});
    }
}
