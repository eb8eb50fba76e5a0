/* Gives each buffer its place in shared memory:
 *
 *     | rings | operands | copies out | scratch | mailbox | barriers | edges or inboxes |
 *
 * The nests of a kernel run one at a time, and share all of it. Operands and scratch, bins among
 * that, are live from their alloc to their last use, and take the lowest place that is free so
 * long. */
#include "compiler/tile/passes.h"

#include "ir/support/numbers.h"

typedef struct {
    TileKernel *kernel;
    int clock;
    int *born, *dies; /* by id: the clock at an alloc, and after its last use */
    TileOpList buffers;
} Allocator;

/* A use within a loop lasts to the end of that loop, unless the alloc is inside it too. */
static void note_uses(Allocator *allocator, const TileOp *op, const TileBlock *block) {
    for (size_t i = 0; i < op->operands.count; i++) {
        const TileOp *buffer = tile_buffer(op->operands.items[i]);
        if (buffer && buffer->block == block)
            allocator->dies[buffer->id] = allocator->clock;
    }
    for (size_t i = 0; i < op->regions.count; i++)
        for (size_t k = 0; k < op->regions.items[i]->ops.count; k++)
            note_uses(allocator, op->regions.items[i]->ops.items[k], block);
}

static void find_live_ranges(Allocator *allocator, const TileBlock *block) {
    for (size_t i = 0; i < block->ops.count; i++) {
        TileOp *op = block->ops.items[i];
        allocator->born[op->id] = allocator->clock++;
        if (op->opcode == TILE_ALLOC)
            LIST_PUSH(allocator->kernel->arena, allocator->buffers, op);
        for (size_t k = 0; k < op->regions.count; k++)
            find_live_ranges(allocator, op->regions.items[k]);
        note_uses(allocator, op, block);
    }
}

/* Returns the end of the area that starts at `start`. */
static int place_by_live_range(const Allocator *allocator, BufferKind kind, int start, int align) {
    TileOpList live = {0};
    int end = start;
    for (size_t i = 0; i < allocator->buffers.count; i++) {
        TileOp *op = allocator->buffers.items[i];
        if ((op->buffer.kind == BUFFER_BINS ? BUFFER_SCRATCH : op->buffer.kind) != kind)
            continue;
        size_t kept = 0;
        for (size_t k = 0; k < live.count; k++)
            if (allocator->dies[live.items[k]->id] > allocator->born[op->id])
                live.items[kept++] = live.items[k];
        live.count = kept;

        op->buffer.offset = start;
        for (size_t k = 0; k < live.count; k++) {
            const TileBuffer *other = &live.items[k]->buffer;
            if (op->buffer.offset < other->offset + other->bytes &&
                other->offset < op->buffer.offset + op->buffer.bytes) {
                op->buffer.offset = round_up(other->offset + other->bytes, align);
                k = SIZE_MAX; /* start again: the new place may meet an earlier buffer */
            }
        }
        LIST_PUSH(allocator->kernel->arena, live, op);
        end = greatest(end, round_up(op->buffer.offset + op->buffer.bytes, align));
    }
    return end;
}

/* Whether `other` lies before `buffer` in a stage; `is_earlier` if it was declared before. */
static bool lies_before(const TileBuffer *other, const TileBuffer *buffer, bool is_earlier) {
    if (!other->mirror || other->mirror->ring != buffer->mirror->ring ||
        other->nest != buffer->nest)
        return false;
    return other->mirror->loop == buffer->mirror->loop ? is_earlier
                                                       : other->mirror->loop == SEVERAL_LOOPS;
}

/* A stage starts with the buffers that several loops fill. Each loop's own follow, side by side. */
static int place_ring(const Allocator *allocator, int number, int start) {
    TileRing *ring = &allocator->kernel->rings[number];
    ring->offset = start;
    ring->stage_bytes = 0;
    for (size_t i = 0; i < allocator->buffers.count; i++) {
        TileBuffer *buffer = &allocator->buffers.items[i]->buffer;
        if (!buffer->mirror || buffer->mirror->ring != number)
            continue;
        buffer->offset = 0;
        for (size_t k = 0; k < allocator->buffers.count; k++) {
            const TileBuffer *other = &allocator->buffers.items[k]->buffer;
            if (lies_before(other, buffer, k < i))
                buffer->offset += round_up(other->mirror->boxes.layout.bytes, SWIZZLE_ALIGN);
        }
        ring->stage_bytes =
            greatest(ring->stage_bytes,
                     buffer->offset + round_up(buffer->mirror->boxes.layout.bytes, SWIZZLE_ALIGN));
    }
    return start + allocator->kernel->frame.rings.items[number].stages * ring->stage_bytes;
}

