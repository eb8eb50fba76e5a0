/* The passes over the index IR. Each keeps the program's meaning. */
#ifndef DFC_COMPILER_LOWER_INDEX_PASSES_H
#define DFC_COMPILER_LOWER_INDEX_PASSES_H

#include "compiler/lower/design.h"

/* Moves a softmax's division behind the sum that it weights, and scales its scores by a product. */
void normalize_softmax(Program *program);

/* Marks the operations that may take their rough form. */
void mark_rough_values(Program *program);

/* Writes `argmax` and `argmin` as two plain reductions, and recomputes a temporary at the
 * subscripts that read it where that is cheaper than moving it between threads. */
void simplify_values(Program *program);

/* Moves the stores to inouts into the last stage, if a stage reads what an earlier one overwrites.
 */
void delay_stores(Program *program);
/* Whether one of the stages before `end` stores to the tensor. */
bool is_stored_before(const Program *program, int tensor, int end);

/* Splits a task index in two where one factor of a contraction has only its quotient by a constant:
 * the tasks of one quotient then share that factor. */
void split_tasks(Design *design);

/* Fuses indices that all accesses walk as one, in a program without folds or matrix products. */
void fuse_indices(Design *design);

/* The axes along which everything is written, nothing is reduced, and no point reads what another
 * overwrites. */
IndexSet independent_axes(const Program *program);
/* Makes tasks of such axes, where tiles or parallelism gain from it. */
void promote_axes(Design *design);
void make_tasks(Design *design, IndexSet axes);
/* Makes axes of the tasks along which the first fold only repeats itself, and returns them. */
IndexSet demote_repeating_tasks(Design *design);

/* Shortens the axes of matrix products to the terms that their masks leave in. */
void narrow_masked_axes(Design *design);

/* Whether the schedule pins a tile or the warps. */
bool pins_tiles(const Options *options);
/* Makes scans of the folds with `step: 1` that allow it, unless their loops would be fast. */
void scan_recurrences(Design *design);

/* The value for Design.short_rows. */
IndexSet find_short_rows(const Design *design);

/* Turns the long reductions of a program without folds into one fold with a `reduce`, which can
 * then be pipelined and split like a written one. */
void introduce_fold(Design *design);

/* Gives each long matrix product that is in no fold one of its own, for a stage graph. */
void fold_long_products(Design *design);

/* After those passes, which would no longer know an extreme that a reduction can follow. */
void shorten_exponentials(Program *program);
/* Whether a float is a positive constant, or is assumed to be positive. */
bool is_positive(const Program *program, const Value *value);

/* fold_order.c */

/* Of the folds that need no other, these put one first: that with by far the most work, or with by
 * far the least state. */
void lead_with_longest_fold(Design *design);
void lead_with_narrowest_fold(Design *design);
/* How many of the first stages must have run before the roots are known. */
int stages_needed(const Program *program, const Value *const *roots, size_t count);
/* Moves a stage to an earlier place. */
void advance_stage(Program *program, int from, int to);

/* folding.c */

/* Whether it uses a scan or reindexing along its axes, or a reduction that is among `finals`. */
bool must_stay_whole(const Program *program, const Value *value, const Value **finals);
/* Folds `chosen`, and with it the other reductions over its axes that need no pass of their own and
 * keep no axis beyond `kept`. */
void fold_around(Design *design, const ValueList *live, const Value *chosen, IndexSet kept);

/* following.c */

/* Whether `value` is or uses a reduction, scan or reindexing along one of the axes. */
bool reduces_along(const Program *program, const Value *value, IndexSet axes);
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

/* After the analysis: shortens the runs of accesses to what their alignment allows. */
void limit_runs(Design *design);

#endif
