#include "compiler/driver/assemble.h"

#include "compiler/driver/artifact.h"

static bool assemble(Compilation *compilation, const Ptxas *ptxas, Cubin *cubin) {
    if (!ptxas_assemble(ptxas, compilation->options.target,
                        text_string(&compilation->outputs[OUTPUT_PTX]), cubin,
                        compilation->diagnostics))
        return false;
    text_append(compilation_begin_output(compilation, OUTPUT_CUBIN), cubin->bytes, cubin->length);

    for (size_t i = 0; i < cubin->entries.count; i++) {
        const EntryUsage *usage = &cubin->entries.items[i];
        if (!usage->spill_bytes)
            continue;
        diagnose(compilation->diagnostics, SEVERITY_WARNING, NOWHERE,
                 "%s runs out of registers, and spills %d bytes a thread", usage->name,
                 usage->spill_bytes);
        diagnose_hint(compilation->diagnostics,
                      "it is right but slow; smaller tiles or less state need fewer registers");
    }
    for (size_t i = 0; i < cubin->messages.count; i++)
        diagnose(compilation->diagnostics, SEVERITY_WARNING, NOWHERE, "%s",
                 cubin->messages.items[i]);
    return true;
}

/* `part` describes one kernel of `artifact`, or is the same. */
static bool add_usage(const Compilation *compilation, const Cubin *cubin, json_t *artifact,
                      json_t *part) {
    const char *name = json_string_value(json_object_get(part, "name"));
    const EntryUsage *usage = cubin_usage(cubin, name);
    if (!usage)
        return diagnose(compilation->diagnostics, SEVERITY_INTERNAL, NOWHERE,
                        "ptxas reported no resources for '%s'", name);
    artifact_add_usage(part, usage);
    artifact_add_usage(artifact, usage);
    return true;
}

/* `part` is a graph's artifact, or one of its alternatives. */
static bool record_bundles_usage(const Compilation *compilation, const Cubin *cubin, json_t *part) {
    json_t *kernels = json_object_get(json_object_get(part, "bundles"), "kernels");
    json_t *alternatives = json_object_get(part, "alternatives");
    bool found = true;
    for (size_t i = 0; found && i < json_array_size(kernels); i++)
        found =
            add_usage(compilation, cubin, json_array_get(kernels, i), json_array_get(kernels, i));
    for (size_t i = 0; found && i < json_array_size(alternatives); i++)
        found = record_bundles_usage(compilation, cubin, json_array_get(alternatives, i));
    return found;
}

static bool record_usage(const Compilation *compilation, const Cubin *cubin, json_t *artifact) {
    json_t *kernels = json_object_get(artifact, "kernels"), *kernel;
    const char *name;
    json_object_foreach(kernels, name, kernel) {
        if (!record_usage(compilation, cubin, kernel))
            return false;
    }
    if (kernels)
        return record_bundles_usage(compilation, cubin, artifact);
    const json_t *nests = artifact_split_nests(artifact);
    if (!nests && !add_usage(compilation, cubin, artifact, artifact))
        return false;
    for (size_t i = 0; i < json_array_size(nests); i++)
        if (!add_usage(compilation, cubin, artifact, json_array_get(nests, i)))
            return false;
    json_t *alternatives = json_object_get(artifact, "alternatives");
    for (size_t i = 0; i < json_array_size(alternatives); i++)
        if (!record_usage(compilation, cubin, json_array_get(alternatives, i)))
            return false;
    return true;
}

bool driver_assemble(Compilation *compilation, const Ptxas *ptxas, json_t *artifact) {
    Cubin cubin = {0};
    return assemble(compilation, ptxas, &cubin) && record_usage(compilation, &cubin, artifact);
}
