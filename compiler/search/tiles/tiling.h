/* The tile level: how much of each index a CTA holds at once, which instruction does each
 * contraction, and which thread holds which element.
 *
 * Only the values that combine or move elements have a layout of their own. Any other is computed
 * in the layout that its user wants, again for each such layout. */
#ifndef DFC_COMPILER_SEARCH_TILES_TILING_H
#define DFC_COMPILER_SEARCH_TILES_TILING_H

#include "compiler/analysis/analysis.h"
#include "compiler/search/options.h"
#include "ir/layout/layout.h"
#include "ir/layout/shared.h"

typedef struct Sketch Sketch;

enum { MOST_RESIDENT = 16384 }; /* elements of one value, in a program without tensor cores */
enum { REGISTERS_PER_SM = 65536 };
enum { SHORT_ROW_RUN = 8 }; /* elements of a short row that a thread takes at once */
enum { ROWS, COLUMNS };     /* the sides of a product: operands A and B */

/* Where a product finds a factor. */
typedef enum {
    FEED_REGISTERS, /* computed or loaded in the operand's layout */
    FEED_RING,      /* a warpgroup reads it where the pipeline copied the chunk */
    FEED_RESIDENT,  /* the pipeline copies it to shared memory once for each item */
    FEED_STAGED,    /* the threads compute it, and write it to shared memory */
} Feed;

typedef struct {
    Layout layout; /* in registers; for a factor that is read in place, as if it were */
    Feed feed;
    bool in_place;   /* the instruction reads it from shared memory, by a descriptor */
    IndexSet masked; /* the summed axes beyond whose range the threads must zero it */
    /* FEED_STAGED: the layout it is computed in, and where it goes. */
    Layout staging;
    SharedLayout staged_as;
    int staged_at;
} Operand;

/* How a contraction is computed. */
typedef struct {
    Contraction contraction; /* factors[ROWS] is operand A */
    Multiplier multiplier;
    const char *reason;
    const char *remedy; /* if the program could be changed to reach the tensor cores */

    /* On tensor cores only. */
    Operand operands[2];
    Layout result;
    /* The digits that one instruction takes from registers; a missing one is padding. */
    Digit in_word[2]; /* of the summed axes: within a 32-bit word, */
    Digit half;       /* and between an operand's words */
    Digit upper;      /* of the rows: the second eight */
    Digit pair;       /* of the columns: neighbouring accumulators */
} Product;

/* A tile that threads hold in registers. */
typedef struct {
    IndexSet indices;
    Layout layout;
    int element_bytes;
    int most_words; /* that a thread can afford for it */
} Holding;

/* What one task tile takes on an SM that has nothing else to do. */
typedef struct {
    double chunk_us;     /* to compute one chunk of the first fold, once its data is there */
    double chunk_bytes;  /* that it loads for a chunk */
    double memory_share; /* of those, the part that no other task tile has brought into L2 */
    double item_us;      /* to do all else: what comes before the fold and after it */
    double item_bytes;   /* loaded and stored there */
} Estimate;

typedef struct {
    int sizes[MAX_INDICES];
    IndexSet looped;       /* axes that take several tiles, one after another */
    int runs[MAX_INDICES]; /* the neighbours that a thread holds along a contiguous index */
    int warp_bits;
    bool on_tensor_cores;

    /* Without tensor cores only. */
    /* Indices that some accesses walk through memory along, while the lanes that compute go along
     * another. Those accesses have a layout of their own, and pass through shared memory. */
    IndexSet transposed;
    int lanes_along; /* with those or with windows: the index that the first lanes take; else -1 */
    /* The two tasks of a matrix product, of which each thread takes a square block. */
    IndexSet blocked;
    int resident_ctas; /* that an SM's registers can be made to hold; 0 if that is not known */
    IndexSet unrolled; /* reduced axes whose tile each thread walks through whole */

    /* On tensor cores only. */
    Multiplier multiplier; /* the best that a product may use */
    bool swapped;          /* tasks go on the columns of products, not on their rows */
    PipelineKind pipeline;
    Waves waves;
    IndexSet kept_together; /* tasks whose shared loads are worth more than sparing an exchange */
    int paired_task; /* two CTAs take neighbouring tiles of it, and share the other loads; or -1 */
    /* The product of the first fold whose summed axis takes several tiles, each with a stage of a
     * ring; or NULL. */
    const Value *deep;
    double paced_us;         /* from one chunk to the next, when all SMs are at work */
    double chunks_in_flight; /* that just keep the memory busy; 0 unless that is the bound */
    int registers;           /* that a thread is expected to need */
    const char *bound;       /* what limits the speed */
    double workload_us;

    /* By value id. */
    Layout *inputs;  /* of what a reduction, scan or reindexing takes */
    Layout *natural; /* in which the value costs no conversion, if `anchored` */
    bool *anchored;
    Product **products; /* for each contraction */

    Layout *states; /* by state */
    LIST(Holding) holdings;
    Estimate estimate;
} Tiling;

bool has_tensor_products(const Sketch *sketch);
/* Chooses the tiles, and with them the products and layouts. Each step of `frugality` halves what
 * a tile may take, for a kernel that did not fit in shared memory. */
