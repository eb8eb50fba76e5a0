/* The times of nests and schedules, by the lowering's cost model. */
#ifndef DFC_COMPILER_SEARCH_NESTS_PRICING_H
#define DFC_COMPILER_SEARCH_NESTS_PRICING_H

#include "compiler/search/nests/draft.h"

/* A rival must be this many times quicker to replace a plainer schedule: the model is no finer. */
#define CLEAR_GAIN 1.3

enum { MOST_CHAINS_PRICED = 2 }; /* with more to cut, even to price the whole would take long */

typedef struct {
    const char *key;
    Quote price;
} KnownPrice;

/* Many drafts share a nest, and each nest is lowered once. */
typedef struct {
    LIST(KnownPrice) known;
} KnownPrices;

/* Gives a finished draft's nests their times, and those that gain by it an aligned version. Returns
 * the time of a call with the workload's sizes; infinite if a nest cannot be lowered, or as soon as
 * it is past `limit`. */
double price_schedule(KnownPrices *prices, const Draft *draft, Schedule *schedule, double limit);

/* The least time for the bytes that the program touches, and for its arithmetic. */
double draft_roofline_us(const Draft *draft);

#endif
