/* Sine and cosine: the angle is reduced by whole quarter turns, and a polynomial does the rest. */
#include "compiler/scalar/real.h"

/* From here on, three f32 do not hold enough digits of pi. */
#define LARGE_ANGLE 0x1p17F

/* An angle as `quarters` * pi / 2 + `rest`. Only the low two bits of the i32 `quarters` count. */
typedef struct {
    Reg quarters, rest;
} Angle;

/* Cody and Waite's method, with pi / 2 in three parts. The fused first step is exact. */
static Angle reduce_small(Builder *builder, Reg x) {
    Reg carried = POLYNOMIAL(builder, x, INTEGER_CARRIER, (float)M_2_PI);
    Reg count = with_real(builder, T_SUBTRACT, carried, INTEGER_CARRIER);
    x = add_scaled(builder, count, -0x1.921fb4p0F, x);
    x = add_scaled(builder, count, -0x1.4442dp-24F, x);
    return (Angle){as_bits(builder, carried), add_scaled(builder, count, -0x1.84698ap-48F, x)};
}

static Reg widened(Builder *builder, Reg word) {
    return emit_unary(builder, T_ZERO_EXTEND, REG_I64, word);
}

/* As i64, the three words of 2 / pi from bit `first` on. Bit 32 is the first behind the point. */
static void digits_of_two_over_pi(Builder *builder, Reg first, Reg *digits) {
    static const uint32_t words[] = {0,          0xa2f9836e, 0x4e441529, 0xfc2757d1,
                                     0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab};
    enum { SPANNED = 4 };
    Reg spanned[SPANNED];
    for (int i = 0; i < SPANNED; i++) {
        spanned[i] = emit_i32(builder, (int32_t)words[i]);
        for (int k = 1; k + SPANNED <= (int)COUNT_OF(words); k++)
            spanned[i] =
                emit_select(builder, with_integer(builder, T_LESS, first, (int64_t)k * WORD_BITS),
                            spanned[i], emit_i32(builder, (int32_t)words[i + k]));
    }
    Reg shift = widened(builder, with_integer(builder, T_AND, first, WORD_BITS - 1));
    for (int i = 0; i + 1 < SPANNED; i++) {
        Reg upper = with_integer(builder, T_SHIFT_LEFT, widened(builder, spanned[i]), WORD_BITS);
        Reg pair = emit_or(builder, upper, widened(builder, spanned[i + 1]));
        digits[i] = with_integer(builder, T_SHIFT_RIGHT,
                                 emit_binary(builder, T_SHIFT_LEFT, pair, shift), WORD_BITS);
    }
}

/* Payne and Hanek's method: x * 2 / pi modulo 4, in an i64 with 62 bits behind the point. Earlier
 * digits of 2 / pi would only add whole turns. */
static Reg quarter_turns(Builder *builder, Reg x) {
    Reg bits = as_bits(builder, real_unary(builder, T_ABS, x)), digits[3];
    Reg significand = with_integer(builder, T_AND, bits, (1 << F32_FRACTION_BITS) - 1);
    significand =
        widened(builder, with_integer(builder, T_OR, significand, 1 << F32_FRACTION_BITS));
    Reg exponent = with_integer(builder, T_SHIFT_RIGHT, bits, F32_FRACTION_BITS);
    digits_of_two_over_pi(
        builder,
        with_integer(builder, T_ADD, exponent, WORD_BITS - 2 - F32_BIAS - F32_FRACTION_BITS),
        digits);
    Reg high =
        with_integer(builder, T_SHIFT_LEFT, times(builder, significand, digits[0]), WORD_BITS);
    Reg low =
        with_integer(builder, T_SHIFT_RIGHT, times(builder, significand, digits[2]), WORD_BITS);
    Reg turns = plus(builder, plus(builder, high, times(builder, significand, digits[1])), low);
    return emit_select(builder, with_real(builder, T_LESS, x, 0),
                       minus(builder, emit_constant(builder, REG_I64, 0), turns), turns);
}

static Angle reduce_large(Builder *builder, Reg x) {
    const double unit = M_PI_2 * 0x1p-64;
    Reg turns = quarter_turns(builder, x);
    Reg nearest = with_integer(builder, T_SHIFT_RIGHT,
                               with_integer(builder, T_ADD, turns, (int64_t)1 << 61), 62);
    Reg fraction = with_integer(builder, T_SHIFT_LEFT, turns, 2);
    Reg high = real_unary(builder, T_TO_FLOAT, fraction);
    Reg low =
        real_unary(builder, T_TO_FLOAT,
                   minus(builder, fraction, emit_unary(builder, T_TO_INTEGER, REG_I64, high)));
    Reg small = add_scaled(builder, high, (float)(unit - (float)unit),
                           with_real(builder, T_MULTIPLY, low, (float)unit));
    /* Adding x * 0 turns an infinity into NaN. */
    small = add_scaled(builder, x, 0, small);
    return (Angle){emit_unary(builder, T_TRUNCATE, REG_I32, nearest),
                   add_scaled(builder, high, (float)unit, small)};
}

static Angle reduce(Builder *builder, Reg x) {
    Angle small = reduce_small(builder, x);
    Reg quarters = emit_variable(builder, small.quarters),
        rest = emit_variable(builder, small.rest);
    Reg is_large = emit_not(builder, is_below(builder, x, LARGE_ANGLE));
    block_open(builder);
    Angle large = reduce_large(builder, x);
    emit_write(builder, quarters, large.quarters);
    emit_write(builder, rest, large.rest);
    emit_if(builder, is_large, block_close(builder), NULL);
    return (Angle){emit_read(builder, quarters), emit_read(builder, rest)};
}

/* sin(x + quarters * pi / 2) */
static Reg sine(Builder *builder, Reg x, int quarters) {
    Angle angle = reduce(builder, x);
    Reg r = angle.rest, square = times(builder, r, r); /* |r| < 0.81 */
    Reg odd = POLYNOMIAL(builder, square, -0.166666523F, 0.00833200663F, -0.000194941153F);
    /* A cube of +0 keeps the sign of a zero. */
    odd = emit_fma(builder, emit_fma(builder, r, square, emit_f32(builder, 0)), odd, r);
    Reg even =
        POLYNOMIAL(builder, square, 1, -0.5F, 0.0416666418F, -0.00138871209F, 2.44103758e-05F);

    Reg quadrant = with_integer(builder, T_ADD, angle.quarters, quarters);
    Reg is_even = with_integer(builder, T_EQUAL, with_integer(builder, T_AND, quadrant, 1), 0);
    Reg bits = as_bits(builder, emit_select(builder, is_even, odd, even));
    Reg sign = with_integer(builder, T_SHIFT_LEFT, with_integer(builder, T_AND, quadrant, 2), 30);
    return as_real(builder, emit_binary(builder, T_XOR, bits, sign));
}

Reg real_sin(Builder *builder, Reg x) {
    return sine(builder, x, 0);
}

Reg real_cos(Builder *builder, Reg x) {
    return sine(builder, x, 1);
}
