/* What the parts of the emitter share. "In hand" means current: the tile, nest or role that code is
 * being emitted for. */
#ifndef DFC_COMPILER_EMIT_EMITTER_H
#define DFC_COMPILER_EMIT_EMITTER_H

#include "compiler/analysis/analysis.h"
#include "compiler/emit/emit.h"
#include "compiler/scalar/scalar.h"

/* One thread's elements of a value. */
typedef struct {
    Fragment fragment;
    Reg *elements;
} Tile;

/* The tiles of an index that cover the ranges of all tasks in hand. */
typedef struct {
    Reg low, high;
    Reg origin, count;
} Span;

/* A range of tile numbers, which are row-major over several indices. Zeroed, it is all tiles. */
typedef struct {
    Reg first, end;
} Cut;

typedef struct {
    IndexSet indices;
    Span spans[MAX_INDICES];
    Reg first, end;
} Chunks;

/* Says which tile of each index is in hand. */
typedef struct Scope Scope;
struct Scope {
    Scope *parent;
    IndexSet binds; /* the indices whose tile this scope chooses */
    bool steps;     /* those tiles are the chunks of a fold */
    bool ended;
    Reg round;            /* in a loop: the number of this tile, */
    const Chunks *chunks; /* and all the loop's tiles */
    int sizes[MAX_INDICES];
    Reg bases[MAX_INDICES];
    IndexSet inside;  /* the tiles known to lie within every task's range */
    IndexSet guarded; /* no load is made beyond the ranges of these */
};

/* A tile in variables, to outlive a block. */
typedef struct {
    Fragment fragment;
    Type type;
    IndexSet packed; /* as in TileBuffer; the variables are then words */
    Reg *variables;
    int count;
    Digit repeat; /* as in TileBuffer */
} Carried;

/* The registers that hold an operation's result. */
typedef struct {
    Tile tile;
    Carried carried;       /* a buffer in registers */
    Reg address;           /* of a buffer's tensor map, or of its place in the workspace */
    Reg bank_bytes;        /* of a buffer in the workspace */
    struct Wgmma *product; /* an asynchronous contraction */
} Result;

typedef struct Memo Memo;
typedef LIST(Memo *) MemoTable; /* by value id */

/* The part of the emitter that is one nest's own. */
#define NEST_STATE                                                                                 \
    const NestTiles *nest;                                                                         \
    Program *program;                                                                              \
    Reg *tensors, *symbols;                                                                        \
    Reg *readable; /* a tensor's snapshot, if it has one */                                        \
    MemoTable *memos;                                                                              \
    Scope *scope

typedef struct {
    NEST_STATE;
} NestState;

/* A position in a ring: a stage, and the phase parity of its mbarriers. */
typedef struct {
    Reg stage, phase; /* variables */
    Reg in_hand;      /* the stage, as it was last read */
} Cursor;

typedef struct {
    Reg buffer, capacity;
    Reg slots;            /* this role's */
    Reg count;            /* a variable: the slices so far */
    Reg *began, *payload; /* variables, by range */
    Reg merge_began;
    Reg muted; /* if true, another CTA records the program's ranges */
} Tracer;

/* A counter in the workspace, and the value that it must reach. */
typedef struct {
    Reg address, wanted;
} Dependency;

typedef struct Emitter Emitter;
/* Stores the partial result of a split task tile, which Emitter.part holds. */
typedef void PartKeeper(Emitter *emitter, void *context);

struct Emitter {
    Arena *arena;
    Builder *builder;
    Emitted *emitted;
    Kernel *kernel;
    const TileKernel *tiles;
    const KernelFrame *frame;
    const TileScheduler *scheduler;
    Result *results;                            /* by id */
    const Tile *arguments[ARGUMENT_KIND_COUNT]; /* of the regions in hand */

    NestState *nests;
    union { /* the one in hand */
        NestState state;
        struct {
            NEST_STATE;
        };
    };

    Reg shared, cta, cta_count;
    int role;
    Reg thread;     /* within the role */
    Reg cta_thread; /* its number in the CTA, even where a scope gives `thread` another meaning */
    Reg warp;       /* within the CTA, and known to be the same in all lanes */
    Cursor reading[MOST_RINGS + 1], filling[MOST_RINGS + 1];
    Tracer tracer;
    Reg exchanges; /* a variable: how many the cluster has made, modulo twice the inboxes */

    /* The tile scheduler's. */
    const TileOp *items;
    struct Throttle *throttle; /* or NULL */
    struct Link *link;         /* of a chain, the one in hand; or NULL */
    Reg counters, slots;       /* its regions of the workspace */
    bool has_short_line;       /* its line is known to be at most MOST_COUNTED long */
    Reg shares_loads;          /* the pair's tiles in hand do; 0 if they always do */
    PartKeeper *keep_part;
    void *keeper_context;
    const TileOp *part;     /* the send in hand */
    const Reg *tile_starts; /* by task: of the task tile whose edges are in hand */
    Dependency dependency;  /* to wait for before those edges are read */
};

