/* The steps from a file to its outputs, for one kernel and for a unit of several. */
#include "compiler/driver/driver.h"

#include "codegen/header.h"
#include "codegen/metadata.h"
#include "codegen/ptx.h"
#include "codegen/unit_header.h"
#include "compiler/driver/alternatives.h"
#include "compiler/driver/artifact.h"
#include "compiler/driver/cache.h"
#include "compiler/driver/choices.h"
#include "compiler/driver/digest.h"
#include "compiler/driver/fingerprint.h"
#include "compiler/driver/graph_outputs.h"
#include "compiler/driver/json.h"
#include "compiler/driver/nests_report.h"
#include "compiler/driver/tools.h"
#include "compiler/workload/workload.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(OUTPUT_LLVM - OUTPUT_INDEX == LEVEL_COUNT, "each level is an output");

const OutputKind output_kinds[OUTPUT_COUNT] = {
    [OUTPUT_SCHEDULE] = {"schedule", "schedule"},
    [OUTPUT_INDEX] = {"index", "index"},
    [OUTPUT_WORK] = {"work", "work"},
    [OUTPUT_TILE] = {"tile", "tile"},
    [OUTPUT_ASYNC] = {"async", "async"},
    [OUTPUT_THREAD] = {"thread", "thread"},
    [OUTPUT_LLVM] = {"llvm", "ll"},
    [OUTPUT_PTX] = {"ptx", "ptx"},
    [OUTPUT_CUBIN] = {"cubin", "cubin"},
    [OUTPUT_HEADER] = {"header", "h"},
    [OUTPUT_ARTIFACT] = {"artifact", "json"},
    [OUTPUT_LIBRARY] = {"library", "so"},
};

static Text *begin_output(Compilation *compilation, Output output) {
    compilation->outputs[output] = (Text){.arena = compilation->arena};
    return &compilation->outputs[output];
}

static Text *begin_listing(Compilation *compilation, Output output) {
    return compilation->options.emit[output] ? begin_output(compilation, output) : NULL;
}

static void choose_target(Compilation *compilation) {
    if (!compilation->options.target)
        compilation->options.target = target_find(DEFAULT_TARGET);
}

/* The outputs depend on it, so it is added to `inputs`. */
static const SourceFile *read_source(Compilation *compilation, const char *path) {
    paths_add(compilation->arena, &compilation->inputs, path);
    return source_file_read(compilation->arena, path, compilation->diagnostics);
}

/* What a program says of its own workload does not hold for one from a file. */
static void forget_exactness(SettingList *pins, const SourceFile *program) {
    size_t kept = 0;
    for (size_t i = 0; i < pins->count; i++)
        if (pins->items[i].location.file != program ||
            strcmp(pins->items[i].key, "exact_workload") != 0)
            pins->items[kept++] = pins->items[i];
    pins->count = kept;
}

static bool parse(Parsed *parsed, Compilation *compilation, const char *workload_path) {
    const CompileOptions *options = &compilation->options;
    Arena *arena = compilation->arena;
    FrontInput input = {
        .program = compilation->source,
        .defines = options->defines,
        .schedule = options->schedule,
        .arguments = options->arguments,
    };
    if (workload_path)
        input.workload = read_source(compilation, workload_path);
    if (!input.program || (workload_path && !input.workload) ||
        !front_parse(parsed, &input, arena, compilation->diagnostics))
        return false;
    /* The trace lines are sound. Reading again without them leaves no value of theirs behind. */
    input.skip_traces = !options->trace && parsed->has_traces;
    if (input.skip_traces && !front_parse(parsed, &input, arena, &(Diagnostics){.arena = arena}))
        return diagnose(compilation->diagnostics, SEVERITY_INTERNAL, NOWHERE,
                        "the program is unsound without its trace lines");

    if (workload_path)
        forget_exactness(&parsed->schedule, compilation->source);
    Program *program = parsed->program;
    compilation->family = program->name;
    if (options->name_suffix)
        program->name = arena_format(arena, "%s%s", program->name, options->name_suffix);
    return true;
}

