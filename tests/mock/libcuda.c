/* $MOCK_CUDA_PTX names a file that gets any PTX that is loaded. A compiled kernel whose CTAs have
 * $MOCK_CUDA_FAST_THREADS threads takes half the time. $MOCK_CUDA_FIRST_GPU is another compute
 * capability for GPU 0, such as 86, or "lost" for a GPU that fails every query. */
#include "tests/mock/libcuda.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define REQUIRE(condition, result)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return CUDA_ERROR_##result;                                                            \
    } while (0)
#define IN_CONTEXT() REQUIRE(current, INVALID_CONTEXT)
#define NOT_CAPTURING() REQUIRE(!invalidate_capture(), STREAM_CAPTURE_UNSUPPORTED)

/* Larger fills and copies are skipped, so that a benchmark's buffers take no memory. */
enum { DEVICES = 3, GROUP_SMS = 22, LARGEST_TOUCHED = 1 << 24, DEFAULT_SHARED_LIMIT = 48 << 10 };
/* On the clock that events read. */
enum { COMPILED_KERNEL_MICROSECONDS = 30, OTHER_MICROSECONDS = 20 };

struct CUctx_st {
    int device, compute_capability, sms;
};
struct CUkern_st {
    CUkernel next;
    bool from_ptx;
    int shared_limits[DEVICES];
    bool large_clusters;
    char name[];
};
struct CUlib_st {
    bool from_ptx;
    CUkernel kernels;
};
struct CUstream_st {
    CUcontext context;
};
/* A node's handle is its number, from 1. An executable graph is a copy. */
typedef enum { NODE_KERNEL, NODE_FILL, NODE_COPY } NodeKind;
typedef struct {
    NodeKind kind;
    bool dependent;
    uint64_t digest;
} Node;
struct CUgraph_st {
    long microseconds;
    bool invalidated;
    Node *nodes;
    size_t count;
    CUgraphNode last;
};
struct CUevent_st {
    CUcontext context;
    bool recorded;
    long time;
};

static struct CUctx_st contexts[DEVICES] = {{0, 90, 132}, {1, 80, 108}, {2, 90, 114}};
static _Thread_local CUcontext current, pushed_over;
static _Thread_local CUgraph capture;
static _Thread_local CUstreamCaptureMode capture_mode;
static _Thread_local long now;
static _Thread_local MockRecord record;

MockRecord *mock_record(void) {
    return &record;
}

/* Returns whether there is one. */
static bool invalidate_capture(void) {
    if (capture)
        capture->invalidated = true;
    return capture != NULL;
}

static CUresult spend(long microseconds) {
    *(capture ? &capture->microseconds : &now) += microseconds;
    return CUDA_SUCCESS;
}

static uint64_t mix(uint64_t digest, uint64_t word) {
    return (digest ^ word) * 0x100000001b3ULL;
}

static Node fill_node(CUdeviceptr to, size_t bytes) {
    return (Node){NODE_FILL, false, mix(mix(0, to), bytes)};
}

static Node copy_node(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    return (Node){NODE_COPY, false, mix(fill_node(to, bytes).digest, from)};
}

static Node kernel_node(CUkernel kernel, unsigned ctas, bool dependent, void **parameters) {
    for (int i = 0; i < record.parameter_count; i++)
        memcpy(&record.parameters[i], parameters[i], sizeof record.parameters[i]);
    uint64_t digest = record.digest_launch ? record.digest_launch(kernel->name, parameters) : 0;
    return (Node){NODE_KERNEL, dependent, mix(digest, ctas)};
}

static void execute(Node node) {
    record.digest = mix(mix(record.digest, node.digest), node.dependent);
}

static void submit(Node node) {
    if (!capture) {
        execute(node);
        return;
    }
    Node *nodes = realloc(capture->nodes, (capture->count + 1) * sizeof node);
    if (!nodes)
        abort();
    nodes[capture->count++] = node;
    capture->nodes = nodes;
    capture->last = (CUgraphNode)capture->count;
}

static void *counted(void *object) {
    record.live += object != NULL;
    return object;
}

static CUresult release(void *object) {
    record.live -= object != NULL;
    free(object);
    return CUDA_SUCCESS;
}

