#include "cmd/common/device/graph_hardware.h"

#include "codegen/host/host.h"
#include "compiler/graph/graph.h"
#include "runtime/graph/nccl.h"

struct Communicators {
    Nccl library;
    void *by_rank[DFC_GRAPH_MAX_GPUS];
    int count;
};

static DfcStatus connect_ranks(Gpu *gpu, DfcGraphOptions *options, const int *devices, int count) {
    DfcError *error = &gpu->session.error;
    if (!count)
        return DFC_OK;
    struct Communicators *made = ARENA_NEW(gpu->compilation->arena, struct Communicators);
    if (dfcrt_nccl_open(&made->library, error) != DFC_OK)
        return error->status = DFC_ERROR_NO_DEVICE;
    TRY(dfcrt_nccl_status(&made->library, made->library.init_all(made->by_rank, count, devices),
                          error));
    for (made->count = 0; made->count < count; made->count++)
        options->communicators[devices[made->count]] = made->by_rank[made->count];
    gpu->communicators = made;
    return DFC_OK;
}

bool graph_hardware_open(Gpu *gpu) {
    const Compilation *compilation = gpu->compilation;
    const Text *library = &compilation->outputs[OUTPUT_LIBRARY];
    DfcGraphOptions options = DFC_GRAPH_OPTIONS_INIT;
    int devices[DFC_GRAPH_MAX_GPUS] = {0}, ranks = graph_list_ranks(compilation->graph, devices);
    if (ranks < 0)
        return false;
    if (connect_ranks(gpu, &options, devices, ranks) != DFC_OK)
        return device_report(compilation->diagnostics, &gpu->session.error);
    if (library->length &&
        !(options.host_library = host_file_save(library, compilation->diagnostics)))
        return false;
    bool ready = dfc_graph_configure(gpu->kernel, &options, &gpu->session.error) == DFC_OK;
    if (options.host_library)
        host_file_remove(options.host_library);
    return ready || device_report(compilation->diagnostics, &gpu->session.error);
}

void graph_hardware_close(Gpu *gpu) {
    const struct Communicators *made = gpu->communicators;
    for (int i = 0; made && i < made->count; i++)
        made->library.destroy(made->by_rank[i]);
}

DfcStatus graph_hardware_allocate(Gpu *gpu, int device, CUdeviceptr *address, size_t bytes,
                                  size_t align) {
    CudaSession *session = &gpu->session;
    if (device == 0)
        return gpu_allocate(gpu, address, bytes, align);
    CUcontext context;
    TRY(SESSION_CALL(session, cuDevicePrimaryCtxRetain, &context, device));
    TRY(DRIVER_CALL(session, cuCtxPushCurrent, context));
    DfcStatus status = gpu_allocate(gpu, address, bytes, align);
    session->driver.cuCtxPopCurrent(&context);
    return status;
}
