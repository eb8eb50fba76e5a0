/* Writes the elements of a tensor. The memory between them is left alone. */
#ifndef DFC_COMPILER_WORKLOAD_FILL_H
#define DFC_COMPILER_WORKLOAD_FILL_H

#include "ir/eval/evaluator.h"
#include "ir/eval/random.h"

/* Whether it leaves a tensor untouched. */
bool formula_is_zero(const Value *formula);

/* False stops the walk. */
typedef bool VisitElement(void *context, const int64_t *subscripts, Number number);

/* Evaluates the formula for each element of the tensor. The evaluator's first indices stand for
 * the subscripts. */
bool formula_visit(const HostTensor *tensor, const Value *formula, Evaluator *evaluator,
                   VisitElement *visit, void *context);

/* Floats are standard normal; integers are uniform in the range. */
void fill_randomly(const HostTensor *tensor, IndexRange integers, Random random);

/* A range that suits what the program does with an integer tensor: valid subscripts if it uses them
 * as such, small numbers if they steer it in another way, and otherwise a wide one. */
IndexRange typical_integers(const Arguments *arguments, int tensor, Arena *arena);

#endif