bool choose_tiling(Sketch *sketch, int frugality);

enum { MOST_PARTS_IN_FLIGHT = 20 };

/* A way to cut a split task tile into slices, which CTAs merge side by side. */
typedef struct {
    Tiling tiling; /* of one slice */
    int count;
    int batch;      /* the parts that are loaded before the first of them is merged */
    int most_parts; /* with more, a finer slicing is quicker */
} Slicing;

void choose_slicings(Sketch *sketch);
/* Whether the stores after the first fold loop over an axis, and the CTAs of a split tile can each
 * merge it and then take some of the rounds. */
bool shares_last_stores(const Sketch *sketch, const Tiling *tiling);

/* A tiling that the cost model has weighed. */
typedef struct {
    const char *id; /* the schedule that pins it */
    double cost_us;
    const char *rejection; /* or NULL */
} TileCandidate;

/* First choices of sizes and warps, before the registers are counted. The first searches for the
 * quickest, with its instructions and pipeline. */
bool size_for_products(Sketch *sketch, int frugality);
void size_for_streaming(const Sketch *sketch, Tiling *tiling);
/* False, with nothing changed, unless the program is one matrix product of some size. */
bool size_for_blocks(const Sketch *sketch, Tiling *tiling);
/* The same, unless it reduces windows that overlap. */
bool size_for_windows(const Sketch *sketch, Tiling *tiling);
/* How far the value that is furthest over its budget of registers is, as a share of that; or 0. */
double holding_excess(const Tiling *tiling);
/* Gives the pinned sizes and warps their values, and finds the looped axes. */
void settle_sizes(const Sketch *sketch, Tiling *tiling);
/* Whether `tile.NAME` stands for this index. */
bool index_is_pinnable(const Sketch *sketch, int index);
/* A tile longer than this would be mostly padding. */
int longest_useful(const Sketch *sketch, int index);

/* occupancy.c */

/* Once the layouts are known, sets the tiling's `resident_ctas`. */
void count_resident_ctas(const Sketch *sketch, Tiling *tiling);
/* Whether each element takes an exact quotient, or a function such as erf or log. */
bool has_long_functions(const Sketch *sketch);
/* Whether the accesses that carry the traffic need a path for broken vectors. */
bool tests_vectors(const Sketch *sketch);

/* shapes.c */

/* Upper limits for the elements of a tile, from which its sizes follow. */
typedef struct {
    int sides[2]; /* along the tasks on the rows of products, and on their columns */
    int batch;    /* along the tasks that both factors have */
    int chunk;
} Shape;

/* False if a smaller shape gives the same sizes, or this one gives none. */
bool apply_shape(const Sketch *sketch, Tiling *tiling, const ValueList *products, Shape shape);

/* product.c */

/* Whether `value` is a contraction that belongs on tensor cores; if so, oriented. */
bool product_is_eligible(const Sketch *sketch, const Tiling *tiling, const Value *value,
                         Contraction *contraction);
/* The length of the summed axes in one instruction. */
int product_depth(Type type);
/* The summed axis that instructions take their depth from. */
int product_depth_axis(const Sketch *sketch, const Value *value, const Contraction *contraction);
/* The index along which a factor that is a plain load walks through memory, or -1. */
int factor_contiguous(const Sketch *sketch, const Value *factor);
/* NULL if `value` is neither a contraction nor a near miss. */
Product *plan_product(const Sketch *sketch, const Tiling *tiling, const Value *value);
/* The product that puts `value` on tensor cores, or NULL. */
Product *tensor_product(const Tiling *tiling, const Value *value);
/* The indices of one side's tile. */
IndexSet product_operand_indices(const Product *product, const Value *value, int side);
/* Whether the tensor cores' sums of it must move to f32 every so many terms. */
bool product_is_float8(const Product *product);
/* Whether a product of integers takes several tiles, whose total might overflow an i32. */
bool sums_in_i64(const Sketch *sketch, const Tiling *tiling, const Value *value);

/* feeds.c */

/* Whether a product on the tensor cores takes many tiles outside the first fold. */
bool lacks_pipeline(const Sketch *sketch, const Value *value);
const Value *find_deep_product(const Sketch *sketch, const Tiling *tiling);
/* The looped axis of `product` if that is the deep one, else none. */
IndexSet deep_axis(const Tiling *tiling, const Value *product);
/* Whether a part of a factor is a new one each time that the product is made. */
bool is_renewed(const Tiling *tiling, const Value *product, const Value *part);
/* Why no pipeline can copy this load ahead of its use by `product`, which may be NULL; or NULL. */
const char *copy_obstacle(const Sketch *sketch, const Tiling *tiling, const Value *product,
                          const Value *load);
/* For a load of the first fold that is no factor, or a small one: whether a pipeline should copy it
 * all the same, since every chunk would otherwise wait for the memory. */
bool is_worth_copying(const Sketch *sketch, const Tiling *tiling, const Value *load);
/* The load that a factor merely casts, or NULL. */
const Value *factor_load(const Value *factor);
/* Of the axes in Operand.masked, those along which the load's buffer could be zeroed instead. */
IndexSet scrubbable_axes(const Sketch *sketch, const Tiling *tiling, const Value *value,
                         const Product *product, int side);
