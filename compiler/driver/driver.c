/* The steps from a parsed program to its outputs, for one kernel, a graph or a unit. */
#include "compiler/driver/driver.h"

#include "codegen/header.h"
#include "codegen/metadata.h"
#include "codegen/ptx.h"
#include "codegen/unit_header.h"
#include "compiler/driver/alternatives.h"
#include "compiler/driver/artifact.h"
#include "compiler/driver/assemble.h"
#include "compiler/driver/bundles.h"
#include "compiler/driver/cache.h"
#include "compiler/driver/choices.h"
#include "compiler/driver/fingerprint.h"
#include "compiler/driver/graph_outputs.h"
#include "compiler/driver/nests.h"
#include "compiler/driver/tools.h"
#include "compiler/support/digest.h"
#include "compiler/support/json.h"
#include "runtime/cubin.h"

#include <stdlib.h>
#include <string.h>

bool driver_parse(Compilation *compilation) {
    if (!compilation_parse(compilation))
        return false;
    if (!compilation->parsed.graph)
        return true;
    ScheduledGraph *graph = graph_schedule(compilation);
    compilation->graph = graph;
    return graph && alternatives_schedule(compilation, graph);
}

const Program *driver_program_of(const Compilation *compilation, const char *kernel) {
    MemberList members = graph_all_members(compilation->graph);
    for (size_t i = 0; i < members.count; i++)
        if (strcmp(members.items[i]->parsed.program->name, kernel) == 0)
            return members.items[i]->parsed.program;
    return compilation->parsed.program;
}

/* Of the PTX and of how it is launched. `blob` has no fingerprint, which changes with any edit to
 * dfc. */
static const char *digest_code(const Text *ptx, const MetadataBlob *blob) {
    Text code = {.arena = ptx->arena};
    text_append(&code, ptx->bytes, ptx->length);
    text_append(&code, blob->bytes, blob->size);
    return digest_bytes(ptx->arena, code.bytes, code.length);
}

/* Adds its code and its metadata to the compilation's PTX. */
static bool generate_nest(Compilation *compilation, LoweredNest *nest, Text *llvm) {
    Text module = {.arena = compilation->arena};
    MetadataBlob blob;
    if (!metadata_write(&blob, &nest->kernel, "", compilation->arena, compilation->diagnostics) ||
        !ptx_generate(&nest->kernel, nest->kernel.program->name, &module, llvm,
                      compilation->diagnostics))
        return false;
    nest->code_digest = digest_code(&module, &blob);
    ptx_embed(&module, blob.symbol, blob.bytes, blob.size);
    ptx_join(&compilation->outputs[OUTPUT_PTX], text_string(&module));
    return true;
}

static bool generate_ptx(Compilation *compilation) {
    const Nesting *nesting = compilation->nesting;
    const Kernel *kernel = &compilation->kernel;
    MetadataBlob blob, bare;
    Text *ptx = compilation_begin_output(compilation, OUTPUT_PTX),
         *llvm = compilation_begin_listing(compilation, OUTPUT_LLVM);
    if (!nests_keep_metadata(compilation, &blob) || !nests_write_metadata(&bare, compilation, ""))
        return false;
    if (!schedule_is_split(nesting->schedule) &&
        !ptx_generate(kernel, kernel->program->name, ptx, llvm, compilation->diagnostics))
        return false;
    for (size_t i = 0; i < nesting->split.conditions.count; i++)
        if (!generate_nest(compilation, &nesting->nests[i], llvm))
            return false;
    compilation->code_digest = digest_code(ptx, &bare);
    ptx_embed(ptx, blob.symbol, blob.bytes, blob.size);
    for (size_t i = 0; i < compilation->others.count; i++) {
        Compilation *other = &compilation->others.items[i];
        if (other->repeats)
            continue;
        if (!generate_ptx(other))
            return false;
        ptx_join(ptx, text_string(&other->outputs[OUTPUT_PTX]));
    }
    return true;
}

/* What one set of outputs is made from: the compilation's own program, or a unit's members. */
typedef struct {
    Ptxas ptxas;
    const char *unit_name;
    const Compilation *const *members;
    size_t member_count;
} Recipe;

typedef bool Make(Compilation *compilation, const Recipe *recipe, json_t *artifact);

static bool make_kernel(Compilation *compilation, const Recipe *recipe, json_t *artifact) {
    if (!(compilation->kernel.program || lowering_run(compilation)) ||
        !alternatives_lower(compilation) || !generate_ptx(compilation))
        return false;
    artifact_add_kernel(artifact, compilation);
    if (compilation->options.for_unit)
        return true;

    Kernel called = *nests_lead(compilation);
    called.program = compilation->kernel.program;
    header_write(&called, compilation->fingerprint,
                 compilation_begin_output(compilation, OUTPUT_HEADER));
    return driver_assemble(compilation, &recipe->ptxas, artifact);
}

