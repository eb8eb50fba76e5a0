/* Plans and launches the program `total` of test_selection.py, and prints the first surprise. */
#include "total.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(status, call)                                                                       \
    if ((call) != (status))                                                                        \
    return printf("line %d: %s\n", __LINE__, error.message)

int main(void) {
    DfcError error = {DFC_OK, ""};
    DfcKernel *kernel;
    CUcontext context;
    CUdeviceptr memory;
    size_t size, used, room;
    int32_t lengths[2] = {500000, 5};
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    cuMemAlloc(&memory, 1 << 24);
    char *at = (char *)memory, *plan = at + (6 << 20), *workspace = at + (12 << 20);
    DfcTensor x = {at, DFC_F32, 2, {2, 500000}, NULL}, y = {at + (5 << 20), DFC_F32, 1, {2}, NULL};
    DfcTensor length = {at + (4 << 20), DFC_I32, 1, {2}, NULL}, on_host = length;

    EXPECT(DFC_OK, total_load_file(&kernel, "total.cubin", &error));
    EXPECT(2,
           dfc_plan_reads(kernel, 0) + 2 * dfc_plan_reads(kernel, 1) + dfc_plan_reads(kernel, 9));
    EXPECT(DFC_OK, total_workspace_size(&room, kernel, x, length, y, &error));
    EXPECT(DFC_OK, total_plan_size(&size, kernel, x, length, y, &error));
    void *made = malloc(size);
    on_host.data = NULL;
    EXPECT(DFC_ERROR_ARGUMENT, total_plan(&used, kernel, x, on_host, y, made, size, &error));
    on_host.data = lengths;
    EXPECT(DFC_ERROR_PLAN, total_plan(&used, kernel, x, on_host, y, made, size - 1, &error));
    EXPECT(DFC_OK, total_plan(&used, kernel, x, on_host, y, made, size, &error));
    EXPECT(1, used > 0 && used <= size);
    cuMemcpyHtoD((CUdeviceptr)plan, made, used);

    EXPECT(DFC_ERROR_PLAN,
           total_launch(kernel, x, length, y, NULL, 0, workspace, room, NULL, &error));
    EXPECT(DFC_ERROR_PLAN,
           total_launch(kernel, x, length, y, plan, used - 1, workspace, room, NULL, &error));
    EXPECT(DFC_ERROR_PLAN,
           total_launch(kernel, x, length, y, plan + 8, size, workspace, room, NULL, &error));
    EXPECT(DFC_ERROR_PLAN,
           total_launch(kernel, x, length, y, at, size, workspace, room, NULL, &error));
    EXPECT(DFC_ERROR_PLAN,
           total_launch(kernel, x, length, y, workspace, size, workspace, room, NULL, &error));
    EXPECT(DFC_OK, total_launch(kernel, x, length, y, plan, size, workspace, room, NULL, &error));
    free(made);
    dfc_kernel_free(kernel);
    return 0;
}
