/* The tiles of a program that does without tensor cores, from how it walks through memory. */
#include "compiler/search/sketch.h"

#include <math.h>

enum {
    MOST_WARP_BITS = 3,
    STREAMED_BYTES = 16384, /* of one access of one tile: four vectors a thread, for eight warps */
    LONG_REDUCTION = 64,    /* terms, against which the store of the result does not count */
    STEPPED_ELEMENTS = 8,   /* of a state, for each thread of a fold with `step: 1` */
    STEPPED_WARPS = 4,      /* of a CTA of such a fold */
    LONGEST_LOOKUP = 8,     /* scattered loads for each element, of which a thread takes many */
    WEIGHED_KEYS = 8,       /* for each thread of a fold that makes a histogram of weights */
    COLUMN_ELEMENTS = 32,   /* for each thread of a tile that reduces its columns more than once */
    REUSE = 8,              /* tasks that share a load, short of tensor cores */
    LINK_WORDS = 88,        /* that a thread holds of a chain's chunk, if two CTAs share an SM */
    FEWEST_STEPS = 64,      /* in a chunk of a recurrence, however many rows its tasks would make */
    ENOUGH_TILES = 32,      /* of a split fold, for each to have only one batch of parts to merge */
};

static bool is_chunk(const Sketch *sketch, int index) {
    return sketch->program->indices.items[index].kind == INDEX_CHUNK;
}

int longest_useful(const Sketch *sketch, int index) {
    int64_t fixed = index_fixed_extent(sketch->program, index);
    if (sketch->analysis.single & INDEX_BIT(index))
        return 1;
    /* The first of two partners takes no longer ranges than the workload has. */
    if (sketch->input->partner == PARTNER_FIRST && (sketch->program->tasks & INDEX_BIT(index)) &&
        bounds_indices(sketch->program, INDEX_BIT(index)))
        return power_of_two_above((double)sketch->profile[index].longest);
    /* A product has left the tensor cores because it has so few rows, and padding them costs FMAs.
     */
    if (fixed < 0 && sketch->prefers_fma && (sketch->program->tasks & INDEX_BIT(index)) &&
        bounds_indices(sketch->program, INDEX_BIT(index)))
        return power_of_two_above(floor(sketch->extents[index]));
    if (fixed < 0)
        return greatest(power_of_two_above(sketch->extents[index]), 8);
    /* Three significant bits pad by a quarter at most, and leave the low digits for threads. */
    int extent = greatest((int)(fixed < EXTENT_LIMIT / 2 ? fixed : EXTENT_LIMIT / 2), 1);
    int size = round_up(extent, greatest(power_of_two_above(extent) / 8, 1));
    /* Lanes can share a chunk's row only if it has an even number of runs. */
    int run = is_chunk(sketch, index) ? sketch->analysis.runs[index] : 0;
    return run > 1 && size > 2 * run ? round_up(size, 2 * run) : size;
}

typedef struct {
    const Sketch *sketch;
    Tiling *tiling;
    LIST(IndexSet) shapes; /* of the values that threads hold */
} Growth;

static void add_shape(Growth *growth, IndexSet shape) {
    for (size_t i = 0; i < growth->shapes.count; i++)
        if (!(shape & ~growth->shapes.items[i]))
            return;
    LIST_PUSH(growth->sketch->arena, growth->shapes, shape);
}

static double largest_tile(const Growth *growth, IndexSet with) {
    double largest = 1;
    for (size_t i = 0; i < growth->shapes.count; i++)
        if ((growth->shapes.items[i] & with) == with)
            largest = fmax(largest, tile_elements(growth->shapes.items[i], growth->tiling->sizes));
    return largest;
}

static bool try_size(Growth *growth, int index, int size, double budget) {
    int before = growth->tiling->sizes[index];
    if (size <= before || growth->sketch->options.tile[index].value ||
        (growth->sketch->spread & INDEX_BIT(index)))
        return false;
    growth->tiling->sizes[index] = size;
    if (largest_tile(growth, INDEX_BIT(index)) <= budget)
        return true;
    growth->tiling->sizes[index] = before;
    return false;
}