bool driver_parse(Compilation *compilation) {
    const CompileOptions *options = &compilation->options;
    Arena *arena = compilation->arena;
    compilation->source = read_source(compilation, options->path);
    if (!parse(&compilation->parsed, compilation, options->workload_path))
        return false;
    compilation->other_parses = ARENA_ARRAY(arena, Parsed, options->other_workloads.count);
    for (size_t i = 0; i < options->other_workloads.count; i++)
        if (!parse(&compilation->other_parses[i], compilation, options->other_workloads.items[i]))
            return false;
    if (options->lineinfo)
        compilation->source_path = path_absolute(arena, options->path);
    if (!compilation->parsed.graph)
        return true;
    compilation->graph = graph_schedule(compilation);
    return compilation->graph;
}

const Program *driver_program_of(const Compilation *compilation, const char *kernel) {
    const ScheduledGraph *graph = compilation->graph;
    for (size_t i = 0; graph && i < graph->members.count; i++)
        if (strcmp(graph->members.items[i]->parsed.program->name, kernel) == 0)
            return graph->members.items[i]->parsed.program;
    return compilation->parsed.program;
}

static bool lower_under(Compilation *compilation, SettingList schedule, Diagnostics *diagnostics) {
    Arena *arena = compilation->arena;
    choices_profile(compilation);
    LowerInput input = {
        .program = compilation->parsed.program,
        .target = compilation->options.target,
        .schedule = schedule,
        .profile = compilation->profile,
        .sizes = workload_sizes(&compilation->parsed, arena),
        .workload_fingerprint = compilation->workload_fingerprint,
        .model = compilation->model,
        .record = compilation->record,
        .trace = compilation->options.trace,
    };
    for (Level level = 0; level < LEVEL_COUNT; level++)
        input.listings[level] = begin_listing(compilation, OUTPUT_INDEX + level);
    if (!nests_lower(compilation, &input, diagnostics))
        return false;
    if (compilation->options.emit[OUTPUT_SCHEDULE])
        nests_print(compilation, begin_output(compilation, OUTPUT_SCHEDULE));
    return true;
}

/* The user's pins go over the record's. A record whose pins cannot be had is a miss. */
static bool lower_as_recorded(Compilation *compilation) {
    Arena *arena = compilation->arena;
    RecordLookup *record = &compilation->record;
    SettingList pins = choices_read_pins(record->schedule, arena);
    for (size_t i = 0; i < compilation->parsed.schedule.count; i++)
        LIST_PUSH(arena, pins, compilation->parsed.schedule.items[i]);
    Diagnostics own = {.arena = arena};
    if (!lower_under(compilation, pins, &own)) {
        record->status = RECORD_MISS;
        record->rejection_reason = diagnostics_first_error(&own);
        return false;
    }
    for (size_t i = 0; i < own.list.count; i++)
        LIST_PUSH(compilation->diagnostics->arena, compilation->diagnostics->list,
                  own.list.items[i]);
    return true;
}

static bool run_lowering(Compilation *compilation) {
    const RecordLookup *record = &compilation->record;
    return (record->status == RECORD_HIT && record->schedule && lower_as_recorded(compilation)) ||
           lower_under(compilation, compilation->parsed.schedule, compilation->diagnostics);
}

static bool write_metadata(Compilation *compilation, MetadataBlob *blob) {
    const char *fingerprint = compilation->fingerprint ? compilation->fingerprint : "";
    if (!nests_write_metadata(blob, compilation, fingerprint))
        return false;
    compilation->metadata = (Text){.arena = compilation->arena};
    text_append(&compilation->metadata, blob->bytes, blob->size);
    return true;
}

bool driver_require_kernel(const Compilation *compilation) {
    return !compilation->graph ||
           diagnose_error(compilation->diagnostics, (Location){.file = compilation->source},
                          "name the program of one of its steps",
                          "this is a graph, where one kernel is needed");
}

