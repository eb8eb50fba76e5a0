/* Turns a fold with `step: 1` into one that takes a chunk at a time, and scans within each. */
#include "compiler/search/loops/loops.h"

#include <math.h>

enum {
    DEEPEST_STEP = 10,
    FEWEST_STEPS = 32,
    /* With as many recurrences on each SM, a loop hides the latency of its steps. */
    RECURRENCES_PER_SM = 256,
    /* A scan costs several times a loop's arithmetic for each element of a task's states. */
    MOST_ELEMENTS_PER_ROW = 4,
};

/* One step of a state, as OP_SCAN takes it. No part uses that state. */
typedef struct {
    Op reduction;
    const Value *term, *decay, *reset;
} Recurrence;

typedef struct {
    int state;
    Recurrence step;
} ScannedState;

/* The step that changes nothing. */
static Recurrence recurrence_idle(Program *program, Op reduction, Type type) {
    return (Recurrence){reduction, value_constant(program, type, op_identity(reduction, type)),
                        value_cast(program, type, value_integer(program, 1)),
                        value_cast(program, type, value_integer(program, 0))};
}

typedef struct {
    Program *program;
    const Value *current;
    Type type; /* that it is computed in */
    Recurrence idle;
} Matcher;

static bool uses_state(const Matcher *matcher, const Value *value) {
    return value->transient && value_is_under(matcher->program, matcher->current, &value, 1);
}

/* Applies `value`'s operation to a step, which stands for its operand on `side`. */
static bool extend(const Matcher *matcher, const Value *value, int side, Recurrence *step) {
    Program *program = matcher->program;
    const Value *other = value->operands[value->operand_count - 1 - side];
    bool has_term = step->term != matcher->idle.term;
    if (value->op == reduction_operation(matcher->idle.reduction)) {
        step->term = has_term ? value_binary(program, value->op, step->term, other) : other;
        return true;
    }
    if (matcher->idle.reduction != OP_SUM)
        return false;
    if (value->op == OP_NEGATE || (value->op == OP_SUBTRACT && side)) {
        step->decay = value_unary(program, OP_NEGATE, step->decay);
        step->term = value_binary(program, OP_SUBTRACT,
                                  value->op == OP_NEGATE ? matcher->idle.term : other, step->term);
    } else if (value->op == OP_SUBTRACT) {
        step->term = value_binary(program, OP_SUBTRACT, step->term, other);
    } else if (value->op == OP_MULTIPLY || (value->op == OP_DIVIDE && !side)) {
        step->decay = value->op == OP_MULTIPLY && step->decay == matcher->idle.decay
                          ? other
                          : value_binary(program, value->op, step->decay, other);
        step->term = has_term ? value_binary(program, value->op, step->term, other) : step->term;
    } else {
        return false;
    }
    return true;
}

static bool match(const Matcher *matcher, const Value *value, Recurrence *step, int depth);

/* A choice between two steps, or their sum or difference. */
static bool match_both(const Matcher *matcher, const Value *value, Recurrence *step, int depth) {
    Program *program = matcher->program;
    bool selects = value->op == OP_SELECT;
    Recurrence other;
    if (!match(matcher, value->operands[selects], step, depth) ||
        !match(matcher, value->operands[selects + 1], &other, depth))
        return false;
    if (selects) {
        const Value *condition = value->operands[0];
        step->term = value_select(program, condition, step->term, other.term);
        step->decay = value_select(program, condition, step->decay, other.decay);
        step->reset = value_select(program, condition, step->reset, other.reset);
        return !uses_state(matcher, condition);
    }
    if ((value->op != OP_ADD && value->op != OP_SUBTRACT) || matcher->idle.reduction != OP_SUM ||
        step->reset != other.reset)
        return false;
    step->term = value_binary(program, value->op, step->term, other.term);
    step->decay = value_binary(program, value->op, step->decay, other.decay);
    return true;
}

