/* Stores through shared memory and the copy engine, which drains while the threads go on. */
#include "compiler/lower/thread/pipeline/ring.h"

static size_t number_of(const Emitter *emitter, const Access *access) {
    return (size_t)(access - emitter->sketch->analysis.accesses.items);
}

static Reg is_tile_in_range(Emitter *emitter, int index) {
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[index];
    Reg first = emitter->scope->bases[index];
    return emit_and(
        builder, int_less_equal(builder, emit_at_corner(emitter, range->low, true), first),
        int_less_equal(builder, int_offset(builder, first, emitter->scope->sizes[index]),
                       emit_at_corner(emitter, range->high, false)));
}

Reg outlet_is_usable(Emitter *emitter, const Access *access) {
    Builder *builder = emitter->builder;
    const Outlet *outlet = &emitter->sketch->pipeline.outlets[number_of(emitter, access)];
    Reg usable = emit_bool(builder, true);
    FOR_EACH_INDEX (index,
                    statement_indices(emitter->program, access->store) & ~emitter->scope->inside)
        if (!access_ends_with(emitter->program, access, index))
            usable = emit_and(builder, usable, is_tile_in_range(emitter, index));
    const SharedLayout *layout = &outlet->boxes.layout;
    for (int box = 0; box < layout->bytes / shared_box_bytes(layout); box++) {
        Reg coordinates[MAX_MAP_RANK];
        box_open(emitter, access, &outlet->boxes, int_constant(builder, box), coordinates);
        scope_close(emitter);
        for (int i = 0; i < outlet->boxes.map.rank; i++)
            usable = emit_and(builder, usable,
                              int_less_equal(builder, int_constant(builder, 0), coordinates[i]));
    }
    return usable;
}

static Tile slabs_of(Emitter *emitter, const Tile *values, int inner, int round, int rounds) {
    int *sizes = arena_copy(emitter->arena, values->fragment.sizes, MAX_INDICES, sizeof(int));
    sizes[inner] /= rounds;
    Tile part = {fragment_make(&values->fragment.layout, values->fragment.indices, sizes), NULL};
    part.elements = ARENA_ARRAY(emitter->arena, Reg, (size_t)part.fragment.count);
    for (int i = 0; i < part.fragment.count; i++) {
        Point point = fragment_point(&part.fragment, i);
        point.at[inner] += round * sizes[inner];
        part.elements[i] = tile_at(values, &point);
    }
    return part;
}

/* A thread to a box. */
static void store_boxes(Emitter *emitter, const Access *access, Reg from, int first, int count) {
    Builder *builder = emitter->builder;
    const Boxes *boxes = &emitter->sketch->pipeline.outlets[number_of(emitter, access)].boxes;
    for (int done = 0; done < count; done += tiling_threads(emitter->tiling)) {
        Reg mine = int_offset(builder, emitter->thread, done);
        Reg has_box = int_less(builder, mine, int_constant(builder, count));
        Reg box = int_min(builder, mine, int_constant(builder, count - 1));
        Reg at = int_add(builder, from, int_scale(builder, box, shared_box_bytes(&boxes->layout)));
        Reg operands[3 + MAX_MAP_RANK] = {has_box, int_as(builder, at, REG_I32),
                                          emitter->maps[number_of(emitter, access)]};
        box_open(emitter, access, boxes, int_offset(builder, box, first), operands + 3);
        scope_close(emitter);
        EMIT_EFFECT(emitter, T_STORE_TENSOR, .operands = operands,
                    .operand_count = 3 + boxes->map.rank);
    }
    EMIT_EFFECT(emitter, T_STORE_COMMIT);
}

void store_by_outlet(Emitter *emitter, const Access *access, const Tile *values) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    const Outlet *outlet = &pipeline->outlets[number_of(emitter, access)];
    View view = {int_offset(emitter->builder, emitter->shared, pipeline->outlet_at),
                 access->store->value->type, outlet->boxes.layout};
    int boxes = view.layout.bytes / shared_box_bytes(&view.layout) / outlet->rounds;
    for (int round = 0; round < outlet->rounds; round++) {
        Tile part = slabs_of(emitter, values, access->contiguous, round, outlet->rounds);
        outlets_drain(emitter);
        emit_barrier(emitter);
        view_write(emitter, &view, &part);
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
        emit_barrier(emitter);
        store_boxes(emitter, access, view.base, round * boxes, boxes);
    }
}

void outlets_drain(Emitter *emitter) {
    if (emitter->sketch->pipeline.scratch_at > emitter->sketch->pipeline.outlet_at)
        EMIT_EFFECT(emitter, T_STORE_WAIT, .mode = 1);
}
