/* Places in global memory: the elements of tensors, with every subscript held to its own extent,
 * and the counters of the workspace. */
#include "compiler/lower/thread/emitter.h"

Transfers locate(Emitter *emitter, const Access *access, Reg base, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    const Sketch *sketch = emitter->sketch;
    int task_rank =
        is_passed(sketch, access->tensor) ? edge_of(sketch, access->tensor)->task_rank : 0;
    Opcode opcode = is_passed_in_shared(sketch, access->tensor)
                        ? (access->load ? T_LOAD_SHARED : T_STORE_SHARED)
                        : (access->load ? T_LOAD_GLOBAL : T_STORE_GLOBAL);
    Transfers transfers = transfers_create(emitter, opcode, tensor->type, fragment->count);
    if (!is_passed(sketch, access->tensor))
        transfers.least_tried_bytes = access->major && !access->misaligned && !access->window &&
                                              !sketch->tiling.on_tensor_cores
                                          ? NARROW_BYTES
                                          : VECTOR_BYTES;
    for (int i = 0; i < fragment->count; i++)
        transfers.addresses[i] = base;
    for (int d = 0; d < tensor->rank; d++) {
        Tile subscripts = emit_tile(emitter, access->subscripts[d], &fragment->layout);
        Reg extent = emit_single(emitter, tensor->shape[d]);
        const Value *own = access->subscripts[d];
        const Reg *inside = own->op == OP_INDEX && index_is_fused(emitter->program, own->ref)
                                ? emit_inside(emitter, own->ref, &fragment->layout).elements
                                : NULL;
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

void record_transfer(Emitter *emitter, const Access *access, Transfer transfer,
                     const Layout *layout) {
    Transfer *recorded = &emitter->transfers[access - emitter->sketch->analysis.accesses.items];
    transfer.layout = *layout;
    if (!recorded->bytes)
        *recorded = transfer;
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
