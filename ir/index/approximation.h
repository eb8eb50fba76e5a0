/* Where a kernel may use the cheaper, rough form of `/`, `exp`, `exp2`, `sigmoid` or `tanh`. The
 * compiler and the reference evaluator both ask here, so `dfc check` allows no more than the
 * compiler takes. */
#ifndef DFC_IR_INDEX_APPROXIMATION_H
#define DFC_IR_INDEX_APPROXIMATION_H

#include "ir/index/program.h"

/* The m of where(m == -inf, 0, m), which keeps x - m from being NaN; any other value itself. */
const Value *unguarded_maximum(const Value *top);

/* Whether it is exp(x - top), or the same with exp2, where `top` is a maximum that includes x. The
 * rough form's error grows with the distance from the top, but the weight shrinks faster: none errs
 * by more than a few units in the last place of the largest, which is 1. */
bool is_weight(const Value *value);
/* Whether it is a sum of weights over the axes of their maximum. */
bool sums_weights(const Value *sum);

/* By id: whether the value may be rough. Its error then reaches a store only through a rounding to
 * 16 bits or fewer, which it moves by one unit at most; or it is a weight that is summed, or that
 * rescales a fold's state; or it is a tanh that serves only as the score of weights which are
 * rounded to 16 bits for a product. */
const bool *find_rough_values(const Program *program, Arena *arena);
/* The sum of weights, if `value` is one of them divided by it, or by 1 where it is 0; else NULL. */
const Value *normalising_total(const Value *value);
/* A softmax may pool its terms with others, such as a sink or the scores along another axis. For
 * exp(x - top), where `top` takes in more than the maximum of x, as max(max(t: x), sink)
 * and logsumexp(t: x) are: that maximum. Else NULL. */
const Value *pooled_maximum(const Value *value);
/* For where(c, exp(x - m), 0), where m is the maximum of where(c, x, -inf): that maximum. Else
 * NULL. */
const Value *masked_maximum(const Value *value);
/* Whether it is a weight in one of these spellings, or as exp(c * (x - max(x))). */
bool is_any_weight(const Value *value);
/* If `value` is such a weight, divided by a total of which its own sum is a term: that
 * sum. It then sets the whole divisor too. Else NULL. */
const Value *pooled_total(const Value *value, const Value **divisor);
/* Whether it casts such a weight, so divided or not, to 16 bits, or a multiple of one
 * to bf16. A kernel may round the weight at another scale, and correct that after the sum. */
bool rounds_weight(const Value *value);

#endif