/* An instruction that has no results. */
#define EMIT_EFFECT(emitter, ...)                                                                  \
    emit((emitter)->builder, REG_BOOL, &(Instruction){.opcode = __VA_ARGS__})

static inline int computing_warps(const Emitter *emitter) {
    return emitter->frame->roles.items->warps;
}

static inline int computing_threads(const Emitter *emitter) {
    return role_threads(emitter->frame, 0);
}

static inline bool has_producers(const Emitter *emitter) {
    return emitter->frame->roles.count > 1;
}

static inline bool is_producer(const Emitter *emitter) {
    return emitter->role > 0;
}

static inline bool is_edge(const Emitter *emitter, int tensor) {
    return emitter->nest->tensors[tensor].edge_offset;
}

/* The elements of its base that one of a view takes; 1 for any other tensor. */
static inline int base_elements(const Emitter *emitter, int tensor) {
    const Tensor *tensors = emitter->program->tensors.items;
    return type_bytes(tensors[tensor].type) /
           type_bytes(tensors[tensor_base(emitter->program, tensor)].type);
}

/* kernel.c */

/* Starts the kernel's code with its arguments, and what is known of them. */
Emitter *emitter_create(Emitted *emitted, const TileKernel *tiles);
/* Switches to another nest, with no tile of any index in hand. nest_leave switches back. */
NestState nest_enter(Emitter *emitter, int nest);
void nest_leave(Emitter *emitter, NestState before);
Reg add_parameter(Emitter *emitter, ParameterKind kind, int ref);
/* Returns its address. */
Reg add_region(Emitter *emitter, Region region);

/* operations.c */

void emit_block(Emitter *emitter, const TileBlock *block);
/* The same, and returns the yield that ends it, or NULL. */
const TileOp *emit_region(Emitter *emitter, const TileBlock *block);
Result *result_of(const Emitter *emitter, const TileOp *op);
/* The register of a value that is one element; 0 if `op` is NULL. */
Reg single_of(const Emitter *emitter, const TileOp *op);
/* A copy of a value's tile, repeated along those of `indices` that it lacks. */
Tile spread_of(Emitter *emitter, const TileOp *op, const Layout *layout, IndexSet indices);
/* Gives the regions that are emitted next an argument of one element. */
void pass_argument(Emitter *emitter, ArgumentKind kind, Reg element);
/* Waits for all threads that compute. */
void emit_barrier(Emitter *emitter);

/* scopes.c */

Scope *scope_open(Emitter *emitter, IndexSet binds);
void scope_close(Emitter *emitter);
/* A scope at one place in the tile: `offsets`, by index, are from the tile's start. */
void point_open(Emitter *emitter, IndexSet indices, const Reg *offsets);
/* A scope in which the tile of a halo axis begins at `start`, taken at the tile's first point. */
void halo_open(Emitter *emitter, int axis, const Value *start);

/* What is emitted between these runs only where the condition holds. */
void branch_open(Emitter *emitter);
void branch_close(Emitter *emitter, Reg condition);

typedef struct {
    Reg variable, counter, step;
} Loop;

/* Opens a scope that runs for counter = from, from + step, ... below `to`. */
Loop loop_open(Emitter *emitter, Reg from, Reg to, Reg step, IndexSet binds);
void loop_close(Emitter *emitter, const Loop *loop);

/* An integer that grows with the tasks, at the first task in hand or the last. */
Reg emit_at_corner(Emitter *emitter, const Value *value, bool last);
/* The same, but the result is still a tile along the tasks that are `kept`. */
Tile emit_along_edge(Emitter *emitter, const Value *value, bool last, const Layout *layout,
                     IndexSet kept);

Span index_span(Emitter *emitter, int index);
/* Makes tile `number` of the span the one in hand, in the innermost scope. */
void bind_tile(Emitter *emitter, int index, const Span *span, Reg number);
/* The digits of `number` in a row-major order of `indices`, each below its count. */
void split_number(Emitter *emitter, Reg number, IndexSet indices, const Reg *counts, Reg *digits);

/* loops.c */

const Chunks *chunks_of(Emitter *emitter, IndexSet indices, Cut cut);
/* Opens the scope of chunk `number`. */
void chunk_open(Emitter *emitter, const Chunks *chunks, Reg number);
void emit_for(Emitter *emitter, const TileOp *op);

/* counts.c: expressions in the first nest's program, which libdfcrt evaluates at launch. */

TiledRange tiled_range(const Emitter *emitter, int index);
/* The tiles of an index whose bounds are sizes and scalars. */
const Value *count_tiles(const Emitter *emitter, int index);
/* The tiles of these indices, up to 2^31 - 1. It is NULL unless sizes and scalars decide it. */
const Value *tiles_at_launch(const Emitter *emitter, IndexSet indices);
/* Fails a launch in which `count` is above MOST_COUNTED. `at_launch` is the same, or NULL. */
void limit_count(Emitter *emitter, Counted what, Reg count, const Value *at_launch);

/* trace.c: all of it emits nothing without --trace. */

/* What a slice says besides its times. Any of them may be 0, for none. */
typedef struct {
    Reg payload;
    Reg from, to; /* a range of the folded axis */
} SliceFacts;

