/* The table of element types, and conversions that are exact on any host. */
#include "ir/index/type.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *name, *torch_name;
    int bytes;
    int fraction_bits, bias; /* 0 unless it is a float */
    uint32_t largest;        /* the bits of the greatest finite float */
    int64_t least, greatest; /* of an integer */
} TypeInfo;

static const TypeInfo types[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", "bool", 1, 0, 0, 0, 0, 1},
    [TYPE_I8] = {"i8", "int8", 1, 0, 0, 0, INT8_MIN, INT8_MAX},
    [TYPE_U8] = {"u8", "uint8", 1, 0, 0, 0, 0, UINT8_MAX},
    [TYPE_I32] = {"i32", "int32", 4, 0, 0, 0, INT32_MIN, INT32_MAX},
    [TYPE_I64] = {"i64", "int64", 8, 0, 0, 0, INT64_MIN, INT64_MAX},
    [TYPE_F8E4M3] = {"f8e4m3", "float8_e4m3fn", 1, 3, 7, 0x7e, 0, 0},
    [TYPE_F8E5M2] = {"f8e5m2", "float8_e5m2", 1, 2, 15, 0x7b, 0, 0},
    [TYPE_F16] = {"f16", "float16", 2, 10, 15, 0x7bff, 0, 0},
    [TYPE_BF16] = {"bf16", "bfloat16", 2, 7, 127, 0x7f7f, 0, 0},
    [TYPE_F32] = {"f32", "float32", 4, 23, 127, 0x7f7fffff, 0, 0},
};

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000 };

const char *type_name(Type type) {
    return types[type].name;
}

bool type_from_name(const char *name, Type *type) {
    for (Type candidate = 0; candidate < TYPE_COUNT; candidate++)
        if (!strcmp(name, types[candidate].name) || !strcmp(name, types[candidate].torch_name)) {
            *type = candidate;
            return true;
        }
    return false;
}

int type_bytes(Type type) {
    return types[type].bytes;
}

bool type_is_float(Type type) {
    return types[type].fraction_bits != 0;
}

bool type_is_integer(Type type) {
    return type != TYPE_BOOL && !type_is_float(type);
}

int64_t type_least(Type type) {
    return types[type].least;
}

float type_largest(Type type) {
    return type_decode(type, types[type].largest).real;
}

int64_t type_greatest(Type type) {
    return types[type].greatest;
}

static uint32_t bits_of(float real) {
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

static float real_of(uint32_t bits) {
    float real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

/* `bits` / 2^count, to nearest even. */
static uint32_t shift_rounding(uint32_t bits, int count) {
    if (count > 31)
        return 0;
    return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

/* Infinities and NaNs keep what they can of their fraction, so that decoding and encoding again
 * gives the same bits. f8e4m3 has one NaN and no infinity. */
static uint32_t encode_special(Type type, uint32_t magnitude) {
    const TypeInfo *info = &types[type];
    bool is_nan = magnitude > F32_INFINITY;
    if (type == TYPE_F8E4M3)
        return info->largest + is_nan;
    uint32_t fraction = (magnitude - F32_INFINITY) >> (F32_FRACTION_BITS - info->fraction_bits);
    if (is_nan && !fraction)
        fraction = 1U << (info->fraction_bits - 1);
    return info->largest + 1 + fraction;
}

static uint32_t encode_magnitude(Type type, uint32_t magnitude) {
    const TypeInfo *info = &types[type];
    if (magnitude >= F32_INFINITY)
        return encode_special(type, magnitude);
    int dropped = F32_FRACTION_BITS - info->fraction_bits;
    int exponent = (int)(magnitude >> F32_FRACTION_BITS);
    int rebias = F32_BIAS - info->bias;
    if (rebias && exponent <= rebias) {
        uint32_t significand =
            (magnitude & ((1U << F32_FRACTION_BITS) - 1)) | 1U << F32_FRACTION_BITS;
        return shift_rounding(significand, dropped + rebias - exponent + 1);
    }
    uint32_t bits = shift_rounding(magnitude - ((uint32_t)rebias << F32_FRACTION_BITS), dropped);
    uint32_t limit = info->largest + (info->bytes > 1);
    return bits < limit ? bits : limit;
}

static uint32_t decode_magnitude(Type type, uint32_t magnitude) {
    const TypeInfo *info = &types[type];
    int dropped = F32_FRACTION_BITS - info->fraction_bits;
    if (magnitude > info->largest)
        return F32_INFINITY | magnitude << dropped;
    if (magnitude >> info->fraction_bits == 0)
        return bits_of(ldexpf((float)magnitude, 1 - info->bias - info->fraction_bits));
    return (magnitude << dropped) + ((uint32_t)(F32_BIAS - info->bias) << F32_FRACTION_BITS);
}

uint64_t type_encode(Type type, Number number) {
    int width = 8 * types[type].bytes;
    if (type == TYPE_BOOL)
        return number.integer != 0;
    if (!type_is_float(type))
        return (uint64_t)number.integer & (UINT64_MAX >> (64 - width));
    uint32_t bits = bits_of(number.real);
    if (type == TYPE_F32)
        return bits;
    return bits >> 31 << (width - 1) | encode_magnitude(type, bits & INT32_MAX);
}

Number type_decode(Type type, uint64_t bits) {
    uint64_t sign = (uint64_t)1 << (8 * types[type].bytes - 1);
    Number number = {0};
    bits &= sign | (sign - 1);
    if (type == TYPE_BOOL)
        number.integer = bits != 0;
    else if (!type_is_float(type))
        number.integer = (int64_t)(types[type].least ? (bits ^ sign) - sign : bits);
    else if (type == TYPE_F32 || type == TYPE_BF16)
        number.real = real_of((uint32_t)bits << (type == TYPE_BF16 ? 16 : 0));
    else
        number.real = real_of((uint32_t)(bits >= sign) << 31 |
                              decode_magnitude(type, (uint32_t)(bits & ~sign)));
    return number;
}

static int64_t truncate_saturating(Type type, float real) {
    if (isnan(real))
        return 0;
    if ((double)real <= (double)types[type].least)
        return types[type].least;
    return (double)real >= (double)types[type].greatest ? types[type].greatest : (int64_t)real;
}

Number type_cast(Type to, Type from, Number number) {
    Number result = {0};
    if (to == from)
        return number;
    if (to == TYPE_BOOL) {
        result.integer = type_is_float(from) ? number.real != 0 : number.integer != 0;
        return result;
    }
    if (type_is_float(to)) {
        result.real = type_is_float(from) ? number.real : (float)number.integer;
        if (types[to].bytes == 1 && isinf(result.real))
            result.real = nextafterf(result.real, 0);
    } else {
        result.integer =
            type_is_float(from) ? truncate_saturating(to, number.real) : number.integer;
    }
    return type_decode(to, type_encode(to, result));
}
