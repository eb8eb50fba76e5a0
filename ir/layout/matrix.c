#include "ir/layout/matrix.h"

static bool goes_along(const Digit *bits, int count, int index, int weight) {
    for (int bit = 0; bit < count; bit++)
        if (!digit_equal(bits[bit], (Digit){index, weight << bit}))
            return false;
    return true;
}

static void add_selector(MatrixMove *move, const Fragment *fragment, Layout *taken, Digit digit) {
    if (move->selector_count == 2 || !digit.weight ||
        !(fragment->indices & INDEX_BIT(digit.index)) ||
        !layout_leaves(taken, fragment->sizes, digit) ||
        !layout_leaves(&fragment->layout, fragment->sizes, digit) ||
        (digit.index == move->in_word.index && digit.weight >= move->in_word.weight &&
         digit.weight <
             (move->transposed ? 2 * move->in_word.weight : fragment->layout.bits[0].weight)))
        return;
    taken->bits[move->selector_count] = digit;
    move->rows.bits[3 + move->selector_count] = digit;
    move->selectors[move->selector_count++] = digit;
}

bool matrix_move_plan(MatrixMove *move, const SharedLayout *layout, const Fragment *fragment,
                      const Digit *order) {
    const Digit *bits = fragment->layout.bits;
    const SharedDigit *row = &layout->digits[0];
    int bytes = layout->element_bytes, per_word = 4 / bytes;
    if (bytes > 4 || !layout->digit_count || row->weight > 1 ||
        row->count * bytes % SWIZZLE_PIECE ||
        (layout->digit_count > 1 && row[1].stride % SWIZZLE_PIECE))
        return false;
    int taken_in_row = layout_digit_mask(&fragment->layout, row->index) & (4 * per_word - 1);
    *move = (MatrixMove){.rows = fragment->layout};
    if (goes_along(bits, 2, row->index, per_word) && taken_in_row == 3 * per_word) {
        move->in_word = (Digit){row->index, 1};
        for (int bit = 0; bit < 3; bit++)
            move->rows.bits[bit] = bits[2 + bit];
    } else if (bytes == 2 && goes_along(bits + 2, 3, row->index, 1) &&
               layout_leaves(&fragment->layout, fragment->sizes,
                             (Digit){bits[0].index, bits[0].weight / 2})) {
        move->transposed = true;
        move->in_word = move->rows.bits[0] = (Digit){bits[0].index, bits[0].weight / 2};
        move->rows.bits[1] = bits[0];
        move->rows.bits[2] = bits[1];
    } else {
        return false;
    }
    move->rows.bits[3] = move->rows.bits[4] = (Digit){0};
    Layout taken = {0};
    for (int i = 0; i < 2; i++)
        add_selector(move, fragment, &taken, order[i]);
    FOR_EACH_INDEX (index, fragment->indices)
        for (int weight = 1; weight < fragment->sizes[index]; weight *= 2)
            add_selector(move, fragment, &taken, (Digit){index, weight});
    return true;
}

void matrix_move_registers(const MatrixMove *move, const Fragment *fragment, const Point *first,
                           int per_word, int *registers) {
    for (int matrix = 0; matrix < 1 << move->selector_count; matrix++) {
        Point point = *first;
        for (int bit = 0; bit < move->selector_count; bit++)
            point.at[move->selectors[bit].index] +=
                (matrix >> bit & 1) * move->selectors[bit].weight;
        for (int k = 0; k < per_word; k++, point.at[move->in_word.index] += move->in_word.weight)
            *registers++ = fragment_register(fragment, &point);
    }
}
