/* The tile scheduler's part of the artifact. */
#include "compiler/report/report.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/search/work/demand.h"

static json_t *report_slicings(const Sketch *sketch) {
    json_t *slicings = json_array();
    for (size_t i = 0; i < sketch->slicings.count; i++) {
        const Slicing *slicing = &sketch->slicings.items[i];
        bool last = i + 1 == sketch->slicings.count;
        json_array_append_new(slicings,
                              json_pack("{s:i, s:i, s:o}", "slices", slicing->count,
                                        "parts_in_flight", slicing->batch, "most_parts",
                                        last ? json_null() : json_integer(slicing->most_parts)));
    }
    return slicings;
}

static json_t *report_cuts(const Sketch *sketch) {
    const PlanRules *rules = &sketch->work.rules;
    json_t *report =
        json_pack("{s:i, s:i, s:o}", "item_cost_chunks", rules->item_cost, "least_share_chunks",
                  rules->least_share, "slicings", report_slicings(sketch));
    if (rules->piece_chunks)
        json_object_update_new(report, json_pack("{s:i, s:i}", "piece_chunks", rules->piece_chunks,
                                                 "most_pieces", rules->most_pieces));
    json_t *teams = json_array();
    FOR_EACH_INDEX (task, sketch->work.team_tasks)
        json_array_append_new(teams, json_string(sketch->program->indices.items[task].name));
    if (json_array_size(teams))
        json_object_set(report, "teams_along", teams);
    json_decref(teams);
    return report;
}

static json_t *report_updates(const Sketch *sketch) {
    const Hazard *hazards = sketch->work.hazards;
    json_t *updates = json_object();
    for (size_t i = 0; i < sketch->program->tensors.count; i++)
        if (hazards[i])
            json_object_set_new(updates, sketch->program->tensors.items[i].name,
                                json_string(hazards[i] == HAZARD_BARRIER ? "barrier" : "snapshot"));
    return updates;
}

static json_t *report_edges(const StageGraph *graph) {
    json_t *edges = json_array();
    for (size_t i = graph->partition->edges.count; i-- > 0;) {
        const Edge *edge = &graph->partition->edges.items[i];
        json_array_append_new(
            edges,
            json_pack("{s:s, s:i, s:s}", "name", edge->name, "from", edge->nest, "transport",
                      transport_names[graph->in_shared ? TRANSPORT_CLUSTER : TRANSPORT_GLOBAL]));
    }
    return edges;
}

json_t *report_scheduler(const Sketch *sketch) {
    const Work *work = &sketch->work;
    json_t *report = selection_write(work->selection);
    json_object_update_new(report, json_pack("{s:o, s:i, s:s?, s:b, s:o}", "features",
                                             demand_features(sketch, work->selection->problem),
                                             "feature_schema_version", FEATURE_SCHEMA_VERSION,
                                             "workload_fingerprint",
                                             sketch->input->workload_fingerprint, "persistent",
                                             work->persistent, "in_place", report_updates(sketch)));
    json_object_set_new(report, "inputs", problem_write(work->selection->problem, sketch->arena));
    if (sketch->graph)
        json_object_set_new(report, "edges", report_edges(sketch->graph));
    if (sketch->no_graph)
        json_object_set_new(report, "no_stage_graph", json_string(sketch->no_graph));
    if (work->chain.link_chunks)
        json_object_set_new(report, "chain",
                            json_pack("{s:i, s:i, s:i}", "link_chunks", work->chain.link_chunks,
                                      "window", chain_window(&work->chain), "abreast",
                                      work->chain.abreast));
    if (work->split_stage >= 0)
        json_object_update_new(report, report_cuts(sketch));
    return report;
}

json_t *report_plan(const Sketch *sketch) {
    return plan_write(sketch->work.selection, false);
}
