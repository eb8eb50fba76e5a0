/* The thread IR: what one thread of a kernel does, as structured SSA over four register types.
 * The GPU's code and the emulator's are both made from it.
 *
 * Addresses are integers: i64 for global memory, i32 offsets from T_SHARED_BASE for shared memory.
 * A register is visible after its definition, in its block and the blocks inside that; what must
 * leave a block or go round a loop goes through a variable. */
#ifndef DFC_IR_THREAD_CODE_H
#define DFC_IR_THREAD_CODE_H

#include "ir/index/type.h"
#include "ir/support/diagnostics.h"
#include "ir/thread/target.h"

/* A place in Code.registers. 0 is no register. */
typedef uint32_t Reg;

typedef enum { REG_BOOL, REG_I32, REG_I64, REG_F32 } RegType;

/* Each comment gives (operands) -> results. "if" is a bool operand: where it is false the thread
 * does nothing, and any result is 0. */
typedef enum {
    /* Pure: the same operands give the same result. */
    T_CONSTANT,    /* the bits in `immediate` */
    T_PARAMETER,   /* Kernel.parameters[immediate]; a tensor map or a table gives its address */
    T_LOAD_TABLE,  /* (i64 address within a PARAMETER_TABLE) -> the i32, f32 or i64 there */
    T_THREAD,      /* i32, within the CTA */
    T_CTA,         /* i32 */
    T_CTA_COUNT,   /* i32 */
    T_SHARED_BASE, /* i32, a multiple of 1024 */
    T_ADD,         /* integers wrap; floats round to nearest and are never fused */
    T_SUBTRACT,
    T_MULTIPLY,
    T_DIVIDE,    /* unsigned, by a divisor that is not 0; for f32, correctly rounded */
    T_REMAINDER, /* unsigned */
    T_MIN,       /* signed; f32 prefers a number to NaN */
    T_MAX,
    T_AND, /* bool or integer */
    T_OR,
    T_XOR,
    T_SHIFT_LEFT, /* the count has the same type, and is below its width */
    T_SHIFT_RIGHT,
    T_SHIFT_RIGHT_SIGNED,
    T_EQUAL, /* -> bool. With a NaN only T_NOT_EQUAL is true. */
    T_NOT_EQUAL,
    T_LESS, /* signed */
    T_LESS_EQUAL,
    T_LESS_UNSIGNED,
    T_SELECT,      /* (bool, a, b) */
    T_SIGN_EXTEND, /* i32 -> i64 */
    T_ZERO_EXTEND, /* bool or i32 -> a wider integer */
    T_TRUNCATE,    /* i64 -> i32 */
    T_BITCAST,     /* i32 <-> f32 */
    T_COUNT_ONES,  /* i32 */
    T_TO_FLOAT,    /* signed integer -> f32 */
    T_TO_INTEGER,  /* f32 -> i32 or i64: truncates and saturates, NaN gives 0 */
    T_FMA,
    T_NEGATE, /* f32, down to T_ROUND */
    T_ABS,
    T_SQRT,  /* correctly rounded */
    T_RSQRT, /* this and the next four are the special function unit's approximations, */
    T_EXP2,  /* which flush denormals, but for T_TANH */
    T_LOG2,
    T_TANH,
    T_RECIPROCAL,
    T_FLOOR,
    T_CEIL,
    T_ROUND,
    T_ROUGH_DIVIDE,  /* f32, within 2 ulp */
    T_FMA_SATURATED, /* clamped to 0 .. 1, and 0 for NaN */
    T_PERMUTE,       /* (i32 low, i32 high) -> i32: prmt with the selector in `immediate` */
    T_LOOK_UP_BYTES, /* (i32 low, i32 high, i32 selector) -> i32: the same, by a selector's low half
                      */
    /* (f32 low, f32 high) -> i32 with two of `element`, a 16- or 8-bit float, from bit 0 up */
    T_NARROW_PAIR,
    /* (i32) -> two f32 from two of `element` (f16 or an 8-bit float) at bit 0; other bits are
       ignored */
    T_WIDEN_PAIR,
    /* (a, b, addend), each an i32 with two of `element`, a 16-bit float. The result may or may not
     * have been rounded to f32 first. */
    T_FMA_PAIR,
    T_MASK_XOR, /* (i32 a, i32 b) -> (a & immediate) ^ b, in one instruction */

    /* Structure. */
    T_IF,       /* (bool): `body`, else `otherwise` if there is one */
    T_LOOP,     /* repeats `body`, and is never unrolled */
    T_BREAK_IF, /* (bool): leaves the innermost loop */
    T_VARIABLE, /* (initial value) -> a handle of that type, which only the next two take */
    T_READ,     /* (variable) -> its value */
    T_WRITE,    /* (variable, value) */
    /* (register) -> the same value, of which no optimizer above ptxas knows anything. It is never
     * reused or moved. */
    T_KEEP,

    /* Memory. `immediate` is 1, 2, 4, 8 or 16 bytes, aligned; data is i32 words, zero-extended. */
    T_LOAD_GLOBAL,  /* (if, address) -> words; `mode` is a LoadMode */
    T_STORE_GLOBAL, /* (if, address, words...); `mode` is a StoreMode */
    T_LOAD_SHARED,  /* (if, address) -> words */
    T_STORE_SHARED, /* (if, address, words...) */
    /* (if, address, value), relaxed and atomic. `element` is i32, i64 or f32. With
     * Target.vector_reductions there may be 2 or 4 f32 values, for neighbours that are aligned as a
     * whole. */
    T_REDUCE_ADD,
    T_REDUCE_SHARED, /* the same for one value in shared memory; it keeps subnormals */
    T_PREFETCH,      /* (if, global address): brings its line into L2; any address will do */
    /* (if, global address of a line of 128 bytes): its contents are undefined from now on, so the
       L2 cache need not write them back */
    T_DISCARD,
    /* (if, address, i32 operand, i32 expected for ATOMIC_COMPARE_SWAP) -> the old i32, at GPU
     * scope. `mode` is an AtomicMode; it acquires and releases if `immediate` is 1, else it is
     * relaxed. */
    T_ATOMIC,
    /* (if, address, i32 wanted, i32 expected) -> the old bits: a compare-and-swap of `immediate`
     * bytes, 1 or 2, which touches no others. It holds a lock of the whole cubin, so it is atomic
     * only against its like. */
    T_SWAP_NARROW,

    /* Warps: all 32 lanes take part. */
    T_SHUFFLE, /* (i32 or f32, i32 lane) -> that lane's value; `mode` is a ShuffleMode */
    T_BALLOT,  /* (bool) -> i32 */
    /* (shared address of a row) -> 1, 2 or 4 words: ldmatrix of 16-bit 8 x 8 matrices, transposed
     * if `mode` is 1 */
    T_LOAD_MATRIX,
    T_STORE_MATRIX, /* (shared address of a row, 1, 2 or 4 words): its inverse, stmatrix */
    /* (4 words of A, 2 of B, 4 accumulators) -> 4 accumulators: mma.sync m16n8k16 for a 16-bit
     * `element`, m16n8k32 for an 8-bit one. Accumulators are f32, or i32 for integers. */
    T_MMA,
    T_SYNC_WARP,

    /* Warpgroups: all of four warps take part, the first a multiple of four.
     *
     * A product is in flight from its T_GROUP_MMA until a T_GROUP_WAIT covers its group. Meanwhile
     * nothing may write the shared memory that it reads, its words of A must not be computed anew
     * (by a loop coming round, or a write to their variable), and its results may only go into
     * variables, ties and the accumulators of further products. They become ordinary values by
     * passing through a tie at or after that wait. kernel_verify checks the registers' part of this
     * on every path, whatever the conditions.
     *
     * (N/2 accumulators, bool accumulate, i64 descriptor of B, i64 descriptor of A or 4 words of A)
     * -> N/2 accumulators: wgmma.mma_async of 64 x N x 32 bytes of `element`. N is `immediate`, a
     * multiple of 8 up to 256 (for integers, of 16 above 32). `mode` is a set of GroupMode. Warp w
     * has rows 16 w on; its words of A, and each 4 accumulators, are laid out as for T_MMA. */
    T_GROUP_MMA,
    /* (registers of any types, or none) -> the same, tied: wgmma.fence. It comes before the first
     * product, and between any other write of accumulators or words of A and their product. */
    T_GROUP_FENCE,
    T_GROUP_COMMIT, /* makes a group of the products since the last one */
    /* (registers of any types, or none) -> the same, tied, once at most `immediate` groups are
     * pending. Tie a product's words of A here too. */
    T_GROUP_WAIT,
    /* setmaxnreg to `immediate`, a multiple of 8 from 24 to 256. `mode` 0 lowers; 1 raises, and
     * waits until other warps have given up enough of what the CTA started with: for each thread,
     * the lesser of its share of the SM and the largest `immediate`. */
    T_SET_REGISTERS,

    /* CTAs. */
    /* (nothing, or an i32 that is added to the number): named barrier number `mode`, for
     * `immediate` threads in whole warps */
    T_BARRIER,
    T_BARRIER_ARRIVE,      /* the same, but it only counts towards the barrier and does not wait */
    T_MBARRIER_INIT,       /* (if, address), for `immediate` arrivals */
    T_MBARRIER_INVALIDATE, /* (if, address): its memory may then be put to another use */
    T_MBARRIER_FENCE,      /* makes this thread's T_MBARRIER_INITs visible to tensor copies */
    T_MBARRIER_ARRIVE,     /* (if, address); `mode` is an ArrivalMode */
    T_MBARRIER_EXPECT,     /* (if, address, i32 bytes): arrives, and expects that many more bytes */
    /* (address, i32 parity): until the phase of that parity is complete. It acquires at cluster
     * scope if `mode` is 1. */
    T_MBARRIER_WAIT,
    /* Lets later warpgroup products and tensor stores read what stores and T_COPY_ASYNCs have put
     * in shared memory: this thread's stores, and all that it has waited for. It also keeps later
     * tensor copies from overwriting what this thread's loads have yet to read. */
    T_PROXY_FENCE,

    /* Clusters: Kernel.cluster CTAs in a row, whose ranks are T_CTA modulo that. A CTA's shared
     * memory may be touched only once it is known to have started, and it must not end before it
     * knows that the others are done with it. T_SHARED_BASE has the rank in its high bits. */
    T_CLUSTER_BARRIER, /* for all the cluster's warps that have not ended; releases, acquires */
    T_MAP_SHARED,      /* (shared address, i32 rank) -> the cluster address of that CTA's; pure */
    T_LOAD_CLUSTER,    /* as T_LOAD_SHARED, at a cluster address */
    T_STORE_CLUSTER,   /* as T_STORE_SHARED, at a cluster address */
    /* (if, cluster address, cluster address of an mbarrier in that CTA, words...): st.async of 4, 8
     * or 16 bytes, which the barrier counts. Any wait for its phase then sees them. */
    T_SEND_CLUSTER,

    /* Asynchronous copies. A wait leaves at most `immediate` of the thread's groups pending, and
     * that is below MAX_PENDING_GROUPS. */
    /* (if, shared address, global address, bool valid): cp.async of `immediate` (4, 8 or 16) bytes,
     * which writes zeros and reads nothing where not valid */
    T_COPY_ASYNC,
    /* (mbarrier address): one of its counted arrivals, once this thread's T_COPY_ASYNCs are done */
    T_COPY_ASYNC_ARRIVE,
    T_COPY_COMMIT, /* makes a group of this thread's T_COPY_ASYNCs since the last one */
    T_COPY_WAIT,
    /* (if, shared address, tensor map, mbarrier address, 1 to 5 i32 coordinates, innermost first);
     * `mode` is a CacheHint. Unless `immediate` is 0 it is a set of ranks, each of which gets the
     * box, and its bytes counted, at the same offsets of its own shared memory; that needs
     * Target.multicast. */
    T_COPY_TENSOR,
    /* (if, shared address, tensor map, 1 to 5 i32 coordinates, none negative): writes the part of
     * the box that is inside the tensor. The hardware writes whole 16 bytes, so an innermost edge
     * that the box crosses must lie at a multiple of that. */
    T_STORE_TENSOR,
    T_STORE_COMMIT, /* makes a group of this thread's T_STORE_TENSORs since the last one */
    /* If `mode` is 1, only until their shared memory is read. That much must precede the CTA's end.
     */
    T_STORE_WAIT,
    T_PREFETCH_TENSOR_MAP, /* (if, tensor map) */
    T_PREFETCH_TENSOR,     /* (if, tensor map, 1 to 5 i32 coordinates): brings the box into L2 */

    /* Grids. */
    /* (global address, i32 mask, i32 wanted) -> the i32 there, once its masked bits equal `wanted`;
     * acquires at GPU scope */
    T_WAIT_GLOBAL,
    T_WAIT_FOR_PREDECESSOR, /* griddepcontrol.wait */
    T_RELEASE_DEPENDENTS,   /* griddepcontrol.launch_dependents */
    T_TRAP, /* (if): makes the launch fail; `mode` is a Counted, or TRAP_DAMAGED_PLAN */

    /* Measurement. Each stays where it is among the instructions that are not pure. */
    T_GLOBAL_TIME, /* i64: nanoseconds on a clock that all SMs share */
    T_SM,          /* i32: the SM that the thread is on now */
    T_OPCODE_COUNT
} Opcode;

