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

/* Takes terms off the run, up to the first that has changed. NULL if none has. */
static const ViewTermRecord *next_changed_term(Run *terms, const Schedule *schedule,
                                               const Changes *changes) {
    while (terms->count) {
        const ViewTermRecord *term = &schedule->view_terms[terms->first++];
        terms->count--;
        if (changes->values[term->start] || changes->values[term->stride])
            return term;
    }
    return NULL;
}

static bool is_another_view(const Schedule *schedule, const OperandRecord *operand,
                            const Changes *changes) {
    Run terms = operand_view(schedule, operand);
    return operand->reshaped && (next_changed_term(&terms, schedule, changes) ||
                                 any_changed(changes, operand->shape, operand->rank));
}

static bool has_new_view(const Schedule *schedule, const ScheduledNode *node,
                         const Changes *changes) {
    for (uint32_t i = 0; i < node->operands.count; i++)
        if (is_another_view(schedule, &node_operands(schedule, node)[i], changes))
            return true;
    return false;
}

static bool has_new_argument(const Schedule *schedule, const ScheduledNode *node,
                             const Changes *changes) {
    for (uint32_t i = 0; i < node->operands.count; i++)
        if (has_moved(schedule, &node_operands(schedule, node)[i], changes))
            return true;
    return any_changed(changes, &schedule->scalars[node->scalars.first], node->scalars.count);
}

/* Whether both views start further into their buffers by the same amount: the terms that have
 * changed are the same expressions, as `start` is in `cache[n, start .. start + T]`. */
static bool slide_alike(const Schedule *schedule, const OperandRecord *one,
                        const OperandRecord *other, const Changes *changes) {
    Run runs[] = {operand_view(schedule, one), operand_view(schedule, other)};
    for (;;) {
        const ViewTermRecord *a = next_changed_term(&runs[0], schedule, changes);
        const ViewTermRecord *b = next_changed_term(&runs[1], schedule, changes);
        if (!a || !b)
            return a == b;
        if (a->start != b->start || a->stride != b->stride)
            return false;
    }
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
           slide_alike(schedule, own, leading, changes) &&
           memcmp(shape_of(schedule, own), shape_of(schedule, leading),
                  taken->rank * sizeof(NodeIndex)) == 0;
}

static uint64_t distance(const Layout *layout, const OperandRecord *from, const OperandRecord *to) {
    return dfcrt_layout_view_offset(layout, to) - dfcrt_layout_view_offset(layout, from);
}

/* Operands in one buffer must lie as far apart as the leader's, for them to overlap only if those
 * do. */
static bool lie_alike(const Layout *layout, const OperandRecord *own, const OperandRecord *leading,
                      uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        for (uint32_t n = 0; n < i; n++)
            if (own[n].buffer == own[i].buffer &&
                (leading[n].buffer != leading[i].buffer ||
                 distance(layout, &own[n], &own[i]) != distance(layout, &leading[n], &leading[i])))
                return false;
    return true;
}

/* Both have the same member. */
static bool follows(const Layout *layout, uint32_t node, uint32_t leader, const Changes *changes) {
    const Graph *graph = layout->graph;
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
    return lie_alike(layout, node_operands(schedule, own), node_operands(schedule, leading),
                     own->operands.count);
}

uint32_t dfcrt_changes_reach(ReachedStep *reached, const Layout *layout, const Changes *changes) {
    const Schedule *schedule = &layout->graph->schedule;
    uint32_t latest[SCHEDULE_MAX_NODES]; /* by member: the place of its last leader in the list */
    uint32_t count = 0;
    for (uint32_t i = 0; i < schedule->counts[PART_MEMBERS]; i++)
        latest[i] = METADATA_NONE;
    for (uint32_t node = 0; node < schedule->counts[PART_NODES]; node++) {
        bool is_new_view = has_new_view(schedule, &schedule->nodes[node], changes);
        if (!is_new_view && !has_new_argument(schedule, &schedule->nodes[node], changes))
            continue;
        uint32_t *leader = &latest[schedule->nodes[node].member];
        if (*leader == METADATA_NONE || !follows(layout, node, reached[*leader].node, changes))
            *leader = count;
        reached[count++] = (ReachedStep){node, *leader, is_new_view};
    }
    return count;
}
