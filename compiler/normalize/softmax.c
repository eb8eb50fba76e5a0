/* Gives a softmax that is written plainly the form in which it takes one pass:
 *
 *     sum(j: bf16(e[j] / sum(j: e[j])) * v[j])   becomes   sum(j: bf16(e[j]) * v[j]) / sum(j: e[j])
 *
 * The weights e are at most 1, so no cast of them overflows. A bf16 also holds them times a scale.
 */
#include "compiler/normalize/normalize.h"

#include "ir/index/approximation.h"

#include <math.h>

/* A factor without its division by `total`, a sum of weights; or NULL. */
static const Value *undivided(Program *program, const Value *value, IndexSet axes,
                              const Value **total) {
    *total = normalising_total(value);
    if (*total)
        return (*total)->operands[0];
    int side = side_to_follow(program, value, axes);
    if (side >= 0) {
        const Value *factors[] = {value->operands[0], value->operands[1]};
        factors[side] = undivided(program, factors[side], axes, total);
        return factors[side] ? value_binary(program, value->op, factors[0], factors[1]) : NULL;
    }
    if (value->op != OP_CAST || !rounds_weight(value->operands[0]))
        return NULL;
    const Value *narrow = value->operands[0];
    const Value *weight = undivided(program, narrow->operands[0], axes, total);
    return weight ? value_cast(program, value->type, value_cast(program, narrow->type, weight))
                  : NULL;
}

static const Value *divide_after_sum(Program *program, const Value *value, const Value *original,
                                     void *context) {
    (void)original, (void)context;
    if (value->op != OP_SUM || value->operands[0]->op != OP_MULTIPLY)
        return value;
    for (int side = 0; side < 2; side++) {
        const Value *factors[] = {value->operands[0]->operands[0], value->operands[0]->operands[1]};
        const Value *total;
        factors[side] = undivided(program, factors[side], value->bound, &total);
        if (!factors[side] || total->bound != value->bound)
            continue;
        const Value *sum = value_reduce(program, OP_SUM, value->bound,
                                        value_binary(program, OP_MULTIPLY, factors[0], factors[1]));
        /* The total is 0 only if there are no terms, and then so is the sum. */
        const Value *is_empty = value_binary(program, OP_EQUAL, total, value_real(program, 0));
        return value_binary(program, OP_DIVIDE, sum,
                            value_select(program, is_empty, value_real(program, 1), total));
    }
    return value;
}

/* One that a float holds with all its bits: of a constant, or of the root of a size. */
static bool has_reciprocal(const Program *program, const Value *divisor) {
    if (divisor->op == OP_CONSTANT)
        return isnormal(divisor->constant.real) && isnormal(1 / divisor->constant.real);
    const Value *size = divisor->op == OP_SQRT && divisor->operands[0]->op == OP_CAST
                            ? divisor->operands[0]->operands[0]
                            : divisor;
    return size->op == OP_SYMBOL && program->symbols.items[size->ref].is_size;
}

/* A division of each score would take longer than its contraction. */
static const Value *scale_by_reciprocal(Program *program, const Value *value, const Value *original,
                                        void *scores) {
    const ValueList *list = scores;
    if (value->op != OP_DIVIDE || !has_reciprocal(program, value->operands[1]) ||
        !contraction_match(&(Contraction){0}, program, value->operands[0]) ||
        !value_is_under(program, original, list->items, list->count))
        return value;
    return value_binary(
        program, OP_MULTIPLY, value->operands[0],
        value_binary(program, OP_DIVIDE, value_real(program, 1), value->operands[1]));
}

void normalize_softmax(Program *program) {
    ValueList live = values_live(program), weights = {0};
    for (size_t i = 0; i < live.count; i++)
        if (is_weight(live.items[i]))
            LIST_PUSH(program->arena, weights, live.items[i]);
    if (!weights.count)
        return;
    program_rewrite(program, scale_by_reciprocal, &weights);
    program_rewrite(program, divide_after_sum, NULL);
}
