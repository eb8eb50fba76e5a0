#include "codegen/hardware.h"

#include "runtime/emulator/operations.h"

#define ONLY(member) (1U << (member))

enum {
    HALVES = ONLY(TYPE_F16) | ONLY(TYPE_BF16),
    FLOAT8S = ONLY(TYPE_F8E4M3) | ONLY(TYPE_F8E5M2),
    BYTES = ONLY(TYPE_I8) | ONLY(TYPE_U8),
    PURE = TRAIT_PURE,
    GUARDED = TRAIT_GUARDED,
    WARP = TRAIT_WARP_WIDE,
    TIED = TRAIT_TIED,
    NOT_ZERO = -1, /* for a row's `immediate` */
};

#define MMA_OPERANDS " <out>, {<0:3>}, {<4:5>}, {<6:9>};"
#define GROUP_MMA(depth, accumulator, rest)                                                        \
    "wgmma.mma_async.sync.aligned.m64n<immediate>k" depth "." accumulator                          \
    ".<element>.<element> <out>, <2:*>, <1>, <0>" rest ";"
#define WAIT_LOOP(test)                                                                            \
    ".reg .pred done;\nagain:\nmbarrier." test ".shared.b64 done, <[0]>, <1>;\n@!done bra again;"
#define NUMBERED_BARRIER(action)                                                                   \
    ".reg .b32 number;\nadd.u32 number, <0>, <mode>;\nbar." action " number, <immediate>;"
#define COPY_ASYNC(cache)                                                                          \
    ".reg .pred blank;\nnot.pred blank, <3>;\n"                                                    \
    "<if>cp.async." cache ".shared.global <[1]>, <[2]>, <immediate>, blank;"
#define COPY_TENSOR(space, options)                                                                \
    "<if>cp.async.bulk.tensor.<#4>d.shared::" space                                                \
    ".global.tile.mbarrier::complete_tx::bytes" options " <[1]>, [<2>, {<4:>}], <[3]>"
#define LOAD_TABLE(type)                                                                           \
    ".reg .b64 place;\ncvta.to.param.u64 place, <0>;\nld.param." type " <out>, [place];"
#define EVICT_LAST ".reg .b64 policy;\ncreatepolicy.fractional.L2::evict_last.b64 policy, 1.0;\n"
#define EVICT_FIRST ".reg .b64 policy;\ncreatepolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
/* An atomic's two rows: one that acquires and releases, and a relaxed one. */
#define ATOMIC(mode, rest, function)                                                               \
    {                                                                                              \
        T_ATOMIC, GUARDED,    "<if>atom.acq_rel.gpu.global." rest,                                 \
        function, ONLY(mode), .immediate = 1},                                                     \
    {                                                                                              \
        T_ATOMIC, GUARDED, "<if>atom.relaxed.gpu.global." rest, function, .modes = ONLY(mode)      \
    }

