/* Saves what is read of an inout before a nest overwrites it: the elements of each load or, if
 * those are more, one copy of the tensor. */
#include "compiler/search/nests/edges.h"

/* A pool of which a call reads a few rows has a size that bounds no index. Another call may have a
 * far larger one than the workload, for the same work. */
static bool grows_with_work(const Draft *draft, const Tensor *tensor) {
    const Program *program = draft->program;
    ValueList bounds = {0}, sizes = values_under(program, tensor->shape, (size_t)tensor->rank);
    for (size_t i = 0; i < draft->input->program->indices.count; i++)
        LIST_PUSH(program->arena, bounds, program->indices.items[i].high);
    for (size_t i = 0; i < sizes.count; i++)
        if (sizes.items[i]->op == OP_SYMBOL &&
            !value_is_under(program, sizes.items[i], bounds.items, bounds.count))
            return false;
    return true;
}

static bool is_best_copied(const Draft *draft, ValueList loads, int number) {
    const Tensor *tensor = &draft->program->tensors.items[number];
    double elements = 1, saved = 0;
    for (int d = 0; d < tensor->rank; d++)
        elements *= workload_value(draft, tensor->shape[d]);
    for (size_t i = 0; i < loads.count; i++)
        saved += loads.items[i]->ref == number ? workload_points(draft, loads.items[i]->free) : 0;
    return saved > elements && grows_with_work(draft, tensor);
}

static int densest_dimension(const Draft *draft, const Tensor *tensor) {
    int best = tensor->rank - 1;
    for (int d = 0; d < tensor->rank; d++)
        if (workload_value(draft, tensor->strides[d]) <
            workload_value(draft, tensor->strides[best]))
            best = d;
    return best;
}

typedef struct {
    Draft *draft;
    int tensor, innermost;
    int copy; /* 0 until it is made; -1 if there is no room for it */
} Copying;

static const Value *read_copy(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)original;
    Copying *copying = context;
    if (value->op != OP_LOAD || value->ref != copying->tensor)
        return value;
    if (!copying->copy)
        copying->copy = copy_tensor(copying->draft, value->ref, copying->innermost, "saved");
    return copying->copy < 0 ? value
                             : load_from_copy(program, value, copying->copy, copying->innermost);
}

static ValueList without_repeats(const Program *program, ValueList loads) {
    ValueList unique = {0};
    bool *is_seen = ARENA_ARRAY(program->arena, bool, program->values.count);
    for (size_t i = 0; i < loads.count; i++) {
        if (!is_seen[loads.items[i]->id])
            LIST_PUSH(program->arena, unique, loads.items[i]);
        is_seen[loads.items[i]->id] = true;
    }
    return unique;
}

bool save_loads(Draft *draft, ValueList loads) {
    Program *program = draft->program;
    EdgeList edges = {0};
    int first_temporary = (int)draft->input->program->tensors.count;
    bool *is_copied = ARENA_ARRAY(program->arena, bool, (size_t)first_temporary);
    loads = without_repeats(program, loads);
    for (size_t i = 0; i < loads.count; i++) {
        const Value *load = loads.items[i];
        is_copied[load->ref] = is_copied[load->ref] || is_best_copied(draft, loads, load->ref);
        if (is_copied[load->ref])
            continue;
        if (!can_materialise(draft, load))
            return false;
        LIST_PUSH(program->arena, edges, (Edge){load, -1, .cut = true});
    }
    cut_edges(draft, edges);
    for (int tensor = 0; tensor < first_temporary; tensor++)
        if (is_copied[tensor])
            rewrite_draft(
                draft, read_copy,
                &(Copying){draft, tensor,
                           .innermost = densest_dimension(draft, &program->tensors.items[tensor])});
    return true;
}
