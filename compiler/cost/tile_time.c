#include "compiler/cost/tile_time.h"

#include "compiler/cost/constants.h"
#include "ir/thread/target.h"

#include <math.h>

enum {
    MOST_STAGING_REGISTERS = 255,
    COPYING_REGISTERS = 16,  /* of warps that both copy and compute */
    STREAM_K_REGISTERS = 20, /* for a CTA's share of the chunks, and the merges that it owes */
    /* An item of a stage graph waits for the work counter, its rows, its inputs and its signal. */
    STAGE_GRAPH_ROUND_TRIPS = 4,
    QUEUED_ROUND_TRIPS = 3, /* what one load takes when the memory is just kept busy */
};

/* A maximum that still prefers a tiling with room to spare in the other units. */
static double soft_max(const double *terms, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += pow(terms[i], 6);
    return pow(sum, 1.0 / 6);
}

#define SOFT_MAX(...) soft_max((double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

/* The constant is for an SM that only loads. Products take half of its shared memory's bandwidth.
 */
static double sm_gb_per_s(const CostModel *model) {
    return model->sm_gb_per_s / 2;
}

/* Warps that share a scheduler hide each other's waits, unless they meet in every chunk. Warpgroups
 * tend to fall into step, which ping-pong scheduling prevents. */
static double compute_us(const TiledKernel *kernel, const Tiling *tiling, const Effort *effort) {
    double sharing = effort->exchanges > 0 ? 1 : fmax((1 << tiling->warp_bits) / 4.0, 1);
    double pipes = SOFT_MAX(effort->tensor, 0.8 * effort->shared);
    double cycles =
        fmax(fmax(pipes, effort->issue), (pipes + effort->issue) / sharing + effort->latency);
    if (tiling->waves == WAVES_INTER)
        cycles += kernel->model->barrier_cycles;
    else if (sharing > 1 && tiling->multiplier == MULTIPLY_GROUP)
        cycles += fmin(pipes, effort->issue) / 4;
    return cycles_us(kernel->model, cycles) +
           effort->round_trips * busy_round_trip_us(kernel->model);
}

static double ring_stages(const TiledKernel *kernel, const Efforts *efforts) {
    double room = kernel->shared_bytes - efforts->shared_bytes;
    return kernel->pinned_stages
               ? kernel->pinned_stages
               : fmax(fmin(floor(room * efforts->steps / efforts->chunk.buffered_bytes),
                           kernel->most_stages),
                      1);
}

static bool copies_through_registers(const Tiling *tiling) {
    return tiling->pipeline < PIPELINE_ASYNC;
}

/* A chunk's time on an SM that has the memory system to itself. For part of it, `exposed`, the SM
 * has no loads in flight. */
static double chunk_us(const TiledKernel *kernel, const Tiling *tiling, const Efforts *efforts,
                       double *exposed) {
    double bytes = efforts->chunk.buffered_bytes,
           compute = compute_us(kernel, tiling, &efforts->chunk);
    double fetch = efforts->steps * busy_round_trip_us(kernel->model) +
                   transfer_us(bytes, sm_gb_per_s(kernel->model));
    double barrier = cycles_us(kernel->model, kernel->model->barrier_cycles);
    /* The computing warps themselves work out an address for each vector. */
    double copying = cycles_us(kernel->model, bytes / VECTOR_BYTES / GROUP_SIZE * 6);
    *exposed = 0;
    if (bytes == 0)
        return compute;
    if (copies_through_registers(tiling)) {
        *exposed = busy_round_trip_us(kernel->model) / 2 + 2 * copying + barrier +
                   (tiling->pipeline == PIPELINE_DOUBLE ? 0 : barrier) +
                   (tiling->pipeline == PIPELINE_BASIC ? compute : 0);
        return *exposed + (tiling->pipeline == PIPELINE_BASIC ? fetch : fmax(fetch, compute));
    }
    compute += tiling->pipeline == PIPELINE_ASYNC    ? copying + barrier
               : tiling->pipeline == PIPELINE_TENSOR ? 3 * barrier
                                                     : barrier / 2;
    /* Without producers, a stage is filled again only when the next one is taken. */
    double stages =
        ring_stages(kernel, efforts) - (tiling->pipeline == PIPELINE_SPECIALIZED ? 0 : 0.5);
    return SOFT_MAX(compute, 0.8 * (fetch + 2 * compute) / stages);
}

