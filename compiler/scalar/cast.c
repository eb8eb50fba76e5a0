/* Casts. Those that involve a float go by way of f32, as the language defines them. */
#include "compiler/scalar/parts.h"

Reg emit_narrow_pair(Builder *builder, Type type, Reg low, Reg high) {
    return emit(
        builder, REG_I32,
        &(Instruction){T_NARROW_PAIR, .element = type, OPERANDS(low, high), .result_count = 1});
}

Reg narrowed_from(const Builder *builder, Type type, Reg element) {
    const Instruction *narrow = reg_made_by(builder, element, T_NARROW_PAIR);
    bool is_single =
        narrow && narrow->element == type && reg_equals(builder, narrow->operands[1], 0);
    return is_single ? narrow->operands[0] : 0;
}

static Reg widen_one_of_pair(Builder *builder, Type type, Reg pair, int which) {
    Instruction widen = {T_WIDEN_PAIR, .element = type, OPERANDS(pair), .result_count = 2};
    return emit(builder, REG_F32, &widen) + which;
}

/* Always converts the whole pair, which the builder then shares with the element's neighbour. */
static Reg widen_float8(Builder *builder, Type type, Field field) {
    Field pair = {field.word, field.offset & ~1};
    int which = field.offset & 1;
    if (type == TYPE_F8E4M3 && builder->target->float8) {
        Reg low = with_integer(builder, T_SHIFT_RIGHT, pair.word, 8 * pair.offset);
        return widen_one_of_pair(builder, type, low, which);
    }
    Reg halves = float8_pair_to_halves(builder, type, pair);
    Reg real = widen_one_of_pair(builder, TYPE_F16, halves, which);
    return with_real(builder, T_MULTIPLY, real, type == TYPE_F8E4M3 ? 256 : 1);
}

static Reg widen(Builder *builder, Type type, Reg element) {
    if (type == TYPE_TF32)
        return as_real(builder, element);
    if (type == TYPE_F4E2M1)
        return float4_widen(builder, element);
    if (type == TYPE_F8E8M0)
        return power_widen(builder, element);
    Field field = field_of(builder, element, type_bytes(type));
    if (type == TYPE_F16)
        return widen_one_of_pair(builder, type, field.word, field.offset / 2);
    if (type != TYPE_BF16)
        return widen_float8(builder, type, field);
    return as_real(builder, field.offset ? with_integer(builder, T_AND, field.word, 0xffff0000)
                                         : with_integer(builder, T_SHIFT_LEFT, field.word, 16));
}

Field widened_from(const Builder *builder, Type type, Reg real) {
    const Instruction *made = builder->code->registers.items[real].definition;
    if (made->opcode == T_WIDEN_PAIR && made->element == type)
        return (Field){made->operands[0], 2 * (int)(real - made->result)};
    if (made->opcode != T_BITCAST || type != TYPE_BF16)
        return (Field){0};
    made = builder->code->registers.items[made->operands[0]].definition;
    if (made->opcode == T_AND && reg_equals(builder, made->operands[1], (int32_t)0xffff0000))
        return (Field){made->operands[0], 2};
    bool is_low = made->opcode == T_SHIFT_LEFT && reg_equals(builder, made->operands[1], 16);
    return (Field){is_low ? made->operands[0] : 0, 0};
}

/* Small integers are bulk data, and the conversion unit has a fraction of the adders' rate. */
static Reg integer_to_real(Builder *builder, Reg integer) {
    if (!is_small(int_facts(builder, integer)))
        return emit_unary(builder, T_TO_FLOAT, REG_F32, integer);
    Reg level = level_to_real(builder, integer);
    if (level)
        return level;
    Reg carried = with_integer(builder, T_ADD, int_as(builder, integer, REG_I32),
                               bits_of_real(INTEGER_CARRIER));
    return with_real(builder, T_SUBTRACT, as_real(builder, carried), INTEGER_CARRIER);
}

static Reg to_real(Builder *builder, Type from, Reg element) {
    if (!type_is_float(from))
        return integer_to_real(builder, element);
    return from == TYPE_F32 ? element : widen(builder, from, element);
}

