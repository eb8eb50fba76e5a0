#include "runtime/graph/changes.h"

#include <string.h>

static bool any_changed(const Changes *changes, const NodeIndex *expressions, uint32_t count) {
    bool any = false;
    for (uint32_t i = 0; i < count; i++)
        any |= changes->values[expressions[i]];
    return any;
}

static bool has_moved(const Schedule *schedule, const OperandRecord *operand,
                      const Changes *changes) {
    uint32_t argument = schedule->buffers[operand->buffer].argument;
    return argument != METADATA_NONE && changes->tensors[argument];
}

static bool is_another_view(const Schedule *schedule, const OperandRecord *operand,
                            const Changes *changes) {
    if (!operand->reshaped)
        return false;
    Run terms = operand_view(schedule, operand);
    for (uint32_t i = terms.first; i < terms.first + terms.count; i++)
        if (changes->values[schedule->view_terms[i].start] ||
            changes->values[schedule->view_terms[i].stride])
            return true;
    return any_changed(changes, operand->shape, operand->rank);
}

static bool is_reached(const Schedule *schedule, const ScheduledNode *node,
                       const Changes *changes) {
    const OperandRecord *operands = node_operands(schedule, node);
    for (uint32_t i = 0; i < node->operands.count; i++)
        if (has_moved(schedule, &operands[i], changes) ||
            is_another_view(schedule, &operands[i], changes))
            return true;
    return any_changed(changes, &schedule->scalars[node->scalars.first], node->scalars.count);
}

static const NodeIndex *shape_of(const Schedule *schedule, const OperandRecord *operand) {
    return operand->reshaped ? operand->shape : schedule->buffers[operand->buffer].shape;
}

/* `taken` is the kernel's declaration of both. Strides are not compared, so it must have none. */
static bool operand_follows(const Schedule *schedule, const TensorRecord *taken,
                            const OperandRecord *own, const OperandRecord *leading,
                            const Changes *changes) {
    bool either_moved = has_moved(schedule, own, changes) || has_moved(schedule, leading, changes);
    return !taken->strided && (!either_moved || own->buffer == leading->buffer) &&
           !is_another_view(schedule, own, changes) &&
           !is_another_view(schedule, leading, changes) &&
           memcmp(shape_of(schedule, own), shape_of(schedule, leading),
                  taken->rank * sizeof(NodeIndex)) == 0;
}

/* Both have the same member. */
static bool follows(const Graph *graph, uint32_t node, uint32_t leader, const Changes *changes) {
    const Schedule *schedule = &graph->schedule;
    const ScheduledNode *own = &schedule->nodes[node], *leading = &schedule->nodes[leader];
    for (uint32_t i = 0; i < own->scalars.count; i++)
        if (schedule->scalars[own->scalars.first + i] !=
            schedule->scalars[leading->scalars.first + i])
            return false;
    for (uint32_t i = 0; i < own->operands.count; i++)
        if (!operand_follows(schedule, &graph->members[own->member].tensors[i],
                             &node_operands(schedule, own)[i], &node_operands(schedule, leading)[i],
                             changes))
            return false;
    return true;
}

uint32_t dfcrt_changes_reach(ReachedStep *reached, const Graph *graph, const Changes *changes) {
    const Schedule *schedule = &graph->schedule;
    uint32_t latest[SCHEDULE_MAX_NODES]; /* by member: the place of its last leader in the list */
    uint32_t count = 0;
    for (uint32_t i = 0; i < schedule->counts[PART_MEMBERS]; i++)
        latest[i] = METADATA_NONE;
    for (uint32_t node = 0; node < schedule->counts[PART_NODES]; node++) {
        if (!is_reached(schedule, &schedule->nodes[node], changes))
            continue;
        uint32_t *leader = &latest[schedule->nodes[node].member];
        if (*leader == METADATA_NONE || !follows(graph, node, reached[*leader].node, changes))
            *leader = count;
        reached[count++] = (ReachedStep){node, *leader};
    }
    return count;
}
