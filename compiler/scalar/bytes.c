/* Elements in words. Unpacking makes each narrow element a T_PERMUTE of its word; packing and
 * casting look through that to the word, so most of those never reach the machine. */
#include "compiler/scalar/parts.h"

/* In a selector, each 4 bits name a result's byte: 0 to 3 of the low word, 4 to 7 of the high. */
enum { FROM_HIGH = 4, SPREAD_SIGN = 8, BOTH_LOW_HALVES = 0x5410 };

Reg emit_permute(Builder *builder, Reg low, Reg high, int selector) {
    return emit(
        builder, REG_I32,
        &(Instruction){T_PERMUTE, OPERANDS(low, high), .immediate = selector, .result_count = 1});
}

static int field_selector(int offset, int bytes, bool is_signed) {
    int fill = is_signed ? SPREAD_SIGN | (offset + bytes - 1) : FROM_HIGH, selector = 0;
    for (int i = 0; i < WORD_BYTES; i++)
        selector |= (i < bytes ? offset + i : fill) << (4 * i);
    return selector;
}

Field field_of(const Builder *builder, Reg element, int bytes) {
    const Instruction *permute = reg_made_by(builder, element, T_PERMUTE);
    if (!permute || !reg_equals(builder, permute->operands[1], 0))
        return (Field){element, 0};
    int selector = (int)permute->immediate, offset = selector & (WORD_BYTES - 1);
    bool extracts = offset % bytes == 0 && (selector == field_selector(offset, bytes, false) ||
                                            selector == field_selector(offset, bytes, true));
    return extracts ? (Field){permute->operands[0], offset} : (Field){element, 0};
}

/* Whether the bytes of `word` from `bytes` up are known to be zero. */
static bool ends_after(const Builder *builder, Reg word, int bytes) {
    const Instruction *made = builder->code->registers.items[word].definition;
    if (made->opcode == T_LOAD_GLOBAL || made->opcode == T_LOAD_SHARED)
        return made->immediate <= bytes || bytes == WORD_BYTES;
    if (made->opcode == T_NARROW_PAIR)
        return type_bytes(made->element) * (reg_equals(builder, made->operands[1], 0) ? 1 : 2) <=
               bytes;
    return bytes == WORD_BYTES;
}

Reg field_extract(Builder *builder, Field field, int bytes, bool is_signed) {
    if (!field.offset && !is_signed && ends_after(builder, field.word, bytes))
        return field.word;
    return emit_permute(builder, field.word, emit_i32(builder, 0),
                        field_selector(field.offset, bytes, is_signed));
}

/* Gathers `count` bytes by one instruction, if they and any zeros above them come from two words.
 * Without `clears`, the bytes above them may be anything. */
static Reg gather(Builder *builder, const Field *bytes, int count, bool clears) {
    Reg zero = emit_i32(builder, 0), low = bytes[0].word, high = 0;
    bool in_place = true;
    for (int i = 0; i < count; i++)
        in_place &= bytes[i].word == low && bytes[i].offset == i;
    if (in_place && (!clears || ends_after(builder, low, count)))
        return low;

    int selector = 0;
    for (int i = 0; i < (clears ? WORD_BYTES : count); i++) {
        Field byte = i < count ? bytes[i] : (Field){zero, 0};
        if (byte.word != low && high && byte.word != high)
            return 0;
        high = byte.word == low ? high : byte.word;
        selector |= (byte.offset + (byte.word == low ? 0 : FROM_HIGH)) << (4 * i);
    }
    return emit_permute(builder, low, high ? high : zero, selector);
}

Reg fields_join(Builder *builder, const Field *fields, int count, int bytes) {
    Field parts[WORD_BYTES];
    for (int i = 0; i < WORD_BYTES; i++)
        parts[i] = i < count * bytes
                       ? (Field){fields[i / bytes].word, fields[i / bytes].offset + i % bytes}
                       : (Field){emit_i32(builder, 0), 0};
    Reg word = gather(builder, parts, count * bytes, true);
    if (word)
        return word;
    Reg low = gather(builder, parts, 2, false);
    return emit_permute(builder, low, gather(builder, parts + 2, 2, false), BOTH_LOW_HALVES);
}

Masked masked_of(Builder *builder, Reg element) {
    const Instruction *select = reg_made_by(builder, element, T_SELECT);
    if (select && reg_equals(builder, select->operands[2], 0))
        return (Masked){select->operands[0], select->operands[1]};
    if (select && reg_equals(builder, select->operands[1], 0))
        return (Masked){emit_not(builder, select->operands[0]), select->operands[2]};
    return (Masked){emit_bool(builder, true), element};
}

/* The f32 whose upper half a bf16 is, or 0. */
static Reg cut_from(const Builder *builder, Field field) {
    const Instruction *cast = reg_made_by(builder, field.word, T_BITCAST);
    return cast && field.offset ? cast->operands[0] : 0;
}

