#include "compiler/diff/pairing.h"

#include "compiler/support/json.h"
#include "runtime/metadata.h"

#include <string.h>

static const char *text_of(const json_t *string) {
    return json_is_string(string) ? json_string_value(string) : "";
}

static const char *string_in(const json_t *object, const char *key) {
    return text_of(json_object_get(object, key));
}

bool keep_if_shared(json_t *const *sides, const char *member) {
    if (json_object_get(sides[OLD], member) && json_object_get(sides[NEW], member))
        return true;
    json_object_del(sides[OLD], member);
    json_object_del(sides[NEW], member);
    return false;
}

/* Lines are of one kind if they define or store to the same name. */
void pair_lines(json_t *const *artifacts, Arena *arena) {
    LabelList labels[SIDES] = {0};
    for (int side = 0; side < SIDES; side++) {
        const json_t *lines = json_object_get(artifacts[side], "program");
        for (size_t i = 0; i < json_array_size(lines); i++) {
            const char *line = text_of(json_array_get(lines, i));
            LIST_PUSH(arena, labels[side],
                      (Label){arena_format(arena, "%.*s", (int)strcspn(line, "[=:"), line),
                              arena_format(arena, "`%s`", line)});
        }
    }
    PairList pairs = align(labels, arena);
    for (int side = 0; side < SIDES; side++) {
        json_t *lines = json_object();
        for (size_t i = 0, next = 0; next < labels[side].count; i++)
            if (pairs.items[i].at[side] != UNPAIRED)
                json_object_set_new(lines, arena_format(arena, "#%zu", i + 1),
                                    json_string(labels[side].items[next++].text));
        json_object_set_new(artifacts[side], "program", lines);
    }
}

/* Graphs */

typedef struct {
    json_t *artifact;
    const json_t *nodes;
    json_t *paired_nodes, *paired_kernels;
} Graph;

/* A kernel's artifact, or what is recorded of a program on the host; or NULL. */
static json_t *program_of(const Graph *graph, const json_t *node) {
    const char *name = string_in(node, "program");
    json_t *kernel = json_object_get(json_object_get(graph->artifact, "kernels"), name);
    return kernel ? kernel
                  : json_object_get(json_object_get(graph->artifact, "host_programs"), name);
}

/* The PROGRAM of GRAPH_NUMBER_PROGRAM, or the kind of a node that has none. */
static const char *what_it_runs(const Graph *graph, const json_t *node) {
    const char *name = string_in(node, "program");
    size_t prefix = strlen(string_in(graph->artifact, "name")) + 1;
    const char *end = strlen(name) > prefix ? strchr(name + prefix, '_') : NULL;
    return end ? end + 1 : string_in(node, "kind");
}

/* "add: a, b -> c" */
static const char *summarize(const Graph *graph, const json_t *node, Arena *arena) {
    Text text = {.arena = arena};
    text_format(&text, "%s:", what_it_runs(graph, node));
    for (int writes = 0; writes < 2; writes++) {
        const json_t *names = json_object_get(node, writes ? "writes" : "reads");
        for (size_t i = 0; i < json_array_size(names); i++)
            text_format(&text, "%s %s",
                        i        ? ","
                        : writes ? " ->"
                                 : "",
                        text_of(json_array_get(names, i)));
    }
    return text_string(&text);
}

static bool is_transfer(const json_t *node) {
    return strcmp(string_in(node, "kind"), "transfer") == 0;
}

static LabelList label_nodes(const Graph *graph, bool with_bonds, Arena *arena) {
    LabelList labels = {0};
    for (size_t i = 0; i < json_array_size(graph->nodes); i++) {
        const json_t *node = json_array_get(graph->nodes, i);
        const char *summary = summarize(graph, node, arena);
        json_t *consts =
            json_object_get(json_object_get(program_of(graph, node), "configuration"), "consts");
        Text text = {.arena = arena};
        json_write(json_pack("[s, s, O?, O?]", summary, string_in(node, "on"), consts,
                             with_bonds ? json_object_get(node, "bind") : NULL),
                   JSON_COMPACT, &text);
        LIST_PUSH(
            arena, labels,
            (Label){is_transfer(node) ? summary : what_it_runs(graph, node), text_string(&text)});
    }
    return labels;
}

static json_t *node_at(const Graph *graphs, Pair pair, int side) {
    return pair.at[side] == UNPAIRED ? NULL
                                     : json_array_get(graphs[side].nodes, (size_t)pair.at[side]);
}

/* What came, went, or has another engine or other tensors. */
typedef enum { SAME_NODES, OTHER_TRANSFERS, OTHER_STEPS } Difference;

