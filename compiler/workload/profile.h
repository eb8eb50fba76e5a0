/* The lengths of each index's range in the workload. */
#ifndef DFC_COMPILER_WORKLOAD_PROFILE_H
#define DFC_COMPILER_WORKLOAD_PROFILE_H

#include "compiler/analysis/profile.h"
#include "compiler/front/front.h"

/* By index. It never fails: what the workload leaves open or contradicts is not `known`. */
const IndexProfile *workload_profile(const Parsed *parsed, Arena *arena);

#endif
