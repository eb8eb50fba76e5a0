/* Moves elements between threads: by shuffles within a warp, else through the scratch space. */
#include "compiler/lower/thread/emitter.h"

/* Registers that one round of gather_across_warps moves, which bounds its scratch. */
enum { GATHERED_AT_ONCE = 8 };

Reg shuffle(Emitter *emitter, Type type, Reg element, ShuffleMode mode, Reg lane) {
    Builder *builder = emitter->builder;
    Reg words[2];
    scalar_pack(builder, type, &element, 1, words);
    for (int i = 0; i < (type_bytes(type) + 3) / 4; i++)
        words[i] = emit(builder, REG_I32,
                        &(Instruction){T_SHUFFLE, .mode = (int)mode, .result_count = 1,
                                       OPERANDS(words[i], int_as(builder, lane, REG_I32))});
    scalar_unpack(builder, type, words, 1, &element);
    return element;
}

/* Writes a tile to the scratch space, with the index that `reader`'s first lanes take innermost. */
static View publish(Emitter *emitter, const Tile *tile, Type type, const Layout *reader) {
    const Fragment *fragment = &tile->fragment;
    int inner = reader->bits[0].weight ? reader->bits[0].index
                : fragment->indices    ? innermost(fragment->indices)
                                       : -1;
    int rows = reader->bits[2].weight ? reader->bits[2].index : -1;
    View view = {.type = type,
                 .layout = shared_layout_make(fragment->indices, fragment->sizes, fragment->sizes,
                                              inner, rows, type_bytes(type))};
    view.base = claim_scratch(emitter, round_up(view.layout.bytes, SWIZZLE_LINE));
    view_write(emitter, &view, tile);
    emit_barrier(emitter);
    return view;
}

Tile convert_layout(Emitter *emitter, const Tile *tile, Type type, const Layout *layout) {
    Tile result = tile_create(emitter, layout, tile->fragment.indices);
    View view = publish(emitter, tile, type, &result.fragment.layout);
    view_read(emitter, &view, &result);
    return result;
}

static Tile permute_registers(Emitter *emitter, const Value *value, const Layout *layout) {
    const Permutation *permutation = emitter->sketch->analysis.traits[value->id].permutation;
    Tile source = emit_tile(emitter, value->operands[0], &emitter->tiling->inputs[value->id]);
    Tile result = tile_filled(emitter, layout, value->free,
                              scalar_constant(emitter->builder, value->type, (Number){0}));
    for (int i = 0; i < result.fragment.count; i++) {
        Point point = fragment_point(&result.fragment, i);
        int place = point.at[permutation->to];
        point.at[permutation->from] = place < permutation->count ? permutation->sources[place] : -1;
        if (point.at[permutation->from] >= 0)
            result.elements[i] = tile_at(&source, &point);
    }
    return result;
}