/* Doubles the indices in turn, each up to `longest`. */
static void grow(Growth *growth, IndexSet indices, int longest, double budget) {
    while (indices) {
        for (IndexSet left = indices; left; left &= ~INDEX_BIT(innermost(left))) {
            int index = innermost(left);
            int size =
                least(2 * growth->tiling->sizes[index], longest_useful(growth->sketch, index));
            if (size > longest || !try_size(growth, index, size, budget))
                indices &= ~INDEX_BIT(index);
        }
    }
}

static void make_resident(Growth *growth, IndexSet axes) {
    FOR_EACH_INDEX (axis, axes)
        if (index_fixed_extent(growth->sketch->program, axis) >= 0 &&
            !is_chunk(growth->sketch, axis))
            try_size(growth, axis, longest_useful(growth->sketch, axis), MOST_RESIDENT);
}

/* The longest tile, of a power of two, that pads the workload's extent by at most a tenth. */
static int longest_snug(const Sketch *sketch, int index) {
    double extent = sketch->extents[index];
    int size = 1;
    while (size < MOST_RESIDENT && ceil(extent / (2 * size)) * 2 * size <= 1.1 * extent &&
           extent > 0)
        size *= 2;
    return size;
}

static double task_tiles(const Growth *growth) {
    return tiles_along(growth->sketch, growth->tiling, growth->sketch->program->tasks);
}

/* What a tile may hold if the tasks are to make two tiles an SM, but at least `floor`. */
static double budget_for_parallelism(const Growth *growth, double budget, double floor) {
    double share =
        largest_tile(growth, 0) * task_tiles(growth) / (2 * growth->sketch->target->typical_sms);
    return fmin(budget, fmax(share, floor));
}

static IndexSet accessed_indices(const Analysis *analysis) {
    IndexSet all = 0;
    for (size_t i = 0; i < analysis->accesses.count; i++)
        all |= analysis->accesses.items[i].free;
    return all;
}

/* A CTA has no loads in flight between two rounds along an axis, so those are made long. Not so
 * long as to take more than eight warps, if there are so few tiles that they may be split. Several
 * streams have enough in flight, and no registers for more. */
static double budget_for_rounds(const Growth *growth, double budget) {
    const Analysis *analysis = &growth->sketch->analysis;
    uint64_t streams = 0;
    IndexSet all = accessed_indices(analysis);
    for (size_t i = 0; i < analysis->accesses.count; i++)
        if (analysis->accesses.items[i].free == all)
            streams |= (uint64_t)1 << analysis->accesses.items[i].tensor % 64;
    if (__builtin_popcountll(streams) > 2)
        return budget;
    bool few = task_tiles(growth) < 2 * growth->sketch->target->typical_sms;
    return fmax(budget, fmin(2 * budget, few ? MOST_RESIDENT * 7 / 8.0 : MOST_RESIDENT));
}

/* The bytes that each point of a tile takes from the accesses that have the task, or that lack it.
 */
static double bytes_per_point(const Sketch *sketch, const Tiling *tiling, int task, bool lacking) {
    double bytes = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->contiguous >= 0 && tiling->runs[access->contiguous] &&
            !(access->free & INDEX_BIT(task)) == lacking)
            bytes += access_elements(access, tiling->sizes) /
                     tile_elements(access->free, tiling->sizes) *
                     type_bytes(sketch->program->tensors.items[access->tensor].type);
    }
    return bytes;
}

/* Whether nothing walks along the task but stores that each follow a long reduction. */
static bool only_results_walk(const Sketch *sketch, int task) {
    IndexSet reduced = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++)
        reduced |= sketch->analysis.accesses.items[i].free & ~sketch->program->tasks;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->major && access->contiguous == task && access->load)
            return false;
        reduced &= access->load ? reduced : ~access->free;
    }
    double terms = 1;
    FOR_EACH_INDEX (axis, reduced)
        terms *= sketch->extents[axis];
    return terms >= LONG_REDUCTION;
}