// clang-format off
static const HardwareOperation operations[] = {
    {T_LOAD_TABLE, PURE, LOAD_TABLE("b64"), emu_load_table_64, .results = ONLY(REG_I64)},
    {T_LOAD_TABLE, PURE, LOAD_TABLE("b32"), .emulate = emu_load_table_32},
    {T_THREAD, PURE, "mov.u32 <out>, %tid.x;", .emulate = emu_thread},
    {T_CTA, PURE, "mov.u32 <out>, %ctaid.x;", .emulate = emu_cta},
    {T_CTA_COUNT, PURE, "mov.u32 <out>, %nctaid.x;", .emulate = emu_cta_count},
    {T_SHARED_BASE, PURE, "mov.u32 <out>, " SHARED_SYMBOL ";", .emulate = emu_shared_base},

    /* Unoptimised host code for these splits its block, at a cost in the square of its length. */
    {T_SELECT, PURE, .emulate = emu_select, .results = ONLY(REG_F32) | ONLY(REG_BOOL)},
    {T_MIN, PURE, .emulate = emu_min, .results = ONLY(REG_F32)},
    {T_MAX, PURE, .emulate = emu_max, .results = ONLY(REG_F32)},

    {T_DIVIDE, PURE, "div.rn.f32 <out>, <0>, <1>;", .results = ONLY(REG_F32)},
    {T_ROUGH_DIVIDE, PURE, "div.full.f32 <out>, <0>, <1>;", .emulate = emu_rough_divide},
    {T_DIVIDE, PURE, .emulate = emu_divide_32, .results = ONLY(REG_I32)},
    {T_DIVIDE, PURE, .emulate = emu_divide_64, .results = ONLY(REG_I64)},
    {T_REMAINDER, PURE, .emulate = emu_remainder_32, .results = ONLY(REG_I32)},
    {T_REMAINDER, PURE, .emulate = emu_remainder_64, .results = ONLY(REG_I64)},
    /* Not for 64 bits, where the instruction turns NaN into the least integer. */
    {T_TO_INTEGER, PURE, "cvt.rzi.s32.f32 <out>, <0>;", .results = ONLY(REG_I32)},
    {T_FMA_SATURATED, PURE, "fma.rn.sat.f32 <out>, <0>, <1>, <2>;", .emulate = emu_fma_saturated},
    {T_RSQRT, PURE, "rsqrt.approx.ftz.f32 <out>, <0>;", .emulate = emu_rsqrt},
    {T_EXP2, PURE, "ex2.approx.ftz.f32 <out>, <0>;", .emulate = emu_exp2},
    {T_LOG2, PURE, "lg2.approx.ftz.f32 <out>, <0>;", .emulate = emu_log2},
    {T_TANH, PURE, "tanh.approx.f32 <out>, <0>;", .emulate = emu_tanh},
    {T_RECIPROCAL, PURE, "rcp.approx.ftz.f32 <out>, <0>;", .emulate = emu_reciprocal},
    {T_PERMUTE, PURE, "prmt.b32 <out>, <0>, <1>, <immediate>;", .emulate = emu_permute},
    {T_LOOK_UP_BYTES, PURE, "prmt.b32 <out>, <0>, <1>, <2>;", .emulate = emu_look_up_bytes},
    {T_NARROW_PAIR, PURE, "cvt.rn.<element>x2.f32 <out>, <1>, <0>;",
     emu_narrow_pair, .elements = HALVES},
    {T_NARROW_PAIR, PURE,
     ".reg .b16 pair;\n"
     "cvt.rn.satfinite.<element>x2.f32 pair, <1>, <0>;\n"
     "cvt.u32.u16 <out>, pair;",
     emu_narrow_pair, .elements = FLOAT8S, .needs = NEEDS_FLOAT8},
    {T_WIDEN_PAIR, PURE,
     ".reg .b16 low, high;\n"
     "mov.b32 {low, high}, <0>;\n"
     "cvt.f32.f16 <out0>, low;\n"
     "cvt.f32.f16 <out1>, high;",
     emu_widen_pair, .elements = ONLY(TYPE_F16)},
    {T_WIDEN_PAIR, PURE,
     ".reg .b16 pair, low, high;\n"
     ".reg .b32 halves;\n"
     "cvt.u16.u32 pair, <0>;\n"
     "cvt.rn.f16x2.<element>x2 halves, pair;\n"
     "mov.b32 {low, high}, halves;\n"
     "cvt.f32.f16 <out0>, low;\n"
     "cvt.f32.f16 <out1>, high;",
     emu_widen_pair, .elements = FLOAT8S, .needs = NEEDS_FLOAT8},
    {T_FMA_PAIR, PURE, "fma.rn.<element>x2 <out>, <0>, <1>, <2>;", emu_fma_pair, .elements = HALVES},
    {T_MASK_XOR, PURE, "lop3.b32 <out>, <0>, <immediate>, <1>, 0x6a;", .emulate = emu_mask_xor},

    {T_KEEP, TIED, "", .emulate = NULL},

    /* ptxas may move a .nc load above anything, the wait for a predecessor included. */
    {T_LOAD_GLOBAL, GUARDED, "<if>ld.global.nc.<vector> <out>, <[1]>;",
     emu_load_read_only, ONLY(LOAD_READ_ONLY), .needs = NEEDS_LAUNCH_IN_ORDER},
    {T_LOAD_GLOBAL, GUARDED, "<if>ld.global.nc.L1::no_allocate.<vector> <out>, <[1]>;",
     emu_load_read_only, ONLY(LOAD_STREAMING), .needs = NEEDS_LAUNCH_IN_ORDER},
    {T_LOAD_GLOBAL, GUARDED, "<if>ld.global.L1::no_allocate.<vector> <out>, <[1]>;",
     emu_load_read_only, .modes = ONLY(LOAD_STREAMING)},
    {T_LOAD_GLOBAL, GUARDED, "<if>ld.global.cg.<vector> <out>, <[1]>;",
     emu_load_global, .modes = ONLY(LOAD_FROM_L2)},
    /* A vector of two words would not be atomic as a whole. */
    {T_LOAD_GLOBAL, GUARDED,
     ".reg .b64 both;\nmov.b64 both, 0;\n<if>ld.relaxed.gpu.global.b64 both, <[1]>;\nmov.b64 <out>, both;",
     emu_load_global, ONLY(LOAD_RELAXED), .immediate = 8},
    {T_STORE_GLOBAL, GUARDED,
     ".reg .b64 both;\nmov.b64 both, <2:*>;\n<if>st.relaxed.gpu.global.b64 <[1]>, both;",
     emu_store_global, ONLY(STORE_RELAXED), .immediate = 8},
    {T_LOAD_GLOBAL, GUARDED, "<if>ld.relaxed.gpu.global.<vector> <out>, <[1]>;",
     emu_load_global, .modes = ONLY(LOAD_RELAXED_WORDS)},
    {T_STORE_GLOBAL, GUARDED, EVICT_LAST "<if>st.relaxed.gpu.global.L2::cache_hint.<vector> <[1]>, <2:*>, policy;",
     emu_store_global, .modes = ONLY(STORE_RELAXED_WORDS)},
    {T_LOAD_GLOBAL, GUARDED, "<if>ld.global.<vector> <out>, <[1]>;", .emulate = emu_load_global},
    {T_STORE_GLOBAL, GUARDED, EVICT_LAST "<if>st.global.L2::cache_hint.<vector> <[1]>, <2:*>, policy;",
     emu_store_global, .modes = ONLY(STORE_KEPT)},
    {T_STORE_GLOBAL, GUARDED, "<if>st.global.<vector> <[1]>, <2:*>;", .emulate = emu_store_global},
    {T_LOAD_SHARED, GUARDED, "<if>ld.shared.<vector> <out>, <[1]>;", .emulate = emu_load_shared},
    {T_STORE_SHARED, GUARDED, "<if>st.shared.<vector> <[1]>, <2:*>;", .emulate = emu_store_shared},
    {T_DISCARD, GUARDED, "<if>discard.global.L2 <[1]>, 128;", .emulate = emu_discard},
    {T_PREFETCH, GUARDED, "<if>prefetch.global.L2 <[1]>;", .emulate = emu_nothing},

    {T_REDUCE_ADD, GUARDED, "<if>red.relaxed.gpu.global.add.<element> <[1]>, <2>;",
     emu_reduce_add, .elements = ONLY(TYPE_I32) | ONLY(TYPE_U32) | ONLY(TYPE_F32), .operands = 3},
    {T_REDUCE_ADD, GUARDED, "<if>red.relaxed.gpu.global.add.v<#2>.f32 <[1]>, <2:*>;",
     emu_reduce_add, .elements = ONLY(TYPE_F32)},
    {T_REDUCE_ADD, GUARDED, "<if>red.relaxed.gpu.global.add.u64 <[1]>, <2>;",
     emu_reduce_add, .elements = ONLY(TYPE_I64)},
    {T_REDUCE_SHARED, GUARDED, "<if>red.relaxed.cta.shared.add.u64 <[1]>, <2>;",
     emu_reduce_shared, .elements = ONLY(TYPE_I64)},
    /* For an unsigned 1, ptxas has an instruction that counts the lanes with one address at once. */
    {T_REDUCE_SHARED, GUARDED, "<if>red.relaxed.cta.shared.add.u32 <[1]>, <2>;",
     emu_reduce_shared, .elements = ONLY(TYPE_I32) | ONLY(TYPE_U32)},
    {T_REDUCE_SHARED, GUARDED, "<if>red.relaxed.cta.shared.add.f32 <[1]>, <2>;",
     emu_reduce_shared, .elements = ONLY(TYPE_F32)},
    ATOMIC(ATOMIC_ADD, "add.u32 <out>, <[1]>, <2>;", emu_atomic_add),
    ATOMIC(ATOMIC_INCREMENT, "inc.u32 <out>, <[1]>, <2>;", emu_atomic_increment),
    ATOMIC(ATOMIC_COMPARE_SWAP, "cas.b32 <out>, <[1]>, <3>, <2>;", emu_atomic_compare_swap),
    {T_SWAP_NARROW, GUARDED,
     ".reg .b32 held;\n"
     ".reg .pred taken, same;\n"
     "@!<0> bra done;\n"
     "again:\n"
     "atom.acquire.gpu.global.exch.b32 held, [" LOCK_SYMBOL "], 1;\n"
     "setp.ne.b32 taken, held, 0;\n"
     "@taken bra again;\n"
     "ld.relaxed.gpu.global.<vector> held, <[1]>;\n"
     "setp.eq.b32 same, held, <3>;\n"
     "@same st.relaxed.gpu.global.<vector> <[1]>, <2>;\n"
     "st.release.gpu.global.b32 [" LOCK_SYMBOL "], 0;\n"
     "mov.b32 <out>, held;\n"
     "done:",
     .emulate = emu_swap_narrow},

    {T_SHUFFLE, WARP, "shfl.sync.idx.b32 <out>, <0>, <1>, 31, -1;",
     emu_shuffle_index, .modes = ONLY(SHUFFLE_INDEX)},
    {T_SHUFFLE, WARP, "shfl.sync.bfly.b32 <out>, <0>, <1>, 31, -1;",
     emu_shuffle_xor, .modes = ONLY(SHUFFLE_XOR)},
    {T_SHUFFLE, WARP, "shfl.sync.up.b32 <out>, <0>, <1>, 0, -1;",
     emu_shuffle_up, .modes = ONLY(SHUFFLE_UP)},
    {T_BALLOT, WARP, "vote.sync.ballot.b32 <out>, <0>, -1;", .emulate = emu_ballot},
    {T_LOAD_MATRIX, WARP, "ldmatrix.sync.aligned.m8n8.x<count>.shared.b16 {<outs>}, <[0]>;",
     emu_load_matrix, .modes = ONLY(0)},
    {T_LOAD_MATRIX, WARP, "ldmatrix.sync.aligned.m8n8.x<count>.trans.shared.b16 {<outs>}, <[0]>;",
     emu_load_matrix_transposed, .modes = ONLY(1)},
    {T_STORE_MATRIX, WARP, "stmatrix.sync.aligned.m8n8.x<#1>.shared.b16 <[0]>, {<1:>};",
     emu_store_matrix, .modes = ONLY(0)},
    {T_STORE_MATRIX, WARP, "stmatrix.sync.aligned.m8n8.x<#1>.trans.shared.b16 <[0]>, {<1:>};",
     emu_store_matrix, .modes = ONLY(1)},
    {T_MMA, WARP, "mma.sync.aligned.m16n8k16.row.col.f32.<element>.<element>.f32" MMA_OPERANDS,
     emu_mma, .elements = HALVES},
    {T_MMA, WARP, "mma.sync.aligned.m16n8k32.row.col.f32.<element>.<element>.f32" MMA_OPERANDS,
     emu_mma, .elements = FLOAT8S, .needs = NEEDS_FLOAT8},
    {T_MMA, WARP, "mma.sync.aligned.m16n8k32.row.col.s32.<element>.<element>.s32" MMA_OPERANDS,
     emu_mma, .elements = BYTES},
    {T_MMA, WARP, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" MMA_OPERANDS,
     emu_mma, .elements = ONLY(TYPE_TF32)},
    {T_SYNC_WARP, WARP, "bar.warp.sync -1;", .emulate = emu_sync_warp},

    /* The ones are the signs of A and B. */
    {T_GROUP_MMA, WARP | TIED, GROUP_MMA("16", "f32", ", 1, 1, <flag1>, <flag2>"),
     emu_group_mma, .elements = HALVES, .operands = 3},
    {T_GROUP_MMA, WARP | TIED, GROUP_MMA("16", "f32", ", 1, 1, <flag2>"),
     emu_group_mma, .elements = HALVES},
    {T_GROUP_MMA, WARP | TIED, GROUP_MMA("32", "f32", ", 1, 1"),
     emu_group_mma, .elements = FLOAT8S},
    {T_GROUP_MMA, WARP | TIED, GROUP_MMA("32", "s32", ""), emu_group_mma, .elements = BYTES},
    {T_GROUP_MMA, WARP | TIED, GROUP_MMA("8", "f32", ", 1, 1"),
     emu_group_mma, .elements = ONLY(TYPE_TF32)},
    {T_GROUP_FENCE, WARP | TIED, "wgmma.fence.sync.aligned;", .emulate = emu_group_fence},
    {T_GROUP_COMMIT, WARP, "wgmma.commit_group.sync.aligned;", .emulate = emu_group_commit},
    {T_GROUP_WAIT, WARP | TIED, "wgmma.wait_group.sync.aligned <immediate>;",
     .emulate = emu_group_wait},
    {T_SET_REGISTERS, WARP, "setmaxnreg.dec.sync.aligned.u32 <immediate>;",
     emu_lower_registers, .modes = ONLY(0)},
    {T_SET_REGISTERS, WARP, "setmaxnreg.inc.sync.aligned.u32 <immediate>;",
     emu_raise_registers, .modes = ONLY(1)},

    {T_BARRIER, WARP, NUMBERED_BARRIER("sync"), emu_barrier, .operands = 1},
    {T_BARRIER, WARP, "bar.sync <mode>, <immediate>;", .emulate = emu_barrier},
    {T_BARRIER_ARRIVE, WARP, NUMBERED_BARRIER("arrive"), emu_barrier_arrive, .operands = 1},
    {T_BARRIER_ARRIVE, WARP, "bar.arrive <mode>, <immediate>;", .emulate = emu_barrier_arrive},
    {T_MBARRIER_INIT, GUARDED, "<if>mbarrier.init.shared.b64 <[1]>, <immediate>;",
     .emulate = emu_mbarrier_init},
    {T_MBARRIER_INVALIDATE, GUARDED, "<if>mbarrier.inval.shared.b64 <[1]>;",
     .emulate = emu_mbarrier_invalidate},
    {T_MBARRIER_FENCE, 0, "fence.mbarrier_init.release.cluster;\nfence.proxy.async.shared::cta;",
     emu_mbarrier_fence, .needs = NEEDS_TENSOR_COPIES},
    {T_MBARRIER_FENCE, 0, "", .emulate = emu_nothing},
    {T_MBARRIER_ARRIVE, GUARDED, "<if>mbarrier.arrive.shared.b64 _, <[1]>;",
     emu_mbarrier_arrive, .modes = ONLY(BARRIER_LOCAL)},
    {T_MBARRIER_ARRIVE, GUARDED, "<if>mbarrier.arrive.shared::cluster.b64 _, <[1]>;",
     emu_mbarrier_arrive_remote, .modes = ONLY(BARRIER_REMOTE)},
    {T_MBARRIER_ARRIVE, GUARDED,
     "<if>mbarrier.arrive.release.cluster.shared::cluster.b64 _, <[1]>;",
     emu_mbarrier_release_remote, .modes = ONLY(BARRIER_REMOTE_RELEASE)},
    {T_MBARRIER_EXPECT, GUARDED, "<if>mbarrier.arrive.expect_tx.shared.b64 _, <[1]>, <2>;",
     emu_mbarrier_expect, .needs = NEEDS_TENSOR_COPIES},
    {T_MBARRIER_WAIT, 0, WAIT_LOOP("try_wait.parity.acquire.cluster"),
     emu_mbarrier_acquire, .modes = ONLY(1)},
    {T_MBARRIER_WAIT, 0, WAIT_LOOP("try_wait.parity"), emu_mbarrier_wait, .needs = NEEDS_SM_90},
    {T_MBARRIER_WAIT, 0, WAIT_LOOP("test_wait.parity"), .emulate = emu_mbarrier_wait},
    {T_PROXY_FENCE, 0, "fence.proxy.async.shared::cta;",
     emu_proxy_fence, .needs = NEEDS_TENSOR_COPIES},
    {T_PROXY_FENCE, 0, "", .emulate = emu_nothing},

    {T_CLUSTER_BARRIER, WARP,
     "barrier.cluster.arrive.release.aligned;\nbarrier.cluster.wait.acquire.aligned;",
     .emulate = emu_cluster_barrier},
    {T_MAP_SHARED, PURE, "mapa.shared::cluster.u32 <out>, <0>, <1>;", .emulate = emu_map_shared},
    {T_LOAD_CLUSTER, GUARDED, "<if>ld.shared::cluster.<vector> <out>, <[1]>;",
     .emulate = emu_load_cluster},
    {T_STORE_CLUSTER, GUARDED, "<if>st.shared::cluster.<vector> <[1]>, <2:*>;",
     .emulate = emu_store_cluster},
    {T_SEND_CLUSTER, GUARDED,
     "<if>st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.<vector> <[1]>, <3:*>, <[2]>;",
     .emulate = emu_send_cluster},

    /* Only a copy of 16 bytes may bypass the L1 cache. */
    {T_COPY_ASYNC, GUARDED, COPY_ASYNC("cg"), emu_copy_async, .immediate = 16},
    {T_COPY_ASYNC, GUARDED, COPY_ASYNC("ca"), .emulate = emu_copy_async},
    {T_COPY_ASYNC_ARRIVE, 0, "cp.async.mbarrier.arrive.noinc.shared.b64 <[0]>;",
     .emulate = emu_copy_async_arrive},
    {T_COPY_COMMIT, 0, "cp.async.commit_group;", .emulate = emu_copy_commit},
    {T_COPY_WAIT, 0, "cp.async.wait_group <immediate>;", .emulate = emu_copy_wait},
    {T_COPY_TENSOR, GUARDED, COPY_TENSOR("cluster", ".multicast::cluster") ", <immediate>;",
     emu_copy_tensor, ONLY(CACHE_NORMAL), .immediate = NOT_ZERO},
    {T_COPY_TENSOR, GUARDED,
     EVICT_FIRST COPY_TENSOR("cluster", ".multicast::cluster.L2::cache_hint")
     ", <immediate>, policy;",
     emu_copy_tensor, ONLY(CACHE_EVICT_FIRST), .immediate = NOT_ZERO},
    {T_COPY_TENSOR, GUARDED, COPY_TENSOR("cta", "") ";",
     emu_copy_tensor, ONLY(CACHE_NORMAL), .needs = NEEDS_TENSOR_COPIES},
    {T_COPY_TENSOR, GUARDED, EVICT_FIRST COPY_TENSOR("cta", ".L2::cache_hint") ", policy;",
     emu_copy_tensor, ONLY(CACHE_EVICT_FIRST), .needs = NEEDS_TENSOR_COPIES},
    {T_STORE_TENSOR, GUARDED,
     "<if>cp.async.bulk.tensor.<#3>d.global.shared::cta.tile.bulk_group [<2>, {<3:>}], <[1]>;",
     .emulate = emu_store_tensor},
    {T_STORE_COMMIT, 0, "cp.async.bulk.commit_group;", .emulate = emu_store_commit},
    {T_STORE_WAIT, 0, "cp.async.bulk.wait_group <immediate>;", emu_store_wait, .modes = ONLY(0)},
    {T_STORE_WAIT, 0, "cp.async.bulk.wait_group.read <immediate>;",
     emu_store_wait, .modes = ONLY(1)},
    {T_PREFETCH_TENSOR, GUARDED, "<if>cp.async.bulk.prefetch.tensor.<#2>d.L2.global.tile [<1>, {<2:>}];",
     emu_nothing, .needs = NEEDS_TENSOR_COPIES},
    {T_PREFETCH_TENSOR_MAP, GUARDED, "<if>prefetch.tensormap [<1>];",
     emu_nothing, .needs = NEEDS_TENSOR_COPIES},

    {T_WAIT_GLOBAL, 0,
     ".reg .b32 seen, masked;\n"
     ".reg .pred early;\n"
     "again:\n"
     "ld.acquire.gpu.global.b32 seen, <[0]>;\n"
     "and.b32 masked, seen, <1>;\n"
     "setp.ne.b32 early, masked, <2>;\n"
     "@early bra again;\n"
     "mov.b32 <out>, seen;",
     .emulate = emu_wait_global},
    {T_WAIT_FOR_PREDECESSOR, 0, "griddepcontrol.wait;",
     emu_wait_for_predecessor, .needs = NEEDS_DEPENDENT_LAUNCH},
    {T_RELEASE_DEPENDENTS, 0, "griddepcontrol.launch_dependents;",
     emu_nothing, .needs = NEEDS_DEPENDENT_LAUNCH},
    /* On the other targets a kernel starts only when its predecessor has ended. */
    {T_WAIT_FOR_PREDECESSOR, 0, "", .emulate = emu_wait_for_predecessor},
    {T_RELEASE_DEPENDENTS, 0, "", .emulate = emu_nothing},
    {T_TRAP, GUARDED, "<if>trap;", .emulate = emu_trap},

    {T_GLOBAL_TIME, 0, "mov.u64 <out>, %globaltimer;", .emulate = emu_time},
    {T_SM, 0, "mov.u32 <out>, %smid;", .emulate = emu_sm},
};
// clang-format on

