/* The lexer. It knows the marks of other languages too, so as to say what dfc has instead. */
#include "compiler/front/syntax/lexer.h"

#include "compiler/front/limit.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const char *const keywords[] = {"and", "or", "not", "if", "else", "with"};

static const char curly_quote[] = "unexpected curly quote";
static const char straighten[] = "write a straight one, as in \"name\"";
static const char spell_out[] = "only '+=' exists: write the whole expression after '='";

/* Longer marks come before those that they start with. */
static const struct {
    const char *text, *problem, *hint;
} marks[] = {
    {.text = "**"},
    {"&&", "there is no '&&' operator", "write 'and'"},
    {"||", "there is no '||' operator", "write 'or'"},
    {"-=", "there is no '-=' statement", spell_out},
    {"*=", "there is no '*=' statement", spell_out},
    {"/=", "there is no '/=' statement", spell_out},
    {.text = "//"},
    {.text = "<<"},
    {.text = ">>"},
    {.text = "<="},
    {.text = ">="},
    {.text = "=="},
    {.text = "!="},
    {.text = "+="},
    {.text = ".."},
    {"!", "there is no '!' operator", "write 'not'"},
    {"@", "there is no '@' operator", "write a matrix product as sum(k: a[i, k] * b[k, j])"},
    {"?", "there is no '?' operator", "write where(condition, a, b)"},
    {";", "unexpected ';'", "write one statement a line, with nothing after it"},
    {"\\", "unexpected '\\'", "a statement continues on the next line while a bracket is open"},
    {"\u201c", curly_quote, straighten},
    {"\u201d", curly_quote, straighten},
    {"\u2018", curly_quote, straighten},
    {"\u2019", curly_quote, straighten},
    {"\u2212", "unexpected typographic minus sign", "write '-'"},
    {"\u2013", "unexpected dash in place of a minus sign", "write '-'"},
    {"\u00d7", "unexpected multiplication sign", "write '*'"},
};

static bool spells(const char *text, size_t length, const char *word) {
    return strlen(word) == length && !memcmp(text, word, length);
}

static bool is_keyword(const char *text, size_t length) {
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (spells(text, length, keywords[i]))
            return true;
    return false;
}

static bool starts_with_one_of(const char *text, const char *set) {
    return *text && strchr(set, *text);
}

bool is_identifier(const char *text) {
    size_t length = strspn(text, LETTERS DIGITS);
    return starts_with_one_of(text, LETTERS) && !text[length] && length <= LIMIT_NAME_LENGTH &&
           !is_keyword(text, length);
}

static void reject(Token *token, const char *problem, const char *hint) {
    token->kind = TOKEN_INVALID;
    token->problem = problem;
    token->hint = hint;
}

static void scan_word(Token *token) {
    token->length = (int)strspn(token->text, LETTERS DIGITS);
    token->kind = is_keyword(token->text, (size_t)token->length) ? TOKEN_MARK : TOKEN_NAME;
    if (token->length > LIMIT_NAME_LENGTH)
        reject(token, "the name is too long", "choose a shorter one");
}

/* 16, 8 or 2 after a prefix such as 0x; otherwise 10. */
static int base_of(const char *text) {
    int letter = text[0] == '0' ? text[1] | 0x20 : 0;
    return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
}

/* All that could belong to a number, so that "2x" is one bad token and "0..N" three good ones. */
static int number_length(const char *text) {
    const char *at = text;
    while (starts_with_one_of(at, LETTERS DIGITS) || (*at == '.' && at[1] != '.') ||
           (starts_with_one_of(at, "+-") && (at[-1] | 0x20) == 'e' && base_of(text) == 10))
        at++;
    return (int)(at - text);
}

