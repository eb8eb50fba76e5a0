/* Checks a schedule's dependencies: that each can be waited for, and that together they put every
 * access to memory after the ones it conflicts with. */
#include "runtime/failure.h"
#include "runtime/graph/validate.h"

#include <stdlib.h>

#define TOKEN_FORMAT "(%u, %u, %u)"
#define TOKEN_PARTS(token) (token).domain, (token).slot, (token).generation

enum { WORD_BITS = 64, SET_WORDS = SCHEDULE_MAX_NODES / WORD_BITS };

typedef struct {
    uint64_t words[SET_WORDS];
} NodeSet;

typedef struct {
    const Schedule *schedule;
    NodeSet *ancestors; /* by node: those that its dependencies lead to */
    DfcError *error;
} Order;

static bool set_has(const NodeSet *set, uint32_t node) {
    return set->words[node / WORD_BITS] >> node % WORD_BITS & 1;
}

static void set_add(NodeSet *set, uint32_t node) {
    set->words[node / WORD_BITS] |= (uint64_t)1 << node % WORD_BITS;
}

/* The first node that completes it, or METADATA_NONE. */
static uint32_t completer(const Schedule *schedule, DfcToken token) {
    for (uint32_t i = 0; i < schedule->counts[PART_NODES]; i++)
        if (tokens_equal(schedule->nodes[i].completion, token))
            return i;
    return METADATA_NONE;
}

static bool leads_to(const Schedule *schedule, uint32_t from, uint32_t to, NodeSet *seen) {
    if (from == to || from == METADATA_NONE || set_has(seen, from))
        return from == to;
    set_add(seen, from);
    const ScheduledNode *node = &schedule->nodes[from];
    for (uint32_t i = 0; i < node->dependencies.count; i++)
        if (leads_to(schedule, completer(schedule, node_dependencies(schedule, node)[i]), to, seen))
            return true;
    return false;
}

static DfcStatus add_dependency(const Order *order, uint32_t index, DfcToken token) {
    const Schedule *schedule = order->schedule;
    uint32_t source = completer(schedule, token), group_start = index;
    while (schedule->nodes[group_start].group == 0)
        group_start--;
    if (source >= index && leads_to(schedule, source, index, &(NodeSet){0}))
        return FAIL(order->error, DFC_ERROR_GRAPH,
                    "its dependency " TOKEN_FORMAT " on node %u closes a cycle", TOKEN_PARTS(token),
                    source);
    if (source >= group_start)
        return FAIL(order->error, DFC_ERROR_GRAPH,
                    "no earlier node completes its dependency " TOKEN_FORMAT, TOKEN_PARTS(token));
    for (uint32_t i = source + 1; i < index; i++) {
        DfcToken later = schedule->nodes[i].completion;
        if (later.domain == token.domain && later.slot == token.slot)
            return FAIL(order->error, DFC_ERROR_GRAPH,
                        "node %u has taken the slot of its dependency " TOKEN_FORMAT, i,
                        TOKEN_PARTS(token));
    }
    set_add(&order->ancestors[index], source);
    for (int i = 0; i < SET_WORDS; i++)
        order->ancestors[index].words[i] |= order->ancestors[source].words[i];
    return DFC_OK;
}

static bool share_memory(const Schedule *schedule, uint32_t one, uint32_t other) {
    uint32_t bay = schedule->buffers[one].bay;
    return one == other || (bay != METADATA_NONE && bay == schedule->buffers[other].bay);
}

/* A transfer may read an output, to keep the elements that no step stores. */
static bool arrives_written(const Schedule *schedule, const BufferRecord *buffer, uint32_t reader) {
    return buffer->bay == METADATA_NONE &&
           (schedule->interface->tensors[buffer->argument].role != DFC_OUTPUT ||
            schedule->nodes[reader].kind == DFC_NODE_TRANSFER);
}

/* Looks back as far as the last write of the operand's memory. */
static DfcStatus check_access(const Order *order, uint32_t index, const OperandRecord *operand) {
    const Schedule *schedule = order->schedule;
    const BufferRecord *buffer = &schedule->buffers[operand->buffer];
    const char *name = schedule->strings + buffer->name;
    bool written = arrives_written(schedule, buffer, index), found = false;
    /* No node writes an input of the graph, so there is nothing to look for. */
    if (buffer->bay == METADATA_NONE &&
        schedule->interface->tensors[buffer->argument].role == DFC_INPUT)
        return DFC_OK;
    for (uint32_t i = index; !found && i-- > 0;) {
        const ScheduledNode *node = &schedule->nodes[i];
        const OperandRecord *other = node_operands(schedule, node);
        for (uint32_t n = 0; n < node->operands.count; n++, other++) {
            if ((other->role == DFC_INPUT && operand->role == DFC_INPUT) ||
                !share_memory(schedule, other->buffer, operand->buffer))
                continue;
            bool follows = set_has(&order->ancestors[index], i);
            if (other->role != DFC_INPUT) {
                found = true;
                written = follows && other->buffer == operand->buffer;
            }
            if (!follows && (other->role == DFC_INPUT || operand->role == DFC_OUTPUT))
                return FAIL(order->error, DFC_ERROR_GRAPH,
                            "it writes '%s' without waiting for node %u, which uses that memory",
                            name, i);
        }
    }
    if (!written && operand->role != DFC_OUTPUT)
        return FAIL(order->error, DFC_ERROR_GRAPH, "'%s' is read before it is written", name);
    return DFC_OK;
}

static DfcStatus check_node(const Order *order, uint32_t index) {
    const Schedule *schedule = order->schedule;
    const ScheduledNode *node = &schedule->nodes[index];
    uint32_t first = completer(schedule, node->completion);
    if (first != index)
        return FAIL(order->error, DFC_ERROR_GRAPH,
                    "its completion " TOKEN_FORMAT " repeats that of node %u",
                    TOKEN_PARTS(node->completion), first);
    for (uint32_t i = 0; i < node->dependencies.count; i++)
        TRY(add_dependency(order, index, node_dependencies(schedule, node)[i]));
    for (uint32_t i = 0; i < node->operands.count; i++)
        TRY(check_access(order, index, &node_operands(schedule, node)[i]));
    return DFC_OK;
}

static DfcStatus validate_order(const Schedule *schedule, uint32_t *node, DfcError *error) {
    Order order = {schedule, calloc(schedule->counts[PART_NODES], sizeof(NodeSet)), error};
    if (!order.ancestors)
        return FAIL(error, DFC_ERROR_MEMORY, "out of memory");
    DfcStatus status = DFC_OK;
    for (uint32_t i = 0; i < schedule->counts[PART_NODES] && status == DFC_OK; i++)
        status = check_node(&order, *node = i);
    free(order.ancestors);
    return status;
}

DfcStatus dfcrt_schedule_validate(const Schedule *schedule, const Metadata *members,
                                  DfcGraphFault *fault, DfcError *error) {
    uint32_t node = 0;
    DfcStatus status = dfcrt_validate_tensors(schedule, members, &node, error);
    if (status == DFC_OK)
        status = validate_order(schedule, &node, error);
    return dfcrt_schedule_blame(status, schedule, node, fault, error);
}
