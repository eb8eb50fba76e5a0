/* The loads of a stepped fold. A step is far shorter than a round trip to memory, so each asks for
 * the next one's elements, which wait in variables, and has those of a later one brought into L2.
 */
#include "compiler/lower/thread/emitter.h"

enum { STEPS_PREFETCHED = 6, MOST_WORDS_AHEAD = 16 };

bool can_load_ahead(const Emitter *emitter, const Value *load) {
    const Sketch *sketch = emitter->sketch;
    const Chunks *steps = emitter->scope->stepped;
    if (!steps || !(load->free & steps->indices) || sketch->graph ||
        sketch->program->tensors.items[load->ref].role != ROLE_INPUT)
        return false;
    for (int d = 0; d < load->operand_count; d++) {
        const Traits *traits = &sketch->analysis.traits[load->operands[d]->id];
        if (traits->collective || (traits->loads && load->operands[d]->transient))
            return false;
    }
    return true;
}

static int words_of(const Value *load, const Fragment *fragment) {
    return round_up(fragment->count * type_bytes(load->type), 4) / 4;
}

/* As they lie in memory: to unpack them would be to wait for them. */
static void load_words(Emitter *emitter, const Value *load, const Layout *layout,
                       const Chunks *steps, Reg step, Reg *words) {
    chunk_open(emitter, steps, step);
    Tile tile = load_directly(emitter, load, layout);
    scalar_pack(emitter->builder, load->type, tile.elements, tile.fragment.count, words);
    scope_close(emitter);
}

static void prefetch(Emitter *emitter, const Value *load, const Fragment *fragment,
                     const Chunks *steps, Reg step) {
    Builder *builder = emitter->builder;
    chunk_open(emitter, steps, step);
    Transfers places = locate(emitter, access_of_load(&emitter->sketch->analysis, load),
                              emitter->readable[load->ref], fragment);
    int64_t distance;
    for (int i = 0, last = 0; i < places.count; i++) {
        if (i && int_distance(builder, places.addresses[i], places.addresses[last], &distance) &&
            distance >= 0 && distance < SWIZZLE_LINE / 4)
            continue;
        last = i;
        EMIT_EFFECT(
            emitter, T_PREFETCH,
            OPERANDS(emit_bool(builder, true), int_as(builder, places.addresses[i], REG_I64)));
    }
    scope_close(emitter);
}

Tile load_ahead(Emitter *emitter, const Value *load, const Layout *layout) {
    Builder *builder = emitter->builder;
    Scope *step = emitter->scope, *before_loop = step->parent->parent;
    Tile tile = tile_create(emitter, layout, load->free);
    int count = words_of(load, &tile.fragment);
    if (count > MOST_WORDS_AHEAD)
        return load_directly(emitter, load, layout);

    Reg waiting[MOST_WORDS_AHEAD], words[MOST_WORDS_AHEAD];
    move_to(emitter, before_loop);
    load_words(emitter, load, layout, step->stepped, step->stepped->first, words);
    for (int i = 0; i < count; i++)
        waiting[i] = emit_variable(builder, words[i]);
    move_to(emitter, step);

    for (int i = 0; i < count; i++)
        words[i] = emit_read(builder, waiting[i]);
    scalar_unpack(builder, load->type, words, tile.fragment.count, tile.elements);
    load_words(emitter, load, layout, step->stepped, int_offset(builder, step->round, 1), words);
    for (int i = 0; i < count; i++)
        emit_write(builder, waiting[i], words[i]);
    prefetch(emitter, load, &tile.fragment, step->stepped,
             int_offset(builder, step->round, STEPS_PREFETCHED));
    return tile;
}
