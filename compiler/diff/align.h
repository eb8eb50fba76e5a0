/* Pairs the items of two sequences in order, so that one inserted item does not shift the rest. */
#ifndef DFC_COMPILER_DIFF_ALIGN_H
#define DFC_COMPILER_DIFF_ALIGN_H

#include "ir/support/arena.h"

/* Two items can be paired if their `kind` is equal, and are best paired if their `text` is too. */
typedef struct {
    const char *kind, *text;
} Label;

typedef LIST(Label) LabelList;

enum { OLD, NEW, SIDES };
enum { UNPAIRED = -1 };

typedef struct {
    int at[SIDES]; /* the item's place in each sequence, or UNPAIRED */
} Pair;

typedef LIST(Pair) PairList;

/* Every item of both sides is in one pair. */
PairList align(const LabelList *sides, Arena *arena);

#endif
