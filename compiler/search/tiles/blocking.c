/* The tiles of a matrix product that runs on FMA, or of a reduction with the same shape, such as
 * all distances between two sets of points. Each thread keeps a block of sums in registers, so that
 * every element which it reads from shared memory serves several of them. */
#include "compiler/search/sketch.h"

enum {
    SHORTEST_SIDE = 16,
    SHORTEST_DEPTH = 8,
    LONG_SIDE = 128,     /* 8 x 8 sums for each thread of eight warps */
    DEPTH = 16,          /* of a tile */
    MOST_OPERATIONS = 3, /* in a term */
    MANY_WAVES = 6,      /* of tiles: with half as many, the last wave still costs little */
};

/* The longest of the indices, or -1. One that loads walk along counts for more. */
static int longest_of(const Sketch *sketch, IndexSet indices) {
    int best = -1;
    double most = 0;
    FOR_EACH_INDEX (index, indices & ~sketch->analysis.single) {
        double merit = sketch->extents[index] * (sketch->analysis.runs[index] ? 4 : 1);
        best = merit >= most ? index : best;
        most = merit >= most ? merit : most;
    }
    return best;
}

/* All of a thread's terms are unrolled. Long ones would not wait for their loads anyway. */
static bool has_short_terms(ValueList parts, const Value *term) {
    int operations = 0;
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->free == term->free)
            operations += parts.items[i]->op >= OP_DIVIDE ? MOST_OPERATIONS + 1 : 1;
    return operations <= MOST_OPERATIONS;
}

/* Finds the indices of the result that only the one or only the other of two factors has: those of
 * a product, or else all that the terms load along the summed axes. */
static bool find_sides(const Sketch *sketch, const Value *sum, IndexSet *own) {
    const Value *term = sum->operands[0];
    IndexSet has[2] = {0};
    if (sum->op == OP_SUM && term->op == OP_MULTIPLY)
        for (int side = 0; side < 2; side++)
            has[side] = term->operands[side]->free & sum->free;
    if (!(has[0] & ~has[1]) || !(has[1] & ~has[0])) {
        has[0] = has[1] = 0;
        ValueList parts = values_under(sketch->program, &term, 1);
        if (!has_short_terms(parts, term))
            return false;
        for (size_t i = 0; i < parts.count; i++) {
            const Value *part = parts.items[i];
            IndexSet kept = part->free & sum->free;
            if (part->op != OP_LOAD || !(part->free & sum->bound) || !kept)
                continue;
            int side = has[0] && has[0] != kept;
            if (has[side] && has[side] != kept)
                return false;
            has[side] = kept;
        }
    }
    for (int side = 0; side < 2; side++)
        own[side] = has[side] & ~has[!side];
    return true;
}

static bool is_long_side(const Sketch *sketch, IndexSet side) {
    FOR_EACH_INDEX (index, side)
        if (sketch->extents[index] >= SHORTEST_SIDE)
            return true;
    return false;
}

const Value *find_blocked_product(const Sketch *sketch, const ValueList *live) {
    const Value *sum = NULL;
    for (size_t i = 0; i < live->count; i++) {
        if (live->items[i]->bound && sum)
            return NULL;
        sum = live->items[i]->bound ? live->items[i] : sum;
    }
    IndexSet own[2];
    return sum && op_is_reduction(sum->op) && sum->type == TYPE_F32 && !sketch->graph &&
                   !(sum->free & ~sketch->program->tasks) && find_sides(sketch, sum, own) &&
                   is_long_side(sketch, own[ROWS]) && is_long_side(sketch, own[COLUMNS])
               ? sum
               : NULL;
}

static bool tma_can_copy_factors(Sketch *sketch) {
    const Tiling *tiling = &sketch->tiling;
    int count = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (!is_staged(tiling, access, tiling->sizes))
            continue;
        if (copy_obstacle(sketch, tiling, NULL, access->load) ||
            find_boxes(sketch, access, (BoxWishes){.rows = -1, .copiers = 1}, &(Boxes){0}))
            return false;
        count++;
    }
    return count > 0;
}

