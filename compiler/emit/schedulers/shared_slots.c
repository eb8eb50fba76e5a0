/* Slots in shared memory. They lie over the ring if they may and it is large enough, since nothing
 * is copied into it while they are live; and otherwise at the end of the exchanges' scratch. */
#include "compiler/emit/schedulers/schedulers.h"

Reg shared_slot(Emitter *emitter, Reg number) {
    Builder *builder = emitter->builder;
    int first = emitter->scheduler->slots_in_ring
                    ? 0
                    : emitter->tiles->shared.mailbox - scheduler_slot_bytes(emitter->scheduler);
    return int_add(builder, int_offset(builder, emitter->shared, first),
                   int_scale(builder, number, emitter->scheduler->part_bytes));
}

Reg slot_of_rank(Emitter *emitter, Reg rank) {
    Builder *builder = emitter->builder;
    Reg own = shared_slot(emitter, int_constant(builder, 0));
    Reg mapped = emit(
        builder, REG_I32,
        &(Instruction){T_MAP_SHARED, .result_count = 1,
                       OPERANDS(int_as(builder, own, REG_I32), int_as(builder, rank, REG_I32))});
    return int_assume(builder, mapped, (Facts){0, 1 << 30, VECTOR_BYTES});
}

void store_shared_part(Emitter *emitter) {
    if (emitter->scheduler->slots_in_ring)
        emit_barrier(emitter);
    store_part(emitter, T_STORE_SHARED, shared_slot(emitter, int_constant(emitter->builder, 0)));
}

/* The fence orders this thread's stores to the ring before the copies that refill it. */
void emit_cluster_barrier(Emitter *emitter) {
    Reg began = trace_now(emitter);
    if (!is_producer(emitter) && emitter->scheduler->shared_slots &&
        emitter->scheduler->slots_in_ring)
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    EMIT_EFFECT(emitter, T_CLUSTER_BARRIER);
    trace_phase(emitter, "wait for the cluster", began, (SliceFacts){0});
}
