/* What is known of one value, by a key that numbers the points of its free axes. Forgetting costs
 * nothing, and past a bound on its memory new points replace old ones. */
#ifndef DFC_IR_EVAL_MEMO_H
#define DFC_IR_EVAL_MEMO_H

#include "ir/eval/tally.h"

typedef struct {
    uint64_t tag; /* `base + key + 1` */
    Estimate estimate;
} MemoEntry;

/* Zeroed, it is empty and needs memo_reset. */
typedef struct {
    MemoEntry *entries;
    Tally *tallies; /* beside the entries, for a cumulative value */
    uint64_t capacity, base, size;
} Memo;

/* Forgets everything, and makes room for the keys below `size`. */
void memo_reset(Memo *memo, uint64_t size, bool with_tallies, Arena *arena);

static inline uint64_t memo_place(const Memo *memo, uint64_t key) {
    return key & (memo->capacity - 1);
}

/* NULL if it is not known. */
static inline const Estimate *memo_find(const Memo *memo, uint64_t key) {
    const MemoEntry *entry = &memo->entries[memo_place(memo, key)];
    return entry->tag == memo->base + key + 1 ? &entry->estimate : NULL;
}

static inline void memo_keep(Memo *memo, uint64_t key, Estimate estimate) {
    memo->entries[memo_place(memo, key)] = (MemoEntry){memo->base + key + 1, estimate};
}

#endif
