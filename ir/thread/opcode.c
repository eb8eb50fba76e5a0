/* The table of opcodes. */
#include "ir/thread/opcode.h"

#define PURE(name, operands, results, generic)                                                     \
    { name, EFFECT_NONE, operands, results, generic, false, false, false }
#define COMMUTES(name, results, generic)                                                           \
    { name, EFFECT_NONE, "tt", results, generic, .commutative = true }
#define OBSERVES(name, operands, results, generic)                                                 \
    { name, EFFECT_OBSERVES, operands, results, generic, false, false, false }
#define LOADS(name, address)                                                                       \
    { name, EFFECT_OBSERVES, "b" address, "w+", "", .predicated = true }
#define ACTS(name, operands, results, generic)                                                     \
    { name, EFFECT_ACTS, operands, results, generic, false, false, false }
#define ACTS_IF(name, operands, results, generic)                                                  \
    { name, EFFECT_ACTS, "b" operands, results, generic, .predicated = true }
#define TIES(name, effect, registers)                                                              \
    { name, effect, registers, registers, "", .tied = true }

static const OpcodeInfo opcodes[T_OPCODE_COUNT] = {
    [T_CONSTANT] = PURE("constant", "", "?", ""),
    [T_PARAMETER] = PURE("parameter", "", "?", ""),
    [T_LOAD_TABLE] = PURE("load_table", "l", "t", "wlf"),
    [T_THREAD] = PURE("thread", "", "w", ""),
    [T_CTA] = PURE("cta", "", "w", ""),
    [T_CTA_COUNT] = PURE("cta_count", "", "w", ""),
    [T_SHARED_BASE] = PURE("shared_base", "", "w", ""),
    [T_ADD] = COMMUTES("add", "t", "wlf"),
    [T_SUBTRACT] = PURE("subtract", "tt", "t", "wlf"),
    [T_MULTIPLY] = COMMUTES("multiply", "t", "wlf"),
    [T_DIVIDE] = PURE("divide", "tt", "t", "wlf"),
    [T_REMAINDER] = PURE("remainder", "tt", "t", "wl"),
    [T_MIN] = COMMUTES("min", "t", "wlf"),
    [T_MAX] = COMMUTES("max", "t", "wlf"),
    [T_AND] = COMMUTES("and", "t", "bwl"),
    [T_OR] = COMMUTES("or", "t", "bwl"),
    [T_XOR] = COMMUTES("xor", "t", "bwl"),
    [T_SHIFT_LEFT] = PURE("shift_left", "tt", "t", "wl"),
    [T_SHIFT_RIGHT] = PURE("shift_right", "tt", "t", "wl"),
    [T_SHIFT_RIGHT_SIGNED] = PURE("shift_right_signed", "tt", "t", "wl"),
    [T_EQUAL] = COMMUTES("equal", "b", "bwlf"),
    [T_NOT_EQUAL] = COMMUTES("not_equal", "b", "bwlf"),
    [T_LESS] = PURE("less", "tt", "b", "wlf"),
    [T_LESS_EQUAL] = PURE("less_equal", "tt", "b", "wlf"),
    [T_LESS_UNSIGNED] = PURE("less_unsigned", "tt", "b", "wl"),
    [T_SELECT] = PURE("select", "btt", "t", "bwlf"),
    [T_SIGN_EXTEND] = PURE("sign_extend", "w", "l", ""),
    [T_ZERO_EXTEND] = PURE("zero_extend", "t", "n", "bw"),
    [T_TRUNCATE] = PURE("truncate", "l", "w", ""),
    [T_BITCAST] = PURE("bitcast", "t", "?", "wf"),
    [T_COUNT_ONES] = PURE("count_ones", "w", "w", ""),
    [T_TO_FLOAT] = PURE("to_float", "t", "f", "wl"),
    [T_TO_INTEGER] = PURE("to_integer", "f", "n", ""),
    [T_FMA] = PURE("fma", "fff", "f", ""),
    [T_NEGATE] = PURE("negate", "f", "f", ""),
    [T_ABS] = PURE("abs", "f", "f", ""),
    [T_SQRT] = PURE("sqrt", "f", "f", ""),
    [T_RSQRT] = PURE("rsqrt", "f", "f", ""),
    [T_EXP2] = PURE("exp2", "f", "f", ""),
    [T_LOG2] = PURE("log2", "f", "f", ""),
    [T_TANH] = PURE("tanh", "f", "f", ""),
    [T_RECIPROCAL] = PURE("reciprocal", "f", "f", ""),
    [T_FLOOR] = PURE("floor", "f", "f", ""),
    [T_CEIL] = PURE("ceil", "f", "f", ""),
    [T_ROUND] = PURE("round", "f", "f", ""),
    [T_ROUGH_DIVIDE] = PURE("rough_divide", "ff", "f", ""),
    [T_FMA_SATURATED] = PURE("fma_saturated", "fff", "f", ""),
    [T_PERMUTE] = PURE("permute", "ww", "w", ""),
    [T_LOOK_UP_BYTES] = PURE("look_up_bytes", "www", "w", ""),
    [T_NARROW_PAIR] = PURE("narrow_pair", "ff", "w", ""),
    [T_WIDEN_PAIR] = PURE("widen_pair", "w", "ff", ""),
    [T_FMA_PAIR] = PURE("fma_pair", "www", "w", ""),
    [T_MASK_XOR] = PURE("mask_xor", "ww", "w", ""),

    [T_IF] = OBSERVES("if", "b", "", ""),
    [T_LOOP] = ACTS("loop", "", "", ""),
    [T_BREAK_IF] = ACTS_IF("break_if", "", "", ""),
    [T_VARIABLE] = OBSERVES("variable", "t", "t", "bwlf"),
    [T_READ] = OBSERVES("read", "v", "t", "bwlf"),
    [T_WRITE] = ACTS("write", "vt", "", "bwlf"),
    [T_KEEP] = TIES("keep", EFFECT_OBSERVES, "?"),

    [T_LOAD_GLOBAL] = LOADS("load_global", "l"),
    [T_STORE_GLOBAL] = ACTS_IF("store_global", "lw+", "", ""),
    [T_LOAD_SHARED] = LOADS("load_shared", "w"),
    [T_STORE_SHARED] = ACTS_IF("store_shared", "ww+", "", ""),
    [T_REDUCE_ADD] = ACTS_IF("reduce_add", "lt+", "", "wlf"),
    [T_REDUCE_SHARED] = ACTS_IF("reduce_shared", "wt", "", "wlf"),
    [T_PREFETCH] = ACTS_IF("prefetch", "l", "", ""),
    [T_DISCARD] = ACTS_IF("discard", "l", "", ""),
    [T_ATOMIC] = ACTS_IF("atomic", "lw+", "w", ""),
    [T_SWAP_NARROW] = ACTS_IF("swap_narrow", "lww", "w", ""),

    [T_SHUFFLE] = OBSERVES("shuffle", "tw", "t", "wf"),
    [T_BALLOT] = OBSERVES("ballot", "b", "w", ""),
    [T_LOAD_MATRIX] = OBSERVES("load_matrix", "w", "w+", ""),
    [T_STORE_MATRIX] = ACTS("store_matrix", "ww+", "", ""),
    [T_MMA] = OBSERVES("mma", "wwwwwwtttt", "tttt", "wf"),
    [T_SYNC_WARP] = ACTS("sync_warp", "", "", ""),

    [T_GROUP_MMA] = OBSERVES("group_mma", "t?+", "t+", "wf"),
    [T_GROUP_FENCE] = TIES("group_fence", EFFECT_ACTS, "?*"),
    [T_GROUP_COMMIT] = ACTS("group_commit", "", "", ""),
    [T_GROUP_WAIT] = TIES("group_wait", EFFECT_ACTS, "?*"),
    [T_SET_REGISTERS] = ACTS("set_registers", "", "", ""),

    [T_BARRIER] = ACTS("barrier", "w*", "", ""),
    [T_BARRIER_ARRIVE] = ACTS("barrier_arrive", "w*", "", ""),
    [T_MBARRIER_INIT] = ACTS_IF("mbarrier_init", "w", "", ""),
    [T_MBARRIER_INVALIDATE] = ACTS_IF("mbarrier_invalidate", "w", "", ""),
    [T_MBARRIER_FENCE] = ACTS("mbarrier_fence", "", "", ""),
    [T_MBARRIER_ARRIVE] = ACTS_IF("mbarrier_arrive", "w", "", ""),
    [T_MBARRIER_EXPECT] = ACTS_IF("mbarrier_expect", "ww", "", ""),
    [T_MBARRIER_WAIT] = ACTS("mbarrier_wait", "ww", "", ""),
    [T_PROXY_FENCE] = ACTS("proxy_fence", "", "", ""),

    [T_CLUSTER_BARRIER] = ACTS("cluster_barrier", "", "", ""),
    [T_MAP_SHARED] = PURE("map_shared", "ww", "w", ""),
    [T_LOAD_CLUSTER] = LOADS("load_cluster", "w"),
    [T_STORE_CLUSTER] = ACTS_IF("store_cluster", "ww+", "", ""),
    [T_SEND_CLUSTER] = ACTS_IF("send_cluster", "www+", "", ""),

    [T_COPY_ASYNC] = ACTS_IF("copy_async", "wlb", "", ""),
    [T_COPY_ASYNC_ARRIVE] = ACTS("copy_async_arrive", "w", "", ""),
    [T_COPY_COMMIT] = ACTS("copy_commit", "", "", ""),
    [T_COPY_WAIT] = ACTS("copy_wait", "", "", ""),
    [T_COPY_TENSOR] = ACTS_IF("copy_tensor", "wlww+", "", ""),
    [T_STORE_TENSOR] = ACTS_IF("store_tensor", "wlw+", "", ""),
    [T_STORE_COMMIT] = ACTS("store_commit", "", "", ""),
    [T_STORE_WAIT] = ACTS("store_wait", "", "", ""),
    [T_PREFETCH_TENSOR_MAP] = ACTS_IF("prefetch_tensor_map", "l", "", ""),

    [T_PREFETCH_TENSOR] = ACTS_IF("prefetch_tensor", "lw+", "", ""),

    [T_WAIT_GLOBAL] = ACTS("wait_global", "lww", "w", ""),
    [T_WAIT_FOR_PREDECESSOR] = ACTS("wait_for_predecessor", "", "", ""),
    [T_RELEASE_DEPENDENTS] = ACTS("release_dependents", "", "", ""),
    [T_TRAP] = ACTS_IF("trap", "", "", ""),

    [T_GLOBAL_TIME] = OBSERVES("global_time", "", "l", ""),
    [T_SM] = OBSERVES("sm", "", "w", ""),
};

const OpcodeInfo *opcode_info(Opcode opcode) {
    return &opcodes[opcode];
}
