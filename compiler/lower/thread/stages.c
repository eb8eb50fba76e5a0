/* The program's stages, for one item. */
#include "compiler/lower/thread/emitter.h"

enum { MOST_EARLY_WORDS = 8, DEEPEST_EARLY = 8 };

static bool needs_barrier(const Emitter *emitter, const Statement *statement) {
    return statement->kind == STATEMENT_STORE &&
           emitter->sketch->work.hazards[statement->tensor] == HAZARD_BARRIER;
}

/* The writing statements whose looped axes are `looped`, in one nest of loops. If one updates a
 * tensor in place, all of them read before any stores. */
static void emit_writers(Emitter *emitter, const StatementList *body, IndexSet looped) {
    StatementList writers = {0};
    bool in_place = false;
    for (size_t i = 0; i < body->count; i++) {
        const Statement *statement = body->items[i];
        if (statement_writes(statement) && (statement->axes & emitter->tiling->looped) == looped) {
            LIST_PUSH(emitter->arena, writers, statement);
            in_place |= needs_barrier(emitter, statement);
        }
    }
    if (looped & emitter->sketch->short_rows) {
        store_short_rows(emitter, &writers);
        return;
    }
    LIST(PreparedStore) waiting = {0};
    Reg is_first_sharer = emitter->sharers && !looped ? int_equal(emitter->builder, emitter->sharer,
                                                                  int_constant(emitter->builder, 0))
                                                      : 0;
    if (is_first_sharer)
        branch_open(emitter);
    Nest nest = nest_open_share(emitter, looped, emitter->sharer, emitter->sharers);
    for (size_t i = 0; i < writers.count; i++) {
        PreparedStore store = prepare_store(emitter, writers.items[i]);
        if (in_place || access_of_store(&emitter->sketch->analysis, store.statement)->interleaved)
            LIST_PUSH(emitter->arena, waiting, store);
        else
            emit_store(emitter, &store);
    }
    if (in_place)
        emit_barrier(emitter);
    emit_stores(emitter, waiting.items, waiting.count);
    nest_close(emitter, &nest);
    if (is_first_sharer)
        branch_close(emitter, is_first_sharer);
}

/* Statements that loop over the same axes share their loops. */
static void emit_run(Emitter *emitter, const StatementList *body) {
    LIST(IndexSet) done = {0};
    for (size_t i = 0; i < body->count; i++) {
        IndexSet looped = body->items[i]->axes & emitter->tiling->looped;
        size_t known = 0;
        while (known < done.count && done.items[known] != looped)
            known++;
        if (!statement_writes(body->items[i]) || known < done.count)
            continue;
        LIST_PUSH(emitter->arena, done, looped);
        emit_writers(emitter, body, looped);
    }
}

void emit_statements(Emitter *emitter, const StatementList *body) {
    StatementList run = {.items = body->items};
    for (size_t i = 0; i < body->count; i++) {
        if (statement_marks(body->items[i])) {
            emit_run(emitter, &run);
            run = (StatementList){.items = body->items + i + 1};
        } else {
            run.count++;
        }
        trace_statement(emitter, body->items[i]);
    }
    emit_run(emitter, &run);
}

/* Asks for the parts of `value` that only load, while they fit in `words` registers. */
static void ask_early(Emitter *emitter, const Value *value, const Layout *layout, int *words,
                      int depth) {
    const Traits *traits = &emitter->sketch->analysis.traits[value->id];
    if (!traits->loads || value->transient || depth > DEEPEST_EARLY)
        return;
    if (traits->collective) {
        for (int i = 0; i < value->operand_count && op_is_elementwise(value->op); i++)
            ask_early(emitter, value->operands[i], layout, words, depth + 1);
        return;
    }
    int count = fragment_make(layout, value->free, emitter->scope->sizes).count;
    if (count > *words || (value->free & emitter->tiling->looped))
        return;
    *words -= count;
    emit_tile(emitter, value, layout);
}

/* The few loads that the stage after a pipelined fold needs would each cost it a round trip. */
static void load_before_fold(Emitter *emitter, const Stage *next) {
    const Sketch *sketch = emitter->sketch;
    int words =
        least(register_limit(sketch, &sketch->tiling) - sketch->tiling.registers, MOST_EARLY_WORDS);
    for (size_t i = 0; i < next->body.count && next->kind == STAGE_MAP; i++) {
        const Statement *statement = next->body.items[i];
        if (!statement_writes(statement))
            continue;
        Layout layout = statement_layout(sketch, emitter->tiling, statement);
        ValueList roots = {0};
        statement_roots(emitter->program, statement, &roots);
        for (size_t k = 0; k < roots.count; k++)
            ask_early(emitter, roots.items[k], &layout, &words, 0);
    }
}

void emit_stages(Emitter *emitter, int first, int end) {
    const Stage *stages = emitter->program->stages.items;
    for (int i = first; i < end; i++) {
        if (stages[i].kind == STAGE_FOLD) {
            if (emitter->sketch->pipeline.fold == i && emitter->sketch->pipeline.buffers.count &&
                i + 1 < end)
                load_before_fold(emitter, &stages[i + 1]);
            emit_fold(emitter, i, (Cut){0});
            continue;
        }
        bool finalizes = i > 0 && stages[i - 1].kind == STAGE_FOLD;
        Reg began = finalizes ? trace_now(emitter) : 0;
        emit_statements(emitter, &stages[i].body);
        trace_phase(emitter, "finalize", began, (SliceFacts){0});
    }
}
