/* One element of an index IR value in one thread IR register, and the operations on it.
 *
 * A bool is a bool register and an f32 an f32 register. An integer of any type is its value, as
 * ir/thread/integer.h makes them. Any other float is its bits, zero-extended in an i32. */
#ifndef DFC_COMPILER_SCALAR_SCALAR_H
#define DFC_COMPILER_SCALAR_SCALAR_H

#include "ir/index/program.h"
#include "ir/thread/integer.h"

Reg scalar_constant(Builder *builder, Type type, Number number);

/* An elementwise operation that gives `type`. `operand_type` is that of its last operand. */
Reg scalar_apply(Builder *builder, Op op, Type type, Type operand_type, const Reg *operands);
/* The same for a value that is marked `rough`. */
Reg scalar_apply_rough(Builder *builder, Op op, const Reg *operands);
/* Correctly rounded quotients of f32, many of which have the same divisor. The GPU's own division
 * has a branch for each; this has one for them all. */
void scalar_divide_together(Builder *builder, const Reg *x, const Reg *y, int count,
                            Reg *quotients);
/* Their rough forms, by one product each. */
void scalar_divide_roughly(Builder *builder, const Reg *x, const Reg *y, int count, Reg *quotients);
/* OP_SHIFTED_EXP, for elements of which many have the same scale and shift. */
void scalar_shifted_exp(Builder *builder, const Reg *x, const Reg *scale, const Reg *shift,
                        int doublings, int count, Reg *powers);
/* 2^x, and 0 if that is subnormal: one instruction. */
Reg scalar_flushed_exp2(Builder *builder, Reg x);

/* Rounds blocks of `length` f32 to f16 that share a power of two, whose exponent is a u8. Each errs
 * by at most 2^-11 of itself, or 2^-39 of its block's greatest finite one, or 2^-151. */
void scalar_share_exponents(Builder *builder, const Reg *x, int length, int blocks, Reg *halves,
                            Reg *exponents);
/* That power of two, as an f32. */
Reg scalar_shared_scale(Builder *builder, Reg exponent);

/* The register type that holds any element of `type`, for variables and shuffles. */
RegType scalar_storage(Type type);
/* An element in a register of that type, and back (which restores what its type says of its range).
 */
Reg scalar_to_storage(Builder *builder, Type type, Reg element);
Reg scalar_from_storage(Builder *builder, Type type, Reg stored);

/* `count` elements as they lie in memory, in i32 words; a last partial word is zero-extended.
 * Packing undoes unpacking for free, converts two floats by one instruction, and turns selects
 * against zero into one mask a word. */
void scalar_pack(Builder *builder, Type type, const Reg *elements, int count, Reg *words);
/* One word of a product's factor, which may lose the sign of a zero. */
Reg scalar_pack_factor(Builder *builder, Type type, const Reg *elements);
void scalar_unpack(Builder *builder, Type type, const Reg *words, int count, Reg *elements);

/* An i32 whose lowest `width` bits are those of the integer, and whose others may be anything. */
Reg scalar_low_bits(Builder *builder, Reg integer, int width);

/* The addresses of a tensor's first byte, and of the one behind its last. */
typedef struct {
    Reg start, end;
} Extent;

/* Adds `element` to the `type` at a global address, atomically, where `condition` holds. A narrow
 * integer takes a compare-and-swap loop on the word around it, or on itself if that word leaves the
 * tensor.
 */
void scalar_add_atomically(Builder *builder, Type type, Reg condition, Reg address, Reg element,
                           Extent tensor);

#endif
