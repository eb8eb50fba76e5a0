/* Loads and stores of the program's tensors. Every subscript is held to its own extent. */
#include "compiler/lower/thread/pipeline/ring.h"

Transfers locate(Emitter *emitter, const Access *access, Reg base, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    const Design *design = emitter->design;
    int task_rank =
        is_passed(design, access->tensor) ? edge_of(design, access->tensor)->task_rank : 0;
    Opcode opcode = is_passed_in_shared(design, access->tensor)
                        ? (access->load ? T_LOAD_SHARED : T_STORE_SHARED)
                        : (access->load ? T_LOAD_GLOBAL : T_STORE_GLOBAL);
    Transfers transfers = transfers_create(emitter, opcode, tensor->type, fragment->count);
    for (int i = 0; i < fragment->count; i++)
        transfers.addresses[i] = base;
    for (int d = 0; d < tensor->rank; d++) {
        Tile subscripts = emit_tile(emitter, access->subscripts[d], &fragment->layout);
        Reg extent = emit_single(emitter, tensor->shape[d]);
        Reg stride =
            int_scale(builder, emit_single(emitter, tensor->strides[d]), type_bytes(tensor->type));
        Reg *offsets = ARENA_ARRAY(emitter->arena, Reg, (size_t)subscripts.fragment.count);
        Reg *valid = ARENA_ARRAY(emitter->arena, Reg, (size_t)subscripts.fragment.count);
        for (int k = 0; k < subscripts.fragment.count; k++) {
            Reg subscript = subscripts.elements[k];
            if (d < task_rank)
                subscript = int_subtract(builder, subscript,
                                         emitter->tile_starts[access->subscripts[d]->ref]);
            offsets[k] = int_multiply(builder, subscript, stride);
            valid[k] = int_within(builder, subscript, int_constant(builder, 0), extent);
        }
        for (int i = 0; i < fragment->count; i++) {
            Point point = fragment_point(fragment, i);
            int k = fragment_register(&subscripts.fragment, &point);
            transfers.addresses[i] = int_add(builder, transfers.addresses[i], offsets[k]);
            transfers.conditions[i] = emit_and(builder, transfers.conditions[i], valid[k]);
        }
    }
    return transfers;
}

void record_transfer(Emitter *emitter, const Access *access, Transfer transfer,
                     const Layout *layout) {
    Transfer *recorded = &emitter->transfers[access - emitter->design->analysis.accesses.items];
    transfer.layout = *layout;
    if (!recorded->bytes)
        *recorded = transfer;
}

Tile load_directly(Emitter *emitter, const Value *load, const Layout *layout) {
    const Design *design = emitter->design;
    const Access *access = access_of_load(&design->analysis, load);
    const Tensor *tensor = &emitter->program->tensors.items[load->ref];
    Tile tile = tile_create(emitter, layout, load->free);
    Transfers transfers = locate(emitter, access, emitter->readable[load->ref], &tile.fragment);
    bool unchanging =
        tensor->role == ROLE_INPUT || emitter->readable[load->ref] != emitter->tensors[load->ref];
    if (transfers.opcode == T_LOAD_GLOBAL)
        transfers.mode = is_passed(design, load->ref) ? LOAD_FROM_L2
                         : unchanging                 ? LOAD_READ_ONLY
                                                      : LOAD_PLAIN;
    record_transfer(emitter, access, emit_transfers(emitter, &transfers, tile.elements), layout);
    if (!tensor->outside || !type_encode(tensor->type, tensor->outside->constant))
        return tile;
    Reg outside = emit_single(emitter, tensor->outside);
    for (int i = 0; i < tile.fragment.count; i++)
        tile.elements[i] =
            scalar_apply(emitter->builder, OP_SELECT, load->type, load->type,
                         (Reg[]){transfers.conditions[i], tile.elements[i], outside});
    return tile;
}

/* A load along the deep product's axis has its stage only within that product's own loop. */
static bool is_in_hand(const Emitter *emitter, const Value *load) {
    if (!(load->free & emitter->tiling->looped))
        return load->transient;
    const Scope *scope = emitter->scope;
    while (!(scope->binds & load->free))
        scope = scope->parent;
    return scope->fed;
}

