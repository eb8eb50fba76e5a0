/* The table of operations, and what each elementwise one computes. */
#include "ir/index/build.h"

#include <math.h>

static double negate(double x) {
    return -x;
}

static double reciprocal_root(double x) {
    return 1 / sqrt(x);
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

#define OPERATOR(name, spelling, domain, precedence)                                               \
    { name, spelling, 2, domain, precedence, NULL }
#define CALL(name, spelling, count, domain)                                                        \
    { name, spelling, count, domain, PRECEDENCE_NONE, NULL }
#define MATH(name, function)                                                                       \
    { name, name, 1, DOMAIN_REAL, PRECEDENCE_NONE, function }

static const OpInfo operations[OP_COUNT] = {
    [OP_CONSTANT] = CALL("constant", NULL, 0, DOMAIN_ANY),
    [OP_SYMBOL] = CALL("symbol", NULL, 0, DOMAIN_ANY),
    [OP_INDEX] = CALL("index", NULL, 0, DOMAIN_ANY),
    [OP_CHUNK_BEGIN] = CALL("chunk_begin", "begin", 0, DOMAIN_ANY),
    [OP_CHUNK_END] = CALL("chunk_end", "end", 0, DOMAIN_ANY),
    [OP_STATE] = CALL("state", NULL, 0, DOMAIN_ANY),
    [OP_LOAD] = CALL("load", NULL, -1, DOMAIN_INTEGER),
    [OP_REINDEX] = CALL("reindex", NULL, -1, DOMAIN_ANY),
    [OP_SUM] = CALL("sum", "sum", 1, DOMAIN_NUMBER),
    [OP_PRODUCT] = CALL("prod", "prod", 1, DOMAIN_NUMBER),
    [OP_REDUCE_MAX] = CALL("reduce_max", "max", 1, DOMAIN_NUMBER),
    [OP_REDUCE_MIN] = CALL("reduce_min", "min", 1, DOMAIN_NUMBER),
    [OP_ARGMAX] = CALL("argmax", "argmax", 1, DOMAIN_NUMBER),
    [OP_ARGMIN] = CALL("argmin", "argmin", 1, DOMAIN_NUMBER),
    [OP_CUMSUM] = CALL("cumsum", "cumsum", 1, DOMAIN_NUMBER),
    [OP_CUMPROD] = CALL("cumprod", "cumprod", 1, DOMAIN_NUMBER),
    [OP_CUMMAX] = CALL("cummax", "cummax", 1, DOMAIN_NUMBER),
    [OP_CUMMIN] = CALL("cummin", "cummin", 1, DOMAIN_NUMBER),
    [OP_SCAN] = CALL("scan", NULL, 4, DOMAIN_NUMBER),
    [OP_SCAN_END] = CALL("scan_end", NULL, 1, DOMAIN_NUMBER),
    [OP_TOPK] = CALL("topk", "topk", 2, DOMAIN_NUMBER),
    [OP_ARGTOPK] = CALL("argtopk", "argtopk", 2, DOMAIN_NUMBER),
    [OP_CUTOFF] = CALL("cutoff", "cutoff", 3, DOMAIN_NUMBER),
    [OP_SORT] = CALL("sort", NULL, 1, DOMAIN_ANY),
    [OP_HISTOGRAM] = CALL("histogram", NULL, 2, DOMAIN_INTEGER),
    [OP_CAST] = CALL("cast", NULL, 1, DOMAIN_ANY),
    [OP_BITCAST] = CALL("bitcast", "bitcast", 1, DOMAIN_ANY),
    [OP_SELECT] = CALL("select", "where", 3, DOMAIN_ANY),
    [OP_AND] = OPERATOR("and", "and", DOMAIN_BOOL, PRECEDENCE_AND),
    [OP_OR] = OPERATOR("or", "or", DOMAIN_BOOL, PRECEDENCE_OR),
    [OP_NOT] = {"not", "not", 1, DOMAIN_BOOL, PRECEDENCE_NOT, NULL},
    [OP_EQUAL] = OPERATOR("equal", "==", DOMAIN_NUMBER, PRECEDENCE_COMPARE),
    [OP_NOT_EQUAL] = OPERATOR("not_equal", "!=", DOMAIN_NUMBER, PRECEDENCE_COMPARE),
    [OP_LESS] = OPERATOR("less", "<", DOMAIN_NUMBER, PRECEDENCE_COMPARE),
    [OP_LESS_EQUAL] = OPERATOR("less_equal", "<=", DOMAIN_NUMBER, PRECEDENCE_COMPARE),
    [OP_ADD] = OPERATOR("add", "+", DOMAIN_NUMBER, PRECEDENCE_SUM),
    [OP_SUBTRACT] = OPERATOR("subtract", "-", DOMAIN_NUMBER, PRECEDENCE_SUM),
    [OP_MULTIPLY] = OPERATOR("multiply", "*", DOMAIN_NUMBER, PRECEDENCE_PRODUCT),
    [OP_NEGATE] = {"negate", "-", 1, DOMAIN_NUMBER, PRECEDENCE_UNARY, negate},
    [OP_ABS] = {"abs", "abs", 1, DOMAIN_NUMBER, PRECEDENCE_NONE, fabs},
    [OP_MAX] = CALL("max", "max", 2, DOMAIN_NUMBER),
    [OP_MIN] = CALL("min", "min", 2, DOMAIN_NUMBER),
    [OP_FLOOR_DIVIDE] = OPERATOR("floor_divide", "//", DOMAIN_NUMBER, PRECEDENCE_PRODUCT),
    [OP_MODULO] = OPERATOR("modulo", "%", DOMAIN_NUMBER, PRECEDENCE_PRODUCT),
    [OP_SHIFT_LEFT] = OPERATOR("shift_left", "<<", DOMAIN_INTEGER, PRECEDENCE_SHIFT),
    [OP_SHIFT_RIGHT] = OPERATOR("shift_right", ">>", DOMAIN_INTEGER, PRECEDENCE_SHIFT),
    [OP_BIT_AND] = OPERATOR("bit_and", "&", DOMAIN_INTEGER, PRECEDENCE_BIT_AND),
    [OP_BIT_OR] = OPERATOR("bit_or", "|", DOMAIN_INTEGER, PRECEDENCE_BIT_OR),
    [OP_BIT_XOR] = OPERATOR("bit_xor", "^", DOMAIN_INTEGER, PRECEDENCE_BIT_XOR),
    [OP_DIVIDE] = OPERATOR("divide", "/", DOMAIN_REAL, PRECEDENCE_PRODUCT),
    [OP_POW] = CALL("pow", "pow", 2, DOMAIN_REAL),
    [OP_EXP] = MATH("exp", exp),
    [OP_EXP2] = MATH("exp2", exp2),
    [OP_LOG] = MATH("log", log),
    [OP_LOG2] = MATH("log2", log2),
    [OP_LOG1P] = MATH("log1p", log1p),
    [OP_SQRT] = MATH("sqrt", sqrt),
    [OP_RSQRT] = MATH("rsqrt", reciprocal_root),
    [OP_TANH] = MATH("tanh", tanh),
    [OP_SIGMOID] = MATH("sigmoid", sigmoid),
    [OP_ERF] = MATH("erf", erf),
    [OP_SIN] = MATH("sin", sin),
    [OP_COS] = MATH("cos", cos),
    [OP_FLOOR] = MATH("floor", floor),
    [OP_CEIL] = MATH("ceil", ceil),
    [OP_ROUND] = MATH("round", nearbyint),
    [OP_SHIFTED_EXP] = CALL("shifted_exp", NULL, 3, DOMAIN_REAL),
};

const OpInfo *op_info(Op op) {
    return &operations[op];
}

const char *op_name(Op op) {
    return operations[op].name;
}

bool op_is_elementwise(Op op) {
    return op >= OP_CAST;
}

bool op_is_reduction(Op op) {
    return op >= OP_SUM && op <= OP_ARGMIN;
}

bool op_finds_position(Op op) {
    return op == OP_ARGMAX || op == OP_ARGMIN;
}

bool op_is_cumulative(Op op) {
    return op >= OP_CUMSUM && op <= OP_CUMMIN;
}

bool op_is_scan(Op op) {
    return op_is_cumulative(op) || op == OP_SCAN;
}

Op op_reduction(Op op) {
    return op_is_cumulative(op) ? OP_SUM + (op - OP_CUMSUM) : op;
}

Op reduction_operation(Op op) {
    static const Op repeated[OP_COUNT] = {
        [OP_SUM] = OP_ADD,        [OP_PRODUCT] = OP_MULTIPLY, [OP_REDUCE_MAX] = OP_MAX,
        [OP_REDUCE_MIN] = OP_MIN, [OP_ARGMAX] = OP_MAX,       [OP_ARGMIN] = OP_MIN,
        [OP_HISTOGRAM] = OP_ADD};
    return repeated[op_reduction(op)];
}

bool op_is_ranking(Op op) {
    return op >= OP_TOPK && op <= OP_CUTOFF;
}

bool op_makes_row(Op op) {
    return op == OP_SORT || op == OP_HISTOGRAM;
}

int op_bound_operands(Op op) {
    return op == OP_CUTOFF || op == OP_HISTOGRAM ? 2 : 1;
}

bool op_is_comparison(Op op) {
    return op >= OP_EQUAL && op <= OP_LESS_EQUAL;
}

/* The remainder with the sign of the divisor. */
static double real_modulo(double left, double right) {
    double rest = fmod(left, right);
    if (rest == 0)
        return copysign(0, right);
    return (rest < 0) != (right < 0) ? rest + right : rest;
}

/* Goes by the exact remainder, since the rounded quotient may already be the next integer. */
static double real_floor_divide(double left, double right) {
    if (right == 0)
        return left / right;
    double rest = fmod(left, right);
    double quotient = nearbyint((left - rest) / right) - (rest != 0 && (rest < 0) != (right < 0));
    return quotient == 0 ? copysign(0, left / right) : quotient;
}

/* Prefers a number to NaN and, unlike fmax, always orders -0 before 0. */
static double real_max(double left, double right) {
    if (left == right)
        return signbit(left) ? right : left;
    return left > right || isnan(right) ? left : right;
}

double op_evaluate_real(Op op, double left, double right) {
    switch (op) {
    case OP_EQUAL:
        return left == right;
    case OP_NOT_EQUAL:
        return left != right;
    case OP_LESS:
        return left < right;
    case OP_LESS_EQUAL:
        return left <= right;
    case OP_ADD:
        return left + right;
    case OP_SUBTRACT:
        return left - right;
    case OP_MULTIPLY:
        return left * right;
    case OP_MAX:
        return real_max(left, right);
    case OP_MIN:
        return -real_max(-left, -right);
    case OP_FLOOR_DIVIDE:
        return real_floor_divide(left, right);
    case OP_MODULO:
        return real_modulo(left, right);
    case OP_DIVIDE:
        return left / right;
    case OP_POW:
        return pow(left, right);
    default:
        return operations[op].function(left);
    }
}

static int64_t integer_floor_divide(int64_t left, int64_t right) {
    if (right == 0 || right == -1)
        return (int64_t)((uint64_t)left * (uint64_t)right);
    return left / right - (left % right != 0 && (left < 0) != (right < 0));
}

/* Unsigned arithmetic wraps, as the device's does. */
static int64_t evaluate_integer(Op op, int64_t left, int64_t right) {
    uint64_t a = (uint64_t)left;
    uint64_t b = (uint64_t)right;
    switch (op) {
    case OP_NOT:
        return !left;
    case OP_EQUAL:
        return left == right;
    case OP_NOT_EQUAL:
        return left != right;
    case OP_LESS:
        return left < right;
    case OP_LESS_EQUAL:
        return left <= right;
    case OP_ADD:
        return (int64_t)(a + b);
    case OP_SUBTRACT:
        return (int64_t)(a - b);
    case OP_MULTIPLY:
        return (int64_t)(a * b);
    case OP_NEGATE:
        return (int64_t)-a;
    case OP_ABS:
        return (int64_t)(left < 0 ? -a : a);
    case OP_MAX:
        return left > right ? left : right;
    case OP_MIN:
        return left < right ? left : right;
    case OP_FLOOR_DIVIDE:
        return integer_floor_divide(left, right);
    case OP_MODULO:
        return b ? (int64_t)(a - b * (uint64_t)integer_floor_divide(left, right)) : 0;
    case OP_SHIFT_LEFT:
        return b < 64 ? (int64_t)(a << b) : 0;
    case OP_SHIFT_RIGHT:
        return left >> (b < 64 ? b : 63);
    case OP_AND:
    case OP_BIT_AND:
        return left & right;
    case OP_OR:
    case OP_BIT_OR:
        return left | right;
    default:
        return left ^ right;
    }
}

Number op_evaluate(const Value *value, const Number *operands) {
    Type from = value->operands[0]->type;
    if (value->op == OP_CAST)
        return type_cast(value->type, from, operands[0]);
    if (value->op == OP_BITCAST)
        return type_decode(value->type, type_encode(from, operands[0]));
    if (value->op == OP_SELECT)
        return operands[operands[0].integer ? 1 : 2];

    Number left = operands[0];
    Number right = operands[value->operand_count - 1];
    Number result = {0};
    if (!type_is_float(from))
        result.integer = evaluate_integer(value->op, left.integer, right.integer);
    else if (value->type == TYPE_BOOL)
        result.integer = op_evaluate_real(value->op, left.real, right.real) != 0;
    else /* A double is wide enough that + - * / and sqrt round as they would in f32. */
        result.real = (float)op_evaluate_real(value->op, left.real, right.real);
    return result;
}

Number op_identity(Op op, Type type) {
    Number identity = {0};
    op = op == OP_TOPK || op == OP_CUTOFF ? OP_REDUCE_MAX : op_reduction(op);
    if (op_finds_position(op) || op == OP_ARGTOPK)
        identity.integer = -1;
    else if (op == OP_PRODUCT)
        return type_is_float(type) ? (Number){.real = 1} : (Number){.integer = 1};
    else if (op != OP_REDUCE_MAX && op != OP_REDUCE_MIN)
        return identity;
    else if (type_is_float(type))
        identity.real = op == OP_REDUCE_MAX ? -INFINITY : INFINITY;
    else
        identity.integer = op == OP_REDUCE_MAX ? INT64_MIN : INT64_MAX;
    return identity;
}
