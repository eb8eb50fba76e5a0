/* The tiles of a matrix product that runs on FMA. Each thread keeps a square block of sums in
 * registers, so that every element which it reads from shared memory serves several of them. */
#include "compiler/search/sketch.h"

enum {
    SHORTEST_SIDE = 48,
    SHORTEST_DEPTH = 16,
    LONG_SIDE = 128, /* 8 x 8 sums for each thread of eight warps */
    DEPTH = 16,      /* of a tile */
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

/* The program's one reduction, if that is a sum of products; else NULL. */
static const Value *sole_product(const Sketch *sketch) {
    const Value *sum = NULL;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        if (value->bound && sum)
            return NULL;
        sum = value->bound ? value : sum;
    }
    return sum && sum->op == OP_SUM && sum->type == TYPE_F32 &&
                   sum->operands[0]->op == OP_MULTIPLY &&
                   sketch->analysis.traits[sum->operands[0]->id].uses == 1
               ? sum
               : NULL;
}

bool size_for_blocks(const Sketch *sketch, Tiling *tiling) {
    const Value *sum = sole_product(sketch);
    if (!sum || sketch->graph || sketch->analysis.bounding ||
        (sketch->analysis.used & ~sketch->program->tasks) != sum->bound)
        return false;
    const Value *const *factors = sum->operands[0]->operands;
    int depth = longest_of(sketch, sum->bound), sides[2];
    for (int side = 0; side < 2; side++) {
        sides[side] = longest_of(sketch, factors[side]->free & ~factors[!side]->free & sum->free);
        if (sides[side] < 0 || sketch->extents[sides[side]] < SHORTEST_SIDE)
            return false;
    }
    if (depth < 0 || sketch->extents[depth] < SHORTEST_DEPTH)
        return false;

    tiling->blocked = INDEX_BIT(sides[0]) | INDEX_BIT(sides[1]);
    tiling->unrolled = sum->bound;
    tiling->sizes[depth] = DEPTH;
    tiling->warp_bits = 3;
    FOR_EACH_INDEX (task, tiling->blocked) {
        tiling->sizes[task] = sketch->extents[task] > LONG_SIDE / 2.0 ? LONG_SIDE : LONG_SIDE / 2;
        tiling->runs[task] = VECTOR_BYTES / 4;
    }
    FOR_EACH_INDEX (task, tiling->blocked)
        if (tiles_along(sketch, tiling, sketch->program->tasks) < sketch->target->typical_sms)
            tiling->sizes[task] = LONG_SIDE / 2;
    return true;
}
