#include "compiler/cost/roofline.h"
#include "compiler/search/sketch.h"

#include <math.h>

enum { PAIRED_BAND = 16 }; /* of a ragged task's tiles; even, so that no pair spans two bands */

static bool some_load_lacks(const Sketch *sketch, int task, int other) {
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->load && access->major && !(access->free & INDEX_BIT(task)) &&
            (access->free & INDEX_BIT(other)))
            return true;
    }
    return false;
}

static void plan_bands(Sketch *sketch) {
    const Tiling *tiling = &sketch->tiling;
    Order *order = &sketch->order;
    IndexSet tasks = sketch->program->tasks & ~sketch->spread &
                     ~bounds_indices(sketch->program, sketch->program->tasks);
    FOR_EACH_INDEX (task, tasks)
        if (index_fixed_extent(sketch->program, task) >= 0 &&
            tiles_along(sketch, tiling, INDEX_BIT(task)) == 1)
            tasks &= ~INDEX_BIT(task);
    if (__builtin_popcountll(tasks) < 2)
        return;
    int across = innermost(tasks), banded = innermost(tasks & ~INDEX_BIT(across));
    double along =
        sketch->target->typical_sms * (double)tiling->sizes[across] / tiling->sizes[banded];
    int band = power_of_two_above(sqrt(along / 2)) / (banded == tiling->paired_task ? 2 : 1);
    if (band > 1 && some_load_lacks(sketch, banded, across) &&
        some_load_lacks(sketch, across, banded))
        *order = (Order){order->tickets, order->reversed, band, banded, .across = across};
}

/* Stores come first: a sector that leaves L2 half written must be read from memory. */
static void order_transposition(Sketch *sketch) {
    Order *order = &sketch->order;
    IndexSet left = sketch->program->tasks;
    for (size_t i = sketch->analysis.accesses.count; i-- > 0 && order->fastest_count < 2;) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->major && access->contiguous >= 0 && (left & INDEX_BIT(access->contiguous))) {
            order->fastest[order->fastest_count++] = access->contiguous;
            left &= ~INDEX_BIT(access->contiguous);
        }
    }
}

/* A tile with a long row that starts late would end long after all others. Where rows follow each
 * other, the ends of a tile say how many elements it has. Any call may have such a row. */
static void put_heavy_tiles_first(Sketch *sketch) {
    enum { RESIDENT_TILES = 4 }; /* for each SM: no more than these all start at once */
    const Program *program = sketch->program;
    int axis = innermost(sketch->short_rows);
    double usual = fmax(sketch->profile[axis].mean, 1) * tiling_threads(&sketch->tiling);
    if (!program->indices.items[axis].low->free ||
        tiles_along(sketch, &sketch->tiling, program->tasks) <=
            RESIDENT_TILES * sketch->target->typical_sms)
        return;
    sketch->order.heavy = (int)(1.5 * usual);
    sketch->order.weighed = axis;
}

/* A recurrence cannot be split, so a long one that starts late ends long after all others. */
static bool put_long_ranges_first(Sketch *sketch, int chunk) {
    const Program *program = sketch->program;
    const Index *range = &program->indices.items[chunk];
    const Traits *traits = sketch->analysis.traits;
    IndexSet tasks = bounds_indices(program, INDEX_BIT(chunk));
    if (!has_fixed_chunks(program) ||
        !(traits[range->low->id].loads || traits[range->high->id].loads) ||
        __builtin_popcountll(tasks) != 1 || sketch->tiling.sizes[innermost(tasks)] != 1 ||
        bounds_indices(program, program->tasks) || !sketch->pipeline.producer_warps ||
        sketch->spread || sketch->tiling.paired_task >= 0)
        return false;
    sketch->order = (Order){.tickets = true, .weighed = chunk, .sorted = tasks};
    return true;
}

/* Where L2 holds all that a group's chunks load, as it may a sequence's keys and values, the
 * longest tiles of all heads go first. The call then ends with the shortest. */
static void put_reversed_task_last(Sketch *sketch) {
    const Program *program = sketch->program;
    Order *order = &sketch->order;
    IndexSet outer = bounds_indices(program, program->tasks);
    double bytes = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->load && access->load->transient)
            bytes += call_footprint(call_size(sketch), access) / points_along(sketch, outer);
    }
    FOR_EACH_INDEX (
        task, stays_in_l2(sketch->model, bytes) ? program->tasks & ~outer & ~order->reversed : 0)
        if (order->fastest_count < (int)COUNT_OF(order->fastest) &&
            tiles_along(sketch, &sketch->tiling, INDEX_BIT(task)) > 1)
            order->fastest[order->fastest_count++] = task;
}

/* Going past a value of the task that bounds the others takes a load, which waits for the last. */
static bool is_worth_skipping(const Sketch *sketch) {
    enum { FEWEST_VALUES = 16, VALUES_PER_TILE = 2 };
    const Program *program = sketch->program;
    IndexSet outer = bounds_indices(program, program->tasks);
    if (!outer)
        return false;
    double values = tiles_along(sketch, &sketch->tiling, INDEX_BIT(innermost(outer)));
    double tiles = tiles_along(sketch, &sketch->tiling, program->tasks & ~outer);
    return values >= FEWEST_VALUES && VALUES_PER_TILE * tiles <= sketch->target->typical_sms;
}

static void choose_order(Sketch *sketch) {
    const Program *program = sketch->program;
    Order *order = &sketch->order;
    *order = (Order){.tickets = sketch->chained};
    if (sketch->short_rows)
        put_heavy_tiles_first(sketch);
    if (sketch->tiling.transposed)
        order_transposition(sketch);
    if (!sketch->tiling.on_tensor_cores || first_fold(program) < 0 || sketch->work.on_host ||
        sketch->work.rules.policy != POLICY_CYCLIC)
        return;
    int chunk = program->stages.items[first_fold(program)].over;
    if (put_long_ranges_first(sketch, chunk))
        return;
    const Index *range = &program->indices.items[chunk];
    FOR_EACH_INDEX (task, bounds_indices(program, INDEX_BIT(chunk)) & ~sketch->analysis.single)
        if (value_slope(program, range->high, task, false).least >
            value_slope(program, range->low, task, false).most)
            order->reversed |= INDEX_BIT(task);
    order->tickets = sketch->pipeline.producer_warps && !sketch->spread &&
                     (order->reversed || (bounds_indices(program, program->tasks) &&
                                          bounds_indices(program, INDEX_BIT(chunk))));
    order->tickets |= is_staggered(sketch) && sketch->pipeline.loops.items->halved;
    int paired = sketch->tiling.paired_task;
    if (paired >= 0 && bounds_indices(program, INDEX_BIT(paired)))
        *order = (Order){order->tickets, .band = PAIRED_BAND, .banded = paired, .across = paired};
    else
        plan_bands(sketch);
    if (sketch->input->partner == PARTNER_SECOND && order->reversed && !order->band)
        put_reversed_task_last(sketch);
}

void plan_order(Sketch *sketch) {
    choose_order(sketch);
    sketch->order.skips = !sketch->chained && is_worth_skipping(sketch);
}
