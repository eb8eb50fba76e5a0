/* Parses the text under `functions`, and carries on with the next definition after a bad one. */
#include "compiler/front/limit.h"
#include "compiler/front/syntax/parser.h"

#include <string.h>

static const char form[] = "a function is 'def NAME(x, y):', then indented lines 'NAME = VALUE', "
                           "then 'return VALUE'";

static bool report_form(Parser *parser, const char *expected) {
    parser_unexpected(parser, expected);
    return parser->lexer.token.kind != TOKEN_INVALID && HINT(parser, "%s", form);
}

static void skip_empty_lines(Parser *parser) {
    while (parser->lexer.token.kind == TOKEN_NEWLINE)
        lexer_advance(&parser->lexer);
}

static bool is_bare_name(const Term *term) {
    return term->kind == TERM_NAME && term->version == STATE_CURRENT;
}

static bool parse_header(Parser *parser, Definition *definition) {
    if (!parser_accept_word(parser, "def"))
        return report_form(parser, "'def'");
    if (parser->lexer.token.kind != TOKEN_NAME)
        return report_form(parser, "the function's name");
    definition->location = parser->lexer.token.location;
    Parser ahead = *parser;
    definition->name = parser_take(&ahead);
    if (!lexer_at(&ahead.lexer, "("))
        return report_form(&ahead, "'('");
    const Term *header = definition->header = parser_term(parser, PRECEDENCE_ATOM);
    if (!header)
        return false;
    for (int i = 0; i < header->count; i++)
        if (!is_bare_name(header->operands[i]))
            return REFUSE(parser, term_start(header->operands[i]),
                          "it varies along whatever axes its argument does",
                          "a parameter is a name alone");
    return parser_accept(parser, ":") || report_form(parser, "':'");
}

static bool parse_local(Parser *parser, Definition *definition) {
    Line line = {.kind = LINE_ASSIGN, .location = parser->lexer.token.location};
    if (parser->lexer.token.kind != TOKEN_NAME)
        return report_form(parser, "a name or 'return'");
    line.target = parser_term(parser, PRECEDENCE_ATOM);
    if (!line.target)
        return false;
    if (!is_bare_name(line.target))
        return REFUSE(parser, line.location,
                      "write 'NAME = VALUE': the name varies along whatever axes the value does",
                      "a function stores nothing, and its names take no subscripts");
    if (!parser_accept(parser, "="))
        return report_form(parser, "'='");
    line.value = parser_term(parser, PRECEDENCE_OR);
    LIST_PUSH(parser->arena, definition->locals, line);
    return line.value;
}

/* Whether the next line that is not empty is indented further than `indent`. */
static bool body_goes_on(Parser *parser, int indent) {
    skip_empty_lines(parser);
    return parser->lexer.token.kind != TOKEN_END && lexer_indent(&parser->lexer) > indent;
}

static bool parse_body(Parser *parser, Definition *definition, int indent) {
    const Term *result = NULL;
    while (!result) {
        if (!body_goes_on(parser, indent))
            return REFUSE(parser, definition->location, form, "'%s' has no 'return'",
                          definition->name);
        bool returns = parser_accept_word(parser, "return");
        result = returns ? parser_term(parser, PRECEDENCE_OR) : NULL;
        if ((returns ? !result : !parse_local(parser, definition)) || !parser_end_line(parser))
            return false;
    }
    if (body_goes_on(parser, indent))
        return REFUSE(parser, parser->lexer.token.location,
                      "'return' is the last line; a choice is written where(condition, a, b)",
                      "this line comes after the 'return' of '%s'", definition->name);
    definition->result = result;
    return true;
}

/* Goes to the next line that starts with 'def'. */
static void recover(Parser *parser, int indent) {
    Parser ahead;
    do {
        lexer_recover(&parser->lexer, indent);
        ahead = *parser;
    } while (parser->lexer.token.kind != TOKEN_END && !parser_accept_word(&ahead, "def"));
}

bool parse_functions(Syntax *syntax, const Node *node, DefinitionList *definitions) {
    if (node->kind != NODE_SCALAR || node->style == STYLE_FOLDED)
        return REFUSE(syntax, node->location,
                      "write 'functions: |', and the definitions indented under it",
                      "'functions' must be lines of text");
    Parser parser = parser_start(syntax, node, true);
    bool all_named = true;
    for (skip_empty_lines(&parser); parser.lexer.token.kind != TOKEN_END;) {
        if (syntax->diagnostics->list.count > LIMIT_ERRORS)
            return false;
        Lexer start = parser.lexer;
        int indent = lexer_indent(&start);
        Definition *definition = ARENA_NEW(syntax->arena, Definition);
        if (!parse_header(&parser, definition) || !parse_body(&parser, definition, indent)) {
            parser.lexer = start;
            recover(&parser, indent);
        }
        if (definition->name)
            LIST_PUSH(syntax->arena, *definitions, definition);
        else
            all_named = false;
    }
    return all_named;
}
