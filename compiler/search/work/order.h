/* The order in which whole task tiles go to CTAs. */
#ifndef DFC_COMPILER_SEARCH_WORK_ORDER_H
#define DFC_COMPILER_SEARCH_WORK_ORDER_H

#include "ir/index/program.h"

typedef struct Sketch Sketch;

void plan_order(Sketch *sketch);

#endif
