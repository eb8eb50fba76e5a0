/* Stores and additions to the program's tensors. */
#include "compiler/lower/thread/pipeline/ring.h"

/* Statements are rebuilt by the passes, and their accesses listed after that. */
static const Access *access_of(const Emitter *emitter, const Statement *statement) {
    return access_of_store(&emitter->sketch->analysis, statement);
}

static Transfers locate_store(Emitter *emitter, const Statement *statement,
                              const Fragment *fragment) {
    Builder *builder = emitter->builder;
    Transfers transfers = locate(emitter, access_of(emitter, statement),
                                 emitter->tensors[statement->tensor], fragment);
    Tile mask =
        emit_mask(emitter, statement_indices(emitter->program, statement), &fragment->layout);
    Tile guard = statement->guard ? emit_tile(emitter, statement->guard, &fragment->layout) : mask;
    Reg owner = thread_owns(emitter, fragment);
    for (int i = 0; i < fragment->count; i++) {
        Point point = fragment_point(fragment, i);
        Reg wanted = emit_and(builder, tile_at(&mask, &point), tile_at(&guard, &point));
        transfers.conditions[i] =
            emit_and(builder, emit_and(builder, transfers.conditions[i], wanted), owner);
    }
    return transfers;
}

static OutletKind outlet_of(const Emitter *emitter, const Statement *statement) {
    const Sketch *sketch = emitter->sketch;
    return emitter->tiling == &sketch->tiling
               ? sketch->pipeline
                     .outlets[access_of(emitter, statement) - sketch->analysis.accesses.items]
                     .kind
               : OUTLET_DIRECT;
}

PreparedStore prepare_store(Emitter *emitter, const Statement *statement) {
    IndexSet indices = statement_indices(emitter->program, statement);
    OutletKind outlet = outlet_of(emitter, statement);
    Layout layout = layout_for(emitter->sketch, emitter->tiling,
                               outlet == OUTLET_REARRANGED ? NULL : statement->value, indices);
    emitter->builder->location = statement->location;
    PreparedStore store = {
        statement, emit_spread(emitter, statement->value, &layout, indices), {0}};
    if (is_staged_here(emitter, access_of(emitter, statement)))
        store.values = stage_for_store(emitter, access_of(emitter, statement), &store.values);
    if (outlet != OUTLET_TENSOR)
        store.transfers = locate_store(emitter, statement, &store.values.fragment);
    return store;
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

static void store_directly(Emitter *emitter, PreparedStore *store) {
    Transfers *transfers = &store->transfers;
    Transfer transfer = {.bytes = type_bytes(transfers->type)};
    bool adds = store->statement->kind == STATEMENT_ADD;
    bool one_by_one =
        adds && !(transfers->type == TYPE_F32 && emitter->sketch->target->vector_reductions);
    transfers->opcode = adds ? T_REDUCE_ADD : transfers->opcode;
    if (transfers->opcode == T_STORE_SHARED && emitter->kernel->cluster > 1)
        transfer = store_to_cluster(emitter, transfers, store->values.elements);
    else if (!one_by_one)
        transfer = emit_transfers(emitter, transfers, store->values.elements);
    for (int i = 0; one_by_one && i < transfers->count; i++)
        scalar_add_atomically(emitter->builder, transfers->type, transfers->conditions[i],
                              int_as(emitter->builder, transfers->addresses[i], REG_I64),
                              store->values.elements[i],
                              extent_of(emitter, store->statement->tensor));
    record_transfer(emitter, access_of(emitter, store->statement), transfer,
                    &store->values.fragment.layout);
}

void emit_store(Emitter *emitter, PreparedStore *store) {
    Builder *builder = emitter->builder;
    const Access *access = access_of(emitter, store->statement);
    builder->location = store->statement->location;
    if (outlet_of(emitter, store->statement) != OUTLET_TENSOR) {
        store_directly(emitter, store);
        return;
    }
    record_transfer(emitter, access, (Transfer){VECTOR_BYTES, .by_descriptor = true},
                    &store->values.fragment.layout);
    Reg usable = outlet_is_usable(emitter, access);
    branch_open(emitter);
    store_by_outlet(emitter, access, &store->values);
    scope_close(emitter);
    Block *by_outlet = block_close(builder);
    branch_open(emitter);
    if (!reg_equals(builder, usable, true)) {
        store->transfers = locate_store(emitter, store->statement, &store->values.fragment);
        store_directly(emitter, store);
    }
    scope_close(emitter);
    emit_if(builder, usable, by_outlet, block_close(builder));
}

/* Whether it is a plain store to global memory that has others within its vectors. */
static bool can_join(const Emitter *emitter, const PreparedStore *store) {
    return access_of(emitter, store->statement)->interleaved &&
           outlet_of(emitter, store->statement) != OUTLET_TENSOR &&
           store->transfers.opcode == T_STORE_GLOBAL;
}

void emit_stores(Emitter *emitter, PreparedStore *stores, size_t count) {
    Transfers *parts = ARENA_ARRAY(emitter->arena, Transfers, count);
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, count);
    PreparedStore **joined = ARENA_ARRAY(emitter->arena, PreparedStore *, count);
    bool *done = ARENA_ARRAY(emitter->arena, bool, emitter->program->tensors.count);
    for (size_t i = 0; i < count; i++) {
        int tensor = stores[i].statement->tensor, taken = 0;
        if (!can_join(emitter, &stores[i])) {
            emit_store(emitter, &stores[i]);
            continue;
        }
        if (done[tensor])
            continue;
        done[tensor] = true;
        for (PreparedStore *store = &stores[i]; store < stores + count; store++) {
            if (store->statement->tensor != tensor || !can_join(emitter, store))
                continue;
            parts[taken] = store->transfers;
            tiles[taken] = store->values;
            joined[taken++] = store;
        }
        emitter->builder->location = stores[i].statement->location;
        Transfer transfer = emit_joint_transfers(emitter, parts, tiles, taken);
        for (int k = 0; k < taken; k++)
            record_transfer(emitter, access_of(emitter, joined[k]->statement), transfer,
                            &tiles[k].fragment.layout);
    }
}
