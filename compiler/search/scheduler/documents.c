/* A selection and its plan in JSON. */
#include "compiler/search/scheduler/selection.h"

enum { PLAN_FILE_VERSION = 1 };

static json_t *write_candidate(const WorkCandidate *candidate) {
    json_t *json = json_pack("{s:s, s:b}", "id", candidate->id, "legal", !candidate->rejection);
    json_object_update_new(json, candidate->rejection
                                     ? json_pack("{s:s}", "rejection_reason", candidate->rejection)
                                     : json_pack("{s:f, s:f}", "cost_us", candidate->cost_us,
                                                 "imbalance_us", candidate->imbalance_us));
    return json;
}

static json_t *name_or_null(const char *const *names, int choice) {
    return choice ? json_string(names[choice]) : json_null();
}

static json_t *write_choices(const WorkCandidate *selected) {
    const Choices *choices = &selected->choices;
    return json_pack(
        "{s:s, s:s, s:s, s:s, s:o, s:o, s:i, s:i, s:s, s:b}", "plan", plan_names[choices->plan],
        "policy", policy_names[choices->policy], "reduce", reduce_names[choices->reduce],
        "queue_order", queue_order_names[choices->queue_order], "tree_shape",
        name_or_null(tree_shape_names, choices->tree_shape), "consumer",
        name_or_null(consumer_names, choices->consumer), "cluster", choices->cluster, "sms",
        selected->sms, "transport", choices->transport == TRANSPORT_GLOBAL ? "global" : "cluster",
        "scratch_slots", choices->scratch_slots != WISH_FALSE);
}

json_t *selection_write(const Selection *selection) {
    json_t *json = write_choices(selection->selected), *candidates = json_array();
    for (size_t i = 0; i < selection->candidates.count; i++)
        json_array_append_new(candidates, write_candidate(&selection->candidates.items[i]));
    json_object_update_new(json, json_pack("{s:o, s:s, s:s, s:s, s:o}", "candidates", candidates,
                                           "selected", selection->selected->id, "selection_reason",
                                           selection->reason, "cost_model_version",
                                           cost_model_version(selection->problem->model), "record",
                                           fields_write(&selection->record, record_lookup_fields)));
    return json;
}

static json_t *write_slot(int32_t slot) {
    return slot >= 0 ? json_integer(slot) : json_string(slot == SLOT_FINISH ? "finish" : "shared");
}

static json_t *write_fold(const Selection *selection, const PlanStep *step) {
    uint32_t chunks = selection->problem->chunks.items[step->fold.tile];
    uint32_t first = step->fold.first < chunks ? step->fold.first : chunks;
    return json_pack("{s:s, s:i, s:i, s:i, s:o}", "step", "fold", "tile", step->fold.tile, "first",
                     first, "end", step->fold.end < chunks ? step->fold.end : chunks, "slot",
                     write_slot(step->fold.slot));
}

static json_t *write_step(const Selection *selection, const PlanStep *step) {
    if (step->kind == STEP_FOLD)
        return write_fold(selection, step);
    if (step->kind == STEP_ARRIVE)
        return json_pack("{s:s, s:i}", "step", "arrive", "climbs", step->arrive.climbs);
    if (step->kind == STEP_CLIMB)
        return json_pack("{s:s, s:i, s:b}", "step", "climb", "merge", step->merge, "volunteers",
                         step->climb.volunteers);
    return json_pack("{s:s, s:i, s:i, s:i}", "step", step->kind == STEP_GATHER ? "gather" : "merge",
                     "merge", step->merge, "share", step->share.rank, "of", step->share.count);
}

static json_t *write_queue(const Selection *selection, uint32_t at) {
    const PlanRecord *plan = selection->selected->plan;
    json_t *steps = json_array();
    for (; at; at = plan[at].step.next) {
        for (uint32_t i = 0; i < plan[at].step.barriers; i++)
            json_array_append_new(steps, json_pack("{s:s}", "step", "barrier"));
        if (plan[at].step.kind != STEP_REST)
            json_array_append_new(steps, write_step(selection, &plan[at].step));
    }
    return steps;
}

