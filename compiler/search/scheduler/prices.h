/* What each step of a plan takes, from the bytes that it moves and the operations that it does.
 *
 * A step has two times: its own, on a GPU that has nothing else to do; and its claim, for which it
 * would keep busy the whole of whichever unit it needs most, be that HBM, the L2 cache or the SMs.
 * Where the claims of the CTAs at work exceed their own times, all slow down alike. */
#ifndef DFC_COMPILER_SEARCH_SCHEDULER_PRICES_H
#define DFC_COMPILER_SEARCH_SCHEDULER_PRICES_H

#include "compiler/search/scheduler/problem.h"

typedef struct {
    double own_us, claim_us;
} Price;

typedef struct {
    const CostModel *model;
    TileCost tile;
    int sms, ctas, cluster;
    Price chunk, item;
    bool shared_slots; /* a gathering's parts lie in shared memory */
} Prices;

Prices prices_for(const CostModel *model, const TileCost *tile, int sms, int ctas, int cluster);

/* Folding so many chunks of a tile, and all else that an item takes. */
Price price_of_fold(const Prices *prices, double chunks);
/* The same for a piece of a split tile, and what that leaves to each CTA of the last merge. */
Price price_of_piece(const Prices *prices, double chunks);
Price price_of_last_pass(const Prices *prices, double sharers);
/* Storing a part. */
Price price_of_part(const Prices *prices, bool gathered);
/* One CTA's share of a merge, once all parts are there. */
double merge_us(const Prices *prices, double parts, double sharers, bool gathered);

/* The chunks that a CTA of a busy GPU folds while two parts are sent and merged: 1 or more. */
double merge_in_chunks(const Prices *prices);

/* What comes before the first fold. */
double start_us(const Prices *prices, PlanSite plan, Policy policy, double tiles, bool ragged);

/* Tiles that more than fill the CTAs share their loads through the L2 cache only if they run in
 * step, as whole tiles dealt round do, or if it holds all that they load. */
TileCost out_of_step(const CostModel *model, TileCost tile, double tiles, double chunks, int ctas);

/* The time of a device-planned kernel on `tiles` equal tiles, without making its plan. */
double even_work_us(const Prices *prices, Policy policy, int cluster, double tiles, double chunks,
                    double least_share);

#endif
