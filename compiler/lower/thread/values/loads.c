/* Loads of the program's tensors. */
#include "compiler/lower/thread/pipeline/ring.h"

static LoadMode mode_of_loads(const Emitter *emitter, int tensor) {
    bool unchanging = emitter->program->tensors.items[tensor].role == ROLE_INPUT ||
                      emitter->readable[tensor] != emitter->tensors[tensor];
    return is_passed(emitter->sketch, tensor) ? LOAD_FROM_L2
           : unchanging                       ? LOAD_READ_ONLY
                                              : LOAD_PLAIN;
}

static void fill_outside(Emitter *emitter, const Tensor *tensor, const Transfers *transfers,
                         Tile *tile) {
    if (!tensor->outside || !type_encode(tensor->type, tensor->outside->constant))
        return;
    Reg outside = emit_single(emitter, tensor->outside);
    for (int i = 0; i < tile->fragment.count; i++)
        tile->elements[i] =
            scalar_apply(emitter->builder, OP_SELECT, tensor->type, tensor->type,
                         (Reg[]){transfers->conditions[i], tile->elements[i], outside});
}

/* Loads `first` and the next of its ring, `count` in all. The others' tiles are remembered. */
static Tile load_together(Emitter *emitter, const Access *first, int count, const Layout *layout) {
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count);
    Transfers *parts = ARENA_ARRAY(emitter->arena, Transfers, (size_t)count);
    const Access *access = first;
    for (int k = 0; k < count; k++, access = access->interleaved) {
        tiles[k] = tile_create(emitter, layout, access->load->free);
        parts[k] = locate(emitter, access, emitter->readable[access->tensor], &tiles[k].fragment);
    }
    if (parts->opcode == T_LOAD_GLOBAL)
        parts->mode = mode_of_loads(emitter, first->tensor);
    Transfer transfer = emit_joint_transfers(emitter, parts, tiles, count);
    access = first;
    for (int k = 0; k < count; k++, access = access->interleaved) {
        record_transfer(emitter, access, transfer, layout);
        fill_outside(emitter, &emitter->program->tensors.items[access->tensor], &parts[k],
                     &tiles[k]);
        if (k)
            remember_tile(emitter, access->load, tiles[k]);
    }
    return tiles[0];
}

Tile load_directly(Emitter *emitter, const Value *load, const Layout *layout) {
    return load_together(emitter, access_of_load(&emitter->sketch->analysis, load), 1, layout);
}

/* The loads of its ring, if they gain from going together; else 1. */
static int count_companions(const Emitter *emitter, const Access *first, const Layout *layout) {
    const Sketch *sketch = emitter->sketch;
    if (!first->interleaved || fragment_make(layout, first->free, emitter->scope->sizes).count == 1)
        return 1;
    int count = 0;
    for (const Access *access = first; !count || access != first; access = access->interleaved) {
        if (sketch->pipeline.sources[access - sketch->analysis.accesses.items].buffer >= 0)
            return 1;
        count++;
    }
    return count;
}

/* A load along the deep product's axis has its stage only within that product's own loop. */
static bool is_in_hand(const Emitter *emitter, const Value *load) {
    if (!(load->free & emitter->tiling->looped))
        return load->transient;
    const Scope *scope = emitter->scope;
    while (!(scope->binds & load->free))
        scope = scope->parent;
    return scope->fed;
}

Tile emit_load(Emitter *emitter, const Value *load, const Layout *layout) {
    const Sketch *sketch = emitter->sketch;
    int number = sketch->analysis.traits[load->id].access;
    const Access *access = &sketch->analysis.accesses.items[number];
    if (can_look_up(emitter, access, layout))
        return look_up(emitter, access, layout);
    if (is_staged_here(emitter, access))
        return load_staged(emitter, access, layout);
    if (sketch->pipeline.sources[number].buffer < 0 || emitter->copying ||
        !is_in_hand(emitter, load))
        return can_load_ahead(emitter, load)
                   ? load_ahead(emitter, load, layout)
                   : load_together(emitter, access, count_companions(emitter, access, layout),
                                   layout);
    Tile tile = tile_create(emitter, layout, load->free);
    View view = ring_view(emitter, load, true);
    record_transfer(emitter, access, view_read(emitter, &view, &tile), layout);
    return tile;
}
