/* The table of element types, and conversions that are exact on any host. */
#include "ir/index/type.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *name, *torch_name;
    int bits;
    int fraction_bits, bias; /* the latter is 0 unless it is a float */
    uint32_t largest;        /* the exponent and fraction of the greatest finite float */
    int64_t least, greatest; /* of an integer */
} TypeInfo;

static const TypeInfo types[TYPE_COUNT] = {
    [TYPE_BOOL] = {"bool", "bool", 8, 0, 0, 0, 0, 1},
    [TYPE_I4] = {"i4", "int4", 4, 0, 0, 0, -8, 7},
    [TYPE_U4] = {"u4", "uint4", 4, 0, 0, 0, 0, 15},
    [TYPE_I8] = {"i8", "int8", 8, 0, 0, 0, INT8_MIN, INT8_MAX},
    [TYPE_U8] = {"u8", "uint8", 8, 0, 0, 0, 0, UINT8_MAX},
    [TYPE_I16] = {"i16", "int16", 16, 0, 0, 0, INT16_MIN, INT16_MAX},
    [TYPE_U16] = {"u16", "uint16", 16, 0, 0, 0, 0, UINT16_MAX},
    [TYPE_I32] = {"i32", "int32", 32, 0, 0, 0, INT32_MIN, INT32_MAX},
    [TYPE_U32] = {"u32", "uint32", 32, 0, 0, 0, 0, UINT32_MAX},
    [TYPE_I64] = {"i64", "int64", 64, 0, 0, 0, INT64_MIN, INT64_MAX},
    [TYPE_F4E2M1] = {"f4e2m1", "float4_e2m1fn", 4, 1, 1, 0x7, 0, 0},
    [TYPE_F8E4M3] = {"f8e4m3", "float8_e4m3fn", 8, 3, 7, 0x7e, 0, 0},
    [TYPE_F8E5M2] = {"f8e5m2", "float8_e5m2", 8, 2, 15, 0x7b, 0, 0},
    [TYPE_F8E8M0] = {"f8e8m0", "float8_e8m0fnu", 8, 0, 127, 0xfe, 0, 0},
    [TYPE_F16] = {"f16", "float16", 16, 10, 15, 0x7bff, 0, 0},
    [TYPE_BF16] = {"bf16", "bfloat16", 16, 7, 127, 0x7f7f, 0, 0},
    [TYPE_TF32] = {"tf32", "tf32", 32, 10, 127, 0x3fbff, 0, 0},
    [TYPE_F32] = {"f32", "float32", 32, 23, 127, 0x7f7fffff, 0, 0},
};

enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, F32_INFINITY = 0x7f800000, TF32_ZEROS = 13 };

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

bool type_name_is_reserved(Type type) {
    return type <= TYPE_F32;
}

int type_bytes(Type type) {
    return (types[type].bits + 7) / 8;
}

int type_bits(Type type) {
    return types[type].bits;
}

bool type_is_float(Type type) {
    return types[type].bias != 0;
}

bool type_is_integer(Type type) {
    return type != TYPE_BOOL && !type_is_float(type);
}

int64_t type_least(Type type) {
    return types[type].least;
}

float type_largest(Type type) {
    return type_decode(type, types[type].largest << (type == TYPE_TF32 ? TF32_ZEROS : 0)).real;
}

int type_fraction_bits(Type type) {
    return types[type].fraction_bits;
}

int type_least_exponent(Type type) {
    return (type != TYPE_F8E8M0) - types[type].bias;
}

bool type_holds(Type wide, Type narrow) {
    for (uint64_t bits = 0; bits < 1U << types[narrow].bits; bits++) {
        Number number = type_decode(narrow, bits);
        Number held = type_cast(TYPE_F32, wide, type_cast(wide, narrow, number));
        if (held.real != type_cast(TYPE_F32, narrow, number).real)
            return false;
    }
    return true;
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
 * gives the same bits. f8e4m3 has one NaN and no infinity, and f4e2m1 has neither. */
static uint32_t encode_special(Type type, uint32_t magnitude) {
    const TypeInfo *info = &types[type];
    bool is_nan = magnitude > F32_INFINITY;
    if (type == TYPE_F4E2M1)
        return info->largest;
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
    uint32_t limit = info->largest + (info->bits > 8);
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

/* The exponent of the nearest power of two; halfway, the greater is the even one. The least power
 * is a subnormal f32, so the first halfway point is not where the carry would put it. */
static uint32_t encode_power(uint32_t magnitude) {
    uint32_t largest = types[TYPE_F8E8M0].largest, half = 1U << (F32_FRACTION_BITS - 1);
    if (magnitude > F32_INFINITY)
        return largest + 1;
    uint32_t exponent = magnitude < half + half / 2 ? 0 : (magnitude + half) >> F32_FRACTION_BITS;
    return exponent < largest ? exponent : largest;
}

static float decode_power(uint32_t exponent) {
    return exponent > types[TYPE_F8E8M0].largest ? NAN : ldexpf(1, (int)exponent - F32_BIAS);
}

uint64_t type_encode(Type type, Number number) {
    int width = types[type].bits;
    if (type == TYPE_BOOL)
        return number.integer != 0;
    if (!type_is_float(type))
        return (uint64_t)number.integer & (UINT64_MAX >> (64 - width));
    uint32_t bits = bits_of(number.real);
    if (type == TYPE_F32)
        return bits;
    if (type == TYPE_F8E8M0)
        return encode_power(bits & INT32_MAX);
    bool is_negative = bits >> 31 && !(type == TYPE_F4E2M1 && isnan(number.real));
    return (uint32_t)is_negative << (width - 1) | encode_magnitude(type, bits & INT32_MAX)
                                                      << (type == TYPE_TF32 ? TF32_ZEROS : 0);
}

Number type_decode(Type type, uint64_t bits) {
    uint64_t sign = (uint64_t)1 << (types[type].bits - 1);
    Number number = {0};
    bits &= sign | (sign - 1);
    if (type == TYPE_BOOL)
        number.integer = bits != 0;
    else if (!type_is_float(type))
        number.integer = (int64_t)(types[type].least ? (bits ^ sign) - sign : bits);
    else if (type == TYPE_F32 || type == TYPE_BF16)
        number.real = real_of((uint32_t)bits << (type == TYPE_BF16 ? 16 : 0));
    else if (type == TYPE_TF32)
        number.real = real_of((uint32_t)bits >> TF32_ZEROS << TF32_ZEROS);
    else if (type == TYPE_F8E8M0)
        number.real = decode_power((uint32_t)bits);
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
        if (types[to].bits <= 8 && isinf(result.real))
            result.real = nextafterf(result.real, 0);
    } else {
        result.integer =
            type_is_float(from) ? truncate_saturating(to, number.real) : number.integer;
    }
    return type_decode(to, type_encode(to, result));
}
