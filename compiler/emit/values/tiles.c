/* Tiles in registers, and the thread that holds them. */
#include "compiler/emit/emitter.h"

Tile tile_blank(Emitter *emitter, const Layout *layout, IndexSet indices) {
    Fragment fragment = fragment_make(layout, indices, emitter->scope->sizes);
    return (Tile){fragment, ARENA_ARRAY(emitter->arena, Reg, (size_t)fragment.count)};
}

Tile tile_filled(Emitter *emitter, const Layout *layout, IndexSet indices, Reg element) {
    Tile tile = tile_blank(emitter, layout, indices);
    for (int i = 0; i < tile.fragment.count; i++)
        tile.elements[i] = element;
    return tile;
}

Reg tile_at(const Tile *tile, const Point *point) {
    return tile->elements[fragment_register(&tile->fragment, point)];
}

Tile tile_single(Emitter *emitter, Reg element) {
    return tile_filled(emitter, &(Layout){0}, 0, element);
}

Tile tile_spread(Emitter *emitter, const Tile *tile, const Layout *layout, IndexSet indices) {
    Tile spread = tile_blank(emitter, layout, indices);
    bool same = tile->fragment.indices == spread.fragment.indices;
    for (int i = 0; i < spread.fragment.count; i++) {
        Point point = same ? (Point){0} : fragment_point(&spread.fragment, i);
        spread.elements[i] = same ? tile->elements[i] : tile_at(tile, &point);
    }
    return spread;
}

Reg integer_digit(Builder *builder, Reg number, int weight, int count) {
    return int_modulo(builder, int_divide(builder, number, int_constant(builder, weight)),
                      int_constant(builder, count));
}

Reg thread_bits(Emitter *emitter, int first, int count) {
    return integer_digit(emitter->builder, emitter->thread, 1 << first, 1 << count);
}

/* Neighbouring thread bits that go to neighbouring digits move as one field. */
Reg thread_coordinate(Emitter *emitter, const Layout *layout, int index) {
    Builder *builder = emitter->builder;
    Reg coordinate = int_constant(builder, 0);
    for (int bit = 0, count; bit < MAX_THREAD_BITS; bit += count) {
        Digit digit = layout->bits[bit];
        count = 1;
        if (!digit.weight || digit.index != index)
            continue;
        while (bit + count < MAX_THREAD_BITS &&
               digit_equal(layout->bits[bit + count], (Digit){index, digit.weight << count}))
            count++;
        coordinate = int_add(builder, coordinate,
                             int_scale(builder, thread_bits(emitter, bit, count), digit.weight));
    }
    return coordinate;
}

Reg thread_field(Emitter *emitter, unsigned mask) {
    Layout layout = {0};
    for (int bit = 0, weight = 1; bit < MAX_THREAD_BITS; bit++) {
        layout.bits[bit].weight = mask >> bit & 1 ? weight : 0;
        weight <<= mask >> bit & 1;
    }
    return thread_coordinate(emitter, &layout, 0);
}

void thread_coordinates(Emitter *emitter, const Layout *layout, IndexSet indices,
                        const Point *point, Reg *coordinates) {
    FOR_EACH_INDEX (index, indices)
        coordinates[index] = int_offset(emitter->builder, thread_coordinate(emitter, layout, index),
                                        point->at[index]);
}

Reg thread_leads(Emitter *emitter) {
    return int_equal(emitter->builder, emitter->thread, int_constant(emitter->builder, 0));
}

Reg thread_owns(Emitter *emitter, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    unsigned repeats = (unsigned)int_facts(builder, emitter->thread).high &
                       ~layout_thread_mask(&fragment->layout, fragment->indices);
    if (!repeats)
        return emit_bool(builder, true);
    Reg copy = int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, repeats));
    return int_equal(builder, copy, int_constant(builder, 0));
}
