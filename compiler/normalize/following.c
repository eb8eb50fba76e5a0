/* Reductions that need the extreme over their own axis, and yet take only one pass: they follow the
 * extreme so far, and what they have gathered is corrected whenever that moves. */
#include "compiler/normalize/normalize.h"

#include "ir/index/approximation.h"

#include <float.h>
#include <math.h>

bool reduces_along(const Program *program, const Value *value, IndexSet axes) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->bound & axes)
            return true;
    return false;
}

static bool is_extreme_of(const Value *extreme, const Value *x, IndexSet axes) {
    return (extreme->op == OP_REDUCE_MAX || extreme->op == OP_REDUCE_MIN) &&
           extreme->bound == axes && extreme->operands[0] == x;
}

/* For a product, or a quotient's dividend: the place of the operand beside which the other reduces
 * along none of the axes. Else -1. */
static int side_to_follow(const Program *program, const Value *value, IndexSet axes) {
    if (value->op != OP_MULTIPLY && value->op != OP_DIVIDE)
        return -1;
    int side = value->op == OP_MULTIPLY && reduces_along(program, value->operands[1], axes);
    return reduces_along(program, value->operands[!side], axes) ? -1 : side;
}

/* What is left of a sum's term without its rounding and its weights, the factors that need no pass
 * of their own. */
static const Value *unweighted(const Program *program, const Value *sum) {
    for (const Value *value = sum->operands[0];;) {
        int side = side_to_follow(program, value, sum->bound);
        if (side >= 0)
            value = value->operands[side];
        else if (value->op == OP_CAST && rounds_weight(value->operands[0]))
            value = value->operands[0]->operands[0];
        else
            return value;
    }
}

/* The x - max(x) of sum(w * exp(c * (x - max(x)))), where c is the same for all terms. */
static const Value *find_difference(const Program *program, const Value *sum) {
    const Value *value = sum->op == OP_SUM ? unweighted(program, sum) : NULL;
    if (!value || (value->op != OP_EXP && value->op != OP_EXP2))
        return NULL;
    for (value = value->operands[0]; value->op == OP_MULTIPLY || value->op == OP_DIVIDE;) {
        int side = value->op == OP_MULTIPLY && (value->operands[1]->free & sum->bound);
        const Value *scale = value->operands[!side];
        if ((scale->free & sum->bound) || reduces_along(program, scale, sum->bound))
            return NULL;
        value = value->operands[side];
    }
    if (value->op != OP_SUBTRACT)
        return NULL;
    const Value *top = unguarded_maximum(value->operands[1]);
    return top->op == OP_REDUCE_MAX && is_extreme_of(top, value->operands[0], sum->bound) ? value
                                                                                          : NULL;
}

/* The condition of min(where(x == extreme(x), position, nothing)). */
static const Value *find_match(const Program *program, const Value *least) {
    if (least->op != OP_REDUCE_MIN)
        return NULL;
    const Value *choice = least->operands[0];
    int64_t nothing;
    if (choice->op != OP_SELECT || !value_is_integer(choice->operands[2], &nothing) ||
        nothing != reduction_identity(least).integer ||
        reduces_along(program, choice->operands[1], least->bound))
        return NULL;
    const Value *match = choice->operands[0];
    return match->op == OP_EQUAL &&
                   is_extreme_of(match->operands[1], match->operands[0], least->bound)
               ? match
               : NULL;
}

/* As the terms use it, which may be under a guard; or NULL. */
static const Value *extreme_in_terms(const Program *program, const Value *reduction) {
    const Value *pair = find_difference(program, reduction);
    pair = pair ? pair : find_match(program, reduction);
    return pair ? pair->operands[1] : NULL;
}

const Value *followed_extreme(const Program *program, const Value *reduction) {
    const Value *extreme = extreme_in_terms(program, reduction);
    return extreme ? unguarded_maximum(extreme) : NULL;
}

static const Value *is_bottom(Program *program, const Value *maximum) {
    return value_binary(program, OP_EQUAL, maximum, value_real(program, -INFINITY));
}

