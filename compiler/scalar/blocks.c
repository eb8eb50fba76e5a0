/* Blocks of f16 that share an exponent. */
#include "compiler/scalar/real.h"

enum { TOP_EXPONENT = 14 }; /* of a block's greatest f16, which rounding cannot take to infinity */

static Reg greatest_magnitude(Builder *builder, const Reg *x, int count) {
    if (count == 1)
        return real_unary(builder, T_ABS, x[0]);
    return emit_binary(builder, T_MAX, greatest_magnitude(builder, x, count / 2),
                       greatest_magnitude(builder, x + count / 2, count - count / 2));
}

/* The greatest finite magnitude of each block, or `least`. T_MAX ignores a NaN, but an infinity
 * would scale the other elements to nothing. The branch for that also keeps ptxas from measuring
 * all of a thread's blocks before it stores the first. */
static void measure_blocks(Builder *builder, const Reg *x, int length, int blocks, Reg least,
                           Reg *tops) {
    Reg any_infinite = emit_bool(builder, false);
    for (int i = 0; i < blocks; i++) {
        Reg top = emit_binary(builder, T_MAX,
                              greatest_magnitude(builder, x + (size_t)i * length, length), least);
        any_infinite = emit_or(builder, any_infinite, with_real(builder, T_EQUAL, top, INFINITY));
        tops[i] = emit_variable(builder, top);
    }
    block_open(builder);
    for (int i = 0; i < blocks; i++) {
        Reg top = least;
        /* Adding 0 times itself turns an infinity into a NaN. */
        for (int k = i * length; k < (i + 1) * length; k++)
            top = emit_binary(builder, T_MAX, top,
                              real_unary(builder, T_ABS, add_scaled(builder, x[k], 0, x[k])));
        emit_write(builder, tops[i], top);
    }
    emit_if(builder, any_infinite, block_close(builder), NULL);
    for (int i = 0; i < blocks; i++)
        tops[i] = emit_read(builder, tops[i]);
}

/* A scale and its reciprocal are both normal numbers. */
void scalar_share_exponents(Builder *builder, const Reg *x, int length, int blocks, Reg *halves,
                            Reg *exponents) {
    measure_blocks(builder, x, length, blocks, emit_f32(builder, ldexpf(FLT_MIN, TOP_EXPONENT)),
                   exponents);
    for (int i = 0; i < blocks; i++) {
        Reg biased =
            with_integer(builder, T_SHIFT_RIGHT, as_bits(builder, exponents[i]), F32_FRACTION_BITS);
        Reg exponent = with_integer(builder, T_SUBTRACT, biased, TOP_EXPONENT);
        Reg reciprocal = power_of_two(
            builder, emit_binary(builder, T_SUBTRACT, emit_i32(builder, 2 * F32_BIAS), exponent));
        for (int k = i * length; k < (i + 1) * length; k++)
            halves[k] = cast_element(builder, TYPE_F16, TYPE_F32, times(builder, x[k], reciprocal));
        exponents[i] = scalar_from_storage(builder, TYPE_U8, exponent);
    }
}

Reg scalar_shared_scale(Builder *builder, Reg exponent) {
    return power_of_two(builder, scalar_to_storage(builder, TYPE_U8, exponent));
}
