/* From the efforts of one task tile to the time of the workload. */
#include "compiler/search/sketch.h"

#include <math.h>

enum {
    MOST_REGISTERS = 255,
    COPYING_REGISTERS = 16, /* of warps that also copy */
    SHARE_REGISTERS = 20,   /* for a CTA's share of the line, and the merges that it owes */
    BARRIER_CYCLES = 40,
    PIECE_ROUND_TRIPS = 4, /* of a stage graph: for its ticket, its rows, its wait and its signal */
    LOADED_ROUND_TRIPS = 3, /* what one takes when the memory is just kept busy */
    TELLING_US = 50,        /* a workload this long shows what a tile can sustain */
};

int register_limit(const Sketch *sketch, const Tiling *tiling) {
    int ctas = greatest(sketch->options.ctas_per_sm.value, 1), threads = tiling_threads(tiling);
    if (tiling->pipeline == PIPELINE_SPECIALIZED && can_trade_registers(sketch, tiling))
        return CONSUMER_REGISTERS;
    /* Each scheduler has a quarter of the registers, and one of them has the producer's warp. */
    threads += tiling->pipeline == PIPELINE_SPECIALIZED ? GROUP_SIZE : 0;
    return least(REGISTERS_PER_SM / ctas / threads / 8 * 8, MOST_REGISTERS);
}

/* A maximum that still prefers a tiling with room to spare in the other units. */
static double soft_max(const double *terms, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow(terms[i], 6);
    return pow(sum, 1.0 / 6);
}

#define SOFT_MAX(...) soft_max((double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static double microseconds(const Sketch *sketch, double cycles) {
    return cycles / sketch->model->clock_ghz / 1e3;
}

/* The model's figure is for an idle memory. */
static double round_trip_us(const Sketch *sketch) {
    return 2 * sketch->model->round_trip_us;
}

/* The model's is for an SM that only reads, and the products take their share of its shared memory.
 */
static double sm_gb_per_s(const CostModel *model) {
    return model->sm_gb_per_s / 2;
}

static double transfer_us(double bytes, double gb_per_s) {
    return bytes / gb_per_s / 1e3;
}

/* Warps that share a scheduler hide each other's waits, unless they meet in every chunk. Warpgroups
 * tend to fall into step, which taking turns prevents. */
static double compute_us(const Sketch *sketch, const Tiling *tiling, const Effort *effort) {
    double sharing = effort->exchanges > 0 ? 1 : fmax((1 << tiling->warp_bits) / 4.0, 1);
    double pipes = SOFT_MAX(effort->tensor, 0.8 * effort->shared);
    double cycles =
        fmax(fmax(pipes, effort->issue), (pipes + effort->issue) / sharing + effort->latency);
    if (tiling->waves == WAVES_INTER)
        cycles += BARRIER_CYCLES;
    else if (sharing > 1 && tiling->multiplier == MULTIPLY_GROUP)
        cycles += fmin(pipes, effort->issue) / 4;
    return microseconds(sketch, cycles) + effort->round_trips * round_trip_us(sketch);
}

static double ring_stages(const Sketch *sketch, const Efforts *efforts) {
    double room = shared_bytes_per_cta(sketch) - efforts->shared_bytes;
    return sketch->options.stages.value
               ? sketch->options.stages.value
               : fmax(fmin(floor(room * efforts->steps / efforts->chunk.buffered_bytes),
                           MOST_STAGES),
                      1);
}

/* A chunk's time on an SM that has the memory system to itself. For part of it, `exposed`, the SM
 * has no loads in flight. */
