/* Reductions across the CTAs of a cluster. Each CTA sends its results to all, itself included, and
 * waits at an mbarrier that counts the bytes which reach it. Producer warps take no part, so they
 * keep loading for the next item.
 *
 * Exchanges alternate between two inboxes, each with its barrier. A CTA sends to an inbox again
 * only after it has received the exchange in between, which no CTA sends before all its threads
 * have read that inbox. And it ends only after all that is sent to it has arrived. */
#include "compiler/emit/memory/memory.h"

static Reg barrier_of(Emitter *emitter, Reg inbox) {
    Builder *builder = emitter->builder;
    return int_as(
        builder,
        int_add(builder,
                int_offset(builder, emitter->shared, emitter->tiles->shared.inbox_barriers),
                int_scale(builder, inbox, MBARRIER_BYTES)),
        REG_I32);
}

void inboxes_initialize(Emitter *emitter) {
    for (int inbox = 0; inbox < INBOXES; inbox++)
        EMIT_EFFECT(emitter, T_MBARRIER_INIT, .immediate = 1,
                    OPERANDS(thread_leads(emitter),
                             barrier_of(emitter, int_constant(emitter->builder, inbox))));
}

Reg cluster_rank(Emitter *emitter) {
    return int_modulo(emitter->builder, emitter->cta,
                      int_constant(emitter->builder, emitter->kernel->cluster));
}

static Reg in_cta(Emitter *emitter, Reg address, Reg rank) {
    Builder *builder = emitter->builder;
    Reg mapped = emit(builder, REG_I32,
                      &(Instruction){T_MAP_SHARED, .result_count = 1,
                                     OPERANDS(int_as(builder, address, REG_I32),
                                              int_as(builder, rank, REG_I32))});
    return int_assume(builder, mapped, (Facts){0, 1 << 30, 1});
}

/* The threads that hold the same results share the CTAs to send them to. */
static void send_to_all(Emitter *emitter, Type type, const Tile *tile, unsigned sharers, Reg place,
                        Reg barrier) {
    Builder *builder = emitter->builder;
    int ctas = emitter->kernel->cluster, element_bytes = type_bytes(type);
    int total = tile->fragment.count * element_bytes, bytes = least(total & -total, VECTOR_BYTES);
    for (int first = 0; first < ctas; first += 1 << __builtin_popcount(sharers)) {
        Reg rank = int_offset(builder, thread_field(emitter, sharers), first);
        Reg is_wanted = int_less(builder, rank, int_constant(builder, ctas));
        rank = int_min(builder, rank, int_constant(builder, ctas - 1));
        for (int done = 0; done < total; done += bytes) {
            Reg address = int_offset(builder, in_cta(emitter, place, rank), done);
            Reg operands[3 + VECTOR_BYTES / 4] = {
                is_wanted, int_as(builder, address, REG_I32),
                int_as(builder, in_cta(emitter, barrier, rank), REG_I32)};
            scalar_pack(builder, type, tile->elements + done / element_bytes, bytes / element_bytes,
                        operands + 3);
            EMIT_EFFECT(emitter, T_SEND_CLUSTER, .immediate = bytes, .operands = operands,
                        .operand_count = 3 + bytes / 4);
        }
    }
}

/* An inbox has a row for each set of threads with the same results, and in it those of each CTA. */
Reg *gather_across_cluster(Emitter *emitter, Type type, const Tile *tile) {
    Builder *builder = emitter->builder;
    const SharedMap *map = &emitter->tiles->shared;
    unsigned owners = layout_thread_mask(&tile->fragment.layout, tile->fragment.indices);
    int own_bytes = tile->fragment.count * type_bytes(type), ctas = emitter->kernel->cluster;
    int row_bytes = ctas * own_bytes;

    Reg round =
        int_assume(builder, emit_read(builder, emitter->exchanges), (Facts){0, 2 * INBOXES - 1, 1});
    Reg next = integer_digit(builder, int_offset(builder, round, 1), 1, 2 * INBOXES);
    emit_write(builder, emitter->exchanges, int_as(builder, next, REG_I32));
    Reg inbox = integer_digit(builder, round, 1, INBOXES), barrier = barrier_of(emitter, inbox);
    Reg row = int_add(builder, int_offset(builder, emitter->shared, map->inboxes),
                      int_add(builder, int_scale(builder, inbox, map->inbox_bytes),
                              int_scale(builder, thread_field(emitter, owners), row_bytes)));

    EMIT_EFFECT(emitter, T_MBARRIER_EXPECT,
                OPERANDS(thread_leads(emitter), barrier,
                         emit_i32(builder, row_bytes << __builtin_popcount(owners))));
    send_to_all(emitter, type, tile, (unsigned)(computing_threads(emitter) - 1) & ~owners,
                int_add(builder, row, int_scale(builder, cluster_rank(emitter), own_bytes)),
                barrier);
    EMIT_EFFECT(
        emitter, T_MBARRIER_WAIT,
        OPERANDS(barrier, int_as(builder, integer_digit(builder, round, INBOXES, 2), REG_I32)));

    Transfers transfers =
        transfers_create(emitter, T_LOAD_SHARED, type, ctas * tile->fragment.count);
    for (int i = 0; i < transfers.count; i++)
        transfers.addresses[i] = int_offset(builder, row, (int64_t)i * type_bytes(type));
    Reg *gathered = ARENA_ARRAY(emitter->arena, Reg, (size_t)transfers.count);
    emit_transfers(emitter, &transfers, gathered);
    return gathered;
}
