/* dfc diff: two artifacts, or two folders of them, compared in words. */
#include "compiler/diff/diff.h"
#include "cmd/common/command.h"
#include "compiler/driver/artifact.h"
#include "compiler/support/json.h"

#include <stdio.h>
#include <string.h>

enum { REPORT_VERSION = 1, LINE_COLUMNS = 100 };

static const char *string_in(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* By file name. Other JSON, such as a workload, is passed over. */
static json_t *read_folder(const char *folder, Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    json_t *artifacts = json_object();
    PathList names = {0};
    int error = folder_list(arena, folder, &names);
    if (error)
        diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot read '%s': %s", folder,
                 strerror(error));
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i], *dot = strrchr(name, '.');
        if (!dot || strcmp(dot, ".json") != 0)
            continue;
        json_t *artifact =
            artifact_read(arena_format(arena, "%s/%s", folder, name), true, diagnostics);
        if (artifact)
            json_object_set_new_nocheck(
                artifacts, arena_format(arena, "%.*s", (int)(dot - name), name), artifact);
    }
    return artifacts;
}

static void compare(json_t *entries, Invocation *invocation, const DiffOptions *options) {
    Diagnostics *diagnostics = invocation->diagnostics;
    const char *const *paths = invocation->operands.items;
    bool folders = folder_exists(paths[0]) || folder_exists(paths[1]);
    json_t *sides[2];
    for (size_t i = 0; i < COUNT_OF(sides); i++)
        sides[i] = folders ? read_folder(paths[i], diagnostics)
                           : artifact_read(paths[i], false, diagnostics);
    bool readable = !diagnostics_failed(diagnostics);
    if (readable && folders)
        diff_sets(entries, "", sides[0], sides[1], options, invocation->arena);
    else if (readable)
        diff_artifacts(entries, string_in(sides[1], "name"), sides[0], sides[1], options,
                       invocation->arena);
    if (readable && !json_array_size(entries))
        diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "neither '%s' nor '%s' holds an artifact",
                 paths[0], paths[1]);
    json_decref(sides[0]);
    json_decref(sides[1]);
}

static bool has_word(WordList words, const char *word) {
    for (size_t i = 0; i < words.count; i++)
        if (strcmp(words.items[i], word) == 0)
            return true;
    return false;
}

/* The changes and then, unless they are among those, their causes. None if it is the same. */
static WordList remarks_on(const json_t *entry, Arena *arena) {
    const json_t *changes = json_object_get(entry, "changes");
    const json_t *causes = json_object_get(entry, "causes");
    const char *status = string_in(entry, "status");
    WordList remarks = {0};
    if (strcmp(status, "same") != 0 && !json_array_size(changes))
        LIST_PUSH(arena, remarks, status);
    for (size_t i = 0; i < json_array_size(changes); i++)
        LIST_PUSH(arena, remarks, string_in(json_array_get(changes, i), "text"));
    for (size_t i = 0; remarks.count && i < json_array_size(causes); i++)
        if (!has_word(remarks, json_string_value(json_array_get(causes, i))))
            LIST_PUSH(arena, remarks, json_string_value(json_array_get(causes, i)));
    return remarks;
}

static void print_text(const char *name, WordList remarks) {
    size_t width = strlen(name);
    for (size_t i = 0; i < remarks.count; i++)
        width += strlen("; ") + strlen(remarks.items[i]);
    printf("%s:", name);
    for (size_t i = 0; i < remarks.count; i++)
        printf("%s%s", width > LINE_COLUMNS ? "\n  " : i ? "; " : " ", remarks.items[i]);
    putchar('\n');
}

static void print_escaped(const char *text) {
    for (bool quoted = false; *text; text++) {
        quoted ^= *text == '`';
        if (!quoted && strchr("\\*_[]<&~", *text))
            putchar('\\');
        putchar(*text);
    }
    putchar('\n');
}

static void print_markdown(const char *name, WordList remarks) {
    fputs("### ", stdout);
    print_escaped(name);
    putchar('\n');
    for (size_t i = 0; i < remarks.count; i++) {
        fputs("- ", stdout);
        print_escaped(remarks.items[i]);
    }
    putchar('\n');
}

static void print_json(json_t *entries, bool same, Arena *arena) {
    Text text = {.arena = arena};
    json_write(json_pack("{s:i, s:b, s:O}", "schema_version", REPORT_VERSION, "same", same,
                         "kernels", entries),
               JSON_INDENT(2), &text);
    fputs(text_string(&text), stdout);
}

static void warn_of_doubt(Diagnostics *diagnostics, const char *name) {
    diagnose(diagnostics, SEVERITY_WARNING, NOWHERE,
             "%s: not every statement was compared, since an artifact of dfc 0.1.0 lists only some",
             name);
    diagnose_hint(diagnostics, "compile that side again with this dfc");
}

void command_diff(Invocation *invocation) {
    const char *format = "text";
    WordList ignored = {0};
    bool strict = false, code = false;
    const Option options[] = {
        {"strict", 0, NULL, "compare everything, not only the meaning, decisions and resources",
         .flag = &strict},
        {"code", 0, NULL, "compare the generated code too, unless LLVM's version differs",
         .flag = &code},
        {"ignore", 0, "PATH", "leave out a member, such as resources.registers; may be repeated",
         .words = &ignored},
        {"format", 0, "text|json|markdown", "how to print the differences", .text = &format},
    };
    if (!command_parse_plain(invocation, options, COUNT_OF(options)))
        return;
    json_t *entries = json_array();
    compare(entries, invocation, &(DiffOptions){strict, code, ignored.items, ignored.count});
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        WordList remarks = remarks_on(entry, invocation->arena);
        if (json_object_get(entry, "in_doubt"))
            warn_of_doubt(invocation->diagnostics, string_in(entry, "name"));
        if (!remarks.count)
            continue;
        invocation->status = EXIT_BAD_INPUT;
        if (strcmp(format, "text") == 0)
            print_text(string_in(entry, "name"), remarks);
        else if (strcmp(format, "markdown") == 0)
            print_markdown(string_in(entry, "name"), remarks);
    }
    if (json_array_size(entries) && strcmp(format, "json") == 0)
        print_json(entries, invocation->status == EXIT_DONE, invocation->arena);
    json_decref(entries);
}
