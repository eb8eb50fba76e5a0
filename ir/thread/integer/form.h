/* Linear forms: their algebra, what is known of them, and the way from a form to its register.
 *
 * A register equals its form modulo 2^64, and the algebra wraps likewise. A rule that needs more,
 * such as any about order or division, must first see that the form is tame. */
#ifndef DFC_IR_THREAD_INTEGER_FORM_H
#define DFC_IR_THREAD_INTEGER_FORM_H

#include "ir/thread/integer/facts.h"

/* The greatest magnitude of a tame form. Three such numbers can be added without overflow. */
#define TAME_LIMIT ((int64_t)1 << 61)

static inline int64_t wrapping_add(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static inline int64_t wrapping_multiply(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* Algebra (form.c). */

LinearForm form_of_atom(Reg atom);
/* Appends the nth term of `from`, whose atom must be above those of `form`. */
void form_take_term(LinearForm *form, const LinearForm *from, int term);
/* Adds `factor * addend`. If that would take too many terms, returns false and changes nothing. */
bool form_add(LinearForm *form, const LinearForm *addend, int64_t factor);
void form_scale(LinearForm *form, int64_t factor);
/* Divides by the greatest common divisor of `multiple`, the coefficients and the constant, and
 * returns it. */
int64_t form_reduce(LinearForm *form, int64_t multiple);

Facts form_facts(Builder *builder, const LinearForm *form);
/* Whether no part of the sum can overflow, so that it is the register's value as it stands. */
bool form_is_tame(Builder *builder, const LinearForm *form);
bool form_term_is_multiple(Builder *builder, const LinearForm *form, int term, int64_t divisor);

/* Splits off and returns a small part. For some g, as large a divisor of `period` as can be found,
 * that part lies in [0, g) and what stays in `form` is a multiple of g. So the small part never
 * carries: it matters to no quotient by `period`, and to no comparison with a multiple of it. A
 * period of 0 allows any g. The form must be tame unless the period is a power of two. */
LinearForm form_peel(Builder *builder, LinearForm *form, int64_t period);

/* What is known of registers (knowledge.c). */

/* What has been recorded for `reg` itself, without a look at its form. */
Facts recorded_facts(Builder *builder, Reg reg);
/* Records that `reg` is `form` (unless NULL), and that `facts` hold. */
void record(Builder *builder, Reg reg, const LinearForm *form, Facts facts);

/* Whether the first condition is the second, or a tighter bound on the same sum (compare.c). */
bool comparison_implies(Builder *builder, Reg tighter, Reg looser);

/* Registers (materialize.c). */

/* The canonical register of a form, of which `facts` are known from elsewhere. */
Reg form_emit(Builder *builder, const LinearForm *form, Facts facts);
/* form_add, which makes room if it must by turning sums into atoms. */
void form_accumulate(Builder *builder, LinearForm *form, LinearForm addend, int64_t factor);
/* An operation on two integers of any width, done in `type`. Nothing is recorded of the result. */
Reg emit_in_type(Builder *builder, Opcode opcode, RegType type, Reg left, Reg right);

#endif
