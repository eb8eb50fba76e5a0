/* Throttles the CTAs that run ahead. Memory serves some SMs better than others, and the kernel ends
 * with the slowest. So the producers add up their progress in one counter. One that is ahead of the
 * mean keeps one sub-buffer fewer in flight, and one that is behind keeps one more.
 *
 * Progress is counted in sub-buffers, modulo 2^32. It affects only the timing, never a result. */
#include "compiler/emit/memory/rings.h"

/* The counter's answer is used so many sub-buffers later, when it has long arrived. */
enum { DELAY = 2 };

static int sub_buffers_of(const Emitter *emitter) {
    return emitter->frame->rings.items->sub_buffers;
}

static Reg in_sub_buffers(Emitter *emitter, Reg chunks) {
    return emit_binary(emitter->builder, T_MULTIPLY, int_as(emitter->builder, chunks, REG_I32),
                       emit_i32(emitter->builder, sub_buffers_of(emitter)));
}

void throttle_open(Emitter *emitter, Reg counter, Reg own, Reg total, Reg sharers) {
    Builder *builder = emitter->builder;
    /* Each CTA counts one more when it ends, so the last CTA sees the total and resets it. */
    Reg one = emit_i32(builder, 1);
    Throttle *throttle = emitter->throttle = ARENA_NEW(emitter->arena, Throttle);
    *throttle =
        (Throttle){counter, int_as(builder, sharers, REG_I32),
                   emit_binary(builder, T_ADD, in_sub_buffers(emitter, total),
                               int_as(builder, emitter->cta_count, REG_I32)),
                   .left = emit_variable(
                       builder, emit_binary(builder, T_ADD, in_sub_buffers(emitter, own), one))};
    for (int sub_buffer = 0; sub_buffer < sub_buffers_of(emitter); sub_buffer++) {
        throttle->counted[sub_buffer] = emit_variable(builder, emit_i32(builder, 0));
        throttle->level[sub_buffer] =
            emit_variable(builder, emit_binary(builder, T_SHIFT_RIGHT, throttle->sharers, one));
    }
}

/* Counts down to `left`, and returns what the counter held. `lacking` is the total less this step.
 */
static Reg count_progress(Emitter *emitter, Reg left, Reg *lacking) {
    Builder *builder = emitter->builder;
    const Throttle *throttle = emitter->throttle;
    Reg step = emit_binary(builder, T_SUBTRACT, emit_read(builder, throttle->left), left);
    emit_write(builder, throttle->left, left);
    *lacking = emit_binary(builder, T_SUBTRACT, throttle->total, step);
    return emit(builder, REG_I32,
                &(Instruction){T_ATOMIC, .mode = ATOMIC_ADD, .result_count = 1,
                               OPERANDS(thread_leads(emitter),
                                        leader_address(emitter, throttle->counter), step)});
}

static Reg round_in_hand(const Emitter *emitter) {
    const Scope *loop = emitter->scope;
    while (!loop->round)
        loop = loop->parent;
    return loop->round;
}

Lead throttle_step(Emitter *emitter, int sub_buffer) {
    Builder *builder = emitter->builder;
    const Throttle *throttle = emitter->throttle;
    int earlier = (sub_buffer + DELAY * sub_buffers_of(emitter) - DELAY) % sub_buffers_of(emitter);
    Reg lead = emit_binary(builder, T_SUBTRACT, emit_read(builder, throttle->level[earlier]),
                           emit_read(builder, throttle->counted[earlier]));
    lead = shuffle(emitter, TYPE_I32, lead, SHUFFLE_INDEX, int_constant(builder, 0));

    Reg lacking,
        left = emit_binary(builder, T_SUBTRACT,
                           in_sub_buffers(emitter, int_subtract(builder, throttle->chunks_left,
                                                                round_in_hand(emitter))),
                           emit_i32(builder, sub_buffer));
    emit_write(builder, throttle->counted[sub_buffer], count_progress(emitter, left, &lacking));
    emit_write(builder, throttle->level[sub_buffer],
               emit_binary(builder, T_SUBTRACT, lacking,
                           emit_binary(builder, T_MULTIPLY, left, throttle->sharers)));
    /* A CTA that has just counted a sub-buffer is half a sub-buffer ahead of the mean. */
    return (Lead){emit_binary(builder, T_LESS, throttle->sharers, lead),
                  emit_binary(builder, T_LESS, lead, emit_i32(builder, 0))};
}

void throttle_close(Emitter *emitter) {
    Builder *builder = emitter->builder;
    if (!emitter->throttle)
        return;
    Reg lacking, zero = emit_i32(builder, 0), counted = count_progress(emitter, zero, &lacking);
    Reg is_last =
        emit_and(builder, thread_leads(emitter), emit_binary(builder, T_EQUAL, counted, lacking));
    EMIT_EFFECT(emitter, T_STORE_GLOBAL, .immediate = 4,
                OPERANDS(is_last, int_as(builder, emitter->throttle->counter, REG_I64), zero));
    emitter->throttle = NULL;
}
