/* Tensor-core products over an axis whose range differs between the tasks of a tile.
 *
 * One factor is zero beyond each task's range, but the tasks share the other, and zero times
 * infinity is NaN. So the product is checked before it joins the addend, and what is not finite is
 * computed again a term at a time. */
#include "compiler/emit/products/products.h"

#include <math.h>

/* The product needs registers beside the addend's, so it is taken in batches. Those of wgmma are
 * as large as there is room for, since each is waited for. */
enum { LARGEST_BATCH = 64 };

/* The number that these digits of the coordinates make, lowest first. */
static Reg number_of(Builder *builder, const Digit *digits, int count, const Reg *coordinates) {
    Reg number = int_constant(builder, 0);
    for (int bit = 0; bit < count; bit++)
        if (digits[bit].weight)
            number = int_add(builder, number,
                             int_scale(builder,
                                       integer_digit(builder, coordinates[digits[bit].index],
                                                     digits[bit].weight, 2),
                                       1 << bit));
    return number;
}

/* The element of an operand at `coordinates`, from the lane that holds it. Along the indices of the
 * result its word is that of `point`, and along the summed axes the same in all lanes. */
static Reg from_registers(Emitter *emitter, const TileOp *op, const Tile *operand,
                          const Point *point, const Reg *coordinates) {
    Builder *builder = emitter->builder;
    const Fit *fit = op->contract.fit;
    const Layout *layout = &operand->fragment.layout;
    Reg wanted[MAX_INDICES], word = emit_i32(builder, 0);
    FOR_EACH_INDEX (index, operand->fragment.indices) {
        int digits = layout_digit_mask(layout, index);
        for (int k = 0; k < 2; k++)
            digits |= fit->in_word[k].index == index ? fit->in_word[k].weight : 0;
        wanted[index] = op->axes & INDEX_BIT(index)
                            ? int_bitwise(builder, T_AND, coordinates[index],
                                          int_constant(builder, INT32_MAX & ~digits))
                            : int_constant(builder, point->at[index] & ~digits);
    }
    for (int i = 0; i < operand->fragment.count; i++) {
        Point held = fragment_point(&operand->fragment, i);
        if (point_has(&held, fit->in_word[0]) || point_has(&held, fit->in_word[1]))
            continue;
        Reg is_it = emit_bool(builder, true);
        FOR_EACH_INDEX (index, operand->fragment.indices)
            is_it =
                emit_and(builder, is_it,
                         int_equal(builder, wanted[index], int_constant(builder, held.at[index])));
        word = emit_select(builder, is_it, operand_word(emitter, fit, operand, &held), word);
    }
    word = emit(
        builder, REG_I32,
        &(Instruction){
            T_SHUFFLE, .mode = SHUFFLE_INDEX, .result_count = 1,
            OPERANDS(word, int_as(builder, number_of(builder, layout->bits, LANE_BITS, coordinates),
                                  REG_I32))});
    Reg shift = int_scale(builder, number_of(builder, fit->in_word, 2, coordinates),
                          8 * (int64_t)type_bytes(fit->type));
    Reg element;
    word = emit_binary(builder, T_SHIFT_RIGHT, word, int_as(builder, shift, REG_I32));
    scalar_unpack(builder, fit->type, &word, 1, &element);
    return element;
}

/* An operand at these `offsets` along the summed axes, in the layout of the result. */
static Tile slice_operand(Emitter *emitter, const TileOp *op, int side, const Reg *offsets) {
    const Fit *fit = op->contract.fit;
    const TileOp *operand = op->operands.items[side];
    Tile slice = tile_blank(emitter, &op->layout, fit->batch | fit->own[side]);
    Tile held = fit->in_shared[side] ? (Tile){0} : operand_tile(emitter, op, side);
    View view = fit->in_shared[side] ? view_of(emitter, operand) : (View){0};
    Transfers reads = transfers_create(emitter, T_LOAD_SHARED, fit->type, slice.fragment.count);
    for (int i = 0; i < slice.fragment.count; i++) {
        Reg coordinates[MAX_INDICES];
        Point point = fragment_point(&slice.fragment, i);
        thread_coordinates(emitter, &slice.fragment.layout, slice.fragment.indices, &point,
                           coordinates);
        FOR_EACH_INDEX (axis, op->axes)
            coordinates[axis] = offsets[axis];
        if (held.elements)
            slice.elements[i] = from_registers(emitter, op, &held, &point, coordinates);
        else
            reads.addresses[i] = view_address(emitter, &view, coordinates);
    }
    if (!held.elements)
        emit_transfers(emitter, &reads, slice.elements);
    return slice;
}

