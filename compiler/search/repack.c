/* Copies a factor of a product to a layout that the pipeline can take: rows that start at multiples
 * of a vector, along an index that is neither shifted nor short. */
#include "compiler/search/edges.h"

enum { SHORTEST_ROW_BYTES = 32 };

static bool is_plain(const Value *subscript) {
    return subscript->op == OP_INDEX;
}

static bool has_aligned_rows(const Draft *draft, const Tensor *tensor) {
    bool aligned = tensor->align >= VECTOR_BYTES;
    for (int d = 0; d < tensor->rank - 1; d++)
        aligned &= (int64_t)workload_value(draft, tensor->strides[d]) * type_bytes(tensor->type) %
                       VECTOR_BYTES ==
                   0;
    return aligned && workload_value(draft, tensor->strides[tensor->rank - 1]) == 1;
}

/* The longest dimension that a summed axis walks by itself, or -1. */
static int deepest_dimension(const Draft *draft, const Value *product, const Value *load) {
    int best = -1;
    for (int d = 0; d < load->operand_count; d++)
        if (is_plain(load->operands[d]) && (load->operands[d]->free & product->bound) &&
            (best < 0 || workload_points(draft, load->operands[d]->free) >
                             workload_points(draft, load->operands[best]->free)))
            best = d;
    return best;
}

/* The dimension that should be innermost, or -1 if the tensor is best as it is. */
static int better_innermost(const Draft *draft, const Value *product, const Value *load) {
    const Tensor *tensor = &draft->program->tensors.items[load->ref];
    int last = tensor->rank - 1, deepest = deepest_dimension(draft, product, load);
    bool is_long = workload_points(draft, load->operands[last]->free) * type_bytes(load->type) >=
                   SHORTEST_ROW_BYTES;
    /* Only 16-bit factors can be transposed on their way to the tensor cores. */
    bool is_readable = type_bytes(load->type) == 2 || deepest < 0 || deepest == last;
    if (is_plain(load->operands[last]) && is_long && is_readable)
        return has_aligned_rows(draft, tensor) ? -1 : last;
    return deepest == last && has_aligned_rows(draft, tensor) ? -1 : deepest;
}

void find_repacking(const Draft *draft, const Value *product, EdgeList *edges) {
    for (int side = 0; side < 2; side++) {
        const Value *load = product->operands[0]->operands[side]->operands[0];
        if (load->op != OP_LOAD || load->operand_count < 2)
            continue;
        int innermost = better_innermost(draft, product, load);
        if (innermost >= 0)
            LIST_PUSH(draft->program->arena, *edges, (Edge){load, .innermost = innermost});
    }
}

static void move_last(const Value **to, const Value *const *from, int rank, int moved) {
    for (int d = 0; d < rank; d++)
        to[d == moved ? rank - 1 : d - (d > moved)] = from[d];
}

const Value *repack(Draft *draft, const Value *load, int innermost) {
    Program *program = draft->program;
    Tensor source = program->tensors.items[load->ref];
    const Value *points[MAX_RANK], *moved[MAX_RANK];
    IndexSet axes = 0;
    if (!add_axes_of(draft, load->ref, points, &axes))
        return load;
    move_last(moved, source.shape, source.rank, innermost);
    int copy = add_temporary(draft, arena_format(program->arena, "%s_packed", source.name),
                             source.type, source.rank, moved);
    if (source.outside)
        program->tensors.items[copy].outside = source.outside;
    move_last(moved, points, source.rank, innermost);
    add_store(draft, copy, moved, axes, value_load(program, load->ref, points));
    move_last(moved, load->operands, source.rank, innermost);
    return value_load(program, copy, moved);
}
