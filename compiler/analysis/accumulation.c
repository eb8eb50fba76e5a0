/* Finds the states that only gather a reduction's results. Such a state can be the accumulator of a
 * product, or stay in parts, one for each thread, until its fold ends. */
#include "compiler/analysis/analysis.h"

static bool is_read_elsewhere(Program *program, int number, const Value *term) {
    const Stage *fold = &program->stages.items[program->states.items[number].stage];
    ValueList roots = {0};
    LIST_PUSH(program->arena, roots, term);
    for (size_t i = 0; i < fold->body.count; i++)
        statement_roots(program, fold->body.items[i], &roots);
    for (int other = fold->first_state; other < fold->first_state + fold->state_count; other++)
        if (other != number)
            LIST_PUSH(program->arena, roots, program->states.items[other].next);
    return value_is_under(program, value_state(program, number, STATE_CURRENT), roots.items,
                          roots.count);
}

static bool is_linear(const Program *program, const Value *addend, const Value *current, Op op) {
    for (int side = 0; side < 2 && op == OP_ADD && addend->op == OP_MULTIPLY; side++)
        if (addend->operands[side] == current)
            return !value_is_under(program, current, &addend->operands[!side], 1);
    return addend == current;
}

void find_accumulations(Analysis *analysis, Program *program) {
    analysis->accumulations = ARENA_ARRAY(program->arena, Accumulation, program->states.count);
    for (int number = 0; number < (int)program->states.count; number++) {
        const Value *next = program->states.items[number].next;
        for (int side = 0; side < 2 && next->operand_count == 2; side++) {
            const Value *term = next->operands[side], *addend = next->operands[!side];
            if (op_is_reduction(term->op) && term->transient &&
                reduction_operation(term->op) == next->op && analysis->traits[term->id].uses == 1 &&
                analysis->traits[next->id].uses == 1 && !is_read_elsewhere(program, number, term))
                analysis->accumulations[number] = (Accumulation){
                    addend, term,
                    is_linear(program, addend, value_state(program, number, STATE_CURRENT),
                              next->op)};
        }
    }
}

int state_accumulating(const Analysis *analysis, const Program *program, const Value *value) {
    for (int number = 0; op_is_reduction(value->op) && number < (int)program->states.count;
         number++)
        if (analysis->accumulations[number].term == value)
            return number;
    return -1;
}
