/* Reads and writes of tiles in shared memory. */
#include "compiler/lower/thread/emitter.h"

Reg view_address(Emitter *emitter, const View *view, const Reg *coordinates) {
    Builder *builder = emitter->builder;
    Reg offset = int_constant(builder, 0);
    for (int i = 0; i < view->layout.digit_count; i++) {
        const SharedDigit *digit = &view->layout.digits[i];
        Reg value = integer_digit(builder, coordinates[digit->index], digit->weight, digit->count);
        offset = int_add(builder, offset, int_scale(builder, value, digit->stride));
    }
    return swizzled_address(emitter, view, offset);
}

Reg swizzled_address(Emitter *emitter, const View *view, Reg offset) {
    Builder *builder = emitter->builder;
    if (view->layout.swizzle) {
        int pieces = view->layout.swizzle / SWIZZLE_PIECE;
        Reg piece = integer_digit(builder, offset, SWIZZLE_PIECE, pieces);
        Reg moved = int_bitwise(builder, T_XOR, piece,
                                integer_digit(builder, offset, SWIZZLE_LINE, pieces));
        offset = int_add(builder, offset,
                         int_scale(builder, int_subtract(builder, moved, piece), SWIZZLE_PIECE));
    }
    return int_add(builder, view->base, offset);
}

static Reg address_at(Emitter *emitter, const View *view, const Layout *layout, IndexSet indices,
                      const Point *point) {
    Reg coordinates[MAX_INDICES];
    for (int i = 0; i < view->layout.digit_count; i++)
        indices |= INDEX_BIT(view->layout.digits[i].index);
    thread_coordinates(emitter, layout, indices, point, coordinates);
    return view_address(emitter, view, coordinates);
}

static Transfers locate_in_view(Emitter *emitter, Opcode opcode, const View *view,
                                const Fragment *fragment) {
    Transfers transfers = transfers_create(emitter, opcode, view->type, fragment->count);
    for (int i = 0; i < fragment->count; i++) {
        Point point = fragment_point(fragment, i);
        transfers.addresses[i] =
            address_at(emitter, view, &fragment->layout, fragment->indices, &point);
    }
    return transfers;
}

/* ldmatrix takes the address of a 16-byte row from each lane, eight lanes a matrix, and deals each
 * row out to four lanes, or each column if it transposes. stmatrix does the reverse. */
typedef struct {
    bool transposed;
    Digit in_word; /* the elements of a word are its multiples */
    int selector_count;
    Digit selectors[2]; /* the registers' digits that tell the matrices apart */
    Layout rows;        /* whose address each lane gives */
} MatrixMove;

static bool goes_along(const Digit *bits, int count, int index, int weight) {
    for (int bit = 0; bit < count; bit++)
        if (!digit_equal(bits[bit], (Digit){index, weight << bit}))
            return false;
    return true;
}

static void add_selector(MatrixMove *move, const Fragment *fragment, Layout *taken, Digit digit) {
    if (move->selector_count == 2 || !digit.weight ||
        !(fragment->indices & INDEX_BIT(digit.index)) ||
        !layout_leaves(taken, fragment->sizes, digit) ||
        !layout_leaves(&fragment->layout, fragment->sizes, digit) ||
        (digit.index == move->in_word.index && digit.weight >= move->in_word.weight &&
         digit.weight <
             (move->transposed ? 2 * move->in_word.weight : fragment->layout.bits[0].weight)))
        return;
    taken->bits[move->selector_count] = digit;
    move->rows.bits[3 + move->selector_count] = digit;
    move->selectors[move->selector_count++] = digit;
}

static bool plan_matrix_move(const Emitter *emitter, const View *view, const Fragment *fragment,
                             MatrixMove *move) {
    const Digit *bits = fragment->layout.bits;
    const SharedDigit *row = &view->layout.digits[0];
    int bytes = view->layout.element_bytes, per_word = 4 / bytes;
    if (bytes > 4 || !view->layout.digit_count || row->weight > 1 ||
        row->count * bytes % SWIZZLE_PIECE ||
        (view->layout.digit_count > 1 && row[1].stride % SWIZZLE_PIECE))
        return false;
    int taken_in_row = layout_digit_mask(&fragment->layout, row->index) & (4 * per_word - 1);
    *move = (MatrixMove){.rows = fragment->layout};
    if (goes_along(bits, 2, row->index, per_word) && taken_in_row == 3 * per_word) {
        move->in_word = (Digit){row->index, 1};
        for (int bit = 0; bit < 3; bit++)
            move->rows.bits[bit] = bits[2 + bit];
    } else if (bytes == 2 && goes_along(bits + 2, 3, row->index, 1) &&
               layout_leaves(&fragment->layout, fragment->sizes,
                             (Digit){bits[0].index, bits[0].weight / 2})) {
        move->transposed = true;
        move->in_word = move->rows.bits[0] = (Digit){bits[0].index, bits[0].weight / 2};
        move->rows.bits[1] = bits[0];
        move->rows.bits[2] = bits[1];
    } else {
        return false;
    }
    move->rows.bits[3] = move->rows.bits[4] = (Digit){0};
    Layout taken = {0};
    for (int i = 0; i < 2; i++)
        add_selector(move, fragment, &taken, emitter->matrix_order[i]);
    FOR_EACH_INDEX (index, fragment->indices)
        for (int weight = 1; weight < fragment->sizes[index]; weight *= 2)
            add_selector(move, fragment, &taken, (Digit){index, weight});
    return true;
}

