#include "ir/index/factors.h"

const Value *with_factors_alike(Program *program, const Value *term) {
    if (term->op != OP_MULTIPLY || term->operands[0]->op != OP_CAST ||
        term->operands[1]->op != OP_CAST)
        return term;
    const Value *factors[] = {term->operands[0]->operands[0], term->operands[1]->operands[0]};
    Type type = factors[type_bits(factors[0]->type) == 4]->type;
    if (type_bits(type) == 4)
        type = type_is_float(term->type) ? TYPE_BF16 : TYPE_I8;
    if (!type_is_factor(type) || type_is_float(type) != type_is_float(term->type))
        return term;
    for (int i = 0; i < 2; i++) {
        if (factors[i]->type != type &&
            (type_bits(factors[i]->type) != 4 || !type_holds(type, factors[i]->type)))
            return term;
    }
    for (int i = 0; i < 2; i++)
        factors[i] = value_cast(program, term->type, value_cast(program, type, factors[i]));
    return value_binary(program, OP_MULTIPLY, factors[0], factors[1]);
}
