#include "ir/tile/builder.h"

TileOp *tile_duplicate(TileBuilder *builder, const TileOp *model) {
    TileKernel *kernel = builder->kernel;
    kernel->latest = builder->location;
    if (kernel->op_count >= MOST_TILE_OPS && kernel->on_full)
        longjmp(*kernel->on_full, 1);
    TileOp *op = arena_copy(kernel->arena, model, 1, sizeof *model);
    size_t count = model->operands.count, fixed = (size_t)tile_op_info(op->opcode)->operands;
    op->operands.count = op->operands.capacity = count > fixed ? count : fixed;
    op->operands.items = ARENA_ARRAY(kernel->arena, TileOp *, op->operands.count);
    for (size_t i = 0; i < count; i++)
        op->operands.items[i] = model->operands.items[i];
    op->regions.items = NULL;
    op->regions.count = op->regions.capacity = 0;
    op->id = kernel->op_count++;
    op->block = builder->block;
    op->replacement = NULL;
    return op;
}

TileOp *tile_create(TileBuilder *builder, const TileOp *model) {
    TileOp *op = tile_duplicate(builder, model);
    op->role = builder->role;
    op->location = builder->location;
    op->layout = layout_restrict(&op->layout, op->indices);
    op->has_layout |= !op->indices && tile_op_info(op->opcode)->has_result;
    return op;
}

TileOp *tile_append(TileBuilder *builder, TileOp *op) {
    op->block = builder->block;
    LIST_PUSH(builder->kernel->arena, builder->block->ops, op);
    return op;
}

TileOp *tile_emit(TileBuilder *builder, const TileOp *model) {
    return tile_append(builder, tile_create(builder, model));
}

void tile_open(TileBuilder *builder, TileOp *op) {
    builder->block = ARENA_NEW(builder->kernel->arena, TileBlock);
    builder->block->owner = op;
    LIST_PUSH(builder->kernel->arena, op->regions, builder->block);
}

TileOp *tile_close(TileBuilder *builder, TileOp *op) {
    builder->block = op->block;
    return tile_append(builder, op);
}

TileOp *tile_open_if(TileBuilder *builder, TileOp *condition) {
    TileOp *branch = tile_create(builder, &(TileOp){TILE_IF, TILE_OPERANDS(condition)});
    tile_open(builder, branch);
    return branch;
}

TileOp *tile_constant(TileBuilder *builder, Type type, Number number) {
    Program *program = tile_nest(builder->kernel, builder->block)->program;
    return tile_emit(builder, &(TileOp){TILE_CONST, .type = type, .has_layout = true,
                                        .expression = value_constant(program, type, number)});
}

TileOp *tile_integer(TileBuilder *builder, int64_t integer) {
    return tile_constant(builder, TYPE_I64, (Number){.integer = integer});
}

TileOp *tile_scalar(TileBuilder *builder, Op op, TileOp *left, TileOp *right) {
    TileOp model = {TILE_MAP, TILE_OPERANDS(left, right),
                    .type = op_is_comparison(op) ? TYPE_BOOL : left->type, .has_layout = true,
                    .map.op = op};
    model.operands.count = right ? 2 : 1;
    return tile_emit(builder, &model);
}

TileOp *tile_offset(TileBuilder *builder, TileOp *integer, int64_t constant) {
    return constant ? tile_scalar(builder, OP_ADD, integer, tile_integer(builder, constant))
                    : integer;
}

TileOp *tile_convert(TileBuilder *builder, TileOp *value, const Layout *layout) {
    return tile_emit(builder,
                     &(TileOp){TILE_CONVERT, TILE_OPERANDS(value), .type = value->type,
                               .indices = value->indices, .has_layout = true, .layout = *layout});
}

TileOp *tile_variable(TileBuilder *builder, TileType type, TileOp *initial) {
    return tile_emit(builder,
                     &(TileOp){TILE_ALLOC, TILE_OPERANDS(initial), .type = type.type,
                               .indices = type.indices, .has_layout = true, .layout = type.layout});
}

