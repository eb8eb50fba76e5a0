#ifndef DFC_COMPILER_SEARCH_WORK_BINS_H
#define DFC_COMPILER_SEARCH_WORK_BINS_H

#include "compiler/cost/volume.h"

enum { TYPICAL_THREADS = 256 }; /* of a CTA, before its tiles are chosen */

/* The shared memory in which each CTA should gather its additions to this tensor; or 0. */
int bins_bytes(CallSize call, int sms, int threads, int number);

#endif
