/* The passes of the lowering, in order. */
#include "compiler/lower/index/passes.h"
#include "compiler/lower/report/report.h"
#include "compiler/lower/stages/graph.h"
#include "compiler/lower/work/scheduler/selection.h"
#include "runtime/metadata.h"

#include <math.h>
#include <string.h>

enum { MOST_FRUGALITY = 9 };

static void estimate_extents(Design *design, const LowerInput *input) {
    for (int index = 0; index < (int)design->program->indices.count; index++) {
        int64_t fixed = index_fixed_extent(design->program, index);
        IndexProfile *profile = &design->profile[index];
        *profile = fixed >= 0 ? (IndexProfile){true, (double)fixed, .longest = fixed}
                              : input->profile[index];
        design->extents[index] = profile->known ? profile->mean : GUESSED_EXTENT;
    }
}

static bool emits_within_limit(Emitter *emitter) {
    jmp_buf on_full;
    if (setjmp(on_full))
        return false;
    emitter->builder->on_full = &on_full;
    emit_kernel(emitter);
    return true;
}

/* Returns NULL after an error. */
static Emitter *emit_design(const Design *design, Kernel *kernel) {
    Emitter *emitter = emitter_create(design, kernel);
    bool emitted = emits_within_limit(emitter);
    emitter->builder->on_full = NULL;
    if (emitted)
        return emitter;
    diagnose_error(design->diagnostics, emitter->builder->location,
                   "pin smaller tiles, or split the program; a temporary is computed again for "
                   "each subscript that it is read at, and in each loop that reads it",
                   "the kernel would have more than %d instructions", MOST_INSTRUCTIONS);
    return NULL;
}

/* Designs and emits the kernel for one tiling, and returns its shared memory; -1 after an error.
 * The scratch that exchanges take is known only afterwards, and may cost the ring a stage. */
static int realize(Design *design, Kernel *kernel, Emitter **emitter) {
    if (!plan_buffers(design))
        return -1;
    int scratch_bytes = 0, total = plan_shared_memory(design, scratch_bytes);
    if (total > design->target->shared_bytes)
        return total;
    if (!plan_work(design))
        return -1;
    plan_order(design);
    choose_slicings(design);
    if (!tiling_verify(design, &design->tiling))
        return -1;
    for (size_t i = 0; i < design->slicings.count; i++)
        if (!tiling_verify(design, &design->slicings.items[i].tiling))
            return -1;
    for (;;) {
        *emitter = emit_design(design, kernel);
        if (!*emitter)
            return -1;
        if ((*emitter)->scratch_bytes <= scratch_bytes)
            return total;
        scratch_bytes = (*emitter)->scratch_bytes;
        total = plan_shared_memory(design, scratch_bytes);
        if (total > design->target->shared_bytes)
            return total;
    }
}

static bool refuse_shared_memory(const Design *design, int bytes) {
    Location location = design->options.stages.location;
    for (int index = 0; index < MAX_INDICES && !location.file; index++)
        location = design->options.tile[index].location;
    diagnose(design->diagnostics, SEVERITY_ERROR, location,
             "this schedule needs %d bytes of shared memory, and %s has %d", bytes,
             design->target->name, design->target->shared_bytes);
    return diagnose_hint(design->diagnostics, "pin fewer stages or smaller tiles");
}

/* Takes smaller tiles until the kernel fits in shared memory. */
static Emitter *fit_kernel(Design *design, Kernel *kernel) {
    Emitter *emitter = NULL;
    int bytes = 0;
    for (int frugality = 0; frugality <= MOST_FRUGALITY; frugality++) {
        if (!choose_tiling(design, frugality))
            return NULL;
        bytes = realize(design, kernel, &emitter);
        if (bytes < 0)
            return NULL;
        if (bytes <= design->target->shared_bytes) {
            kernel->shared_bytes = bytes;
            return emitter;
        }
    }
    refuse_shared_memory(design, bytes);
    return NULL;
}

static void settle_tasks(Design *design) {
    delay_stores(design->program);
    simplify_values(design->program);
    promote_axes(design);
    narrow_masked_axes(design);
    split_tasks(design);
}

static Emitter *lower_as_one(Design *design) {
    fuse_indices(design);
    scan_recurrences(design);
    lead_with_longest_fold(design);
    design->short_rows = find_short_rows(design);
    if (!design->short_rows)
        introduce_fold(design);
    shorten_exponentials(design->program);
    if (!program_verify(design->program, design->diagnostics))
        return NULL;
    analyze(&design->analysis, design->program);
    limit_runs(design);
    return fit_kernel(design, ARENA_NEW(design->arena, Kernel));
}

static bool has_room_for_maps(const Kernel *kernel, Diagnostics *quiet) {
    return kernel->maps.count <= METADATA_MAX_MAPS ||
           diagnose(quiet, SEVERITY_ERROR, NOWHERE, "its stages need more than %d tensor maps",
                    METADATA_MAX_MAPS);
}

/* The same two loops as for one design. */
static Emitter *fit_graph(const Design *whole, const Partition *partition, Kernel *kernel,
                          Diagnostics *quiet) {
    int room = whole->target->shared_bytes;
    for (int frugality = 0; frugality <= MOST_FRUGALITY; frugality++) {
        StageGraph *graph = plan_graph(whole, partition, frugality, quiet);
        if (!graph)
            return NULL;
        for (int scratch_bytes = 0, bytes; (bytes = share_memory(graph, scratch_bytes)) <= room;) {
            Emitter *emitter = emit_design(graph->lead, kernel);
            kernel->shared_bytes = bytes;
            if (!emitter || !has_room_for_maps(kernel, quiet))
                return NULL;
            if (emitter->scratch_bytes <= scratch_bytes)
                return emitter;
            scratch_bytes = emitter->scratch_bytes;
        }
    }
    diagnose(quiet, SEVERITY_ERROR, NOWHERE, "its stages do not fit in shared memory together");
    return NULL;
}

