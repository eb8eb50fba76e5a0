/* Proves that a program stores every element of an output, so that a caller need not clear it. */
#ifndef DFC_IR_INDEX_COVERAGE_H
#define DFC_IR_INDEX_COVERAGE_H

#include "ir/index/program.h"

/* Whether a store without a guard covers its tensor, when it holds for these indices besides its
 * own axes. Each subscript must count through its extent, as `i` and `h * G + g` do. */
bool store_covers(const Program *program, const Statement *store, IndexSet indices);
/* Those indices, for a statement of this stage. */
IndexSet stage_indices(const Program *program, const Stage *stage);

/* Sets Tensor.fully_stored for each output that is covered, or starts at 0. It builds no value. */
void mark_fully_stored_outputs(Program *program);

#endif