/* Two neighbours that both come from f32 in one word, or 0. */
static Reg narrow_together(Builder *builder, Type type, const Reg *values, const Field *fields) {
    Reg low = narrowed_from(builder, type, values[0]);
    Reg high = narrowed_from(builder, type, values[1]);
    if (low && high) {
        Reg pair = type_bytes(type) == 2 ? pair_of_scaled_levels(builder, type, low, high) : 0;
        return pair ? pair : emit_narrow_pair(builder, type, low, high);
    }
    low = cut_from(builder, fields[0]);
    high = cut_from(builder, fields[1]);
    return type == TYPE_BF16 && low && high ? pair_of_levels(builder, type, low, high) : 0;
}

/* One word of unmasked elements. */
static Reg pack_values(Builder *builder, Type type, const Reg *values, int count) {
    int bytes = type_bytes(type);
    Field fields[WORD_BYTES] = {0};
    for (int i = 0; i < count; i++)
        fields[i] = field_of(builder, values[i], bytes);
    for (int i = 0; i + 1 < count; i += 2) {
        Reg pair = narrow_together(builder, type, values + i, fields + i);
        if (pair) {
            fields[i] = (Field){pair, 0};
            fields[i + 1] = (Field){pair, bytes};
        }
    }
    return fields_join(builder, fields, count, bytes);
}

static Reg pack_word(Builder *builder, Type type, const Reg *elements, int count) {
    Reg values[WORD_BYTES] = {0}, conditions[WORD_BYTES] = {0}, zero = emit_i32(builder, 0);
    bool alike = true;
    for (int i = 0; i < count; i++) {
        Masked masked = masked_of(builder, scalar_to_storage(builder, type, elements[i]));
        values[i] = masked.value;
        conditions[i] = masked.condition;
        alike &= conditions[i] == conditions[0];
    }
    Reg word = pack_values(builder, type, values, count);
    if (alike)
        return emit_select(builder, conditions[0], word, zero);

    /* The builder shares the mask between all words whose elements have these conditions. */
    int width = 8 * type_bytes(type);
    Reg mask = zero;
    for (int i = 0; i < count; i++) {
        Reg bits = emit_constant(builder, REG_I32, (((int64_t)1 << width) - 1) << (width * i));
        mask = emit_or(builder, mask, emit_select(builder, conditions[i], bits, zero));
    }
    return emit_and(builder, word, mask);
}

static void pack_whole(Builder *builder, Type type, Reg element, Reg *words) {
    words[0] = type == TYPE_F32 ? as_bits(builder, element) : int_as(builder, element, REG_I32);
    if (type == TYPE_I64) {
        Reg high = with_integer(builder, T_SHIFT_RIGHT, int_as(builder, element, REG_I64), 32);
        words[1] = emit_unary(builder, T_TRUNCATE, REG_I32, high);
    }
}

void scalar_pack(Builder *builder, Type type, const Reg *elements, int count, Reg *words) {
    int bytes = type_bytes(type), per_word = WORD_BYTES / bytes;
    for (int i = 0; i < count; i += per_word ? per_word : 1) {
        Reg *word = &words[i * bytes / WORD_BYTES];
        if (bytes >= WORD_BYTES)
            pack_whole(builder, type, elements[i], word);
        else
            *word =
                pack_word(builder, type, &elements[i], count - i < per_word ? count - i : per_word);
    }
}

static Reg unpack_one(Builder *builder, Type type, const Reg *words, int offset) {
    if (type == TYPE_I32 || type == TYPE_U32)
        return type == TYPE_I32 ? words[0] : scalar_from_storage(builder, type, words[0]);
    if (type == TYPE_TF32)
        return words[0];
    if (type == TYPE_F32)
        return as_real(builder, words[0]);
    if (type == TYPE_I64) {
        Reg low = emit_unary(builder, T_ZERO_EXTEND, REG_I64, words[0]);
        Reg high = emit_unary(builder, T_ZERO_EXTEND, REG_I64, words[1]);
        return emit_or(builder, low, with_integer(builder, T_SHIFT_LEFT, high, 32));
    }
    if (type_bits(type) == 4)
        return nibble_as(builder, type, with_integer(builder, T_SHIFT_RIGHT, words[0], 8 * offset));
    Reg bits =
        field_extract(builder, (Field){words[0], offset}, type_bytes(type), type_least(type) < 0);
    return scalar_from_storage(builder, type, bits);
}

void scalar_unpack(Builder *builder, Type type, const Reg *words, int count, Reg *elements) {
    for (int i = 0; i < count; i++) {
        int position = i * type_bytes(type);
        elements[i] =
            unpack_one(builder, type, &words[position / WORD_BYTES], position % WORD_BYTES);
    }
}
