/* Confines a ranking to its row's candidates, and with it what only looks at its first places.
 *
 * Any other element x is a number below each threshold `topk(t: x, k)`, which decides their
 * comparisons. Where that leaves a reduction's term the same for all those elements, as in
 * `sum(t: where(x >= topk(t: x, k), w, 0))`, the reduction goes through the candidates alone. */
#include "compiler/normalize/normalize.h"
#include "compiler/search/ranking/ranking.h"

#include <math.h>

typedef struct {
    Candidates candidates;
    ValueList rankings; /* of x, as they were written, whose places the candidates have */
    ValueList thresholds;
} Confiner;

static bool has(ValueList list, const Value *value) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] == value)
            return true;
    return false;
}

static IndexSet along(const Confiner *confiner) {
    return INDEX_BIT(confiner->candidates.axis);
}

/* Values within a binding of the axis are about other elements. */
static const Value *decide_comparison(Program *program, const Value *value, const Value *original,
                                      void *context) {
    const Confiner *confiner = context;
    if (original->bound & along(confiner))
        return original;
    for (int side = 0; side < 2 && op_is_comparison(value->op); side++) {
        if (original->operands[side] != confiner->candidates.x ||
            !has(confiner->thresholds, original->operands[!side]))
            continue;
        bool holds = value->op == OP_NOT_EQUAL || (value->op != OP_EQUAL && side == 0);
        return value_constant(program, TYPE_BOOL, (Number){.integer = holds});
    }
    return value;
}

/* What the term is at the elements that are no candidates. */
static const Value *term_elsewhere(Confiner *confiner, const Value *term) {
    return value_rewrite(confiner->candidates.draft->program, term, decide_comparison, confiner);
}

static const Value *position_of(const Confiner *confiner) {
    const Candidates *candidates = &confiner->candidates;
    Program *program = candidates->draft->program;
    return value_binary(program, OP_ADD, range_begin(program, candidates->axis),
                        candidates->offset);
}

/* `on_candidates` together with `others` times the term `elsewhere`. */
static const Value *with_others(Program *program, Op op, const Value *on_candidates,
                                const Value *others, const Value *elsewhere) {
    if (elsewhere == value_constant(program, elsewhere->type, op_identity(op, elsewhere->type)))
        return on_candidates;
    return value_binary(program, reduction_operation(op), on_candidates,
                        value_reduce_equal(program, op, others, elsewhere));
}

static bool repeats_simply(Op op) {
    return op == OP_SUM || op == OP_REDUCE_MAX || op == OP_REDUCE_MIN;
}

static const Value *move_to_candidates(Program *program, const Value *value, const Value *original,
                                       void *context) {
    Confiner *confiner = context;
    const Candidates *candidates = &confiner->candidates;
    if (!(original->free & along(confiner)))
        return original;
    if (original == candidates->x)
        return candidates->number;
    if (value->op == OP_INDEX)
        return position_of(confiner);
    if (!op_is_cumulative(value->op) || value->bound != along(confiner))
        return value->op == OP_STATE || (value->bound & along(confiner)) ? original : value;
    Op op = op_reduction(value->op);
    const Value *elsewhere = term_elsewhere(confiner, original->operands[0]);
    if (!repeats_simply(op) || ((elsewhere->free | value->operands[0]->free) & along(confiner)))
        return original;
    const Value *scan =
        value_reduce(program, value->op, INDEX_BIT(candidates->own), value->operands[0]);
    const Value *passed = value_binary(program, OP_SUBTRACT, candidates->offset,
                                       value_index(program, candidates->own));
    return with_others(program, op, scan, passed, elsewhere);
}

/* The term along the candidates' axis, or NULL if it cannot be had there. */
static const Value *term_on_candidates(Confiner *confiner, const Value *term) {
    const Value *moved =
        value_rewrite(confiner->candidates.draft->program, term, move_to_candidates, confiner);
    return moved->free & along(confiner) ? NULL : moved;
}

/* Whether it never falls along the axis, as the offsets among which an argmax chooses. */
static bool is_rising_offset(const Program *program, const Value *term, int axis) {
    if (term->op != OP_SELECT ||
        ((term->operands[0]->free | term->operands[2]->free) & INDEX_BIT(axis)))
        return false;
    const Value *offset = term->operands[1];
    offset = offset->op == OP_CAST && offset->type == TYPE_I32 ? offset->operands[0] : offset;
    if (offset->op == OP_SUBTRACT && offset->operands[1] == program->indices.items[axis].low)
        offset = offset->operands[0];
    return offset->op == OP_INDEX && offset->ref == axis;
}

