#include "compiler/normalize/normalize.h"

#include "ir/index/approximation.h"

/* A read at other subscripts costs two barriers, which this many operations are still worth. */
enum { MOST_RECOMPUTED = 48 };
enum { MOST_RANGE_DEPTH = 8 };

/* The least position that holds the extreme, among numbers if there is one. Counted from the start
 * of the range, it takes only one register. */
static const Value *expand_position(Program *program, const Value *value) {
    const Value *operand = value->operands[0];
    Op search = value->op == OP_ARGMAX ? OP_REDUCE_MAX : OP_REDUCE_MIN;
    const Value *extreme = value_reduce(program, search, value->bound, operand);
    int axis = innermost(value->bound);
    const Value *low = program->indices.items[axis].low;
    const Value *offset = value_binary(program, OP_SUBTRACT, value_index(program, axis), low);
    const Value *none = value_constant(program, TYPE_I32, (Number){.integer = INT32_MAX});
    /* The extreme of a condition is known, unless all are alike, and then the first is right. */
    const Value *is_extreme = value_binary(program, OP_EQUAL, operand, extreme);
    if (operand->op == OP_CAST && operand->operands[0]->type == TYPE_BOOL)
        is_extreme = value->op == OP_ARGMAX ? operand->operands[0]
                                            : value_unary(program, OP_NOT, operand->operands[0]);
    offset = value_select(program, is_extreme, value_cast(program, TYPE_I32, offset), none);
    const Value *first =
        value_cast(program, TYPE_I64, value_reduce(program, OP_REDUCE_MIN, value->bound, offset));
    const Value *otherwise =
        value_select(program, value_inside(program, axis, low), low, value_integer(program, -1));
    return value_select(program,
                        value_binary(program, OP_EQUAL, first, value_integer(program, INT32_MAX)),
                        otherwise, value_binary(program, OP_ADD, low, first));
}

static bool is_same_range(const Program *program, int axis, const Value *subscript) {
    if (subscript->op != OP_INDEX)
        return false;
    const Index *from = &program->indices.items[axis];
    const Index *to = &program->indices.items[subscript->ref];
    return from->low == to->low && from->high == to->high;
}

/* The least and the greatest of a sum of multiples of indices with constant bounds. */
static bool constant_range(const Program *program, const Value *value, double *range) {
    double left[2], right[2];
    if (value->op == OP_CONSTANT) {
        range[0] = range[1] = (double)value->constant.integer;
        return true;
    }
    if (value->op == OP_INDEX && index_fixed_extent(program, value->ref) > 0) {
        range[0] = (double)program->indices.items[value->ref].low->constant.integer;
        range[1] = range[0] + (double)index_fixed_extent(program, value->ref) - 1;
        return true;
    }
    if ((value->op != OP_ADD && value->op != OP_MULTIPLY) || value->depth > MOST_RANGE_DEPTH ||
        !constant_range(program, value->operands[0], left) ||
        !constant_range(program, value->operands[1], right))
        return false;
    for (int i = 0; i < 2; i++)
        range[i] = value->op == OP_ADD ? left[i] + right[i] : left[i] * right[i];
    return value->op == OP_ADD || (left[0] >= 0 && right[0] >= 0);
}

static bool stays_inside(const Program *program, int axis, const Value *subscript) {
    double range[2], bounds[2];
    return is_same_range(program, axis, subscript) ||
           (constant_range(program, subscript, range) &&
            constant_range(program, &(Value){.op = OP_INDEX, .ref = axis}, bounds) &&
            range[0] >= bounds[0] && range[1] <= bounds[1]);
}

/* A reduction is repeated only for one point, or for an axis of unknown length, which no tile holds
 * whole. */
static bool is_worth_recomputing(const Program *program, const Value *value) {
    bool whole_in_tile = true, one_point = true;
    for (int i = 1; i < value->operand_count; i++)
        one_point &= value->operands[i]->op == OP_CONSTANT;
    FOR_EACH_INDEX (axis, value->bound)
        whole_in_tile &= program->indices.items[axis].kind == INDEX_CHUNK ||
                         index_fixed_extent(program, axis) >= 0;
    ValueList parts = values_under(program, value->operands, 1);
    int cost = 0;
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->free & value->bound)
            cost += parts.items[i]->bound && whole_in_tile && !one_point ? MOST_RECOMPUTED : 1;
    return cost <= MOST_RECOMPUTED;
}

static const Value *recompute(Program *program, const Value *value) {
    const Value *subscripts[MAX_INDICES];
    const Value *inside = value_constant(program, TYPE_BOOL, (Number){.integer = 1});
    int operand = 1;
    FOR_EACH_INDEX (axis, value->bound) {
        const Index *index = &program->indices.items[axis];
        subscripts[axis] = value->operands[operand++];
        if (index->kind == INDEX_CHUNK || !stays_inside(program, axis, subscripts[axis]))
            inside = value_binary(program, OP_AND, inside,
                                  value_inside(program, axis, subscripts[axis]));
    }
    const Value *moved = value_substitute(program, value->operands[0], value->bound, subscripts);
    if (!moved)
        return value;
    return value_select(program, inside, moved, value_constant(program, value->type, (Number){0}));
}

static const Value *simplify(Program *program, const Value *value, const Value *original,
                             void *context) {
    (void)original, (void)context;
    if (op_finds_position(value->op))
        return expand_position(program, value);
    if (value->op == OP_REINDEX && value->ref != REINDEX_EXCHANGES &&
        !is_halo_read(program, value) && !renames_chunk(program, value) &&
        is_worth_recomputing(program, value))
        return recompute(program, value);
    return value;
}

void simplify_values(Program *program) {
    program_rewrite(program, simplify, NULL);
}

const Value *simplify_value(Program *program, const Value *value) {
    return value_rewrite(program, value, simplify, NULL);
}

static const Value *mark_if_rough(Program *program, const Value *value, const Value *original,
                                  void *rough) {
    Value model = *value;
    model.rough = true;
    return ((const bool *)rough)[original->id] ? value_build(program, &model) : value;
}

void mark_rough_values(Program *program) {
    program_rewrite(program, mark_if_rough, (void *)find_rough_values(program, program->arena));
}
