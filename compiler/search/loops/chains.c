/* Prepares a program to run as a chain. Statements with cumulative reductions become a fold that
 * stores and merges, as a user could have written it:
 *
 *     y[t] = cumsum(t: x[t])      becomes      y[t] = s + cumsum(t: x[t])
 *                                              s = s + sum(t: x[t])
 */
#include "compiler/search/loops/loops.h"

enum { MOST_STATES = 32 }; /* more would not be read back in a thread's registers */

typedef struct {
    int axis, chunk;
    ValueList parts; /* by state: the reduction of a chunk that it gathers */
} Chaining;

/* The longest axis of a cumulative reduction, or -1. */
static int longest_scanned(const Sketch *sketch, const ValueList *live) {
    int longest = -1;
    for (size_t i = 0; i < live->count; i++)
        FOR_EACH_INDEX (axis, op_is_cumulative(live->items[i]->op) ? live->items[i]->bound : 0)
            longest =
                longest < 0 || sketch->extents[axis] > sketch->extents[longest] ? axis : longest;
    return longest;
}

/* Why one pass along the axis cannot do all that runs along it, or NULL. */
static const char *obstacle_to_one_pass(const Program *program, const ValueList *live, int axis) {
    static const char second_pass[] = "a result of the whole scanned axis is used along it";
    bool *needs_all = ARENA_ARRAY(program->arena, bool, program->values.count);
    int states = 0;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        bool runs_along = value->bound & INDEX_BIT(axis);
        for (int k = 0; k < value->operand_count; k++)
            needs_all[value->id] |= needs_all[value->operands[k]->id];
        if (runs_along &&
            (op_reduction(value->op) < OP_SUM || op_reduction(value->op) > OP_REDUCE_MIN))
            return "a temporary is read at other places along the scanned axis";
        if (needs_all[value->id] && (runs_along || (value->free & INDEX_BIT(axis))))
            return second_pass;
        needs_all[value->id] |= runs_along && !op_is_cumulative(value->op);
        states += runs_along;
    }
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t k = 0; k < program->stages.items[i].body.count; k++) {
            const Statement *statement = program->stages.items[i].body.items[k];
            ValueList roots = {0};
            statement_roots(program, statement, &roots);
            for (size_t n = 0; n < roots.count && (statement->axes & INDEX_BIT(axis)); n++)
                if (needs_all[roots.items[n]->id])
                    return second_pass;
        }
    return states > MOST_STATES || program->indices.count == MAX_INDICES
               ? "the program has too many reductions or indices"
               : NULL;
}

/* A count and its running count share one. */
static int state_gathering(Program *program, Chaining *chaining, const Value *part) {
    for (size_t i = 0; i < chaining->parts.count; i++)
        if (chaining->parts.items[i] == part)
            return (int)i;
    int number = (int)program->states.count;
    LIST_PUSH(program->arena, chaining->parts, part);
    LIST_PUSH(program->arena, program->states,
              (State){.name = arena_format(program->arena, "%s%d", op_name(part->op), number),
                      .location = part->location,
                      .type = part->type,
                      .tasks = part->free & program->tasks,
                      .axes = part->free & ~program->tasks,
                      .initial = value_constant(program, part->type, reduction_identity(part))});
    State *state = &program->states.items[number];
    Op combine = reduction_operation(part->op);
    state->next = value_binary(program, combine, value_state(program, number, STATE_CURRENT), part);
    state->merged = value_binary(program, combine, value_state(program, number, STATE_LEFT),
                                 value_state(program, number, STATE_RIGHT));
    return number;
}

