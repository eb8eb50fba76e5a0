/* Checks calls: functions, casts and reductions. The table of operations says which exist. */
#include "compiler/front/checker.h"

#include <string.h>

static const Operand failed = {0};

static bool binds_axes(Op op) {
    return op_is_reduction(op) || op_is_cumulative(op) || op_is_ranking(op);
}

static bool is_callable(Op op, bool with_axes) {
    const OpInfo *info = op_info(op);
    return info->spelling && info->precedence == PRECEDENCE_NONE && binds_axes(op) == with_axes;
}

/* OP_COUNT if there is none. */
static Op find_callable(const char *name, bool with_axes) {
    Op op = 0;
    while (op < OP_COUNT && !(is_callable(op, with_axes) && !strcmp(op_info(op)->spelling, name)))
        op++;
    return op;
}

/* Names from NumPy, PyTorch and C. */
static const char *other_spelling(const char *name) {
    static const char *const spellings[][2] = {
        {"maximum", "max(a, b)"},
        {"minimum", "min(a, b)"},
        {"clip", "clamp(x, low, high)"},
        {"swish", "silu(x)"},
        {"std", "sqrt(var(d: ...))"},
        {"log_softmax", "x - logsumexp(d: x)"},
        {"sort", "topk(t: x, j), along an axis j of places"},
        {"argsort", "argtopk(t: x, j), along an axis j of places"},
        {"median", "topk(t: x, N // 2)"},
        {"kthvalue", "topk(t: x, k), which counts from the greatest"},
        {"dot", "sum(k: a[k] * b[k])"},
        {"any", "max(d: condition)"},
        {"all", "min(d: condition)"},
        {"float", "f32(x)"},
        {"int", "i64(x)"},
        {"range", "N, or LOW .. HIGH"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (!strcmp(name, spellings[i][0]))
            return spellings[i][1];
    return NULL;
}

const char *arguments_along_axis(Op op) {
    return op == OP_CUTOFF     ? "AXIS: VALUE, WEIGHT, AMOUNT"
           : op_is_ranking(op) ? "AXIS: VALUE, PLACE"
                               : "AXIS: VALUE";
}

static bool report_unknown_call(Checker *checker, const Term *term) {
    bool with_axes = term->kind == TERM_REDUCTION;
    const Binding *binding = find_binding(checker, term->name);
    if (find_callable(term->name, !with_axes) != OP_COUNT) {
        ERROR_AT(checker, term->location, with_axes ? "'%s' binds no axis" : "'%s' needs an axis",
                 term->name);
        return with_axes ? HINT(checker, "write %s(x)", term->name)
                         : HINT(checker, "write %s(%s)", term->name,
                                arguments_along_axis(find_callable(term->name, true)));
    }
    if (binding ? binding->broken : checker->lost_names)
        return false;
    if (binding) {
        ERROR_AT(checker, term->location, "'%s' is %s, not a %s", term->name, binding_noun(binding),
                 with_axes ? "reduction" : "function");
        if (binding->kind == BINDING_TENSOR || binding->kind >= BINDING_TEMPORARY)
            return HINT(checker, "subscripts go in square brackets: %s[...]", term->name);
        return HINT(checker, "a product needs its '*'");
    }
    ERROR_AT(checker, term->location, "unknown %s '%s'", with_axes ? "reduction" : "function",
             term->name);
    if (other_spelling(term->name))
        return HINT(checker, "write %s", other_spelling(term->name));
    NameList names = {0};
    for (Op op = 0; op < OP_COUNT; op++)
        if (is_callable(op, with_axes))
            LIST_PUSH(checker->arena, names, op_info(op)->spelling);
    if (!with_axes)
        LIST_PUSH(checker->arena, names, "unpack");
    add_function_names(checker, with_axes, &names);
    size_t operations = names.count;
    add_type_names(checker, &names);
    const char *meant = closest_name(term->name, names.items, names.count);
    if (meant)
        return HINT(checker, "did you mean '%s'?", meant);
    return HINT(checker, "there are %s", names_join(checker->arena, names.items, operations));
}

bool check_count(Checker *checker, const Term *term, int count, const char *form) {
    if (term->count == count)
        return true;
    ERROR_AT(checker, term->location, "'%s' takes %d argument%s, but has %d here", term->name,
             count, count == 1 ? "" : "s", term->count);
    if (find_callable(term->name, true) != OP_COUNT)
        return HINT(checker, "along an axis it is written %s(AXIS: VALUE)", term->name);
    return HINT(checker, "write %s(%s)", term->name, form);
}

bool check_bare_name(Checker *checker, const Term *term, const char *what) {
    return (term->kind == TERM_NAME && term->version == STATE_CURRENT) ||
           REFUSE(checker, term_start(term), "it stands alone, as in bitcast(i32, x) and begin(t)",
                  "expected the name of %s", what);
}

static Operand check_chunk_bound(Checker *checker, const Term *term, Op op) {
    if (checker->place != PLACE_STAGE) {
        REFUSE(checker, term->location, "write the axis's bound itself",
               "'%s' can be used only in a stage", term->name);
        return failed;
    }
    if (!check_count(checker, term, 1, "AXIS") ||
        !check_bare_name(checker, term->operands[0], "an axis"))
        return failed;
    int axis = check_axis(checker, term->operands[0]->name, term->operands[0]->location,
                          arena_format(checker->arena, "'%s'", term->name));
    return axis < 0 ? failed : (Operand){.value = chunk_bound(checker, op, axis)};
}

/* The library comes last, so that a function added to it changes no program's meaning. */
static Operand check_library_call(Checker *checker, const Term *term) {
    const Definition *definition = find_library_function(checker, term->name);
    if (!definition) {
        report_unknown_call(checker, term);
        return failed;
    }
    return expand_call(checker, term, definition, true);
}

/* A const may be defined by a function of its own name, as in `sign: sign(N - 4)`. */
static bool names_type(Checker *checker, const char *name, Type *type) {
    const Binding *binding = find_binding(checker, name);
    if (binding && binding->evaluating && find_library_function(checker, name))
        return false;
    return find_type(checker, name, type);
}

Operand check_call(Checker *checker, const Term *term) {
    const Definition *own = find_own_function(checker, term->name);
    if (own)
        return expand_call(checker, term, own, false);
    Type type = TYPE_F32;
    Op op = find_callable(term->name, false);
    if (op == OP_COUNT && names_type(checker, term->name, &type))
        op = OP_CAST;
    if (op == OP_COUNT && !strcmp(term->name, "unpack"))
        return check_unpack(checker, term);
    if (op == OP_COUNT)
        return check_library_call(checker, term);
    if (op == OP_BITCAST)
        return check_bitcast(checker, term);
    if (op == OP_CHUNK_BEGIN || op == OP_CHUNK_END)
        return check_chunk_bound(checker, term, op);
    static const char *const forms[] = {[1] = "x", [2] = "a, b", [3] = "condition, a, b"};
    if (!check_count(checker, term, op_info(op)->operand_count, forms[op_info(op)->operand_count]))
        return failed;

    Operand operands[3] = {0};
    for (int i = 0; i < term->count; i++)
        operands[i] = check_term(checker, term->operands[i]);
    set_origin(checker, term);
    if (op == OP_CAST)
        return (Operand){.value = operand_cast(checker, type, operands[0]), .is_cast = true};
    if (op == OP_SELECT)
        return operand_select(checker, operands[0], operands[1], operands[2]);
    return operand_apply(checker, op, operands[0], operands[term->count == 2]);
}

IndexSet check_bound_axes(Checker *checker, const Term *term) {
    IndexSet axes = 0;
    for (int i = 0; i < term->axis_count; i++) {
        const Term *name = term->operands[i];
        IndexSet named = axes_named(checker, name, "a reduction");
        if (!named)
            return 0;
        if (axes & named) {
            REFUSE(checker, name->location, "declare a second axis with the same range",
                   "axis '%s' is bound twice", name->name);
            return 0;
        }
        axes |= named;
    }
    return axes;
}

/* What a built-in reduction asks of its axes and its value. */
static bool check_reduced(Checker *checker, const Term *term, Op op, IndexSet axes) {
    if (term->count > term->axis_count + 1 && !op_is_ranking(op))
        return REFUSE(checker, term_start(term->operands[term->axis_count + 1]),
                      "all axes come before the colon, as in sum(r, s: x)",
                      "'%s' takes one value after its axes", term->name);
    if (op >= OP_ARGMAX && __builtin_popcountll(axes) > 1)
        return REFUSE(checker, term->operands[term->axis_count > 1]->location,
                      "declare one axis over both, and split it with '//' and '%'",
                      "'%s' runs along one axis", term->name);
    const Term *name = term->operands[0];
    return !op_is_cumulative(op) || check_in_scope(checker, innermost(axes), name->location) ||
           HINT(checker, "%s leaves its axis free: add '%s' on the left", term->name, name->name);
}

Operand check_reduction(Checker *checker, const Term *term) {
    const Definition *own = find_own_function(checker, term->name);
    if (own)
        return expand_call(checker, term, own, false);
    Op op = find_callable(term->name, true);
    if (op == OP_COUNT)
        return check_library_call(checker, term);
    IndexSet axes = check_bound_axes(checker, term);
    if (!axes || !check_reduced(checker, term, op, axes))
        return failed;
    if (op_is_ranking(op))
        return check_ranking(checker, term, op, innermost(axes));
    IndexSet added = axes & ~checker->scope;
    checker->scope |= added;
    Operand body = check_term(checker, term->operands[term->count - 1]);
    checker->scope &= ~added;
    set_origin(checker, term);
    return operand_reduce(checker, op, axes, body);
}
