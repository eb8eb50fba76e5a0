#include "ir/eval/reference.h"

#include "ir/eval/footprint.h"
#include "ir/eval/random.h"
#include "ir/index/rewrite.h"

#include <math.h>

enum { MAX_MERGE_DEPTH = 3 };

/* The elements of all the states of one fold, one state after another. */
typedef struct {
    Estimate *elements;
    uint64_t capacity;
} StateSet;

typedef struct {
    const Program *program;
    const ReferenceOptions *options;
    Evaluator *evaluator;
    Ledger *ledger;
    Random random;
    bool completing; /* the task was not chosen: it only adds to what chosen tasks added to */
    bool rehearsing; /* a fold's body runs for its states alone, and stores nothing */

    StateSet *finals; /* by stage */
    StateSet spare, parts[MAX_MERGE_DEPTH][2];
    Estimate subscripts[MAX_RANK][STRIP_LENGTH];
} Run;

/* Stores */

/* The element of one point of the strip in `run->subscripts`, or -1 if it is outside. */
static int64_t locate(Run *run, const Statement *statement, int point, int64_t *subscripts) {
    const HostTensor *tensor = &run->ledger->results.tensors[statement->tensor];
    bool inside = true;
    for (int i = 0; i < tensor->rank; i++) {
        subscripts[i] = run->subscripts[i][point].number.integer;
        inside &= (uint64_t)subscripts[i] < (uint64_t)tensor->shape[i];
        if (run->subscripts[i][point].error != 0)
            run->ledger->tensors[statement->tensor].places_in_doubt = true;
    }
    if (inside)
        return host_tensor_offset(tensor, subscripts);
    if (evaluator_fault_outside(run->evaluator, statement->location, "written", statement->tensor,
                                subscripts))
        diagnose_hint(run->evaluator->diagnostics, "guard the statement with `if`");
    return -1;
}

/* Runs a statement on a strip where its guard is true, or false only as rounding has it. */
static void write_strip(Run *run, const Statement *statement, Strip strip, Estimate guard) {
    Evaluator *evaluator = run->evaluator;
    ElementRecord *records = run->ledger->tensors[statement->tensor].elements;
    bool holds = guard.number.integer;
    Estimate values[STRIP_LENGTH];
    evaluator->guessing += !holds;
    for (int i = 0; i < run->program->tensors.items[statement->tensor].rank; i++)
        evaluate_strip(evaluator, statement->subscripts[i], strip, run->subscripts[i]);
    if (holds && !run->completing)
        evaluate_strip(evaluator, statement->value, strip, values);

    for (int i = 0; i < strip.count; i++) {
        int64_t subscripts[MAX_RANK] = {0};
        int64_t offset = locate(run, statement, i, subscripts);
        if (offset < 0 || (run->completing && !records[offset].added))
            continue;
        if (guard.error != 0)
            records[offset].error = INFINITY;
        if (!holds)
            continue;
        if (run->completing)
            evaluate_strip(evaluator, statement->value, strip_part(strip, i, 1), &values[i]);
        const char *fault = statement->kind == STATEMENT_ADD
                                ? ledger_add(run->ledger, statement->tensor, offset, values[i])
                                : ledger_store(run->ledger, statement->tensor, offset, values[i]);
        evaluator_fault_element(evaluator, statement->location, statement->tensor, subscripts,
                                fault);
    }
    evaluator->guessing -= !holds;
}

static void run_statement(Run *run, const Statement *statement) {
    Evaluator *evaluator = run->evaluator;
    if (statement->kind == STATEMENT_ADD) {
        TensorLedger *tensor = &run->ledger->tensors[statement->tensor];
        tensor->rounding = fmax(tensor->rounding, tensor_core_rounding(statement->value));
    }
    for (StripWalk walk = strips_of(evaluator, statement->axes); strips_next(evaluator, &walk);) {
        if (!statement->guard) {
            write_strip(run, statement, walk.strip, (Estimate){.number.integer = 1});
            continue;
        }
        Estimate guards[STRIP_LENGTH];
        evaluate_strip(evaluator, statement->guard, walk.strip, guards);
        for (int start = 0, count; start < walk.strip.count; start += count) {
            count = conditions_agreeing(guards + start, walk.strip.count - start);
            if (guards[start].number.integer || guards[start].error != 0)
                write_strip(run, statement, strip_part(walk.strip, start, count), guards[start]);
        }
    }
}

