/* Moves the scale of a contraction to where it costs least. */
#include "compiler/lower/index/passes.h"

#include <math.h>

static bool is_assumed_positive(const Value *condition, const Value *value) {
    if (condition->op == OP_AND)
        return is_assumed_positive(condition->operands[0], value) ||
               is_assumed_positive(condition->operands[1], value);
    if ((condition->op != OP_LESS && condition->op != OP_LESS_EQUAL) ||
        condition->operands[1] != value || condition->operands[0]->op != OP_CONSTANT)
        return false;
    float bound = condition->operands[0]->constant.real;
    return bound > 0 || (bound == 0 && condition->op == OP_LESS);
}

static bool is_positive(const Program *program, const Value *value) {
    bool positive = value->op == OP_CONSTANT && value->constant.real > 0;
    for (size_t i = 0; i < program->assumptions.count; i++)
        positive |= is_assumed_positive(program->assumptions.items[i].condition, value);
    return positive;
}

/* If `value` is a contraction times a factor that has fewer indices, the place of that factor among
 * its operands; else -1. */
static int find_scale(const Program *program, const Value *value) {
    for (int side = 0; side < 2 && value->op == OP_MULTIPLY && value->type == TYPE_F32; side++)
        if (contraction_match(&(Contraction){0}, program, value->operands[!side]) &&
            (value->free & ~value->operands[side]->free))
            return side;
    return -1;
}

/* Rounding is monotonic, so the result is the same. */
static const Value *scale_after_extreme(Program *program, const Value *value) {
    const Value *scaled = value->operands[0];
    int side = find_scale(program, scaled);
    if (side < 0 || !is_positive(program, scaled->operands[side]))
        return value;
    return value_binary(program, OP_MULTIPLY, scaled->operands[side],
                        value_reduce(program, value->op, value->bound, scaled->operands[!side]));
}

/* exp(a * x - y) becomes exp2(x * a' - y'), which is one FMA for each x. */
static const Value *fuse_exponential(Program *program, const Value *value) {
    const Value *difference = value->operands[0];
    int side = difference->op == OP_SUBTRACT ? find_scale(program, difference->operands[0]) : -1;
    if (side < 0 || !(value->free & ~difference->operands[1]->free))
        return value;
    const Value *const *factors = difference->operands[0]->operands;
    const Value *scale =
        value_binary(program, OP_MULTIPLY, factors[side], value_real(program, (float)M_LOG2E));
    const Value *product = value_binary(program, OP_MULTIPLY, factors[!side], scale);
    const Value *shift = value_binary(program, OP_MULTIPLY, difference->operands[1],
                                      value_real(program, (float)-M_LOG2E));
    return value_unary(program, OP_EXP2, value_binary(program, OP_ADD, product, shift));
}

static const Value *move_scale(Program *program, const Value *value, const Value *original,
                               void *context) {
    (void)original, (void)context;
    if (value->op == OP_REDUCE_MAX || value->op == OP_REDUCE_MIN)
        return scale_after_extreme(program, value);
    return value->op == OP_EXP ? fuse_exponential(program, value) : value;
}

void move_scales(Program *program) {
    bool any = false;
    for (size_t i = 0; i < program->values.count && !any; i++)
        any = find_scale(program, program->values.items[i]) >= 0;
    if (any)
        program_rewrite(program, move_scale, NULL);
}
