/* Gives a sum that the library's softmax weights the form that takes one pass. The softmax tests
 * each weight for a row without a finite maximum, and that test moves behind the sum:
 *
 *     sum(t: bf16(where(top == -inf and x == -inf, 0, p)) * v)
 *     becomes   where(top == -inf, 0, sum(t: bf16(p) * v))
 */
#include "compiler/front/checker.h"
#include "ir/index/approximation.h"

enum { MOST_DEPTH = 6 }; /* of the products and casts around a weight */

void note_softmax(Checker *checker, const Value *value) {
    if (value && value->op == OP_SELECT && value->operands[0]->op == OP_AND &&
        normalising_total(value->operands[2]))
        LIST_PUSH(checker->arena, checker->softmaxes, value);
}

static bool is_softmax(const Checker *checker, const Value *value, IndexSet axes) {
    for (size_t i = 0; value->op == OP_SELECT && i < checker->softmaxes.count; i++)
        if (checker->softmaxes.items[i] == value)
            return normalising_total(value->operands[2])->bound == axes;
    return false;
}

/* `term` without the test in one of its factors; or NULL if none is a softmax over `axes`. */
static const Value *untested(Checker *checker, const Value *term, IndexSet axes, int depth,
                             const Value **is_masked) {
    if (is_softmax(checker, term, axes)) {
        *is_masked = term->operands[0]->operands[0];
        return term->operands[2];
    }
    if (depth == MOST_DEPTH || !type_is_float(term->type) ||
        (term->op != OP_CAST && term->op != OP_MULTIPLY))
        return NULL;
    int last = term->op == OP_MULTIPLY;
    for (int side = 0; side <= last; side++) {
        const Value *operands[] = {term->operands[0], term->operands[last]};
        operands[side] = untested(checker, operands[side], axes, depth + 1, is_masked);
        if (!operands[side])
            continue;
        Value model = *term;
        model.operands = operands;
        return value_build(checker->program, &model);
    }
    return NULL;
}

const Value *build_sum(Checker *checker, IndexSet axes, const Value *term) {
    Program *program = checker->program;
    const Value *is_masked = NULL;
    const Value *plain =
        term->op == OP_MULTIPLY ? untested(checker, term, axes, 0, &is_masked) : NULL;
    if (!plain)
        return value_reduce(program, OP_SUM, axes, term);
    return value_select(program, is_masked, value_real(program, 0),
                        value_reduce(program, OP_SUM, axes, plain));
}
