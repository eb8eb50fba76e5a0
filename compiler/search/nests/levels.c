/* Takes a product with quantized weights to the tensor cores, where the program makes them in f32:
 *
 *     sum(b, j: x * (scale * level - least * count))
 *     sum(b: scale * sum(j: x * f16(level)) - least * sum(j: x * f16(count)))
 *
 * The casts to the type of `x` are exact, so only the order of the arithmetic changes. */
#include "compiler/search/nests/rewrites.h"

#include <math.h>

enum { MOST_FACTORS = 6, SHALLOWEST = 16 };

/* A product of factors. */
typedef struct {
    const Value *factors[MOST_FACTORS];
    int count;
} Term;

static bool add_factors(Term *term, const Value *value) {
    if (value->op == OP_MULTIPLY)
        return add_factors(term, value->operands[0]) && add_factors(term, value->operands[1]);
    if (term->count == MOST_FACTORS)
        return false;
    term->factors[term->count++] = value;
    return true;
}

static const Value *take_factor(Term *term, int place) {
    const Value *factor = term->factors[place];
    for (term->count--; place < term->count; place++)
        term->factors[place] = term->factors[place + 1];
    return factor;
}

/* Whether an f32 was widened from a number that `type` holds too. */
static bool is_exact_in(const Program *program, Type type, const Value *factor) {
    if (factor->op != OP_CAST)
        return false;
    const Value *narrow = factor->operands[0];
    if (type_is_float(narrow->type))
        return narrow->type == type ||
               (type_bits(narrow->type) <= 8 && narrow->type != TYPE_F8E8M0);
    ValueRange range = value_range(program, narrow);
    return fmax(-range.low, range.high) <= ldexp(2, type_fraction_bits(type));
}

/* Takes the factor with the most indices that `type` holds; NULL if it holds none. */
static const Value *take_level(const Program *program, Term *term, Type type) {
    int best = -1;
    for (int i = 0; i < term->count; i++)
        if (is_exact_in(program, type, term->factors[i]) &&
            (best < 0 || __builtin_popcountll(term->factors[i]->free) >
                             __builtin_popcountll(term->factors[best]->free)))
            best = i;
    return best < 0 ? NULL : take_factor(term, best);
}

/* Takes the 16-bit factor that runs along all the summed axes; NULL if there is none. */
static const Value *take_activation(Term *term, IndexSet summed) {
    for (int i = 0; i < term->count; i++) {
        const Value *factor = term->factors[i];
        Type type = factor->op == OP_CAST ? factor->operands[0]->type : TYPE_F32;
        if ((type == TYPE_F16 || type == TYPE_BF16) && !(summed & ~factor->free))
            return take_factor(term, i);
    }
    return NULL;
}

/* Multiplies out a weight that is a sum or a difference. Returns that one, or NULL. */
static const Value *multiply_out(Term *terms) {
    for (int i = 0; i < terms[0].count; i++) {
        const Value *sum = terms[0].factors[i];
        if (sum->op != OP_ADD && sum->op != OP_SUBTRACT)
            continue;
        Term first = terms[0];
        take_factor(&first, i);
        Term second = first;
        if (!add_factors(&first, sum->operands[0]) || !add_factors(&second, sum->operands[1]))
            return NULL;
        terms[0] = first;
        terms[1] = second;
        return sum;
    }
    return NULL;
}

/* Whether it is made from loaded data, along all the summed axes and beside the activation. A
 * product of two matrices is no level, and its scale no activation. */
static bool is_quantized(const Program *program, const Value *level, const Value *activation,
                         IndexSet summed) {
    ValueList parts = values_under(program, &level, 1);
    bool is_loaded = false;
    for (size_t i = 0; i < parts.count; i++)
        is_loaded |= parts.items[i]->op == OP_LOAD && !(summed & ~parts.items[i]->free);
    return is_loaded && level->operands[0]->type != activation->operands[0]->type &&
           !multiplies_matrices(level->operands[0], summed) &&
           level->operands[0]->type != TYPE_BOOL && (level->free & ~activation->free);
}

const Value *sum_by_levels(const Draft *draft, const Value *sum) {
    Program *program = draft->program;
    Term terms[2] = {0};
    if (sum->type != TYPE_F32 || !add_factors(&terms[0], sum->operands[0]))
        return NULL;
    const Value *activation = take_activation(&terms[0], sum->bound);
    if (!activation)
        return NULL;
    Type type = activation->operands[0]->type;
    const Value *both = multiply_out(terms), *levels[2], *products[2];
    int count = both ? 2 : 1;
    bool has_levels = false;
    IndexSet inner = sum->bound;
    for (int i = 0; i < count; i++) {
        levels[i] = take_level(program, &terms[i], type);
        if (!levels[i])
            return NULL;
        has_levels |= is_quantized(program, levels[i], activation, sum->bound);
        for (int k = 0; k < terms[i].count; k++)
            inner &= ~terms[i].factors[k]->free;
    }
    /* A scale would multiply a sum of nothing, and might make it NaN. */
    FOR_EACH_INDEX (axis, inner)
        if (index_fixed_extent(program, axis) <= 0 && (terms[0].count || terms[1].count))
            return NULL;
    if (!has_levels || workload_points(draft, inner) < SHALLOWEST)
        return NULL;
    for (int i = 0; i < count; i++) {
        const Value *level =
            value_cast(program, TYPE_F32, value_cast(program, type, levels[i]->operands[0]));
        const Value *scale = NULL;
        products[i] = value_reduce(program, OP_SUM, inner,
                                   value_binary(program, OP_MULTIPLY, activation, level));
        for (int k = 0; k < terms[i].count; k++)
            scale = scale ? value_binary(program, OP_MULTIPLY, scale, terms[i].factors[k])
                          : terms[i].factors[k];
        products[i] = scale ? value_binary(program, OP_MULTIPLY, scale, products[i]) : products[i];
    }
    const Value *total =
        both ? value_binary(program, both->op, products[0], products[1]) : products[0];
    return inner == sum->bound ? total : value_reduce(program, OP_SUM, sum->bound & ~inner, total);
}
