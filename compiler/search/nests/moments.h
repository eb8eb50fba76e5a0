/* What the rewrites of a sum of squared deviations share. */
#ifndef DFC_COMPILER_SEARCH_NESTS_MOMENTS_H
#define DFC_COMPILER_SEARCH_NESTS_MOMENTS_H

#include "compiler/search/nests/draft.h"

/* Without its factors that are the same along all of `axes`. */
const Value *unscaled(const Value *value, IndexSet axes);
/* `value` with the factors that the sum's terms have in common. They stay inside any sum that
 * replaces it, since they may be what keeps it from overflowing. */
const Value *scaled_like(Program *program, const Value *sum, const Value *value);
/* `moment` stands for `sum`, a sum of squares, which rounding must not take across zero. */
const Value *keep_sign(Program *program, const Value *sum, const Value *moment);

#endif
