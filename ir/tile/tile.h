/* The Tile IR: every action of a kernel, as structured SSA over tiles.
 *
 * A tile has an element for each point of its indices, within the tile of each index that is in
 * hand. `items`, `for`, `at`, `rows` and `merge` choose those. A value is visible after its
 * definition, in its block and the blocks inside that. What must leave a block or go round a loop
 * is written to a buffer, which may lie in registers.
 *
 * Arithmetic on indices stays an expression of the index IR, which can be evaluated at any point: a
 * copy evaluates its subscripts at the corner of each box. */
#ifndef DFC_IR_TILE_TILE_H
#define DFC_IR_TILE_TILE_H

#include "ir/index/rewrite.h"
#include "ir/schedule/kernel.h"

#include <setjmp.h>

/* Each comment gives (operands), of which those with a ? may be NULL, and {regions}. */
typedef enum {
    /* Values. */
    TILE_CONST, /* `expression`, which has no index */
    TILE_INDEX, /* `expression` at each point */
    TILE_MASK,  /* (buffer?): a test against the ranges of the `masked` indices */
    TILE_COUNT, /* the number of tiles along `axes` */
    TILE_MAP,   /* (operands...): elementwise; an operand repeats along indices that it lacks */
    /* (A, B, addend?, scratch?): the sum over `axes` of A * B. By ATOM_FFMA each thread sums only
     * its own terms, and a TILE_REDUCE combines the threads. An `asynchronous` one starts at its
     * commit, and has its value after a wait. The scratch is for Fit.in_first_group. */
    TILE_CONTRACT,
    /* (terms, start): combines each thread's own terms along `axes` with its `start`.
     * (partial, scratch): with `across`, combines the threads instead; with `clustered`, those of
     * all the cluster's CTAs. */
    TILE_REDUCE,
    /* (term?, decay?, reset?, carry, scratch): along `axes`, from the buffer `carry`, which it
     * brings up to the tile's end. A `chained` one first brings that past the earlier links. */
    TILE_SCAN,
    /* These two take one of `axes` from their operands, and give a row along the other.
     * (keys, earlier?, scratch): the greatest of the keys and of an earlier such row, falling. */
    TILE_SORT,
    TILE_HISTOGRAM, /* (bins, weights, scratch): for each bin, the sum of its weights */
    /* (source, otherwise?, positions...): the source at a position along each of `axes`, where its
     * tile has that; or as a permutation says. The source may be a buffer. */
    TILE_GATHER,
    TILE_CONVERT,  /* (tile): the same, in this operation's layout; by shuffles, once promoted */
    TILE_ARGUMENT, /* what the operation that owns the region passes in */

    /* Memory. A subscript with an operand is a tile; any other is an expression. */
    TILE_LOAD,  /* (buffer?, subscripts?...): from a tensor, by way of the buffer if there is one */
    TILE_STORE, /* (buffer?, value, guard?, subscripts?...) */
    TILE_ALLOC, /* (initial?): a buffer */
    TILE_VIEW,  /* (buffer, or a convert that `stays`): its shared memory, under another layout */
    TILE_READ,  /* (buffer, bank?) */
    TILE_WRITE, /* (buffer, value?, bank?): without a value, zeros: all bins, or beyond the `masked`
                   ranges */
    /* (buffer, number?, wanted?, subscripts?...): between it and the tensor that it mirrors, for
     * the tile in hand or that of this number along `axes`. An asynchronous atom starts at the
     * commit. Any other gives vectors, for a write to the buffer. A subscript is the mirror's, in
     * the layout of its vectors. */
    TILE_COPY,
    /* (copies or contractions...): starts them. Without any, it closes a group of cp.async. */
    TILE_COMMIT,

    /* Order. */
    TILE_SIGNAL, /* (condition?) */
    TILE_WAIT,   /* (contractions...) */
    TILE_MARK,   /* (payload?): begins or ends a range of the trace */

    /* Control. */
    /* (first?, end?, step?) {body, interior?, drain?, edge?}: for each tile along `axes`, whose
     * number is its value. A run of tiles starts with `body`, goes on with `interior` for those
     * within every range, and is followed by `drain`, with its last tile in hand. With a drain, any
     * other tile is a run by itself, unless it can end a run of interior tiles by `edge`. Without
     * axes there is one round. */
    TILE_FOR,
    /* (number?) {body}: with that tile along `axes` in hand. A halo axis has no numbered tiles:
     * its tile starts at what `expression` is at the first point of the tiles in hand. */
    TILE_AT,
    TILE_IF, /* (condition) {body, else?} */
    /* (scratch, captured...) {body}: teams of threads go through the short rows of the tile, along
     * `axes`. If the body yields partial results, its value is that of each row. */
    TILE_ROWS,
    TILE_ROLE,  /* {body}: for the warps of one role */
    TILE_ITEMS, /* {items and merges}: runs the tile scheduler, which calls those */
    TILE_ITEM,  /* {body}: one task tile of a nest, or some chunks of it */
    TILE_SEND,  /* (states...): hands a part of a split tile to the tile scheduler */
    /* {combine, finish}: merges the parts of a split tile, a slice at a time. */
    TILE_MERGE,
    /* (scratch, variables...) {combine}: publishes the variables, which hold this link's part, and
     * gives them the merge of all earlier links' parts; in the first link, anything. */
    TILE_CHAIN,
    TILE_YIELD, /* (values...): the results of a region */
    TILE_OPCODE_COUNT
} TileOpcode;

