#include "compiler/workload/fill.h"

#include "ir/index/build.h"

#include <math.h>

bool formula_is_zero(const Value *formula) {
    return formula->op == OP_CONSTANT && type_encode(formula->type, formula->constant) == 0;
}

bool formula_visit(const HostTensor *tensor, const Value *formula, Evaluator *evaluator,
                   VisitElement *visit, void *context) {
    for (int i = 0; i < tensor->rank; i++)
        evaluator_set_range(evaluator, i, (IndexRange){0, tensor->shape[i]});
    IndexSet axes = INDEX_BIT(tensor->rank) - 1;
    for (StripWalk walk = strips_of(evaluator, axes); strips_next(evaluator, &walk);) {
        Estimate elements[STRIP_LENGTH];
        evaluate_strip(evaluator, formula, walk.strip, elements);
        for (int i = 0; i < walk.strip.count && !evaluator->failed; i++) {
            if (walk.strip.axis != NO_AXIS)
                evaluator->position[walk.strip.axis] = walk.strip.first + i;
            if (!visit(context, evaluator->position, elements[i].number))
                return false;
        }
    }
    return !evaluator->failed;
}

/* Gigabytes of normal numbers are drawn from a table of a few thousand, ready in their type. */
enum { TABLE_BITS = 13, TABLE_SIZE = 1 << TABLE_BITS, DRAWS_PER_WORD = 4 };

static void tabulate_normal(uint32_t *table, Type type, Random *random) {
    for (int i = 0; i < TABLE_SIZE; i += 2) {
        /* Box and Muller's method, with the radii spread evenly over their distribution. */
        double radius = sqrt(-2 * log((i + 1.0) / TABLE_SIZE));
        double angle = 2 * M_PI * 0x1p-64 * (double)random_bits(random);
        float real = (float)(radius * cos(angle));
        table[i] = (uint32_t)type_encode(type, (Number){.real = real});
        table[i + 1] = (uint32_t)type_encode(type, (Number){.real = -real});
    }
}

typedef struct {
    int64_t first, step, count;
} Row;

static void fill_normal_row(const HostTensor *tensor, Row row, const uint32_t *table,
                            Random *random) {
    int size = type_bytes(tensor->type);
    Random local = *random;
    uint64_t bits = 0;
    for (int64_t i = 0, offset = row.first; i < row.count; i++, offset += row.step) {
        bits = size == 4 || i % DRAWS_PER_WORD == 0 ? random_bits(&local) : bits >> TABLE_BITS;
        uint32_t drawn = table[bits % TABLE_SIZE];
        if (size == 1)
            ((uint8_t *)tensor->data)[offset] = (uint8_t)drawn;
        else if (size == 2)
            ((uint16_t *)tensor->data)[offset] = (uint16_t)drawn;
        else /* fresh low bits keep ties as rare as among true f32 samples */
            ((uint32_t *)tensor->data)[offset] = drawn ^ (uint32_t)(bits >> 48);
    }
    *random = local;
}

static void fill_uniform_row(const HostTensor *tensor, Row row, IndexRange range, Random *random) {
    for (int64_t i = 0, offset = row.first; i < row.count; i++, offset += row.step)
        host_tensor_set_bits(tensor, offset,
                             (uint64_t)(range.low + random_below(random, range.high - range.low)));
}

void fill_randomly(const HostTensor *tensor, IndexRange integers, Random random) {
    if (host_tensor_count(tensor) == 0)
        return;
    uint32_t table[TABLE_SIZE];
    if (type_is_float(tensor->type))
        tabulate_normal(table, tensor->type, &random);

    int outer = host_tensor_is_dense(tensor) ? 0 : tensor->rank - 1;
    Row row = {.step = 1, .count = host_tensor_count(tensor)};
    if (!host_tensor_is_dense(tensor))
        row = (Row){.step = tensor->strides[outer], .count = tensor->shape[outer]};
    int64_t subscripts[MAX_RANK] = {0};
    do {
        row.first = host_tensor_offset(tensor, subscripts);
        if (type_is_float(tensor->type))
            fill_normal_row(tensor, row, table, &random);
        else
            fill_uniform_row(tensor, row, integers, &random);
    } while (host_tensor_step(tensor, outer, subscripts));
}

enum { SMALL_INTEGERS = 4, WIDE_INTEGERS = 1000 };

typedef struct {
    const Arguments *arguments;
    int tensor;
    bool *derived; /* by value: it is computed from the tensor's elements */
    int64_t limit; /* the least found so far; or INT64_MAX */
} UseSearch;

static void note_steering(UseSearch *search, const Value *value, int64_t extent) {
    const Value *source = value->op == OP_CAST ? value->operands[0] : value;
    if (source->op != OP_LOAD || source->ref != search->tensor)
        extent = SMALL_INTEGERS;
    if (search->derived[value->id] && extent < search->limit)
        search->limit = extent > 0 ? extent : 1;
}

static void note_subscripts(UseSearch *search, int tensor, const Value *const *subscripts) {
    const HostTensor *subscripted = &search->arguments->tensors[tensor];
    for (int i = 0; i < subscripted->rank; i++)
        note_steering(search, subscripts[i], subscripted->shape[i]);
}

static void search_uses(UseSearch *search) {
    const Program *program = search->arguments->program;
    for (size_t i = 0; i < program->values.count; i++) {
        const Value *value = program->values.items[i];
        if (value->op == OP_LOAD) {
            search->derived[i] = value->ref == search->tensor;
            note_subscripts(search, value->ref, value->operands);
            continue;
        }
        if (list_subscript(value))
            note_steering(search, list_subscript(value), value->ref);
        for (int j = 0; j < value->operand_count; j++)
            search->derived[i] |= search->derived[value->operands[j]->id];
    }
    for (size_t i = 0; i < program->indices.count; i++) {
        note_steering(search, program->indices.items[i].low, SMALL_INTEGERS);
        note_steering(search, program->indices.items[i].high, SMALL_INTEGERS);
    }
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++)
            if (body->items[j]->kind == STATEMENT_STORE || body->items[j]->kind == STATEMENT_ADD)
                note_subscripts(search, body->items[j]->tensor, body->items[j]->subscripts);
    }
}

IndexRange typical_integers(const Arguments *arguments, int tensor, Arena *arena) {
    Type type = arguments->tensors[tensor].type;
    if (type_is_float(type))
        return (IndexRange){0};
    IndexRange widest = {type_least(type),
                         type_bytes(type) == 1 ? type_greatest(type) + 1 : WIDE_INTEGERS};
    widest.low = widest.low < -WIDE_INTEGERS ? -WIDE_INTEGERS : widest.low;
    if (type == TYPE_BOOL)
        return widest;
    UseSearch search = {
        .arguments = arguments,
        .tensor = tensor,
        .derived = ARENA_ARRAY(arena, bool, arguments->program->values.count),
        .limit = INT64_MAX,
    };
    search_uses(&search);
    if (search.limit == INT64_MAX)
        return widest;
    return (IndexRange){0, search.limit > type_greatest(type) ? type_greatest(type) + 1
                                                              : search.limit};
}