/* The bytes of a chunk that a CTA of a pair asks for itself. */
static double own_bytes(const TiledKernel *kernel, const Tiling *tiling, double bytes) {
    for (size_t i = 0; i < kernel->analysis->accesses.count && tiling->paired_task >= 0; i++) {
        const Access *access = &kernel->analysis->accesses.items[i];
        if (access->load && access->load->transient && access->major && !access->container &&
            !(access->free & INDEX_BIT(tiling->paired_task)))
            bytes -= access_elements(access, tiling->sizes) * type_bytes(access->load->type) / 2;
    }
    return bytes;
}

typedef struct {
    const TiledKernel *kernel;
    const Efforts *efforts;
    const Estimate *estimate;
    double l2_bytes, memory_bytes, chunks, exposed_us;
} Tile;

/* With `active` SMs at work. Unless `bound` is NULL, it gets the name of the busiest unit. */
static double paced_chunk_us(const Tile *tile, double active, const char **bound) {
    const CostModel *model = tile->kernel->model;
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
    const CostModel *model = tile->kernel->model;
    const Effort *effort = &tile->efforts->item;
    return SOFT_MAX(tile->estimate->item_us,
                    transfer_us(effort->memory_bytes * active, model->memory_gb_per_s),
                    transfer_us(effort->bytes, sm_gb_per_s(model)));
}

static double whole_us(const Tile *tile, double active) {
    return tile->chunks * paced_chunk_us(tile, active, NULL) + paced_item_us(tile, active);
}

static double part_bytes_of(const TiledKernel *kernel, const Tiling *tiling, const Stage *fold) {
    double bytes = 0;
    for (int i = 0; i < fold->state_count; i++) {
        const State *state = &kernel->call.program->states.items[fold->first_state + i];
        bytes += tile_elements(state_indices(state), tiling->sizes) * type_bytes(state->type);
    }
    return bytes;
}

/* Every SM has an equal share, and at most two parts to write and to read. */
static double split_us(const Tile *tile, const Tiling *tiling, const Stage *fold, double tiles) {
    const TiledKernel *kernel = tile->kernel;
    double sms = kernel->sms;
    double parts = fmin(1 + tiles / sms, 2) * part_bytes_of(kernel, tiling, fold);
    double share = tiles * tile->chunks / sms;
    return fmax(ceil(share), share + 1 / tile->efforts->steps) * paced_chunk_us(tile, sms, NULL) +
           (tiles / sms) * paced_item_us(tile, sms) + 4 * busy_round_trip_us(kernel->model) +
           2 * transfer_us(parts, sm_gb_per_s(kernel->model) / 2);
}

/* The workload's longest range of the fold, over its mean. */
static double skew_of(const TiledKernel *kernel, const Stage *fold) {
    const IndexProfile *profile = fold ? &kernel->call.profile[fold->over] : NULL;
    return profile && profile->known && profile->mean > 0 ? (double)profile->longest / profile->mean
                                                          : 1;
}

/* Of one stage of a graph. The longest piece starts at any time, and ends alone. */
static double pieces_us(const Tile *tile, const Stage *fold, double pieces) {
    double sms = tile->kernel->sms, skew = skew_of(tile->kernel, fold);
    double even = (fmax(pieces / sms, 0.5) + 0.5) * whole_us(tile, fmin(pieces, sms));
    return fmax(even + (skew - 1) / 2 * whole_us(tile, 1), skew * whole_us(tile, 1));
}

