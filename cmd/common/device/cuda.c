/* --device cuda: one launch on the first GPU, through libdfcrt as any other caller would. */
#include "cmd/common/device/gpu.h"

static DfcStatus run_once(Gpu *gpu, const DfcArguments *host) {
    GpuCall call;
    TRY(gpu_upload(gpu, &call, host));
    TRY(gpu_launch(gpu, &call));
    return gpu_download(gpu, &call, host);
}

bool device_run_cuda(Compilation *compilation, const DfcArguments *arguments,
                     const DeviceOptions *options) {
    (void)options;
    Gpu gpu;
    bool opened = gpu_open(&gpu, compilation);
    return gpu_close(&gpu, opened ? run_once(&gpu, arguments) : DFC_OK) && opened;
}
