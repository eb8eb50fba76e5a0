#include "compiler/emit/sandbox.h"

#include "compiler/emit/emitter.h"

Sandbox *sandbox_create(const KernelFrame *frame, const NestTiles *nest, const int64_t *divisors,
                        Arena *arena) {
    TileKernel *tiles = ARENA_NEW(arena, TileKernel);
    *tiles = (TileKernel){arena, .frame = *frame};
    LIST_PUSH(arena, tiles->nests, *nest);
    Emitter *emitter = emitter_create(ARENA_NEW(arena, Emitted), tiles);
    for (size_t i = 0; divisors && i < frame->program->symbols.count; i++)
        if (frame->program->symbols.items[i].is_size)
            emitter->symbols[i] = int_assume(emitter->builder, emitter->symbols[i],
                                             (Facts){INT64_MIN, INT64_MAX, divisors[i]});
    /* Forget the expressions of sizes that were cached before their divisors were known. */
    if (divisors)
        *emitter->memos = (MemoTable){0};
    return emitter;
}

Builder *sandbox_builder(const Sandbox *sandbox) {
    return sandbox->builder;
}

Reg sandbox_unknown(Sandbox *sandbox, int64_t count) {
    Builder *builder = sandbox->builder;
    if (count <= 1)
        return int_constant(builder, 0);
    Reg hidden = emit_read(builder, emit_variable(builder, emit_i32(builder, 0)));
    return int_assume(builder, hidden, (Facts){0, count - 1, 1});
}

void sandbox_enter_tiles(Sandbox *sandbox, IndexSet indices) {
    scope_open(sandbox, indices)->steps = true;
    FOR_EACH_INDEX (index, indices) {
        Span span = index_span(sandbox, index);
        bind_tile(sandbox, index, &span,
                  sandbox_unknown(sandbox, int_facts(sandbox->builder, span.count).high));
    }
}

Reg sandbox_evaluate(Sandbox *sandbox, const Value *value, IndexSet indices, const Reg *offsets) {
    point_open(sandbox, indices, offsets);
    Reg result = emit_single(sandbox, value);
    scope_close(sandbox);
    return result;
}
