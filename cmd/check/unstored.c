#include "cmd/check/unstored.h"

#include "compiler/graph/graph.h"
#include "ir/eval/reference.h"

typedef struct {
    bool whole;    /* every element has a value */
    bool *missing; /* otherwise by offset; NULL until a step takes the tensor */
    int64_t missing_count;
} Contents;

struct Unstored {
    const ScheduledGraph *graph;
    const Arguments *arguments;
    Evaluator *sizes;
    Contents *tensors; /* by tensor of the graph */
    size_t next_node;
};

Unstored *unstored_create(const Call *whole) {
    const ScheduledGraph *graph = whole->compilation.graph;
    const GraphSource *source = graph->source;
    Unstored *unstored = ARENA_NEW(graph->arena, Unstored);
    *unstored = (Unstored){graph, &whole->arguments,
                           evaluator_create(&whole->arguments, graph->arena, graph->diagnostics),
                           ARENA_ARRAY(graph->arena, Contents, source->tensors.count), 0};
    for (size_t i = 0; i < source->tensors.count; i++)
        unstored->tensors[i].whole = source->tensors.items[i].role != ROLE_OUTPUT;
    return unstored;
}

static const Bond *bond_of(const Unstored *unstored, size_t node, size_t argument) {
    return unstored->graph->nodes.items[node].accesses.items[argument].bond;
}

static Contents *contents_of(const Unstored *unstored, size_t node, size_t argument) {
    return &unstored->tensors[bond_of(unstored, node, argument)->tensor];
}

static int64_t evaluate(const Unstored *unstored, const Value *value) {
    return evaluate_point(unstored->sizes, value).number.integer;
}

/* All its elements, and nothing that lies between them. */
static void list_elements(const Unstored *unstored, int number) {
    const Tensor *declared = &unstored->graph->source->tensors.items[number];
    Contents *contents = &unstored->tensors[number];
    HostTensor tensor = {.rank = declared->rank};
    for (int i = 0; i < tensor.rank; i++)
        tensor.shape[i] = evaluate(unstored, declared->shape[i]);
    host_tensor_make_dense(&tensor);
    if (declared->strided)
        tensor = unstored->arguments->tensors[number];
    contents->missing =
        ARENA_ARRAY(unstored->graph->arena, bool, (size_t)host_tensor_span(&tensor));
    contents->missing_count = host_tensor_count(&tensor);
    int64_t subscripts[MAX_RANK] = {0};
    for (bool more = contents->missing_count > 0; more;
         more = host_tensor_step(&tensor, tensor.rank, subscripts))
        contents->missing[host_tensor_offset(&tensor, subscripts)] = true;
}

/* By the step's own offset, which for a view is not the tensor's. NULL if the tensor is whole. */
static bool *missing_of(const Unstored *unstored, size_t node, size_t argument) {
    const Bond *bond = bond_of(unstored, node, argument);
    const Contents *contents = contents_of(unstored, node, argument);
    if (contents->whole)
        return NULL;
    if (!contents->missing)
        list_elements(unstored, bond->tensor);
    bool *first = contents->missing;
    for (size_t i = 0; i < bond->view.count; i++)
        first += evaluate(unstored, bond->view.items[i].start) *
                 evaluate(unstored, bond->view.items[i].stride);
    return first;
}

/* Reads */

static bool report(const Unstored *unstored, size_t node, size_t argument, const char *place) {
    const ScheduledGraph *graph = unstored->graph;
    const Bond *bond = bond_of(unstored, node, argument);
    const char *name = graph->source->tensors.items[bond->tensor].name;
    const char *what =
        !*place ? arena_format(graph->arena, "a part of '%s'", name)
        : bond->view.count
            ? arena_format(graph->arena, "element %s of its view of '%s'", place, name)
            : arena_format(graph->arena, "'%s%s'", name, place);
    diagnose(graph->diagnostics, SEVERITY_ERROR, bond->location,
             "node %zu reads %s, which no earlier step stores", node, what);
    return diagnose_hint(graph->diagnostics,
                         "store all of '%s' first, or read only the part that is stored", name);
}

/* A collective reads and writes its tensors whole. */
static bool pass_collectives(Unstored *unstored, size_t end) {
    for (; unstored->next_node < end; unstored->next_node++) {
        size_t node = unstored->next_node;
        DfcNodeKind kind = unstored->graph->nodes.items[node].kind;
        if (kind == DFC_NODE_OPERATION || kind == DFC_NODE_TRANSFER)
            continue;
        if (!contents_of(unstored, node, 0)->whole)
            return report(unstored, node, 0, "");
        *contents_of(unstored, node, 1) = (Contents){.whole = true};
    }
    return true;
}

bool unstored_finish(Unstored *unstored) {
    return pass_collectives(unstored, unstored->graph->nodes.count);
}

