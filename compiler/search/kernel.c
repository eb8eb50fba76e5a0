/* The search for one kernel. It takes the decisions in order, on a Sketch, then freezes that and
 * has compiler/tile and compiler/emit carry it out. If the result needs too much shared memory, it
 * takes fewer stages, and then smaller tiles. */
#include "compiler/search/freeze.h"
#include "compiler/search/loops/halos.h"
#include "compiler/search/loops/loops.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"
#include "compiler/tile/passes.h"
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

/* Takes the sketch as far as its Tile IR. NULL after an error. */
static Lowered *lower_to_tiles(const Sketch *sketch, Diagnostics *diagnostics) {
    Lowered *lowered = ARENA_NEW(sketch->arena, Lowered);
    *lowered = (Lowered){sketch, freeze_schedule(sketch), .selection = sketch->work.selection};
    lowered->tiles = tile_compile(lowered->schedule, NULL, NULL, diagnostics);
    return lowered->tiles ? lowered : NULL;
}

static Lowered *lower_to_threads(Lowered *lowered, Diagnostics *diagnostics) {
    return emit_kernel(&lowered->emitted, lowered->tiles, diagnostics) ? lowered : NULL;
}

/* Plans the kernel for one tiling, and returns its shared memory; -1 after an error.
 * The scratch that exchanges take is known only afterwards, and may cost the ring a stage. */
