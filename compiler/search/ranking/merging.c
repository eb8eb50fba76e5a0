/* A merge sort through temporaries. One nest sorts blocks of each row. Each further one merges
 * groups of sorted runs: an element's place in its group is its place in its own run, plus what a
 * binary search finds to come before it in each other run.
 *
 * The number of nests is fixed, so where a launch gives the rows' length, it also gives how many
 * runs a group has. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/ranking/ranking.h"

#include <math.h>

enum {
    SHORT_BLOCK = 1024, /* where the workload has few keys to sort, or none */
    MERGED_BLOCK = 512, /* elements that one CTA moves to their places */
    GROUP_BITS = 2,     /* of the number of runs in a group, in the workload */
    FEWEST_OPEN_LEVELS = 2,
    MOST_EMPTY = 16, /* room in a temporary, for each element of a row */
};

typedef struct {
    Draft *draft;
    const Row *row;
    IndexSet rows;
    const Value *room; /* of a row */
    Blocks blocks;     /* they are empty if it need not be sorted */
} Merge;

bool can_merge_sort(const Draft *draft, const Row *row) {
    Program *program = draft->program;
    const Value *room = room_for(program, row->axis);
    double longest = longest_range(draft, row->axis);
    return room && can_materialise(draft, row->element.key) &&
           can_materialise(draft, row->element.offset) &&
           __builtin_popcountll(rows_beside(program, row->element.key, row->axis)) < MAX_RANK &&
           workload_value(draft, room) <= MOST_EMPTY * fmax(longest, 1);
}

/* Stores it at `place` in new temporaries. Returns their loads, along the row's axis. */
static Element keep_element(const Merge *merge, Element element, const Value *place) {
    RowStore store = {merge->rows, merge->room, merge->blocks.axes, place,
                      .axis = merge->row->axis};
    Type type = merge->row->key_bits > 32 ? TYPE_I64 : TYPE_I32;
    Element kept = {.key = store_rows(merge->draft, &store, "sorted_keys", type, element.key)};
    if (element.offset)
        kept.offset = store_rows(merge->draft, &store, "sorted_offsets", TYPE_I32, element.offset);
    return kept;
}

static Element sort_blocks(const Merge *merge, int size, bool with_offsets) {
    Program *program = merge->draft->program;
    const Row *row = merge->row;
    int axis = innermost(merge->blocks.axes);
    const Value *keys = row->element.key, *member = value_index(program, axis);
    const Value *position =
        value_binary(program, OP_ADD, range_begin(program, row->axis), merge->blocks.place);
    Row block = {{value_at(program, keys, row->axis, position), member},
                 axis,
                 row->key_bits,
                 __builtin_ctz((unsigned)size) + 1,
                 size,
                 .longest = size};
    Element sorted = sorted_at(program, sort_row(merge->draft, &block, size, with_offsets), member);
    if (with_offsets)
        sorted.offset =
            value_binary(program, OP_ADD, sorted.offset,
                         value_binary(program, OP_SUBTRACT, merge->blocks.place, member));
    return keep_element(merge, sorted, merge->blocks.place);
}

/* Runs have 2^run_bits elements, and groups 2^group_bits runs. The first is at most `most_bits`. */
static Element merge_runs(const Merge *merge, Element runs, const Value *run_bits, int most_bits,
                          const Value *group_bits) {
    Program *program = merge->draft->program;
    int axis = merge->row->axis;
    const Value *one = value_integer(program, 1);
    const Value *run_length = value_binary(program, OP_SHIFT_LEFT, one, run_bits);
    const Value *others = value_binary(program, OP_SUBTRACT,
                                       value_binary(program, OP_SHIFT_LEFT, one, group_bits), one);
    int other = ranking_axis(merge->draft, "other_run", others, 0);
    merge->draft->ranked |= INDEX_BIT(other);

    const Value *own = value_binary(program, OP_SHIFT_RIGHT, merge->blocks.place, run_bits);
    const Value *earlier = value_binary(program, OP_BIT_AND, own, others);
    const Value *is_earlier = value_binary(program, OP_LESS, value_index(program, other), earlier);
    const Value *first = value_binary(program, OP_SUBTRACT, own, earlier);
    const Value *number = value_binary(program, OP_ADD, first, value_index(program, other));
    number = value_select(program, is_earlier, number, value_binary(program, OP_ADD, number, one));
    const Value *start = value_binary(program, OP_SHIFT_LEFT, number, run_bits);
    const Value *left = value_binary(program, OP_SUBTRACT, merge->blocks.length, start);
    Run run = {runs.key, axis, start, value_binary(program, OP_MIN, left, run_length),
               most_bits + 1};

    Element element = {value_at(program, runs.key, axis, merge->blocks.place),
                       runs.offset ? value_at(program, runs.offset, axis, merge->blocks.place)
                                   : NULL};
    const Value *before = value_reduce(program, OP_SUM, INDEX_BIT(other),
                                       count_greater(program, run, element.key, is_earlier));
    const Value *within = value_binary(program, OP_SUBTRACT, merge->blocks.place,
                                       value_binary(program, OP_SHIFT_LEFT, earlier, run_bits));
    return keep_element(merge, element, value_binary(program, OP_ADD, within, before));
}

