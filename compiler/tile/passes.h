/* From a kernel's Schedule to Tile IR that compiler/emit can turn into thread IR. No pass here
 * knows a workload or a cost: each carries out what the Schedule says. */
#ifndef DFC_COMPILER_TILE_PASSES_H
#define DFC_COMPILER_TILE_PASSES_H

#include "ir/tile/builder.h"

/* Builds the Tile IR and runs all passes, with a verification after each. Unless `listing` is NULL,
 * the IR is printed there after each too. To trace the kernel, give the program as it was written,
 * with its marks; else NULL. NULL after an error. */
TileKernel *tile_compile(const KernelSchedule *schedule, const Program *marked, Text *listing,
                         Diagnostics *diagnostics);

/* Names each range and payload of `marked` that the kernel does not record. */
void warn_of_lost_marks(const TileKernel *kernel, const Program *marked, Diagnostics *diagnostics);

typedef struct {
    const char *name;
    void (*run)(TileKernel *kernel);
} TilePass;

/* In order. The last has no name. */
extern const TilePass tile_passes[];

/* Fills an empty kernel with loops, loads, arithmetic and stores. */
void tile_build(TileKernel *kernel, const KernelSchedule *schedule, const Program *marked);

void assign_layouts(TileKernel *kernel);
void hoist_invariants(TileKernel *kernel);
void premask_scores(TileKernel *kernel);
void load_ahead(TileKernel *kernel);
void join_accesses(TileKernel *kernel);
void promote_to_shared(TileKernel *kernel);
void privatize_additions(TileKernel *kernel);
void select_atoms(TileKernel *kernel);
void pipeline_loops(TileKernel *kernel);
void specialize_warps(TileKernel *kernel);
void peel_edges(TileKernel *kernel);
void overlap_products(TileKernel *kernel);
void synchronize_threads(TileKernel *kernel);
void allocate_shared(TileKernel *kernel);

/* The rings whose buffers the operations in a block use, by how. */
typedef struct {
    RingSet read_by_threads;
    RingSet read_by_heads, read_by_tails;
    RingSet read_by_wgmma; /* those two, and any other product */
    RingSet read_alone;    /* by a product that is neither */
} RingUses;

RingUses ring_uses(const TileBlock *block);

/* Gives a loop both its bounds as operands, which are made at the cursor. */
void make_bounds_explicit(TileBuilder *builder, TileOp *loop);
/* Zeroes these buffers of rings beyond the ranges, where their schedule asks for that. A copy
 * brings whole boxes or vectors, and with them whatever lies there. */
void zero_edges(TileBuilder *builder, const TileOpList *buffers);
/* A gathered row, as in x[token[i], k], is the same in every round. Its number is loaded before the
 * loop, or each round's copies would wait for it. Beyond a ragged task's range it is -1. */
void hoist_row_numbers(TileBuilder at_loop, TileOp *copy);
/* Within a loop that has explicit bounds: frees the rings' stages if this round is its last. */
void free_after_last_round(TileBuilder *builder, TileOp *loop, RingSet rings);

#endif
