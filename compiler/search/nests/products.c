/* Clears away what hides a matrix product from the tensor cores and TMA. */
#include "compiler/search/nests/rewrites.h"

#include "compiler/search/sketch.h"

enum { MOST_FACTORS = 8 };

/* A product, taken apart. */
typedef struct {
    const Value *varying[MOST_FACTORS]; /* along the sum */
    int count;
    const Value *scale, *divisor; /* the rest, or NULL */
} Factors;

static const Value *times(Program *program, const Value *product, const Value *factor) {
    return product ? value_binary(program, OP_MULTIPLY, product, factor) : factor;
}

static void gather_factors(Program *program, Factors *factors, const Value *value,
                           IndexSet summed) {
    if (!(value->free & summed)) {
        factors->scale = times(program, factors->scale, value);
    } else if (value->op == OP_DIVIDE && !(value->operands[1]->free & summed)) {
        factors->divisor = times(program, factors->divisor, value->operands[1]);
        gather_factors(program, factors, value->operands[0], summed);
    } else if (value->op == OP_MULTIPLY && factors->count < MOST_FACTORS) {
        gather_factors(program, factors, value->operands[0], summed);
        gather_factors(program, factors, value->operands[1], summed);
    } else if (factors->count < MOST_FACTORS) {
        factors->varying[factors->count++] = value;
    }
}

/* Whether the comparison says no more than that a subscript of the load is inside its tensor. */
static bool restates_shape(const Program *program, const Value *test, const Value *load) {
    if (test->op == OP_AND)
        return restates_shape(program, test->operands[0], load) &&
               restates_shape(program, test->operands[1], load);
    if (test->op != OP_LESS && test->op != OP_LESS_EQUAL)
        return false;
    const Value *const *shape = program->tensors.items[load->ref].shape;
    bool is_strict = test->op == OP_LESS;
    for (int d = 0; d < load->operand_count; d++) {
        int64_t low, high, extent;
        if (test->operands[1] == load->operands[d] && value_is_integer(test->operands[0], &low) &&
            low == -(int)is_strict)
            return true;
        if (test->operands[0] != load->operands[d])
            continue;
        if (value_is_integer(test->operands[1], &high) && value_is_integer(shape[d], &extent)
                ? high == extent - !is_strict
                : is_strict && test->operands[1] == shape[d])
            return true;
    }
    return false;
}

/* A kernel's read outside a tensor gives 0, unless the tensor says otherwise. */
static const Value *without_padding(Program *program, const Value *value) {
    if (value->op == OP_CAST)
        return value_cast(program, value->type, without_padding(program, value->operands[0]));
    if (value->op != OP_SELECT || !is_zero_constant(value->operands[2]))
        return value;
    const Value *kept = without_padding(program, value->operands[1]), *load = factor_load(kept);
    const Value *outside = load ? program->tensors.items[load->ref].outside : NULL;
    return load && (!outside || is_zero_constant(outside)) &&
                   restates_shape(program, value->operands[0], load)
               ? kept
               : value;
}

static const Value *simplify_product(Program *program, const Value *value, const Value *original,
                                     void *context) {
    (void)original, (void)context;
    Factors factors = {0};
    if (value->op != OP_SUM || value->transient)
        return value;
    gather_factors(program, &factors, value->operands[0], value->bound);
    if (factors.count != 2)
        return value;
    const Value *sum = value_reduce(program, OP_SUM, value->bound,
                                    times(program, without_padding(program, factors.varying[0]),
                                          without_padding(program, factors.varying[1])));
    if (sum == value || !contraction_match(&(Contraction){0}, program, sum))
        return value;
    sum = times(program, factors.scale, sum);
    sum = factors.divisor ? value_binary(program, OP_DIVIDE, sum, factors.divisor) : sum;
    /* A sum of nothing is 0, even where its divisor is. */
    FOR_EACH_INDEX (axis, factors.scale || factors.divisor ? value->bound : 0)
        sum = value_select(program, value_inside(program, axis, program->indices.items[axis].low),
                           sum, zero_of(program, sum->type));
    return sum;
}

void simplify_products(Draft *draft) {
    program_rewrite(draft->program, simplify_product, NULL);
}
