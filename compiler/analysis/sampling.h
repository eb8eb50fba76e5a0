/* The profile of a range that is a formula of the tasks, such as j .. i + 1, from evenly spread
 * samples. There may be far too many tasks to visit, and the first are not typical. */
#ifndef DFC_COMPILER_ANALYSIS_SAMPLING_H
#define DFC_COMPILER_ANALYSIS_SAMPLING_H

#include "compiler/analysis/profile.h"
#include "ir/index/program.h"

enum { MOST_SAMPLES = 1 << 15 };

/* False, with the profile as it was, unless the range follows from the tasks and `sizes` alone. */
bool sample_profile(IndexProfile *profile, const Program *program, int index, const int64_t *sizes);

#endif
