#include "compiler/cost/tile_time.h"

#include "compiler/cost/constants.h"
#include "compiler/cost/prices.h"
#include "ir/thread/target.h"

#include <math.h>

enum {
    MOST_STAGING_REGISTERS = 255,
    COPYING_REGISTERS = 16,  /* of warps that both copy and compute */
    STREAM_K_REGISTERS = 20, /* for a CTA's share of the chunks, and the merges that it owes */
    /* An item of a stage graph waits for the work counter, its rows, its inputs and its signal. */
    STAGE_GRAPH_ROUND_TRIPS = 4,
    QUEUED_ROUND_TRIPS = 3, /* what one load takes when the memory is just kept busy */
    SHORT_SHARE = 8,        /* chunks; with more, rounding them up idles few SMs */
    /* A warp that goes from products to other work and back waits for the tensor cores to fill and
     * to drain, for two stages, and for a row's shuffles. Together, as for so many products. */
    ALTERNATION_LATENCIES = 6,
};

/* The 6-norm: a maximum that still prefers a tiling with room to spare in the other units. */
static double soft_max(const double *terms, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        double cube = terms[i] * terms[i] * terms[i];
        sum += cube * cube;
    }
    return sqrt(cbrt(sum));
}

#define SOFT_MAX(...) soft_max((double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

/* The constant is for an SM that only loads. Products take half of its shared memory's bandwidth.
 */
static double sm_gb_per_s(const CostModel *model) {
    return model->sm_gb_per_s / 2;
}

/* A read at a shift has another swizzle, so its address is no constant offset from the last. */
static double shifted_read_factor(const TiledKernel *kernel) {
    for (size_t i = 0; i < kernel->analysis->accesses.count; i++) {
        const Value *load = kernel->analysis->accesses.items[i].load;
        if (load && kernel->values[load->id].shifts)
            return 1.2;
    }
    return 1;
}

/* Warps that share a scheduler hide each other's waits, unless they meet at a barrier in every
 * chunk. Warpgroups tend to fall into step, which ping-pong scheduling (WAVES_INTER) prevents. */
static double compute_us(const TiledKernel *kernel, Waves waves, const Effort *effort) {
    const Tiling *tiling = kernel->tiling;
    double sharing = effort->exchanges > 0 ? 1 : fmax((1 << tiling->warp_bits) / 4.0, 1);
    double pipes = SOFT_MAX(effort->tensor, 0.8 * effort->shared);
    pipes *= shifted_read_factor(kernel);
    double cycles =
        fmax(fmax(pipes, effort->issue), (pipes + effort->issue) / sharing + effort->latency);
    if (waves == WAVES_INTER)
        cycles += kernel->model->barrier_cycles;
    else if (sharing > 1 && atom_info(tiling->atom)->asynchronous)
        cycles += fmin(pipes, effort->issue) / 4;
    return cycles_us(kernel->model, cycles) +
           effort->round_trips * busy_round_trip_us(kernel->model);
}

static double ring_stages(const TiledKernel *kernel, const Efforts *efforts) {
    double room = kernel->shared_bytes - efforts->shared_bytes;
    return kernel->pinned_stages
               ? kernel->pinned_stages
               : fmax(fmin(floor(room / efforts->stage_bytes), kernel->most_stages), 1);
}

static bool copies_through_registers(const Tiling *tiling) {
    return tiling->pipeline < PIPELINE_ASYNC;
}

/* A chunk's time if only latencies and the SM's own units limit it. For part of that, `exposed`,
 * the SM has no loads in flight. */
static double pipelined_chunk_us(const TiledKernel *kernel, const Efforts *efforts,
                                 double *exposed) {
    const Tiling *tiling = kernel->tiling;
    double bytes = efforts->chunk.buffered_bytes,
           compute = compute_us(kernel, tiling->waves, &efforts->chunk);
    if (efforts->alternates)
        compute += cycles_us(kernel->model, ALTERNATION_LATENCIES * kernel->model->product_cycles);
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
    double held = (efforts->defers ? 1 : 2) * compute;
    return SOFT_MAX(compute, 0.8 * (fetch + held) / stages);
}

static bool pairs_ragged_tiles(const TiledKernel *kernel) {
    int task = kernel->tiling->paired_task;
    return task >= 0 && bounds_indices(kernel->call.program, INDEX_BIT(task));
}

/* Of a chunk's bytes, those that a CTA asks L2 for. With multicast, its partner fetches half of the
 * loads that they share. */
