/* Proves that a program stores every element of an output, so that a caller need not clear it. */
#ifndef DFC_IR_INDEX_COVERAGE_H
#define DFC_IR_INDEX_COVERAGE_H

#include "ir/index/program.h"

/* Sets Tensor.fully_stored where one store without a guard covers the output. Each subscript must
 * count through its extent, as `i` and `h * G + g` do. It builds no value. */
void mark_fully_stored_outputs(Program *program);

#endif
