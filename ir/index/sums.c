#include "ir/index/sums.h"

#include "ir/index/build.h"

#include <stdlib.h>

enum { DEEPEST_SUM = 12, LARGEST_STEP = 1 << 10, LARGEST_SHIFT = 1 << 20 };

static bool is_small(const Value *value, int64_t limit, int64_t *constant) {
    return value_is_integer(value, constant) && *constant >= -limit && *constant <= limit;
}

static bool add_terms(IndexSum *sum, const Value *value, int64_t factor, int depth) {
    int64_t constant;
    if (value->type != TYPE_I64 || llabs(factor) > LARGEST_STEP)
        return false;
    if (!value->free) {
        bool is_shift = is_small(value, LARGEST_SHIFT, &constant) &&
                        llabs(sum->shift + factor * constant) <= LARGEST_SHIFT;
        sum->shift += is_shift ? (int)(factor * constant) : 0;
        sum->has_rest |= !is_shift;
        return true;
    }
    if (depth == DEEPEST_SUM)
        return false;
    switch (value->op) {
    case OP_INDEX:
        sum->steps[value->ref] += (int)factor;
        return abs(sum->steps[value->ref]) <= LARGEST_STEP;
    case OP_NEGATE:
        return add_terms(sum, value->operands[0], -factor, depth + 1);
    case OP_ADD:
    case OP_SUBTRACT:
        return add_terms(sum, value->operands[0], factor, depth + 1) &&
               add_terms(sum, value->operands[1], value->op == OP_ADD ? factor : -factor,
                         depth + 1);
    case OP_MULTIPLY:
        for (int side = 0; side < 2; side++)
            if (is_small(value->operands[side], LARGEST_STEP, &constant))
                return add_terms(sum, value->operands[!side], factor * constant, depth + 1);
        return false;
    default:
        return false;
    }
}

bool value_as_sum(const Value *value, IndexSum *sum) {
    *sum = (IndexSum){.indices = value->free};
    return add_terms(sum, value, 1, 0);
}

IndexSet halo_axes(const Program *program) {
    IndexSet axes = 0;
    for (size_t i = 0; i < program->indices.count; i++)
        axes |= program->indices.items[i].kind == INDEX_HALO ? INDEX_BIT(i) : 0;
    return axes;
}

bool is_halo_read(const Program *program, const Value *value) {
    return value->op == OP_REINDEX &&
           program->indices.items[innermost(value->bound)].kind == INDEX_HALO;
}

bool reads_at_sums(const Value *reindex) {
    IndexSum sum;
    for (int k = 1; k < reindex->operand_count; k++)
        if (!value_as_sum(reindex->operands[k], &sum) || sum.has_rest)
            return false;
    return true;
}
