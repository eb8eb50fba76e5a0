/* The host plan of one call: its size, its making and its place in a launch. */
#ifndef DFC_RUNTIME_HOST_PLAN_H
#define DFC_RUNTIME_HOST_PLAN_H

#include "runtime/prepare.h"

/* Whether planning reads the tensor's elements. */
bool dfcrt_plan_reads(const Metadata *metadata, uint32_t tensor);

/* Fills in the length of `plan`, for a launch whose values and grid are known. */
DfcStatus dfcrt_plan_measure(Launch *launch, const Metadata *metadata, DfcError *error);

/* dfc_plan, for a launch that was measured with these arguments. */
DfcStatus dfcrt_plan_call(size_t *used, void *plan, size_t bytes, Launch *launch,
                          const Metadata *metadata, const DfcArguments *arguments, DfcError *error);

/* Checks the plan buffer of a launch whose tensors are placed. */
DfcStatus dfcrt_plan_place(Launch *launch, const Metadata *metadata, const DfcArguments *arguments,
                           Span workspace, DfcError *error);

#endif