/* With a producer warp to copy ahead, one CTA keeps an SM busy, and its threads have the registers
 * for twice the sums. Copies by vectors would take more issue slots than they save. */
static void pipeline_blocks(Sketch *sketch) {
    const Options *options = &sketch->options;
    Tiling *tiling = &sketch->tiling;
    bool by_tma = options->ctas_per_sm.value <= 1 && options->copy.value != COPY_ASYNC &&
                  tma_can_copy_factors(sketch);
    tiling->pipeline = options->pipeline.value     ? (PipelineKind)options->pipeline.value
                       : by_tma                    ? PIPELINE_SPECIALIZED
                       : options->stages.value > 1 ? PIPELINE_ASYNC
                                                   : PIPELINE_BASIC;
    if (tiling->pipeline == PIPELINE_BASIC)
        return;
    tiling->resident_ctas = 1;

    /* A copy cannot transpose. A thread reads a factor that lies along the depth in vectors along
     * that, which take more registers, and its neighbours take the next rows, in other banks. */
    IndexSet across = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (is_staged(tiling, access, tiling->sizes) &&
            (tiling->unrolled & INDEX_BIT(access->contiguous)))
            across |= access->free & tiling->blocked;
    }
    FOR_EACH_INDEX (task, across)
        tiling->runs[task] = 1;
    int doubled = innermost(across ? across : tiling->blocked);
    if (across != tiling->blocked && can_trade_registers(sketch, tiling) &&
        sketch->extents[doubled] > LONG_SIDE &&
        tiles_along(sketch, tiling, sketch->program->tasks) >=
            MANY_WAVES * sketch->target->typical_sms)
        tiling->sizes[doubled] *= 2;
}

bool size_for_blocks(Sketch *sketch) {
    Tiling *tiling = &sketch->tiling;
    const Value *sum = find_blocked_product(sketch, &sketch->analysis.live);
    IndexSet own[2];
    if (!sum || !find_sides(sketch, sum, own) ||
        (sketch->analysis.used & ~sketch->program->tasks) != sum->bound)
        return false;
    int depth = longest_of(sketch, sum->bound), sides[2];
    for (int side = 0; side < 2; side++) {
        sides[side] = longest_of(sketch, own[side]);
        if (sides[side] < 0 || sketch->extents[sides[side]] < SHORTEST_SIDE)
            return false;
    }
    if (depth < 0 || sketch->extents[depth] < SHORTEST_DEPTH)
        return false;

    tiling->blocked = INDEX_BIT(sides[0]) | INDEX_BIT(sides[1]);
    tiling->unrolled = sum->bound;
    /* Only FMA takes the terms a step at a time. Others are all computed before they are reduced.
     */
    bool is_product = multiplies_matrices(sum->operands[0], 0) && atom_within_threads(sketch, sum);
    tiling->sizes[depth] = is_product ? DEPTH : DEPTH / 2;
    tiling->warp_bits = 3;
    FOR_EACH_INDEX (task, tiling->blocked) {
        tiling->sizes[task] = least(power_of_two_above(sketch->extents[task]), LONG_SIDE);
        tiling->runs[task] = VECTOR_BYTES / 4;
    }
    FOR_EACH_INDEX (task, tiling->blocked)
        if (tiles_along(sketch, tiling, sketch->program->tasks) < sketch->target->typical_sms)
            tiling->sizes[task] = least(tiling->sizes[task], LONG_SIDE / 2);
    /* A thread needs a block of 4 x 4 at least. */
    while (tiling->warp_bits &&
           tile_elements(tiling->blocked, tiling->sizes) < 16 * tiling_threads(tiling))
        tiling->warp_bits--;
    /* A CTA with fewer warps than an SM has schedulers must not have the SM to itself. */
    if (sum->transient && is_product && (tiling->warp_bits >= 2 || sketch->options.pipeline.value))
        pipeline_blocks(sketch);
    return true;
}
