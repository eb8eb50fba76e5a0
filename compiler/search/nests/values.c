/* Small values, and questions about values and ranges, that several rewrites share. */
#include "compiler/search/nests/draft.h"

const Value *zero_of(Program *program, Type type) {
    return value_constant(program, type, (Number){0});
}

bool is_zero_constant(const Value *value) {
    return value->op == OP_CONSTANT && type_encode(value->type, value->constant) == 0;
}

bool is_plain_reduction(const Value *value) {
    return value->op >= OP_SUM && value->op <= OP_REDUCE_MIN;
}

const Value *divided_up(Program *program, const Value *value, int64_t divisor) {
    return value_binary(program, OP_FLOOR_DIVIDE,
                        value_binary(program, OP_ADD, value, value_integer(program, divisor - 1)),
                        value_integer(program, divisor));
}

bool starts_at_zero(const Program *program, int index) {
    return is_zero_constant(program->indices.items[index].low);
}

static bool is_extent_of_tensor(const Program *program, const Value *value) {
    for (size_t i = 0; i < program->tensors.count; i++)
        for (int d = 0; d < program->tensors.items[i].rank; d++)
            if (program->tensors.items[i].shape[d] == value)
                return true;
    return false;
}

/* As in min(length[b], cap), where a call may pass any number to mean no limit. */
static bool is_capped_by_scalar(const Program *program, const Index *range, const Value *room) {
    ValueList bounds = values_under(program, (const Value *[]){range->low, range->high}, 2);
    ValueList parts = values_under(program, &room, 1);
    bool is_loaded = false, has_scalar = false;
    for (size_t i = 0; i < bounds.count; i++)
        is_loaded |= bounds.items[i]->op == OP_LOAD;
    for (size_t i = 0; i < parts.count; i++)
        has_scalar |=
            parts.items[i]->op == OP_SYMBOL && !program->symbols.items[parts.items[i]->ref].is_size;
    return is_loaded && has_scalar;
}

const Value *room_for(Program *program, int index) {
    const Index *range = &program->indices.items[index];
    if (starts_at_zero(program, index) && is_extent_of_tensor(program, range->high))
        return range->high;
    const Value *room = axis_length_bound(program, index);
    return room && !is_capped_by_scalar(program, range, room) ? room : NULL;
}

const Value *place_in_range(Program *program, int index) {
    return value_binary(program, OP_SUBTRACT, value_index(program, index),
                        program->indices.items[index].low);
}

bool has_range_at_launch(const Program *program, IndexSet indices) {
    FOR_EACH_INDEX (index, indices)
        if (!is_known_at_launch(program, program->indices.items[index].low) ||
            !is_known_at_launch(program, program->indices.items[index].high))
            return false;
    return true;
}

const Value *extent_of(Program *program, int index) {
    const Index *range = &program->indices.items[index];
    return value_binary(program, OP_MAX,
                        value_binary(program, OP_SUBTRACT, range->high, range->low),
                        value_integer(program, 0));
}