static bool match(const Matcher *matcher, const Value *value, Recurrence *step, int depth) {
    *step = matcher->idle;
    if (!uses_state(matcher, value)) {
        step->term = value_cast(matcher->program, matcher->type, value);
        step->reset =
            value_cast(matcher->program, matcher->type, value_integer(matcher->program, 1));
        return true;
    }
    if (value == matcher->current)
        return true;
    if (depth++ == DEEPEST_STEP || !op_is_elementwise(value->op))
        return false;
    /* Sums and products of integers may wrap at any time. */
    if (value->op == OP_CAST)
        return type_is_integer(value->type) && matcher->idle.reduction == OP_SUM &&
               (value->type == matcher->current->type || value->type == matcher->type) &&
               matcher->type == TYPE_I64 && match(matcher, value->operands[0], step, depth);
    int side = !uses_state(matcher, value->operands[0]);
    if (value->op == OP_SELECT ||
        (!side && value->operand_count == 2 && uses_state(matcher, value->operands[1])))
        return match_both(matcher, value, step, depth);
    return match(matcher, value->operands[side], step, depth) && extend(matcher, value, side, step);
}

static bool match_state(Recurrence *step, Program *program, int state) {
    static const Op reductions[] = {OP_SUM, OP_REDUCE_MAX, OP_REDUCE_MIN};
    Type held = program->states.items[state].type, type = type_is_integer(held) ? TYPE_I64 : held;
    for (size_t i = 0; i < COUNT_OF(reductions) && (type == TYPE_I64 || type == TYPE_F32); i++) {
        Matcher matcher = {program, value_state(program, state, STATE_CURRENT), type,
                           recurrence_idle(program, reductions[i], type)};
        if (match(&matcher, program->states.items[state].next, step, 0))
            return true;
    }
    return false;
}

static bool uses_only(const Program *program, const Recurrence *step, const bool *states) {
    ValueList parts =
        values_under(program, (const Value *[]){step->term, step->decay, step->reset}, 3);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_STATE && parts.items[i]->transient &&
            !states[parts.items[i]->ref])
            return false;
    return true;
}

/* All the states of a fold, in an order in which each step uses only earlier states, as a running
 * variance does its mean. NULL if a step has no such form, or there is no such order. */
static const ScannedState *order_recurrences(Program *program, const Stage *fold) {
    ScannedState *states = ARENA_ARRAY(program->arena, ScannedState, (size_t)fold->state_count + 1);
    bool *is_placed = ARENA_ARRAY(program->arena, bool, program->states.count);
    for (int i = 0; i < fold->state_count; i++) {
        states[i].state = fold->first_state + i;
        if (!match_state(&states[i].step, program, states[i].state))
            return NULL;
    }
    for (int placed = 0; placed < fold->state_count; placed++) {
        int next = placed;
        while (next < fold->state_count && !uses_only(program, &states[next].step, is_placed))
            next++;
        if (next == fold->state_count)
            return NULL;
        ScannedState ready = states[next];
        states[next] = states[placed];
        states[placed] = ready;
        is_placed[ready.state] = true;
    }
    return states;
}

typedef struct {
    int chunk;
    const Value **before; /* by state: its value before each step, once that is known */
    const Value **after;  /* and after the chunk */
} Scanning;

/* What a value of one step becomes in a chunk of many. */
static const Value *in_chunk(Program *program, const Value *value, const Value *original,
                             void *context) {
    const Scanning *scanning = context;
    if ((value->op == OP_CHUNK_BEGIN || value->op == OP_CHUNK_END) && value->ref == scanning->chunk)
        return value_binary(program, OP_ADD, value_index(program, value->ref),
                            value_integer(program, value->op == OP_CHUNK_END));
    bool is_current = original->op == OP_STATE && original->version == STATE_CURRENT;
    return is_current && scanning->before[value->ref] ? scanning->before[value->ref] : value;
}

