/* Launches bound.cubin through a binding and through its header, as its arguments change, and
 * prints for each call what it asked of the driver. */
#include "bound.h"
#include "libcuda.h"

#include <dfcrt_graph.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 256, WIDTH = 256, WORKSPACE = 1 << 22 };

static DfcKernel *graph;
static DfcBinding *binding;
static DfcTensor x, w[2], bias, y, totals, firsts, cache;
static int layer, rows, columns, start;
static float factor;
static char *workspace;
static CUstream stream;
static DfcError error;

static void must(DfcStatus status) {
    if (status == DFC_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static uint64_t mix(uint64_t digest, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        digest = (digest ^ ((const unsigned char *)data)[i]) * 0x100000001b3ULL;
    return digest;
}

/* parameters.h gives each kernel's sizes, as a string with a byte for each parameter. */
static uint64_t digest_launch(const char *kernel, void **parameters) {
    static const char *const sizes[][2] = {
#include "parameters.h"
    };
    uint64_t digest = mix(0, kernel, strlen(kernel));
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (size_t n = 0; !strcmp(sizes[i][0], kernel) && sizes[i][1][n]; n++)
            digest = mix(digest, parameters[n], (unsigned char)sizes[i][1][n]);
    return digest;
}

static void report(const char *label, const char *way, DfcStatus status) {
    MockRecord *record = mock_record();
    printf("{\"%s %s\": {\"message\": \"%s\", \"launches\": %d, \"digest\": %llu, "
           "\"encodings\": %d, \"dependent\": %d, \"patches\": %d, \"replays\": %d}}\n",
           label, way, status ? error.message : "", record->launches,
           (unsigned long long)record->digest, record->encodings, record->dependent_launches,
           record->patches, record->graph_launches);
    *record = (MockRecord){.digest_launch = digest_launch};
}

static DfcStatus launch_bound(void) {
    return dfc_binding_launch(binding, workspace, WORKSPACE, stream, &error);
}

static void launch_both(const char *label) {
    report(label, "bound", launch_bound());
    report(label, "plain",
           bound_launch(graph, x, w, bias, y, totals, firsts, cache, layer, factor, rows, columns,
                        start, workspace, WORKSPACE, stream, &error));
}

static void *allocate(size_t bytes) {
    CUdeviceptr address;
    cuMemAlloc(&address, bytes);
    return (void *)address;
}

static DfcTensor matrix(void) {
    return (DfcTensor){allocate((size_t)2 * ROWS * WIDTH), DFC_BF16, 2, {ROWS, WIDTH}, NULL};
}

static DfcTensor three_rows(void) {
    return (DfcTensor){allocate(sizeof(float[3][WIDTH])), DFC_F32, 2, {3, WIDTH}, NULL};
}

static DfcTensor new_cache(void) {
    return (DfcTensor){matrix().data, DFC_BF16, 4, {2, 2, 64, WIDTH}, NULL};
}

static void bind_all(void) {
    report("early", "bound", launch_bound());
    must(dfc_bind_tensor(binding, "x", x = matrix(), &error));
    must(dfc_bind_tensor(binding, "w.0", w[0] = matrix(), &error));
    report("no weight", "bound", launch_bound());
    must(dfc_bind_tensor(binding, "layers.1.weight", w[1] = matrix(), &error));
    must(dfc_bind_tensor(binding, "bias", bias = three_rows(), &error));
    must(dfc_bind_tensor(binding, "y", y = matrix(), &error));
    totals = (DfcTensor){allocate(sizeof(float[8][WIDTH])), DFC_F32, 2, {8, WIDTH}, NULL};
    must(dfc_bind_tensor(binding, "totals", totals, &error));
    must(dfc_bind_tensor(binding, "firsts", firsts = three_rows(), &error));
    must(dfc_bind_tensor(binding, "cache", cache = new_cache(), &error));
    must(dfc_bind_integer(binding, "start", start = 7, &error));
    must(dfc_bind_integer(binding, "rows", rows = 8, &error));
    must(dfc_bind_integer(binding, "columns", columns = WIDTH, &error));
    must(dfc_bind_integer(binding, "layer", layer = 0, &error));
    must(dfc_bind_real(binding, "factor", factor = 2, &error));
    report("unknown", "bound", dfc_bind_tensor(binding, "w", x, &error));
    report("mistyped", "bound", dfc_bind_tensor(binding, "layers.0.weight", bias, &error));
    report("no float", "bound", dfc_bind_real(binding, "layer", 1, &error));
}

static void change_each(void) {
    launch_both("first");
    launch_both("again");
    must(dfc_bind_real(binding, "factor", factor = 3, &error));
    launch_both("scalar");
    must(dfc_bind_integer(binding, "layer", layer = 1, &error));
    launch_both("view");
    must(dfc_bind_tensor(binding, "w.1", w[1] = matrix(), &error));
    launch_both("weight");
    must(dfc_bind_tensor(binding, "y", y = matrix(), &error));
    launch_both("result");
    must(dfc_bind_integer(binding, "rows", rows = 3, &error));
    launch_both("slice");
    must(dfc_bind_tensor(binding, "firsts", firsts = three_rows(), &error));
    launch_both("stack");
    must(dfc_bind_integer(binding, "columns", columns = 1, &error));
    launch_both("grid");
    must(dfc_bind_integer(binding, "start", start = 8, &error));
    launch_both("position");
    must(dfc_bind_integer(binding, "start", start = 9, &error));
    launch_both("next position");
    must(dfc_bind_tensor(binding, "cache", cache = new_cache(), &error));
    launch_both("cache");
    workspace = allocate(WORKSPACE);
    launch_both("workspace");
}

static void bind_height(int height) {
    x.shape[0] = y.shape[0] = height;
    must(dfc_bind_tensor(binding, "x", x, &error));
    must(dfc_bind_tensor(binding, "y", y, &error));
}

static void change_shapes(void) {
    bind_height(ROWS - 32);
    launch_both("height");
    bind_height(ROWS / 2);
    launch_both("alternative");
    bind_height(ROWS - 32);
    launch_both("back");
}

/* Launches with that `x`, and then with the right one again. */
static void refuse_input(const char *label, DfcTensor wrong) {
    DfcTensor right = x;
    must(dfc_bind_tensor(binding, "x", x = wrong, &error));
    launch_both(label);
    must(dfc_bind_tensor(binding, "x", x = right, &error));
    launch_both("mended");
}

static void refuse_each(void) {
    DfcTensor moved = x;
    must(dfc_bind_integer(binding, "layer", layer = 2, &error));
    launch_both("outside");
    must(dfc_bind_integer(binding, "layer", layer = 1, &error));
    must(dfc_bind_integer(binding, "start", start = 32, &error));
    launch_both("full");
    must(dfc_bind_integer(binding, "start", start = 9, &error));
    moved.strides = (const int64_t[]){1, ROWS};
    refuse_input("strides", moved);
    moved.strides = NULL;
    moved.data = (const char *)x.data + 2;
    refuse_input("misaligned", moved);
    moved.data = y.data;
    refuse_input("overlapping", moved);
    moved.data = workspace;
    refuse_input("in the workspace", moved);
}

/* The binding's own CUDA graph must not keep a value that only the caller's capture saw. */
static void launch_in_a_capture(void) {
    CUgraph callers;
    float before = factor;
    must(dfc_bind_real(binding, "factor", factor = 5, &error));
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    launch_both("captured");
    if (cuStreamEndCapture(stream, &callers) != CUDA_SUCCESS)
        exit(1);
    cuGraphDestroy(callers);
    must(dfc_bind_real(binding, "factor", factor = before, &error));
    launch_both("after the capture");
}

static void defeat_patches(void) {
    must(dfc_bind_real(binding, "factor", factor = 7, &error));
    mock_record()->refuses_patches = true;
    launch_both("refused");
    for (int i = 0; i < 100; i++) {
        char label[32];
        (void)snprintf(label, sizeof label, "flicker %d", i);
        must(dfc_bind_integer(binding, "rows", rows = i % 2, &error));
        launch_both(label);
    }
}

int main(void) {
    CUcontext context;
    size_t bytes, plain_bytes;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuStreamCreate(&stream, 0);
    workspace = allocate(WORKSPACE);
    must(bound_load_file(&graph, "bound.cubin", &error));
    must(dfc_binding_create(&binding, graph, &error));
    bind_all();
    change_each();
    change_shapes();
    refuse_each();
    launch_in_a_capture();
    defeat_patches();
    must(dfc_binding_workspace_size(&bytes, binding, &error));
    must(bound_workspace_size(&plain_bytes, graph, x, w, bias, y, totals, firsts, cache, layer,
                              factor, rows, columns, start, &error));
    dfc_binding_free(binding);
    dfc_kernel_free(graph);
    return bytes != plain_bytes;
}
