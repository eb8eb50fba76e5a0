/* Contexts, streams and the memory that the package owns. */
#include "runtime/python/native/native.h"

static const char memory_tag[] = "dfc.memory";

typedef struct Allocation {
    CUdeviceptr address;
    int device;
    struct Allocation *next;
} Allocation;

/* Allocations whose owner was garbage collected, yet to be freed. Python's lock guards the list. */
static Allocation *retired;

/* Python's lock guards it. */
static DfcStatus open_cuda(const Cuda **opened, DfcError *error) {
    static const char *const symbols[] = {NATIVE_CUDA_FUNCTIONS(CUDA_SYMBOL) NULL};
    static Cuda cuda;
    static bool ready;
    if (!ready) {
        TRY(dfcrt_cuda_open(&cuda.driver, error));
        TRY(dfcrt_cuda_bind(&cuda.more, symbols, error));
        ready = true;
    }
    *opened = &cuda;
    return DFC_OK;
}

/* Array libraries work in primary contexts, and keep them until the process ends. So does this. */
DfcStatus visit_begin(Visit *visit, int device) {
    visit->pushed = false;
    TRY(open_cuda(&visit->cuda, &visit->error));
    const CudaDriver *driver = &visit->cuda->driver;
    CUdevice current;
    CUcontext context;
    if (driver->cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device)
        return DFC_OK;
    TRY(VISIT_CALL(visit, cuDevicePrimaryCtxRetain, &context, device));
    TRY(CUDA_CALL(driver, &visit->error, cuCtxPushCurrent, context));
    visit->pushed = true;
    return DFC_OK;
}

bool visit_end(Visit *visit, DfcStatus status) {
    CUcontext context;
    if (visit->pushed)
        visit->cuda->driver.cuCtxPopCurrent(&context);
    return status == DFC_OK || raise_error(&visit->error);
}

static DfcStatus wait_for_gpu(Visit *visit) {
    PyThreadState *thread = PyEval_SaveThread();
    CUresult result = visit->cuda->more.cuCtxSynchronize();
    PyEval_RestoreThread(thread);
    return dfcrt_cuda_status(&visit->cuda->driver, result, "a kernel", &visit->error);
}

/* A garbage collection can come in the middle of anyone's graph capture, which a call that frees or
 * waits would invalidate. So the destructor calls no driver function. */
static void retire(PyObject *capsule) {
    Allocation *allocation = PyCapsule_GetPointer(capsule, memory_tag);
    allocation->next = retired;
    retired = allocation;
}

/* Called just before cuMemAlloc, so it disturbs no capture that the allocation would not. The CUDA
 * programming guide says that such a free synchronizes all streams, so no kernel still uses the
 * memory. cuCtxSynchronize would invalidate even a capture whose mode allows both calls. */
static DfcStatus free_retired(Visit *visit, int device) {
    for (Allocation **link = &retired; *link;) {
        Allocation *allocation = *link;
        if (allocation->device != device) {
            link = &allocation->next;
            continue;
        }
        *link = allocation->next;
        PyThreadState *thread = PyEval_SaveThread();
        DfcStatus status = VISIT_CALL(visit, cuMemFree, allocation->address);
        PyEval_RestoreThread(thread);
        if (status != DFC_OK) {
            allocation->next = retired;
            retired = allocation;
            return status;
        }
        free(allocation);
        link = &retired;
    }
    return DFC_OK;
}

static DfcStatus allocate(Allocation *allocation, size_t bytes, Visit *visit) {
    TRY(visit_begin(visit, allocation->device));
    TRY(free_retired(visit, allocation->device));
    return VISIT_CALL(visit, cuMemAlloc, &allocation->address, bytes);
}

PyObject *native_allocate(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device;
    Py_ssize_t bytes;
    Visit visit;
    if (!PyArg_ParseTuple(arguments, "in", &device, &bytes))
        return NULL;
    Allocation *allocation = malloc(sizeof *allocation);
    if (!allocation)
        return PyErr_NoMemory();
    *allocation = (Allocation){.device = device};
    if (!visit_end(&visit, allocate(allocation, (size_t)bytes, &visit))) {
        free(allocation);
        return NULL;
    }
    return Py_BuildValue("KN", allocation->address, PyCapsule_New(allocation, memory_tag, retire));
}

PyObject *native_reset(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DfcKernel *kernel;
    int device;
    void *stream, *address;
    Py_ssize_t bytes;
    Visit visit;
    if (!PyArg_ParseTuple(arguments, "O&iO&O&n", parse_kernel, &kernel, &device, parse_address,
                          &stream, parse_address, &address, &bytes))
        return NULL;
    DfcStatus status = visit_begin(&visit, device);
    if (status == DFC_OK)
        status = dfc_workspace_reset(kernel, address, (size_t)bytes, stream, &visit.error);
    return visit_end(&visit, status) ? Py_NewRef(Py_None) : NULL;
}

PyObject *native_synchronize(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device;
    void *stream;
    Visit visit;
    if (!PyArg_ParseTuple(arguments, "iO&", &device, parse_address, &stream))
        return NULL;
    DfcStatus status = visit_begin(&visit, device);
    if (status == DFC_OK) {
        PyThreadState *thread = PyEval_SaveThread();
        status = VISIT_CALL(&visit, cuStreamSynchronize, stream);
        PyEval_RestoreThread(thread);
    }
    return visit_end(&visit, status) ? Py_NewRef(Py_None) : NULL;
}

static DfcStatus fetch_trace(DfcTrace **trace, const DfcKernel *kernel, void *slots, size_t bytes,
                             Visit *visit) {
    TRY(wait_for_gpu(visit));
    void *copy = malloc(bytes);
    DfcStatus status = copy ? VISIT_CALL(visit, cuMemcpyDtoH, copy, (CUdeviceptr)slots, bytes)
                            : FAIL(&visit->error, DFC_ERROR_MEMORY, "out of memory");
    if (status == DFC_OK)
        status = dfc_trace_decode(trace, kernel, copy, bytes, &visit->error);
    free(copy);
    return status;
}

PyObject *native_trace_json(PyObject *Py_UNUSED(module), PyObject *arguments) {
    DfcKernel *kernel;
    int device;
    void *slots;
    Py_ssize_t bytes;
    Visit visit;
    DfcTrace *trace = NULL;
    if (!PyArg_ParseTuple(arguments, "O&iO&n", parse_kernel, &kernel, &device, parse_address,
                          &slots, &bytes))
        return NULL;
    DfcStatus status = visit_begin(&visit, device);
    if (status == DFC_OK)
        status = fetch_trace(&trace, kernel, slots, (size_t)bytes, &visit);
    if (!visit_end(&visit, status))
        return NULL;
    size_t length = dfc_trace_json(NULL, 0, trace);
    PyObject *text = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)length);
    if (text)
        dfc_trace_json(PyBytes_AsString(text), length + 1, trace);
    dfc_trace_free(trace);
    return text;
}
