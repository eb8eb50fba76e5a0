/* The floats of the microscaling formats, f4e2m1 and f8e8m0, for which Hopper has no instruction.
 *
 * An f4e2m1 has a sign, two bits of exponent and one of fraction. Put at the sign, and astride the
 * lower end of a wider float's exponent, they give the same number over a power of two, subnormal
 * ones included. One product moves them to both places, and a second one scales the result. */
#include "compiler/scalar/parts.h"

#include <math.h>

enum { FLOAT4_SIGN = 8, FLOAT4_LARGEST = 7, POWER_NAN = 0xff, VALUE_BIAS = 8 };

/* Nibbles at the start of each float of `type` in a word, and zeros between, as those floats. They
 * are too small by `float4_scale`. */
static Reg place_float4(Builder *builder, Type type, Reg nibbles) {
    int sign = type_bits(type) - NIBBLE_BITS, fraction = type_fraction_bits(type) - 1;
    int64_t mask = (int64_t)FLOAT4_SIGN << sign | (int64_t)FLOAT4_LARGEST << fraction;
    mask *= type == TYPE_F32 ? 1 : BOTH_HALVES;
    if (sign - fraction >= NIBBLE_BITS)
        return with_integer(builder, T_AND,
                            with_integer(builder, T_MULTIPLY, nibbles, 1 << sign | 1 << fraction),
                            mask);
    /* In an f16 the two copies overlap, and their sum would carry. */
    Reg signs = with_integer(builder, T_AND, nibbles, (int64_t)FLOAT4_SIGN * BOTH_HALVES);
    return emit_binary(builder, T_ADD, with_integer(builder, T_MULTIPLY, nibbles, 1 << fraction),
                       with_integer(builder, T_MULTIPLY, signs, (1 << sign) - (1 << fraction)));
}

static float float4_scale(Type type) {
    return ldexpf(1, -type_least_exponent(type));
}

Reg float4_widen(Builder *builder, Reg nibble) {
    return with_real(builder, T_MULTIPLY, as_real(builder, place_float4(builder, TYPE_F32, nibble)),
                     float4_scale(TYPE_F32));
}

/* The bits that float4_widen made `real` from; without a word if it did not. */
static Bits float4_of(Builder *builder, Reg real) {
    static const Opcode steps[] = {T_MULTIPLY, T_BITCAST, T_AND, T_MULTIPLY};
    Reg nibble = real;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const Instruction *made = reg_made_by(builder, nibble, steps[i]);
        if (!made)
            return (Bits){0};
        nibble = made->operands[0];
    }
    Bits bits = bits_of(builder, nibble);
    /* The builder gives the same register for the same instructions. */
    return bits.width == NIBBLE_BITS && !bits.is_signed && float4_widen(builder, nibble) == real
               ? bits
               : (Bits){0};
}

Reg pair_of_float4(Builder *builder, Type type, Reg low, Reg high) {
    Bits first = float4_of(builder, low), second = float4_of(builder, high);
    if (!first.word || !second.word)
        return 0;
    return fma_pair(
        builder, type, place_float4(builder, type, nibbles_apart(builder, first, second)),
        constant_pair(builder, type, float4_scale(type)), constant_pair(builder, type, -0.0F));
}

/* An instruction takes one constant, and ptxas would copy a second to a register anew for each use.
 * It does not know that the top byte of the thread's number is 0. */
static Reg kept_in_register(Builder *builder, Reg constant) {
    Reg thread = emit(builder, REG_I32, &(Instruction){T_THREAD, .result_count = 1});
    return emit_binary(builder, T_XOR, emit_permute(builder, thread, thread, 0x3333), constant);
}

/* Four codes, as bytes that count `per_unit` for each 1 of their values, from -VALUE_BIAS. A set
 * sign bit selects 0, so one table serves the positive codes, and another the negative ones. */
static Reg look_up_levels(Builder *builder, Reg word, int half, int per_unit) {
    uint32_t tables[2][2] = {{0}};
    for (int code = 0; code < 2 * FLOAT4_SIGN; code++) {
        float value = type_decode(TYPE_F4E2M1, (uint64_t)code).real;
        tables[code / FLOAT4_SIGN][code / WORD_BYTES % 2] |=
            (uint32_t)((value + VALUE_BIAS) * (float)per_unit) << 8 * (code % WORD_BYTES);
    }
    Reg levels[2];
    for (int i = 0; i < 2; i++) {
        Reg codes = with_integer(builder, T_XOR, word, i ? 0x88888888 : 0);
        Reg low = kept_in_register(builder, emit_i32(builder, (int32_t)tables[i][0]));
        Reg high = emit_i32(builder, (int32_t)tables[i][1]);
        codes = with_integer(builder, T_SHIFT_RIGHT, codes, (int64_t)half * HALF_BITS);
        levels[i] =
            emit(builder, REG_I32,
                 &(Instruction){T_LOOK_UP_BYTES, OPERANDS(low, high, codes), .result_count = 1});
    }
    return emit_binary(builder, T_ADD, levels[0], levels[1]);
}

/* The bits that power_widen made `real` from, or 0. */
static Reg exponent_of(Builder *builder, Reg real) {
    const Instruction *made = reg_made_by(builder, real, T_FMA);
    static const Opcode steps[] = {T_BITCAST, T_MAX, T_SHIFT_LEFT};
    Reg exponent = made ? made->operands[2] : 0;
    for (size_t i = 0; exponent && i < COUNT_OF(steps); i++) {
        made = reg_made_by(builder, exponent, steps[i]);
        exponent = made ? made->operands[0] : 0;
    }
    return exponent && power_widen(builder, exponent) == real ? exponent : 0;
}

