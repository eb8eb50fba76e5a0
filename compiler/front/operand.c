/* The rules of types: which casts an operation implies, and what literals fold to. */
#include "compiler/front/checker.h"
#include "ir/index/factors.h"
#include "ir/index/rewrite.h"

#include <float.h>
#include <math.h>

static bool is_float(Operand operand) {
    return type_is_float(operand.value->type);
}

static double real_of(Operand literal) {
    return is_float(literal) ? literal.real : (double)literal.value->constant.integer;
}

Operand integer_literal(Checker *checker, int64_t integer) {
    return (Operand){.value = value_integer(checker->program, integer), .literal = true};
}

Operand real_literal(Checker *checker, double real) {
    /* The sign of a NaN would otherwise depend on the host. */
    float rounded = isnan(real) ? NAN : (float)real;
    return (Operand){.value = value_real(checker->program, rounded), .literal = true, .real = real};
}

Operand bool_literal(Checker *checker, bool truth) {
    const Value *value = value_constant(checker->program, TYPE_BOOL, (Number){.integer = truth});
    return (Operand){.value = value, .literal = true};
}

const Value *operand_cast(Checker *checker, Type type, Operand operand) {
    if (!operand.value)
        return NULL;
    /* A literal keeps the digits that f32 would lose. */
    if (operand.literal && is_float(operand) && type_is_integer(type) &&
        operand.real > (double)type_least(type) && operand.real < (double)type_greatest(type))
        return value_constant(checker->program, type, (Number){.integer = (int64_t)operand.real});
    /* `lowest` stays finite in every float type, where rounding would make it -inf. */
    if (operand.literal && is_float(operand) && type_is_float(type) &&
        fabs(operand.real) == FLT_MAX)
        return value_constant(checker->program, type,
                              (Number){.real = copysignf(type_largest(type), (float)operand.real)});
    return value_cast(checker->program, type, operand.value);
}

const Value *operand_widen(Checker *checker, Operand operand) {
    return operand_cast(checker, operand.value && is_float(operand) ? TYPE_F32 : TYPE_I64, operand);
}

const Value *operand_condition(Checker *checker, Operand operand) {
    if (!operand.value || operand.value->type == TYPE_BOOL)
        return operand.value;
    return operand_apply(checker, OP_NOT_EQUAL, operand, integer_literal(checker, 0)).value;
}

static const Value *build(Checker *checker, Op op, const Value *left, const Value *right) {
    return op_info(op)->operand_count == 1 ? value_unary(checker->program, op, left)
                                           : value_binary(checker->program, op, left, right);
}

static const Value *apply_in(Checker *checker, Type type, Op op, Operand left, Operand right) {
    const Value *first = operand_cast(checker, type, left);
    return build(checker, op, first, operand_cast(checker, type, right));
}

/* c * a - c * b as c * (a - b), and the same for quotients. The argument of an exponential is
 * written so: it is then 0 where a equals b, even if both are so large that c * a overflows. */
static const Value *with_scale_outside(Program *program, const Value *value) {
    if (value->op != OP_SUBTRACT)
        return value;
    const Value *left = value->operands[0], *right = value->operands[1];
    int pairings = left->op != right->op ? 0 : left->op == OP_MULTIPLY ? 4 : left->op == OP_DIVIDE;
    for (int pairing = 0; pairing < pairings; pairing++) {
        int i = pairing & 1, k = pairing >> 1;
        if (left->operands[!i] == right->operands[!k])
            return value_binary(
                program, left->op,
                value_binary(program, OP_SUBTRACT, left->operands[i], right->operands[k]),
                left->operands[!i]);
    }
    return value;
}

/* What a bitwise operator means between two bools. */
static Op logical_twin(Op op) {
    return op == OP_BIT_AND   ? OP_AND
           : op == OP_BIT_OR  ? OP_OR
           : op == OP_BIT_XOR ? OP_NOT_EQUAL
                              : op;
}