/* The parts of a merge may take the place of the rings that are idle between two items. */
static int place_rings(const Allocator *allocator) {
    const KernelFrame *frame = &allocator->kernel->frame;
    int end = 0;
    for (int once = 0; once < 2; once++) {
        if (once && frame->scheduler.slots_in_ring)
            end = greatest(end, round_up(scheduler_slot_bytes(&frame->scheduler), SWIZZLE_ALIGN));
        for (size_t i = 0; i < frame->rings.count; i++)
            if (frame->rings.items[i].once == once)
                end = place_ring(allocator, (int)i, end);
    }
    return end;
}

/* Each write waits for the copies before it, so all have one place. */
static int place_copies_out(const Allocator *allocator, int start) {
    int end = start;
    for (size_t i = 0; i < allocator->buffers.count; i++) {
        TileBuffer *buffer = &allocator->buffers.items[i]->buffer;
        if (!buffer->mirror || buffer->mirror->ring >= 0)
            continue;
        buffer->offset = start;
        end = greatest(end,
                       start + round_up(buffer->mirror->boxes.layout.bytes / buffer->mirror->rounds,
                                        SWIZZLE_ALIGN));
    }
    return end;
}

/* A stage has one barrier that frees it, and a full one for each sub-buffer. */
static int place_barriers(TileKernel *kernel, int start) {
    const KernelFrame *frame = &kernel->frame;
    int tickets = tile_ticket_ring(frame), end = start;
    if (tickets >= 0)
        kernel->rings[tickets] = (TileRing){.has_barriers = true,
                                            .multicast = frame->scheduler.paired,
                                            .stage_bytes = 4,
                                            .offset = start};
    kernel->shared.barriers = end += frame->roles.count > 1 ? TICKET_STAGES * 4 : 0;
    for (int i = 0; i < (int)frame->rings.count + (tickets >= 0); i++) {
        RingSchedule ring = tile_ring_schedule(frame, i);
        kernel->rings[i].barriers = end;
        end += (ring.sub_buffers + 1) * ring.stages * MBARRIER_BYTES;
    }
    return end;
}

/* An inbox takes the results of any one reduction, from every CTA of the cluster. */
static void widen_inboxes(TileOp *op, void *context) {
    TileKernel *kernel = context;
    if (op->opcode != TILE_REDUCE || !op->reduce.clustered)
        return;
    int bytes = (int)tile_elements(op->indices, tile_sizes(kernel, op->block)) *
                type_bytes(op->type) * kernel->frame.scheduler.spread_ctas;
    kernel->shared.inbox_bytes =
        greatest(kernel->shared.inbox_bytes, round_up(bytes, SWIZZLE_LINE));
}

static void place_inboxes(TileKernel *kernel) {
    SharedMap *map = &kernel->shared;
    tile_walk(kernel->body, widen_inboxes, kernel);
    map->inbox_barriers = map->bytes;
    map->inboxes = round_up(map->bytes + INBOXES * MBARRIER_BYTES, SWIZZLE_LINE);
    map->bytes = map->inboxes + INBOXES * map->inbox_bytes;
}

void allocate_shared(TileKernel *kernel) {
    const TileScheduler *scheduler = &kernel->frame.scheduler;
    Allocator allocator = {kernel, .born = TILE_TABLE(kernel, int),
                           .dies = TILE_TABLE(kernel, int)};
    SharedMap *map = &kernel->shared;
    find_live_ranges(&allocator, kernel->body);
    map->operands = place_rings(&allocator);
    map->copies_out = place_by_live_range(&allocator, BUFFER_OPERAND, map->operands, SWIZZLE_ALIGN);
    map->scratch = place_copies_out(&allocator, map->copies_out);
    map->mailbox = place_by_live_range(&allocator, BUFFER_SCRATCH, map->scratch, SWIZZLE_LINE) +
                   (scheduler->slots_in_ring ? 0 : scheduler_slot_bytes(scheduler));
    map->bytes = place_barriers(kernel, map->mailbox + MAILBOX_BYTES);
    if (scheduler->spread)
        place_inboxes(kernel);

    int64_t edge_bytes;
    if (kernel->nests.count == 1 || scheduler->edge_slots ||
        !value_is_integer(kernel->nests.items->slot_bytes, &edge_bytes))
        return;
    map->edge_barriers = map->bytes;
    map->edges = round_up(map->bytes + (int)kernel->nests.count * MBARRIER_BYTES, SWIZZLE_LINE);
    map->bytes = map->edges + (int)edge_bytes;
}
