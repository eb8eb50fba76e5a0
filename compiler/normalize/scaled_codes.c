/* A 4-bit float times an f8e8m0 becomes a factor of a product in one instruction, which subtracts a
 * multiple of the scale. That multiple must not overflow, so the scale is made smaller, and the sum
 * larger again. Even so, a bf16 holds every code times every scale. */
#include "compiler/normalize/normalize.h"

static bool is_cast_of(const Value *value, Type type) {
    return value->op == OP_CAST && value->operands[0]->type == type;
}

/* The term with one such factor shrunk, or NULL if it has none. */
static const Value *shrink_factor(Program *program, const Value *term) {
    if (is_cast_of(term, TYPE_BF16) && term->type == TYPE_F32 &&
        is_cast_of(term->operands[0], TYPE_F32)) {
        const Value *scaled = term->operands[0]->operands[0];
        for (int i = 0; i < 2 && scaled->op == OP_MULTIPLY; i++) {
            const Value *code = scaled->operands[i], *scale = scaled->operands[!i];
            if (!is_cast_of(code, TYPE_F4E2M1) || !is_cast_of(scale, TYPE_F8E8M0))
                continue;
            scale = value_binary(program, OP_MULTIPLY, scale,
                                 value_real(program, 1.0F / FLOAT4_HEADROOM));
            scaled = value_binary(program, OP_MULTIPLY, code, scale);
            return value_cast(program, TYPE_F32, value_cast(program, TYPE_BF16, scaled));
        }
    }
    return NULL;
}

static const Value *shrink(Program *program, const Value *value, const Value *original,
                           void *context) {
    (void)original, (void)context;
    const Value *term = value->op == OP_SUM ? value->operands[0] : NULL;
    for (int i = 0; i < 2 && term && term->op == OP_MULTIPLY; i++) {
        const Value *factors[] = {term->operands[0], term->operands[1]};
        factors[i] = shrink_factor(program, factors[i]);
        if (!factors[i])
            continue;
        term = value_binary(program, OP_MULTIPLY, factors[0], factors[1]);
        return value_binary(program, OP_MULTIPLY, value_reduce(program, OP_SUM, value->bound, term),
                            value_real(program, FLOAT4_HEADROOM));
    }
    return value;
}

void shrink_scaled_codes(Program *program) {
    program_rewrite(program, shrink, NULL);
}
