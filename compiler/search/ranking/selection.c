/* Radix selection: finds the element at which the weights of a row, taken in falling order, reach
 * an amount. Each pass makes a histogram of the next digit, of the keys that agree with all digits
 * so far, and takes the bin in which the amount is reached. For a place, every weight is 1. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/ranking/ranking.h"

#include <math.h>

enum { WEIGHT_BITS = 35 }; /* of cutoff's weights in fixed point: two rounds of a histogram */

typedef struct {
    Draft *draft;
    const Row *row;
    const Value *weight;
    const Value *amount;     /* what is left of it */
    const Value *agrees;     /* whether an element has all the words that were found */
    const Value *is_reached; /* whether the whole row weighs enough */
} Radix;

/* Wider digits take fewer passes, but each pass has more bins to clear and to scan. */
static int digit_bits_for(const Draft *draft, const Row *row) {
    static const int widths[] = {4, 8, 11};
    int best = widths[0];
    double least_us = INFINITY;
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        double us = ceil((double)row->key_bits / widths[i]) *
                    histogram_us(volume_of(draft, row), 1 << widths[i]);
        best = us < least_us ? widths[i] : best;
        least_us = fmin(least_us, us);
    }
    return best;
}

bool has_shared_passes(const Draft *draft, const Row *row) {
    return is_shared_pass(volume_of(draft, row), 1 << digit_bits_for(draft, row));
}

static const Value *select_digit(Radix *selection, const Value *digits) {
    Program *program = selection->draft->program;
    int bins = 1 << digit_bits_for(selection->draft, selection->row);
    const Value *zero = value_integer(program, 0);
    digits = value_select(program, selection->agrees, digits, value_integer(program, -1));
    const Value *histogram = make_row(selection->draft, OP_HISTOGRAM, selection->row->axis, bins,
                                      (const Value *[]){digits, selection->weight});
    const Value *is_passed = value_binary(
        program, OP_LESS, value_reduce(program, OP_CUMSUM, row_axis(histogram), histogram),
        selection->amount);
    /* One sum counts the bins that are passed, and in its higher bits adds up their weights: with
     * 256 bins, three that weigh 70 in all give 70 * 512 + 3. */
    const Value *term =
        value_with(program, OP_ADD, value_with(program, OP_MULTIPLY, histogram, 2LL * bins), 1);
    const Value *passed = value_reduce(program, OP_SUM, row_axis(histogram),
                                       value_select(program, is_passed, term, zero));
    if (has_shared_passes(selection->draft, selection->row) &&
        can_materialise(selection->draft, passed))
        passed = materialise(selection->draft, passed, "passed");
    const Value *digit = value_with(program, OP_MODULO, passed, 2LL * bins);
    selection->amount = value_binary(program, OP_SUBTRACT, selection->amount,
                                     value_with(program, OP_FLOOR_DIVIDE, passed, 2LL * bins));
    if (!selection->is_reached)
        selection->is_reached = value_with(program, OP_LESS, digit, bins);
    return digit;
}

/* `words` are signed, of up to 32 bits, and the least comes first. Returns the one that is found.
 */
static const Value *select_word(Radix *selection, const Value *words, int bits) {
    Program *program = selection->draft->program;
    int width = digit_bits_for(selection->draft, selection->row),
        shift = (bits - 1) / width * width;
    int64_t half = (int64_t)1 << (bits - shift - 1);
    const Value *digits =
        value_with(program, OP_ADD, value_with(program, OP_SHIFT_RIGHT, words, shift), half);
    const Value *found = value_with(program, OP_SUBTRACT, select_digit(selection, digits), half);
    while ((shift -= width) >= 0) {
        /* Where the earlier digits differ, this is outside all bins. */
        found = low_word(program, value_with(program, OP_SHIFT_LEFT, found, width));
        digits = value_binary(program, OP_BIT_XOR,
                              value_with(program, OP_SHIFT_RIGHT, words, shift), found);
        found = value_binary(program, OP_ADD, found, select_digit(selection, digits));
    }
    selection->agrees = value_binary(program, OP_AND, selection->agrees,
                                     value_binary(program, OP_EQUAL, words, found));
    return found;
}

static const Value *select_key(Radix *selection) {
    Program *program = selection->draft->program;
    const Row *row = selection->row;
    const Value *rising = value_with(program, OP_BIT_XOR, row->element.key, -1), *found;
    selection->agrees = value_constant(program, TYPE_BOOL, (Number){.integer = 1});
    if (row->key_bits <= 32) {
        found = select_word(selection, rising, row->key_bits);
    } else {
        const Value *high =
            select_word(selection, value_with(program, OP_SHIFT_RIGHT, rising, 32), 32);
        const Value *low = select_word(
            selection, low_word(program, value_with(program, OP_ADD, rising, INT32_MIN)), 32);
        found = value_binary(program, OP_ADD, value_with(program, OP_SHIFT_LEFT, high, 32),
                             value_with(program, OP_SUBTRACT, low, INT32_MIN));
    }
    return value_with(program, OP_BIT_XOR, found, -1);
}

