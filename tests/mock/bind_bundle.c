/* Launches graph.cubin, which has a bundle, through a binding and through its header. It prints for
 * each call what that asked of the driver. */
#include "graph.h"
#include "libcuda.h"
#include "table.h"

#include <dfcrt_graph.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { K = 192, N = 40, WORKSPACE = 1 << 20 };

static DfcKernel *graph;
static DfcBinding *binding;
static DfcTensor x, w_q, w_k, y, h;
static void *workspace;
static DfcError error;

static void must(DfcStatus status) {
    if (status == DFC_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static uint64_t digest_table(const char *kernel, void **parameters) {
    uint64_t digest = 0;
    for (int i = 0; strcmp(kernel, BUNDLE) == 0 && i < TABLE_BYTES; i++)
        digest = (digest ^ ((const unsigned char *)*parameters)[i]) * 0x100000001b3ULL;
    return digest;
}

static void report(const char *label, const char *way) {
    MockRecord *record = mock_record();
    printf("{\"%s %s\": {\"launches\": %d, \"patches\": %d, \"digest\": %llu}}\n", label, way,
           record->launches, record->patches, (unsigned long long)record->digest);
    *record = (MockRecord){.digest_launch = digest_table};
}

static void launch_both(const char *label) {
    must(dfc_binding_launch(binding, workspace, WORKSPACE, NULL, &error));
    report(label, "bound");
    must(graph_launch(graph, x, w_q, w_k, y, h, workspace, WORKSPACE, NULL, &error));
    report(label, "plain");
}

static DfcTensor bind_new(const char *name, int rows, int columns) {
    CUdeviceptr address;
    cuMemAlloc(&address, (size_t)2 * rows * columns);
    DfcTensor tensor = {(void *)address, DFC_BF16, 2, {rows, columns}, NULL};
    must(dfc_bind_tensor(binding, name, tensor, &error));
    return tensor;
}

static void bind_rows(int rows) {
    x = bind_new("x", rows, K);
    y = bind_new("y", rows, N);
    h = bind_new("h", rows, K);
}

int main(void) {
    CUcontext context;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemAlloc((CUdeviceptr *)&workspace, WORKSPACE);
    must(graph_load_file(&graph, "graph.cubin", &error));
    must(dfc_binding_create(&binding, graph, &error));
    report("loading", "plain");
    bind_rows(1);
    w_q = bind_new("w_q", 3 * N, K);
    w_k = bind_new("w_k", N, K);
    launch_both("first");
    launch_both("again");
    w_k = bind_new("w_k", N, K);
    launch_both("weight");
    bind_rows(5);
    launch_both("rows");
    dfc_binding_free(binding);
    dfc_kernel_free(graph);
    return 0;
}
