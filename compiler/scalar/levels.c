/* Quantised levels: small integers that are runs of bits in a word. They are bulk data, and the
 * conversion unit has a fraction of the adders' rate. So a level is put into the fraction of a
 * carrier, a float whose unit lies at the level's lowest bit, and the carrier is then subtracted.
 * What is rounded to 16 bits afterwards is done again in that type, two elements at a time. */
#include "compiler/scalar/parts.h"

#include <math.h>
#include <stdlib.h>

enum { WIDEST_LEVEL = 8 };

/* Flipping it makes a signed level unsigned, and that much larger. */
static int64_t sign_bit(Bits bits) {
    return bits.is_signed ? 1 << (bits.width - 1) : 0;
}

static Reg carry(Builder *builder, Reg word, int64_t mask, int64_t carrier) {
    return emit(builder, REG_I32,
                &(Instruction){T_MASK_XOR, OPERANDS(word, emit_constant(builder, REG_I32, carrier)),
                               .immediate = mask, .result_count = 1});
}

typedef struct {
    Bits bits;
    int64_t offset; /* that is added to them */
} Level;

static Reg convert(Builder *builder, Level level) {
    Bits bits = level.bits;
    int shift = bits.bit + bits.width > F32_FRACTION_BITS ? HALF_BITS : 0;
    int bit = bits.bit - shift;
    float carrier = ldexpf(1, F32_FRACTION_BITS - bit);
    Reg carried = carry(builder, with_integer(builder, T_SHIFT_RIGHT, bits.word, shift),
                        (((int64_t)1 << bits.width) - 1) << bit,
                        bits_of_real(carrier) | sign_bit(bits) << bit);
    return with_real(builder, T_SUBTRACT, as_real(builder, carried),
                     carrier + (float)(sign_bit(bits) - level.offset));
}

Reg level_to_real(Builder *builder, Reg integer) {
    LinearForm form = int_form(builder, integer);
    Bits added = {0}, subtracted = {0}, upper = {0};
    int64_t weight = 0; /* of the upper bits, where a format stores those apart */
    for (int i = 0; i < form.term_count; i++) {
        int64_t coefficient = form.terms[i].coefficient;
        Bits *term = coefficient == 1 ? &added : coefficient == -1 ? &subtracted : &upper;
        if (term->word || coefficient < -1 || reg_type(builder, form.terms[i].atom) != REG_I32)
            return 0;
        *term = bits_of(builder, form.terms[i].atom);
        weight = term == &upper ? coefficient : weight;
        if (term->width > WIDEST_LEVEL)
            return 0;
    }
    if (!added.word)
        return 0;
    Reg real = convert(builder, (Level){added, form.constant});
    if (upper.word)
        real = emit_fma(builder, convert(builder, (Level){upper, 0}),
                        emit_f32(builder, (float)weight), real);
    return subtracted.word
               ? emit_binary(builder, T_SUBTRACT, real, convert(builder, (Level){subtracted, 0}))
               : real;
}

/* What `convert` made `real` from; without a word if it did not. */
static Level level_of(Builder *builder, Reg real) {
    const Instruction *less = reg_made_by(builder, real, T_SUBTRACT);
    const Instruction *cast = less ? reg_made_by(builder, less->operands[0], T_BITCAST) : NULL;
    const Instruction *carried = cast ? reg_made_by(builder, cast->operands[0], T_MASK_XOR) : NULL;
    int64_t carrier, removed;
    if (!carried || !reg_is_constant(builder, carried->operands[1], &carrier) ||
        !reg_is_constant(builder, less->operands[1], &removed))
        return (Level){0};
    uint64_t mask = (uint64_t)carried->immediate;
    Bits bits = {carried->operands[0], __builtin_ctzll(mask), __builtin_popcountll(mask),
                 carrier & carried->immediate};
    if (carrier >> F32_FRACTION_BITS != F32_BIAS + F32_FRACTION_BITS - bits.bit ||
        bits.bit + bits.width > F32_FRACTION_BITS || mask >> (bits.bit + bits.width))
        return (Level){0};
    Bits outer = bits_of(builder, bits.word);
    if (bits.bit + bits.width <= outer.width)
        bits = (Bits){outer.word, outer.bit + bits.bit, bits.width, bits.is_signed};
    float offset = real_of_bits(carrier) - real_of_bits(removed);
    return offset == floorf(offset) && fabsf(offset) <= SMALL_INTEGER
               ? (Level){bits, (int64_t)offset}
               : (Level){0};
}

static Facts facts_of_level(Level level) {
    int64_t low = level.offset - sign_bit(level.bits);
    return (Facts){low, low + (1 << level.bits.width) - 1, 1};
}

