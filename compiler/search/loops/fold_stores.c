/* Where a nest both reduces along an axis and stores along it, one fold does both, so that what the
 * two have in common is loaded once. */
#include "compiler/search/loops/loops.h"

/* Nothing that it needs may run along the axes, since a chunk has only some of those. */
static bool can_write_by_chunks(const Program *program, const Statement *statement, IndexSet axes) {
    if ((axes & ~statement->axes) || (bounds_indices(program, statement->axes) & axes))
        return false;
    ValueList roots = {0};
    statement_roots(program, statement, &roots);
    ValueList parts = values_under(program, roots.items, roots.count);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->bound && !op_is_reduction(parts.items[i]->op)) ||
            (parts.items[i]->bound & axes) || parts.items[i]->op == OP_STATE)
            return false;
    return true;
}

/* An inout is stored only after all reads of it, which other chunks may still have to make. */
static bool can_store_by_chunks(const Program *program, const Statement *statement, IndexSet axes) {
    return statement->kind == STATEMENT_STORE &&
           program->tensors.items[statement->tensor].role == ROLE_OUTPUT &&
           can_write_by_chunks(program, statement, axes);
}

static bool can_add_by_chunks(const Program *program, const Statement *statement, IndexSet axes) {
    return statement->kind == STATEMENT_ADD && (statement->value->bound & statement->lacks) &&
           can_write_by_chunks(program, statement, axes);
}

static bool shares_a_load(const Program *program, const Value *value, const Statement *store) {
    ValueList parts = values_under(program, value->operands, 1);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *load = parts.items[i];
        if (load->op == OP_LOAD && load->free == (value->free | value->bound) &&
            value_is_under(program, load, &store->value, 1))
            return true;
    }
    return false;
}

bool is_stored_along(const Program *program, const Value *value) {
    bool shares = false;
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++) {
            const Statement *store = body->items[k];
            if (!statement_writes(store) || !(store->axes & value->bound))
                continue;
            if (!can_store_by_chunks(program, store, value->bound))
                return false;
            shares |= shares_a_load(program, value, store);
        }
    }
    return shares;
}

static const Statement *in_chunk(Program *program, const Statement *written, int chunk) {
    Statement *store = arena_copy(program->arena, written, 1, sizeof *store);
    int axis = program->indices.items[chunk].axis;
    const Value *position = value_index(program, chunk);
    store->value = value_replace_index(program, store->value, axis, position);
    for (int d = 0; d < program->tensors.items[store->tensor].rank; d++)
        store->subscripts[d] = value_replace_index(program, store->subscripts[d], axis, position);
    if (store->guard)
        store->guard = value_replace_index(program, store->guard, axis, position);
    store->axes ^= INDEX_BIT(axis) | INDEX_BIT(chunk);
    return store;
}

typedef bool Movable(const Program *program, const Statement *statement, IndexSet axes);

static void move_into_fold(Program *program, Movable *is_movable) {
    Stage *fold = &program->stages.items[first_fold(program)];
    IndexSet axes = 0;
    FOR_EACH_INDEX (chunk, fold_chunks(fold))
        axes |= INDEX_BIT(program->indices.items[chunk].axis);
    for (Stage *stage = fold + 1; stage < program->stages.items + program->stages.count; stage++) {
        StatementList kept = {0};
        for (size_t i = 0; i < stage->body.count; i++) {
            const Statement *statement = stage->body.items[i];
            if (!is_movable(program, statement, axes)) {
                LIST_PUSH(program->arena, kept, statement);
                continue;
            }
            FOR_EACH_INDEX (chunk, fold_chunks(fold))
                statement = in_chunk(program, statement, chunk);
            LIST_PUSH(program->arena, fold->body, statement);
            fold->mergeable = false; /* the parts of a split fold make no stores */
        }
        stage->body = kept;
    }
    for (int i = 0; i < fold->state_count && !fold->mergeable; i++)
        program->states.items[fold->first_state + i].merged = NULL;
}

void move_stores_into_fold(Program *program) {
    move_into_fold(program, can_store_by_chunks);
}

void move_tile_sums_into_fold(Program *program) {
    move_into_fold(program, can_add_by_chunks);
}
