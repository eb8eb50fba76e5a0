/* Folds with `step: 1` whose steps can be composed, and so need not be taken one at a time. */
#ifndef DFC_COMPILER_SEARCH_LOOPS_RECURRENCE_H
#define DFC_COMPILER_SEARCH_LOOPS_RECURRENCE_H

#include "ir/index/rewrite.h"

/* One step of a state, as OP_SCAN takes it. No part uses that state. */
typedef struct {
    Op combine;
    const Value *term, *decay, *reset;
} Recurrence;

typedef struct {
    int state;
    Recurrence step;
} ScannedState;

/* All the states of a fold, in an order in which each step uses only earlier states, as a running
 * variance does its mean. NULL if a step has no such form, or there is no such order. */
const ScannedState *order_recurrences(Program *program, const Stage *fold);

/* OP_SUM for OP_ADD, and so on. */
Op reduction_of(Op combine);
/* The step that changes nothing. */
Recurrence recurrence_idle(Program *program, Op combine, Type type);
/* The state after one step. */
const Value *recurrence_apply(Program *program, const Recurrence *step, const Value *state);
/* The state before each step along `index`. */
const Value *recurrence_scan(Program *program, const Recurrence *step, int index,
                             const Value *start);
/* An i64 or f32 where `index` is `position`, which must be in its range. */
const Value *value_at_position(Program *program, const Value *value, int index,
                               const Value *position);

/* Whether each task walks along a row of its own, so that the tasks' loads of one step lie far
 * apart. */
bool walks_along_rows(const Program *program, ValueList roots, int index);

#endif
