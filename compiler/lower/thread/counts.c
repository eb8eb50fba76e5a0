/* Keeps what a kernel counts in 32 bits from overflowing unnoticed. A count that the sizes decide
 * is checked before the launch, and one that index data decides by the kernel itself. */
#include "compiler/lower/thread/emitter.h"

const Value *tiles_at_launch(const Emitter *emitter, IndexSet indices) {
    const Sketch *sketch = emitter->sketch;
    Program *program = sketch->graph ? sketch->graph->whole->program : sketch->program;
    const Value *tiles = value_integer(program, 1), *most = value_integer(program, INT32_MAX);
    FOR_EACH_INDEX (index, indices) {
        const Index *own = &sketch->program->indices.items[index];
        const Index *whole = &program->indices.items[own->kind == INDEX_CHUNK ? own->axis : index];
        if (!is_known_at_launch(program, whole->low) || !is_known_at_launch(program, whole->high))
            return NULL;
        TiledRange range = {whole->low, whole->high, sketch->tiling.sizes[index],
                            sketch->analysis.aligned & INDEX_BIT(index)};
        tiles = value_binary(program, OP_MULTIPLY, tiles, count_tiles(program, range));
        tiles = value_binary(program, OP_MIN, tiles, most);
    }
    return tiles;
}

/* Producers deal the same work as consumers, and have time to spare. They may skip a fold. */
static bool is_left_to_producers(const Emitter *emitter, Counted what) {
    return what != COUNTED_CHUNKS && emitter->sketch->pipeline.producer_warps &&
           !emitter->producing;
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
