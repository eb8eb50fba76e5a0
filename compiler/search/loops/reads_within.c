/* A range is also the extent of the temporaries along its axis, and a mask is not. So where one is
 * read at other subscripts, as in v[k + 1], the two say the same only if that read stays within. */
#include "compiler/search/loops/loops.h"

#include <stdlib.h>

enum { MOST_TERMS = 16, DEEPEST_TERM = 8, MOST_STEPS = 4 };

/* A constant and multiples of other values. */
typedef struct {
    const Value *terms[MOST_TERMS];
    int64_t factors[MOST_TERMS], constant;
    bool is_lost; /* it had no room for a term */
} Sum;

static void add(Sum *sum, const Value *value, int64_t factor, int depth) {
    int64_t constant;
    if (value_is_integer(value, &constant) && -EXTENT_LIMIT < constant && constant < EXTENT_LIMIT) {
        sum->constant += factor * constant;
    } else if ((value->op == OP_ADD || value->op == OP_SUBTRACT) && depth < DEEPEST_TERM) {
        add(sum, value->operands[0], factor, depth + 1);
        add(sum, value->operands[1], value->op == OP_ADD ? factor : -factor, depth + 1);
    } else {
        int slot = 0;
        while (slot < MOST_TERMS - 1 && sum->terms[slot] && sum->terms[slot] != value)
            slot++;
        sum->terms[slot] = value;
        sum->factors[slot] += factor;
        sum->is_lost |= slot == MOST_TERMS - 1 || llabs(sum->factors[slot]) > MOST_TERMS;
    }
}

/* Takes off how far a comparison is from failing. */
static Sum less_slack(Sum sum, const Value *test) {
    add(&sum, test->operands[1], -1, 0);
    add(&sum, test->operands[0], 1, 0);
    sum.constant += test->op == OP_LESS;
    return sum;
}

static Sum replaced(Sum sum, int slot, const Value *value, int64_t offset) {
    int64_t factor = sum.factors[slot];
    sum.factors[slot] = 0;
    sum.constant += factor * offset;
    if (value)
        add(&sum, value, factor, 0);
    return sum;
}

/* Each step puts for one term the worst that it can be, until all cancel. On the way it may use one
 * of the facts, which are comparisons that hold. */
static bool is_never_negative(const Program *program, ValueList facts, Sum sum, int steps) {
    bool is_constant = true, is = false;
    for (int i = 0; i < MOST_TERMS && !sum.is_lost && !is; i++) {
        const Value *term = sum.terms[i];
        bool needs_most = sum.factors[i] < 0;
        is_constant &= !sum.factors[i];
        if (!sum.factors[i] || !steps)
            continue;
        if (term->op == OP_INDEX) {
            const Index *range = &program->indices.items[term->ref];
            Sum worst = replaced(sum, i, needs_most ? range->high : range->low, -needs_most);
            is = is_never_negative(program, facts, worst, steps - 1);
        } else if (term->op == OP_MIN || term->op == OP_MAX) {
            bool either_will_do = needs_most == (term->op == OP_MIN);
            is = !either_will_do;
            for (int side = 0; side < 2 && is != either_will_do; side++)
                is = is_never_negative(program, facts, replaced(sum, i, term->operands[side], 0),
                                       steps - 1);
        } else if (term->op == OP_MODULO) {
            const Value *divisor = term->operands[1];
            Sum positive = {.constant = -1};
            add(&positive, divisor, 1, 0);
            Sum worst = replaced(sum, i, needs_most ? divisor : NULL, -needs_most);
            is = is_never_negative(program, facts, worst, steps - 1) &&
                 is_never_negative(program, facts, positive, steps - 1);
        }
    }
    is |= is_constant && !sum.is_lost && sum.constant >= 0;
    for (size_t i = 0; i < facts.count && !is; i++)
        is = is_never_negative(program, (ValueList){0}, less_slack(sum, facts.items[i]), steps);
    return is;
}

