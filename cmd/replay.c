/* dfc replay: schedules again from the inputs in a plan file, and compares. */
#include "cmd/common/command.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/support/json.h"

#include <stdio.h>

static const char *show(json_t *value, Arena *arena) {
    if (!value || json_is_object(value) || json_is_array(value))
        return value ? arena_format(arena, "%zu entries",
                                    json_object_size(value) + json_array_size(value))
                     : "nothing";
    Text text = {.arena = arena};
    json_write(json_incref(value), JSON_ENCODE_ANY, &text);
    return arena_format(arena, "%.*s", (int)text.length - 1, text.bytes);
}

/* Describes the first difference below `path`; NULL if there is none. */
static const char *compare(json_t *saved, json_t *rebuilt, const char *path, Arena *arena) {
    if (json_equal(saved, rebuilt) || (json_is_number(saved) && json_is_number(rebuilt) &&
                                       json_number_value(saved) == json_number_value(rebuilt)))
        return NULL;
    bool objects = json_is_object(saved) && json_is_object(rebuilt);
    bool arrays = json_is_array(saved) && json_is_array(rebuilt);
    const char *key, *difference = NULL;
    json_t *member;
    json_object_foreach(objects ? rebuilt : NULL, key, member) if (!difference) difference =
        compare(json_object_get(saved, key), member, arena_format(arena, "%s.%s", path, key),
                arena);
    for (size_t i = 0; arrays && !difference && i < json_array_size(rebuilt); i++)
        difference = compare(json_array_get(saved, i), json_array_get(rebuilt, i),
                             arena_format(arena, "%s[%zu]", path, i), arena);
    if (difference || (objects && json_object_size(saved) == json_object_size(rebuilt)) ||
        (arrays && json_array_size(saved) == json_array_size(rebuilt)))
        return difference;
    return arena_format(arena, "%s is %s in the file, and %s now", path, show(saved, arena),
                        show(rebuilt, arena));
}

static void replay(json_t *saved, const JsonFile *file) {
    static const char *const parts[] = {"plan", "scheduler"};
    Arena *arena = file->diagnostics->arena;
    Problem problem;
    if (!plan_file_read(&problem, saved, file))
        return;
    const Selection *selection = select_schedule(&problem, arena);
    if (!selection->selected) {
        json_file_error(file, "its inputs have no legal plan: %s", selection->reason);
        return;
    }
    json_t *rebuilt = plan_file_write(selection, arena);
    const char *difference = NULL;
    for (size_t i = 0; i < COUNT_OF(parts) && !difference; i++)
        difference = compare(json_object_get(saved, parts[i]), json_object_get(rebuilt, parts[i]),
                             parts[i], arena);
    json_decref(rebuilt);
    if (difference)
        json_file_error(file, "the plan differs: %s", difference);
    else
        printf("%s: the same: %s, plan %s\n", file->file->path, selection->selected->id,
               selection->fingerprint);
}

void command_replay(Invocation *invocation) {
    if (!command_parse_plain(invocation, NULL, 0))
        return;
    JsonFile file = {document_read(invocation->operands.items[0], invocation->diagnostics),
                     invocation->diagnostics};
    if (!file.file)
        return;
    json_t *saved = json_file_parse(&file);
    if (saved)
        replay(saved, &file);
    json_decref(saved);
}