static double workload_us(const Tile *tile, const Tiling *tiling, const Stage *fold) {
    const TiledKernel *kernel = tile->kernel;
    const Program *program = kernel->call.program;
    double sms = kernel->sms, tiles = kernel_tiles(kernel, program->tasks);
    if (tiling->paired_task >= 0) {
        double along = kernel_tiles(kernel, INDEX_BIT(tiling->paired_task));
        tiles *= 2 * ceil(along / 2) / along;
    }
    if (kernel->in_stage_graph)
        return pieces_us(tile, fold, tiles);
    if (bounds_indices(program, program->tasks) && !kernel->splits_ragged_folds)
        return (fmax(tiles / sms, 0.5) + 0.5) * whole_us(tile, fmin(tiles, sms));
    double rounds = floor(tiles / sms), rest = tiles - rounds * sms;
    double whole = rounds * whole_us(tile, sms) + (rest > 0 ? whole_us(tile, rest) : 0);
    if (tiling->paired_task >= 0)
        return 1.08 * whole + busy_round_trip_us(kernel->model);
    if (!fold || !fold->mergeable)
        return whole;
    double split = split_us(tile, tiling, fold, tiles);
    return kernel->splits_ragged_folds ? split : fmin(split, whole);
}

/* Loads beyond those that keep the memory busy only queue up. That delays every other access, and
 * serves some SMs at the cost of others, which then finish late. */
static double chunks_in_flight(const Tile *tile) {
    const TiledKernel *kernel = tile->kernel;
    double sms = kernel->sms;
    double memory_us =
        transfer_us(tile->efforts->chunk.memory_bytes * sms, kernel->model->memory_gb_per_s);
    if (memory_us < 0.8 * paced_chunk_us(tile, sms, NULL))
        return 0;
    return QUEUED_ROUND_TRIPS * busy_round_trip_us(kernel->model) / memory_us / kernel->ctas_per_sm;
}

TileTime time_tiles(const TiledKernel *kernel, const Efforts *efforts) {
    const Tiling *tiling = kernel->tiling;
    TileTime time;
    int number = first_fold(kernel->call.program);
    const Stage *fold = number < 0 ? NULL : &kernel->call.program->stages.items[number];
    const Effort *chunk = &efforts->chunk;
    /* Only producer warps load for an item before the last one is done. */
    bool starts_cold = chunk->buffered_bytes > 0 && tiling->pipeline != PIPELINE_SPECIALIZED;
    double exposed_us;
    Tiling in_step = *tiling;
    in_step.waves = WAVES_INTRA;
    time.estimate = (Estimate){
        .chunk_us = chunk_us(kernel, tiling, efforts, &exposed_us),
        .chunk_bytes = chunk->bytes,
        .memory_share = chunk->bytes > 0 ? fmin(chunk->memory_bytes / chunk->bytes, 1) : 1,
        .item_us = compute_us(kernel, &in_step, &efforts->item) +
                   (kernel->in_stage_graph ? STAGE_GRAPH_ROUND_TRIPS
                    : starts_cold          ? 2
                                           : 0.5) *
                       busy_round_trip_us(kernel->model),
        .item_bytes = efforts->item.bytes};
    bool through_registers = copies_through_registers(tiling);
    time.registers =
        efforts->registers +
        (through_registers
             ? (int)fmin(chunk->buffered_bytes / 4 / tiling_threads(tiling), MOST_STAGING_REGISTERS)
             : 0) +
        (starts_cold ? COPYING_REGISTERS : 0) +
        (kernel->splits_ragged_folds ? STREAM_K_REGISTERS : 0);
    /* Tiles of ragged ranges that share a load drift apart, and some then miss it in L2. */
    double missed = kernel->splits_ragged_folds ? 0.15 : 0;
    Tile tile = {kernel,
                 efforts,
                 &time.estimate,
                 own_bytes(kernel, tiling, chunk->bytes),
                 chunk->memory_bytes + missed * (chunk->bytes - chunk->memory_bytes),
                 fold ? kernel_tiles(kernel, fold_chunks(fold)) : 0,
                 exposed_us};
    time.paced_us = paced_chunk_us(&tile, kernel->sms, &time.bound);
    time.chunks_in_flight = chunks_in_flight(&tile);
    if (!fold)
        time.bound = tiling->on_tensor_cores ? "the latency of loads" : "memory bandwidth";
    time.workload_us = kernel->model->launch_us + workload_us(&tile, tiling, fold);
    return time;
}

bool one_warp_can_issue(const CostModel *model, double copies, double paced_us) {
    return cycles_us(model, copies * model->tma_issue_cycles) <= paced_us / 2;
}
