#include "compiler/cost/prices.h"

#include "compiler/cost/constants.h"
#include "ir/support/numbers.h"
#include "ir/thread/target.h"

#include <math.h>

enum {
    MERGE_BYTES_IN_FLIGHT = 256, /* that a thread's registers hold */
    WORDS_PER_ROUND_TRIP = 128,  /* that a thread could have merged while it waits for one */
    /* About four round trips' worth. Under batch_invariant it decides the rounding, so it is the
     * same for every card. */
    SHORTEST_SPLIT_BYTES = 96 * 1024,
    WORDS_PER_STEP = 4, /* what a merge costs besides */
    SPLIT_TO_PART = 6, /* the bytes that a split of a ragged range reads, to those that it leaves */
    STEPS_PER_SHUFFLE = 2, /* a merge with another lane's state, in merges of a loaded part */
};

/* Without a `claim_us` from the tiles, the bytes say how much of the SM's and the L2 cache's
 * bandwidth it takes. CTAs share an SM to hide one another's waits, so each counts as a unit that
 * computes. */
static Price price_of(const Prices *prices, double own_us, double claim_us, double bytes,
                      double memory_bytes) {
    const CostModel *model = prices->model;
    double drawing_us = 0;
    if (claim_us == 0) {
        drawing_us = transfer_us(bytes * model->fold_slowdown, model->sm_gb_per_s);
        claim_us = transfer_us(bytes, model->l2_gb_per_s);
    }
    /* Large clusters fill their part of the GPU, whose way to the L2 cache is no wider for it when
     * other parts are idle. */
    if (prices->cluster > 2)
        drawing_us = fmax(drawing_us, transfer_us(bytes * prices->sms, model->l2_gb_per_s));
    claim_us = fmax(claim_us, transfer_us(memory_bytes, model->memory_gb_per_s));
    return (Price){fmax(own_us, drawing_us),
                   fmax(fmax(own_us / prices->ctas, drawing_us / prices->sms), claim_us)};
}

Prices prices_for(const CostModel *model, const TileCost *tile, int sms, int ctas, int cluster) {
    const Estimate *estimate = &tile->estimate;
    Prices prices = {model, *tile, sms, ctas, cluster, .shared_slots = true};
    prices.chunk = price_of(&prices, estimate->chunk_us, estimate->chunk_claim_us,
                            estimate->chunk_bytes, estimate->chunk_bytes * estimate->memory_share);
    prices.item = price_of(
        &prices, estimate->item_us, estimate->item_claim_us, estimate->item_bytes,
        estimate->item_claim_us == 0 ? estimate->item_bytes * (1 - estimate->item_cached_share)
                                     : 0);
    return prices;
}

Price price_of_fold(const Prices *prices, double chunks) {
    return (Price){prices->item.own_us + chunks * prices->chunk.own_us,
                   prices->item.claim_us + chunks * prices->chunk.claim_us};
}

Price price_of_split(const Prices *prices, double chunks) {
    if (!prices->tile.shares_last_pass)
        return price_of_fold(prices, chunks);
    return (Price){prices->model->round_trip_us + chunks * prices->chunk.own_us,
                   chunks * prices->chunk.claim_us};
}

Price price_of_last_pass(const Prices *prices, double sharers) {
    double share = prices->tile.shares_last_pass / sharers;
    return (Price){share * prices->item.own_us, share * prices->item.claim_us};
}

Price price_of_part(const Prices *prices, bool in_cluster) {
    const CostModel *model = prices->model;
    double bytes = prices->tile.part_bytes;
    if (in_cluster && prices->shared_slots)
        return (Price){transfer_us(bytes, model->shared_bytes * model->clock_ghz), 0};
    return (Price){transfer_us(bytes * model->store_slowdown, model->sm_gb_per_s),
                   transfer_us(bytes, model->l2_gb_per_s)};
}

/* A slice gives each thread at least a vector. Shared merges run on all SMs at once. */
double merge_us(const Prices *prices, double parts, double sharers, bool in_cluster) {
    const CostModel *model = prices->model;
    const TileCost *tile = &prices->tile;
    double slices = fmax(floor((double)tile->part_bytes / tile->threads / VECTOR_BYTES), 1);
    double share = ceil(slices / sharers) / slices, bytes = parts * tile->part_bytes * share;
    double trips = fmax(ceil(bytes / tile->threads / MERGE_BYTES_IN_FLIGHT),
                        ceil(parts / MOST_PARTS_IN_FLIGHT));
    double rate = model->sm_gb_per_s;
    if (in_cluster && prices->shared_slots)
        rate = model->cluster_gb_per_s;
    else if (sharers > 1)
        rate = fmin(rate, model->l2_gb_per_s / prices->sms / fmin(slices / sharers, 1));
    return trips * model->l2_round_trip_us + transfer_us(bytes, rate);
}

double sliced_merge_round_trips(int parts, int slices, int words, int batch, int group_bits) {
    double each = ceil((double)parts / (1 << group_bits));
    double steps = each + STEPS_PER_SHUFFLE * group_bits;
    return ceil(slices / (parts - 1.0)) * (fmax(ceil((each - 1) / batch), 1) +
                                           steps * (words + WORDS_PER_STEP) / WORDS_PER_ROUND_TRIP);
}

