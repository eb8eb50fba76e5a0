#include "compiler/search/nests/linear.h"

#include <stdlib.h>

bool add_multiple(Linear *sum, const Value *value, int64_t factor) {
    int64_t integer;
    if (value->depth > 2 * MOST_TERMS || llabs(factor) >= EXTENT_LIMIT)
        return false;
    if (value_is_integer(value, &integer) && llabs(integer) < EXTENT_LIMIT) {
        sum->constant += factor * integer;
        return true;
    }
    if (value->op == OP_ADD || value->op == OP_SUBTRACT)
        return add_multiple(sum, value->operands[0], factor) &&
               add_multiple(sum, value->operands[1], value->op == OP_ADD ? factor : -factor);
    for (int side = 0; side < 2 && value->op == OP_MULTIPLY; side++)
        if (value_is_integer(value->operands[side], &integer) && llabs(integer) < EXTENT_LIMIT)
            return add_multiple(sum, value->operands[!side], factor * integer);
    int place = 0;
    while (place < sum->count && sum->values[place] != value)
        place++;
    if (place == MOST_TERMS)
        return false;
    sum->count = greatest(sum->count, place + 1);
    sum->values[place] = value;
    sum->factors[place] += factor;
    return true;
}

const Value *plus_multiple(Program *program, const Value *sum, const Value *value, int64_t factor) {
    value = value_binary(program, OP_MULTIPLY, value, value_integer(program, llabs(factor)));
    return value_binary(program, factor < 0 ? OP_SUBTRACT : OP_ADD, sum, value);
}

/* An index or a size. The multiples of other values may wrap, as those of a hash do. */
static bool is_small(const Program *program, const Value *value) {
    return value->op == OP_INDEX ||
           (value->op == OP_SYMBOL && program->symbols.items[value->ref].is_size);
}

/* Whether it is an index that stays from 0 to below `end`. */
static bool stays_below(const Program *program, const Value *value, int64_t end) {
    int64_t extent = value->op == OP_INDEX && starts_at_zero(program, value->ref)
                         ? index_fixed_extent(program, value->ref)
                         : -1;
    return extent >= 0 && extent <= end;
}

/* (j + 64 * b) // 128 is b // 2 if j stays below 64. NULL for a sum of another form. */
static const Value *divide_blocks(Program *program, const Linear *sum, int64_t divisor) {
    int64_t length = sum->factors[1];
    return sum->count == 2 && !sum->constant && sum->factors[0] == 1 && length > 1 &&
                   divisor > length && divisor % length == 0 && is_small(program, sum->values[1]) &&
                   stays_below(program, sum->values[0], length)
               ? value_with(program, OP_FLOOR_DIVIDE, sum->values[1], divisor / length)
               : NULL;
}

const Value *take_out_multiples(Program *program, const Value *value, const Value *original,
                                void *context) {
    (void)original, (void)context;
    Linear sum = {0};
    int64_t divisor;
    if ((value->op != OP_FLOOR_DIVIDE && value->op != OP_MODULO) ||
        !value_is_integer(value->operands[1], &divisor) || divisor < 2 ||
        !add_multiple(&sum, value->operands[0], 1))
        return value;
    const Value *blocks = value->op == OP_MODULO ? NULL : divide_blocks(program, &sum, divisor);
    if (blocks)
        return blocks;
    const Value *whole = value_integer(program, 0), *rest = value_integer(program, sum.constant);
    for (int i = 0; i < sum.count; i++)
        if (sum.factors[i] % divisor || !is_small(program, sum.values[i]))
            rest = plus_multiple(program, rest, sum.values[i], sum.factors[i]);
        else
            whole = plus_multiple(program, whole, sum.values[i], sum.factors[i] / divisor);
    if (stays_below(program, rest, divisor))
        return value->op == OP_MODULO ? rest : whole;
    rest = value_binary(program, value->op, rest, value->operands[1]);
    return value->op == OP_MODULO ? rest : value_binary(program, OP_ADD, whole, rest);
}
