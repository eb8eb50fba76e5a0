/* Gives a softmax that is written plainly the form in which it takes one pass:
 *
 *     sum(j: bf16(e[j] / sum(j: e[j])) * v[j])   becomes   sum(j: bf16(e[j]) * v[j]) / sum(j: e[j])
 *
 * The weights e are at most 1, so no cast of them overflows. A bf16 also holds them times a scale.
 *
 * Where the softmax pools its terms with others, its `top` is more than their own maximum m:
 *
 *     sum(j: bf16(exp(x - top)) * v[j])   becomes   sum(j: bf16(exp(x - m)) * v[j]) * exp(m - top)
 */
#include "compiler/normalize/normalize.h"

#include "ir/index/approximation.h"

#include <math.h>

/* Takes a factor out of the weights of a sum over `axes`. */
typedef struct {
    IndexSet axes;
    /* What is left of a weight, or NULL if the value is none that has such a factor. */
    const Value *(*take)(Program *program, const Value *value, IndexSet axes, const Value **factor);
    const Value *factor;
} Extraction;

/* A term without that factor; or NULL. */
static const Value *extract(Program *program, const Value *value, Extraction *extraction,
                            int depth) {
    const Value *rest = extraction->take(program, value, extraction->axes, &extraction->factor);
    if (rest || depth == 0)
        return rest;
    int sides = value->op == OP_MULTIPLY ? 2 : value->op == OP_DIVIDE;
    for (int side = 0; side < sides; side++) {
        const Value *factors[] = {value->operands[0], value->operands[1]};
        factors[side] = extract(program, factors[side], extraction, depth - 1);
        if (factors[side])
            return value_binary(program, value->op, factors[0], factors[1]);
    }
    if (value->op != OP_CAST || !rounds_weight(value->operands[0]))
        return NULL;
    const Value *narrow = value->operands[0];
    rest = extract(program, narrow->operands[0], extraction, depth - 1);
    return rest ? value_cast(program, value->type, value_cast(program, narrow->type, rest)) : NULL;
}

/* The sum without that factor; or NULL. */
static const Value *extract_from_sum(Program *program, const Value *sum, Extraction *extraction) {
    enum { DEEPEST_FACTOR = 8 };
    const Value *term =
        sum->op == OP_SUM ? extract(program, sum->operands[0], extraction, DEEPEST_FACTOR) : NULL;
    return term ? value_reduce(program, OP_SUM, sum->bound, term) : NULL;
}

/* A sum of nothing is 0, whatever its factor. */
static const Value *unless_empty(Program *program, IndexSet axes, const Value *value) {
    FOR_EACH_INDEX (axis, axes)
        value = value_select(program, value_inside(program, axis, program->indices.items[axis].low),
                             value, value_real(program, 0));
    return value;
}

static const Value *take_total(Program *program, const Value *value, IndexSet axes,
                               const Value **divisor) {
    const Value *total = normalising_total(value);
    /* This total is 0 only if there are no terms, and then so is the sum. */
    if (total)
        *divisor =
            value_select(program, value_binary(program, OP_EQUAL, total, value_real(program, 0)),
                         value_real(program, 1), total);
    return total && total->bound == axes ? total->operands[0] : NULL;
}

static const Value *take_pooled_total(Program *program, const Value *value, IndexSet axes,
                                      const Value **divisor) {
    (void)program;
    const Value *total = pooled_total(value, divisor);
    return total && total->bound == axes ? total->operands[0] : NULL;
}

static const Value *divide_after_sum(Program *program, const Value *value, const Value *original,
                                     void *context) {
    (void)original, (void)context;
    if (value->op != OP_SUM || value->operands[0]->op != OP_MULTIPLY)
        return value;
    Extraction plain = {value->bound, .take = take_total};
    Extraction pooled = {value->bound, .take = take_pooled_total};
    const Value *sum = extract_from_sum(program, value, &plain);
    if (sum)
        return value_binary(program, OP_DIVIDE, sum, plain.factor);
    sum = extract_from_sum(program, value, &pooled);
    return sum ? unless_empty(program, value->bound,
                              value_binary(program, OP_DIVIDE, sum, pooled.factor))
               : value;
}

