/* The half of dfcrt_schedule_validate that checks tensors. It fails with DFC_ERROR_GRAPH and the
 * node. */
#ifndef DFC_RUNTIME_GRAPH_VALIDATE_H
#define DFC_RUNTIME_GRAPH_VALIDATE_H

#include "runtime/graph/schedule.h"

DfcStatus dfcrt_validate_tensors(const Schedule *schedule, const Metadata *members, uint32_t *node,
                                 DfcError *error);

#endif