/* L1 gathers the pieces of a sector for loads, but each store goes to L2 by itself. So a thread's
 * run is one vector of the widest result, where there is a result for every element. */
static void fill_stored_sectors(const Sketch *sketch, Tiling *tiling) {
    IndexSet all = accessed_indices(&sketch->analysis);
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->store && access->free == all && access->contiguous >= 0)
            tiling->runs[access->contiguous] = least(tiling->runs[access->contiguous], access->run);
    }
}

/* A thread has registers for few elements of a recurrence, and should spend them on neighbouring
 * steps. So it holds only pairs along the other indices. Returns the chunks of all recurrences. */
static IndexSet leave_room_for_steps(const Sketch *sketch, Tiling *tiling) {
    IndexSet chunks = 0;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *scan = sketch->analysis.live.items[i];
        if (scan->op != OP_SCAN)
            continue;
        chunks |= scan->bound;
        FOR_EACH_INDEX (index, scan->free & ~scan->bound)
            tiling->runs[index] = least(tiling->runs[index], 2);
    }
    return chunks;
}

/* Where accesses walk along different indices of one tile, the lanes follow the first store, or
 * else the first load. Returns that access, or NULL. */
static const Access *find_transposed(const Sketch *sketch, Tiling *tiling) {
    const Analysis *analysis = &sketch->analysis;
    const Access *lead = NULL;
    IndexSet transposed = 0;
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        const Access *access = &analysis->accesses.items[i];
        if (access->major && access->contiguous >= 0 && tiling->runs[access->contiguous] &&
            (!lead || (access->store && !lead->store)))
            lead = access;
    }
    for (size_t i = 0; i < analysis->accesses.count && lead; i++) {
        const Access *access = &analysis->accesses.items[i];
        if (access->major && access->contiguous >= 0 && access->contiguous != lead->contiguous &&
            access->free == lead->free)
            transposed |= INDEX_BIT(access->contiguous);
    }
    if (!transposed || sketch->graph ||
        (analysis->single & (transposed | INDEX_BIT(lead->contiguous))))
        return NULL;
    tiling->transposed = transposed;
    tiling->lanes_along = lead->contiguous;
    return lead;
}

/* As many as a vector of bytes has; or half, if their loads still make four vectors. */
static int scattered_terms_per_thread(const Sketch *sketch) {
    int bytes = 0, half = VECTOR_BYTES / 2;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->major && access->load)
            bytes += type_bytes(access->load->type);
    }
    return half * bytes >= 4 * VECTOR_BYTES ? half : VECTOR_BYTES;
}

static bool weighs_keys(const Analysis *analysis) {
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        if (value->op == OP_HISTOGRAM && value->transient && value->operands[1]->op != OP_CONSTANT)
            return true;
    }
    return false;
}

static Growth start_growth(const Sketch *sketch, Tiling *tiling) {
    const Analysis *analysis = &sketch->analysis;
    const Program *program = sketch->program;
    Growth growth = {.sketch = sketch, .tiling = tiling};
    for (size_t i = analysis->live.count; i-- > 0;) {
        add_shape(&growth, taken_indices(analysis->live.items[i]) & ~analysis->whole);
        add_shape(&growth, analysis->live.items[i]->free);
    }
    for (size_t i = 0; i < analysis->accesses.count; i++)
        if (analysis->accesses.items[i].store)
            add_shape(&growth, statement_indices(program, analysis->accesses.items[i].store));
    for (size_t i = 0; i < program->states.count; i++)
        add_shape(&growth, state_indices(&program->states.items[i]));
    return growth;
}

/* The reductions down the columns of the largest tile that are complete within it. */
static int count_column_reductions(const Growth *growth, IndexSet contiguous) {
    const Sketch *sketch = growth->sketch;
    const int *sizes = growth->tiling->sizes;
    int count = 0;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        bool counts = op_is_reduction(value->op) && !value->transient &&
                      (value->free & contiguous) &&
                      tile_elements(value->free | value->bound, sizes) >= largest_tile(growth, 0);
        FOR_EACH_INDEX (axis, value->bound)
            counts &= sizes[axis] >= sketch->extents[axis];
        count += counts;
    }
    return count;
}

