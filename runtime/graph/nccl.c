#include "runtime/graph/nccl.h"

#include "runtime/failure.h"
#include "runtime/number.h"

#include <dlfcn.h>
#include <string.h>

enum { NCCL_SUM = 0, NCCL_UINT8 = 1 };

DfcStatus dfcrt_nccl_open(Nccl *nccl, DfcError *error) {
    static const char *const symbols[sizeof *nccl / sizeof(void *)] = {
        "ncclGetErrorString", "ncclCommInitAll",   "ncclCommDestroy",
        "ncclCommCount",      "ncclGroupStart",    "ncclGroupEnd",
        "ncclAllReduce",      "ncclReduceScatter", "ncclAllGather"};
    void *functions[sizeof *nccl / sizeof(void *)];
    void *library = dlopen("libnccl.so.2", RTLD_NOW | RTLD_NODELETE);
    if (!library)
        return FAIL(error, DFC_ERROR_UNSUPPORTED, "no NCCL: %s", dlerror());
    const char *missing = NULL;
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        functions[i] = dlsym(library, symbols[i]);
        missing = functions[i] ? missing : symbols[i];
    }
    dlclose(library);
    memcpy(nccl, (const void *)functions, sizeof *nccl);
    return missing ? FAIL(error, DFC_ERROR_UNSUPPORTED, "this NCCL lacks %s", missing) : DFC_OK;
}

DfcStatus dfcrt_nccl_status(const Nccl *nccl, int result, DfcError *error) {
    return result ? FAIL(error, DFC_ERROR_CUDA, "NCCL failed: %s", nccl->error_string(result))
                  : DFC_OK;
}

static DfcStatus count_ranks(void *context, const DfcDomain *domain, int *ranks, DfcError *error) {
    NcclEngine *engine = context;
    if (domain->device == DFC_HOST || !engine->options->communicators[domain->device])
        return FAIL(error, DFC_ERROR_UNSUPPORTED,
                    "%s has no communicator: give one to dfc_graph_configure", domain->name);
    if (!engine->bound)
        TRY(dfcrt_nccl_open(&engine->library, error));
    engine->bound = true;
    int result = engine->library.count(engine->options->communicators[domain->device], ranks);
    return dfcrt_nccl_status(&engine->library, result, error);
}

static int run_rank(const NcclEngine *engine, DfcNodeKind kind, const DfcRank *rank) {
    /* ncclDataType_t, for the types that a schedule may add. */
    static const int types[] = {[DFC_I8] = 0,  [DFC_U8] = 1,  [DFC_I32] = 2, [DFC_U32] = 3,
                                [DFC_I64] = 4, [DFC_F16] = 6, [DFC_F32] = 7, [DFC_BF16] = 9};
    const Nccl *nccl = &engine->library;
    void *communicator = engine->options->communicators[rank->domain->device];
    if (kind == DFC_NODE_ALL_GATHER)
        return nccl->all_gather(rank->from, rank->to,
                                rank->count * (size_t)dfcrt_type_bytes(rank->type), NCCL_UINT8,
                                communicator, rank->domain->queue);
    NcclReduce *reduce = kind == DFC_NODE_ALL_REDUCE ? nccl->all_reduce : nccl->reduce_scatter;
    return reduce(rank->from, rank->to, rank->count, types[rank->type], NCCL_SUM, communicator,
                  rank->domain->queue);
}

/* One thread may drive several ranks only within a group. */
static DfcStatus run(void *context, DfcNodeKind kind, const DfcRank *ranks, size_t count,
                     DfcError *error) {
    const NcclEngine *engine = context;
    const Nccl *nccl = &engine->library;
    TRY(dfcrt_nccl_status(nccl, nccl->group_start(), error));
    int result = 0;
    for (size_t i = 0; i < count && !result; i++)
        result = run_rank(engine, kind, &ranks[i]);
    int ended = nccl->group_end();
    return dfcrt_nccl_status(nccl, result ? result : ended, error);
}

void dfcrt_nccl_engine_start(NcclEngine *engine, const DfcGraphOptions *options) {
    *engine = (NcclEngine){{engine, count_ranks, run}, .options = options};
}