typedef enum {
    LOAD_PLAIN,
    LOAD_READ_ONLY,     /* nothing writes the memory while the kernel runs */
    LOAD_FROM_L2,       /* another CTA wrote it */
    LOAD_STREAMING,     /* read-only, and not worth a place in L1 */
    LOAD_RELAXED,       /* 8 bytes, atomic at GPU scope: another CTA may be writing them */
    LOAD_RELAXED_WORDS, /* the same, of 4 to 16 bytes, but each word is atomic by itself */
} LoadMode;

typedef enum {
    STORE_PLAIN,
    STORE_KEPT,          /* another CTA will soon read it, so it should stay in the L2 cache */
    STORE_RELAXED,       /* 8 bytes, atomic at GPU scope */
    STORE_RELAXED_WORDS, /* 4 to 16 bytes, of which each word is; kept in the L2 cache */
} StoreMode;

typedef enum {
    ATOMIC_ADD,
    ATOMIC_INCREMENT, /* old >= operand ? 0 : old + 1 */
    ATOMIC_COMPARE_SWAP,
} AtomicMode;

typedef enum { SHUFFLE_INDEX, SHUFFLE_XOR, SHUFFLE_UP } ShuffleMode;
typedef enum { CACHE_NORMAL, CACHE_EVICT_FIRST } CacheHint;

