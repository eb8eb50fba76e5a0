/* Parts that are polled: their slots lie among the counters, so they are zero until a part is
 * stored, and no word of a part is zero. A merge loads them until it sees none that is, and then
 * clears them. That takes no fence, and no counter between the last store and the first load. */
#include "compiler/emit/schedulers/parts.h"

/* Each is negated, which costs the merge nothing. So -0 would become a word of zeros, and is sent
 * as 0 is. */
void encode_polled(Emitter *emitter, Tile *tile) {
    Builder *builder = emitter->builder;
    Reg sign = emit_i32(builder, INT32_MIN);
    for (int k = 0; k < tile->fragment.count; k++) {
        Reg word = emit_unary(builder, T_BITCAST, REG_I32, tile->elements[k]);
        word = emit_select(builder, emit_binary(builder, T_EQUAL, word, sign), sign,
                           emit_binary(builder, T_XOR, word, sign));
        tile->elements[k] = emit_unary(builder, T_BITCAST, REG_F32, word);
    }
}

/* Copies a tile that was loaded to variables, and returns whether a word of it was still zero. */
static Reg keep_words(Emitter *emitter, const Carried *kept, const Tile *tile) {
    Builder *builder = emitter->builder;
    Reg any = emit_bool(builder, false);
    carried_write(emitter, kept, tile);
    for (int k = 0; k < tile->fragment.count; k++) {
        Reg word = emit_unary(builder, T_BITCAST, REG_I32, tile->elements[k]);
        any = emit_or(builder, any, emit_binary(builder, T_EQUAL, word, emit_i32(builder, 0)));
    }
    return any;
}

static Tile decode(Emitter *emitter, const Carried *kept) {
    Tile tile = carried_read(emitter, kept);
    for (int k = 0; k < tile.fragment.count; k++)
        tile.elements[k] = emit_unary(emitter->builder, T_NEGATE, REG_F32, tile.elements[k]);
    return tile;
}

void poll_batch(Emitter *emitter, const TileOp *merge, const Parts *parts, const Reg *corner,
                PartBatch *batch) {
    Builder *builder = emitter->builder;
    Carried *kept[COUNT_OF(batch->loaded)];
    for (int k = 0; k < batch->count; k++)
        kept[k] = zeroed_states(emitter, merge);
    block_open(builder);
    scope_open(emitter, 0);
    /* A place that has no part takes the last, which is quicker than a test of each load. */
    Reg last = int_offset(builder, parts->count, -1), lacks = emit_bool(builder, false);
    for (int k = 0; k < batch->count; k++)
        batch->loaded[k] = load_part(emitter, merge, parts,
                                     int_min(builder, int_offset(builder, batch->first, k), last),
                                     corner, emit_bool(builder, true));
    for (int k = 0; k < batch->count; k++)
        for (int i = 0; i < count_states(merge); i++)
            lacks = emit_or(builder, lacks, keep_words(emitter, &kept[k][i], &batch->loaded[k][i]));
    Reg lanes =
        emit(builder, REG_I32, &(Instruction){T_BALLOT, .result_count = 1, OPERANDS(lacks)});
    emit_break_if(builder, emit_binary(builder, T_EQUAL, lanes, emit_i32(builder, 0)));
    scope_close(emitter);
    emit_loop(builder, block_close(builder));
    for (int k = 0; k < batch->count; k++)
        for (int i = 0; i < count_states(merge); i++)
            batch->loaded[k][i] = decode(emitter, &kept[k][i]);
}

/* Several warps may poll the same word. Each group of lanes clears some of the parts. */
void clear_polled_slice(Emitter *emitter, const TileOp *merge, const Parts *parts,
                        const Reg *corner) {
    Builder *builder = emitter->builder;
    const TileType *states = merge->merge->states.items;
    int bits = merge->merge->group_bits;
    emit_barrier(emitter);
    Loop loop = loop_open(emitter, thread_bits(emitter, LANE_BITS - bits, bits), parts->count,
                          int_constant(builder, 1 << bits), 0);
    Reg slot = parts->slot(emitter, parts, loop.counter);
    for (int i = 0; i < count_states(merge); i++) {
        Tile zeros =
            tile_filled(emitter, &states[i].layout, states[i].indices, emit_f32(builder, 0));
        move_state(emitter, T_STORE_GLOBAL, states, i, slot, corner, emit_bool(builder, true),
                   &zeros);
    }
    loop_close(emitter, &loop);
}
