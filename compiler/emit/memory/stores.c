/* Stores and additions to the program's tensors. */
#include "compiler/emit/memory/memory.h"

#include "ir/support/numbers.h"

static Transfers locate_store(Emitter *emitter, const TileOp *op, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    const TileOp *condition = op->operands.items[STORE_GUARD];
    Transfers transfers = locate(emitter, elements_of(op), fragment);
    Tile mask = emit_mask(emitter, op->masked, &fragment->layout);
    Tile guard = condition ? result_of(emitter, condition)->tile : mask;
    Reg owner = thread_owns(emitter, fragment);
    /* Every CTA of the cluster holds what is the same along a spread task. */
    if (emitter->scheduler->spread & ~op->indices)
        owner = emit_and(builder, owner,
                         int_equal(builder, cluster_rank(emitter), int_constant(builder, 0)));
    transfers.least_tried_bytes = op->access.tested_bytes;
    for (int i = 0; i < fragment->count; i++) {
        Point point = fragment_point(fragment, i);
        Reg wanted = emit_and(builder, tile_at(&mask, &point), tile_at(&guard, &point));
        transfers.conditions[i] =
            emit_and(builder, emit_and(builder, transfers.conditions[i], wanted), owner);
    }
    return transfers;
}

/* To the same places in the shared memory of every CTA of the cluster. */
static Transfer store_to_cluster(Emitter *emitter, const Transfers *local, Reg *elements) {
    Builder *builder = emitter->builder;
    Loop loop =
        loop_open(emitter, int_constant(builder, 0),
                  int_constant(builder, emitter->kernel->cluster), int_constant(builder, 1), 0);
    Reg theirs = emit(builder, REG_I32,
                      &(Instruction){T_MAP_SHARED, .result_count = 1,
                                     OPERANDS(int_as(builder, emitter->shared, REG_I32),
                                              int_as(builder, loop.counter, REG_I32))});
    Reg distance = int_subtract(
        builder, int_assume(builder, theirs, (Facts){0, 1 << 30, SWIZZLE_ALIGN}), emitter->shared);
    Transfers remote = transfers_create(emitter, T_STORE_CLUSTER, local->type, local->count);
    remote.conditions = local->conditions;
    for (int i = 0; i < local->count; i++)
        remote.addresses[i] = int_add(builder, local->addresses[i], distance);
    Transfer transfer = emit_transfers(emitter, &remote, elements);
    loop_close(emitter, &loop);
    return transfer;
}

static Extent extent_of(Emitter *emitter, int number) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[number];
    Reg span = int_constant(builder, 1);
    for (int d = 0; d < tensor->rank; d++)
        span = int_add(builder, span,
                       int_multiply(builder,
                                    int_offset(builder, emit_single(emitter, tensor->shape[d]), -1),
                                    emit_single(emitter, tensor->strides[d])));
    Reg start = emitter->tensors[number];
    return (Extent){start,
                    int_add(builder, start, int_scale(builder, span, type_bytes(tensor->type)))};
}

static Transfer add_atomically(Emitter *emitter, int tensor, Transfers *transfers, Reg *elements) {
    transfers->opcode = T_REDUCE_ADD;
    if (transfers->type == TYPE_F32 && emitter->frame->target->vector_reductions)
        return emit_transfers(emitter, transfers, elements);
    for (int i = 0; i < transfers->count; i++)
        scalar_add_atomically(emitter->builder, transfers->type, transfers->conditions[i],
                              int_as(emitter->builder, transfers->addresses[i], REG_I64),
                              elements[i], extent_of(emitter, tensor));
    return (Transfer){.bytes = type_bytes(transfers->type)};
}

/* Terms without a bin are rare, so several share one branch. Their addresses stay in registers
 * until then. */
static Transfer add_by_way_of_bins(Emitter *emitter, const TileOp *op, const Transfers *all,
                                   Reg *terms) {
    enum { TERMS_PER_BRANCH = 8 };
    Builder *builder = emitter->builder;
    for (int first = 0; first < all->count; first += TERMS_PER_BRANCH) {
        Transfers some = *all;
        some.count = least(all->count - first, TERMS_PER_BRANCH);
        some.addresses += first;
        some.conditions += first;
        Reg any_left = add_to_bins(emitter, op->operands.items[STORE_BUFFER], &some, terms + first);
        block_open(builder);
        add_atomically(emitter, op->access.tensor, &some, terms + first);
        emit_if(builder, any_left, block_close(builder), NULL);
    }
    return (Transfer){.bytes = type_bytes(all->type)};
}

/* Along the fold's chunk, that is. Otherwise a whole vector has one test. */
static bool tests_each_position(const Emitter *emitter, const TileOp *store) {
    int rank = emitter->program->tensors.items[store->access.tensor].rank;
    const Value *last = rank ? store->access.subscripts[rank - 1] : NULL;
    return (last ? last->free : store->indices) & emitter->nest->folded;
}

/* A link's stores test the same positions as its loads, and ptxas would keep each result in a
 * register for the whole look-back. It cannot know that a shuffle leaves the chunk's start as it
 * is.
 */
static void reopen_chunk(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg *start =
        &scope_open(emitter, emitter->nest->folded)->bases[innermost(emitter->nest->folded)];
    Type type = reg_type(builder, *start) == REG_I32 ? TYPE_I32 : TYPE_I64;
    *start =
        int_assume(builder, shuffle(emitter, type, *start, SHUFFLE_INDEX, int_constant(builder, 0)),
                   int_facts(builder, *start));
}

void emit_stores(Emitter *emitter, TileOp *const *ops, int count) {
    bool reopens =
        emitter->scheduler->chain.link_chunks == 1 && tests_each_position(emitter, ops[0]);
    if (reopens)
        reopen_chunk(emitter);
    Transfers *parts = ARENA_ARRAY(emitter->arena, Transfers, (size_t)count);
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count);
    for (int k = 0; k < count; k++) {
        tiles[k] = spread_of(emitter, ops[k]->operands.items[STORE_VALUE], &ops[k]->layout,
                             ops[k]->indices);
        parts[k] = locate_store(emitter, ops[k], &tiles[k].fragment);
    }
    Transfer transfer;
    if (ops[0]->operands.items[STORE_BUFFER])
        transfer = add_by_way_of_bins(emitter, ops[0], parts, tiles->elements);
    else if (ops[0]->access.adds)
        transfer = add_atomically(emitter, ops[0]->access.tensor, parts, tiles->elements);
    else if (parts->opcode == T_STORE_SHARED && emitter->kernel->cluster > 1)
        transfer = store_to_cluster(emitter, parts, tiles->elements);
    else
        transfer = emit_joint_transfers(emitter, parts, tiles, count);
    for (int k = 0; k < count; k++)
        record_transfer(emitter, ops[k]->origin, transfer, &tiles[k].fragment.layout);
    if (reopens)
        scope_close(emitter);
}
