#include "cmd/common/timing/timing.h"

#include <stdlib.h>

enum { WARM_UP_REPLAYS = 2 };

typedef struct {
    CudaSession *session;
    CUgraph graph;
    CUgraphExec executable;
    CUevent events[TIMING_REPLAYS + 1];
} Replay;

/* Never fewer than two, or a call could start on what the last one left in the cache. */
int timing_copies(uint64_t bytes_read) {
    uint64_t copies = bytes_read ? (TIMING_ROUND_BYTES + bytes_read - 1) / bytes_read : 0;
    if (copies > TIMING_MAX_COPIES)
        return TIMING_MAX_COPIES;
    return copies < 2 ? 2 : (int)copies;
}

static DfcStatus capture(Replay *replay, Timed timed, int calls) {
    CudaSession *session = replay->session;
    TRY(SESSION_CALL(session, cuStreamBeginCapture, session->stream,
                     CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    DfcStatus status = DFC_OK;
    for (int call = 0; call < calls && status == DFC_OK; call++)
        status = timed.enqueue(timed.context, call % timed.copies);
    CUresult ended = session->more.cuStreamEndCapture(session->stream, &replay->graph);
    TRY(status);
    TRY(dfcrt_cuda_status(&session->driver, ended, "cuStreamEndCapture", &session->error));
    return SESSION_CALL(session, cuGraphInstantiateWithFlags, &replay->executable, replay->graph,
                        0);
}

/* All replays are queued at once, so that the GPU never waits for the host. */
static DfcStatus play(Replay *replay, float *milliseconds, int replays) {
    CudaSession *session = replay->session;
    for (int i = 0; i <= replays; i++)
        TRY(SESSION_CALL(session, cuEventCreate, &replay->events[i], CU_EVENT_DEFAULT));
    for (int i = 1 - WARM_UP_REPLAYS; i <= replays; i++) {
        TRY(SESSION_CALL(session, cuGraphLaunch, replay->executable, session->stream));
        if (i >= 0)
            TRY(SESSION_CALL(session, cuEventRecord, replay->events[i], session->stream));
    }
    TRY(cuda_session_finish(session));
    for (int i = 0; i < replays; i++)
        TRY(SESSION_CALL(session, cuEventElapsedTime, &milliseconds[i], replay->events[i],
                         replay->events[i + 1]));
    return DFC_OK;
}

static void release(const Replay *replay) {
    const CudaSession *session = replay->session;
    for (int i = 0; i <= TIMING_REPLAYS && replay->events[i]; i++)
        session->more.cuEventDestroy(replay->events[i]);
    if (replay->executable)
        session->more.cuGraphExecDestroy(replay->executable);
    if (replay->graph)
        session->more.cuGraphDestroy(replay->graph);
}

static int ascending(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

DfcStatus timing_measure(double *microseconds, CudaSession *session, Timed timed, int replays) {
    /* Whole rotations only, so that every copy waits equally long for its next turn. */
    int calls = (TIMING_CALLS + timed.copies - 1) / timed.copies * timed.copies;
    Replay replay = {.session = session};
    float milliseconds[TIMING_REPLAYS];
    /* One plain call first, for whatever the driver does on first use. */
    TRY(timed.enqueue(timed.context, timed.copies - 1));
    DfcStatus status = capture(&replay, timed, calls);
    if (status == DFC_OK)
        status = play(&replay, milliseconds, replays);
    release(&replay);
    TRY(status);
    qsort(milliseconds, (size_t)replays, sizeof *milliseconds, ascending);
    int middle = replays / 2;
    *microseconds = 1000.0 * milliseconds[middle] / calls;
    return DFC_OK;
}
