/* Keys, axes and small values that the algorithms of ranking share. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/ranking/ranking.h"

#include <math.h>
#include <string.h>

Type source_type(const Value *x) {
    return x->op == OP_CAST && type_is_float(x->operands[0]->type) == type_is_float(x->type)
               ? x->operands[0]->type
               : x->type;
}

/* A float's key leaves out the low bits of its f32 that are always 0. */
static int key_bits_of(Type type) {
    return type == TYPE_F16      ? 19
           : type_is_float(type) ? greatest(8 * type_bytes(type), 16)
                                 : 8 * type_bytes(type);
}

/* What an integer exceeds its key by. */
static int64_t key_bias(Type type) {
    return type_least(type) < 0 ? 0 : (int64_t)1 << (key_bits_of(type) - 1);
}

/* A float's key is its magnitude's bits with its sign, which makes one key of both zeros. That of
 * NaN is below all others, and stands for a NaN again. */
const Value *key_of(Program *program, const Value *x) {
    Type type = source_type(x);
    if (!type_is_float(type))
        return value_with(program, OP_SUBTRACT, x, key_bias(type));
    int dropped = 32 - key_bits_of(type);
    const Value *bits = value_cast(program, TYPE_I64, value_bitcast(program, TYPE_I32, x));
    const Value *magnitude = value_with(program, OP_SHIFT_RIGHT,
                                        value_with(program, OP_BIT_AND, bits, INT32_MAX), dropped);
    const Value *key = value_select(program, value_with(program, OP_LESS, bits, 0),
                                    value_unary(program, OP_NEGATE, magnitude), magnitude);
    return value_select(program, value_binary(program, OP_EQUAL, x, x), key,
                        value_integer(program, -(INT32_MAX >> dropped)));
}

const Value *number_of_key(Program *program, const Value *x, const Value *key) {
    Type type = source_type(x);
    if (!type_is_float(type))
        return value_with(program, OP_ADD, key, key_bias(type));
    const Value *magnitude = value_with(program, OP_SHIFT_LEFT, value_unary(program, OP_ABS, key),
                                        32 - key_bits_of(type));
    const Value *bits = value_binary(program, OP_BIT_OR, magnitude,
                                     value_with(program, OP_BIT_AND, key, INT32_MIN));
    return value_bitcast(program, TYPE_F32, value_cast(program, TYPE_I32, bits));
}

static const Value *chunk_bound(Program *program, Op op, int axis) {
    return value_build(program, &(Value){.op = op, .type = TYPE_I64, .ref = axis});
}

const Value *range_begin(Program *program, int axis) {
    const Index *index = &program->indices.items[axis];
    return index->kind == INDEX_CHUNK ? chunk_bound(program, OP_CHUNK_BEGIN, axis) : index->low;
}

const Value *range_length(Program *program, int axis) {
    return program->indices.items[axis].kind == INDEX_CHUNK
               ? value_binary(program, OP_SUBTRACT, chunk_bound(program, OP_CHUNK_END, axis),
                              range_begin(program, axis))
               : extent_of(program, axis);
}

Row row_of(const Draft *draft, const Value *x, int axis) {
    Program *program = draft->program;
    const Value *offset =
        value_binary(program, OP_SUBTRACT, value_index(program, axis), range_begin(program, axis));
    int offset_bits = (int)ceil(log2((double)axis_longest(program, axis) + 2));
    return (Row){{key_of(program, x), offset},
                 axis,
                 key_bits_of(source_type(x)),
                 offset_bits,
                 workload_points(draft, INDEX_BIT(axis)),
                 .longest = longest_range(draft, axis)};
}

Element element_if(Program *program, const Row *row, const Value *condition, Element element) {
    const Value *least_key = value_integer(program, INT64_MIN >> (64 - row->key_bits));
    const Value *last = value_integer(program, ((int64_t)1 << row->offset_bits) - 1);
    return (Element){value_select(program, condition, element.key, least_key),
                     value_select(program, condition, element.offset, last)};
}

/* Whether the value costs no more at another position than it does where it is. */
static bool is_read_anywhere(const Program *program, const Value *value, int axis) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->bound || parts.items[i]->op == OP_STATE) &&
            (parts.items[i]->free & INDEX_BIT(axis)))
            return false;
    return true;
}

