/* Ping-pong at the tensor cores. Each half of the warps waits at its own named barrier before it
 * multiplies, and arrives at the other half's afterwards. */
#include "compiler/emit/products/products.h"

enum { FIRST_PING_PONG_BARRIER = 2 };

static bool has_ping_pong(const Emitter *emitter) {
    return emitter->frame->ping_pong;
}

int count_named_barriers(const Emitter *emitter) {
    return FIRST_PING_PONG_BARRIER + (has_ping_pong(emitter) ? 2 : 0);
}

static Reg own_half(Emitter *emitter) {
    int warps = computing_warps(emitter);
    return int_as(emitter->builder, integer_digit(emitter->builder, emitter->warp, warps / 2, 2),
                  REG_I32);
}

static void use_barrier(Emitter *emitter, Opcode opcode, Reg half) {
    EMIT_EFFECT(emitter, opcode, .mode = FIRST_PING_PONG_BARRIER,
                .immediate = computing_threads(emitter), OPERANDS(half));
}

void ping_pong_wait(Emitter *emitter) {
    if (has_ping_pong(emitter))
        use_barrier(emitter, T_BARRIER, own_half(emitter));
}

void ping_pong_signal(Emitter *emitter) {
    if (has_ping_pong(emitter))
        use_barrier(
            emitter, T_BARRIER_ARRIVE,
            emit_binary(emitter->builder, T_XOR, own_half(emitter), emit_i32(emitter->builder, 1)));
}

static void in_half(Emitter *emitter, int half, void (*action)(Emitter *)) {
    if (!has_ping_pong(emitter))
        return;
    Reg mine = int_equal(emitter->builder, own_half(emitter), int_constant(emitter->builder, half));
    branch_open(emitter);
    action(emitter);
    branch_close(emitter, mine);
}

void ping_pong_enter(Emitter *emitter) {
    in_half(emitter, 1, ping_pong_signal);
}

/* Consumes the last signal, so that no barrier is left half full. */
void ping_pong_leave(Emitter *emitter) {
    in_half(emitter, 0, ping_pong_wait);
}

void stagger_meet(Emitter *emitter, int half, Reg condition) {
    Builder *builder = emitter->builder;
    Reg mine = int_equal(builder, own_half(emitter), int_constant(builder, half));
    Reg meets = condition ? emit_and(builder, mine, condition) : mine;
    emitter->kernel->barriers = FIRST_PING_PONG_BARRIER + 1;
    branch_open(emitter);
    EMIT_EFFECT(emitter, T_BARRIER, .mode = FIRST_PING_PONG_BARRIER,
                .immediate = computing_threads(emitter));
    branch_close(emitter, meets);
}
