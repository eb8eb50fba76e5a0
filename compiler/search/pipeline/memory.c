/* Shares out the shared memory: how many stages each ring gets, and how much the stores do. */
#include "compiler/search/stages/graph.h"

#include <math.h>

enum {
    DRIVER_BYTES = 1024,            /* that it keeps for each CTA beyond the first */
    ENOUGH_RING_BYTES = 128 * 1024, /* with three stages or more; the rest may go to the outlet */
    ENOUGH_STAGES = 3,
};

const char *const ring_names[RING_COUNT] = {"main", "late", "deep", "item"};

int shared_bytes_per_cta(const Sketch *sketch) {
    int pinned = sketch->options.ctas_per_sm.value;
    int ctas = pinned ? pinned : greatest(sketch->tiling.resident_ctas, 1);
    int slot_bytes =
        sketch->graph && sketch->graph->in_shared ? sketch->graph->slot_bytes + SWIZZLE_ALIGN : 0;
    return (sketch->target->shared_bytes - (ctas - 1) * DRIVER_BYTES) / ctas - slot_bytes;
}

int bytes_per_stage(const Pipeline *pipeline) {
    int bytes = 0;
    for (RingKind kind = RING_MAIN; kind < RING_ITEM; kind++)
        bytes += pipeline->rings[kind].stage_bytes;
    return bytes;
}

int chunk_stages(const Pipeline *pipeline) {
    int stages = 0;
    for (RingKind kind = RING_MAIN; kind < RING_ITEM; kind++)
        stages = greatest(stages, pipeline->rings[kind].stages);
    return stages;
}

int pipeline_own_stages(PipelineKind kind) {
    return kind == PIPELINE_BASIC || kind == PIPELINE_PREFETCH ? 1
           : kind == PIPELINE_DOUBLE                           ? 2
                                                               : 0;
}

bool can_trade_registers(const Sketch *sketch, const Tiling *tiling) {
    return sketch->target->group_products && tiling_threads(tiling) == 2 * GROUP_SIZE &&
           sketch->options.ctas_per_sm.value <= 1;
}

/* Whether each round that takes a stage of the main ring takes several of the deep one. Two stages
 * are enough for it then, unless they are pinned. */
static bool main_turns_slowly(const Sketch *sketch) {
    const PipelinedLoop *loops = sketch->pipeline.loops.items;
    size_t count = sketch->pipeline.loops.count;
    for (size_t i = 0; i < count; i++) {
        bool has_inner = false;
        for (size_t k = 0; k < count && !loops[i].product; k++)
            has_inner |= loops[k].product && loops[k].fold == loops[i].fold;
        if ((loops[i].rings & 1U << RING_MAIN) && !has_inner)
            return false;
    }
    return sketch->pipeline.rings[RING_DEEP].stage_bytes && !sketch->options.stages.value;
}

typedef struct {
    int stages, item_stages, outlet_bytes, scratch_bytes;
} Allotment;

/* Returns the bytes in all. */
static int allot(Sketch *sketch, Allotment allotment) {
    Pipeline *pipeline = &sketch->pipeline;
    int bytes = 0, barriers = pipeline->producer_warps ? 2 * TICKET_STAGES : 0;
    for (RingKind kind = RING_MAIN; kind < RING_COUNT; kind++) {
        Ring *ring = &pipeline->rings[kind];
        ring->stages = !ring->stage_bytes                               ? 0
                       : kind == RING_ITEM                              ? allotment.item_stages
                       : kind == RING_MAIN && main_turns_slowly(sketch) ? least(allotment.stages, 2)
                                                                        : allotment.stages;
        bytes += ring->stages * ring->stage_bytes;
        pipeline->chunk_ring_bytes = kind == RING_ITEM ? pipeline->chunk_ring_bytes : bytes;
        barriers += (ring->sub_buffers + 1) * ring->stages;
    }
    pipeline->staged_bytes = settle_staged(sketch);
    pipeline->planned_bytes = bytes + pipeline->staged_bytes + allotment.outlet_bytes +
                              round_up(allotment.scratch_bytes, SWIZZLE_LINE) + MAILBOX_BYTES +
                              (pipeline->producer_warps ? TICKET_STAGES * 4 : 0);
    return pipeline->planned_bytes + barriers * MBARRIER_BYTES;
}

static void fit_stages(Sketch *sketch, Allotment *allotment, int fewest) {
    while (allotment->stages > fewest && allot(sketch, *allotment) > shared_bytes_per_cta(sketch))
        allotment->stages--;
}

/* Only producers can hold loads back while there is room for them. */
static int most_stages(const Sketch *sketch) {
    double chunks = sketch->tiling.chunks_in_flight;
    return sketch->pipeline.producer_warps || chunks == 0
               ? MOST_STAGES
               : (int)fmin(ceil(chunks) + 1, MOST_STAGES);
}

int plan_shared_memory(Sketch *sketch, int scratch_bytes) {
    int room = shared_bytes_per_cta(sketch), own = pipeline_own_stages(sketch->tiling.pipeline);
    int pinned = own ? own : sketch->options.stages.value, fewest = pinned ? pinned : 2;
    Allotment allotment = {pinned ? pinned : most_stages(sketch), 1, 0, scratch_bytes};
    fit_stages(sketch, &allotment, fewest);

    int stage_bytes = greatest(bytes_per_stage(&sketch->pipeline), 1);
    Allotment lean = allotment;
    /* With a late ring, each stage of either ring is held for only a part of its round. */
    int steady =
        sketch->pipeline.rings[RING_LATE].stage_bytes ? 2 : ENOUGH_STAGES + is_staggered(sketch);
    int enough =
        sketch->options.epilogue.value == EPILOGUE_SHARED && allotment.stages <= ENOUGH_STAGES
            ? 2
            : greatest(steady, (ENOUGH_RING_BYTES - 1) / stage_bytes + 1);
    lean.stages = greatest(least(allotment.stages, enough), fewest);
    allotment.outlet_bytes =
        plan_outlets(sketch, (room - allot(sketch, lean)) / SWIZZLE_ALIGN * SWIZZLE_ALIGN);
    fit_stages(sketch, &allotment, fewest);

    /* With one stage, an item's own tile is asked for only when the item before has nearly ended.
     * A second is worth more than the last stages of a long ring. */
    Allotment doubled = allotment;
    doubled.item_stages = 2;
    if (sketch->pipeline.rings[RING_LATE].stage_bytes)
        fit_stages(sketch, &doubled, greatest(fewest, ENOUGH_STAGES));
    return allot(sketch, allot(sketch, doubled) > room ? allotment : doubled);
}
