/* The tiles of a reduction over a sliding window, as in a blur or a depthwise convolution. Each
 * thread takes whole windows of neighbouring tasks, and so reads what they share only once. A
 * search counts the instructions of each way to cut the tasks. */
#include "compiler/search/sketch.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_REUSE = 3,      /* windows that an element is in */
    LONGEST_WINDOW = 32,  /* of a tile, along one axis */
    MOST_TERMS = 128,     /* of a tile */
    MOST_SHAPED = 3,      /* tasks that the search cuts */
    MOST_RESULTS = 32,    /* of a thread */
    MOST_ELEMENTS = 144,  /* that a thread reads */
    MOST_PRODUCTS = 1600, /* of a thread, which are all unrolled */
    MOST_BOX_BYTES = 40960,
    THREAD_BITS = 7,
    SETUP_INSTRUCTIONS = 100,
    LOAD_INSTRUCTIONS = 8,     /* for a load from global memory, with its address and its bounds */
    SECTOR_INSTRUCTIONS = 200, /* of one thread, that the SM issues while it stores a sector */
};

/* A tile along a task has run * 2^bits * blocks of them. */
typedef struct {
    int run, bits, blocks;
} Share;

typedef struct {
    const Sketch *sketch;
    const Access *access;
    Tiling *tiling; /* has the sizes being tried */
    int tasks[MOST_SHAPED], count;
    Share shares[MOST_SHAPED], best[MOST_SHAPED];
    double best_cost;
} Search;

/* In how many tasks' windows an element is. */
static double window_reuse(const Sketch *sketch, const SlidingWindow *window) {
    double reuse = 1;
    FOR_EACH_INDEX (index, window->sliding) {
        IndexSet tasks = window->members[window->carriers[index]] & sketch->program->tasks;
        if (tasks & INDEX_BIT(index))
            reuse /= abs(window->steps[index]);
        else if (sketch->extents[index] <= points_along(sketch, tasks) ||
                 sketch->extents[index] <= LONGEST_WINDOW)
            reuse *= sketch->extents[index];
    }
    return reuse;
}

/* The thread bits that the shaped tasks leave go to the others, from the innermost. */
static int fill_threads(const Search *search, int bits) {
    const Sketch *sketch = search->sketch;
    int *sizes = search->tiling->sizes;
    IndexSet left = sketch->program->tasks & ~sketch->analysis.single;
    for (int i = 0; i < search->count; i++)
        left &= ~INDEX_BIT(search->tasks[i]);
    for (; left; left &= ~INDEX_BIT(innermost(left))) {
        int task = innermost(left);
        for (sizes[task] = 1; bits < THREAD_BITS && sizes[task] < sketch->extents[task]; bits++)
            sizes[task] *= 2;
    }
    return bits;
}

/* The sectors that the stores touch for each result, if the first lanes have this share. */
static double stored_sectors(const Sketch *sketch, int task, Share share) {
    double sectors = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (!access->store || access->contiguous != task)
            continue;
        int bytes = type_bytes(sketch->program->tensors.items[access->tensor].type);
        double row =
            fmin(share.run << least(share.bits, LANE_BITS), fmax(sketch->extents[task], 1));
        double touched = fmax(row * bytes / SECTOR_BYTES + access->misaligned, 1);
        sectors += touched * greatest(share.run / access->run, 1) / row;
    }
    return sectors;
}

/* Gives the tiling the search's shares, and returns the instructions of all warps. */
static double apply_shares(const Search *search) {
    const Sketch *sketch = search->sketch;
    const Access *access = search->access;
    const SlidingWindow *window = access->window;
    Tiling *tiling = search->tiling;
    int bits = 0, own[MAX_INDICES];
    double results = 1, elements = 1, box = 1, adjacent = 1, sectors = 0;
    FOR_EACH_INDEX (index, sketch->analysis.used)
        own[index] = tiling->unrolled & INDEX_BIT(index) ? tiling->sizes[index] : 1;
    for (int i = 0; i < search->count; i++) {
        Share share = search->shares[i];
        int task = search->tasks[i];
        tiling->sizes[task] = (share.run << share.bits) * share.blocks;
        tiling->runs[task] = own[task] = share.run;
        bits += share.bits;
        results *= share.run * share.blocks;
        elements *= share.blocks;
        if (task != tiling->lanes_along)
            continue;
        adjacent = share.run * abs(window->steps[task]);
        sectors = stored_sectors(sketch, task, share);
    }
    bits = greatest(fill_threads(search, bits), LANE_BITS);
    tiling->warp_bits = bits - LANE_BITS;
    elements *= window_elements(access, own);
    FOR_EACH_INDEX (carrier, access->free)
        box *= window_span(window, window->members[carrier], tiling->sizes);
    double terms = tile_elements(tiling->unrolled, tiling->sizes);
    double bytes = type_bytes(access->load->type);
    bool staged = has_halo(tiling, access);
    if (results > MOST_RESULTS || elements > MOST_ELEMENTS || results * terms > MOST_PRODUCTS ||
        (staged && box * bytes > MOST_BOX_BYTES))
        return INFINITY;
    /* A warp's read of a word from shared memory or L1 takes as long as four instructions. */
    double reading = (bytes < 4) + fmax(bytes, 4 / adjacent);
    reading += staged ? 0 : LOAD_INSTRUCTIONS / adjacent;
    double fetching = staged && access->misaligned ? LOAD_INSTRUCTIONS : 3 * bytes;
    /* Each row of a tile ends in sectors that it only partly needs. */
    double row_bytes = tiling->sizes[tiling->lanes_along] * bytes;
    fetching += 3 * bytes * SWIZZLE_LINE / row_bytes;
    double per_thread = (results + 2) * (terms + 3) + elements * reading + SETUP_INSTRUCTIONS;
    return (ldexp(per_thread, bits) + box * fetching) *
               tiles_along(sketch, tiling, sketch->program->tasks) +
           sectors * SECTOR_INSTRUCTIONS * points_along(sketch, sketch->program->tasks);
}

