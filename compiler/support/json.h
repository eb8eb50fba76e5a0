/* Canonical JSON: the same value is always the same text. */
#ifndef DFC_COMPILER_SUPPORT_JSON_H
#define DFC_COMPILER_SUPPORT_JSON_H

#include "ir/support/text.h"

#include <jansson.h>

/* The reals are estimates, whose further digits would only clutter a diff. */
enum { JSON_REAL_DIGITS = 6 };

/* Appends `value` with sorted keys, and a newline, and releases it. `layout` is JSON_COMPACT or a
 * JSON_INDENT. */
void json_write(json_t *value, size_t layout, Text *out);

/* A string, or null for NULL. If `text` is not UTF-8, as a path may not be, its bytes beyond ASCII
 * become "?". */
json_t *json_text(const char *text, Arena *arena);

/* The value that json_write wrote. The caller owns it. */
json_t *json_read(const Text *text);

#endif
