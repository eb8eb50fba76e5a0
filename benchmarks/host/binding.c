/* Prints the microseconds that launches through a binding take. binding.py builds it.
 *
 * usage: binding CUBIN NAME... <SHAPES
 *
 * SHAPES has the extents of each tensor, in the graph's order. All memory is zero. For each NAME,
 * that argument changes before every launch; `-` changes none. */
#include "benchmarks/host/stopwatch.h"
#include "cmd/common/device/cuda_session.h"
#include "runtime/dfcrt_graph.h"
#include "runtime/number.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 201, BURST = 10 };

typedef struct {
    CudaSession session;
    DfcKernel *graph;
    DfcBinding *binding;
    DfcTensor tensors[METADATA_MAX_GRAPH_TENSORS];
    DfcTensor workspace;
    size_t workspace_bytes;
} Model;

static DfcStatus allocate(DfcTensor *tensor, CudaSession *session) {
    size_t bytes = (size_t)dfcrt_type_bytes(tensor->type);
    for (int i = 0; i < tensor->rank; i++)
        bytes *= (size_t)tensor->shape[i];
    CUdeviceptr address;
    TRY(SESSION_CALL(session, cuMemAlloc, &address, bytes));
    tensor->data = (void *)address;
    return DRIVER_CALL(session, cuMemsetD8Async, address, 0, bytes, session->stream);
}

static DfcStatus set_up(Model *model, const char *cubin) {
    DfcError *error = &model->session.error;
    const DfcArgumentInfo *info;
    TRY(cuda_session_open(&model->session));
    TRY(dfc_kernel_load_file(&model->graph, cubin, NULL, error));
    TRY(dfc_binding_create(&model->binding, model->graph, error));
    for (size_t i = 0; (info = dfc_kernel_tensor(model->graph, i)); i++) {
        DfcTensor *tensor = &model->tensors[i];
        *tensor = (DfcTensor){.type = info->type, .rank = info->rank};
        for (int d = 0; d < info->rank; d++) {
            char word[32];
            if (scanf("%31s", word) != 1)
                return FAIL(error, DFC_ERROR_ARGUMENT, "no shape is given for '%s'", info->name);
            tensor->shape[d] = strtol(word, NULL, 10);
        }
        TRY(allocate(tensor, &model->session));
        TRY(dfc_bind_tensor(model->binding, info->name, *tensor, error));
    }
    for (size_t i = 0; (info = dfc_kernel_scalar(model->graph, i)); i++)
        TRY(dfcrt_type_is_float(info->type)
                ? dfc_bind_real(model->binding, info->name, 0, error)
                : dfc_bind_integer(model->binding, info->name, 0, error));
    TRY(dfc_binding_workspace_size(&model->workspace_bytes, model->binding, error));
    model->workspace = (DfcTensor){NULL, DFC_U8, 1, {(int64_t)model->workspace_bytes}, NULL};
    return allocate(&model->workspace, &model->session);
}

/* A tensor goes back and forth between two addresses, and a scalar between 0 and 1. */
typedef struct {
    const char *name;
    bool is_tensor;
    DfcTensor tensors[2];
    int turn;
} Change;

static DfcStatus find_change(Change *change, Model *model, const char *name) {
    *change = (Change){.name = strcmp(name, "-") == 0 ? NULL : name};
    const DfcArgumentInfo *info;
    for (size_t i = 0; (info = dfc_kernel_tensor(model->graph, i)); i++)
        if (strcmp(info->name, name) == 0) {
            *change = (Change){name, true, {model->tensors[i], model->tensors[i]}, 0};
            TRY(allocate(&change->tensors[1], &model->session));
        }
    return DFC_OK;
}

static DfcStatus step(Model *model, Change *change) {
    DfcError *error = &model->session.error;
    change->turn ^= 1;
    if (change->is_tensor)
        TRY(dfc_bind_tensor(model->binding, change->name, change->tensors[change->turn], error));
    else if (change->name)
        TRY(dfc_bind_integer(model->binding, change->name, change->turn, error));
    return dfc_binding_launch(model->binding, (void *)model->workspace.data, model->workspace_bytes,
                              model->session.stream, error);
}

/* Prints the host's time for a step when it waits for each, the same when it runs ahead of the
 * GPU, and the time from the start of a step to its end on the GPU. */
static DfcStatus measure(Model *model, const char *name) {
    double host[ROUNDS], whole[ROUNDS], ahead[ROUNDS];
    Change change;
    TRY(find_change(&change, model, name));
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_us();
        TRY(step(model, &change));
        host[round] = now_us() - start;
        TRY(cuda_session_finish(&model->session));
        whole[round] = now_us() - start;
    }
    for (int round = 0; round < ROUNDS; round++) {
        double start = now_us();
        TRY(step(model, &change));
        ahead[round] = now_us() - start;
        if (round % BURST == BURST - 1)
            TRY(cuda_session_finish(&model->session));
    }
    printf("%.1f %.1f %.1f\n", median(host, ROUNDS), median(ahead, ROUNDS), median(whole, ROUNDS));
    return cuda_session_finish(&model->session);
}

static DfcStatus run(Model *model, int count, char **words) {
    TRY(set_up(model, words[1]));
    double start = now_us();
    TRY(step(model, &(Change){0}));
    printf("%.0f\n", now_us() - start);
    for (int i = 2; i < count; i++)
        TRY(measure(model, words[i]));
    return DFC_OK;
}

int main(int count, char **words) {
    static Model model;
    if (count < 3)
        return 2;
    if (run(&model, count, words) == DFC_OK)
        return 0;
    fprintf(stderr, "%s\n", model.session.error.message);
    return 1;
}
