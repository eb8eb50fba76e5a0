/* The gaps between kernels, and the time of a graph's steps with and without them. */
#ifndef DFC_COMPILER_COST_BUNDLE_TIME_H
#define DFC_COMPILER_COST_BUNDLE_TIME_H

#include "compiler/cost/model.h"

typedef struct {
    double us, roofline_us; /* each with a launch */
    bool starts_early;
    const int *dependencies; /* earlier steps */
    size_t dependency_count;
} StepTime;

/* From the end of one kernel to the start of the next one's work. */
double launch_gap_us(const CostModel *model, bool is_dependent);

/* Whether dependent launch would save a call of this time a noticeable part of it. */
bool launches_count(const CostModel *model, double us, size_t kernels);

/* The same between two steps of a persistent kernel. */
double persistent_gap_us(const CostModel *model);

/* Whether the gap before the step is a large part of its time. */
bool step_is_short(const CostModel *model, const StepTime *step);

/* Of independent steps that share a launch. */
double side_by_side_us(const CostModel *model, const StepTime *steps, size_t count);

double persistent_us(const CostModel *model, const StepTime *steps, size_t count, Arena *arena);

#endif
