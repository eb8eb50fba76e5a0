/* The dimensions of temporaries. Where ragged ranges lie side by side, as `first[b] .. first[b +
 * 1]` does for packed sequences, a temporary needs one row for each index, and no dimension for
 * `b`.
 *
 * The bounds are data, so only the program's stores can show it: where they do not tell the
 * bounding tasks apart, ranges that overlapped would store an element twice, which is a fault. */
#include "compiler/search/nests/edges.h"

enum { MOST_ROWS_PER_USED = 4 };

/* An extent that the index stays within, because it is a subscript of this access or of a load
 * that gives one; or NULL. */
static const Value *subscripted_extent(const Program *program, int number,
                                       const Value *const *subscripts, int index) {
    const Tensor *tensor = &program->tensors.items[number];
    const Value *extent = NULL;
    for (int d = 0; d < tensor->rank && !tensor->outside && !extent; d++) {
        const Value *subscript = subscripts[d];
        while (subscript->op == OP_CAST && subscript->operands[0]->op != OP_INDEX)
            subscript = subscript->operands[0];
        if (subscript->op == OP_INDEX && subscript->free == INDEX_BIT(index))
            extent = tensor->shape[d];
        else if (subscript->op == OP_LOAD)
            extent = subscripted_extent(program, subscript->ref, subscript->operands, index);
    }
    return extent;
}

/* Whether the statement stores the same elements for an index, in whichever range that lies. */
static bool stores_by_index(const Program *program, const Statement *store, IndexSet axes,
                            int index) {
    IndexSet bounding = bounds_indices(program, INDEX_BIT(index)), subscripted = 0;
    for (int d = 0; d < program->tensors.items[store->tensor].rank; d++)
        subscripted |= store->subscripts[d]->free;
    return store->kind == STATEMENT_STORE && !store->guard && !store->lacks &&
           (axes & INDEX_BIT(index)) && !(subscripted & bounding) &&
           has_range_at_launch(program, axes & ~INDEX_BIT(index));
}

/* A few short ranges in a large pool must not get temporaries as large as the pool. */
static bool workload_fills(const Draft *draft, int index, const Value *extent) {
    IndexSet tasks = INDEX_BIT(index) | bounds_indices(draft->program, INDEX_BIT(index));
    return draft->profile[index].known &&
           workload_value(draft, extent) <= MOST_ROWS_PER_USED * workload_points(draft, tasks);
}

/* For a ragged index whose ranges have no longest length and cannot overlap, an extent that holds
 * them all; or NULL. */
static const Value *packed_extent(const Draft *draft, int index) {
    const Program *program = draft->program;
    const Value *extent = NULL;
    if (!bounds_indices(program, INDEX_BIT(index)) || room_for(draft->program, index))
        return NULL;
    /* Every store must show it, with the same extent, since some may be empty in a call. */
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        IndexSet tasks = &stage->body == loose_statements(draft) ? 0 : program->tasks;
        for (size_t j = 0; j < stage->body.count; j++) {
            const Statement *store = stage->body.items[j];
            if (!statement_writes(store) || is_temporary(draft, store->tensor))
                continue;
            const Value *own = subscripted_extent(program, store->tensor, store->subscripts, index);
            if (!own || (extent && own != extent) || stage->kind == STAGE_FOLD ||
                !stores_by_index(program, store, store->axes | tasks, index))
                return NULL;
            extent = own;
        }
    }
    return extent && workload_fills(draft, index, extent) ? extent : NULL;
}

IndexSet dimension_indices(const Draft *draft, IndexSet indices) {
    FOR_EACH_INDEX (index, indices)
        if (packed_extent(draft, index))
            indices &= ~bounds_indices(draft->program, INDEX_BIT(index));
    return indices;
}

Dimension dimension_for(const Draft *draft, int index) {
    Program *program = draft->program;
    const Value *packed = packed_extent(draft, index);
    return packed ? (Dimension){packed, value_index(program, index)}
                  : (Dimension){room_for(program, index), place_in_range(program, index)};
}
