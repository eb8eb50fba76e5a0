#include "compiler/driver/depfile.h"

#include <ctype.h>
#include <string.h>

/* Why Make or Ninja would misread the path; NULL if both read it. The two agree on how to quote a
 * space, '#', ':' and '$', and on nothing else. */
static const char *find_obstacle(const char *path, bool is_target, Arena *arena) {
    const char *bracket = strchr(path, '[');
    char last = path[strlen(path) - 1];
    for (const char *at = path; *at; at++)
        if (iscntrl((unsigned char)*at))
            return "a control character";
        else if (strchr(";=|*?\"'&<>^`", *at) || (is_target && *at == '%'))
            return arena_format(arena, "the character %c", *at);
        else if (*at == '\\' && strspn(at + 1, "#:$"))
            return arena_format(arena, "%.2s", at);
    if (bracket && strchr(bracket, ']'))
        return "[...], a wildcard";
    if (path[strspn(path, "./")] == '~')
        return "a leading ~";
    return strchr("\\): ", last) ? arena_format(arena, "a final '%c'", last) : NULL;
}

static bool check_paths(const PathList *paths, bool are_targets, Diagnostics *diagnostics) {
    for (size_t i = 0; i < paths->count; i++) {
        const char *obstacle = find_obstacle(paths->items[i], are_targets, diagnostics->arena);
        if (obstacle)
            return diagnose_error(diagnostics, NOWHERE,
                                  "rename it, or reach it by a relative path or a link",
                                  "a depfile cannot name '%s': Make or Ninja would misread %s",
                                  paths->items[i], obstacle);
    }
    return true;
}

static void append_path(Text *text, const char *path) {
    for (; *path; path++) {
        char after_backslashes = path[strspn(path, "\\")];
        if (*path == '$')
            text_append(text, "$", 1);
        else if (after_backslashes && strchr(" #:", after_backslashes))
            text_append(text, "\\", 1);
        text_append(text, path, 1);
    }
}

static void append_paths(Text *text, const PathList *paths, const char *before, const char *after) {
    for (size_t i = 0; i < paths->count; i++) {
        text_format(text, "%s", text->length ? before : "");
        append_path(text, paths->items[i]);
        text_format(text, "%s", after);
    }
}

bool depfile_write(const char *path, const PathList *targets, const PathList *inputs,
                   Diagnostics *diagnostics) {
    if (!check_paths(targets, true, diagnostics) || !check_paths(inputs, false, diagnostics))
        return false;
    Text text = {.arena = diagnostics->arena};
    append_paths(&text, targets, " ", "");
    text_format(&text, ":");
    append_paths(&text, inputs, " \\\n  ", "");
    text_format(&text, "\n");
    append_paths(&text, inputs, "\n", ":\n");
    return files_update(&(FileToWrite){path, &text}, 1, inputs, diagnostics);
}
