#include "runtime/call.h"

#include "runtime/failure.h"

DfcStatus dfcrt_call_begin(NestedCall *call, Launch *whole, const DfcKernel *kernel,
                           const DfcArguments *arguments, DfcError *error) {
    int sms;
    /* A GPU that will not do is refused under the program's own name. */
    TRY(dfcrt_kernel_sms(&sms, kernel, error));
    call->entry = &kernel->metadata;
    call->arguments = arguments;
    call->whole = whole;
    for (uint32_t i = 0; i < kernel->metadata.nest_count; i++) {
        call->nests[i] = &kernel->nests[i].metadata;
        TRY(dfcrt_kernel_sms(&call->sms[i], &kernel->nests[i], error));
    }
    return DFC_OK;
}

DfcStatus dfcrt_call_measure(Launch *launch, const DfcKernel *kernel, const DfcArguments *arguments,
                             DfcError *error) {
    if (kernel->nests) {
        NestedCall call;
        TRY(dfcrt_call_begin(&call, launch, kernel, arguments, error));
        return dfcrt_nests_measure(&call, error);
    }
    int sms;
    TRY(dfcrt_kernel_sms(&sms, kernel, error));
    return dfcrt_launch_measure(launch, &kernel->metadata, arguments, sms, error);
}

DfcStatus dfcrt_call_check(Launch *launch, const DfcKernel *kernel, const DfcArguments *arguments,
                           Span workspace, DfcError *error) {
    if (kernel->nests) {
        NestedCall call;
        TRY(dfcrt_call_begin(&call, launch, kernel, arguments, error));
        return dfcrt_nests_prepare(&call, workspace, error);
    }
    int sms;
    TRY(dfcrt_kernel_sms(&sms, kernel, error));
    return dfcrt_launch_prepare(launch, &kernel->metadata, arguments, sms, workspace, error);
}

DfcStatus dfcrt_call_fixed_counters(uint64_t *bytes, const DfcKernel *kernel, DfcError *error) {
    int sms;
    TRY(dfcrt_kernel_sms(&sms, kernel, error));
    *bytes = dfcrt_fixed_counter_bytes(&kernel->metadata, sms);
    for (uint32_t i = 0; i < kernel->metadata.nest_count; i++) {
        TRY(dfcrt_kernel_sms(&sms, &kernel->nests[i], error));
        raise_to(bytes, dfcrt_fixed_counter_bytes(&kernel->nests[i].metadata, sms));
    }
    return DFC_OK;
}

bool dfcrt_call_keeps_counters(const DfcKernel *kernel) {
    bool any = metadata_has_counters(&kernel->metadata);
    for (uint32_t i = 0; i < kernel->metadata.nest_count; i++)
        any |= metadata_has_counters(&kernel->nests[i].metadata);
    return any;
}
