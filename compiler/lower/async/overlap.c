/* Chooses which of a fold's warpgroup products may still be running when the threads go on. */
#include "compiler/lower/design.h"

static bool is_copied(const Operand *operand) {
    return operand->in_place && operand->feed != FEED_STAGED;
}

/* One batch of instructions, whose sums are left alone until all are done. */
static bool is_one_batch(const Design *design, const Value *value) {
    const Product *product = design->tiling.products[value->id];
    return !((value->free | value->bound) & design->tiling.looped) && !product_is_float8(product) &&
           (value->type == TYPE_F32 || accumulator_of(design, &design->tiling, value) >= 0) &&
           is_copied(&product->operands[COLUMNS]) && product->operands[ROWS].feed != FEED_STAGED;
}

/* Sorts the fold's warpgroup products into heads and tails; false if one is neither. */
static bool sort_products(Design *design) {
    Pipeline *pipeline = &design->pipeline;
    for (size_t i = 0; i < design->analysis.live.count; i++) {
        const Value *value = design->analysis.live.items[i];
        const Product *product = tensor_product(&design->tiling, value);

        if (!product || design->analysis.traits[value->id].fold != pipeline->fold)
            continue;
        if (product->multiplier != MULTIPLY_GROUP || !is_one_batch(design, value))
            return false;
        int state = accumulator_of(design, &design->tiling, value);
        if (state >= 0)
            LIST_PUSH(design->arena, pipeline->tails,
                      (Tail){state, value, design->analysis.accumulations[state].addend});
        else if (is_copied(&product->operands[ROWS]))
            LIST_PUSH(design->arena, pipeline->heads, value);
        else
            return false;
    }
    return pipeline->tails.count > 0;
}

static Buffer *buffer_of(const Design *design, const Value *value, int side) {
    const Product *product = design->tiling.products[value->id];
    if (product->operands[side].feed != FEED_RING)
        return NULL;
    int access = design->analysis.traits[product->contraction.factors[side]->id].access;
    return &design->pipeline.buffers.items[design->pipeline.sources[access].buffer];
}

/* How often the values that a chunk computes use the buffer. A factor is cast, then multiplied. */
static size_t uses_of(const Design *design, const Buffer *buffer) {
    const Analysis *analysis = &design->analysis;
    size_t uses = 0;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        const Value *load = value->op == OP_CAST ? value->operands[0] : value;
        if (load->op != OP_LOAD)
            continue;
        int number = design->pipeline.sources[analysis->traits[load->id].access].buffer;
        if (number == buffer - design->pipeline.buffers.items)
            uses += analysis->traits[value->id].uses - (value != load);
    }
    return uses;
}

static bool reads_alone(const Design *design, const Value *value, int side) {
    const Buffer *buffer = buffer_of(design, value, side);
    return !buffer || (uses_of(design, buffer) == 1 &&
                       design->analysis.traits[value->operands[0]->id].uses == 1);
}

static bool can_stay_in_flight(const Design *design) {
    const Pipeline *pipeline = &design->pipeline;
    for (size_t i = 0; i < pipeline->tails.count; i++) {
        const Tail *tail = &pipeline->tails.items[i];
        if (tail->addend != value_state(design->program, tail->state, STATE_CURRENT) ||
            !is_copied(&design->tiling.products[tail->product->id]->operands[ROWS]))
            return false;
    }
    return !pipeline->heads.count;
}

/* Moves the tails' buffers to the late ring, if nothing else reads them. */
static bool defer(Design *design) {
    Pipeline *pipeline = &design->pipeline;
    if (!pipeline->heads.count || !pipeline->buffers.items || design->graph)
        return false;
    for (size_t i = 0; i < 2 * pipeline->tails.count; i++)
        if (!reads_alone(design, pipeline->tails.items[i / 2].product, (int)(i % 2)))
            return false;
    size_t accounted = 0;
    for (size_t i = 0; i < 2 * pipeline->tails.count; i++) {
        Buffer *buffer = buffer_of(design, pipeline->tails.items[i / 2].product, (int)(i % 2));
        if (buffer)
            buffer->ring = RING_LATE;
    }
    for (size_t i = 0; i < 2 * pipeline->heads.count; i++)
        accounted += buffer_of(design, pipeline->heads.items[i / 2], (int)(i % 2)) &&
                     reads_alone(design, pipeline->heads.items[i / 2], (int)(i % 2));
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        accounted -= pipeline->buffers.items[i].ring == RING_MAIN;
    pipeline->only_heads_read = accounted == 0;
    return true;
}

static bool has_masks(const Design *design, const Stage *fold) {
    for (size_t i = 0; i < design->analysis.live.count; i++) {
        const Value *value = design->analysis.live.items[i];
        const Product *product = tensor_product(&design->tiling, value);
        IndexSet masked = product
                              ? product->operands[ROWS].masked | product->operands[COLUMNS].masked
                              : value->bound;
        FOR_EACH_INDEX (chunk, masked & fold_chunks(fold))
            if (design->tiling.sizes[chunk] > 1)
                return true;
    }
    return false;
}

void plan_overlap(Design *design) {
    Pipeline *pipeline = &design->pipeline;
    if (!pipeline->buffers.count)
        return;
    const Stage *fold = &design->program->stages.items[pipeline->fold];
    bool possible = pipeline->producer_warps && design->options.stages.value != 1;
    /* A range of the program's must hold the work that its lines say. */
    for (size_t i = 0; i < fold->body.count; i++)
        possible &= !statement_marks(fold->body.items[i]);
    if (possible && sort_products(design))
        pipeline->overlap = can_stay_in_flight(design) ? OVERLAP_IN_FLIGHT
                            : defer(design)            ? OVERLAP_DEFERRED
                                                       : OVERLAP_NONE;
    if (pipeline->overlap == OVERLAP_NONE)
        pipeline->tails.count = pipeline->heads.count = 0;
    pipeline->peels = pipeline->overlap == OVERLAP_DEFERRED ||
                      (pipeline->overlap == OVERLAP_NONE && has_masks(design, fold));
}

const Tail *tail_of_state(const Pipeline *pipeline, int state) {
    for (size_t i = 0; i < pipeline->tails.count; i++)
        if (pipeline->tails.items[i].state == state)
            return &pipeline->tails.items[i];
    return NULL;
}