/* Up to the first gap, each candidate's offset is its number. */
static const Value *first_other_position(const Candidates *candidates) {
    Program *program = candidates->draft->program;
    const Value *is_before =
        value_binary(program, OP_EQUAL, candidates->offset, value_index(program, candidates->own));
    return value_binary(program, OP_ADD, range_begin(program, candidates->axis),
                        value_reduce(program, OP_SUM, INDEX_BIT(candidates->own),
                                     value_cast(program, TYPE_I64, is_before)));
}

static const Value *confine_reduction(Confiner *confiner, const Value *value) {
    Candidates *candidates = &confiner->candidates;
    Program *program = candidates->draft->program;
    const Value *term = value->operands[0];
    if (term == candidates->x && value->op == OP_REDUCE_MIN)
        return least_of_groups(candidates);
    const Value *moved = term_on_candidates(confiner, term);
    if (!moved)
        return value;
    const Value *on_candidates =
        value_reduce(program, value->op, INDEX_BIT(candidates->own), moved);
    if (term == candidates->x && value->op == OP_REDUCE_MAX)
        return on_candidates;
    const Value *others =
        value_binary(program, OP_SUBTRACT, extent_of(program, candidates->axis), candidates->count);
    const Value *elsewhere = term_elsewhere(confiner, term);
    if (elsewhere == value_constant(program, value->type, reduction_identity(value)))
        return on_candidates;
    /* An argmax takes the least of some offsets. Of the other elements, only the first can win. */
    if (value->op == OP_REDUCE_MIN && is_rising_offset(program, elsewhere, candidates->axis)) {
        const Value *first =
            value_at(program, elsewhere, candidates->axis, first_other_position(candidates));
        return value_select(program, value_with(program, OP_LESS_EQUAL, others, 0), on_candidates,
                            value_binary(program, OP_MIN, on_candidates, first));
    }
    return (elsewhere->free & along(confiner)) || value->type == TYPE_I32
               ? value
               : with_others(program, value->op, on_candidates, others, elsewhere);
}

/* Whether it is -inf or NaN. */
static bool is_far_below(const Value *value) {
    return value_is_real(value, -INFINITY) ||
           ((value->op == OP_SUBTRACT || value->op == OP_ADD) && is_far_below(value->operands[0]));
}

/* Whether it is 0 or NaN, which a cutoff counts as 0. */
static bool weighs_nothing(const Value *value) {
    switch (value->op) {
    case OP_EXP:
    case OP_EXP2:
        return is_far_below(value->operands[0]);
    case OP_MULTIPLY:
        return weighs_nothing(value->operands[0]) || weighs_nothing(value->operands[1]);
    case OP_DIVIDE:
        return weighs_nothing(value->operands[0]);
    default:
        return value_is_real(value, 0);
    }
}

static const Value *confine_cutoff(Confiner *confiner, const Value *cutoff) {
    Draft *draft = confiner->candidates.draft;
    const Value *operands[] = {term_on_candidates(confiner, cutoff->operands[0]),
                               term_on_candidates(confiner, cutoff->operands[1]),
                               cutoff->operands[2]};
    if (!operands[0] || !operands[1] ||
        !weighs_nothing(term_elsewhere(confiner, cutoff->operands[1])))
        return cutoff;
    Value moved = *cutoff;
    moved.bound = INDEX_BIT(confiner->candidates.own);
    moved.operands = operands;
    const Value *ends[2];
    for (int i = 0; i < 2; i++)
        ends[i] = confine_reduction(confiner,
                                    value_reduce(draft->program, i ? OP_REDUCE_MIN : OP_REDUCE_MAX,
                                                 cutoff->bound, cutoff->operands[0]));
    return select_cutoff(draft, value_build(draft->program, &moved), ends[0], ends[1]);
}

static const Value *confine_ranking(Confiner *confiner, const Value *ranking) {
    const Candidates *candidates = &confiner->candidates;
    Program *program = candidates->draft->program;
    const Value *place = ranking->operands[1];
    Value moved = *ranking;
    moved.bound = INDEX_BIT(candidates->own);
    moved.operands = (const Value *[]){term_on_candidates(confiner, candidates->x), place};
    const Value *found = value_build(program, &moved);
    if (ranking->op == OP_ARGTOPK)
        return value_select(program, value_with(program, OP_LESS, found, 0), found,
                            value_at(program, position_of(confiner), candidates->own, found));
    /* Any other place may be negative though the candidates are few. */
    if (!(place->free & ~ranked_rows(program, ranking)) && can_bound_range(program, place))
        LIST_PUSH(program->arena, confiner->thresholds, found);
    return found;
}

