/* A task sees an inout as it was before the launch, so nothing depends on where its store stands.
 * Behind all the reads, it needs no copy of the tensor. */
#include "compiler/normalize/normalize.h"

static bool stores_inout(const Program *program, const Statement *statement) {
    return statement->kind == STATEMENT_STORE &&
           program->tensors.items[statement->tensor].role == ROLE_INOUT;
}

bool is_stored_before(const Program *program, int tensor, int end) {
    for (int i = 0; i < end; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++)
            if (body->items[j]->kind == STATEMENT_STORE && body->items[j]->tensor == tensor)
                return true;
    }
    return false;
}

static bool reads_after_storing(const Program *program) {
    bool *stored = ARENA_ARRAY(program->arena, bool, program->tensors.count), any = false;
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        ValueList roots = {0};
        stage_roots(program, stage, &roots);
        ValueList parts = any ? values_under(program, roots.items, roots.count) : (ValueList){0};
        for (size_t j = 0; j < parts.count; j++)
            if (parts.items[j]->op == OP_LOAD && stored[parts.items[j]->ref])
                return true;
        for (size_t j = 0; j < stage->body.count && stage->kind == STAGE_MAP; j++)
            if (stores_inout(program, stage->body.items[j]))
                any = stored[stage->body.items[j]->tensor] = true;
    }
    return false;
}

/* All of them move, since one may read what another overwrites. */
void delay_stores(Program *program) {
    if (!reads_after_storing(program))
        return;
    const Stage *last = &program->stages.items[program->stages.count - 1];
    size_t end = program->stages.count - (last->kind == STAGE_MAP);
    StatementList delayed = {0};
    for (Stage *stage = program->stages.items; stage < program->stages.items + end; stage++) {
        if (stage->kind != STAGE_MAP)
            continue;
        StatementList kept = {0};
        for (size_t i = 0; i < stage->body.count; i++) {
            StatementList *to = stores_inout(program, stage->body.items[i]) ? &delayed : &kept;
            LIST_PUSH(program->arena, *to, stage->body.items[i]);
        }
        stage->body = kept;
    }
    if (delayed.count && last->kind != STAGE_MAP)
        LIST_PUSH(program->arena, program->stages,
                  (Stage){STAGE_MAP, delayed.items[0]->location, .over = -1});
    for (size_t i = 0; i < delayed.count; i++)
        LIST_PUSH(program->arena, program->stages.items[end].body, delayed.items[i]);
}
