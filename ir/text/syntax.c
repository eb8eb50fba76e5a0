/* Tokens, lines and attributes. */
#include "ir/text/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { INDENT = 2, DEEPEST = 2000 };

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || (letter && strchr("_.'", letter));
}

char syntax_peek(Syntax *syntax) {
    syntax->at += strspn(syntax->at, " \t\r");
    if (*syntax->at == ';')
        syntax->at += strcspn(syntax->at, "\n");
    return *syntax->at;
}

static void skip_blank_lines(Syntax *syntax) {
    while (syntax_peek(syntax) == '\n')
        syntax->at++;
}

void syntax_print(Description *describe, const void *object, Text *out) {
    describe(&(Syntax){.arena = out->arena, .out = out}, (void *)object);
}

bool syntax_parse(Description *describe, void *object, const SourceFile *source,
                  Diagnostics *diagnostics) {
    Syntax *syntax = ARENA_NEW(diagnostics->arena, Syntax);
    *syntax = (Syntax){diagnostics->arena,         .source = source, .at = source->text,
                       .line_start = source->text, .line = 1,        .diagnostics = diagnostics};
    if (setjmp(syntax->on_error))
        return false;
    skip_blank_lines(syntax);
    describe(syntax, object);
    if (syntax_peek(syntax) || syntax->at != source->text + source->length)
        syntax_expected(syntax, "the end of the text");
    return true;
}

Location syntax_location(Syntax *syntax) {
    syntax_peek(syntax);
    for (const char *at = syntax->line_start; at < syntax->at; at++) {
        if (*at == '\n') {
            syntax->line++;
            syntax->line_start = at + 1;
        }
    }
    return (Location){syntax->source, syntax->line,
                      (uint32_t)(syntax->at - syntax->line_start) + 1};
}

void syntax_expected_at(Syntax *syntax, Location location, const char *what) {
    diagnose(syntax->diagnostics, SEVERITY_ERROR, location, "expected %s", what);
    longjmp(syntax->on_error, 1);
}

void syntax_expected(Syntax *syntax, const char *what) {
    syntax_expected_at(syntax, syntax_location(syntax), what);
}

void syntax_descend(Syntax *syntax) {
    if (++syntax->depth > DEEPEST && syntax_parses(syntax))
        syntax_expected(syntax, "less deeply nested text");
}

/* Indents a new line. A word is set off from what it follows, unless that leads into it. */
static void put(Syntax *syntax, const char *text, bool is_word) {
    Text *out = syntax->out;
    char last = out->length ? out->bytes[out->length - 1] : '\n';
    if (last == '\n')
        text_format(out, "%*s", INDENT * syntax->depth, "");
    else if (is_word && !strchr(" ([=:%#$", last))
        text_format(out, " ");
    text_format(out, "%s", strchr(" \n([=", last) ? text + strspn(text, " ") : text);
}

static size_t word_length(Syntax *syntax) {
    size_t length = 0;
    syntax_peek(syntax);
    while (is_in_word(syntax->at[length]))
        length++;
    return length;
}

static bool take_word(Syntax *syntax, const char *word, bool is_key) {
    size_t length = word_length(syntax);
    if (length != strlen(word) || strncmp(syntax->at, word, length) ||
        (syntax->at[length] == '=') != is_key)
        return false;
    syntax->at += length + is_key;
    return true;
}

bool syntax_word(Syntax *syntax, const char *word, bool present) {
    if (syntax_parses(syntax))
        return take_word(syntax, word, false);
    if (present)
        put(syntax, word, true);
    return present;
}

bool syntax_key(Syntax *syntax, const char *name, bool present) {
    if (syntax_parses(syntax))
        return take_word(syntax, name, true);
    return syntax_word(syntax, name, present) && syntax_punctuation(syntax, "=", true);
}

bool syntax_punctuation(Syntax *syntax, const char *text, bool present) {
    if (!syntax_parses(syntax)) {
        if (present)
            put(syntax, text, false);
        return present;
    }
    text += strspn(text, " ");
    size_t length = strcspn(text, " ");
    syntax_peek(syntax);
    if (strncmp(syntax->at, text, length))
        return false;
    syntax->at += length;
    return true;
}

void syntax_require(Syntax *syntax, const char *text) {
    if (!(isalpha((unsigned char)*text) ? syntax_word : syntax_punctuation)(syntax, text, true))
        syntax_expected(syntax, arena_format(syntax->arena, "'%s'", text + strspn(text, " ")));
}

void syntax_end_line(Syntax *syntax) {
    if (!syntax_parses(syntax))
        text_format(syntax->out, "\n");
    else if (syntax_peek(syntax) && *syntax->at != '\n')
        syntax_expected(syntax, "the end of the line");
    else
        skip_blank_lines(syntax);
}

