/* The order of a program's folds. Only the first is split, and the cost model knows it best. */
#include "compiler/search/loops/loops.h"

#include <string.h>

int stages_needed(const Program *program, const Value *const *roots, size_t count) {
    ValueList parts = values_under(program, roots, count);
    int needed = 0;
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_STATE && parts.items[i]->version == STATE_FINAL)
            needed = greatest(needed, program->states.items[parts.items[i]->ref].stage + 1);
    return needed;
}

void advance_stage(Program *program, int from, int to) {
    Stage *stages = program->stages.items, moved = stages[from];
    memmove(stages + to + 1, stages + to, (size_t)(from - to) * sizeof moved);
    stages[to] = moved;
    for (int i = to; i <= from; i++)
        for (int k = 0; k < stages[i].state_count; k++)
            program->states.items[stages[i].first_state + k].stage = i;
}

typedef double Merit(const Sketch *sketch, const Stage *fold);

static bool can_lead(const Program *program, const Stage *stage) {
    ValueList roots = {0};
    stage_roots(program, stage, &roots);
    return only_defines(stage) && !stages_needed(program, roots.items, roots.count);
}

/* Where merits are close, another call may reverse them, and the written order stands. */
static void lead_with_best(Sketch *sketch, Merit *merit) {
    Program *program = sketch->program;
    const Stage *stages = program->stages.items;
    int first = first_fold(program), best = first;
    if (first < 0 || !only_defines(&stages[first]))
        return;
    double most = 2 * merit(sketch, &stages[first]);
    for (int i = first + 1; i < (int)program->stages.count; i++) {
        if (stages[i].kind == STAGE_FOLD && merit(sketch, &stages[i]) > most &&
            can_lead(program, &stages[i])) {
            best = i;
            most = merit(sketch, &stages[i]);
        }
    }
    advance_stage(program, best, first);
}

static double terms_of(const Sketch *sketch, const Stage *fold) {
    ValueList roots = {0};
    stage_roots(sketch->program, fold, &roots);
    return call_terms(call_size(sketch), roots.items, roots.count, fold_chunks(fold));
}

void lead_with_longest_fold(Sketch *sketch) {
    lead_with_best(sketch, terms_of);
}

static double narrowness_of(const Sketch *sketch, const Stage *fold) {
    const State *states = &sketch->program->states.items[fold->first_state];
    double points = 1;
    for (int i = 0; i < fold->state_count; i++)
        points += points_along(sketch, state_indices(&states[i]));
    return 1 / points;
}

void lead_with_narrowest_fold(Sketch *sketch) {
    lead_with_best(sketch, narrowness_of);
}
