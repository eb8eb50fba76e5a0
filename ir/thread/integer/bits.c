/* Shifts and bitwise operations. Those that are arithmetic in disguise become arithmetic. */
#include "ir/thread/integer/form.h"

enum { LAST_BIT = 63, LAST_NARROW_BIT = 31 };

static Reg power_of_two(Builder *builder, int64_t exponent) {
    return int_constant(builder, (int64_t)((uint64_t)1 << exponent));
}

static Reg is_at_most(Builder *builder, Reg count, int64_t limit) {
    Reg zero = int_constant(builder, 0);
    return int_within(builder, count, zero, int_constant(builder, limit + 1));
}

Reg int_shift_left(Builder *builder, Reg left, Reg right) {
    Facts count = int_facts(builder, right), facts = int_facts(builder, left);
    if (count.low == count.high && facts_within(count, 0, LAST_BIT))
        return int_multiply(builder, left, power_of_two(builder, count.low));

    Facts factor = ANY_INTEGER;
    if (facts_within(count, 0, LAST_BIT - 1))
        factor = facts_make((Wide)1 << count.low, (Wide)1 << count.high, (int64_t)1 << count.low);
    facts = facts_multiply(facts, factor);
    RegType type = facts_within(count, 0, LAST_NARROW_BIT) ? facts_type(facts) : REG_I64;
    Reg in_range = is_at_most(builder, right, LAST_BIT), zero = int_constant(builder, 0);
    right = int_select(builder, in_range, right, zero);
    Reg shifted =
        int_assume(builder, emit_in_type(builder, T_SHIFT_LEFT, type, left, right), facts);
    return int_select(builder, in_range, shifted, zero);
}

Reg int_shift_right(Builder *builder, Reg left, Reg right) {
    Facts count = int_facts(builder, right), facts = int_facts(builder, left);
    if (count.low == count.high && facts_within(count, 0, LAST_BIT - 1))
        return int_divide(builder, left, power_of_two(builder, count.low));

    /* The fields of one word differ in the count's constant, and so share the shift by the rest. */
    int64_t constant = int_form(builder, right).constant;
    if (constant > 0 && constant <= count.low && count.high <= LAST_NARROW_BIT)
        return int_divide(builder,
                          int_shift_right(builder, left, int_offset(builder, right, -constant)),
                          power_of_two(builder, constant));

    /* Shifting by the last bit's number already leaves nothing but the sign. */
    RegType type = facts_type(facts);
    int64_t last = type == REG_I64 ? LAST_BIT : LAST_NARROW_BIT;
    Reg in_range = is_at_most(builder, right, last);
    right = int_select(builder, in_range, right, int_constant(builder, last));
    int64_t least = (int64_t)wide_min(wide_max(int_facts(builder, right).low, 0), last);
    facts = facts_make(wide_min(facts.low >> least, 0), wide_max(facts.high >> least, -1), 1);
    return int_assume(builder, emit_in_type(builder, T_SHIFT_RIGHT_SIGNED, type, left, right),
                      facts);
}

static Facts bitwise_facts(Opcode opcode, Facts a, Facts b) {
    /* All bits from some position up are copies of the sign, in the operands and so the result. */
    uint64_t used = (uint64_t)wide_max(wide_max(a.high, b.high), ~wide_min(a.low, b.low));
    Wide high = used ? UINT64_MAX >> __builtin_clzll(used) : 0;
    Wide low = a.low >= 0 && b.low >= 0 ? 0 : ~high;
    if (opcode != T_AND)
        return facts_make(low, high, lowest_bit(a.divisor | b.divisor));
    high = wide_min(a.low >= 0 ? a.high : high, b.low >= 0 ? b.high : high);
    return facts_make(a.low >= 0 || b.low >= 0 ? 0 : low, high,
                      (int64_t)wide_max(lowest_bit(a.divisor), lowest_bit(b.divisor)));
}

/* The bits of `reg` under a mask that is one run of ones, or 0 for any other mask. */
static Reg extract_field(Builder *builder, Reg reg, int64_t mask) {
    if (!mask || mask == INT64_MIN)
        return 0;
    int64_t unit = lowest_bit(mask), period = wrapping_add(mask / unit, 1);
    if (period && !is_power_of_two(period))
        return 0;
    Reg field = int_divide(builder, reg, int_constant(builder, unit));
    if (period)
        field = int_modulo(builder, field, int_constant(builder, period));
    return int_scale(builder, field, unit);
}

/* Where the low bits of `reg` are constant, and `constant` has some of them. Else 0. */
static Reg fold_low_bits(Builder *builder, Opcode opcode, Reg reg, int64_t constant) {
    LinearForm high = int_form(builder, reg);
    int64_t offset = high.constant;
    high.constant = 0;
    int64_t mask = lowest_bit(form_facts(builder, &high).divisor) - 1;
    int64_t mine = offset & mask, theirs = constant & mask;
    if (!high.term_count || mask < 0 || !mine || !theirs)
        return 0;
    int64_t low = opcode == T_AND ? mine & theirs : opcode == T_OR ? mine | theirs : mine ^ theirs;
    Reg rest = int_bitwise(builder, opcode, int_offset(builder, reg, -mine),
                           int_constant(builder, constant - theirs));
    return int_offset(builder, rest, low);
}

static Reg with_constant(Builder *builder, Opcode opcode, Reg reg, int64_t constant) {
    Reg field = opcode == T_AND ? extract_field(builder, reg, constant) : 0;
    return field ? field : fold_low_bits(builder, opcode, reg, constant);
}

Reg int_bitwise(Builder *builder, Opcode opcode, Reg left, Reg right) {
    Facts a = int_facts(builder, left), b = int_facts(builder, right);
    Reg simpler = b.low == b.high   ? with_constant(builder, opcode, left, b.low)
                  : a.low == a.high ? with_constant(builder, opcode, right, a.low)
                                    : 0;
    if (simpler)
        return simpler;

    /* Low bits that only one operand can have take no part, as in a swizzled address. */
    if (lowest_bit(a.divisor) > lowest_bit(b.divisor))
        return int_bitwise(builder, opcode, right, left);
    LinearForm large = int_form(builder, left), small = {0};
    if (b.divisor) {
        small = form_peel(builder, &large, lowest_bit(b.divisor));
        left = form_emit(builder, &large, ANY_INTEGER);
    }
    Facts peeled = int_facts(builder, left);
    Reg result = emit_in_type(builder, opcode, facts_common_type(peeled, b), left, right);
    result = int_assume(builder, result, bitwise_facts(opcode, peeled, b));
    if (opcode != T_AND)
        result = int_add(builder, result, form_emit(builder, &small, ANY_INTEGER));
    return int_assume(builder, result, bitwise_facts(opcode, a, b));
}