/* Whether a long function is the same for all rows of the largest tile. Each thread computes it for
 * its own columns, however few rows it holds. */
static bool repeats_long_function(const Growth *growth, IndexSet contiguous) {
    enum { FEWEST_ROWS = 16 };
    const Analysis *analysis = &growth->sketch->analysis;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        bool is_long =
            value->op >= OP_POW && value->op <= OP_COS && !value->rough && value->op != OP_RSQRT;
        double elements = tile_elements(value->free, growth->tiling->sizes);
        if (is_long && (value->free & contiguous) && elements >= WARP_SIZE &&
            FEWEST_ROWS * elements <= largest_tile(growth, 0))
            return true;
    }
    return false;
}

/* As many as each get `per_warp` elements of the tile, and at most 1 << most_bits. */
static void choose_warps(const Growth *growth, IndexSet contiguous, double per_warp,
                         int most_bits) {
    Tiling *tiling = growth->tiling;
    double largest = largest_tile(growth, 0);
    /* For each of these a thread exchanges a whole run of results, however few rows it holds. */
    if (count_column_reductions(growth, contiguous) > 1)
        per_warp = fmax(per_warp, WARP_SIZE * COLUMN_ELEMENTS);
    if (repeats_long_function(growth, contiguous) && first_fold(growth->sketch->program) < 0)
        per_warp = fmax(per_warp, WARP_SIZE * COLUMN_ELEMENTS);
    tiling->warp_bits = 0;
    while (tiling->warp_bits < most_bits && per_warp * (2 << tiling->warp_bits) <= largest)
        tiling->warp_bits++;
    if (growth->sketch->spread)
        tiling->warp_bits = least(tiling->warp_bits, spread_warp_bits(growth->sketch, largest));
}

/* The most scans that the subscripts of one store use. */
static int places_by_scans(const Sketch *sketch) {
    int most = 0;
    for (size_t i = 0; i < sketch->analysis.stores.count; i++) {
        const Access *store = sketch->analysis.stores.items[i];
        ValueList parts = values_under(sketch->program, store->subscripts,
                                       (size_t)sketch->program->tensors.items[store->tensor].rank);
        int scans = 0;
        for (size_t k = 0; k < parts.count; k++)
            scans += op_is_scan(parts.items[k]->op) &&
                     (parts.items[k]->free & store->free & parts.items[k]->bound);
        most = greatest(most, scans);
    }
    return most;
}

/* Many threads have few registers, and each element that a scan places needs an address. */
static void shorten_scans(const Sketch *sketch, Tiling *tiling, IndexSet axes, int run) {
    FOR_EACH_INDEX (axis, axes)
        if (index_fixed_extent(sketch->program, axis) < 0 && !sketch->options.tile[axis].value)
            tiling->sizes[axis] = least(tiling->sizes[axis], run * tiling_threads(tiling));
}

static void keep_tasks_together(const Sketch *sketch, Tiling *tiling, IndexSet tasks) {
    FOR_EACH_INDEX (task, tasks)
        if (bytes_per_point(sketch, tiling, task, true) >=
            bytes_per_point(sketch, tiling, task, false))
            tiling->kept_together |= INDEX_BIT(task);
}

/* A thread holds what it has loaded until it stores, so narrower results buy it no more elements.
 */
static int held_element_bytes(const Sketch *sketch, int narrowest) {
    const Analysis *analysis = &sketch->analysis;
    for (size_t i = 0; i < analysis->accesses.count && narrowest == 1; i++) {
        const Access *access = &analysis->accesses.items[i];
        bool is_narrow = type_bytes(sketch->program->tensors.items[access->tensor].type) == 1;
        if (access->major && is_narrow == (access->load != NULL))
            return narrowest;
    }
    return greatest(narrowest, 2);
}

