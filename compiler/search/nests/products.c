/* Clears away what hides a matrix product from the tensor cores and TMA. */
#include "compiler/search/nests/rewrites.h"

#include "compiler/search/loops/loops.h"
#include "compiler/search/nests/linear.h"
#include "compiler/search/sketch.h"
#include "ir/index/factors.h"

enum { MOST_FACTORS = 8, SHORTEST_BLOCK = 16 };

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

/* The n of a scale that sees the axis only as k // n; or 0. */
static int64_t find_block(const Draft *draft, const Value *term, int axis) {
    const Program *program = draft->program;
    if (!starts_at_zero(program, axis) || !has_range_at_launch(program, INDEX_BIT(axis)))
        return 0;
    ValueList parts = values_along(program, term, INDEX_BIT(axis));
    int64_t block = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *load = parts.items[i];
        int64_t own = load->op == OP_LOAD ? sole_divisor(program, load, axis) : 0;
        if (own >= SHORTEST_BLOCK && workload_points(draft, INDEX_BIT(axis)) > (double)own &&
            (!block || own < block))
            block = own;
    }
    return block;
}

/* Whether the terms are 0 where the last block passes the axis's end. One factor must end there,
 * and each other one must too, or be an integer, or be the block's scale. */
static bool vanishes_beyond(Program *program, const Value *sum, int axis, int64_t length) {
    Factors factors = {0};
    gather_factors(program, &factors, sum->operands[0], INDEX_BIT(axis));
    const Value *inside = value_binary(program, OP_LESS, value_index(program, axis),
                                       program->indices.items[axis].high);
    bool any_ends = false;
    for (int i = 0; i < factors.count; i++) {
        const Value *factor = factors.varying[i];
        const Value *padded = value_select(program, inside, factor, zero_of(program, factor->type));
        int64_t divisor = sole_divisor(program, factor, axis);
        if (without_padding(program, padded) == factor)
            any_ends = true;
        else if (!(divisor && divisor % length == 0) &&
                 !(factor->op == OP_CAST && type_is_integer(factor->operands[0]->type)))
            return false;
    }
    return any_ends && factors.count < MOST_FACTORS;
}

/* The sum with an axis for the blocks that share a scale, and one within them; or NULL. */
static const Value *sum_in_blocks(Draft *draft, const Value *sum, int axis, int64_t length) {
    Program *program = draft->program;
    Index range = program->indices.items[axis];
    int64_t extent = index_fixed_extent(program, axis);
    if ((extent < 0 || extent % length) && !vanishes_beyond(program, sum, axis, length))
        return NULL;
    int block = add_axis(draft, arena_format(program->arena, "%s_block", range.name),
                         divided_up(program, range.high, length));
    int within = add_axis(draft, arena_format(program->arena, "%s_within", range.name),
                          value_integer(program, length));
    if (within < 0)
        return NULL;
    const Value *term = value_replace_index(
        program, sum->operands[0], axis,
        plus_multiple(program, value_index(program, within), value_index(program, block), length));
    IndexSet axes = (sum->bound & ~INDEX_BIT(axis)) | INDEX_BIT(block) | INDEX_BIT(within);
    return term ? value_reduce(program, OP_SUM, axes,
                               value_rewrite(program, term, take_out_multiples, NULL))
                : NULL;
}

/* A product of small integers that is scaled in f32 is first summed along the axes that no scale
 * has. Returns the axes left. */
static IndexSet sum_integers_first(Program *program, Factors *factors, IndexSet summed) {
    for (int i = 0; i < factors->count; i++) {
        const Value *factor = factors->varying[i];
        IndexSet axes = factor->op == OP_CAST && factor->operands[0]->type == TYPE_I64 ? summed : 0;
        for (int other = 0; other < factors->count; other++)
            axes &= other == i ? factor->free : ~factors->varying[other]->free;
        const Value *sum = axes ? value_reduce(program, OP_SUM, axes,
                                               with_factors_alike(program, factor->operands[0]))
                                : NULL;
        if (sum && axes != summed && contraction_match(&(Contraction){0}, program, sum)) {
            factors->varying[i] = value_cast(program, TYPE_F32, sum);
            return summed & ~axes;
        }
    }
    return summed;
}

static const Value *simplify_sum(Draft *draft, const Value *value) {
    Program *program = draft->program;
    Factors factors = {0};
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
    IndexSet left =
        pair_factors(draft, &factors, sum_integers_first(program, &factors, value->bound));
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

static bool has_contraction_along(const Program *program, const Value *value, IndexSet axes) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->bound & axes) &&
            contraction_match(&(Contraction){0}, program, parts.items[i]))
            return true;
    return false;
}

/* Whether the term has a product of integer matrices, or a factor of up to 16 bits that several of
 * the sum's results share. */
static bool shares_narrow_factor(Program *program, const Value *sum) {
    Factors factors = {0};
    gather_factors(program, &factors, sum->operands[0], sum->bound);
    for (int i = 0; i < factors.count; i++) {
        const Value *factor = factors.varying[i];
        const Value *source = factor->op == OP_CAST ? factor->operands[0] : factor;
        if (source->type == TYPE_I64 ? multiplies_matrices(source, sum->bound)
                                     : type_bytes(source->type) <= 2 && (sum->free & ~factor->free))
            return true;
    }
    return false;
}

/* Blocks are worth their axes only if they bring a product to the tensor cores. */
static const Value *simplify_product(Program *program, const Value *value, const Value *original,
                                     void *draft) {
    (void)original;
    if (value->op != OP_SUM || value->transient)
        return value;
    const Value *plain = simplify_sum(draft, value);
    FOR_EACH_INDEX (axis, shares_narrow_factor(program, value) ? value->bound : 0) {
        int64_t length = find_block(draft, value->operands[0], axis);
        const Value *blocks = length && !has_contraction_along(program, plain, value->bound)
                                  ? sum_in_blocks(draft, value, axis, length)
                                  : NULL;
        if (!blocks)
            continue;
        const Value *simpler = simplify_sum(draft, blocks);
        if (has_contraction_along(program, simpler, blocks->bound))
            return simpler;
    }
    return plain;
}

void simplify_products(Draft *draft) {
    program_rewrite(draft->program, simplify_product, draft);
}
