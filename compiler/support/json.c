/* Between Jansson's values and text in an arena. */
#include "compiler/support/json.h"

static int append(const char *bytes, size_t length, void *out) {
    text_append(out, bytes, length);
    return 0;
}

void json_write(json_t *value, size_t layout, Text *out) {
    json_dump_callback(value, append, out,
                       layout | JSON_SORT_KEYS | JSON_REAL_PRECISION(JSON_REAL_DIGITS));
    text_append(out, "\n", 1);
    json_decref(value);
}

json_t *json_text(const char *text, Arena *arena) {
    json_t *string = text ? json_string(text) : json_null();
    if (string || !text)
        return string;
    char *ascii = arena_format(arena, "%s", text);
    for (char *byte = ascii; *byte; byte++)
        if (*byte & 0x80)
            *byte = '?';
    return json_string(ascii);
}

json_t *json_read(const Text *text) {
    return json_loadb(text_string(text), text->length, 0, NULL);
}
