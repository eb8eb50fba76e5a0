/* How many tiles the workload has, and how much memory it touches. */
#include "compiler/search/sketch.h"

#include <math.h>

enum { SAMPLED_RANGES = 16 };

/* The integral of the number of tiles over the lengths from 0 to `length`. */
static double tiles_up_to(double length, int size) {
    double whole = floor(length / size);
    return (whole + 1) * (length - whole * size / 2);
}

/* For a sample of the workload's ranges. In another call each may be longer or shorter, by twice
 * the deviation of a count of random events. */
static double tiles_of_ragged_task(const Sketch *sketch, int task, int size) {
    const IndexProfile *profile = &sketch->profile[task];
    size_t samples = profile->range_count < SAMPLED_RANGES ? profile->range_count : SAMPLED_RANGES;
    double tiles = 0;
    for (size_t i = 0; i < samples; i++) {
        const Bounds *range = &profile->ranges[i * profile->range_count / samples];
        double length = fmax(
                   (double)(range->high - range->low) * sketch->extents[task] / profile->mean, 1),
               spread = fmin(2 * sqrt(length), length);
        tiles += (tiles_up_to(length + spread, size) - tiles_up_to(length - spread, size)) /
                 (2 * spread);
    }
    return tiles / (double)samples;
}

double tiles_along(const Sketch *sketch, const Tiling *tiling, IndexSet indices) {
    double tiles = 1;
    FOR_EACH_INDEX (index, indices) {
        double exact = sketch->extents[index] / tiling->sizes[index];
        /* A ragged range ends anywhere within its last tile. */
        bool ragged = bounds_indices(sketch->program, INDEX_BIT(index));
        if (ragged && sketch->graph && (sketch->program->tasks & INDEX_BIT(index)) &&
            sketch->profile[index].range_count && sketch->profile[index].mean > 0)
            tiles *= tiles_of_ragged_task(sketch, index, tiling->sizes[index]);
        else
            tiles *= fmax(ragged ? exact + 0.5 - 0.5 / tiling->sizes[index] : ceil(exact), 1);
    }
    return tiles;
}

double points_along(const Sketch *sketch, IndexSet indices) {
    double points = 1;
    FOR_EACH_INDEX (index, indices)
        points *= fmax(sketch->extents[index], 1);
    return points;
}

IndexSet tasks_placing(const Sketch *sketch, IndexSet indices) {
    const Program *program = sketch->program;
    IndexSet tasks = bounds_indices(program, indices & program->tasks);
    FOR_EACH_INDEX (axis, indices & ~program->tasks) {
        const Value *low = program->indices.items[axis].low;
        FOR_EACH_INDEX (task, low->free)
            tasks |= isinf(value_slope(program, low, task, false).most) ? INDEX_BIT(task) : 0;
    }
    return tasks;
}

double terms_within(const Sketch *sketch, const Value *const *roots, size_t count, IndexSet axes) {
    ValueList parts = values_under(sketch->program, roots, count);
    double terms = 0;
    for (size_t i = 0; i < parts.count; i++) {
        IndexSet indices = parts.items[i]->free | parts.items[i]->bound;
        if (parts.items[i]->bound && (indices & axes))
            terms += points_along(sketch, indices | tasks_placing(sketch, indices));
    }
    return terms;
}

double access_footprint(const Sketch *sketch, const Access *access) {
    const Tensor *tensor = &sketch->program->tensors.items[access->tensor];
    double elements = 1;
    for (int d = 0; d < tensor->rank; d++) {
        double reach = 1;
        FOR_EACH_INDEX (index, access->subscripts[d]->free) {
            Slope slope = value_slope(sketch->program, access->subscripts[d], index, true);
            reach +=
                fmax(fabs(slope.least), fabs(slope.most)) * fmax(sketch->extents[index] - 1, 0.5);
        }
        elements *= fmin(reach, points_along(sketch, access->subscripts[d]->free));
    }
    IndexSet behind = tasks_placing(sketch, access->free);
    return fmin(elements, points_along(sketch, access->free)) *
           points_along(sketch, behind & ~access->free) * type_bytes(tensor->type);
}

double access_run(const Sketch *sketch, const Tiling *tiling, const Access *access) {
    double run = 1;
    for (IndexSet left = access->free, before = 0; left != before;) {
        before = left;
        FOR_EACH_INDEX (index, before) {
            double stride = element_stride(sketch->program, access, index);
            if (stride <= run) {
                run += stride * (tiling->sizes[index] - 1);
                left &= ~INDEX_BIT(index);
            }
        }
    }
    return run;
}