void syntax_comment(Syntax *syntax, const char *text) {
    if (!syntax_parses(syntax))
        text_format(syntax->out, "  ; %.*s", (int)strcspn(text, "\n"), text);
}

void syntax_open(Syntax *syntax) {
    syntax_require(syntax, " {");
    syntax_end_line(syntax);
    syntax_descend(syntax);
}

void syntax_close(Syntax *syntax) {
    syntax->depth--;
    syntax_require(syntax, "}");
}

const char *syntax_name(Syntax *syntax, const char *name) {
    if (!syntax_parses(syntax)) {
        put(syntax, name, true);
        return name;
    }
    size_t length = word_length(syntax);
    if (!length)
        syntax_expected(syntax, "a name");
    syntax->at += length;
    return arena_format(syntax->arena, "%.*s", (int)length, syntax->at - length);
}

const char *syntax_string(Syntax *syntax, const char *string) {
    Text text = {.arena = syntax->arena};
    if (!syntax_parses(syntax)) {
        for (const char *at = string; *at; at++)
            text_format(&text, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        put(syntax, arena_format(syntax->arena, "\"%s\"", text_string(&text)), true);
        return string;
    }
    syntax_require(syntax, "\"");
    for (; *syntax->at && *syntax->at != '"'; syntax->at++) {
        syntax->at += *syntax->at == '\\' && syntax->at[1];
        text_append(&text, syntax->at, 1);
    }
    syntax_require(syntax, "\"");
    return text_string(&text);
}

int64_t syntax_number(Syntax *syntax, int64_t number) {
    if (!syntax_parses(syntax)) {
        put(syntax, arena_format(syntax->arena, "%" PRId64, number), true);
        return number;
    }
    char *end;
    bool is_number = isdigit((unsigned char)syntax_peek(syntax)) || *syntax->at == '-';
    errno = 0;
    number = strtoll(syntax->at, &end, 10);
    if (!is_number || end == syntax->at || errno)
        syntax_expected(syntax, errno == ERANGE ? "a number of 64 bits" : "a number");
    syntax->at = end;
    return number;
}

int syntax_bounded(Syntax *syntax, int number, int least, int most) {
    const char *start = syntax->at;
    int64_t wide = syntax_number(syntax, number);
    if (syntax_parses(syntax) && (wide < least || wide > most)) {
        syntax->at = start;
        syntax_expected(syntax, arena_format(syntax->arena, "a number from %d to %d", least, most));
    }
    return (int)wide;
}

int syntax_choice(Syntax *syntax, const char *const *names, int choice) {
    Text all = {.arena = syntax->arena};
    for (int i = 0; names[i]; i++)
        if (syntax_word(syntax, names[i], i == choice))
            return i;
    for (int i = 0; names[i]; i++)
        text_format(&all, "%s%s", i ? ", " : "one of ", names[i]);
    syntax_expected(syntax, text_string(&all));
}

Type syntax_type(Syntax *syntax, Type type) {
    for (Type each = 0; each < TYPE_COUNT; each++)
        if (syntax_word(syntax, type_name(each), each == type))
            return each;
    syntax_expected(syntax, "a type");
}

Op syntax_op(Syntax *syntax, Op op) {
    for (Op each = 0; each < OP_COUNT; each++)
        if (syntax_word(syntax, op_name(each), each == op))
            return each;
    syntax_expected(syntax, "an operation");
}

int syntax_int_or(Syntax *syntax, const char *name, int number, int usual) {
    return syntax_key(syntax, name, number != usual)
               ? syntax_bounded(syntax, number, INT32_MIN, INT32_MAX)
               : usual;
}

int syntax_int(Syntax *syntax, const char *name, int number) {
    return syntax_int_or(syntax, name, number, 0);
}

int syntax_enum(Syntax *syntax, const char *name, const char *const *names, int choice) {
    return syntax_key(syntax, name, choice) ? syntax_choice(syntax, names, choice) : 0;
}

void *syntax_optional(Syntax *syntax, const char *word, const void *object, size_t size) {
    return !syntax_word(syntax, word, object) ? NULL
           : syntax_parses(syntax)            ? arena_allocate(syntax->arena, 1, size)
                                              : (void *)object;
}

bool syntax_list(Syntax *syntax, int i, int count, int most) {
    if (i == 0)
        syntax_require(syntax, "[");
    if (syntax_punctuation(syntax, "]", i == count))
        return false;
    if (i == most)
        syntax_expected(syntax, "']'");
    if (i > 0)
        syntax_require(syntax, ", ");
    return true;
}