/* Chooses a feed, trusting that the pipeline can copy what meets no obstacle; or without it. */
void choose_feed(const Sketch *sketch, const Tiling *tiling, const Value *value, Product *product,
                 int side, bool with_pipeline);

/* descriptor.c */

/* How a warpgroup's instruction walks through an operand in shared memory. */
typedef struct {
    bool transposed; /* MN-major */
    int row_bytes;
    int half_bytes; /* between the halves of the depth */
} MatrixForm;

/* False if no descriptor can say where the layout has the operand's elements. */
bool matrix_form(MatrixForm *form, const Product *product, int side, const SharedLayout *layout);
/* How many of the blocks of eight rows or columns at these ascending offsets one descriptor can
 * reach; `step` gets its distance between them, or between its rows of them. */
int matrix_run(const MatrixForm *form, const int *offsets, int count, int *step);
/* The offsets of the eight blocks of a warpgroup's rows. */
void matrix_row_blocks(const Product *product, const SharedLayout *layout, int *offsets);
/* A descriptor, but for its address. */
uint64_t matrix_descriptor(const MatrixForm *form, int step);

/* volume.c */

/* How many points the workload has along these indices, and how many tiles. */
double points_along(const Sketch *sketch, IndexSet indices);
double tiles_along(const Sketch *sketch, const Tiling *tiling, IndexSet indices);
/* The tasks that decide where the ranges of these indices lie, and so tell their points apart. */
IndexSet tasks_placing(const Sketch *sketch, IndexSet indices);
/* The terms, in the whole workload, of the reductions under the roots that have one of `axes`. */
double terms_within(const Sketch *sketch, const Value *const *roots, size_t count, IndexSet axes);
/* The neighbouring elements that a tile takes in one piece. */
double access_run(const Sketch *sketch, const Tiling *tiling, const Access *access);
/* The bytes of a tensor that an access touches in the whole workload. */
double access_footprint(const Sketch *sketch, const Access *access);

/* estimate.c, timing.c */

/* What an SM's units do for one chunk, or for the rest of an item. */
typedef struct {
    double tensor, shared, issue; /* cycles for which each is busy */
    double latency;               /* cycles for which a warp only waits */
    double exchanges;             /* at which all warps meet */
    double bytes, memory_bytes;   /* to or from the L2 cache; and HBM */
    double buffered_bytes;        /* of those, through the ring */
    double requests;              /* for lines of the L2 cache */
    double round_trips;           /* to memory, that nothing hides */
} Effort;

typedef struct {
    Effort chunk, item;
    double steps;        /* the stages of a ring that a chunk takes */
    double shared_bytes; /* beside the ring */
    int registers;
} Efforts;

Efforts count_efforts(const Sketch *sketch, const Tiling *tiling);
/* Sets the tiling's `estimate`, `registers` and `bound`, and returns the workload's time. */
double time_tiling(const Sketch *sketch, Tiling *tiling, const Efforts *efforts);
/* The registers that a computing thread can have. */
int register_limit(const Sketch *sketch, const Tiling *tiling);
/* Enlarges a workload that is too small to tell good tiles from bad ones. */
void enlarge_workload(Sketch *sketch);
/* Enlarges it as `tiled` was, which has the same program but for the folds that it introduced. */
void take_workload(Sketch *sketch, const Sketch *tiled);

/* layouts.c */

/* Fills in the layouts, products and holdings, for the stages from `first_stage` on. */
void infer_layouts(const Sketch *sketch, Tiling *tiling, int first_stage, bool merging);

/* The layout for memory traffic: vectors along contiguous indices, then lanes, then warps. */
Layout streaming_layout(const Sketch *sketch, const int *sizes, const int *runs, IndexSet indices,
                        int thread_bits);

/* Whether an access with a tile of these sizes passes through shared memory as it is, and the
 * layout in which it then meets global memory. */
bool is_staged(const Tiling *tiling, const Access *access, const int *sizes);
Layout coalesced_layout(const Sketch *sketch, const Tiling *tiling, const Access *access,
                        const int *sizes);
/* Whether all that a load's windows cover is copied to shared memory, and read from there. */
bool has_halo(const Tiling *tiling, const Access *access);

/* The layout in which to compute `value` over `indices`, or a writing statement. */
Layout layout_for(const Sketch *sketch, const Tiling *tiling, const Value *value, IndexSet indices);
Layout statement_layout(const Sketch *sketch, const Tiling *tiling, const Statement *statement);

/* The state whose registers gather `value` as they are, or -1. A reduction then leaves each
 * thread's part there, and combines the threads only when the fold ends. */
int accumulator_of(const Sketch *sketch, const Tiling *tiling, const Value *value);

/* A state with a looped axis lives in the workspace. */
bool state_in_memory(const Tiling *tiling, const State *state);

int tiling_threads(const Tiling *tiling);
bool tiling_verify(const Sketch *sketch, const Tiling *tiling);

#endif
