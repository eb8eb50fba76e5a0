/* Puts the ways to run a stage graph to the scheduler. */
#include "compiler/search/stages/graph.h"

#include "compiler/search/scheduler/selection.h"

#include <math.h>
#include <string.h>

bool schedule_allows_graph(const Options *options) {
    return options->plan.value != PLAN_HOST &&
           (!options->policy.value || options->policy.value == POLICY_STAGE_GRAPH) &&
           options->reduce.value <= REDUCE_NONE && options->queue_order.value <= ORDER_TASK &&
           !options->tree_shape.value && !options->consumer.value &&
           options->scratch_slots.value != WISH_TRUE && options->multicast.value < 2 &&
           (!options->pipeline.value || options->pipeline.value == PIPELINE_SPECIALIZED) &&
           (!options->candidate.value || pin_for_graph(options));
}

const Pin *pin_for_graph(const Options *options) {
    if (options->candidate.value &&
        strstr(options->candidate.setting->value, policy_names[POLICY_STAGE_GRAPH]))
        return &options->candidate;
    return options->policy.value == POLICY_STAGE_GRAPH ? &options->policy : NULL;
}

static int whole_number(double number) {
    return (int)fmin(ceil(number), INT32_MAX);
}

static double edge_bytes(const StageGraph *graph, const Edge *edge) {
    double bytes = type_bytes(edge->value->type);
    FOR_EACH_INDEX (index, edge->indices)
        bytes *=
            graph->tasks & INDEX_BIT(index) ? graph->sizes[index] : graph->whole->extents[index];
    return bytes;
}

static StageWay describe_way(const StageGraph *graph) {
    const Sketch *lead = graph->lead;
    StageWay way = {.tiles = whole_number(tiles_along(lead, &lead->tiling, graph->tasks)),
                    .ctas_per_sm = INT32_MAX};
    for (size_t i = 0; i < graph->partition->edges.count; i++)
        way.slot_bytes =
            whole_number(way.slot_bytes + edge_bytes(graph, &graph->partition->edges.items[i]));
    for (size_t i = 0; i < graph->nests.count; i++) {
        const Sketch *sketch = graph->nests.items[i].sketch;
        const Tiling *tiling = &sketch->tiling;
        int fold = first_fold(sketch->program);
        IndexSet chunks = fold < 0 ? 0 : fold_chunks(&sketch->program->stages.items[fold]);
        StageCost stage = {
            whole_number(tiles_along(sketch, tiling, sketch->program->tasks & ~graph->tasks)),
            chunks ? whole_number(tiles_along(sketch, tiling, chunks)) : 0, tile_cost(tiling, 0)};
        LIST_PUSH(lead->arena, way.stages, stage);
        way.ctas_per_sm = least(way.ctas_per_sm, count_ctas_per_sm(sketch, tiling));
    }
    if (graph->in_shared)
        way.ctas_per_sm = greatest(
            least(way.ctas_per_sm, lead->target->shared_bytes / 2 / greatest(graph->slot_bytes, 1)),
            1);
    return way;
}

/* The cluster's way is only a candidate, so what stands in it is a reason and no error. */
static StageGraph *sketch_for_clusters(const StageGraph *global, int shared_budget, StageWay *way) {
    const Sketch *whole = global->whole;
    Diagnostics *quiet = ARENA_NEW(whole->arena, Diagnostics);
    quiet->arena = whole->arena;
    if (whole->options.transport.value == TRANSPORT_GLOBAL) {
        way->obstacle = "the schedule asks for transport=global";
        return NULL;
    }
    StageGraph *graph = agree_on_tiles(whole, global->partition, global, shared_budget, quiet);
    if (graph)
        *way = describe_way(graph);
    else
        way->obstacle = quiet->list.items[quiet->list.count - 1].message;
    return graph;
}

StageGraph *plan_graph(const Sketch *whole, const Partition *partition, int shared_budget,
                       Diagnostics *diagnostics) {
    StageGraph *graphs[2] = {agree_on_tiles(whole, partition, NULL, shared_budget, diagnostics)};
    if (!graphs[0])
        return NULL;
    Problem *problem = pose_topology(whole);
    problem->ways[0] = describe_way(graphs[0]);
    graphs[1] = sketch_for_clusters(graphs[0], shared_budget, &problem->ways[1]);
    problem->ragged = bounds_indices(whole->program, whole->program->tasks);
    problem->ctas_per_sm = problem->ways[0].ctas_per_sm;
    problem->tile = tile_cost(&graphs[0]->nests.items[0].sketch->tiling, 0);

    const Selection *selection = select_schedule(problem, whole->arena);
    if (!selection->selected) {
        refuse_work_pins(whole, selection->reason);
        return NULL;
    }
    const WorkCandidate *selected = selection->selected;
    bool in_shared = selected->choices.transport != TRANSPORT_GLOBAL;
    StageGraph *graph = graphs[in_shared];
    graph->slots = selected->slots;
    for (size_t i = 0; i < graph->nests.count; i++) {
        Sketch *sketch = graph->nests.items[i].sketch;
        sketch->diagnostics = whole->diagnostics;
        sketch->work =
            (Work){selection, .rules = selected->rules, .split_stage = -1, .persistent = true,
                   .ctas_per_sm = problem->ways[in_shared].ctas_per_sm};
        sketch->order.tickets = !in_shared;
        find_hazards(sketch);
        if (!bound_memory_states(sketch, &(bool){false}) || !tiling_verify(sketch, &sketch->tiling))
            return NULL;
    }
    return graph;
}
