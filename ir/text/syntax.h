/* The text of an IR, described once for both directions. A description such as
 *
 *     ring->stages = syntax_int(syntax, "stages", ring->stages);
 *
 * prints "stages=4" and returns its argument, or parses that and returns what it read. So whatever
 * is printed can be parsed. Attributes come in a fixed order, and are left out where they have
 * their usual value, which for most is zero. A comment runs from ";" to the end of its line. */
#ifndef DFC_IR_TEXT_SYNTAX_H
#define DFC_IR_TEXT_SYNTAX_H

#include "ir/index/build.h"
#include "ir/layout/shared.h"

#include <setjmp.h>

typedef struct {
    int64_t number;
    Layout layout;
} NamedLayout;

/* What a text calls the parts of one program. */
typedef struct {
    Program *program;
    LIST(const char *) labels;  /* of its symbols, then its tensors, then its indices */
    LIST(NamedLayout) layouts;  /* "#0=[...]" defines one, and "#0" uses it again */
    LIST(const Value *) shared; /* the same for deep expressions, with "$" */
} Names;

typedef struct {
    Arena *arena;
    Text *out; /* NULL while parsing */
    int depth; /* of braces, and while parsing of brackets too */

    const SourceFile *source;
    const char *at;
    const char *line_start; /* of the latest location */
    uint32_t line;
    Diagnostics *diagnostics;
    jmp_buf on_error;

    Names *names; /* of the program in hand */
    LIST(Names *) programs;
} Syntax;

typedef void Description(Syntax *syntax, void *object);
void syntax_print(Description *describe, const void *object, Text *out);
/* False after an error. */
bool syntax_parse(Description *describe, void *object, const SourceFile *source,
                  Diagnostics *diagnostics);

static inline bool syntax_parses(const Syntax *syntax) {
    return !syntax->out;
}

/* While parsing: where the next token is. */
Location syntax_location(Syntax *syntax);
/* Ends the parse with "expected ...". */
_Noreturn void syntax_expected(Syntax *syntax, const char *what);
/* The same at an earlier token. */
_Noreturn void syntax_expected_at(Syntax *syntax, Location location, const char *what);
/* Goes one level deeper, which a parse may do only so often. */
void syntax_descend(Syntax *syntax);

/* Tokens. Each returns whether the token is there: `present` when printing. Punctuation is printed
 * with the spaces that it is given. */
bool syntax_word(Syntax *syntax, const char *word, bool present);
bool syntax_punctuation(Syntax *syntax, const char *text, bool present);
/* "name=", which a value must follow. */
bool syntax_key(Syntax *syntax, const char *name, bool present);
/* A word or punctuation that must be there. */
void syntax_require(Syntax *syntax, const char *text);
/* While parsing: the next character. */
char syntax_peek(Syntax *syntax);
void syntax_end_line(Syntax *syntax);
void syntax_comment(Syntax *syntax, const char *text);
/* "{" with the end of its line, and "}" without. */
void syntax_open(Syntax *syntax);
void syntax_close(Syntax *syntax);

/* Values by themselves. `names` ends with NULL. */
const char *syntax_name(Syntax *syntax, const char *name);
const char *syntax_string(Syntax *syntax, const char *string);
int64_t syntax_number(Syntax *syntax, int64_t number);
int syntax_bounded(Syntax *syntax, int number, int least, int most);
int syntax_choice(Syntax *syntax, const char *const *names, int choice);
Type syntax_type(Syntax *syntax, Type type);
Op syntax_op(Syntax *syntax, Op op);

/* Attributes. */
int syntax_int(Syntax *syntax, const char *name, int number);
int syntax_int_or(Syntax *syntax, const char *name, int number, int usual);
int syntax_enum(Syntax *syntax, const char *name, const char *const *names, int choice);
/* A word that an object follows. Returns that object, new if it is parsed; or NULL. */
void *syntax_optional(Syntax *syntax, const char *word, const void *object, size_t size);
#define SYNTAX_OPTIONAL(syntax, word, pointer)                                                     \
    syntax_optional((syntax), (word), (pointer), sizeof *(pointer))
#define SYNTAX_FLAG(syntax, object, member)                                                        \
    ((object)->member = syntax_word((syntax), #member, (object)->member))
#define SYNTAX_INT(syntax, object, member)                                                         \
    ((object)->member = syntax_int((syntax), #member, (int)(object)->member))
#define SYNTAX_INT_OR(syntax, object, member, usual)                                               \
    ((object)->member = syntax_int_or((syntax), #member, (int)(object)->member, (usual)))

/* Item `i` of a list, which a parse adds first. */
#define SYNTAX_ITEM(syntax, list, i)                                                               \
    ((list).items = (i) < (list).count ? (list).items                                              \
                                       : arena_grow((syntax)->arena, (list).items, (list).count++, \
                                                    &(list).capacity, sizeof *(list).items),       \
     &(list).items[i])

/* For a loop over "[a, b, c]": whether there is an item `i`, of the `count` to be printed. A parse
 * takes no more than `most`. */
bool syntax_list(Syntax *syntax, int i, int count, int most);

/* program.c: what refers to the program in hand. */

void syntax_use(Syntax *syntax, Program *program);
/* Its symbols, tensors, assumptions and indices, a line each. Returns the program, now in hand. */
Program *syntax_declarations(Syntax *syntax, Program *program);
/* Declares the last of its tensors, without the role. It must have named no index yet. */
void syntax_new_tensor(Syntax *syntax, Tensor *tensor);
int syntax_symbol(Syntax *syntax, int symbol);
int syntax_tensor(Syntax *syntax, int tensor);
int syntax_index(Syntax *syntax, int index);
/* While parsing: the operation by which the next word is a value, or OP_COUNT. */
Op syntax_next_named(Syntax *syntax);
IndexSet syntax_index_list(Syntax *syntax, IndexSet indices);
IndexSet syntax_indices(Syntax *syntax, const char *name, IndexSet indices);
IndexSet syntax_indices_or(Syntax *syntax, const char *name, IndexSet indices, IndexSet usual);
#define SYNTAX_INDICES(syntax, object, member)                                                     \
    ((object)->member = syntax_indices((syntax), #member, (object)->member))
/* "name=[m:64, n:128]", for the indices whose number is not `usual`. */
void syntax_by_index(Syntax *syntax, const char *name, int *numbers, int usual);
/* The same for the sizes of a tile, which are usually 1. */
void syntax_sizes(Syntax *syntax, const char *name, int *sizes);
Digit syntax_digit(Syntax *syntax, const char *name, Digit digit);
/* A layout in which no thread bit goes anywhere is "#-". */
bool syntax_bare_layout(Syntax *syntax, Layout *layout, bool present);
void syntax_layout(Syntax *syntax, const char *name, Layout *layout);
void syntax_shared_layout(Syntax *syntax, SharedLayout *layout);

/* expression.c: values that hold no reduction, scan, reindexing or state. */

const Value *syntax_expression(Syntax *syntax, const Value *value);
/* "name=(...)" unless it is NULL. */
const Value *syntax_value(Syntax *syntax, const char *name, const Value *value);
/* The same unless it is `usual`. */
const Value *syntax_value_or(Syntax *syntax, const char *name, const Value *value,
                             const Value *usual);
/* "[a, b]", of exactly `count`. */
void syntax_expressions(Syntax *syntax, const Value **values, int count);

#endif
