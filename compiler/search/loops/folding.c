/* Writes reductions as the states of a fold. */
#include "compiler/search/loops/loops.h"
#include "compiler/search/stages/graph.h"

#include <string.h>

enum { MOST_FOLDED = 256 }; /* as many states as a program may declare; further sums stay sums */

typedef struct {
    IndexSet axes, chunks;
    const Value *chunk_of[MAX_INDICES];
    const Value **finals; /* by the id of the reduction replaced */
} Folding;

bool must_stay_whole(const Program *program, const Value *value, const Value **finals) {
    ValueList parts = values_under(program, value->operands, 1);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->bound & value->bound) &&
            (!op_is_reduction(parts.items[i]->op) || (parts.items[i]->free & value->bound) ||
             (finals && finals[parts.items[i]->id])))
            return true;
    return false;
}

const Value *as_reduction(Program *program, const Value *value) {
    if (value->op != OP_HISTOGRAM)
        return op_is_reduction(value->op) ? value : NULL;
    return value_reduce(program, OP_SUM, value->bound & ~row_axis(value),
                        value_binary(program, OP_ADD, value->operands[0], value->operands[1]));
}

/* What a version of state `number` brings into the next chunk or a merge. */
static const Value *gathered(Program *program, const Value *value, int number, int leader,
                             StateVersion version) {
    const Value *own = value_state(program, number, version);
    if (leader < 0)
        return own;
    const State *extreme = &program->states.items[leader];
    return move_to_extreme(program, value, own, value_state(program, leader, version),
                           version == STATE_CURRENT ? extreme->next : extreme->merged);
}

/* `leader` is the state of the extreme that the reduction follows, or -1. */
static void add_state(Program *program, Folding *folding, const Value *value, int leader) {
    const Value *terms[2] = {0};
    for (int i = 0; i < value->operand_count; i++)
        if (!(terms[i] =
                  value_substitute(program, value->operands[i], folding->axes, folding->chunk_of)))
            return;
    if (leader >= 0)
        terms[0] = term_at_extreme(program, value, terms[0], program->states.items[leader].next);
    program->location = value->location;
    program->statement = value->statement;
    int number = (int)program->states.count;
    LIST_PUSH(program->arena, program->states,
              (State){.name = arena_format(program->arena, "%s%d", op_name(value->op), number),
                      .location = value->location,
                      .type = value->type,
                      .tasks = value->free & program->tasks,
                      .axes = value->free & ~program->tasks,
                      .fits_i32 = sum_fits_i32(program, value)});
    Op combine = reduction_operation(value->op);
    State *state = &program->states.items[number];
    state->initial = value_constant(program, value->type, reduction_identity(value));
    Value in_chunk = *value;
    in_chunk.bound = folding->chunks | row_axis(value);
    in_chunk.operands = terms;
    const Value *part = value_build(program, &in_chunk);
    state->next = value_binary(program, combine,
                               gathered(program, value, number, leader, STATE_CURRENT), part);
    const Value *left = gathered(program, value, number, leader, STATE_LEFT);
    state->merged =
        value_binary(program, combine, left, gathered(program, value, number, leader, STATE_RIGHT));
    const Value *final = value_state(program, number, STATE_FINAL);
    folding->finals[value->id] =
        leader < 0
            ? final
            : result_at_extreme(program, value, final, value_state(program, leader, STATE_FINAL));
}

static const Value *use_final(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)program;
    const Value *final = ((const Folding *)context)->finals[original->id];
    return final ? final : value;
}

int add_chunk(Sketch *sketch, int axis) {
    Program *program = sketch->program;
    int number = (int)program->indices.count;
    Index chunk = program->indices.items[axis];
    chunk.kind = INDEX_CHUNK;
    chunk.axis = axis;
    LIST_PUSH(program->arena, program->indices, chunk);
    sketch->extents[number] = sketch->extents[axis];
    sketch->profile[number] = sketch->profile[axis];
    return number;
}

void fold_around(Sketch *sketch, const ValueList *live, const Value *chosen, IndexSet kept) {
    Program *program = sketch->program;
    IndexSet axes = chosen->bound;
    bool *is_earlier = ARENA_ARRAY(program->arena, bool, program->values.count);
    ValueList earlier = values_under(program, chosen->operands, 1);
    for (size_t i = 0; i < earlier.count; i++)
        is_earlier[earlier.items[i]->id] = true;
    /* Every part of a split fold would repeat an earlier pass. */
    bool mergeable = !reduces_along(program, chosen->operands[0], axes);
    int place = stages_needed(program, &chosen, 1), first_state = (int)program->states.count;
    Folding folding = {.axes = axes};
    FOR_EACH_INDEX (axis, axes) {
        folding.chunk_of[axis] = value_index(program, add_chunk(sketch, axis));
        folding.chunks |= folding.chunk_of[axis]->free;
    }

    const Value **finals = ARENA_ARRAY(program->arena, const Value *, program->values.count);
    size_t known = program->values.count;
    folding.finals = finals;
    for (size_t i = 0; i < live->count && program->states.count < MOST_FOLDED; i++) {
        const Value *value = live->items[i];
        const Value *sum = as_reduction(program, value);
        if (!sum || sum->bound != axes || is_earlier[value->id] || value->transient ||
            (sum->free & ~program->tasks & ~kept) ||
            (first_state && stages_needed(program, &value, 1) > place))
            continue;
        /* A stage graph that is pinned needs the product as a pass of its own. */
        bool is_apart =
            pin_for_graph(&sketch->options) && contraction_match(&(Contraction){0}, program, value);
        const Value *extreme = is_apart ? NULL : followed_extreme(program, value);
        const Value *leader = extreme ? finals[extreme->id] : NULL;
        if (leader && leader->op == OP_STATE)
            add_state(program, &folding, value, leader->ref);
        else if (mergeable ? !reduces_along(program, sum->operands[0], axes)
                           : sum == value && !must_stay_whole(program, value, finals))
            add_state(program, &folding, value, -1);
    }
    folding.finals = ARENA_ARRAY(program->arena, const Value *, program->values.count);
    memcpy(folding.finals, finals, known * sizeof(const Value *));

    for (size_t i = (size_t)first_state; i < program->states.count && !mergeable; i++)
        program->states.items[i].merged = NULL;
    LIST_PUSH(program->arena, program->stages,
              (Stage){.kind = STAGE_FOLD,
                      .location = program->stages.items[place].location,
                      .over = innermost(folding.chunks),
                      .beside = folding.chunks & ~INDEX_BIT(innermost(folding.chunks)),
                      .mergeable = mergeable,
                      .first_state = first_state,
                      .state_count = (int)program->states.count - first_state});
    advance_stage(program, (int)program->stages.count - 1, place);
    program_rewrite(program, use_final, &folding);
    for (int number = first_state; number < (int)program->states.count; number++)
        start_at_lowest(program, number);
}
