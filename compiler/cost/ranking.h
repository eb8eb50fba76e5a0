/* What ranking takes: the instructions of its two operations, and the time of each algorithm. */
#ifndef DFC_COMPILER_COST_RANKING_H
#define DFC_COMPILER_COST_RANKING_H

#include "compiler/cost/model.h"
#include "ir/index/type.h"

/* For each key, of a sort that keeps `kept` of them. */
double sort_instructions(int kept, Type type);
/* Of a thread with this many keys and this many bins. */
double histogram_instructions(double keys, double bins);

/* Rows to be ranked, on a GPU. */
typedef struct {
    const CostModel *model;
    int sms;
    double rows, length, longest;
    bool weighs; /* each key has a weight, as in a cutoff */
} RankedVolume;

/* One CTA sorts each row. */
double sort_us(RankedVolume volume, int kept, Type type);
/* One pass that counts the rows' digits in `bins` bins; and whether that is quickest as a kernel of
 * its own, in which the SMs share each row. */
bool is_shared_pass(RankedVolume volume, int bins);
double histogram_us(RankedVolume volume, int bins);
/* Kernels: in one, all SMs take the maximum of each group of keys. In the other, a CTA for each row
 * lists some of its keys. */
double maxima_us(RankedVolume volume);
double listing_us(RankedVolume volume);

#endif
