/* A value that is read at shifted subscripts is computed once for the tile in hand and its halo,
 * and goes through shared memory. */
#include "compiler/tile/build/build.h"

static const HaloSchedule *halo_of(const Build *build, const Value *read) {
    return build->mapping->values[read->id].halo;
}

static void open_halo_tiles(Build *build, const Value *read) {
    Program *program = build->program;
    const Value *const *position = read->operands + 1;
    FOR_EACH_INDEX (axis, read->bound) {
        const Value *margin = value_integer(program, halo_of(build, read)->margins[axis]);
        TileOp at = {TILE_AT, .axes = INDEX_BIT(axis),
                     .expression = value_binary(program, OP_SUBTRACT, *position++, margin)};
        region_open(build, tile_create(&build->builder, &at), at.axes);
    }
}

static TileOp *fill_buffer(Build *build, const Value *read) {
    const Staging *staging = halo_of(build, read)->staging;
    const Value *source = read->operands[0];
    TileOp *buffer =
        tile_emit(&build->builder, &(TileOp){TILE_ALLOC, .type = source->type,
                                             .indices = source->free, .has_layout = true,
                                             .buffer = {BUFFER_SCRATCH, .layout = &staging->written,
                                                        .bytes = staging->written.bytes}});
    open_halo_tiles(build, read);
    tile_emit(&build->builder,
              &(TileOp){TILE_WRITE, TILE_OPERANDS(buffer, build_value(build, source)),
                        .type = source->type, .indices = source->free, .has_layout = true,
                        .layout = staging->threads});
    loops_close(build, __builtin_popcountll(read->bound));
    return buffer;
}

TileOp *build_halo(Build *build, const Value *read) {
    TileOp *buffer = fill_buffer(build, read);
    const ValueList *reads = &traits_of(build, read)->halo->reads;
    for (size_t i = 0; i < reads->count; i++) {
        const Value *value = reads->items[i];
        const HaloSchedule *halo = halo_of(build, value);
        TileOp *view = tile_emit(&build->builder,
                                 &(TileOp){TILE_VIEW, TILE_OPERANDS(buffer), .type = value->type,
                                           .indices = value->free, .has_layout = true,
                                           .view = {&halo->read, .offset = halo->offset}});
        remember(
            build, value,
            tile_emit(&build->builder, &(TileOp){TILE_READ, TILE_OPERANDS(view),
                                                 .type = value->type, .indices = value->free}));
    }
    return recall(build, read);
}
