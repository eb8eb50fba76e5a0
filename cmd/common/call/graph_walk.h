/* Runs a graph through libdfcrt on emulated devices, and hands each operation to the subcommand as
 * a call of its own. So whatever dfc does with a program, it can do with each step of a graph. */
#ifndef DFC_CMD_COMMON_CALL_GRAPH_WALK_H
#define DFC_CMD_COMMON_CALL_GRAPH_WALK_H

#include "cmd/common/call/call.h"
#include "compiler/graph/graph.h"

/* Must leave the step's results in its arguments, or return false after reporting an error. */
typedef bool VisitStep(Call *step, uint32_t node, void *context);

/* Changes the outputs and inouts of `arguments`. With `seed` 0 the nodes come in their order. */
bool graph_walk(const Call *call, const Arguments *arguments, uint64_t seed, VisitStep *visit,
                void *context);

/* Compares two runs of a graph, and reports. `origin` says how the steps gave `wanted`. */
bool graph_compare(const Call *call, const Arguments *wanted, const Arguments *got,
                   const char *origin);

/* On the emulator, the steps of a bundle are held until the walk has come to its last. */
typedef struct {
    const Bundle *bundle;
    LIST(EmuStep) steps;
} HeldSteps;

/* False if the step is in no bundle. */
bool hold_step(HeldSteps *held, const Call *step, uint32_t node);
bool holds_all_steps(const HeldSteps *held);
/* As device_emulate_steps does. It lets them go. */
bool launch_held_steps(HeldSteps *held, const DeviceOptions *options);

#endif
