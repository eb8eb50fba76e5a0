/* Logarithms, and the powers that are built on them. The special function unit's log2 has only a
 * small *absolute* error near 1, so it serves for nothing but 0, infinity and negative numbers. */
#include "compiler/scalar/real.h"

enum { SUBNORMAL_SHIFT = 24 };

/* `unusual` where x is subnormal, which the special function unit would take for 0. */
static Reg if_subnormal(Builder *builder, Reg x, float unusual, float usual) {
    return emit_select(builder, is_below(builder, x, FLT_MIN), emit_f32(builder, unusual),
                       emit_f32(builder, usual));
}

static Reg normalized(Builder *builder, Reg x) {
    return times(builder, x, if_subnormal(builder, x, 1 << SUBNORMAL_SHIFT, 1));
}

Reg real_rsqrt(Builder *builder, Reg x) {
    Reg root = real_unary(builder, T_RSQRT, normalized(builder, x));
    return times(builder, root, if_subnormal(builder, x, 1 << (SUBNORMAL_SHIFT / 2), 1));
}

/* The i32 n for which a positive, normal x lies between 2^n sqrt(1/2) and 2^n sqrt(2). */
static Reg doublings_of(Builder *builder, Reg x) {
    Reg above =
        with_integer(builder, T_SUBTRACT, as_bits(builder, x), bits_of_real((float)M_SQRT1_2));
    return with_integer(builder, T_SHIFT_RIGHT_SIGNED, above, F32_FRACTION_BITS);
}

/* x / 2^doublings, where both are normal or there are no doublings. */
static Reg halved(Builder *builder, Reg x, Reg doublings) {
    Reg field = with_integer(builder, T_SHIFT_LEFT, doublings, F32_FRACTION_BITS);
    return as_real(builder, minus(builder, as_bits(builder, x), field));
}

/* A positive number as 2^exponent * (1 + offset), with the offset between -0.293 and 0.415. */
typedef struct {
    Reg exponent, offset;
} Split;

static Split split_exponent(Builder *builder, Reg x) {
    Reg normal = normalized(builder, x), doublings = doublings_of(builder, normal);
    return (Split){minus(builder, real_unary(builder, T_TO_FLOAT, doublings),
                         if_subnormal(builder, x, SUBNORMAL_SHIFT, 0)),
                   with_real(builder, T_SUBTRACT, halved(builder, normal, doublings), 1)};
}

/* (log(1 + u) - u) / u, for the offset u of a Split. */
static Reg log_excess(Builder *builder, Reg u) {
    return times(builder, u,
                 POLYNOMIAL(builder, u, -0.499999881F, 0.333333254F, -0.250016093F, 0.200020134F,
                            -0.166084304F, 0.141805962F, -0.132475004F, 0.129147291F,
                            -0.0762317032F));
}

static Reg natural_log(Builder *builder, Split split) {
    Reg fraction = emit_fma(builder, split.offset, log_excess(builder, split.offset), split.offset);
    return add_scaled(builder, split.exponent, LN_2, fraction);
}

/* `logarithm` where x is positive and finite; else -inf, inf or NaN. */
static Reg where_defined(Builder *builder, Reg x, Reg logarithm) {
    Reg coarse = real_unary(builder, T_LOG2, normalized(builder, x));
    return emit_select(builder, is_below(builder, coarse, INFINITY), logarithm, coarse);
}

Reg real_log(Builder *builder, Reg x) {
    return where_defined(builder, x, natural_log(builder, split_exponent(builder, x)));
}

Reg real_log2(Builder *builder, Reg x) {
    Split split = split_exponent(builder, x);
    Reg slope = POLYNOMIAL(builder, log_excess(builder, split.offset), LOG2_E_REST, LOG2_E);
    Reg fraction = add_scaled(builder, split.offset, LOG2_E, times(builder, split.offset, slope));
    return where_defined(builder, x, plus(builder, split.exponent, fraction));
}

/* The rounded 1 + x gives only the exponent n. The offset is x / 2^n - (1 - 1 / 2^n). */
Reg real_log1p(Builder *builder, Reg x) {
    Reg sum = with_real(builder, T_ADD, x, 1), doublings = doublings_of(builder, sum);
    Reg one = emit_f32(builder, 1);
    Reg scaled_one = halved(builder, one, with_integer(builder, T_MIN, doublings, F32_BIAS - 1));
    Split split = {real_unary(builder, T_TO_FLOAT, doublings),
                   minus(builder, halved(builder, x, doublings), minus(builder, one, scaled_one))};
    Reg logarithm = where_defined(builder, sum, natural_log(builder, split));
    return emit_select(builder, with_real(builder, T_EQUAL, x, 0), x, logarithm);
}

/* Powers: 2^(y log2 x). An error in the exponent is a relative one of the result, so both steps
 * carry about 30 bits. That makes the result exact wherever an f32 can hold it. */

/* A number as the sum of two f32, the second much the smaller. */
typedef struct {
    Reg high, low;
} Precise;

