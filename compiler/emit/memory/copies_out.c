/* Stores through shared memory and TMA, which drains while the threads go on. */
#include "compiler/emit/memory/memory.h"

static int count_boxes(const Mirror *mirror) {
    return mirror->boxes.layout.bytes / shared_box_bytes(&mirror->boxes.layout);
}

Reg boxes_start_within(Emitter *emitter, const Mirror *mirror) {
    Builder *builder = emitter->builder;
    Reg within = emit_bool(builder, true), coordinates[MAX_MAP_RANK];
    for (int box = 0; box < count_boxes(mirror); box++) {
        box_open(emitter, mirror, int_constant(builder, box), coordinates);
        scope_close(emitter);
        for (int i = 0; i < mirror->boxes.map.rank; i++)
            within = emit_and(builder, within,
                              int_less_equal(builder, int_constant(builder, 0), coordinates[i]));
    }
    return within;
}

Tile slab_of(Emitter *emitter, const Tile *tile, const Mirror *mirror, int round) {
    int *sizes = arena_copy(emitter->arena, tile->fragment.sizes, MAX_INDICES, sizeof(int));
    sizes[mirror->inner] /= mirror->rounds;
    Tile slab = {fragment_make(&tile->fragment.layout, tile->fragment.indices, sizes), NULL};
    slab.elements = ARENA_ARRAY(emitter->arena, Reg, (size_t)slab.fragment.count);
    for (int i = 0; i < slab.fragment.count; i++) {
        Point point = fragment_point(&slab.fragment, i);
        point.at[mirror->inner] += round * sizes[mirror->inner];
        slab.elements[i] = tile_at(tile, &point);
    }
    return slab;
}

/* Each thread issues the store of one box. Rows change fastest from box to box, so the boxes of
 * one warp are as many apart as there are warps. */
static void store_boxes(Emitter *emitter, const TileOp *copy) {
    Builder *builder = emitter->builder;
    const TileOp *buffer = copy->operands.items[COPY_BUFFER];
    const Mirror *mirror = buffer->buffer.mirror;
    int count = count_boxes(mirror) / mirror->rounds;
    int warps = computing_warps(emitter);
    Reg first =
        mirror->by_warps
            ? int_add(builder, int_scale(builder, thread_bits(emitter, 0, LANE_BITS), warps),
                      integer_digit(builder, emitter->warp, 1, warps))
            : emitter->thread;
    for (int done = 0; done < count; done += computing_threads(emitter)) {
        Reg mine = int_offset(builder, first, done);
        Reg has_box = int_less(builder, mine, int_constant(builder, count));
        Reg box = int_min(builder, mine, int_constant(builder, count - 1));
        Reg at = int_add(builder, view_of(emitter, buffer).base,
                         int_scale(builder, box, shared_box_bytes(&mirror->boxes.layout)));
        Reg operands[3 + MAX_MAP_RANK] = {has_box, int_as(builder, at, REG_I32),
                                          result_of(emitter, buffer)->address};
        box_open(emitter, mirror, int_offset(builder, box, (int64_t)copy->move.round * count),
                 operands + 3);
        scope_close(emitter);
        EMIT_EFFECT(emitter, T_STORE_TENSOR, .operands = operands,
                    .operand_count = 3 + mirror->boxes.map.rank);
    }
}

void commit_copies_out(Emitter *emitter, const TileOp *commit) {
    for (size_t i = 0; i < commit->operands.count; i++)
        store_boxes(emitter, commit->operands.items[i]);
    EMIT_EFFECT(emitter, T_STORE_COMMIT);
}
