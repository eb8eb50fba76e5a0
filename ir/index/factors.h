/* The factors of a product that is summed. */
#ifndef DFC_IR_INDEX_FACTORS_H
#define DFC_IR_INDEX_FACTORS_H

#include "ir/index/build.h"

/* Tensor cores take no factor of 4 bits. So in a product that is summed, such a factor first gets
 * the other one's type, if that holds all its numbers. No term changes. */
const Value *with_factors_alike(Program *program, const Value *term);

#endif
