/* Chooses an algorithm for each ranking, by which places it may be asked for. */
#include "compiler/search/ranking/ranking.h"

#include <math.h>

enum {
    FEWEST_KEPT = 32,     /* places that are sorted where a call may ask for any number */
    SHORTEST_BLOCK = 256, /* the same, if each further block of them takes passes of its own */
};

/* What a topk or an argtopk has been found to be. The other of the two, at that place, shares it.
 */
typedef struct {
    const Value *x, *place;
    int axis;
    Element element;
} Found;

typedef struct {
    Draft *draft;
    ValueList live;
    LIST(Found) found;
} Expander;

/* Sorts as many places as the workload asks for, and has a slower way for a call that asks for
 * more.
 */
static Element sort_any_places(Draft *draft, const Row *row, const Places *places,
                               bool with_offsets) {
    Program *program = draft->program;
    bool is_long = places->typical > MOST_SORTED;
    bool merges = can_merge_sort(draft, row) && has_one_rounding(program, row->element.key);
    int kept = merges && is_long ? 0
                                 : least(greatest(power_of_two_above(places->typical),
                                                  merges ? FEWEST_KEPT : SHORTEST_BLOCK),
                                         MOST_SORTED);
    Element later;
    if (merges) {
        later = merge_sort(draft, row, places->needed, kept, with_offsets);
        later.key = value_at(program, later.key, row->axis, places->place);
        later.offset =
            with_offsets ? value_at(program, later.offset, row->axis, places->place) : NULL;
    } else {
        later = sort_by_blocks(draft, row, places->needed, kept, places->place, with_offsets);
    }
    if (!kept)
        return later;
    Element early = sorted_at(program, sort_row(draft, row, kept, with_offsets), places->place);
    const Value *is_early = value_with(program, OP_LESS, places->place, kept);
    return (Element){value_select(program, is_early, early.key, later.key),
                     with_offsets ? value_select(program, is_early, early.offset, later.offset)
                                  : NULL};
}

static int kept_in_workload(const Places *places) {
    return (int)fmin(places->most <= MOST_SORTED ? (double)places->most : places->typical,
                     MOST_SORTED);
}

/* One place that has no bound is always selected: that needs no second way. */
static bool is_selected(const Draft *draft, const Row *row, const Places *places,
                        bool with_offsets) {
    /* A place that varies along the row's own axis cannot stand within a pass along that. */
    return !(places->place->free & INDEX_BIT(row->axis)) &&
           ((places->most > MOST_SORTED && places->count <= 1) ||
            places->count * selection_us(draft, row, with_offsets) <
                sorting_us(draft, row, kept_in_workload(places), with_offsets));
}

double ranking_us(const Draft *draft, const Row *row, const Places *places, bool with_offsets) {
    return is_selected(draft, row, places, with_offsets)
               ? places->count * selection_us(draft, row, with_offsets)
               : sorting_us(draft, row, kept_in_workload(places), with_offsets);
}

static Element find_element(Draft *draft, const Row *row, const Places *places, bool with_offsets) {
    if (is_selected(draft, row, places, with_offsets))
        return select_place(draft, row, places->place, with_offsets);
    if (places->most > MOST_SORTED)
        return sort_any_places(draft, row, places, with_offsets);
    return sorted_at(draft->program, sort_row(draft, row, (int)places->most, with_offsets),
                     places->place);
}

/* `found`, unless the place is outside the row. */
static const Value *within_row(Program *program, Op op, int axis, const Value *place,
                               const Value *found) {
    const Value *is_inside = value_binary(
        program, OP_AND, value_binary(program, OP_LESS_EQUAL, value_integer(program, 0), place),
        value_binary(program, OP_LESS, place, range_length(program, axis)));
    return value_select(program, is_inside, found,
                        value_constant(program, found->type, op_identity(op, found->type)));
}

const Value *value_at_place(Draft *draft, const Value *x, int axis, const Places *places) {
    Row row = row_of(draft, x, axis);
    const Value *key = find_element(draft, &row, places, false).key;
    return within_row(draft->program, OP_TOPK, axis, places->place,
                      number_of_key(draft->program, x, key));
}

static bool is_position_wanted(const Expander *expander, const Value *ranking) {
    for (size_t i = 0; i < expander->live.count; i++) {
        const Value *other = expander->live.items[i];
        if (other->op == OP_ARGTOPK && other->bound == ranking->bound &&
            other->operands[0] == ranking->operands[0] &&
            other->operands[1] == ranking->operands[1])
            return true;
    }
    return false;
}

static Element element_of(Expander *expander, const Value *ranking, const Value *original) {
    Found new = {ranking->operands[0], ranking->operands[1], .axis = innermost(ranking->bound)};
    for (size_t i = 0; i < expander->found.count; i++) {
        const Found *old = &expander->found.items[i];
        if (old->x == new.x && old->place == new.place && old->axis == new.axis)
            return old->element;
    }
    Row row = row_of(expander->draft, new.x, new.axis);
    Places places = find_places(expander->draft, ranking);
    new.element =
        find_element(expander->draft, &row, &places, is_position_wanted(expander, original));
    LIST_PUSH(expander->draft->program->arena, expander->found, new);
    return new.element;
}

static const Value *expand(Program *program, const Value *value, const Value *original,
                           void *context) {
    Expander *expander = context;
    if (!op_is_ranking(value->op) || expander->draft->is_full)
        return value;
    const Value *x = value->operands[0];
    if (value->op == OP_CUTOFF)
        return select_cutoff(expander->draft, value,
                             value_reduce(program, OP_REDUCE_MAX, value->bound, x),
                             value_reduce(program, OP_REDUCE_MIN, value->bound, x));
    Element element = element_of(expander, value, original);
    int axis = innermost(value->bound);
    return within_row(
        program, value->op, axis, value->operands[1],
        value->op == OP_TOPK
            ? number_of_key(program, x, element.key)
            : value_binary(program, OP_ADD, range_begin(program, axis), element.offset));
}

static bool takes_several_nests(const Draft *draft, const Value *ranking) {
    Row row = row_of(draft, ranking->operands[0], innermost(ranking->bound));
    row.weighs = ranking->op == OP_CUTOFF;
    if (row.weighs)
        return has_shared_passes(draft, &row);
    Places places = find_places(draft, ranking);
    return is_selected(draft, &row, &places, ranking->op == OP_ARGTOPK)
               ? has_shared_passes(draft, &row)
               : places.typical > MOST_SORTED && can_merge_sort(draft, &row);
}

/* Returns whether one of the rankings needed that. */
static bool settle_next_operands(Draft *draft) {
    ValueList live = values_live(draft->program);
    for (size_t i = 0; i < live.count; i++)
        if (op_is_ranking(live.items[i]->op) && takes_several_nests(draft, live.items[i]) &&
            settle_operands(draft, live.items[i]))
            return true;
    return false;
}

void expand_rankings(Draft *draft) {
    ValueList live = values_live(draft->program);
    bool ranks = false;
    for (size_t i = 0; i < live.count; i++)
        ranks |= op_is_ranking(live.items[i]->op);
    if (!ranks)
        return;
    confine_rankings(draft);
    while (!draft->is_full && settle_next_operands(draft))
        continue;
    rewrite_draft(draft, expand, &(Expander){draft, .live = values_live(draft->program)});
}
