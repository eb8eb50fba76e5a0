/* Runs a rig's kernel on a GPU, so that a test's assertions judge the hardware too. */
#include "tests/unit/rig.h"

#include "cmd/common/device/cuda_session.h"
#include "codegen/ptxas.h"

#include <string.h>

/* The four buffers lie in one allocation, in order. */
static CUdeviceptr buffer_at(CUdeviceptr memory, int buffer) {
    return memory + (size_t)buffer * RIG_BYTES;
}

static DfcStatus encode_map(CudaSession *session, const Rig *rig, CUdeviceptr memory,
                            CUtensorMap *encoded) {
    const EmuTensorMap *map = &rig->map;
    MapDescription description = {.element_bytes = (uint32_t)map->strides[0],
                                  .rank = map->rank,
                                  .swizzle_bytes = map->swizzle_bytes};
    memcpy(description.extents, map->extents, sizeof map->extents);
    memcpy(description.strides, map->strides, sizeof map->strides);
    memcpy(description.box, map->box, sizeof map->box);
    for (int i = 0; i < MAP; i++) {
        uint64_t offset = map->address - (uintptr_t)rig->words[i];
        if (offset < RIG_BYTES)
            return dfcrt_cuda_encode(encoded, &session->driver, session->facts.compute_capability,
                                     &description, buffer_at(memory, i) + offset, &session->error);
    }
    return DFC_OK;
}

static DfcStatus launch(CudaSession *session, Rig *rig, CUkernel entry, CUdeviceptr memory) {
    const Kernel *kernel = &rig->kernel;
    _Alignas(128) CUtensorMap map = {0};
    CUdeviceptr addresses[MAP];
    void *parameters[RIG_PARAMETERS] = {[MAP] = &map};
    for (int i = 0; i < MAP; i++) {
        addresses[i] = buffer_at(memory, i);
        parameters[i] = &addresses[i];
        if (i != INPUT)
            memset(rig->words[i], 0, RIG_BYTES);
        TRY(SESSION_CALL(session, cuMemcpyHtoD, addresses[i], rig->words[i], RIG_BYTES));
    }
    CudaLaunch call = {entry, rig->ctas, (uint32_t)kernel->threads, (uint32_t)kernel->shared_bytes,
                       .parameters = parameters};
    TRY(encode_map(session, rig, memory, &map));
    TRY(dfcrt_cuda_allow(&session->driver, entry, session->device, call.shared_bytes,
                         (uint32_t)kernel->cluster, &session->error));
    TRY(dfcrt_cuda_launch(&session->driver, &call, session->stream, &session->error));
    TRY(cuda_session_finish(session));
    return SESSION_CALL(session, cuMemcpyDtoH, rig->words[OUTPUT], addresses[OUTPUT], RIG_BYTES);
}

static DfcStatus run(CudaSession *session, Rig *rig) {
    const Target *target = target_find(rig->kernel.target->name);
    if (session->facts.compute_capability != target->compute_capability)
        fail_msg("the kernel is for %s, and the GPU is not", target->name);
    Ptxas ptxas;
    Cubin cubin = {0};
    if (!ptxas_find(&ptxas, &rig->diagnostics) ||
        !ptxas_assemble(&ptxas, target, rig_ptx(rig, "rig"), &cubin, &rig->diagnostics))
        fail_msg("%s", rig_messages(rig));
    CUlibrary library;
    CUkernel entry;
    CUdeviceptr memory;
    TRY(DRIVER_CALL(session, cuLibraryLoadData, &library, cubin.bytes, NULL, NULL, 0, NULL, NULL,
                    0));
    TRY(DRIVER_CALL(session, cuLibraryGetKernel, &entry, library, "rig"));
    TRY(SESSION_CALL(session, cuMemAlloc, &memory, (size_t)MAP * RIG_BYTES));
    TRY(launch(session, rig, entry, memory));
    TRY(SESSION_CALL(session, cuMemFree, memory));
    return DRIVER_CALL(session, cuLibraryUnload, library);
}

void rig_run_on_gpu(Rig *rig) {
    CudaSession session;
    bool ran = cuda_session_open(&session) == DFC_OK && run(&session, rig) == DFC_OK;
    cuda_session_close(&session);
    if (!ran)
        fail_msg("on the GPU: %s", session.error.message);
}