typedef enum {
    BARRIER_LOCAL,
    /* At a cluster address. It is cheap, and says that the thread has finished reading; it does not
     * make its writes visible to the other CTA. */
    BARRIER_REMOTE,
    BARRIER_REMOTE_RELEASE, /* that too, to a T_MBARRIER_WAIT that acquires at cluster scope */
} ArrivalMode;

/* A transposed operand is MN-major, and must be of 16 bits and in shared memory.
 *
 * A descriptor is (address & 0x3ffff) >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | code << 62.
 * The codes 1, 2 and 3 swizzle rows of W = 128, 64 and 32 bytes as a tensor copy does; 0 does not,
 * and has W = 16. Before the swizzle, which flips bits of the whole address, the offsets are:
 *   K-major, byte b of row r:   r / 8 * stride + r % 8 * W + (code ? b : b / 16 * leading + b % 16)
 *   MN-major, byte b at depth k: k % 8 * W + b % W + (code ? b / W * leading + k / 8 * stride
 *                                                          : b / W * stride + k / 8 * leading) */
typedef enum { GROUP_TRANSPOSE_A = 1, GROUP_TRANSPOSE_B = 2 } GroupMode;

enum { MAX_PENDING_GROUPS = 32 };

/* What a kernel numbers in 32 bits. The limit leaves room for a last ticket to each CTA. */
typedef enum { COUNTED_CHUNKS, COUNTED_TICKETS, COUNTED_PIECES } Counted;
enum { MOST_COUNTED = 2000000000 };
enum { TRAP_DAMAGED_PLAN = COUNTED_PIECES + 1 };

static inline const char *counted_limit(Counted what) {
    return what == COUNTED_CHUNKS    ? "a fold has at most 2,000,000,000 chunks"
           : what == COUNTED_TICKETS ? "a launch has at most 2,000,000,000 task tiles"
                                     : "a stage graph has at most 2,000,000,000 pieces";
}

typedef struct Block Block;

typedef struct {
    Opcode opcode;
    Type element;
    int mode;
    int64_t immediate;
    int operand_count;
    const Reg *operands;
    int result_count;
    Reg result; /* the first; the others follow it */
    Block *body, *otherwise;
    Location location;
} Instruction;

struct Block {
    Block *parent;
    LIST(Instruction *) instructions;
};

typedef struct {
    RegType type;
    const Instruction *definition;
    const Block *block;
} Register;

typedef struct {
    LIST(Register) registers;
    Block *entry;
    size_t length; /* in instructions; it is set when the dead ones are removed */
} Code;

/* The optimisers of LLVM and ptxas take time in the square of the length, and minutes past this. */
enum { LONG_CODE = 30000 };

static inline bool code_is_long(const Code *code) {
    return code->length > LONG_CODE;
}

#endif
