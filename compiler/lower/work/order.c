#include "compiler/lower/design.h"

#include <math.h>

static bool some_load_lacks(const Design *design, int task, int other) {
    for (size_t i = 0; i < design->analysis.accesses.count; i++) {
        const Access *access = &design->analysis.accesses.items[i];
        if (access->load && access->major && !(access->free & INDEX_BIT(task)) &&
            (access->free & INDEX_BIT(other)))
            return true;
    }
    return false;
}

static void plan_bands(Design *design) {
    const Tiling *tiling = &design->tiling;
    Order *order = &design->order;
    IndexSet tasks =
        design->program->tasks & ~bounds_indices(design->program, design->program->tasks);
    FOR_EACH_INDEX (task, tasks)
        if (index_fixed_extent(design->program, task) >= 0 &&
            tiles_along(design, tiling, INDEX_BIT(task)) == 1)
            tasks &= ~INDEX_BIT(task);
    if (__builtin_popcountll(tasks) < 2)
        return;
    int across = innermost(tasks), banded = innermost(tasks & ~INDEX_BIT(across));
    double along =
        design->target->typical_sms * (double)tiling->sizes[across] / tiling->sizes[banded];
    int band = power_of_two_above(sqrt(along / 2)) / (banded == tiling->paired_task ? 2 : 1);
    if (band > 1 && some_load_lacks(design, banded, across) &&
        some_load_lacks(design, across, banded))
        *order = (Order){order->tickets, order->reversed, band, banded, .across = across};
}

/* Stores come first: a sector that leaves L2 half written must be read from memory. */
static void order_transposition(Design *design) {
    Order *order = &design->order;
    IndexSet left = design->program->tasks;
    for (size_t i = design->analysis.accesses.count; i-- > 0 && order->fastest_count < 2;) {
        const Access *access = &design->analysis.accesses.items[i];
        if (access->major && access->contiguous >= 0 && (left & INDEX_BIT(access->contiguous))) {
            order->fastest[order->fastest_count++] = access->contiguous;
            left &= ~INDEX_BIT(access->contiguous);
        }
    }
}

void plan_order(Design *design) {
    const Program *program = design->program;
    Order *order = &design->order;
    *order = (Order){0};
    if (design->tiling.transposed)
        order_transposition(design);
    if (!design->tiling.on_tensor_cores || design->pipeline.fold < 0 || design->work.on_host ||
        design->work.rules.policy != POLICY_CYCLIC)
        return;
    int chunk = program->stages.items[design->pipeline.fold].over;
    const Index *range = &program->indices.items[chunk];
    FOR_EACH_INDEX (task, bounds_indices(program, INDEX_BIT(chunk)) & ~design->analysis.single)
        if (value_slope(program, range->high, task, false).least >
            value_slope(program, range->low, task, false).most)
            order->reversed |= INDEX_BIT(task);
    order->tickets = design->pipeline.producer_warps &&
                     (order->reversed || (bounds_indices(program, program->tasks) &&
                                          bounds_indices(program, INDEX_BIT(chunk))));
    plan_bands(design);
}
