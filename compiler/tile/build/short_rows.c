/* A tile of short ragged rows, in which each thread owns one task. Within the `rows`, a thread has
 * a few elements of one row and exchanges none. */
#include "compiler/tile/build/build.h"

static Layout layout_of_owners(const Build *build) {
    Layout owners = {0};
    int task = innermost(bounds_indices(build->program, build->nest->short_rows));
    for (int bit = 0; 1 << bit < role_threads(&build->builder.kernel->frame, 0); bit++)
        owners.bits[bit] = (Digit){task, 1 << bit};
    return owners;
}

/* The reductions that the work on a row uses are captured from the row's owner. */
static TileOp *rows_open(Build *build, const ValueList *roots) {
    IndexSet axes = build->nest->short_rows;
    ValueList parts = values_under(build->program, roots->items, roots->count), captured = {0};
    TileOpList operands = {0};
    LIST_PUSH(build->arena, operands, NULL);
    for (size_t i = 0; i < parts.count; i++) {
        if (parts.items[i]->bound) {
            LIST_PUSH(build->arena, captured, parts.items[i]);
            LIST_PUSH(build->arena, operands, build_value(build, parts.items[i]));
        }
    }
    TileOp *rows = tile_create(&build->builder,
                               &(TileOp){TILE_ROWS, .operands = operands, .axes = axes,
                                         .reduce = {OP_SUM, .input = layout_of_owners(build)}});
    region_open(build, rows, axes | bounds_indices(build->program, axes));
    build->in_rows = true;
    for (size_t i = 0; i < captured.count; i++) {
        const Value *value = captured.items[i];
        remember(build, value,
                 build_argument(build, ARGUMENT_CAPTURED, (int)i,
                                (TileType){value->type, .indices = value->free}));
    }
    return rows;
}

static void rows_close(Build *build) {
    build->in_rows = false;
    region_close(build);
}

TileOp *reduce_short_rows(Build *build, const Value *value) {
    TileOp *rows = rows_open(build, &(ValueList){(const Value **)value->operands, 1, 1});
    TileOp *partial =
        build_argument(build, ARGUMENT_PARTIAL, 0, (TileType){value->type, .indices = value->free});
    tile_emit(&build->builder,
              &(TileOp){TILE_YIELD, TILE_OPERANDS(reduce_within_threads(build, value, partial))});
    rows_close(build);
    rows->reduce.op = value->op;
    rows->type = value->type;
    rows->indices = value->free;
    rows->layout = layout_restrict(&rows->reduce.input, value->free);
    return rows;
}

void store_short_rows(Build *build, const StatementList *statements) {
    ValueList roots = {0};
    for (size_t i = 0; i < statements->count; i++)
        statement_roots(build->program, statements->items[i], &roots);
    rows_open(build, &roots);
    build_writers(build, statements, 0);
    rows_close(build);
}
