/* ldmatrix takes the address of a 16-byte row from each lane, eight lanes a matrix, and hands each
 * row out to four lanes, or each column if it transposes. stmatrix does the reverse. */
#ifndef DFC_IR_LAYOUT_MATRIX_H
#define DFC_IR_LAYOUT_MATRIX_H

#include "ir/layout/shared.h"

typedef struct {
    bool transposed;
    Digit in_word; /* the elements of a word are its multiples */
    int selector_count;
    Digit selectors[2]; /* the registers' digits that tell the matrices apart */
    Layout rows;        /* whose address each lane gives */
} MatrixMove;

/* False if those instructions cannot move the fragment. The two digits of `order`, unless they are
 * none, are tried first as selectors. */
bool matrix_move_plan(MatrixMove *move, const SharedLayout *layout, const Fragment *fragment,
                      const Digit *order);
/* The registers that one instruction moves, matrix by matrix, from that of `first`. */
void matrix_move_registers(const MatrixMove *move, const Fragment *fragment, const Point *first,
                           int per_word, int *registers);

#endif
