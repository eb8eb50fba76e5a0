#include "compiler/cost/volume.h"

#include <math.h>

enum { SAMPLED_RANGES = 16, LONGEST_WINDOW = 1024 };

/* The integral of the number of tiles over the lengths from 0 to `length`. */
static double tiles_up_to(double length, int size) {
    double whole = floor(length / size);
    return (whole + 1) * (length - whole * size / 2);
}

/* The mean over a sample of the workload's ranges. In another call a range of n may be longer or
 * shorter by 2 * sqrt(n), which is two standard deviations of a Poisson count. */
static double tiles_of_ragged_task(CallSize call, int task, int size) {
    const IndexProfile *profile = &call.profile[task];
    size_t samples = profile->range_count < SAMPLED_RANGES ? profile->range_count : SAMPLED_RANGES;
    double tiles = 0;
    for (size_t i = 0; i < samples; i++) {
        const Bounds *range = &profile->ranges[i * profile->range_count / samples];
        double length =
                   fmax((double)(range->high - range->low) * call.extents[task] / profile->mean, 1),
               spread = fmin(2 * sqrt(length), length);
        tiles += (tiles_up_to(length + spread, size) - tiles_up_to(length - spread, size)) /
                 (2 * spread);
    }
    return tiles / (double)samples;
}

int sliding_window(CallSize call, const int *tile_sizes, int axis) {
    const Index *range = &call.program->indices.items[axis];
    const IndexProfile *profile = &call.profile[range->kind == INDEX_CHUNK ? range->axis : axis];
    IndexSet tasks =
        range->low->free & range->high->free & ~bounds_indices(call.program, call.program->tasks);
    if (range->kind != INDEX_CHUNK || !tasks || !profile->known ||
        profile->longest > LONGEST_WINDOW || call.extents[axis] < 0.75 * (double)profile->longest)
        return 0;
    int beyond = 0;
    FOR_EACH_INDEX (task, tasks)
        beyond += tile_sizes[task] - 1;
    return beyond ? (int)profile->longest + beyond : 0;
}

double call_tiles(CallSize call, const int *tile_sizes, IndexSet indices) {
    double tiles = 1;
    FOR_EACH_INDEX (index, indices) {
        double exact = call.extents[index] / tile_sizes[index];
        /* A ragged range ends anywhere within its last tile. */
        bool ragged = bounds_indices(call.program, INDEX_BIT(index));
        int window = ragged ? sliding_window(call, tile_sizes, index) : 0;
        if (window)
            tiles *= ceil((double)window / tile_sizes[index]);
        else if (ragged && call.samples_ragged_tasks && (call.program->tasks & INDEX_BIT(index)) &&
                 call.profile[index].range_count && call.profile[index].mean > 0)
            tiles *= tiles_of_ragged_task(call, index, tile_sizes[index]);
        else
            tiles *= fmax(ragged ? exact + 0.5 - 0.5 / tile_sizes[index] : ceil(exact), 1);
    }
    return tiles;
}

double call_points(CallSize call, IndexSet indices) {
    double points = 1;
    FOR_EACH_INDEX (index, indices)
        points *= fmax(call.extents[index], 1);
    return points;
}

IndexSet tasks_placing(const Program *program, IndexSet indices) {
    IndexSet tasks = bounds_indices(program, indices & program->tasks);
    FOR_EACH_INDEX (axis, indices & ~program->tasks) {
        const Value *low = program->indices.items[axis].low;
        FOR_EACH_INDEX (task, low->free)
            tasks |= isinf(value_slope(program, low, task, false).most) ? INDEX_BIT(task) : 0;
    }
    return tasks;
}

double call_terms(CallSize call, const Value *const *roots, size_t count, IndexSet axes) {
    ValueList parts = values_under(call.program, roots, count);
    double terms = 0;
    for (size_t i = 0; i < parts.count; i++) {
        IndexSet indices = taken_indices(parts.items[i]);
        if (parts.items[i]->bound && (indices & axes))
            terms += call_points(call, indices | tasks_placing(call.program, indices));
    }
    return terms;
}

/* The different values that a subscript takes. */
static double count_values(CallSize call, const Value *subscript) {
    double reach = 1, divisor = 1;
    if (subscript->op == OP_FLOOR_DIVIDE && subscript->operands[1]->op == OP_CONSTANT) {
        divisor = fmax((double)subscript->operands[1]->constant.integer, 1);
        subscript = subscript->operands[0];
    }
    FOR_EACH_INDEX (index, subscript->free) {
        Slope slope = value_slope(call.program, subscript, index, true);
        reach += fmax(fabs(slope.least), fabs(slope.most)) * fmax(call.extents[index] - 1, 0.5);
    }
    return fmin(fmax(reach / divisor, 1), call_points(call, subscript->free));
}

/* The tasks whose ranges along one of `indices` lie side by side, and overlap little. */
static IndexSet tasks_stepping(CallSize call, IndexSet indices) {
    IndexSet tasks = 0;
    FOR_EACH_INDEX (axis, indices & ~call.program->tasks) {
        const Value *low = call.program->indices.items[axis].low;
        FOR_EACH_INDEX (task, low->free)
            if (1.5 * value_slope(call.program, low, task, true).most >= call.extents[axis])
                tasks |= INDEX_BIT(task);
    }
    return tasks;
}

double call_footprint(CallSize call, const Access *access) {
    const Tensor *tensor = &call.program->tensors.items[access->tensor];
    double elements = 1;
    for (int d = 0; d < tensor->rank; d++)
        elements *= count_values(call, access->subscripts[d]);
    IndexSet behind =
        tasks_placing(call.program, access->free) | tasks_stepping(call, access->free);
    return fmin(elements, call_points(call, access->free)) *
           call_points(call, behind & ~access->free) * type_bytes(tensor->type);
}

double access_run(const Program *program, const int *tile_sizes, const Access *access) {
    double run = 1;
    for (IndexSet left = access->free, before = 0; left != before;) {
        before = left;
        FOR_EACH_INDEX (index, before) {
            double stride = element_stride(program, access, index);
            if (stride <= run) {
                run += stride * (tile_sizes[index] - 1);
                left &= ~INDEX_BIT(index);
            }
        }
    }
    return run;
}

double longest_possible(const Program *program, const Analysis *analysis, int index) {
    int64_t bound;
    const Value *length = analysis->length_bounds[index];
    double longest = length && value_is_integer(length, &bound) ? (double)bound : INFINITY;
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        const Access *access = &analysis->accesses.items[i];
        const Tensor *tensor = &program->tensors.items[access->tensor];
        int64_t extent;
        for (int d = 0; d < tensor->rank && !tensor->outside; d++)
            if (access->subscripts[d]->op == OP_INDEX && access->subscripts[d]->ref == index &&
                value_is_integer(tensor->shape[d], &extent))
                longest = fmin(longest, (double)extent);
    }
    return longest;
}
