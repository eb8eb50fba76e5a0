/* The passes of the lowering, in order. */
#include "compiler/lower/thread/emitter.h"
#include "compiler/search/loops/loops.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"
#include "runtime/metadata.h"

#include <math.h>
#include <string.h>

static void estimate_extents(Sketch *sketch, const LowerInput *input) {
    for (int index = 0; index < (int)sketch->program->indices.count; index++) {
        int64_t fixed = index_fixed_extent(sketch->program, index);
        IndexProfile *profile = &sketch->profile[index];
        *profile = fixed >= 0 ? (IndexProfile){true, (double)fixed, .longest = fixed}
                              : input->profile[index];
        sketch->extents[index] = profile->known ? profile->mean : GUESSED_EXTENT;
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
static Emitter *emit_sketch(const Sketch *sketch, Kernel *kernel) {
    Emitter *emitter = emitter_create(sketch, kernel);
    bool emitted = emits_within_limit(emitter);
    emitter->builder->on_full = NULL;
    if (emitted)
        return emitter;
    diagnose_error(sketch->diagnostics, emitter->builder->location,
                   "pin smaller tiles, or split the program; a temporary is computed again for "
                   "each subscript that it is read at, and in each loop that reads it",
                   "the kernel would have more than %d instructions", MOST_INSTRUCTIONS);
    return NULL;
}

/* Designs and emits the kernel for one tiling, and returns its shared memory; -1 after an error.
 * The scratch that exchanges take is known only afterwards, and may cost the ring a stage. */
static int realize(Sketch *sketch, Kernel *kernel, Emitter **emitter) {
    if (!plan_buffers(sketch))
        return -1;
    int scratch_bytes = 0, total = plan_shared_memory(sketch, scratch_bytes);
    if (total > sketch->target->shared_bytes)
        return total;
    if (!plan_work(sketch))
        return -1;
    plan_order(sketch);
    choose_slicings(sketch);
    if (!tiling_verify(sketch, &sketch->tiling))
        return -1;
    for (size_t i = 0; i < sketch->slicings.count; i++)
        if (!tiling_verify(sketch, &sketch->slicings.items[i].tiling))
            return -1;
    for (;;) {
        *emitter = emit_sketch(sketch, kernel);
        if (!*emitter)
            return -1;
        if ((*emitter)->scratch_bytes <= scratch_bytes)
            return total;
        scratch_bytes = (*emitter)->scratch_bytes;
        total = plan_shared_memory(sketch, scratch_bytes);
        if (total > sketch->target->shared_bytes)
            return total;
    }
}

static bool refuse_shared_memory(const Sketch *sketch, int bytes) {
    Location location = sketch->options.stages.location;
    for (int index = 0; index < MAX_INDICES && !location.file; index++)
        location = sketch->options.tile[index].location;
    diagnose(sketch->diagnostics, SEVERITY_ERROR, location,
             "this schedule needs %d bytes of shared memory, and %s has %d", bytes,
             sketch->target->name, sketch->target->shared_bytes);
    return diagnose_hint(sketch->diagnostics, "pin fewer stages or smaller tiles");
}

/* Takes smaller tiles until the kernel fits in shared memory. */
static Emitter *fit_kernel(Sketch *sketch, Kernel *kernel) {
    Emitter *emitter = NULL;
    int bytes = 0;
    for (int budget = sketch->target->shared_bytes; budget;
         budget = lower_shared_budget(sketch->target, budget, bytes)) {
        if (!choose_tiling(sketch, budget))
            return NULL;
        bytes = realize(sketch, kernel, &emitter);
        if (bytes < 0)
            return NULL;
        if (bytes <= sketch->target->shared_bytes) {
            kernel->shared_bytes = bytes;
            return emitter;
        }
    }
    refuse_shared_memory(sketch, bytes);
    return NULL;
}

static void settle_tasks(Sketch *sketch) {
    delay_stores(sketch->program);
    simplify_values(sketch->program);
    promote_axes(sketch);
    narrow_masked_axes(sketch);
    split_tasks(sketch);
}

static Emitter *lower_as_one(Sketch *sketch) {
    fuse_indices(sketch);
    scan_recurrences(sketch);
    lead_with_longest_fold(sketch);
    sketch->short_rows = find_short_rows(sketch);
    if (!sketch->short_rows)
        introduce_fold(sketch);
    shorten_exponentials(sketch->program);
    if (!program_verify(sketch->program, sketch->diagnostics))
        return NULL;
    analyze(&sketch->analysis, sketch->program);
    limit_runs(sketch);
    return fit_kernel(sketch, ARENA_NEW(sketch->arena, Kernel));
}

static bool has_room_for_maps(const Kernel *kernel, Diagnostics *quiet) {
    return kernel->maps.count <= METADATA_MAX_MAPS ||
           diagnose(quiet, SEVERITY_ERROR, NOWHERE, "its stages need more than %d tensor maps",
                    METADATA_MAX_MAPS);
}

/* The same two loops as for one sketch. */
static Emitter *fit_graph(const Sketch *whole, const Partition *partition, Kernel *kernel,
                          Diagnostics *quiet) {
    int room = whole->target->shared_bytes;
    for (int budget = room, bytes; budget;
         budget = lower_shared_budget(whole->target, budget, bytes)) {
        StageGraph *graph = plan_graph(whole, partition, budget, quiet);
        if (!graph)
            return NULL;
        for (int scratch_bytes = 0; (bytes = share_memory(graph, scratch_bytes)) <= room;) {
            Emitter *emitter = emit_sketch(graph->lead, kernel);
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

static Sketch *sketch_copy(const Sketch *sketch) {
    Sketch *copy = arena_copy(sketch->arena, sketch, 1, sizeof *sketch);
    copy->program = program_copy(sketch->program);
    return copy;
}

/* Sets `obstacle` if the program cannot be a stage graph, which is not an error by itself. */
static Emitter *lower_as_graph(Sketch *whole, const char **obstacle) {
    Partition *partition = ARENA_NEW(whole->arena, Partition);
    *obstacle = partition_stages(partition, whole);
    if (!*obstacle && !schedule_allows_graph(&whole->options))
        *obstacle = "the schedule pins another policy, plan, merge or pipeline";
    if (*obstacle)
        return NULL;
    analyze(&whole->analysis, whole->program);
    Diagnostics quiet = {.arena = whole->arena};
    Emitter *emitter = fit_graph(whole, partition, ARENA_NEW(whole->arena, Kernel), &quiet);
    if (!emitter && !diagnostics_failed(whole->diagnostics))
        *obstacle = quiet.list.items[quiet.list.count - 1].message;
    return emitter;
}

/* For a program without a reshare. */
static void take_apart(Sketch *sketch) {
    fold_long_products(sketch);
    lead_with_narrowest_fold(sketch);
    sketch->demoted = demote_repeating_tasks(sketch);
}

/* A stage graph cuts no fold, and only the workload can say what that costs. */
static bool might_gain_by_phases(const Sketch *sketch) {
    return sketch->tiling.on_tensor_cores &&
           (sketch->work.split_stage < 0 || sketch->work.selection->problem->counted);
}

/* One kernel has one pipelined fold, and a stage graph has one in each phase. */
static Emitter *lower_as_quicker(Sketch *sketch) {
    Sketch *apart = sketch_copy(sketch);
    Emitter *one = lower_as_one(sketch);
    if (!one || !might_gain_by_phases(sketch))
        return one;
    Diagnostics *quiet = apart->diagnostics = ARENA_NEW(sketch->arena, Diagnostics);
    quiet->arena = sketch->arena;
    take_apart(apart);
    Emitter *graph = lower_as_graph(apart, &(const char *){0});
    if (!graph || kernel_us(graph->sketch) >= kernel_us(sketch))
        return one;
    for (size_t i = 0; i < graph->sketch->graph->phases.count; i++)
        graph->sketch->graph->phases.items[i].sketch->diagnostics = sketch->diagnostics;
    return graph;
}

static Emitter *lower_program(Sketch *sketch) {
    const Pin *pin = pin_for_graph(&sketch->options);
    const Stage *reshare = first_reshare(sketch->program);
    if (!reshare)
        settle_tasks(sketch);
    if (!reshare && !pin)
        return lower_as_quicker(sketch);
    if (!reshare)
        take_apart(sketch);
    Emitter *emitter = lower_as_graph(sketch_copy(sketch), &sketch->no_graph);
    if (!sketch->no_graph)
        return emitter;
    if (pin) {
        diagnose(sketch->diagnostics, SEVERITY_ERROR, pin->location, "%s=%s is not possible: %s",
                 pin->setting->key, pin->setting->value, sketch->no_graph);
        return NULL;
    }
    diagnose(sketch->diagnostics, SEVERITY_PERFORMANCE, reshare->location,
             "one CTA runs all the stages of a task tile: %s", sketch->no_graph);
    settle_tasks(sketch);
    return lower_as_one(sketch);
}

static const Emitter *lower_input(const LowerInput *input, Arena *arena, Diagnostics *diagnostics) {
    Sketch *sketch = ARENA_NEW(arena, Sketch);
    sketch->arena = arena;
    sketch->diagnostics = diagnostics;
    sketch->target = input->target;
    sketch->trace = input->trace;
    sketch->model = input->model;
    sketch->input = input;
    sketch->program = program_copy(input->program);
    if (!options_parse(&sketch->options, &input->schedule, sketch->program, diagnostics))
        return NULL;
    estimate_extents(sketch, input);
    /* A stage graph needs the two passes that this would join. */
    if (!pin_for_graph(&sketch->options))
        normalize_softmax(sketch->program);
    mark_rough_values(sketch->program);
    return lower_program(sketch);
}

Quote lower_price(const LowerInput *input, Arena *arena) {
    const Emitter *emitter = lower_input(input, arena, &(Diagnostics){.arena = arena});
    if (!emitter)
        return (Quote){.us = INFINITY};
    code_remove_dead(arena, &emitter->kernel->code);
    Quote price = {.us = sketch_us(emitter->sketch, emitter->kernel)};
    find_bottleneck(&price, emitter->sketch);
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

    lowered->emitter = emitter;
    lowered->selection = emitter->sketch->work.selection;
    return true;
}