Operand operand_apply(Checker *checker, Op op, Operand left, Operand right) {
    if (!left.value || !right.value)
        return (Operand){0};
    Type type = left.value->type;
    bool alike = type == right.value->type;
    bool floats = is_float(left) || is_float(right);
    if (alike && type == TYPE_BOOL)
        op = logical_twin(op);
    if (!floats && (op == OP_FLOOR || op == OP_CEIL || op == OP_ROUND))
        return (Operand){.value = operand_widen(checker, left), .literal = left.literal};

    OpDomain domain = op_info(op)->domain;
    Operand result = {.literal = left.literal && right.literal};
    if (domain == DOMAIN_BOOL) {
        const Value *first = operand_condition(checker, left);
        result.value = build(checker, op, first, operand_condition(checker, right));
    } else if (!floats && domain != DOMAIN_REAL) {
        result.value = apply_in(checker, TYPE_I64, op, left, right);
    } else if (result.literal) {
        double real = op_evaluate_real(op, real_of(left), real_of(right));
        return op_is_comparison(op) ? bool_literal(checker, real != 0)
                                    : real_literal(checker, real);
    } else {
        if ((op == OP_EXP || op == OP_EXP2) && type == TYPE_F32)
            left.value = with_scale_outside(checker->program, left.value);
        result.value = apply_in(checker, TYPE_F32, op, left, right);
    }
    return result;
}

Operand operand_power(Checker *checker, Operand base, Operand exponent) {
    int64_t count = -1;
    bool is_whole = value_is_integer(exponent.value, &count) && count >= 0;
    if (is_whole && base.literal && !is_float(base) &&
        fabs(pow(real_of(base), (double)count)) >= 0x1p63)
        return real_literal(checker, pow(real_of(base), (double)count));
    /* The product is the correctly rounded square, and far cheaper. */
    if (is_whole && count == 2)
        return operand_apply(checker, OP_MULTIPLY, base, base);
    if (!is_whole || is_float(base))
        return operand_apply(checker, OP_POW, base, exponent);
    Operand result = integer_literal(checker, 1);
    for (; count; count >>= 1) {
        if (count & 1)
            result = operand_apply(checker, OP_MULTIPLY, result, base);
        if (count > 1)
            base = operand_apply(checker, OP_MULTIPLY, base, base);
    }
    return result;
}

/* Whether a literal is within the range of a type. It may still be rounded, by an eighth at
 * most, which is the coarsest type's half step. */
static bool adapts_to(Checker *checker, Operand literal, Type type) {
    if (!literal.literal || type == TYPE_BOOL)
        return false;
    if (!type_is_float(type)) {
        int64_t integer = literal.value->constant.integer;
        return !is_float(literal) && integer >= type_least(type) && integer <= type_greatest(type);
    }
    float real = (float)real_of(literal);
    float narrow = operand_cast(checker, type, literal)->constant.real;
    if (!isfinite(real))
        return isnan(real) || narrow == real;
    return fabsf(narrow - real) <= fabsf(real) / 8;
}

static Type common_type(Checker *checker, Operand a, Operand b) {
    if (a.value->type == b.value->type || (!a.literal && adapts_to(checker, b, a.value->type)))
        return a.value->type;
    if (!b.literal && adapts_to(checker, a, b.value->type))
        return b.value->type;
    return is_float(a) || is_float(b) ? TYPE_F32 : TYPE_I64;
}

Operand operand_select(Checker *checker, Operand condition, Operand if_true, Operand if_false) {
    const Value *truth = operand_condition(checker, condition);
    if (!truth || !if_true.value || !if_false.value)
        return (Operand){0};
    Type type = common_type(checker, if_true, if_false);
    bool literal = condition.literal && if_true.literal && if_false.literal;
    if (literal && type == TYPE_F32)
        return real_literal(checker, real_of(truth->constant.integer ? if_true : if_false));
    const Value *first = operand_cast(checker, type, if_true);
    const Value *second = operand_cast(checker, type, if_false);
    return (Operand){.value = value_select(checker->program, truth, first, second),
                     .literal = literal};
}