/* The least with which `levels` merges make one run of the blocks. */
static const Value *group_bits_for(Program *program, const Value *blocks, int levels, int most) {
    const Value *bits = value_integer(program, 0);
    for (int bit = 0; bit < most; bit++) {
        const Value *are_more = value_binary(
            program, OP_LESS, value_integer(program, (int64_t)1 << (bit * levels)), blocks);
        bits = value_binary(program, OP_ADD, bits, value_cast(program, TYPE_I64, are_more));
    }
    return bits;
}

/* `length` if `needed` exceeds `beyond`, and else 0. */
static const Value *if_needed(Program *program, const Value *length, const Value *needed,
                              int beyond) {
    if (!needed || !beyond)
        return length;
    return value_select(program, value_with(program, OP_LESS_EQUAL, needed, beyond),
                        value_integer(program, 0), length);
}

/* The length is at most `room`, and `typical` in the workload. */
static Blocks cut_into_blocks(Draft *draft, const Value *room, const Value *length, int size,
                              double typical) {
    Program *program = draft->program;
    const Value *count = divided_up(program, room, size);
    int block = ranking_axis(draft, "block", count, 0);
    const Value *start = value_with(program, OP_MULTIPLY, value_index(program, block), size);
    const Value *members =
        value_with(program, OP_MIN, value_binary(program, OP_SUBTRACT, length, start), size);
    int64_t fixed;
    if (value_is_integer(length, &fixed) && fixed % size == 0)
        members = value_integer(program, size);
    int member = ranking_axis(draft, arena_format(program->arena, "member%d", block), members,
                              fmin(typical, size));
    return (Blocks){INDEX_BIT(block) | INDEX_BIT(member),
                    value_binary(program, OP_ADD, start, value_index(program, member)), length};
}

Element merge_sort(Draft *draft, const Row *row, const Value *needed, int beyond,
                   bool with_offsets) {
    Program *program = draft->program;
    const Value *room = room_for(program, row->axis), *most = value_upper_bound(program, needed);
    Merge merge = {draft, row, rows_beside(program, row->element.key, row->axis),
                   .room = if_needed(program, room, most ? most : room, beyond)};
    RankedVolume volume = volume_of(draft, row);
    bool are_few = beyond || volume.rows * volume.length < (double)volume.sms * MOST_SORTED;
    int size = are_few ? SHORT_BLOCK : MOST_SORTED, size_bits = __builtin_ctz((unsigned)size);
    merge.blocks = cut_into_blocks(
        draft, merge.room, if_needed(program, extent_of(program, row->axis), needed, beyond), size,
        row->length);
    Element runs = sort_blocks(&merge, size, with_offsets);
    merge.blocks =
        cut_into_blocks(draft, merge.room, merge.blocks.length, MERGED_BLOCK, row->length);

    /* Enough levels for the workload to merge four runs at a time; and two if a call may be far
     * longer, since one would then take quadratic time. */
    double typical_bits = log2(fmax(workload_value(draft, merge.room) / size, 1));
    int most_bits = (int)ceil(log2(fmax((double)axis_longest(program, row->axis) / size, 1)));
    int levels = greatest((int)ceil(typical_bits / GROUP_BITS),
                          least(most_bits, most_bits > 2 * GROUP_BITS ? FEWEST_OPEN_LEVELS : 1));
    int most_group_bits = levels ? round_up(most_bits, levels) / levels : 0;
    const Value *group_bits =
        group_bits_for(program, divided_up(program, merge.room, size), levels, most_group_bits);
    for (int level = 0; level < levels; level++) {
        const Value *run_bits = value_with(
            program, OP_ADD, value_with(program, OP_MULTIPLY, group_bits, level), size_bits);
        runs = merge_runs(&merge, runs, run_bits, size_bits + level * most_group_bits, group_bits);
    }
    return runs;
}
