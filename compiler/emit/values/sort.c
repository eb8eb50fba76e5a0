/* A bitonic sorting network that keeps only the greatest keys.
 *
 * The tile is cut into lists as long as the result's row, and each is sorted. Two sorted lists then
 * become one: place j takes the greater of a[j] and b[last - j]. Those are the greatest of both, in
 * an order that first falls and then rises, which a logarithmic number of steps sorts.
 *
 * A step compares places that differ in some digits. The layout says whether those lie in one
 * thread, in one warp or further apart. */
#include "compiler/emit/emitter.h"

typedef struct {
    Emitter *emitter;
    const TileOp *op;
    Fragment fragment; /* of a list, which is laid out as the result is */
    int row, length;   /* the result's axis */
} Sort;

static Reg as_stored(const Sort *sort, Reg key) {
    return scalar_to_storage(sort->emitter->builder, sort->op->type, key);
}

/* The thread bits that have these digits of a place. */
static unsigned threads_of(const Sort *sort, int digits) {
    unsigned threads = 0;
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++) {
        Digit digit = sort->fragment.layout.bits[bit];
        threads |= digit.index == sort->row && (digit.weight & digits) ? 1U << bit : 0;
    }
    return threads;
}

/* For each register, the key whose place differs in `digits`, from the list of the thread that also
 * differs in `threads`. */
static Reg *opposite(const Sort *sort, Reg *list, int digits, unsigned threads) {
    int count = sort->fragment.count;
    Reg *theirs = swap_between_threads(sort->emitter, sort->op->operands.items[SORT_SCRATCH], list,
                                       count, sort->op->type, threads | threads_of(sort, digits));
    Reg *others = ARENA_ARRAY(sort->emitter->arena, Reg, (size_t)count);
    for (int i = 0; i < count; i++) {
        Point point = fragment_point(&sort->fragment, i);
        point.at[sort->row] ^= digits & ~layout_digit_mask(&sort->fragment.layout, sort->row);
        others[i] = as_stored(sort, theirs[fragment_register(&sort->fragment, &point)]);
    }
    return others;
}

/* Both results of a pair of 64-bit keys come from one comparison. */
static Reg extreme(const Sort *sort, Opcode opcode, Reg one, Reg other) {
    Builder *builder = sort->emitter->builder;
    if (sort->op->type == TYPE_I32)
        return emit_binary(builder, opcode, one, other);
    Reg first = one < other ? one : other, second = one < other ? other : one;
    Reg rises = emit_binary(builder, T_LESS, first, second);
    return opcode == T_MAX ? emit_select(builder, rises, second, first)
                           : emit_select(builder, rises, first, second);
}

/* Of two places that differ in `digits`, the earlier gets the greater key. */
static void compare_places(const Sort *sort, Reg *list, int digits) {
    Builder *builder = sort->emitter->builder;
    const Reg *others = opposite(sort, list, digits, 0);
    int highest = power_of_two_above(digits + 1) / 2;
    unsigned thread = threads_of(sort, highest);
    for (int i = 0; i < sort->fragment.count && !thread; i++) {
        bool is_later = fragment_point(&sort->fragment, i).at[sort->row] & highest;
        list[i] = extreme(sort, is_later ? T_MIN : T_MAX, list[i], others[i]);
    }
    for (int i = 0; i < sort->fragment.count && thread; i++) {
        Reg is_later = int_equal(builder, thread_bits(sort->emitter, __builtin_ctz(thread), 1),
                                 int_constant(builder, 1));
        Reg is_less = emit_binary(builder, T_LESS, list[i], others[i]);
        list[i] = emit_select(builder, emit_binary(builder, T_XOR, is_less, is_later), others[i],
                              list[i]);
    }
}

/* Sorts each `span` places, which must first fall and then rise, or the reverse. */
static void sort_bitonic(const Sort *sort, Reg *list, int span) {
    for (int digit = span / 2; digit > 0; digit /= 2)
        compare_places(sort, list, digit);
}

static void sort_list(const Sort *sort, Reg *list, int length) {
    for (int span = 2; span <= length; span *= 2) {
        compare_places(sort, list, span - 1);
        sort_bitonic(sort, list, span / 2);
    }
}

/* `other` is that of the thread that differs in `threads`. */
static void merge_lists(const Sort *sort, Reg *list, Reg *other, unsigned threads) {
    const Reg *reversed = opposite(sort, other, sort->length - 1, threads);
    for (int i = 0; i < sort->fragment.count; i++)
        list[i] = extreme(sort, T_MAX, list[i], reversed[i]);
    sort_bitonic(sort, list, sort->length);
}

/* The lists that lie in this thread's registers, by the first of their keys along `axis`; NULL for
 * those of other threads. */
static Reg **deal_keys(const Sort *sort, int axis, int list_count) {
    Emitter *emitter = sort->emitter;
    Builder *builder = emitter->builder;
    const TileOp *op = sort->op;
    Tile keys = spread_of(emitter, op->operands.items[SORT_KEYS], &op->reduce.input,
                          op->indices ^ op->axes);
    Tile mask = emit_mask(emitter, op->masked, &op->reduce.input);
    Reg nothing = as_stored(sort, int_constant(builder, type_least(op->type)));
    /* A row that is longer than the tile goes on in threads that only repeat the first one's keys.
     */
    unsigned further = threads_of(sort, -power_of_two_above(emitter->scope->sizes[axis]));
    Reg has_keys = int_equal(
        builder, int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, further)),
        int_constant(builder, 0));
    Reg **lists = ARENA_ARRAY(emitter->arena, Reg *, (size_t)list_count);
    for (int i = 0; i < keys.fragment.count; i++) {
        Point point = fragment_point(&keys.fragment, i);
        Reg **list = &lists[point.at[axis] / sort->length];
        *list = *list ? *list : tile_filled(emitter, &op->layout, op->indices, nothing).elements;
        Reg counts = emit_and(builder, has_keys, tile_at(&mask, &point));
        point.at[sort->row] = point.at[axis] % sort->length;
        (*list)[fragment_register(&sort->fragment, &point)] =
            emit_select(builder, counts, as_stored(sort, keys.elements[i]), nothing);
    }
    return lists;
}

Tile emit_sort(Emitter *emitter, const TileOp *op) {
    const int *sizes = emitter->scope->sizes;
    int axis = innermost(op->axes & ~op->indices), row = innermost(op->axes & op->indices);
    Tile result = tile_blank(emitter, &op->layout, op->indices);
    Sort sort = {emitter, op, result.fragment, row, sizes[row]};
    int list_count = round_up(sizes[axis], sort.length) / sort.length;
    Reg **lists = deal_keys(&sort, axis, list_count);
    for (int i = 0; i < list_count; i++) {
        if (lists[i])
            sort_list(&sort, lists[i], least(sort.length, power_of_two_above(sizes[axis])));
        if (lists[i] && i > 0)
            merge_lists(&sort, lists[0], lists[i], 0);
    }
    for (int bit = 0; bit < MAX_THREAD_BITS; bit++)
        if (op->reduce.input.bits[bit].index == axis &&
            op->reduce.input.bits[bit].weight >= sort.length)
            merge_lists(&sort, lists[0], lists[0], 1U << bit);

    const TileOp *earlier = op->operands.items[SORT_EARLIER];
    if (earlier)
        merge_lists(&sort, lists[0], spread_of(emitter, earlier, &op->layout, op->indices).elements,
                    0);
    for (int i = 0; i < result.fragment.count; i++)
        result.elements[i] = scalar_from_storage(emitter->builder, op->type, lists[0][i]);
    return result;
}
