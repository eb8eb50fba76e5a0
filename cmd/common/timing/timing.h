/* The one way in which everything is timed: back-to-back calls in a CUDA graph, which rotate over
 * enough copies of their data that none finds it in the L2 cache. */
#ifndef DFC_CMD_COMMON_TIMING_TIMING_H
#define DFC_CMD_COMMON_TIMING_TIMING_H

#include "cmd/common/device/cuda_session.h"

enum {
    TIMING_ROUND_BYTES = 400 * 1000 * 1000,
    TIMING_CALLS = 10,
    TIMING_REPLAYS = 15,
    TIMING_MAX_COPIES = 1024,
};

/* Queues one call on the session's stream, on the copy of that number. */
typedef DfcStatus EnqueueCall(void *context, int copy);

typedef struct {
    EnqueueCall *enqueue;
    void *context;
    int copies;
} Timed;

/* How many copies a job needs, if it reads this much. Too small a job gets TIMING_MAX_COPIES. */
int timing_copies(uint64_t bytes_read);

/* The median time of a call, over `replays` of the graph: at most TIMING_REPLAYS. */
DfcStatus timing_measure(double *microseconds, CudaSession *session, Timed timed, int replays);

#endif
