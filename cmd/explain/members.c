#include "cmd/explain/members.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_LINE = 80 };

const char *member_string(const json_t *object, const char *key) {
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

double member_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static bool is_among(const char *key, const char *words) {
    for (size_t length; *words; words += length + (words[length] == ' ')) {
        length = strcspn(words, " ");
        if (length == strlen(key) && !strncmp(words, key, length))
            return true;
    }
    return false;
}

static const char *spelled(const char *key, Arena *arena) {
    char *words = arena_format(arena, "%s", key);
    for (char *at = words; (at = strchr(at, '_'));)
        *at = ' ';
    return words;
}

static const char *value_words(json_t *value, Arena *arena) {
    Text text = {.arena = arena};
    if (json_is_object(value))
        return members_words(value, "", arena);
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_integer(value))
        text_format(&text, "%lld", json_integer_value(value));
    if (json_is_real(value))
        text_format(&text, "%.5g", json_real_value(value));
    if (json_is_boolean(value))
        text_format(&text, "%s", json_is_true(value) ? "yes" : "no");
    for (size_t i = 0; i < json_array_size(value); i++)
        text_format(&text, "%s%s", i ? ", " : "", value_words(json_array_get(value, i), arena));
    return text_string(&text);
}

const char *member_words(const json_t *object, const char *key, Arena *arena) {
    return value_words(json_object_get(object, key), arena);
}

/* The bins of a histogram go by their numbers. */
static int by_number_then_text(const void *left, const void *right) {
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    long first = strtol(a, NULL, 10), second = strtol(b, NULL, 10);
    return first == second ? strcmp(a, b) : first > second ? 1 : -1;
}

const char *members_words(json_t *object, const char *others, Arena *arena) {
    Text text = {.arena = arena};
    const char **keys = ARENA_ARRAY(arena, const char *, json_object_size(object) + 1), *key;
    size_t count = 0;
    json_t *value;
    json_object_foreach(object, key, value) keys[count++] = key;
    qsort(keys, count, sizeof *keys, by_number_then_text);
    for (size_t i = 0; i < count; i++) {
        key = keys[i];
        value = json_object_get(object, key);
        const char *words = value_words(value, arena);
        bool nested = json_is_object(value) || json_is_array(value);
        if (*words && !is_among(key, others))
            text_format(&text, nested ? "%s%s (%s)" : "%s%s %s", text.length ? ", " : "", key,
                        words);
    }
    return text_string(&text);
}

static bool is_list_of_objects(const json_t *value) {
    return json_is_object(json_array_get(value, 0));
}

/* The keys that any element has: those that name it first, and those that hold prose last. */
static json_t *columns_of(const json_t *list) {
    json_t *columns = json_object(), *element, *value;
    const char *key;
    size_t i;
    for (int wanted = 0; wanted < 3; wanted++)
        json_array_foreach(list, i, element) json_object_foreach(
            element, key, value) if (wanted == (is_among(key, "name tensor kind")        ? 0
                                                : is_among(key, "layout purpose reason") ? 2
                                                                                         : 1))
            json_object_set(columns, key, json_null());
    return columns;
}

static void tabulate_list(Document *document, const char *name, const json_t *list) {
    Arena *arena = document->arena;
    Table *table = document_table(document);
    json_t *columns = columns_of(list), *unused;
    const char *key;
    TABLE_ROW(document, table, ROW_HEADING, spelled(name, arena));
    Row *row = table_row(table, ROW_HEADER, NULL, 0, arena);
    json_object_foreach(columns, key, unused) LIST_PUSH(arena, row->cells, spelled(key, arena));
    for (size_t i = 0; i < json_array_size(list); i++) {
        row = table_row(table, ROW_PLAIN, NULL, 0, arena);
        json_object_foreach(columns, key, unused)
            LIST_PUSH(arena, row->cells, member_words(json_array_get(list, i), key, arena));
    }
    json_decref(columns);
}

static void tabulate_one_by_one(Document *document, Table *table, const char *name,
                                json_t *object) {
    Arena *arena = document->arena;
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        TABLE_ROW(document, table, ROW_PLAIN, spelled(name, arena),
                  arena_format(arena, "%s: %s", key, value_words(value, arena)));
        name = "";
    }
}

void members_tabulate(Document *document, json_t *object, const char *others) {
    Table *table = document_table(document);
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (is_among(key, others))
            continue;
        const char *words = value_words(value, document->arena);
        if (is_list_of_objects(value))
            tabulate_list(document, key, value);
        else if (json_is_object(value) && strlen(words) > LONGEST_LINE)
            tabulate_one_by_one(document, table, key, value);
        else if (*words)
            TABLE_ROW(document, table, ROW_PLAIN, spelled(key, document->arena), words);
    }
}

const char *operation_name(const json_t *operation, Arena *arena) {
    const char *tensor = member_string(operation, "tensor");
    return arena_format(arena, "%s%s%s", member_string(operation, "kind"), *tensor ? " " : "",
                        tensor);
}
