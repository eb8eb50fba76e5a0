/* Takes a long sum of squared deviations, or of products of two deviations, in the same pass as the
 * means that it needs. It sums the deviations from an estimate c, and corrects for the difference:
 *
 *     sum((x - m)^2) = sum((x - c)^2) + (c - m) * (2 * sum(x - c) + count * (c - m))
 *
 * c is the mean of the first sixteenth of the terms. That lies within four standard deviations of
 * m, whatever the data, so at most four bits of a variance cancel. A covariance errs as little,
 * measured against the product of the two standard deviations. */
#include "compiler/search/nests/moments.h"

#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/rewrites.h"

#include <math.h>

enum { SAMPLED_SHARE = 16, FEWEST_TERMS = 1024 };

/* One factor, x - mean. */
typedef struct {
    const Value *x, *mean;
    const Value *sum; /* that the mean is a multiple of; its terms are a multiple of x */
    const Value *estimate, *residue; /* c and sum(x - c), as loads of temporaries */
} Deviation;

/* A value and what replaces it. */
typedef struct {
    const Value *old, *new;
} Change;

typedef struct {
    LIST(Deviation) centred;
    LIST(Change) changes;
} Moments;

const Value *unscaled(const Value *value, IndexSet axes) {
    while (value->op == OP_MULTIPLY || value->op == OP_DIVIDE) {
        int side = value->op == OP_MULTIPLY && (value->operands[1]->free & axes);
        if (value->operands[!side]->free & axes)
            break;
        value = value->operands[side];
    }
    return value;
}

static const Value *count_of(Program *program, IndexSet axes) {
    const Value *count = value_integer(program, 1);
    FOR_EACH_INDEX (axis, axes)
        count = value_binary(program, OP_MULTIPLY, count, extent_of(program, axis));
    return value_cast(program, TYPE_F32, count);
}

const Value *scaled_like(Program *program, const Value *sum, const Value *value) {
    const Value *term = sum->operands[0];
    return value_replace(program, term, unscaled(term, sum->bound), value);
}

/* Without terms `total` may be NaN. */
static void change_sum(Program *program, Moments *moments, const Value *sum, const Value *total) {
    const Value *zero = value_real(program, 0);
    const Value *is_empty = value_binary(program, OP_EQUAL, count_of(program, sum->bound), zero);
    LIST_PUSH(program->arena, moments->changes,
              (Change){sum, value_select(program, is_empty, zero, total)});
}

/* The sum of `x` that `mean` is a multiple of, here or in a temporary; or NULL. */
static const Value *sum_behind(const Draft *draft, const Value *mean, const Value *x,
                               IndexSet axes) {
    if (mean->op == OP_SUM)
        return mean->bound == axes && unscaled(mean->operands[0], axes) == x ? mean : NULL;
    const Value *sum = NULL;
    int factors = mean->op == OP_MULTIPLY ? 2 : mean->op == OP_DIVIDE;
    for (int side = 0; side < factors && !sum; side++)
        sum = sum_behind(draft, mean->operands[side], x, axes);
    const StatementList *loose = loose_statements(draft);
    for (size_t i = 0; i < loose->count && mean->op == OP_LOAD && !sum; i++)
        if (is_temporary(draft, mean->ref) && loose->items[i]->tensor == mean->ref)
            sum = sum_behind(draft, loose->items[i]->value, x, axes);
    return sum;
}

static bool match_deviation(Deviation *deviation, const Draft *draft, const Value *factor,
                            IndexSet axes) {
    if (factor->op != OP_SUBTRACT || factor->type != TYPE_F32 || (factor->operands[1]->free & axes))
        return false;
    *deviation = (Deviation){.x = factor->operands[0], .mean = factor->operands[1]};
    deviation->sum = sum_behind(draft, deviation->mean, deviation->x, axes);
    ValueList parts = values_under(draft->program, &deviation->x, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->bound || parts.items[i]->op == OP_STATE)
            return false;
    return deviation->sum && (deviation->x->free & axes) == axes;
}

static const Value *is_finite(Program *program, const Value *value) {
    return value_binary(program, OP_LESS, value_unary(program, OP_ABS, value),
                        value_real(program, INFINITY));
}

/* The sample is the start of the outermost axis that is long enough. NULL if there is none. */
static const Value *estimate_mean(Draft *draft, const Value *x, IndexSet axes) {
    Program *program = draft->program;
    FOR_EACH_INDEX (axis, axes) {
        if (workload_points(draft, INDEX_BIT(axis)) < SAMPLED_SHARE)
            continue;
        Index range = program->indices.items[axis];
        int sample = add_axis(draft, arena_format(program->arena, "%s_sample", range.name),
                              divided_up(program, extent_of(program, axis), SAMPLED_SHARE));
        if (sample < 0)
            return NULL;
        const Value *term = value_replace_index(
            program, x, axis,
            value_binary(program, OP_ADD, range.low, value_index(program, sample)));
        IndexSet sampled = axes ^ INDEX_BIT(axis) ^ INDEX_BIT(sample);
        const Value *weight =
            value_binary(program, OP_DIVIDE, value_real(program, 1), count_of(program, sampled));
        const Value *mean = value_reduce(program, OP_SUM, sampled,
                                         value_binary(program, OP_MULTIPLY, term, weight));
        return materialise(
            draft, value_select(program, is_finite(program, mean), mean, value_real(program, 0)),
            "estimate");
    }
    return NULL;
}

