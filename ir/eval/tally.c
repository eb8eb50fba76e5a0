#include "ir/eval/tally.h"

#include "ir/index/build.h"

#include <float.h>
#include <math.h>

static void multiply(RunningProduct *product, Type type, Estimate factor) {
    double real = type_is_float(type) ? factor.number.real : (double)factor.number.integer;
    product->count++;
    product->integer *= type_is_float(type) ? 1 : (uint64_t)factor.number.integer;
    product->real *= real;
    product->largest *= fabs(real) + factor.error;
    product->latest_run = fmax(product->latest_run, 1) * fabs(real);
    product->greatest_run = fmax(product->greatest_run, product->latest_run);
}

/* Equal factors round alike, so the roundings may all go one way. A kernel groups the factors as it
 * likes: a group that overflows can make anything of the result, and what a group loses by
 * underflow is scaled by the runs on either side. */
static Estimate product_result(const RunningProduct *product, Type type) {
    double size = fabs(product->real), inherited = product->largest - size;
    if (!type_is_float(type))
        return (Estimate){.number.integer = (int64_t)product->integer,
                          .error = inherited > 0 ? INFINITY : 0};
    double scale = product->greatest_run * product->greatest_run;
    double own = (double)product->count * (size * FLT_EPSILON + scale * FLT_TRUE_MIN);
    return (Estimate){.number.real = (float)product->real,
                      .error = product->greatest_run > FLT_MAX || isinf(inherited) ? INFINITY
                               : isnan(size)                                       ? 0
                                             : (float)fmin(inherited + own, FLT_MAX)};
}

Tally tally_start(const Value *value) {
    switch (op_reduction(value->op)) {
    case OP_SUM:
        return (Tally){.sum = {0}};
    case OP_PRODUCT:
        return (Tally){.product = {.integer = 1, .real = 1, .largest = 1, .greatest_run = 1}};
    default:
        return (Tally){.extremum = extremum_start(value)};
    }
}

void tally_add(Tally *tally, const Value *value, const Estimate *terms, int count, int64_t first) {
    switch (op_reduction(value->op)) {
    case OP_SUM:
        sum_add(&tally->sum, value->type, terms, count);
        break;
    case OP_PRODUCT:
        for (int i = 0; i < count; i++)
            multiply(&tally->product, value->type, terms[i]);
        break;
    default:
        extremum_add(&tally->extremum, terms, count, first);
    }
}

Estimate tally_result(const Tally *tally, const Value *value) {
    switch (op_reduction(value->op)) {
    case OP_SUM:
        return sum_result(&tally->sum, value->type, sum_rounding(value));
    case OP_PRODUCT:
        return product_result(&tally->product, value->type);
    default:
        return extremum_result(&tally->extremum, value->op);
    }
}