static const Value *take_excess(Program *program, const Value *value, IndexSet axes,
                                const Value **factor) {
    const Value *maximum = pooled_maximum(value);
    if (!maximum || maximum->bound != axes)
        return NULL;
    const Value *x = value->operands[0]->operands[0], *top = value->operands[0]->operands[1];
    *factor = value_unary(program, value->op, value_binary(program, OP_SUBTRACT, maximum, top));
    return value_unary(program, value->op,
                       value_binary(program, OP_SUBTRACT, x, guarded_maximum(program, maximum)));
}

static const Value *shift_after_sum(Program *program, const Value *value, const Value *original,
                                    void *context) {
    (void)original, (void)context;
    Extraction excess = {value->bound, .take = take_excess};
    const Value *sum = extract_from_sum(program, value, &excess);
    return sum ? unless_empty(program, value->bound,
                              value_binary(program, OP_MULTIPLY, sum, excess.factor))
               : value;
}

/* A mask of the scores is enough for the weights too. */
static const Value *mask_once(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)original, (void)context;
    const Value *maximum = masked_maximum(value);
    return maximum ? value_unary(program, value->operands[1]->op,
                                 value_binary(program, OP_SUBTRACT, maximum->operands[0],
                                              guarded_maximum(program, maximum)))
                   : value;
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

/* The library's logsumexp sums the magnitudes of its terms, only to see a NaN beside a maximum of
 * +inf. That would cost attention a fifth of its time. */
static const Value *skip_magnitudes(Program *program, const Value *value, const Value *original,
                                    void *context) {
    const ValueList *rounded = context;
    const Value *const *arms = original->operands;
    if (original->op != OP_SELECT || arms[0]->op != OP_EQUAL || arms[1]->op != OP_SUM ||
        !value_is_real(arms[0]->operands[1], INFINITY) || value->op != OP_SELECT)
        return value;
    const Value *top = arms[0]->operands[0], *term = arms[1]->operands[0];
    if (top->op != OP_REDUCE_MAX || top->bound != arms[1]->bound || term->op != OP_ABS ||
        term->operands[0] != top->operands[0] ||
        !value_is_under(program, top, rounded->items, rounded->count))
        return value;
    return value_select(program, value->operands[0], value_real(program, INFINITY),
                        value->operands[2]);
}

/* The weights that are rounded to 16 bits for a contraction. */
static ValueList find_rounded_weights(const Program *program, const ValueList *live) {
    ValueList rounded = {0};
    for (size_t i = 0; i < live->count; i++) {
        Contraction contraction;
        for (int side = 0; side < 2 && contraction_match(&contraction, program, live->items[i]);
             side++)
            if (rounds_weight(contraction.factors[side]))
                LIST_PUSH(program->arena, rounded, contraction.factors[side]);
    }
    return rounded;
}

void normalize_softmax(Program *program) {
    ValueList live = values_live(program), weights = {0};
    for (size_t i = 0; i < live.count; i++)
        if (masked_maximum(live.items[i])) {
            program_rewrite(program, mask_once, NULL);
            live = values_live(program);
            break;
        }
    for (size_t i = 0; i < live.count; i++)
        if (is_any_weight(live.items[i]))
            LIST_PUSH(program->arena, weights, live.items[i]);
    if (!weights.count)
        return;
    ValueList rounded = find_rounded_weights(program, &live);
    program_rewrite(program, skip_magnitudes, &rounded);
    program_rewrite(program, scale_by_reciprocal, &weights);
    program_rewrite(program, divide_after_sum, NULL);
    program_rewrite(program, shift_after_sum, NULL);
}