static double requested_bytes(const TiledKernel *kernel, double bytes) {
    const Tiling *tiling = kernel->tiling;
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
    const Stage *fold; /* the main loop, or NULL */
    double chunks;
    double chunk_us, exposed_us, item_us; /* if bandwidth were no limit */
    double l2_bytes, memory_bytes;        /* of a chunk */
    bool runs_dry; /* its ring of two stages is too short for the loads that it shares */
    bool stays_in_flight, loads_in_turn;
} Tile;

/* The L2 cache works beside the other limits more than a soft maximum allows for. */
static const double L2_OVERLAP = 0.7;

/* A chunk's time with `active` SMs at work. Unless `bound` is NULL, it gets the name of the busiest
 * unit. */
static double contended_chunk_us(const Tile *tile, double active, const char **bound) {
    const CostModel *model = tile->kernel->model;
    const Effort *effort = &tile->efforts->chunk;
    const double terms[] = {tile->chunk_us - tile->exposed_us,
                            transfer_us(tile->memory_bytes * active, model->memory_gb_per_s),
                            L2_OVERLAP * transfer_us(tile->l2_bytes * active, model->l2_gb_per_s),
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
    double us = soft_max(terms, COUNT_OF(terms));
    /* Each stage waits for the busy memory, and is then held for two rounds of products. */
    if (tile->runs_dry)
        us = fmax(us, (busy_round_trip_us(model) + terms[1] + 2 * terms[0]) / 2);
    /* A product that stays in flight frees its stage only when the next is full. With two stages,
     * the load for one then starts when that for the other has ended. */
    if (tile->loads_in_turn)
        us = fmax(us, busy_round_trip_us(model) + terms[1]);
    return us + tile->exposed_us;
}

static double contended_item_us(const Tile *tile, double active) {
    const CostModel *model = tile->kernel->model;
    const Effort *effort = &tile->efforts->item;
    return SOFT_MAX(tile->item_us,
                    transfer_us(effort->memory_bytes * active, model->memory_gb_per_s),
                    L2_OVERLAP * transfer_us(effort->buffered_bytes * active, model->l2_gb_per_s),
                    transfer_us(effort->bytes, sm_gb_per_s(model)));
}

static double whole_us(const Tile *tile, double active) {
    return tile->chunks * contended_chunk_us(tile, active, NULL) + contended_item_us(tile, active);
}

/* The two CTAs of a multicast pair wait for each other at every stage of the pipeline. Products of
 * ragged tasks also stream their factors from memory. If they keep the tensor cores busy, the card
 * is at its power limit, and the bytes that a pair saves raise its clock by more than those waits
 * cost. */
static double pairing_factor(const Tile *tile) {
    const TiledKernel *kernel = tile->kernel;
    const Effort *chunk = &tile->efforts->chunk;
    int task = kernel->tiling->paired_task;
    if (task < 0)
        return 1;
    bool is_power_bound = pairs_ragged_tiles(kernel) && tile->stays_in_flight &&
                          2 * chunk->issue < chunk->tensor &&
                          kernel_tiles(kernel, INDEX_BIT(task)) >= 2 &&
                          kernel_tiles(kernel, kernel->call.program->tasks) > 2 * kernel->sms;
    return is_power_bound ? 1 : 1.08;
}

double pairing_us(const TiledKernel *kernel) {
    return kernel->tiling->paired_task < 0 ? 0 : busy_round_trip_us(kernel->model);
}

/* What the tile scheduler prices its plans with. */
static Estimate estimate_of(const Tile *tile) {
    const Effort *chunk = &tile->efforts->chunk;
    double sms = tile->kernel->sms, factor = pairing_factor(tile);
    Estimate estimate = {tile->chunk_us, tile->item_us, chunk->bytes, tile->efforts->item.bytes,
                         .memory_share =
                             chunk->bytes > 0 ? fmin(chunk->memory_bytes / chunk->bytes, 1) : 1};
    if (tile->kernel->tiling->on_tensor_cores) {
        estimate.chunk_us = factor * contended_chunk_us(tile, 1, NULL);
        estimate.item_us = factor * contended_item_us(tile, 1);
        estimate.chunk_claim_us = factor * contended_chunk_us(tile, sms, NULL) / sms;
        estimate.item_claim_us = factor * contended_item_us(tile, sms) / sms;
    } else if (estimate.item_bytes > 0) {
        estimate.item_cached_share =
            fmax(1 - tile->efforts->item.memory_bytes / estimate.item_bytes, 0);
    }
    return estimate;
}

static int part_bytes_of(const Tile *tile) {
    const State *states = &tile->kernel->call.program->states.items[tile->fold->first_state];
    double bytes = 0;
    for (int i = 0; i < tile->fold->state_count; i++)
        bytes += tile_elements(state_indices(&states[i]), tile->kernel->tiling->sizes) *
                 type_bytes(states[i].type);
    return (int)fmin(bytes, INT32_MAX);
}

/* The data of a short call comes nearly at once, so half of all its chunks overlap nothing. The few
 * warps that merge a tile are bound by their instructions, which take about as long as one SM
 * would to load all its parts. */
static double short_call_tail_us(const Tile *tile, double quota, int part_bytes) {
    double parts = ceil(tile->chunks / quota) + 1;
    return quota * tile->chunk_us / 2 +
           transfer_us(parts * part_bytes, tile->kernel->model->sm_gb_per_s);
}

/* Every SM has an equal share of the chunks, at most two parts to store, and a merge of two.
 * Nothing overlaps the last half chunk, while its pipeline drains. */
static double stream_k_us(const Tile *tile, const Estimate *estimate, double tiles) {
    const TiledKernel *kernel = tile->kernel;
    TileCost cost = {*estimate, tiling_threads(kernel->tiling), .part_bytes = part_bytes_of(tile)};
    Prices prices = prices_for(kernel->model, &cost, kernel->sms, kernel->sms, 1);
    double sms = kernel->sms, share = tiles * tile->chunks / sms;
    double quota = ceil(share), active = sms, parts = 2, exposed_us = tile->chunk_us / 2;
    /* A short call leaves SMs idle, and its tiles have many parts. */
    if (kernel->splits_ragged_folds && kernel->tiling->on_tensor_cores) {
        quota = fmax(quota, shortest_ragged_split(fmax(estimate->chunk_bytes, 1), cost.part_bytes));
        if (share < SHORT_SHARE) {
            active = fmax(sms * share / quota, 1);
            parts = ceil(tile->chunks / quota) + 1;
        }
        if (is_short_call(share * tile->memory_bytes))
            exposed_us = short_call_tail_us(tile, quota, cost.part_bytes);
    }
    double folding_us =
        fmax(quota, share + 1 / tile->efforts->steps) * contended_chunk_us(tile, active, NULL) +
        (tiles / sms) * contended_item_us(tile, sms) + exposed_us;
    return start_us(&prices, false, POLICY_CAPACITY, tiles, kernel->splits_ragged_folds) +
           folding_us + fmin(1 + tiles / sms, 2) * price_of_part(&prices, false).own_us +
           stream_k_merge_us(&prices, parts);
}

/* A cluster for each tile, with one exchange through shared memory. */
static double clustered_us(const Tile *tile, const Estimate *estimate, double tiles) {
    const TiledKernel *kernel = tile->kernel;
    TileCost cost = {*estimate, tiling_threads(kernel->tiling), .part_bytes = part_bytes_of(tile)};
    double us = INFINITY;
    for (int cluster = 2; cluster <= LARGEST_PORTABLE_CLUSTER && cluster <= tile->chunks;
         cluster *= 2) {
        Prices prices = prices_for(kernel->model, &cost, kernel->sms, kernel->sms, cluster);
        us = fmin(us, even_work_us(&prices, POLICY_CLUSTER_LOCAL, cluster, tiles, tile->chunks, 1));
    }
    return us;
}

/* Whether no call can have a range that is much longer than the workload's. */
static bool has_even_ranges(const Tile *tile) {
    const TiledKernel *kernel = tile->kernel;
    return longest_possible(kernel->call.program, kernel->analysis, tile->fold->over) <=
           2 * kernel->call.extents[tile->fold->over];
}

/* Such a fold cannot be split, so the longest range of any call is left to one SM. */
static bool keeps_state_in_memory(const Tile *tile) {
    const State *states = &tile->kernel->call.program->states.items[tile->fold->first_state];
    for (int i = 0; i < tile->fold->state_count; i++)
        if (state_in_memory(tile->kernel->tiling, &states[i]))
            return true;
    return false;
}

static bool has_loaded_range(const Tile *tile) {
    const Index *range = &tile->kernel->call.program->indices.items[tile->fold->over];
    const Traits *traits = tile->kernel->analysis->traits;
    return traits[range->low->id].loads || traits[range->high->id].loads;
}

/* Tiles of unequal lengths, which SMs take as they become free, end half a tile apart. */
static double on_demand_us(const Tile *tile, double tiles) {
    double sms = tile->kernel->sms;
    return (fmax(tiles / sms, 0.5) + 0.5) * whole_us(tile, fmin(tiles, sms));
}

/* How many times as long as the mean the fold's longest range is. */
static double skew_of(const Tile *tile) {
    const IndexProfile *profile = tile->fold ? &tile->kernel->call.profile[tile->fold->over] : NULL;
    return profile && profile->known && profile->mean > 0 ? (double)profile->longest / profile->mean
                                                          : 1;
}

/* Whole tiles, the longest first. If they are all alike, they end in waves. */
static double longest_first_us(const Tile *tile, double tiles) {
    double sms = tile->kernel->sms, skew = skew_of(tile), share = tiles / sms;
    double rounds = fmax(share, ceil(share) - (skew - 1));
    return fmax(rounds * whole_us(tile, fmin(tiles, sms)), skew * whole_us(tile, 1));
}

/* One nest of a stage graph, which splits no fold. The longest tile starts at any time, and ends
 * alone. */
static double staged_us(const Tile *tile, double tiles) {
    double skew = skew_of(tile), alone_us = whole_us(tile, 1);
    return fmax(on_demand_us(tile, tiles) + (skew - 1) / 2 * alone_us, skew * alone_us);
}

/* The tile search weighs thousands of tilings, too many to simulate a plan for each. So these are
 * formulas for the plainest plans, with the prices that the simulation would use. */
static double workload_us(const Tile *tile, const Estimate *estimate) {
    const TiledKernel *kernel = tile->kernel;
    const Program *program = kernel->call.program;
    int paired = kernel->tiling->paired_task;
    double launch_us = kernel->model->launch_us;
    double sms = kernel->sms, tiles = kernel_tiles(kernel, program->tasks);
    if (pairs_ragged_tiles(kernel))
        return launch_us + pairing_factor(tile) * on_demand_us(tile, tiles) + pairing_us(kernel);
    if (paired >= 0) {
        double along = kernel_tiles(kernel, INDEX_BIT(paired));
        tiles *= 2 * ceil(along / 2) / along;
    }
    if (kernel->in_stage_graph)
        return launch_us + staged_us(tile, tiles);
    if (bounds_indices(program, program->tasks) && !kernel->splits_ragged_folds)
        return launch_us + on_demand_us(tile, tiles);
    if (tile->fold && tile->fold->chunk_length && has_loaded_range(tile) && paired < 0)
        return launch_us + longest_first_us(tile, tiles);
    double waves = floor(tiles / sms), rest = tiles - waves * sms;
    double whole = waves * whole_us(tile, sms) + (rest > 0 ? whole_us(tile, rest) : 0);
    if (paired >= 0)
        return launch_us + pairing_factor(tile) * whole + pairing_us(kernel);
    if (!tile->fold || !fold_splits(tile->fold) || kernel->spread)
        return launch_us + whole;
    if (keeps_state_in_memory(tile)) {
        bool ragged = kernel->splits_ragged_folds && has_loaded_range(tile);
        return launch_us + fmax(whole, ragged ? RAGGED_SKEW * whole_us(tile, 1) : 0);
    }
    double split = stream_k_us(tile, estimate, tiles);
    if (!kernel->splits_ragged_folds)
        return fmin(split, launch_us + whole);
    if (!has_even_ranges(tile))
        return split;
    /* Stream-K cannot share so few chunks among all SMs. */
    if (tiles * LARGEST_PORTABLE_CLUSTER <= sms && tile->chunks > 1 &&
        tiles * tile->chunks < sms * shortest_split(tile->efforts->chunk.bytes))
        return clustered_us(tile, estimate, tiles);
    return fmin(split, launch_us + whole);
}

/* Whether tiles with equal ranges share a load that the L2 cache cannot keep. Each then waits for
 * what another has asked for, and needs its whole ring to stay in step. */
static bool shares_a_stream(const TiledKernel *kernel) {
    const Analysis *analysis = kernel->analysis;
    for (size_t i = 0; i < analysis->accesses.count && !analysis->bounding; i++) {
        const Access *access = &analysis->accesses.items[i];
        if (access->load && access->load->transient && !kernel->in_stage_graph &&
            kernel_tiles(kernel, kernel->call.program->tasks & ~access->free) > 1 &&
            call_footprint(kernel->call, access) > kernel->model->l2_megabytes * 1e6)
            return true;
    }
    return false;
}

/* Loads beyond those that keep the memory busy only queue up. That delays every other access, and
 * serves some SMs at the cost of others, which then finish late. */
static double chunks_in_flight(const Tile *tile) {
    const TiledKernel *kernel = tile->kernel;
    double sms = kernel->sms;
    double memory_us =
        transfer_us(tile->efforts->chunk.memory_bytes * sms, kernel->model->memory_gb_per_s);
    if (memory_us < 0.8 * contended_chunk_us(tile, sms, NULL) || shares_a_stream(kernel))
        return 0;
    return QUEUED_ROUND_TRIPS * busy_round_trip_us(kernel->model) / memory_us / kernel->ctas_per_sm;
}

/* Only producer warps load for an item before the last one is done. */
static bool starts_cold(const TiledKernel *kernel, const Efforts *efforts) {
    return efforts->stage_bytes > 0 && kernel->tiling->pipeline != PIPELINE_SPECIALIZED;
}

static int count_registers(const TiledKernel *kernel, const Efforts *efforts) {
    double staging = copies_through_registers(kernel->tiling)
                         ? efforts->stage_bytes / 4 / tiling_threads(kernel->tiling)
                         : 0;
    bool is_split = kernel->splits_ragged_folds ||
                    (efforts->alternates &&
                     !bounds_indices(kernel->call.program, kernel->call.program->tasks) &&
                     2 * kernel_tiles(kernel, kernel->call.program->tasks) <= kernel->sms);
    return efforts->registers + (int)fmin(staging, MOST_STAGING_REGISTERS) +
           (starts_cold(kernel, efforts) ? COPYING_REGISTERS : 0) +
           (is_split ? STREAM_K_REGISTERS : 0);
}

/* Whether the main loop has only products that run on their own, and feed nothing but its states.
 */
static bool stays_in_flight(const TiledKernel *kernel, const Tile *tile) {
    const Tiling *tiling = kernel->tiling;
    if (!tile->fold || !tiling->on_tensor_cores || !atom_info(tiling->atom)->asynchronous ||
        tiling->pipeline != PIPELINE_SPECIALIZED)
        return false;
    for (size_t i = 0; i < kernel->analysis->live.count; i++) {
        const Value *value = kernel->analysis->live.items[i];
        if (value->transient && value->bound &&
            !(tensor_product(tiling, value) && kernel->values[value->id].accumulates))
            return false;
    }
    return true;
}

static Tile measure_tile(const TiledKernel *kernel, const Efforts *efforts) {
    const Effort *chunk = &efforts->chunk;
    int fold = first_fold(kernel->call.program);
    Tile tile = {kernel, efforts,
                 .fold = fold < 0 ? NULL : &kernel->call.program->stages.items[fold]};
    tile.chunks = tile.fold ? kernel_tiles(kernel, fold_chunks(tile.fold)) : 0;
    tile.chunk_us = pipelined_chunk_us(kernel, efforts, &tile.exposed_us);
    double round_trips = kernel->in_stage_graph         ? STAGE_GRAPH_ROUND_TRIPS
                         : starts_cold(kernel, efforts) ? 2
                                                        : 0.5;
    tile.item_us = compute_us(kernel, WAVES_INTRA, &efforts->item) +
                   round_trips * busy_round_trip_us(kernel->model);
    bool splits_a_stream = efforts->stage_bytes > 0 &&
                           2 * kernel_tiles(kernel, kernel->call.program->tasks) <= kernel->sms &&
                           shares_a_stream(kernel);
    tile.runs_dry = splits_a_stream && ring_stages(kernel, efforts) == 2;
    tile.stays_in_flight = stays_in_flight(kernel, &tile);
    tile.loads_in_turn =
        efforts->stage_bytes > 0 && ring_stages(kernel, efforts) == 2 && tile.stays_in_flight;
    tile.l2_bytes = requested_bytes(kernel, chunk->bytes);
    /* The splits of tiles that share a load drift apart, and some then miss it in L2. */
    double missed = kernel->splits_ragged_folds || splits_a_stream ? 0.15 : 0;
    tile.memory_bytes = chunk->memory_bytes + missed * (chunk->bytes - chunk->memory_bytes);
    return tile;
}

TileTime time_tiles(const TiledKernel *kernel, const Efforts *efforts) {
    Tile tile = measure_tile(kernel, efforts);
    TileTime time = {estimate_of(&tile), .chunks_in_flight = chunks_in_flight(&tile),
                     .registers = count_registers(kernel, efforts)};
    time.period_us = contended_chunk_us(&tile, kernel->sms, &time.bound);
    time.workload_us = workload_us(&tile, &time.estimate);
    if (!tile.fold)
        time.bound = kernel->tiling->on_tensor_cores ? "the latency of loads" : "memory bandwidth";
    return time;
}

bool one_warp_can_issue(const CostModel *model, double copies, double period_us) {
    return cycles_us(model, copies * model->tma_issue_cycles) <= period_us / 2;
}
