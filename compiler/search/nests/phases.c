/* A sum over r whose term is 0 unless (e - r) % n == 0 becomes one over r = n * q + e % n. An index
 * that a product's subscripts divide by n is then split into its quotient and its remainder, the
 * phase: each phase is a plain product. So is each group of a grouped convolution, by the quotient.
 */
#include "compiler/search/nests/linear.h"
#include "compiler/search/nests/rewrites.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_PHASES = 8 };

/* Whether a term is 0, if its other factors are finite. */
static bool vanishes(const Program *program, const Value *value) {
    if (value->op == OP_CAST)
        return vanishes(program, value->operands[0]);
    if (value->op == OP_SELECT)
        return vanishes(program, value->operands[1]) && vanishes(program, value->operands[2]);
    if (value->op == OP_MULTIPLY)
        return vanishes(program, value->operands[0]) || vanishes(program, value->operands[1]);
    const Value *outside = value->op == OP_LOAD ? program->tensors.items[value->ref].outside : NULL;
    int64_t subscript;
    for (int d = 0; outside && d < value->operand_count; d++)
        if (value_is_integer(value->operands[d], &subscript) && subscript < 0)
            return is_zero_constant(outside);
    return is_zero_constant(value);
}

static const Value *truth(Program *program, bool holds) {
    return value_constant(program, TYPE_BOOL, (Number){.integer = holds});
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
    sieve->axis = __builtin_ctzll(test->free & sum->bound);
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
    return vanishes(program, value_replace(program, sum->operands[0], test, truth(program, false)));
}

static int add_quotient(Draft *draft, int index, int64_t step) {
    const Index *range = &draft->program->indices.items[index];
    return add_axis(draft, arena_format(draft->program->arena, "%s_step", range->name),
                    divided_up(draft->program, range->high, step));
}

/* Whether `position`, made of a quotient and a remainder, is below the end of `index`. */
static const Value *is_within(Program *program, int index, int64_t step, const Value *position) {
    int64_t extent = index_fixed_extent(program, index);
    return extent >= 0 && extent % step == 0
               ? truth(program, true)
               : value_binary(program, OP_LESS, position, program->indices.items[index].high);
}

static const Value *skip_zeros(Draft *draft, const Value *sum, const Sieve *sieve) {
    Program *program = draft->program;
    int quotient = add_quotient(draft, sieve->axis, sieve->step);
    if (quotient < 0)
        return sum;
    const Value *within =
        is_within(program, sieve->axis, sieve->step, value_index(program, sieve->axis));
    const Value *term = value_replace_index(
        program, value_replace(program, sum->operands[0], sieve->test, within), sieve->axis,
        plus_multiple(program, sieve->phase, value_index(program, quotient), sieve->step));
    if (!term)
        return sum;
    return value_reduce(program, OP_SUM,
                        (sum->bound & ~INDEX_BIT(sieve->axis)) | INDEX_BIT(quotient), term);
}

static const Value *sift(Program *program, const Value *value, const Value *original, void *draft) {
    (void)original;
    ValueList parts = values_under(program, value->operands, value->op == OP_SUM);
    for (size_t i = 0; i < parts.count; i++) {
        Sieve sieve;
        const Value *shorter = match_sieve(&sieve, program, value, parts.items[i])
                                   ? skip_zeros(draft, value, &sieve)
                                   : value;
        if (shorter != value)
            return sift(program, shorter, original, draft);
    }
    return value;
}

/* As in `words[k, n // 8]`. Neighbours along the index then come from one word, and are best
 * unpacked together. */
static bool has_packed_load(const Program *program, const ValueList *parts, int index) {
    for (size_t i = 0; i < parts->count; i++) {
        const Value *load = parts->items[i];
        if (load->op != OP_LOAD || !type_is_integer(load->type) || !load->operand_count)
            continue;
        const Value *last = load->operands[load->operand_count - 1];
        if (last->op == OP_FLOOR_DIVIDE &&
            value_slope(program, last->operands[0], index, false).most == 1)
            return true;
    }
    return false;
}

