/* Launches one_rank.yaml without a communicator, which must be refused, and then with NCCL's for
 * one GPU. It prints the refusal, and both results. The file "nccl" is a link to the library. */
#include "one_rank.h"
#include "dfcrt_graph.h"

#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>

enum { COUNT = 5000 };

static float numbers[COUNT];

static void print_result(CUdeviceptr result) {
    cuMemcpyDtoH(numbers, result, sizeof numbers);
    for (int i = 0; i < COUNT; i++)
        printf("%g%c", numbers[i], i + 1 < COUNT ? ' ' : '\n');
}

static int connect_one_rank(DfcGraphOptions *options) {
    int (*init_all)(void **, int, const int *);
    void *nccl = dlopen("./nccl", RTLD_NOW | RTLD_GLOBAL);
    *(void **)&init_all = nccl ? dlsym(nccl, "ncclCommInitAll") : NULL;
    return init_all && init_all(options->communicators, 1, NULL) == 0;
}

int main(void) {
    DfcKernel *graph;
    DfcError error;
    CUcontext context;
    CUdeviceptr input = 0, output = 0, workspace = 0;
    size_t bytes = 0;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context))
        return fputs("no context\n", stderr), 1;
    for (int i = 0; i < COUNT; i++)
        numbers[i] = (float)i;
    cuMemAlloc(&input, sizeof numbers);
    cuMemAlloc(&output, sizeof numbers);
    cuMemcpyHtoD(input, numbers, sizeof numbers);
    cuMemsetD32(output, 0, COUNT);
    DfcTensor x = {(void *)input, DFC_F32, 1, {COUNT}, NULL};
    DfcTensor y = {(void *)output, DFC_F32, 1, {COUNT}, NULL};
    if (one_rank_load_file(&graph, "one_rank.cubin", &error) ||
        one_rank_workspace_size(&bytes, graph, x, y, &error) || cuMemAlloc(&workspace, bytes) ||
        dfc_workspace_reset(graph, (void *)workspace, bytes, NULL, &error))
        return fprintf(stderr, "%s\n", error.message), 1;

    puts(one_rank_launch(graph, x, y, (void *)workspace, bytes, NULL, &error) ? error.message : "");
    print_result(output);

    DfcGraphOptions options = DFC_GRAPH_OPTIONS_INIT;
    if (!connect_one_rank(&options))
        return fputs("no communicator\n", stderr), 1;
    if (dfc_graph_configure(graph, &options, &error) ||
        one_rank_launch(graph, x, y, (void *)workspace, bytes, NULL, &error))
        return fprintf(stderr, "%s\n", error.message), 1;
    print_result(output);
    dfc_kernel_free(graph);
    return 0;
}
