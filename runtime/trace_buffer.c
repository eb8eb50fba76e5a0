/* Sizes and checks the buffer that a traced kernel takes. */
#include "runtime/failure.h"
#include "runtime/trace.h"

#include <inttypes.h>

enum { MOST_SLOTS = INT32_MAX - 1 };

static uint64_t count_writers(const Launch *launch, const Metadata *metadata) {
    return (uint64_t)launch->ctas * metadata->header->trace_writers;
}

/* The CTAs of a large grid have little to do each. */
static size_t plenty(uint64_t writers) {
    enum { IN_ALL = 1 << 21, FEWEST = 15, MOST = 1 << 15 };
    size_t share = IN_ALL / (writers + 1);
    return share < FEWEST ? FEWEST : share > MOST ? MOST : share;
}

DfcStatus dfcrt_trace_size(size_t *bytes, const Launch *launch, const Metadata *metadata,
                           size_t slices, DfcError *error) {
    uint64_t writers = count_writers(launch, metadata);
    slices = slices ? slices : plenty(writers);
    if (slices >= MOST_SLOTS ||
        __builtin_mul_overflow(writers, (slices + 1) * sizeof(SliceSlot), bytes))
        return FAIL(error, DFC_ERROR_ARGUMENT, "no trace buffer has room for %zu slices a role",
                    slices);
    return DFC_OK;
}

static DfcStatus check_apart(const Launch *launch, const Metadata *metadata, Span workspace,
                             DfcError *error) {
    if (launch->workspace_bytes != 0 && spans_meet(launch->trace, workspace))
        return FAIL(error, DFC_ERROR_ARGUMENT, "the trace buffer overlaps the workspace");
    for (uint32_t i = 0; i < metadata->tensor_count; i++)
        if (spans_meet(launch->trace, launch->tensors[i]))
            return FAIL(error, DFC_ERROR_ARGUMENT, "the trace buffer overlaps '%s'",
                        metadata->strings + metadata->tensors[i].name);
    return DFC_OK;
}

DfcStatus dfcrt_trace_place(Launch *launch, const Metadata *metadata, const DfcArguments *arguments,
                            Span workspace, DfcError *error) {
    uint64_t least = count_writers(launch, metadata) * sizeof(WriterSlot);
    launch->trace = (Span){0};
    if (least == 0)
        return DFC_OK;
    if (arguments->trace)
        launch->trace = (Span){(uintptr_t)arguments->trace, arguments->trace_bytes};
    if (launch->trace.bytes < least)
        return FAIL(error, DFC_ERROR_ARGUMENT,
                    "'%s' was compiled with --trace, and needs a trace buffer of at least %" PRIu64
                    " bytes, not %" PRIu64,
                    metadata->strings + metadata->header->name, least, launch->trace.bytes);
    if (launch->trace.address % sizeof(SliceSlot) != 0)
        return FAIL(error, DFC_ERROR_ARGUMENT,
                    "the trace buffer is at %#" PRIx64 ", which is not aligned to %zu bytes",
                    launch->trace.address, sizeof(SliceSlot));
    uint64_t slots = launch->trace.bytes / least;
    launch->trace_slots = slots < MOST_SLOTS ? slots : MOST_SLOTS;
    return check_apart(launch, metadata, workspace, error);
}
