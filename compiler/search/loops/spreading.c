/* Spreads a row that is too long for one CTA over a cluster. Its axis becomes a task, so each CTA
 * holds one tile of the row in registers, and the reductions along it combine the CTAs' results. */
#include "compiler/search/loops/loops.h"

/* The axes along which a reduction's result is used again, as a norm's is. */
static IndexSet axes_used_again(const Program *program, const ValueList *live) {
    IndexSet *reduced_below = ARENA_ARRAY(program->arena, IndexSet, program->values.count);
    IndexSet axes = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        reduced_below[value->id] = value->bound;
        for (int k = 0; k < value->operand_count; k++)
            reduced_below[value->id] |= reduced_below[value->operands[k]->id];
        axes |= reduced_below[value->id] & value->free;
    }
    return axes;
}

/* CTAs exchange only the results of reductions, and not those of the tensor cores. */
static bool needs_whole_axes(const Value *value) {
    return !op_is_reduction(value->op) ||
           (value->op == OP_SUM && multiplies_matrices(value->operands[0], value->bound));
}

IndexSet spreadable_axes(const Program *program) {
    if (first_fold(program) >= 0 || halo_axes(program))
        return 0;
    ValueList live = values_live(program);
    IndexSet axes = axes_used_again(program, &live);
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i]->bound && needs_whole_axes(live.items[i]))
            axes &= ~live.items[i]->bound;
    FOR_EACH_INDEX (axis, axes)
        if (index_fixed_extent(program, axis) < 2 || !points_read_their_own(program, axis))
            axes &= ~INDEX_BIT(axis);
    return axes;
}

bool spread_longest_axis(Sketch *sketch) {
    Program *program = sketch->program;
    int longest = -1;
    FOR_EACH_INDEX (axis, spreadable_axes(program))
        if (longest < 0 || sketch->extents[axis] > sketch->extents[longest])
            longest = axis;
    if (longest < 0)
        return false;
    sketch->spread = INDEX_BIT(longest);
    for (size_t i = 0; i < program->stages.count; i++) {
        StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++) {
            Statement *statement = arena_copy(program->arena, body->items[k], 1, sizeof *statement);
            statement->lacks |= statement_writes(statement) ? sketch->spread & ~statement->axes : 0;
            body->items[k] = statement;
        }
    }
    make_tasks(sketch, sketch->spread);
    return true;
}
