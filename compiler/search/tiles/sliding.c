/* The tiles of a program that reads sliding windows, as a stencil or a depthwise convolution does.
 * Each thread takes whole windows of neighbouring tasks, and so reads what they share only once. A
 * search counts the instructions of each way to cut the tasks. */
#include "compiler/search/sketch.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEAST_REUSE = 3, /* windows that an element is in */
    SHORT_WINDOW = 3,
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

/* The read that the tiles are cut for: of a tensor, or of a halo. */
typedef struct {
    const Value *value;
    const SlidingWindow *window;
    IndexSet along; /* the indices that move through neighbouring elements */
    int count;      /* of the reads that share the window */
} Lead;

typedef struct {
    const Sketch *sketch;
    Lead lead;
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

/* The instructions that bring a box of a tensor to the SM. Each row of a tile ends in sectors that
 * it only partly needs. */
static double fetching(const Tiling *tiling, const Value *load, double box, bool by_elements) {
    double bytes = type_bytes(load->type), row_bytes = tiling->sizes[tiling->lanes_along] * bytes;
    return box *
           ((by_elements ? LOAD_INSTRUCTIONS : 3 * bytes) + 3 * bytes * SWIZZLE_LINE / row_bytes);
}

/* The arithmetic and the reads for each element of a halo's source. */
static double source_instructions(const Search *search, const Halo *halo) {
    const Sketch *sketch = search->sketch;
    double instructions = 0;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *part = sketch->analysis.live.items[i];
        if (halo_over(sketch, part->free) == halo && type_is_float(part->type))
            instructions += tile_elements(part->free & ~halo->source->free, search->tiling->sizes);
    }
    return instructions;
}

/* The instructions that fill all halos of a tile; infinite if those are too large. */
static double fill_halos(const Search *search) {
    const Analysis *analysis = &search->sketch->analysis;
    Tiling *tiling = search->tiling;
    double instructions = 0, bytes = 0;
    size_halos(search->sketch, tiling);
    for (size_t i = 0; i < analysis->halos.count; i++) {
        const Halo *halo = analysis->halos.items[i];
        const Value *source = halo->source;
        double box = tile_elements(source->free, tiling->sizes);
        Layout layout = halo_layout(search->sketch, tiling, halo);
        double own = fragment_make(&layout, source->free, tiling->sizes).count;
        double computing = source->op == OP_LOAD ? 0 : own * source_instructions(search, halo);
        bytes += box * type_bytes(source->type);
        if (bytes > MOST_BOX_BYTES || computing > 2 * MOST_PRODUCTS)
            return INFINITY;
        instructions +=
            computing * tiling_threads(tiling) +
            fetching(tiling, source, own * tiling_threads(tiling),
                     source->op == OP_LOAD && access_of_load(analysis, source)->misaligned);
    }
    return instructions;
}

