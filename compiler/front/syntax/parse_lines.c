/* Parses the statements of a stage, and carries on after a bad one. */
#include "compiler/front/limit.h"
#include "compiler/front/syntax/parser.h"

#include <limits.h>
#include <string.h>

/* A 'with trace' whose indented lines are being read. */
typedef struct {
    Line header;
    int indent;
    size_t first_line;
} Block;

typedef LIST(Block) BlockList;

bool parser_accept_word(Parser *parser, const char *word) {
    const Token *token = &parser->lexer.token;
    if (token->kind != TOKEN_NAME || strlen(word) != (size_t)token->length ||
        strncmp(token->text, word, (size_t)token->length))
        return false;
    lexer_advance(&parser->lexer);
    return true;
}

static const char trace_form[] = "a trace looks like trace(\"name\", lane=\"compute\", payload=i)";

static bool report_trace_form(Parser *parser, const char *expected) {
    parser_unexpected(parser, expected);
    return parser->lexer.token.kind != TOKEN_INVALID && HINT(parser, "%s", trace_form);
}

static bool parse_string(Parser *parser, const char **text) {
    const Token *token = &parser->lexer.token;
    if (token->kind != TOKEN_STRING)
        return report_trace_form(parser, "a name in quotes");
    if (token->length == 2 || token->length > LIMIT_NAME_LENGTH + 2)
        return REFUSE(parser, token->location, trace_form, "a trace's name has 1 to %d characters",
                      LIMIT_NAME_LENGTH);
    *text = arena_format(parser->arena, "%.*s", token->length - 2, token->text + 1);
    lexer_advance(&parser->lexer);
    return true;
}

static bool parse_trace_option(Parser *parser, Line *line) {
    Location location = parser->lexer.token.location;
    bool is_lane = parser_accept_word(parser, "lane");
    if (!is_lane && !parser_accept_word(parser, "payload"))
        return report_trace_form(parser, "lane=\"NAME\" or payload=VALUE");
    if (is_lane ? line->lane != NULL : line->value != NULL)
        return REFUSE(parser, location, trace_form, "this argument is given twice");
    if (!parser_expect(parser, "="))
        return false;
    if (is_lane)
        return parse_string(parser, &line->lane);
    line->value = parser_term(parser, PRECEDENCE_OR);
    return line->value;
}

static bool parse_trace(Parser *parser, Line *line, LineKind kind) {
    line->kind = kind;
    if (!parser_expect(parser, "(") || !parse_string(parser, &line->range))
        return false;
    while (kind == LINE_TRACE_BEGIN && parser_accept(parser, ",") && !lexer_at(&parser->lexer, ")"))
        if (!parse_trace_option(parser, line))
            return false;
    return parser_expect(parser, ")");
}

static bool parse_assignment(Parser *parser, Line *line) {
    if (parser->lexer.token.kind != TOKEN_NAME) {
        bool continues = parser->lexer.token.kind == TOKEN_MARK && !lexer_at(&parser->lexer, "if");
        parser_unexpected(parser, "a statement");
        return continues &&
               HINT(parser, "a statement goes on to the next line only inside brackets");
    }
    line->target = parser_term(parser, PRECEDENCE_ATOM);
    if (!line->target)
        return false;
    line->kind = parser_accept(parser, "+=") ? LINE_ADD : LINE_ASSIGN;
    if (line->target->kind == TERM_CALL || line->target->kind == TERM_REDUCTION) {
        ERROR_AT(parser, line->location, "a call is not a statement, and cannot be assigned to");
        return HINT(parser, "subscripts go in square brackets: %s[i] = ...", line->target->name);
    }
    if (line->kind == LINE_ASSIGN && !parser_accept(parser, "=")) {
        parser_unexpected(parser, "'=' or '+='");
        return parser->lexer.token.kind != TOKEN_INVALID &&
               HINT(parser,
                    "a statement is 'NAME[...] = VALUE'; an axis takes the place of a loop");
    }
    line->value = parser_term(parser, PRECEDENCE_OR);
    if (line->value && parser_accept(parser, "if")) {
        line->guard = parser_term(parser, PRECEDENCE_OR);
        return line->guard;
    }
    return line->value;
}

