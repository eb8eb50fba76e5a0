/* Private bins: shared memory that stands for the first bytes of a tensor while terms are added to
 * it. A call's tensor may be larger, and the terms for the rest go straight to it. Where each
 * thread has its own, the copies of one element lie side by side. */
#include "compiler/emit/memory/memory.h"

enum { UNROLLED = 16 }; /* loads in flight, while a thread sums the copies of a bin */

static int copies_of(Emitter *emitter, const TileOp *bins) {
    return bins->buffer.per_thread ? computing_threads(emitter) : 1;
}

/* The bytes at the start of the tensor that have bins. */
static int covered_bytes(Emitter *emitter, const TileOp *bins) {
    return bins->buffer.per_thread ? bins->buffer.bytes / copies_of(emitter, bins)
                                   : bins->buffer.bytes - SPARE_BINS_BYTES;
}

static Reg bin_address(Emitter *emitter, const TileOp *bins, Reg offset) {
    Builder *builder = emitter->builder;
    return int_add(builder, int_offset(builder, emitter->shared, bins->buffer.offset), offset);
}

/* Where a copy of the element at `offset` in the tensor lies among the bins. */
static Reg offset_of_copy(Emitter *emitter, const TileOp *bins, Reg offset, Reg copy) {
    Builder *builder = emitter->builder;
    return int_add(builder, int_scale(builder, offset, copies_of(emitter, bins)),
                   int_scale(builder, copy, type_bytes(bins->type)));
}

/* Its counter is the offset of each element within `bytes`, in some thread. */
static Loop bins_open(Emitter *emitter, const TileOp *bins, int bytes) {
    Builder *builder = emitter->builder;
    int64_t each = type_bytes(bins->type);
    return loop_open(emitter, int_scale(builder, emitter->thread, each),
                     int_constant(builder, bytes),
                     int_constant(builder, each * computing_threads(emitter)), 0);
}

/* Stores `bin`, or ignores it and returns what it loads. */
static Reg move_bin(Emitter *emitter, const TileOp *bins, Opcode opcode, Reg condition, Reg offset,
                    Reg bin) {
    Transfers transfers = transfers_create(emitter, opcode, bins->type, 1);
    transfers.addresses[0] = bin_address(emitter, bins, offset);
    transfers.conditions[0] = condition;
    emit_transfers(emitter, &transfers, &bin);
    return bin;
}

static Reg bin_plus(Emitter *emitter, const TileOp *bins, Reg condition, Reg offset, Reg term) {
    Reg addends[] = {move_bin(emitter, bins, T_LOAD_SHARED, condition, offset, 0), term};
    return scalar_apply(emitter->builder, OP_ADD, bins->type, bins->type, addends);
}

void zero_bins(Emitter *emitter, const TileOp *bins) {
    Builder *builder = emitter->builder;
    Reg zero = scalar_constant(builder, bins->type, (Number){0});
    Loop loop = bins_open(emitter, bins, bins->buffer.bytes);
    move_bin(emitter, bins, T_STORE_SHARED, emit_bool(builder, true), loop.counter, zero);
    loop_close(emitter, &loop);
}

static void add_to_bin(Emitter *emitter, const TileOp *bins, Reg condition, Reg offset, Reg term) {
    Builder *builder = emitter->builder;
    if (bins->buffer.per_thread) {
        Reg copies = int_constant(builder, copies_of(emitter, bins));
        offset =
            offset_of_copy(emitter, bins, offset, int_modulo(builder, emitter->cta_thread, copies));
        move_bin(emitter, bins, T_STORE_SHARED, condition, offset,
                 bin_plus(emitter, bins, condition, offset, term));
        return;
    }
    Reg address = int_as(builder, bin_address(emitter, bins, offset), REG_I32);
    /* ptxas branches around each atomic that has a condition, so a term that is left out goes to
     * its lane's spare word instead. The other types are added in a loop anyway. */
    if (bins->type == TYPE_I32) {
        Reg lane = int_modulo(builder, emitter->cta_thread, int_constant(builder, WARP_SIZE));
        Reg spare = int_offset(builder, int_scale(builder, lane, 4), covered_bytes(emitter, bins));
        address = emit_select(builder, condition, address,
                              int_as(builder, bin_address(emitter, bins, spare), REG_I32));
        condition = emit_bool(builder, true);
    }
    EMIT_EFFECT(emitter, T_REDUCE_SHARED, .element = bins->type,
                OPERANDS(condition, address, scalar_to_storage(builder, bins->type, term)));
}

Reg add_to_bins(Emitter *emitter, const TileOp *bins, Transfers *transfers, const Reg *terms) {
    Builder *builder = emitter->builder;
    Reg any_left = emit_bool(builder, false), *conditions = transfers->conditions;
    for (int i = 0; i < transfers->count; i++) {
        Reg offset =
            int_subtract(builder, transfers->addresses[i], emitter->tensors[bins->buffer.tensor]);
        Reg has_bin = int_within(builder, offset, int_constant(builder, 0),
                                 int_constant(builder, covered_bytes(emitter, bins)));
        add_to_bin(emitter, bins, emit_and(builder, conditions[i], has_bin), offset, terms[i]);
        conditions[i] = emit_and(builder, conditions[i], emit_not(builder, has_bin));
        any_left = emit_or(builder, any_left, conditions[i]);
    }
    return any_left;
}

/* Each thread starts at its own copy, so that the lanes read different banks. */
static Reg sum_copies(Emitter *emitter, const TileOp *bins, Reg offset) {
    Builder *builder = emitter->builder;
    Reg always = emit_bool(builder, true), copies = int_constant(builder, copies_of(emitter, bins));
    if (!bins->buffer.per_thread)
        return move_bin(emitter, bins, T_LOAD_SHARED, always, offset, 0);
    Reg zero = scalar_constant(builder, bins->type, (Number){0});
    Reg sum = emit_variable(builder, scalar_to_storage(builder, bins->type, zero));
    Loop loop =
        loop_open(emitter, int_constant(builder, 0), copies, int_constant(builder, UNROLLED), 0);
    Reg partial = scalar_from_storage(builder, bins->type, emit_read(builder, sum));
    for (int i = 0; i < UNROLLED; i++) {
        Reg copy = int_offset(builder, int_add(builder, loop.counter, emitter->thread), i);
        partial = bin_plus(emitter, bins, always,
                           offset_of_copy(emitter, bins, offset, int_modulo(builder, copy, copies)),
                           partial);
    }
    emit_write(builder, sum, scalar_to_storage(builder, bins->type, partial));
    loop_close(emitter, &loop);
    return scalar_from_storage(builder, bins->type, emit_read(builder, sum));
}

/* A bin that is still zero may stand for no element: a gap between rows, or one past the end. */
void flush_bins(Emitter *emitter, const TileOp *bins) {
    Builder *builder = emitter->builder;
    Loop loop = bins_open(emitter, bins, covered_bytes(emitter, bins));
    Reg compared[] = {sum_copies(emitter, bins, loop.counter),
                      scalar_constant(builder, bins->type, (Number){0})};
    scalar_add_atomically(builder, bins->type,
                          scalar_apply(builder, OP_NOT_EQUAL, TYPE_BOOL, bins->type, compared),
                          int_add(builder, emitter->tensors[bins->buffer.tensor], loop.counter),
                          compared[0], (Extent){0});
    loop_close(emitter, &loop);
}