TileOp *tile_read(TileBuilder *builder, TileOp *variable) {
    return tile_emit(builder, &(TileOp){TILE_READ, TILE_OPERANDS(variable), .type = variable->type,
                                        .indices = variable->indices, .has_layout = true,
                                        .layout = variable->layout});
}

TileOp *tile_write(TileBuilder *builder, TileOp *buffer, TileOp *value) {
    return tile_emit(builder, &(TileOp){TILE_WRITE, TILE_OPERANDS(buffer, value)});
}

TileOp *tile_wait(TileBuilder *builder, Event event, int ring) {
    return tile_emit(builder, &(TileOp){TILE_WAIT, .sync = {event, .ring = ring}});
}

TileOp *tile_signal(TileBuilder *builder, Event event, int ring, TileOp *condition) {
    return tile_emit(
        builder, &(TileOp){TILE_SIGNAL, TILE_OPERANDS(condition), .sync = {event, .ring = ring}});
}

void tile_rewrite(TileBuilder *builder, TileBlock *block, TileRule *rule, void *context) {
    TileBuilder outside = *builder;
    TileOpList former = block->ops;
    block->ops = (TileOpList){0};
    for (size_t i = 0; i < former.count; i++) {
        TileOp *op = former.items[i];
        for (TileOp **operand = op->operands.items;
             operand < op->operands.items + op->operands.count; operand++)
            while (*operand && (*operand)->replacement)
                *operand = (*operand)->replacement;
        *builder = (TileBuilder){outside.kernel, block, op->location, op->role};
        rule(builder, op, context);
    }
    *builder = outside;
}

void tile_rewrite_regions(TileBuilder *builder, TileOp *op, TileRule *rule, void *context) {
    for (size_t i = 0; i < op->regions.count; i++)
        tile_rewrite(builder, op->regions.items[i], rule, context);
}

void tile_walk(const TileBlock *block, TileVisit *visit, void *context) {
    for (size_t i = 0; i < block->ops.count; i++) {
        TileOp *op = block->ops.items[i];
        visit(op, context);
        for (size_t k = 0; k < op->regions.count; k++)
            tile_walk(op->regions.items[k], visit, context);
    }
}

void tile_clone_ops(TileBuilder *builder, const TileBlock *block, const bool *wanted,
                    TileOp **copies) {
    for (size_t i = 0; i < block->ops.count; i++) {
        const TileOp *op = block->ops.items[i];
        if (wanted && !wanted[op->id])
            continue;
        TileOp *copy = copies[op->id] = tile_duplicate(builder, op);
        for (size_t k = 0; k < op->operands.count; k++)
            if (op->operands.items[k] && copies[op->operands.items[k]->id])
                copy->operands.items[k] = copies[op->operands.items[k]->id];
        for (size_t k = 0; k < op->regions.count; k++) {
            tile_open(builder, copy);
            tile_clone_ops(builder, op->regions.items[k], wanted, copies);
        }
        tile_close(builder, copy);
    }
}

/* Backwards, so that all of a value's users have been seen before it. */
static void keep_used(TileBlock *block, bool *used) {
    size_t first = block->ops.count;
    for (size_t i = block->ops.count; i-- > 0;) {
        TileOp *op = block->ops.items[i];
        if (tile_is_pure(op) && !used[op->id])
            continue;
        for (size_t k = op->regions.count; k-- > 0;)
            keep_used(op->regions.items[k], used);
        for (size_t k = 0; k < op->operands.count; k++)
            if (op->operands.items[k])
                used[op->operands.items[k]->id] = true;
        block->ops.items[--first] = op;
    }
    for (size_t i = first; i < block->ops.count; i++)
        block->ops.items[i - first] = block->ops.items[i];
    block->ops.count -= first;
}

void tile_remove_dead(TileKernel *kernel) {
    keep_used(kernel->body, TILE_TABLE(kernel, bool));
}
