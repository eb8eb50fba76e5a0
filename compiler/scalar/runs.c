/* Integers that are runs of bits in a word. Looking through the shifts and masks that cut one out
 * lets neighbours be converted together, and lets a bitcast take whole bytes where they lie. */
#include "compiler/scalar/parts.h"

enum { ABOVE_NIBBLE = WORD_BITS - NIBBLE_BITS };

Bits bits_of(Builder *builder, Reg integer) {
    Facts facts = int_facts(builder, integer);
    Bits whole = facts.low < 0 ? (Bits){integer, 0, WORD_BITS, true}
                               : (Bits){integer, 0,
                                        WORD_BITS - __builtin_clz((unsigned)facts.high | 1), false};
    const Instruction *made = builder->code->registers.items[integer].definition;
    Field byte = field_of(builder, integer, 1);
    int64_t constant;
    if (byte.word != integer)
        return (Bits){byte.word, 8 * byte.offset, 8, facts.low < 0};
    Field half = field_of(builder, integer, 2);
    if (half.word != integer)
        return (Bits){half.word, 8 * half.offset, HALF_BITS, facts.low < 0};
    if (made->opcode == T_SHIFT_RIGHT_SIGNED &&
        reg_equals(builder, made->operands[1], ABOVE_NIBBLE)) {
        const Instruction *raised = reg_made_by(builder, made->operands[0], T_SHIFT_LEFT);
        Bits outer = raised && reg_equals(builder, raised->operands[1], ABOVE_NIBBLE)
                         ? bits_of(builder, raised->operands[0])
                         : (Bits){0};
        if (outer.width >= NIBBLE_BITS)
            return (Bits){outer.word, outer.bit, NIBBLE_BITS, true};
    }
    bool shifts = made->opcode == T_SHIFT_RIGHT || made->opcode == T_SHIFT_RIGHT_SIGNED;
    if ((!shifts && made->opcode != T_AND) ||
        !reg_is_constant(builder, made->operands[1], &constant))
        return whole;
    Bits outer = bits_of(builder, made->operands[0]);
    if (!shifts) {
        int width = __builtin_popcountll((uint64_t)constant);
        bool is_run = constant > 0 && !(constant & (constant + 1)) && width <= outer.width;
        return is_run ? (Bits){outer.word, outer.bit, width, false} : whole;
    }
    bool drops_sign = outer.is_signed && made->opcode == T_SHIFT_RIGHT;
    if (constant >= outer.width || (drops_sign && outer.width < WORD_BITS))
        return whole;
    return (Bits){outer.word, outer.bit + (int)constant, outer.width - (int)constant,
                  outer.is_signed && !drops_sign};
}

Reg scalar_low_bits(Builder *builder, Reg integer, int width) {
    integer = int_as(builder, integer, REG_I32);
    Bits bits = bits_of(builder, integer);
    return bits.width >= width ? with_integer(builder, T_SHIFT_RIGHT, bits.word, bits.bit)
                               : integer;
}

Bits side_by_side(Builder *builder, Bits low, Bits high, int room) {
    int further = low.bit + HALF_BITS - high.bit, bit = low.bit % 8;
    Bits all = bits_of(builder, low.word);
    bool in_bytes = bit == high.bit % 8 && bit + low.width <= 8;
    Reg word;
    if (low.word == high.word && !further) {
        bit = bit + low.width <= room ? bit : 0;
        word = with_integer(builder, T_SHIFT_RIGHT, low.word, low.bit - bit);
    } else if (low.word == high.word && !low.bit && !all.is_signed && all.width <= further) {
        word = with_integer(builder, T_MULTIPLY, low.word, 1 + (1 << further));
    } else {
        /* Runs at the same place in their bytes share this instruction with the others there. */
        bit = in_bytes ? bit : 0;
        word =
            emit_permute(builder, with_integer(builder, T_SHIFT_RIGHT, low.word, low.bit % 8 - bit),
                         with_integer(builder, T_SHIFT_RIGHT, high.word, high.bit % 8 - bit),
                         low.bit / 8 | (WORD_BYTES + high.bit / 8) << 8);
    }
    return bit + low.width <= room ? (Bits){word, bit, low.width, low.is_signed}
                                   : (Bits){with_integer(builder, T_SHIFT_RIGHT, word, bit), 0,
                                            low.width, low.is_signed};
}

