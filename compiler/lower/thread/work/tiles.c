/* Task tiles, and the stages of one item in either role. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/work/items.h"

static IndexSet dealt_tasks(const Emitter *emitter) {
    return emitter->sketch->graph ? emitter->sketch->graph->tasks : emitter->program->tasks;
}

IndexSet outer_tasks(const Emitter *emitter) {
    return bounds_indices(emitter->program, dealt_tasks(emitter));
}

IndexSet inner_tasks(const Emitter *emitter) {
    return dealt_tasks(emitter) & ~outer_tasks(emitter);
}

TileSpace *tile_space(Emitter *emitter, IndexSet tasks) {
    TileSpace *space = ARENA_NEW(emitter->arena, TileSpace);
    space->tasks = tasks;
    space->count = int_constant(emitter->builder, 1);
    FOR_EACH_INDEX (task, tasks) {
        space->spans[task] = index_span(emitter, task);
        space->count = int_multiply(emitter->builder, space->count, space->spans[task].count);
    }

    space->count =
        int_min(emitter->builder,
                int_max(emitter->builder, space->count, int_constant(emitter->builder, 0)),
                int_constant(emitter->builder, MOST_TASK_TILES));
    return space;
}

void task_tile_open(Emitter *emitter, const TileSpace *space, Reg number) {
    Reg counts[MAX_INDICES], digits[MAX_INDICES];
    FOR_EACH_INDEX (task, space->tasks)
        counts[task] = space->spans[task].count;
    split_number(emitter, number, space->tasks, counts, digits);
    task_tile_open_at(emitter, space, digits);
}

void task_tile_open_at(Emitter *emitter, const TileSpace *space, const Reg *digits) {
    Builder *builder = emitter->builder;
    const Sketch *sketch = emitter->sketch;
    IndexSet resident = 0, open = 0;
    FOR_EACH_INDEX (task, emitter->program->tasks & ~space->tasks)
        open |= emitter->scope->bases[task] ? 0 : INDEX_BIT(task);
    FOR_EACH_INDEX (axis, sketch->analysis.used & ~sketch->tiling.looped)
        if (emitter->program->indices.items[axis].kind == INDEX_AXIS &&
            !(bounds_indices(emitter->program, INDEX_BIT(axis)) & open))
            resident |= INDEX_BIT(axis);
    scope_open(emitter, space->tasks | resident)->closed_in = true;
    FOR_EACH_INDEX (task, space->tasks)
        bind_tile(emitter, task, &space->spans[task], digits[task]);
    FOR_EACH_INDEX (axis, resident) {
        Span span = index_span(emitter, axis);
        bind_tile(emitter, axis, &span, int_constant(builder, 0));
    }
}

void emit_whole_item(Emitter *emitter, Reg number) {
    Reg began = trace_now(emitter);
    if (emitter->producing)
        produce_chunks(emitter, (Cut){0});
    else
        emit_stages(emitter, 0, (int)emitter->program->stages.count);
    trace_phase(emitter, "item", began, (SliceFacts){.payload = number});
}

static SliceFacts facts_of_cut(Emitter *emitter, Reg number, Cut cut) {
    Builder *builder = emitter->builder;
    int chunk = emitter->program->stages.items[emitter->sketch->work.split_stage].over;
    if (emitter->program->stages.items[emitter->sketch->work.split_stage].beside)
        return (SliceFacts){.payload = number};
    Span span = index_span(emitter, chunk);
    Reg edges[2] = {cut.first, cut.end};
    for (int i = 0; i < 2; i++) {
        edges[i] = int_add(builder, span.origin,
                           int_scale(builder, edges[i], emitter->tiling->sizes[chunk]));
        edges[i] = int_max(builder, int_min(builder, edges[i], span.high), span.low);
    }
    return (SliceFacts){number, edges[0], edges[1]};
}

static void consume_cut(Emitter *emitter, Cut cut, Reg is_whole, PartKeeper *keep_part,
                        void *context) {
    Builder *builder = emitter->builder;
    int split = emitter->sketch->work.split_stage;
    Reg is_first = int_equal(builder, cut.first, int_constant(builder, 0));
    branch_open(emitter);
    emit_stages(emitter, 0, split);
    branch_close(emitter, is_first);

    emit_fold(emitter, split, cut);

    branch_open(emitter);
    emit_stages(emitter, split + 1, (int)emitter->program->stages.count);
    scope_close(emitter);
    Block *whole = block_close(builder);
    branch_open(emitter);
    builder->location = emitter->program->stages.items[split].location;
    Reg began = trace_now(emitter);
    keep_part(emitter, context);
    trace_phase(emitter, "send", began, (SliceFacts){0});
    scope_close(emitter);
    emit_if(builder, is_whole, whole, block_close(builder));
}

void emit_cut_item(Emitter *emitter, Reg number, Cut cut, Reg is_whole, PartKeeper *keep_part,
                   void *context) {
    Reg began = trace_now(emitter);
    if (emitter->producing)
        produce_chunks(emitter, cut);
    else
        consume_cut(emitter, cut, is_whole, keep_part, context);
    trace_phase(emitter, "item", began, facts_of_cut(emitter, number, cut));
}
