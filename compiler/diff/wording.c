#include "compiler/diff/wording.h"

#include "compiler/support/digest.h"
#include "compiler/support/json.h"

#include <ctype.h>
#include <string.h>

/* The first row whose prefix starts a path replaces that prefix. */
static const struct {
    const char *prefix, *words;
} subjects[] = {
    {"arguments.", "argument "},
    {"configuration.consts.", "const "},
    {"configuration.schedule.", "pinned "},
    {"configuration.tools.dfc_sources", "build of dfc"},
    {"configuration.tools.llvm", "LLVM"},
    {"configuration.tools.", ""},
    {"configuration.", ""},
    {"graph.nodes.", "node "},
    {"launch.", ""},
    {"nest_count", "nests"},
    {"nests.kernels.", "nest "},
    {"nests.lead", "lead nest"},
    {"nests.temporaries.", "temporary "},
    {"operations.", ""},
    {"pipeline.buffers.", "buffer of "},
    {"pipeline.shared_memory.", "shared "},
    {"resources.", ""},
    {"schedule.tiles.", "tile "},
    {"schedule.", ""},
    {"scheduler.", ""},
    {"states.", "state "},
    {"target.name", "target"},
    {"target.capabilities.", "target's "},
};

/* Dots become spaces, except in a quoted statement. */
static const char *subject_of(const json_t *change, Arena *arena) {
    const char *path = change_path(change), *words = "";
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        size_t length = strlen(subjects[i].prefix);
        if (strncmp(path, subjects[i].prefix, length) == 0) {
            words = subjects[i].words;
            path += length;
            break;
        }
    }
    char *subject = arena_format(arena, "%s%s", words, path);
    bool quoted = false;
    for (char *at = subject; *at; at++) {
        quoted ^= *at == '`';
        if (*at == '.' && !quoted)
            *at = ' ';
    }
    return subject;
}

static bool is_digest(const json_t *value) {
    return json_string_length(value) == DIGEST_LENGTH &&
           strspn(json_string_value(value), "0123456789abcdef") == DIGEST_LENGTH;
}

static void write_value(Text *out, json_t *value) {
    if (!value || json_is_null(value)) {
        text_format(out, "none");
    } else if (json_is_string(value)) {
        text_format(out, is_digest(value) ? "%.12s" : "%s", json_string_value(value));
    } else if (json_is_array(value)) {
        text_format(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            text_format(out, "%s", i ? ", " : "");
            write_value(out, json_array_get(value, i));
        }
        text_format(out, "]");
    } else {
        Text text = {.arena = out->arena};
        json_write(json_incref(value), JSON_COMPACT | JSON_ENCODE_ANY, &text);
        text_append(out, text.bytes, text.length - 1); /* less the newline */
    }
}

static bool is_figure(const json_t *value) {
    return json_is_number(value) || (json_is_string(value) && !is_digest(value) &&
                                     isdigit((unsigned char)*json_string_value(value)));
}

const char *wording_of_change(const json_t *change, Arena *arena) {
    json_t *old = json_object_get(change, "old"), *new = json_object_get(change, "new");
    Text text = {.arena = arena};
    text_format(&text, "%s", subject_of(change, arena));
    if ((!old && json_is_object(new)) || (!new &&json_is_object(old))) {
        text_format(&text, old ? " is gone" : " is new");
        return text_string(&text);
    }
    text_format(&text, is_figure(old) && is_figure(new) ? " " : ": ");
    write_value(&text, old);
    text_format(&text, " -> ");
    write_value(&text, new);
    return text_string(&text);
}

const char *wording_of_cause(const json_t *change, Arena *arena) {
    if (is_digest(json_object_get(change, "old")) || is_digest(json_object_get(change, "new")))
        return arena_format(arena, "the %s changed", subject_of(change, arena));
    return wording_of_change(change, arena);
}
