#include "ir/index/bounds.h"

#include "ir/index/rewrite.h"

static const Value *clamp(Program *program, const Value *value, int64_t low, int64_t high) {
    value = value_binary(program, OP_MIN, value, value_integer(program, high));
    return value_binary(program, OP_MAX, value, value_integer(program, low));
}

bool is_known_at_launch(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD)
            return false;
    return !value->free;
}

static const Value *extreme(Program *program, const Value *value, bool upper, int depth);

static const Value *magnitude(Program *program, const Value *value, int depth) {
    const Value *low = extreme(program, value, false, depth);
    const Value *high = extreme(program, value, true, depth);
    return low && high ? value_binary(program, OP_MAX, value_unary(program, OP_NEGATE, low), high)
                       : NULL;
}

static const Value *signed_as(Program *program, const Value *size, bool upper) {
    return size && !upper ? value_unary(program, OP_NEGATE, size) : size;
}

static const Value *combine(Program *program, Op op, const Value *left, const Value *right) {
    return left && right ? value_binary(program, op, left, right) : NULL;
}

/* A bound of `value` over all tasks, by interval arithmetic. */
static const Value *extreme(Program *program, const Value *value, bool upper, int depth) {
    if (is_known_at_launch(program, value))
        return value;
    if (depth++ > 10)
        return NULL;
    if (value->op == OP_INDEX) {
        const Index *index = &program->indices.items[value->ref];
        return extreme(program, upper ? index->high : index->low, upper, depth);
    }
    if (value->op == OP_CAST && value->operands[0]->type == TYPE_BOOL)
        return value_integer(program, upper);
    if (!op_is_elementwise(value->op) || value->type != TYPE_I64 || value->op == OP_CAST)
        return NULL;
    const Value *first = value->operands[value->op == OP_SELECT];
    const Value *last = value->operands[value->operand_count - 1];
    const Value *left = extreme(program, first, upper, depth);
    switch (value->op) {
    case OP_ADD:
    case OP_SUBTRACT:
        return combine(program, value->op, left,
                       extreme(program, last, upper == (value->op == OP_ADD), depth));
    case OP_MIN:
    case OP_MAX: {
        const Value *right = extreme(program, last, upper, depth);
        if (upper == (value->op == OP_MIN) && (!left || !right))
            return left ? left : right;
        return combine(program, value->op, left, right);
    }
    case OP_SELECT:
        return combine(program, upper ? OP_MAX : OP_MIN, left,
                       extreme(program, last, upper, depth));
    case OP_MULTIPLY:
        return signed_as(program,
                         combine(program, OP_MULTIPLY, magnitude(program, first, depth),
                                 magnitude(program, last, depth)),
                         upper);
    case OP_MODULO:
        return signed_as(program, magnitude(program, last, depth), upper);
    case OP_NEGATE:
    case OP_ABS:
    case OP_FLOOR_DIVIDE:
    case OP_SHIFT_RIGHT:
        return signed_as(program, magnitude(program, first, depth), upper);
    default:
        return NULL;
    }
}

const Value *value_upper_bound(Program *program, const Value *value) {
    return extreme(program, value, true, 0);
}

const Value *axis_extent_bound(Program *program, int axis) {
    const Index *index = &program->indices.items[axis];
    const Value *extent = combine(program, OP_SUBTRACT, extreme(program, index->high, true, 0),
                                  extreme(program, index->low, false, 0));
    return extent ? clamp(program, extent, 0, EXTENT_LIMIT) : NULL;
}

enum { MOST_TERMS = 32 };

/* A sum of values, each added or subtracted. */
typedef struct {
    const Value *values[MOST_TERMS];
    bool added[MOST_TERMS];
    int count, visits;
} Terms;

static bool gather_terms(Terms *terms, const Value *value, bool added) {
    if (terms->visits++ == MOST_TERMS)
        return false;
    if (value->op == OP_ADD || value->op == OP_SUBTRACT)
        return gather_terms(terms, value->operands[0], added) &&
               gather_terms(terms, value->operands[1], added == (value->op == OP_ADD));
    int slot = 0;
    while (slot < terms->count && (terms->values[slot] != value || terms->added[slot] == added))
        slot++;
    bool cancels = slot < terms->count;
    terms->count += cancels ? -1 : 1;
    terms->values[slot] = cancels ? terms->values[terms->count] : value;
    terms->added[slot] = cancels ? terms->added[terms->count] : added;
    return true;
}

const Value *axis_length_bound(Program *program, int axis) {
    const Index *index = &program->indices.items[axis];
    Terms terms = {0};
    if ((is_known_at_launch(program, index->low) && is_known_at_launch(program, index->high)) ||
        !gather_terms(&terms, index->high, true) || !gather_terms(&terms, index->low, false))
        return axis_extent_bound(program, axis);
    const Value *length = value_integer(program, 0);
    for (int i = 0; i < terms.count; i++)
        length = combine(program, terms.added[i] ? OP_ADD : OP_SUBTRACT, length,
                         extreme(program, terms.values[i], terms.added[i], 0));
    return length ? clamp(program, length, 0, EXTENT_LIMIT) : NULL;
}

/* The least constant that `condition` holds `value` to, or `most`. */
static int64_t assumed_most(const Value *condition, const Value *value, int64_t most) {
    if (condition->op == OP_AND)
        return assumed_most(condition->operands[0], value,
                            assumed_most(condition->operands[1], value, most));
    int64_t limit;
    bool limits =
        (condition->op == OP_LESS || condition->op == OP_LESS_EQUAL || condition->op == OP_EQUAL) &&
        condition->operands[0] == value && value_is_integer(condition->operands[1], &limit) &&
        limit > 0 && limit <= most;
    return limits ? limit - (condition->op == OP_LESS) : most;
}

int64_t axis_longest(Program *program, int axis) {
    const Value *length = axis_length_bound(program, axis);
    int64_t most = EXTENT_LIMIT;
    if (!length || value_is_integer(length, &most))
        return most;
    const Value *unclamped = length->operands[0]->operands[0];
    for (size_t i = 0; i < program->assumptions.count; i++)
        most = assumed_most(program->assumptions.items[i].condition, unclamped, most);
    return most;
}

const Program *bounded_by_rooms(const Program *program) {
    Program *copy = NULL;
    for (size_t i = 0; i < program->indices.count; i++) {
        if (!program->indices.items[i].room)
            continue;
        copy = copy ? copy : program_copy(program);
        Index *index = &copy->indices.items[i];
        index->low = value_binary(copy, OP_MAX, index->low, value_integer(copy, 0));
        index->high = value_binary(copy, OP_MIN, index->high, index->room);
        index->room = NULL;
    }
    return copy ? program_clone(copy) : program;
}
