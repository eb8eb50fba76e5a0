/* Prints the median microseconds that dfc_plan takes for gqa_decode. host_plan.py builds it.
 *
 * usage: host_plan CUBIN LENGTH... */
#include "benchmarks/host/stopwatch.h"
#include "cmd/common/device/cuda_session.h"
#include "gqa_decode.h"

#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 2001, MOST_SEQUENCES = 1 << 16, PAGES = 4096 };

static int32_t lengths[MOST_SEQUENCES];
static double times[ROUNDS];

/* Every length grows from round to round, as in decoding, so no plan is made twice. */
static DfcStatus measure(const char *cubin, int batch, CudaSession *session) {
    DfcTensor heads = {NULL, DFC_BF16, 3, {batch, 32, 128}, NULL};
    DfcTensor cache = {NULL, DFC_BF16, 4, {PAGES, 16, 8, 128}, NULL};
    DfcTensor table = {NULL, DFC_I32, 2, {batch, PAGES}, NULL};
    DfcTensor length = {lengths, DFC_I32, 1, {batch}, NULL};
    DfcError *error = &session->error;
    DfcKernel *kernel;
    size_t bytes, used;
    TRY(cuda_session_open(session));
    TRY(gqa_decode_load_file(&kernel, cubin, error));
    TRY(gqa_decode_plan_size(&bytes, kernel, heads, cache, cache, table, length, heads, 1, error));
    void *plan = malloc(bytes);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < batch; i++)
            lengths[i] += (i + round) % 8 == 0;
        double start = now_us();
        TRY(gqa_decode_plan(&used, kernel, heads, cache, cache, table, length, heads, 1, plan,
                            bytes, error));
        times[round] = now_us() - start;
    }
    printf("%.1f %zu %zu\n", median(times, ROUNDS), used, bytes);
    return DFC_OK;
}

int main(int count, char **words) {
    CudaSession session;
    if (count < 3 || count - 2 > MOST_SEQUENCES)
        return 2;
    for (int i = 2; i < count; i++)
        lengths[i - 2] = (int32_t)strtol(words[i], NULL, 10);
    if (measure(words[1], count - 2, &session) == DFC_OK)
        return 0;
    fprintf(stderr, "%s\n", session.error.message);
    return 1;
}
