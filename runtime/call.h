/* One call of a loaded kernel on the current context's GPU, whether its program is split or not. */
#ifndef DFC_RUNTIME_CALL_H
#define DFC_RUNTIME_CALL_H

#include "runtime/kernel.h"
#include "runtime/nests.h"

/* As dfcrt_launch_measure, dfcrt_launch_prepare and dfcrt_fixed_counter_bytes. */
DfcStatus dfcrt_call_measure(Launch *launch, const DfcKernel *kernel, const DfcArguments *arguments,
                             DfcError *error);
DfcStatus dfcrt_call_check(Launch *launch, const DfcKernel *kernel, const DfcArguments *arguments,
                           Span workspace, DfcError *error);
DfcStatus dfcrt_call_fixed_counters(uint64_t *bytes, const DfcKernel *kernel, DfcError *error);

/* Readies `call` to be measured or prepared, for a split program. */
DfcStatus dfcrt_call_begin(NestedCall *call, Launch *whole, const DfcKernel *kernel,
                           const DfcArguments *arguments, DfcError *error);

bool dfcrt_call_keeps_counters(const DfcKernel *kernel);

#endif
