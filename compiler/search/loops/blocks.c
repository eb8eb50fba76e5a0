/* An axis over the task's own block, as in g * 128 .. (g + 1) * 128, is counted from the block's
 * start. All tasks then have the same range, and can share a tile. */
#include "compiler/search/loops/loops.h"

/* `end` less `start`, if that is `length` or a clamp of it; or NULL. `next` is the next block's
 * start. */
static const Value *from_start(Program *program, const Value *end, const Value *start,
                               const Value *next, const Value *length) {
    if (end == next || end == value_binary(program, OP_ADD, start, length))
        return length;
    for (int side = 0; side < 2 && end->op == OP_MIN; side++) {
        const Value *clamp = end->operands[!side];
        if (is_of_sizes(program, clamp) &&
            from_start(program, end->operands[side], start, next, length) == length)
            return value_binary(program, OP_MIN, length,
                                value_binary(program, OP_SUBTRACT, clamp, start));
    }
    return NULL;
}

/* The end of the range as counted from its start; or NULL if the range is no block. */
static const Value *block_end(Program *program, const Index *range) {
    for (int side = 0; side < 2 && range->low->op == OP_MULTIPLY; side++) {
        const Value *task = range->low->operands[side], *length = range->low->operands[!side];
        if (task->op != OP_INDEX || !is_of_sizes(program, length))
            continue;
        const Value *next =
            value_replace_index(program, range->low, task->ref,
                                value_binary(program, OP_ADD, task, value_integer(program, 1)));
        return from_start(program, range->high, range->low, next, length);
    }
    return NULL;
}

/* The axes whose positions matter only where the program uses the index itself. */
static IndexSet movable_axes(const Program *program) {
    IndexSet axes = ~program->tasks;
    for (size_t i = 0; i < program->stages.count; i++) {
        int over = program->stages.items[i].over;
        if (over >= 0)
            axes &= ~INDEX_BIT(over);
        if (program->stages.items[i].kind == STAGE_FOLD)
            axes &= ~INDEX_BIT(program->indices.items[over].axis);
    }
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i]->op == OP_REINDEX || op_finds_position(live.items[i]->op))
            axes &= ~live.items[i]->bound;
    return axes;
}

static const Value *add_start(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)original;
    const Value **starts = context;
    return value->op == OP_INDEX && starts[value->ref]
               ? value_binary(program, OP_ADD, starts[value->ref], value)
               : value;
}

IndexSet count_from_blocks(Program *program) {
    const Value *starts[MAX_INDICES] = {0};
    IndexSet movable = movable_axes(program), changed = 0;
    for (size_t axis = 0; axis < program->indices.count; axis++) {
        Index *range = &program->indices.items[axis];
        const Value *end = movable & INDEX_BIT(axis) ? block_end(program, range) : NULL;
        if (!end)
            continue;
        starts[axis] = range->low;
        range->low = value_integer(program, 0);
        range->high = end;
        changed |= INDEX_BIT(axis);
    }
    if (changed)
        program_rewrite(program, add_start, (void *)starts);
    return changed;
}