static double chunk_us(const Sketch *sketch, const Tiling *tiling, const Efforts *efforts,
                       double *exposed) {
    double bytes = efforts->chunk.buffered_bytes,
           compute = compute_us(sketch, tiling, &efforts->chunk);
    double fetch =
        efforts->steps * round_trip_us(sketch) + transfer_us(bytes, sm_gb_per_s(sketch->model));
    double barrier = microseconds(sketch, BARRIER_CYCLES);
    /* The computing warps themselves work out an address for each vector. */
    double copying = microseconds(sketch, bytes / VECTOR_BYTES / GROUP_SIZE * 6);
    *exposed = 0;
    if (bytes == 0)
        return compute;
    if (pipeline_own_stages(tiling->pipeline)) {
        *exposed = round_trip_us(sketch) / 2 + 2 * copying + barrier +
                   (tiling->pipeline == PIPELINE_DOUBLE ? 0 : barrier) +
                   (tiling->pipeline == PIPELINE_BASIC ? compute : 0);
        return *exposed + (tiling->pipeline == PIPELINE_BASIC ? fetch : fmax(fetch, compute));
    }
    compute += tiling->pipeline == PIPELINE_ASYNC    ? copying + barrier
               : tiling->pipeline == PIPELINE_TENSOR ? 3 * barrier
                                                     : barrier / 2;
    /* Without producers, a stage is filled again only when the next one is taken. */
    double stages =
        ring_stages(sketch, efforts) - (tiling->pipeline == PIPELINE_SPECIALIZED ? 0 : 0.5);
    return SOFT_MAX(compute, 0.8 * (fetch + 2 * compute) / stages);
}

/* The bytes of a chunk that a CTA of a pair asks for itself. */
static double own_bytes(const Sketch *sketch, const Tiling *tiling, double bytes) {
    for (size_t i = 0; i < sketch->analysis.accesses.count && tiling->paired_task >= 0; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->load && access->load->transient && access->major && !access->container &&
            !(access->free & INDEX_BIT(tiling->paired_task)))
            bytes -= access_elements(access, tiling->sizes) * type_bytes(access->load->type) / 2;
    }
    return bytes;
}

typedef struct {
    const Sketch *sketch;
    const Efforts *efforts;
    const Estimate *estimate;
    double l2_bytes, memory_bytes, chunks, exposed_us;
} Tile;

/* With `active` SMs at work. Unless `bound` is NULL, it gets the name of the busiest unit. */
static double paced_chunk_us(const Tile *tile, double active, const char **bound) {
    const CostModel *model = tile->sketch->model;
    const Effort *effort = &tile->efforts->chunk;
    const double terms[] = {tile->estimate->chunk_us - tile->exposed_us,
                            transfer_us(tile->memory_bytes * active, model->memory_gb_per_s),
                            0.7 * transfer_us(tile->l2_bytes * active, model->l2_gb_per_s),
                            transfer_us(fmax(effort->bytes, effort->requests * SWIZZLE_LINE * 0.75),
                                        sm_gb_per_s(model))};
    const char *names[] = {effort->tensor > fmax(effort->shared, effort->issue) ? "tensor cores"
                           : effort->shared > effort->issue                     ? "shared memory"
                                                            : "instruction issue",
                           "memory bandwidth", "L2 bandwidth", "each SM's bandwidth"};
    size_t busiest = 0;
    for (size_t i = 1; i < COUNT_OF(terms); i++)
        busiest = terms[i] > terms[busiest] ? i : busiest;
    if (bound)
        *bound = names[busiest];
    return soft_max(terms, COUNT_OF(terms)) + tile->exposed_us;
}

static double paced_item_us(const Tile *tile, double active) {
    const CostModel *model = tile->sketch->model;
    const Effort *effort = &tile->efforts->item;
    return SOFT_MAX(tile->estimate->item_us,
                    transfer_us(effort->memory_bytes * active, model->memory_gb_per_s),
                    transfer_us(effort->bytes, sm_gb_per_s(model)));
}

static double whole_us(const Tile *tile, double active) {
    return tile->chunks * paced_chunk_us(tile, active, NULL) + paced_item_us(tile, active);
}

static double part_bytes_of(const Sketch *sketch, const Tiling *tiling, const Stage *fold) {
    double bytes = 0;
    for (int i = 0; i < fold->state_count; i++) {
        const State *state = &sketch->program->states.items[fold->first_state + i];
        bytes += tile_elements(state_indices(state), tiling->sizes) * type_bytes(state->type);
    }
    return bytes;
}

/* Every SM has an equal share, and at most two parts to write and to read. */
static double split_us(const Tile *tile, const Tiling *tiling, const Stage *fold, double tiles) {
    const Sketch *sketch = tile->sketch;
    double sms = sketch->target->typical_sms;
    double parts = fmin(1 + tiles / sms, 2) * part_bytes_of(sketch, tiling, fold);
    double share = tiles * tile->chunks / sms;
    return fmax(ceil(share), share + 1 / tile->efforts->steps) * paced_chunk_us(tile, sms, NULL) +
           (tiles / sms) * paced_item_us(tile, sms) + 4 * round_trip_us(sketch) +
           2 * transfer_us(parts, sm_gb_per_s(sketch->model) / 2);
}

