/* A histogram of one tile, counted in shared memory. Integers add up to the same in any order, so
 * the bits repeat. Only 32-bit additions are single instructions there, so wide weights are counted
 * in several rounds, each of as many bits as cannot overflow. */
#include "compiler/emit/memory/memory.h"

typedef struct {
    Emitter *emitter;
    const TileOp *op;
    int row; /* the axis of the bins */
} Histogram;

/* The counters are in row-major order of the result's tile, with the bins innermost. `bin` stands
 * for the point's own, unless it is 0. */
static Reg counter_address(const Histogram *histogram, const Fragment *fragment, int number,
                           Reg bin) {
    Emitter *emitter = histogram->emitter;
    Builder *builder = emitter->builder;
    const TileOp *op = histogram->op;
    Point point = fragment_point(fragment, number);
    Reg coordinates[MAX_INDICES], offset = int_constant(builder, 0);
    thread_coordinates(emitter, &fragment->layout, op->indices, &point, coordinates);
    FOR_EACH_INDEX (index, op->indices & ~op->axes)
        offset = int_add(builder, int_scale(builder, offset, emitter->scope->sizes[index]),
                         coordinates[index]);
    offset = int_add(builder, int_scale(builder, offset, emitter->scope->sizes[histogram->row]),
                     bin ? bin : coordinates[histogram->row]);
    return int_add(builder, view_of(emitter, op->operands.items[HISTOGRAM_SCRATCH]).base,
                   int_scale(builder, offset, 4));
}

/* ptxas branches around each atomic that has a condition, so a weight that does not count goes to
 * its lane's spare word instead. */
static Reg spare_address(const Histogram *histogram) {
    Emitter *emitter = histogram->emitter;
    Builder *builder = emitter->builder;
    const TileOp *scratch = histogram->op->operands.items[HISTOGRAM_SCRATCH];
    Reg spare = int_offset(builder, view_of(emitter, scratch).base,
                           scratch->buffer.bytes - SPARE_BINS_BYTES);
    return int_as(
        builder, int_add(builder, spare, int_scale(builder, thread_bits(emitter, 0, LANE_BITS), 4)),
        REG_I32);
}

static void move_counters(const Histogram *histogram, Opcode opcode, const Tile *counters) {
    Emitter *emitter = histogram->emitter;
    Transfers transfers = transfers_create(emitter, opcode, TYPE_I32, counters->fragment.count);
    for (int i = 0; i < transfers.count; i++) {
        transfers.addresses[i] = counter_address(histogram, &counters->fragment, i, 0);
        if (opcode == T_STORE_SHARED)
            transfers.conditions[i] = thread_owns(emitter, &counters->fragment);
    }
    emit_barrier(emitter);
    emit_transfers(emitter, &transfers, counters->elements);
}

/* Adds `width` bits of each weight, from bit `first` on. */
static void add_weights(const Histogram *histogram, const Tile *weights, int first, int width) {
    Emitter *emitter = histogram->emitter;
    Builder *builder = emitter->builder;
    const TileOp *op = histogram->op;
    Tile bins = spread_of(emitter, op->operands.items[HISTOGRAM_BINS], &op->reduce.input,
                          op->indices ^ op->axes);
    Tile mask = emit_mask(emitter, op->masked, &op->reduce.input);
    Reg zero = int_constant(builder, 0), owns = thread_owns(emitter, &bins.fragment);
    Reg count = int_constant(builder, emitter->scope->sizes[histogram->row]);
    Reg spare = spare_address(histogram);
    emit_barrier(emitter);
    for (int i = 0; i < bins.fragment.count; i++) {
        Point point = fragment_point(&bins.fragment, i);
        Reg part = int_bitwise(
            builder, T_AND,
            int_shift_right(builder, weights->elements[i], int_constant(builder, first)),
            int_constant(builder, ((int64_t)1 << width) - 1));
        Reg counts = emit_and(builder, emit_and(builder, owns, tile_at(&mask, &point)),
                              emit_and(builder, int_within(builder, bins.elements[i], zero, count),
                                       int_less(builder, zero, part)));
        Reg address = counter_address(histogram, &bins.fragment, i, bins.elements[i]);
        address = emit_select(builder, counts, int_as(builder, address, REG_I32), spare);
        EMIT_EFFECT(emitter, T_REDUCE_SHARED, .element = TYPE_I32,
                    OPERANDS(emit_bool(builder, true), address, int_as(builder, part, REG_I32)));
    }
}

Tile emit_histogram(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    Histogram histogram = {emitter, op, innermost(op->axes & op->indices)};
    Tile weights = spread_of(emitter, op->operands.items[HISTOGRAM_WEIGHTS], &op->reduce.input,
                             op->indices ^ op->axes);
    int64_t heaviest = 0;
    for (int i = 0; i < weights.fragment.count; i++)
        heaviest |= int_facts(builder, weights.elements[i]).high;
    int terms = power_of_two_above(emitter->scope->sizes[innermost(op->axes & ~op->indices)]);
    int width = least(32 - __builtin_ctz((unsigned)terms), 31);

    Reg zero = int_constant(builder, 0), word = int_constant(builder, UINT32_MAX);
    Tile sums = tile_filled(emitter, &op->layout, op->indices, zero);
    for (int first = 0; first < 63 && heaviest >> first; first += width) {
        Tile counters = tile_filled(emitter, &op->layout, op->indices, zero);
        move_counters(&histogram, T_STORE_SHARED, &counters);
        add_weights(&histogram, &weights, first, width);
        move_counters(&histogram, T_LOAD_SHARED, &counters);
        for (int i = 0; i < sums.fragment.count; i++) {
            Reg sum = int_bitwise(builder, T_AND, counters.elements[i], word);
            sums.elements[i] =
                int_add(builder, sums.elements[i], int_scale(builder, sum, (int64_t)1 << first));
        }
    }
    return sums;
}
