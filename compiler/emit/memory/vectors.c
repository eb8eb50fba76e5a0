/* Joins the accesses of single elements into vectors. Nothing here knows a layout or a subscript:
 * elements move together if the integer analysis proves them aligned neighbours under one
 * condition. */
#include "compiler/emit/memory/places.h"

#include <stdlib.h>
#include <string.h>

int compare_places(const void *left, const void *right) {
    const Place *a = left, *b = right;
    if (a->base != b->base)
        return a->base < b->base ? -1 : 1;
    if (a->condition != b->condition)
        return a->condition < b->condition ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->element - b->element;
}

static bool is_at(const Place *place, const Place *from, int64_t bytes) {
    return place->base == from->base && place->condition == from->condition &&
           (uint64_t)place->offset - (uint64_t)from->offset == (uint64_t)bytes;
}

Transfers transfers_create(Emitter *emitter, Opcode opcode, Type type, int count) {
    Transfers transfers = {.opcode = opcode,
                           .type = type,
                           .count = count,
                           .addresses = ARENA_ARRAY(emitter->arena, Reg, (size_t)count),
                           .conditions = ARENA_ARRAY(emitter->arena, Reg, (size_t)count)};
    for (int i = 0; i < count; i++)
        transfers.conditions[i] = emit_bool(emitter->builder, true);
    return transfers;
}

bool transfers_store(const Transfers *transfers) {
    return transfers->opcode == T_STORE_GLOBAL || transfers->opcode == T_STORE_SHARED ||
           transfers->opcode == T_STORE_CLUSTER || transfers->opcode == T_REDUCE_ADD;
}

void move_vector(Emitter *emitter, const Transfers *transfers, const Place *places, int count,
                 Reg *elements) {
    Builder *builder = emitter->builder;
    bool global = transfers->opcode == T_LOAD_GLOBAL || transfers->opcode == T_STORE_GLOBAL ||
                  transfers->opcode == T_REDUCE_ADD;
    int bytes = count * type_bytes(transfers->type), words = (bytes + 3) / 4;
    Reg vector[VECTOR_BYTES],
        operands[2 + VECTOR_BYTES / 4] = {
            places->condition,
            int_as(builder, transfers->addresses[places->element], global ? REG_I64 : REG_I32)};
    Instruction model = {.opcode = transfers->opcode,
                         .mode = transfers->mode,
                         .immediate = bytes,
                         .operands = operands,
                         .operand_count = 2};
    if (transfers->opcode == T_REDUCE_ADD) {
        for (int i = 0; i < count; i++)
            operands[2 + i] = elements[places[i].element];
        EMIT_EFFECT(emitter, T_REDUCE_ADD, .element = TYPE_F32, .operands = operands,
                    .operand_count = 2 + count);
        return;
    }
    if (transfers_store(transfers)) {
        for (int i = 0; i < count; i++)
            vector[i] = elements[places[i].element];
        scalar_pack(builder, transfers->type, vector, count, operands + 2);
        model.operand_count += words;
        emit(builder, REG_I32, &model);
        return;
    }
    model.result_count = words;
    Reg first = emit(builder, REG_I32, &model);
    for (int i = 0; i < words; i++)
        operands[2 + i] = first + (Reg)i;
    scalar_unpack(builder, transfers->type, operands + 2, count, vector);
    for (int i = 0; i < count; i++)
        elements[places[i].element] = vector[i];
}

static bool are_neighbours(const Place *places, int count, int bytes) {
    for (int i = 1; i < count; i++)
        if (!is_at(&places[i], places, (int64_t)i * bytes))
            return false;
    return true;
}

int vector_length(Emitter *emitter, const Transfers *transfers, const Place *places, int available,
                  Transfer *transfer) {
    int bytes = type_bytes(transfers->type), length = 1;
    int64_t divisor = int_facts(emitter->builder, transfers->addresses[places->element]).divisor;
    for (; 2 * length * bytes <= VECTOR_BYTES && 2 * length <= available; length *= 2) {
        if (!are_neighbours(places, 2 * length, bytes)) {
            if (places[length].base == places->base &&
                places[length].offset - places->offset == (int64_t)length * bytes)
                transfer->narrowing = NARROWED_BY_BOUNDS;
            break;
        }
        if (divisor % ((int64_t)2 * length * bytes)) {
            transfer->narrowing = NARROWED_BY_ALIGNMENT;
            break;
        }
    }
    return length;
}

