/* Chooses how results leave. Accumulators are spread over threads in pairs, so stored directly they
 * fill only part of each sector, and the warps wait while they drain. */
#include "compiler/search/sketch.h"

enum { SMALLEST_WORTHWHILE = 16 * 1024 };

static bool wants_shared(const Sketch *sketch, const Access *access) {
    const Statement *store = access->store;
    if (!store || sketch->options.epilogue.value == EPILOGUE_DIRECT ||
        !sketch->tiling.on_tensor_cores || !sketch->tiling.anchored[store->value->id] ||
        access->contiguous < 0)
        return false;
    double bytes =
        tile_elements(access->free, sketch->tiling.sizes) * type_bytes(store->value->type);
    return sketch->options.epilogue.value == EPILOGUE_SHARED || bytes >= SMALLEST_WORTHWHILE;
}

static bool reads_inout(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD &&
            program->tensors.items[parts.items[i]->ref].role != ROLE_INPUT)
            return true;
    return false;
}

/* Staggered warpgroups must not wait for each other, so each warp copies out its own rows. That
 * takes warps which lie one after another along the rows, and a buffer that no other store reuses.
 * Returns the rows of a warp, or 0. */
static int rows_of_warp(const Sketch *sketch, const Access *access, const Layout *layout) {
    const Digit *warps = layout->bits + LANE_BITS;
    bool suits = is_staggered(sketch) && warps->index != access->contiguous &&
                 warps->index == layout->bits[2].index;
    for (int bit = 0; bit < sketch->tiling.warp_bits; bit++)
        suits &= warps[bit].index == warps->index && warps[bit].weight == warps->weight << bit;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++)
        suits &= &sketch->analysis.accesses.items[i] == access ||
                 !wants_shared(sketch, &sketch->analysis.accesses.items[i]);
    return suits ? warps->weight : 0;
}

static bool has_boxes_of_rows(const SharedLayout *shared, int index, int rows) {
    const SharedDigit *next = &shared->digits[shared->box_digits];
    return shared->box_digits < shared->digit_count && next->index == index && next->weight == rows;
}

static bool suits_tma(Sketch *sketch, const Access *access, const Layout *layout, Outlet *outlet) {
    const Statement *store = access->store;
    IndexSet indices = statement_indices(sketch->program, store);
    Digit rows = layout->bits[layout->bits[2].index == access->contiguous ? 0 : 2];
    for (int d = 0; d < sketch->program->tensors.items[access->tensor].rank; d++)
        if (sketch->analysis.traits[access->subscripts[d]->id].collective ||
            reads_inout(sketch->program, access->subscripts[d]))
            return false;
    BoxWishes wishes = {.rows = rows.weight ? rows.index : -1,
                        .most_rows = rows_of_warp(sketch, access, layout),
                        .copiers = 1};
    if (store->kind != STATEMENT_STORE || store->guard || store->lacks || sketch->graph ||
        sketch->program->tensors.items[access->tensor].role != ROLE_OUTPUT ||
        tile_elements(indices & ~access->free, sketch->tiling.sizes) != 1)
        return false;
    outlet->by_warps = wishes.most_rows && !find_boxes(sketch, access, wishes, &outlet->boxes) &&
                       has_boxes_of_rows(&outlet->boxes.layout, wishes.rows, wishes.most_rows);
    wishes.most_rows = 0;
    return outlet->by_warps || !find_boxes(sketch, access, wishes, &outlet->boxes);
}

/* The fewest rounds whose slabs fit in `most` bytes, and are each held by all threads; or 0. */
static int count_rounds(const Sketch *sketch, const Access *access, const Layout *layout,
                        const SharedLayout *shared, int most) {
    const SharedDigit *last = &shared->digits[shared->digit_count - 1];
    int slabs = shared->digit_count > shared->box_digits && last->index == access->contiguous
                    ? last->count
                    : 1;
    int taken = layout_digit_mask(layout, access->contiguous);
    for (int rounds = 1; rounds <= slabs; rounds++) {
        int length = sketch->tiling.sizes[access->contiguous] / rounds;
        if (slabs % rounds == 0 && shared->bytes / rounds <= most &&
            (rounds == 1 ||
             (taken < (length & -length) && shared->bytes / rounds % SWIZZLE_ALIGN == 0)))
            return rounds;
    }
    return 0;
}

static bool swap_for_sectors(const Sketch *sketch, const Access *access, Layout *layout) {
    int bytes = type_bytes(access->store->value->type);
    return !access->misaligned && access->store->kind == STATEMENT_STORE &&
           access->run * bytes == VECTOR_BYTES &&
           layout_lengthen_runs(layout, access->contiguous, bytes, sketch->tiling.sizes);
}

int plan_outlets(Sketch *sketch, int most) {
    int needed = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        Outlet *outlet = &sketch->pipeline.outlets[i];
        if (!wants_shared(sketch, access))
            continue;
        Layout layout = statement_layout(sketch, &sketch->tiling, access->store);
        outlet->kind = OUTLET_DIRECT;
        outlet->rounds = has_map_left(sketch) && suits_tma(sketch, access, &layout, outlet)
                             ? count_rounds(sketch, access, &layout, &outlet->boxes.layout, most)
                             : 0;
        outlet->swapped = layout;
        outlet->kind = outlet->rounds                                       ? OUTLET_TENSOR
                       : sketch->options.epilogue.value == EPILOGUE_SHARED  ? OUTLET_REARRANGED
                       : swap_for_sectors(sketch, access, &outlet->swapped) ? OUTLET_SWAPPED
                                                                            : OUTLET_DIRECT;
        if (outlet->rounds)
            needed = greatest(needed,
                              round_up(outlet->boxes.layout.bytes / outlet->rounds, SWIZZLE_ALIGN));
    }
    return needed;
}
