/* Interval arithmetic on integers, in doubles. What might pass 2^53 is unknown, so nothing wraps.
 */
#include "ir/index/bounds.h"
#include "ir/index/build.h"

#include <math.h>

/* Shared operands would otherwise cost exponential time. */
enum { DEEPEST = 14 };

static const ValueRange unknown = {-INFINITY, INFINITY};

static ValueRange product(ValueRange a, ValueRange b) {
    double corners[] = {a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high};
    if (!isfinite(corners[0] + corners[1] + corners[2] + corners[3]))
        return unknown;
    return (ValueRange){fmin(fmin(corners[0], corners[1]), fmin(corners[2], corners[3])),
                        fmax(fmax(corners[0], corners[1]), fmax(corners[2], corners[3]))};
}

static ValueRange quotient(ValueRange a, ValueRange divisor) {
    return divisor.low > 0 && isfinite(divisor.high)
               ? (ValueRange){floor(fmin(a.low / divisor.low, a.low / divisor.high)),
                              floor(fmax(a.high / divisor.low, a.high / divisor.high))}
               : unknown;
}

static ValueRange powers(ValueRange count) {
    return count.low >= 0 && count.high < 53 ? (ValueRange){exp2(count.low), exp2(count.high)}
                                             : unknown;
}

static ValueRange apply(Op op, ValueRange a, ValueRange b) {
    switch (op) {
    case OP_ADD:
        return (ValueRange){a.low + b.low, a.high + b.high};
    case OP_SUBTRACT:
        return (ValueRange){a.low - b.high, a.high - b.low};
    case OP_MULTIPLY:
        return product(a, b);
    case OP_SHIFT_LEFT:
        return product(a, powers(b));
    case OP_FLOOR_DIVIDE:
        return quotient(a, b);
    case OP_SHIFT_RIGHT:
        return quotient(a, powers(b));
    case OP_MODULO:
        return b.low > 0 ? (ValueRange){0, fmin(b.high - 1, a.low >= 0 ? a.high : INFINITY)}
                         : unknown;
    case OP_SELECT:
        return (ValueRange){fmin(a.low, b.low), fmax(a.high, b.high)};
    case OP_BIT_AND:
        return (ValueRange){0,
                            fmin(a.low >= 0 ? a.high : INFINITY, b.low >= 0 ? b.high : INFINITY)};
    case OP_BIT_OR:
    case OP_BIT_XOR:
        return a.low >= 0 && b.low >= 0
                   ? (ValueRange){0, fmin(a.high + b.high,
                                          exp2(ceil(log2(fmax(a.high, b.high) + 1))) - 1)}
                   : unknown;
    default:
        return unknown;
    }
}

static ValueRange interval_at(const Program *program, const Value *value, int depth) {
    int64_t low, high;
    if (type_is_float(value->type) || depth == DEEPEST)
        return unknown;
    ValueRange found = {(double)type_least(value->type), (double)type_greatest(value->type)};
    const Index *index = value->op == OP_INDEX ? &program->indices.items[value->ref] : NULL;
    if (value_is_integer(value, &low))
        found = (ValueRange){(double)low, (double)low};
    else if (index && index->low && value_is_integer(index->low, &low) &&
             value_is_integer(index->high, &high))
        found = (ValueRange){(double)low, fmax((double)low, (double)high - 1)};
    else if (value->op == OP_CAST && value->type == TYPE_I64)
        found = interval_at(program, value->operands[0], depth + 1);
    else if (value->type == TYPE_I64 && op_is_elementwise(value->op) && value->operand_count > 1)
        found = apply(value->op,
                      interval_at(program, value->operands[value->operand_count - 2], depth + 1),
                      interval_at(program, value->operands[value->operand_count - 1], depth + 1));
    return found.low > -0x1p53 && found.high < 0x1p53 ? found : unknown;
}

ValueRange value_range(const Program *program, const Value *value) {
    return interval_at(program, value, 0);
}
