#include "compiler/report/report.h"

#include <math.h>

json_t *report_layout(const Sketch *sketch, const Layout *layout) {
    Text text = {.arena = sketch->arena};
    layout_print(layout, LANE_BITS + sketch->tiling.warp_bits, sketch->program, &text);
    return json_string(text_string(&text));
}

static json_t *report_tiles(const Sketch *sketch, const Tiling *tiling) {
    json_t *tiles = json_object();
    FOR_EACH_INDEX (index, sketch->analysis.used) {
        const Index *entry = &sketch->program->indices.items[index];
        const char *kind = entry->kind == INDEX_TASK           ? "task"
                           : entry->kind == INDEX_CHUNK        ? "chunk"
                           : tiling->looped & INDEX_BIT(index) ? "looped"
                                                               : "resident";
        /* An axis that is folded in one stage may be looped in another. */
        const char *name = json_object_get(tiles, entry->name)
                               ? arena_format(sketch->arena, "%s.%d", entry->name, index)
                               : entry->name;
        json_object_set_new(tiles, name,
                            json_pack("{s:s, s:i}", "kind", kind, "size", tiling->sizes[index]));
    }
    return tiles;
}

static json_t *report_candidates(const Sketch *sketch) {
    json_t *candidates = json_array();
    for (size_t i = 0; i < sketch->tile_candidates.count; i++) {
        const TileCandidate *candidate = &sketch->tile_candidates.items[i];
        json_t *entry =
            json_pack("{s:s, s:b}", "id", candidate->id, "legal", !candidate->rejection);
        if (candidate->rejection)
            json_object_set_new(entry, "rejection_reason", json_string(candidate->rejection));
        else
            json_object_set_new(entry, "cost_us", json_real(round(candidate->cost_us * 100) / 100));
        json_array_append_new(candidates, entry);
    }
    return candidates;
}

static json_t *report_order(const Sketch *sketch) {
    const Order *order = &sketch->order;
    return json_pack("{s:b, s:b, s:i}", "tickets", order->tickets, "longest_first",
                     order->reversed != 0, "band", order->band);
}

static json_t *report_schedule(const Emitter *emitter) {
    const Sketch *sketch = emitter->sketch;
    return json_pack("{s:s?, s:o, s:i, s:b, s:b, s:s, s:o, s:o}", "selected",
                     sketch->tile_candidates.count ? sketch->tile_candidates.items[0].id : NULL,
                     "tiles", report_tiles(sketch, &sketch->tiling), "warps",
                     1 << sketch->tiling.warp_bits, "pdl", emitter->kernel->dependent_launch,
                     "batch_invariant", sketch->options.batch_invariant.value, "bound",
                     sketch->tiling.bound, "order", report_order(sketch), "candidates",
                     report_candidates(sketch));
}

static void add_area(json_t *map, const char *name, int from, int to) {
    if (to > from)
        json_array_append_new(
            map, json_pack("{s:s, s:i, s:i}", "name", name, "offset", from, "bytes", to - from));
}

static const char *const ring_names[] = {"main", "late", "deep", "item"};

static json_t *report_buffer(const Sketch *sketch, const Buffer *buffer) {
    Text layout = {.arena = sketch->arena};
    shared_layout_print(&buffer->boxes.layout, sketch->program, &layout);
    return json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:b, s:b}", "tensor",
                     sketch->program->tensors.items[buffer->load->ref].name, "copy",
                     copy_name(sketch, buffer), "ring", ring_names[buffer->ring], "layout",
                     text_string(&layout), "offset", buffer->offset, "bytes",
                     buffer->boxes.layout.bytes, "evict_first", buffer->streamed, "multicast",
                     buffer->multicast);
}

static json_t *report_shared_memory(const Emitter *emitter) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    json_t *map = json_array();
    for (RingKind kind = RING_MAIN; kind < RING_TICKETS; kind++) {
        const Ring *ring = &pipeline->rings[kind];
        add_area(map, arena_format(emitter->arena, "%s ring", ring_names[kind]), ring->at,
                 ring->at + ring->stages * ring->stage_bytes);
    }
    add_area(map, "staged factors", pipeline->staged_at, pipeline->outlet_at);
    add_area(map, "outlet", pipeline->outlet_at, pipeline->scratch_at);
    add_area(map, "scratch", pipeline->scratch_at, pipeline->mailbox_at);
    add_area(map, "mailbox", pipeline->mailbox_at, pipeline->barriers_at);
    int slot_bytes = emitter->sketch->graph ? emitter->sketch->graph->slot_bytes : 0,
        end = emitter->kernel->shared_bytes;
    add_area(map, "barriers", pipeline->barriers_at, end - slot_bytes);
    add_area(map, "reshared", end - slot_bytes, end);
    return map;
}

static json_t *report_pipeline(const Emitter *emitter) {
    static const char *const overlap_names[] = {"none", "in flight", "deferred"};
    const Sketch *sketch = emitter->sketch;
    const Pipeline *pipeline = &sketch->pipeline;
    json_t *buffers = json_array();
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        json_array_append_new(buffers, report_buffer(sketch, &pipeline->buffers.items[i]));
    return json_pack(
        "{s:s, s:s, s:s, s:i, s:i, s:i, s:o, s:o}", "kind",
        pipeline_names[pipeline->buffers.count ? sketch->tiling.pipeline : PIPELINE_BASIC], "waves",
        waves_names[sketch->tiling.waves], "overlap", overlap_names[pipeline->overlap], "stages",
        chunk_stages(pipeline), "stage_bytes", bytes_per_stage(pipeline), "producer_warps",
        pipeline->producer_warps, "buffers", buffers, "shared_memory",
        report_shared_memory(emitter));
}

static json_t *report_states(const Sketch *sketch) {
    json_t *states = json_array();
    for (size_t i = 0; i < sketch->program->states.count; i++) {
        const State *state = &sketch->program->states.items[i];
        json_array_append_new(
            states, json_pack("{s:s, s:s, s:o}", "name", state->name, "storage",
                              state_in_memory(&sketch->tiling, state) ? "workspace" : "registers",
                              "layout", report_layout(sketch, &sketch->tiling.states[i])));
    }
    return states;
}

static json_t *report_phase(const Emitter *phase, const PhaseSpan *span) {
    const Sketch *sketch = phase->sketch;
    bool in_pieces = span->over >= 0 && (sketch->program->tasks & INDEX_BIT(span->over));
    return json_pack("{s:i, s:s?, s:o, s:o}", "first_stage", span->first, "over",
                     in_pieces ? sketch->program->indices.items[span->over].name : NULL, "schedule",
                     report_schedule(phase), "pipeline", report_pipeline(phase));
}

static void extend(json_t *array, json_t *more) {
    json_array_extend(array, more);
    json_decref(more);
}

json_t *report_decisions(const Emitter *emitter) {
    const StageGraph *graph = emitter->sketch->graph;
    json_t *states = json_array(), *operations = json_array();
    json_t *report = json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o}", "plan", report_plan(emitter->sketch), "schedule",
        report_schedule(emitter), "scheduler", report_scheduler(emitter->sketch), "pipeline",
        report_pipeline(emitter), "states", states, "operations", operations);
    if (graph)
        json_object_set_new(report, "stages", json_array());
    for (size_t i = 0; i < (graph ? graph->phases.count : 1); i++) {
        const Emitter *part = graph ? emitter->phases[i] : emitter;
        extend(states, report_states(part->sketch));
        extend(operations, report_operations(part));
        if (graph)
            json_array_append_new(json_object_get(report, "stages"),
                                  report_phase(part, &graph->partition->spans.items[i]));
    }
    return report;
}