static Design *design_copy(const Design *design) {
    Design *copy = arena_copy(design->arena, design, 1, sizeof *design);
    copy->program = program_copy(design->program);
    return copy;
}

/* Sets `obstacle` if the program cannot be a stage graph, which is not an error by itself. */
static Emitter *lower_as_graph(Design *whole, const char **obstacle) {
    Partition *partition = ARENA_NEW(whole->arena, Partition);
    *obstacle = partition_stages(partition, whole);
    if (!*obstacle && !schedule_allows_graph(&whole->options))
        *obstacle = "the schedule pins another policy, plan, merge or pipeline";
    if (*obstacle)
        return NULL;
    analyze(&whole->analysis, whole->program);
    if (has_tensor_products(whole))
        enlarge_workload(whole);
    Diagnostics quiet = {.arena = whole->arena};
    Emitter *emitter = fit_graph(whole, partition, ARENA_NEW(whole->arena, Kernel), &quiet);
    if (!emitter && !diagnostics_failed(whole->diagnostics))
        *obstacle = quiet.list.items[quiet.list.count - 1].message;
    return emitter;
}

/* For a program without a reshare. */
static void take_apart(Design *design) {
    fold_long_products(design);
    lead_with_narrowest_fold(design);
    design->demoted = demote_repeating_tasks(design);
}

/* A stage graph cuts no fold, and only the workload can say what that costs. */
static bool might_gain_by_phases(const Design *design) {
    return design->tiling.on_tensor_cores &&
           (design->work.split_stage < 0 || design->work.selection->problem->counted);
}

/* One kernel has one pipelined fold, and a stage graph has one in each phase. */
static Emitter *lower_as_quicker(Design *design) {
    Design *apart = design_copy(design);
    Emitter *one = lower_as_one(design);
    if (!one || !might_gain_by_phases(design))
        return one;
    Diagnostics *quiet = apart->diagnostics = ARENA_NEW(design->arena, Diagnostics);
    quiet->arena = design->arena;
    take_workload(apart, design);
    take_apart(apart);
    Emitter *graph = lower_as_graph(apart, &(const char *){0});
    if (!graph || graph_us(graph->design->graph) >= kernel_us(design))
        return one;
    for (size_t i = 0; i < graph->design->graph->phases.count; i++)
        graph->design->graph->phases.items[i].design->diagnostics = design->diagnostics;
    return graph;
}

static Emitter *lower_program(Design *design) {
    const Pin *pin = pin_for_graph(&design->options);
    const Stage *reshare = first_reshare(design->program);
    if (!reshare)
        settle_tasks(design);
    if (!reshare && !pin)
        return lower_as_quicker(design);
    if (!reshare)
        take_apart(design);
    Emitter *emitter = lower_as_graph(design_copy(design), &design->no_graph);
    if (!design->no_graph)
        return emitter;
    if (pin) {
        diagnose(design->diagnostics, SEVERITY_ERROR, pin->location, "%s=%s is not possible: %s",
                 pin->setting->key, pin->setting->value, design->no_graph);
        return NULL;
    }
    diagnose(design->diagnostics, SEVERITY_PERFORMANCE, reshare->location,
             "one CTA runs all the stages of a task tile: %s", design->no_graph);
    settle_tasks(design);
    return lower_as_one(design);
}

static const Emitter *lower_input(const LowerInput *input, Arena *arena, Diagnostics *diagnostics) {
    Design *design = ARENA_NEW(arena, Design);
    design->arena = arena;
    design->diagnostics = diagnostics;
    design->target = input->target;
    design->trace = input->trace;
    design->model = input->model;
    design->input = input;
    design->program = program_copy(input->program);
    if (!options_parse(&design->options, &input->schedule, design->program, diagnostics))
        return NULL;
    estimate_extents(design, input);
    /* A stage graph needs the two passes that this would join. */
    if (!pin_for_graph(&design->options))
        normalize_softmax(design->program);
    mark_rough_values(design->program);
    return lower_program(design);
}

Quote lower_price(const LowerInput *input, Arena *arena) {
    const Emitter *emitter = lower_input(input, arena, &(Diagnostics){.arena = arena});
    if (!emitter)
        return (Quote){.us = INFINITY};
    code_remove_dead(arena, &emitter->kernel->code);
    Quote price = {.us = design_us(emitter->design, emitter->kernel)};
    find_bottleneck(&price, emitter->design);
    price.enlarged = emitter->design->enlarged;
    return price;
}

bool lower(Lowered *lowered, const LowerInput *input, Arena *arena, Diagnostics *diagnostics) {
    const Emitter *emitter = lower_input(input, arena, diagnostics);
    if (!emitter)
        return false;
    code_remove_dead(arena, &emitter->kernel->code);
    lowered->kernel = *emitter->kernel;
    if (!kernel_verify(&lowered->kernel, diagnostics))
        return false;
    if (code_is_long(&lowered->kernel.code)) {
        diagnose(
            diagnostics, SEVERITY_WARNING, NOWHERE,
            "%s has %zu instructions, and a cubin with more than %d in a kernel is optimised less",
            input->program->name, lowered->kernel.code.length, LONG_CODE);
        diagnose_hint(diagnostics, "pin smaller tiles, or split the program");
    }

    lowered->selection = emitter->design->work.selection;
    lowered->decisions = report_decisions(emitter);
    list_levels(emitter->design, &lowered->kernel, lowered->decisions, input->listings);
    return true;
}
