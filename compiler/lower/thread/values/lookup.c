/* Lookups in a table of so few entries that each lane of a warp can hold one. A shuffle then takes
 * the place of an address and a load. */
#include "compiler/lower/thread/emitter.h"

bool can_look_up(const Emitter *emitter, const Access *access, const Layout *layout) {
    /* Where the threads do not share a tile, their lanes may have parted. */
    return access->entries && access->entries <= WARP_SIZE && !emitter->copying &&
           layout_thread_mask(layout, access->free) &&
           fragment_make(layout, access->free, emitter->scope->sizes).count > 1;
}

/* The table repeats across the lanes, so that the higher bits of a subscript do not matter. */
static Reg own_entry(Emitter *emitter, const Access *access, int width) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    Transfers transfers = transfers_create(emitter, T_LOAD_GLOBAL, tensor->type, 1);
    Reg number = thread_bits(emitter, 0, width), entry;
    Reg stride =
        int_scale(builder, emit_single(emitter, tensor->strides[0]), type_bytes(tensor->type));
    transfers.mode = LOAD_READ_ONLY;
    transfers.addresses[0] =
        int_add(builder, emitter->readable[access->tensor], int_multiply(builder, number, stride));
    transfers.conditions[0] = int_less(builder, number, int_constant(builder, access->entries));
    emit_transfers(emitter, &transfers, &entry);
    return entry;
}

Tile look_up(Emitter *emitter, const Access *access, const Layout *layout) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    int width = __builtin_ctz((unsigned)power_of_two_above(access->entries));
    Reg entry = own_entry(emitter, access, width);
    Reg outside = tensor->outside ? emit_single(emitter, tensor->outside)
                                  : scalar_constant(builder, tensor->type, (Number){0});
    Tile subscripts = emit_tile(emitter, access->subscripts[0], layout);
    Tile tile = tile_create(emitter, layout, access->free);
    for (int i = 0; i < tile.fragment.count; i++) {
        Reg subscript = subscripts.elements[i];
        Reg within = int_within(builder, subscript, int_constant(builder, 0),
                                int_constant(builder, access->entries));
        Reg found = shuffle(emitter, tensor->type, entry, SHUFFLE_INDEX,
                            scalar_low_bits(builder, subscript, width));
        tile.elements[i] = scalar_apply(builder, OP_SELECT, tensor->type, tensor->type,
                                        (Reg[]){within, found, outside});
    }
    record_transfer(emitter, access, (Transfer){type_bytes(tensor->type), .by_shuffle = true},
                    layout);
    return tile;
}
