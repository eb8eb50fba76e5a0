/* For dfc check: follows which elements of a graph's temporaries and outputs no step has stored
 * yet, and reports a step that reads one. Such an element holds another tensor's data, or what an
 * earlier call left. The steps must come in the order of their nodes. */
#ifndef DFC_CMD_CHECK_UNSTORED_H
#define DFC_CMD_CHECK_UNSTORED_H

#include "cmd/common/call/call.h"
#include "ir/eval/tasks.h"

typedef struct Unstored Unstored;

Unstored *unstored_create(const Call *whole);

/* Each is false after an error. */

/* `sample` is NULL, or tasks of the step that are quicker to try than all. */
bool unstored_check_reads(Unstored *unstored, const Call *step, uint32_t node,
                          const TaskList *sample);
/* call_execute, noting what the step stores. */
bool unstored_execute(Unstored *unstored, Call *step, uint32_t node);
/* Checks the collectives after the last step. */
bool unstored_finish(Unstored *unstored);

#endif
