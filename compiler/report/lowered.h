/* All that is reported of one lowered nest. */
#ifndef DFC_COMPILER_REPORT_LOWERED_H
#define DFC_COMPILER_REPORT_LOWERED_H

#include "compiler/search/kernel.h"

/* Prints the input's listings, and returns an object whose members become the artifact's:
 * "schedule", "operations" and so on. The caller owns it. */
json_t *report_lowered(const Lowered *lowered, const LowerInput *input);

#endif
