/* Finds the operations whose rough form no stored value can show.
 *
 * A rough form errs by less than 2^-15 of its result. A rounding to 16 bits or fewer hides 2^-11,
 * so the error may be doubled four times on its way there. Each value gets a slack: the doublings
 * that all its uses can still afford. An operation that could make more of a relative error, such
 * as a difference or a logarithm, leaves its operands none.
 *
 * The rough tanh is coarser, and has a rule of its own: it serves only attention's soft cap. */
#include "ir/index/approximation.h"

#include "ir/index/rewrite.h"

#include <math.h>

enum { EXACT = -1, ROUNDED = 4, UNUSED };
enum { DEEPEST_POOL = 5 }; /* operations between a maximum or a sum and what pools it with others */

typedef struct {
    const Program *program;
    bool *may_be_negative; /* by id, and then by state */
    int *slack;            /* the same */
    bool changed;          /* for some state, in the last sweep */
} Search;

static size_t state_slot(const Search *search, int state) {
    return search->program->values.count + (size_t)state;
}

static bool may_be_negative(const Search *search, const Value *value) {
    bool any = false;
    for (int i = value->op == OP_SELECT; i < (value->bound ? 1 : value->operand_count); i++)
        any |= search->may_be_negative[value->operands[i]->id];
    if (!type_is_float(value->type))
        return type_least(value->type) < 0;
    switch (value->op) {
    case OP_CONSTANT:
        return value->constant.real < 0;
    case OP_STATE:
        return search->may_be_negative[state_slot(search, value->ref)];
    case OP_ABS:
    case OP_EXP:
    case OP_EXP2:
    case OP_SIGMOID:
    case OP_SQRT:
    case OP_RSQRT:
        return false;
    case OP_MULTIPLY:
        return any && value->operands[0] != value->operands[1];
    case OP_REINDEX:
    case OP_SUM:
    case OP_CUMSUM:
    case OP_CAST:
    case OP_SELECT:
    case OP_ADD:
    case OP_DIVIDE:
    case OP_MAX:
    case OP_MIN:
        return any;
    default:
        return true;
    }
}

static void sweep_signs(Search *search) {
    const Program *program = search->program;
    bool *negative = search->may_be_negative;
    for (size_t id = 0; id < program->values.count; id++)
        negative[id] = may_be_negative(search, program->values.items[id]);
    for (int i = 0; i < (int)program->states.count; i++) {
        const State *state = &program->states.items[i];
        bool found = negative[state->initial->id] || negative[state->next->id] ||
                     (state->merged && negative[state->merged->id]);
        search->changed |= found != negative[state_slot(search, i)];
        negative[state_slot(search, i)] = found;
    }
}

static bool is_carried(const Value *value) {
    return value->op == OP_STATE && value->version != STATE_FINAL;
}

/* The x of where(x == avoided, instead, x); any other value itself. */
static const Value *without_guard(const Value *value, float avoided, float instead) {
    const Value *test = value->op == OP_SELECT ? value->operands[0] : value;
    return test != value && test->op == OP_EQUAL && test->operands[0] == value->operands[2] &&
                   value_is_real(test->operands[1], avoided) &&
                   value_is_real(value->operands[1], instead)
               ? value->operands[2]
               : value;
}

const Value *unguarded_maximum(const Value *top) {
    return without_guard(top, -INFINITY, 0);
}

/* Whether `top` is a maximum that has x among its terms. */
static bool is_at_least(const Value *top, const Value *x) {
    top = unguarded_maximum(top);
    for (int side = 0; side < 2 && top->op == OP_MAX; side++)
        if (is_carried(top->operands[side]) &&
            (top->operands[side] == x || is_at_least(top->operands[!side], x)))
            return true;
    return top == x || (top->op == OP_REDUCE_MAX && top->operands[0] == x);
}

bool is_weight(const Value *value) {
    return (value->op == OP_EXP || value->op == OP_EXP2) && value->operands[0]->op == OP_SUBTRACT &&
           is_at_least(value->operands[0]->operands[1], value->operands[0]->operands[0]);
}

bool sums_weights(const Value *sum) {
    const Value *term = sum->op == OP_SUM ? sum->operands[0] : NULL;
    return term && is_weight(term) &&
           sum->bound == (term->free & ~term->operands[0]->operands[1]->free);
}

/* What a product or a quotient divides its operand `side` by, or NULL. */
static const Value *divisor_of(const Value *value, int side) {
    const Value *other = value->operands[!side];
    if (value->op == OP_DIVIDE)
        return side ? NULL : other;
    return other->op == OP_DIVIDE && value_is_real(other->operands[0], 1) ? other->operands[1]
                                                                          : NULL;
}