static const Value *confine(Program *program, const Value *value, const Value *original,
                            void *context) {
    Confiner *confiner = context;
    if (value->bound != along(confiner) ||
        value_is_under(program, original, &confiner->candidates.x, 1))
        return value;
    if (has(confiner->rankings, original))
        return confine_ranking(confiner, value);
    if (op_finds_position(value->op))
        return value_rewrite(program, simplify_value(program, value), confine, confiner);
    return value->op == OP_CUTOFF      ? confine_cutoff(confiner, value)
           : repeats_simply(value->op) ? confine_reduction(confiner, value)
                                       : value;
}

/* A store whose guard holds only at candidates. */
static void confine_store(Confiner *confiner, const Statement **place) {
    Draft *draft = confiner->candidates.draft;
    Statement store = **place;
    if (!statement_writes(&store) || !(store.axes & along(confiner)) || !store.guard ||
        !is_zero_constant(term_elsewhere(confiner, store.guard)))
        return;
    store.guard = term_on_candidates(confiner, store.guard);
    store.value = term_on_candidates(confiner, store.value);
    bool is_moved = store.guard && store.value;
    for (int d = 0; d < draft->program->tensors.items[store.tensor].rank; d++)
        is_moved &=
            (store.subscripts[d] = term_on_candidates(confiner, store.subscripts[d])) != NULL;
    store.axes ^= along(confiner) | INDEX_BIT(confiner->candidates.own);
    if (is_moved)
        *edit_statement(draft, place) = store;
}

/* Before the first place, a threshold is -inf, which all elements reach. */
static Places places_of(const Draft *draft, const Value *ranking) {
    Program *program = draft->program;
    Places places = find_places(draft, ranking);
    places.needed = value_select(program, value_with(program, OP_LESS_EQUAL, places.needed, 0),
                                 extent_of(program, innermost(ranking->bound)), places.needed);
    return places;
}

static bool ranks_places(const Value *value) {
    return value->op == OP_TOPK || value->op == OP_ARGTOPK;
}

/* Confines all rankings of the row of live.items[first] that gain by it. */
static void confine_row(Draft *draft, ValueList live, size_t first) {
    Program *program = draft->program;
    const Value *x = live.items[first]->operands[0];
    IndexSet bound = live.items[first]->bound;
    Confiner confiner = {0};
    Places all = places_of(draft, live.items[first]);
    for (size_t i = first; i < live.count; i++) {
        const Value *ranking = live.items[i];
        if (!ranks_places(ranking) || ranking->operands[0] != x || ranking->bound != bound)
            continue;
        Places places = places_of(draft, ranking);
        if (!wants_candidates(draft, ranking, &places))
            continue;
        LIST_PUSH(program->arena, confiner.rankings, ranking);
        all.needed = value_binary(program, OP_MAX, all.needed, places.needed);
        all.most = all.most > places.most ? all.most : places.most;
        all.typical = all.typical > places.typical ? all.typical : places.typical;
    }
    program->location = live.items[first]->location;
    program->statement = live.items[first]->statement;
    confiner.candidates = find_candidates(draft, x, innermost(bound), &all);
    if (draft->is_full)
        return;
    rewrite_draft(draft, confine, &confiner);
    for (const Stage *stage = program->stages.items; &stage->body != loose_statements(draft);
         stage++)
        for (size_t i = 0; i < stage->body.count && stage->over < 0; i++)
            confine_store(&confiner, &stage->body.items[i]);
}

void confine_rankings(Draft *draft) {
    ValueList live = values_live(draft->program);
    for (size_t i = 0; i < live.count && !draft->is_full; i++) {
        const Value *value = live.items[i];
        /* Those along an added axis are already confined. */
        if (!ranks_places(value) ||
            (size_t)innermost(value->bound) >= draft->input->program->indices.count)
            continue;
        Places places = places_of(draft, value);
        if (!wants_candidates(draft, value, &places))
            continue;
        if (has_one_rounding(draft->program, value->operands[0]))
            confine_row(draft, live, i);
        else if (!settle_operands(draft, value))
            continue;
        live = values_live(draft->program);
        i = 0;
    }
}