static Difference find_difference(const Graph *graphs, PairList pairs) {
    static const char *const members[] = {"on", "reads", "writes"};
    Difference found = SAME_NODES;
    for (size_t i = 0; i < pairs.count && found != OTHER_STEPS; i++) {
        json_t *old = node_at(graphs, pairs.items[i], OLD),
               *new = node_at(graphs, pairs.items[i], NEW);
        for (size_t n = 0; n < COUNT_OF(members); n++)
            if (!json_equal(json_object_get(old, members[n]), json_object_get(new, members[n])))
                found = is_transfer(old ? old : new) ? OTHER_TRANSFERS : OTHER_STEPS;
    }
    return found;
}

/* Steps that now share a kernel may have had one each. */
static void pair_kernels(const Graph *graphs, json_t *const *nodes, Arena *arena) {
    json_t *old = program_of(&graphs[OLD], nodes[OLD]), *new = program_of(&graphs[NEW], nodes[NEW]);
    if (!old || !new)
        return;
    const char *name = string_in(nodes[NEW], "program");
    const json_t *taken = json_object_get(graphs[OLD].paired_kernels, name);
    if (taken && taken != old)
        name = arena_format(arena, "%s (was %s)", name, string_in(nodes[OLD], "program"));
    json_object_set(graphs[OLD].paired_kernels, name, old);
    json_object_set(graphs[NEW].paired_kernels, name, new);
}

static void pair_nodes(const Graph *graphs, Pair pair, Difference difference, Arena *arena) {
    json_t *nodes[] = {json_copy(node_at(graphs, pair, OLD)),
                       json_copy(node_at(graphs, pair, NEW))};
    int named = nodes[NEW] ? NEW : OLD;
    bool is_paired = nodes[OLD] && nodes[NEW];
    const char *key = arena_format(arena, "%d (%s)", pair.at[named],
                                   is_paired ? what_it_runs(&graphs[named], nodes[named])
                                             : summarize(&graphs[named], nodes[named], arena));
    bool is_wanted = difference != OTHER_STEPS || !is_transfer(nodes[named]);
    if (is_paired)
        pair_kernels(graphs, nodes, arena);
    keep_if_shared(nodes, "ranks");
    bool has_bonds = keep_if_shared(nodes, "bind");
    for (int side = 0; side < SIDES; side++) {
        json_object_del(nodes[side], "program");
        if (has_bonds) {
            json_object_del(nodes[side], "reads");
            json_object_del(nodes[side], "writes");
        }
        if (difference != SAME_NODES) {
            json_object_del(nodes[side], "dependencies");
            json_object_del(nodes[side], "completion");
        }
        if (nodes[side] && is_wanted)
            json_object_set(graphs[side].paired_nodes, key, nodes[side]);
        json_decref(nodes[side]);
    }
}

/* The kernels of a graph's later workloads go by their names. */
static void keep_alternatives(const Graph *graph) {
    const char *name;
    json_t *kernel;
    json_object_foreach(json_object_get(graph->artifact, "kernels"), name, kernel) {
        if (strstr(name, ALTERNATIVE_MARK))
            json_object_set(graph->paired_kernels, name, kernel);
    }
}

void pair_steps(json_t *const *artifacts, Arena *arena) {
    static const char *const derived[] = {"bays", "domains"};
    bool with_bonds = keep_if_shared(artifacts, "host_programs"); /* 0.1.0 wrote no `bind` either */
    Graph graphs[SIDES];
    LabelList labels[SIDES];
    for (int side = 0; side < SIDES; side++) {
        const json_t *nodes = json_object_get(json_object_get(artifacts[side], "graph"), "nodes");
        graphs[side] = (Graph){artifacts[side], nodes, json_object(), json_object()};
        labels[side] = label_nodes(&graphs[side], with_bonds, arena);
    }
    PairList pairs = align(labels, arena);
    Difference difference = find_difference(graphs, pairs);
    for (size_t i = 0; i < pairs.count; i++)
        pair_nodes(graphs, pairs.items[i], difference, arena);
    for (int side = 0; side < SIDES; side++) {
        json_t *graph = json_copy(json_object_get(artifacts[side], "graph"));
        for (size_t i = 0; difference != SAME_NODES && i < COUNT_OF(derived); i++)
            json_object_del(graph, derived[i]);
        if (difference != SAME_NODES) /* their names and members go by the nodes' numbers */
            json_object_del(json_object_get(artifacts[side], "bundles"), "kernels");
        keep_alternatives(&graphs[side]);
        json_object_set_new(graph, "nodes", graphs[side].paired_nodes);
        json_object_set_new(artifacts[side], "graph", graph);
        json_object_set_new(artifacts[side], "kernels", graphs[side].paired_kernels);
        json_object_del(artifacts[side], "host_programs");
    }
}
