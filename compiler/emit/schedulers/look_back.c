/* How a link of a chain finds the state before it, with the same bits in every launch.
 *
 * Links fall into groups, as long as the window. The last of a group publishes the summary of all
 * links up to its own, and any other only its own. So with a window of 4, link 10 combines
 *
 *     (links 0 to 7, link 8), (link 9)
 *
 * and only one link in each group waits for another's look-back. A thread reads each of those. */
#include "compiler/emit/schedulers/chain.h"

#include <string.h>

enum { MOST_POLLED_WORDS = 4 };

typedef struct {
    Emitter *emitter;
    const Summary *own;
    unsigned threads;
    int words;   /* of one thread's summary */
    int holders; /* of different summaries, among the threads */
    Reg ring;
    Reg place;  /* this thread's, in the window */
    Reg wanted; /* the places that have a link */
} LookBack;

static int words_of(Type type) {
    return (type_bytes(type) + 3) / 4;
}

static Reg *to_words(const LookBack *look, const Reg *elements) {
    Reg *words = ARENA_ARRAY(look->emitter->arena, Reg, (size_t)look->words);
    for (int i = 0, at = 0; i < look->own->count; at += words_of(look->own->types[i++]))
        scalar_pack(look->emitter->builder, look->own->types[i], &elements[i], 1, &words[at]);
    return words;
}

static Reg *from_words(const LookBack *look, const Reg *words) {
    Reg *elements = ARENA_ARRAY(look->emitter->arena, Reg, (size_t)look->own->count);
    for (int i = 0, at = 0; i < look->own->count; at += words_of(look->own->types[i++]))
        scalar_unpack(look->emitter->builder, look->own->types[i], &words[at], 1, &elements[i]);
    return elements;
}

/* Of this thread's first word in the slot of a ticket. */
static Reg slot_address(const LookBack *look, Reg ticket) {
    Emitter *emitter = look->emitter;
    Builder *builder = emitter->builder;
    Reg holder = thread_field(emitter, ((unsigned)computing_threads(emitter) - 1) & ~look->threads);
    Reg slot = int_modulo(builder, ticket, emitter->link->slots);
    Reg first =
        int_add(builder, int_scale(builder, slot, (int64_t)look->words * look->holders), holder);
    return int_add(builder, look->ring, int_scale(builder, first, TAGGED_BYTES));
}

static Reg word_address(const LookBack *look, Reg slot, int word) {
    return int_offset(look->emitter->builder, slot, (int64_t)word * look->holders * TAGGED_BYTES);
}

static Reg tag_of(const LookBack *look, Reg ticket) {
    Builder *builder = look->emitter->builder;
    return int_as(builder, int_offset(builder, ticket, 1), REG_I32);
}

/* The last link publishes nothing. So every word is read by a link, and once that has ended the
 * word is known to have landed, and may be overwritten or cleared without a fence. */
static void publish(const LookBack *look, Reg condition, const Reg *elements) {
    Emitter *emitter = look->emitter;
    Builder *builder = emitter->builder;
    Reg ticket = emitter->link->ticket, slot = slot_address(look, ticket);
    const Reg *words = to_words(look, elements);
    condition = emit_and(builder, emit_and(builder, condition, equals(emitter, look->place, 0)),
                         emit_not(builder, emitter->link->is_last));
    for (int i = 0; i < look->words; i++)
        EMIT_EFFECT(emitter, T_STORE_GLOBAL, .mode = STORE_RELAXED, .immediate = TAGGED_BYTES,
                    OPERANDS(condition, int_as(builder, word_address(look, slot, i), REG_I64),
                             words[i], tag_of(look, ticket)));
}