/* Each tile of the source passes through the scratch space, and gives the elements that it has. */
static Tile gather_through_scratch(Emitter *emitter, const Value *value, const Layout *layout) {
    Builder *builder = emitter->builder;
    const Value *source = value->operands[0];
    Tile *positions = ARENA_ARRAY(emitter->arena, Tile, MAX_INDICES);
    Tile valid = tile_filled(emitter, layout, value->free, emit_bool(builder, true));
    int operand = 1, count = valid.fragment.count;
    FOR_EACH_INDEX (axis, value->bound) {
        const Index *range = &emitter->program->indices.items[axis];
        positions[axis] = emit_spread(emitter, value->operands[operand++], layout, value->free);
        Tile low = emit_spread(emitter, range->low, layout, value->free);
        Tile high = emit_spread(emitter, range->high, layout, value->free);
        for (int i = 0; i < count; i++)
            valid.elements[i] = emit_and(builder, valid.elements[i],
                                         int_within(builder, positions[axis].elements[i],
                                                    low.elements[i], high.elements[i]));
    }
    Tile result = tile_filled(emitter, layout, value->free,
                              scalar_constant(builder, value->type, (Number){0}));
    Carried found = carried_create(emitter, value->type, &result);

    Nest nest = nest_open(emitter, value->bound);
    Tile part = emit_spread(emitter, source, &emitter->tiling->inputs[value->id],
                            source->free | value->bound);
    View view = publish(emitter, &part, value->type, &part.fragment.layout);
    Transfers transfers = transfers_create(emitter, T_LOAD_SHARED, value->type, count);
    for (int i = 0; i < count; i++) {
        Reg coordinates[MAX_INDICES], present = valid.elements[i];
        Point point = fragment_point(&valid.fragment, i);
        thread_coordinates(emitter, layout, source->free, &point, coordinates);
        FOR_EACH_INDEX (axis, value->bound) {
            coordinates[axis] =
                int_subtract(builder, positions[axis].elements[i], emitter->scope->bases[axis]);
            present = emit_and(builder, present,
                               int_within(builder, coordinates[axis], int_constant(builder, 0),
                                          int_constant(builder, emitter->scope->sizes[axis])));
        }
        transfers.addresses[i] = view_address(emitter, &view, coordinates);
        transfers.conditions[i] = present;
    }
    emit_transfers(emitter, &transfers, result.elements);
    Tile earlier = carried_read(emitter, &found);
    for (int i = 0; i < count && nest.depth; i++)
        result.elements[i] =
            scalar_apply(builder, OP_SELECT, value->type, value->type,
                         (Reg[]){transfers.conditions[i], result.elements[i], earlier.elements[i]});
    carried_write(emitter, &found, &result);
    nest_close(emitter, &nest);
    return carried_read(emitter, &found);
}

Tile emit_reindex(Emitter *emitter, const Value *value, const Layout *layout) {
    return emitter->tiling->anchored[value->id] ? permute_registers(emitter, value, layout)
                                                : gather_through_scratch(emitter, value, layout);
}

/* Moves `count` registers of `thread` to or from the scratch space, a vector at a time. */
static void move_registers(Emitter *emitter, Opcode opcode, Type type, Reg scratch, Reg thread,
                           Reg *elements, int count) {
    Builder *builder = emitter->builder;
    int bytes = type_bytes(type), vector = least(power_of_two_above(count), VECTOR_BYTES / bytes);
    Reg first = int_add(builder, scratch, int_scale(builder, thread, (int64_t)vector * bytes));
    Transfers transfers = transfers_create(emitter, opcode, type, count);
    for (int i = 0; i < count; i++)
        transfers.addresses[i] = int_offset(
            builder, first,
            (int64_t)(i / vector * vector * tiling_threads(emitter->tiling) + i % vector) * bytes);
    emit_transfers(emitter, &transfers, elements);
}

Reg **gather_across_warps(Emitter *emitter, Reg *elements, int count, Type type, unsigned mask) {
    Builder *builder = emitter->builder;
    int threads = tiling_threads(emitter->tiling), partners = 1 << __builtin_popcount(mask);
    Reg **gathered = ARENA_ARRAY(emitter->arena, Reg *, (size_t)partners);
    for (int k = 0; k < partners; k++)
        gathered[k] = ARENA_ARRAY(emitter->arena, Reg, (size_t)count);
    Reg first =
        int_bitwise(builder, T_AND, emitter->thread, int_constant(builder, (threads - 1) & ~mask));
    for (int done = 0; done < count; done += GATHERED_AT_ONCE) {
        int batch = least(count - done, GATHERED_AT_ONCE);
        Reg scratch =
            claim_scratch(emitter, power_of_two_above(batch) * threads * type_bytes(type));
        move_registers(emitter, T_STORE_SHARED, type, scratch, emitter->thread, elements + done,
                       batch);
        emit_barrier(emitter);
        unsigned partner = 0;
        for (int k = 0; k < partners; k++, partner = (partner - mask) & mask)
            move_registers(emitter, T_LOAD_SHARED, type, scratch,
                           int_offset(builder, first, partner), gathered[k] + done, batch);
    }
    return gathered;
}