static void scan_state(Program *program, Scanning *scanning, int state, Recurrence step) {
    const Value **parts[] = {&step.term, &step.decay, &step.reset};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = value_rewrite(program, *parts[i], in_chunk, scanning);
    program->location = program->states.items[state].location;
    program->statement = program->states.items[state].next->statement;
    const Value *current = value_state(program, state, STATE_CURRENT);
    const Value *operands[] = {step.term, step.decay, step.reset,
                               value_cast(program, step.term->type, current)};
    const Value *scan = value_build(program, &(Value){.op = OP_SCAN,
                                                      .type = step.term->type,
                                                      .ref = (int)step.reduction,
                                                      .bound = INDEX_BIT(scanning->chunk),
                                                      .operand_count = COUNT_OF(operands),
                                                      .operands = operands});
    scanning->before[state] = value_cast(program, current->type, scan);
    scanning->after[state] =
        value_cast(program, current->type, value_reduce(program, OP_SCAN_END, scan->bound, scan));
}

static void take_chunks(Program *program, Stage *fold) {
    Scanning scanning = {fold->over,
                         ARENA_ARRAY(program->arena, const Value *, program->states.count),
                         ARENA_ARRAY(program->arena, const Value *, program->states.count)};
    const ScannedState *states = order_recurrences(program, fold);
    if (!states)
        return;
    for (int i = 0; i < fold->state_count; i++)
        scan_state(program, &scanning, states[i].state, states[i].step);
    program_rewrite(program, in_chunk, &scanning);
    fold->stepped = false;
    for (size_t i = 0; i < fold->body.count; i++) {
        Statement *statement =
            arena_copy(program->arena, fold->body.items[i], 1, sizeof *statement);
        statement->axes |= INDEX_BIT(fold->over);
        if (!statement_writes(statement))
            statement->value = NULL;
        fold->body.items[i] = statement;
    }
    for (int number = fold->first_state; number < fold->first_state + fold->state_count; number++)
        program->states.items[number].next = scanning.after[number];
}

/* Whether each task walks along a row of its own, so that the tasks' loads of one step lie far
 * apart. */
static bool walks_along_rows(const Program *program, ValueList roots, int index) {
    ValueList parts = values_under(program, roots.items, roots.count);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *load = parts.items[i];
        if (load->op == OP_LOAD && !(program->tasks & ~load->free) &&
            element_stride(program, &(Access){.tensor = load->ref, .subscripts = load->operands},
                           index) == 1)
            return true;
    }
    return false;
}

bool pins_tiles(const Options *options) {
    bool pinned = options->warps.value;
    for (int index = 0; index < MAX_INDICES; index++)
        pinned |= options->tile[index].value != 0;
    return pinned;
}

static bool is_worth_scanning(const Sketch *sketch, const Stage *fold) {
    const Program *program = sketch->program;
    ValueList roots = {0};
    stage_roots(program, fold, &roots);
    double elements = 0;
    for (int i = 0; i < fold->state_count; i++)
        elements =
            fmax(elements, points_along(sketch, program->states.items[fold->first_state + i].axes));
    if (sketch->options.chain.value == WISH_TRUE)
        return fold == &program->stages.items[first_fold(program)] &&
               sketch->options.tile[program->indices.items[fold->over].axis].value != 1;
    if (pins_tiles(&sketch->options) || sketch->extents[fold->over] < FEWEST_STEPS)
        return false;
    return elements * points_along(sketch, program->tasks) <
               RECURRENCES_PER_SM * sketch->target->typical_sms ||
           (elements <= MOST_ELEMENTS_PER_ROW && walks_along_rows(program, roots, fold->over));
}

void scan_recurrences(Sketch *sketch) {
    for (size_t i = 0; i < sketch->program->stages.count; i++) {
        Stage *fold = &sketch->program->stages.items[i];
        if (fold->kind == STAGE_FOLD && fold->stepped && is_worth_scanning(sketch, fold))
            take_chunks(sketch->program, fold);
    }
}