/* When `count` CTAs each do the same. */
static double side_by_side(Price price, double count) {
    return fmax(price.own_us, count * price.claim_us);
}

double merge_in_chunks(const Prices *prices) {
    double us = price_of_part(prices, false).own_us + prices->model->signal_us +
                merge_us(prices, 2, 1, false);
    return ceil(us / fmax(side_by_side(prices->chunk, prices->ctas), 1e-9));
}

/* A loop with deferred products starts and ends with nothing to overlap, and its last chunk, which
 * has masks, does both again. Ragged ranges give some CTAs more items than others. One that is
 * charged too little for them finishes last, while all CTAs share what is charged too much. */
int item_in_chunks(const CostModel *model, double item_bytes, double chunk_bytes, Overlap overlap,
                   bool ragged) {
    double chunks = (model->latency_bytes + item_bytes) / chunk_bytes;
    if (overlap == OVERLAP_DEFERRED)
        return (int)fmin(round(chunks), 4) + 2;
    return (int)fmin(round(ragged ? chunks + 0.3 : chunks), 4);
}

int shortest_split(double chunk_bytes) {
    return (int)fmin(ceil(SHORTEST_SPLIT_BYTES / chunk_bytes), 8);
}

/* A CTA takes its chunks one after another, but the parts of a small state are merged side by side.
 */
int shortest_ragged_split(double chunk_bytes, double part_bytes) {
    return least((int)fmin(ceil(SPLIT_TO_PART * part_bytes / chunk_bytes), INT32_MAX),
                 shortest_split(chunk_bytes));
}

bool is_short_call(double cta_bytes) {
    return cta_bytes <= SHORTEST_SPLIT_BYTES;
}

/* A kernel that plans stream-K for itself takes a prefix sum of the tiles' lengths. Each lane of a
 * warp measures its run of tiles for that, and part of one run again. */
double start_us(const Prices *prices, bool on_host, Policy policy, double tiles, bool ragged) {
    const CostModel *model = prices->model;
    double us = model->launch_us + (ragged ? model->round_trip_us : 0);
    if (on_host)
        return us + model->round_trip_us;
    double scans = policy == POLICY_CAPACITY ? 2 * ceil(tiles / WARP_SIZE) + LANE_BITS : 0;
    return us + cycles_us(model, scans * model->prefix_sum_cycles);
}

TileCost out_of_step(const CostModel *model, TileCost tile, double tiles, double chunks, int ctas) {
    double distinct = tiles * chunks * tile.estimate.chunk_bytes * tile.estimate.memory_share;
    /* Each half of the cache keeps its own copy of what SMs on both sides read. */
    if (tiles > ctas && distinct > model->l2_megabytes * 1e6 / 2)
        tile.estimate.memory_share = 1;
    return tile;
}

static double rounds_us(Price price, double splits, int ctas) {
    double rest = fmod(splits, ctas);
    return floor(splits / ctas) * side_by_side(price, ctas) +
           (rest > 0 ? side_by_side(price, rest) : 0);
}

static double in_clusters_us(const Prices *prices, int cluster, double tiles, double chunks) {
    Price split = price_of_split(prices, chunks / cluster), part = price_of_part(prices, true);
    Price pass = price_of_last_pass(prices, cluster);
    double splits = tiles * cluster, rounds = ceil(splits / prices->ctas);
    double exchange_us = part.own_us + 2 * prices->model->cluster_barrier_us +
                         merge_us(prices, cluster, cluster, true);
    split.own_us =
        price_of_split(prices, ceil(chunks / cluster)).own_us + exchange_us + pass.own_us;
    split.claim_us += part.claim_us + pass.claim_us;
    return fmax(rounds_us(split, splits, prices->ctas),
                rounds > 1 ? 0 : splits * split.claim_us + exchange_us);
}

double stream_k_merge_us(const Prices *prices, double parts) {
    return prices->model->signal_us + prices->model->l2_round_trip_us +
           merge_us(prices, parts, parts, false);
}

static double stream_k_us(const Prices *in_step, double tiles, double chunks, double least_share) {
    TileCost tile = out_of_step(in_step->model, in_step->tile, tiles, chunks, in_step->ctas);
    Prices prices = prices_for(in_step->model, &tile, in_step->sms, in_step->ctas, 1);
    double quota = fmax(ceil(tiles * chunks / prices.ctas), least_share);
    double items = ceil(quota / chunks) + 1;
    Price share = price_of_fold(&prices, quota), part = price_of_part(&prices, false);
    share.own_us += (items - 1) * prices.item.own_us + 2 * part.own_us;
    share.claim_us += quota / chunks * prices.item.claim_us + 2 * part.claim_us;
    return side_by_side(share, tiles * chunks / quota) +
           stream_k_merge_us(&prices, ceil(chunks / quota) + 1);
}

double even_work_us(const Prices *prices, Policy policy, int cluster, double tiles, double chunks,
                    double least_share) {
    double us = start_us(prices, false, policy, tiles, false);
    if (policy == POLICY_CAPACITY)
        return us + stream_k_us(prices, tiles, fmax(chunks, 1), least_share);
    if (policy == POLICY_CLUSTER_LOCAL)
        return us + in_clusters_us(prices, cluster, tiles, chunks);
    return us + rounds_us(price_of_fold(prices, chunks), tiles, prices->ctas);
}
