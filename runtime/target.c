#include "runtime/target.h"

#include "runtime/cubin.h"
#include "runtime/cuda_driver.h"
#include "runtime/failure.h"

#include <stdlib.h>
#include <string.h>

static long capability_of(const char *target) {
    return strtol(target + strcspn(target, "0123456789"), NULL, 10);
}

/* Code runs on later minor versions too, unless its target's name ends in "a". */
bool dfcrt_target_runs_on(const char *target, int compute_capability) {
    long wanted = capability_of(target), found = compute_capability;
    return found == wanted || (found > wanted && found / 10 == wanted / 10 && !strchr(target, 'a'));
}

static bool fits_shared_memory(const DfcImage *image, const CudaDeviceFacts *gpu) {
    return dfcrt_cubin_shared_bytes(image->cubin, image->bytes) <= (uint32_t)gpu->shared_bytes;
}

static DfcStatus pick_for_device(const DfcImage **image, const DfcImage *images, size_t count,
                                 const CudaDriver *driver, CUdevice device, DfcError *error) {
    CudaDeviceFacts gpu;
    TRY(dfcrt_cuda_describe(&gpu, driver, device, error));
    *image = NULL;
    for (const DfcImage *next = images; next < images + count; next++)
        if (dfcrt_target_runs_on(next->target, gpu.compute_capability) &&
            fits_shared_memory(next, &gpu) &&
            (!*image || capability_of(next->target) > capability_of((*image)->target)))
            *image = next;
    if (*image)
        return DFC_OK;
    dfcrt_error_set(error, DFC_ERROR_TARGET, "the GPU is sm_%d, but the kernel was compiled for",
                    gpu.compute_capability);
    for (size_t i = 0; i < count; i++) {
        bool too_large = dfcrt_target_runs_on(images[i].target, gpu.compute_capability);
        dfcrt_error_append(error, "%s %s%s", i ? "," : "", images[i].target,
                           too_large ? " (with more shared memory than this GPU has)" : "");
    }
    return DFC_ERROR_TARGET;
}

DfcStatus dfc_image_pick(const DfcImage **image, const DfcImage *images, size_t count,
                         DfcError *error) {
    if (!image || !images || count == 0)
        return FAIL(error, DFC_ERROR_ARGUMENT, "there is no image to pick, or no place for it");
    CudaDriver driver;
    CUdevice device;
    int devices;
    TRY(dfcrt_cuda_open(&driver, error));
    if (driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        return pick_for_device(image, images, count, &driver, device, error);
    TRY(CUDA_CALL(&driver, error, cuDeviceGetCount, &devices));
    for (device = 0; device < devices; device++)
        if (pick_for_device(image, images, count, &driver, device, NULL) == DFC_OK)
            return DFC_OK;
    return pick_for_device(image, images, count, &driver, 0, error);
}