/* A byte whose sign is spread is zero here, so once the nibbles of a word are bytes, one
 * instruction gives each pair. */
Reg nibbles_apart(Builder *builder, Bits low, Bits high) {
    enum { LOW_NIBBLES = 0x0f0f0f0f, SPREAD_SIGNS = 0x8080 };
    if ((low.bit | high.bit) % NIBBLE_BITS ||
        (low.word == high.word && low.bit + HALF_BITS == high.bit))
        return with_integer(builder, T_AND, side_by_side(builder, low, high, 0).word,
                            (int64_t)0xf * BOTH_HALVES);
    Reg bytes[2];
    for (int i = 0; i < 2; i++) {
        Bits bits = i ? high : low;
        bytes[i] = with_integer(builder, T_AND,
                                with_integer(builder, T_SHIFT_RIGHT, bits.word, bits.bit % 8),
                                LOW_NIBBLES);
    }
    return emit_permute(builder, bytes[0], bytes[1],
                        SPREAD_SIGNS | low.bit / 8 | (WORD_BYTES + high.bit / 8) << 8);
}

Reg nibble_as(Builder *builder, Type type, Reg word) {
    if (type != TYPE_I4)
        return int_assume(builder, with_integer(builder, T_AND, word, 0xf), (Facts){0, 0xf, 1});
    Reg raised = with_integer(builder, T_SHIFT_LEFT, word, ABOVE_NIBBLE);
    return scalar_from_storage(builder, type,
                               with_integer(builder, T_SHIFT_RIGHT_SIGNED, raised, ABOVE_NIBBLE));
}

/* Where the lowest `count` bytes of an integer lie, if it is a sum of unsigned fields that fill
 * them side by side, as `low | high << 8` is. */
static bool find_bytes(Builder *builder, Reg integer, int count, Field *bytes) {
    LinearForm form = int_form(builder, integer);
    unsigned found = 0;
    for (int i = 0; i < form.term_count; i++) {
        if (reg_type(builder, form.terms[i].atom) != REG_I32)
            return false;
        Bits bits = bits_of(builder, form.terms[i].atom);
        int shift = __builtin_ctzll((uint64_t)form.terms[i].coefficient);
        if (bits.is_signed || (bits.bit | bits.width | shift) % 8 ||
            shift + bits.width > 8 * count || form.terms[i].coefficient != (int64_t)1 << shift)
            return false;
        for (int k = 0, place = shift / 8; k < bits.width / 8; k++, place++) {
            if (found & 1U << place)
                return false;
            found |= 1U << place;
            bytes[place] = (Field){bits.word, bits.bit / 8 + k};
        }
    }
    return !form.constant && found == (1U << count) - 1;
}

static bool is_one_field(const Field *bytes, int count) {
    for (int i = 1; i < count; i++)
        if (bytes[i].word != bytes[0].word || bytes[i].offset != bytes[0].offset + i)
            return false;
    return bytes[0].offset % count == 0;
}

Reg bitcast_element(Builder *builder, Type to, Type from, Reg element) {
    int count = type_bytes(from);
    if (type_bits(from) == NIBBLE_BITS)
        return from == TYPE_I4 || to == TYPE_I4 ? nibble_as(builder, to, element) : element;
    Field bytes[WORD_BYTES] = {0};
    Reg words[2], results[WORD_BYTES];
    int place = 0;
    if (!type_is_integer(from) || count > WORD_BYTES ||
        !find_bytes(builder, element, count, bytes)) {
        scalar_pack(builder, from, &element, 1, words);
    } else if (is_one_field(bytes, count)) {
        words[0] = bytes[0].word;
        place = bytes[0].offset / count;
    } else {
        words[0] = fields_join(builder, bytes, count, 1);
    }
    scalar_unpack(builder, to, words, place + 1, results);
    return to == TYPE_TF32 ? with_integer(builder, T_AND, results[0], TF32_MASK) : results[place];
}
