#include "cmd/tune/probes.h"

#include "compiler/cost/constants.h"

enum { HOPPER = 90, SMALL_SPAN = 1 << 20, CACHED_SPAN = PROBE_NOISE_BYTES };

#define TWICE(text) text text
#define FOUR(make) make(0) make(1) make(2) make(3)

/* Each address depends on the last load, and each launch starts from another. */
static const char chase_start[] = "    mov.u32 r, %clock;\n"
                                  "    mad.lo.u32 seed, cta, 7919, r;\n";
static const char chase[] = "    mad.lo.u32 seed, seed, 1664525, 1013904223;\n"
                            "    shr.u32 r, seed, 11;\n"
                            "    shl.b32 r, r, 7;\n"
                            "    and.b32 r, r, mask;\n"
                            "    cvt.u64.u32 at, r;\n"
                            "    add.u64 at, at, memory;\n"
                            "    ld.global.cg.u32 r, [at];\n"
                            "    add.u32 seed, seed, r;\n";

#define TAKE(i)                                                                                    \
    "    lop3.b32 sum, sum, x" #i ", y" #i ", 0x96;\n    lop3.b32 sum, sum, z" #i ", w" #i         \
    ", 0x96;\n"
#define VECTOR(i) "{x" #i ", y" #i ", z" #i ", w" #i "}"

/* 64 KiB a turn, for 1024 threads. No CTA reads a byte twice, so its L1 cache is of no help. */
#define READ_GLOBAL(i) "    ld.global.cg.v4.b32 " VECTOR(i) ", [at + " #i " * 16384];\n"
static const char stream_start[] = "    shl.b32 seed, cta, 17;\n"
                                   "    mad.lo.u32 seed, thread, 16, seed;\n";
static const char stream[] = "    add.u32 seed, seed, 65536;\n"
                             "    and.b32 seed, seed, mask;\n"
                             "    cvt.u64.u32 at, seed;\n"
                             "    add.u64 at, at, memory;\n" FOUR(READ_GLOBAL) FOUR(TAKE);

#define READ_SHARED(i) "    ld.volatile.shared.v4.b32 " VECTOR(i) ", [own + " #i " * 4096];\n"
#define READ_REMOTE(i)                                                                             \
    "    ld.volatile.shared::cluster.v4.b32 " VECTOR(i) ", [own + " #i " * 4096];\n"
#define CLUSTER_BARRIER "    barrier.cluster.arrive;\n    barrier.cluster.wait;\n"
static const char neighbour[] = "    mov.u32 r, %cluster_ctarank;\n"
                                "    xor.b32 r, r, 1;\n"
                                "    mapa.shared::cluster.u32 own, own, r;\n" CLUSTER_BARRIER;

static const char signal_start[] = "    shl.b32 r, cta, 13;\n"
                                   "    mad.lo.u32 r, thread, 16, r;\n"
                                   "    cvt.u64.u32 at, r;\n"
                                   "    add.u64 at, at, memory;\n"
                                   "    setp.eq.u32 first, thread, 0;\n";
static const char signal_turn[] =
    "    st.global.v4.b32 [at], {sum, sum, sum, sum};\n"
    "    bar.sync 0;\n"
    "    @first atom.acq_rel.gpu.global.add.u32 sum, [at + 4096], 0;\n"
    "    bar.sync 0;\n";

/* Factors of all signs and fractions, since a GPU that multiplies them slows its clock. */
#define FACTOR(i)                                                                                  \
    "    mad.lo.u32 seed, seed, 1664525, 1013904223;\n"                                            \
    "    lop3.b32 x" #i ", seed, 0x807f807f, 0x3f003f00, 0xea;\n"
#define STORE_FACTORS(i)                                                                           \
    FOUR(FACTOR) "    st.shared.v4.b32 [own + " #i " * 6144], {x0, x1, x2, x3};\n"
#define FACTORS_START "    mul.lo.u32 seed, thread, 0x9e3779b1;\n"

#define SUMS(i) "{a" #i ", b" #i ", c" #i ", d" #i "}"
#define WARP_PRODUCT(i)                                                                            \
    "    mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 " SUMS(                               \
        i) ", {x0, x1, x2, x3}, {x1, x2}, " SUMS(i) ";\n"
