/* Rewrites of the index IR that need no workload. Each keeps the program's meaning. */
#ifndef DFC_COMPILER_NORMALIZE_NORMALIZE_H
#define DFC_COMPILER_NORMALIZE_NORMALIZE_H

#include "compiler/analysis/analysis.h"

/* Moves a softmax's division behind the sum that it weights, and scales its scores by a product. */
void normalize_softmax(Program *program);

/* Moves FLOAT4_HEADROOM from the f8e8m0 scales of a product's 4-bit floats to its sum. */
void shrink_scaled_codes(Program *program);

/* Marks the operations that may take their rough form. */
void mark_rough_values(Program *program);

/* Writes `argmax` and `argmin` as two plain reductions, and recomputes a temporary at the
 * subscripts that read it where that is cheaper than moving it between threads. */
void simplify_values(Program *program);
const Value *simplify_value(Program *program, const Value *value);

/* Moves the stores to inouts into the last stage, if a stage reads what an earlier one overwrites.
 */
void delay_stores(Program *program);
/* Whether one of the stages before `end` stores to the tensor. */
bool is_stored_before(const Program *program, int tensor, int end);

/* Comes after folds are introduced, which would no longer know an extreme that a reduction can
 * follow. */
void shorten_exponentials(Program *program);
/* Whether a float is a positive constant, or is assumed to be positive. */
bool is_positive(const Program *program, const Value *value);

/* following.c */

/* Whether `value` is or uses a reduction, scan or reindexing along one of the axes. */
bool reduces_along(const Program *program, const Value *value, IndexSet axes);
/* 0 in place of -inf, so that terms of -inf give weights of 0 while they wait for a finite one. */
const Value *guarded_maximum(Program *program, const Value *maximum);
/* The extreme that a reduction can follow within one pass, or NULL. */
const Value *followed_extreme(const Program *program, const Value *reduction);
/* For such a reduction: its term for the extreme so far; what it has gathered, once the extreme has
 * moved; and its result in the end. */
const Value *term_at_extreme(Program *program, const Value *reduction, const Value *term,
                             const Value *extreme);
const Value *move_to_extreme(Program *program, const Value *reduction, const Value *gathered,
                             const Value *from, const Value *to);
const Value *result_at_extreme(Program *program, const Value *reduction, const Value *gathered,
                               const Value *extreme);
/* If state `number` is a maximum that serves only to shift exponentials, starts it at `lowest`, as
 * a written fold would. It then needs no guard against -inf. */
void start_at_lowest(Program *program, int number);

#endif
