/* The reference's results for a sample of a call's tasks: enough to refuse to time a wrong kernel.
 */
#ifndef DFC_CMD_COMMON_TIMING_SAMPLE_H
#define DFC_CMD_COMMON_TIMING_SAMPLE_H

#include "ir/eval/compare.h"

typedef struct {
    const Ledger *reference;
    int64_t tasks, tasks_checked;
} Sample;

bool sample_take(Sample *sample, const Arguments *arguments, Arena *arena,
                 Diagnostics *diagnostics);
Verdict sample_judge(const Sample *sample, const Arguments *results);

#endif
