/* Expressions and statements as they were written, before any name is looked up. */
#ifndef DFC_COMPILER_FRONT_SYNTAX_TREE_H
#define DFC_COMPILER_FRONT_SYNTAX_TREE_H

#include "compiler/front/syntax/node.h"
#include "ir/index/build.h"

typedef enum {
    TERM_INTEGER,
    TERM_REAL,
    TERM_NAME,      /* x, left.x */
    TERM_SUBSCRIPT, /* x[operands], left.x[operands] */
    TERM_CALL,      /* f(operands) */
    TERM_REDUCTION, /* f(a, b: x, y): the operands are the axes' names, then the values */
    TERM_OPERATOR,  /* with one operand or two */
    TERM_RANGE,     /* low .. high */
} TermKind;

typedef struct Term Term;

struct Term {
    TermKind kind;
    Op op;             /* '~' is OP_BIT_XOR with one operand */
    Location location; /* of its name, number or operator */
    const char *name;  /* or how an operator is spelt */
    union {
        int64_t integer;
        double real;
        StateVersion version; /* of a name or a subscript */
        bool mirrored;        /* '>' and '>=' are `op` with the operands swapped */
    };
    const Term *const *operands;
    int count;
    int axis_count;  /* of a TERM_REDUCTION; otherwise 0 */
    int depth, size; /* of the tree */
};

typedef enum {
    LINE_BROKEN, /* it has a syntax error, already reported; `target` may be known */
    LINE_ASSIGN,
    LINE_ADD,
    LINE_TRACE_BEGIN, /* 'with trace' gives one of these before its block, and one after */
    LINE_TRACE_END,
} LineKind;

typedef struct {
    LineKind kind;
    Location location;
    const Term *target;
    const Term *value; /* or a trace's payload, or NULL */
    const Term *guard;
    const char *range, *lane; /* of a trace */
} Line;

typedef LIST(Line) LineList;

/* A function that is written in the language. */
typedef struct {
    const char *name;
    Location location;
    const Term *header; /* a call whose operands are the parameters' names */
    LineList locals;
    const Term *result; /* NULL after an error, already reported */
} Definition;

typedef LIST(Definition *) DefinitionList;

/* What all the parsing of one program shares. */
typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    size_t terms, lines; /* so far */
} Syntax;

/* These return NULL after an error. `what` names the node in one. */
const Term *parse_expression(Syntax *syntax, const Node *node, const char *what);
/* An expression or a TERM_RANGE. */
const Term *parse_range(Syntax *syntax, const Node *node, const char *what);
/* A name alone, or with subscripts that may be ranges. */
const Term *parse_view(Syntax *syntax, const Node *node, const char *what);

/* False if the node holds no text to parse. Lines with errors come back as LINE_BROKEN. */
bool parse_lines(Syntax *syntax, const Node *node, LineList *lines);

/* False if an error left a definition without its name. */
bool parse_functions(Syntax *syntax, const Node *node, DefinitionList *definitions);

/* Where the term's leftmost part is. */
Location term_start(const Term *term);

/* One spelling, whatever the spacing, the brackets and the way of writing numbers and types. */
const char *term_text(const Term *term, Arena *arena);
const char *line_text(const Line *line, Arena *arena);

#endif