/* Devices and contexts */

CUresult cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    static _Atomic pid_t starter;
    REQUIRE(!starter || starter == getpid(), NOT_INITIALIZED); /* in a fork */
    starter = getpid();
    return visible && !*visible ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **name) {
    static _Thread_local char text[32];
    (void)snprintf(text, sizeof text, "CUDA_ERROR_%d", result);
    *name = text;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    (void)snprintf(name, (size_t)length, "Mock GPU");
    return CUDA_SUCCESS;
}

/* 0 for a lost GPU. */
static int capability_of(CUdevice device) {
    const char *first = getenv("MOCK_CUDA_FIRST_GPU");
    return device == 0 && first ? (int)strtol(first, NULL, 10)
                                : contexts[device].compute_capability;
}

static int shared_limit_of(CUdevice device) {
    int capability = capability_of(device);
    return (capability == 80 ? 163 : capability == 90 || capability == 100 ? 227 : 99) << 10;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    int capability = capability_of(device);
    REQUIRE(capability, DEVICE_UNAVAILABLE);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? capability / 10
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? capability % 10
             : attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT     ? contexts[device].sms
             : attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
                 ? shared_limit_of(device)
                 : 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *options, unsigned flags,
                     CUdevice device) {
#else
CUresult cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
#endif
    return cuDevicePrimaryCtxRetain(context, device);
}

CUresult cuCtxSetCurrent(CUcontext context) {
    current = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    pushed_over = current;
    return cuCtxSetCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    *context = current;
    return cuCtxSetCurrent(pushed_over);
}

CUresult cuCtxGetDevice(CUdevice *device) {
    IN_CONTEXT();
    *device = current->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    NOT_CAPTURING();
    record.waits++;
    return CUDA_SUCCESS;
}

/* Memory */

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    *available = *total = (size_t)1 << 28;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    IN_CONTEXT();
    NOT_CAPTURING();
    REQUIRE(bytes != 0, INVALID_VALUE);
    record.allocations++;
    *address = (CUdeviceptr)counted(aligned_alloc(256, (bytes + 255) / 256 * 256));
    return *address ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFree(CUdeviceptr address) {
    NOT_CAPTURING();
    record.frees++;
    return release((void *)address);
}

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    CUdeviceptr address = 0;
    CUresult result = cuMemAlloc(&address, bytes);
    record.pinned_allocations++;
    *memory = (void *)address;
    return result;
}