/* Some of the registers of a result. */
typedef struct {
    int count;
    int numbers[LARGEST_BATCH]; /* an instruction's after another's; padding is -1 */
    Reg is_finite;              /* in this thread */
} Batch;

/* Adds the term at these `offsets` to the sums that lack the product, and have it in range. */
static void add_term(Emitter *emitter, const TileOp *op, const Reg *offsets, const Batch *batch,
                     const Carried *sums) {
    Builder *builder = emitter->builder;
    const Value *const *expressions = op->contract.expressions;
    Tile factors[2];
    for (int side = 0; side < 2; side++)
        if (!expressions[side])
            factors[side] = slice_operand(emitter, op, side, offsets);
    point_open(emitter, op->axes, offsets);
    for (int side = 0; side < 2; side++)
        if (expressions[side])
            factors[side] = emit_expression(emitter, expressions[side], &op->layout);
    Tile mask = emit_mask(emitter, op->axes, &op->layout);
    scope_close(emitter);

    for (const int *number = batch->numbers; number < batch->numbers + batch->count; number++) {
        if (*number < 0)
            continue;
        Point point = fragment_point(&sums->fragment, *number);
        Reg reals[2], sum = emit_read(builder, sums->variables[*number]);
        for (int side = 0; side < 2; side++)
            reals[side] = scalar_apply(builder, OP_CAST, TYPE_F32, op->contract.fit->type,
                                       (Reg[]){tile_at(&factors[side], &point)});
        Reg counts = emit_and(builder, emit_not(builder, batch->is_finite), tile_at(&mask, &point));
        emit_write(
            builder, sums->variables[*number],
            emit_select(builder, counts, emit_fma(builder, reals[ROWS], reals[COLUMNS], sum), sum));
    }
}

static void add_terms(Emitter *emitter, const TileOp *op, const Batch *batch, const Carried *sums) {
    Builder *builder = emitter->builder;
    Reg sizes[MAX_INDICES], offsets[MAX_INDICES];
    FOR_EACH_INDEX (axis, op->axes)
        sizes[axis] = int_constant(builder, emitter->scope->sizes[axis]);
    Reg count = int_constant(builder, (int64_t)tile_elements(op->axes, emitter->scope->sizes));
    Loop terms = loop_open(emitter, int_constant(builder, 0), count, int_constant(builder, 1), 0);
    split_number(emitter, terms.counter, op->axes, sizes, offsets);
    size_t reported = emitter->emitted->transfers.count; /* its loads stay out of the artifact */
    add_term(emitter, op, offsets, batch, sums);
    emitter->emitted->transfers.count = reported;
    loop_close(emitter, &terms);
}

typedef LIST(Batch) BatchList;

static BatchList list_batches(Emitter *emitter, const TileOp *op, const Fragment *fragment) {
    const Fit *fit = op->contract.fit;
    BatchList batches = {0};
    int size = op->contract.atom == ATOM_MMA     ? LARGEST_BATCH / 4
               : fragment->count > LARGEST_BATCH ? LARGEST_BATCH / 2
                                                 : LARGEST_BATCH;
    for (int i = 0; i < fragment->count; i++) {
        Point corner = fragment_point(fragment, i);
        if (point_has(&corner, fit->pair) || point_has(&corner, fit->upper))
            continue;
        if (!batches.count || batches.items[batches.count - 1].count == size)
            LIST_PUSH(emitter->arena, batches, (Batch){0});
        Batch *batch = &batches.items[batches.count - 1];
        for (int k = 0; k < 4; k++)
            batch->numbers[batch->count++] = accumulator_at(fit, fragment, &corner, k);
    }
    return batches;
}

/* Each batch overwrites the `products` of the last, or else ptxas would keep them all, and add them
 * at the end. */
static void multiply_batch(Emitter *emitter, const TileOp *op, Multiplier *multiplier,
                           const Batch *batch, Reg *products) {
    Tile sums = tile_blank(emitter, &op->layout, op->indices);
    for (int k = 0; k < batch->count; k++)
        if (batch->numbers[k] >= 0)
            sums.elements[batch->numbers[k]] = products[k];
    sums = multiplier(emitter, op, sums, true);
    for (int k = 0; k < batch->count; k++)
        if (batch->numbers[k] >= 0)
            products[k] = sums.elements[batch->numbers[k]];
}

/* A sum is finite only if all its terms are. If it overflows, no more than time is lost. */
static Reg sum_of(Builder *builder, const Reg *terms, int count) {
    if (count == 1)
        return terms[0];
    Reg half = sum_of(builder, terms, count / 2);
    return emit_binary(builder, T_ADD, half, sum_of(builder, terms + count / 2, count - count / 2));
}

