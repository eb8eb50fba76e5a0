#include "cmd/common/device/cuda_session.h"

DfcStatus cuda_session_open(CudaSession *session) {
    static const char *const symbols[] = {SESSION_CUDA_FUNCTIONS(CUDA_SYMBOL) NULL};
    *session = (CudaSession){0};
    CUcontext context;
    TRY(dfcrt_cuda_open(&session->driver, &session->error));
    TRY(dfcrt_cuda_bind(&session->more, symbols, &session->error));
    TRY(DRIVER_CALL(session, cuDeviceGet, &session->device, 0));
    TRY(dfcrt_cuda_describe(&session->facts, &session->driver, session->device, &session->error));
    TRY(SESSION_CALL(session, cuDevicePrimaryCtxRetain, &context, session->device));
    TRY(SESSION_CALL(session, cuCtxSetCurrent, context));
    return SESSION_CALL(session, cuStreamCreate, &session->stream, CU_STREAM_DEFAULT);
}

/* The context is kept until the process ends, since it is slow to make again. */
void cuda_session_close(CudaSession *session) {
    if (session->stream)
        session->more.cuStreamDestroy(session->stream);
}

DfcStatus cuda_session_finish(CudaSession *session) {
    return dfcrt_cuda_status(&session->driver, session->more.cuCtxSynchronize(), "the kernel",
                             &session->error);
}
