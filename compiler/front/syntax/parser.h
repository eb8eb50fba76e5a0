/* What the parsers of expressions, statements and functions share. Each function reports its
 * failure. */
#ifndef DFC_COMPILER_FRONT_SYNTAX_PARSER_H
#define DFC_COMPILER_FRONT_SYNTAX_PARSER_H

#include "compiler/front/syntax/lexer.h"
#include "compiler/front/syntax/tree.h"

typedef struct {
    Syntax *syntax;
    Arena *arena;
    Diagnostics *diagnostics;
    Lexer lexer;
    int nesting;
    bool in_view; /* the outermost subscripts may be ranges */
} Parser;

Parser parser_start(Syntax *syntax, const Node *scalar, bool by_lines);

/* Steps over the mark, if it is next. */
bool parser_accept(Parser *parser, const char *mark);
bool parser_expect(Parser *parser, const char *mark);
/* The same for a word that is no keyword, and so may be a name elsewhere. */
bool parser_accept_word(Parser *parser, const char *word);
/* Whether a line or the text ends here. */
bool parser_end_line(Parser *parser);

/* Reports the token in hand where `expected` should be. Returns false. */
bool parser_unexpected(Parser *parser, const char *expected);

/* The text of the token in hand, which it steps over. */
const char *parser_take(Parser *parser);

/* An expression whose operators all hold at least as tightly as `least`. */
const Term *parser_term(Parser *parser, Precedence least);

#endif