#define KEEP_SUMS(i) "    mov.b32 r, a" #i ";\n    xor.b32 sum, sum, r;\n"
static const char warp_start[] = FACTORS_START FOUR(FACTOR) "    mov.u32 seed, %clock;\n";
static const char warp_products[] = TWICE(FOUR(WARP_PRODUCT));

/* A turn lasts 1024 cycles, with the tensor cores at work. */
static const char clocked[] = "    add.u32 seed, seed, 1024;\n"
                              "BUSY:\n" FOUR(WARP_PRODUCT) "    mov.u32 r, %clock;\n"
                                                           "    sub.s32 r, r, seed;\n"
                                                           "    setp.lt.s32 p, r, 0;\n"
                                                           "    vote.sync.any.pred p, p, -1;\n"
                                                           "    @p bra BUSY;\n";

/* Both operands are the same rows of 128 bytes, swizzled. */
static const char group_start[] = FACTORS_START STORE_FACTORS(0) STORE_FACTORS(1)
    STORE_FACTORS(2) "    fence.proxy.async;\n"
                     "    bar.sync 0;\n"
                     "    mov.u32 r, room;\n"
                     "    bfe.u32 r, r, 4, 14;\n"
                     "    mov.u32 seed, 0x40000040;\n"
                     "    mov.b64 at, {r, seed};\n";
#define QUAD(i) "a" #i ", b" #i ", c" #i ", d" #i
#define GROUP_SUMS                                                                                                   \
    QUAD(0)                                                                                                          \
    ", " QUAD(1) ", " QUAD(2) ", " QUAD(3) ", " QUAD(4) ", " QUAD(5) ", " QUAD(6) ", " QUAD(                         \
        7) ", " QUAD(8) ", " QUAD(9) ", " QUAD(10) ", " QUAD(11) ", " QUAD(12) ", " QUAD(13) ","                     \
                                                                                             " " QUAD(14) ", " QUAD( \
                                                                                                 15)
static const char group_products[] = "    wgmma.fence.sync.aligned;\n" TWICE(
    TWICE("    wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {" GROUP_SUMS
          "}, at, at, 1, 1, 1, 0, 0;\n")) "    wgmma.commit_group.sync.aligned;\n    "
                                          "wgmma.wait_group.sync.aligned 0;\n";

#define OF(member) #member, offsetof(CostModel, member)
#define SHARE(member, size)                                                                        \
    { OF(member), PROBE_SHARE, .threads = 256, .cluster = (size), .least_capability = HOPPER }

const Probe probes[] = {
    {OF(clock_ghz), PROBE_RATE, 1024, .threads = 512, .turns = 200, .before = warp_start,
     .turn = clocked, .after = FOUR(KEEP_SUMS)},
    {OF(warp_products), PROBE_PER_CYCLE, 16 * 8 * 2048, .threads = 512, .turns = 1000,
     .before = warp_start, .turn = warp_products, .after = FOUR(KEEP_SUMS)},
    {OF(group_products), PROBE_PER_CYCLE, 3 * 4 * 64 * 128 * 16, .threads = 384, .turns = 300,
     .least_capability = HOPPER, .most_capability = HOPPER, .before = group_start,
     .turn = group_products, .after = FOUR(KEEP_SUMS)},
    {OF(shared_bytes), PROBE_PER_CYCLE, 65536, .threads = 1024, .turns = 300,
     .turn = FOUR(READ_SHARED) FOUR(TAKE)},
    {OF(l2_gb_per_s), PROBE_GRID_RATE, 65536, .threads = 1024, .span = CACHED_SPAN, .turns = 64,
     .before = stream_start, .turn = stream},
    {OF(sm_gb_per_s), PROBE_RATE, 65536, .ctas = 1, .threads = 1024, .span = CACHED_SPAN,
     .turns = 128, .before = stream_start, .turn = stream},
    {OF(l2_round_trip_us), PROBE_TIME, .threads = 1, .span = SMALL_SPAN, .turns = 200,
     .before = chase_start, .turn = chase},
    {OF(round_trip_us), PROBE_TIME, .threads = 1, .span = PROBE_MEMORY_BYTES, .turns = 200,
     .before = chase_start, .turn = chase},
    {OF(signal_us), PROBE_TIME, .threads = 256, .turns = 100, .before = signal_start,
     .turn = signal_turn},
    {OF(relaunch_us), PROBE_RELAUNCH, .threads = 256, .turns = 1, .least_capability = HOPPER,
     .before = "    griddepcontrol.wait;\n    griddepcontrol.launch_dependents;\n"},
    {OF(cluster_barrier_us), PROBE_TIME, .ctas = 32, .threads = 256, .cluster = 4, .turns = 200,
     .least_capability = HOPPER, .turn = CLUSTER_BARRIER},
    {OF(cluster_gb_per_s), PROBE_RATE, 16384, .ctas = 32, .threads = 256, .cluster = 4,
     .turns = 200, .least_capability = HOPPER, .before = neighbour,
     .turn = FOUR(READ_REMOTE) FOUR(TAKE), .after = CLUSTER_BARRIER},
    SHARE(cluster_4_share, 4),
    SHARE(cluster_8_share, 8),
    SHARE(cluster_16_share, 16),
};