static void add_facts(Program *program, ValueList *facts, const Value *condition, int depth) {
    if (condition->op == OP_AND && depth < DEEPEST_TERM) {
        add_facts(program, facts, condition->operands[0], depth + 1);
        add_facts(program, facts, condition->operands[1], depth + 1);
    } else if ((condition->op == OP_LESS || condition->op == OP_LESS_EQUAL) &&
               condition->operands[0]->type == TYPE_I64 && facts->count < MOST_TERMS) {
        LIST_PUSH(program->arena, *facts, condition);
    }
}

static bool has_value(ValueList list, const Value *value) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] == value)
            return true;
    return false;
}

/* What holds wherever `user` takes this operand, of what holds wherever it counts itself. */
static ValueList facts_under(Program *program, const Value *user, int operand, ValueList above) {
    ValueList facts = {0};
    IndexSet bound = operand < op_bound_operands(user->op) ? user->bound : 0;
    if (user->op == OP_SELECT && operand == 1)
        add_facts(program, &facts, user->operands[0], 0);
    FOR_EACH_INDEX (axis, bound) {
        const Index *range = &program->indices.items[axis];
        add_facts(program, &facts, value_binary(program, OP_LESS, range->low, range->high), 0);
    }
    for (size_t i = 0; i < above.count; i++)
        if (!(above.items[i]->free & bound))
            add_facts(program, &facts, above.items[i], 0);
    return facts;
}

/* Beyond a clamp a read gives 0 in either spelling, so only the tasks' own bounds count. */
static const Value *own_bound(const Index *range, bool is_upper) {
    const Value *end = is_upper ? range->high : range->low;
    for (int side = 0; side < 2 && end->free && end->op == (is_upper ? OP_MIN : OP_MAX); side++)
        if (!end->operands[side]->free)
            return end->operands[!side];
    return end->free ? end : NULL;
}

static bool stays_within(const Program *program, ValueList facts, int axis,
                         const Value *subscript) {
    for (int is_upper = 0; is_upper < 2; is_upper++) {
        const Value *bound = own_bound(&program->indices.items[axis], is_upper);
        if (!bound)
            continue;
        Sum room = {.constant = -is_upper};
        add(&room, bound, is_upper ? 1 : -1, 0);
        add(&room, subscript, is_upper ? -1 : 1, 0);
        if (!is_never_negative(program, facts, room, MOST_STEPS))
            return false;
    }
    return true;
}

IndexSet axes_read_beyond(const Program *original, IndexSet axes) {
    ValueList live = values_live(original), roots = {0};
    IndexSet reindexed = 0, beyond = 0;
    for (size_t i = 0; i < live.count; i++)
        reindexed |= live.items[i]->op == OP_REINDEX ? live.items[i]->bound : 0;
    if (!(axes & reindexed))
        return 0;

    /* By id: what holds for all of a value's users so far. */
    Program *program = program_copy(original);
    ValueList *facts = ARENA_ARRAY(program->arena, ValueList, program->values.count);
    bool *is_used = ARENA_ARRAY(program->arena, bool, program->values.count);
    for (size_t i = 0; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &roots);
    for (size_t i = 0; i < roots.count; i++)
        is_used[roots.items[i]->id] = true;
    for (size_t i = live.count; i-- > 0;) {
        const Value *value = live.items[i];
        for (int k = 0; k < value->operand_count; k++) {
            uint32_t id = value->operands[k]->id;
            ValueList here = facts_under(program, value, k, facts[value->id]), common = {0};
            for (size_t n = 0; n < here.count; n++)
                if (!is_used[id] || has_value(facts[id], here.items[n]))
                    LIST_PUSH(program->arena, common, here.items[n]);
            facts[id] = common;
            is_used[id] = true;
        }
        int place = 0;
        FOR_EACH_INDEX (axis, value->op == OP_REINDEX ? value->bound : 0)
            if (!stays_within(program, facts[value->id], axis, value->operands[++place]))
                beyond |= INDEX_BIT(axis);
    }
    return axes & beyond;
}
