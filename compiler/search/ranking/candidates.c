/* Rules out most of a long row of which few places are asked for.
 *
 * The row is cut into groups of neighbours. Its first k elements are no less than the kth of the
 * groups' maxima, the *floor*. One nest takes those maxima, a second lists the groups that reach
 * the floor, and a third lists the elements in them that do. Those, in their order, are the
 * candidates.
 *
 * Each NaN is listed too, so every other element is a number below the first k. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/ranking/ranking.h"

#include <math.h>

enum {
    SHORTEST_GROUP = 8, /* a sector of floats */
    MOST_EMPTY = 8,     /* times the longest row, that the temporaries may be sized for */
    BLOCK_KEYS = 8192,  /* of a ragged row, whose maxima one CTA takes */
};

/* With this, the listed groups have about as many elements as there are groups. */
static int group_length(double length, double places) {
    return greatest(power_of_two_above(sqrt(length / places / 2)), SHORTEST_GROUP);
}

/* The candidates of a row in random order: two of the first places may share a group. */
static double typical_count(double length, int group, double places) {
    double share = places * group / length;
    return share < 1 ? fmin(-log1p(-share) * length / group, length) : length;
}

static Row with_length(Row row, double longest) {
    row.length = fmin(row.length, longest);
    row.longest = fmin(row.longest, longest);
    return row;
}

static bool gains(const Draft *draft, const Value *ranking, const Places *places) {
    Row row = row_of(draft, ranking->operands[0], innermost(ranking->bound));
    int length = group_length(row.longest, places->typical);
    Row maxima = with_length(row, row.longest / length);
    Row listed = with_length(row, places->typical * length);
    Row chosen = with_length(row, typical_count(row.longest, length, places->typical));
    Places last = *places;
    last.count = 1;
    bool with_offsets = ranking->op == OP_ARGTOPK;
    return maxima_us(volume_of(draft, &row)) + ranking_us(draft, &maxima, &last, false) +
               listing_us(volume_of(draft, &maxima)) + listing_us(volume_of(draft, &listed)) +
               ranking_us(draft, &chosen, places, with_offsets) <
           ranking_us(draft, &row, places, with_offsets);
}

bool wants_candidates(const Draft *draft, const Value *ranking, const Places *places) {
    Program *program = draft->program;
    const Value *x = ranking->operands[0];
    int axis = innermost(ranking->bound);
    const Value *room = room_for(program, axis);
    return room && (x->free & ranking->bound) &&
           !(rows_beside(program, x, axis) & ~program->tasks) && can_materialise(draft, x) &&
           can_materialise(draft, value_index(program, axis)) &&
           workload_value(draft, room) <= MOST_EMPTY * longest_range(draft, axis) &&
           gains(draft, ranking, places);
}

static const char *name_after(const Candidates *candidates, const char *suffix) {
    const Program *program = candidates->draft->program;
    return arena_format(program->arena, "%s_%s", program->indices.items[candidates->axis].name,
                        suffix);
}

/* An axis that one CTA goes through for each row. Where rows are few, only the longest counts. */
static int add_list_axis(const Candidates *candidates, const char *suffix, const Value *extent,
                         double longest) {
    Draft *draft = candidates->draft;
    RankedVolume volume = volume_of(draft, &candidates->row);
    double share = volume.rows <= volume.sms ? 1 : volume.length / fmax(volume.longest, 1);
    return ranking_axis(draft, name_after(candidates, suffix), extent, share * longest);
}

static RowStore store_for(const Candidates *candidates, const Value *extent, int axis) {
    const Program *program = candidates->draft->program;
    return (RowStore){rows_beside(program, candidates->x, candidates->axis), extent,
                      INDEX_BIT(axis), .axis = axis};
}

static const Value *room_for_groups(const Candidates *candidates) {
    Program *program = candidates->draft->program;
    return divided_up(program, room_for(program, candidates->axis), candidates->length);
}