static void try_shares(Search *search, int place, int bits, int results) {
    if (place == search->count) {
        double cost = apply_shares(search);
        for (int i = 0; i < search->count && cost < search->best_cost; i++)
            search->best[i] = search->shares[i];
        search->best_cost = fmin(search->best_cost, cost);
        return;
    }
    /* Lanes that are more than a vector apart meet in the same banks. */
    int task = search->tasks[place], longest_run = 8;
    if (task == search->tiling->lanes_along)
        longest_run = greatest(VECTOR_BYTES / type_bytes(search->access->load->type) /
                                   abs(search->access->window->steps[task]),
                               1);
    Share *share = &search->shares[place];
    for (share->run = 1; share->run <= longest_run; share->run *= 2)
        for (share->blocks = 1; share->blocks <= 7; share->blocks += 2)
            for (share->bits = 0; bits + share->bits <= THREAD_BITS &&
                                  results * share->run * share->blocks <= MOST_RESULTS;
                 share->bits++)
                try_shares(search, place + 1, bits + share->bits,
                           results * share->run * share->blocks);
}

/* The first load that slides with much overlap, in a program that keeps no axis. */
static const Access *sliding_access(const Sketch *sketch) {
    const Analysis *analysis = &sketch->analysis;
    IndexSet axes = analysis->used & ~sketch->program->tasks;
    if (sketch->graph || sketch->program->states.count || first_fold(sketch->program) >= 0 ||
        (analysis->bounding & ~analysis->single))
        return NULL;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        if (value->bound && (!op_is_reduction(value->op) || (value->free & axes)))
            return NULL;
    }
    const Access *found = NULL;
    for (size_t i = analysis->accesses.count; i-- > 0;) {
        const Access *access = &analysis->accesses.items[i];
        if (access->store && access->store->axes)
            return NULL;
        if (access->window && access->major && access->contiguous >= 0 && !(axes & ~access->free) &&
            !(access->window->sliding & analysis->single) &&
            points_along(sketch, axes & ~access->window->sliding) <= LONGEST_WINDOW &&
            window_reuse(sketch, access->window) >= LEAST_REUSE)
            found = access;
    }
    return found;
}

static void size_axes(const Sketch *sketch, Tiling *tiling) {
    int room = MOST_TERMS;
    for (IndexSet left = tiling->unrolled; left; left &= ~INDEX_BIT(innermost(left))) {
        int axis = innermost(left), most = least(room, LONGEST_WINDOW);
        double extent = sketch->profile[axis].known ? fmax(sketch->extents[axis], 1) : 8;
        tiling->sizes[axis] = extent <= most ? (int)ceil(extent) : power_of_two_above(most + 1) / 2;
        tiling->runs[axis] = 0;
        room /= greatest(tiling->sizes[axis], 1);
    }
}

bool size_for_windows(const Sketch *sketch, Tiling *tiling) {
    const Access *access = sliding_access(sketch);
    if (!access)
        return false;
    const SlidingWindow *window = access->window;
    IndexSet tasks = sketch->program->tasks & ~sketch->analysis.single;
    IndexSet along = window->members[window->carriers[access->contiguous]] & tasks;
    IndexSet shaped = along | (window->sliding & tasks);
    bool pinned = sketch->options.warps.value;
    FOR_EACH_INDEX (index, sketch->analysis.used)
        pinned |= sketch->options.tile[index].value != 0;
    if (!along || pinned || __builtin_popcountll(shaped) > MOST_SHAPED)
        return false;

    Tiling trial = *tiling;
    trial.unrolled = sketch->analysis.used & ~sketch->program->tasks;
    trial.lanes_along = innermost(along);
    size_axes(sketch, &trial);
    Search search = {sketch, access, &trial, .best_cost = INFINITY};
    FOR_EACH_INDEX (task, shaped)
        search.tasks[search.count++] = task;
    try_shares(&search, 0, 0, 1);
    if (isinf(search.best_cost))
        return false;
    for (int i = 0; i < search.count; i++)
        search.shares[i] = search.best[i];
    apply_shares(&search);
    *tiling = trial;
    return true;
}
