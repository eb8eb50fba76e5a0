/* A task sees the `inouts` values from before the launch, though it overwrites them. This finds
 * the cheapest way to keep that promise for each tensor. */
#include "compiler/search/sketch.h"

#include <string.h>

typedef struct {
    const Sketch *sketch;
    int tensor;
    /* Its first store. */
    int stage;
    const Statement *store;
    int store_count, last_stage;
} Update;

static bool reads(const Update *update, const ValueList *roots) {
    ValueList parts = values_under(update->sketch->program, roots->items, roots->count);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD && parts.items[i]->ref == update->tensor)
            return true;
    return false;
}

/* A link of one chunk computes its states before it stores. */
static bool updates_come_first(const Sketch *sketch, const Stage *stage) {
    return sketch->chained && stage->kind == STAGE_FOLD && !stage->stepped &&
           stage == &sketch->program->stages.items[first_fold(sketch->program)];
}

/* Whether each round of a loop reads only the elements that this round stores. A reduction over
 * all the looped axes is finished before the loop starts. */
static bool reads_in_step(const Update *update, const Stage *stage, const ValueList *roots) {
    const Sketch *sketch = update->sketch;
    const Statement *store = update->store;
    size_t rank = (size_t)sketch->program->tensors.items[update->tensor].rank;
    ValueList parts = values_under(sketch->program, roots->items, roots->count);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        ValueList operands = {.items = (const Value **)part->operands,
                              .count = part->bound ? (size_t)op_bound_operands(part->op) : 0};
        if (part->op == OP_LOAD && part->ref == update->tensor &&
            memcmp(part->operands, store->subscripts, rank * sizeof(const Value *)) != 0)
            return false;
        IndexSet looped = sketch->tiling.looped;
        bool repeated = updates_come_first(sketch, stage)
                            ? ((part->free | part->bound) & looped) != 0
                            : part->transient || (part->free & looped) || stage->kind == STAGE_FOLD;
        if (part->bound && repeated && reads(update, &operands))
            return false;
    }
    /* A store that repeats along a loop, under a guard, would come before a later round's read. */
    IndexSet subscripted = 0, looped = store->axes & sketch->tiling.looped;
    for (size_t d = 0; d < rank; d++)
        if (store->subscripts[d]->op == OP_INDEX || !store->guard)
            subscripted |= store->subscripts[d]->free;
    if (stage->kind == STAGE_FOLD)
        looped |= INDEX_BIT(stage->over);
    return update->store_count == 1 && !(looped & ~subscripted);
}

/* All that a fold uses, but for its initial states. */
static void add_roots_of_chunks(const Program *program, const Stage *fold, ValueList *roots) {
    for (size_t i = 0; i < fold->body.count; i++)
        statement_roots(program, fold->body.items[i], roots);
    for (int i = fold->first_state; i < fold->first_state + fold->state_count; i++) {
        const State *state = &program->states.items[i];
        LIST_PUSH(program->arena, *roots, state->next);
        if (state->merged)
            LIST_PUSH(program->arena, *roots, state->merged);
    }
}

/* Statements that loop over the same axes share their loops, and read before they store. */
static bool is_ordered_within(const Update *update, const Stage *stage) {
    const Sketch *sketch = update->sketch;
    IndexSet looped = update->store->axes & sketch->tiling.looped;
    ValueList all = {0};
    for (size_t i = 0; i < stage->body.count; i++) {
        const Statement *statement = stage->body.items[i];
        ValueList roots = {0};
        statement_roots(sketch->program, statement, &roots);
        bool stores = statement->kind == STATEMENT_STORE && statement->tensor == update->tensor;
        if ((stores || reads(update, &roots)) &&
            (statement->axes & sketch->tiling.looped) != looped)
            return false;
    }
    /* The initial states are loaded before the first chunk stores anything. */
    if (stage->kind == STAGE_FOLD && !sketch->chained && !stage->mergeable) {
        ValueList in_chunks = {0};
        add_roots_of_chunks(sketch->program, stage, &in_chunks);
        if (!reads(update, &in_chunks))
            return true;
    }
    stage_roots(sketch->program, stage, &all);
    if (!reads(update, &all) || (!looped && stage->kind == STAGE_MAP))
        return true;
    ValueList updates = {0};
    for (int i = 0; stage->kind == STAGE_FOLD && i < stage->state_count; i++)
        LIST_PUSH(sketch->arena, updates,
                  sketch->program->states.items[stage->first_state + i].next);
    return (updates_come_first(sketch, stage) || !reads(update, &updates)) &&
           reads_in_step(update, stage, &all);
}

static Hazard hazard_of(const Update *update) {
    const Program *program = update->sketch->program;
    ValueList late = {0}, all = values_live(program);
    if (!update->store || !reads(update, &all))
        return HAZARD_NONE;
    /* Other CTAs read the bounds too, to plan their work. */
    for (size_t i = 0; i < program->indices.count; i++) {
        LIST_PUSH(program->arena, late, program->indices.items[i].low);
        LIST_PUSH(program->arena, late, program->indices.items[i].high);
    }
    for (size_t i = (size_t)update->stage + 1; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &late);
    int fold = first_fold(program);
    /* Other links may still be at work while the last one runs the later stages. Only the first
     * uses what the initial states load, and it does so before any other can end. */
    if (update->sketch->chained && update->last_stage > fold)
        add_roots_of_chunks(program, &program->stages.items[fold], &late);
    return !reads(update, &late) && is_ordered_within(update, &program->stages.items[update->stage])
               ? HAZARD_BARRIER
               : HAZARD_SNAPSHOT;
}

void find_hazards(Sketch *sketch) {
    const Program *program = sketch->program;
    sketch->work.hazards = ARENA_ARRAY(sketch->arena, Hazard, program->tensors.count);
    for (int tensor = 0; tensor < (int)program->tensors.count; tensor++) {
        if (program->tensors.items[tensor].role != ROLE_INOUT)
            continue;
        Update update = {.sketch = sketch, .tensor = tensor};
        for (int i = 0; i < (int)program->stages.count; i++) {
            const StatementList *body = &program->stages.items[i].body;
            for (size_t j = 0; j < body->count; j++) {
                if (body->items[j]->kind != STATEMENT_STORE || body->items[j]->tensor != tensor)
                    continue;
                update.last_stage = i;
                if (update.store_count++ == 0) {
                    update.stage = i;
                    update.store = body->items[j];
                }
            }
        }
        sketch->work.hazards[tensor] = hazard_of(&update);
    }
}