/* The places of operands. */
enum { CONTRACT_ADDEND = 2, CONTRACT_SCRATCH };
enum { REDUCE_TERMS, REDUCE_START, REDUCE_SCRATCH = REDUCE_START };
enum { SCAN_TERM, SCAN_DECAY, SCAN_RESET, SCAN_CARRY, SCAN_SCRATCH };
enum { SORT_KEYS, SORT_EARLIER, SORT_SCRATCH };
enum { HISTOGRAM_BINS, HISTOGRAM_WEIGHTS, HISTOGRAM_SCRATCH };
enum { GATHER_SOURCE, GATHER_OTHERWISE, GATHER_POSITIONS };
enum { LOAD_BUFFER, LOAD_SUBSCRIPTS };
enum { STORE_BUFFER, STORE_VALUE, STORE_GUARD, STORE_SUBSCRIPTS };
enum { WRITE_BUFFER, WRITE_VALUE, WRITE_BANK };
enum { COPY_BUFFER, COPY_NUMBER, COPY_WANTED, COPY_SUBSCRIPTS };
enum { FOR_FIRST, FOR_END, FOR_STEP };
enum { ROWS_SCRATCH, ROWS_CAPTURED };
enum { CHAIN_SCRATCH, CHAIN_VARIABLES };
/* And of regions. */
enum { FOR_BODY, FOR_INTERIOR, FOR_DRAIN, FOR_EDGE };
enum { MERGE_COMBINE, MERGE_FINISH };

typedef enum {
    MASK_OWN,   /* whether each point is within its own task's ranges */
    MASK_UNION, /* within those of any task of the tile that the mask has no index for */
    /* These are one bool. */
    MASK_COVERED,  /* the whole tile is within the union */
    MASK_STORABLE, /* TMA can copy the whole buffer out, and stay within every task's ranges */
    MASK_LEADER,   /* this is the first of the threads that differ only in the bits of `threads` */
    MASK_INTERIOR, /* it has no `masked`, as in a peeled loop's interior */
    MASK_OWN_HALF, /* this warpgroup's half of the tile starts within the range */
    MASK_BOTH_HALVES, /* the second half does */
} MaskKind;