/* Tasks that only pad the tile may have anything for factors, so theirs do not count. */
static Reg are_finite(Emitter *emitter, const Batch *batch, const Reg *products,
                      const Tile *exists) {
    Builder *builder = emitter->builder;
    Reg finite = emit_bool(builder, true), masks[LARGEST_BATCH], terms[LARGEST_BATCH];
    for (int k = 0; k < batch->count; k++)
        masks[k] = batch->numbers[k] < 0 ? 0 : exists->elements[batch->numbers[k]];
    for (int first = 0; first < batch->count; first++) {
        Reg mask = masks[first];
        int count = 0;
        for (int k = first; k < batch->count && mask; k++) {
            if (masks[k] == mask) {
                terms[count++] = products[k];
                masks[k] = 0;
            }
        }
        if (!count)
            continue;
        Reg size = emit_unary(builder, T_ABS, REG_F32, sum_of(builder, terms, count));
        Reg fits = emit_binary(builder, T_LESS, size, emit_f32(builder, INFINITY));
        finite = emit_and(builder, finite, emit_or(builder, emit_not(builder, mask), fits));
    }
    return finite;
}

static Tile multiply_at_edge(Emitter *emitter, const TileOp *op, Multiplier *multiplier,
                             Tile tile) {
    Builder *builder = emitter->builder;
    Reg zero = emit_f32(builder, 0), all_finite = emit_bool(builder, true), products[LARGEST_BATCH];
    for (int k = 0; k < LARGEST_BATCH; k++)
        products[k] = zero;
    Tile exists = emit_mask(emitter, op->indices & emitter->program->tasks, &op->layout);
    exists = tile_spread(emitter, &exists, &op->layout, op->indices);
    BatchList batches = list_batches(emitter, op, &tile.fragment);
    for (Batch *batch = batches.items; batch < batches.items + batches.count; batch++) {
        multiply_batch(emitter, op, multiplier, batch, products);
        batch->is_finite = are_finite(emitter, batch, products, &exists);
        all_finite = emit_and(builder, all_finite, batch->is_finite);
        for (int k = 0; k < batch->count; k++) {
            if (batch->numbers[k] < 0)
                continue;
            Reg *element = &tile.elements[batch->numbers[k]];
            *element = emit_select(builder, batch->is_finite,
                                   emit_binary(builder, T_ADD, *element, products[k]), *element);
        }
    }

    Carried sums = carried_create(emitter, TYPE_F32, 0, &tile);
    Reg lacking =
        emit(builder, REG_I32,
             &(Instruction){T_BALLOT, OPERANDS(emit_not(builder, all_finite)), .result_count = 1});
    Reg lacks_some =
        emit_not(builder, emit_binary(builder, T_EQUAL, lacking, emit_i32(builder, 0)));
    Reg thread = emitter->thread;
    branch_open(emitter);
    /* What follows from this number is not hoisted, to hold registers all through the kernel. */
    emitter->thread = int_assume(
        builder,
        emit(builder, REG_I32,
             &(Instruction){T_KEEP, OPERANDS(int_as(builder, thread, REG_I32)), .result_count = 1}),
        int_facts(builder, thread));
    for (size_t i = 0; i < batches.count; i++)
        add_terms(emitter, op, &batches.items[i], &sums);
    if (op->contract.atom == ATOM_WGMMA) /* TMA may overwrite what the threads have read */
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    emitter->thread = thread;
    branch_close(emitter, lacks_some);
    return carried_read(emitter, &sums);
}

Tile multiply_within_ranges(Emitter *emitter, const TileOp *op, Multiplier *multiplier) {
    Tile tile = addend_tile(emitter, op);
    if (!op->masked)
        return multiplier(emitter, op, tile, !op->operands.items[CONTRACT_ADDEND]);
    if (op->contract.atom == ATOM_MMA || tile.fragment.count <= LARGEST_BATCH)
        return multiply_at_edge(emitter, op, multiplier, tile);

    /* There is no room for a second copy of so many accumulators, and ptxas keeps them in place
     * only if a wgmma may be what wrote them last. So tiles within every range go unchecked. */
    Carried sums = carried_create(emitter, TYPE_F32, 0, &tile);
    Reg within = is_within_every_range(emitter, op->masked);
    Block *ways[2];
    for (int at_edge = 0; at_edge < 2; at_edge++) {
        branch_open(emitter);
        tile = carried_read(emitter, &sums);
        tile = at_edge ? multiply_at_edge(emitter, op, multiplier, tile)
                       : multiplier(emitter, op, tile, false);
        carried_write(emitter, &sums, &tile);
        scope_close(emitter);
        ways[at_edge] = block_close(emitter->builder);
    }
    emit_if(emitter->builder, within, ways[0], ways[1]);
    return carried_read(emitter, &sums);
}