static json_t *write_merge(const PlanRecord *plan, const PlanMerge *merge) {
    json_t *inputs = json_array();
    for (uint32_t i = 0; i < merge->count; i++)
        json_array_append_new(inputs, json_integer(dfcrt_plan_word(plan, merge->inputs + i)));
    json_t *json = json_pack("{s:i, s:o, s:o}", "tile", merge->tile, "inputs", inputs, "slot",
                             write_slot(merge->slot));
    if (merge->parent)
        json_object_update_new(json, json_pack("{s:i, s:b}", "parent", merge->parent, "volunteers",
                                               merge->volunteers));
    return json;
}

static int count_pieces(const PlanRecord *plan) {
    int pieces = 0;
    for (uint32_t cta = 0; cta < plan->header.ctas; cta++)
        for (uint32_t at = 1 + cta; at; at = plan[at].step.next)
            pieces += plan[at].step.kind == STEP_FOLD;
    return pieces;
}

static json_t *write_stage_plan(const Selection *selection, bool in_full) {
    const WorkCandidate *selected = selection->selected;
    const IntervalList *intervals = &selected->intervals;
    json_t *json = json_pack(
        "{s:s, s:i, s:i, s:i, s:I, s:i, s:i}", "fingerprint", selection->fingerprint, "launches", 1,
        "ctas", selected->ctas, "tiles", intervals->items[intervals->count - 1].tile + 1, "pieces",
        (json_int_t)intervals->count, "merge_count", 0, "slots", selected->slots);
    if (!in_full)
        return json;
    json_t *queues = json_array();
    for (int cta = 0; cta < selected->ctas; cta++)
        json_array_append_new(queues, json_array());
    for (const Interval *interval = intervals->items;
         interval < intervals->items + intervals->count; interval++)
        json_array_append_new(json_array_get(queues, interval->cta),
                              json_pack("{s:s, s:i, s:i, s:i, s:i}", "step", "piece", "tile",
                                        interval->tile, "stage", interval->stage - 1, "piece",
                                        interval->first, "slot",
                                        interval->tile % (uint32_t)selected->slots));
    json_object_set_new(json, "queues", queues);
    return json;
}

json_t *plan_write(const Selection *selection, bool in_full) {
    if (is_stage_graph(selection->problem))
        return write_stage_plan(selection, in_full);
    const PlanRules *rules = &selection->selected->rules;
    const PlanRecord *plan = selection->selected->plan;
    uint32_t first_merge = dfcrt_plan_first_merge(rules, plan->header.ctas);
    json_t *json = json_pack("{s:s, s:i, s:i, s:i, s:i, s:i}", "fingerprint",
                             selection->fingerprint, "launches", dfcrt_plan_launches(rules), "ctas",
                             plan->header.ctas, "tiles", plan->header.tiles, "pieces",
                             count_pieces(plan), "merge_count", plan->header.merges);
    if (!in_full)
        return json;
    json_t *queues = json_array(), *merges = json_array();
    for (uint32_t at = 1; at < first_merge; at++)
        json_array_append_new(queues, write_queue(selection, at));
    for (uint32_t i = 0; i < plan->header.merges; i++)
        json_array_append_new(merges, write_merge(plan, &plan[first_merge + i].merge));
    json_object_update_new(json, json_pack("{s:o, s:o}", "queues", queues, "merges", merges));
    return json;
}

typedef struct {
    int schema_version;
    json_t *inputs, *scheduler, *plan;
} PlanFile;

static const Field plan_file_fields[] = {
    FIELD(PlanFile, schema_version, FIELD_INT, PLAN_FILE_VERSION, PLAN_FILE_VERSION),
    FIELD(PlanFile, inputs, FIELD_OBJECT),
    FIELD(PlanFile, scheduler, FIELD_OBJECT),
    FIELD(PlanFile, plan, FIELD_OBJECT),
    {0},
};

json_t *plan_file_write(const Selection *selection, Arena *arena) {
    return fields_write(&(PlanFile){PLAN_FILE_VERSION, problem_write(selection->problem, arena),
                                    selection_write(selection), plan_write(selection, true)},
                        plan_file_fields);
}

bool plan_file_read(Problem *problem, json_t *json, const JsonFile *file) {
    PlanFile parts;
    return json_file_check_version(file, json, PLAN_FILE_VERSION) &&
           fields_read(&parts, plan_file_fields, json, "the plan file", file) &&
           problem_read(problem, parts.inputs, file);
}