const Value *normalising_total(const Value *value) {
    for (int side = 0; side < 2 && (value->op == OP_MULTIPLY || value->op == OP_DIVIDE); side++) {
        const Value *divisor = divisor_of(value, side);
        const Value *total = divisor ? without_guard(divisor, 0, 1) : NULL;
        if (!total || !sums_weights(total) || total->operands[0] != value->operands[side])
            continue;
        /* Under a guarded maximum the weights may all be 0, and 0 / 0 must stay NaN. */
        const Value *top = total->operands[0]->operands[0]->operands[1];
        return total != divisor || top == unguarded_maximum(top) ? total : NULL;
    }
    return NULL;
}

/* The sum of `term` that is `total`, or a part of it by `+` and `max`; else NULL. */
static const Value *sum_within(const Value *total, const Value *term, int depth) {
    const Value *sum = total->op == OP_SUM && total->operands[0] == term ? total : NULL;
    bool joins = total->op == OP_ADD || total->op == OP_MAX;
    for (int side = 0; side < 2 && joins && depth > 0 && !sum; side++)
        sum = sum_within(total->operands[side], term, depth - 1);
    return sum;
}

/* The maximum of x that `top` is, or exceeds by taking in further terms or the logarithm of its
 * weights' sum; else NULL. */
static const Value *maximum_within(const Value *top, const Value *x, int depth) {
    top = unguarded_maximum(top);
    if (top->op == OP_REDUCE_MAX || depth == 0)
        return top->op == OP_REDUCE_MAX && top->operands[0] == x ? top : NULL;
    /* The library's logsumexp answers an infinite maximum separately. */
    if (top->op == OP_SELECT && top->operands[0]->op == OP_EQUAL &&
        value_is_real(top->operands[0]->operands[1], INFINITY))
        return maximum_within(top->operands[2], x, depth - 1);
    const Value *found = NULL;
    for (int side = 0; side < 2 && !found; side++)
        if (top->op == OP_MAX || (top->op == OP_ADD && top->operands[!side]->op == OP_LOG))
            found = maximum_within(top->operands[side], x, depth - 1);
    return found;
}

const Value *pooled_maximum(const Value *value) {
    if ((value->op != OP_EXP && value->op != OP_EXP2) || value->operands[0]->op != OP_SUBTRACT ||
        value->transient || is_weight(value))
        return NULL;
    const Value *x = value->operands[0]->operands[0], *top = value->operands[0]->operands[1];
    const Value *maximum = maximum_within(top, x, DEEPEST_POOL);
    return maximum && !(top->free & maximum->bound) ? maximum : NULL;
}

/* Whether it is exp(c * (x - max(x))), or the same with exp2. */
static bool is_tempered(const Value *value) {
    if (value->op != OP_EXP && value->op != OP_EXP2)
        return false;
    const Value *power = value->operands[0];
    for (int depth = 0; depth < DEEPEST_POOL; depth++) {
        if (power->op != OP_MULTIPLY && power->op != OP_DIVIDE)
            break;
        power = power->operands[power->op == OP_MULTIPLY &&
                                (power->operands[1]->free & ~power->operands[0]->free)];
    }
    const Value *top = power->op == OP_SUBTRACT ? unguarded_maximum(power->operands[1]) : NULL;
    return top && top->op == OP_REDUCE_MAX && top->operands[0] == power->operands[0];
}

const Value *masked_maximum(const Value *value) {
    const Value *weight = value->op == OP_SELECT ? value->operands[1] : value;
    if (weight == value || !value_is_real(value->operands[2], 0) ||
        (weight->op != OP_EXP && weight->op != OP_EXP2) || weight->operands[0]->op != OP_SUBTRACT)
        return NULL;
    const Value *top = unguarded_maximum(weight->operands[0]->operands[1]);
    const Value *x = top->op == OP_REDUCE_MAX ? top->operands[0] : top;
    return x != top && x->op == OP_SELECT && x->operands[0] == value->operands[0] &&
                   x->operands[1] == weight->operands[0]->operands[0] &&
                   value_is_real(x->operands[2], -INFINITY)
               ? top
               : NULL;
}

bool is_any_weight(const Value *value) {
    return is_weight(value) || pooled_maximum(value) || is_tempered(value) || masked_maximum(value);
}

const Value *pooled_total(const Value *value, const Value **divisor) {
    for (int side = 0; side < 2 && (value->op == OP_MULTIPLY || value->op == OP_DIVIDE); side++) {
        const Value *weight = value->operands[side];
        *divisor = divisor_of(value, side);
        if (!*divisor || value->transient || !is_any_weight(weight))
            continue;
        const Value *sum = sum_within(without_guard(*divisor, 0, 1), weight, DEEPEST_POOL);
        if (sum && !((*divisor)->free & sum->bound))
            return sum;
    }
    return NULL;
}

/* The weight in a value that is one, normalised or not, times or over at most `most_scales` other
 * values; else NULL. */