Reg constant_pair(Builder *builder, Type type, float real) {
    uint64_t bits = type_encode(type, (Number){.real = real});
    return type_decode(type, bits).real == real
               ? emit_constant(builder, REG_I32, (int64_t)bits * BOTH_HALVES)
               : 0;
}

Reg fma_pair(Builder *builder, Type type, Reg a, Reg b, Reg addend) {
    return a && b && addend
               ? emit(builder, REG_I32,
                      &(Instruction){T_FMA_PAIR, type, OPERANDS(a, b, addend), .result_count = 1})
               : 0;
}

static Reg carry_pair(Builder *builder, Type type, Reg low, Reg high) {
    Level level = level_of(builder, low), other = level_of(builder, high);
    Bits bits = level.bits;
    if (!bits.word || other.bits.width != bits.width || other.bits.is_signed != bits.is_signed ||
        other.offset != level.offset || !is_small(facts_of_level(level)))
        return 0;
    Bits pair = side_by_side(builder, bits, other.bits, type_fraction_bits(type));
    Reg word = pair.word;
    int carrier = 1 << (type_fraction_bits(type) - pair.bit);
    int64_t mask = ((((int64_t)1 << bits.width) - 1) << pair.bit) * BOTH_HALVES;
    int64_t carriers = (int64_t)type_encode(type, (Number){.real = (float)carrier}) * BOTH_HALVES;
    Reg removed = constant_pair(builder, type, (float)(facts_of_level(level).low - carrier));
    if (1 << bits.width <= carrier && removed)
        return fma_pair(
            builder, type,
            carry(builder, word, mask, carriers | (sign_bit(bits) << pair.bit) * BOTH_HALVES),
            constant_pair(builder, type, 1), removed);
    if (pair.bit || 1 << bits.width != 2 * carrier || facts_of_level(level).low != -carrier)
        return emit_narrow_pair(builder, type, low, high);
    /* The one bit too many lands in the exponent of a second carrier, and doubles it. */
    int64_t top = (int64_t)carrier * BOTH_HALVES;
    return fma_pair(builder, type, carry(builder, word, top, carriers | (bits.is_signed ? 0 : top)),
                    constant_pair(builder, type, -1), carry(builder, word, mask - top, carriers));
}

/* `added` less `subtracted`, a zero point that many levels share. It goes with their carrier where
 * the two have an exact sum, which saves each pair an instruction. */
static Reg subtract_zero_point(Builder *builder, Type type, Reg added, Reg subtracted, Facts zero) {
    const Instruction *uncarried = reg_made_by(builder, added, T_FMA_PAIR);
    Reg minus_one = constant_pair(builder, type, -1);
    int64_t removed;
    if (!uncarried || !reg_is_constant(builder, uncarried->operands[2], &removed) ||
        fabsf(type_decode(type, (uint64_t)removed).real) + (float)llabs(zero.low) +
                (float)llabs(zero.high) >
            ldexpf(2, type_fraction_bits(type)))
        return fma_pair(builder, type, subtracted, minus_one, added);
    return fma_pair(builder, type, uncarried->operands[0], uncarried->operands[1],
                    fma_pair(builder, type, subtracted, minus_one, uncarried->operands[2]));
}

/* Of two levels whose upper bits are stored apart, as in GGUF's Q5_K and Q6_K; or 0. */
static Reg pair_of_split_levels(Builder *builder, Type type, Reg low, Reg high) {
    const Instruction *a = reg_made_by(builder, low, T_FMA), *b = reg_made_by(builder, high, T_FMA);
    int64_t bits;
    if (!a || !b || a->operands[1] != b->operands[1] ||
        !reg_is_constant(builder, a->operands[1], &bits))
        return 0;
    float weight = real_of_bits(bits);
    Reg upper = carry_pair(builder, type, a->operands[0], b->operands[0]);
    Reg lower = upper ? carry_pair(builder, type, a->operands[2], b->operands[2]) : 0;
    if (!lower || weight != floorf(weight) || !(weight > 0 && weight <= SMALL_INTEGER))
        return 0;
    Facts above = facts_of_level(level_of(builder, a->operands[0]));
    Facts below = facts_of_level(level_of(builder, a->operands[2]));
    return is_small((Facts){above.low * (int64_t)weight + below.low,
                            above.high * (int64_t)weight + below.high, 1})
               ? fma_pair(builder, type, upper, constant_pair(builder, type, weight), lower)
               : 0;
}