/* A member may have come from the cache, with only its artifact. */
static bool is_planned_on_host(const Compilation *member) {
    json_t *artifact = json_read(&member->outputs[OUTPUT_ARTIFACT]);
    const char *plan = "";
    json_unpack(artifact, "{s:{s:s}}", "scheduler", "plan", &plan);
    bool on_host = strcmp(plan, "host") == 0;
    json_decref(artifact);
    return on_host;
}

static bool assemble_members(Compilation *whole, const Recipe *recipe, json_t *artifact) {
    for (size_t i = 0; i < recipe->member_count; i++)
        artifact_add_member(artifact, recipe->members[i]);
    return whole->options.for_unit || driver_assemble(whole, &recipe->ptxas, artifact);
}

/* In a persistent graph, replaces each of `kernels` by the step as the bundle holds it. */
static bool build_guests(const ScheduledGraph *graph, const Compilation **kernels, size_t count) {
    for (size_t i = 0; graph_is_persistent(graph) && i < graph->members.count; i++) {
        Compilation *guest = graph->members.items[i];
        guest->options.for_unit = true;
        if (!driver_build(guest))
            return false;
        for (size_t n = 0; n < count; n++)
            if (kernels[n]->parsed.program == guest->parsed.program)
                kernels[n] = guest;
    }
    return true;
}

static bool make_graph(Compilation *compilation, const Recipe *recipe, json_t *artifact) {
    size_t count = recipe->member_count;
    const Compilation **kernels =
        arena_copy(compilation->arena, recipe->members, count, sizeof *kernels);
    ScheduledGraph *graph = driver_bundle(compilation, compilation->graph, recipe->members, count);
    if (!graph || !build_guests(graph, kernels, count))
        return false;
    graph->alternatives.count = graph->alternatives.capacity = 0;
    for (size_t i = 0; i < compilation->graph->alternatives.count; i++) {
        const ScheduledGraph *other = driver_bundle(
            compilation, compilation->graph->alternatives.items[i], recipe->members, count);
        if (!other || !build_guests(other, kernels, count))
            return false;
        LIST_PUSH(compilation->arena, graph->alternatives, other);
    }
    Recipe final = {recipe->ptxas, .members = kernels, .member_count = count};
    return graph_write_outputs(compilation, graph, kernels, count, artifact) &&
           assemble_members(compilation, &final, artifact);
}

static bool check_unit_names(const Compilation *unit, const Recipe *recipe) {
    for (size_t i = 0; i < recipe->member_count; i++) {
        const char *graph = recipe->members[i]->parsed.program->name;
        for (size_t n = 0; recipe->members[i]->graph && n < recipe->member_count; n++) {
            const char *name = recipe->members[n]->parsed.program->name;
            if (dfcrt_names_a_member(name, graph))
                return diagnose_error(unit->diagnostics, NOWHERE, "give it another `name`",
                                      "'%s' is named like a kernel of the graph '%s'", name, graph);
        }
    }
    return true;
}

static bool make_unit(Compilation *unit, const Recipe *recipe, json_t *artifact) {
    if (!check_unit_names(unit, recipe))
        return false;
    Text *ptx = compilation_begin_output(unit, OUTPUT_PTX);
    UnitKernel *kernels = ARENA_ARRAY(unit->arena, UnitKernel, recipe->member_count);
    for (size_t i = 0; i < recipe->member_count; i++) {
        const Compilation *member = recipe->members[i];
        ptx_join(ptx, text_string(&member->outputs[OUTPUT_PTX]));
        kernels[i] =
            (UnitKernel){member->parsed.program, member->family, is_planned_on_host(member)};
    }
    Unit description = {recipe->unit_name, unit->options.target, unit->fingerprint,
                        kernels,           recipe->member_count, unit->options.trace};
    unit_header_write(&description, compilation_begin_output(unit, OUTPUT_HEADER),
                      unit->diagnostics);
    return assemble_members(unit, recipe, artifact);
}

/* Takes over `configuration`. */
static bool load_or_make(Compilation *compilation, json_t *configuration, Make *make,
                         const Recipe *recipe) {
    compilation->fingerprint = fingerprint_of(configuration, compilation->arena);
    json_t *artifact = artifact_begin(compilation, configuration);

    /* The warnings of an earlier lowering cannot be told from the rest, so it is not stored. */
    bool storable = !compilation->kernel.program;
    size_t first_warning = compilation->diagnostics->list.count;
    if (cache_load(compilation) || !make(compilation, recipe, artifact)) {
        json_decref(artifact);
        return compilation->cached;
    }
    artifact_finish(artifact, compilation);
    if (storable)
        cache_store(compilation, first_warning);
    return true;
}

