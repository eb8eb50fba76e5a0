#include "cmd/common/timing/floor.h"

#include "cmd/common/timing/floor_kernels.h"
#include "cmd/common/timing/timing.h"

#include <math.h>
#include <stdlib.h>

enum { HEAT_REPLAYS = 3, COPY_ALIGN = 4096, FILL_BYTE = 0x5a };

struct Floors {
    CudaSession session;
    char *ptx; /* the driver may read it until the library is unloaded */
    CUlibrary library;
    bool dependent;
    CUdeviceptr memory; /* kept from one measurement to the next */
    uint64_t capacity;
};

typedef struct {
    Floors *floors;
    const FloorKernel *kernel;
    CUkernel entry;
    uint64_t bytes;
    uint64_t pitch;       /* from one copy to the next */
    uint64_t destination; /* how far past its source a copy writes */
    int copies;
} Trial;

static DfcStatus load_kernels(Floors *floors) {
    CudaSession *session = &floors->session;
    TRY(cuda_session_open(session));
    size_t length;
    FILE *out = open_memstream(&floors->ptx, &length);
    if (out)
        floor_kernels_write(out, session->facts.compute_capability, floors->dependent);
    if (!out || fclose(out) != 0)
        return FAIL(&session->error, DFC_ERROR_MEMORY, "out of memory");
    return DRIVER_CALL(session, cuLibraryLoadData, &floors->library, floors->ptx, NULL, NULL, 0,
                       NULL, NULL, 0);
}

DfcStatus floors_open(Floors **floors, bool dependent, DfcError *error) {
    *floors = calloc(1, sizeof **floors);
    if (!*floors)
        return FAIL(error, DFC_ERROR_MEMORY, "out of memory");
    (*floors)->dependent = dependent;
    DfcStatus status = load_kernels(*floors);
    if (status != DFC_OK) {
        *error = (*floors)->session.error;
        floors_close(*floors);
        *floors = NULL;
    }
    return status;
}

static void release_memory(Floors *floors) {
    if (floors->capacity)
        floors->session.more.cuMemFree(floors->memory);
    floors->capacity = 0;
}

void floors_close(Floors *floors) {
    release_memory(floors);
    if (floors->library)
        floors->session.driver.cuLibraryUnload(floors->library);
    cuda_session_close(&floors->session);
    free(floors->ptx);
    free(floors);
}

static DfcStatus reserve(Floors *floors, uint64_t bytes) {
    CudaSession *session = &floors->session;
    if (bytes <= floors->capacity)
        return DFC_OK;
    release_memory(floors);
    TRY(SESSION_CALL(session, cuMemAlloc, &floors->memory, bytes));
    floors->capacity = bytes;
    return DRIVER_CALL(session, cuMemsetD8Async, floors->memory, FILL_BYTE, bytes, session->stream);
}

static DfcStatus enqueue(void *context, int copy) {
    Trial *trial = context;
    const FloorKernel *kernel = trial->kernel;
    CudaSession *session = &trial->floors->session;
    CUdeviceptr source = trial->floors->memory + (uint64_t)copy * trial->pitch;
    CUdeviceptr target = source + trial->destination;
    if (kernel->method == FLOOR_MEMCPY)
        return DRIVER_CALL(session, cuMemcpyDtoDAsync, target, source, trial->bytes,
                           session->stream);
    uint64_t ctas = (trial->bytes + kernel->piece_bytes - 1) / kernel->piece_bytes;
    uint64_t resident = (uint64_t)kernel->ctas_per_sm * session->facts.sms;
    void *parameters[] = {&source, &target, &trial->bytes};
    CudaLaunch launch = {.entry = trial->entry,
                         .ctas = (uint32_t)(resident && resident < ctas ? resident : ctas),
                         .threads = (uint32_t)kernel->threads,
                         .dependent = trial->floors->dependent,
                         .parameters = parameters};
    return dfcrt_cuda_launch(&session->driver, &launch, session->stream, &session->error);
}

static DfcStatus run_trial(double *microseconds, Trial *trial, size_t index, int replays) {
    CudaSession *session = &trial->floors->session;
    char name[32];
    (void)snprintf(name, sizeof name, "floor_%zu", index);
    trial->kernel = &floor_kernels[index];
    if (trial->kernel->method != FLOOR_MEMCPY)
        TRY(DRIVER_CALL(session, cuLibraryGetKernel, &trial->entry, trial->floors->library, name));
    return timing_measure(microseconds, session, (Timed){enqueue, trial, trial->copies}, replays);
}

static void describe(Floor *floor, const FloorKernel *kernel) {
    static const char *const methods[] = {"loads", "bulk copies", "loads and stores"};
    if (kernel->method == FLOOR_MEMCPY)
        (void)snprintf(floor->variant, sizeof floor->variant, "cuMemcpy");
    else
        (void)snprintf(floor->variant, sizeof floor->variant, "%s, %d threads, %d KiB, %s grid%s",
                       methods[kernel->method], kernel->threads, kernel->piece_bytes / 1024,
                       kernel->ctas_per_sm ? "fixed" : "full",
                       kernel->evict_first ? ", evict first" : "");
}

/* Short heats pick the winner, which is then timed afresh: a least of many times is too low. */
static DfcStatus race(Floor *floor, Floors *floors, uint64_t bytes, bool copy) {
    Trial trial = {.floors = floors,
                   .bytes = bytes ? (bytes + FLOOR_VECTOR_BYTES - 1) & -(uint64_t)FLOOR_VECTOR_BYTES
                                  : FLOOR_VECTOR_BYTES,
                   .pitch = (bytes / COPY_ALIGN + 1) * COPY_ALIGN,
                   .copies = timing_copies(bytes)};
    trial.destination = copy ? trial.pitch * trial.copies : 0;
    TRY(reserve(floors, trial.pitch * trial.copies + trial.destination));
    size_t winner = 0;
    double best = INFINITY, microseconds;
    for (size_t i = 0; i < floor_kernel_count; i++) {
        if ((floor_kernels[i].method >= FLOOR_COPY) != copy ||
            !floor_kernel_runs_on(&floor_kernels[i], floors->session.facts.compute_capability))
            continue;
        TRY(run_trial(&microseconds, &trial, i, HEAT_REPLAYS));
        if (microseconds < best) {
            best = microseconds;
            winner = i;
        }
    }
    describe(floor, &floor_kernels[winner]);
    return run_trial(&floor->microseconds, &trial, winner, TIMING_REPLAYS);
}

DfcStatus floors_measure(Floor *floor, Floors *floors, uint64_t bytes, bool copy, DfcError *error) {
    DfcStatus status = race(floor, floors, bytes, copy);
    if (status != DFC_OK)
        *error = floors->session.error;
    return status;
}
