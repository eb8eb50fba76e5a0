#include "compiler/graph/graph.h"

#include "compiler/search/steps.h"

#include <string.h>

/* An output of the graph is fully stored if one step fully stores it. */
static void inherit_coverage(const ScheduledGraph *graph) {
    for (size_t step = 0; step < graph->source->steps.count; step++) {
        const StepCall *call = &graph->calls[step];
        if (graph->source->steps.items[step].kind != DFC_NODE_OPERATION)
            continue;
        const Program *member = graph->members.items[call->member]->parsed.program;
        for (size_t i = 0; i < call->tensors.count; i++) {
            size_t tensor = (size_t)call->tensors.items[i].tensor;
            if (tensor < graph->program->tensors.count && !call->tensors.items[i].view.count &&
                member->tensors.items[i].fully_stored)
                graph->program->tensors.items[tensor].fully_stored = true;
        }
    }
}

static bool read_pin(ScheduledGraph *graph, SettingList pins) {
    for (const Setting *pin = pins.items; pin < pins.items + pins.count; pin++) {
        if (strcmp(pin->key, PERSISTENT_KEY) != 0 || strcasecmp(pin->value, "auto") == 0)
            continue;
        if (strcasecmp(pin->value, "true") != 0 && strcasecmp(pin->value, "false") != 0)
            return diagnose_error(graph->diagnostics, pin->location,
                                  "it is one of auto, false, true", "'%s' cannot be '%s'", pin->key,
                                  pin->value);
        graph->persistent = pin;
    }
    return true;
}

ScheduledGraph *graph_schedule(Compilation *compilation) {
    ScheduledGraph *graph = ARENA_NEW(compilation->arena, ScheduledGraph);
    *graph = (ScheduledGraph){compilation->arena, compilation->diagnostics,
                              compilation->parsed.program, .source = compilation->parsed.graph};
    if (!read_pin(graph, compilation->parsed.schedule) || !graph_read_members(graph, compilation) ||
        !graph_place(graph))
        return NULL;
    inherit_coverage(graph);
    graph_measure_tensors(graph, &compilation->parsed);
    graph_share(graph);
    graph_order(graph);
    return graph_encode(&(EncodedGraph){0}, graph, target_find(DEFAULT_TARGET), "") ? graph : NULL;
}

bool graph_has_one_clock(const ScheduledGraph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const GraphNode *node = &graph->nodes.items[i];
        if (node->kind != DFC_NODE_OPERATION || graph->domains.items[node->domain].engine.device)
            return false;
    }
    return true;
}

MemberList graph_all_members(const ScheduledGraph *graph) {
    MemberList all = {0};
    for (size_t number = 0; graph && number <= graph->alternatives.count; number++) {
        const MemberList *own = &graph_alternative(graph, number)->members;
        for (size_t i = 0; i < own->count; i++)
            LIST_PUSH(graph->arena, all, own->items[i]);
    }
    return all;
}

int graph_list_ranks(const ScheduledGraph *graph, int *devices) {
    int count = 0;
    for (size_t i = 0; i < graph->source->steps.count; i++) {
        const GraphStep *step = &graph->source->steps.items[i];
        if (step->kind == DFC_NODE_OPERATION || !step->group)
            continue;
        bool same = !count || count == step->group;
        for (int rank = 0; rank < step->group; rank++) {
            same &= !count || devices[rank] == step[rank].engine.device;
            devices[rank] = step[rank].engine.device;
        }
        count = step->group;
        if (same)
            continue;
        diagnose_error(graph->diagnostics, step->location,
                       "each GPU has one communicator, and dfc makes them all",
                       "this collective lists other GPUs than an earlier one, or in another order");
        return -1;
    }
    return count;
}
