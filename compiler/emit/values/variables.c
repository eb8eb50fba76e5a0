/* Tiles in mutable registers, which carry them round a loop or out of a block. */
#include "compiler/emit/emitter.h"

/* The register that comes `number`th, when those along the packed index come one after another. */
static int in_packed_order(const Carried *carried, int number) {
    const Fragment *fragment = &carried->fragment;
    IndexSet later = fragment->indices & ~(2 * carried->packed - 1);
    int along = fragment_make(&fragment->layout, carried->packed, fragment->sizes).count;
    int stride = fragment_make(&fragment->layout, later, fragment->sizes).count;
    return number / (along * stride) * along * stride + number % along * stride +
           number / along % stride;
}

/* What the variables hold for this tile. */
static Reg *to_storage(Emitter *emitter, const Carried *carried, const Tile *tile) {
    int count = carried->fragment.count;
    Reg *stored = ARENA_ARRAY(emitter->arena, Reg, (size_t)count);
    for (int i = 0; i < count; i++)
        stored[i] = carried->packed
                        ? tile->elements[in_packed_order(carried, i)]
                        : scalar_to_storage(emitter->builder, carried->type, tile->elements[i]);
    if (!carried->packed)
        return stored;
    Reg *words = ARENA_ARRAY(emitter->arena, Reg, (size_t)carried->count);
    scalar_pack(emitter->builder, carried->type, stored, count, words);
    return words;
}

Carried carried_create(Emitter *emitter, Type type, IndexSet packed, const Tile *initial) {
    int count = initial->fragment.count;
    Carried carried = {initial->fragment, type, packed,
                       .count = packed ? round_up(count * type_bytes(type), 4) / 4 : count};
    carried.variables = to_storage(emitter, &carried, initial);
    for (int i = 0; i < carried.count; i++)
        carried.variables[i] = emit_variable(emitter->builder, carried.variables[i]);
    return carried;
}

Tile carried_read(Emitter *emitter, const Carried *carried) {
    Builder *builder = emitter->builder;
    int count = carried->fragment.count;
    Reg *stored = ARENA_ARRAY(emitter->arena, Reg, (size_t)carried->count);
    for (int i = 0; i < carried->count; i++) {
        stored[i] = emit_read(builder, carried->variables[i]);
        stored[i] =
            carried->packed ? stored[i] : scalar_from_storage(builder, carried->type, stored[i]);
    }
    /* The variables of the others are then never read, and go. */
    for (int i = 0; i < count && carried->repeat.weight; i++) {
        Point first = fragment_point(&carried->fragment, i);
        first.at[carried->repeat.index] &= -carried->repeat.weight;
        stored[i] = stored[fragment_register(&carried->fragment, &first)];
    }
    if (!carried->packed)
        return (Tile){carried->fragment, stored};

    Reg *unpacked = ARENA_ARRAY(emitter->arena, Reg, (size_t)count);
    Tile tile = {carried->fragment, ARENA_ARRAY(emitter->arena, Reg, (size_t)count)};
    scalar_unpack(builder, carried->type, stored, count, unpacked);
    for (int i = 0; i < count; i++)
        tile.elements[in_packed_order(carried, i)] = unpacked[i];
    return tile;
}

void carried_write(Emitter *emitter, const Carried *carried, const Tile *tile) {
    const Reg *stored = to_storage(emitter, carried, tile);
    for (int i = 0; i < carried->count; i++)
        emit_write(emitter->builder, carried->variables[i], stored[i]);
}