static void run_body(Run *run, const Stage *stage) {
    for (size_t i = 0; i < stage->body.count; i++) {
        const Statement *statement = stage->body.items[i];
        if (statement->kind == STATEMENT_ADD ||
            (statement->kind == STATEMENT_STORE && !run->completing))
            run_statement(run, statement);
    }
}

/* Folds */

typedef enum { RULE_INITIAL, RULE_NEXT, RULE_MERGED } StateRule;

static void compute_states(Run *run, const Stage *stage, StateRule rule, StateSet *set) {
    Evaluator *evaluator = run->evaluator;
    const State *states = run->program->states.items + stage->first_state;
    uint64_t size = 1;
    for (int i = 0; i < stage->state_count; i++)
        size += evaluator_key_count(evaluator, states[i].axes, states[i].location);
    if (evaluator->failed)
        return;
    if (size > set->capacity)
        *set = (StateSet){ARENA_ARRAY(evaluator->arena, Estimate, 2 * size), 2 * size};

    Estimate *elements = set->elements;
    for (const State *state = states; state < states + stage->state_count; state++) {
        const Value *rules[] = {state->initial, state->next, state->merged};
        for (StripWalk walk = strips_of(evaluator, state->axes); strips_next(evaluator, &walk);) {
            Estimate strip[STRIP_LENGTH];
            evaluate_strip(evaluator, rules[rule], walk.strip, strip);
            uint64_t step;
            uint64_t key = evaluator_key(evaluator, state->axes, walk.strip, &step);
            for (int i = 0; i < walk.strip.count; i++, key += step)
                elements[key] = strip[i];
        }
        elements += evaluator_point_count(evaluator, state->axes);
    }
}

static void bind_states(Run *run, const Stage *stage, StateVersion version, const StateSet *set) {
    if (run->evaluator->failed)
        return;
    const Estimate *elements = set->elements;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        run->evaluator->states[version][i] = elements;
        elements += evaluator_point_count(run->evaluator, run->program->states.items[i].axes);
    }
    evaluator_expire(run->evaluator, EXPIRES_WITH_CHUNK);
}

static void fold_chunk(Run *run, const Stage *stage, IndexRange chunk, StateSet *set) {
    evaluator_set_range(run->evaluator, stage->over, chunk);
    run->evaluator->position[stage->over] = chunk.low;
    bind_states(run, stage, STATE_CURRENT, set);
    if (!run->rehearsing)
        run_body(run, stage);
    compute_states(run, stage, RULE_NEXT, &run->spare);
    StateSet before = *set;
    *set = run->spare;
    run->spare = before;
}

/* A place from `low` to `high`, both included, and often at an end, where laws tend to break. */
static int64_t random_cut(Run *run, IndexRange range) {
    switch (random_below(&run->random, 8)) {
    case 0:
        return range.low;
    case 1:
        return range.low + (range.low < range.high);
    case 2:
        return range.high;
    default:
        return range.low + random_below(&run->random, range.high - range.low + 1);
    }
}

static void fold_in_order(Run *run, const Stage *stage, IndexRange range, StateSet *set) {
    bool cutting = run->options->random_cuts && !stage->stepped;
    while (range.low < range.high && !run->evaluator->failed) {
        int64_t end = stage->stepped ? range.low + 1 : range.high;
        if (cutting)
            end = random_cut(run, range);
        fold_chunk(run, stage, (IndexRange){range.low, end}, set);
        range.low = end;
    }
    if (cutting && random_below(&run->random, 2))
        fold_chunk(run, stage, range, set);
}

static void fold(Run *run, const Stage *stage, IndexRange range, int depth, StateSet *set) {
    if (!run->options->random_cuts || !stage->mergeable || depth == MAX_MERGE_DEPTH ||
        random_below(&run->random, 8) < 1 + 2 * depth) {
        compute_states(run, stage, RULE_INITIAL, set);
        fold_in_order(run, stage, range, set);
        return;
    }
    StateSet *parts = run->parts[depth];
    int64_t cut = random_cut(run, range);
    fold(run, stage, (IndexRange){range.low, cut}, depth + 1, &parts[0]);
    fold(run, stage, (IndexRange){cut, range.high}, depth + 1, &parts[1]);
    bind_states(run, stage, STATE_LEFT, &parts[0]);
    bind_states(run, stage, STATE_RIGHT, &parts[1]);
    compute_states(run, stage, RULE_MERGED, set);
}

/* A fold that both stores and merges. Each part is folded by itself for the sake of those that
 * follow, and once more from the merge of all before it, to make its stores. */
