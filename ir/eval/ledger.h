/* The record of a reference run: which elements were read, and which task wrote each, how exactly.
 * It finds the accesses that the language forbids tasks to combine. */
#ifndef DFC_IR_EVAL_LEDGER_H
#define DFC_IR_EVAL_LEDGER_H

#include "ir/eval/arguments.h"
#include "ir/eval/estimate.h"

enum { NOBODY = 0, SEVERAL_TASKS = -1 };

/* Tasks appear as their number plus one. */
typedef struct {
    int64_t writer; /* the first, if `added` */
    int64_t reader;
    float error;
    bool added;
} ElementRecord;

/* The arrays are by offset. */
typedef struct {
    uint8_t *read;           /* a bit an element; inputs only, and only if asked for */
    ElementRecord *elements; /* outputs and inouts */
    Sum *sums;               /* from the first += on */
    double rounding;         /* the relative error of one +=, if more than an f32's */
    bool places_in_doubt;    /* rounding could have sent a store to another element */
} TensorLedger;

typedef struct {
    Arena *arena;
    Arguments results;
    TensorLedger *tensors;
    int64_t task; /* the one that is running; -1 before the first */
} Ledger;

/* The results start as a copy of the arguments, which are never changed; or, for an output that
 * gets +=, as zeros. */
Ledger *ledger_create(const Arguments *arguments, bool record_reads, Arena *arena);

/* Notes that the elements of an input at `base` plus each of the offsets were read. */
void ledger_mark_read(const TensorLedger *tensor, int64_t base, const int64_t *offsets, int count);

static inline bool ledger_was_read(const TensorLedger *tensor, int64_t offset) {
    return tensor->read[offset >> 3] >> (offset & 7) & 1;
}

/* Accesses of the running task to an output or an inout. Each returns NULL, or what is wrong with
 * the element, as the end of a sentence. */
const char *ledger_read(Ledger *ledger, int tensor, int64_t offset);
const char *ledger_store(Ledger *ledger, int tensor, int64_t offset, Estimate estimate);
const char *ledger_add(Ledger *ledger, int tensor, int64_t offset, Estimate estimate);

/* Puts the totals of += into the results. */
void ledger_close(Ledger *ledger);

#endif
