/* Chooses which of a fold's warpgroup products may still be running when the threads go on. */
#include "compiler/search/sketch.h"

static bool is_copied(const Operand *operand) {
    return operand->in_place && operand->feed != FEED_STAGED;
}

/* One batch of instructions, whose sums are left alone until all are done. They are checked where a
 * range differs between tasks, and only the fold's own edges leave time for that. */
static bool is_one_batch(const Sketch *sketch, const Value *value) {
    const Product *product = sketch->tiling.products[value->id];
    IndexSet chunks = fold_chunks(&sketch->program->stages.items[sketch->pipeline.fold]);
    return tile_elements(bounds_indices(sketch->program, value->bound & ~chunks),
                         sketch->tiling.sizes) == 1 &&
           !((value->free | value->bound) & sketch->tiling.looped) && !product_is_float8(product) &&
           (value->type == TYPE_F32 || accumulator_of(sketch, &sketch->tiling, value) >= 0) &&
           is_copied(&product->operands[COLUMNS]) && product->operands[ROWS].feed != FEED_STAGED;
}

/* Sorts the fold's warpgroup products into heads and tails; false if one is neither. */
static bool sort_products(Sketch *sketch) {
    Pipeline *pipeline = &sketch->pipeline;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        const Product *product = tensor_product(&sketch->tiling, value);

        if (!product || sketch->analysis.traits[value->id].fold != pipeline->fold)
            continue;
        if (!atom_info(product->atom)->asynchronous || !is_one_batch(sketch, value))
            return false;
        int state = accumulator_of(sketch, &sketch->tiling, value);
        if (state >= 0)
            LIST_PUSH(sketch->arena, pipeline->tails,
                      (Tail){state, value, sketch->analysis.accumulations[state].addend});
        else if (is_copied(&product->operands[ROWS]))
            LIST_PUSH(sketch->arena, pipeline->heads, value);
        else
            return false;
    }
    return pipeline->tails.count > 0;
}

static Buffer *buffer_of(const Sketch *sketch, const Value *value, int side) {
    const Product *product = sketch->tiling.products[value->id];
    if (product->operands[side].feed != FEED_RING)
        return NULL;
    int access = sketch->analysis.traits[product->contraction.factors[side]->id].access;
    return &sketch->pipeline.buffers.items[sketch->pipeline.sources[access].buffer];
}

/* How often the values that a chunk computes use the buffer. A factor is cast, then multiplied. */
static size_t uses_of(const Sketch *sketch, const Buffer *buffer) {
    const Analysis *analysis = &sketch->analysis;
    size_t uses = 0;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        const Value *load = value->op == OP_CAST ? value->operands[0] : value;
        if (load->op != OP_LOAD)
            continue;
        int number = sketch->pipeline.sources[analysis->traits[load->id].access].buffer;
        if (number == buffer - sketch->pipeline.buffers.items)
            uses += analysis->traits[value->id].uses - (value != load);
    }
    return uses;
}

static bool reads_alone(const Sketch *sketch, const Value *value, int side) {
    const Buffer *buffer = buffer_of(sketch, value, side);
    return !buffer || (uses_of(sketch, buffer) == 1 &&
                       sketch->analysis.traits[value->operands[0]->id].uses == 1);
}

static bool can_stay_in_flight(const Sketch *sketch) {
    const Pipeline *pipeline = &sketch->pipeline;
    for (size_t i = 0; i < pipeline->tails.count; i++) {
        const Tail *tail = &pipeline->tails.items[i];
        if (tail->addend != value_state(sketch->program, tail->state, STATE_CURRENT) ||
            !is_copied(&sketch->tiling.products[tail->product->id]->operands[ROWS]))
            return false;
    }
    return !pipeline->heads.count;
}

/* Moves the tails' buffers to the late ring, if nothing else reads them. */
static bool defer(Sketch *sketch) {
    Pipeline *pipeline = &sketch->pipeline;
    if (!pipeline->heads.count || !pipeline->buffers.items || sketch->graph)
        return false;
    for (size_t i = 0; i < 2 * pipeline->tails.count; i++)
        if (!reads_alone(sketch, pipeline->tails.items[i / 2].product, (int)(i % 2)))
            return false;
    size_t accounted = 0;
    for (size_t i = 0; i < 2 * pipeline->tails.count; i++) {
        Buffer *buffer = buffer_of(sketch, pipeline->tails.items[i / 2].product, (int)(i % 2));
        if (buffer)
            buffer->ring = RING_LATE;
    }
    for (size_t i = 0; i < 2 * pipeline->heads.count; i++)
        accounted += buffer_of(sketch, pipeline->heads.items[i / 2], (int)(i % 2)) &&
                     reads_alone(sketch, pipeline->heads.items[i / 2], (int)(i % 2));
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        accounted -= pipeline->buffers.items[i].ring == RING_MAIN;
    pipeline->only_heads_read = accounted == 0;
    return true;
}

static bool has_masks(const Sketch *sketch, const Stage *fold) {
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        const Product *product = tensor_product(&sketch->tiling, value);
        IndexSet masked = product
                              ? product->operands[ROWS].masked | product->operands[COLUMNS].masked
                              : value->bound;
        FOR_EACH_INDEX (chunk, masked & fold_chunks(fold))
            if (sketch->tiling.sizes[chunk] > 1)
                return true;
    }
    return false;
}

void plan_overlap(Sketch *sketch) {
    Pipeline *pipeline = &sketch->pipeline;
    if (!pipeline->buffers.count)
        return;
    const Stage *fold = &sketch->program->stages.items[pipeline->fold];
    bool possible = pipeline->producer_warps && sketch->options.stages.value != 1;
    if (possible && sort_products(sketch))
        pipeline->overlap = can_stay_in_flight(sketch) ? OVERLAP_IN_FLIGHT
                            : defer(sketch)            ? OVERLAP_DEFERRED
                                                       : OVERLAP_NONE;
    if (pipeline->overlap == OVERLAP_NONE)
        pipeline->tails.count = pipeline->heads.count = 0;
    pipeline->peels = pipeline->overlap == OVERLAP_DEFERRED ||
                      (pipeline->overlap == OVERLAP_NONE && has_masks(sketch, fold));
}
