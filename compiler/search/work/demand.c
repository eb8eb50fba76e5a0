#include "compiler/search/work/demand.h"

#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"

#include "compiler/search/sketch.h"

#include <math.h>
#include <stdlib.h>

/* Beyond so many, a sample of the tiles tells the candidates apart just as well. */
enum { MOST_PLANNED_TILES = 2048 };

int folded_index(const Sketch *sketch) {
    int fold = first_fold(sketch->program);
    return fold < 0 ? -1 : sketch->program->stages.items[fold].over;
}

IndexSet folded_beside(const Sketch *sketch) {
    int fold = first_fold(sketch->program);
    return fold < 0 ? 0 : sketch->program->stages.items[fold].beside;
}

bool folds_ragged_ranges(const Sketch *sketch) {
    int folded = folded_index(sketch);
    if (folded < 0)
        return false;
    const Index *range = &sketch->program->indices.items[folded];
    const Traits *traits = sketch->analysis.traits;
    return traits[range->low->id].loads || traits[range->high->id].loads;
}

/* The profile of the folded range, if it differs from task to task. */
static const IndexProfile *varying_profile(const Sketch *sketch) {
    int folded = folded_index(sketch);
    return folded >= 0 && bounds_indices(sketch->program, INDEX_BIT(folded)) &&
                   sketch->profile[folded].range_count
               ? &sketch->profile[folded]
               : NULL;
}

typedef struct {
    TileGrid grid;
    const IndexProfile *profile;
} Demand;

/* The profile has a range for each point of the bounding tasks. Where those are ragged themselves,
 * or the profile gave up, its ranges are spread evenly over the points. */
static Bounds look_up(void *context, const int64_t *tasks) {
    const Demand *demand = context;
    double point = 0, points = 1;
    if (!demand->profile)
        return demand->grid.folded.bounds;
    for (uint32_t i = 0; i < demand->grid.task_count; i++) {
        Bounds bounds = demand->grid.tasks[i].bounds;
        if (demand->grid.bounding >> i & 1) {
            point = point * (double)(bounds.high - bounds.low) + (double)(tasks[i] - bounds.low);
            points *= (double)(bounds.high - bounds.low);
        }
    }
    double count = (double)demand->profile->range_count;
    return demand->profile->ranges[(size_t)fmin(point * count / points, count - 1)];
}

static TiledBounds tiled(const Sketch *sketch, int index) {
    double extent = sketch->extents[index];
    return (TiledBounds){{0, (int64_t)ceil(fmin(extent, INT32_MAX))},
                         (uint32_t)sketch->tiling.sizes[index],
                         sketch->analysis.aligned & INDEX_BIT(index)};
}

static Demand *describe_demand(const Sketch *sketch) {
    const Program *program = sketch->program;
    Demand *demand = ARENA_NEW(sketch->arena, Demand);
    TileGrid *grid = &demand->grid;
    int folded = folded_index(sketch);
    IndexSet bounding = folded < 0 ? 0 : bounds_indices(program, INDEX_BIT(folded));
    demand->profile = varying_profile(sketch);
    FOR_EACH_INDEX (task, program->tasks) {
        grid->bounding |= bounding & INDEX_BIT(task) ? INDEX_BIT(grid->task_count) : 0;
        grid->tasks[grid->task_count++] = tiled(sketch, task);
    }
    grid->folded = folded < 0 ? (TiledBounds){.size = 1} : tiled(sketch, folded);
    grid->repeats = 1;
    FOR_EACH_INDEX (index, folded_beside(sketch)) {
        TiledBounds range = tiled(sketch, index);
        grid->repeats = (uint64_t)fmin((double)grid->repeats * dfcrt_tile_count(&range), INT32_MAX);
    }
    grid->range_at = look_up;
    grid->context = demand;
    return demand;
}

void measure_demand(Problem *problem, const Sketch *sketch) {
    const TileGrid *grid = &describe_demand(sketch)->grid;
    int folded = folded_index(sketch);
    problem->ragged = folds_ragged_ranges(sketch);
    if (problem->ragged && !folded_beside(sketch)) {
        double longest = longest_possible(sketch->program, &sketch->analysis, folded);
        problem->most_chunks =
            isfinite(longest) ? (int)ceil(longest / sketch->tiling.sizes[folded]) : 0;
    }
    /* A product leaves the tensor cores for its short items, and planning their splits would take
     * longer than all of them do. So no longer range is allowed for. */
    if (problem->ragged && sketch->prefers_fma && sketch->profile[folded].known &&
        sketch->profile[folded].longest <=
            (int64_t)SHORT_ITEM_CHUNKS * sketch->tiling.sizes[folded])
        problem->most_chunks = SHORT_ITEM_CHUNKS;
    problem->overlaps = sketch->options.pdl.value && sketch->target->dependent_launch;
    problem->counted = folded < 0 || sketch->profile[folded].known;
    FOR_EACH_INDEX (task, sketch->program->tasks)
        problem->counted &= sketch->profile[task].known;

    /* The sample leaves as many CTAs idle in its last round as all the tiles would. */
    int64_t tiles = problem->tiles = (int64_t)dfcrt_grid_tiles(grid), planned = tiles;
    int64_t ctas = (int64_t)problem->sms * problem->ctas_per_sm;
    if (tiles > MOST_PLANNED_TILES + ctas)
        planned = MOST_PLANNED_TILES / ctas * ctas + tiles % ctas;
    problem->chunks.items = ARENA_ARRAY(sketch->arena, uint32_t, (size_t)planned);
    problem->chunks.count = problem->chunks.capacity = (size_t)planned;
    dfcrt_grid_measure(grid, problem->chunks.items, (uint64_t)planned);
}

