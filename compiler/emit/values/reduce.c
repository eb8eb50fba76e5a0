/* Reductions: within a thread's registers, then across lanes, then across warps, then across a
 * cluster. All the threads that hold a result combine the same operands in the same order, so they
 * agree on its bits. */
#include "compiler/emit/emitter.h"

enum { LANE_MASK = WARP_SIZE - 1 };

static Reg combine(Emitter *emitter, const TileOp *op, Reg left, Reg right) {
    return scalar_apply(emitter->builder, reduction_operation(op->reduce.op), op->type, op->type,
                        (Reg[]){left, right});
}

/* Hides the known range of integers. Otherwise each step of a chain would get its own width, which
 * takes more instructions and registers than the type's full width throughout. */
static Tile at_full_range(Emitter *emitter, Type type, Tile tile) {
    if (!type_is_integer(type))
        return tile;
    Carried carried = carried_create(emitter, type, 0, &tile);
    return carried_read(emitter, &carried);
}

static Tile reduce_registers(Emitter *emitter, const TileOp *op, const Tile *terms) {
    Tile partial = at_full_range(
        emitter, op->type,
        spread_of(emitter, op->operands.items[REDUCE_START], &op->layout, op->indices));
    Tile mask = emit_mask(emitter, op->masked, &terms->fragment.layout);
    for (int i = 0; i < terms->fragment.count; i++) {
        Point point = fragment_point(&terms->fragment, i);
        Reg *sum = &partial.elements[fragment_register(&partial.fragment, &point)];
        Reg more = combine(emitter, op, *sum, terms->elements[i]);
        *sum = scalar_apply(emitter->builder, OP_SELECT, op->type, op->type,
                            (Reg[]){tile_at(&mask, &point), more, *sum});
    }
    return at_full_range(emitter, op->type, partial);
}

Tile reduce_across(Emitter *emitter, const TileOp *op, const TileOp *scratch, unsigned threads,
                   Tile tile) {
    for (int bit = 0; bit < LANE_BITS; bit++)
        for (int i = 0; i < tile.fragment.count && (threads >> bit & 1); i++)
            tile.elements[i] = combine(emitter, op, tile.elements[i],
                                       shuffle(emitter, op->type, tile.elements[i], SHUFFLE_XOR,
                                               int_constant(emitter->builder, 1 << bit)));
    unsigned warps = threads & ~(unsigned)LANE_MASK;
    if (!warps)
        return tile;

    Reg **parts =
        gather_across_warps(emitter, scratch, tile.elements, tile.fragment.count, op->type, warps);
    for (int count = 1 << __builtin_popcount(warps); count > 1; count /= 2)
        for (int k = 0; k < count / 2; k++)
            for (int i = 0; i < tile.fragment.count; i++)
                parts[k][i] = combine(emitter, op, parts[k][i], parts[k + count / 2][i]);
    return (Tile){tile.fragment, parts[0]};
}

/* An exchange across warps has had the barrier that this one needs. */
static Tile reduce_across_cluster(Emitter *emitter, const TileOp *op, Tile tile) {
    if (op->reduce.threads < WARP_SIZE)
        emit_barrier(emitter);
    Reg *parts = gather_across_cluster(emitter, op->type, &tile);
    int count = tile.fragment.count;
    for (int apart = count; apart < emitter->kernel->cluster * count; apart *= 2)
        for (int i = 0; i + apart < emitter->kernel->cluster * count; i++)
            if (i % (2 * apart) < count)
                parts[i] = combine(emitter, op, parts[i], parts[i + apart]);
    return (Tile){tile.fragment, parts};
}

Tile emit_reduce(Emitter *emitter, const TileOp *op) {
    TileOp *const *operands = op->operands.items;
    if (op->reduce.across) {
        Tile tile =
            reduce_across(emitter, op, operands[REDUCE_SCRATCH], op->reduce.threads,
                          spread_of(emitter, operands[REDUCE_TERMS], &op->layout, op->indices));
        return op->reduce.clustered ? reduce_across_cluster(emitter, op, tile) : tile;
    }
    Tile terms =
        spread_of(emitter, operands[REDUCE_TERMS], &op->reduce.input, op->indices | op->axes);
    return reduce_registers(emitter, op, &terms);
}
