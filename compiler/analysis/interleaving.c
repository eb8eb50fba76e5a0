/* Finds the accesses that share vectors, as x[2 * j] and x[2 * j + 1] do. */
#include "compiler/analysis/analysis.h"

#include <stdlib.h>

typedef struct {
    Access *access;
    int last; /* the dimension whose subscript is the sum of the `bases` and the `offset` */
    const Value *bases[2]; /* either may be NULL */
    int64_t offset;
} Strand;

static bool is_small(const Value *value, int64_t *constant) {
    return value_is_integer(value, constant) && *constant > -EXTENT_LIMIT &&
           *constant < EXTENT_LIMIT;
}

/* What is left once its small constants have gone to `offset`; NULL if nothing is. */
static const Value *take_offset(const Value *sum, int64_t *offset) {
    for (int64_t constant; sum;) {
        const Value *rest;
        if (is_small(sum, &constant))
            rest = NULL;
        else if (sum->op == OP_ADD && is_small(sum->operands[0], &constant))
            rest = sum->operands[1];
        else if ((sum->op == OP_ADD || sum->op == OP_SUBTRACT) &&
                 is_small(sum->operands[1], &constant))
            rest = sum->operands[0];
        else
            break;
        *offset += sum->op == OP_SUBTRACT ? -constant : constant;
        sum = rest;
    }
    return sum;
}

/* A constant may also lie one level down, as in 16 * g + (2 * j + 1). */
static Strand strand_of(Access *access, int last) {
    Strand strand = {access, .last = last};
    const Value *sum = strand.bases[0] = take_offset(access->subscripts[last], &strand.offset);
    for (int side = 0; side < 2 && sum && sum->op == OP_ADD; side++)
        strand.bases[side] = take_offset(sum->operands[side], &strand.offset);
    return strand;
}

static int order_of(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int64_t id_of(const Value *value) {
    return value ? (int64_t)value->id : -1;
}

/* By all but their offsets. */
static int compare_lines(const Strand *a, const Strand *b) {
    int order = order_of(a->access->tensor, b->access->tensor);
    order = order ? order : order_of(!a->access->load, !b->access->load);
    for (int d = 0; !order && d < a->last; d++)
        order = order_of(id_of(a->access->subscripts[d]), id_of(b->access->subscripts[d]));
    for (int side = 0; !order && side < 2; side++)
        order = order_of(id_of(a->bases[side]), id_of(b->bases[side]));
    return order;
}

static int compare_strands(const void *left, const void *right) {
    const Strand *a = left, *b = right;
    int order = compare_lines(a, b);
    order = order ? order : order_of(a->offset, b->offset);
    return order ? order : order_of(a->access - b->access, 0);
}

static bool has_dense_rows(const Tensor *tensor) {
    int64_t stride;
    return tensor->rank && value_is_integer(tensor->strides[tensor->rank - 1], &stride) &&
           stride == 1;
}

void find_interleaving(Analysis *analysis, const Program *program) {
    LIST(Strand) strands = {0};
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        Access *access = &analysis->accesses.items[i];
        const Tensor *tensor = &program->tensors.items[access->tensor];
        if (has_dense_rows(tensor) && access->free && !access->entries &&
            (access->load || access->store->kind == STATEMENT_STORE))
            LIST_PUSH(program->arena, strands, strand_of(access, tensor->rank - 1));
    }
    if (strands.count)
        qsort(strands.items, strands.count, sizeof(Strand), compare_strands);
    for (size_t first = 0, end; first < strands.count; first = end) {
        const Strand *head = &strands.items[first];
        int bytes = type_bytes(program->tensors.items[head->access->tensor].type);
        end = first + 1;
        while (end < strands.count && !compare_lines(head, &strands.items[end]) &&
               (strands.items[end].offset - head->offset) * bytes < VECTOR_BYTES)
            end++;
        for (size_t i = first; i < end && end > first + 1; i++)
            strands.items[i].access->interleaved =
                strands.items[i + 1 < end ? i + 1 : first].access;
    }
}