/* The first missing element that the run read, or -1. */
static int64_t find_read(const Ledger *ledger, size_t argument, const bool *missing) {
    const TensorLedger *record = &ledger->tensors[argument];
    bool is_input = ledger->results.program->tensors.items[argument].role == ROLE_INPUT;
    int64_t span = missing ? host_tensor_span(&ledger->results.tensors[argument]) : 0;
    for (int64_t offset = 0; offset < span; offset++)
        if (missing[offset] && (is_input ? ledger_was_read(record, offset)
                                         : record->elements[offset].reader != NOBODY ||
                                               record->elements[offset].added))
            return offset;
    return -1;
}

static bool may_read_missing(const Unstored *unstored, const Program *program, uint32_t node) {
    for (size_t i = 0; i < program->tensors.count; i++)
        if (program->tensors.items[i].role != ROLE_OUTPUT && !contents_of(unstored, node, i)->whole)
            return true;
    return false;
}

bool unstored_check_reads(Unstored *unstored, const Call *step, uint32_t node,
                          const TaskList *sample) {
    const Arguments *arguments = &step->arguments;
    const ScheduledGraph *graph = unstored->graph;
    if (!pass_collectives(unstored, node))
        return false;
    if (!may_read_missing(unstored, arguments->program, node))
        return true;
    ReferenceOptions options = {.tasks = sample, .record_reads = true};
    const Ledger *ledger = reference_run(arguments, &options, graph->arena, graph->diagnostics);
    for (size_t i = 0; ledger && i < arguments->program->tensors.count; i++) {
        bool is_read = arguments->program->tensors.items[i].role != ROLE_OUTPUT;
        int64_t offset = is_read ? find_read(ledger, i, missing_of(unstored, node, i)) : -1;
        if (offset < 0)
            continue;
        if (sample) /* it also marks what other tasks might read, so all must confirm this */
            return unstored_check_reads(unstored, step, node, NULL);
        int64_t subscripts[MAX_RANK];
        host_tensor_locate(&arguments->tensors[i], offset, subscripts);
        return report(unstored, node, i,
                      subscripts_text(subscripts, arguments->tensors[i].rank, graph->arena));
    }
    return ledger;
}

/* Stores. The reference is too slow for all the tasks of a large step, so the device shows them: an
 * element is stored if a run changes it, from its own value or from another. */

static bool is_open(const Unstored *unstored, const Program *program, uint32_t node,
                    size_t argument) {
    return program->tensors.items[argument].role != ROLE_INPUT &&
           !contents_of(unstored, node, argument)->whole;
}

static bool has_open_tensors(const Unstored *unstored, const Program *program, uint32_t node) {
    for (size_t i = 0; i < program->tensors.count; i++)
        if (is_open(unstored, program, node, i))
            return true;
    return false;
}

/* Runs the step, whose tensors hold what those of `before` do. */
static bool note_changes(Unstored *unstored, Call *step, const Arguments *before, uint32_t node) {
    if (!call_execute(step))
        return false;
    for (size_t i = 0; i < before->program->tensors.count; i++) {
        if (!is_open(unstored, before->program, node, i))
            continue;
        Contents *contents = contents_of(unstored, node, i);
        const HostTensor *old = &before->tensors[i], *new = &step->arguments.tensors[i];
        bool *missing = missing_of(unstored, node, i);
        bool all = before->program->tensors.items[i].fully_stored;
        for (int64_t offset = host_tensor_span(old); offset-- > 0;) {
            bool stored = all || host_tensor_bits(old, offset) != host_tensor_bits(new, offset);
            contents->missing_count -= missing[offset] && stored;
            missing[offset] &= !stored;
        }
        contents->whole = contents->missing_count == 0;
    }
    return true;
}

static void change_missing(const HostTensor *tensor, const bool *missing) {
    for (int64_t offset = host_tensor_span(tensor); offset-- > 0;)
        if (missing[offset])
            host_tensor_set_bits(tensor, offset, !host_tensor_bits(tensor, offset));
}

bool unstored_execute(Unstored *unstored, Call *step, uint32_t node) {
    Arena *arena = unstored->graph->arena;
    const Program *program = step->arguments.program;
    for (size_t i = 0; i < program->tensors.count; i++)
        if (program->tensors.items[i].fully_stored && !bond_of(unstored, node, i)->view.count)
            *contents_of(unstored, node, i) = (Contents){.whole = true};
    if (!has_open_tensors(unstored, program, node))
        return call_execute(step);

    Arguments before = arguments_fork(&step->arguments, arena);
    if (!note_changes(unstored, step, &before, node))
        return false;
    if (!has_open_tensors(unstored, program, node))
        return true;
    for (size_t i = 0; i < program->tensors.count; i++)
        if (is_open(unstored, program, node, i))
            change_missing(&before.tensors[i], missing_of(unstored, node, i));
    Call again = *step;
    again.arguments = arguments_fork(&before, arena);
    return note_changes(unstored, &again, &before, node);
}