Transfer move_places(Emitter *emitter, const Transfers *transfers, const Place *places, int count,
                     Reg *elements) {
    Transfer transfer = {0};
    for (int i = 0, length; i < count; i += length) {
        length = vector_length(emitter, transfers, places + i, count - i, &transfer);
        move_vector(emitter, transfers, places + i, length, elements);
        int bytes = length * type_bytes(transfers->type);
        transfer.bytes = i ? least(transfer.bytes, bytes) : bytes;
        transfer.most_bytes = greatest(transfer.most_bytes, bytes);
    }
    return transfer;
}

Transfer emit_transfers(Emitter *emitter, const Transfers *transfers, Reg *elements) {
    Builder *builder = emitter->builder;
    Place *places = ARENA_ARRAY(emitter->arena, Place, (size_t)transfers->count);
    Place *distinct = ARENA_ARRAY(emitter->arena, Place, (size_t)transfers->count);
    int count = 0, distinct_count = 0;
    for (int i = 0; i < transfers->count; i++) {
        int64_t truth, offset = int_form(builder, transfers->addresses[i]).constant;
        if (!reg_is_constant(builder, transfers->conditions[i], &truth) || truth) {
            Reg base =
                int_subtract(builder, transfers->addresses[i], int_constant(builder, offset));
            places[count++] = (Place){transfers->conditions[i], base, offset, i};
        } else if (!transfers_store(transfers)) {
            elements[i] = scalar_constant(builder, transfers->type, (Number){0});
        }
    }
    qsort(places, (size_t)count, sizeof *places, compare_places);
    for (int i = 0; i < count; i++)
        if (i == 0 || transfers->opcode == T_REDUCE_ADD || !is_at(&places[i], &places[i - 1], 0))
            distinct[distinct_count++] = places[i];

    int left = distinct_count, width = 2 * VECTOR_BYTES;
    while (transfers->least_tried_bytes && left == distinct_count &&
           width > transfers->least_tried_bytes && width > 2 * type_bytes(transfers->type))
        left = try_vectors(emitter, transfers, width /= 2, distinct, distinct_count, elements);
    Transfer transfer = move_places(emitter, transfers, distinct, left, elements);
    transfer.tried = left < distinct_count;
    transfer.most_bytes = transfer.tried ? width : transfer.most_bytes;
    transfer.bytes = left ? transfer.bytes : transfer.most_bytes;
    for (int i = 1; i < count && !transfers_store(transfers); i++)
        if (is_at(&places[i], &places[i - 1], 0))
            elements[places[i].element] = elements[places[i - 1].element];
    return transfer;
}

Transfer emit_joint_transfers(Emitter *emitter, const Transfers *parts, const Tile *tiles,
                              int count) {
    int total = 0;
    for (int k = 0; k < count; k++)
        total += parts[k].count;
    Transfers all = transfers_create(emitter, parts->opcode, parts->type, total);
    all.mode = parts->mode;
    all.least_tried_bytes = parts->least_tried_bytes;
    Reg *elements = ARENA_ARRAY(emitter->arena, Reg, (size_t)total);
    for (int k = 0, at = 0; k < count; k++) {
        for (int i = 0; i < parts[k].count; i++, at++) {
            all.addresses[at] = parts[k].addresses[i];
            all.conditions[at] = parts[k].conditions[i];
            elements[at] = tiles[k].elements[i];
        }
    }
    Transfer transfer = emit_transfers(emitter, &all, elements);
    /* Report the shared vectors' width: the elements left over are few, and often unused. */
    transfer.bytes = count > 1 ? transfer.most_bytes : transfer.bytes;
    for (int k = 0; k < count; elements += parts[k++].count)
        memcpy(tiles[k].elements, elements, (size_t)parts[k].count * sizeof(Reg));
    return transfer;
}
