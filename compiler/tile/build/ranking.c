/* Sorts and histograms, each with the loop over the axis that it takes. */
#include "compiler/tile/build/build.h"

/* The row of the tile in hand, together with the `earlier` one unless that is NULL. */
static TileOp *row_of_tile(Build *build, const Value *value, TileOp *earlier) {
    const ValueSchedule *schedule = schedule_of(build, value);
    bool sorts = value->op == OP_SORT;
    for (int i = 0; i < value->operand_count; i++)
        build_staged_loads(build, value->operands[i]);
    TileOp *first = build_value(build, value->operands[0]);
    TileOp *second = sorts ? earlier : build_value(build, value->operands[HISTOGRAM_WEIGHTS]);
    TileOp *row = tile_emit(
        &build->builder,
        &(TileOp){sorts ? TILE_SORT : TILE_HISTOGRAM, TILE_OPERANDS(first, second, NULL),
                  .type = value->type, .indices = value->free, .has_layout = true,
                  .layout = schedule->layout, .axes = value->bound,
                  .masked = value->bound & ~row_axis(value), .reduce.input = schedule->input});
    if (sorts || !earlier)
        return row;
    return tile_emit(&build->builder,
                     &(TileOp){TILE_MAP, TILE_OPERANDS(earlier, row), .type = value->type,
                               .indices = value->free, .map.op = OP_ADD});
}

TileOp *build_row(Build *build, const Value *value) {
    if (!(value->bound & build->nest->tiles.looped))
        return row_of_tile(build, value, NULL);
    TileBuilder *builder = &build->builder;
    Number nothing = {.integer = value->op == OP_SORT ? type_least(value->type) : 0};
    TileOp *row = tile_variable(
        builder, (TileType){value->type, value->free, schedule_of(build, value)->layout},
        tile_constant(builder, value->type, nothing));
    int loops = loops_open(build, value->bound, NULL, false);
    tile_write(builder, row, row_of_tile(build, value, tile_read(builder, row)));
    loops_close(build, loops);
    return tile_read(builder, row);
}
