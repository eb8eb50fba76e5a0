/* The functions that are written in the language: the program's, and those of the library. */
#include "compiler/front/checker.h"

#include <string.h>

/* The Makefile knows that this object depends on the file. The symbol is global because link-time
 * optimization may part it from its user. */
__asm__(".pushsection .rodata\n.globl front_library_text\n"
        "front_library_text: .incbin \"compiler/front/library.yaml\"\n.byte 0\n.popsection");
extern const char front_library_text[];

/* Reports a parameter or a local whose name is taken. */
static bool check_names_differ(Checker *checker, const Definition *definition) {
    NameTable seen = {.arena = checker->arena};
    size_t parameters = (size_t)definition->header->count;
    for (size_t i = 0; i < parameters + definition->locals.count; i++) {
        const Term *name = i < parameters ? definition->header->operands[i]
                                          : definition->locals.items[i - parameters].target;
        if (names_find(&seen, name->name))
            return REFUSE(checker, name->location,
                          "choose another name, as a function defines each once",
                          "'%s' is defined twice in '%s'", name->name, definition->name);
        names_set(&seen, name->name, (void *)name);
    }
    return true;
}

void declare_functions(Checker *checker, const Node *section, FunctionTable *table) {
    DefinitionList definitions = {0};
    if (!node_is_absent(section) && !parse_functions(&checker->syntax, section, &definitions))
        checker->lost_names = true;
    table->by_name.arena = checker->arena;
    for (size_t i = 0; i < definitions.count; i++) {
        Definition *definition = definitions.items[i];
        const Definition *other = names_find(&table->by_name, definition->name);
        Type type;
        if (type_from_name(definition->name, &type) && type_name_is_reserved(type)) {
            REFUSE(checker, definition->location, "choose another name", "'%s' is a type",
                   definition->name);
            continue;
        }
        if (other && other->location.file == definition->location.file) {
            ERROR_AT(checker, definition->location, "'%s' is already a function", other->name);
            HINT(checker, "see line %u; choose another name", other->location.line);
            continue;
        }
        if (definition->result && !check_names_differ(checker, definition))
            definition->result = NULL;
        if (!other)
            LIST_PUSH(checker->arena, table->names, definition->name);
        names_set(&table->by_name, definition->name, definition);
    }
}

/* It is parsed on first use, and does not count towards the program's limits. */
static const FunctionTable *library_of(Checker *checker) {
    if (checker->library.names.count)
        return &checker->library;
    SourceFile *file = ARENA_NEW(checker->arena, SourceFile);
    *file = (SourceFile){"<the library>", front_library_text, strlen(front_library_text)};
    Diagnostics none = {.arena = checker->arena};
    Checker reader = {.arena = checker->arena,
                      .diagnostics = &none,
                      .syntax = {.arena = checker->arena, .diagnostics = &none}};
    declare_functions(&reader, node_find(node_read(file, checker->arena, &none), "functions"),
                      &checker->library);
    return &checker->library;
}

bool in_library(const Checker *checker) {
    return checker->call && checker->call->of_library;
}

const Definition *find_own_function(const Checker *checker, const char *name) {
    return in_library(checker) ? NULL : names_find(&checker->functions.by_name, name);
}

const Definition *find_library_function(Checker *checker, const char *name) {
    if (*name == '_' && !in_library(checker))
        return NULL;
    return names_find(&library_of(checker)->by_name, name);
}

void add_function_names(Checker *checker, bool with_axes, NameList *names) {
    const FunctionTable *tables[] = {library_of(checker), &checker->functions};
    for (size_t table = 0; table < COUNT_OF(tables); table++)
        for (size_t i = 0; i < tables[table]->names.count; i++) {
            const char *name = tables[table]->names.items[i];
            const Definition *definition = names_find(&tables[table]->by_name, name);
            if (*name != '_' && definition->result &&
                (definition->header->axis_count > 0) == with_axes)
                LIST_PUSH(checker->arena, *names, name);
        }
}

void print_functions(const Checker *checker, Text *out) {
    Arena *arena = checker->arena;
    SettingList sorted = {0};
    for (size_t i = 0; i < checker->functions.names.count; i++)
        LIST_PUSH(arena, sorted, (Setting){.key = checker->functions.names.items[i]});
    settings_sort(sorted);
    for (size_t i = 0; i < sorted.count; i++) {
        const Definition *definition = names_find(&checker->functions.by_name, sorted.items[i].key);
        text_format(out, "def %s:\n", term_text(definition->header, arena));
        for (size_t line = 0; line < definition->locals.count; line++)
            text_format(out, "  %s\n", line_text(&definition->locals.items[line], arena));
        text_format(out, "  return %s\n", term_text(definition->result, arena));
    }
}