static void scan_number(Token *token, bool negated) {
    char digits[LIMIT_NAME_LENGTH + 1] = {0};
    int base = base_of(token->text);
    token->length = number_length(token->text);
    if (token->length > LIMIT_NAME_LENGTH) {
        reject(token, "the number is too long", "a float has no use for more than 17 digits");
        return;
    }
    for (int i = base == 10 ? 0 : 2, count = 0; i < token->length; i++)
        if (token->text[i] != '_')
            digits[count++] = token->text[i];

    char *end;
    errno = 0;
    if (base == 10 && strpbrk(digits, ".eE")) {
        token->kind = TOKEN_REAL;
        token->real = strtod(digits, &end);
        if (isinf(token->real))
            reject(token, "the number is too large", "infinity is written 'inf'");
    } else {
        uint64_t bits = strtoull(digits, &end, base);
        token->kind = TOKEN_INTEGER;
        token->integer = (int64_t)bits;
        if (errno || (base == 10 && bits > (uint64_t)INT64_MAX + negated))
            reject(token, "the integer does not fit in 64 bits", "for a float, add '.0'");
    }
    if (*end || end == digits || token->text[token->length - 1] == '_')
        reject(token, "malformed number",
               "numbers look like 12, 1_000, 0xff, 0.5 and 1e-6; a product needs its '*'");
}

static void scan_string(Token *token) {
    const char *at = token->text + 1;
    while ((unsigned char)*at >= ' ' && *at != '\\' && *at != '"' && *at != token->text[0])
        at++;
    token->kind = TOKEN_STRING;
    token->length = (int)(at - token->text) + (*at != '\0');
    if (*at != token->text[0])
        reject(token, "the string is not closed",
               "it ends on its line, and holds no backslash or double quote");
}

static void scan_mark(Lexer *lexer) {
    Token *token = &lexer->token;
    token->kind = TOKEN_MARK;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (*token->text == *marks[i].text &&
            !strncmp(token->text, marks[i].text, strlen(marks[i].text))) {
            token->length = (int)strlen(marks[i].text);
            if (marks[i].problem)
                reject(token, marks[i].problem, marks[i].hint);
            return;
        }
    token->length = 1;
    if (starts_with_one_of(token->text, "(["))
        lexer->open_brackets++;
    else if (starts_with_one_of(token->text, ")]"))
        lexer->open_brackets--;
    else if (!starts_with_one_of(token->text, "+-*/%&|^~<>=,:."))
        reject(token, "unexpected character", "a name has ASCII letters, digits and '_' only");
}

static const char *skip_blanks(const Lexer *lexer, const char *at) {
    const char *blanks = lexer->by_lines && lexer->open_brackets <= 0 ? " \t\r" : " \t\r\n";
    for (at += strspn(at, blanks); *at == '#'; at += strspn(at, blanks))
        at += strcspn(at, "\n");
    return at;
}

void lexer_advance(Lexer *lexer) {
    bool negated = lexer_at(lexer, "-");
    Token *token = &lexer->token;
    Location after = token->location;
    const char *at = skip_blanks(lexer, token->text + token->length);
    if (!*at || *at == '\n') {
        after.column += token->kind != TOKEN_NEWLINE && lexer->cursor.file.at ? token->length : 0;
        *token = (Token){*at ? TOKEN_NEWLINE : TOKEN_END, at, *at != '\0', .location = after};
        return;
    }
    *token = (Token){.text = at, .location = scalar_locate(&lexer->cursor, at)};
    if (starts_with_one_of(at, LETTERS))
        scan_word(token);
    else if (starts_with_one_of(at + (*at == '.'), DIGITS))
        scan_number(token, negated);
    else if (starts_with_one_of(at, "\"'"))
        scan_string(token);
    else
        scan_mark(lexer);
}

Lexer lexer_start(const Node *scalar, bool by_lines) {
    Lexer lexer = {.cursor = scalar_cursor(scalar),
                   .by_lines = by_lines,
                   .token = {.text = scalar->text, .location = scalar->location}};
    lexer_advance(&lexer);
    return lexer;
}

void lexer_recover(Lexer *lexer, int indent) {
    const char *at = lexer->token.text + strcspn(lexer->token.text, "\n");
    while (*at) {
        size_t blanks = strspn(++at, " \t");
        if (blanks <= (size_t)indent && starts_with_one_of(at + blanks, LETTERS))
            break;
        at += strcspn(at, "\n");
    }
    lexer->open_brackets = 0;
    lexer->token.text = at;
    lexer->token.length = 0;
    lexer_advance(lexer);
}

bool lexer_at(const Lexer *lexer, const char *mark) {
    const Token *token = &lexer->token;
    return token->kind == TOKEN_MARK && spells(token->text, (size_t)token->length, mark);
}

int lexer_indent(const Lexer *lexer) {
    const char *line = lexer->token.text;
    while (line > lexer->cursor.node->text && line[-1] != '\n')
        line--;
    return (int)(lexer->token.text - line);
}
