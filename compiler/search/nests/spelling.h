/* Gives the ways to write one program a single form, from which the search starts. */
#ifndef DFC_COMPILER_SEARCH_NESTS_SPELLING_H
#define DFC_COMPILER_SEARCH_NESTS_SPELLING_H

#include "compiler/search/nests/pricing.h"

/* The input, with a program of the same meaning. Its indices keep their numbers. */
const LowerInput *choose_spelling(const LowerInput *written, KnownPrices *prices);

/* joining.c: where a product sums over a ragged number of blocks and over each block, makes one
 * axis of the two, and returns it. */
IndexSet join_blocks(Program *program);

#endif