/* The same, of a power that was then divided by FLOAT4_HEADROOM. */
static Reg exponent_of_shrunk(Builder *builder, Reg real) {
    const Instruction *made = reg_made_by(builder, real, T_MULTIPLY);
    for (int i = 0; made && i < 2; i++)
        if (made->operands[i] == emit_f32(builder, 1.0F / FLOAT4_HEADROOM))
            return exponent_of(builder, made->operands[!i]);
    return 0;
}

/* In both halves of a pair of bf16. The bits 255 give an infinity. */
static Reg power_twice(Builder *builder, Reg exponent) {
    int64_t unit = (int64_t)BOTH_HALVES << type_fraction_bits(TYPE_BF16);
    return with_integer(builder, T_MAX, with_integer(builder, T_MULTIPLY, exponent, unit),
                        unit / 2);
}

/* The levels go into the fraction of a carrier, 32 in a bf16 and 128 in an f16. The scale has so
 * few bits that one instruction can take that away and apply the scale, with no rounding. An
 * infinite scale then gives NaN. The carrier times a large f8e8m0 would overflow, so that must have
 * been shrunk. */
Reg pair_of_scaled_float4(Builder *builder, Type type, Reg low, Reg high, Reg scale) {
    Bits first = float4_of(builder, low), second = float4_of(builder, high);
    if (!first.word || first.word != second.word || (first.bit | second.bit) % NIBBLE_BITS ||
        first.bit / HALF_BITS != second.bit / HALF_BITS || exponent_of(builder, scale))
        return 0;
    int per_unit = type == TYPE_BF16 ? 4 : 8;
    float carrier = ldexpf(1, type_fraction_bits(type)) / (float)per_unit;
    int selector =
        0x5050 | first.bit % HALF_BITS / NIBBLE_BITS | second.bit % HALF_BITS / NIBBLE_BITS << 8;
    Reg carried =
        emit_permute(builder, look_up_levels(builder, first.word, first.bit / HALF_BITS, per_unit),
                     kept_in_register(builder, constant_pair(builder, type, carrier)), selector);
    Reg none = constant_pair(builder, type, -0.0F), exponent = exponent_of_shrunk(builder, scale);
    float removed = -(carrier + VALUE_BIAS);
    if (exponent) {
        Reg powers = power_twice(builder, exponent);
        Reg unit = constant_pair(builder, type, 1.0F / FLOAT4_HEADROOM);
        Reg zero = constant_pair(builder, type, removed / FLOAT4_HEADROOM);
        return fma_pair(builder, type, carried, fma_pair(builder, type, powers, unit, none),
                        fma_pair(builder, type, powers, zero, none));
    }
    Reg scales = emit_narrow_pair(builder, type, scale, scale);
    Reg zero = fma_pair(builder, type, scales, constant_pair(builder, type, removed), none);
    return fma_pair(builder, type, carried, scales, zero);
}

/* The adder does the rounding, next to a number whose last place is the spacing of the codes. Each
 * of the three spacings counts on from where the one before ends, by an even number. */
Reg float4_encode(Builder *builder, Reg real) {
    Reg magnitude =
        with_real(builder, T_MIN, real_unary(builder, T_ABS, real), type_largest(TYPE_F4E2M1));
    Reg code = 0;
    for (int exponent = 0; exponent < 3; exponent++) {
        float carrier = ldexpf(1, F32_FRACTION_BITS - 1 + exponent);
        Reg steps = with_integer(builder, T_SUBTRACT,
                                 as_bits(builder, with_real(builder, T_ADD, magnitude, carrier)),
                                 bits_of_real(carrier) - 2 * exponent);
        /* The codes grow ever more slowly, so the right one is the least. */
        code = code ? emit_binary(builder, T_MIN, code, steps) : steps;
    }
    Reg sign = with_integer(
        builder, T_AND,
        with_integer(builder, T_SHIFT_RIGHT, as_bits(builder, real), WORD_BITS - NIBBLE_BITS),
        FLOAT4_SIGN);
    Reg is_nan = emit_binary(builder, T_NOT_EQUAL, real, real);
    return nibble_as(builder, TYPE_F4E2M1,
                     emit_select(builder, is_nan, code, emit_or(builder, code, sign)));
}

/* The least power is a subnormal number. The bits 255 give an infinity, which times 0 is NaN. */
Reg power_widen(Builder *builder, Reg exponent) {
    Reg bits = with_integer(builder, T_SHIFT_LEFT, exponent, F32_FRACTION_BITS);
    Reg real = as_real(builder, with_integer(builder, T_MAX, bits, 1 << (F32_FRACTION_BITS - 1)));
    return emit_fma(builder, real, emit_f32(builder, 0), real);
}

bool is_widened_power(Builder *builder, Reg real) {
    return exponent_of(builder, real) || exponent_of_shrunk(builder, real);
}

Reg power_encode(Builder *builder, Reg real) {
    Reg magnitude =
        with_real(builder, T_MIN, real_unary(builder, T_ABS, real), type_largest(TYPE_F8E8M0));
    Reg carried =
        with_integer(builder, T_ADD, as_bits(builder, magnitude), 1 << (F32_FRACTION_BITS - 1));
    Reg exponent = emit_select(builder, with_real(builder, T_LESS, magnitude, 0x1.8p-127F),
                               emit_i32(builder, 0),
                               with_integer(builder, T_SHIFT_RIGHT, carried, F32_FRACTION_BITS));
    return emit_select(builder, emit_binary(builder, T_NOT_EQUAL, real, real),
                       emit_i32(builder, POWER_NAN), exponent);
}
