#include "compiler/cost/fields.h"

#include "compiler/front/front.h"
#include "compiler/support/json.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *json_file_parse(const JsonFile *file) {
    json_error_t error;
    json_t *root = json_loadb(file->file->text, file->file->length, JSON_REJECT_DUPLICATES, &error);
    if (root)
        return root;
    Location place = {file->file, error.line > 0 ? (uint32_t)error.line : 1,
                      error.column > 0 ? (uint32_t)error.column : 1};
    diagnose(file->diagnostics, SEVERITY_ERROR, place, "this is not JSON: %s", error.text);
    return NULL;
}

bool json_file_error(const JsonFile *file, const char *format, ...) {
    char message[BUFSIZ];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return diagnose(file->diagnostics, SEVERITY_ERROR, NOWHERE, "%s: %s", file->file->path,
                    message);
}

bool json_file_check_version(const JsonFile *file, const json_t *root, int version) {
    const json_t *given = json_object_get(root, "schema_version");
    if (json_integer_value(given) <= version)
        return true;
    json_file_error(file, "it has schema_version %lld, and this dfc reads only up to %d",
                    json_integer_value(given), version);
    return diagnose_hint(file->diagnostics, "a newer dfc wrote it: upgrade this one");
}

double real_as_written(double real) {
    char text[32];
    snprintf(text, sizeof text, "%.*g", JSON_REAL_DIGITS, real);
    return strtod(text, NULL);
}

static bool read_number(void *member, const Field *field, const json_t *json) {
    double number = json_number_value(json);
    if (!(field->kind == FIELD_REAL ? json_is_number(json) : json_is_integer(json)) ||
        number < field->least || number > field->most)
        return false;
    if (field->kind == FIELD_REAL)
        *(double *)member = real_as_written(number);
    else if (field->kind == FIELD_INT)
        *(int *)member = (int)json_integer_value(json);
    else
        *(int64_t *)member = json_integer_value(json);
    return true;
}

static bool read_choice(int *member, const Field *field, const char *word) {
    for (*member = 0; word && field->choices[*member]; ++*member)
        if (strcmp(field->choices[*member], word) == 0)
            return true;
    return false;
}

/* Returns what the field must be, if the value is not that. */
static const char *read_member(void *member, const Field *field, json_t *json, Arena *arena) {
    switch (field->kind) {
    case FIELD_BOOL:
        *(bool *)member = json_is_true(json);
        return json_is_boolean(json) ? NULL : "true or false";
    case FIELD_TEXT:
        if (!json_is_string(json))
            return "a string";
        *(const char **)member = arena_format(arena, "%s", json_string_value(json));
        return NULL;
    case FIELD_CHOICE:
        return read_choice(member, field, json_string_value(json)) ? NULL : "one of its choices";
    case FIELD_OBJECT:
        *(json_t **)member = json;
        return json_is_object(json) ? NULL : "an object";
    case FIELD_ARRAY:
        *(json_t **)member = json;
        return json_is_array(json) ? NULL : "an array";
    default:
        return read_number(member, field, json)
                   ? NULL
                   : arena_format(arena, "%s from %g to %g",
                                  field->kind == FIELD_REAL ? "a number" : "an integer",
                                  field->least, field->most);
    }
}

static bool check_key(const char *key, const Field *fields, const char *what,
                      const JsonFile *file) {
    LIST(const char *) names = {0};
    for (const Field *field = fields; field->name; field++) {
        if (strcmp(field->name, key) == 0)
            return true;
        LIST_PUSH(file->diagnostics->arena, names, field->name);
    }
    json_file_error(file, "unknown field '%s' in %s", key, what);
    const char *closest = closest_name(key, names.items, names.count);
    return closest && diagnose_hint(file->diagnostics, "did you mean '%s'?", closest);
}

bool fields_read(void *object, const Field *fields, json_t *json, const char *what,
                 const JsonFile *file) {
    const char *key;
    json_t *value;
    if (!json_is_object(json))
        return json_file_error(file, "%s must be an object", what);
    json_object_foreach(json, key, value) if (!check_key(key, fields, what, file)) return false;
    for (const Field *field = fields; field->name; field++) {
        value = json_object_get(json, field->name);
        if (field->optional && (!value || json_is_null(value)))
            continue;
        if (!value)
            return json_file_error(file, "the field '%s' is missing from %s", field->name, what);
        const char *wanted =
            read_member((char *)object + field->offset, field, value, file->diagnostics->arena);
        if (wanted)
            return json_file_error(file, "'%s' in %s must be %s", field->name, what, wanted);
    }
    return true;
}

static json_t *write_member(const void *member, const Field *field) {
    switch (field->kind) {
    case FIELD_REAL:
        return json_real(*(const double *)member);
    case FIELD_INT:
        return json_integer(*(const int *)member);
    case FIELD_WIDE:
        return json_integer(*(const int64_t *)member);
    case FIELD_BOOL:
        return json_boolean(*(const bool *)member);
    case FIELD_TEXT:
        return json_string(*(const char *const *)member);
    case FIELD_CHOICE:
        return json_string(field->choices[*(const int *)member]);
    default:
        return *(json_t *const *)member;
    }
}

json_t *fields_write(const void *object, const Field *fields) {
    json_t *json = json_object();
    for (const Field *field = fields; field->name; field++) {
        json_t *value = write_member((const char *)object + field->offset, field);
        json_object_set_new(json, field->name, value ? value : json_null());
    }
    return json;
}
