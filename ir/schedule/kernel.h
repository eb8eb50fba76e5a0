/* The Schedule of one kernel: every decision about how its nests run, and nothing about how that is
 * carried out. The search makes it and never changes it; compiler/tile turns it into Tile IR. */
#ifndef DFC_IR_SCHEDULE_KERNEL_H
#define DFC_IR_SCHEDULE_KERNEL_H

#include "ir/schedule/compact.h"
#include "ir/schedule/memory.h"
#include "ir/support/diagnostics.h"
#include "runtime/plan/planner.h"

enum { POLICY_STAGE_GRAPH = POLICY_COUNT }; /* the one policy that no host plan has */
enum { MOST_KERNEL_NESTS = 64, MOST_PARTS_IN_FLIGHT = 20 };
enum { SHORT_ROW_RUN = 6 }; /* elements of a short row that a thread takes at once */

/* When the tiles of a loop are copied, and by whom. */
typedef enum {
    PIPELINE_AUTO,
    PIPELINE_BASIC,      /* load a tile, store it to shared memory, compute */
    PIPELINE_PREFETCH,   /* the next tile waits in registers */
    PIPELINE_DOUBLE,     /* it goes from there to a second stage, which saves a barrier */
    PIPELINE_ASYNC,      /* cp.async fills all stages but the one in hand */
    PIPELINE_TENSOR,     /* so does TMA, on barriers */
    PIPELINE_SPECIALIZED /* warps of their own do, also across work items */
} PipelineKind;

/* How a value gets to those that read it. */
typedef enum {
    EDGE_INLINE,    /* each computes it where it needs it */
    EDGE_REGISTERS, /* a reduction's or scan's result stays in the threads of its nest */
    EDGE_SHARED,    /* through shared memory, with a halo if it is read shifted */
    EDGE_WORKSPACE, /* through global memory, within the kernel */
    EDGE_LAUNCH,    /* through a temporary, to a later kernel */
} EdgeKind;

/* As pins and artifacts spell them. Each list ends with NULL. */
extern const char *const edge_names[], *const pipeline_names[], *const policy_names[],
                                                                    *const reduce_names[];

/* Which of a loop's wgmma products may still run when the threads go on. A "tail" only adds to a
 * state, as P V does in attention; a "head" multiplies copied tiles, as Q K does. */
typedef enum {
    OVERLAP_NONE,      /* each product is waited for at once */
    OVERLAP_IN_FLIGHT, /* the tails of one round run on while the next one's are issued */
    OVERLAP_DEFERRED,  /* they are issued behind the next round's heads, and run beside the rest */
} Overlap;

typedef enum { PRODUCT_ALONE, PRODUCT_HEAD, PRODUCT_TAIL } ProductPart;

/* What a peeled loop's interior takes for granted, besides that it lies within every range. */
typedef struct {
    const Value *facts;      /* comparisons and their negations, joined by `and`; or NULL */
    const Value *low, *high; /* between which the loop's axis makes them true; either may be NULL */
} Interior;

/* Whether the facts give the result of this comparison. */
bool interior_decides(const Interior *interior, const Value *test, bool *result);

typedef struct {
    PipelineKind kind; /* PIPELINE_AUTO without rings */
    RingSet rings;     /* that are filled for it */
    int window;        /* the most sub-buffers of its first ring that are on their way; or 0 */
    Overlap overlap;
    /* Unless it is 0, the first of two warpgroups takes this many last rounds before the second
     * does. Each then multiplies while the other stores its results and starts its next item. */
    int stagger;
    /* A ragged task, or none, whose tile those two halve. One whose half lies beyond the task's
     * range only frees the ring's stages, and leaves its sums as they were. */
    IndexSet halved;
    bool peeled; /* the tiles that lie within every range run a copy of the body without masks */
    /* Deferred products need no drain before the tile at the range's end, which has a third copy.
     */
    bool has_edge;
    Interior interior;
} Pipelining;

/* The loop of a fold, or the innermost over the looped axes that a product sums. If it sums none,
 * its loop has one round, as has that of a load which comes through a ring by itself. Loops that
 * share a ring never lie within each other. */
