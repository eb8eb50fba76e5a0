/* Tickets, from an atomic work counter. One thread draws each and hands it to the others: through a
 * ring of its own if there are producers, so that those can still run ahead of the consumers. */
#include "compiler/emit/memory/rings.h"
#include "compiler/emit/schedulers/schedulers.h"

static Reg move_word(Emitter *emitter, Opcode opcode, Reg condition, Reg address, Reg word) {
    Transfers transfers = transfers_create(emitter, opcode, TYPE_I32, 1);
    transfers.addresses[0] = address;
    transfers.conditions[0] = condition;
    emit_transfers(emitter, &transfers, &word);
    return word;
}

static Reg draws(Emitter *emitter) {
    bool my_role = emitter->role == has_producers(emitter);
    Builder *builder = emitter->builder;
    Reg rank = integer_digit(builder, emitter->cta, 1, ctas_in_step(emitter->scheduler));
    return my_role ? emit_and(builder, thread_leads(emitter),
                              int_equal(builder, rank, int_constant(builder, 0)))
                   : emit_bool(builder, false);
}

static Reg in_cta(Emitter *emitter, Reg address, int rank) {
    Builder *builder = emitter->builder;
    return emit(
        builder, REG_I32,
        &(Instruction){T_MAP_SHARED, .result_count = 1,
                       OPERANDS(int_as(builder, address, REG_I32), emit_i32(builder, rank))});
}

/* The first CTA of a pair draws for both, and each waits for the ticket's bytes. */
static void fill_ticket_ring(Emitter *emitter, int ring, Reg ticket) {
    Reg stage = ring_claim(emitter, ring), full;
    if (!emitter->scheduler->paired) {
        move_word(emitter, T_STORE_SHARED, draws(emitter), stage, ticket);
        ring_publish(emitter, ring, 0, 0);
        return;
    }
    ring_stage_at(emitter, ring, emitter->filling[ring].in_hand, 0, &full);
    for (int rank = 0; rank < 2; rank++)
        EMIT_EFFECT(emitter, T_SEND_CLUSTER, .immediate = sizeof(int32_t),
                    OPERANDS(draws(emitter), in_cta(emitter, stage, rank),
                             in_cta(emitter, full, rank),
                             int_as(emitter->builder, ticket, REG_I32)));
    ring_publish(emitter, ring, 0, sizeof(int32_t));
}

Reg draw_ticket(Emitter *emitter) {
    Builder *builder = emitter->builder;
    int ring = tile_ticket_ring(emitter->frame);
    Reg yes = emit_bool(builder, true);
    Reg ticket = emit_atomic(emitter, draws(emitter), ATOMIC_ADD, false, emitter->counters,
                             int_constant(builder, 1));
    if (ring >= 0) {
        if (emitter->role == 1)
            fill_ticket_ring(emitter, ring, ticket);
        ring_await_full(emitter, ring);
        ticket = move_word(emitter, T_LOAD_SHARED, yes, ring_stage(emitter, ring, 0), 0);
        ring_free(emitter, ring);
    } else {
        Reg mailbox = int_offset(builder, emitter->shared, emitter->tiles->shared.mailbox);
        emit_barrier(emitter);
        move_word(emitter, T_STORE_SHARED, draws(emitter), mailbox, ticket);
        emit_barrier(emitter);
        ticket = move_word(emitter, T_LOAD_SHARED, yes, mailbox, 0);
    }
    /* The shuffle tells ptxas that the lanes agree. */
    ticket = shuffle(emitter, TYPE_I32, ticket, SHUFFLE_INDEX, int_constant(builder, 0));
    return int_assume(builder, ticket, (Facts){0, INT32_MAX, 1});
}

Reg return_tickets(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg last = int_offset(builder, emitter->cta_count, -1);
    Reg done = emit_atomic(emitter, thread_leads(emitter), ATOMIC_INCREMENT, true,
                           int_offset(builder, emitter->counters, 4), last);
    Reg resets = emit_and(builder, thread_leads(emitter), int_equal(builder, done, last));
    move_word(emitter, T_STORE_GLOBAL, resets, emitter->counters, int_constant(builder, 0));
    return resets;
}
