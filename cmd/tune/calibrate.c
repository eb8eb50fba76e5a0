#include "cmd/tune/calibrate.h"

#include "cmd/common/device/gpu.h"
#include "cmd/common/timing/floor.h"
#include "cmd/common/timing/timing.h"
#include "cmd/tune/probes.h"
#include "compiler/cost/constants.h"
#include "ir/eval/random.h"

#include <ctype.h>
#include <math.h>

enum { SHORT_READ = 16 << 20, LONG_READ = 256 << 20 };

typedef struct {
    CudaSession session;
    CostModel *model;
    CUlibrary library;
    CUdeviceptr memory;

    const Probe *probe;
    CudaLaunch launch;
    int launches; /* in one call */
} Calibration;

static DfcStatus enqueue(void *context, int copy) {
    Calibration *calibration = context;
    CudaSession *session = &calibration->session;
    (void)copy;
    for (int i = 0; i < calibration->launches; i++) {
        calibration->launch.dependent = i > 0;
        TRY(dfcrt_cuda_launch(&session->driver, &calibration->launch, session->stream,
                              &session->error));
    }
    return DFC_OK;
}

/* What twice the turns, or twice the launches, add. */
static DfcStatus time_turn(Calibration *calibration, double *microseconds) {
    const Probe *probe = calibration->probe;
    uint32_t mask = probe->span - 1, turns;
    double times[2];
    calibration->launch.parameters = (void *[]){&calibration->memory, &mask, &turns};
    for (int i = 0; i < 2; i++) {
        calibration->launches = probe->kind == PROBE_RELAUNCH ? i + 1 : 1;
        turns = probe->turns << i;
        TRY(timing_measure(&times[i], &calibration->session, (Timed){enqueue, calibration, 1},
                           TIMING_REPLAYS));
    }
    calibration->launch.parameters = NULL;
    *microseconds = (times[1] - times[0]) / probe->turns;
    if (*microseconds > 0)
        return DFC_OK;
    return FAIL(&calibration->session.error, DFC_ERROR_CUDA,
                "more turns of the probe for %s took no longer; is the GPU in other use?",
                probe->constant);
}

static DfcStatus measure_share(Calibration *calibration, double *share) {
    CudaSession *session = &calibration->session;
    const CudaLaunch *launch = &calibration->launch;
    unsigned cluster = (unsigned)calibration->probe->cluster;
    CUlaunchConfig one = {
        cluster, 1, 1, launch->threads, 1, 1, .sharedMemBytes = launch->shared_bytes};
    int clusters;
    TRY(DRIVER_CALL(session, cuOccupancyMaxActiveClusters, &clusters, (CUfunction)launch->entry,
                    &one));
    *share = fmin((double)clusters * cluster / session->facts.sms, 1);
    return DFC_OK;
}

/* With most of its shared memory, a CTA has an SM to itself. */
static DfcStatus prepare(Calibration *calibration, const Probe *probe) {
    CudaSession *session = &calibration->session;
    int most_bytes;
    TRY(DRIVER_CALL(session, cuDeviceGetAttribute, &most_bytes,
                    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, session->device));
    calibration->probe = probe;
    calibration->launch =
        (CudaLaunch){.ctas = (uint32_t)(probe->ctas ? probe->ctas : session->facts.sms),
                     .threads = (uint32_t)probe->threads,
                     .shared_bytes = (uint32_t)most_bytes / 8 * 5};
    TRY(DRIVER_CALL(session, cuLibraryGetKernel, &calibration->launch.entry, calibration->library,
                    probe->constant));
    return dfcrt_cuda_allow(&session->driver, calibration->launch.entry, session->device,
                            calibration->launch.shared_bytes, (uint32_t)probe->cluster,
                            &session->error);
}

static DfcStatus run_probe(Calibration *calibration, const Probe *probe) {
    double *constant = (double *)((char *)calibration->model + probe->offset), microseconds;
    TRY(prepare(calibration, probe));
    if (probe->kind == PROBE_SHARE)
        return measure_share(calibration, constant);
    TRY(time_turn(calibration, &microseconds));
    double rate = probe->amount / microseconds / 1e3;
    *constant = probe->kind == PROBE_RATE        ? rate
                : probe->kind == PROBE_GRID_RATE ? rate * calibration->launch.ctas
                : probe->kind == PROBE_PER_CYCLE ? rate / calibration->model->clock_ghz
                                                 : microseconds;
    return DFC_OK;
}

