/* The sums of a tensor-core product, a term at a time, in a loop over the summed axes. This is
 * slow, but leaves out exactly the terms beyond each task's range, and takes few registers. */
#include "compiler/emit/products/products.h"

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

/* The thread's number, as a value of which the optimizer knows nothing. What follows from it is not
 * hoisted, to hold registers all through the kernel. */
static Reg unhoistable_thread(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg thread = emit(builder, REG_I32,
                      &(Instruction){T_KEEP, OPERANDS(int_as(builder, emitter->thread, REG_I32)),
                                     .result_count = 1});
    return int_assume(builder, thread, int_facts(builder, emitter->thread));
}

void add_term_by_term(Emitter *emitter, const TileOp *op, const BatchList *batches,
                      const Carried *sums) {
    Reg thread = emitter->thread;
    emitter->thread = unhoistable_thread(emitter);
    for (size_t i = 0; i < batches->count; i++)
        add_terms(emitter, op, &batches->items[i], sums);
    if (op->contract.fit->in_shared[COLUMNS]) /* TMA may overwrite what the threads have read */
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    emitter->thread = thread;
}
