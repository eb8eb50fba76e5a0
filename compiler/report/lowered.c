#include "compiler/report/lowered.h"

#include "compiler/report/report.h"

json_t *report_lowered(const Lowered *lowered, const LowerInput *input) {
    json_t *decisions = report_decisions(lowered->emitter);
    list_levels(lowered->emitter->sketch, &lowered->kernel, decisions, input->listings);
    return decisions;
}
