#include "compiler/driver/graph_outputs.h"

#include "codegen/header.h"
#include "codegen/host/host.h"
#include "codegen/ptx.h"
#include "compiler/driver/artifact.h"
#include "compiler/driver/digest.h"
#include "compiler/driver/fingerprint.h"

static bool check_options(const Compilation *compilation) {
    Location file = {.file = compilation->source};
    if (compilation->options.for_unit)
        return diagnose_error(compilation->diagnostics, file, "compile it without --unit",
                              "a graph has a cubin of its own, and cannot be part of a unit");
    if (compilation->options.trace)
        return diagnose_error(compilation->diagnostics, file, "`dfc trace` traces its kernels",
                              "a graph cannot be compiled with --trace");
    return true;
}

static const Compilation *build_kernel(Compilation *whole, const Compilation *member) {
    Compilation *kernel = arena_copy(whole->arena, member, 1, sizeof *member);
    kernel->options.target = whole->options.target;
    kernel->options.for_unit = true;
    kernel->inputs = (PathList){0};
    if (!driver_build(kernel))
        return NULL;
    if (!driver_is_planned_on_host(kernel))
        return kernel;
    diagnose_error(whole->diagnostics, (Location){.file = whole->source},
                   "the lengths of a step may exist only on the GPU; set plan=device",
                   "%s is planned on the host, which no kernel of a graph can be", kernel->family);
    return NULL;
}

bool graph_build_kernels(CompilationList *kernels, Compilation *compilation,
                         json_t *configuration) {
    const ScheduledGraph *graph = compilation->graph;
    Arena *arena = compilation->arena;
    EncodedGraph encoded;
    if (!check_options(compilation) ||
        !graph_encode(&encoded, graph, compilation->options.target, ""))
        return false;
    Text schedule = {.arena = arena};
    text_append(&schedule, encoded.interface.bytes, encoded.interface.size);
    text_append(&schedule, encoded.schedule.bytes, encoded.schedule.size);
    json_object_update_new(
        configuration, json_pack("{s:s, s:{}}", "graph",
                                 digest_bytes(arena, schedule.bytes, schedule.length), "kernels"));
    for (size_t i = 0; i < graph->members.count; i++) {
        const Compilation *member = graph->members.items[i];
        const Compilation *kernel =
            member->options.on_host ? NULL : build_kernel(compilation, member);
        if (!kernel && !member->options.on_host)
            return false;
        if (kernel)
            LIST_PUSH(arena, *kernels, kernel);
        json_object_set_new(json_object_get(configuration, "kernels"), member->parsed.program->name,
                            json_string(kernel ? kernel->fingerprint
                                               : digest_string(arena, member->parsed.canonical)));
    }
    return true;
}

static Text *begin(Compilation *compilation, Output output) {
    compilation->outputs[output] = (Text){.arena = compilation->arena};
    return &compilation->outputs[output];
}

static bool write_library(Compilation *compilation) {
    const ScheduledGraph *graph = compilation->graph;
    LIST(const Program *) programs = {0};
    for (size_t i = 0; i < graph->members.count; i++)
        if (graph->members.items[i]->options.on_host)
            LIST_PUSH(compilation->arena, programs, graph->members.items[i]->parsed.program);
    return !programs.count ||
           host_library_write(programs.items, programs.count, compilation->fingerprint,
                              begin(compilation, OUTPUT_LIBRARY), compilation->diagnostics);
}

/* They have no artifacts, so this gives them the members of one that tell their meaning. */
static json_t *describe_host_programs(const ScheduledGraph *graph) {
    json_t *programs = json_object();
    for (size_t i = 0; i < graph->members.count; i++) {
        const Parsed *parsed = &graph->members.items[i]->parsed;
        if (!graph->members.items[i]->options.on_host)
            continue;
        json_t *own = json_pack("{s:{s:o}}", "configuration", "consts",
                                describe_settings(&parsed->consts, graph->arena));
        artifact_add_program(own, parsed->program);
        json_object_set_new(programs, parsed->program->name, own);
    }
    return programs;
}

bool graph_write_outputs(Compilation *compilation, const Compilation *const *kernels, size_t count,
                         json_t *artifact) {
    const Target *target = compilation->options.target;
    EncodedGraph encoded;
    if (!graph_encode(&encoded, compilation->graph, target, compilation->fingerprint))
        return false;
    for (Output output = 0; output < OUTPUT_PTX; output++) {
        Text *listing = compilation->options.emit[output] ? begin(compilation, output) : NULL;
        for (size_t i = 0; listing && i < count; i++)
            text_format(listing, "%s", text_string(&kernels[i]->outputs[output]));
    }
    Text *ptx = begin(compilation, OUTPUT_PTX);
    for (size_t i = 0; i < count; i++)
        ptx_join(ptx, text_string(&kernels[i]->outputs[OUTPUT_PTX]));
    if (!count)
        ptx_write_empty(ptx, target);
    ptx_embed(ptx, encoded.interface.symbol, encoded.interface.bytes, encoded.interface.size);
    ptx_embed(ptx, encoded.schedule.symbol, encoded.schedule.bytes, encoded.schedule.size);
    header_write(&(Kernel){.program = compilation->parsed.program, .target = target},
                 compilation->fingerprint, begin(compilation, OUTPUT_HEADER));
    artifact_add_interface(artifact, compilation);
    json_object_update_new(
        artifact, json_pack("{s:o, s:{}}", "graph",
                            graph_describe(compilation->graph, encoded.retained_bytes), "kernels"));
    json_object_set_new(artifact, "host_programs", describe_host_programs(compilation->graph));
    return write_library(compilation);
}
