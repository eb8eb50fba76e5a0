#include "compiler/graph/graph.h"

static bool check_options(const Compilation *compilation) {
    Location file = {.file = compilation->source};
    if (compilation->options.in_graph)
        return diagnose_error(compilation->diagnostics, file, "copy its steps into the outer graph",
                              "this is a graph, so no step of another can use it");
    if (compilation->options.other_workloads.count)
        return diagnose_error(compilation->diagnostics, file, "compile it once for each",
                              "a graph takes one workload");
    return true;
}

/* An output of the graph is fully stored if one step fully stores it. */
static void inherit_coverage(const ScheduledGraph *graph) {
    for (size_t step = 0; step < graph->source->steps.count; step++) {
        const StepCall *call = &graph->calls[step];
        if (graph->source->steps.items[step].kind != DFC_NODE_OPERATION)
            continue;
        const Program *member = graph->members.items[call->member]->parsed.program;
        for (size_t i = 0; i < call->tensors.count; i++) {
            size_t tensor = (size_t)call->tensors.items[i].tensor;
            if (tensor < graph->program->tensors.count && member->tensors.items[i].fully_stored)
                graph->program->tensors.items[tensor].fully_stored = true;
        }
    }
}

const ScheduledGraph *graph_schedule(Compilation *compilation) {
    ScheduledGraph *graph = ARENA_NEW(compilation->arena, ScheduledGraph);
    *graph = (ScheduledGraph){compilation->arena, compilation->diagnostics,
                              compilation->parsed.program, .source = compilation->parsed.graph};
    if (!check_options(compilation) || !graph_read_members(graph, compilation) ||
        !graph_place(graph))
        return NULL;
    inherit_coverage(graph);
    graph_measure_tensors(graph, &compilation->parsed);
    graph_share(graph);
    graph_order(graph);
    return graph_encode(&(EncodedGraph){0}, graph, target_find(DEFAULT_TARGET), "") ? graph : NULL;
}