static void scan_parts(Run *run, const Stage *stage, IndexRange range, StateSet *set) {
    StateSet *after = &run->parts[0][0], *own = &run->parts[0][1];
    compute_states(run, stage, RULE_INITIAL, set);
    while (range.low < range.high && !run->evaluator->failed) {
        IndexRange part = {range.low, random_cut(run, range)};
        run->rehearsing = true;
        fold(run, stage, part, 1, own);
        run->rehearsing = false;
        bind_states(run, stage, STATE_LEFT, set);
        bind_states(run, stage, STATE_RIGHT, own);
        compute_states(run, stage, RULE_MERGED, after);
        fold_in_order(run, stage, part, set);
        StateSet stale = *set;
        *set = *after;
        *after = stale;
        range.low = part.high;
    }
}

/* Tasks */

static void check_rooms(Evaluator *evaluator) {
    const Program *program = evaluator->program;
    for (size_t i = 0; i < program->indices.count; i++) {
        const Index *index = &program->indices.items[i];
        IndexRange range = evaluator->range[i];
        if (!index->room || range.low == range.high)
            continue;
        int64_t room = evaluate_point(evaluator, index->room).number.integer;
        if ((range.low < 0 || range.high > room) &&
            evaluator_fault(
                evaluator, index->location,
                arena_format(evaluator->arena,
                             "`%s` runs over %lld .. %lld, outside the extent %lld of the "
                             "tensor that it subscripts",
                             index->name, (long long)range.low, (long long)range.high,
                             (long long)room)))
            diagnose_hint(evaluator->diagnostics,
                          "that extent bounds what is kept along the axis; min(..., N) gives it "
                          "another bound");
    }
}

static void run_task(Run *run, TaskSpace *space, int64_t task, size_t stage_count) {
    run->ledger->task = task;
    run->random = random_stream(run->options->seed, (uint64_t)task);
    task_space_enter(space, task);
    check_rooms(run->evaluator);
    for (size_t i = 0; i < stage_count; i++) {
        const Stage *stage = &run->program->stages.items[i];
        if (stage->kind == STAGE_MAP) {
            run_body(run, stage);
            continue;
        }
        int axis = run->program->indices.items[stage->over].axis;
        if (run->options->random_cuts && stage->mergeable && !fold_splits(stage))
            scan_parts(run, stage, run->evaluator->range[axis], &run->finals[i]);
        else
            fold(run, stage, run->evaluator->range[axis], 0, &run->finals[i]);
        bind_states(run, stage, STATE_FINAL, &run->finals[i]);
    }
}

/* The number of stages up to the last that has a +=. */
static size_t adding_stage_count(const Program *program) {
    size_t count = 0;
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t j = 0; j < program->stages.items[i].body.count; j++)
            if (program->stages.items[i].body.items[j]->kind == STATEMENT_ADD)
                count = i + 1;
    return count;
}

static void run_chosen_tasks(Run *run, TaskSpace *space, const TaskList *chosen) {
    for (size_t i = 0; i < chosen->count && !run->evaluator->failed; i++)
        run_task(run, space, chosen->items[i], run->program->stages.count);

    run->completing = true;
    size_t stage_count = adding_stage_count(run->program);
    size_t next = 0;
    for (int64_t task = 0; stage_count && task < space->count && !run->evaluator->failed; task++) {
        if (next < chosen->count && chosen->items[next] == task)
            next++;
        else
            run_task(run, space, task, stage_count);
    }
}

Ledger *reference_run(const Arguments *arguments, const ReferenceOptions *options, Arena *arena,
                      Diagnostics *diagnostics) {
    const Program *program = arguments->program;
    Run *run = ARENA_NEW(arena, Run);
    run->program = program;
    run->options = options;
    run->finals = ARENA_ARRAY(arena, StateSet, program->stages.count);
    run->ledger = ledger_create(arguments, options->record_reads, arena);
    run->evaluator = evaluator_create(arguments, arena, diagnostics);
    run->evaluator->ledger = run->ledger;
    if (options->most_steps)
        run->evaluator->steps_left = options->most_steps;

    TaskSpace space;
    if (!task_space_build(&space, run->evaluator))
        return NULL;
    if (options->tasks)
        run_chosen_tasks(run, &space, options->tasks);
    else
        for (int64_t task = 0; task < space.count && !run->evaluator->failed; task++)
            run_task(run, &space, task, program->stages.count);
    if (run->evaluator->failed)
        return NULL;
    if (options->tasks && options->record_reads)
        footprint_mark(run->ledger, arguments);
    ledger_close(run->ledger);
    return run->ledger;
}