static const Value *from_estimate(Program *program, const Deviation *deviation) {
    return value_binary(program, OP_SUBTRACT, deviation->x, deviation->estimate);
}

/* The sum of x becomes count * c + sum(x - c). Several moments share that. */
static bool centre(Deviation *deviation, Draft *draft, Moments *moments) {
    Program *program = draft->program;
    const Value *sum = deviation->sum;
    for (size_t i = 0; i < moments->centred.count; i++) {
        if (moments->centred.items[i].sum == sum) {
            deviation->estimate = moments->centred.items[i].estimate;
            deviation->residue = moments->centred.items[i].residue;
            return true;
        }
    }
    deviation->estimate = estimate_mean(draft, deviation->x, sum->bound);
    if (!deviation->estimate)
        return false;
    deviation->residue = materialise(
        draft, value_reduce(program, OP_SUM, sum->bound, from_estimate(program, deviation)),
        "residue");
    LIST_PUSH(program->arena, moments->centred, *deviation);
    const Value *each = scaled_like(program, sum, deviation->estimate), *rest = deviation->residue;
    if (sum->operands[0] != deviation->x)
        rest = materialise(draft,
                           value_reduce(program, OP_SUM, sum->bound,
                                        value_binary(program, OP_SUBTRACT, sum->operands[0], each)),
                           "residue");
    change_sum(
        program, moments, sum,
        value_binary(program, OP_ADD, rest,
                     value_binary(program, OP_MULTIPLY, count_of(program, sum->bound), each)));
    return true;
}

const Value *keep_sign(Program *program, const Value *sum, const Value *moment) {
    const Value *zero = value_real(program, 0),
                *scale = scaled_like(program, sum, value_real(program, 1));
    const Value *has_crossed = value_select(program, value_binary(program, OP_LESS, scale, zero),
                                            value_binary(program, OP_LESS, zero, moment),
                                            value_binary(program, OP_LESS, moment, zero));
    return value_select(program, has_crossed, zero, moment);
}

static const Value *moment_of(Draft *draft, const Value *sum, const Deviation *factors) {
    Program *program = draft->program;
    const Value *zero = value_real(program, 0), *shifts[2], *parts[2];
    const Value *term = value_binary(program, OP_MULTIPLY, from_estimate(program, &factors[0]),
                                     from_estimate(program, &factors[1]));
    const Value *moment = materialise(
        draft, value_reduce(program, OP_SUM, sum->bound, scaled_like(program, sum, term)),
        "moment");
    const Value *overflows = value_unary(program, OP_NOT, is_finite(program, moment));
    for (int side = 0; side < 2; side++) {
        shifts[side] =
            value_binary(program, OP_SUBTRACT, factors[side].estimate, factors[side].mean);
        overflows = value_binary(program, OP_AND, overflows, is_finite(program, shifts[side]));
    }
    const Value *moved =
        value_binary(program, OP_ADD, factors[1].residue,
                     value_binary(program, OP_MULTIPLY, count_of(program, sum->bound), shifts[1]));
    for (int side = 0; side < 2; side++)
        parts[side] = value_binary(program, OP_MULTIPLY, scaled_like(program, sum, shifts[side]),
                                   side ? factors[0].residue : moved);
    /* Where a mean overflows, the first part is infinite, and the second must not cancel it. */
    parts[1] = value_select(program, is_finite(program, shifts[1]), parts[1], zero);
    const Value *correction = value_binary(program, OP_ADD, parts[0], parts[1]);
    moment =
        value_binary(program, OP_ADD, moment, value_select(program, overflows, zero, correction));
    return shifts[0] == shifts[1] ? keep_sign(program, sum, moment) : moment;
}

/* A moment's replacement uses the means, which have changes of their own. */
static const Value *apply_changes(Program *program, const Value *value, const Value *original,
                                  void *context) {
    const Moments *moments = context;
    for (size_t i = 0; i < moments->changes.count; i++)
        if (moments->changes.items[i].old == original)
            return value_rewrite(program, moments->changes.items[i].new, apply_changes, context);
    return value;
}

void merge_moments(Draft *draft) {
    Program *program = draft->program;
    if (first_fold(program) >= 0 || !loose_statements(draft)->count)
        return;
    ValueList live = values_live(program);
    Moments moments = {0};
    for (size_t i = 0; i < live.count; i++) {
        const Value *sum = live.items[i];
        if (sum->op != OP_SUM || workload_points(draft, sum->bound) < FEWEST_TERMS ||
            !has_range_at_launch(program, sum->free | sum->bound) || !can_materialise(draft, sum))
            continue;
        const Value *core = unscaled(sum->operands[0], sum->bound);
        bool is_square = core->op == OP_POW && core->operands[1] == value_real(program, 2);
        Deviation factors[2];
        program->location = sum->location;
        program->statement = sum->statement;
        if ((core->op == OP_MULTIPLY || is_square) &&
            match_deviation(&factors[0], draft, core->operands[0], sum->bound) &&
            match_deviation(&factors[1], draft, core->operands[!is_square], sum->bound) &&
            centre(&factors[0], draft, &moments) && centre(&factors[1], draft, &moments))
            change_sum(program, &moments, sum, moment_of(draft, sum, factors));
    }
    if (moments.changes.count)
        program_rewrite(program, apply_changes, &moments);
}