typedef struct {
    int stage;
    const Value *reduction; /* or that load; NULL for the fold */
    Pipelining pipelining;
} LoopSchedule;

typedef struct {
    const Value *value;
    IndexSet masked; /* the summed axes beyond whose range the threads must zero it */
    bool copied;     /* its buffer stands for it as it is */
    /* Or the threads compute it, and leave it in shared memory for as long as it is the same. */
    const Staging *staging;
    /* Unless it is NULL, this earlier product has left it there, within one of its own factors. */
    const Value *holder;
    int holder_side;
} FactorSchedule;

typedef struct {
    Fit fit;
    FactorSchedule factors[2];
    ProductPart part;
} ProductSchedule;

/* Only a value that combines or moves elements, or follows from one that does, is anchored. Any
 * other is computed in the layout that its user wants. */
typedef struct {
    bool anchored;
    Layout layout;
    Layout input;                   /* in which a reduction, scan or reindexing takes its operand */
    bool accumulates;               /* a state's registers gather it as they are */
    bool branches;                  /* a select that computes only the side that it takes */
    Atom atom;                      /* of a sum of products; else ATOM_PLAIN */
    const ProductSchedule *product; /* on tensor cores; or NULL */
    const HaloSchedule *halo;       /* or NULL */
} ValueSchedule;

typedef struct {
    int tensor;
    Layout layout;          /* in which a store is computed, or a load with its own loop is read */
    int buffer;             /* in NestSchedule.buffers, or -1 */
    const Staging *staging; /* or NULL */
    /* In a buffer of records: where the element lies in its row, or -1 for a 0. Otherwise NULL. */
    const Value *position;
    bool ahead;   /* a step or chunk loads the next one's elements; a link, a later link's */
    Digit repeat; /* if so: `weight` neighbours along `index` share each element; or none */
    /* From this width on, a vector that cannot be proved whole is tested at run time; or 0. */
    int tested_bytes;
} AccessSchedule;

/* Which thread holds which element, in tiles of these sizes. */
typedef struct {
    int sizes[MAX_INDICES];
    ValueSchedule *values;    /* by id */
    Layout *states;           /* by state */
    AccessSchedule *accesses; /* in the order of the program's analysis */
} Mapping;

/* A way to cut a split task tile into slices, which CTAs merge side by side. With a compact state,
 * `batch` is a power of two, and so many neighbouring lanes have the same rows. */
typedef struct {
    Mapping mapping; /* of one slice */
    int batch;       /* the parts that are loaded before the first of them is merged */
    int most_parts;  /* with more, the next slicing is quicker */
    /* So many of a lane's highest bits select its parts, and no state's layout uses them. Each such
     * group of lanes merges a run of parts, and shuffles then merge the groups. */
    int group_bits;
    /* Each CTA merges the whole tile, and takes a share of the rounds of its stores. */
    bool shares_stores;
} SlicingSchedule;

/* How reads of a tensor are kept from seeing the launch's own stores. */
typedef enum {
    HAZARD_NONE,
    HAZARD_BARRIER,  /* a tile's reads all come first, then a barrier, then its stores */
    HAZARD_SNAPSHOT, /* no such order exists: reads go to a copy that the launch makes */
} Hazard;

typedef struct {
    Hazard hazard;
    /* An edge is a tensor that one nest of the kernel writes and later ones read. It lies at this
     * offset in the slot of a task tile, and its first `task_rank` dimensions span that tile. */
    const Value *edge_offset; /* NULL for an argument */
    int task_rank;
    int bins_bytes; /* of shared memory, where a CTA gathers its additions to the tensor; or 0 */
    bool bins_per_thread; /* each thread has a share of those bytes to itself */
} TensorSchedule;

/* Bins that threads share end with a word for each lane, which takes the terms that are left out.
 */
enum { SPARE_BINS_BYTES = 128 };