static const Value *by_chunks(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)original;
    Chaining *chaining = context;
    if (value->op == OP_INDEX && value->ref == chaining->axis)
        return value_index(program, chaining->chunk);
    if (!(value->bound & INDEX_BIT(chaining->axis)))
        return value;
    IndexSet bound = value->bound ^ INDEX_BIT(chaining->axis) ^ INDEX_BIT(chaining->chunk);
    const Value *term = value->operands[0];
    int state = state_gathering(program, chaining,
                                value_reduce(program, op_reduction(value->op), bound, term));
    if (!op_is_cumulative(value->op))
        return value_state(program, state, STATE_FINAL);
    return value_binary(program, reduction_operation(value->op),
                        value_state(program, state, STATE_CURRENT),
                        value_reduce(program, value->op, bound, term));
}

/* Moves what is written along the axis from a stage to the fold. Names along it lose their values.
 */
static void move_statements(Program *program, const Chaining *chaining, Stage *stage, Stage *fold) {
    StatementList kept = {0};
    for (size_t i = 0; i < stage->body.count; i++) {
        Statement *statement =
            arena_copy(program->arena, stage->body.items[i], 1, sizeof *statement);
        bool is_along = statement->axes & INDEX_BIT(chaining->axis);
        if (is_along && statement_writes(statement)) {
            statement->axes ^= INDEX_BIT(chaining->axis) | INDEX_BIT(chaining->chunk);
            LIST_PUSH(program->arena, fold->body, statement);
            continue;
        }
        statement->value = is_along ? NULL : statement->value;
        LIST_PUSH(program->arena, kept, statement);
    }
    stage->body = kept;
}

static const char *fold_cumulatives(Sketch *sketch) {
    Program *program = sketch->program;
    ValueList live = values_live(program);
    Chaining chaining = {.axis = longest_scanned(sketch, &live)};
    if (chaining.axis < 0)
        return "the program has no scan";
    const char *obstacle = obstacle_to_one_pass(program, &live, chaining.axis);
    if (obstacle)
        return obstacle;
    chaining.chunk = add_chunk(sketch, chaining.axis);
    program_rewrite(program, by_chunks, &chaining);
    Stage fold = {STAGE_FOLD, program->stages.items->location, .over = chaining.chunk,
                  .state_count = (int)program->states.count};
    for (size_t i = 0; i < program->stages.count; i++)
        move_statements(program, &chaining, &program->stages.items[i], &fold);
    LIST_PUSH(program->arena, program->stages, fold);
    advance_stage(program, (int)program->stages.count - 1, 0);
    return NULL;
}

/* A scan of a chunk has found its total on the way. */
static const Value *total_from_scan(Program *program, const Value *value, const Value *original,
                                    void *context) {
    const ValueList *scans = context;
    for (size_t i = 0; i < scans->count; i++) {
        const Value *scan = scans->items[i];
        if (original->op == op_reduction(scan->op) && original->bound == scan->bound &&
            original->operands[0] == scan->operands[0])
            return value_reduce(program, OP_SCAN_END, scan->bound,
                                value_reduce(program, scan->op, scan->bound, value->operands[0]));
    }
    return value;
}

const char *prepare_chain(Sketch *sketch) {
    Program *program = sketch->program;
    bool is_written = first_fold(program) >= 0, is_recurrence = false;
    const char *obstacle = halo_axes(program) ? "it computes a value for a halo"
                           : is_written       ? NULL
                                              : fold_cumulatives(sketch);
    if (obstacle)
        return obstacle;
    Stage *fold = &program->stages.items[first_fold(program)];
    ValueList live = values_live(program), scans = {0};
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i];
        is_recurrence |= value->op == OP_SCAN && value->bound == fold_chunks(fold);
        if (op_is_cumulative(value->op) && value->bound == fold_chunks(fold))
            LIST_PUSH(program->arena, scans, value);
    }
    if (is_written && !is_recurrence && !fold->mergeable)
        return "its first fold has no reduce, and is no recurrence that can be scanned";
    /* The scans of a recurrence compose its steps, and so need no merge. */
    fold->mergeable &= !is_recurrence;
    for (int i = 0; i < fold->state_count && is_recurrence; i++)
        program->states.items[fold->first_state + i].merged = NULL;
    program_rewrite(program, total_from_scan, &scans);
    return NULL;
}