const size_t probe_count = COUNT_OF(probes);

bool probe_runs_on(const Probe *probe, int compute_capability) {
    return compute_capability >= probe->least_capability &&
           (!probe->most_capability || compute_capability <= probe->most_capability);
}

static const char prologue[] = "{\n"
                               "    .shared .align 1024 .b8 room[32768];\n"
                               "    .reg .pred p, first;\n"
                               "    .reg .b32 r, cta, thread, own, mask, turns, seed, sum;\n"
                               "    .reg .b32 x<4>, y<4>, z<4>, w<4>;\n"
                               "    .reg .f32 a<16>, b<16>, c<16>, d<16>;\n"
                               "    .reg .b64 memory, at;\n"
                               "    ld.param.u64 memory, [memory_];\n"
                               "    ld.param.u32 mask, [mask_];\n"
                               "    ld.param.u32 turns, [turns_];\n"
                               "    mov.u32 cta, %ctaid.x;\n"
                               "    mov.u32 thread, %tid.x;\n"
                               "    mov.u32 own, room;\n"
                               "    mad.lo.u32 own, thread, 16, own;\n"
                               "    mov.u32 seed, 0;\n"
                               "    mov.u32 sum, 0;\n";

/* The store hardly ever happens, but keeps the work alive. */
static const char epilogue[] = "    xor.b32 sum, sum, seed;\n"
                               "    setp.eq.u32 p, sum, 0x9e3779b9;\n"
                               "    @p st.global.u32 [memory], turns;\n"
                               "    ret;\n"
                               "}\n";

static void write_probe(const Probe *probe, Text *out) {
    text_format(out,
                "\n.visible .entry %s(.param .u64 memory_, .param .u32 mask_, .param .u32 turns_)\n"
                ".reqntid %d\n",
                probe->constant, probe->threads);
    if (probe->cluster)
        text_format(out, ".reqnctapercluster %d\n", probe->cluster);
    text_format(out, "%s", prologue);
    for (int i = 0; i < 16; i++)
        for (const char *letter = "abcd"; *letter; letter++)
            text_format(out, "    mov.f32 %c%d, %d.0;\n", *letter, i, i);
    text_format(
        out,
        "%sTURN:\n    .pragma \"nounroll\";\n%s"
        "    sub.u32 turns, turns, 1;\n    setp.ne.u32 p, turns, 0;\n    @p bra TURN;\n%s%s",
        probe->before ? probe->before : "", probe->turn ? probe->turn : "",
        probe->after ? probe->after : "", epilogue);
}

void probes_write(int compute_capability, Text *out) {
    text_format(out, ".version 8.0\n.target %s\n.address_size 64\n",
                compute_capability == HOPPER  ? "sm_90a"
                : compute_capability > HOPPER ? "sm_90"
                                              : "sm_80");
    for (size_t i = 0; i < probe_count; i++)
        if (probe_runs_on(&probes[i], compute_capability))
            write_probe(&probes[i], out);
}
