/* Comparisons, minima and maxima, all by way of the operands' difference. */
#include "ir/thread/integer/form.h"

typedef struct {
    Wide low, high; /* of the true difference, which does not wrap */
    bool is_linear; /* `form` is tame, and is the true difference */
    LinearForm form;
} Difference;

static Difference difference_of(Builder *builder, Reg left, Reg right) {
    Facts a = int_facts(builder, left), b = int_facts(builder, right);
    Difference difference = {(Wide)a.low - b.high, (Wide)a.high - b.low,
                             .form = int_form(builder, left)};
    LinearForm subtrahend = int_form(builder, right);
    difference.is_linear = fits_64_bits(difference.low, difference.high) &&
                           form_add(&difference.form, &subtrahend, -1) &&
                           form_is_tame(builder, &difference.form);
    if (difference.is_linear) {
        Facts facts = form_facts(builder, &difference.form);
        difference.low = wide_max(difference.low, facts.low);
        difference.high = wide_min(difference.high, facts.high);
    }
    return difference;
}

static Reg emit_plainly(Builder *builder, Opcode opcode, Reg left, Reg right) {
    RegType type = facts_common_type(int_facts(builder, left), int_facts(builder, right));
    return emit_in_type(builder, opcode, type, left, right);
}

static Reg compare_forms(Builder *builder, Opcode opcode, const LinearForm *left,
                         const LinearForm *right) {
    Reg first = form_emit(builder, left, ANY_INTEGER);
    return emit_plainly(builder, opcode, first, form_emit(builder, right, ANY_INTEGER));
}

static bool is_narrow(Builder *builder, const LinearForm *form) {
    return facts_type(form_facts(builder, form)) == REG_I32;
}

/* Compares a tame form with 0. Forms that differ in their constants share one sum, which each
 * compares with an immediate; but a sum is not worth widening for that. */
static Reg compare_with_zero(Builder *builder, Opcode opcode, LinearForm form) {
    LinearForm added = {.constant = form.constant}, subtracted = {0};
    for (int i = 0; i < form.term_count; i++)
        form_take_term(form.terms[i].coefficient > 0 ? &added : &subtracted, &form, i);
    form_scale(&subtracted, -1);

    LinearForm bound = {.constant = -form.constant};
    form.constant = 0;
    if (!bound.constant || (!is_narrow(builder, &form) && is_narrow(builder, &added) &&
                            is_narrow(builder, &subtracted)))
        return compare_forms(builder, opcode, &added, &subtracted);
    if (form.terms[0].coefficient > 0)
        return compare_forms(builder, opcode, &form, &bound);
    form_scale(&form, -1);
    form_scale(&bound, -1);
    return compare_forms(builder, opcode, &bound, &form);
}

/* left - right < limit, for a limit of 0 or 1 */
static Reg difference_below(Builder *builder, Reg left, Reg right, int limit) {
    Difference difference = difference_of(builder, left, right);
    if (difference.high < limit || difference.low >= limit)
        return emit_bool(builder, difference.high < limit);
    if (!difference.is_linear)
        return emit_plainly(builder, limit ? T_LESS_EQUAL : T_LESS, left, right);
    difference.form.constant -= limit;
    form_peel(builder, &difference.form, 0);
    return compare_with_zero(builder, T_LESS, difference.form);
}

Reg int_less(Builder *builder, Reg left, Reg right) {
    return difference_below(builder, left, right, 0);
}

Reg int_less_equal(Builder *builder, Reg left, Reg right) {
    return difference_below(builder, left, right, 1);
}

Reg int_equal(Builder *builder, Reg left, Reg right) {
    Difference difference = difference_of(builder, left, right);
    if (difference.low > 0 || difference.high < 0 || difference.low == difference.high)
        return emit_bool(builder, !difference.low && !difference.high);
    if (!difference.is_linear)
        return emit_plainly(builder, T_EQUAL, left, right);

    LinearForm terms = difference.form;
    terms.constant = 0;
    int64_t step = form_facts(builder, &terms).divisor;
    if (common_divisor(step, difference.form.constant) != step)
        return emit_bool(builder, false);
    return compare_with_zero(builder, T_EQUAL, difference.form);
}

Reg int_within(Builder *builder, Reg reg, Reg low, Reg high) {
    Difference offset = difference_of(builder, reg, low);
    if (offset.low >= 0)
        return int_less(builder, reg, high);
    Difference excess = difference_of(builder, reg, high);
    Difference length = difference_of(builder, high, low);
    if (length.high <= 0 || offset.high < 0 || excess.low >= 0)
        return emit_bool(builder, false);
    if (excess.high < 0)
        return int_less_equal(builder, low, reg);
    if (length.low < 0) {
        Reg above_low = int_less_equal(builder, low, reg);
        return emit_and(builder, above_low, int_less(builder, reg, high));
    }

    /* Below `low` the offset wraps to more than any length, even where these overflow. */
    Reg count = int_subtract(builder, high, low);
    if (!offset.is_linear || !length.is_linear)
        return emit_plainly(builder, T_LESS_UNSIGNED, int_subtract(builder, reg, low), count);
    form_peel(builder, &offset.form, int_facts(builder, count).divisor);
    Reg position = form_emit(builder, &offset.form, ANY_INTEGER);
    return emit_plainly(builder, T_LESS_UNSIGNED, position, count);
}

/* Whether the condition is `form` < 0. */
static bool is_bound(Builder *builder, Reg condition, LinearForm *form) {
    const Instruction *less = reg_made_by(builder, condition, T_LESS);
    if (!less || reg_type(builder, less->operands[0]) == REG_F32)
        return false;
    Difference difference = difference_of(builder, less->operands[0], less->operands[1]);
    *form = difference.form;
    return difference.is_linear;
}

bool comparison_implies(Builder *builder, Reg tighter, Reg looser) {
    LinearForm excess, other;
    return tighter == looser ||
           (is_bound(builder, tighter, &excess) && is_bound(builder, looser, &other) &&
            form_add(&excess, &other, -1) && !excess.term_count && excess.constant >= 0);
}

static Reg extremum(Builder *builder, Opcode opcode, Reg left, Reg right) {
    Difference difference = difference_of(builder, left, right);
    if (difference.high <= 0 || difference.low >= 0)
        return (difference.high <= 0) == (opcode == T_MIN) ? left : right;
    Facts a = int_facts(builder, left), b = int_facts(builder, right);
    Wide (*choose)(Wide, Wide) = opcode == T_MIN ? wide_min : wide_max;
    Facts facts = facts_make(choose(a.low, b.low), choose(a.high, b.high),
                             common_divisor(a.divisor, b.divisor));
    return int_assume(builder, emit_plainly(builder, opcode, left, right), facts);
}

Reg int_min(Builder *builder, Reg left, Reg right) {
    return extremum(builder, T_MIN, left, right);
}

Reg int_max(Builder *builder, Reg left, Reg right) {
    return extremum(builder, T_MAX, left, right);
}
