/* The invariants of the Schedule of nests. */
#include "compiler/analysis/analysis.h"
#include "compiler/search/nests/schedule.h"

#include <string.h>

/* What the nests so far have done with a tensor. */
typedef struct {
    bool read, written, stored; /* `+=` writes, and does not store */
} History;

/* Nests have values of their own, so only their texts can be compared. */
static const char *declaration(const Program *program, const Tensor *tensor) {
    Text text = {.arena = program->arena};
    text_format(&text, "%s %s", tensor->name, type_name(tensor->type));
    for (int d = 0; d < 2 * tensor->rank; d++) {
        text_format(&text, ", ");
        value_print(program, (d % 2 ? tensor->strides : tensor->shape)[d / 2], &text);
    }
    return text_string(&text);
}

static bool has_same_tensors(const Program *nest, const Program *whole) {
    bool same =
        nest->symbols.count == whole->symbols.count && nest->tensors.count == whole->tensors.count;
    for (size_t i = 0; same && i < whole->tensors.count; i++)
        same = !strcmp(declaration(nest, &nest->tensors.items[i]),
                       declaration(whole, &whole->tensors.items[i]));
    return same;
}

static const char *order_fault(const Schedule *schedule, const Program *nest, History *histories) {
    NestContents contents = nest_contents(nest);
    for (size_t i = 0; i < contents.reads.count; i++) {
        int tensor = contents.reads.items[i];
        bool is_temporary = tensor >= schedule->first_temporary;
        if (is_temporary && !histories[tensor].written)
            return "a nest reads a temporary that no nest before it writes";
        if (!is_temporary && histories[tensor].stored)
            return "a nest reads an inout that a nest before it has stored to";
        histories[tensor].read = true;
    }
    for (const Stage *stage = nest->stages.items; stage < nest->stages.items + nest->stages.count;
         stage++)
        for (size_t i = 0; i < stage->body.count; i++) {
            const Statement *store = stage->body.items[i];
            if (!statement_writes(store))
                continue;
            History *history = &histories[store->tensor];
            if (store->tensor >= schedule->first_temporary && history->read)
                return "a nest writes a temporary that has been read";
            if (store->tensor >= schedule->first_temporary && store->kind == STATEMENT_ADD &&
                !history->stored)
                return "a nest adds to a temporary that holds nothing";
            history->written = true;
            history->stored |= store->kind == STATEMENT_STORE;
        }
    return NULL;
}

/* Whether exactly one of the two runs, as with an aligned and a general version. */
static bool are_versions(const Nest *first, const Nest *second) {
    const Value *other = second->condition;
    return first->condition && other && other->op == OP_NOT &&
           other->operands[0] == first->condition;
}

static const char *schedule_fault(const Schedule *schedule) {
    const Program *whole = schedule->program;
    const Nest *nests = schedule->nests.items, *end = nests + schedule->nests.count;
    if (schedule->nests.count > MOST_NESTS || (size_t)schedule->lead >= schedule->nests.count)
        return "it has too many nests, or no lead";
    History *histories = ARENA_ARRAY(whole->arena, History, whole->tensors.count);
    for (const Nest *nest = nests; nest < end; nest++) {
        if (!has_same_tensors(nest->program, whole))
            return "a nest has other tensors than the whole program";
        /* The second of two versions finds the tensors as the first does. */
        History *own = histories;
        if (nest + 1 < end && are_versions(nest, nest + 1))
            own = arena_copy(whole->arena, histories, whole->tensors.count, sizeof *own);
        else if (nest->condition && !(nest > nests && are_versions(nest - 1, nest)))
            return "no other version runs where a nest's condition fails";
        if (nest->condition && !is_known_at_launch(whole, nest->condition))
            return "a launch cannot test a nest's condition";
        const char *fault = order_fault(schedule, nest->program, own);
        if (fault)
            return fault;
    }
    for (size_t i = 0; i < whole->stages.count; i++)
        for (size_t k = 0; k < whole->stages.items[i].body.count; k++) {
            const Statement *store = whole->stages.items[i].body.items[k];
            if (statement_writes(store) && !histories[store->tensor].written)
                return "no nest writes one of the program's results";
        }
    return NULL;
}

bool schedule_verify(const Schedule *schedule, Diagnostics *diagnostics) {
    for (size_t i = 0; i < schedule->nests.count; i++)
        if (!program_verify(schedule->nests.items[i].program, diagnostics))
            return false;
    const char *fault = schedule_fault(schedule);
    return !fault ||
           diagnose(diagnostics, SEVERITY_INTERNAL, NOWHERE, "the nests are invalid: %s", fault);
}