static bool is_cut_unevenly(const Sketch *sketch, const Stage *fold) {
    return fold && fold->mergeable && !sketch->graph &&
           (!bounds_indices(sketch->program, sketch->program->tasks) ||
            cuts_ragged_tasks(sketch)) &&
           bounds_indices(sketch->program, fold_chunks(fold));
}

/* The workload's longest range of the fold, over its mean. */
static double skew_of(const Sketch *sketch, const Stage *fold) {
    const IndexProfile *profile = fold ? &sketch->profile[fold->over] : NULL;
    return profile && profile->known && profile->mean > 0 ? (double)profile->longest / profile->mean
                                                          : 1;
}

/* Of one stage of a graph. The longest piece starts at any time, and ends alone. */
static double pieces_us(const Tile *tile, const Stage *fold, double pieces) {
    double sms = tile->sketch->target->typical_sms, skew = skew_of(tile->sketch, fold);
    double even = (fmax(pieces / sms, 0.5) + 0.5) * whole_us(tile, fmin(pieces, sms));
    return fmax(even + (skew - 1) / 2 * whole_us(tile, 1), skew * whole_us(tile, 1));
}

static double workload_us(const Tile *tile, const Tiling *tiling, const Stage *fold) {
    const Sketch *sketch = tile->sketch;
    const Program *program = sketch->program;
    double sms = sketch->target->typical_sms, tiles = tiles_along(sketch, tiling, program->tasks);
    if (tiling->paired_task >= 0) {
        double along = tiles_along(sketch, tiling, INDEX_BIT(tiling->paired_task));
        tiles *= 2 * ceil(along / 2) / along;
    }
    if (sketch->graph)
        return pieces_us(tile, fold, tiles);
    if (bounds_indices(program, program->tasks) && !is_cut_unevenly(sketch, fold))
        return (fmax(tiles / sms, 0.5) + 0.5) * whole_us(tile, fmin(tiles, sms));
    double rounds = floor(tiles / sms), rest = tiles - rounds * sms;
    double whole = rounds * whole_us(tile, sms) + (rest > 0 ? whole_us(tile, rest) : 0);
    if (tiling->paired_task >= 0)
        return 1.08 * whole + round_trip_us(sketch);
    if (!fold || !fold->mergeable)
        return whole;
    double split = split_us(tile, tiling, fold, tiles);
    return is_cut_unevenly(sketch, fold) ? split : fmin(split, whole);
}

/* Loads beyond those that keep the memory busy only queue up. That delays every other access, and
 * serves some SMs at the cost of others, which then finish late. */
static double chunks_in_flight(const Tile *tile) {
    const Sketch *sketch = tile->sketch;
    double sms = sketch->target->typical_sms;
    double memory_us =
        transfer_us(tile->efforts->chunk.memory_bytes * sms, sketch->model->memory_gb_per_s);
    if (memory_us < 0.8 * paced_chunk_us(tile, sms, NULL))
        return 0;
    return LOADED_ROUND_TRIPS * round_trip_us(sketch) / memory_us /
           greatest(sketch->options.ctas_per_sm.value, 1);
}

