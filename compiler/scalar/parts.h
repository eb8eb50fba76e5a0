/* What the files behind scalar.h share. */
#ifndef DFC_COMPILER_SCALAR_PARTS_H
#define DFC_COMPILER_SCALAR_PARTS_H

#include "compiler/scalar/scalar.h"
#include "ir/thread/opcode.h"

enum { WORD_BYTES = 4, F32_FRACTION_BITS = 23, F32_BIAS = 127 };
enum {
    WORD_BITS = 32,
    HALF_BITS = 16,
    NIBBLE_BITS = 4,
    BOTH_HALVES = 0x10001,
    TF32_MASK = ~0x1fff
};

/* The last place of this f32 is 1: adding a small integer to its bits or its value is the same. */
#define INTEGER_CARRIER 0x1.8p23F

/* A bf16 holds every integer up to this exactly. */
enum { SMALL_INTEGER = 256 };

static inline bool is_small(Facts facts) {
    return facts.low >= -SMALL_INTEGER && facts.high <= SMALL_INTEGER;
}

/* Shorthands: an operation whose second operand is a constant, and one from f32 to f32. */

static inline Reg with_integer(Builder *builder, Opcode opcode, Reg left, int64_t right) {
    return emit_binary(builder, opcode, left,
                       emit_constant(builder, reg_type(builder, left), right));
}

static inline Reg with_real(Builder *builder, Opcode opcode, Reg left, float right) {
    return emit_binary(builder, opcode, left, emit_f32(builder, right));
}

static inline Reg real_unary(Builder *builder, Opcode opcode, Reg real) {
    return emit_unary(builder, opcode, REG_F32, real);
}

static inline Reg as_bits(Builder *builder, Reg real) {
    return emit_unary(builder, T_BITCAST, REG_I32, real);
}

static inline Reg as_real(Builder *builder, Reg bits) {
    return emit_unary(builder, T_BITCAST, REG_F32, bits);
}

/* bytes.c: elements that are narrower than a word, as fields of words. */

/* Where an element's bits lie: in `word` from byte `offset` up. */
typedef struct {
    Reg word;
    int offset;
} Field;

/* An element that was unpacked is found in the word that it came from; any other in itself. */
Field field_of(const Builder *builder, Reg element, int bytes);
Reg field_extract(Builder *builder, Field field, int bytes, bool is_signed);
/* The word that holds `count` fields side by side from bit 0 up, and zeros above them. */
Reg fields_join(Builder *builder, const Field *fields, int count, int bytes);
Reg emit_permute(Builder *builder, Reg low, Reg high, int selector);

/* An element that is `value` where `condition` holds, and zero elsewhere. */
typedef struct {
    Reg condition, value;
} Masked;

/* The condition is the constant true unless `element` is a selection against zero. */
Masked masked_of(Builder *builder, Reg element);

/* cast.c */

Reg cast_element(Builder *builder, Type to, Type from, Reg element);
Reg emit_narrow_pair(Builder *builder, Type type, Reg low, Reg high);
/* The f32 of which `element` is the rounding to `type`, if one T_NARROW_PAIR made it; else 0. */
Reg narrowed_from(const Builder *builder, Type type, Reg element);
/* Where the 16-bit float lies that `real` was widened from; without a word if there is none. */
Field widened_from(const Builder *builder, Type type, Reg real);

/* runs.c */

/* `width` bits of `word`, from `bit` up. */
typedef struct {
    Reg word;
    int bit, width;
    bool is_signed;
} Bits;

/* Any i32 is at least all the bits of itself. */
Bits bits_of(Builder *builder, Reg integer);
/* A word with one run in each half, and anything around them. They are at the start of their
 * halves, or end within `room` bits of it. */
Bits side_by_side(Builder *builder, Bits low, Bits high, int room);
/* A word with a run of four bits at the start of each half, and zeros around them. */
Reg nibbles_apart(Builder *builder, Bits low, Bits high);
/* The element of a 4-bit type that the lowest bits of an i32 are. */
Reg nibble_as(Builder *builder, Type type, Reg word);
Reg bitcast_element(Builder *builder, Type to, Type from, Reg element);

/* levels.c: each gives 0 for anything but levels. A pair is a word with two floats of `type`. */

/* 0 unless `type` holds the number. */
Reg constant_pair(Builder *builder, Type type, float real);
/* 0 if an operand is. */
Reg fma_pair(Builder *builder, Type type, Reg a, Reg b, Reg addend);

/* A small integer that is a run of bits plus a constant, and perhaps less another run. */
Reg level_to_real(Builder *builder, Reg integer);
/* Two f32 that were made so, as a word of two 16-bit floats. Nothing is rounded. */
Reg pair_of_levels(Builder *builder, Type type, Reg low, Reg high);
/* The same, but they may have been scaled and offset by values of `type`, and are rounded. */
Reg pair_of_scaled_levels(Builder *builder, Type type, Reg low, Reg high);

/* microscaling.c */

Reg float4_widen(Builder *builder, Reg nibble);
/* Two f32 that were made so, as a pair; 0 for any others. */
Reg pair_of_float4(Builder *builder, Type type, Reg low, Reg high);
/* The same, times a widened f8e4m3 or f8e8m0. It gives 0 for -0. An f8e8m0 must have been shrunk.
 */
Reg pair_of_scaled_float4(Builder *builder, Type type, Reg low, Reg high, Reg scale);
Reg float4_encode(Builder *builder, Reg real);
/* From an f8e8m0 to an f32, whether an f32 was made so and perhaps shrunk, and back. */
Reg power_widen(Builder *builder, Reg exponent);
bool is_widened_power(Builder *builder, Reg real);
Reg power_encode(Builder *builder, Reg real);

/* float8.c: for targets that have no instruction for it. */

/* Two f16 from the two 8-bit floats at `pair`; those of f8e4m3 are 256 times too small. */
Reg float8_pair_to_halves(Builder *builder, Type type, Field pair);
Reg float8_encode(Builder *builder, Type type, Reg real);

#endif
