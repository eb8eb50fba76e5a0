/* Slots in shared memory. They lie over the ring if they may and it is large enough, since nothing
 * is copied into it while they are live; and otherwise at the end of the exchanges' scratch. */
#include "compiler/lower/thread/work/items.h"

static int bytes_of_slots(const Sketch *sketch) {
    const Work *work = &sketch->work;
    int count = work->fetches_parts ? (int)work->rules.last_inputs : work->shared_slots;
    return count ? count * part_bytes(sketch) : 0;
}

static bool slots_in_ring(const Sketch *sketch) {
    return sketch->work.slots_in_ring && bytes_of_slots(sketch) <= chunk_ring_bytes(sketch);
}

void reserve_shared_slots(Emitter *emitter) {
    if (bytes_of_slots(emitter->sketch) && !slots_in_ring(emitter->sketch))
        emitter->scratch_bytes += bytes_of_slots(emitter->sketch);
}

Reg shared_slot(Emitter *emitter, Reg number) {
    const Sketch *sketch = emitter->sketch;
    Builder *builder = emitter->builder;
    int first = slots_in_ring(sketch)
                    ? 0
                    : greatest(sketch->pipeline.mailbox_at - bytes_of_slots(sketch), 0);
    return int_add(builder, int_offset(builder, emitter->shared, first),
                   int_scale(builder, number, part_bytes(sketch)));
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
    if (slots_in_ring(emitter->sketch))
        emit_barrier(emitter);
    store_part(emitter, T_STORE_SHARED, shared_slot(emitter, int_constant(emitter->builder, 0)));
}

/* The fence orders this thread's stores to the ring before the copies that refill it. */
void emit_cluster_barrier(Emitter *emitter) {
    Reg began = trace_now(emitter);
    if (!emitter->producing && emitter->sketch->work.shared_slots && slots_in_ring(emitter->sketch))
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    EMIT_EFFECT(emitter, T_CLUSTER_BARRIER);
    trace_phase(emitter, "wait for the cluster", began, (SliceFacts){0});
}
