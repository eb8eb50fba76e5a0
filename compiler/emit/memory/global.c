/* Addresses in global memory: the elements of tensors, with every subscript checked against its own
 * extent, and the counters of the workspace. */
#include "compiler/emit/memory/memory.h"

Elements elements_of(const TileOp *access) {
    bool stores = access->opcode == TILE_STORE;
    return (Elements){access->access.tensor, stores, access->access.subscripts,
                      access->operands.items + (stores ? STORE_SUBSCRIPTS : LOAD_SUBSCRIPTS)};
}

Transfers locate(Emitter *emitter, Elements elements, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[elements.tensor];
    int task_rank = emitter->nest->tensors[elements.tensor].task_rank;
    Opcode opcode = is_edge(emitter, elements.tensor) && !emitter->scheduler->edge_slots
                        ? (elements.stores ? T_STORE_SHARED : T_LOAD_SHARED)
                        : (elements.stores ? T_STORE_GLOBAL : T_LOAD_GLOBAL);
    Transfers transfers = transfers_create(emitter, opcode, tensor->type, fragment->count);
    Tile wanted =
        emit_mask(emitter, emitter->scope->guarded & fragment->indices, &fragment->layout);
    for (int i = 0; i < fragment->count; i++) {
        Point point = fragment_point(fragment, i);
        transfers.conditions[i] = tile_at(&wanted, &point);
        transfers.addresses[i] =
            (elements.stores ? emitter->tensors : emitter->readable)[elements.tensor];
    }

    for (int d = 0; d < tensor->rank; d++) {
        const Value *own = elements.expressions[d];
        Tile subscripts = own ? emit_expression(emitter, own, &fragment->layout)
                              : result_of(emitter, elements.tiles[d])->tile;
        Reg extent = emit_single(emitter, tensor->shape[d]);
        const Reg *inside = own && own->op == OP_INDEX && index_is_fused(emitter->program, own->ref)
                                ? emit_inside(emitter, own->ref, &fragment->layout).elements
                                : NULL;
        Reg stride =
            int_scale(builder, emit_single(emitter, tensor->strides[d]), type_bytes(tensor->type));
        Reg *offsets = ARENA_ARRAY(emitter->arena, Reg, (size_t)subscripts.fragment.count);
        Reg *valid = ARENA_ARRAY(emitter->arena, Reg, (size_t)subscripts.fragment.count);
        for (int k = 0; k < subscripts.fragment.count; k++) {
            Reg subscript = subscripts.elements[k];
            if (own && d < task_rank)
                subscript = int_subtract(builder, subscript, emitter->tile_starts[own->ref]);
            offsets[k] = int_multiply(builder, subscript, stride);
            valid[k] = inside ? inside[k]
                              : int_within(builder, subscript, int_constant(builder, 0), extent);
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

void record_transfer(Emitter *emitter, const void *origin, Transfer transfer,
                     const Layout *layout) {
    transfer.layout = *layout;
    transfer.origin = origin;
    if (origin && transfer.bytes)
        LIST_PUSH(emitter->arena, emitter->emitted->transfers, transfer);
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
