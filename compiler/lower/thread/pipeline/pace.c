/* Keeps CTAs with equal shares level. The memory serves some SMs better than others, and the kernel
 * ends with the slowest. So the producers add up their progress in one counter, and one that is
 * ahead of the mean keeps a piece fewer in flight, one that is behind a piece more.
 *
 * Progress is counted in pieces of stages, modulo 2^32. It bears on nothing but the timing. */
#include "compiler/lower/thread/pipeline/ring.h"

/* The counter's answer is used so many pieces later, when it has long arrived. */
enum { DELAY = 2 };

static int pieces_of(const Emitter *emitter) {
    return emitter->sketch->pipeline.rings[RING_MAIN].pieces;
}

static Reg in_pieces(Emitter *emitter, Reg chunks) {
    return emit_binary(emitter->builder, T_MULTIPLY, int_as(emitter->builder, chunks, REG_I32),
                       emit_i32(emitter->builder, pieces_of(emitter)));
}

void pace_open(Emitter *emitter, Reg counter, Reg own, Reg total, Reg sharers) {
    Builder *builder = emitter->builder;
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    if (!pipeline->rings[RING_MAIN].window || pipeline->copying_warps != 1)
        return;
    /* Each CTA has one more to count when it ends, so the last of those finds the sum complete. */
    Reg one = emit_i32(builder, 1);
    Pace *pace = emitter->pace = ARENA_NEW(emitter->arena, Pace);
    *pace = (Pace){
        counter, int_as(builder, sharers, REG_I32),
        emit_binary(builder, T_ADD, in_pieces(emitter, total),
                    int_as(builder, emitter->cta_count, REG_I32)),
        .left = emit_variable(builder, emit_binary(builder, T_ADD, in_pieces(emitter, own), one))};
    for (int piece = 0; piece < pieces_of(emitter); piece++) {
        pace->counted[piece] = emit_variable(builder, emit_i32(builder, 0));
        pace->level[piece] =
            emit_variable(builder, emit_binary(builder, T_SHIFT_RIGHT, pace->sharers, one));
    }
}

/* Counts down to `left`, and returns what the counter held. `lacking` is the total less this step.
 */
static Reg count_progress(Emitter *emitter, Reg left, Reg *lacking) {
    Builder *builder = emitter->builder;
    const Pace *pace = emitter->pace;
    Reg step = emit_binary(builder, T_SUBTRACT, emit_read(builder, pace->left), left);
    emit_write(builder, pace->left, left);
    *lacking = emit_binary(builder, T_SUBTRACT, pace->total, step);
    return emit(builder, REG_I32,
                &(Instruction){
                    T_ATOMIC, .mode = ATOMIC_ADD, .result_count = 1,
                    OPERANDS(thread_leads(emitter), leader_address(emitter, pace->counter), step)});
}

Lead pace_step(Emitter *emitter, int piece) {
    Builder *builder = emitter->builder;
    const Pace *pace = emitter->pace;
    int earlier = (piece + DELAY * pieces_of(emitter) - DELAY) % pieces_of(emitter);
    Reg lead = emit_binary(builder, T_SUBTRACT, emit_read(builder, pace->level[earlier]),
                           emit_read(builder, pace->counted[earlier]));
    lead = shuffle(emitter, TYPE_I32, lead, SHUFFLE_INDEX, int_constant(builder, 0));

    Reg lacking, left = emit_binary(builder, T_SUBTRACT,
                                    in_pieces(emitter, int_subtract(builder, pace->chunks_left,
                                                                    emitter->scope->round)),
                                    emit_i32(builder, piece));
    emit_write(builder, pace->counted[piece], count_progress(emitter, left, &lacking));
    emit_write(builder, pace->level[piece],
               emit_binary(builder, T_SUBTRACT, lacking,
                           emit_binary(builder, T_MULTIPLY, left, pace->sharers)));
    /* A CTA that has just counted a piece is half a piece ahead of the mean. */
    return (Lead){emit_binary(builder, T_LESS, pace->sharers, lead),
                  emit_binary(builder, T_LESS, lead, emit_i32(builder, 0))};
}

void pace_close(Emitter *emitter) {
    Builder *builder = emitter->builder;
    if (!emitter->pace)
        return;
    Reg lacking, zero = emit_i32(builder, 0), counted = count_progress(emitter, zero, &lacking);
    Reg is_last =
        emit_and(builder, thread_leads(emitter), emit_binary(builder, T_EQUAL, counted, lacking));
    EMIT_EFFECT(emitter, T_STORE_GLOBAL, .immediate = 4,
                OPERANDS(is_last, int_as(builder, emitter->pace->counter, REG_I64), zero));
    emitter->pace = NULL;
}
