#include "ir/schedule/descriptor.h"

#include "ir/support/numbers.h"

static int stride_of(const SharedLayout *layout, Digit digit) {
    Point point = {0};
    point.at[digit.index] = digit.weight;
    return shared_offset(layout, &point);
}

static bool doubles_from(const SharedLayout *layout, const Digit *digits, int count, int first) {
    for (int i = 0; i < count; i++)
        if (stride_of(layout, digits[i]) != first << i)
            return false;
    return true;
}

void matrix_row_blocks(const Fit *fit, const SharedLayout *layout, int *offsets) {
    const Digit *warps = &fit->operands[ROWS].bits[LANE_BITS];
    const Digit digits[] = {fit->upper, warps[0], warps[1]};
    for (int block = 0; block < ROW_BLOCKS; block++) {
        offsets[block] = 0;
        for (size_t i = 0; i < COUNT_OF(digits); i++)
            offsets[block] += (block >> i & 1) * stride_of(layout, digits[i]);
    }
}

int matrix_run(const MatrixForm *form, const int *offsets, int count, int *step) {
    int in_row = form->transposed ? form->row_bytes / SWIZZLE_PIECE : 1, run = 1;
    *step = in_row < count ? offsets[in_row] - offsets[0] : 0;
    while (run < count && (run < in_row || *step > 0) &&
           offsets[run] - offsets[0] == run / in_row * *step + run % in_row * SWIZZLE_PIECE)
        run++;
    if (run <= in_row)
        *step = 0;
    return run;
}

bool matrix_form(MatrixForm *form, const Fit *fit, int side, const SharedLayout *layout) {
    const Digit *bits = fit->operands[side].bits;
    int bytes = layout->element_bytes, in_word = __builtin_ctz(4U / (unsigned)bytes);
    Digit depth[4] = {fit->in_word[0], fit->in_word[1]};
    depth[in_word] = bits[0];
    depth[in_word + 1] = bits[1];
    if (layout->shifts.count)
        return false;
    /* Offsets are linear in binary digits only if none straddles two digits of the layout. */
    for (int i = 0; i < layout->digit_count; i++)
        if (layout->digits[i].weight & (layout->digits[i].weight - 1))
            return false;

    *form = (MatrixForm){.transposed = stride_of(layout, depth[0]) != bytes,
                         .row_bytes = greatest(layout->swizzle, SWIZZLE_PIECE),
                         .half_bytes = stride_of(layout, fit->half)};
    if (!doubles_from(layout, depth, in_word + 2, form->transposed ? form->row_bytes : bytes) ||
        !doubles_from(layout, bits + 2, 3, form->transposed ? bytes : form->row_bytes) ||
        (form->transposed ? bytes != 2 : layout->swizzle && form->half_bytes != SWIZZLE_PIECE))
        return false;
    if (side == COLUMNS)
        return true;
    int offsets[ROW_BLOCKS], step;
    matrix_row_blocks(fit, layout, offsets);
    return matrix_run(form, offsets, ROW_BLOCKS, &step) == ROW_BLOCKS;
}

uint64_t matrix_descriptor(const MatrixForm *form, int step) {
    bool step_leads = form->transposed && form->row_bytes > SWIZZLE_PIECE;
    uint64_t leading = (uint64_t)(step_leads ? step : form->half_bytes);
    uint64_t stride = (uint64_t)(step_leads ? form->half_bytes : step);
    uint64_t code = form->row_bytes == SWIZZLE_PIECE
                        ? 0
                        : 1 + (uint64_t)__builtin_ctz((unsigned)(SWIZZLE_LINE / form->row_bytes));
    return leading >> 4 << 16 | stride >> 4 << 32 | code << 62;
}
