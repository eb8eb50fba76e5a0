#include "compiler/driver/choices.h"

#include "compiler/cost/builtin.h"
#include "compiler/support/digest.h"
#include "compiler/workload/workload.h"

#include <string.h>

/* Stored policy records are found by a hash of this text, in which `lowest` is spelt -1e+30. */
static void print_for_records(const char *canonical, Text *text) {
    static const char largest[] = "3.4028235e+38";
    for (const char *found; (found = strstr(canonical, largest));
         canonical = found + strlen(largest))
        text_format(text, "%.*s1e+30", (int)(found - canonical), canonical);
    text_format(text, "%s", canonical);
}

/* Of the program and its defines, the target, the pinned keys, the sizes, and every range. */
static const char *fingerprint_workload(const Compilation *compilation, const char *canonical) {
    const Parsed *parsed = &compilation->parsed;
    Text text = {.arena = compilation->arena};
    print_for_records(canonical, &text);
    text_format(&text, "\n%s\n", compilation->options.target->name);
    for (size_t i = 0; i < parsed->schedule.count; i++)
        text_format(&text, "%s=%s\n", parsed->schedule.items[i].key,
                    parsed->schedule.items[i].value);
    workload_print_sizes(parsed, &text);
    for (size_t i = 0; i < parsed->program->indices.count; i++) {
        const IndexProfile *profile = &compilation->profile[i];
        text_format(&text, "\n%zu %a:", profile->range_count, profile->mean);
        if (profile->range_count)
            text_append(&text, profile->ranges, profile->range_count * sizeof *profile->ranges);
    }
    return digest_bytes(compilation->arena, text.bytes, text.length);
}

void choices_profile(Compilation *compilation) {
    if (compilation->profile)
        return;
    compilation->profile = workload_profile(&compilation->parsed, compilation->arena);
    compilation->workload_fingerprint =
        fingerprint_workload(compilation, compilation->parsed.canonical);
}

static const SourceFile *read_input(Compilation *compilation, const char *path) {
    paths_add(compilation->arena, &compilation->inputs, path);
    return document_read(path, compilation->diagnostics);
}

/* An empty set, like the built-in one, costs a cache hit no profile. */
static bool find_record(Compilation *compilation) {
    const char *path = compilation->options.records_path;
    const SourceFile *file = path ? read_input(compilation, path) : NULL;
    RecordList records;
    if ((path && !file) || !records_load(&records, file, compilation->diagnostics))
        return false;
    if (records.count)
        choices_profile(compilation);
    compilation->record = records_find(&records, compilation->workload_fingerprint,
                                       compilation->model, compilation->arena);
    /* A record that 0.1.0 tuned under --trace names the program with its marks. */
    const Parsed *marked = compilation->parsed.marked;
    if (!marked || !records.count || compilation->record.status == RECORD_HIT)
        return true;
    const char *key = fingerprint_workload(compilation, marked->canonical);
    RecordLookup traced = records_find(&records, key, compilation->model, compilation->arena);
    if (traced.status == RECORD_HIT) {
        compilation->record = traced;
        compilation->workload_fingerprint = key;
    }
    return true;
}

bool choices_load(Compilation *compilation) {
    if (compilation->model)
        return true;
    const char *path = compilation->options.cost_model_path;
    const SourceFile *file =
        path ? read_input(compilation, path)
             : builtin_cost_model(compilation->arena, compilation->options.card);
    compilation->model = file ? cost_model_load(file, compilation->diagnostics) : NULL;
    compilation->record = (RecordLookup){.status = RECORD_DISABLED};
    return compilation->model && (compilation->options.no_records || find_record(compilation));
}

SettingList choices_read_pins(const char *text, Arena *arena) {
    SettingList pins = {0};
    for (char *rest = arena_format(arena, "%s", text), *value; (value = strsep(&rest, " "));) {
        const char *key = strsep(&value, "=");
        if (*key)
            LIST_PUSH(arena, pins, (Setting){.key = key, .value = value ? value : ""});
    }
    return pins;
}
