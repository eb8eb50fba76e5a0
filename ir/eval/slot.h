/* The evaluator's own state. */
#ifndef DFC_IR_EVAL_SLOT_H
#define DFC_IR_EVAL_SLOT_H

#include "ir/eval/evaluator.h"
#include "ir/eval/memo.h"

struct ValueSlot {
    Expiry expiry;
    int uses;
    bool rough;      /* a kernel may use its rough form */
    bool remembered; /* its points may be asked for more than once */
    uint64_t
        checked; /* the time at which the memo was last known to be good; 0 before its first use */
    Memo memo;
};

/* Scratch for one level of the evaluator's recursion: a strip for each operand. */
struct Frame {
    Estimate *strips[MAX_INDICES + 1];
    Frame *deeper;
};

#endif
