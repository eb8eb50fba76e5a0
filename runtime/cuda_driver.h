/* The CUDA driver, opened at run time so that a program starts on a machine without one. */
#ifndef DFC_RUNTIME_CUDA_DRIVER_H
#define DFC_RUNTIME_CUDA_DRIVER_H

#include "runtime/prepare.h"

#include <cuda.h>
#include <stdbool.h>

/* cuda.h renames some functions to their latest version; the members and the symbols follow it.
 * Each symbol must exist in the driver of CUDA 12.0, which tests/library/test_calling.py checks. */
#define CUDA_MEMBER(function) __typeof__(function) *function;
#define CUDA_QUOTE(function) #function
#define CUDA_SYMBOL(function) CUDA_QUOTE(function),

#define RUNTIME_CUDA_FUNCTIONS(X)                                                                  \
    X(cuInit)                                                                                      \
    X(cuGetErrorName)                                                                              \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxPopCurrent)                                                                             \
    X(cuStreamGetCtx)                                                                              \
    X(cuLibraryLoadData)                                                                           \
    X(cuLibraryUnload)                                                                             \
    X(cuLibraryGetKernel)                                                                          \
    X(cuLibraryGetGlobal)                                                                          \
    X(cuKernelGetFunction)                                                                         \
    X(cuKernelSetAttribute)                                                                        \
    X(cuOccupancyMaxActiveClusters)                                                                \
    X(cuTensorMapEncodeTiled)                                                                      \
    X(cuTensorMapReplaceAddress)                                                                   \
    X(cuMemsetD8Async)                                                                             \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuLaunchKernelEx)

typedef struct {
    RUNTIME_CUDA_FUNCTIONS(CUDA_MEMBER)
} CudaDriver;

typedef struct {
    int compute_capability; /* 90 for 9.0 */
    int sms;
    int shared_bytes; /* the most that one CTA can have */
} CudaDeviceFacts;

/* Fills `table`, a struct of function pointers, from `symbols`, which ends with NULL. */
DfcStatus dfcrt_cuda_bind(void *table, const char *const *symbols, DfcError *error);

/* Binds and starts the driver, which then stays loaded. */
DfcStatus dfcrt_cuda_open(CudaDriver *driver, DfcError *error);

/* The status for what the driver function `call` returned. */
DfcStatus dfcrt_cuda_status(const CudaDriver *driver, CUresult result, const char *call,
                            DfcError *error);

#define CUDA_CALL(driver, error, function, ...)                                                    \
    dfcrt_cuda_status((driver), (driver)->function(__VA_ARGS__), #function, (error))

DfcStatus dfcrt_cuda_describe(CudaDeviceFacts *facts, const CudaDriver *driver, CUdevice device,
                              DfcError *error);

/* `address` takes the place of the map's own. `compute_capability` is the GPU's or the target's. */
DfcStatus dfcrt_cuda_encode(CUtensorMap *encoded, const CudaDriver *driver, int compute_capability,
                            const MapDescription *map, CUdeviceptr address, DfcError *error);

/* Lifts the limits that the driver sets by default, as far as a kernel needs. */
DfcStatus dfcrt_cuda_allow(const CudaDriver *driver, CUkernel entry, CUdevice device,
                           uint32_t shared_bytes, uint32_t cluster, DfcError *error);

typedef struct {
    CUkernel entry;
    uint32_t ctas, threads, shared_bytes;
    bool dependent; /* it may start before the stream's previous kernel has ended */
    void **parameters;
} CudaLaunch;

DfcStatus dfcrt_cuda_launch(const CudaDriver *driver, const CudaLaunch *launch, CUstream stream,
                            DfcError *error);

#endif