static const Value *at_offset(const Candidates *candidates, const Value *value,
                              const Value *offset) {
    Program *program = candidates->draft->program;
    return value_at(program, value, candidates->axis,
                    value_binary(program, OP_ADD, range_begin(program, candidates->axis), offset));
}

static const Value *reduce_groups(const Candidates *candidates, Op op, const Value *terms) {
    Program *program = candidates->draft->program;
    const Value *first =
        with_integer(program, OP_MULTIPLY, candidates->groups.place, candidates->length);
    const Value *offset =
        value_binary(program, OP_ADD, first, value_index(program, candidates->member));
    const Value *is_inside =
        value_binary(program, OP_LESS, offset, extent_of(program, candidates->axis));
    terms = value_select(program, is_inside, at_offset(candidates, terms, offset),
                         value_constant(program, terms->type, op_identity(op, terms->type)));
    return value_reduce(program, op, INDEX_BIT(candidates->member), terms);
}

/* Returns its load, along Candidates.group. */
static const Value *keep_by_group(const Candidates *candidates, const char *suffix,
                                  const Value *value) {
    RowStore store = store_for(candidates, room_for_groups(candidates), candidates->group);
    store.axes = candidates->groups.axes;
    store.slot = candidates->groups.place;
    return store_rows(candidates->draft, &store, name_after(candidates, suffix), value->type,
                      value);
}

/* NaN for a group that has one. */
static const Value *maxima_of_groups(const Candidates *candidates) {
    Program *program = candidates->draft->program;
    const Value *x = candidates->readable;
    const Value *maxima = reduce_groups(candidates, OP_REDUCE_MAX, x);
    if (x->type == TYPE_F32) {
        const Value *nans =
            value_select(program, value_binary(program, OP_EQUAL, x, x), value_real(program, 0), x);
        maxima = value_binary(program, OP_ADD, maxima, reduce_groups(candidates, OP_SUM, nans));
    }
    return keep_by_group(candidates, "maxima", maxima);
}

const Value *least_of_groups(Candidates *candidates) {
    Program *program = candidates->draft->program;
    if (!candidates->minima)
        candidates->minima = keep_by_group(
            candidates, "minima", reduce_groups(candidates, OP_REDUCE_MIN, candidates->readable));
    const Value *is_group = value_binary(program, OP_LESS, value_index(program, candidates->group),
                                         candidates->groups.length);
    Type type = candidates->minima->type;
    return value_reduce(
        program, OP_REDUCE_MIN, INDEX_BIT(candidates->group),
        value_select(program, is_group, candidates->minima,
                     value_constant(program, type, op_identity(OP_REDUCE_MIN, type))));
}

/* One number for each row. The last point of `axis` stores it, in the nest that goes along that. */
static const Value *keep_last(const Candidates *candidates, const char *suffix, int axis, Type type,
                              const Value *value) {
    Program *program = candidates->draft->program;
    RowStore store = store_for(candidates, value_integer(program, 1), axis);
    store.slot = value_integer(program, 0);
    store.guard = value_binary(program, OP_EQUAL,
                               with_integer(program, OP_ADD, value_index(program, axis), 1),
                               program->indices.items[axis].high);
    return value_at(
        program, store_rows(candidates->draft, &store, name_after(candidates, suffix), type, value),
        axis, store.slot);
}

/* Along an axis, which is never empty: each point stands for `sizes` elements, from `firsts` on. */
typedef struct {
    int axis;
    const Value *firsts, *sizes;
    int most; /* of a size; only the last may be less, or 0 */
    const Value *greatest;
} Runs;

/* The elements of the runs that reach the floor: their number, and the offset of each. */
typedef struct {
    const Value *count;
    const Value *firsts; /* of the listed runs, along Runs.axis */
} Listing;