static bool find_ptxas(Ptxas *ptxas, Compilation *compilation) {
    if (!tools_find_ptxas(ptxas, compilation->options.cache_directory, compilation->diagnostics))
        return false;
    paths_add(compilation->arena, &compilation->inputs, ptxas->path);
    return true;
}

typedef LIST(const Compilation *) CompilationList;

static bool check_graph_options(const Compilation *compilation) {
    Location file = {.file = compilation->source};
    if (compilation->options.for_unit && graph_has_host_programs(compilation->graph))
        return diagnose_error(compilation->diagnostics, file, "compile it without --unit",
                              "a graph with steps on the host has a library of its own, and cannot "
                              "be part of a unit");
    return true;
}

static const Compilation *build_kernel(Compilation *whole, const Compilation *member) {
    Compilation *kernel = arena_copy(whole->arena, member, 1, sizeof *member);
    kernel->options.target = whole->options.target;
    kernel->options.for_unit = true;
    kernel->inputs = (PathList){0};
    if (!driver_build(kernel))
        return NULL;
    if (!is_planned_on_host(kernel))
        return kernel;
    diagnose_error(whole->diagnostics, (Location){.file = whole->source},
                   "the lengths of a step may exist only on the GPU; set plan=device",
                   "%s is planned on the host, which no kernel of a graph can be", kernel->family);
    return NULL;
}

/* Builds the kernels `for_unit`, and adds them and the schedule to the graph's `configuration`. */
static bool build_graph_kernels(CompilationList *kernels, Compilation *compilation,
                                json_t *configuration) {
    const ScheduledGraph *graph = compilation->graph;
    Arena *arena = compilation->arena;
    if (!check_graph_options(compilation))
        return false;
    Text schedule = {.arena = arena};
    for (size_t number = 0; number <= graph->alternatives.count; number++) {
        EncodedGraph encoded;
        if (!graph_encode(&encoded, graph_alternative(graph, number), compilation->options.target,
                          ""))
            return false;
        text_append(&schedule, encoded.interface.bytes, encoded.interface.size);
        text_append(&schedule, encoded.schedule.bytes, encoded.schedule.size);
    }
    json_object_update_new(
        configuration, json_pack("{s:s, s:{}}", "graph",
                                 digest_bytes(arena, schedule.bytes, schedule.length), "kernels"));
    MemberList members = graph_all_members(graph);
    for (size_t i = 0; i < members.count; i++) {
        const Compilation *member = members.items[i];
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

static bool build_graph(Compilation *compilation, Recipe *recipe) {
    CompilationList kernels = {0};
    json_t *configuration = configuration_of_kernel(compilation, &recipe->ptxas);
    if (!build_graph_kernels(&kernels, compilation, configuration)) {
        json_decref(configuration);
        return false;
    }
    recipe->members = kernels.items;
    recipe->member_count = kernels.count;
    return load_or_make(compilation, configuration, make_graph, recipe);
}

bool driver_build(Compilation *compilation) {
    Recipe recipe = {0};
    compilation_choose_target(compilation);
    if (!choices_load(compilation) || !alternatives_begin(compilation) ||
        !find_ptxas(&recipe.ptxas, compilation))
        return false;
    if (compilation->graph)
        return build_graph(compilation, &recipe);
    return load_or_make(compilation, configuration_of_kernel(compilation, &recipe.ptxas),
                        make_kernel, &recipe);
}

static int compare_names(const void *left, const void *right) {
    const Compilation *const *one = left, *const *other = right;
    return strcmp((*one)->parsed.program->name, (*other)->parsed.program->name);
}

bool driver_build_unit(Compilation *unit, const char *name, const Compilation *const *members,
                       size_t count) {
    const Compilation **sorted = arena_copy(unit->arena, members, count, sizeof *members);
    qsort(sorted, count, sizeof *sorted, compare_names);
    Recipe recipe = {.unit_name = name, .members = sorted, .member_count = count};
    compilation_choose_target(unit);
    /* The listings are the members'. */
    memset(unit->options.emit, 0, OUTPUT_PTX * sizeof *unit->options.emit);
    return find_ptxas(&recipe.ptxas, unit) &&
           load_or_make(unit, configuration_of_unit(name, sorted, count), make_unit, &recipe);
}
