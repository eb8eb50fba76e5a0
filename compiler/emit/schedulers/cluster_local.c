/* The cluster_local policy, planned on the device: task tile n goes to cluster n modulo their
 * number, whose CTAs fold an even piece each and then share its slices. A cluster's CTAs run
 * together, so cluster barriers are all the synchronization that it needs. */
#include "compiler/emit/schedulers/arrivals.h"

static Reg cluster_size(Emitter *emitter) {
    return int_constant(emitter->builder, emitter->kernel->cluster);
}

static Reg slot_of(Emitter *emitter, const Parts *parts, Reg rank) {
    Builder *builder = emitter->builder;
    rank = int_min(builder, rank, int_offset(builder, parts->count, -1));
    if (parts->load == T_LOAD_CLUSTER)
        return slot_of_rank(emitter, rank);
    return slot_address(
        emitter,
        int_add(builder, int_subtract(builder, emitter->cta, cluster_rank(emitter)), rank));
}

static void keep_part(Emitter *emitter, void *context) {
    (void)context;
    if (emitter->scheduler->shared_slots)
        store_shared_part(emitter);
    else
        store_part(emitter, T_STORE_GLOBAL, slot_address(emitter, emitter->cta));
}

/* If the chunks do not divide evenly, the first pieces take one more. */
static Cut even_piece(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg chunks = int_max(builder, chunks_in_hand(emitter), int_constant(builder, 1)), edges[2];
    for (int i = 0; i < 2; i++) {
        Reg rank = int_offset(builder, cluster_rank(emitter), i);
        edges[i] =
            int_add(builder,
                    int_multiply(builder, rank, int_divide(builder, chunks, cluster_size(emitter))),
                    int_min(builder, rank, int_modulo(builder, chunks, cluster_size(emitter))));
    }
    return cut_within_range(emitter, edges[0], edges[1]);
}

static void fold_together(Emitter *emitter, Reg number) {
    Reg size = cluster_size(emitter);
    emit_cut_item(emitter, number, even_piece(emitter), emit_bool(emitter->builder, false),
                  keep_part, NULL);
    emit_cluster_barrier(emitter);
    Opcode load = emitter->scheduler->shared_slots ? T_LOAD_CLUSTER : T_LOAD_GLOBAL;
    if (!is_producer(emitter))
        finish_slices(emitter, &(Parts){load, size, .slot = slot_of}, cluster_rank(emitter), size);
    emit_cluster_barrier(emitter);
}

void schedule_on_clusters(Emitter *emitter) {
    walk_round_robin(emitter, emitter->kernel->cluster, fold_together);
}
