/* /, // and % of floats. The last two go by the exact remainder, which a rounded quotient cannot
 * give. */
#include "compiler/scalar/real.h"

static bool is_power_of_two(const Builder *builder, Reg y) {
    int64_t bits;
    int exponent;
    return reg_is_constant(builder, y, &bits) && isnormal(1 / real_of_bits(bits)) &&
           fabsf(frexpf(real_of_bits(bits), &exponent)) == 0.5F;
}

static Reg reciprocal(Builder *builder, Reg y) {
    return emit_binary(builder, T_DIVIDE, emit_f32(builder, 1), y);
}

static Reg divide_by(Builder *builder, Opcode opcode, Reg x, Reg y) {
    return is_power_of_two(builder, y) ? times(builder, x, reciprocal(builder, y))
                                       : emit_binary(builder, opcode, x, y);
}

Reg real_divide(Builder *builder, Reg x, Reg y) {
    return divide_by(builder, T_DIVIDE, x, y);
}

Reg rough_divide(Builder *builder, Reg x, Reg y) {
    return divide_by(builder, T_ROUGH_DIVIDE, x, y);
}

/* An i32 that orders floats by magnitude, except that zero comes last. */
static Reg rank_of(Builder *builder, Reg x) {
    return with_integer(builder, T_ADD, with_integer(builder, T_MULTIPLY, as_bits(builder, x), 2),
                        INT32_MAX);
}

/* Whether no step of `corrected_quotient` can overflow, underflow or lose the sign of a zero. */
static Reg are_moderate(Builder *builder, const Reg *x, const Reg *y, int count) {
    Reg least = rank_of(builder, x[0]), greatest = real_unary(builder, T_ABS, x[0]);
    Reg moderate = emit_bool(builder, true);
    for (int i = 0; i < count; i++) {
        least = emit_binary(builder, T_MIN, least, rank_of(builder, x[i]));
        greatest = emit_binary(builder, T_MAX, greatest, real_unary(builder, T_ABS, x[i]));
        if (i > 0 && y[i] == y[i - 1])
            continue;
        moderate = emit_and(builder, moderate, with_real(builder, T_LESS, y[i], 0x1p32F));
        moderate = emit_and(builder, moderate,
                            emit_binary(builder, T_LESS, emit_f32(builder, 0x1p-32F), y[i]));
    }
    moderate = emit_and(builder, moderate, with_real(builder, T_LESS, greatest, 0x1p90F));
    return emit_and(
        builder, moderate,
        emit_binary(builder, T_LESS, rank_of(builder, emit_f32(builder, 0x1p-90F)), least));
}

/* Markstein's method: with the correctly rounded reciprocal, one correction rounds correctly. */
static Reg corrected_quotient(Builder *builder, Reg x, Reg y) {
    Reg inverse = reciprocal(builder, y), guess = times(builder, x, inverse);
    Reg excess = emit_fma(builder, guess, y, negated(builder, x));
    return emit_fma(builder, negated(builder, excess), inverse, guess);
}

static Block *divide_each(Builder *builder, Reg (*divide)(Builder *, Reg, Reg), const Reg *x,
                          const Reg *y, int count, const Reg *variables) {
    block_open(builder);
    for (int i = 0; i < count; i++)
        emit_write(builder, variables[i], divide(builder, x[i], y[i]));
    return block_close(builder);
}

void scalar_divide_together(Builder *builder, const Reg *x, const Reg *y, int count,
                            Reg *quotients) {
    bool is_scaling = is_power_of_two(builder, y[0]);
    for (int i = 0; i < count; i++)
        is_scaling &= y[i] == y[0];
    for (int i = 0; i < count; i++)
        quotients[i] = is_scaling ? real_divide(builder, x[i], y[i]) : emit_variable(builder, x[i]);
    if (is_scaling)
        return;
    Reg extreme = emit_not(builder, are_moderate(builder, x, y, count));
    Block *quick = divide_each(builder, corrected_quotient, x, y, count, quotients);
    emit_if(builder, extreme, divide_each(builder, real_divide, x, y, count, quotients), quick);
    for (int i = 0; i < count; i++)
        quotients[i] = emit_read(builder, quotients[i]);
}

/* A subnormal divisor has no reciprocal, so a rare branch scales it and its dividends up. The
 * reciprocal of a huge one is subnormal, but keeps 21 bits. */
void scalar_divide_roughly(Builder *builder, const Reg *x, const Reg *y, int count,
                           Reg *quotients) {
    Reg *scales = ARENA_ARRAY(builder->arena, Reg, (size_t)count);
    Reg one = emit_f32(builder, 1), any_tiny = emit_bool(builder, false);
    for (int i = 0; i < count; i++) {
        Reg is_tiny = is_below(builder, y[i], FLT_MIN);
        scales[i] = emit_select(builder, is_tiny, emit_f32(builder, 0x1p24F), one);
        any_tiny = i > 0 && y[i] == y[i - 1] ? any_tiny : emit_or(builder, any_tiny, is_tiny);
        quotients[i] = emit_variable(builder, x[i]);
    }
    block_open(builder);
    for (int i = 0; i < count; i++)
        emit_write(builder, quotients[i], times(builder, x[i], scales[i]));
    emit_if(builder, any_tiny, block_close(builder), NULL);
    for (int i = 0; i < count; i++)
        quotients[i] = times(builder, emit_read(builder, quotients[i]),
                             rough_divide(builder, one, times(builder, y[i], scales[i])));
}

/* A significand shifted by this much still fits 64 bits. */
enum { BITS_PER_STEP = 39 };

/* A magnitude as significand * 2^(exponent - 150). */
typedef struct {
    Reg significand, exponent;
} Parts;

