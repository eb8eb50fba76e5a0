#include "cmd/common/timing/floor_kernels.h"

enum { KIB = 1024, BULK_STAGES = 4, BULK_CAPABILITY = 90 };

const FloorKernel floor_kernels[] = {
    {FLOOR_LOADS, 256, 8 * KIB, 0, false},  {FLOOR_LOADS, 256, 16 * KIB, 0, false},
    {FLOOR_LOADS, 256, 16 * KIB, 0, true},  {FLOOR_LOADS, 512, 32 * KIB, 0, false},
    {FLOOR_LOADS, 256, 32 * KIB, 0, true},  {FLOOR_LOADS, 512, 16 * KIB, 4, false},
    {FLOOR_LOADS, 512, 32 * KIB, 2, false}, {FLOOR_LOADS, 512, 32 * KIB, 2, true},
    {FLOOR_LOADS, 256, 16 * KIB, 8, false}, {FLOOR_LOADS, 1024, 64 * KIB, 1, false},
    {FLOOR_LOADS, 1024, 32 * KIB, 2, true}, {FLOOR_BULK, 1, 8 * KIB, 2, false},
    {FLOOR_BULK, 1, 8 * KIB, 2, true},      {FLOOR_BULK, 1, 8 * KIB, 4, true},
    {FLOOR_BULK, 1, 4 * KIB, 3, false},     {FLOOR_BULK, 1, 4 * KIB, 6, true},
    {FLOOR_COPY, 128, 2 * KIB, 0, false},   {FLOOR_COPY, 256, 4 * KIB, 0, false},
    {FLOOR_COPY, 256, 8 * KIB, 0, false},   {FLOOR_COPY, 256, 16 * KIB, 0, false},
    {FLOOR_COPY, 256, 8 * KIB, 0, true},    {FLOOR_COPY, 512, 32 * KIB, 2, false},
    {FLOOR_MEMCPY, 0, 0, 0, false},
};

const size_t floor_kernel_count = sizeof floor_kernels / sizeof floor_kernels[0];

bool floor_kernel_runs_on(const FloorKernel *kernel, int compute_capability) {
    return kernel->method != FLOOR_BULK || compute_capability >= BULK_CAPABILITY;
}

static const char prologue[] =
    "    .reg .pred inside<8>, p;\n"
    "    .reg .b32 r, sum, x<8>, y<8>, z<8>, w<8>;\n"
    "    .reg .b64 source, target, bytes, offset, step, left, at, policy;\n"
    "    ld.param.u64 source, [source_];\n"
    "    ld.param.u64 target, [target_];\n"
    "    ld.param.u64 bytes, [bytes_];\n"
    "    createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
    "    mov.u32 r, %%ctaid.x;\n"
    "    mul.wide.u32 offset, r, %d;\n"
    "    mov.u32 r, %%nctaid.x;\n"
    "    mul.wide.u32 step, r, %d;\n"
    "    mov.u32 r, %%tid.x;\n"
    "    mad.wide.u32 offset, r, 16, offset;\n";

static const char load[] =
    "    setp.gt.s64 inside%1$d, left, %2$d;\n"
    "    mov.b32 x%1$d, 0; mov.b32 y%1$d, 0; mov.b32 z%1$d, 0; mov.b32 w%1$d, 0;\n"
    "    @inside%1$d ld.global.nc.L1::no_allocate%3$s.v4.b32 {x%1$d, y%1$d, z%1$d, w%1$d},"
    " [at + %2$d]%4$s;\n";

static const char store[] =
    "    @inside%1$d st.global.v4.b32 [at + %2$d], {x%1$d, y%1$d, z%1$d, w%1$d};\n";

static const char fold[] = "    lop3.b32 sum, sum, x%1$d, y%1$d, 0x96;\n"
                           "    lop3.b32 sum, sum, z%1$d, w%1$d, 0x96;\n";

/* One thread keeps a ring of copies to shared memory in flight. Turn n waits for the copy of turn
 * n - stages, and starts its own in that slot. The arguments are the piece's bytes, the stages (a
 * power of two), the ring's bytes, and the two halves of the cache hint. */