static const Value *scaled_weight(const Value *value, int most_scales) {
    const Value *total = normalising_total(value);
    total = total ? total : pooled_total(value, &(const Value *){0});
    const Value *weight = total ? total->operands[0] : is_any_weight(value) ? value : NULL;
    int sides = value->op == OP_MULTIPLY ? 2 : value->op == OP_DIVIDE;
    for (int side = 0; side < sides && most_scales > 0 && !weight; side++)
        weight = scaled_weight(value->operands[side], most_scales - 1);
    return weight;
}

/* Whether the greatest of the weights that this sums is 1, or becomes so when they are taken at
 * their own maximum. Under a maximum along more axes, all of them may be tiny. */
static bool peaks_at_one(const Value *sum) {
    const Value *weight = sum->operands[0];
    const Value *maximum = is_weight(weight) ? unguarded_maximum(weight->operands[0]->operands[1])
                           : weight->op == OP_SELECT ? masked_maximum(weight)
                                                     : pooled_maximum(weight);
    return maximum && maximum->op == OP_REDUCE_MAX && maximum->bound == sum->bound;
}

/* A scaled weight could leave the range of an f16 under another maximum. So could any weight
 * without its total, unless the greatest is 1. */
static const Value *rounded_weight(const Value *value) {
    enum { MOST_SCALES = 3 };
    if (value->op != OP_CAST || (value->type != TYPE_F16 && value->type != TYPE_BF16))
        return NULL;
    const Value *wide = value->operands[0];
    if (value->type == TYPE_BF16)
        return scaled_weight(wide, MOST_SCALES);
    const Value *total = normalising_total(wide) ? NULL : pooled_total(wide, &(const Value *){0});
    return total && !peaks_at_one(total) ? NULL : scaled_weight(wide, 0);
}

bool rounds_weight(const Value *value) {
    return rounded_weight(value);
}

/* A factor of a fold's state is applied once for each chunk, so its errors would pile up. A weight
 * is exactly 1 unless the maximum has moved, and then it shrinks the earlier errors too. */
static int slack_of_factor(const Value *product, int side, int slack) {
    if (is_carried(product->operands[!side]))
        return product->op == OP_MULTIPLY && is_weight(product->operands[side]) ? 0 : EXACT;
    return is_carried(product->operands[side]) ? slack : slack - 1;
}

/* What a value with this slack leaves to one of its operands. */
static int slack_of_operand(const Search *search, const Value *value, int side, int slack) {
    if (value->operands[side]->type != TYPE_F32)
        return EXACT;
    switch (value->op) {
    case OP_CAST:
        return type_is_float(value->type) && type_bits(value->type) <= 16 ? ROUNDED : EXACT;
    case OP_EQUAL:
    case OP_NOT_EQUAL:
    case OP_LESS:
    case OP_LESS_EQUAL:
        return value_is_real(value->operands[!side], 0) ? ROUNDED : EXACT;
    case OP_MULTIPLY:
    case OP_DIVIDE:
        return slack_of_factor(value, side, slack);
    case OP_ADD:
    case OP_SUM:
    case OP_CUMSUM:
        if (sums_weights(value))
            return slack == EXACT ? 0 : slack;
        return search->may_be_negative[value->id] ? EXACT : slack;
    case OP_REINDEX:
    case OP_REDUCE_MAX:
    case OP_REDUCE_MIN:
    case OP_CUMMAX:
    case OP_CUMMIN:
    case OP_SELECT:
    case OP_NEGATE:
    case OP_ABS:
    case OP_MAX:
    case OP_MIN:
    case OP_SQRT:
    case OP_RSQRT:
        return slack;
    default:
        return EXACT;
    }
}

static void limit(Search *search, const Value *value, int slack) {
    if (value && slack < search->slack[value->id])
        search->slack[value->id] = slack > EXACT ? slack : EXACT;
}

static void sweep_slack(Search *search) {
    const Program *program = search->program;
    for (int i = 0; i < (int)program->states.count; i++) {
        const State *state = &program->states.items[i];
        limit(search, state->initial, search->slack[state_slot(search, i)]);
        limit(search, state->next, search->slack[state_slot(search, i)]);
        limit(search, state->merged, search->slack[state_slot(search, i)]);
    }
    for (size_t id = program->values.count; id-- > 0;) {
        const Value *value = program->values.items[id];
        int slack = search->slack[id];
        for (int side = 0; side < value->operand_count && slack != UNUSED; side++)
            limit(search, value->operands[side], slack_of_operand(search, value, side, slack));
        if (value->op == OP_STATE && slack < search->slack[state_slot(search, value->ref)]) {
            search->slack[state_slot(search, value->ref)] = slack;
            search->changed = true;
        }
    }
}

