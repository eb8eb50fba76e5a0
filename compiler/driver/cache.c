/* A record's file is the line "dfc cache VERSION KEY SHA256", then the bytes with that hash. The
 * record of a compile is a line of JSON with its warnings and the lengths of its outputs, then
 * those outputs. */
#include "compiler/driver/cache.h"

#include "compiler/driver/anchors.h"
#include "compiler/driver/upkeep.h"
#include "compiler/support/digest.h"
#include "compiler/support/files.h"
#include "compiler/support/json.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { CACHE_VERSION = 1 };

static const char *record_path(Arena *arena, const char *directory, const char *key) {
    return arena_format(arena, "%s/%s", directory, key);
}

static const char *first_line(Arena *arena, const char *key, const char *bytes, size_t length) {
    return arena_format(arena, "dfc cache %d %s %s\n", CACHE_VERSION, key,
                        digest_bytes(arena, bytes, length));
}

/* Cuts the first line, newline included, off `text`. Without a newline that is nothing. */
static Text take_line(Text *text) {
    const char *end = text->length ? memchr(text->bytes, '\n', text->length) : NULL;
    if (!end)
        return (Text){.arena = text->arena};
    Text line = {text->arena, text->bytes, (size_t)(end + 1 - text->bytes), 0};
    text->bytes += line.length;
    text->length -= line.length;
    text->capacity -= line.length;
    return line;
}

bool cache_read(const char *directory, const char *key, Text *record) {
    Arena *arena = record->arena;
    if (!directory || file_read(record_path(arena, directory, key), record) != 0)
        return false;
    Text line = take_line(record);
    const char *expected = first_line(arena, key, text_string(record), record->length);
    return line.length == strlen(expected) &&
           memcmp(text_string(&line), expected, line.length) == 0;
}

int cache_write(const char *directory, const char *key, const Text *record) {
    Arena *arena = record->arena;
    Text contents = {.arena = arena};
    text_format(&contents, "%s", first_line(arena, key, text_string(record), record->length));
    text_append(&contents, text_string(record), record->length);

    const FileToWrite file = {record_path(arena, directory, key), &contents};
    const char *culprit;
    int error = folder_create(arena, directory);
    return error ? error : files_replace(arena, &file, 1, &culprit);
}

static const char *key_of(const Compilation *compilation) {
    return arena_format(compilation->arena, "%s.%s", compilation->fingerprint,
                        compilation->options.for_unit ? "member" : "outputs");
}

static bool is_needed(const CompileOptions *options, Output output) {
    if (output < OUTPUT_PTX)
        return options->emit[output];
    return !options->for_unit || output == OUTPUT_PTX || output == OUTPUT_ARTIFACT;
}

static bool load_outputs(Compilation *compilation, const json_t *lengths, const Text *bytes) {
    Text outputs[OUTPUT_COUNT] = {0};
    size_t offset = 0;
    for (Output output = 0; output < OUTPUT_COUNT; output++) {
        const json_t *entry = json_object_get(lengths, output_kinds[output].name);
        size_t length = (size_t)json_integer_value(entry);
        bool needed =
            output == OUTPUT_LIBRARY ? entry != NULL : is_needed(&compilation->options, output);
        if ((needed && !entry) || length > bytes->length - offset)
            return false;
        if (needed) {
            outputs[output].arena = compilation->arena;
            text_append(&outputs[output], text_string(bytes) + offset, length);
        }
        offset += length;
    }
    memcpy(compilation->outputs, outputs, sizeof outputs);
    return true;
}

static void repeat_warnings(const Compilation *compilation, const json_t *warnings) {
    Anchors anchors = anchors_collect(&compilation->parsed, compilation->arena);
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *message, *hint = NULL;
        int performance;
        json_int_t anchor;
        if (json_unpack(json_array_get(warnings, i), "{s:b, s:I, s:s, s?s}", "performance",
                        &performance, "anchor", &anchor, "message", &message, "hint", &hint) != 0)
            continue;
        diagnose(compilation->diagnostics, performance ? SEVERITY_PERFORMANCE : SEVERITY_WARNING,
                 (size_t)anchor < anchors.count ? anchors.items[anchor] : NOWHERE, "%s", message);
        if (hint)
            diagnose_hint(compilation->diagnostics, "%s", hint);
    }
}

bool cache_load(Compilation *compilation) {
    Text record = {.arena = compilation->arena};
    const char *directory = compilation->options.cache_directory, *key = key_of(compilation);
    if (!cache_read(directory, key, &record))
        return false;
    /* Its time stamp tells pruning when it was last used. */
    utimensat(AT_FDCWD, record_path(compilation->arena, directory, key), NULL, 0);
    Text line = take_line(&record);
    json_t *contents = json_loadb(text_string(&line), line.length, 0, NULL);
    compilation->cached = load_outputs(compilation, json_object_get(contents, "lengths"), &record);
    /* A compilation that was lowered already has had its warnings. */
    if (compilation->cached && !compilation->kernel.program)
        repeat_warnings(compilation, json_object_get(contents, "warnings"));
    json_decref(contents);
    return compilation->cached;
}

static json_t *describe_warnings(const Compilation *compilation, size_t first) {
    Anchors anchors = anchors_collect(&compilation->parsed, compilation->arena);
    json_t *warnings = json_array();
    for (size_t i = first; i < compilation->diagnostics->list.count; i++) {
        const Diagnostic *warning = &compilation->diagnostics->list.items[i];
        json_array_append_new(warnings,
                              json_pack("{s:b, s:I, s:s, s:s*}", "performance",
                                        warning->severity == SEVERITY_PERFORMANCE, "anchor",
                                        (json_int_t)anchors_find(&anchors, warning->location),
                                        "message", warning->message, "hint", warning->hint));
    }
    return warnings;
}

void cache_store(const Compilation *compilation, size_t first_warning) {
    const char *directory = compilation->options.cache_directory;
    if (!directory)
        return;
    json_t *lengths = json_object();
    const Text *outputs = compilation->outputs;
    for (Output output = 0; output < OUTPUT_COUNT; output++)
        if (outputs[output].arena)
            json_object_set_new(lengths, output_kinds[output].name,
                                json_integer((json_int_t)outputs[output].length));

    Text record = {.arena = compilation->arena};
    json_write(json_pack("{s:o, s:o}", "lengths", lengths, "warnings",
                         describe_warnings(compilation, first_warning)),
               JSON_COMPACT, &record);
    for (Output output = 0; output < OUTPUT_COUNT; output++)
        text_append(&record, text_string(&outputs[output]), outputs[output].length);

    int error = cache_write(directory, key_of(compilation), &record);
    if (error) {
        diagnose(compilation->diagnostics, SEVERITY_WARNING, NOWHERE,
                 "cannot write to the cache in '%s': %s", directory, strerror(error));
        diagnose_hint(compilation->diagnostics,
                      "name another with --cache-dir, or pass --no-cache");
    }
    upkeep_after_write(directory, key_of(compilation), record.length,
                       compilation->options.cache_limit, compilation->arena);
}
