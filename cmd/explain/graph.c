#include "cmd/explain/graph.h"

#include "cmd/explain/members.h"

/* The nodes that complete a node's dependencies. */
static const char *awaited_nodes(const json_t *nodes, const json_t *node, Arena *arena) {
    const json_t *dependencies = json_object_get(node, "dependencies");
    Text text = {.arena = arena};
    for (size_t i = 0; i < json_array_size(dependencies); i++)
        for (size_t n = 0; n < json_array_size(nodes); n++)
            if (json_equal(json_array_get(dependencies, i),
                           json_object_get(json_array_get(nodes, n), "completion")))
                text_format(&text, "%s%zu", text.length ? ", " : "", n);
    return text_string(&text);
}

static void tabulate_nodes(Document *document, const json_t *nodes) {
    Arena *arena = document->arena;
    Table *table = document_table(document);
    TABLE_ROW(document, table, ROW_HEADER, "node", "runs", "on", "reads", "writes", "after");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        const char *program = member_string(node, "program"), *from = member_string(node, "from");
        TABLE_ROW(
            document, table, ROW_PLAIN, arena_format(arena, "%zu", i),
            *program ? program : member_string(node, "kind"),
            arena_format(arena, "%s%s%s", from, *from ? " -> " : "", member_string(node, "on")),
            member_words(node, "reads", arena), member_words(node, "writes", arena),
            awaited_nodes(nodes, node, arena));
    }
}

void graph_explain(Document *document, json_t *artifact) {
    json_t *graph = json_object_get(artifact, "graph");
    if (!graph)
        return;
    document_section(document,
                     arena_format(document->arena, "%s, a graph", member_string(artifact, "name")),
                     true);
    tabulate_nodes(document, json_object_get(graph, "nodes"));
    document_section(document, "Memory and events", false);
    members_tabulate(document, graph, "nodes");
}