static int ascending(const void *left, const void *right) {
    int64_t one = *(const int64_t *)left, other = *(const int64_t *)right;
    return (one > other) - (one < other);
}

/* By nearest rank. */
static json_int_t percentile(const int64_t *sorted, size_t count, size_t percent) {
    return sorted[(count * percent + 99) / 100 - 1];
}

/* The lengths of a stage graph are those of its innermost task, or of the one that is ragged. */
static Demand *describe_graph_demand(const Sketch *sketch) {
    Demand *demand = ARENA_NEW(sketch->arena, Demand);
    demand->grid.folded = (TiledBounds){{0, 1}, .size = 1};
    FOR_EACH_INDEX (task, sketch->graph->tasks) {
        const IndexProfile *profile = &sketch->profile[task];
        bool ragged = bounds_indices(sketch->program, INDEX_BIT(task)) && profile->range_count;
        if (ragged || !demand->profile)
            demand->grid.folded = tiled(sketch, task);
        demand->profile = ragged ? profile : demand->profile;
    }
    return demand;
}

static json_t *stage_features(const StageGraph *graph) {
    json_t *stages = json_array();
    for (size_t i = 0; i < graph->nests.count; i++) {
        const Sketch *sketch = graph->nests.items[i].sketch;
        json_t *axes = json_object();
        FOR_EACH_INDEX (axis, sketch->analysis.used & ~graph->tasks)
            json_object_set_new(axes, sketch->program->indices.items[axis].name,
                                json_real(real_as_written(sketch->profile[axis].mean)));
        json_array_append_new(stages, axes);
    }
    return stages;
}

json_t *demand_features(const Sketch *sketch, const Problem *problem) {
    static const char *const buckets[] = {"1", "2", "3-4", "5-8", "9-16", "17-32", "33+"};
    const Demand *demand = sketch->graph ? describe_graph_demand(sketch) : describe_demand(sketch);
    const IndexProfile *profile = demand->profile;
    json_int_t tiles =
        sketch->graph ? problem->ways[sketch->graph->in_shared].tiles : problem->tiles;
    size_t count = profile ? profile->range_count : 1;
    json_int_t weight = profile || sketch->graph ? 1 : tiles, counts[COUNT_OF(buckets)] = {0},
               total = 0;
    int64_t *lengths = ARENA_ARRAY(sketch->arena, int64_t, count);
    for (size_t i = 0; i < count; i++) {
        TiledBounds range = demand->grid.folded;
        range.bounds = profile ? profile->ranges[i] : range.bounds;
        total += lengths[i] = range.bounds.high - range.bounds.low;
        size_t bucket = 0;
        while (bucket + 1 < COUNT_OF(buckets) && dfcrt_tile_count(&range) > 1U << bucket)
            bucket++;
        counts[bucket] += weight;
    }
    qsort(lengths, count, sizeof *lengths, ascending);
    json_t *histogram = json_object();
    for (size_t i = 0; i < COUNT_OF(buckets); i++)
        json_object_set_new(histogram, buckets[i], json_integer(counts[i]));
    return json_pack(
        "{s:o*, s:I, s:I, s:I, s:I, s:f, s:I, s:I, s:o, s:i, s:{s:i, s:i, s:i}}", "stage_axes",
        sketch->graph ? stage_features(sketch->graph) : NULL, "task_count",
        (json_int_t)count * weight, "task_tiles", tiles, "length_min", (json_int_t)lengths[0],
        "length_max", (json_int_t)lengths[count - 1], "length_mean", (double)total / (double)count,
        "length_p50", percentile(lengths, count, 50), "length_p95", percentile(lengths, count, 95),
        "tiles_per_task", histogram, "state_bytes", problem->tile.part_bytes, "topology", "sms",
        problem->most_sms ? problem->most_sms : problem->sms, "ctas_per_sm", problem->ctas_per_sm,
        "cluster", greatest(problem->pins.cluster, 1));
}

double mean_share(const Sketch *sketch) {
    const Selection *selection = sketch->work.selection;
    const Problem *problem = selection->problem;
    double chunks = 0;
    for (size_t i = 0; i < problem->chunks.count; i++)
        chunks += problem->chunks.items[i];
    if (!problem->counted || !problem->chunks.count)
        return INFINITY;
    return chunks / (double)problem->chunks.count * (double)problem->tiles /
           selection->selected->ctas;
}
