/* Rewrites two artifacts so that what corresponds has one path in both. Each function takes shallow
 * copies, by side, and replaces members of those. */
#ifndef DFC_COMPILER_DIFF_PAIRING_H
#define DFC_COMPILER_DIFF_PAIRING_H

#include "compiler/diff/align.h"

#include <jansson.h>
#include <stdbool.h>

/* Whether both objects have the member. If not, it is taken from both: an earlier release did not
 * write it. */
bool keep_if_shared(json_t *const *sides, const char *member);

/* `program` becomes an object of its lines. */
void pair_lines(json_t *const *artifacts, Arena *arena);

/* Of two graphs: `nodes` becomes an object, and `kernels` gets the programs of the paired steps
 * under their new names. If the steps differ, what merely follows from them is left out. */
void pair_steps(json_t *const *artifacts, Arena *arena);

#endif
