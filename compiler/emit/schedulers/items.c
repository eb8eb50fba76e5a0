/* Task tiles, and what a role does for one work item. */
#include "compiler/emit/schedulers/schedulers.h"

IndexSet outer_tasks(const Emitter *emitter) {
    return bounds_indices(emitter->program, emitter->scheduler->tasks);
}

IndexSet inner_tasks(const Emitter *emitter) {
    return emitter->scheduler->tasks & ~outer_tasks(emitter);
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
    IndexSet resident = 0, open = 0;
    FOR_EACH_INDEX (task, emitter->program->tasks & ~space->tasks)
        open |= emitter->scope->bases[task] ? 0 : INDEX_BIT(task);
    FOR_EACH_INDEX (axis, emitter->nest->used & ~emitter->nest->looped)
        if (emitter->program->indices.items[axis].kind == INDEX_AXIS &&
            !(bounds_indices(emitter->program, INDEX_BIT(axis)) & open))
            resident |= INDEX_BIT(axis);
    scope_open(emitter, space->tasks | resident);
    FOR_EACH_INDEX (task, space->tasks)
        bind_tile(emitter, task, &space->spans[task], digits[task]);
    FOR_EACH_INDEX (axis, resident) {
        Span span = index_span(emitter, axis);
        bind_tile(emitter, axis, &span, int_constant(builder, 0));
    }
}

const TileOp *find_item(const Emitter *emitter, bool prefetch) {
    const TileOpList *ops = &emitter->items->regions.items[0]->ops;
    for (size_t i = 0; i < ops->count; i++) {
        const TileOp *op = ops->items[i];
        if (op->opcode == TILE_ITEM && op->item.prefetch == prefetch &&
            &emitter->tiles->nests.items[op->item.nest] == emitter->nest)
            return op;
    }
    return NULL;
}

static void run_item(Emitter *emitter) {
    const TileOp *item = find_item(emitter, false);
    if (item)
        emit_block(emitter, item->regions.items[0]);
}

void emit_whole_item(Emitter *emitter, Reg number) {
    Reg began = trace_now(emitter);
    run_item(emitter);
    trace_phase(emitter, "item", began, (SliceFacts){.payload = number});
}

static SliceFacts facts_of_cut(Emitter *emitter, Reg number, Cut cut) {
    Builder *builder = emitter->builder;
    int chunk = innermost(emitter->nest->folded);
    if (emitter->nest->beside)
        return (SliceFacts){.payload = number};
    Span span = index_span(emitter, chunk);
    Reg edges[2] = {cut.first, cut.end};
    for (int i = 0; i < 2; i++) {
        edges[i] = int_add(builder, span.origin,
                           int_scale(builder, edges[i], emitter->nest->sizes[chunk]));
        edges[i] = int_max(builder, int_min(builder, edges[i], span.high), span.low);
    }
    return (SliceFacts){number, edges[0], edges[1]};
}

void emit_cut_item(Emitter *emitter, Reg number, Cut cut, Reg is_whole, PartKeeper *keep_part,
                   void *context) {
    Reg began = trace_now(emitter);
    pass_argument(emitter, ARGUMENT_FIRST, cut.first);
    pass_argument(emitter, ARGUMENT_END, cut.end);
    pass_argument(emitter, ARGUMENT_WHOLE, is_whole);
    emitter->keep_part = keep_part;
    emitter->keeper_context = context;
    run_item(emitter);
    trace_phase(emitter, "item", began, facts_of_cut(emitter, number, cut));
}
