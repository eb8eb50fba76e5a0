/* Judges the results of a run against the reference's.
 *
 * An element that the reference computed exactly must be equal, and one that it did not store must
 * keep its bits. Any other may be off by the error that the reference carried along for it
 * (estimate.h), plus type_tolerance() of its own size. No element is excused by another's size,
 * and no error excuses a NaN or an infinity in place of a finite number. */
#ifndef DFC_IR_EVAL_COMPARE_H
#define DFC_IR_EVAL_COMPARE_H

#include "ir/eval/ledger.h"

enum { KEPT_DIFFERENCES = 8 };

typedef struct {
    int tensor;
    int64_t offset;
    int64_t task; /* that stores the element; -1 if none does */
    Number got, wanted;
    float tolerance;
} Difference;

typedef struct {
    int64_t judged;
    int64_t unjudged; /* rounding alone could make anything of these */
    int64_t wrong;
    const Tensor *barely_judged; /* one most of whose stored elements are unjudged, or NULL */
    float worst;                 /* the largest share of its tolerance that a right element took */
    Difference first[KEPT_DIFFERENCES];
} Verdict;

/* Relative: one unit in the last place of the narrow floats, 1e-5 for f32, 0 for the others. */
float type_tolerance(Type type);

/* Unless the reference ran `all_tasks`, only what it stored is judged. */
Verdict compare_results(const Ledger *reference, const Arguments *results, bool all_tasks);

/* Spoils every element of the inputs that the reference did not read, and the memory between
 * elements: floats become NaN or infinite, and integers junk. */
void poison_unread(const Ledger *reference, const Arguments *arguments);

#endif