const Value *value_at(Program *program, const Value *value, int axis, const Value *position) {
    if (!(value->free & INDEX_BIT(axis)))
        return value;
    if (is_read_anywhere(program, value, axis))
        return value_replace_index(program, value, axis, position);
    return value_build(program, &(Value){.op = OP_REINDEX,
                                         .type = value->type,
                                         .bound = INDEX_BIT(axis),
                                         .operand_count = 2,
                                         .operands = (const Value *[]){value, position}});
}

int ranking_axis(Draft *draft, const char *name, const Value *extent, double length) {
    const Program *program = draft->program;
    int last = (int)program->indices.count - 1;
    for (int axis = (int)draft->input->program->indices.count; axis <= last; axis++)
        if (program->indices.items[axis].high == extent &&
            !strcmp(program->indices.items[axis].name, name))
            return axis;
    int axis = add_axis(draft, name, extent);
    draft->is_full |= axis < 0;
    if (axis >= 0 && !is_known_at_launch(program, extent))
        draft->profile[axis] = (IndexProfile){true, length, .longest = (int64_t)ceil(length)};
    return axis < 0 ? last : axis;
}

const Value *make_row(Draft *draft, Op op, int axis, int length, const Value *const *operands) {
    Program *program = draft->program;
    const char *name = arena_format(program->arena, op == OP_SORT ? "top%d" : "bin%d", length);
    int row = ranking_axis(draft, name, value_integer(program, length), length);
    draft->ranked |= INDEX_BIT(row);
    return value_build(program, &(Value){.op = op,
                                         .type = operands[0]->type,
                                         .ref = row,
                                         .bound = INDEX_BIT(axis) | INDEX_BIT(row),
                                         .operand_count = op_info(op)->operand_count,
                                         .operands = operands});
}

const Value *store_rows(Draft *draft, const RowStore *store, const char *name, Type type,
                        const Value *value) {
    Program *program = draft->program;
    const Value *shape[MAX_RANK], *subscripts[MAX_RANK];
    int rank = 0;
    FOR_EACH_INDEX (index, dimension_indices(draft, store->rows)) {
        Dimension dimension = dimension_for(draft, index);
        shape[rank] = dimension.extent;
        subscripts[rank++] = dimension.subscript;
    }
    /* Whole vectors need no test at the end of a row. */
    shape[rank] = padded_row(draft, type, store->extent);
    subscripts[rank] = store->slot;
    int tensor = add_temporary(draft, name, type, rank + 1, shape);
    add_store(draft, tensor, subscripts, store->rows | store->axes,
              value_cast(program, type, value))
        ->guard = store->guard;
    subscripts[rank] = value_index(program, store->axis);
    return value_cast(program, value->type, value_load(program, tensor, subscripts));
}

IndexSet rows_beside(const Program *program, const Value *value, int axis) {
    return temporary_indices(program, &(Value){.free = value->free | INDEX_BIT(axis)}) &
           ~INDEX_BIT(axis);
}

double longest_range(const Draft *draft, int index) {
    return fmax(workload_points(draft, INDEX_BIT(index)), (double)draft->profile[index].longest);
}

RankedVolume volume_of(const Draft *draft, const Row *row) {
    IndexSet rows = row->element.key->free & ~INDEX_BIT(row->axis);
    return (RankedVolume){draft->input->model,
                          draft->input->target->typical_sms,
                          workload_points(draft, rows),
                          row->length,
                          row->longest,
                          row->weighs};
}

const Value *count_greater(Program *program, Run run, const Value *key, const Value *or_equal) {
    const Value *count = value_integer(program, 0);
    const Value *before = value_with(program, OP_SUBTRACT, run.start, 1);
    for (int bit = run.length_bits; bit-- > 0;) {
        const Value *more = value_with(program, OP_ADD, count, (int64_t)1 << bit);
        const Value *other = value_cast(
            program, TYPE_I64,
            value_at(program, run.keys, run.axis, value_binary(program, OP_ADD, before, more)));
        const Value *counts =
            value_select(program, or_equal, value_binary(program, OP_LESS_EQUAL, key, other),
                         value_binary(program, OP_LESS, key, other));
        const Value *is_inside = value_binary(program, OP_LESS_EQUAL, more, run.length);
        count =
            value_select(program, value_binary(program, OP_AND, is_inside, counts), more, count);
    }
    return count;
}