/* How a nest's indices are cut into tiles. */
typedef struct {
    Program *program;
    int sizes[MAX_INDICES];
    IndexSet used;
    IndexSet looped;  /* axes that take several tiles, one after another */
    IndexSet aligned; /* tiles start at a multiple of their size, not at the range's start */
    /* The chunk index of the fold that a tile scheduler measures, and may cut; and that fold's
     * further chunks, whose bounds depend on no task. */
    IndexSet folded, beside;
    TensorSchedule *tensors;
    /* From sizes and scalars alone: the most that a tile spans along an axis of a state in the
     * workspace, or that a ragged task which is no task of the tile scheduler's does; else NULL. */
    const Value *longest[MAX_INDICES];
    const Value *slot_bytes; /* of all edges; or NULL */
    /* It reads edges only by way of its rings, so only the copies wait for the nest before. */
    bool copies_wait;
} NestTiles;

/* What the rest of a nest's Schedule comes to for a temporary that it computes, or for a tensor
 * that it stages with a halo. */
typedef struct {
    const char *name;
    EdgeKind kind;
} EdgeSchedule;

typedef LIST(EdgeSchedule) EdgeScheduleList;

typedef struct {
    NestTiles tiles;
    Mapping mapping;
    size_t value_count, access_count;
    LIST(Mirror) buffers;
    LIST(LoopSchedule) loops;
    int split_stage;                /* the fold that is cut between CTAs, or -1 */
    LIST(SlicingSchedule) slicings; /* from the coarsest */
    int rounds[MAX_INDICES];        /* that the workload has along each looped axis */
    /* The one axis, if its ragged rows are so short that a tile takes a task for each thread. */
    IndexSet short_rows;
    int spare_registers; /* for loads that are made before a pipelined fold, and used after it */
    EdgeScheduleList edges;
} NestSchedule;

/* The order in which whole task tiles go to CTAs. */
typedef struct {
    /* Tiles differ in length, so a CTA draws its next tile's number from an atomic counter. */
    bool tickets;
    IndexSet reversed; /* tasks whose later tiles are longer, and so come first */
    /* The tiles that run at once form a block, which reads less than a strip: `band` tiles of
     * `banded` go with each tile of `across`. There are no bands if it is 0. */
    int band, banded, across;
    /* Tasks whose tiles are neighbours in memory. They change fastest, the first of them first, so
     * that a sector which two tiles share is still in L2 for the second. */
    int fastest[2], fastest_count;
    /* Unless it is 0, all tiles go by twice. The first time, only those run whose ranges along
     * `weighed` span more than this, and the second time the others. */
    int heavy, weighed;
    /* A task, or none, that changes slowest. Of every 32 of its tiles, those with the most tiles
     * along `weighed` come first. */
    IndexSet sorted;
    /* Most values of the task that bounds the others have no tile for a given CTA. So a warp counts
     * the tiles of 32 values at once, and goes straight to the one that has its next. */
    bool skips;
} Order;

/* Shares a fold that needs the state before each chunk, as a scan does. A *link* is a work item
 * with some chunks of one task tile. It publishes what they do to the state, and works out its own
 * start from what earlier links have published. */
typedef struct {
    int link_chunks; /* 0 if the first fold is no chain */
    /* Threads that differ only in these bits hold the same states. Each reads one earlier link. */
    unsigned threads;
    int abreast; /* the task tiles whose links are handed out in turn */
    int lead;    /* a link brings the loads of the one this far on into L2; or 0 */
} Chain;

/* The most earlier links that one reads. */
static inline int chain_window(const Chain *chain) {
    return 1 << __builtin_popcount(chain->threads);
}

