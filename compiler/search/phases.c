/* A sum over r whose term is 0 unless (e - r) % n == 0 becomes one over r = n * q + e % n. An index
 * in e is then split into its quotient and its remainder, the phase, so that the factor which has r
 * no longer varies with the quotient: each phase is a plain product. */
#include "compiler/search/rewrites.h"

#include <stdlib.h>

enum { MOST_TERMS = 16, MOST_PHASES = 8 };

/* A constant plus multiples of values. */
typedef struct {
    const Value *values[MOST_TERMS];
    int64_t factors[MOST_TERMS], constant;
    int count;
} Linear;

static bool add_multiple(Linear *sum, const Value *value, int64_t factor) {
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
    if (sum->count == MOST_TERMS)
        return false;
    sum->values[sum->count] = value;
    sum->factors[sum->count++] = factor;
    return true;
}

static const Value *plus_multiple(Program *program, const Value *sum, const Value *value,
                                  int64_t factor) {
    value = value_binary(program, OP_MULTIPLY, value, value_integer(program, llabs(factor)));
    return value_binary(program, factor < 0 ? OP_SUBTRACT : OP_ADD, sum, value);
}

/* Takes the multiples of the divisor out of a quotient or a remainder. */
static const Value *take_out_multiples(Program *program, const Value *value, const Value *original,
                                       void *context) {
    (void)original, (void)context;
    Linear sum = {0};
    int64_t divisor;
    if ((value->op != OP_FLOOR_DIVIDE && value->op != OP_MODULO) ||
        !value_is_integer(value->operands[1], &divisor) || divisor < 2 ||
        !add_multiple(&sum, value->operands[0], 1))
        return value;
    const Value *whole = value_integer(program, 0), *rest = value_integer(program, sum.constant);
    for (int i = 0; i < sum.count; i++)
        if (sum.factors[i] % divisor)
            rest = plus_multiple(program, rest, sum.values[i], sum.factors[i]);
        else
            whole = plus_multiple(program, whole, sum.values[i], sum.factors[i] / divisor);
    rest = value_binary(program, value->op, rest, value->operands[1]);
    return value->op == OP_MODULO ? rest : value_binary(program, OP_ADD, whole, rest);
}

static bool is_zero(const Program *program, const Value *value) {
    if (value->op == OP_CAST)
        return is_zero(program, value->operands[0]);
    if (value->op == OP_MULTIPLY)
        return is_zero(program, value->operands[0]) || is_zero(program, value->operands[1]);
    const Value *outside = value->op == OP_LOAD ? program->tensors.items[value->ref].outside : NULL;
    int64_t subscript;
    for (int d = 0; outside && d < value->operand_count; d++)
        if (value_is_integer(value->operands[d], &subscript) && subscript < 0)
            return is_zero(program, outside);
    return value->op == OP_CONSTANT && type_encode(value->type, value->constant) == 0;
}

static const Value *truth(Program *program, bool holds) {
    return value_constant(program, TYPE_BOOL, (Number){.integer = holds});
}

static bool starts_at_zero(const Program *program, int index) {
    int64_t low;
    return value_is_integer(program->indices.items[index].low, &low) && low == 0;
}

/* The test that leaves a sum every `step`th term along `axis`, from `phase` on. */
typedef struct {
    const Value *test, *phase;
    int64_t step;
    int axis;
} Sieve;

static bool match_sieve(Sieve *sieve, Program *program, const Value *sum, const Value *test) {
    int64_t zero;
    Linear dividend = {0};
    const Value *remainder = test->op == OP_EQUAL ? test->operands[0] : test;
    if (test->op != OP_EQUAL || remainder->op != OP_MODULO ||
        !value_is_integer(test->operands[1], &zero) || zero != 0 ||
        !value_is_integer(remainder->operands[1], &sieve->step) || sieve->step < 2 ||
        sieve->step > MOST_PHASES || __builtin_popcountll(test->free & sum->bound) != 1 ||
        !add_multiple(&dividend, remainder->operands[0], 1))
        return false;
    sieve->test = test;
    sieve->axis = index_after(test->free & sum->bound, -1);
    int64_t slope = 0;
    for (int i = 0; i < dividend.count; i++)
        if (dividend.values[i] == value_index(program, sieve->axis))
            slope += dividend.factors[i];
        else if (dividend.values[i]->free & sum->bound)
            return false;
    const Value *start = value_replace_index(program, remainder->operands[0], sieve->axis,
                                             value_integer(program, 0));
    if (llabs(slope) != 1 || !start || !starts_at_zero(program, sieve->axis) ||
        index_fixed_extent(program, sieve->axis) < 1)
        return false;
    sieve->phase = value_binary(program, OP_MODULO,
                                plus_multiple(program, value_integer(program, 0), start, -slope),
                                remainder->operands[1]);
    return is_zero(program, value_replace(program, sum->operands[0], test, truth(program, false)));
}

