/* What each step of a tile scheduler's plan takes. A task tile's fold may be split among CTAs, as
 * in split-K. Each split then leaves a partial state, a *part*, and the parts are merged.
 *
 * A step has two times: its own, on a GPU that has nothing else to do; and its claim, for which it
 * would keep busy the whole of whichever unit it needs most, be that HBM, the L2 cache or the SMs.
 * Where the claims of the CTAs at work exceed their own times, all slow down alike. */
#ifndef DFC_COMPILER_COST_PRICES_H
#define DFC_COMPILER_COST_PRICES_H

#include "compiler/candidate/tiling.h"
#include "compiler/cost/model.h"
#include "runtime/plan/planner.h"

/* One kernel serves all lengths. Where they come from tensors, some call will hold a range this
 * many times the workload's mean. */
enum { RAGGED_SKEW = 64 };
enum { LARGEST_PORTABLE_CLUSTER = 8 };

/* What one task tile takes. */
typedef struct TileCost {
    Estimate estimate;
    int threads;
    int part_bytes;
    bool shares_last_pass; /* the item is a pass after the fold, which a merge's CTAs divide */
} TileCost;

typedef struct {
    double own_us, claim_us;
} Price;

typedef struct {
    const CostModel *model;
    TileCost tile;
    int sms, ctas, cluster;
    Price chunk, item;
    bool shared_slots; /* parts that are merged within a cluster lie in its shared memory */
} Prices;

Prices prices_for(const CostModel *model, const TileCost *tile, int sms, int ctas, int cluster);

/* Folding so many chunks of a tile, and all else that an item takes. */
Price price_of_fold(const Prices *prices, double chunks);
/* The same for one split of a tile, and what that leaves to each CTA of the last merge. */
Price price_of_split(const Prices *prices, double chunks);
Price price_of_last_pass(const Prices *prices, double sharers);
/* Storing a part. */
Price price_of_part(const Prices *prices, bool in_cluster);
/* One CTA's share of a merge, once all parts are there. */
double merge_us(const Prices *prices, double parts, double sharers, bool in_cluster);

/* Under stream-K: from the store of a tile's last part to the end of the merge that their CTAs
 * share. */
double stream_k_merge_us(const Prices *prices, double parts);

/* A merge in L2 round trips, if the CTAs of all parts but one share its `slices`. A thread holds
 * `words` of each part of a slice, and loads `batch` parts at a time. With `group_bits`, groups of
 * lanes share the parts. */
double sliced_merge_round_trips(int parts, int slices, int words, int batch, int group_bits);

/* The chunks that a CTA of a busy GPU folds while two parts are sent and merged: 1 or more. */
double merge_in_chunks(const Prices *prices);

/* Two of a plan's rules, in chunks of so many bytes: what starting an item costs, and the shortest
 * split that is worth making. */
int item_in_chunks(const CostModel *model, double item_bytes, double chunk_bytes, Overlap overlap,
                   bool ragged);
int shortest_split(double chunk_bytes);
/* The latter for ragged ranges on the tensor cores, where a call may be short. */
int shortest_ragged_split(double chunk_bytes, double part_bytes);
/* Whether a CTA that streams so many bytes asks for nearly all before the first have come. */
bool is_short_call(double cta_bytes);

/* What comes before the first fold. */
double start_us(const Prices *prices, bool on_host, Policy policy, double tiles, bool ragged);

/* Tiles that more than fill the CTAs share their loads through the L2 cache only if they run in
 * step, as whole tiles in round-robin order do, or if it holds all that they load. */
TileCost out_of_step(const CostModel *model, TileCost tile, double tiles, double chunks, int ctas);

/* The time of a device-planned kernel on `tiles` equal tiles, without making its plan. */
double even_work_us(const Prices *prices, Policy policy, int cluster, double tiles, double chunks,
                    double least_share);

#endif
