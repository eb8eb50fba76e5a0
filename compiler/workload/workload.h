/* Turns a workload into the arguments of a call, or into the figures that steer a schedule. */
#ifndef DFC_COMPILER_WORKLOAD_WORKLOAD_H
#define DFC_COMPILER_WORKLOAD_WORKLOAD_H

#include "compiler/workload/profile.h"
#include "ir/eval/evaluator.h"

/* An argument from a tensor file. A scalar or a size has no dimensions. */
typedef struct {
    const char *name;
    Location location;
    HostTensor tensor;
    const char *stored_name; /* if it comes from a checkpoint: its name there */
    bool any_float8;         /* its file does not tell the 8-bit floats apart */
} NamedTensor;

typedef LIST(NamedTensor) NamedTensorList;

typedef struct {
    const Parsed *parsed;
    NamedTensorList given; /* these win over the workload */
    SettingList pinned;    /* FrontInput.arguments: no file or list may overrule these */
    uint64_t seed;         /* of the inputs and inouts that nothing gives */
    /* In place of typical_integers, for a graph, whose own program shows no use of a tensor. */
    IndexRange (*choose_integers)(const void *context, const Arguments *arguments, int tensor);
    const void *context;
} WorkloadInput;

/* Every symbol and tensor of a call that meets the program's shapes and assumptions. Outputs that
 * nothing gives are zero. */
bool workload_arguments(Arguments *arguments, const WorkloadInput *input, Arena *arena,
                        Diagnostics *diagnostics);

/* By symbol: the sizes that it gives, and -1 for all else. */
int64_t *workload_sizes(const Parsed *parsed, Arena *arena);
/* The same, by name. */
void workload_print_sizes(const Parsed *parsed, Text *out);

#endif
