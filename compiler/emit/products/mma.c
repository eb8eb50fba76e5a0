/* Products by mma.sync: each warp multiplies operands that are in its registers. */
#include "compiler/emit/products/products.h"

enum { LONG_CHAIN = 16 }; /* instructions, each of which waits for the one before */

/* The four accumulators of one instruction, and the place of the first. */
typedef struct {
    Point corner;
    Reg sums[4];
} Accumulators;

/* ptxas 13.0 widens 8-bit floats for this instruction, and gets the upper half of a constant word
 * wrong. So each word is ORed with this, which ptxas cannot prove to be zero or uniform. */
static Reg opaque_zero(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg ctas = emit(builder, REG_I32,
                    &(Instruction){T_KEEP, OPERANDS(int_as(builder, emitter->cta_count, REG_I32)),
                                   .result_count = 1});
    return emit_binary(builder, T_AND,
                       emit_binary(builder, T_SHIFT_RIGHT, ctas, emit_i32(builder, 31)),
                       int_as(builder, emitter->thread, REG_I32));
}

static void multiply_once(Emitter *emitter, const Fit *fit, const Tile *operands, const Point *step,
                          Reg opaque, Accumulators *accumulators) {
    Point point = point_sum(&accumulators->corner, step);
    Reg words[10];
    operand_words(emitter, fit, ROWS, &operands[ROWS], &point, words);
    operand_words(emitter, fit, COLUMNS, &operands[COLUMNS], &point, words + 4);
    for (int k = 0; k < 6 && opaque; k++)
        words[k] = emit_binary(emitter->builder, T_OR, words[k], opaque);
    for (int k = 0; k < 4; k++)
        words[6 + k] = accumulators->sums[k];
    Reg first = emit(emitter->builder, reg_type(emitter->builder, words[6]),
                     &(Instruction){T_MMA, .element = fit->type, .operands = words,
                                    .operand_count = 10, .result_count = 4});
    for (int k = 0; k < 4; k++)
        accumulators->sums[k] = first + (Reg)k;
}

/* An instruction on the accumulators of the one before waits as long as two take to issue. So a
 * warp that has only one set of them gives every other step to a second. */
static void multiply_alternately(Emitter *emitter, const Fit *fit, const Tile *operands,
                                 const Point *steps, size_t count, Reg opaque,
                                 Accumulators *first) {
    Reg zero = zero_sum(emitter, fit);
    Accumulators second = {first->corner, {zero, zero, zero, zero}};
    for (size_t step = 0; step < count; step++)
        multiply_once(emitter, fit, operands, &steps[step], opaque, step % 2 ? &second : first);
    for (int k = 0; k < 4; k++)
        first->sums[k] = emit_binary(emitter->builder, T_ADD, first->sums[k], second.sums[k]);
}

/* Sums of 8-bit floats start from zero, and are added to `sums` afterwards. */
static void multiply_steps(Emitter *emitter, const Fit *fit, const Tile *operands,
                           const Point *steps, size_t count, Tile *sums) {
    Builder *builder = emitter->builder;
    bool sums_apart = fit_is_float8(fit);
    Reg zero = zero_sum(emitter, fit);
    Reg opaque = sums_apart ? opaque_zero(emitter) : 0;
    LIST(Accumulators) all = {0};
    for (int i = 0; i < sums->fragment.count; i++) {
        Accumulators accumulators = {fragment_point(&sums->fragment, i), {0}};
        if (point_has(&accumulators.corner, fit->pair) ||
            point_has(&accumulators.corner, fit->upper) || !sums->elements[i])
            continue;
        for (int k = 0; k < 4; k++) {
            int number = accumulator_at(fit, &sums->fragment, &accumulators.corner, k);
            accumulators.sums[k] = sums_apart || number < 0 ? zero : sums->elements[number];
        }
        LIST_PUSH(emitter->arena, all, accumulators);
    }
    bool alternates = all.count == 1 && count >= LONG_CHAIN;
    if (alternates)
        multiply_alternately(emitter, fit, operands, steps, count, opaque, all.items);
    for (size_t step = 0; !alternates && step < count; step++)
        for (size_t i = 0; i < all.count; i++)
            multiply_once(emitter, fit, operands, &steps[step], opaque, &all.items[i]);
    for (size_t i = 0; i < 4 * all.count; i++) {
        int number = accumulator_at(fit, &sums->fragment, &all.items[i / 4].corner, (int)(i % 4));
        Reg sum = all.items[i / 4].sums[i % 4];
        if (number >= 0)
            sums->elements[number] =
                sums_apart ? emit_binary(builder, T_ADD, sums->elements[number], sum) : sum;
    }
}

static Tile add_product(Emitter *emitter, const TileOp *op, Tile sums, bool fresh) {
    Tile operands[2];
    for (int i = 0; fresh && i < sums.fragment.count; i++)
        sums.elements[i] = sums.elements[i] ? zero_sum(emitter, op->contract.fit) : 0;
    for (int side = 0; side < 2; side++)
        operands[side] = operand_tile(emitter, op, side);
    PointList steps = depth_steps(emitter, op);
    size_t batch = steps_per_sum(op, steps.count);
    ping_pong_wait(emitter);
    for (size_t done = 0; done < steps.count; done += batch)
        multiply_steps(emitter, op->contract.fit, operands, steps.items + done,
                       batch < steps.count - done ? batch : steps.count - done, &sums);
    ping_pong_signal(emitter);
    return sums;
}

Tile multiply_by_mma(Emitter *emitter, const TileOp *op) {
    return multiply_within_ranges(emitter, op, add_product);
}