double time_tiling(const Sketch *sketch, Tiling *tiling, const Efforts *efforts) {
    int number = first_fold(sketch->program);
    const Stage *fold = number < 0 ? NULL : &sketch->program->stages.items[number];
    const Effort *chunk = &efforts->chunk;
    /* Only producer warps load for an item before the last one is done. */
    bool starts_cold = chunk->buffered_bytes > 0 && tiling->pipeline != PIPELINE_SPECIALIZED;
    double exposed_us;
    Tiling in_step = *tiling;
    in_step.waves = WAVES_INTRA;
    tiling->estimate = (Estimate){
        .chunk_us = chunk_us(sketch, tiling, efforts, &exposed_us),
        .chunk_bytes = chunk->bytes,
        .memory_share = chunk->bytes > 0 ? fmin(chunk->memory_bytes / chunk->bytes, 1) : 1,
        .item_us = compute_us(sketch, &in_step, &efforts->item) + (sketch->graph ? PIECE_ROUND_TRIPS
                                                                   : starts_cold ? 2
                                                                                 : 0.5) *
                                                                      round_trip_us(sketch),
        .item_bytes = efforts->item.bytes};
    bool through_registers = pipeline_own_stages(tiling->pipeline);
    tiling->registers =
        efforts->registers +
        (through_registers
             ? (int)fmin(chunk->buffered_bytes / 4 / tiling_threads(tiling), MOST_REGISTERS)
             : 0) +
        (starts_cold ? COPYING_REGISTERS : 0) +
        (is_cut_unevenly(sketch, fold) ? SHARE_REGISTERS : 0);
    /* Tiles of ragged ranges that share a load drift apart, and some then miss it in L2. */
    double missed = is_cut_unevenly(sketch, fold) ? 0.15 : 0;
    Tile tile = {sketch,
                 efforts,
                 &tiling->estimate,
                 own_bytes(sketch, tiling, chunk->bytes),
                 chunk->memory_bytes + missed * (chunk->bytes - chunk->memory_bytes),
                 fold ? tiles_along(sketch, tiling, fold_chunks(fold)) : 0,
                 exposed_us};
    tiling->paced_us = paced_chunk_us(&tile, sketch->target->typical_sms, &tiling->bound);
    tiling->chunks_in_flight = chunks_in_flight(&tile);
    if (!fold)
        tiling->bound = tiling->on_tensor_cores ? "the latency of loads" : "memory bandwidth";
    return tiling->workload_us = sketch->model->launch_us + workload_us(&tile, tiling, fold);
}

static double ideal_us(const Sketch *sketch) {
    double bytes = 0, products = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++)
        if (!sketch->analysis.accesses.items[i].container)
            bytes += access_footprint(sketch, &sketch->analysis.accesses.items[i]);
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        double points = contraction_match(&(Contraction){0}, sketch->program, value);
        FOR_EACH_INDEX (index, value->free | value->bound)
            points *= sketch->extents[index];
        products += points;
    }
    return fmax(transfer_us(bytes, sketch->model->memory_gb_per_s),
                microseconds(sketch, products / sketch->model->group_products /
                                         sketch->target->typical_sms));
}

static void enlarge_until(Sketch *sketch, IndexSet indices, double us) {
    for (int round = 0; round < 16 && indices && ideal_us(sketch) < us; round++)
        FOR_EACH_INDEX (index, indices) {
            sketch->extents[index] = 2 * fmax(sketch->extents[index], 1);
            sketch->enlarged = true;
        }
}

/* For a workload that is declared to be only an example: a call that takes hardly more than its
 * launch is scaled up, and so is a batch whose ranges are loaded. An extent far below the others is
 * taken to be meant. */
void enlarge_workload(Sketch *sketch) {
    const Program *program = sketch->program;
    const Traits *traits = sketch->analysis.traits;
    IndexSet open = 0, ragged = 0, loaded = 0;
    double longest = 0;
    const Pin *exact = &sketch->options.exact_workload;
    if (!exact->setting || exact->value)
        return;
    FOR_EACH_INDEX (index, sketch->analysis.used) {
        open |= index_fixed_extent(program, index) < 0 ? INDEX_BIT(index) : 0;
        ragged |= bounds_indices(program, INDEX_BIT(index)) ? INDEX_BIT(index) : 0;
        const Index *range = &program->indices.items[index];
        loaded |=
            traits[range->low->id].loads || traits[range->high->id].loads ? INDEX_BIT(index) : 0;
        longest = fmax(longest, open & INDEX_BIT(index) ? sketch->extents[index] : 0);
    }
    IndexSet batch = open & ~ragged & bounds_indices(program, loaded);
    FOR_EACH_INDEX (index, open & ~ragged)
        if (16 * sketch->extents[index] < longest)
            open &= ~INDEX_BIT(index);
    if (ideal_us(sketch) < 2 * sketch->model->launch_us)
        enlarge_until(sketch, open, 4 * TELLING_US);
    enlarge_until(sketch, batch, TELLING_US);
}

void take_workload(Sketch *sketch, const Sketch *tiled) {
    sketch->enlarged = tiled->enlarged;
    for (int index = 0; index < (int)tiled->program->indices.count; index++) {
        const Index *range = &tiled->program->indices.items[index];
        int own = index < (int)sketch->program->indices.count ? index : range->axis;
        sketch->extents[own] = fmax(sketch->extents[own], tiled->extents[index]);
    }
}
