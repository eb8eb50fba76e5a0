/* How the parts of a split fold hold its largest state in half the bytes.
 *
 * A *row* goes along the state's innermost index. Its elements are f16, and those that one thread
 * has folded form a *block*, which shares an exponent. A slot has all the rows, and then a byte for
 * each block of each row.
 *
 * Within a row the binary digits of a position are reordered. The lowest places go to three digits
 * that a thread has in its registers, both when it stores and when it loads, so it moves vectors.
 * The next goes to the *lead*, so that neighbouring lanes store whole sectors. The digits 2 and 1
 * come last, because a merging thread keeps four neighbours for the stores of its results. */
#ifndef DFC_IR_SCHEDULE_COMPACT_H
#define DFC_IR_SCHEDULE_COMPACT_H

#include "ir/layout/layout.h"

enum { COMPACT_VECTOR = 8, COMPACT_RUN = 4 }; /* the elements of a vector, and those neighbours */

/* Digits are given as masks of a position. */
typedef struct {
    int state;  /* its number among the fold's */
    int vector; /* three digits above the run's; 0 if no state is compact */
    int lead;
    int blocks; /* the digits that tell blocks apart */
} CompactState;

/* The place of a position in a row of `length`. */
int compact_place(const CompactState *compact, int length, int position);
/* The number of a position's block, and of all blocks of a row. */
int compact_block(const CompactState *compact, int position);
int compact_blocks(const CompactState *compact);
/* What the state takes of a part, for task tiles of these sizes. */
int compact_bytes(const CompactState *compact, IndexSet indices, const int *sizes);

#endif
