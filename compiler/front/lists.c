/* Consts that are lists of numbers. A read becomes a tree of choices on the subscript's bits, so
 * the numbers are part of the code and take no memory. Where a bit only adds a constant, as in a
 * list that permutes the bits of a position, it is arithmetic, which the analysis of subscripts can
 * follow. */
#include "compiler/front/checker.h"

static const Operand failed = {0};

bool evaluate_list(Checker *checker, Binding *binding) {
    const Node *list = binding->definition;
    size_t count = list->entries.count;
    if (!count || count > LIMIT_LIST_LENGTH)
        return REFUSE(checker, list->location,
                      count ? "pass a longer table as a tensor" : "write them as in [0, 0.5, 1]",
                      "a list has 1 to %d numbers, but '%s' has %zu", LIMIT_LIST_LENGTH,
                      binding->name, count);
    Operand *elements = ARENA_ARRAY(checker->arena, Operand, count);
    for (size_t i = 0; i < count; i++) {
        const Node *node = list->entries.items[i].value;
        elements[i] = check_node(checker, node, "an element");
        if (!elements[i].value)
            return false;
        if (elements[i].value->op != OP_CONSTANT)
            return REFUSE(checker, node->location, "write a number, or an expression of numbers",
                          "the elements of a list must be constants");
    }
    binding->elements = elements;
    binding->element_count = (int)count;
    return true;
}

/* Whether each of `half` integers from `first` on is `step` less than the one `half` places on. */
static bool has_one_step(const Binding *list, int first, int half, int64_t *step) {
    if (first + 2 * half > list->element_count)
        return false;
    for (int i = first; i < first + half; i++) {
        const Value *lower = list->elements[i].value, *upper = list->elements[i + half].value;
        int64_t low, high;
        if (lower->type != TYPE_I64 || upper->type != TYPE_I64 || !value_is_integer(lower, &low) ||
            !value_is_integer(upper, &high) || low < 0 || high < 0 ||
            (i > first && high - low != *step))
            return false;
        *step = high - low;
    }
    return true;
}

/* The element that the subscript's low bits choose among `span`, a power of two, from `first` on.
 */
static Operand choose(Checker *checker, const Binding *list, Operand subscript, int first,
                      int span) {
    int half = span / 2;
    if (!half)
        return list->elements[first];
    Operand lower = choose(checker, list, subscript, first, half);
    if (first + half >= list->element_count)
        return lower;
    int64_t step = 0;
    if (has_one_step(list, first, half, &step)) {
        Operand digit =
            operand_apply(checker, OP_FLOOR_DIVIDE, subscript, integer_literal(checker, half));
        digit = operand_apply(checker, OP_MODULO, digit, integer_literal(checker, 2));
        return operand_apply(
            checker, OP_ADD, lower,
            operand_apply(checker, OP_MULTIPLY, digit, integer_literal(checker, step)));
    }
    Operand upper = choose(checker, list, subscript, first + half, half);
    Operand bit = operand_apply(checker, OP_BIT_AND, subscript, integer_literal(checker, half));
    return operand_select(checker, bit, upper, lower);
}

Operand read_const_list(Checker *checker, const Term *term, const Binding *list) {
    if (term->count != 1) {
        ERROR_AT(checker, term->location, "'%s' is a list, and takes 1 subscript", term->name);
        HINT(checker, "write %s[i]", term->name);
        return failed;
    }
    const Value *position = check_integer(checker, term->operands[0], "a subscript");
    if (!position || !count_expansion(checker, term, (size_t)list->element_count))
        return failed;
    set_origin(checker, term);
    Operand subscript = {.value = position, .literal = position->op == OP_CONSTANT};
    Operand element = choose(checker, list, subscript, 0, LIMIT_LIST_LENGTH);
    element.value = value_list_read(checker->program, position, list->element_count, element.value);
    element.literal = element.value->op == OP_CONSTANT && element.literal;
    return element;
}