/* To nearest even. A NaN's carry would run into its sign, and its fraction may be all cut off. */
static Reg round_to_tf32(Builder *builder, Reg real) {
    Reg bits = as_bits(builder, real);
    Reg odd = with_integer(builder, T_AND,
                           with_integer(builder, T_SHIFT_RIGHT, bits, __builtin_ctz(TF32_MASK)), 1);
    bits = emit_binary(builder, T_ADD, with_integer(builder, T_ADD, bits, ~TF32_MASK / 2), odd);
    bits = emit_select(builder, emit_binary(builder, T_NOT_EQUAL, real, real),
                       emit_i32(builder, INT32_MAX), bits);
    return with_integer(builder, T_AND, bits, TF32_MASK);
}

static Reg to_float(Builder *builder, Type to, Type from, Reg element) {
    if (from == TYPE_F8E5M2 && to == TYPE_F16) {
        Field field = field_of(builder, element, 1);
        Reg halves = float8_pair_to_halves(builder, from, (Field){field.word, field.offset & ~1});
        return field_extract(builder, (Field){halves, 2 * (field.offset & 1)}, 2, false);
    }
    Reg real = to_real(builder, from, element);
    if (to == TYPE_F32)
        return real;
    if (to == TYPE_F4E2M1 || to == TYPE_F8E8M0)
        return (to == TYPE_F4E2M1 ? float4_encode : power_encode)(builder, real);
    bool has_few_bits =
        type_is_float(from) ? type_bytes(from) == 1 : is_small(int_facts(builder, element));
    if (to == TYPE_TF32)
        return has_few_bits || from == TYPE_BF16 ? as_bits(builder, real)
                                                 : round_to_tf32(builder, real);
    if (to == TYPE_BF16 && has_few_bits) /* nothing to round */
        return field_extract(builder, (Field){as_bits(builder, real), 2}, 2, false);
    if (type_bytes(to) == 1 && !builder->target->float8)
        return float8_encode(builder, to, real);
    return emit_narrow_pair(builder, to, real, emit_f32(builder, 0));
}

static Reg saturate(Builder *builder, Type to, Reg real) {
    Reg integer =
        emit_unary(builder, T_TO_INTEGER, type_greatest(to) > INT32_MAX ? REG_I64 : REG_I32, real);
    integer = int_max(builder, integer, int_constant(builder, type_least(to)));
    return int_min(builder, integer, int_constant(builder, type_greatest(to)));
}

static Reg wrap(Builder *builder, Type to, Reg integer) {
    Facts facts = int_facts(builder, integer);
    int64_t least = type_least(to);
    if (facts.low >= least && facts.high <= type_greatest(to))
        return integer;
    if (to == TYPE_I32)
        return int_as(builder, integer, REG_I32);
    if (to == TYPE_I4)
        return nibble_as(builder, to, int_as(builder, integer, REG_I32));
    Reg period = int_constant(builder, type_greatest(to) - least + 1);
    return int_offset(builder, int_modulo(builder, int_offset(builder, integer, -least), period),
                      least);
}

static Reg from_bool(Builder *builder, Type to, Reg truth) {
    Number one = type_cast(to, TYPE_BOOL, (Number){.integer = 1});
    Reg operands[] = {truth, scalar_constant(builder, to, one),
                      scalar_constant(builder, to, (Number){0})};
    return scalar_apply(builder, OP_SELECT, to, to, operands);
}

Reg cast_element(Builder *builder, Type to, Type from, Reg element) {
    if (to == from)
        return element;
    if (from == TYPE_BOOL)
        return from_bool(builder, to, element);
    if (to == TYPE_BOOL && type_is_float(from))
        return with_real(builder, T_NOT_EQUAL, to_real(builder, from, element), 0);
    if (to == TYPE_BOOL)
        return emit_not(builder, int_equal(builder, element, int_constant(builder, 0)));
    if (!type_is_float(to))
        return type_is_float(from) ? saturate(builder, to, to_real(builder, from, element))
                                   : wrap(builder, to, element);

    /* Zero stays zero, so a mask moves outside: the cast then sees the word that the element came
     * from, and packing sees the mask. The bits 0 of an f8e8m0 are no zero. */
    Masked masked = masked_of(builder, element);
    if (masked.value == element || from == TYPE_F8E8M0)
        return to_float(builder, to, from, element);
    Reg cast = cast_element(builder, to, from, masked.value);
    return emit_select(builder, masked.condition, cast, scalar_constant(builder, to, (Number){0}));
}
