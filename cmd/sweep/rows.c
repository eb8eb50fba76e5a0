#include "cmd/sweep/rows.h"

#include "cmd/common/space.h"

static json_t *positive_or_null(double number) {
    return number > 0 ? json_real(number) : json_null();
}

json_t *row_write(const Row *row, Arena *arena) {
    json_t *json =
        json_pack("{s:I, s:I, s:o, s:o, s:b, s:b, s:b}", "row", row->number, "rows", row->total,
                  "defines", row->defines, "schedule", row->schedule, "build_success", row->built,
                  "run_success", row->right, "wrong", row->wrong);
    const char *const texts[][2] = {
        {"program", row->program},   {"file", row->file},   {"target", row->target},
        {"pipeline", row->pipeline}, {"waves", row->waves}, {"device", row->device},
        {"error_msg", row->error},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        json_object_set_new(json, texts[i][0], json_text(texts[i][1], arena));
    json_object_set_new(json, "time_ms", positive_or_null(row->milliseconds));
    json_object_set_new(json, "tflops",
                        row->milliseconds > 0 ? json_real(row->teraflops) : json_null());
    json_object_set_new(json, "gb_per_s", positive_or_null(row->gigabytes_per_second));
    return json;
}

bool row_read(Row *row, json_t *json) {
    *row = (Row){.device = json_string_value(json_object_get(json, "device")),
                 .pipeline = json_string_value(json_object_get(json, "pipeline")),
                 .waves = json_string_value(json_object_get(json, "waves")),
                 .error = json_string_value(json_object_get(json, "error_msg")),
                 .milliseconds = json_number_value(json_object_get(json, "time_ms")),
                 .teraflops = json_number_value(json_object_get(json, "tflops")),
                 .gigabytes_per_second = json_number_value(json_object_get(json, "gb_per_s"))};
    return json_unpack(json, "{s:I, s:I, s:s, s:s, s:s, s:o, s:o, s:b, s:b, s:b}", "row",
                       &row->number, "rows", &row->total, "program", &row->program, "file",
                       &row->file, "target", &row->target, "defines", &row->defines, "schedule",
                       &row->schedule, "build_success", &row->built, "run_success", &row->right,
                       "wrong", &row->wrong) == 0 &&
           row->number >= 0 && row->number < row->total;
}

bool row_works(const Row *row) {
    return row->device ? row->right : row->built;
}

/* Sorted, as a file has them. */
const char *row_settings(json_t *settings, Arena *arena) {
    SettingList list = {0};
    const char *key;
    json_t *value;
    json_object_foreach(settings, key, value) {
        LIST_PUSH(
            arena, list,
            (Setting){.key = key, .value = json_is_string(value) ? json_string_value(value) : "?"});
    }
    settings_sort(list);
    return space_label(&list, arena);
}

static json_int_t number_of(const json_t *row) {
    return json_integer_value(json_object_get(row, "row"));
}

/* Of the first row whose number is not lower. */
static size_t find_place(const json_t *rows, json_int_t number) {
    size_t place = json_array_size(rows);
    while (place > 0 && number_of(json_array_get(rows, place - 1)) >= number)
        place--;
    return place;
}

static json_t *find_row(const json_t *rows, json_int_t number) {
    json_t *row = json_array_get(rows, find_place(rows, number));
    return row && number_of(row) == number ? row : NULL;
}

void rows_insert(json_t *rows, json_t *row) {
    size_t place = find_place(rows, number_of(row));
    if (find_row(rows, number_of(row)))
        json_array_remove(rows, place);
    json_array_insert_new(rows, place, row);
}

bool rows_save(json_t *rows, const char *path, const PathList *inputs, Diagnostics *diagnostics) {
    Text text = {.arena = diagnostics->arena};
    json_write(json_incref(rows), JSON_INDENT(2), &text);
    return files_update(&(FileToWrite){path, &text}, 1, inputs, diagnostics);
}

static bool agree_in(const json_t *one, const json_t *other, const char *key) {
    return !other || json_equal(json_object_get(one, key), json_object_get(other, key));
}

static bool is_of_same_sweep(const json_t *row, const json_t *rows) {
    const json_t *any = json_array_get(rows, 0), *twin = find_row(rows, number_of(row));
    return agree_in(row, any, "rows") && agree_in(row, any, "device") &&
           agree_in(row, any, "target") && agree_in(row, twin, "program") &&
           agree_in(row, twin, "defines") && agree_in(row, twin, "schedule");
}

bool rows_merge(json_t *rows, const char *path, Diagnostics *diagnostics) {
    json_error_t error;
    json_t *more = json_load_file(path, 0, &error);
    const char *fault = !more ? error.text : !json_is_array(more) ? "it is not an array" : NULL;
    for (size_t i = 0; !fault && i < json_array_size(more); i++) {
        json_t *row = json_array_get(more, i);
        if (!row_read(&(Row){0}, row))
            fault = "it has an entry that is no row of `dfc sweep`";
        else if (!is_of_same_sweep(row, rows))
            fault = "it is of another sweep than the files before it";
        else
            rows_insert(rows, json_incref(row));
    }
    json_decref(more);
    return !fault ||
           diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot merge '%s': %s", path, fault);
}
