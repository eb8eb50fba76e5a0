/* Buffers too large for registers, or of a size known only at launch, in each CTA's own part of the
 * workspace: row-major over the tile's tasks and the whole of each axis. */
#include "compiler/emit/memory/memory.h"

static const Value *room_along(const Emitter *emitter, int index) {
    Program *program = emitter->program;
    return program->tasks & INDEX_BIT(index) ? value_integer(program, emitter->nest->sizes[index])
                                             : emitter->nest->longest[index];
}

void declare_workspace_buffer(Emitter *emitter, const TileOp *alloc) {
    Program *program = emitter->program;
    Builder *builder = emitter->builder;
    const Value *both = value_integer(program, (int64_t)2 * type_bytes(alloc->type));
    Reg bytes = int_constant(builder, type_bytes(alloc->type));
    FOR_EACH_INDEX (index, alloc->indices) {
        both = value_binary(program, OP_MULTIPLY, both, room_along(emitter, index));
        bytes = int_multiply(builder, bytes, emit_single(emitter, room_along(emitter, index)));
    }
    Reg region =
        add_region(emitter, (Region){REGION_SCRATCH,
                                     arena_format(emitter->arena, "state %s", alloc->buffer.name),
                                     value_integer(program, 0), both, -1});
    Result *result = result_of(emitter, alloc);
    result->bank_bytes = bytes;
    result->address =
        int_add(builder, region, int_multiply(builder, int_scale(builder, emitter->cta, 2), bytes));
}

static Transfers locate_in_bank(Emitter *emitter, Opcode opcode, const TileOp *alloc,
                                const TileOp *second, const Fragment *fragment) {
    Builder *builder = emitter->builder;
    const Result *buffer = result_of(emitter, alloc);
    Transfers transfers = transfers_create(emitter, opcode, alloc->type, fragment->count);
    Reg zero = int_constant(builder, 0), starts[MAX_INDICES];
    Reg base = int_add(builder, buffer->address,
                       int_select(builder, single_of(emitter, second), buffer->bank_bytes, zero));
    FOR_EACH_INDEX (index, alloc->indices)
        starts[index] = emitter->program->tasks & INDEX_BIT(index)
                            ? zero
                            : int_subtract(builder, emitter->scope->bases[index],
                                           index_span(emitter, index).low);

    for (int i = 0; i < fragment->count; i++) {
        Point point = fragment_point(fragment, i);
        Reg coordinates[MAX_INDICES], element = zero;
        thread_coordinates(emitter, &fragment->layout, alloc->indices, &point, coordinates);
        FOR_EACH_INDEX (index, alloc->indices) {
            Reg room = emit_single(emitter, room_along(emitter, index));
            Reg position = int_add(builder, starts[index], coordinates[index]);
            element = int_add(builder, int_multiply(builder, element, room), position);
            transfers.conditions[i] = emit_and(builder, transfers.conditions[i],
                                               int_within(builder, position, zero, room));
        }
        transfers.addresses[i] =
            int_add(builder, base, int_scale(builder, element, type_bytes(alloc->type)));
    }
    return transfers;
}

Tile read_workspace(Emitter *emitter, const TileOp *read) {
    Tile tile = tile_blank(emitter, &read->layout, read->indices);
    Transfers transfers = locate_in_bank(emitter, T_LOAD_GLOBAL, read->operands.items[0],
                                         read->operands.items[1], &tile.fragment);
    emit_transfers(emitter, &transfers, tile.elements);
    return tile;
}

void write_workspace(Emitter *emitter, const TileOp *write) {
    TileOp *const *operands = write->operands.items;
    Tile tile = spread_of(emitter, operands[WRITE_VALUE], &write->layout, write->indices);
    Transfers transfers = locate_in_bank(emitter, T_STORE_GLOBAL, operands[WRITE_BUFFER],
                                         operands[WRITE_BANK], &tile.fragment);
    for (int i = 0; i < transfers.count; i++)
        transfers.conditions[i] = emit_and(emitter->builder, transfers.conditions[i],
                                           thread_owns(emitter, &tile.fragment));
    emit_transfers(emitter, &transfers, tile.elements);
}
