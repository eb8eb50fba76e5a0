#include "compiler/driver/nests_report.h"

#include "compiler/driver/outline.h"
#include "compiler/support/json.h"
#include "ir/index/build.h"

#include <math.h>

/* Null if it was not priced. */
static json_t *describe_time(double us) {
    return round(us * 100) > 0 && isfinite(us) ? json_real(round(us * 100) / 100) : json_null();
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

static json_t *names_of_indices(const Program *program, NumberList indices) {
    json_t *names = json_array();
    for (size_t i = 0; i < indices.count; i++)
        json_array_append_new(names, json_string(program->indices.items[indices.items[i]].name));
    return names;
}

static json_t *names_of_tensors(const Program *program, NumberList tensors) {
    json_t *names = json_array();
    for (size_t i = 0; i < tensors.count; i++)
        json_array_append_new(names, json_string(program->tensors.items[tensors.items[i]].name));
    return names;
}

static json_t *describe_lines(StringList lines) {
    json_t *array = json_array();
    for (size_t i = 0; i < lines.count; i++)
        json_array_append_new(array, json_string(lines.items[i]));
    return array;
}

static json_t *describe_edges(const KernelSchedule *schedule) {
    json_t *array = json_array();
    for (size_t i = 0; i < schedule->nests.count; i++) {
        const EdgeScheduleList *edges = &schedule->nests.items[i].edges;
        for (const EdgeSchedule *edge = edges->items; edge < edges->items + edges->count; edge++)
            json_array_append_new(
                array, json_pack("{s:s, s:s}", "name", edge->name, "kind", edge_names[edge->kind]));
    }
    return array;
}

static json_t *describe_nest(const Nesting *nesting, size_t number, const char *entry_name) {
    const Schedule *schedule = nesting->schedule;
    const Nest *nest = &schedule->nests.items[number];
    const LoweredNest *lowered = &nesting->nests[number];
    const Program *program = nest->program;
    NestContents contents = nest_contents(program);
    return json_pack(
        "{s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "name",
        schedule_is_split(schedule) ? lowered->kernel.program->name : entry_name, "condition",
        nest->condition ? outline_value(schedule->program, nest->condition) : NULL, "cost_us",
        describe_time(nest->price.us), "parallel", describe_parallel(lowered), "reduces",
        names_of_indices(program, contents.reduces), "statements",
        describe_lines(nest_statements(schedule, program)), "reads",
        names_of_tensors(program, contents.reads), "writes",
        names_of_tensors(program, contents.writes), "edges", describe_edges(lowered->schedule));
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
    return json_pack("{s:s, s:i, s:o, s:o, s:o, s:o, s:o}", "reason", schedule->reason, "lead",
                     schedule->lead, "cost_us", describe_time(schedule->us), "roofline_cost_us",
                     describe_time(schedule->roofline_us), "candidates", candidates, "temporaries",
                     describe_temporaries(&nesting->split), "kernels", kernels);
}