static void limit_effects(Search *search, const StatementList *body) {
    for (size_t i = 0; i < body->count; i++) {
        const Statement *statement = body->items[i];
        if (!statement_writes(statement))
            continue;
        limit(search, statement->value, EXACT);
        limit(search, statement->guard, EXACT);
        for (int d = 0; d < MAX_RANK; d++)
            limit(search, statement->subscripts[d], EXACT);
    }
}

/* Whether a store of more than 16 bits may depend on the weight, as that of its total would. */
static bool is_stored_wide(const Program *program, const Value *weight) {
    ValueList stored = {0};
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++)
            if (statement_writes(body->items[k]) &&
                type_bytes(body->items[k]->value->type) > type_bytes(TYPE_BF16))
                LIST_PUSH(program->arena, stored, body->items[k]->value);
    }
    ValueList parts = values_under(program, stored.items, stored.count);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i] == weight || parts.items[i]->op == OP_STATE)
            return true;
    return false;
}

/* By id: the differences x - top whose weights are rounded to 16 bits for a product, as attention's
 * are, and their scores x. */
static bool *find_attention_scores(const Search *search, Arena *arena) {
    const Program *program = search->program;
    bool *found = ARENA_ARRAY(arena, bool, program->values.count);
    for (size_t id = 0; id < program->values.count; id++) {
        const Value *sum = program->values.items[id];
        if (search->slack[id] == UNUSED || sum->op != OP_SUM || sum->operands[0]->op != OP_MULTIPLY)
            continue;
        for (int side = 0; side < 2; side++) {
            const Value *factor = sum->operands[0]->operands[side];
            const Value *weight =
                factor->op == OP_CAST ? rounded_weight(factor->operands[0]) : NULL;
            if (weight && weight->op == OP_SELECT)
                weight = weight->operands[1];
            if (weight && weight->operands[0]->op == OP_SUBTRACT &&
                !is_stored_wide(program, weight))
                found[weight->operands[0]->id] = found[weight->operands[0]->operands[0]->id] = true;
        }
    }
    return found;
}

static bool scales_shifts_or_masks(const Value *value, int side) {
    return value->op == OP_MULTIPLY || value->op == OP_ADD || value->op == OP_SUBTRACT ||
           (value->op == OP_DIVIDE && !side) || (value->op == OP_SELECT && side);
}

/* By id: whether anything shows of a value, other than through attention's scores. */
static bool *find_shown_values(const Search *search, Arena *arena) {
    const Program *program = search->program;
    const bool *is_score = find_attention_scores(search, arena);
    bool *shown = ARENA_ARRAY(arena, bool, program->values.count);
    ValueList roots = {0};
    for (size_t i = 0; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &roots);
    for (size_t i = 0; i < roots.count; i++)
        shown[roots.items[i]->id] = true;
    for (size_t i = 0; i < program->indices.count; i++)
        shown[program->indices.items[i].low->id] = shown[program->indices.items[i].high->id] = true;
    for (size_t id = program->values.count; id-- > 0;) {
        const Value *user = program->values.items[id];
        for (int side = 0; side < user->operand_count && search->slack[id] != UNUSED; side++) {
            size_t operand = user->operands[side]->id;
            bool weighs = !side && is_score[operand] &&
                          (user->op == OP_REDUCE_MAX || (user->op == OP_SUBTRACT && is_score[id]));
            shown[operand] |= !weighs && (shown[id] || !scales_shifts_or_masks(user, side));
        }
    }
    return shown;
}

static void repeat(Search *search, void (*sweep)(Search *)) {
    do {
        search->changed = false;
        sweep(search);
    } while (search->changed);
}

static bool has_rough_form(Op op) {
    return op == OP_DIVIDE || op == OP_EXP || op == OP_EXP2 || op == OP_SIGMOID;
}

const bool *find_rough_values(const Program *program, Arena *arena) {
    size_t slots = program->values.count + program->states.count;
    Search search = {program, ARENA_ARRAY(arena, bool, slots), ARENA_ARRAY(arena, int, slots),
                     false};
    repeat(&search, sweep_signs);
    for (size_t i = 0; i < slots; i++)
        search.slack[i] = UNUSED;
    for (size_t i = 0; i < program->indices.count; i++) {
        limit(&search, program->indices.items[i].low, EXACT);
        limit(&search, program->indices.items[i].high, EXACT);
    }
    for (size_t i = 0; i < program->stages.count; i++)
        limit_effects(&search, &program->stages.items[i].body);
    repeat(&search, sweep_slack);

    bool *rough = ARENA_ARRAY(arena, bool, program->values.count);
    const bool *shown = find_shown_values(&search, arena);
    for (size_t id = 0; id < program->values.count; id++) {
        Op op = program->values.items[id]->op;
        rough[id] = search.slack[id] != UNUSED &&
                    (op == OP_TANH ? !shown[id] : has_rough_form(op) && search.slack[id] != EXACT);
    }
    return rough;
}