/* Around a role's code. */
void trace_enter(Emitter *emitter);
void trace_leave(Emitter *emitter);
/* The time at which a slice begins. */
Reg trace_now(Emitter *emitter);
/* Ends a slice of one of the compiler's own phases. */
void trace_phase(Emitter *emitter, const char *name, Reg began, SliceFacts facts);
void emit_mark(Emitter *emitter, const TileOp *op);

/* values/tiles.c */

Tile tile_blank(Emitter *emitter, const Layout *layout, IndexSet indices);
Tile tile_filled(Emitter *emitter, const Layout *layout, IndexSet indices, Reg element);
Tile tile_single(Emitter *emitter, Reg element);
Reg tile_at(const Tile *tile, const Point *point);
/* A copy, repeated along those of `indices` that the tile lacks. */
Tile tile_spread(Emitter *emitter, const Tile *tile, const Layout *layout, IndexSet indices);

/* number / weight % count */
Reg integer_digit(Builder *builder, Reg number, int weight, int count);
/* `count` bits of the thread's number, from bit `first`. */
Reg thread_bits(Emitter *emitter, int first, int count);
/* The bits of the thread's number that `mask` has, side by side. */
Reg thread_field(Emitter *emitter, unsigned mask);
/* What this thread's number adds to the coordinates of its registers along an index. */
Reg thread_coordinate(Emitter *emitter, const Layout *layout, int index);
/* This thread's coordinates for a register at `point`, by index, from the tile's start. */
void thread_coordinates(Emitter *emitter, const Layout *layout, IndexSet indices,
                        const Point *point, Reg *coordinates);
/* Whether this is the role's first thread. */
Reg thread_leads(Emitter *emitter);
/* Whether this is the first of the threads that hold the same elements. */
Reg thread_owns(Emitter *emitter, const Fragment *fragment);

/* values/variables.c */

Carried carried_create(Emitter *emitter, Type type, IndexSet packed, const Tile *initial);
Tile carried_read(Emitter *emitter, const Carried *carried);
void carried_write(Emitter *emitter, const Carried *carried, const Tile *tile);

/* values/expressions.c */

Tile emit_expression(Emitter *emitter, const Value *value, const Layout *layout);
/* The same, repeated along those of `indices` that the value lacks. */
Tile emit_spread(Emitter *emitter, const Value *value, const Layout *layout, IndexSet indices);
/* A value whose tile is one element. */
Reg emit_single(Emitter *emitter, const Value *value);
/* Caches `tile` as the value's, from here to the end of the scope. */
Tile remember_tile(Emitter *emitter, const Value *value, Tile tile);
Tile emit_map(Emitter *emitter, const TileOp *op);

/* values/masks.c */

/* Whether each element is within the range of `index`. */
Tile emit_inside(Emitter *emitter, int index, const Layout *layout);
/* Whether each element is within the ranges of `indices`. */
Tile emit_mask(Emitter *emitter, IndexSet indices, const Layout *layout);
/* Whether the whole tile in hand is, for every task. */
Reg is_within_every_range(Emitter *emitter, IndexSet indices);
Tile emit_mask_op(Emitter *emitter, const TileOp *op);

/* values/exchange.c */

Reg shuffle(Emitter *emitter, Type type, Reg element, ShuffleMode mode, Reg lane);
/* The `elements` of all threads that differ from this one only in the warp bits of `mask`, in
 * order. They pass through `buffer`, between barriers. */
Reg **gather_across_warps(Emitter *emitter, const TileOp *buffer, Reg *elements, int count,
                          Type type, unsigned mask);
/* The `elements` of the thread whose number differs from this one's in all the bits of `mask`. The
 * buffer is needed only if some of those are warp bits. */
Reg *swap_between_threads(Emitter *emitter, const TileOp *buffer, Reg *elements, int count,
                          Type type, unsigned mask);
Tile emit_convert(Emitter *emitter, const TileOp *op);
Tile emit_gather(Emitter *emitter, const TileOp *op);

/* values/cluster.c */

/* Before the cluster's first barrier. */
void inboxes_initialize(Emitter *emitter);
Reg cluster_rank(Emitter *emitter);
/* This thread's elements of the tile as each CTA has them, one CTA after another. All threads must
 * have met at a barrier since the last such exchange. */
Reg *gather_across_cluster(Emitter *emitter, Type type, const Tile *tile);

/* values/reduce.c, scan.c, sort.c, histogram.c, rows.c */

Tile emit_reduce(Emitter *emitter, const TileOp *op);
/* Reduces by `op` across the threads whose numbers differ only in the bits of `threads`. */
Tile reduce_across(Emitter *emitter, const TileOp *op, const TileOp *scratch, unsigned threads,
                   Tile tile);
Tile emit_scan(Emitter *emitter, const TileOp *op);
Tile emit_sort(Emitter *emitter, const TileOp *op);
Tile emit_histogram(Emitter *emitter, const TileOp *op);
Tile emit_rows(Emitter *emitter, const TileOp *op);

#endif
