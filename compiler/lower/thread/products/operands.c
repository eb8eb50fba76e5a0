/* The factors of a product, as its instructions take them. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/products/products.h"

/* The tensor cores add 8-bit float products with fewer bits than an f32 has. */
enum { FLOAT8_TERMS = 128 };

/* For a factor over `indices`, which the other tasks share: whether each position is in the range
 * of any of those. */
static Tile mask_of_union(Emitter *emitter, int axis, const Layout *layout, IndexSet indices) {
    const Index *range = &emitter->program->indices.items[axis];
    indices &= INDEX_BIT(axis) | bounds_indices(emitter->program, INDEX_BIT(axis));
    Tile low = emit_along_edge(emitter, range->low, false, layout, indices);
    Tile high = emit_along_edge(emitter, range->high, true, layout, indices);
    Tile mask = emit_spread(emitter, value_index(emitter->program, axis), layout, indices);
    for (int i = 0; i < mask.fragment.count; i++) {
        Point point = fragment_point(&mask.fragment, i);
        mask.elements[i] = int_within(emitter->builder, mask.elements[i], tile_at(&low, &point),
                                      tile_at(&high, &point));
    }
    return mask;
}

static Tile emit_factor(Emitter *emitter, const Value *value, int side, const Layout *layout) {
    const Product *product = emitter->tiling->products[value->id];
    const Value *factor = product->contraction.factors[side];
    IndexSet indices = product_operand_indices(product, value, side);
    Tile tile = emit_spread(emitter, factor, layout, indices);
    Reg zero = scalar_constant(emitter->builder, factor->type, (Number){0});
    FOR_EACH_INDEX (axis, product->operands[side].masked & ~emitter->scope->inside) {
        bool shared = bounds_indices(emitter->program, INDEX_BIT(axis)) & ~indices;
        Tile mask = shared ? mask_of_union(emitter, axis, layout, indices)
                           : emit_mask(emitter, INDEX_BIT(axis), layout);
        for (int i = 0; i < tile.fragment.count; i++) {
            Point point = fragment_point(&tile.fragment, i);
            tile.elements[i] =
                scalar_apply(emitter->builder, OP_SELECT, factor->type, factor->type,
                             (Reg[]){tile_at(&mask, &point), tile.elements[i], zero});
        }
    }
    return tile;
}

View operand_view(Emitter *emitter, const Value *value, int side) {
    const Product *product = emitter->tiling->products[value->id];
    const Operand *operand = &product->operands[side];
    const Value *factor = product->contraction.factors[side];
    if (operand->feed == FEED_STAGED)
        return (View){int_offset(emitter->builder, emitter->shared, operand->staged_at),
                      factor->type, operand->staged_as};
    record_transfer(emitter, access_of_load(&emitter->sketch->analysis, factor),
                    (Transfer){VECTOR_BYTES, !operand->in_place, operand->in_place,
                               .narrowing = NARROWED_BY_NOTHING},
                    &operand->layout);
    return ring_view(emitter, factor, !operand->in_place);
}

void stage_operand(Emitter *emitter, const Value *value, int side) {
    const Product *product = emitter->tiling->products[value->id];
    const Operand *operand = &product->operands[side];
    if (operand->feed != FEED_STAGED)
        return;
    Value masked = *product->contraction.factors[side];
    /* It fills the operand's whole tile, also along an index that it does not vary with. */
    masked.free |= product_operand_indices(product, value, side) |
                   bounds_indices(emitter->program, operand->masked);
    Scope *home = home_of(emitter, &masked);
    const Scope **last = &emitter->staged[2 * value->id + (unsigned)side];
    if (*last == home)
        return;
    *last = home;
    Scope *here = move_to(emitter, home);
    View view = operand_view(emitter, value, side);
    Tile tile = emit_factor(emitter, value, side, &operand->staging);
    emit_barrier(emitter);
    view_write(emitter, &view, &tile);
    if (operand->in_place)
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    emit_barrier(emitter);
    move_to(emitter, here);
}

Tile emit_operand(Emitter *emitter, const Value *value, int side) {
    const Product *product = emitter->tiling->products[value->id];
    const Operand *operand = &product->operands[side];
    stage_operand(emitter, value, side);
    Digit outer[2] = {emitter->matrix_order[0], emitter->matrix_order[1]};
    emitter->matrix_order[0] = side == ROWS ? product->upper : product->half;
    emitter->matrix_order[1] = side == ROWS ? product->half : (Digit){0};
    Tile tile;
    if (operand->feed == FEED_REGISTERS) {
        tile = emit_factor(emitter, value, side, &operand->layout);
    } else {
        View view = operand_view(emitter, value, side);
        tile =
            tile_create(emitter, &operand->layout, product_operand_indices(product, value, side));
        view_read(emitter, &view, &tile);
    }
    emitter->matrix_order[0] = outer[0];
    emitter->matrix_order[1] = outer[1];
    return tile;
}

bool point_has(const Point *point, Digit digit) {
    return point->at[digit.index] & digit.weight;
}

Point point_sum(const Point *left, const Point *right) {
    Point sum;
    for (int index = 0; index < MAX_INDICES; index++)
        sum.at[index] = left->at[index] + right->at[index];
    return sum;
}

PointList depth_steps(Emitter *emitter, const Value *value) {
    const Product *product = emitter->tiling->products[value->id];
    Fragment summed =
        fragment_make(&product->operands[ROWS].layout, value->bound, emitter->tiling->sizes);
    PointList steps = {0};
    for (int i = 0; i < summed.count; i++) {
        Point point = fragment_point(&summed, i);
        if (!point_has(&point, product->in_word[0]) && !point_has(&point, product->in_word[1]) &&
            !point_has(&point, product->half))
            LIST_PUSH(emitter->arena, steps, point);
    }
    return steps;
}

size_t steps_per_sum(const Product *product, size_t steps) {
    return product_is_float8(product)
               ? (size_t)(FLOAT8_TERMS / product_depth(product->contraction.type))
               : steps;
}

/* Moves `point` by the digits that the bits of `which` choose; false if one is only padding. */
static bool advance(Point *point, int which, Digit first, Digit second) {
    point->at[first.index] += (which & 1) * first.weight;
    point->at[second.index] += (which >> 1) * second.weight;
    return (first.weight || !(which & 1)) && (second.weight || !(which >> 1));
}

static Reg operand_word(Emitter *emitter, const Product *product, const Tile *tile, Point point,
                        int which, Digit first, Digit second) {
    int per_word = 4 / type_bytes(product->contraction.type);
    Reg elements[4], word;
    if (!advance(&point, which, first, second))
        return emit_i32(emitter->builder, 0);
    for (int k = 0; k < per_word; k++) {
        Point place = point;
        advance(&place, k, product->in_word[0], product->in_word[1]);
        elements[k] = tile_at(tile, &place);
    }
    scalar_pack(emitter->builder, product->contraction.type, elements, per_word, &word);
    return word;
}

void operand_words(Emitter *emitter, const Product *product, int side, const Tile *tile,
                   const Point *point, Reg *words) {
    for (int k = 0; k < (side == ROWS ? 4 : 2); k++)
        words[k] =
            side == ROWS
                ? operand_word(emitter, product, tile, *point, k, product->upper, product->half)
                : operand_word(emitter, product, tile, *point, k, product->half, (Digit){0});
}

int accumulator_at(const Product *product, const Fragment *sums, const Point *corner, int k) {
    Point point = *corner;
    return advance(&point, k, product->pair, product->upper) ? fragment_register(sums, &point) : -1;
}
