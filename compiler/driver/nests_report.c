#include "compiler/driver/nests_report.h"

#include "compiler/driver/outline.h"
#include "compiler/support/json.h"
#include "ir/index/build.h"

#include <math.h>
#include <string.h>

/* Null if it was not priced. */
static json_t *describe_time(double us) {
    return us > 0 && isfinite(us) ? json_real(round(us * 100) / 100) : json_null();
}

static json_t *describe_parallel(const LoweredNest *nest) {
    const Program *program = nest->kernel.program;
    json_t *parallel = json_array(), *decisions = json_read(&nest->decisions);
    const json_t *tiles = json_object_get(json_object_get(decisions, "schedule"), "tiles");
    FOR_EACH_INDEX (task, program->tasks) {
        const char *name = program->indices.items[task].name;
        json_t *size = json_object_get(json_object_get(tiles, name), "size");
        json_array_append_new(parallel, json_pack("{s:s, s:O?}", "name", name, "tile", size));
    }
    json_decref(decisions);
    return parallel;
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

static json_t *names_of_indices(const Program *program, IndexSet indices) {
    json_t *names = json_array();
    FOR_EACH_INDEX (index, indices)
        json_array_append_new(names, json_string(program->indices.items[index].name));
    return names;
}

static void add_tensors(json_t *nest, const Program *program, ValueList parts) {
    json_t *reads = json_array(), *writes = json_array();
    for (int tensor = 0; tensor < (int)program->tensors.count; tensor++) {
        const Tensor *entry = &program->tensors.items[tensor];
        if (nest_reads(parts, tensor))
            json_array_append_new(reads, json_string(entry->name));
        if (entry->role != ROLE_INPUT)
            json_array_append_new(writes, json_string(entry->name));
    }
    json_object_update_new(nest, json_pack("{s:o, s:o}", "reads", reads, "writes", writes));
}

/* As it is after the search, with the values that it uses spelt out. */
static json_t *spell_store(const Program *program, const Statement *store) {
    const Tensor *tensor = &program->tensors.items[store->tensor];
    Text text = {.arena = program->arena};
    text_format(&text, "%s[", tensor->name);
    for (int i = 0; i < tensor->rank; i++)
        text_format(&text, "%s%s", i ? ", " : "", outline_value(program, store->subscripts[i]));
    text_format(&text, "] %s %s", store->kind == STATEMENT_ADD ? "+=" : "=",
                outline_value(program, store->value));
    if (store->guard)
        text_format(&text, " if %s", outline_value(program, store->guard));
    return json_string(text_string(&text));
}

/* A stage that still names its values is told in the program's own words. */
static bool names_values(const Program *program) {
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t n = 0; n < program->stages.items[i].body.count; n++)
            if (program->stages.items[i].body.items[n]->kind == STATEMENT_DEFINE)
                return true;
    return false;
}

static json_t *describe_statements(const Program *program, const Schedule *schedule) {
    json_t *lines = json_array();
    bool as_written = names_values(program) || !schedule_is_split(schedule);
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t n = 0; n < body->count; n++) {
            const Statement *statement = body->items[n];
            if (statement_writes(statement) &&
                (!as_written || statement->tensor >= schedule->first_temporary))
                json_array_append_new(lines, spell_store(program, statement));
            else if (statement_writes(statement) || statement->kind == STATEMENT_DEFINE)
                json_array_append_new(lines, json_string(statement->text));
        }
    }
    return lines;
}

static json_t *describe_nest(const Nesting *nesting, size_t number, const char *entry_name) {
    const Schedule *schedule = nesting->schedule;
    const Nest *nest = &schedule->nests.items[number];
    const LoweredNest *lowered = &nesting->nests[number];
    const Program *program = nest->program;
    ValueList parts = nest_values(program);
    json_t *object = json_pack(
        "{s:s, s:s?, s:o, s:o, s:o, s:o}", "name",
        schedule_is_split(schedule) ? lowered->kernel.program->name : entry_name, "condition",
        nest->condition ? outline_value(schedule->program, nest->condition) : NULL, "cost_us",
        describe_time(nest->price.us), "parallel", describe_parallel(lowered), "reduces",
        names_of_indices(program, reduced_indices(program, parts)), "statements",
        describe_statements(program, schedule));
    add_tensors(object, program, parts);
    return object;
}

