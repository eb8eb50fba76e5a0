/* Loads of the program's tensors. */
#include "compiler/emit/memory/memory.h"

static Transfers locate_load(Emitter *emitter, Elements elements, const Fragment *fragment) {
    int tensor = elements.tensor;
    bool unchanging = emitter->program->tensors.items[tensor].role == ROLE_INPUT ||
                      emitter->readable[tensor] != emitter->tensors[tensor];
    Transfers transfers = locate(emitter, elements, fragment);
    if (transfers.opcode == T_LOAD_GLOBAL)
        transfers.mode = is_edge(emitter, tensor) ? LOAD_FROM_L2
                         : unchanging             ? LOAD_READ_ONLY
                                                  : LOAD_PLAIN;
    return transfers;
}

static void fill_outside(Emitter *emitter, int number, const Transfers *transfers, Tile *tile) {
    const Tensor *tensor = &emitter->program->tensors.items[number];
    if (!tensor->outside || !type_encode(tensor->type, tensor->outside->constant))
        return;
    Reg outside = emit_single(emitter, tensor->outside);
    for (int i = 0; i < tile->fragment.count; i++)
        tile->elements[i] =
            scalar_apply(emitter->builder, OP_SELECT, tensor->type, tensor->type,
                         (Reg[]){transfers->conditions[i], tile->elements[i], outside});
}

Tile load_elements(Emitter *emitter, const Value *load, const Layout *layout) {
    Tile tile = tile_blank(emitter, layout, load->free);
    Transfers transfers =
        locate_load(emitter, (Elements){load->ref, .expressions = load->operands}, &tile.fragment);
    record_transfer(emitter, load, emit_transfers(emitter, &transfers, tile.elements), layout);
    fill_outside(emitter, load->ref, &transfers, &tile);
    return tile;
}

/* Prefetches one address of each 32-byte sector into L2. */
static void prefetch(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    Fragment fragment = fragment_make(&op->layout, op->indices, emitter->scope->sizes);
    Transfers places = locate(emitter, elements_of(op), &fragment);
    int64_t distance;
    for (int i = 0, last = 0; i < places.count; i++) {
        if (i && int_distance(builder, places.addresses[i], places.addresses[last], &distance) &&
            distance > -SECTOR_BYTES && distance < SECTOR_BYTES)
            continue;
        last = i;
        EMIT_EFFECT(
            emitter, T_PREFETCH,
            OPERANDS(emit_bool(builder, true), int_as(builder, places.addresses[i], REG_I64)));
    }
}

/* The table repeats across the lanes, so that the higher bits of a subscript do not matter. */
static Reg own_entry(Emitter *emitter, const TileAccess *access, int width) {
    Builder *builder = emitter->builder;
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    Transfers transfers = transfers_create(emitter, T_LOAD_GLOBAL, tensor->type, 1);
    Reg number = thread_bits(emitter, 0, width), entry;
    Reg stride =
        int_scale(builder, emit_single(emitter, tensor->strides[0]), type_bytes(tensor->type));
    transfers.mode = LOAD_READ_ONLY;
    transfers.addresses[0] =
        int_add(builder, emitter->readable[access->tensor], int_multiply(builder, number, stride));
    transfers.conditions[0] = int_less(builder, number, int_constant(builder, access->table));
    emit_transfers(emitter, &transfers, &entry);
    return entry;
}

/* A lookup in a small table: each lane holds one entry, so a shuffle replaces the load. */
static Tile look_up(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    const TileAccess *access = &op->access;
    const Tensor *tensor = &emitter->program->tensors.items[access->tensor];
    int width = __builtin_ctz((unsigned)power_of_two_above(access->table));
    Reg entry = own_entry(emitter, access, width);
    Reg outside = tensor->outside ? emit_single(emitter, tensor->outside)
                                  : scalar_constant(builder, tensor->type, (Number){0});
    Tile tile =
        access->subscripts[0]
            ? emit_spread(emitter, access->subscripts[0], &op->layout, op->indices)
            : spread_of(emitter, op->operands.items[LOAD_SUBSCRIPTS], &op->layout, op->indices);
    for (int i = 0; i < tile.fragment.count; i++) {
        Reg within = int_within(builder, tile.elements[i], int_constant(builder, 0),
                                int_constant(builder, access->table));
        Reg found = shuffle(emitter, tensor->type, entry, SHUFFLE_INDEX,
                            scalar_low_bits(builder, tile.elements[i], width));
        tile.elements[i] = scalar_apply(builder, OP_SELECT, tensor->type, tensor->type,
                                        (Reg[]){within, found, outside});
    }
    record_transfer(emitter, op->origin, (Transfer){type_bytes(tensor->type), .by_shuffle = true},
                    &op->layout);
    return tile;
}

void emit_loads(Emitter *emitter, TileOp *const *ops, int count) {
    const TileAccess *access = &ops[0]->access;
    if (access->prefetch) {
        prefetch(emitter, ops[0]);
        return;
    }
    if (access->atom == ATOM_SHUFFLE) {
        result_of(emitter, ops[0])->tile = look_up(emitter, ops[0]);
        return;
    }

    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count);
    Transfers *parts = ARENA_ARRAY(emitter->arena, Transfers, (size_t)count);
    for (int k = 0; k < count; k++) {
        tiles[k] = tile_blank(emitter, &ops[k]->layout, ops[k]->indices);
        parts[k] = locate_load(emitter, elements_of(ops[k]), &tiles[k].fragment);
        parts[k].least_tried_bytes = ops[k]->access.tested_bytes;
        if (access->pinned && parts[k].mode == LOAD_READ_ONLY)
            parts[k].mode = LOAD_PLAIN;
    }
    Transfer transfer = emit_joint_transfers(emitter, parts, tiles, count);
    for (int k = 0; k < count; k++) {
        record_transfer(emitter, ops[k]->origin, transfer, &tiles[k].fragment.layout);
        fill_outside(emitter, access->tensor, &parts[k], &tiles[k]);
        result_of(emitter, ops[k])->tile = tiles[k];
    }
}