static unsigned needs_met(const Kernel *kernel) {
    const Target *target = kernel->target;
    return (target->tensor_copies ? NEEDS_TENSOR_COPIES : 0U) |
           (target->float8 ? NEEDS_FLOAT8 : 0U) |
           (target->dependent_launch ? NEEDS_DEPENDENT_LAUNCH : 0U) |
           (target->compute_capability >= 90 ? NEEDS_SM_90 : 0U) |
           (kernel->dependent_launch || kernel_is_bundle(kernel) ? 0U : NEEDS_LAUNCH_IN_ORDER);
}

static bool admits(unsigned set, unsigned member) {
    return !set || (member < 32 && (set >> member & 1));
}

static bool admits_immediate(int wanted, int64_t immediate) {
    return !wanted || (wanted == NOT_ZERO ? immediate != 0 : immediate == wanted);
}

int hardware_tied(const HardwareOperation *row, const Instruction *instruction) {
    return row->traits & TIED ? instruction->result_count : 0;
}

const HardwareOperation *hardware_find(const Kernel *kernel, const Instruction *instruction) {
    for (const HardwareOperation *row = operations; row < operations + COUNT_OF(operations); row++)
        if (row->opcode == instruction->opcode && admits(row->modes, (unsigned)instruction->mode) &&
            admits(row->elements, instruction->element) &&
            admits(row->results, kernel->code.registers.items[instruction->result].type) &&
            admits_immediate(row->immediate, instruction->immediate) &&
            (!row->operands ||
             row->operands == instruction->operand_count - hardware_tied(row, instruction)) &&
            !(row->needs & ~needs_met(kernel)))
            return row;
    return NULL;
}
