/* Rewrites of a draft that keep its meaning. */
#ifndef DFC_COMPILER_SEARCH_NESTS_REWRITES_H
#define DFC_COMPILER_SEARCH_NESTS_REWRITES_H

#include "compiler/search/nests/draft.h"

/* additions.c */

/* A loose `+=` whose subscripts lack an index adds one sum over that index. */
void sum_additions(Draft *draft);
/* A loose `+=` that scatters many terms over few elements goes to many copies of them. */
void spread_additions(Draft *draft);
/* The loose statements that must come first for outputs that start at 0, unless a store covers them
 * by now. They are not put in the draft. */
StatementList zero_outputs(Draft *draft);

/* widening.c: `+=` on a narrow float sums in an f32, and rounds once. Every schedule needs this. An
 * output whose elements get one term each is stored. */
void widen_additions(Draft *draft);

/* products.c: a sum of products of two narrow loads is written as just that. Factors that are
 * constant along it move out, and masks that only keep a load inside its tensor go. */
void simplify_products(Draft *draft);

/* levels.c: a sum of 16-bit numbers times weights that are scaled levels in f32, as products of
 * those numbers and the levels; NULL for any other sum. */
const Value *sum_by_levels(const Draft *draft, const Value *sum);

/* windows.c: a reduction over a short range that moves with the tasks gets a constant length. */
void fix_windows(Draft *draft);

/* peeling.c: a loose statement whose tests matter only near the ends of a ragged range becomes one
 * for each such end, and one without those tests for the middle. */
void peel_ranges(Draft *draft);

/* phases.c: a sum that keeps only every nth term, as a transposed convolution does, takes just
 * those. Its loose statement is split by the remainders that say which. */
void split_phases(Draft *draft);

/* versions.c: the program, assuming that the sizes behind its products' strides are multiples of a
 * vector, as in the workload; NULL if that says nothing new. */
Program *aligned_version(const Draft *draft, const Program *program);
/* That assumption, as a value of `interface`. */
const Value *alignment_condition(const Draft *draft, const Program *program, Program *interface);

/* moments.c: a long sum of squared deviations from a mean is taken in the same pass as the mean. */
void merge_moments(Draft *draft);

/* passes.c: of several independent passes, all but the last get a nest each. False if there are no
 * such. The draft is loose. */
bool separate_passes(Draft *draft);

/* row_blocks.c: the statements along a tensor's rows and the reductions down its columns get a nest
 * in common. False if there are no such; the draft is then of no further use. */
bool share_row_blocks(Draft *draft);

/* statistics.c */

/* Whether it is a matrix product on the tensor cores, or follows from one point by point. */
bool is_result_of_product(const Program *program, const Value *value);
/* The nest that stores such a value to a temporary also takes the reductions of it along a long
 * axis, a block at a time. False if there are none; the draft is then of no further use. */
bool take_statistics_in_blocks(Draft *draft);

/* partners.c: whether the workload mixes short and long ragged ranges, which could run apart. */
bool mixes_kinds(const LowerInput *input, const Schedule *whole);
/* Two nests that run at once, if it does and that gains; else `whole`. */
Schedule *run_kinds_side_by_side(const LowerInput *input, Schedule *whole);

#endif