static json_t *describe_temporaries(const Split *split) {
    json_t *temporaries = json_array();
    for (size_t i = 0; i < split->temporaries.count; i++) {
        const Temporary *temporary = &split->temporaries.items[i];
        if (temporary->nests)
            json_array_append_new(
                temporaries,
                json_pack("{s:s, s:s, s:s}", "name", temporary->tensor->name, "type",
                          metadata_declaration(split->program, temporary->tensor), "buffer",
                          split->temporaries.items[temporary->buffer].tensor->name));
    }
    return temporaries;
}

json_t *nests_describe(const Compilation *compilation) {
    const Nesting *nesting = compilation->nesting;
    const Schedule *schedule = nesting->schedule;
    json_t *kernels = json_array(), *candidates = json_array();
    for (size_t i = 0; i < schedule->nests.count; i++)
        json_array_append_new(kernels,
                              describe_nest(nesting, i, compilation->kernel.program->name));
    for (size_t i = 0; i < schedule->rivals.count; i++)
        json_array_append_new(candidates,
                              json_pack("{s:s, s:o}", "id", schedule->rivals.items[i].name,
                                        "cost_us", describe_time(schedule->rivals.items[i].us)));
    return json_pack("{s:s, s:i, s:o, s:o, s:o, s:o}", "reason", schedule->reason, "lead",
                     schedule->lead, "roofline_cost_us", describe_time(schedule->roofline_us),
                     "candidates", candidates, "temporaries", describe_temporaries(&nesting->split),
                     "kernels", kernels);
}

/* The listing */

static const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static void print_time(const json_t *object, const char *key, const char *before, Text *out) {
    if (json_is_number(json_object_get(object, key)))
        text_format(out, "%s%.1f us", before, json_number_value(json_object_get(object, key)));
}

/* A line of names; or of indices, each with its tile. */
static void print_list(const json_t *nest, const char *key, Text *out) {
    const json_t *list = json_object_get(nest, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i), *tile = json_object_get(item, "tile");
        text_format(out, "%s%s %s", i ? "," : "  ", i ? "" : key,
                    json_is_string(item) ? json_string_value(item) : string_at(item, "name"));
        if (json_is_integer(tile))
            text_format(out, " (tile %lld)", json_integer_value(tile));
    }
    text_format(out, "%s", json_array_size(list) ? "\n" : "");
}

static void print_nest(const json_t *nest, size_t number, bool leads, Text *out) {
    static const char *const lists[] = {"parallel", "reduces", "reads", "writes"};
    const json_t *statements = json_object_get(nest, "statements");
    text_format(out, "\nnest %zu: %s%s", number, string_at(nest, "name"),
                leads ? ", the lead" : "");
    print_time(nest, "cost_us", ", ", out);
    text_format(out, "\n");
    if (string_at(nest, "condition"))
        text_format(out, "  only if %s\n", string_at(nest, "condition"));
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        print_list(nest, lists[i], out);
    for (size_t i = 0; i < json_array_size(statements); i++)
        text_format(out, "    %s\n", json_string_value(json_array_get(statements, i)));
}

void nests_print(const Compilation *compilation, Text *out) {
    json_t *nests = nests_describe(compilation);
    const json_t *kernels = json_object_get(nests, "kernels");
    const json_t *candidates = json_object_get(nests, "candidates");
    const json_t *temporaries = json_object_get(nests, "temporaries");
    const Schedule *schedule = compilation->nesting->schedule;
    text_format(out, "nests of %s: %s", compilation->kernel.program->name, schedule->reason);
    print_time(nests, "roofline_cost_us", "\n  the roofline: ", out);
    for (size_t i = 0; i < json_array_size(candidates); i++) {
        text_format(out, "\n  %s", string_at(json_array_get(candidates, i), "id"));
        print_time(json_array_get(candidates, i), "cost_us", ": ", out);
    }
    text_format(out, "\n%s", json_array_size(temporaries) ? "\n" : "");
    for (size_t i = 0; i < json_array_size(temporaries); i++) {
        const json_t *temporary = json_array_get(temporaries, i);
        const char *name = string_at(temporary, "name"), *buffer = string_at(temporary, "buffer");
        text_format(out, "temporary %s: %s", name, string_at(temporary, "type"));
        if (strcmp(name, buffer) != 0)
            text_format(out, ", in the bytes of %s", buffer);
        text_format(out, "\n");
    }
    for (size_t i = 0; i < json_array_size(kernels); i++)
        print_nest(json_array_get(kernels, i), i,
                   schedule_is_split(schedule) && (int)i == schedule->lead, out);
    json_decref(nests);
}
