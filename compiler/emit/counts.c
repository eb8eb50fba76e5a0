/* Keeps what a kernel counts in 32 bits from overflowing unnoticed. A count that the sizes decide
 * is checked before the launch, and one that index data decides by the kernel itself. */
#include "compiler/emit/emitter.h"

TiledRange tiled_range(const Emitter *emitter, int index) {
    const Index *range = &emitter->program->indices.items[index];
    return (TiledRange){range->low, range->high, emitter->nest->sizes[index],
                        emitter->nest->aligned & INDEX_BIT(index)};
}

/* Copies into `program` another nest's expression of sizes and scalars. */
static const Value *import(Program *program, const Value *value) {
    const Value *operands[3];
    Value model = *value;
    for (int i = 0; i < value->operand_count; i++)
        operands[i] = import(program, value->operands[i]);
    model.operands = operands;
    return value_build(program, &model);
}

const Value *count_tiles(const Emitter *emitter, int index) {
    Program *program = emitter->nests->program;
    TiledRange range = tiled_range(emitter, index);
    if (program != emitter->program) {
        range.low = import(program, range.low);
        range.high = import(program, range.high);
    }
    const Value *size = value_integer(program, range.size);
    const Value *length = value_binary(program, OP_SUBTRACT, range.high, range.low);
    if (range.aligned)
        length = value_binary(program, OP_ADD, length,
                              value_binary(program, OP_MODULO, range.low, size));
    length = value_binary(program, OP_ADD, length, value_integer(program, range.size - 1));
    return value_binary(program, OP_MAX, value_binary(program, OP_FLOOR_DIVIDE, length, size),
                        value_integer(program, 0));
}

const Value *tiles_at_launch(const Emitter *emitter, IndexSet indices) {
    Program *program = emitter->nests->program;
    const Value *tiles = value_integer(program, 1), *most = value_integer(program, INT32_MAX);
    FOR_EACH_INDEX (index, indices) {
        const Index *range = &emitter->program->indices.items[index];
        if (!is_known_at_launch(emitter->program, range->low) ||
            !is_known_at_launch(emitter->program, range->high))
            return NULL;
        tiles = value_binary(program, OP_MULTIPLY, tiles, count_tiles(emitter, index));
        tiles = value_binary(program, OP_MIN, tiles, most);
    }
    return tiles;
}

/* Producers go through the same items as the computing warps and have time to spare, so they make
 * the checks. Chunks are the exception, since producers may skip a fold. */
static bool is_left_to_producers(const Emitter *emitter, Counted what) {
    return what != COUNTED_CHUNKS && has_producers(emitter) && !is_producer(emitter);
}

void limit_count(Emitter *emitter, Counted what, Reg count, const Value *at_launch) {
    Builder *builder = emitter->builder;
    Kernel *kernel = emitter->kernel;
    if (int_facts(builder, count).high <= MOST_COUNTED)
        return;
    if (!at_launch) {
        if (!is_left_to_producers(emitter, what))
            EMIT_EFFECT(emitter, T_TRAP, .mode = (int)what,
                        OPERANDS(int_less(builder, int_constant(builder, MOST_COUNTED), count)));
        return;
    }
    for (size_t i = 0; i < kernel->counts.count; i++)
        if (kernel->counts.items[i].value == at_launch)
            return;
    LIST_PUSH(emitter->arena, kernel->counts, (Count){what, at_launch});
}