Tile emit_load(Emitter *emitter, const Value *load, const Layout *layout) {
    const Design *design = emitter->design;
    int number = design->analysis.traits[load->id].access;
    if (can_look_up(emitter, &design->analysis.accesses.items[number], layout))
        return look_up(emitter, &design->analysis.accesses.items[number], layout);
    if (design->pipeline.sources[number].buffer < 0 || emitter->copying ||
        !is_in_hand(emitter, load))
        return (can_load_ahead(emitter, load) ? load_ahead : load_directly)(emitter, load, layout);
    Tile tile = tile_create(emitter, layout, load->free);
    View view = ring_view(emitter, load, true);
    record_transfer(emitter, &design->analysis.accesses.items[number],
                    view_read(emitter, &view, &tile), layout);
    return tile;
}

/* Statements are rebuilt by the passes, and their accesses listed after that. */
static const Access *access_of(const Emitter *emitter, const Statement *statement) {
    return access_of_store(&emitter->design->analysis, statement);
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
    const Design *design = emitter->design;
    return emitter->tiling == &design->tiling
               ? design->pipeline
                     .outlets[access_of(emitter, statement) - design->analysis.accesses.items]
                     .kind
               : OUTLET_DIRECT;
}

PreparedStore prepare_store(Emitter *emitter, const Statement *statement) {
    IndexSet indices = statement_indices(emitter->program, statement);
    OutletKind outlet = outlet_of(emitter, statement);
    Layout layout = layout_for(emitter->design, emitter->tiling,
                               outlet == OUTLET_REARRANGED ? NULL : statement->value, indices);
    emitter->builder->location = statement->location;
    PreparedStore store = {
        statement, emit_spread(emitter, statement->value, &layout, indices), {0}};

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

static void store_directly(Emitter *emitter, PreparedStore *store) {
    Transfers *transfers = &store->transfers;
    Transfer transfer = {.bytes = type_bytes(transfers->type)};
    bool adds = store->statement->kind == STATEMENT_ADD;
    bool one_by_one =
        adds && !(transfers->type == TYPE_F32 && emitter->design->target->vector_reductions);
    transfers->opcode = adds ? T_REDUCE_ADD : transfers->opcode;
    if (transfers->opcode == T_STORE_SHARED && emitter->kernel->cluster > 1)
        transfer = store_to_cluster(emitter, transfers, store->values.elements);
    else if (!one_by_one)
        transfer = emit_transfers(emitter, transfers, store->values.elements);
    for (int i = 0; one_by_one && i < transfers->count; i++)
        scalar_add_atomically(emitter->builder, transfers->type, transfers->conditions[i],
                              int_as(emitter->builder, transfers->addresses[i], REG_I64),
                              store->values.elements[i]);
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

Reg emit_atomic(Emitter *emitter, Reg condition, AtomicMode mode, bool ordered, Reg address,
                Reg operand) {
    Builder *builder = emitter->builder;
    Reg old =
        emit(builder, REG_I32,
             &(Instruction){T_ATOMIC, .mode = (int)mode, .immediate = ordered, .result_count = 1,
                            OPERANDS(condition, int_as(builder, address, REG_I64),
                                     int_as(builder, operand, REG_I32))});
    return int_assume(builder, old, (Facts){0, INT32_MAX - (1 << 20), 1});
}

Reg leader_address(Emitter *emitter, Reg address) {
    Builder *builder = emitter->builder;
    return int_as(builder, int_add(builder, address, int_scale(builder, emitter->thread, 4)),
                  REG_I64);
}

void await_dependency(Emitter *emitter, Dependency dependency) {
    Builder *builder = emitter->builder;
    Reg began = trace_now(emitter);
    emit(
        builder, REG_I32,
        &(Instruction){T_WAIT_GLOBAL, .result_count = 1,
                       OPERANDS(int_as(builder, dependency.address, REG_I64), emit_i32(builder, -1),
                                int_as(builder, dependency.wanted, REG_I32))});
    trace_phase(emitter, "wait for pieces", began, (SliceFacts){0});
}
