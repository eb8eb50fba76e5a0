#include "cmd/check/unstored.h"

#include "compiler/graph/graph.h"
#include "ir/eval/reference.h"

typedef struct {
    bool whole;    /* every element has a value */
    bool *missing; /* otherwise by offset; NULL until a step writes the tensor */
} Contents;

struct Unstored {
    const ScheduledGraph *graph;
    Contents *tensors; /* by tensor of the graph */
    size_t next_node;
};

Unstored *unstored_create(const Compilation *whole) {
    const GraphSource *source = whole->graph->source;
    Unstored *unstored = ARENA_NEW(whole->arena, Unstored);
    *unstored =
        (Unstored){whole->graph, ARENA_ARRAY(whole->arena, Contents, source->tensors.count), 0};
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

/* Reads */

static bool report(const Unstored *unstored, size_t node, size_t argument, const char *place) {
    const ScheduledGraph *graph = unstored->graph;
    const Bond *bond = bond_of(unstored, node, argument);
    const char *name = graph->source->tensors.items[bond->tensor].name;
    diagnose(graph->diagnostics, SEVERITY_ERROR, bond->location,
             "node %zu reads %s%s, which no earlier step stores", node, *place ? "" : "a part of ",
             arena_format(graph->arena, "'%s%s'", name, place));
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
        const Contents *contents = contents_of(unstored, node, i);
        int64_t offset = contents->whole ? -1 : find_read(ledger, i, contents->missing);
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

static bool *list_elements(const HostTensor *tensor, Arena *arena) {
    bool *elements = ARENA_ARRAY(arena, bool, (size_t)host_tensor_span(tensor));
    int64_t subscripts[MAX_RANK] = {0};
    for (bool more = host_tensor_count(tensor) > 0; more;
         more = host_tensor_step(tensor, tensor->rank, subscripts))
        elements[host_tensor_offset(tensor, subscripts)] = true;
    return elements;
}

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
        contents->whole = true;
        for (int64_t offset = host_tensor_span(old); offset-- > 0;) {
            contents->missing[offset] &=
                host_tensor_bits(old, offset) == host_tensor_bits(new, offset);
            contents->whole &= !contents->missing[offset];
        }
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
    for (size_t i = 0; i < program->tensors.count; i++) {
        Contents *contents = contents_of(unstored, node, i);
        if (program->tensors.items[i].fully_stored)
            *contents = (Contents){.whole = true};
        else if (!contents->whole && !contents->missing)
            contents->missing = list_elements(&step->arguments.tensors[i], arena);
    }
    if (!has_open_tensors(unstored, program, node))
        return call_execute(step);

    Arguments before = arguments_fork(&step->arguments, arena);
    if (!note_changes(unstored, step, &before, node))
        return false;
    if (!has_open_tensors(unstored, program, node))
        return true;
    for (size_t i = 0; i < program->tensors.count; i++)
        if (is_open(unstored, program, node, i))
            change_missing(&before.tensors[i], contents_of(unstored, node, i)->missing);
    Call again = *step;
    again.arguments = arguments_fork(&before, arena);
    return note_changes(unstored, &again, &before, node);
}