static const char bulk[] =
    "    .shared .align 128 .b8 ring[%3$d];\n"
    "    .shared .align 8 .b64 barriers[%2$d];\n"
    "    .reg .b32 turn, started, slot, barrier, room, size, parity;\n"
    "    mov.u32 turn, 0;\n"
    "    mov.u32 started, 0;\n"
    "TURN:\n"
    "    and.b32 slot, turn, %2$d - 1;\n"
    "    mov.u32 barrier, barriers;\n"
    "    mad.lo.u32 barrier, slot, 8, barrier;\n"
    "    setp.ge.u32 p, turn, %2$d;\n"
    "    @p bra REUSE;\n"
    "    mbarrier.init.shared.b64 [barrier], 1;\n"
    "    fence.proxy.async.shared::cta;\n"
    "    bra START;\n"
    "REUSE:\n"
    "    sub.u32 r, turn, %2$d;\n"
    "    setp.ge.u32 p, r, started;\n"
    "    @p ret;\n"
    "    and.b32 parity, r, %2$d;\n"
    "    min.u32 parity, parity, 1;\n"
    "WAIT:\n"
    "    mbarrier.try_wait.parity.shared.b64 p, [barrier], parity;\n"
    "    @!p bra WAIT;\n"
    "START:\n"
    "    add.u32 turn, turn, 1;\n"
    "    sub.s64 left, bytes, offset;\n"
    "    setp.le.s64 p, left, 0;\n"
    "    @p bra TURN;\n"
    "    min.s64 left, left, %1$d;\n"
    "    cvt.u32.u64 size, left;\n"
    "    mov.u32 room, ring;\n"
    "    mad.lo.u32 room, slot, %1$d, room;\n"
    "    add.s64 at, source, offset;\n"
    "    mbarrier.arrive.expect_tx.shared.b64 _, [barrier], size;\n"
    "    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes%4$s"
    " [room], [at], size, [barrier]%5$s;\n"
    "    add.u32 started, started, 1;\n"
    "    add.s64 offset, offset, step;\n"
    "    bra TURN;\n";

static void write_loop(FILE *out, const FloorKernel *kernel, const char *hint, const char *policy) {
    int row = kernel->threads * FLOOR_VECTOR_BYTES, rows = kernel->piece_bytes / row;
    (void)fputs("    mov.b32 sum, 0;\n"
                "PIECE:\n"
                "    sub.s64 left, bytes, offset;\n"
                "    add.s64 at, source, offset;\n",
                out);
    for (int i = 0; i < rows; i++)
        (void)fprintf(out, load, i, i * row, hint, policy);
    (void)fputs("    add.s64 at, target, offset;\n", out);
    for (int i = 0; i < rows; i++)
        (void)(kernel->method == FLOOR_COPY ? fprintf(out, store, i, i * row)
                                            : fprintf(out, fold, i));
    /* The store never happens, but keeps the loads alive. */
    (void)fputs("    add.s64 offset, offset, step;\n"
                "    setp.lt.s64 p, offset, bytes;\n"
                "    @p bra PIECE;\n"
                "    setp.eq.b32 p, sum, 0x9e3779b9;\n"
                "    @p st.global.b32 [target], sum;\n"
                "    ret;\n",
                out);
}

void floor_kernels_write(FILE *out, int compute_capability, bool dependent) {
    (void)fprintf(out, ".version 8.0\n.target sm_%d\n.address_size 64\n",
                  compute_capability >= BULK_CAPABILITY ? BULK_CAPABILITY : 80);
    for (size_t i = 0; i < floor_kernel_count; i++) {
        const FloorKernel *kernel = &floor_kernels[i];
        if (kernel->method == FLOOR_MEMCPY || !floor_kernel_runs_on(kernel, compute_capability))
            continue;
        const char *hint = kernel->evict_first ? ".L2::cache_hint" : "";
        const char *policy = kernel->evict_first ? ", policy" : "";
        (void)fprintf(out,
                      "\n.visible .entry floor_%zu(.param .u64 source_, .param .u64 target_,"
                      " .param .u64 bytes_)\n.reqntid %d\n.minnctapersm %d\n{\n",
                      i, kernel->threads, kernel->ctas_per_sm ? kernel->ctas_per_sm : 1);
        (void)fprintf(out, prologue, kernel->piece_bytes, kernel->piece_bytes);
        if (dependent)
            (void)fputs("    griddepcontrol.launch_dependents;\n    griddepcontrol.wait;\n", out);
        if (kernel->method == FLOOR_BULK)
            (void)fprintf(out, bulk, kernel->piece_bytes, BULK_STAGES,
                          kernel->piece_bytes * BULK_STAGES, hint, policy);
        else
            write_loop(out, kernel, hint, policy);
        (void)fputs("}\n", out);
    }
}
