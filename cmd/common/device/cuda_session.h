/* The first GPU's primary context and a stream on it, with the driver functions that dfc uses
 * beyond libdfcrt's. It needs only the runtime, so the benchmark scripts build it too. */
#ifndef DFC_CMD_COMMON_DEVICE_CUDA_SESSION_H
#define DFC_CMD_COMMON_DEVICE_CUDA_SESSION_H

#include "runtime/cuda_driver.h"
#include "runtime/failure.h"

/* cuda.h would pick cuEventElapsedTime_v2, which only drivers from CUDA 12.8 on have. */
#undef cuEventElapsedTime
CUresult CUDAAPI cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

#define SESSION_CUDA_FUNCTIONS(X)                                                                  \
    X(cuDeviceGetName)                                                                             \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxSynchronize)                                                                            \
    X(cuMemGetInfo)                                                                                \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemcpyHtoD)                                                                                \
    X(cuMemcpyDtoH)                                                                                \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuGraphInstantiateWithFlags)                                                                 \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphDestroy)                                                                              \
    X(cuEventCreate)                                                                               \
    X(cuEventRecord)                                                                               \
    X(cuEventElapsedTime)                                                                          \
    X(cuEventDestroy)

typedef struct {
    CudaDriver driver;
    struct {
        SESSION_CUDA_FUNCTIONS(CUDA_MEMBER)
    } more;
    CUdevice device;
    CudaDeviceFacts facts;
    CUstream stream; /* ordered with the copies to and from the host */
    DfcError error;  /* of the function that failed */
} CudaSession;

#define DRIVER_CALL(session, function, ...)                                                        \
    CUDA_CALL(&(session)->driver, &(session)->error, function, __VA_ARGS__)
#define SESSION_CALL(session, function, ...)                                                       \
    dfcrt_cuda_status(&(session)->driver, (session)->more.function(__VA_ARGS__), #function,        \
                      &(session)->error)

/* Close the session even if this fails. */
DfcStatus cuda_session_open(CudaSession *session);
void cuda_session_close(CudaSession *session);

/* Waits for all that was queued. */
DfcStatus cuda_session_finish(CudaSession *session);

#endif
