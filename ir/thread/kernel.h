/* A lowered kernel: its thread code, and all that a launch must know. Figures that depend on the
 * call are index IR values of constants and symbols, which the runtime evaluates. */
#ifndef DFC_IR_THREAD_KERNEL_H
#define DFC_IR_THREAD_KERNEL_H

#include "ir/index/program.h"
#include "ir/thread/code.h"

typedef enum {
    PARAMETER_TENSOR,     /* i64: the address of tensors[ref] */
    PARAMETER_SYMBOL,     /* symbols[ref]: i64 for an integer or bool, f32 for any float type */
    PARAMETER_REGION,     /* i64: the address of regions[ref] */
    PARAMETER_TENSOR_MAP, /* maps[ref]: 128 bytes by value */
    PARAMETER_TRACE, /* i64: the address of the trace's slots, a multiple of TRACE_SLOT_BYTES */
    PARAMETER_TRACE_SLOTS,  /* i64: how many each writer has, from 1 to 2^31 - 2 */
    PARAMETER_PLAN,         /* i64: the address of the host plan, a multiple of 32 */
    PARAMETER_PLAN_RECORDS, /* i64: how many it has room for */
    PARAMETER_ROUND, /* i64: from 0, where the planning's rules run the grid more than once */
    PARAMETER_TABLE, /* of a bundle, which has no other parameter: `ref` bytes by value */
} ParameterKind;

typedef struct {
    ParameterKind kind;
    int ref;
} Parameter;

enum { MAX_MAP_RANK = 5, REGION_ALIGN = 256 };

/* A view of a tensor for TMA, innermost dimension first. Outside it, copies read 0. */
typedef struct {
    int tensor;
    int rank;
    const Value *extents[MAX_MAP_RANK];
    const Value *strides[MAX_MAP_RANK]; /* in elements; the first is 1 */
    int box[MAX_MAP_RANK];
    int swizzle_bytes;   /* 0, 32, 64 or 128 */
    int promotion_bytes; /* of L2 requests: 0, 64, 128 or 256 */
} TensorMap;

typedef enum {
    REGION_COUNTERS, /* zero before the first launch, and left zero by each; always regions[0] */
    REGION_SCRATCH,
    REGION_SNAPSHOT, /* each launch first copies all the bytes that `tensor` spans here */
} RegionKind;

/* A part of the workspace: `bytes + bytes_per_cta * CTAs` long, or as long as its tensor. */
typedef struct {
    RegionKind kind;
    const char *purpose;
    const Value *bytes, *bytes_per_cta;
    int tensor;
} Region;

/* A traced kernel has `trace_writers` in each CTA, and their slots lie end to end in that order.
 * A writer's first slot starts with four u32: the slices that it made, kept or not, its SM, its
 * slots, and the CTAs. Each later one is a slice, in the order of their ends: u64 start and u32
 * length in nanoseconds, u32 place in `trace_ranges`, i64 payload, and i32 bounds of a range of the
 * folded axis. */
enum { TRACE_SLOT_BYTES = 32 };
enum { TRACE_HAS_PAYLOAD = 1, TRACE_HAS_RANGE = 2, TRACE_OF_COMPILER = 4 };

typedef struct {
    const char *name, *lane;
    unsigned flags;
} TraceRange;

/* An index's range, in tiles. */
typedef struct {
    const Value *low, *high;
    int size;
    bool aligned; /* tiles start at multiples of their size */
} TiledRange;

/* What the runtime plans from. Only `folded` may load, or vary with the tasks. */
typedef struct {
    const struct PlanRules *rules;
    TiledRange tasks[MAX_INDICES]; /* by index */
    TiledRange folded;
    const Value *repeats; /* the chunks for each tile of `folded` */
} Planning;

/* A launch is refused if `value` is above MOST_COUNTED. */
typedef struct {
    Counted what;
    const Value *value;
} Count;

/* Two kernels of one call that run at once, and write different elements. */
typedef enum {
    PARTNER_NONE,
    /* Lets the second start as soon as all earlier work has ended, and keeps off its counters. */
    PARTNER_FIRST,
    /* Has dependent launch, and waits for the first only when it ends. Of the workspace it takes
     * only PARTNER_COUNTER_BYTES. */
    PARTNER_SECOND,
} Partner;

enum { PARTNER_COUNTER_BYTES = 128 };

typedef struct {
    int offset, count; /* in shared memory, side by side */
} MbarrierArray;

typedef struct {
    const SourceFile *file;
    const char *path; /* absolute */
} NamedSource;

typedef struct {
    const Program *program;
    const Target *target;
    Code code;
    LIST(Parameter) parameters;
    LIST(TensorMap) maps;
    LIST(Region) regions;
    LIST(Count) counts;
    LIST(MbarrierArray) mbarriers; /* that it initializes, but for those of a cluster's inboxes */

    int threads;
    int barriers;      /* its named barriers have numbers below this */
    int shared_bytes;  /* all dynamic */
    int resident_ctas; /* the registers must leave room for this many CTAs on an SM */
    /* The grid is the least of `cta_limit` (unless NULL), `ctas_per_sm` times the SMs (unless 0)
     * and 2^31 - 1. With clusters the first is rounded up to whole ones, and the second down to as
     * many as the device can run at once, but at least one. The code is right for any grid of whole
     * clusters; with none, nothing is launched. */
    const Value *cta_limit;
    int ctas_per_sm;
    int most_sms; /* the grid counts no more of the device's SMs than this, unless it is 0 */
    int cluster;  /* CTAs in a cluster; 0 or 1 for none */
    bool dependent_launch;
    Partner partner;
    const Planning *planning; /* NULL unless the host plans */
    /* Kernels for other workloads, numbered from 1, and which of them a launch should take in this
     * one's place, or 0. `choice` is made of sizes. */
    int alternative_count;
    const Value *choice;

    int trace_writers; /* 0 without tracing */
    LIST(TraceRange) trace_ranges;

    /* The files that its line information names; none without that. Only a bundle has several. */
    LIST(NamedSource) sources;
} Kernel;

static inline bool has_settled_tensors(const Program *program) {
    for (size_t i = 0; i < program->tensors.count; i++)
        if (program->tensors.items[i].settled)
            return true;
    return false;
}

static inline bool kernel_is_bundle(const Kernel *kernel) {
    return kernel->parameters.count && kernel->parameters.items->kind == PARAMETER_TABLE;
}

/* Whether it lets later kernels start, and reads its settled tensors, before it has waited for its
 * predecessor. */
static inline bool kernel_starts_early(const Kernel *kernel) {
    return kernel->dependent_launch &&
           (has_settled_tensors(kernel->program) || kernel_is_bundle(kernel));
}

/* Reports a broken invariant of code.h or kernel.h as an internal error. */
bool kernel_verify(const Kernel *kernel, Diagnostics *diagnostics);
void kernel_print(const Kernel *kernel, Text *out);
/* One line of that, with no line break and without the blocks inside. */
void instruction_print(const Code *code, const Instruction *instruction, Text *out);

#endif
