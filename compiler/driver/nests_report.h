/* The Schedule of a lowered compilation, for the artifact. */
#ifndef DFC_COMPILER_DRIVER_NESTS_REPORT_H
#define DFC_COMPILER_DRIVER_NESTS_REPORT_H

#include "compiler/driver/nests.h"

/* The artifact's `nests`, less each nest's decisions. */
json_t *nests_describe(const Compilation *compilation);

#endif