/* Each thread waits for the link at its place. */
static Reg *await_links(const LookBack *look) {
    Emitter *emitter = look->emitter;
    Builder *builder = emitter->builder;
    const Link *link = emitter->link;
    Reg exists = int_less(builder, look->place, look->wanted), zero = int_constant(builder, 0);
    Reg back = int_max(builder, int_subtract(builder, look->wanted, look->place), zero);
    Reg ticket = int_max(
        builder, int_subtract(builder, link->ticket, int_multiply(builder, back, link->stride)),
        zero);
    Reg slot = slot_address(look, ticket), tag = tag_of(look, ticket);
    Reg *words = ARENA_ARRAY(emitter->arena, Reg, (size_t)look->words);
    for (int i = 0; i < look->words; i++)
        words[i] = emit_variable(builder, emit_i32(builder, 0));

    block_open(builder);
    Reg arrived = emit_bool(builder, true);
    for (int i = 0; i < look->words; i++) {
        Reg pair = load_pair(emitter, exists, word_address(look, slot, i));
        emit_write(builder, words[i], pair);
        arrived = emit_and(builder, arrived, emit_binary(builder, T_EQUAL, pair + 1, tag));
    }
    emit_break_if(builder, emit_or(builder, arrived, emit_not(builder, exists)));
    /* Many words are not worth asking for again and again. */
    if (look->words > MOST_POLLED_WORDS) {
        block_open(builder);
        Reg pair = load_pair(emitter, exists, word_address(look, slot, look->words - 1));
        emit_break_if(builder, emit_binary(builder, T_EQUAL, pair + 1, tag));
        emit_loop(builder, block_close(builder));
    }
    emit_loop(builder, block_close(builder));
    for (int i = 0; i < look->words; i++)
        words[i] = emit_read(builder, words[i]);
    return from_words(look, words);
}

/* Extends `left` by the run that starts at `place` of the window, if there is a link there. */
static void extend(const LookBack *look, Reg *left, const Reg *right, Reg place) {
    Builder *builder = look->emitter->builder;
    const Summary *own = look->own;
    Reg *both = arena_copy(look->emitter->arena, left, (size_t)own->count, sizeof *left);
    own->combine(look->emitter, own, both, right);
    Reg exists = int_less(builder, place, look->wanted);
    for (int i = 0; i < own->count; i++)
        left[i] = scalar_apply(builder, OP_SELECT, own->types[i], own->types[i],
                               (Reg[]){exists, both[i], left[i]});
}

static Reg *from_lane(const LookBack *look, const Reg *elements, ShuffleMode mode, Reg lane) {
    Reg *theirs = ARENA_ARRAY(look->emitter->arena, Reg, (size_t)look->own->count);
    for (int i = 0; i < look->own->count; i++)
        theirs[i] = shuffle(look->emitter, look->own->types[i], elements[i], mode, lane);
    return theirs;
}

/* A tree across the lanes, whose first has its root; then the warps in order. */
static Reg *combine_window(const LookBack *look, Reg *elements, const TileOp *scratch) {
    Emitter *emitter = look->emitter;
    Builder *builder = emitter->builder;
    unsigned lanes = look->threads % WARP_SIZE, warps = look->threads - lanes;
    int span = 1;
    for (unsigned left = lanes; left; left &= left - 1, span *= 2)
        extend(look, elements,
               from_lane(look, elements, SHUFFLE_XOR, int_constant(builder, left & -left)),
               int_offset(builder, look->place, span));
    if (lanes)
        elements = from_lane(look, elements, SHUFFLE_INDEX,
                             int_bitwise(builder, T_AND, emitter->thread,
                                         int_constant(builder, (WARP_SIZE - 1) & ~lanes)));
    if (!warps)
        return elements;
    Reg **all = gather_across_warps(emitter, scratch, to_words(look, elements), look->words,
                                    TYPE_I32, warps);
    elements = from_words(look, all[0]);
    for (int warp = 1; warp < 1 << __builtin_popcount(warps); warp++)
        extend(look, elements, from_words(look, all[warp]),
               int_constant(builder, (int64_t)warp * span));
    return elements;
}

Reg is_first_link(Emitter *emitter) {
    return equals(emitter, emitter->link->number, 0);
}

