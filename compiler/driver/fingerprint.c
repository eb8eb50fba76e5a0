/* What goes into a fingerprint. */
#include "compiler/driver/fingerprint.h"

#include "codegen/ptx.h"
#include "compiler/driver/version.h"
#include "compiler/support/digest.h"
#include "compiler/support/json.h"

json_t *describe_settings(const SettingList *settings, Arena *arena) {
    json_t *object = json_object();
    for (size_t i = 0; i < settings->count; i++)
        json_object_set_new(object, settings->items[i].key,
                            json_text(settings->items[i].value, arena));
    return object;
}

/* Line information depends on where the file is, and on how it is laid out. */
static json_t *describe_lines(const Compilation *compilation) {
    Arena *arena = compilation->arena;
    if (!compilation->source_path)
        return json_null();
    return json_string(digest_string(
        arena, arena_format(arena, "%s\n%s", compilation->source_path, compilation->source->text)));
}

/* The fingerprint that each would have by itself. */
static json_t *describe_others(const Compilation *compilation, const Ptxas *ptxas) {
    json_t *others = json_array();
    for (size_t i = 0; i < compilation->others.count; i++) {
        json_t *own = configuration_of_kernel(&compilation->others.items[i], ptxas);
        json_array_append_new(others, json_string(fingerprint_of(own, compilation->arena)));
        json_decref(own);
    }
    return others;
}

json_t *configuration_of_kernel(const Compilation *compilation, const Ptxas *ptxas) {
    Arena *arena = compilation->arena;
    const Parsed *parsed = &compilation->parsed;
    const char *workload = parsed->workload.canonical;
    json_t *tools =
        json_pack("{s:s, s:s, s:s, s:s}", "dfc", DFC_VERSION, "dfc_sources", dfc_source_hash,
                  "llvm", ptx_llvm_version(arena), "ptxas", ptxas->version);
    json_t *configuration = json_pack("{s:o}", "tools", tools);
    json_object_set_new(configuration, "name", json_string(parsed->program->name));
    const char *text = (parsed->marked ? parsed->marked : parsed)->canonical;
    json_object_set_new(configuration, "program", json_string(digest_string(arena, text)));
    json_object_set_new(configuration, "consts", describe_settings(&parsed->consts, arena));
    json_object_set_new(configuration, "schedule", describe_settings(&parsed->schedule, arena));
    json_object_set_new(configuration, "workload",
                        json_string(digest_string(arena, workload ? workload : "")));
    json_object_set_new(configuration, "target", json_string(compilation->options.target->name));
    json_object_set_new(configuration, "cost_model",
                        json_string(cost_model_version(compilation->model)));
    json_object_set_new(configuration, "record",
                        fields_write(&compilation->record, record_lookup_fields));
    json_object_set_new(configuration, "trace", json_boolean(compilation->options.trace));
    json_object_set_new(configuration, "lineinfo", describe_lines(compilation));
    if (compilation->options.is_guest)
        json_object_set_new(configuration, "persistent", json_true());
    if (compilation->others.count)
        json_object_set_new(configuration, "other_workloads", describe_others(compilation, ptxas));
    return configuration;
}

json_t *configuration_of_unit(const char *name, const Compilation *const *members, size_t count) {
    json_t *kernels = json_object();
    for (size_t i = 0; i < count; i++)
        json_object_set_new(kernels, members[i]->parsed.program->name,
                            json_string(members[i]->fingerprint));
    return json_pack("{s:s, s:o}", "name", name, "kernels", kernels);
}

const char *fingerprint_of(json_t *configuration, Arena *arena) {
    Text text = {.arena = arena};
    json_write(json_incref(configuration), JSON_COMPACT, &text);
    return digest_bytes(arena, text.bytes, text.length - 1); /* less the newline */
}
