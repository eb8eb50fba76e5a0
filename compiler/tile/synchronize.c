/* Adds the barriers and fences that memory needs, apart from those of the rings' own protocol.
 *
 * A barrier stands before threads write to shared memory, if another may still be reading there,
 * and after. One stands before a tensor is overwritten that threads have read. A proxy fence stands
 * wherever threads and TMA or wgmma use the same shared memory in turn. */
#include "compiler/tile/passes.h"

typedef struct {
    bool *feeds_wgmma;  /* by id */
    TileOpList buffers; /* of the rings */
    RingSet overtaken;  /* in the latest loop that has them, threads read what TMA fills */
    RingSet unfenced;   /* in the item in hand, wgmma reads what threads fill */
    bool reading;       /* a thread may have read memory since the last barrier */
    bool written;       /* one has written to shared memory since then, */
    bool for_async;     /* for TMA or wgmma to read */
} Synchronizer;

static void barrier(Synchronizer *state, TileBuilder *builder) {
    if (state->for_async)
        tile_wait(builder, EVENT_PROXY, 0);
    tile_wait(builder, EVENT_THREADS, 0);
    state->reading = state->written = state->for_async = false;
}

/* NULL for the writes that fill a ring through registers, to which `pipeline` has given barriers.
 */
static const TileOp *shared_buffer_written(const TileOp *op) {
    return op->opcode == TILE_WRITE && !op->move.vectors &&
                   tile_shared_layout(op->operands.items[WRITE_BUFFER])
               ? tile_buffer(op->operands.items[WRITE_BUFFER])
               : NULL;
}

static bool is_copied_by_warps(const TileOp *buffer) {
    return buffer->buffer.mirror && buffer->buffer.mirror->by_warps;
}

static void before_write(Synchronizer *state, TileBuilder *builder, const TileOp *buffer) {
    bool in_ring = tile_ring_of(buffer) >= 0, copied_out = buffer->buffer.mirror && !in_ring;
    if (copied_out)
        tile_wait(builder, EVENT_COPIES_OUT, 0);
    if (is_copied_by_warps(buffer)) {
        tile_wait(builder, EVENT_WARP, 0);
        return;
    }
    if (copied_out || (state->reading && !in_ring))
        barrier(state, builder);
    state->written = true;
    state->for_async |= copied_out || state->feeds_wgmma[buffer->id] ||
                        (in_ring && builder->kernel->frame.target->tensor_copies);
}

static bool reads_memory(const TileOp *op) {
    bool reads = op->opcode == TILE_LOAD || op->regions.count;
    for (size_t i = 0; i < op->operands.count && op->opcode != TILE_WRITE; i++) {
        const TileOp *buffer = tile_buffer(op->operands.items[i]);
        reads |= buffer && buffer->buffer.kind != BUFFER_REGISTERS && op->opcode != TILE_VIEW;
    }
    return reads;
}

static bool is_ring_event(const TileOp *op, TileOpcode opcode, Event event, RingSet rings) {
    return op->opcode == opcode && op->sync.event == event && (rings & RING_BIT(op->sync.ring));
}

/* Whether TMA, or else the threads, ever fill these bytes of a ring. The buffers of one loop lie
 * side by side, and those of another over them. */
static bool is_filled(const Synchronizer *state, const TileBuffer *buffer, bool by_tma) {
    for (size_t i = 0; i < state->buffers.count; i++) {
        const TileBuffer *other = &state->buffers.items[i]->buffer;
        bool is_beside = other != buffer && other->nest == buffer->nest &&
                         other->mirror->loop == buffer->mirror->loop;
        if (other->mirror->ring == buffer->mirror->ring && !is_beside &&
            (other->mirror->atom == ATOM_TMA) == by_tma)
            return true;
    }
    return false;
}

static void note_ring_reads(TileOp *op, void *context) {
    Synchronizer *state = context;
    for (size_t i = 0; i < op->operands.count; i++) {
        int ring = tile_ring_of(op->operands.items[i]);
        const TileBuffer *buffer = ring < 0 ? NULL : &tile_buffer(op->operands.items[i])->buffer;
        if (buffer && op->opcode == TILE_READ && is_filled(state, buffer, true))
            state->overtaken |= RING_BIT(ring);
        if (buffer && op->opcode == TILE_CONTRACT && is_filled(state, buffer, false))
            state->unfenced |= RING_BIT(ring);
    }
}

static void synchronize_block(Synchronizer *state, TileBuilder *builder, TileBlock *block);

static void synchronize(TileBuilder *builder, TileOp *op, void *context) {
    Synchronizer *state = context;
    const TileOp *buffer = shared_buffer_written(op);
    if (buffer)
        before_write(state, builder, buffer);
    else if ((state->written && op->opcode != TILE_ALLOC && op->opcode != TILE_VIEW) ||
             (op->opcode == TILE_STORE && op->access.in_place && state->reading))
        barrier(state, builder);

    if (op->opcode == TILE_COPY && is_copied_by_warps(op->operands.items[COPY_BUFFER])) {
        tile_wait(builder, EVENT_PROXY, 0);
        tile_wait(builder, EVENT_WARP, 0);
    }

    /* Freeing a stage lets TMA refill it, which could overtake reads that are still queued. */
    if (is_ring_event(op, TILE_SIGNAL, EVENT_FREE, state->overtaken) ||
        is_ring_event(op, TILE_SIGNAL, EVENT_PREVIOUS_FREE, state->overtaken))
        tile_wait(builder, EVENT_PROXY, 0);

    if (op->opcode == TILE_ALLOC && tile_ring_of(op) >= 0)
        LIST_PUSH(builder->kernel->arena, state->buffers, op);
    if (op->opcode == TILE_ITEM)
        state->unfenced = 0;
    if (op->opcode == TILE_FOR)
        state->overtaken &= ~op->loop.rings;
    if (op->opcode == TILE_ITEM || op->opcode == TILE_FOR)
        tile_walk(&(TileBlock){.ops = {&op, 1, 1}}, note_ring_reads, state);
    for (size_t i = 0; i < op->regions.count; i++)
        synchronize_block(state, builder, op->regions.items[i]);
    tile_append(builder, op);
    state->reading |= reads_memory(op);
    if (is_ring_event(op, TILE_WAIT, EVENT_FULL, state->unfenced) &&
        builder->kernel->rings[op->sync.ring].has_vectors)
        tile_wait(builder, EVENT_PROXY, 0);
}

/* A block may follow any other, or itself. */
static void synchronize_block(Synchronizer *state, TileBuilder *builder, TileBlock *block) {
    state->reading = true;
    tile_rewrite(builder, block, synchronize, state);
    TileBuilder at_end = *builder;
    at_end.block = block;
    if (state->written)
        barrier(state, &at_end);
}

static void note_operands(TileOp *op, void *context) {
    for (int side = 0; side < 2 && op->opcode == TILE_CONTRACT; side++)
        if (tile_buffer(op->operands.items[side]))
            ((bool *)context)[tile_buffer(op->operands.items[side])->id] = true;
}

void synchronize_threads(TileKernel *kernel) {
    Synchronizer state = {.feeds_wgmma = TILE_TABLE(kernel, bool)};
    tile_walk(kernel->body, note_operands, state.feeds_wgmma);
    synchronize_block(&state, &(TileBuilder){.kernel = kernel}, kernel->body);
}