typedef enum {
    /* In an item: the chunks of the split fold that it takes, and whether those are all. A link is
     * "whole" if it is the last, and so ends with the state of all. */
    ARGUMENT_FIRST,
    ARGUMENT_END,
    ARGUMENT_WHOLE,
    /* In a merge or a chain: state n of the two sides. When finishing, the left is the result. */
    ARGUMENT_LEFT,
    ARGUMENT_RIGHT,
    ARGUMENT_FINAL,   /* whether no further merge takes that result */
    ARGUMENT_SHARER,  /* this CTA's number among those that share the stores */
    ARGUMENT_SHARERS, /* and how many they are */
    /* In rows. */
    ARGUMENT_PARTIAL,
    ARGUMENT_CAPTURED, /* operand n, for the row in hand */
    ARGUMENT_KIND_COUNT
} ArgumentKind;

typedef enum {
    BUFFER_REGISTERS,
    BUFFER_MIRROR,    /* shared memory, for the whole kernel */
    BUFFER_OPERAND,   /* shared memory that a contraction reads, up to its last use */
    BUFFER_SCRATCH,   /* shared memory in which threads exchange elements, likewise */
    BUFFER_WORKSPACE, /* global memory: two banks for each CTA, over the whole of each axis */
    BUFFER_BINS, /* shared memory that gathers a CTA's additions to a tensor, until it is copied */
} BufferKind;

typedef enum {
    /* Rings. */
    EVENT_FULL,          /* wait: for the next stage, which is then in hand */
    EVENT_FREE,          /* signal: frees the stage in hand, and moves on */
    EVENT_PASSED,        /* signal: only moves on */
    EVENT_PREVIOUS_FREE, /* signal: frees the stage before */
    /* Waits until at most `pending` groups of these are unfinished. */
    EVENT_PRODUCTS,
    EVENT_COPIES_IN,
    EVENT_COPIES_OUT,
    EVENT_THREADS,   /* wait: a barrier of role 0 */
    EVENT_WARP,      /* wait: a barrier of each warp */
    EVENT_PROXY,     /* wait: orders this thread's use of shared memory with TMA and wgmma */
    EVENT_PING_PONG, /* ping-pong: wait for the tensor cores, or signal the other half */
    /* Under a condition, the second warpgroup waits, or the first signals. The two meet there. */
    EVENT_STAGGER,
    /* wait: for the kernel before this one. The emitter adds any others that are needed. */
    EVENT_PREDECESSOR,
} Event;

typedef struct {
    Type type;
    IndexSet indices;
    Layout layout;
} TileType;

/* A load or a store. */
typedef struct {
    int tensor;
    const Value *subscripts[MAX_RANK]; /* NULL where an operand gives it */
    const SharedLayout *view;          /* of the buffer, if that is another load's */
    const Value *position;             /* as in AccessSchedule */
    Atom atom;
    int tested_bytes; /* as in AccessSchedule */
    int table;        /* the entries of a small table in which it looks data up; or 0 */
    int neighbours;   /* accesses with the same number, unless 0, lie within each other's vectors */
    bool joined;      /* it shares its instructions with the operation before */
    bool ahead;       /* as in AccessSchedule */
    Digit repeat;     /* the same */
    bool pinned;      /* ptxas must not move it past a wait */
    bool prefetch;    /* it only brings its lines into L2 */
    bool adds;        /* atomically */
    bool in_place;    /* all threads must have read the tensor first */
} TileAccess;

typedef struct {
    BufferKind kind;
    int nest;        /* of one that is declared outside the items */
    IndexSet packed; /* in registers: narrow neighbours along this index share a word */
    Digit repeat; /* or else: `weight` neighbours along `index` are equal, and share a register */
    const Mirror *mirror;
    const SharedLayout *layout; /* NULL for scratch that an operation lays out for itself */
    int bytes;
    int offset;       /* from the start of shared memory, or of a stage of its ring */
    const char *name; /* in the workspace */
    int tensor;       /* of bins */
    bool per_thread;  /* each thread has bins of its own */
} TileBuffer;

