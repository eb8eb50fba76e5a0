/* What a program computes, as the lines of the artifact's member `program`. They are in the
 * language's words, so that they stay the same when the IR changes. */
#ifndef DFC_COMPILER_DRIVER_OUTLINE_H
#define DFC_COMPILER_DRIVER_OUTLINE_H

#include "ir/index/program.h"

#include <jansson.h>

/* Its indices, stages, states and statements. The caller owns the array. */
json_t *outline_program(const Program *program);

/* As an expression of the language. */
const char *outline_value(const Program *program, const Value *value);

#endif
