#include "compiler/cost/bundle_time.h"

#include "compiler/cost/constants.h"

#include <math.h>

double launch_gap_us(const CostModel *model, bool is_dependent) {
    return is_dependent ? fmin(model->relaunch_us, model->launch_us) : model->launch_us;
}

bool launches_count(const CostModel *model, double us, size_t kernels) {
    const double least_share = 0.04;
    double saved_us = launch_gap_us(model, false) - launch_gap_us(model, true);
    return us > 0 && (double)(kernels - 1) * saved_us >= least_share * us;
}

/* The barrier and the fence after the last store, and the poll that sees the counter. */
double persistent_gap_us(const CostModel *model) {
    return 2 * model->signal_us;
}

static double work_us(const CostModel *model, const StepTime *step) {
    return fmax(step->us - launch_gap_us(model, step->starts_early), 0);
}

/* What it takes of the whole GPU's memory or tensor cores, which other steps then lack. */
static double load_us(const CostModel *model, const StepTime *step) {
    return fmin(fmax(step->roofline_us - model->launch_us, 0), work_us(model, step));
}

bool step_is_short(const CostModel *model, const StepTime *step) {
    enum { MOST_GAPS = 8 };
    return step->us > 0 && work_us(model, step) <= MOST_GAPS * model->relaunch_us;
}

double side_by_side_us(const CostModel *model, const StepTime *steps, size_t count) {
    double longest_us = 0, all_us = 0;
    for (size_t i = 0; i < count; i++) {
        longest_us = fmax(longest_us, work_us(model, &steps[i]));
        all_us += load_us(model, &steps[i]);
    }
    return launch_gap_us(model, steps->starts_early) + fmax(longest_us, all_us);
}

/* The steps share one shape of CTA, which suits none of them as well as its own. */
double persistent_us(const CostModel *model, const StepTime *steps, size_t count, Arena *arena) {
    const double slowdown = 1.25;
    double *ends = ARENA_ARRAY(arena, double, count), last_us = 0, all_us = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t n = 0; n < steps[i].dependency_count; n++)
            ends[i] = fmax(ends[i], ends[steps[i].dependencies[n]] + persistent_gap_us(model));
        ends[i] += slowdown * work_us(model, &steps[i]);
        last_us = fmax(last_us, ends[i]);
        all_us += slowdown * load_us(model, &steps[i]);
    }
    return model->launch_us + persistent_gap_us(model) + fmax(last_us, all_us);
}