IndexSet step_index(const Checker *checker) {
    const Stage *fold = checker->fold;
    return fold && fold->stepped && !checker->merging ? INDEX_BIT(fold->over) : 0;
}

const Value *chunk_bound(Checker *checker, Op op, int axis) {
    Program *program = checker->program;
    const Index *index = &program->indices.items[axis];
    if (step_index(checker) & INDEX_BIT(axis)) {
        const Value *step = value_index(program, axis);
        return value_binary(program, OP_ADD, step, value_integer(program, op == OP_CHUNK_END));
    }
    if (index->kind == INDEX_CHUNK)
        return value_build(program, &(Value){.op = op, .type = TYPE_I64, .ref = axis});
    return op == OP_CHUNK_BEGIN ? index->low
                                : value_binary(program, OP_MAX, index->low, index->high);
}

static const Value *count_points(Checker *checker, IndexSet axes) {
    Program *program = checker->program;
    const Value *count = value_integer(program, 1);
    FOR_EACH_INDEX (axis, axes) {
        const Value *begin = chunk_bound(checker, OP_CHUNK_BEGIN, axis);
        const Value *end = chunk_bound(checker, OP_CHUNK_END, axis);
        count = value_binary(program, OP_MULTIPLY, count,
                             value_binary(program, OP_SUBTRACT, end, begin));
    }
    return count;
}

/* A reduction over axes along which `value` is the same, in closed form: so every reduction of the
 * IR binds only axes that its operand has. */
static const Value *reduce_uniform(Checker *checker, Op op, IndexSet axes, const Value *value) {
    Program *program = checker->program;
    int axis = __builtin_ctzll(axes);
    if (op == OP_CUMSUM) {
        const Value *begin = chunk_bound(checker, OP_CHUNK_BEGIN, axis);
        const Value *before = value_binary(program, OP_SUBTRACT, value_index(program, axis), begin);
        const Value *count = value_binary(program, OP_ADD, before, value_integer(program, 1));
        return value_binary(program, OP_MULTIPLY, value, value_cast(program, value->type, count));
    }
    /* A power has no closed form in integers, so the value gets a test that always holds. */
    if (op == OP_PRODUCT || op_is_cumulative(op)) {
        const Value *nothing = value_constant(program, value->type, op_identity(op, value->type));
        FOR_EACH_INDEX (each, axes)
            value = value_select(program, value_inside(program, each, value_index(program, each)),
                                 value, nothing);
        return value->free & axes ? value_reduce(program, op, axes, value) : value;
    }
    const Value *count = count_points(checker, axes);
    if (op_finds_position(op))
        value = chunk_bound(checker, OP_CHUNK_BEGIN, axis);
    return value_reduce_equal(program, op, count, value);
}

Operand operand_reduce(Checker *checker, Op op, IndexSet axes, Operand operand) {
    Program *program = checker->program;
    const Value *value = operand_widen(checker, operand);
    if (!value)
        return (Operand){0};
    if (op == OP_SUM)
        value = with_factors_alike(program, value);
    /* A step is a chunk of one. */
    IndexSet step = axes & step_index(checker);
    if (step && op_finds_position(op))
        return (Operand){.value = value_index(program, index_after(step, -1))};
    IndexSet varying = axes & ~step & value->free;
    IndexSet uniform = axes & ~step & ~value->free;
    if (varying)
        value = value_reduce(program, op, varying, value);
    /* A range that moves with the tasks comes first, as a mask in its place would. */
    FOR_EACH_INDEX (axis, uniform) {
        const Index *range = &program->indices.items[axis];
        if (range->low->free | range->high->free) {
            value = reduce_uniform(checker, op, INDEX_BIT(axis), value);
            uniform &= ~INDEX_BIT(axis);
        }
    }
    if (uniform)
        value = reduce_uniform(checker, op, uniform, value);

    Op kind = op_reduction(op);
    if (operand.value->type == TYPE_BOOL && (kind == OP_REDUCE_MAX || kind == OP_REDUCE_MIN))
        value = value_binary(program, OP_LESS, value_integer(program, 0), value);
    return (Operand){.value = value};
}
