/* What the lowering decided and why, for the artifact and for people. */
#ifndef DFC_COMPILER_REPORT_REPORT_H
#define DFC_COMPILER_REPORT_REPORT_H

#include "compiler/search/stages/graph.h"

/* The artifact's "schedule", "scheduler", "plan", "pipeline", "states" and "operations". Also
 * reports, as remarks on speed, the operations that missed their fast path. */
json_t *report_decisions(const Lowered *lowered);
json_t *report_operations(const Lowered *lowered, const Sketch *sketch);
json_t *report_scheduler(const Sketch *sketch);
json_t *report_plan(const Sketch *sketch);

json_t *report_layout(const Sketch *sketch, const Layout *layout);

#endif
