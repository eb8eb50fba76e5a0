/* States too large for registers, or of a size known only at launch, in each CTA's own part of the
 * workspace: row-major over the tile's tasks and the whole of each axis. */
#include "compiler/lower/thread/emitter.h"

static const Value *room_along(const Emitter *emitter, int index) {
    Program *program = emitter->program;
    return program->tasks & INDEX_BIT(index)
               ? value_integer(program, emitter->sketch->tiling.sizes[index])
               : emitter->sketch->analysis.extent_bounds[index];
}

void declare_memory_states(Emitter *emitter) {
    Program *program = emitter->program;
    Builder *builder = emitter->builder;
    for (size_t i = 0; i < program->states.count; i++) {
        const State *state = &program->states.items[i];
        if (!state_in_memory(emitter->tiling, state))
            continue;
        const Value *both = value_integer(program, (int64_t)2 * type_bytes(state->type));
        Reg bytes = int_constant(builder, type_bytes(state->type));
        FOR_EACH_INDEX (index, state_indices(state)) {
            both = value_binary(program, OP_MULTIPLY, both, room_along(emitter, index));
            bytes = int_multiply(builder, bytes, emit_single(emitter, room_along(emitter, index)));
        }
        Reg region = add_region(
            emitter, (Region){REGION_SCRATCH, arena_format(emitter->arena, "state %s", state->name),
                              value_integer(program, 0), both, -1});
        emitter->states[i].bank_bytes = bytes;
        emitter->states[i].memory = int_add(
            builder, region, int_multiply(builder, int_scale(builder, emitter->cta, 2), bytes));
    }
}

static Transfers locate_state(Emitter *emitter, Opcode opcode, int number, Reg bank,
                              const Fragment *fragment) {
    Builder *builder = emitter->builder;
    const State *state = &emitter->program->states.items[number];
    const StateStorage *storage = &emitter->states[number];
    Transfers transfers = transfers_create(emitter, opcode, state->type, fragment->count);
    Reg zero = int_constant(builder, 0), starts[MAX_INDICES];
    Reg base = int_add(builder, storage->memory, int_multiply(builder, bank, storage->bank_bytes));
    FOR_EACH_INDEX (index, state_indices(state))
        starts[index] = state->axes & INDEX_BIT(index)
                            ? int_subtract(builder, emitter->scope->bases[index],
                                           index_span(emitter, index).low)
                            : zero;
    for (int i = 0; i < fragment->count; i++) {
        Point point = fragment_point(fragment, i);
        Reg coordinates[MAX_INDICES], element = zero;
        thread_coordinates(emitter, &fragment->layout, state_indices(state), &point, coordinates);
        FOR_EACH_INDEX (index, state_indices(state)) {
            Reg room = emit_single(emitter, room_along(emitter, index));
            Reg position = int_add(builder, starts[index], coordinates[index]);
            element = int_add(builder, int_multiply(builder, element, room), position);
            transfers.conditions[i] = emit_and(builder, transfers.conditions[i],
                                               int_within(builder, position, zero, room));
        }
        transfers.addresses[i] =
            int_add(builder, base, int_scale(builder, element, type_bytes(state->type)));
    }
    return transfers;
}

Tile load_memory_state(Emitter *emitter, int state, const Layout *layout) {
    Tile tile = tile_create(emitter, layout, state_indices(&emitter->program->states.items[state]));
    Transfers transfers =
        locate_state(emitter, T_LOAD_GLOBAL, state, emitter->states[state].bank, &tile.fragment);
    emit_transfers(emitter, &transfers, tile.elements);
    return tile;
}

void store_memory_state(Emitter *emitter, int state, const Value *value, Reg bank) {
    IndexSet indices = state_indices(&emitter->program->states.items[state]);
    Nest nest = nest_open(emitter, indices);
    Tile tile = emit_spread(emitter, value, &emitter->tiling->states[state], indices);
    Transfers transfers = locate_state(emitter, T_STORE_GLOBAL, state, bank, &tile.fragment);
    for (int i = 0; i < transfers.count; i++)
        transfers.conditions[i] = emit_and(emitter->builder, transfers.conditions[i],
                                           thread_owns(emitter, &tile.fragment));
    emit_transfers(emitter, &transfers, tile.elements);
    nest_close(emitter, &nest);
}
