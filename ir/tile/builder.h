/* Builds and rewrites Tile IR at a cursor. */
#ifndef DFC_IR_TILE_BUILDER_H
#define DFC_IR_TILE_BUILDER_H

#include "ir/tile/tile.h"

typedef struct {
    TileKernel *kernel;
    TileBlock *block; /* operations go to its end */
    Location location;
    int role;
} TileBuilder;

/* For a model's operands: `&(TileOp){TILE_READ, TILE_OPERANDS(buffer, NULL)}`. */
#define TILE_OPERANDS(...)                                                                         \
    .operands = {(TileOp *[]){__VA_ARGS__}, sizeof((TileOp *[]){__VA_ARGS__}) / sizeof(TileOp *), 0}

/* A copy of `model` without its regions, which belongs to the cursor's block but is not yet in it.
 * The first takes the cursor's role and location; the second keeps the model's. */
TileOp *tile_create(TileBuilder *builder, const TileOp *model);
TileOp *tile_duplicate(TileBuilder *builder, const TileOp *model);
TileOp *tile_append(TileBuilder *builder, TileOp *op);
/* tile_create, then tile_append. */
TileOp *tile_emit(TileBuilder *builder, const TileOp *model);

/* Gives `op` one more region, and moves the cursor into it. An operation joins its block only when
 * it is closed, so what goes to that block meanwhile comes ahead of it. */
void tile_open(TileBuilder *builder, TileOp *op);
TileOp *tile_close(TileBuilder *builder, TileOp *op);
/* tile_create and tile_open for an `if`. */
TileOp *tile_open_if(TileBuilder *builder, TileOp *condition);

/* Single integers and bools. */
TileOp *tile_constant(TileBuilder *builder, Type type, Number number);
TileOp *tile_integer(TileBuilder *builder, int64_t integer);
TileOp *tile_scalar(TileBuilder *builder, Op op, TileOp *left, TileOp *right);
TileOp *tile_offset(TileBuilder *builder, TileOp *integer, int64_t constant);

TileOp *tile_convert(TileBuilder *builder, TileOp *value, const Layout *layout);
/* A buffer in registers. `initial` may be NULL for zeros. */
TileOp *tile_variable(TileBuilder *builder, TileType type, TileOp *initial);
TileOp *tile_read(TileBuilder *builder, TileOp *variable);
TileOp *tile_write(TileBuilder *builder, TileOp *buffer, TileOp *value);
TileOp *tile_wait(TileBuilder *builder, Event event, int ring);
TileOp *tile_signal(TileBuilder *builder, Event event, int ring, TileOp *condition);

static inline TileType tile_type(const TileOp *op) {
    return (TileType){op->type, op->indices, op->layout};
}

/* Empties the block, and has `rule` fill it again: for each former operation it appends what should
 * stand there. Operands that have a `replacement` have been replaced by then. The rule decides
 * whether, and when, to go into an operation's regions. */
typedef void TileRule(TileBuilder *builder, TileOp *op, void *context);
void tile_rewrite(TileBuilder *builder, TileBlock *block, TileRule *rule, void *context);
void tile_rewrite_regions(TileBuilder *builder, TileOp *op, TileRule *rule, void *context);

/* Calls `visit` for every operation in program order, an owner before what it holds. */
typedef void TileVisit(TileOp *op, void *context);
void tile_walk(const TileBlock *block, TileVisit *visit, void *context);

/* Appends copies of the block's operations: of all, or of those that are `wanted`, by id. `copies`,
 * by id too, says what stands for each operand that has been copied, and gains these. */
void tile_clone_ops(TileBuilder *builder, const TileBlock *block, const bool *wanted,
                    TileOp **copies);

/* Room for one `type` for each operation that has been made so far, by id. */
#define TILE_TABLE(kernel, type) ARENA_ARRAY((kernel)->arena, type, (size_t)(kernel)->op_count)

/* Removes the pure operations that nothing uses. */
void tile_remove_dead(TileKernel *kernel);

#endif
