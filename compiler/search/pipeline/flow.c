/* How the chosen buffers flow: which warps fill them, in what stages, and how many at a time. */
#include "compiler/search/sketch.h"

#include <math.h>

enum { MOST_COPYING_WARPS = 4 };

/* One warp will do if TMA moves everything, in few enough boxes. */
static int count_copying_warps(const Sketch *sketch) {
    double boxes = 0;
    for (size_t i = 0; i < sketch->pipeline.buffers.count; i++) {
        const Buffer *buffer = &sketch->pipeline.buffers.items[i];
        if (buffer->atom != ATOM_TMA)
            return MOST_COPYING_WARPS;
        int own = buffer->boxes.layout.bytes / shared_box_bytes(&buffer->boxes.layout) /
                  (buffer->multicast ? 2 : 1);
        if (buffer->ring != RING_ITEM)
            boxes += own * tiles_along(sketch, &sketch->tiling,
                                       buffer->load->free & sketch->tiling.looped);
    }
    return one_warp_can_issue(sketch->model, boxes, sketch->tiling.period_us) ? 1
                                                                              : MOST_COPYING_WARPS;
}

static void assign_warps(Sketch *sketch) {
    const Tiling *tiling = &sketch->tiling;
    Pipeline *pipeline = &sketch->pipeline;
    if (!pipeline->buffers.count)
        return;
    pipeline->copying_warps = 1 << tiling->warp_bits;
    if (tiling->pipeline != PIPELINE_SPECIALIZED)
        return;
    pipeline->copying_warps = count_copying_warps(sketch);
    /* Threads with 64 sums on FMA need more than the estimate to merge the parts of a split. */
    bool has_large_blocks = tiling->blocked && tile_elements(tiling->blocked, tiling->sizes) >=
                                                   64 * tiling_threads(tiling);
    pipeline->trades_registers =
        can_trade_registers(sketch, tiling) && (tiling->registers > 128 || has_large_blocks);
    pipeline->producer_warps =
        pipeline->trades_registers ? GROUP_SIZE / WARP_SIZE : pipeline->copying_warps;
}

static void fill_stages(Pipeline *pipeline) {
    for (size_t i = 0; i < pipeline->buffers.count; i++) {
        Buffer *buffer = &pipeline->buffers.items[i];
        Ring *ring = &pipeline->rings[buffer->ring];
        ring->stage_bytes += round_up(buffer->boxes.layout.bytes, SWIZZLE_ALIGN);
        ring->has_vectors |= buffer->atom != ATOM_TMA;
        ring->is_multicast |= buffer->multicast;
    }
}

/* See chunks_in_flight in cost/tile_time.c. Sub-buffers keep a large stage's flow steady. */
static void plan_throttle(Sketch *sketch) {
    Pipeline *pipeline = &sketch->pipeline;
    Ring *ring = &pipeline->rings[RING_MAIN];
    double chunks = sketch->tiling.chunks_in_flight;
    int largest_box = 0;
    for (RingKind kind = RING_MAIN; kind < RING_COUNT; kind++)
        pipeline->rings[kind].sub_buffers = 1;
    if (!pipeline->producer_warps || chunks == 0 || pipeline->rings[RING_LATE].stage_bytes ||
        pipeline->rings[RING_DEEP].stage_bytes)
        return;
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        if (pipeline->buffers.items[i].ring == RING_MAIN)
            largest_box =
                greatest(largest_box, shared_box_bytes(&pipeline->buffers.items[i].boxes.layout));
    while (!ring->has_vectors && !ring->is_multicast && !sketch->graph &&
           ring->sub_buffers < MOST_SUB_BUFFERS && chunks * ring->sub_buffers < 2.5 &&
           2 * ring->sub_buffers * largest_box <= ring->stage_bytes)
        ring->sub_buffers *= 2;
    ring->window =
        (int)fmin(fmax(round(chunks * ring->sub_buffers), 2), MOST_STAGES * MOST_SUB_BUFFERS);
}

void plan_flow(Sketch *sketch) {
    assign_warps(sketch);
    plan_overlap(sketch);
    fill_stages(&sketch->pipeline);
    plan_throttle(sketch);
}
