/* The language's element types, and the exact conversions between their bits and numbers. */
#ifndef DFC_IR_INDEX_TYPE_H
#define DFC_IR_INDEX_TYPE_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TYPE_BOOL,
    TYPE_I8,
    TYPE_U8,
    TYPE_I32,
    TYPE_I64,
    TYPE_F8E4M3,
    TYPE_F8E5M2,
    TYPE_F16,
    TYPE_BF16,
    TYPE_F32,
    TYPE_I16,
    TYPE_U16,
    TYPE_U32,
    TYPE_F8E8M0, /* a power of two, with no sign and no zero */
    /* Only values have these, and no argument. In memory, one of 4 bits takes a byte. */
    TYPE_I4,
    TYPE_U4,
    TYPE_F4E2M1,
    TYPE_TF32, /* an f32 whose lowest 13 bits are zero */
    TYPE_COUNT
} Type;

#define ARGUMENT_TYPE_COUNT TYPE_I4

/* A value of some type: `integer` for bool and the integers, `real` for the floats. */
typedef union {
    int64_t integer;
    float real;
} Number;

const char *type_name(Type type);
/* Takes PyTorch's names too. */
bool type_from_name(const char *name, Type *type);
/* Whether the name of the type means it wherever it stands. That of a type which came after 0.1.0
 * yields to a program's own use of the name. */
bool type_name_is_reserved(Type type);
int type_bytes(Type type);
/* The width that `bitcast` and `unpack` go by. */
int type_bits(Type type);
bool type_is_float(Type type);
/* False for bool. */
bool type_is_integer(Type type);
/* The range of bool or an integer type. */
int64_t type_least(Type type);
int64_t type_greatest(Type type);
/* The greatest finite number of a float type. */
float type_largest(Type type);
/* Of a float type: the bits after the point, and the exponent of its least normal number. */
int type_fraction_bits(Type type);
int type_least_exponent(Type type);
/* Whether every number of `narrow` is one of `wide`. The former has 4 bits. */
bool type_holds(Type wide, Type narrow);

/* The bits that hold `number` in memory, zero-extended. Floats round to nearest even and those
 * of 8 or 4 bits saturate; integers wrap. What was decoded encodes to the same bits, so an infinity
 * stays one in f8e5m2, where a cast would saturate it. */
uint64_t type_encode(Type type, Number number);
Number type_decode(Type type, uint64_t bits);

/* The language's cast. An integer becomes a narrow float by way of f32. */
Number type_cast(Type to, Type from, Number number);

/* A bf16 holds every f4e2m1 times every f8e8m0 that is divided by this. */
enum { FLOAT4_HEADROOM = 32 };

/* The types that tensor cores multiply, a bit for each. */
enum {
    FACTOR_TYPES = 1U << TYPE_I8 | 1U << TYPE_U8 | 1U << TYPE_F8E4M3 | 1U << TYPE_F8E5M2 |
                   1U << TYPE_F16 | 1U << TYPE_BF16 | 1U << TYPE_TF32
};

static inline bool type_is_factor(Type type) {
    return FACTOR_TYPES & 1U << type;
}

/* The type in which `+=` sums its terms for a tensor of this one. */
static inline Type type_added_as(Type type) {
    return type_is_float(type) ? TYPE_F32 : type;
}

#endif
