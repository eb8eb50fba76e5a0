/* The first places of a row, by sorts within tiles. */
#include "compiler/search/ranking/ranking.h"

#include <math.h>

static int kept_for(int places) {
    return greatest(power_of_two_above(places), 2);
}

/* What a sort compares: a key, and below it the complement of its offset. */
static Type word_type(const Row *row, bool with_offsets) {
    return row->key_bits + (with_offsets ? row->offset_bits : 0) <= 32 ? TYPE_I32 : TYPE_I64;
}

static const Value *sort_words(Draft *draft, int axis, int places, Type type, const Value *words) {
    words = value_cast(draft->program, type, words);
    return make_row(draft, OP_SORT, axis, kept_for(places), &words);
}

/* A key of 64 bits leaves no room for an offset. Its place among the sorted keys stands for it. */
static Row with_places_as_keys(Program *program, const Row *row, const Value *keys, int kept) {
    int bits = __builtin_ctz((unsigned)kept) + 1;
    Run run = {keys, keys->ref, value_integer(program, 0), value_integer(program, kept), bits};
    Row narrow = *row;
    narrow.key_bits = bits + 1;
    narrow.element.key =
        value_unary(program, OP_NEGATE,
                    count_greater(program, run, row->element.key,
                                  value_constant(program, TYPE_BOOL, (Number){0})));
    return narrow;
}

Sorted sort_row(Draft *draft, const Row *row, int places, bool with_offsets) {
    Program *program = draft->program;
    if (!with_offsets || row->key_bits > 32) {
        const Value *keys =
            sort_words(draft, row->axis, places, word_type(row, false), row->element.key);
        if (!with_offsets)
            return (Sorted){.keys = keys};
        Row narrow = with_places_as_keys(program, row, keys, kept_for(places));
        Sorted sorted = sort_row(draft, &narrow, places, true);
        sorted.keys = keys;
        return sorted;
    }
    Type type = word_type(row, true);
    int bits = type == TYPE_I32 ? row->offset_bits : 32;
    int64_t mask = ((int64_t)1 << bits) - 1;
    const Value *low = value_with(program, OP_BIT_AND,
                                  value_with(program, OP_BIT_XOR, row->element.offset, -1), mask);
    const Value *words = value_binary(
        program, OP_BIT_OR, value_with(program, OP_SHIFT_LEFT, row->element.key, bits), low);
    const Value *sort = sort_words(draft, row->axis, places, type, words);
    return (Sorted){sort, sort, bits};
}

double sorting_us(const Draft *draft, const Row *row, int places, bool with_offsets) {
    return sort_us(volume_of(draft, row), kept_for(places), word_type(row, with_offsets));
}

static const Value *word_at(Program *program, const Value *sort, const Value *place) {
    return value_cast(program, TYPE_I64, value_at(program, sort, sort->ref, place));
}

Element sorted_at(Program *program, Sorted sorted, const Value *place) {
    Element element = {.key =
                           value_with(program, OP_SHIFT_RIGHT, word_at(program, sorted.keys, place),
                                      sorted.keys == sorted.offsets ? sorted.offset_bits : 0)};
    if (sorted.offsets)
        element.offset =
            value_with(program, OP_BIT_AND,
                       value_with(program, OP_BIT_XOR, word_at(program, sorted.offsets, place), -1),
                       ((int64_t)1 << sorted.offset_bits) - 1);
    return element;
}

/* A block's places are the first of the elements that come after the last of the block before. */
Element sort_by_blocks(Draft *draft, const Row *row, const Value *needed, int block,
                       const Value *place, bool with_offsets) {
    Program *program = draft->program;
    const Value *later_blocks =
        value_with(program, OP_SUBTRACT, divided_up(program, needed, block), 1);
    int axis = ranking_axis(draft, "later_block", later_blocks, ceil(row->length / block) - 1);
    const Value *first = value_with(
        program, OP_MULTIPLY, value_with(program, OP_ADD, value_index(program, axis), 1), block);
    Element last = select_place(draft, row, value_with(program, OP_SUBTRACT, first, 1), true);
    const Value *is_later =
        value_select(program, value_binary(program, OP_EQUAL, row->element.key, last.key),
                     value_binary(program, OP_LESS, last.offset, row->element.offset),
                     value_binary(program, OP_LESS, row->element.key, last.key));
    Row rest = *row;
    rest.element = element_if(program, row, is_later, row->element);
    Element found = sorted_at(program, sort_row(draft, &rest, block, with_offsets),
                              value_with(program, OP_MODULO, place, block));
    const Value *number =
        value_with(program, OP_SUBTRACT, value_with(program, OP_FLOOR_DIVIDE, place, block), 1);
    return (Element){value_at(program, found.key, axis, number),
                     with_offsets ? value_at(program, found.offset, axis, number) : NULL};
}