/* A stepped fold waits for each step's loads, so it wants many small tiles. But where its states
 * would fill the GPU several times over, larger ones spread a step's fixed work more thinly. */
static int stepped_elements(const Sketch *sketch, IndexSet state_axes) {
    enum { LARGER = 4, FEWEST_WAVES = 4 };
    double tiles = points_along(sketch, sketch->program->tasks | state_axes) /
                   (LARGER * STEPPED_ELEMENTS * STEPPED_WARPS * WARP_SIZE);
    return points_along(sketch, state_axes) >= WARP_SIZE &&
                   tiles >= FEWEST_WAVES * sketch->target->typical_sms
               ? LARGER * STEPPED_ELEMENTS
               : STEPPED_ELEMENTS;
}

void size_for_streaming(const Sketch *sketch, Tiling *tiling) {
    const Analysis *analysis = &sketch->analysis;
    const Program *program = sketch->program;
    Growth growth = start_growth(sketch, tiling);
    IndexSet contiguous = 0, reused = 0, state_axes = 0, stepped = 0;
    int element_bytes = 4;
    bool gathers = false;
    int lookups = 0;
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        const Access *access = &analysis->accesses.items[i];
        gathers |= access->divided;
        lookups += access->load && access->contiguous < 0 && access->major;
        if (access->major)
            element_bytes =
                least(element_bytes, type_bytes(program->tensors.items[access->tensor].type));
        if (access->major && access->load && (access->free & ~analysis->single))
            reused |= program->tasks & ~access->free & ~analysis->single;
    }
    for (size_t i = 0; i < program->states.count; i++)
        state_axes |= program->states.items[i].axes;
    FOR_EACH_INDEX (index, analysis->used) {
        if ((program->tasks & INDEX_BIT(index)) && only_results_walk(sketch, index))
            tiling->runs[index] = 0;
        contiguous |= tiling->runs[index] ? INDEX_BIT(index) : 0;
        stepped |= is_chunk(sketch, index) ? analysis->single & INDEX_BIT(index) : 0;
    }
    fill_stored_sectors(sketch, tiling);
    IndexSet recurring = leave_room_for_steps(sketch, tiling);
    const Access *lead = find_transposed(sketch, tiling);

    int per_step = stepped_elements(sketch, state_axes);
    double budget = stepped ? per_step * STEPPED_WARPS * WARP_SIZE
                            : (double)STREAMED_BYTES / held_element_bytes(sketch, element_bytes);
    IndexSet axes = analysis->used & ~program->tasks;
    /* An element takes more registers with loads of its own, or with much code around its vector.
     */
    budget /= gathers ? 4 : !axes && tests_vectors(sketch) && has_long_functions(sketch) ? 2 : 1;
    double per_warp = WARP_SIZE * (stepped ? per_step : 2.0 * VECTOR_BYTES / element_bytes);
    /* Or with a weight of 64 bits. More warps then share the bins. */
    bool weighs = weighs_keys(analysis);
    per_warp = weighs ? WARP_SIZE * WEIGHED_KEYS : per_warp;
    /* Or with a chain of loads, as in a binary search. */
    if (lookups > LONGEST_LOOKUP) {
        per_warp = WARP_SIZE;
        budget = fmin(budget, 2 * WARP_SIZE << MOST_WARP_BITS);
    }
    /* So does a term with an address of its own. */
    if (scatters_terms(sketch)) {
        int per_thread = scattered_terms_per_thread(sketch);
        per_warp = fmin(per_warp, WARP_SIZE * per_thread);
        budget = fmin(budget, WARP_SIZE * per_thread << MOST_WARP_BITS);
    }
    make_resident(&growth, state_axes);
    grow(&growth, recurring, FEWEST_STEPS, budget);
    int tasks_per_thread =
        (int)fmax(STEPPED_ELEMENTS / tile_elements(state_axes, tiling->sizes), 1);
    FOR_EACH_INDEX (task, stepped ? program->tasks : 0)
        tiling->runs[task] = least(tiling->runs[task], power_of_two_above(tasks_per_thread));
    /* Each end of a misaligned row leaves a sector half written, so such rows are cut seldom. */
    if (lead && lead->store && lead->misaligned) {
        grow(&growth, contiguous, 64 / element_bytes, budget);
        grow(&growth, INDEX_BIT(lead->contiguous), INT32_MAX, 1.75 * budget);
    }
    grow(&growth, contiguous, 128 / element_bytes, budget);
    /* Loads shared along two tasks, as in a product of matrices, save more than residence does. */
    if (__builtin_popcountll(reused) > 1 && !state_axes)
        grow(&growth, reused, REUSE, budget);
    make_resident(&growth, axes & contiguous);
    make_resident(&growth, axes);
    FOR_EACH_INDEX (task, sketch->spread)
        if (!sketch->options.tile[task].value)
            tiling->sizes[task] =
                greatest(spread_size(sketch, largest_tile(&growth, sketch->spread)), 1);
    /* The fewer the task tiles of a fold that may be split, the more parts each has to merge. The
     * narrower the links of a chain, the further each looks back at once. */
    int fold = first_fold(program);
    bool merges = fold >= 0 && fold_splits(&program->stages.items[fold]);
    for (int bytes = 256; bytes <= 512; bytes *= 2)
        grow(&growth,
             sketch->chained || (merges && task_tiles(&growth) < 2 * ENOUGH_TILES)
                 ? contiguous & axes
                 : contiguous,
             bytes / element_bytes, budget);
    grow(&growth, reused, REUSE, budget);
    /* Beside a row of state, a fold that stores has registers for one vector a thread if two CTAs
     * are to share an SM. */
    double round = stepped ? budget
                   : state_axes && !sketch->chained && stage_writes(&program->stages.items[fold])
                       ? budget / 4
                       : budget_for_rounds(&growth, budget);
    if (sketch->chained)
        round = fmin(round, (double)(LINK_WORDS * WARP_SIZE << MOST_WARP_BITS) /
                                words_per_link_element(sketch));
    if (weighs)
        round = per_warp * (2 << MOST_WARP_BITS);
    grow(&growth, contiguous & axes, INT32_MAX, round);
    grow(&growth, axes, INT32_MAX, round);
    budget = budget_for_parallelism(&growth, budget, budget / 4);
    grow(&growth, contiguous, INT32_MAX, budget);
    for (int pads = 0; pads < 2; pads++)
        for (IndexSet left = program->tasks; left; left &= ~INDEX_BIT(innermost(left)))
            grow(&growth, INDEX_BIT(innermost(left)),
                 pads ? INT32_MAX : longest_snug(sketch, innermost(left)), budget);

    FOR_EACH_INDEX (index, tiling->transposed)
        tiling->runs[index] = 0;
    keep_tasks_together(sketch, tiling, program->tasks & ~contiguous);
    double largest = largest_tile(&growth, 0);
    int most_bits = MOST_WARP_BITS + (largest > MOST_RESIDENT / 2.0 && element_bytes > 1);
    /* A CTA that ranks a long row by itself is bound by its instructions, of which a scan takes
     * fewer with longer runs. */
    bool ranks_alone = analysis->whole && !merges && largest >= MOST_RESIDENT / 2.0;
    most_bits = ranks_alone || weighs ? MOST_WARP_BITS + 1 : most_bits;
    /* A scan keeps all its elements at once, so a load at `t // n` must not lengthen its runs. */
    int run = greatest(VECTOR_BYTES / element_bytes, SECTOR_BYTES / 4);
    FOR_EACH_INDEX (axis, analysis->scanned & contiguous)
        tiling->runs[axis] = ranks_alone ? run : least(tiling->runs[axis], run);
    choose_warps(&growth, contiguous, per_warp, most_bits);
    if (ranks_alone && places_by_scans(sketch) > 1)
        shorten_scans(sketch, tiling, analysis->scanned & contiguous, run);
}
