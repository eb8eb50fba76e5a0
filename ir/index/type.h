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
    TYPE_COUNT
} Type;

/* A value of some type: `integer` for bool and the integers, `real` for the floats. */
typedef union {
    int64_t integer;
    float real;
} Number;

const char *type_name(Type type);
/* Takes PyTorch's names too. */
bool type_from_name(const char *name, Type *type);
int type_bytes(Type type);
bool type_is_float(Type type);
/* False for bool. */
bool type_is_integer(Type type);
/* The range of bool or an integer type. */
int64_t type_least(Type type);
int64_t type_greatest(Type type);
/* The greatest finite number of a float type. */
float type_largest(Type type);

/* The bits that hold `number` in memory, zero-extended. Floats round to nearest even and 8-bit
 * floats saturate; integers wrap. What was decoded encodes to the same bits, so an infinity stays
 * one in f8e5m2, where a cast would saturate it. */
uint64_t type_encode(Type type, Number number);
Number type_decode(Type type, uint64_t bits);

/* The language's cast. An integer becomes a narrow float by way of f32. */
Number type_cast(Type to, Type from, Number number);

/* The type in which `+=` sums its terms for a tensor of this one. */
static inline Type type_added_as(Type type) {
    return type_is_float(type) ? TYPE_F32 : type;
}

#endif
