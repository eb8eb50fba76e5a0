/* What the files that store and merge parts share. `corner` has, for each task that a slice cuts,
 * where the slice starts in the task tile. */
#ifndef DFC_COMPILER_EMIT_SCHEDULERS_PARTS_H
#define DFC_COMPILER_EMIT_SCHEDULERS_PARTS_H

#include "compiler/emit/schedulers/schedulers.h"

/* parts.c */

static inline int count_states(const TileOp *merge) {
    return (int)merge->merge->states.count;
}

/* The address of state `i` in a slot. */
Reg state_in_slot(Emitter *emitter, const TileType *states, int i, Reg slot);
/* The row-major number in the task tile, over `indices`, of a thread's register at `point`. */
Reg number_in_tile(Emitter *emitter, const Layout *layout, IndexSet indices, const Point *point,
                   const Reg *corner);
/* Loads or stores a tile of state `i`. */
void move_state(Emitter *emitter, Opcode opcode, const TileType *states, int i, Reg slot,
                const Reg *corner, Reg condition, Tile *tile);
/* A slice of part `number`, which may differ between lanes. A compact state is left blank. */
Tile *load_part(Emitter *emitter, const TileOp *merge, const Parts *parts, Reg number,
                const Reg *corner, Reg condition);
/* The fold's `reduce` of two sets of states; or the left ones, unless the right ones exist. */
Tile *combine_states(Emitter *emitter, const TileOp *merge, const Tile *left, const Tile *right,
                     Reg exists);
/* Variables for a slice's states. */
Carried *zeroed_states(Emitter *emitter, const TileOp *merge);

/* The parts that are loaded together: `count` from `first` on, as far as they exist. */
typedef struct {
    Reg first;
    int count;
    Reg exists[MOST_PARTS_IN_FLIGHT + 1];
    Tile *loaded[MOST_PARTS_IN_FLIGHT + 1];
} PartBatch;

/* polled_parts.c */

/* Before a state is stored. */
void encode_polled(Emitter *emitter, Tile *tile);
/* Loads the batch until the warp has all of it. */
void poll_batch(Emitter *emitter, const TileOp *merge, const Parts *parts, const Reg *corner,
                PartBatch *batch);
void clear_polled_slice(Emitter *emitter, const TileOp *merge, const Parts *parts,
                        const Reg *corner);

/* compact_parts.c */

static inline bool is_compact(const Emitter *emitter, int state) {
    return emitter->scheduler->compact.vector && emitter->scheduler->compact.state == state;
}

void store_compact_state(Emitter *emitter, const TileType *state, Reg address, const Tile *tile);
/* Returns the merged slice. There are at least `fewest` parts. */
Tile *merge_compact_parts(Emitter *emitter, const TileOp *merge, const Parts *parts,
                          const Reg *corner, int fewest);
void discard_compact_slice(Emitter *emitter, const TileOp *merge, const Parts *parts,
                           const Reg *corner);

#endif
