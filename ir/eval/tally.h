/* A reduction in the making, be it cumulative or not. */
#ifndef DFC_IR_EVAL_TALLY_H
#define DFC_IR_EVAL_TALLY_H

#include "ir/eval/estimate.h"

typedef struct {
    int64_t count;
    uint64_t integer;
    double real;
    double largest; /* the magnitude if each factor were as large as its error allows */
    /* The greatest magnitudes that a run of neighbouring factors multiplies to: one that ends with
     * the latest factor, and any. */
    double latest_run, greatest_run;
} RunningProduct;

typedef union {
    Sum sum;
    RunningProduct product;
    Extremum extremum;
} Tally;

Tally tally_start(const Value *value);
/* The terms are those from position `first` on. */
void tally_add(Tally *tally, const Value *value, const Estimate *terms, int count, int64_t first);
Estimate tally_result(const Tally *tally, const Value *value);

#endif