/* The constant by which a product's subscripts divide this free index of it, or 0. */
static int64_t find_step(const Program *program, const ValueList *live, int index) {
    for (size_t i = 0; i < live->count; i++) {
        const Value *product = live->items[i];
        Contraction contraction;
        if (!(product->free & INDEX_BIT(index)) ||
            !contraction_match(&contraction, program, product))
            continue;
        ValueList parts = values_along(program, product, INDEX_BIT(index));
        if (has_packed_load(program, &parts, index))
            return 0;
        for (size_t k = 0; k < parts.count; k++) {
            const Value *part = parts.items[k];
            int64_t step;
            bool makes_groups = part->op == OP_FLOOR_DIVIDE && part->operands[0]->op == OP_INDEX &&
                                (contraction.batch & INDEX_BIT(index));
            if ((part->op == OP_FLOOR_DIVIDE || part->op == OP_MODULO) &&
                value_is_integer(part->operands[1], &step) && step >= 2 &&
                step <= (makes_groups ? EXTENT_LIMIT : MOST_PHASES) &&
                fabs(value_slope(program, part->operands[0], index, false).most) == 1)
                return step;
        }
    }
    return 0;
}

/* A statement's guard can leave out the points beyond the range; a reduction has no guard. */
static bool can_split(const Draft *draft, const ValueList *live, int index, int64_t step) {
    const Program *program = draft->program;
    int64_t extent = index_fixed_extent(program, index);
    bool can = starts_at_zero(program, index) &&
               is_known_at_launch(program, program->indices.items[index].high) &&
               workload_points(draft, INDEX_BIT(index)) > (double)step;
    for (int other = 0; other < (int)program->indices.count; other++)
        can &= !(bounds_indices(program, INDEX_BIT(other)) & INDEX_BIT(index));
    for (size_t i = 0; i < live->count; i++)
        if (live->items[i]->bound & INDEX_BIT(index))
            can &= is_plain_reduction(live->items[i]) && extent >= 0 && extent % step == 0;
    return can;
}

typedef struct {
    IndexSet whole, parts;
    const Value *position;
} Digits;

static IndexSet in_digits(const Digits *digits, IndexSet indices) {
    return indices & digits->whole ? (indices & ~digits->whole) | digits->parts : indices;
}

static const Value *use_digits(Program *program, const Value *value, const Value *original,
                               void *context) {
    (void)original;
    const Digits *digits = context;
    if (value->op == OP_INDEX && value->free == digits->whole)
        return digits->position;
    return value->bound & digits->whole
               ? value_reduce(program, value->op, in_digits(digits, value->bound),
                              value->operands[0])
               : value;
}

static void split_index(Draft *draft, int index, int64_t step) {
    Program *program = draft->program;
    const char *name = arena_format(program->arena, "%s_phase", program->indices.items[index].name);
    int quotient = add_quotient(draft, index, step),
        phase = add_axis(draft, name, value_integer(program, step));
    if (phase < 0)
        return;
    Digits digits = {
        INDEX_BIT(index), INDEX_BIT(quotient) | INDEX_BIT(phase),
        plus_multiple(program, value_index(program, phase), value_index(program, quotient), step)};
    program_rewrite(program, use_digits, &digits);
    const Value *within = is_within(program, index, step, digits.position);
    StatementList *loose = loose_statements(draft);
    for (size_t i = 0; i < loose->count; i++) {
        Statement *statement = edit_statement(draft, &loose->items[i]);
        if ((statement->axes & digits.whole) && within != truth(program, true))
            statement->guard =
                statement->guard ? value_binary(program, OP_AND, within, statement->guard) : within;
        statement->axes = in_digits(&digits, statement->axes);
    }
}

void split_phases(Draft *draft) {
    Program *program = draft->program;
    int count = (int)program->indices.count;
    program_rewrite(program, sift, draft);
    for (int index = 0; index < count; index++) {
        ValueList live = values_live(program);
        int64_t step = find_step(program, &live, index);
        if (step && can_split(draft, &live, index, step))
            split_index(draft, index, step);
    }
    if ((int)program->indices.count > count)
        program_rewrite(program, take_out_multiples, NULL);
}
