/* Chooses which of a loop's warpgroup products may still be running when the threads go on. */
#include "compiler/search/sketch.h"

static bool is_copied(const Operand *operand) {
    return operand->in_place && operand->feed != FEED_STAGED;
}

/* Whether its sums can be left alone until all instructions are done. They are checked where one of
 * the `summed` ranges differs between tasks. */
static bool can_run_on(const Sketch *sketch, const Value *value, IndexSet summed) {
    const Product *product = sketch->tiling.products[value->id];
    return atom_info(product->atom)->asynchronous &&
           tile_elements(bounds_indices(sketch->program, summed), sketch->tiling.sizes) == 1 &&
           !product_is_float8(product) &&
           (value->type == TYPE_F32 || accumulator_of(sketch, &sketch->tiling, value) >= 0) &&
           is_copied(&product->operands[COLUMNS]) && product->operands[ROWS].feed != FEED_STAGED;
}

/* Sorts the fold's products into heads and tails; false if one is neither. Only the fold's own
 * edges leave time to check a product. */
static bool sort_products(Sketch *sketch, PipelinedLoop *loop) {
    IndexSet chunks = fold_chunks(&sketch->program->stages.items[loop->fold]);
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        const Product *product = tensor_product(&sketch->tiling, value);
        if (!product || sketch->analysis.traits[value->id].fold != loop->fold)
            continue;
        if (!can_run_on(sketch, value, value->bound & ~chunks) ||
            ((value->free | value->bound) & sketch->tiling.looped))
            return false;
        if (accumulator_of(sketch, &sketch->tiling, value) >= 0)
            LIST_PUSH(sketch->arena, loop->tails, value);
        else if (is_copied(&product->operands[ROWS]))
            LIST_PUSH(sketch->arena, loop->heads, value);
        else
            return false;
    }
    return loop->tails.count > 0;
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

static bool can_stay_in_flight(const Sketch *sketch, const PipelinedLoop *loop) {
    for (size_t i = 0; i < loop->tails.count; i++) {
        const Value *tail = loop->tails.items[i];
        int state = accumulator_of(sketch, &sketch->tiling, tail);
        if (sketch->analysis.accumulations[state].addend !=
                value_state(sketch->program, state, STATE_CURRENT) ||
            !is_copied(&sketch->tiling.products[tail->id]->operands[ROWS]))
            return false;
    }
    return !loop->heads.count;
}

/* Moves the tails' buffers to the late ring, if nothing else reads them. */
static bool defer(Sketch *sketch, PipelinedLoop *loop) {
    /* A field's place in its buffer follows from the chunk in hand. */
    for (size_t i = 0; i < sketch->pipeline.buffers.count; i++)
        if (sketch->pipeline.buffers.items[i].holds_records)
            return false;
    if (!loop->heads.count || !sketch->pipeline.buffers.items || sketch->graph)
        return false;
    for (size_t i = 0; i < 2 * loop->tails.count; i++)
        if (!reads_alone(sketch, loop->tails.items[i / 2], (int)(i % 2)))
            return false;
    for (size_t i = 0; i < 2 * loop->tails.count; i++) {
        Buffer *buffer = buffer_of(sketch, loop->tails.items[i / 2], (int)(i % 2));
        if (!buffer)
            continue;
        buffer->ring = RING_LATE;
        loop->rings |= 1U << RING_LATE;
    }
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

/* The second warpgroup waits for the first within the loop, so nothing there may make the first
 * wait for the second: the loop must only multiply. With one tile for each CTA, nothing is gained.
 * A fold over several axes, as a convolution's is, has boxes that take long and cannot spare the
 * stages. */
static bool should_stagger(const Sketch *sketch, const PipelinedLoop *loop) {
    const Tiling *tiling = &sketch->tiling;
    const Stage *fold = &sketch->program->stages.items[loop->fold];
    if (loop->overlap != OVERLAP_IN_FLIGHT || tiling_threads(tiling) != 2 * GROUP_SIZE ||
        tiling->waves == WAVES_INTER || sketch->pipeline.loops.items != loop || sketch->graph ||
        sketch->spread || (int)loop->tails.count != fold->state_count || fold->beside)
        return false;
    for (size_t i = 0; i < fold->body.count; i++)
        if (statement_writes(fold->body.items[i]))
            return false;
    for (size_t i = 0; i < sketch->pipeline.buffers.count; i++)
        if (sketch->pipeline.buffers.items[i].zero_filled)
            return false;
    return tiles_along(sketch, tiling, sketch->program->tasks) >
           (sketch->options.sms.value ? sketch->options.sms.value : sketch->target->typical_sms);
}

/* The ragged task, if any, of whose tile each warpgroup has one half in all the loop's sums. */
static IndexSet halved_task(const Sketch *sketch, const PipelinedLoop *loop) {
    IndexSet tasks = sketch->program->tasks;
    for (size_t i = 0; i < loop->tails.count; i++) {
        Digit group = sketch->tiling.products[loop->tails.items[i]->id]
                          ->result.bits[__builtin_ctz(GROUP_SIZE)];
        bool halves = 2 * group.weight == sketch->tiling.sizes[group.index] &&
                      bounds_indices(sketch->program, INDEX_BIT(group.index));
        tasks &= halves ? INDEX_BIT(group.index) : 0;
    }
    return tasks;
}

bool is_staggered(const Sketch *sketch) {
    return sketch->pipeline.loops.count && sketch->pipeline.loops.items->staggers;
}

static void overlap_fold(Sketch *sketch, PipelinedLoop *loop, bool possible) {
    if (possible && sort_products(sketch, loop))
        loop->overlap = can_stay_in_flight(sketch, loop) ? OVERLAP_IN_FLIGHT
                        : defer(sketch, loop)            ? OVERLAP_DEFERRED
                                                         : OVERLAP_NONE;
    if (loop->overlap == OVERLAP_NONE)
        loop->tails.count = loop->heads.count = 0;
    loop->staggers = should_stagger(sketch, loop);
    loop->halved = loop->staggers ? halved_task(sketch, loop) : 0;
    bool has_facts = sketch->interior.facts && loop->fold == first_fold(sketch->program);
    loop->peels = loop->overlap == OVERLAP_DEFERRED ||
                  (loop->overlap == OVERLAP_NONE &&
                   (has_facts || has_masks(sketch, &sketch->program->stages.items[loop->fold])));
}

/* The product is the tail of its own loop, unless it may lie in a fold that has other tails. */
static void overlap_product(Sketch *sketch, PipelinedLoop *loop) {
    const Tiling *tiling = &sketch->tiling;
    const Value *value = loop->product;
    if (!(value->bound & tiling->looped) || !can_run_on(sketch, value, value->bound) ||
        !is_copied(&tiling->products[value->id]->operands[ROWS]) ||
        accumulator_of(sketch, tiling, value) >= 0 ||
        (tiling->loops[value->id] == LOOP_INNER && !value->transient))
        return;
    loop->overlap = OVERLAP_IN_FLIGHT;
    LIST_PUSH(sketch->arena, loop->tails, value);
}

void plan_overlap(Sketch *sketch) {
    Pipeline *pipeline = &sketch->pipeline;
    bool possible =
        sketch->tiling.pipeline == PIPELINE_SPECIALIZED && sketch->options.stages.value != 1;
    for (size_t i = 0; i < pipeline->loops.count; i++) {
        if (!pipeline->loops.items[i].product)
            overlap_fold(sketch, &pipeline->loops.items[i], possible);
        else if (possible)
            overlap_product(sketch, &pipeline->loops.items[i]);
    }
}