Reg *look_back(Emitter *emitter, const Summary *own, const TileOp *scratch) {
    Builder *builder = emitter->builder;
    const Chain *chain = &emitter->scheduler->chain;
    Link *link = emitter->link;
    int window = chain_window(chain);
    Reg in_group = integer_digit(builder, link->number, 1, window), began = trace_now(emitter);
    LookBack look = {emitter,
                     own,
                     chain->threads,
                     .holders = computing_threads(emitter) / window,
                     .ring = ring_address(emitter, link->slot_bytes.count),
                     .place = thread_field(emitter, chain->threads),
                     .wanted = int_min(builder, int_offset(builder, in_group, 1), link->number)};
    for (int i = 0; i < own->count; i++)
        look.words += words_of(own->types[i]);
    LIST_PUSH(emitter->arena, link->slot_bytes, look.words * look.holders * TAGGED_BYTES);

    Reg closes = emit_and(builder, equals(emitter, in_group, window - 1),
                          emit_not(builder, is_first_link(emitter)));
    publish(&look, emit_not(builder, closes), own->elements);
    Reg *before = combine_window(&look, await_links(&look), scratch);
    branch_open(emitter);
    Reg *through = arena_copy(emitter->arena, before, (size_t)own->count, sizeof *before);
    own->combine(emitter, own, through, own->elements);
    publish(&look, emit_bool(builder, true), through);
    branch_close(emitter, closes);
    trace_phase(emitter, "look back", began, (SliceFacts){.payload = link->number});
    return before;
}

/* The variables of a TILE_CHAIN, with these elements. */
static Tile *as_tiles(Emitter *emitter, const TileOp *op, Reg *elements) {
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, op->operands.count);
    for (size_t i = 0; i + CHAIN_VARIABLES < op->operands.count;
         elements += tiles[i++].fragment.count)
        tiles[i] =
            (Tile){result_of(emitter, op->operands.items[CHAIN_VARIABLES + i])->carried.fragment,
                   elements};
    return tiles;
}

static void merge_states(Emitter *emitter, const Summary *summary, Reg *left, const Reg *right) {
    const TileOp *op = summary->context;
    size_t count = (size_t)summary->count;
    emitter->arguments[ARGUMENT_LEFT] =
        as_tiles(emitter, op, arena_copy(emitter->arena, left, count, sizeof *left));
    emitter->arguments[ARGUMENT_RIGHT] =
        as_tiles(emitter, op, arena_copy(emitter->arena, right, count, sizeof *right));
    const TileOp *yield = emit_region(emitter, op->regions.items[0]);
    for (size_t i = 0; i < yield->operands.count; i++) {
        const TileOp *variable = op->operands.items[CHAIN_VARIABLES + i];
        Tile merged =
            spread_of(emitter, yield->operands.items[i], &variable->layout, variable->indices);
        memcpy(left, merged.elements, (size_t)merged.fragment.count * sizeof *left);
        left += merged.fragment.count;
    }
}

void emit_chain(Emitter *emitter, const TileOp *op) {
    LIST(Type) types = {0};
    LIST(Reg) elements = {0};
    for (size_t i = CHAIN_VARIABLES; i < op->operands.count; i++) {
        const Carried *variable = &result_of(emitter, op->operands.items[i])->carried;
        Tile part = carried_read(emitter, variable);
        for (int k = 0; k < part.fragment.count; k++) {
            LIST_PUSH(emitter->arena, types, variable->type);
            LIST_PUSH(emitter->arena, elements, part.elements[k]);
        }
    }
    Summary own = {(int)types.count, types.items, elements.items, merge_states, op};
    const Tile *before =
        as_tiles(emitter, op, look_back(emitter, &own, op->operands.items[CHAIN_SCRATCH]));
    for (size_t i = CHAIN_VARIABLES; i < op->operands.count; i++)
        carried_write(emitter, &result_of(emitter, op->operands.items[i])->carried,
                      &before[i - CHAIN_VARIABLES]);
}
