#include "runtime/number.h"

#include <math.h>
#include <string.h>

typedef struct {
    const char *name;
    int bits;
    int64_t least, most;     /* of an integer */
    int fraction_bits, bias; /* of a float */
    uint32_t last_finite;    /* the exponent and fraction of its greatest number */
    int zeros;               /* the bits below its fraction */
} TypeFacts;

static const TypeFacts facts[] = {
    [DFC_BOOL] = {"bool", 8, .most = 1},
    [DFC_I4] = {"i4", 4, .least = -8, .most = 7},
    [DFC_U4] = {"u4", 4, .most = 15},
    [DFC_I8] = {"i8", 8, .least = INT8_MIN, .most = INT8_MAX},
    [DFC_U8] = {"u8", 8, .most = UINT8_MAX},
    [DFC_I16] = {"i16", 16, .least = INT16_MIN, .most = INT16_MAX},
    [DFC_U16] = {"u16", 16, .most = UINT16_MAX},
    [DFC_I32] = {"i32", 32, .least = INT32_MIN, .most = INT32_MAX},
    [DFC_U32] = {"u32", 32, .most = UINT32_MAX},
    [DFC_I64] = {"i64", 64, .least = INT64_MIN, .most = INT64_MAX},
    [DFC_F4E2M1] = {"f4e2m1", 4, .fraction_bits = 1, 1, 0x7},
    [DFC_F8E4M3] = {"f8e4m3", 8, .fraction_bits = 3, 7, 0x7e},
    [DFC_F8E5M2] = {"f8e5m2", 8, .fraction_bits = 2, 15, 0x7b},
    [DFC_F8E8M0] = {"f8e8m0", 8, .fraction_bits = 0, 127, 0xfe},
    [DFC_F16] = {"f16", 16, .fraction_bits = 10, 15, 0x7bff},
    [DFC_BF16] = {"bf16", 16, .fraction_bits = 7, 127, 0x7f7f},
    [DFC_TF32] = {"tf32", 32, .fraction_bits = 10, 127, 0x3fbff, 13},
    [DFC_F32] = {"f32", 32, .fraction_bits = 23, 127, 0x7f7fffff},
};

enum { F32_FRACTION_BITS = 23, F32_INFINITY = 0x7f800000 };

const char *dfc_type_name(DfcType type) {
    return type >= DFC_BOOL && type <= DFC_TF32 ? facts[type].name : NULL;
}

int dfcrt_type_bytes(DfcType type) {
    return (facts[type].bits + 7) / 8;
}

bool dfcrt_type_is_float(DfcType type) {
    return facts[type].bias != 0;
}

static uint32_t sign_bit(const TypeFacts *type) {
    return 1U << (type->bits - 1);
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

/* Consecutive codes are consecutive numbers, so a carry out of the fraction needs no case. A NaN
 * keeps what it can of its fraction, since `unpack` may take it for mere bits. */
static uint32_t encode_magnitude(const TypeFacts *type, float real) {
    uint32_t one = 1U << type->fraction_bits;
    if (isnan(real)) {
        uint32_t fraction = bits_of(real) >> (F32_FRACTION_BITS - type->fraction_bits) & (one - 1);
        return (type->last_finite + 1) | (fraction ? fraction : one / 2);
    }
    if (isinf(real))
        return type->last_finite + 1;
    int least = 1 - type->bias;
    int exponent = real == 0 || ilogbf(real) < least ? least : ilogbf(real);
    uint32_t steps = (uint32_t)nearbyint(ldexp(fabsf(real), type->fraction_bits - exponent));
    uint32_t code = (uint32_t)(exponent - least) * one + steps;
    return code > type->last_finite ? type->last_finite + 1 : code;
}

static float decode_narrow(const TypeFacts *type, uint32_t bits) {
    uint32_t code = (bits & (sign_bit(type) - 1)) >> type->zeros, one = 1U << type->fraction_bits;
    int field = (int)(code / one);
    float magnitude;
    if (code > type->last_finite)
        magnitude = real_of(F32_INFINITY | code % one << (F32_FRACTION_BITS - type->fraction_bits));
    else if (field == 0)
        magnitude = ldexpf((float)code, 1 - type->bias - type->fraction_bits);
    else
        magnitude = ldexpf((float)(one + code % one), field - type->bias - type->fraction_bits);
    return bits & sign_bit(type) ? -magnitude : magnitude;
}

/* An f8e8m0 is the exponent of the nearest power of two. */
static uint32_t encode_power(const TypeFacts *type, float real) {
    if (isnan(real))
        return type->last_finite + 1;
    float magnitude = fmaxf(fabsf(real), ldexpf(1, -type->bias));
    int exponent = ilogbf(magnitude);
    return (uint32_t)(exponent + type->bias + (ldexpf(magnitude, -exponent) >= 1.5F));
}

static uint64_t encode(DfcType type, DfcScalar number) {
    const TypeFacts *format = &facts[type];
    if (!dfcrt_type_is_float(type))
        return (uint64_t)number.integer;
    if (type == DFC_F32)
        return bits_of(number.real);
    if (type == DFC_F8E8M0)
        return encode_power(format, number.real);
    if (type == DFC_F4E2M1 && isnan(number.real))
        return format->last_finite;
    return (signbit(number.real) ? sign_bit(format) : 0) | encode_magnitude(format, number.real)
                                                               << format->zeros;
}

DfcScalar dfcrt_decode(DfcType type, uint64_t bits) {
    const TypeFacts *format = &facts[type];
    DfcScalar number = {0};
    if (type == DFC_F32) {
        number.real = real_of((uint32_t)bits);
    } else if (type == DFC_F8E8M0) {
        number.real =
            (uint8_t)bits > format->last_finite ? NAN : ldexpf(1, (uint8_t)bits - format->bias);
    } else if (dfcrt_type_is_float(type)) {
        number.real = decode_narrow(format, (uint32_t)bits);
    } else if (type == DFC_BOOL) {
        number.integer = (uint8_t)bits != 0;
    } else {
        uint64_t least = (uint64_t)format->least, mask = (uint64_t)format->most - least;
        number.integer = (int64_t)(((bits - least) & mask) + least);
    }
    return number;
}

static int64_t saturate(const TypeFacts *type, float real) {
    if (isnan(real))
        return 0;
    if (real <= (float)type->least)
        return type->least;
    return real >= (float)type->most ? type->most : (int64_t)real;
}

DfcScalar dfcrt_cast(DfcType to, DfcType from, DfcScalar number) {
    bool from_float = dfcrt_type_is_float(from);
    if (to == from)
        return number;
    if (to == DFC_BOOL)
        return (DfcScalar){.integer = from_float ? number.real != 0 : number.integer != 0};
    if (from_float && !dfcrt_type_is_float(to))
        return (DfcScalar){.integer = saturate(&facts[to], number.real)};
    if (!from_float && dfcrt_type_is_float(to))
        number = (DfcScalar){.real = (float)number.integer};
    if (dfcrt_type_is_float(to) && facts[to].bits <= 8) {
        float greatest = dfcrt_decode(to, facts[to].last_finite).real;
        if (fabsf(number.real) > greatest)
            number.real = copysignf(greatest, number.real);
    }
    return dfcrt_decode(to, encode(to, number));
}

DfcScalar dfcrt_bitcast(DfcType to, DfcType from, DfcScalar number) {
    return dfcrt_decode(to, encode(from, number));
}
