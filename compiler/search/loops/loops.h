/* Chooses the loops of a nest: which indices are tasks, and which reductions become folds. Each
 * pass keeps the program's meaning. */
#ifndef DFC_COMPILER_SEARCH_LOOPS_LOOPS_H
#define DFC_COMPILER_SEARCH_LOOPS_LOOPS_H

#include "compiler/normalize/normalize.h"
#include "compiler/search/sketch.h"

/* Splits a task index in two where one factor of a contraction has only its quotient by a constant:
 * the tasks of one quotient then share that factor. */
void split_tasks(Sketch *sketch);
/* The one constant that `task` is divided by wherever `factor` uses it, or 0. */
int64_t sole_divisor(const Program *program, const Value *factor, int task);

/* In a program with matrix products, has loads of packed data read views of their tensors. */
void view_tensors(Sketch *sketch);

/* Fuses indices that all accesses walk as one, in a program without folds or matrix products. */
void fuse_indices(Sketch *sketch);

/* The axes along which everything is written, nothing is reduced, and no point reads what another
 * overwrites. */
IndexSet independent_axes(const Program *program);
/* Whether no point along the axis reads what another stores. */
bool points_read_their_own(const Program *program, int axis);
/* Makes tasks of independent axes, where tiles or parallelism gain from it. */
void promote_axes(Sketch *sketch);
void change_kind(Program *program, IndexSet indices, IndexKind kind);
void make_tasks(Sketch *sketch, IndexSet axes);
/* Makes axes of the tasks along which the first fold only repeats itself, and returns them. */
IndexSet demote_repeating_tasks(Sketch *sketch);

/* The axes of a constant length that are reduced, are needed again after that, and could be cut
 * between the CTAs of a cluster. */
IndexSet spreadable_axes(const Program *program);
/* Makes the longest a task, and that the sketch's spread one. False if there is none. */
bool spread_longest_axis(Sketch *sketch);

/* Has each `+=` of a product, whose subscripts lack a task that other products span, add one sum
 * over the tile of that task. False if there is none. */
bool sum_additions_in_tiles(Program *program);

/* The axes that are only reduced. */
IndexSet inner_axes(const Program *program);
/* A copy in which each axis is shortened to the terms that its masks leave in, and those axes. With
 * `assumes_finite`, beside a matrix product, a factor of 0 leaves a term out too. */
Program *masks_to_ranges(const Program *program, bool assumes_finite, IndexSet *changed);
/* If a comparison has this result just on one side of a bound on the axis, that bound; else NULL.
 * An upper bound is exclusive. */
const Value *bound_of_test(Program *program, const Value *test, bool result, int axis,
                           bool *is_upper);
/* The reverse of masks_to_ranges, in place, for ranges that move with the tasks within one that
 * does not. */
IndexSet ranges_to_masks(Program *program);
/* Whether a bound has nothing but sizes. A scalar or a loaded number may be huge in a call that
 * means "no limit" by it, so no loop may run up to one in place of the task's own bound. */
bool is_of_sizes(const Program *program, const Value *clamp);
/* Counts each axis over a task's own block from 0, and returns those axes. */
IndexSet count_from_blocks(Program *program);
/* Puts one more bound on an axis. A clamp to sizes stays outermost, and goes if it does nothing. */
void narrow_range(Program *program, int axis, const Value *bound, bool is_upper);
/* Clamps those of the axes whose lengths have no bound to a tensor that they subscript, if leaving
 * that would be a fault. Returns them. */
IndexSet bound_by_tensors(Program *program, IndexSet axes);
/* Writes so the ranges of the inner axes that move with the tasks, and returns those. One that
 * nothing uses becomes empty. */
IndexSet tidy_ranges(Program *program);
/* Those of the axes along which a temporary may be read beyond a task's own range. */
IndexSet axes_read_beyond(const Program *original, IndexSet axes);
/* Shortens the axes of matrix products, once a nest has its tasks. */
void narrow_masked_axes(Sketch *sketch);

/* Whether the schedule pins a tile or the warps. */
bool pins_tiles(const Options *options);
/* Makes scans of the folds with `step: 1` that allow it, unless their loops would be fast. */
void scan_recurrences(Sketch *sketch);

/* Gives the program a first fold that can be a chain. Returns why it cannot, or NULL. */
const char *prepare_chain(Sketch *sketch);

/* The value for Sketch.short_rows. */
IndexSet find_short_rows(const Sketch *sketch);

/* Turns the long reductions of a program without folds into one fold with a `reduce`, which can
 * then be pipelined and split like a written one. */
void introduce_fold(Sketch *sketch);

/* Gives each long matrix product that is in no fold one of its own, for a stage graph. */
void fold_long_products(Sketch *sketch);

/* Gives what is reduced along a short axis a second version, along a copy of the axis, which a task
 * takes if its range turns out to be long. */
void add_long_versions(Sketch *sketch);

/* fold_order.c */

/* Of the folds that need no other, these put one first: that with by far the most work, or with by
 * far the least state. */
void lead_with_longest_fold(Sketch *sketch);
void lead_with_narrowest_fold(Sketch *sketch);
/* How many of the first stages must have run before the roots are known. */
int stages_needed(const Program *program, const Value *const *roots, size_t count);
/* Moves a stage to an earlier place. */
void advance_stage(Program *program, int from, int to);

/* folding.c */

/* A new index, for the chunks of the axis. */
int add_chunk(Sketch *sketch, int axis);
/* Whether it uses a scan or reindexing along its axes, or a reduction that is among `finals`. */
bool must_stay_whole(const Program *program, const Value *value, const Value **finals);
/* A reduction itself. For a histogram, which is folded as a sum is, a sum that takes what it takes.
 * NULL for any other value. */
const Value *as_reduction(Program *program, const Value *value);
/* Folds `chosen`, and with it the other reductions over its axes that need no pass of their own and
 * keep no axis beyond `kept`. */
void fold_around(Sketch *sketch, const ValueList *live, const Value *chosen, IndexSet kept);

/* fold_stores.c */

/* Whether all stores along the one axis of this reduction can go a chunk at a time, and one of them
 * loads what its terms load. */
bool is_stored_along(const Program *program, const Value *value);
/* Into the program's one fold, whose axis they run along. That can then no longer be split. */
void move_stores_into_fold(Program *program);
/* The same for the sums over a task's tile that are added along its axes, if there are such. */
void move_tile_sums_into_fold(Program *program);

/* After the analysis: shortens the runs of accesses to what their alignment allows. */
void limit_runs(Sketch *sketch);

#endif
