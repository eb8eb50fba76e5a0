/* What a launch knows, at the sizes of a workload. */
#include "compiler/analysis/analysis.h"

Number value_at_sizes(const Value *value, const int64_t *sizes) {
    if (value->op == OP_CONSTANT)
        return value->constant;
    if (value->op == OP_SYMBOL && sizes[value->ref] >= 0)
        return (Number){.integer = sizes[value->ref]};
    if (!op_is_elementwise(value->op))
        return type_is_float(value->type) ? (Number){.real = GUESSED_EXTENT}
                                          : (Number){.integer = GUESSED_EXTENT};
    Number operands[3] = {0};
    for (int i = 0; i < value->operand_count; i++)
        operands[i] = value_at_sizes(value->operands[i], sizes);
    return op_evaluate(value, operands);
}

double tensor_bytes(const Tensor *tensor, const int64_t *sizes) {
    double bytes = type_bytes(tensor->type);
    for (int d = 0; d < tensor->rank; d++)
        bytes *= (double)value_at_sizes(tensor->shape[d], sizes).integer;
    return bytes;
}