/* The fold's terms and factors have no other uses, which might have forbidden the rough form. */
static const Value *rough_if_weight(Program *program, const Value *value) {
    Value model = *value;
    model.rough = is_weight(value);
    return value->op == OP_EXP || value->op == OP_EXP2 ? value_build(program, &model) : value;
}

const Value *guarded_maximum(Program *program, const Value *maximum) {
    return value_select(program, is_bottom(program, maximum), value_real(program, 0), maximum);
}

/* Whether the c of exp(c * difference) is known to be positive. */
static bool grows_with(const Program *program, const Value *power, const Value *difference) {
    for (const Value *value = power->operands[0]; value != difference;) {
        int side = !value_is_under(program, difference, value->operands, 1);
        if (!is_positive(program, value->operands[!side]))
            return false;
        value = value->operands[side];
    }
    return true;
}

const Value *term_at_extreme(Program *program, const Value *reduction, const Value *term,
                             const Value *extreme) {
    if (reduction->op == OP_SUM)
        extreme = guarded_maximum(program, extreme);
    return rough_if_weight(
        program, value_replace(program, term, extreme_in_terms(program, reduction), extreme));
}

const Value *move_to_extreme(Program *program, const Value *reduction, const Value *gathered,
                             const Value *from, const Value *to) {
    const Value *difference = find_difference(program, reduction);
    if (!difference)
        return value_select(
            program, value_binary(program, OP_EQUAL, from, to), gathered,
            value_constant(program, reduction->type, reduction_identity(reduction)));
    /* Before a finite maximum, the sum is 0 or NaN, and stays so under a factor of 0 or 1. */
    const Value *power = unweighted(program, reduction);
    bool vanishes = grows_with(program, power, difference);
    const Value *moved =
        value_binary(program, OP_SUBTRACT, from, vanishes ? guarded_maximum(program, to) : to);
    const Value *factor =
        rough_if_weight(program, value_replace(program, power, difference, moved));
    if (!vanishes)
        factor = value_select(program, is_bottom(program, from), value_real(program, 1), factor);
    return value_binary(program, OP_MULTIPLY, gathered, factor);
}

/* If no finite maximum came, each term was NaN after all, unless the program guards against that.
 */
const Value *result_at_extreme(Program *program, const Value *reduction, const Value *gathered,
                               const Value *extreme) {
    if (reduction->op != OP_SUM || extreme_in_terms(program, reduction)->op == OP_SELECT)
        return gathered;
    const Value *invalid = is_bottom(program, extreme);
    FOR_EACH_INDEX (axis, reduction->bound)
        invalid = value_binary(program, OP_AND, invalid,
                               value_inside(program, axis, program->indices.items[axis].low));
    return value_select(program, invalid, value_real(program, NAN), gathered);
}

static const Value *drop_guard(Program *program, const Value *value, const Value *original,
                               void *context) {
    (void)program;
    const State *state = context;
    const Value *maximum = unguarded_maximum(original);
    bool guards = maximum != original && (maximum == state->next || maximum == state->merged);
    return guards ? value->operands[2] : value;
}

/* Every follower that could tell -inf from the least finite number compares the maximum so far. */
void start_at_lowest(Program *program, int number) {
    State state = program->states.items[number];
    if (state.type != TYPE_F32 || state.next->op != OP_MAX)
        return;
    const Value *test = is_bottom(program, state.next),
                *current = value_state(program, number, STATE_CURRENT);
    const Value *final = value_state(program, number, STATE_FINAL);
    ValueList live = values_live(program);
    bool is_followed = false;
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i];
        if (value == final || (value->op == OP_EQUAL &&
                               (value->operands[0] == current || value->operands[1] == current)))
            return;
        is_followed |= value == test;
    }
    if (!is_followed)
        return;
    program->states.items[number].initial = value_real(program, -FLT_MAX);
    program_rewrite(program, drop_guard, &state);
}
