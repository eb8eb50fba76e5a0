/* The language's 64-bit integer arithmetic on thread IR registers, with what can be proved of it.
 *
 * Every integer has a range, a divisor and a linear form over atoms, the registers that are no sum
 * or multiple of others. A result is an i32 register when its range allows, and operands may have
 * either width. Equal forms give the same register, so two addresses are neighbours exactly when
 * their difference is a constant, and two bounds checks that must agree are one condition.
 *
 * Facts hold wherever a register is defined: no condition narrows them. */
#ifndef DFC_IR_THREAD_INTEGER_H
#define DFC_IR_THREAD_INTEGER_H

#include "ir/thread/builder.h"

typedef struct {
    int64_t low, high; /* both included */
    int64_t divisor;   /* the value is a multiple of this; 0 only for the constant 0 */
} Facts;

enum { MAX_TERMS = 12 };

/* constant + the sum of coefficient * atom, with the atoms in ascending order. */
typedef struct {
    int64_t constant;
    int term_count;
    struct {
        Reg atom;
        int64_t coefficient;
    } terms[MAX_TERMS];
} LinearForm;

/* A register that no function here made is an atom with its type's whole range. */
Facts int_facts(Builder *builder, Reg reg);
LinearForm int_form(Builder *builder, Reg reg);

/* Adds to what is known of `reg`, for all that is built later. Returns the register to use for it:
 * an i32 one if the range now allows. */
Reg int_assume(Builder *builder, Reg reg, Facts facts);

/* The value in a register of exactly this type, for an instruction or a variable. */
Reg int_as(Builder *builder, Reg reg, RegType type);

Reg int_constant(Builder *builder, int64_t constant);
Reg int_add(Builder *builder, Reg left, Reg right);
Reg int_subtract(Builder *builder, Reg left, Reg right);
Reg int_multiply(Builder *builder, Reg left, Reg right);
Reg int_offset(Builder *builder, Reg reg, int64_t constant);
Reg int_scale(Builder *builder, Reg reg, int64_t constant);
/* These round down, and give 0 for a divisor of 0. */
Reg int_divide(Builder *builder, Reg left, Reg right);
Reg int_modulo(Builder *builder, Reg left, Reg right);
/* Rounds up; the divisor is positive. */
Reg int_divide_up(Builder *builder, Reg left, Reg right);
Reg int_min(Builder *builder, Reg left, Reg right);
Reg int_max(Builder *builder, Reg left, Reg right);
Reg int_shift_left(Builder *builder, Reg left, Reg right);
Reg int_shift_right(Builder *builder, Reg left, Reg right);
/* `opcode` is T_AND, T_OR or T_XOR. */
Reg int_bitwise(Builder *builder, Opcode opcode, Reg left, Reg right);
Reg int_select(Builder *builder, Reg condition, Reg if_true, Reg if_false);

Reg int_equal(Builder *builder, Reg left, Reg right);
Reg int_less(Builder *builder, Reg left, Reg right);
Reg int_less_equal(Builder *builder, Reg left, Reg right);
/* low <= reg < high */
Reg int_within(Builder *builder, Reg reg, Reg low, Reg high);

typedef struct {
    Reg all;  /* exactly when all the conditions hold */
    Reg some; /* at least when one does */
} Agreement;

/* For the bounds checks of neighbours, each takes only the comparisons at the ends. */
Agreement int_agreement(Builder *builder, const Reg *conditions, int count);

/* Whether left - right is a constant, and which. Emits nothing. */
bool int_distance(Builder *builder, Reg left, Reg right, int64_t *distance);

#endif