typedef struct {
    int sizes[MAX_INDICES];
    LIST(TileType) states;
    int batch, most_parts; /* these four as in SlicingSchedule */
    int group_bits;
    bool shares_stores;
} TileMerge;

/* In a permutation, each point of `to` takes this point of `from`; -1 gives zero. */
typedef struct {
    int from, to, count;
    const int *sources;
} TilePermutation;

typedef struct TileBlock TileBlock;
typedef struct TileOp TileOp;
typedef LIST(TileOp *) TileOpList;

struct TileOp {
    TileOpcode opcode;
    int id;
    TileBlock *block;
    TileOpList operands;
    LIST(TileBlock *) regions;
    int role; /* that carries it out, until the roles have regions of their own */

    /* The result; for a store, what is stored. Without `has_layout` it takes its user's. */
    Type type;
    IndexSet indices;
    bool has_layout;
    Layout layout;

    IndexSet axes;   /* that it binds or runs along */
    IndexSet masked; /* points beyond the ranges of these do not count */

    union {
        const Value *expression;
        struct {
            MaskKind kind;
            unsigned threads;
        } mask;
        struct {
            Op op;
            int ref;
            bool rough;
            bool fused;  /* a * b + c */
            bool pinned; /* no optimizer may put it off until its use */
        } map;
        struct {
            Atom atom;
            const Fit *fit;
            ProductPart part;
            bool asynchronous;
            const void *origins[2]; /* of the factors that it reads from buffers */
            /* Of the factors that can be computed at any point, for the check that `masked` asks of
             * the tensor cores. */
            const Value *expressions[2];
        } contract;
        struct {
            Op op; /* OP_SUM to OP_REDUCE_MIN */
            Layout input;
            bool across, clustered;
            unsigned threads;
            bool inclusive; /* a scan gives the state after each step, not before it */
            bool chained;
        } reduce; /* also scans, sorts, histograms and rows */
        struct {
            Layout input;
            const TilePermutation *permutation;
        } gather;
        struct {
            const Staging *staging; /* or NULL for any way, and none if the layouts are equal */
            bool stays;             /* contractions read it from shared memory */
        } convert;
        struct {
            ArgumentKind kind;
            int number;
        } argument;
        TileAccess access;
        TileBuffer buffer;
        struct {
            const SharedLayout *layout;
            int offset;
            const Value *position; /* as in AccessSchedule */
        } view;
        struct {
            Atom atom;
            Digit order[2]; /* in which ldmatrix should deliver its matrices */
            int round;      /* the slab that a copy out takes next */
            bool vectors;   /* the value is a copy's, on its way through registers */
        } move;             /* reads, writes and copies */
        struct {
            /* For a ring without barriers: the copies go this far past the stage in hand. With
             * barriers it waits for a free stage, and the copies arrive at its full barrier. */
            int ahead;
            int window;     /* as in Pipelining */
            int prefetched; /* unless 0, so many sub-buffers are only brought into L2 */
            /* In a loop that comes before the ring's first lap: it starts TMA copies for the stage
             * of each round, and leaves the rest to that round, in which they are not `wanted`. */
            bool early;
        } commit;
        struct {
            Event event;
            int ring, pending;
        } sync;
        struct {
            int range;
            bool ends;
            bool at_merge;        /* it begins when the merge in hand did */
            const Value *payload; /* at the tile's first point, unless an operand gives it */
        } mark;
        Pipelining loop;
        struct {
            int nest;
            bool prefetch; /* it only warms the cache, with chunk `first` */
        } item;
        const TileMerge *merge;
    };

    Location location;
    const void *origin;  /* the load or statement that the artifact reports it under; or NULL */
    TileOp *original;    /* of which it is a copy in another layout */
    TileOp *replacement; /* that a rewrite has put in its place */
};