static Listing list_runs(const Candidates *candidates, Runs runs, const Value *floor,
                         const char *suffix) {
    Program *program = candidates->draft->program;
    const Value *zero = value_integer(program, 0), *room = room_for(program, candidates->axis);
    const Value *reaches =
        value_unary(program, OP_NOT, value_binary(program, OP_LESS, runs.greatest, floor));
    const Value *is_listed =
        value_binary(program, OP_AND, reaches, value_binary(program, OP_LESS, zero, runs.sizes));
    const Value *so_far = value_reduce(program, OP_CUMSUM, INDEX_BIT(runs.axis),
                                       value_select(program, is_listed, runs.sizes, zero));
    RowStore store = store_for(candidates, divided_up(program, room, runs.most), runs.axis);
    store.slot = with_integer(program, OP_FLOOR_DIVIDE,
                              with_integer(program, OP_SUBTRACT, so_far, 1), runs.most);
    store.guard = is_listed;
    const Value *firsts = store_rows(candidates->draft, &store, name_after(candidates, suffix),
                                     TYPE_I32, runs.firsts);
    const Value *count = keep_last(candidates, "count", runs.axis, TYPE_I32, so_far);
    return (Listing){value_binary(program, OP_MIN, count, room), firsts};
}

static void list_elements(Candidates *candidates, const Value *maxima, const Places *places) {
    Draft *draft = candidates->draft;
    Program *program = draft->program;
    int length = candidates->length;
    Places last = *places;
    last.place = with_integer(program, OP_SUBTRACT, places->needed, 1);
    last.count = 1;
    const Value *floor = value_at_place(draft, maxima, candidates->group, &last);

    const Value *first =
        with_integer(program, OP_MULTIPLY, value_index(program, candidates->group), length);
    const Value *left =
        value_binary(program, OP_SUBTRACT, extent_of(program, candidates->axis), first);
    Runs groups = {candidates->group, first, with_integer(program, OP_MIN, left, length), length,
                   maxima};
    Listing listed = list_runs(candidates, groups, floor, "groups");
    floor = keep_last(candidates, "floor", groups.axis, floor->type, floor);

    int axis = add_list_axis(candidates, "listed", with_integer(program, OP_MAX, listed.count, 1),
                             fmin(places->typical * length, candidates->row.longest));
    const Value *number = value_index(program, axis);
    const Value *offset =
        value_binary(program, OP_ADD,
                     value_at(program, listed.firsts, groups.axis,
                              with_integer(program, OP_FLOOR_DIVIDE, number, length)),
                     with_integer(program, OP_MODULO, number, length));
    const Value *exists =
        value_cast(program, TYPE_I64, value_binary(program, OP_LESS, number, listed.count));
    Runs elements = {axis, offset, exists, 1, at_offset(candidates, candidates->readable, offset)};
    Listing chosen = list_runs(candidates, elements, floor, "offsets");

    candidates->count = chosen.count;
    candidates->own =
        add_list_axis(candidates, "candidate", chosen.count,
                      typical_count(candidates->row.longest, length, places->typical));
    candidates->offset =
        value_at(program, chosen.firsts, axis, value_index(program, candidates->own));
}

Candidates find_candidates(Draft *draft, const Value *x, int axis, const Places *places) {
    Program *program = draft->program;
    Candidates candidates = {draft, x, x, axis, .row = row_of(draft, x, axis)};
    int length = candidates.length = group_length(candidates.row.longest, places->typical);
    if (!is_read_anywhere(program, x, axis))
        candidates.readable = materialise(draft, x, name_after(&candidates, "ranked"));
    const Value *groups = divided_up(program, extent_of(program, axis), length);
    candidates.group = add_list_axis(&candidates, "group", with_integer(program, OP_MAX, groups, 1),
                                     candidates.row.longest / length);
    candidates.member =
        ranking_axis(draft, name_after(&candidates, "member"), value_integer(program, length), 0);
    candidates.groups =
        is_known_at_launch(program, groups)
            ? (Blocks){INDEX_BIT(candidates.group), value_index(program, candidates.group), groups}
            : cut_into_blocks(draft, room_for_groups(&candidates), groups,
                              greatest(BLOCK_KEYS / length, 1), candidates.row.length / length);
    list_elements(&candidates, maxima_of_groups(&candidates), places);
    return candidates;
}
