/* Matches a layout of shared memory with the forms that wgmma's descriptors can describe, which
 * ir/thread/code.h gives. */
#ifndef DFC_IR_SCHEDULE_DESCRIPTOR_H
#define DFC_IR_SCHEDULE_DESCRIPTOR_H

#include "ir/schedule/memory.h"

enum { ROW_BLOCKS = 8 }; /* of eight rows, in one instruction */

/* How the instruction walks through an operand in shared memory. */
typedef struct {
    bool transposed; /* MN-major */
    int row_bytes;
    int half_bytes; /* between the halves of the depth */
} MatrixForm;

/* False if no descriptor can say where the layout has the operand's elements. */
bool matrix_form(MatrixForm *form, const Fit *fit, int side, const SharedLayout *layout);
/* How many of the blocks of eight rows or columns at these ascending offsets one descriptor can
 * reach; `step` gets its distance between them, or between its rows of them. */
int matrix_run(const MatrixForm *form, const int *offsets, int count, int *step);
/* The offsets of the eight blocks of a warpgroup's rows. */
void matrix_row_blocks(const Fit *fit, const SharedLayout *layout, int *offsets);
/* A descriptor, but for its address. */
uint64_t matrix_descriptor(const MatrixForm *form, int step);

#endif
