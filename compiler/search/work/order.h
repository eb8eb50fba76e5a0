/* The order in which whole task tiles are dealt to CTAs. */
#ifndef DFC_COMPILER_SEARCH_WORK_ORDER_H
#define DFC_COMPILER_SEARCH_WORK_ORDER_H

#include "ir/index/program.h"

typedef struct Sketch Sketch;

typedef struct {
    /* A CTA draws the number of its next tile from a counter, since tiles differ in length. */
    bool tickets;
    IndexSet reversed; /* tasks whose later tiles are longer, and so come first */
    /* The tiles that run at once form a block, which reads less than a strip: `band` tiles of
     * `banded` go with each tile of `across`. There are no bands if it is 0. */
    int band, banded, across;
    /* Tasks whose tiles are neighbours in memory. They change fastest, the first of them first, so
     * that a sector which two tiles share is still in L2 for the second. */
    int fastest[2], fastest_count;
} Order;

void plan_order(Sketch *sketch);

#endif
