/* The files of policy-records/ that are built into dfc. */
#ifndef DFC_COMPILER_COST_BUILTIN_H
#define DFC_COMPILER_COST_BUILTIN_H

#include "ir/support/diagnostics.h"

#define BUILTIN_CARDS "h100|h200"

/* Without a card, the first's. NULL for one that is not built in. */
const SourceFile *builtin_cost_model(Arena *arena, const char *card);
const SourceFile *builtin_records(Arena *arena);

#endif