static int realize(Sketch *sketch, Lowered **lowered) {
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
    while (total <= sketch->target->shared_bytes) {
        *lowered = lower_to_tiles(sketch, sketch->diagnostics);
        if (!*lowered)
            return -1;
        int excess = (*lowered)->tiles->shared.bytes - total;
        if (excess <= 0)
            break;
        scratch_bytes += round_up(excess, SWIZZLE_LINE);
        total = plan_shared_memory(sketch, scratch_bytes);
    }
    return total;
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
static Lowered *fit_kernel(Sketch *sketch) {
    Lowered *lowered = NULL;
    int bytes = 0;
    for (int budget = sketch->target->shared_bytes; budget;
         budget = lower_shared_budget(sketch->target, budget, bytes)) {
        if (!choose_tiling(sketch, budget) ||
            (stage_windows(sketch) && !choose_tiling(sketch, budget)))
            return NULL;
        bytes = realize(sketch, &lowered);
        if (bytes < 0)
            return NULL;
        if (bytes <= sketch->target->shared_bytes)
            return lower_to_threads(lowered, sketch->diagnostics);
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

static Lowered *lower_as_one(Sketch *sketch) {
    fuse_indices(sketch);
    scan_recurrences(sketch);
    lead_with_longest_fold(sketch);
    const char *obstacle = sketch->chained ? prepare_chain(sketch) : NULL;
    if (obstacle) {
        refuse_chain(sketch, obstacle);
        return NULL;
    }
    sketch->short_rows = find_short_rows(sketch);
    if (!sketch->short_rows)
        introduce_fold(sketch);
    shorten_exponentials(sketch->program);
    if (!program_verify(sketch->program, sketch->diagnostics))
        return NULL;
    analyze(&sketch->analysis, sketch->program);
    limit_runs(sketch);
    return fit_kernel(sketch);
}

static bool has_room_for_maps(const Kernel *kernel, Diagnostics *quiet) {
    return kernel->maps.count <= METADATA_MAX_MAPS ||
           diagnose(quiet, SEVERITY_ERROR, NOWHERE, "its stages need more than %d tensor maps",
                    METADATA_MAX_MAPS);
}

/* What fit_kernel and realize do for one nest, for a stage graph. */
static Lowered *fit_graph(const Sketch *whole, const Partition *partition, Diagnostics *quiet) {
    int room = whole->target->shared_bytes;
    for (int budget = room, bytes; budget;
         budget = lower_shared_budget(whole->target, budget, bytes)) {
        StageGraph *graph = plan_graph(whole, partition, budget, quiet);
        if (!graph)
            return NULL;
        for (int scratch_bytes = 0; (bytes = share_memory(graph, scratch_bytes)) <= room;) {
            Lowered *lowered = lower_to_tiles(graph->lead, whole->diagnostics);
            if (!lowered)
                return NULL;
            int excess = lowered->tiles->shared.bytes - bytes;
            if (excess <= 0)
                return lower_to_threads(lowered, whole->diagnostics) &&
                               has_room_for_maps(&lowered->emitted.kernel, quiet)
                           ? lowered
                           : NULL;
            scratch_bytes += round_up(excess, SWIZZLE_LINE);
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
static Lowered *lower_as_graph(Sketch *whole, const char **obstacle) {
    Partition *partition = ARENA_NEW(whole->arena, Partition);
    *obstacle = halo_axes(whole->program) ? "it computes a value for a halo"
                                          : partition_stages(partition, whole);
    if (!*obstacle && !schedule_allows_graph(&whole->options))
        *obstacle = "the schedule pins another policy, plan, merge or pipeline";
    if (*obstacle)
        return NULL;
    analyze(&whole->analysis, whole->program);
    Diagnostics quiet = {.arena = whole->arena};
    Lowered *lowered = fit_graph(whole, partition, &quiet);
    if (!lowered && !diagnostics_failed(whole->diagnostics))
        *obstacle = quiet.list.items[quiet.list.count - 1].message;
    return lowered;
}

/* Prepares a program without a reshare to be cut into the nests of a stage graph. */
static void take_apart(Sketch *sketch) {
    fold_long_products(sketch);
    lead_with_narrowest_fold(sketch);
    sketch->demoted = demote_repeating_tasks(sketch);
}

/* Whether one fold, which SMs can share, makes each product just once and a tile at a time, as in
 * attention. Stages could then only add passes. */
static bool multiplies_in_one_pass(const Sketch *sketch) {
    const Program *program = sketch->program;
    int fold = first_fold(program);
    for (size_t i = 0; i < sketch->analysis.live.count && fold >= 0; i++) {
        const Value *value = sketch->analysis.live.items[i];
        IndexSet lacking = program->tasks & ~value->free & ~tasks_placing(program, value->free);
        if (tensor_product(&sketch->tiling, value) &&
            (sketch->analysis.traits[value->id].fold != fold ||
             ((value->free | value->bound) & sketch->tiling.looped) ||
             tiles_along(sketch, &sketch->tiling, lacking) > 1))
            return false;
    }
    return fold >= 0 && program->stages.items[fold].mergeable;
}

/* A stage graph cuts no fold, and only the workload can say what that costs. */
static bool might_gain_as_graph(const Sketch *sketch) {
    return sketch->tiling.on_tensor_cores && !multiplies_in_one_pass(sketch) &&
           (sketch->work.split_stage < 0 || sketch->work.selection->problem->counted);
}

/* A product with a narrow side uses little of the tensor cores, and gains by them only in a
 * pipeline. */
static bool might_gain_on_fma(const Lowered *lowered) {
    enum { NARROW_SIDE = 8 };
    const Sketch *sketch = lowered->sketch;
    PlannedKernel kernel = describe_lowered(lowered);
    bool waits = false;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        const Product *product = tensor_product(&sketch->tiling, value);
        if (product && points_along(sketch, product->contraction.own[0]) >= NARROW_SIDE &&
            points_along(sketch, product->contraction.own[1]) >= NARROW_SIDE)
            return false;
        waits |= product && unbuffered_us(kernel.nests.items, value) > 0;
    }
    return waits && !pins_a_kernel(&sketch->input->schedule);
}

/* A copy to try another way with, whose failure is no error. */
static Sketch *quiet_copy(const Sketch *sketch) {
    Sketch *copy = sketch_copy(sketch);
    copy->diagnostics = ARENA_NEW(sketch->arena, Diagnostics);
    copy->diagnostics->arena = sketch->arena;
    return copy;
}

/* The folds of one nest share its tiles, while a stage graph has tiles for each. */
static Lowered *lower_as_quicker(Sketch *sketch) {
    Sketch *apart = quiet_copy(sketch), *variant = quiet_copy(sketch);
    Lowered *one = lower_as_one(sketch);
    variant->prefers_fma = one && might_gain_on_fma(one);
    variant->chained = one && might_gain_as_chain(sketch);
    Lowered *other = variant->prefers_fma || variant->chained ? lower_as_one(variant) : NULL;
    if (other && kernel_us(other) < kernel_us(one)) {
        variant->diagnostics = sketch->diagnostics;
        return other;
    }
    if (!one || !might_gain_as_graph(sketch))
        return one;
    take_apart(apart);
    Lowered *graph = lower_as_graph(apart, &(const char *){0});
    if (!graph || kernel_us(graph) >= kernel_us(one))
        return one;
    for (size_t i = 0; i < graph->sketch->graph->nests.count; i++)
        graph->sketch->graph->nests.items[i].sketch->diagnostics = sketch->diagnostics;
    return graph;
}

static Lowered *lower_program(Sketch *sketch) {
    const Pin *pin = pin_for_graph(&sketch->options);
    const Stage *reshare = first_reshare(sketch->program);
    sketch->chained = sketch->options.chain.value == WISH_TRUE;
    if (!reshare || sketch->chained)
        settle_tasks(sketch);
    if (sketch->chained)
        return lower_as_one(sketch);
    if (!reshare && !pin)
        return lower_as_quicker(sketch);
    if (!reshare)
        take_apart(sketch);
    Lowered *lowered = lower_as_graph(sketch_copy(sketch), &sketch->no_graph);
    if (!sketch->no_graph)
        return lowered;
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

static const Lowered *lower_input(const LowerInput *input, Arena *arena, Diagnostics *diagnostics) {
    Sketch *sketch = ARENA_NEW(arena, Sketch);
    sketch->arena = arena;
    sketch->diagnostics = diagnostics;
    sketch->target = input->target;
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
    const Lowered *lowered = lower_input(input, arena, &(Diagnostics){.arena = arena});
    if (!lowered)
        return (Quote){.us = INFINITY};
    Quote price = {.us = kernel_us(lowered)};
    find_bottleneck(&price, lowered);
    return price;
}

/* Builds the kernel once more from its Schedule, now with the marks. */
static bool add_trace(Lowered *lowered, const Program *marked, Diagnostics *diagnostics) {
    lowered->tiles = tile_compile(lowered->schedule, marked, NULL, diagnostics);
    if (!lowered->tiles)
        return false;
    warn_of_lost_marks(lowered->tiles, marked, diagnostics);
    int bytes = lowered->tiles->shared.bytes;
    if (bytes > lowered->sketch->target->shared_bytes)
        return refuse_shared_memory(lowered->sketch, bytes);
    return lower_to_threads(lowered, diagnostics);
}

bool lower(Lowered *result, const LowerInput *input, Arena *arena, Diagnostics *diagnostics) {
    const Lowered *lowered = lower_input(input, arena, diagnostics);
    if (!lowered)
        return false;
    *result = *lowered;
    if (input->marked && !add_trace(result, input->marked, diagnostics))
        return false;
    const Kernel *kernel = &result->emitted.kernel;
    if (!kernel_verify(kernel, diagnostics))
        return false;
    if (code_is_long(&kernel->code)) {
        diagnose(
            diagnostics, SEVERITY_WARNING, NOWHERE,
            "%s has %zu instructions, and a cubin with more than %d in a kernel is optimised less",
            input->program->name, kernel->code.length, LONG_CODE);
        diagnose_hint(diagnostics, "pin smaller tiles, or split the program");
    }
    return true;
}