typedef struct {
    Draft *draft;
    int64_t steps[MAX_INDICES]; /* by which the indices in the phases are to be split, or 0 */
} Splitter;

static const Value *ceiling(Program *program, const Value *extent, int64_t step) {
    return value_binary(program, OP_FLOOR_DIVIDE,
                        value_binary(program, OP_ADD, extent, value_integer(program, step - 1)),
                        value_integer(program, step));
}

static int add_quotient(Draft *draft, int index, int64_t step) {
    const Index *range = &draft->program->indices.items[index];
    return add_axis(draft, arena_format(draft->program->arena, "%s_step", range->name),
                    ceiling(draft->program, range->high, step));
}

/* Whether `position`, made of a quotient and a remainder, is below the end of `index`. */
static const Value *is_within(Program *program, int index, int64_t step, const Value *position) {
    int64_t extent = index_fixed_extent(program, index);
    return extent >= 0 && extent % step == 0
               ? truth(program, true)
               : value_binary(program, OP_LESS, position, program->indices.items[index].high);
}

static const Value *skip_zeros(Splitter *splitter, const Value *sum, const Sieve *sieve) {
    Program *program = splitter->draft->program;
    int quotient = add_quotient(splitter->draft, sieve->axis, sieve->step);
    if (quotient < 0)
        return sum;
    const Value *within =
        is_within(program, sieve->axis, sieve->step, value_index(program, sieve->axis));
    const Value *term = value_replace_index(
        program, value_replace(program, sum->operands[0], sieve->test, within), sieve->axis,
        plus_multiple(program, sieve->phase, value_index(program, quotient), sieve->step));
    if (!term)
        return sum;
    FOR_EACH_INDEX (index, sieve->phase->free)
        splitter->steps[index] = sieve->step;
    return value_reduce(program, OP_SUM,
                        (sum->bound & ~INDEX_BIT(sieve->axis)) | INDEX_BIT(quotient), term);
}

static const Value *sift(Program *program, const Value *value, const Value *original,
                         void *splitter) {
    (void)original;
    ValueList parts = values_under(program, value->operands, value->op == OP_SUM);
    for (size_t i = 0; i < parts.count; i++) {
        Sieve sieve;
        const Value *shorter = match_sieve(&sieve, program, value, parts.items[i])
                                   ? skip_zeros(splitter, value, &sieve)
                                   : value;
        if (shorter != value)
            return sift(program, shorter, original, splitter);
    }
    return value;
}

static void split_index(Draft *draft, const Statement **place, int index, int64_t step) {
    Program *program = draft->program;
    const char *name = program->indices.items[index].name;
    int quotient = add_quotient(draft, index, step);
    int phase = add_axis(draft, arena_format(program->arena, "%s_phase", name),
                         value_integer(program, step));
    if (phase < 0)
        return;
    const Value *position =
        plus_multiple(program, value_index(program, phase), value_index(program, quotient), step);
    Statement split = **place;
    const Value **parts[MAX_RANK + 2] = {&split.value, &split.guard};
    int count = 2 + program->tensors.items[split.tensor].rank;
    for (int i = 2; i < count; i++)
        parts[i] = &split.subscripts[i - 2];
    split.guard = split.guard ? split.guard : truth(program, true);
    for (int i = 0; i < count; i++)
        if (!(*parts[i] = value_replace_index(program, *parts[i], index, position)))
            return;
    split.guard =
        value_binary(program, OP_AND, is_within(program, index, step, position), split.guard);
    split.guard = split.guard == truth(program, true) ? NULL : split.guard;
    split.axes = (split.axes & ~INDEX_BIT(index)) | INDEX_BIT(quotient) | INDEX_BIT(phase);
    *edit_statement(draft, place) = split;
}

bool split_phases(Draft *draft) {
    Program *program = draft->program;
    Splitter splitter = {.draft = draft};
    size_t indices = program->indices.count;
    program_rewrite(program, sift, &splitter);
    if (program->indices.count == indices)
        return false;
    StatementList *loose = loose_statements(draft);
    for (size_t i = 0; i < loose->count; i++)
        FOR_EACH_INDEX (index,
                        loose->items[i]->axes & ~bounds_indices(program, loose->items[i]->axes))
            if (splitter.steps[index] && starts_at_zero(program, index) &&
                is_known_at_launch(program, program->indices.items[index].high) &&
                workload_points(draft, INDEX_BIT(index)) > (double)splitter.steps[index])
                split_index(draft, &loose->items[i], index, splitter.steps[index]);
    program_rewrite(program, take_out_multiples, NULL);
    return true;
}
