/* Emulated devices for a graph: drivers whose memory is all the host's, and whose domains hold
 * their work back. They then run it in any order that the waits allow, so a missing dependency
 * shows. */
#ifndef DFC_CMD_COMMON_CALL_GRAPH_MACHINE_H
#define DFC_CMD_COMMON_CALL_GRAPH_MACHINE_H

#include "ir/support/arena.h"
#include "runtime/dfcrt_graph.h"

#include <stdbool.h>

typedef struct Machine Machine;

/* Carries out an operation whose turn has come. After a false, nothing more runs. */
typedef bool RunOperation(void *context, const DfcOperation *operation);

/* `ranks` is how many every collective has. With `seed` 0 the work runs in the order queued. */
Machine *machine_create(Arena *arena, int ranks, uint64_t seed, RunOperation *run_operation,
                        void *context);
DfcGraphOptions machine_drivers(Machine *machine);

/* Runs all that was queued. False if an operation failed. */
bool machine_finish(Machine *machine);

#endif
