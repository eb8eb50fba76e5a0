#include "compiler/driver/graph_outputs.h"

#include "codegen/header.h"
#include "codegen/host/host.h"
#include "codegen/ptx.h"
#include "compiler/driver/alternatives.h"
#include "compiler/driver/artifact.h"
#include "compiler/driver/fingerprint.h"
#include "compiler/graph/bundles/bundles.h"
#include "compiler/support/digest.h"

#include <string.h>

static bool write_library(Compilation *compilation) {
    MemberList members = graph_all_members(compilation->graph);
    LIST(const Program *) programs = {0};
    for (size_t i = 0; i < members.count; i++)
        if (members.items[i]->options.on_host)
            LIST_PUSH(compilation->arena, programs, members.items[i]->parsed.program);
    return !programs.count ||
           host_library_write(programs.items, programs.count, compilation->fingerprint,
                              compilation_begin_output(compilation, OUTPUT_LIBRARY),
                              compilation->diagnostics);
}

/* They have no artifacts, so this gives them the members of one that tell their meaning. */
static json_t *describe_host_programs(const ScheduledGraph *graph) {
    MemberList members = graph_all_members(graph);
    json_t *programs = json_object();
    for (size_t i = 0; i < members.count; i++) {
        const Parsed *parsed = &members.items[i]->parsed;
        if (!members.items[i]->options.on_host)
            continue;
        json_t *own = json_pack("{s:{s:o}}", "configuration", "consts",
                                describe_settings(&parsed->consts, graph->arena));
        artifact_add_program(own, parsed->program);
        json_object_set_new(programs, parsed->program->name, own);
    }
    return programs;
}

static bool write_bundle(Compilation *compilation, const Kernel *kernel, json_t *described) {
    Text module = {.arena = compilation->arena}, *outputs = compilation->outputs;
    const bool *emit = compilation->options.emit;
    MetadataBlob blob;
    if (emit[OUTPUT_THREAD])
        kernel_print(kernel, &outputs[OUTPUT_THREAD]);
    if (!metadata_write(&blob, kernel, "", compilation->arena, compilation->diagnostics) ||
        !ptx_generate(kernel, kernel->program->name, &module,
                      emit[OUTPUT_LLVM] ? &outputs[OUTPUT_LLVM] : NULL, compilation->diagnostics))
        return false;
    ptx_embed(&module, blob.symbol, blob.bytes, blob.size);
    ptx_join(&outputs[OUTPUT_PTX], text_string(&module));
    json_object_set_new(described, "code",
                        json_string(digest_bytes(compilation->arena, module.bytes, module.length)));
    return true;
}

/* The artifact lists their kernels in the order of their first uses. */
static bool write_bundles(Compilation *compilation, const ScheduledGraph *graph, json_t *artifact) {
    json_t *described = graph_describe_bundles(graph),
           *kernels = json_object_get(described, "kernels");
    json_object_set_new(artifact, "bundles", described);
    for (size_t i = 0, written = 0; i < graph->bundles.count; i++) {
        const Kernel *kernel = graph->bundles.items[i].kernel;
        json_t *next = json_array_get(kernels, written);
        if (next &&
            strcmp(json_string_value(json_object_get(next, "name")), kernel->program->name) == 0 &&
            !write_bundle(compilation, kernel, json_array_get(kernels, written++)))
            return false;
    }
    return true;
}

/* Adds a graph's schedule to the PTX, and its description to `artifact`. */
static bool write_schedule(Compilation *compilation, const ScheduledGraph *graph,
                           json_t *artifact) {
    EncodedGraph encoded;
    Text *ptx = &compilation->outputs[OUTPUT_PTX];
    if (!graph_encode(&encoded, graph, compilation->options.target, compilation->fingerprint))
        return false;
    ptx_embed(ptx, encoded.interface.symbol, encoded.interface.bytes, encoded.interface.size);
    ptx_embed(ptx, encoded.schedule.symbol, encoded.schedule.bytes, encoded.schedule.size);
    json_object_set_new(artifact, "graph", graph_describe(graph, encoded.retained_bytes));
    return write_bundles(compilation, graph, artifact);
}

static bool write_alternatives(Compilation *compilation, const ScheduledGraph *graph,
                               json_t *artifact) {
    if (!graph->alternatives.count)
        return true;
    json_t *alternatives = json_array();
    json_object_set_new(artifact, "alternatives", alternatives);
    json_object_set_new(artifact, "workloads", alternatives_describe(compilation));
    for (size_t i = 0; i < graph->alternatives.count; i++) {
        json_t *own = json_pack("{s:s}", "name", graph->alternatives.items[i]->program->name);
        json_array_append_new(alternatives, own);
        if (!write_schedule(compilation, graph->alternatives.items[i], own))
            return false;
    }
    return true;
}

bool graph_write_outputs(Compilation *compilation, const ScheduledGraph *graph,
                         const Compilation *const *kernels, size_t count, json_t *artifact) {
    const Target *target = compilation->options.target;
    for (Output output = 0; output < OUTPUT_PTX; output++) {
        Text *listing = compilation_begin_listing(compilation, output);
        for (size_t i = 0; listing && i < count; i++)
            text_format(listing, "%s", text_string(&kernels[i]->outputs[output]));
    }
    Text *ptx = compilation_begin_output(compilation, OUTPUT_PTX);
    for (size_t i = 0; i < count; i++)
        ptx_join(ptx, text_string(&kernels[i]->outputs[OUTPUT_PTX]));
    if (!count)
        ptx_write_empty(ptx, target);
    if (!compilation->options.for_unit)
        header_write(&(Kernel){.program = compilation->parsed.program,
                               .target = target,
                               .trace_writers = compilation->options.trace},
                     compilation->fingerprint,
                     compilation_begin_output(compilation, OUTPUT_HEADER));
    artifact_add_interface(artifact, compilation);
    if (!write_schedule(compilation, graph, artifact) ||
        !write_alternatives(compilation, graph, artifact))
        return false;
    json_object_set_new(artifact, "kernels", json_object());
    json_object_set_new(artifact, "host_programs", describe_host_programs(compilation->graph));
    return write_library(compilation);
}
