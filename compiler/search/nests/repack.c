/* Copies a factor of a product to a layout that the pipeline can take: rows that start at multiples
 * of a vector, along an index that is neither shifted nor short. */
#include "compiler/search/nests/edges.h"

#include <math.h>

enum { FULL_DEPTH = 64 }; /* elements that fill a tile's row */

/* How many neighbours one index walks through in this dimension, from multiples of a vector; or 0.
 */
static double row_length(const Draft *draft, const Value *load, int dimension) {
    int64_t offset, vector = VECTOR_BYTES / type_bytes(load->type);
    const Value *subscript = value_less_offset(load->operands[dimension], &offset);
    double length = 0;
    FOR_EACH_INDEX (index, offset % vector ? 0 : subscript->free) {
        Slope slope = value_slope(draft->program, subscript, index, true);
        if (slope.least == 1 && slope.most == 1 && length == 0)
            length = workload_points(draft, INDEX_BIT(index));
        else if (isfinite(slope.most) && fmod(slope.most, (double)vector) != 0)
            return 0;
    }
    return length;
}

static bool has_aligned_rows(const Draft *draft, const Tensor *tensor) {
    bool aligned = tensor->align >= VECTOR_BYTES;
    for (int d = 0; d < tensor->rank - 1; d++)
        aligned &= (int64_t)workload_value(draft, tensor->strides[d]) * type_bytes(tensor->type) %
                       VECTOR_BYTES ==
                   0;
    return aligned && workload_value(draft, tensor->strides[tensor->rank - 1]) == 1;
}

/* The dimension with the longest rows, of those that have one of the indices; or -1. */
static int longest_dimension(const Draft *draft, const Value *load, IndexSet indices) {
    int best = -1;
    for (int d = 0; d < load->operand_count; d++)
        if ((load->operands[d]->free & indices) &&
            row_length(draft, load, d) > (best < 0 ? 0 : row_length(draft, load, best)))
            best = d;
    return best;
}

/* Rows are best along the sum. Those of 16-bit factors may also run across it, which is better
 * where other axes give the sum its depth. */
static int best_innermost(const Draft *draft, const Value *product, const Value *load) {
    int deepest = longest_dimension(draft, load, product->bound);
    double depth = deepest < 0 ? 1 : row_length(draft, load, deepest);
    bool may_cross = type_bytes(load->type) == 2 && depth < FULL_DEPTH &&
                     workload_points(draft, product->bound) >= FULL_DEPTH * depth;
    return may_cross ? longest_dimension(draft, load, load->free) : deepest;
}

/* The dimension that should be innermost, or -1 if the tensor is best as it is. */
static int better_innermost(const Draft *draft, const Value *product, const Value *load) {
    const Tensor *tensor = &draft->program->tensors.items[load->ref];
    int last = tensor->rank - 1, best = best_innermost(draft, product, load);
    bool is_aligned = has_aligned_rows(draft, tensor);
    double length = row_length(draft, load, last);
    bool will_do =
        type_bytes(load->type) == 2 &&
        (is_aligned ? length * type_bytes(load->type) >= SECTOR_BYTES : length >= FULL_DEPTH);
    best = will_do ? last : best;
    return best == last && is_aligned ? -1 : best;
}

bool has_whole_rows(const Draft *draft, const Statement *store) {
    const Tensor *tensor = &draft->program->tensors.items[store->tensor];
    const Value *element = value_load(draft->program, store->tensor, store->subscripts);
    return tensor->rank < 2 ||
           (has_aligned_rows(draft, tensor) &&
            row_length(draft, element, tensor->rank - 1) * type_bytes(tensor->type) >=
                SECTOR_BYTES);
}

/* Whether data picks its neighbours along the last dimension, as in x[i, order[k]], and it has no
 * more elements than its tensor. A copy of the tensor would still have to be gathered from. */
static bool is_shuffled(const Draft *draft, const Value *load) {
    const Program *program = draft->program;
    ValueList parts = values_under(program, &load->operands[load->operand_count - 1], 1);
    bool is_gathered = false;
    for (size_t i = 0; i < parts.count; i++)
        is_gathered |= parts.items[i]->op == OP_LOAD && parts.items[i]->free;
    return is_gathered && row_length(draft, load, load->operand_count - 1) == 0 &&
           workload_points(draft, load->free) * type_bytes(load->type) <=
               tensor_bytes(&program->tensors.items[load->ref], draft->input->sizes);
}

void find_repacking(const Draft *draft, const Value *product, const Contraction *contraction,
                    EdgeList *edges) {
    for (int side = 0; side < 2 && contraction->own[0] && contraction->own[1]; side++) {
        const Value *load = contraction->factors[side];
        if (load->op != OP_LOAD || load->operand_count < 2)
            continue;
        int innermost = better_innermost(draft, product, load);
        /* Where no dimension has long rows, a copy for each point of the load's own indices has. */
        int kept = innermost >= 0 ? innermost : load->operand_count - 1;
        if ((row_length(draft, load, kept) * type_bytes(load->type) < VECTOR_BYTES ||
             is_shuffled(draft, load)) &&
            can_materialise(draft, load))
            LIST_PUSH(draft->program->arena, *edges, (Edge){load, -1, .product = product});
        else if (innermost >= 0)
            LIST_PUSH(draft->program->arena, *edges, (Edge){load, innermost, .product = product});
    }
}

static void move_last(const Value **to, const Value *const *from, int rank, int moved) {
    for (int d = 0; d < rank; d++)
        to[d == moved ? rank - 1 : d - (d > moved)] = from[d];
}

int copy_tensor(Draft *draft, int tensor, int innermost, const char *suffix) {
    Program *program = draft->program;
    Tensor source = program->tensors.items[tensor];
    const Value *points[MAX_RANK], *moved[MAX_RANK];
    IndexSet axes = 0;
    if (!add_axes_of(draft, tensor, points, &axes))
        return -1;
    move_last(moved, source.shape, source.rank, innermost);
    int copy = add_temporary(draft, arena_format(program->arena, "%s_%s", source.name, suffix),
                             source.type, source.rank, moved);
    if (source.outside)
        program->tensors.items[copy].outside = source.outside;
    move_last(moved, points, source.rank, innermost);
    add_store(draft, copy, moved, axes, value_load(program, tensor, points));
    return copy;
}

const Value *load_from_copy(Program *program, const Value *load, int copy, int innermost) {
    const Value *moved[MAX_RANK];
    move_last(moved, load->operands, load->operand_count, innermost);
    return value_load(program, copy, moved);
}

const Value *repack(Draft *draft, const Value *load, int innermost) {
    int copy = copy_tensor(draft, load->ref, innermost, "packed");
    return copy < 0 ? load : load_from_copy(draft->program, load, copy, innermost);
}