struct TileBlock {
    TileOp *owner; /* NULL for the kernel's body */
    TileOpList ops;
};

/* A ring, and what the passes find out about it. */
typedef struct {
    bool has_barriers; /* else barriers of the whole role keep its stages apart */
    bool has_vectors;  /* each copying thread arrives at its full barrier */
    bool multicast;    /* both CTAs of a pair must free a stage */
    int stage_bytes, offset, barriers;
} TileRing;

/* The offsets in shared memory, after the rings at 0. */
typedef struct {
    int operands, copies_out, scratch, mailbox, barriers;
    int edge_barriers, edges; /* 0 unless the edges lie in shared memory */
    /* Where clustered reductions receive the other CTAs' results; 0 without any. */
    int inbox_barriers, inboxes, inbox_bytes;
    int bytes;
} SharedMap;

enum { INBOXES = 2 };

typedef struct {
    Arena *arena;
    KernelFrame frame;
    LIST(NestTiles) nests;
    bool traced;
    bool laid_out; /* every value has a layout, which is the one that its users take it in */
    LIST(TraceRange) ranges; /* of its marks */
    /* By ring. With several roles and tickets there is one more, which carries those. */
    TileRing rings[MOST_RINGS + 1];
    SharedMap shared;
    TileBlock *body;
    int op_count;
    /* If set, making an operation jumps there rather than go past MOST_TILE_OPS. */
    jmp_buf *on_full;
    Location latest; /* of that operation */
} TileKernel;

enum { MOST_TILE_OPS = 250000 };
/* Registers that each thread shows the other warps in one round, which bounds their scratch. */
enum { EXCHANGED_AT_ONCE = 8 };

typedef struct {
    const char *name;
    const char *regions[4]; /* their labels; the first has none */
    int operands;           /* that it always has */
    bool variadic;
    bool has_result;
    bool pure; /* without users it may go */
} TileOpInfo;

const TileOpInfo *tile_op_info(TileOpcode opcode);

bool tile_is_pure(const TileOp *op);

/* The nest that a block belongs to, and the sizes of the tiles in hand there. */
const NestTiles *tile_nest(const TileKernel *kernel, const TileBlock *block);
const int *tile_sizes(const TileKernel *kernel, const TileBlock *block);
/* One thread's part of a result. */
Fragment tile_fragment(const TileKernel *kernel, const TileOp *op);
/* The layout that an operation takes an operand in; false if the operand is no tile in registers,
 * or any layout will do. */
bool tile_operand_layout(const TileOp *op, size_t operand, Layout *layout);
/* Whether a value has this layout, as far as it has the indices. */
bool tile_has_layout(const TileKernel *kernel, const TileOp *value, const Layout *layout);
/* The alloc under any views; NULL if the value is no buffer. */
TileOp *tile_buffer(const TileOp *value);
/* The ring of a buffer, or -1. */
int tile_ring_of(const TileOp *value);
const SharedLayout *tile_shared_layout(const TileOp *buffer);
/* Whether `inner` is `outer`, or lies within it. */
bool tile_block_within(const TileBlock *inner, const TileBlock *outer);
/* The ring that carries tickets, or -1. */
int tile_ticket_ring(const KernelFrame *frame);
/* Of any ring, that one too. */
RingSchedule tile_ring_schedule(const KernelFrame *frame, int ring);

/* The error for a kernel that is too long, in Tile IR or in thread IR. Returns false. */
bool tile_refuse_length(Diagnostics *diagnostics, Location location);

/* Reports a broken invariant as an internal error, and names the pass that came before. */
bool tile_verify(const TileKernel *kernel, const char *after, Diagnostics *diagnostics);
void tile_print(const TileKernel *kernel, Text *out);
/* NULL after an error. */
TileKernel *tile_parse(const SourceFile *source, Diagnostics *diagnostics);

#endif
