/* Picks the atom of each read and write of shared memory, and of each lookup in a small table.
 * These follow from the layouts, so the Schedule leaves them open. */
#include "compiler/tile/passes.h"

#include "ir/layout/matrix.h"

typedef struct {
    TileKernel *kernel;
    bool *ordered; /* by id */
} Selector;

/* ldmatrix should deliver an operand's words in the order in which the instruction takes them. */
static void order_reads(Selector *selector, TileOp *op, Digit first, Digit second) {
    if (selector->ordered[op->id])
        return;
    selector->ordered[op->id] = true;
    if (op->opcode == TILE_READ && tile_shared_layout(op->operands.items[0])) {
        op->move.order[0] = first;
        op->move.order[1] = second;
    }
    for (size_t i = 0; i < op->operands.count && op->opcode == TILE_MAP; i++)
        order_reads(selector, op->operands.items[i], first, second);
}

static bool moves_as_matrices(const Selector *selector, const TileOp *op) {
    const TileOp *buffer = op->operands.items[0];
    const SharedLayout *layout = tile_shared_layout(buffer);
    Fragment fragment = tile_fragment(selector->kernel, op);
    /* The rows of a halo, as its readers see them, overlap and are not aligned. */
    bool has_halo = buffer->opcode == TILE_VIEW && tile_ring_of(buffer) < 0;
    bool has_records = buffer->opcode == TILE_VIEW && buffer->view.position;
    return layout && !has_halo && !has_records &&
           matrix_move_plan(&(MatrixMove){0}, layout, &fragment, op->move.order);
}

/* stmatrix has no predicate, so no two threads may hold the same element. */
static bool is_held_once(const Selector *selector, const TileOp *op) {
    Fragment fragment = tile_fragment(selector->kernel, op);
    return layout_thread_mask(&fragment.layout, fragment.indices) ==
           (unsigned)role_threads(&selector->kernel->frame, 0) - 1;
}

/* Where the threads do not share a tile, their lanes may have parted. */
static bool can_shuffle(const Selector *selector, const TileOp *load) {
    Fragment fragment = tile_fragment(selector->kernel, load);
    return load->access.table && layout_thread_mask(&fragment.layout, fragment.indices) &&
           fragment.count > 1;
}

static void select_atom(TileOp *op, void *context) {
    Selector *selector = context;
    if (op->opcode == TILE_CONTRACT && op->contract.atom >= FIRST_TENSOR_ATOM) {
        const Fit *fit = op->contract.fit;
        order_reads(selector, op->operands.items[ROWS], fit->upper, fit->half);
        order_reads(selector, op->operands.items[COLUMNS], fit->half, (Digit){0});
    }
    if (op->opcode == TILE_LOAD && can_shuffle(selector, op))
        op->access.atom = ATOM_SHUFFLE;
    if (op->opcode == TILE_READ && moves_as_matrices(selector, op))
        op->move.atom = ATOM_LDMATRIX;
    if (op->opcode == TILE_WRITE && op->operands.items[WRITE_VALUE] &&
        target_has_atom(selector->kernel->frame.target, ATOM_STMATRIX) &&
        is_held_once(selector, op) && moves_as_matrices(selector, op))
        op->move.atom = ATOM_STMATRIX;
}

void select_atoms(TileKernel *kernel) {
    tile_walk(kernel->body, select_atom, &(Selector){kernel, TILE_TABLE(kernel, bool)});
}