/* Gives the tiling the search's shares, and returns the instructions of all warps. */
static double apply_shares(const Search *search) {
    const Sketch *sketch = search->sketch;
    const Value *read = search->lead.value;
    const SlidingWindow *window = search->lead.window;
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
    elements *= window_elements(window, read->free, own);
    double terms = tile_elements(tiling->unrolled & read->free, tiling->sizes) * search->lead.count;
    if (results > MOST_RESULTS || elements > MOST_ELEMENTS || results * terms > MOST_PRODUCTS)
        return INFINITY;
    /* A warp's read of a word from shared memory or L1 takes as long as four instructions. */
    double bytes = type_bytes(read->type), reading = (bytes < 4) + fmax(bytes, 4 / adjacent);
    double filling = fill_halos(search);
    if (read->op == OP_LOAD) {
        FOR_EACH_INDEX (carrier, read->free)
            box *= window_span(window, window->members[carrier], tiling->sizes);
        reading += LOAD_INSTRUCTIONS / adjacent;
        filling += fetching(tiling, read, box, false);
    }
    /* A CTA waits for its halos, which a CTA of few warps fills slowly. */
    filling *= sketch->analysis.halos.count ? 1 << (THREAD_BITS - bits) : 1;
    double per_thread = (results + 2) * (terms + 3) + elements * reading + SETUP_INSTRUCTIONS;
    return (ldexp(per_thread, bits) + filling) *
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
        longest_run = greatest(VECTOR_BYTES / type_bytes(search->lead.value->type) /
                                   abs(search->lead.window->steps[task]),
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

/* Whether all its axes are reduced away within each task. */
static bool keeps_no_axis(const Sketch *sketch, IndexSet axes) {
    const Analysis *analysis = &sketch->analysis;
    if (sketch->graph || sketch->program->states.count || first_fold(sketch->program) >= 0 ||
        (analysis->bounding & ~analysis->single))
        return false;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        if (value->bound && !analysis->traits[value->id].halo &&
            (!op_is_reduction(value->op) || (value->free & axes)))
            return false;
    }
    for (size_t i = 0; i < analysis->stores.count; i++)
        if (analysis->stores.items[i]->store->axes)
            return false;
    return true;
}

/* The first halo that the tasks read, or else the first load that slides with much overlap. */
static Lead find_lead(const Sketch *sketch, IndexSet axes) {
    const Analysis *analysis = &sketch->analysis;
    for (size_t i = 0; i < analysis->halos.count; i++) {
        const Halo *halo = analysis->halos.items[i];
        const Value *read = halo->reads.items[0];
        if (!(read->free & analysis->halo_axes) && !(halo->window.sliding & analysis->single))
            return (Lead){read, &halo->window, halo->along, (int)halo->reads.count};
    }
    for (size_t i = 0; i < analysis->accesses.count && !analysis->halos.count; i++) {
        const Access *access = &analysis->accesses.items[i];
        const SlidingWindow *window = access->window;
        if (window && access->major && access->contiguous >= 0 && !(axes & ~access->free) &&
            !(window->sliding & analysis->single) &&
            points_along(sketch, axes & ~window->sliding) <= LONGEST_WINDOW &&
            window_reuse(sketch, window) >= LEAST_REUSE)
            return (Lead){access->load, window,
                          window->members[window->carriers[access->contiguous]], 1};
    }
    return (Lead){0};
}

/* The axes that one value has share the room for its terms. */
static void size_axes(const Sketch *sketch, Tiling *tiling) {
    FOR_EACH_INDEX (axis, tiling->unrolled) {
        tiling->sizes[axis] = LONGEST_WINDOW;
        tiling->runs[axis] = 0;
    }
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        int room = MOST_TERMS;
        const Value *value = sketch->analysis.live.items[i];
        for (IndexSet left = (value->free | value->bound) & tiling->unrolled; left;
             left &= ~INDEX_BIT(innermost(left))) {
            int axis = innermost(left), most = least(room, tiling->sizes[axis]);
            double extent = sketch->profile[axis].known ? fmax(sketch->extents[axis], 1) : 8;
            tiling->sizes[axis] =
                extent <= most ? (int)ceil(extent) : power_of_two_above(most + 1) / 2;
            room /= greatest(tiling->sizes[axis], 1);
        }
    }
}

bool gains_from_halo(const Sketch *sketch, const Access *access) {
    const Tiling *tiling = &sketch->tiling;
    const SlidingWindow *window = access->window;
    if (!window || !access->major || access->contiguous < 0 || !tiling->unrolled ||
        tiling->blocked || tile_elements(window->sliding, tiling->sizes) == 1)
        return false;
    /* Aligned vectors are as quick from L1 with an element or so beside each, and quicker where a
     * second buffer would cost the SM some of its CTAs. */
    IndexSet along = window->members[window->carriers[access->contiguous]] & tiling->unrolled;
    return access->misaligned || access->unproved ||
           (window_span(window, along, tiling->sizes) > SHORT_WINDOW &&
            !(access->free & sketch->analysis.halo_axes));
}

bool size_for_windows(const Sketch *sketch, Tiling *tiling) {
    IndexSet axes = sketch->analysis.used & ~sketch->program->tasks & ~sketch->analysis.halo_axes;
    Lead lead = keeps_no_axis(sketch, axes) ? find_lead(sketch, axes) : (Lead){0};
    if (!lead.value)
        return false;
    IndexSet tasks = sketch->program->tasks & ~sketch->analysis.single;
    IndexSet along = lead.along & tasks, shaped = along | (lead.window->sliding & tasks);
    bool pinned = sketch->options.warps.value;
    FOR_EACH_INDEX (index, sketch->analysis.used)
        pinned |= sketch->options.tile[index].value != 0;
    if (!along || pinned || __builtin_popcountll(shaped) > MOST_SHAPED)
        return false;

    Tiling trial = *tiling;
    trial.unrolled = axes;
    trial.lanes_along = innermost(along);
    size_axes(sketch, &trial);
    Search search = {sketch, lead, &trial, .best_cost = INFINITY};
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
