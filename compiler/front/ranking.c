/* Checks the calls of topk, argtopk and cutoff. */
#include "compiler/front/checker.h"

static const Operand failed = {0};

/* The range is one element, as in a fold with `step: 1`. */
static const Value *rank_one(Program *program, const Value *ranking, int axis) {
    const Value *x = ranking->operands[0];
    const Value *nothing =
        value_constant(program, ranking->type, op_identity(ranking->op, ranking->type));
    if (x->type == TYPE_F32) /* -0 comes back as 0 */
        x = value_binary(program, OP_ADD, x, value_real(program, 0));
    if (ranking->op == OP_CUTOFF)
        return value_binary(program, OP_MAX, x, nothing);
    const Value *is_first =
        value_binary(program, OP_EQUAL, ranking->operands[1], value_integer(program, 0));
    return value_select(program, is_first,
                        ranking->op == OP_ARGTOPK ? value_index(program, axis) : x, nothing);
}

static const Value *check_real(Checker *checker, const Term *term) {
    return operand_cast(checker, TYPE_F32, check_term(checker, term));
}

Operand check_ranking(Checker *checker, const Term *term, Op op, int axis) {
    int count = op_info(op)->operand_count, given = term->count - term->axis_count;
    if (given != count) {
        ERROR_AT(checker, term->location, "'%s' takes %d arguments after its axis, but has %d here",
                 term->name, count, given);
        HINT(checker, "write %s(%s)", term->name, arguments_along_axis(op));
        return failed;
    }
    const Term *const *arguments = term->operands + term->axis_count, *last = arguments[count - 1];
    const Value *operands[3];
    IndexSet added = INDEX_BIT(axis) & ~checker->scope;
    checker->scope |= added;
    operands[0] = operand_widen(checker, check_term(checker, arguments[0]));
    operands[1] = op == OP_CUTOFF ? check_real(checker, arguments[1]) : operands[0];
    operands[2] = op == OP_CUTOFF ? check_real(checker, last) : NULL;
    checker->scope &= ~added;
    if (op != OP_CUTOFF)
        operands[1] = check_integer(checker, last, "a place");
    if (!operands[0] || !operands[1] || !operands[count - 1])
        return failed;

    set_origin(checker, term);
    Value model = {.op = op,
                   .type = op == OP_ARGTOPK ? TYPE_I64 : operands[0]->type,
                   .bound = INDEX_BIT(axis),
                   .operand_count = count,
                   .operands = operands};
    if (step_index(checker) & model.bound)
        return (Operand){.value = rank_one(checker->program, &model, axis)};
    if (op == OP_CUTOFF && (operands[2]->free & model.bound)) {
        REFUSE(checker, term_start(last),
               "the weights come before the amount; for many amounts, declare a second axis",
               "the amount varies along '%s', which cutoff runs along",
               checker->program->indices.items[axis].name);
        return failed;
    }
    note_ranked(checker, operands[0], axis);
    return (Operand){.value = value_build(checker->program, &model)};
}
