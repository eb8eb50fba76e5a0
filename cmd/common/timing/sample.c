#include "cmd/common/timing/sample.h"

#include "ir/eval/reference.h"

/* In the units of TaskGroup.work: under a second of the reference evaluator. */
#define SAMPLE_WORK 1e8

bool sample_take(Sample *sample, const Arguments *arguments, Arena *arena,
                 Diagnostics *diagnostics) {
    TaskSpace space;
    TaskList tasks;
    if (!task_space_build(&space, evaluator_create(arguments, arena, diagnostics)))
        return false;
    bool sampled = task_space_sample(&tasks, &space, SAMPLE_WORK, 0);
    ReferenceOptions options = {.tasks = sampled ? &tasks : NULL};
    *sample = (Sample){reference_run(arguments, &options, arena, diagnostics), space.count,
                       sampled ? (int64_t)tasks.count : space.count};
    return sample->reference;
}

Verdict sample_judge(const Sample *sample, const Arguments *results) {
    return compare_results(sample->reference, results, sample->tasks_checked == sample->tasks);
}