static bool parse_statement(Parser *parser, Line *line) {
    if (parser_accept(parser, "with"))
        return (parser_accept_word(parser, "trace") || report_trace_form(parser, "'trace'")) &&
               parse_trace(parser, line, LINE_TRACE_BEGIN) && parser_expect(parser, ":");
    if (parser_accept_word(parser, "trace_begin"))
        return parse_trace(parser, line, LINE_TRACE_BEGIN);
    if (parser_accept_word(parser, "trace_end"))
        return parse_trace(parser, line, LINE_TRACE_END);
    return parse_assignment(parser, line);
}

bool parser_end_line(Parser *parser) {
    const Token *token = &parser->lexer.token;
    if (token->kind == TOKEN_NEWLINE || token->kind == TOKEN_END)
        return true;
    parser_unexpected(parser, "the end of the statement");
    if (token->kind == TOKEN_NAME && parser->lexer.cursor.node->style != STYLE_LITERAL)
        HINT(parser, "YAML joins these lines: put a '|' after the key's colon");
    return false;
}

/* Ends the blocks that a line of this indentation is not in. */
static void close_blocks(Parser *parser, BlockList *blocks, int indent, LineList *lines) {
    while (blocks->count && blocks->items[blocks->count - 1].indent >= indent) {
        const Block *block = &blocks->items[--blocks->count];
        if (block->first_line == lines->count) {
            ERROR_AT(parser, block->header.location, "'with trace' has no lines under it");
            HINT(parser, "indent the statements that it should mark");
        }
        LIST_PUSH(parser->arena, *lines,
                  (Line){LINE_TRACE_END, block->header.location, .range = block->header.range});
    }
}

static void parse_line(Parser *parser, BlockList *blocks, LineList *lines) {
    Lexer start = parser->lexer;
    int indent = lexer_indent(&start);
    bool opens_block = lexer_at(&start, "with");
    Line line = {.location = start.token.location};
    close_blocks(parser, blocks, indent, lines);
    if (!parse_statement(parser, &line) || !parser_end_line(parser)) {
        line.kind = LINE_BROKEN;
        parser->lexer = start;
        lexer_recover(&parser->lexer, opens_block ? INT_MAX : indent);
    }
    LIST_PUSH(parser->arena, *lines, line);
    if (opens_block && line.kind != LINE_BROKEN)
        LIST_PUSH(parser->arena, *blocks, (Block){line, indent, lines->count});
}

bool parse_lines(Syntax *syntax, const Node *node, LineList *lines) {
    if (!node_expect(node, NODE_SCALAR, "a stage's body", syntax->diagnostics))
        return HINT(syntax, "write '|' after the key, and the statements under it, one a line");
    if (node->style == STYLE_FOLDED) {
        ERROR_AT(syntax, node->location, "'>' joins the lines of this body into one");
        return HINT(syntax, "write '|' in its place");
    }
    Parser parser = parser_start(syntax, node, true);
    BlockList blocks = {0};
    while (parser.lexer.token.kind != TOKEN_END) {
        if (parser.lexer.token.kind == TOKEN_NEWLINE)
            lexer_advance(&parser.lexer);
        else if (syntax->diagnostics->list.count > LIMIT_ERRORS)
            return false;
        else if (++syntax->lines > LIMIT_STATEMENTS)
            return REFUSE(syntax, parser.lexer.token.location,
                          "let an axis take the place of repeated text",
                          "the program has more than %d statements", LIMIT_STATEMENTS);
        else
            parse_line(&parser, &blocks, lines);
    }
    close_blocks(&parser, &blocks, 0, lines);
    if (lines->count)
        return true;
    ERROR_AT(syntax, node->location, "the body has no statements");
    return HINT(syntax, "indent them further than the key above them");
}
