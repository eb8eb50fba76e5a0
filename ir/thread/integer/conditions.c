/* What several conditions say together, in few comparisons. */
#include "ir/thread/integer/form.h"

enum { MOST_CONJUNCTS = 16 };

typedef struct {
    int count;
    Reg items[MOST_CONJUNCTS];
} Conjuncts;

/* `spare` of the places in the list are kept for others. */
static void take_apart(Builder *builder, Conjuncts *conjuncts, Reg condition, int spare) {
    const Instruction *both = reg_made_by(builder, condition, T_AND);
    if (!both || conjuncts->count + spare + 2 > MOST_CONJUNCTS) {
        conjuncts->items[conjuncts->count++] = condition;
        return;
    }
    Reg second = both->operands[1];
    take_apart(builder, conjuncts, both->operands[0], spare + 1);
    take_apart(builder, conjuncts, second, spare);
}

static Conjuncts *conjuncts_of(Builder *builder, const Reg *conditions, int count) {
    Conjuncts *all = ARENA_ARRAY(builder->arena, Conjuncts, (size_t)count);
    for (int i = 0; i < count; i++)
        take_apart(builder, &all[i], conditions[i], 0);
    return all;
}

static bool is_implied(Builder *builder, Reg condition, const Conjuncts *by) {
    for (int i = 0; i < by->count; i++)
        if (comparison_implies(builder, by->items[i], condition))
            return true;
    return false;
}

typedef LIST(Reg) RegList;

/* Keeps the list free of any condition that another implies. */
static void add_unless_implied(Builder *builder, RegList *list, Reg condition) {
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (comparison_implies(builder, list->items[i], condition))
            return;
    for (size_t i = 0; i < list->count; i++)
        if (!comparison_implies(builder, condition, list->items[i]))
            list->items[kept++] = list->items[i];
    list->count = kept;
    LIST_PUSH(builder->arena, *list, condition);
}

static Reg emit_conjunction(Builder *builder, const RegList *list) {
    Reg all = emit_bool(builder, true);
    for (size_t i = 0; i < list->count; i++)
        all = emit_and(builder, all, list->items[i]);
    return all;
}

Agreement int_agreement(Builder *builder, const Reg *conditions, int count) {
    const Conjuncts *parts = conjuncts_of(builder, conditions, count);
    RegList all = {0}, some = {0};
    for (int i = 0; i < count; i++) {
        for (int k = 0; k < parts[i].count; k++) {
            int implying = 0;
            while (implying < count && is_implied(builder, parts[i].items[k], &parts[implying]))
                implying++;
            add_unless_implied(builder, &all, parts[i].items[k]);
            if (implying == count)
                add_unless_implied(builder, &some, parts[i].items[k]);
        }
    }
    return (Agreement){emit_conjunction(builder, &all), emit_conjunction(builder, &some)};
}
