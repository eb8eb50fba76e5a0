#include "cmd/common/device/device.h"

#include "codegen/metadata.h"
#include "runtime/prepare.h"

#include <string.h>

const DfcArguments *device_arguments(const Arguments *arguments, Arena *arena) {
    const Program *program = arguments->program;
    DfcTensor *tensors = ARENA_ARRAY(arena, DfcTensor, program->tensors.count);
    for (size_t i = 0; i < program->tensors.count; i++) {
        const HostTensor *host = &arguments->tensors[i];
        tensors[i] = (DfcTensor){.data = host->data,
                                 .type = metadata_type(host->type),
                                 .rank = host->rank,
                                 .strides = host->strides};
        memcpy(tensors[i].shape, host->shape, sizeof host->shape);
    }
    DfcScalar *scalars = ARENA_ARRAY(arena, DfcScalar, program->symbols.count);
    DfcArguments call = {.size = sizeof call,
                         .tensors = tensors,
                         .tensor_count = program->tensors.count,
                         .scalars = scalars};
    for (size_t i = 0; i < program->symbols.count; i++)
        if (metadata_is_passed(&program->symbols.items[i]))
            memcpy(&scalars[call.scalar_count++], &arguments->symbols[i], sizeof *scalars);
    return arena_copy(arena, &call, 1, sizeof call);
}

void *device_allocate_aligned(Arena *arena, size_t bytes) {
    char *memory = arena_allocate(arena, bytes + WORKSPACE_ALIGN, 1);
    return memory + -(uintptr_t)memory % WORKSPACE_ALIGN;
}

bool device_report(Diagnostics *diagnostics, const DfcError *error) {
    bool missing = error->status == DFC_ERROR_NO_DEVICE || error->status == DFC_ERROR_TARGET;
    return diagnose(diagnostics, missing ? SEVERITY_MISSING : SEVERITY_ERROR, NOWHERE, "%s",
                    error->message);
}