/* The registers that one instruction moves, matrix by matrix, from that of `first`. */
static void list_matrices(const MatrixMove *move, const Fragment *fragment, const Point *first,
                          int per_word, int *registers) {
    for (int matrix = 0; matrix < 1 << move->selector_count; matrix++) {
        Point point = *first;
        for (int bit = 0; bit < move->selector_count; bit++)
            point.at[move->selectors[bit].index] +=
                (matrix >> bit & 1) * move->selectors[bit].weight;
        for (int k = 0; k < per_word; k++, point.at[move->in_word.index] += move->in_word.weight)
            *registers++ = fragment_register(fragment, &point);
    }
}

static void move_matrices(Emitter *emitter, Opcode opcode, const View *view, const MatrixMove *move,
                          const Tile *tile) {
    Builder *builder = emitter->builder;
    int per_word = 4 / view->layout.element_bytes, matrices = 1 << move->selector_count;
    bool *moved = ARENA_ARRAY(emitter->arena, bool, (size_t)tile->fragment.count);
    for (int i = 0; i < tile->fragment.count; i++) {
        if (moved[i])
            continue;
        Point first = fragment_point(&tile->fragment, i);
        Reg operands[5] = {
            int_as(builder, address_at(emitter, view, &move->rows, 0, &first), REG_I32)};
        Reg elements[16];
        int registers[16], count = matrices * per_word;
        list_matrices(move, &tile->fragment, &first, per_word, registers);
        Instruction model = {opcode, .mode = move->transposed, .operands = operands,
                             .operand_count = 1};
        if (opcode == T_STORE_MATRIX) {
            for (int k = 0; k < count; k++)
                elements[k] = tile->elements[registers[k]];
            scalar_pack(builder, view->type, elements, count, operands + 1);
            model.operand_count += matrices;
            emit(builder, REG_I32, &model);
        } else {
            model.result_count = matrices;
            Reg word = emit(builder, REG_I32, &model);
            scalar_unpack(builder, view->type, (Reg[]){word, word + 1, word + 2, word + 3}, count,
                          elements);
        }
        for (int k = 0; k < count; k++) {
            tile->elements[registers[k]] = elements[k];
            moved[registers[k]] = true;
        }
    }
}

void view_write(Emitter *emitter, const View *view, const Tile *tile) {
    MatrixMove write;
    if (emitter->sketch->target->store_matrix &&
        reg_equals(emitter->builder, thread_owns(emitter, &tile->fragment), true) &&
        plan_matrix_move(emitter, view, &tile->fragment, &write)) {
        move_matrices(emitter, T_STORE_MATRIX, view, &write, tile);
        return;
    }
    Transfers transfers = locate_in_view(emitter, T_STORE_SHARED, view, &tile->fragment);
    for (int i = 0; i < transfers.count; i++)
        transfers.conditions[i] = thread_owns(emitter, &tile->fragment);
    emit_transfers(emitter, &transfers, tile->elements);
}

Transfer view_read(Emitter *emitter, const View *view, Tile *tile) {
    MatrixMove move;
    if (plan_matrix_move(emitter, view, &tile->fragment, &move)) {
        move_matrices(emitter, T_LOAD_MATRIX, view, &move, tile);
        return (Transfer){.bytes = 4 << move.selector_count, .by_matrix = true};
    }
    Transfers transfers = locate_in_view(emitter, T_LOAD_SHARED, view, &tile->fragment);
    return emit_transfers(emitter, &transfers, tile->elements);
}

Reg claim_scratch(Emitter *emitter, int bytes) {
    emitter->scratch_bytes = greatest(emitter->scratch_bytes, bytes);
    emit_barrier(emitter);
    return int_offset(emitter->builder, emitter->shared, emitter->sketch->pipeline.scratch_at);
}