static Parts parts_of(Builder *builder, Reg magnitude) {
    Reg bits = as_bits(builder, magnitude);
    Reg exponent = with_integer(builder, T_SHIFT_RIGHT, bits, F32_FRACTION_BITS);
    exponent = with_integer(builder, T_MAX, exponent, 1);
    Reg excess = with_integer(builder, T_SUBTRACT, exponent, 1);
    excess = with_integer(builder, T_SHIFT_LEFT, excess, F32_FRACTION_BITS);
    Reg significand = emit_binary(builder, T_SUBTRACT, bits, excess);
    return (Parts){emit_unary(builder, T_ZERO_EXTEND, REG_I64, significand), exponent};
}

/* Long division of the significands, for finite magnitudes with x >= y > 0. */
static Reg magnitude_remainder(Builder *builder, Reg x, Reg y) {
    Parts dividend = parts_of(builder, x), divisor = parts_of(builder, y);
    Reg modulus = with_integer(builder, T_MAX, divisor.significand, 1);
    Reg gap = emit_binary(builder, T_SUBTRACT, dividend.exponent, divisor.exponent);
    Reg pending = emit_variable(builder, with_integer(builder, T_MAX, gap, 0));
    Reg rest = emit_variable(builder, dividend.significand);

    block_open(builder);
    Reg bits = emit_read(builder, pending);
    Reg step = with_integer(builder, T_MIN, bits, BITS_PER_STEP);
    Reg count = emit_unary(builder, T_ZERO_EXTEND, REG_I64, step);
    Reg shifted = emit_binary(builder, T_SHIFT_LEFT, emit_read(builder, rest), count);
    emit_write(builder, rest, emit_binary(builder, T_REMAINDER, shifted, modulus));
    emit_write(builder, pending, emit_binary(builder, T_SUBTRACT, bits, step));
    emit_break_if(builder, emit_binary(builder, T_EQUAL, bits, step));
    emit_loop(builder, block_close(builder));

    Reg fraction = real_unary(builder, T_TO_FLOAT, emit_read(builder, rest));
    fraction = with_real(builder, T_MULTIPLY, fraction, 0x1p-23F);
    Reg scale = with_integer(builder, T_SHIFT_LEFT, divisor.exponent, F32_FRACTION_BITS);
    return emit_binary(builder, T_MULTIPLY, fraction, as_real(builder, scale));
}

/* C's fmod: it has the sign of x. */
static Reg truncated_remainder(Builder *builder, Reg x, Reg y) {
    Reg dividend = real_unary(builder, T_ABS, x), divisor = real_unary(builder, T_ABS, y);
    Reg rest = magnitude_remainder(builder, dividend, divisor);
    rest = emit_select(builder, emit_binary(builder, T_LESS, dividend, divisor), dividend, rest);
    rest = with_sign(builder, rest, x);
    Reg exists = emit_binary(builder, T_LESS, emit_f32(builder, 0), divisor);
    exists = emit_and(builder, exists, with_real(builder, T_LESS, dividend, INFINITY));
    return emit_select(builder, exists, rest, emit_f32(builder, NAN));
}

/* An f32 whose sign is that of x * y. */
static Reg product_sign(Builder *builder, Reg x, Reg y) {
    Reg bits = as_bits(builder, x);
    return as_real(builder, emit_binary(builder, T_XOR, bits, as_bits(builder, y)));
}

/* Whether truncation, which left `rest`, rounded the quotient up. */
static Reg rounded_up(Builder *builder, Reg rest, Reg y) {
    Reg signs_differ =
        with_integer(builder, T_LESS, as_bits(builder, product_sign(builder, rest, y)), 0);
    return emit_and(builder, signs_differ, with_real(builder, T_NOT_EQUAL, rest, 0));
}

Reg real_modulo(Builder *builder, Reg x, Reg y) {
    Reg rest = truncated_remainder(builder, x, y);
    Reg wrapped = emit_binary(builder, T_ADD, rest, y);
    rest = emit_select(builder, rounded_up(builder, rest, y), wrapped, rest);
    return with_sign(builder, real_unary(builder, T_ABS, rest), y);
}

/* round((x - rest) / y) */
static Reg whole_quotient(Builder *builder, Reg x, Reg rest, Reg y) {
    Reg multiple = emit_binary(builder, T_SUBTRACT, x, rest);
    return real_unary(builder, T_ROUND, emit_binary(builder, T_DIVIDE, multiple, y));
}

Reg real_floor_divide(Builder *builder, Reg x, Reg y) {
    Reg rest = truncated_remainder(builder, x, y);
    Reg quotient = whole_quotient(builder, x, rest, y);

    /* A large quotient is a few off, and what it leaves over says by how many. */
    Reg left_over = emit_fma(builder, real_unary(builder, T_NEGATE, quotient), y, x);
    Reg error = whole_quotient(builder, left_over, rest, y), zero = emit_f32(builder, 0);
    Reg is_finite = with_real(builder, T_LESS, real_unary(builder, T_ABS, error), INFINITY);
    error = emit_select(builder, is_finite, error, zero);
    Reg lowered = with_real(builder, T_SUBTRACT, error, 1);
    error = emit_select(builder, rounded_up(builder, rest, y), lowered, error);
    quotient = real_unary(builder, T_ABS, emit_binary(builder, T_ADD, quotient, error));
    quotient = with_sign(builder, quotient, product_sign(builder, x, y));

    Reg unbounded = emit_binary(builder, T_DIVIDE, x, y);
    return emit_select(builder, with_real(builder, T_EQUAL, y, 0), unbounded, quotient);
}
