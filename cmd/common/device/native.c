/* Asks the CUDA driver which target to compile for. It makes no context. */
#include "cmd/common/device/device.h"
#include "cmd/common/jobs/processes.h"
#include "runtime/cuda_driver.h"
#include "runtime/failure.h"

enum { DRIVER_TIMEOUT = 120 };

/* The newest target of the GPU's major version that is not newer than the GPU. */
static DfcStatus ask_driver(const Target **chosen, DfcError *error) {
    CudaDriver driver;
    CUdevice device;
    CudaDeviceFacts facts;
    TRY(dfcrt_cuda_open(&driver, error));
    TRY(CUDA_CALL(&driver, error, cuDeviceGet, &device, 0));
    TRY(dfcrt_cuda_describe(&facts, &driver, device, error));
    for (size_t i = 0; i < target_count; i++)
        if (targets[i].compute_capability / 10 == facts.compute_capability / 10 &&
            targets[i].compute_capability <= facts.compute_capability)
            *chosen = &targets[i];
    if (!*chosen)
        return FAIL(error, DFC_ERROR_TARGET, "dfc has no target for this GPU, an sm_%d",
                    facts.compute_capability);
    return DFC_OK;
}

const Target *device_native_target(Diagnostics *diagnostics) {
    const Target *target = NULL;
    DfcError error;
    if (ask_driver(&target, &error) != DFC_OK)
        device_report(diagnostics, &error);
    return target;
}

typedef struct {
    const Target *target; /* a fork has it at the same address */
    DfcError error;
} Answer;

static void ask(const Processes *processes, size_t job, void *result) {
    (void)processes, (void)job;
    Answer *answer = result;
    ask_driver(&answer->target, &answer->error);
}

static void hear(void *context, size_t job, const void *result, const char *death) {
    (void)job;
    Answer *answer = context;
    *answer = *(const Answer *)result;
    if (death)
        (void)FAIL(&answer->error, DFC_ERROR_CUDA, "the CUDA driver %s", death);
}

const Target *device_native_target_apart(Diagnostics *diagnostics) {
    Answer answer = {0};
    Processes asking = {1, 1, DRIVER_TIMEOUT, sizeof answer, &answer, .work = ask, .finish = hear};
    if (processes_run(&asking, diagnostics) && !answer.target)
        device_report(diagnostics, &answer.error);
    return answer.target;
}
