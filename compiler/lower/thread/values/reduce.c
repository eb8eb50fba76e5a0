/* Reductions: within a thread's registers, then across lanes, then across warps. All the threads
 * that hold a result combine the same operands in the same order, so they agree on its bits. */
#include "compiler/lower/thread/emitter.h"

enum { LANE_MASK = WARP_SIZE - 1 };

static Reg combine(Emitter *emitter, const Value *value, Reg left, Reg right) {
    return scalar_apply(emitter->builder, reduction_operation(value->op), value->type, value->type,
                        (Reg[]){left, right});
}

static Reg choose(Emitter *emitter, const Value *value, Reg condition, Reg if_true, Reg if_false) {
    return scalar_apply(emitter->builder, OP_SELECT, value->type, value->type,
                        (Reg[]){condition, if_true, if_false});
}

static Reg identity(Emitter *emitter, const Value *value) {
    return scalar_constant(emitter->builder, value->type, reduction_identity(value));
}

/* Folds this thread's elements of the tile in hand into `partial`. */
static void reduce_registers(Emitter *emitter, const Value *value, const Layout *layout,
                             Tile *partial) {
    const Value *operand = value->operands[0];
    IndexSet indices = value->free | value->bound;
    bool fused = value->op == OP_SUM && operand->op == OP_MULTIPLY && value->type == TYPE_F32 &&
                 emitter->sketch->analysis.traits[operand->id].uses == 1;
    if (emitter->tiling->blocked)
        stage_factors(emitter, value, layout);
    Tile terms = emit_spread(emitter, fused ? operand->operands[0] : operand, layout, indices);
    Tile factors = fused ? emit_spread(emitter, operand->operands[1], layout, indices) : terms;
    Tile mask = emit_mask(emitter, value->bound, layout);
    for (int i = 0; i < terms.fragment.count; i++) {
        Point point = fragment_point(&terms.fragment, i);
        Reg *sum = &partial->elements[fragment_register(&partial->fragment, &point)];
        Reg more = fused ? emit_fma(emitter->builder, terms.elements[i], factors.elements[i], *sum)
                         : combine(emitter, value, *sum, terms.elements[i]);
        *sum = choose(emitter, value, tile_at(&mask, &point), more, *sum);
    }
}

Tile reduce_within_threads(Emitter *emitter, const Value *value, const Tile *start) {
    Carried partial = carried_create(emitter, value->type, start);
    Nest nest = nest_open(emitter, value->bound);
    Tile tile = carried_read(emitter, &partial);
    reduce_registers(emitter, value, &emitter->tiling->inputs[value->id], &tile);
    carried_write(emitter, &partial, &tile);
    nest_close(emitter, &nest);
    return carried_read(emitter, &partial);
}

void keep_in_first_thread(Emitter *emitter, const Value *value, Tile *tile) {
    Builder *builder = emitter->builder;
    unsigned threads = layout_thread_mask(&emitter->tiling->inputs[value->id], value->bound);
    Reg place = int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, threads));
    for (int i = 0; i < tile->fragment.count; i++)
        tile->elements[i] =
            choose(emitter, value, int_equal(builder, place, int_constant(builder, 0)),
                   tile->elements[i], identity(emitter, value));
}

Tile reduce_across_threads(Emitter *emitter, const Value *value, Tile tile) {
    const Layout *layout = &emitter->tiling->inputs[value->id];
    unsigned threads = layout_thread_mask(layout, value->bound);
    for (int bit = 0; bit < LANE_BITS; bit++)
        for (int i = 0; i < tile.fragment.count && (threads >> bit & 1); i++)
            tile.elements[i] = combine(emitter, value, tile.elements[i],
                                       shuffle(emitter, value->type, tile.elements[i], SHUFFLE_XOR,
                                               int_constant(emitter->builder, 1 << bit)));
    unsigned warps = threads & ~(unsigned)LANE_MASK;
    if (!warps)
        return tile;
    Reg **parts =
        gather_across_warps(emitter, tile.elements, tile.fragment.count, value->type, warps);
    for (int count = 1 << __builtin_popcount(warps); count > 1; count /= 2)
        for (int k = 0; k < count / 2; k++)
            for (int i = 0; i < tile.fragment.count; i++)
                parts[k][i] = combine(emitter, value, parts[k][i], parts[k + count / 2][i]);
    return (Tile){tile.fragment, parts[0]};
}

Tile emit_reduction(Emitter *emitter, const Value *value) {
    if (emitter->sketch->short_rows)
        return reduce_short_rows(emitter, value);
    Tile start = tile_filled(emitter, &emitter->tiling->inputs[value->id], value->free,
                             identity(emitter, value));
    return reduce_across_threads(emitter, value, reduce_within_threads(emitter, value, &start));
}
