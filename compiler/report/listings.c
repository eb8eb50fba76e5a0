/* The levels as text, for --emit. The three middle ones are decisions about the index IR, so they
 * print as an outline of their part of the artifact. */
#include "compiler/report/report.h"

static bool is_flat(json_t *node) {
    const char *key;
    json_t *member;
    json_object_foreach(node, key, member) {
        if (json_is_object(member) || json_is_array(member) || json_string_length(member) > 24)
            return false;
    }
    return !json_is_array(node);
}

static void print_flat(json_t *node, Text *out) {
    const char *key;
    json_t *member;
    if (json_is_string(node))
        text_format(out, " %s", json_string_value(node));
    else if (json_is_integer(node))
        text_format(out, " %lld", json_integer_value(node));
    else if (json_is_real(node))
        text_format(out, " %g", json_real_value(node));
    else if (!json_is_object(node))
        text_format(out, " %s", json_is_null(node) ? "-" : json_is_true(node) ? "yes" : "no");
    json_object_foreach(node, key, member) {
        text_format(out, " %s", key);
        print_flat(member, out);
    }
}

static void outline(const char *name, json_t *node, int depth, Text *out) {
    const char *key;
    size_t number;
    json_t *member;
    text_format(out, "%*s%s:", 2 * depth, "", name);
    if (is_flat(node))
        print_flat(node, out);
    text_format(out, "\n");
    if (is_flat(node))
        return;
    json_object_foreach(node, key, member) outline(key, member, depth + 1, out);
    json_array_foreach(node, number, member)
        outline(arena_format(out->arena, "%zu", number), member, depth + 1, out);
}

void list_levels(const Sketch *sketch, const Kernel *kernel, const json_t *decisions,
                 Text *const *listings) {
    static const struct {
        Level level;
        const char *member;
    } parts[] = {{LEVEL_WORK, "scheduler"}, {LEVEL_WORK, "plan"},       {LEVEL_TILE, "schedule"},
                 {LEVEL_TILE, "states"},    {LEVEL_TILE, "operations"}, {LEVEL_ASYNC, "pipeline"},
                 {LEVEL_TILE, "stages"},    {LEVEL_ASYNC, "stages"}};
    const StageGraph *graph = sketch->graph;
    for (size_t i = 0; listings[LEVEL_INDEX] && i < (graph ? graph->phases.count : 1); i++)
        program_print((graph ? graph->phases.items[i].sketch : sketch)->program,
                      listings[LEVEL_INDEX]);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (listings[parts[i].level] && json_object_get(decisions, parts[i].member))
            outline(parts[i].member, json_object_get(decisions, parts[i].member), 0,
                    listings[parts[i].level]);
    if (listings[LEVEL_THREAD])
        kernel_print(kernel, listings[LEVEL_THREAD]);
}