bool driver_lower(Compilation *compilation) {
    MetadataBlob blob;
    choose_target(compilation);
    return driver_require_kernel(compilation) && choices_load(compilation) &&
           run_lowering(compilation) && write_metadata(compilation, &blob);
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
    Text *ptx = begin_output(compilation, OUTPUT_PTX),
         *llvm = begin_listing(compilation, OUTPUT_LLVM);
    if (!write_metadata(compilation, &blob) || !nests_write_metadata(&bare, compilation, ""))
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

static bool assemble(Compilation *compilation, const Ptxas *ptxas, Cubin *cubin) {
    if (!ptxas_assemble(ptxas, compilation->options.target,
                        text_string(&compilation->outputs[OUTPUT_PTX]), cubin,
                        compilation->diagnostics))
        return false;
    text_append(begin_output(compilation, OUTPUT_CUBIN), cubin->bytes, cubin->length);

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

static bool record_usage(const Compilation *compilation, const Cubin *cubin, json_t *artifact) {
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

/* What one set of outputs is made from: the compilation's own program, or a unit's members. */
typedef struct {
    Ptxas ptxas;
    const char *unit_name;
    const Compilation *const *members;
    size_t member_count;
} Recipe;

typedef bool Make(Compilation *compilation, const Recipe *recipe, json_t *artifact);

static bool make_kernel(Compilation *compilation, const Recipe *recipe, json_t *artifact) {
    if (!(compilation->kernel.program || run_lowering(compilation)) ||
        !alternatives_lower(compilation) || !generate_ptx(compilation))
        return false;
    artifact_add_kernel(artifact, compilation);
    if (compilation->options.for_unit)
        return true;

    Cubin cubin = {0};
    Kernel called = *nests_lead(compilation);
    called.program = compilation->kernel.program;
    header_write(&called, compilation->fingerprint, begin_output(compilation, OUTPUT_HEADER));
    return assemble(compilation, &recipe->ptxas, &cubin) &&
           record_usage(compilation, &cubin, artifact);
}

/* A member may have come from the cache, with only its artifact. */
bool driver_is_planned_on_host(const Compilation *member) {
    json_t *artifact = json_read(&member->outputs[OUTPUT_ARTIFACT]);
    const char *plan = "";
    json_unpack(artifact, "{s:{s:s}}", "scheduler", "plan", &plan);
    bool on_host = strcmp(plan, "host") == 0;
    json_decref(artifact);
    return on_host;
}

static bool assemble_members(Compilation *whole, const Recipe *recipe, json_t *artifact) {
    Cubin cubin = {0};
    bool made = assemble(whole, &recipe->ptxas, &cubin);
    for (size_t i = 0; made && i < recipe->member_count; i++)
        made = record_usage(whole, &cubin, artifact_add_member(artifact, recipe->members[i]));
    return made;
}

static bool make_graph(Compilation *compilation, const Recipe *recipe, json_t *artifact) {
    return graph_write_outputs(compilation, recipe->members, recipe->member_count, artifact) &&
           assemble_members(compilation, recipe, artifact);
}

static bool make_unit(Compilation *unit, const Recipe *recipe, json_t *artifact) {
    Text *ptx = begin_output(unit, OUTPUT_PTX);
    UnitKernel *kernels = ARENA_ARRAY(unit->arena, UnitKernel, recipe->member_count);
    for (size_t i = 0; i < recipe->member_count; i++) {
        const Compilation *member = recipe->members[i];
        ptx_join(ptx, text_string(&member->outputs[OUTPUT_PTX]));
        kernels[i] =
            (UnitKernel){member->parsed.program, member->family, driver_is_planned_on_host(member)};
    }
    Unit description = {recipe->unit_name, unit->options.target, unit->fingerprint,
                        kernels,           recipe->member_count, unit->options.trace};
    unit_header_write(&description, begin_output(unit, OUTPUT_HEADER), unit->diagnostics);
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

static bool build_graph(Compilation *compilation, Recipe *recipe) {
    CompilationList kernels = {0};
    json_t *configuration = configuration_of_kernel(compilation, &recipe->ptxas);
    if (!graph_build_kernels(&kernels, compilation, configuration)) {
        json_decref(configuration);
        return false;
    }
    recipe->members = kernels.items;
    recipe->member_count = kernels.count;
    return load_or_make(compilation, configuration, make_graph, recipe);
}

bool driver_build(Compilation *compilation) {
    Recipe recipe = {0};
    choose_target(compilation);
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
    choose_target(unit);
    /* The listings are the members'. */
    memset(unit->options.emit, 0, OUTPUT_PTX * sizeof *unit->options.emit);
    return find_ptxas(&recipe.ptxas, unit) &&
           load_or_make(unit, configuration_of_unit(name, sorted, count), make_unit, &recipe);
}