/* For a finite, positive x: log2(1 + u) = 2 log2(e) atanh s, where s = u / (u + 2). */
static Precise precise_log2(Builder *builder, Reg x) {
    const float slope = 2 * LOG2_E;
    Split split = split_exponent(builder, x);
    Reg u = split.offset;
    Reg inverse = real_unary(builder, T_RECIPROCAL, with_real(builder, T_ADD, u, 2));
    Reg s = times(builder, u, inverse), square = times(builder, s, s);
    Reg residue = emit_fma(builder, negated(builder, s), u, add_scaled(builder, s, -2, u));
    Reg s_error = times(builder, residue, inverse);

    Reg high = add_scaled(builder, s, slope, split.exponent);
    Reg low = add_scaled(builder, s, slope, minus(builder, split.exponent, high));
    low = emit_fma(builder, s_error, POLYNOMIAL(builder, square, slope, slope), low);
    Reg tail = POLYNOMIAL(builder, square, /* |s| < 0.1716 */
                          2 * LOG2_E_REST, 0.961796701F, 0.577082872F, 0.411704183F, 0.340262175F);
    low = emit_fma(builder, s, tail, low);

    Reg sum = plus(builder, high, low);
    return (Precise){sum, plus(builder, minus(builder, high, sum), low)};
}

/* For an exponent whose magnitude is at most 252. */
static Reg precise_exp2(Builder *builder, Precise exponent) {
    Reg carried = with_real(builder, T_ADD, exponent.high, INTEGER_CARRIER);
    Reg f = minus(builder, exponent.high, with_real(builder, T_SUBTRACT, carried, INTEGER_CARRIER));
    Reg line = POLYNOMIAL(builder, f, 1, LN_2);
    Reg rest = add_scaled(builder, f, LN_2, minus(builder, emit_f32(builder, 1), line));
    Reg curve = POLYNOMIAL(builder, f, /* |f| <= 0.5 */
                           LN_2_REST, 0.240226507F, 0.055504106F, 0.00961808022F, 0.00133338815F,
                           0.000154551439F, 1.51873901e-05F);
    rest = emit_fma(builder, f, curve, rest);
    rest = emit_fma(builder, plus(builder, line, rest),
                    with_real(builder, T_MULTIPLY, exponent.low, LN_2), rest);

    /* Two factors, since one cannot reach the ends of the range. */
    Reg biased = with_integer(builder, T_SUBTRACT, as_bits(builder, carried),
                              bits_of_real(INTEGER_CARRIER) - (int64_t)2 * F32_BIAS);
    Reg half = with_integer(builder, T_SHIFT_RIGHT, biased, 1);
    return times(builder, times(builder, plus(builder, line, rest), power_of_two(builder, half)),
                 power_of_two(builder, minus(builder, biased, half)));
}

static Reg power_of_magnitude(Builder *builder, Reg x, Reg y) {
    Precise logarithm = precise_log2(builder, x);
    Reg high = where_defined(builder, x, logarithm.high), product = times(builder, y, high);
    Reg error = emit_fma(builder, y, high, negated(builder, product));
    Precise exponent = {product, emit_fma(builder, y, logarithm.low, error)};
    /* Far out of range the unit's 0, infinity or NaN will do. */
    Reg power = emit_select(builder, is_below(builder, product, 252),
                            precise_exp2(builder, exponent), real_unary(builder, T_EXP2, product));

    /* These two give 1 even beside an infinity or a NaN. */
    Reg is_one = with_real(builder, T_EQUAL, x, 1);
    is_one = emit_or(builder, is_one, with_real(builder, T_EQUAL, y, 0));
    return emit_select(builder, is_one, emit_f32(builder, 1), power);
}

static Reg is_fractional(Builder *builder, Reg x) {
    return emit_binary(builder, T_NOT_EQUAL, real_unary(builder, T_FLOOR, x), x);
}

Reg real_pow(Builder *builder, Reg x, Reg y) {
    enum { MOST_FACTORS = 4 };
    Reg product = x;
    for (int factors = 1; factors <= MOST_FACTORS; factors++) {
        if (reg_equals(builder, y, bits_of_real((float)factors)))
            return product;
        product = times(builder, product, x);
    }

    Reg power = power_of_magnitude(builder, real_unary(builder, T_ABS, x), y);
    Reg has_fraction = is_fractional(builder, y);
    Reg is_odd = is_fractional(builder, with_real(builder, T_MULTIPLY, y, 0.5F));
    is_odd = emit_and(builder, is_odd, emit_not(builder, has_fraction));
    power = emit_select(builder, is_odd, with_sign(builder, power, x), power);
    Reg is_complex = emit_and(builder, has_fraction, with_real(builder, T_LESS, x, 0));
    is_complex = emit_and(builder, is_complex, is_below(builder, x, INFINITY));
    return emit_select(builder, is_complex, emit_f32(builder, NAN), power);
}