Reg pair_of_levels(Builder *builder, Type type, Reg low, Reg high) {
    Reg codes = pair_of_float4(builder, type, low, high);
    codes = codes ? codes : pair_of_split_levels(builder, type, low, high);
    if (codes)
        return codes;
    const Instruction *a = reg_made_by(builder, low, T_SUBTRACT);
    const Instruction *b = reg_made_by(builder, high, T_SUBTRACT);
    Reg added = a && b ? carry_pair(builder, type, a->operands[0], b->operands[0]) : 0;
    Reg subtracted = added ? carry_pair(builder, type, a->operands[1], b->operands[1]) : 0;
    if (!subtracted)
        return carry_pair(builder, type, low, high);
    Facts first = facts_of_level(level_of(builder, a->operands[0]));
    Facts second = facts_of_level(level_of(builder, a->operands[1]));
    return is_small((Facts){first.low - second.high, first.high - second.low, 1})
               ? subtract_zero_point(builder, type, added, subtracted, second)
               : 0;
}

/* Both 16-bit types hold every f8e4m3, and a bf16 every f8e8m0. */
static bool is_widened_float8(Builder *builder, Type type, Reg real) {
    const Instruction *widening = reg_made_by(builder, real, T_WIDEN_PAIR);
    return widening ? widening->element == TYPE_F8E4M3
                    : type == TYPE_BF16 && is_widened_power(builder, real);
}

/* Of two f32 that were `type` before, or one number that it holds. */
static Reg narrow_again(Builder *builder, Type type, Reg low, Reg high) {
    int64_t bits;
    if (low == high && reg_is_constant(builder, low, &bits))
        return constant_pair(builder, type, real_of_bits(bits));
    if (low == high && is_widened_float8(builder, type, low))
        return emit_narrow_pair(builder, type, low, high);
    const Instruction *negated[] = {reg_made_by(builder, low, T_NEGATE),
                                    reg_made_by(builder, high, T_NEGATE)};
    if (negated[0] && negated[1])
        return fma_pair(
            builder, type,
            narrow_again(builder, type, negated[0]->operands[0], negated[1]->operands[0]),
            constant_pair(builder, type, -1), constant_pair(builder, type, -0.0F));
    Field fields[] = {widened_from(builder, type, low), widened_from(builder, type, high)};
    if (!fields[0].word || !fields[1].word)
        return 0;
    Reg reals[] = {fields[0].offset ? 0 : narrowed_from(builder, type, fields[0].word),
                   fields[1].offset ? 0 : narrowed_from(builder, type, fields[1].word)};
    return reals[0] && reals[1] ? emit_narrow_pair(builder, type, reals[0], reals[1])
                                : fields_join(builder, fields, 2, 2);
}

static bool was_just_rounded(Builder *builder, Type type, Reg real) {
    Field field = widened_from(builder, type, real);
    return field.word && !field.offset && narrowed_from(builder, type, field.word);
}

Reg pair_of_scaled_levels(Builder *builder, Type type, Reg low, Reg high) {
    const Instruction *a = builder->code->registers.items[low].definition;
    const Instruction *b = reg_made_by(builder, high, a->opcode);
    Reg unscaled = pair_of_levels(builder, type, low, high);
    if (unscaled || !b || (a->opcode != T_MULTIPLY && a->opcode != T_FMA))
        return unscaled;
    /* The builder orders the factors of each product by itself. */
    for (int sides = 0; sides < 4; sides++) {
        int i = sides & 1, k = sides >> 1;
        Reg levels = pair_of_levels(builder, type, a->operands[i], b->operands[k]);
        if (!levels && a->opcode == T_MULTIPLY &&
            (reg_is_constant(builder, a->operands[!i], NULL) ||
             (was_just_rounded(builder, type, a->operands[!i]) &&
              was_just_rounded(builder, type, b->operands[!k]))))
            levels = narrow_again(builder, type, a->operands[i], b->operands[k]);
        if (levels)
            return fma_pair(builder, type, levels,
                            narrow_again(builder, type, a->operands[!i], b->operands[!k]),
                            a->opcode == T_FMA
                                ? narrow_again(builder, type, a->operands[2], b->operands[2])
                                : constant_pair(builder, type, -0.0F));
    }
    return 0;
}

Reg scalar_pack_factor(Builder *builder, Type type, const Reg *elements) {
    const Instruction *products[2] = {0};
    for (int i = 0; i < 2 && type_bytes(type) == 2; i++) {
        Reg real = narrowed_from(builder, type, scalar_to_storage(builder, type, elements[i]));
        products[i] = real ? reg_made_by(builder, real, T_MULTIPLY) : NULL;
    }
    Reg word = 0;
    for (int sides = 0; sides < 4 && products[0] && products[1] && !word; sides++) {
        const Reg *a = products[0]->operands, *b = products[1]->operands;
        int i = sides & 1, k = sides >> 1;
        if (a[!i] == b[!k] && is_widened_float8(builder, type, a[!i]))
            word = pair_of_scaled_float4(builder, type, a[i], b[k], a[!i]);
    }
    if (!word)
        scalar_pack(builder, type, elements, WORD_BYTES / type_bytes(type), &word);
    return word;
}
