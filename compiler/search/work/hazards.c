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
    int store_count;
} Update;

static bool reads(const Update *update, const ValueList *roots) {
    ValueList parts = values_under(update->sketch->program, roots->items, roots->count);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD && parts.items[i]->ref == update->tensor)
            return true;
    return false;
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
        ValueList operands = {.items = (const Value **)part->operands, .count = part->bound != 0};
        if (part->op == OP_LOAD && part->ref == update->tensor &&
            memcmp(part->operands, store->subscripts, rank * sizeof(const Value *)) != 0)
            return false;
        bool repeated = part->transient || (part->free & sketch->tiling.looped);
        if (part->bound && (repeated || stage->kind == STAGE_FOLD) && reads(update, &operands))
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
    stage_roots(sketch->program, stage, &all);
    if (!reads(update, &all) || (!looped && stage->kind == STAGE_MAP))
        return true;
    ValueList updates = {0};
    for (int i = 0; stage->kind == STAGE_FOLD && i < stage->state_count; i++)
        LIST_PUSH(sketch->arena, updates,
                  sketch->program->states.items[stage->first_state + i].next);
    return !reads(update, &updates) && reads_in_step(update, stage, &all);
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
                if (update.store_count++ == 0) {
                    update.stage = i;
                    update.store = body->items[j];
                }
            }
        }
        sketch->work.hazards[tensor] = hazard_of(&update);
    }
}