/* How a CTA finds its work items. Indices are those of the kernel's first nest. */
typedef struct {
    PlanRules rules;
    bool on_host;
    IndexSet tasks;          /* whose tiles it hands out */
    const Value *most_tiles; /* at least their number, from sizes and scalars alone; or NULL */
    int ctas_per_sm;         /* of a persistent grid; 0 for a CTA for each task tile */
    int most_sms;            /* or 0 */
    Order order;
    /* Two CTAs take neighbouring tiles of this task, and share other loads. If it is ragged, an odd
     * last tile goes with the next in the order, and those two share nothing. */
    IndexSet paired;
    Chain chain;
    /* The CTAs of a cluster take one tile each of this task, and reduce along it together. */
    IndexSet spread;
    int spread_ctas; /* its tiles */

    /* Stream-K. */
    bool tiles_in_step;  /* they have equal ranges and share loads, so are best cut alike */
    IndexSet team_tasks; /* where ranges differ: the tasks whose tiles share the largest load */
    bool plans_first;    /* the producers find their share while the others set up the rings */
    int warmed; /* meanwhile those prefetch so many sub-buffers of a task tile's first chunks */
    /* Unless it is 0, a producer compares its progress with the others' once in so many chunks, and
     * keeps fewer loads in flight while it is ahead. */
    int throttle_period;

    /* Merges. A part is the split fold's state in a slot of memory. */
    int part_bytes;     /* 0 if no tile is cut */
    bool shared_slots;  /* the parts that a cluster gathers lie in shared memory */
    bool fetches_parts; /* the inputs of other merges are copied there first */
    bool slots_in_ring; /* both take the place of the rings, which are idle then */
    bool polls_parts;   /* a merge loads them until they are there; all states are f32 */
    CompactState compact;

    /* Edges lie in one of this many slots of the workspace; with 0, in shared memory. */
    int edge_slots;
} TileScheduler;

/* Warps that run code of their own. Role 0 computes, and the others copy. */
typedef struct {
    int warps;
    int idle_warps; /* more, which only give up their registers */
    /* That each thread keeps after setmaxnreg; or 0. A whole warpgroup must execute the same one,
     * so a producer's number holds for the roles after it too. */
    int registers;
} Role;

/* What the Schedule and the Tile IR both say of a kernel as a whole. */
typedef struct {
    const Program *program; /* for its arguments */
    const Target *target;
    LIST(Role) roles;
    LIST(RingSchedule) rings;
    TileScheduler scheduler;
    int resident_ctas; /* that an SM's registers must hold */
    bool ping_pong;    /* two halves of role 0 take turns at the tensor cores */
    bool dependent_launch;
    Partner partner;
} KernelFrame;

typedef struct {
    KernelFrame frame;
    LIST(NestSchedule) nests; /* several are joined by edges */
} KernelSchedule;

static inline int role_threads(const KernelFrame *frame, int role) {
    return frame->roles.items[role].warps * WARP_SIZE;
}

/* The lane of a trace that shows the compiler's own phases of a role. Each has its own. */
const char *role_lane(Arena *arena, int role);

/* Whether the layout is valid for tiles of these sizes, and role 0 has the threads for it. */
bool frame_holds_layout(const KernelFrame *frame, const Layout *layout, const int *sizes);
/* The invariant of the frame that is broken, or NULL. */
const char *frame_fault(const KernelFrame *frame);
/* The same for a loop's pipeline, and for a buffer. */
const char *pipelining_fault(const KernelFrame *frame, const Pipelining *pipelining);
const char *mirror_fault(const Mirror *mirror);

/* What one state takes of a part, for task tiles of these sizes. */
int part_state_bytes(Type type, IndexSet indices, const int *sizes);
/* The CTAs of a cluster that take their tiles together, as a pair or along a spread task; or 1. */
int ctas_in_step(const TileScheduler *scheduler);
/* The shared memory that the tile scheduler needs for parts. */
int scheduler_slot_bytes(const TileScheduler *scheduler);

/* Reports a broken invariant as an internal error. */
bool kernel_schedule_verify(const KernelSchedule *schedule, Diagnostics *diagnostics);
void kernel_schedule_print(const KernelSchedule *schedule, Text *out);
/* The text refers to the values of each nest's program by number, so it needs `programs`. NULL
 * after an error. */
const KernelSchedule *kernel_schedule_parse(const SourceFile *source, const Program *arguments,
                                            Program *const *programs, size_t program_count,
                                            Diagnostics *diagnostics);

#endif
