/* Integers as sums of multiples of other values. */
#ifndef DFC_COMPILER_SEARCH_NESTS_LINEAR_H
#define DFC_COMPILER_SEARCH_NESTS_LINEAR_H

#include "compiler/search/nests/draft.h"

enum { MOST_TERMS = 16 };

/* A constant plus multiples of values, which all differ. Start one as `{0}`. */
typedef struct {
    const Value *values[MOST_TERMS];
    int64_t factors[MOST_TERMS], constant;
    int count;
} Linear;

/* False if the sum would have too many terms, or too large a factor. */
bool add_multiple(Linear *sum, const Value *value, int64_t factor);
const Value *plus_multiple(Program *program, const Value *sum, const Value *value, int64_t factor);
/* A RewriteRule: takes the multiples of the divisor out of a quotient or a remainder. */
const Value *take_out_multiples(Program *program, const Value *value, const Value *original,
                                void *context);

#endif