Element select_place(Draft *draft, const Row *row, const Value *place, bool with_offset) {
    Program *program = draft->program;
    Radix selection = {draft, row, value_integer(program, 1),
                       .amount = value_with(program, OP_ADD, place, 1)};
    Element found = {.key = select_key(&selection)};
    if (!with_offset)
        return found;
    int64_t half = (int64_t)1 << (row->offset_bits - 1);
    const Value *words = value_with(program, OP_SUBTRACT, row->element.offset, half);
    found.offset =
        value_with(program, OP_ADD, select_word(&selection, words, row->offset_bits), half);
    return found;
}

double selection_us(const Draft *draft, const Row *row, bool with_offset) {
    double width = digit_bits_for(draft, row);
    double passes =
        ceil(row->key_bits / width) + (with_offset ? ceil(row->offset_bits / width) : 0);
    return passes * histogram_us(volume_of(draft, row), 1 << digit_bits_for(draft, row));
}

static const Value *power_of_two(Program *program, const Value *exponent) {
    const Value *bits = value_cast(
        program, TYPE_I32,
        value_with(program, OP_SHIFT_LEFT, value_with(program, OP_ADD, exponent, 127), 23));
    return value_bitcast(program, TYPE_F32, bits);
}

/* A float times 2^exponent, as an integer from 0 to 2^bits. No one float is as large as that power
 * may be. */
static const Value *fixed_point(Program *program, const Value *real, const Value *exponent,
                                const Value *bits) {
    const Value *half = value_with(program, OP_SHIFT_RIGHT, exponent, 1);
    real = value_binary(program, OP_MULTIPLY, real, power_of_two(program, half));
    real = value_binary(program, OP_MULTIPLY, real,
                        power_of_two(program, value_binary(program, OP_SUBTRACT, exponent, half)));
    real =
        value_binary(program, OP_MIN, value_binary(program, OP_MAX, real, value_real(program, 0)),
                     power_of_two(program, bits));
    return value_with(program, OP_BIT_AND,
                      value_cast(program, TYPE_I64, value_unary(program, OP_ROUND, real)),
                      ((int64_t)2 << WEIGHT_BITS) - 1);
}

/* Floats would add up differently from run to run, so the weights are counted in fixed point, in
 * units that follow from the amount's exponent. The longest rows leave room for fewer bits. */
const Value *select_cutoff(Draft *draft, const Value *cutoff, const Value *greatest_x,
                           const Value *least_x) {
    Program *program = draft->program;
    const Value *x = cutoff->operands[0], *amount = cutoff->operands[2];
    Row row = row_of(draft, x, innermost(cutoff->bound));
    row.weighs = true;
    const Value *is_short = value_with(program, OP_LESS, extent_of(program, row.axis),
                                       (int64_t)1 << (62 - WEIGHT_BITS));
    const Value *bits = value_select(program, is_short, value_integer(program, WEIGHT_BITS),
                                     value_integer(program, 32));
    const Value *amount_bits = value_bitcast(program, TYPE_I32, amount);
    const Value *biased = value_with(
        program, OP_BIT_AND,
        value_with(program, OP_SHIFT_RIGHT, value_cast(program, TYPE_I64, amount_bits), 23), 255);
    const Value *exponent =
        value_binary(program, OP_SUBTRACT, value_with(program, OP_ADD, bits, 126), biased);
    const Value *weight = value_select(program, value_binary(program, OP_EQUAL, x, x),
                                       cutoff->operands[1], value_real(program, 0));
    Radix selection = {draft, &row, fixed_point(program, weight, exponent, bits),
                       .amount = fixed_point(program, amount, exponent, bits)};
    const Value *found = number_of_key(program, x, select_key(&selection));

    const Value *zero = value_real(program, 0);
    /* Over nothing but NaN, only the greatest is -inf. */
    least_x = value_binary(program, OP_MIN, least_x, greatest_x);
    const Value *end = value_select(program, value_binary(program, OP_LESS_EQUAL, amount, zero),
                                    greatest_x, least_x);
    const Value *is_found = value_binary(program, OP_AND, selection.is_reached,
                                         value_binary(program, OP_LESS, zero, amount));
    return value_select(program, is_found, found,
                        x->type == TYPE_F32 ? value_binary(program, OP_ADD, end, zero) : end);
}
