/* Launches bound.yaml through a binding, with other arguments each time and without a wait, so that
 * its CUDA graph is patched while it runs. Each result must have the bits of a plain launch. */
#include "bound.h"
#include "dfcrt_graph.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 12,
    ROWS = 256,
    WIDTH = 256,
    MOST = ROWS * WIDTH,
    WORKSPACE = 1 << 22,
    BF16_ONE = 0x3f80
};

static unsigned short numbers[MOST], wanted[MOST];
static DfcError error;

static void must(DfcStatus status) {
    if (status == DFC_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

/* Its numbers are from 1 to 2, as f32 too. */
static DfcTensor seeded(DfcType type, int64_t rows, int seed) {
    CUdeviceptr address = 0;
    for (int i = 0; i < MOST; i++)
        numbers[i] = (unsigned short)(BF16_ONE + (i + seed) * 37 % 127);
    cuMemAlloc(&address, sizeof numbers);
    cuMemcpyHtoD(address, numbers, sizeof numbers);
    return (DfcTensor){(void *)address, type, 2, {rows, WIDTH}, NULL};
}

static DfcTensor filled(DfcType type, int64_t rows) {
    static int tensors;
    return seeded(type, rows, ++tensors);
}

static DfcTensor new_cache(int seed) {
    return (DfcTensor){seeded(DFC_BF16, ROWS, seed).data, DFC_BF16, 4, {2, 2, 64, WIDTH}, NULL};
}

typedef struct {
    DfcTensor x, w[2], bias, y, totals, firsts, cache;
    int layer, rows, start;
    float factor;
} Call;

/* Rounds 3 and 8 have another height, and in round 9 the last step has no tasks. */
static Call next_call(Call call, int round) {
    int height = round % 5 == 3 ? ROWS / 2 : ROWS;
    if (round % 3 == 0)
        call.w[1] = filled(DFC_BF16, WIDTH);
    call.x.shape[0] = height;
    call.y = filled(DFC_BF16, height);
    call.totals = filled(DFC_F32, 8);
    call.firsts = filled(DFC_F32, 3);
    call.cache = new_cache(round);
    call.start = 5 + round;
    call.layer = round / 2 % 2;
    call.rows = round == 9 ? 0 : 1 + round % 8;
    call.factor = 1 + (float)round;
    return call;
}

static void bind(DfcBinding *binding, const Call *call) {
    must(dfc_bind_tensor(binding, "x", call->x, &error));
    must(dfc_bind_tensor(binding, "w.0", call->w[0], &error));
    must(dfc_bind_tensor(binding, "w.1", call->w[1], &error));
    must(dfc_bind_tensor(binding, "bias", call->bias, &error));
    must(dfc_bind_tensor(binding, "y", call->y, &error));
    must(dfc_bind_tensor(binding, "totals", call->totals, &error));
    must(dfc_bind_tensor(binding, "firsts", call->firsts, &error));
    must(dfc_bind_tensor(binding, "cache", call->cache, &error));
    must(dfc_bind_integer(binding, "start", call->start, &error));
    must(dfc_bind_integer(binding, "layer", call->layer, &error));
    must(dfc_bind_integer(binding, "rows", call->rows, &error));
    must(dfc_bind_integer(binding, "columns", WIDTH, &error));
    must(dfc_bind_real(binding, "factor", call->factor, &error));
}

static int is_same(DfcTensor found, DfcTensor plain, size_t bytes) {
    return cuMemcpyDtoH(numbers, (CUdeviceptr)found.data, bytes) == CUDA_SUCCESS &&
           cuMemcpyDtoH(wanted, (CUdeviceptr)plain.data, bytes) == CUDA_SUCCESS &&
           memcmp(numbers, wanted, bytes) == 0;
}

int main(void) {
    CUcontext context;
    CUdeviceptr workspace;
    if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
        cuMemAlloc(&workspace, WORKSPACE))
        return fputs("no context\n", stderr), 1;
    DfcKernel *graph;
    DfcBinding *binding;
    must(bound_load_file(&graph, "bound.cubin", &error));
    must(dfc_binding_create(&binding, graph, &error));
    must(dfc_workspace_reset(graph, (void *)workspace, WORKSPACE, NULL, &error));
    Call calls[ROUNDS], call = {.x = filled(DFC_BF16, ROWS),
                                .w = {filled(DFC_BF16, WIDTH)},
                                .bias = filled(DFC_F32, 3)};
    for (int round = 0; round < ROUNDS; round++)
        call = calls[round] = next_call(call, round);
    for (int round = 0; round < ROUNDS; round++) {
        bind(binding, &calls[round]);
        must(dfc_binding_launch(binding, (void *)workspace, WORKSPACE, NULL, &error));
    }
    for (int round = 0; round < ROUNDS; round++) {
        call = calls[round];
        DfcTensor y = filled(DFC_BF16, call.y.shape[0]), totals = filled(DFC_F32, 8),
                  firsts = filled(DFC_F32, 3);
        DfcTensor cache = new_cache(round);
        must(bound_launch(graph, call.x, call.w, call.bias, y, totals, firsts, cache, call.layer,
                          call.factor, call.rows, WIDTH, call.start, (void *)workspace, WORKSPACE,
                          NULL, &error));
        int same = is_same(call.y, y, (size_t)y.shape[0] * WIDTH * sizeof(short)) &&
                   is_same(call.totals, totals, (size_t)call.rows * WIDTH * sizeof(float)) &&
                   is_same(call.firsts, firsts, sizeof(float[3][WIDTH])) &&
                   is_same(call.cache, cache, sizeof numbers);
        puts(same ? "same" : "different");
    }
    dfc_binding_free(binding);
    dfc_kernel_free(graph);
    return 0;
}