/* The read floor is a line: a launch, and then the bytes. */
static DfcStatus measure_memory(CostModel *model, DfcError *error) {
    Floors *floors;
    Floor brief, lengthy;
    TRY(floors_open(&floors, false, error));
    DfcStatus status = floors_measure(&brief, floors, SHORT_READ, false, error);
    if (status == DFC_OK)
        status = floors_measure(&lengthy, floors, LONG_READ, false, error);
    floors_close(floors);
    TRY(status);
    double per_byte = (lengthy.microseconds - brief.microseconds) / (LONG_READ - SHORT_READ);
    model->memory_gb_per_s = 1e-3 / per_byte;
    model->launch_us = brief.microseconds - SHORT_READ * per_byte;
    if (per_byte > 0 && model->launch_us > 0)
        return DFC_OK;
    return FAIL(error, DFC_ERROR_CUDA, "the read floors lie on no line; is the GPU in other use?");
}

static void name_model(CostModel *model, const char *device, Arena *arena) {
    char *name = arena_format(arena, "%s", device);
    for (char *letter = name; *letter; letter++)
        *letter = isalnum((unsigned char)*letter) ? (char)tolower((unsigned char)*letter) : '-';
    model->name = name;
    model->source = arena_format(arena, "dfc tune --calibrate on %s", device);
}

static DfcStatus fill_memory(Calibration *calibration, Arena *arena) {
    CudaSession *session = &calibration->session;
    Random random = random_stream(0, 0);
    size_t words = PROBE_NOISE_BYTES / sizeof(uint32_t);
    uint32_t *noise = ARENA_ARRAY(arena, uint32_t, words);
    for (size_t i = 0; i < words; i++)
        noise[i] = (uint32_t)random_below(&random, (int64_t)1 << 32);
    TRY(SESSION_CALL(session, cuMemAlloc, &calibration->memory, PROBE_MEMORY_BYTES));
    TRY(DRIVER_CALL(session, cuMemsetD8Async, calibration->memory, 0, PROBE_MEMORY_BYTES,
                    session->stream));
    TRY(cuda_session_finish(session));
    return SESSION_CALL(session, cuMemcpyHtoD, calibration->memory, noise, PROBE_NOISE_BYTES);
}

static DfcStatus measure_all(Calibration *calibration, Arena *arena) {
    CudaSession *session = &calibration->session;
    Text ptx = {.arena = arena};
    int l2_bytes;
    TRY(cuda_session_open(session));
    probes_write(session->facts.compute_capability, &ptx);
    TRY(DRIVER_CALL(session, cuLibraryLoadData, &calibration->library, text_string(&ptx), NULL,
                    NULL, 0, NULL, NULL, 0));
    TRY(fill_memory(calibration, arena));
    for (size_t i = 0; i < probe_count; i++)
        if (probe_runs_on(&probes[i], session->facts.compute_capability))
            TRY(run_probe(calibration, &probes[i]));
    TRY(DRIVER_CALL(session, cuDeviceGetAttribute, &l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
                    session->device));
    calibration->model->l2_megabytes = l2_bytes / 1e6;
    name_model(calibration->model, gpu_name(session, arena), arena);
    return measure_memory(calibration->model, &session->error);
}

const CostModel *calibrate_model(Diagnostics *diagnostics) {
    const CostModel *builtin = cost_model_load(NULL, diagnostics);
    if (!builtin)
        return NULL;
    CostModel *model = arena_copy(diagnostics->arena, builtin, 1, sizeof *builtin);
    Calibration calibration = {.model = model};
    CudaSession *session = &calibration.session;
    DfcStatus status = measure_all(&calibration, diagnostics->arena);
    if (calibration.memory)
        session->more.cuMemFree(calibration.memory);
    if (calibration.library)
        session->driver.cuLibraryUnload(calibration.library);
    cuda_session_close(session);
    return status == DFC_OK || device_report(diagnostics, &session->error) ? model : NULL;
}
