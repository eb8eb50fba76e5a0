/* What a nest's program touches and computes. */
#include "compiler/search/nests/schedule.h"

static ValueList nest_values(const Program *program) {
    ValueList roots = {0};
    for (size_t i = 0; i < program->indices.count; i++) {
        LIST_PUSH(program->arena, roots, program->indices.items[i].low);
        LIST_PUSH(program->arena, roots, program->indices.items[i].high);
    }
    for (size_t i = 0; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &roots);
    return values_under(program, roots.items, roots.count);
}

static IndexSet reduced_indices(const Program *program, ValueList parts) {
    IndexSet bound = 0, axes = 0;
    for (size_t i = 0; i < parts.count; i++)
        bound |= parts.items[i]->op == OP_REINDEX ? 0 : parts.items[i]->bound;
    for (size_t i = 0; i < program->stages.count; i++)
        if (program->stages.items[i].kind == STAGE_FOLD)
            bound |= INDEX_BIT(program->stages.items[i].over);
    FOR_EACH_INDEX (index, bound) {
        const Index *entry = &program->indices.items[index];
        axes |= INDEX_BIT(entry->kind == INDEX_CHUNK ? entry->axis : index);
    }
    return axes;
}

NestContents nest_contents(const Program *program) {
    NestContents contents = {0};
    ValueList parts = nest_values(program);
    bool *is_read = ARENA_ARRAY(program->arena, bool, program->tensors.count);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_LOAD)
            is_read[parts.items[i]->ref] = true;
    FOR_EACH_INDEX (task, program->tasks)
        LIST_PUSH(program->arena, contents.parallel, task);
    IndexSet reduced = reduced_indices(program, parts);
    FOR_EACH_INDEX (axis, reduced)
        LIST_PUSH(program->arena, contents.reduces, axis);
    for (int tensor = 0; tensor < (int)program->tensors.count; tensor++) {
        if (is_read[tensor])
            LIST_PUSH(program->arena, contents.reads, tensor);
        if (program->tensors.items[tensor].role != ROLE_INPUT)
            LIST_PUSH(program->arena, contents.writes, tensor);
    }
    return contents;
}

/* As it is after the search, with the values that it uses spelt out. */
static const char *spell_store(const Program *program, const Statement *store) {
    const Tensor *tensor = &program->tensors.items[store->tensor];
    Text text = {.arena = program->arena};
    text_format(&text, "%s[", tensor->name);
    for (int i = 0; i < tensor->rank; i++) {
        text_format(&text, "%s", i ? ", " : "");
        value_print(program, store->subscripts[i], &text);
    }
    text_format(&text, "] %s ", store->kind == STATEMENT_ADD ? "+=" : "=");
    value_print(program, store->value, &text);
    if (store->guard) {
        text_format(&text, " if ");
        value_print(program, store->guard, &text);
    }
    return text_string(&text);
}

/* A stage that still names its values is told in the program's own words. */
static bool names_values(const Program *program) {
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t n = 0; n < program->stages.items[i].body.count; n++)
            if (program->stages.items[i].body.items[n]->kind == STATEMENT_DEFINE)
                return true;
    return false;
}

StringList nest_statements(const Schedule *schedule, const Program *program) {
    StringList lines = {0};
    bool as_written = names_values(program) || !schedule_is_split(schedule);
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t n = 0; n < body->count; n++) {
            const Statement *statement = body->items[n];
            if (statement_writes(statement) &&
                (!as_written || statement->tensor >= schedule->first_temporary))
                LIST_PUSH(program->arena, lines, spell_store(program, statement));
            else if (statement_writes(statement) || statement->kind == STATEMENT_DEFINE)
                LIST_PUSH(program->arena, lines, statement->text);
        }
    }
    return lines;
}
