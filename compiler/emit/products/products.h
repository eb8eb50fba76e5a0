/* Contractions, by FFMA or on the tensor cores. */
#ifndef DFC_COMPILER_EMIT_PRODUCTS_PRODUCTS_H
#define DFC_COMPILER_EMIT_PRODUCTS_PRODUCTS_H

#include "compiler/emit/memory/memory.h"

enum { GROUP_BITS = LANE_BITS + 2 }; /* of a thread's number, within its warpgroup */

/* operands.c */

/* A factor that is in registers, over all the indices of its operand. */
Tile operand_tile(Emitter *emitter, const TileOp *op, int side);
Reg zero_sum(Emitter *emitter, const Fit *fit);
/* The addend as accumulators; zeros if there is none. */
Tile addend_tile(Emitter *emitter, const TileOp *op);

typedef LIST(Point) PointList;

/* Where each instruction starts along the summed axes. */
PointList depth_steps(Emitter *emitter, const TileOp *op);
/* How many of them may go into one accumulator before it is added to an f32. */
size_t steps_per_sum(const TileOp *op, size_t steps);
bool point_has(const Point *point, Digit digit);
Point point_sum(const Point *left, const Point *right);
/* The word whose first element is at `point`. */
Reg operand_word(Emitter *emitter, const Fit *fit, const Tile *tile, const Point *point);
/* The words of a side's operand for the instruction at `point`: four of the rows, two of the
 * columns. */
void operand_words(Emitter *emitter, const Fit *fit, int side, const Tile *tile, const Point *point,
                   Reg *words);
/* The register of accumulator `k`, of the four at `corner`; -1 if it is padding. */
int accumulator_at(const Fit *fit, const Fragment *sums, const Point *corner, int k);

/* ping_pong.c: the two halves of the computing warps alternate at the tensor cores. No barrier of
 * the whole CTA may lie between a wait and its signal. These emit nothing without ping-pong. */

void ping_pong_enter(Emitter *emitter);
void ping_pong_wait(Emitter *emitter);
void ping_pong_signal(Emitter *emitter);
void ping_pong_leave(Emitter *emitter);
/* The kernel's: one for the CTA, one for its computing warps, and those of ping-pong. */
int count_named_barriers(const Emitter *emitter);
/* In place of ping-pong: one half meets the other, which comes from another place in the code. The
 * condition may be 0, for always. */
void stagger_meet(Emitter *emitter, int half, Reg condition);

/* ragged.c */

/* Adds a contraction to `sums`, and leaves out the instructions whose accumulators have no register
 * there. If `fresh`, it ignores what they hold. */
typedef Tile Multiplier(Emitter *emitter, const TileOp *op, Tile sums, bool fresh);

/* The contraction and its addend, without any infinity or NaN from beyond the `masked` ranges. */
Tile multiply_within_ranges(Emitter *emitter, const TileOp *op, Multiplier *multiplier);

enum { LARGEST_BATCH = 64 };

/* Some of the registers of a result, which are checked together. */
typedef struct {
    int count;
    int numbers[LARGEST_BATCH]; /* an instruction's after another's; padding is -1 */
    Reg is_finite;              /* this thread's part of the product was, and has been added */
} Batch;

typedef LIST(Batch) BatchList;

/* terms.c */

/* Adds the contraction to those of `sums` whose batch was not finite. All lanes must take part. */
void add_term_by_term(Emitter *emitter, const TileOp *op, const BatchList *batches,
                      const Carried *sums);

/* first_group.c */

Tile multiply_in_first_group(Emitter *emitter, const TileOp *op);

/* ffma.c, mma.c, wgmma.c */

Tile multiply_by_ffma(Emitter *emitter, const TileOp *op);
Tile multiply_by_mma(Emitter *emitter, const TileOp *op);
/* For an asynchronous contraction this only prepares the operands; commit_products issues it. */
Tile multiply_by_wgmma(Emitter *emitter, const TileOp *op);
void commit_products(Emitter *emitter, const TileOp *commit);
void await_products(Emitter *emitter, const TileOp *wait);

#endif
