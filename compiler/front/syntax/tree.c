/* The canonical text of expressions and statements. */
#include "compiler/front/syntax/tree.h"

#include <inttypes.h>

Location term_start(const Term *term) {
    while (term->kind >= TERM_OPERATOR && term->count == 2)
        term = term->operands[0];
    return term->location;
}

static void print_term(const Term *term, Precedence least, Text *out);

static void print_name(const Term *term, Text *out) {
    static const char *const sides[] = {"", "left.", "right."};
    Type type;
    bool is_type = type_from_name(term->name, &type);
    text_format(out, "%s%s", sides[term->version], is_type ? type_name(type) : term->name);
}

static void print_application(const Term *term, Text *out) {
    const char *brackets = term->kind == TERM_SUBSCRIPT ? "[]" : "()";
    print_name(term, out);
    text_append(out, brackets, 1);
    for (int i = 0; i < term->count; i++) {
        if (i)
            text_append(out, i == term->axis_count ? ": " : ", ", 2);
        print_term(term->operands[i], PRECEDENCE_NONE, out);
    }
    text_append(out, brackets + 1, 1);
}

static void print_operator(const Term *term, Precedence least, Text *out) {
    bool is_prefix = term->count == 1;
    Precedence own =
        is_prefix && term->op != OP_NOT ? PRECEDENCE_UNARY : op_info(term->op)->precedence;
    text_append(out, "(", own < least);
    if (is_prefix) {
        text_format(out, "%s%s", term->name, term->op == OP_NOT ? " " : "");
    } else {
        print_term(term->operands[0], own + op_is_comparison(term->op), out);
        text_format(out, " %s ", term->name);
    }
    print_term(term->operands[term->count - 1], own + !is_prefix, out);
    text_append(out, ")", own < least);
}

/* '**' holds more tightly than a sign on its left, and less than one on its right. */
static void print_power(const Term *term, Precedence least, Text *out) {
    text_append(out, "(", least > PRECEDENCE_UNARY);
    print_term(term->operands[0], PRECEDENCE_ATOM, out);
    text_format(out, " ** ");
    print_term(term->operands[1], PRECEDENCE_UNARY, out);
    text_append(out, ")", least > PRECEDENCE_UNARY);
}

static void print_term(const Term *term, Precedence least, Text *out) {
    if (term->kind == TERM_INTEGER)
        text_format(out, term->integer < 0 ? "0x%" PRIx64 : "%" PRIu64, (uint64_t)term->integer);
    else if (term->kind == TERM_REAL)
        real_print(term->real, false, out);
    else if (term->kind == TERM_NAME)
        print_name(term, out);
    else if (term->kind == TERM_OPERATOR && term->op == OP_POW)
        print_power(term, least, out);
    else if (term->kind >= TERM_OPERATOR)
        print_operator(term, least, out);
    else
        print_application(term, out);
}

const char *term_text(const Term *term, Arena *arena) {
    Text text = {.arena = arena};
    print_term(term, PRECEDENCE_NONE, &text);
    return text_string(&text);
}

static void print_part(const char *before, const Term *term, Text *out) {
    if (term) {
        text_format(out, "%s", before);
        print_term(term, PRECEDENCE_NONE, out);
    }
}

const char *line_text(const Line *line, Arena *arena) {
    Text text = {.arena = arena};
    if (line->range) {
        text_format(&text, "trace_%s(\"%s\"", line->kind == LINE_TRACE_END ? "end" : "begin",
                    line->range);
        if (line->lane)
            text_format(&text, ", lane=\"%s\"", line->lane);
        print_part(", payload=", line->value, &text);
        text_format(&text, ")");
    } else {
        print_part("", line->target, &text);
        print_part(line->kind == LINE_ADD ? " += " : " = ", line->value, &text);
        print_part(" if ", line->guard, &text);
    }
    return text_string(&text);
}