CUresult cuMemFreeHost(void *memory) {
    IN_CONTEXT();
    return release(memory);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    NOT_CAPTURING();
    memcpy((void *)to, from, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    return cuMemcpyHtoD((CUdeviceptr)to, (const void *)from, bytes);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_CONTEXT();
    record.copies++;
    submit(copy_node(to, from, bytes));
    if (!capture && bytes <= LARGEST_TOUCHED)
        memcpy((void *)to, (const void *)from, bytes);
    return spend(OTHER_MICROSECONDS);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return cuMemcpyDtoDAsync(to, (CUdeviceptr)from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return cuMemcpyDtoDAsync((CUdeviceptr)to, from, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
    REQUIRE(to_context && from_context && to_context != from_context, INVALID_CONTEXT);
    return cuMemcpyDtoDAsync(to, from, bytes, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
    IN_CONTEXT();
    record.fills++;
    submit(fill_node(to, bytes));
    if (!capture && bytes <= LARGEST_TOUCHED)
        memset((void *)to, byte, bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char byte, size_t width,
                           size_t height, CUstream stream) {
    IN_CONTEXT();
    record.fills++;
    for (size_t row = 0; !capture && row < height; row++)
        memset((char *)to + row * pitch, byte, width);
    return CUDA_SUCCESS;
}

/* Code. A kernel stands for its function too. */

CUresult cuLibraryLoadData(CUlibrary *library, const void *code, CUjit_option *options,
                           void **values, unsigned count, CUlibraryOption *library_options,
                           void **library_values, unsigned library_count) {
    *library = counted(calloc(1, sizeof **library));
    (*library)->from_ptx = memcmp(code, "\177ELF", 4) != 0;
    const char *path = getenv("MOCK_CUDA_PTX");
    FILE *file = (*library)->from_ptx && path ? fopen(path, "w") : NULL;
    REQUIRE(!file || (fputs(code, file) >= 0 && fclose(file) == 0), OPERATING_SYSTEM);
    return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
    for (CUkernel next; library && library->kernels; library->kernels = next) {
        next = library->kernels->next;
        free(library->kernels);
    }
    return release(library);
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name) {
    *kernel = calloc(1, sizeof **kernel + strlen(name) + 1);
    **kernel = (struct CUkern_st){library->kernels, .from_ptx = library->from_ptx};
    memcpy((*kernel)->name, name, strlen(name) + 1);
    library->kernels = *kernel;
    return CUDA_SUCCESS;
}

CUresult cuLibraryGetGlobal(CUdeviceptr *address, size_t *bytes, CUlibrary library,
                            const char *name) {
    IN_CONTEXT();
    *address = MOCK_GLOBAL_ADDRESS;
    return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
    IN_CONTEXT();
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice device) {
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
        kernel->large_clusters = value;
        return CUDA_SUCCESS;
    }
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
                value <= shared_limit_of(device),
            INVALID_VALUE);
    kernel->shared_limits[device] = value;
    return CUDA_SUCCESS;
}

/* It takes the grid for one cluster. Each lies within a group of SMs, which hold two CTAs each. */
CUresult cuOccupancyMaxActiveClusters(int *clusters, CUfunction function,
                                      const CUlaunchConfig *launch) {
    IN_CONTEXT();
    REQUIRE(launch->gridDimX <= (((CUkernel)function)->large_clusters ? 16 : 8),
            INVALID_CLUSTER_SIZE);
    record.occupancy_queries++;
    *clusters = current->sms / GROUP_SMS * (2 * GROUP_SMS / (int)launch->gridDimX);
    return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank,
                                void *address, const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    static const unsigned element_bytes[] = {1, 2, 4, 4, 8, 8};
    IN_CONTEXT();
    REQUIRE((uintptr_t)encoded % 64 == 0 && address && (uintptr_t)address % 16 == 0 && rank >= 1 &&
                rank <= 5 && type <= CU_TENSOR_MAP_DATA_TYPE_INT64,
            INVALID_VALUE);
    unsigned row = box[0] * element_bytes[type];
    REQUIRE(row % 16 == 0 && (!swizzle || row <= 16U << swizzle), INVALID_VALUE);
    record.map = (MockMap){type, rank, (uintptr_t)address, .swizzle = swizzle, promotion};
    for (unsigned i = 0; i < rank; i++) {
        REQUIRE(extents[i] - 1 < 1ULL << 32 && box[i] - 1 < 256 && steps[i] == 1, INVALID_VALUE);
        REQUIRE(i == 0 || (strides[i - 1] % 16 == 0 && strides[i - 1] < 1ULL << 40), INVALID_VALUE);
        record.map.extents[i] = extents[i];
        record.map.box[i] = box[i];
    }
    memcpy(record.map.strides, strides, (rank - 1) * sizeof *strides);
    *encoded = (CUtensorMap){{(uintptr_t)address}};
    for (unsigned i = 0; i < rank; i++)
        encoded->opaque[2] = mix(encoded->opaque[2], extents[i]);
    encoded->opaque[1] = UINT64_MAX;
    record.encoded = encoded;
    record.encodings++;
    return CUDA_SUCCESS;
}

CUresult cuTensorMapReplaceAddress(CUtensorMap *encoded, void *address) {
    IN_CONTEXT();
    REQUIRE(address && (uintptr_t)address % 16 == 0, INVALID_VALUE);
    encoded->opaque[0] = (uintptr_t)address;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *launch, CUfunction function, void **parameters,
                          void **extra) {
    CUkernel kernel = (CUkernel)function;
    IN_CONTEXT();
    REQUIRE(launch->gridDimX - 1 < INT32_MAX && launch->blockDimX - 1 < 1024, INVALID_VALUE);
    REQUIRE(launch->sharedMemBytes <= DEFAULT_SHARED_LIMIT ||
                (int)launch->sharedMemBytes <= kernel->shared_limits[current->device],
            INVALID_VALUE);
    if (record.launch_result != CUDA_SUCCESS)
        return record.launch_result;
    record.launches++;
    record.launch = *launch;
    record.context = current;
    record.dependent = launch->numAttrs == 1 &&
                       launch->attrs->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                       launch->attrs->value.programmaticStreamSerializationAllowed;
    for (int i = 0; i < record.parameter_count; i++)
        if (parameters[i] == record.encoded)
            record.map_word = record.encoded->opaque[1];
    record.dependent_launches += record.dependent;
    if (record.on_launch)
        record.on_launch(kernel->name, parameters);
    submit(kernel_node(kernel, launch->gridDimX, record.dependent, parameters));
    const char *fast = getenv("MOCK_CUDA_FAST_THREADS");
    int speed = fast && strtoul(fast, NULL, 10) == launch->blockDimX ? 2 : 1;
    return spend(kernel->from_ptx ? OTHER_MICROSECONDS : COMPILED_KERNEL_MICROSECONDS / speed);
}

/* Streams, graphs and events */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    IN_CONTEXT();
    *stream = counted(malloc(sizeof **stream));
    (*stream)->context = current;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    return release(stream);
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    return cuCtxSynchronize();
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    *status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    REQUIRE(stream && !capture, ILLEGAL_STATE);
    capture = counted(calloc(1, sizeof *capture));
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **last, size_t *count);
CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **last, size_t *count) {
    REQUIRE(capture, ILLEGAL_STATE);
    *last = &capture->last;
    *count = capture->count != 0;
    return cuStreamIsCapturing(stream, status);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    *graph = capture;
    capture = NULL;
    if (!(*graph)->invalidated)
        return CUDA_SUCCESS;
    cuGraphDestroy(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
    CUgraph copy = counted(memcpy(malloc(sizeof *graph), graph, sizeof *graph));
    copy->nodes = calloc(graph->count + 1, sizeof(Node));
    for (size_t i = 0; i < graph->count; i++)
        copy->nodes[i] = graph->nodes[i];
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

/* A dependent launch is an edge, which no patch changes. */
static CUresult patch(CUgraphExec executable, CUgraphNode handle, Node patched) {
    CUgraph graph = (CUgraph)executable;
    size_t index = (uintptr_t)handle - 1;
    REQUIRE(index < graph->count && graph->nodes[index].kind == patched.kind, INVALID_VALUE);
    REQUIRE(!record.refuses_patches, NOT_SUPPORTED);
    graph->nodes[index].digest = patched.digest;
    record.patches++;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *launch) {
    CUkernel kernel = launch->func ? (CUkernel)launch->func : launch->kern;
    return patch(executable, node,
                 kernel_node(kernel, launch->gridDimX, false, launch->kernelParams));
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMCPY3D *copy, CUcontext context) {
    return patch(executable, node, copy_node(copy->dstDevice, copy->srcDevice, copy->WidthInBytes));
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    record.graph_launches++;
    CUgraph graph = (CUgraph)executable;
    for (size_t i = 0; i < graph->count; i++)
        submit(graph->nodes[i]);
    return spend(graph->microseconds);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    CUstreamCaptureMode old = capture_mode;
    capture_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    if (capture && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        capture->invalidated = true;
    return cuGraphDestroy((CUgraph)executable);
}

CUresult cuGraphDestroy(CUgraph graph) {
    free(graph ? graph->nodes : NULL);
    return release(graph);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    *event = counted(calloc(1, sizeof **event));
    (*event)->context = current;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    REQUIRE(event->context == (stream > CU_STREAM_PER_THREAD ? stream->context : current),
            INVALID_HANDLE);
    record.event_records++;
    event->recorded = true;
    event->time = now;
    return CUDA_SUCCESS;
}

/* Stricter than the driver, for which an event that was never recorded is complete. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    REQUIRE(event->recorded, ILLEGAL_STATE);
    record.stream_waits++;
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
    NOT_CAPTURING();
    REQUIRE(event->recorded, ILLEGAL_STATE);
    record.event_waits++;
    return CUDA_SUCCESS;
}

/* As the driver of CUDA 12.0 names it. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    *milliseconds = (float)(end->time - start->time) / 1000;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    return release(event);
}
