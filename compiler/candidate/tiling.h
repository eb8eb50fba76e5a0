/* A tiling is what the search proposes and the cost model prices: how much of each index a CTA
 * holds at once, which instruction does each contraction, and which thread holds which element.
 *
 * Only the values that combine or move elements have a layout of their own. Any other is computed
 * in the layout that its user wants, again for each such layout. */
#ifndef DFC_COMPILER_CANDIDATE_TILING_H
#define DFC_COMPILER_CANDIDATE_TILING_H

#include "compiler/analysis/analysis.h"
#include "ir/schedule/kernel.h"

typedef enum { WAVES_AUTO, WAVES_INTRA, WAVES_INTER } Waves;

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
    /* FEED_STAGED: the layout it is computed in, and that of its buffer. */
    Layout staging;
    SharedLayout staged_as;
    const Value *holder; /* an earlier product, in whose staged factor it lies; or NULL */
    int holder_side;
} Operand;

/* How a contraction is computed. */
typedef struct {
    Contraction contraction; /* factors[ROWS] is operand A */
    Atom atom;               /* ATOM_FFMA stands for any arithmetic off the tensor cores */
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

/* A product with looped axes can have a pipelined loop of its own, with a round for each tile. */
typedef enum {
    LOOP_NONE,
    LOOP_OUTER, /* it lies within no other pipelined loop */
    LOOP_INNER, /* it may, and no pipelined loop lies within it */
} ProductLoop;

/* A tile that threads hold in registers. */
typedef struct {
    IndexSet indices;
    Layout layout;
    int element_bytes;
    int most_words; /* that a thread can afford for it */
} Holding;

/* What the cost model finds that one task tile takes. A chunk is one iteration of its main loop,
 * the first fold; the item is all that comes before that loop and after it. */
typedef struct {
    double chunk_us, item_us;       /* on a GPU that has nothing else to do */
    double chunk_bytes, item_bytes; /* loaded and stored */
    double
        memory_share; /* of a chunk's bytes, the part that no other task tile has brought into L2 */
    /* The time of each when all SMs are at work, over the number of SMs. They are 0 for a kernel
     * without tensor cores, whose CTAs share an SM: its bytes then say what it claims of the GPU.
     */
    double chunk_claim_us, item_claim_us;
    double item_cached_share; /* of an item's bytes, the part that L2 already holds */
} Estimate;

typedef struct {
    int sizes[MAX_INDICES];
    IndexSet looped;        /* axes that take several tiles, one after another */
    int runs[MAX_INDICES];  /* the neighbours that a thread holds along a contiguous index */
    int skews[MAX_INDICES]; /* how much earlier a halo axis starts, to be at a multiple of its run
                             */
    int warp_bits;
    bool on_tensor_cores;

    /* Without tensor cores only. */
    /* Indices that some accesses walk through memory along, while the lanes that compute go along
     * another. Those accesses have a layout of their own, and pass through shared memory. */
    IndexSet transposed;
    int lanes_along; /* with those or with windows: the index that the first lanes take; else -1 */
    /* The two tasks of a matrix product, of which each thread takes a square block. */
    IndexSet blocked;
    int resident_ctas;  /* that an SM's registers can be made to hold; 0 if that is not known */
    IndexSet unrolled;  /* reduced axes whose tile each thread walks through whole */
    int idle_lane_bits; /* of a merge's slice: layouts leave so many of a lane's highest bits out */
    const Layout *given; /* of a merge's slice: the layout of its states, if that is fixed */

    /* On tensor cores only. */
    Atom atom;    /* the best that a product may use */
    bool swapped; /* tasks go on the columns of products, not on their rows */
    PipelineKind pipeline;
    Waves waves;
    IndexSet kept_together; /* tasks whose shared loads are worth more than sparing an exchange */
    int paired_task;  /* two CTAs take neighbouring tiles of it, and share the other loads; or -1 */
    double period_us; /* from one chunk to the next, when all SMs are at work */
    double chunks_in_flight; /* that just keep the memory busy; 0 unless that is the bound */
    int registers;           /* that a thread is expected to need */
    const char *bound;       /* what limits the speed */
    double workload_us;

    /* By value id. */
    Layout *inputs;  /* of what a reduction, scan or reindexing takes */
    Layout *natural; /* in which the value costs no conversion, if `anchored` */
    bool *anchored;
    Product **products; /* for each contraction */
    ProductLoop *loops;

    Layout *states; /* by state */
    LIST(Holding) holdings;
    Estimate estimate;
} Tiling;

int tiling_threads(const Tiling *tiling);
/* A state with a looped axis lives in the workspace. */
bool state_in_memory(const Tiling *tiling, const State *state);

/* The product that puts `value` on tensor cores, or NULL. */
Product *tensor_product(const Tiling *tiling, const Value *value);
/* The indices of one side's tile. */
IndexSet product_operand_indices(const Product *product, const Value *value, int side);
/* The load that a factor merely casts, or NULL. */
const Value *factor_load(const Value *factor);
/* The looped axes of `product`, which may be NULL, if it has a pipelined loop; else none. */
IndexSet pipelined_axes(const Tiling *tiling, const Value *product);
/* Whether a part of a factor is a new one each time that the product is made. */
bool is_renewed(const Tiling *tiling, const Value *product, const Value *part);

#endif
