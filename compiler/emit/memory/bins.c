/* Private bins: shared memory that stands for the first bytes of a tensor while terms are added to
 * it. A call's tensor may be larger, and the terms for the rest go straight to it. */
#include "compiler/emit/memory/memory.h"

static Reg bin_address(Emitter *emitter, const TileOp *bins, Reg offset) {
    Builder *builder = emitter->builder;
    return int_add(builder, int_offset(builder, emitter->shared, bins->buffer.offset), offset);
}

/* Its counter is the offset of each bin, in some thread. */
static Loop bins_open(Emitter *emitter, const TileOp *bins) {
    Builder *builder = emitter->builder;
    int64_t bytes = type_bytes(bins->type);
    return loop_open(emitter, int_scale(builder, emitter->thread, bytes),
                     int_constant(builder, bins->buffer.bytes),
                     int_constant(builder, bytes * computing_threads(emitter)), 0);
}

static void move_bin(Emitter *emitter, const TileOp *bins, Opcode opcode, Reg offset, Reg *bin) {
    Transfers transfers = transfers_create(emitter, opcode, bins->type, 1);
    transfers.addresses[0] = bin_address(emitter, bins, offset);
    emit_transfers(emitter, &transfers, bin);
}

void zero_bins(Emitter *emitter, const TileOp *bins) {
    Reg zero = scalar_constant(emitter->builder, bins->type, (Number){0});
    Loop loop = bins_open(emitter, bins);
    move_bin(emitter, bins, T_STORE_SHARED, loop.counter, &zero);
    loop_close(emitter, &loop);
}

void add_to_bins(Emitter *emitter, const TileOp *bins, Transfers *transfers, const Reg *terms) {
    Builder *builder = emitter->builder;
    for (int i = 0; i < transfers->count; i++) {
        Reg offset =
            int_subtract(builder, transfers->addresses[i], emitter->tensors[bins->buffer.tensor]);
        Reg has_bin = int_within(builder, offset, int_constant(builder, 0),
                                 int_constant(builder, bins->buffer.bytes));
        EMIT_EFFECT(emitter, T_REDUCE_SHARED, .element = bins->type,
                    OPERANDS(emit_and(builder, transfers->conditions[i], has_bin),
                             int_as(builder, bin_address(emitter, bins, offset), REG_I32),
                             scalar_to_storage(builder, bins->type, terms[i])));
        transfers->conditions[i] =
            emit_and(builder, transfers->conditions[i], emit_not(builder, has_bin));
    }
}

/* A bin that is still zero may stand for no element: a gap between rows, or one past the end. */
void flush_bins(Emitter *emitter, const TileOp *bins) {
    Builder *builder = emitter->builder;
    Reg compared[] = {0, scalar_constant(builder, bins->type, (Number){0})};
    Loop loop = bins_open(emitter, bins);
    move_bin(emitter, bins, T_LOAD_SHARED, loop.counter, compared);
    scalar_add_atomically(builder, bins->type,
                          scalar_apply(builder, OP_NOT_EQUAL, TYPE_BOOL, bins->type, compared),
                          int_add(builder, emitter->tensors[bins->buffer.tensor], loop.counter),
                          compared[0], (Extent){0});
    loop_close(emitter, &loop);
}
