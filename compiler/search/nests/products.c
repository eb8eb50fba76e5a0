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

/* The two factors that alone have some of the summed axes, and have the fewest points together, as
 * their sum over those. NULL if no such matrix product saves terms or suits the tensor cores. */
static const Value *cheapest_pair(const Draft *draft, const Factors *factors, IndexSet summed,
                                  int *pair) {
    Program *program = draft->program;
    const Value *best = NULL;
    IndexSet all = 0;
    for (int i = 0; i < factors->count; i++)
        all |= factors->varying[i]->free;
    double all_points = workload_points(draft, all);
    for (int i = 0; i < factors->count; i++)
        for (int k = i + 1; k < factors->count; k++) {
            const Value *left = factors->varying[i], *right = factors->varying[k];
            IndexSet axes = left->free & right->free & summed;
            for (int other = 0; other < factors->count; other++)
                axes &= other == i || other == k ? axes : ~factors->varying[other]->free;
            if (!axes || !(left->free & ~right->free) || !(right->free & ~left->free) ||
                (best && workload_points(draft, left->free | right->free) >=
                             workload_points(draft, best->free | best->bound)))
                continue;
            const Value *sum = value_reduce(program, OP_SUM, axes, times(program, left, right));
            if (2 * workload_points(draft, left->free | right->free) > all_points &&
                !contraction_match(&(Contraction){0}, program, sum))
                continue;
            best = sum;
            pair[0] = i;
            pair[1] = k;
        }
    return best;
}

/* Takes a sum of three or more factors two at a time, as an einsum is. Returns the axes left. */
static IndexSet pair_factors(const Draft *draft, Factors *factors, IndexSet summed) {
    while (factors->count > 2) {
        int pair[2];
        const Value *inner = cheapest_pair(draft, factors, summed, pair);
        if (!inner)
            break;
        factors->varying[pair[0]] = inner;
        factors->varying[pair[1]] = factors->varying[--factors->count];
        summed &= ~inner->bound;
    }
    return summed;
}

/* The sum of several matrix products' terms, as the sum of those products; or NULL. */
static const Value *sum_apart(Program *program, const Value *term, IndexSet axes) {
    if (multiplies_matrices(term, axes))
        return value_reduce(program, OP_SUM, axes, term);
    if (term->op != OP_ADD && term->op != OP_SUBTRACT)
        return NULL;
    const Value *left = sum_apart(program, term->operands[0], axes);
    const Value *right = left ? sum_apart(program, term->operands[1], axes) : NULL;
    return right ? value_binary(program, term->op, left, right) : NULL;
}

static const Value *simplify_product(Program *program, const Value *value, const Value *original,
                                     void *draft) {
    (void)original;
    Factors factors = {0};
    if (value->op != OP_SUM || value->transient)
        return value;
    const Value *by_levels = sum_by_levels(draft, value);
    if (by_levels)
        return by_levels;
    const Value *apart = sum_apart(program, value->operands[0], value->bound);
    if (apart && apart != value)
        return apart;
    gather_factors(program, &factors, value->operands[0], value->bound);
    if (factors.count < 2 || factors.count == MOST_FACTORS)
        return value;
    const Value *term = NULL;
    for (int i = 0; i < factors.count; i++)
        factors.varying[i] = without_padding(program, factors.varying[i]);
    IndexSet left = pair_factors(draft, &factors, value->bound);
    /* Weights along the summed axes go first, and so become part of one matrix. */
    for (int has_own = 0; has_own < 2; has_own++)
        for (int i = 0; i < factors.count; i++)
            if ((factors.count == 2 || (factors.varying[i]->free & ~left)) == has_own)
                term = times(program, term, factors.varying[i]);
    const Value *sum = value_reduce(program, OP_SUM, left, term);
    bool is_paired = left != value->bound;
    bool is_regrouped =
        multiplies_matrices(term, left) && !multiplies_matrices(value->operands[0], left);
    if (sum == value ||
        !(is_paired || is_regrouped || contraction_match(&(Contraction){0}, program, sum)))
        return value;
    sum = times(program, factors.scale, sum);
    sum = factors.divisor ? value_binary(program, OP_DIVIDE, sum, factors.divisor) : sum;
    /* A sum of nothing is 0, even where its divisor is. */
    FOR_EACH_INDEX (axis, factors.scale || factors.divisor || is_paired ? value->bound : 0)
        sum = value_select(program, value_inside(program, axis, program->indices.items[axis].low),
                           sum, zero_of(program, sum->type));
    return sum;
}

void simplify_products(Draft *draft) {
    program_rewrite(draft->program, simplify_product, draft);
}
