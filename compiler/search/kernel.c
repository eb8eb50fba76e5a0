/* The search for one kernel. It takes the decisions in order, on a Sketch, then freezes that and
 * has compiler/tile and compiler/emit carry it out. If the result needs too much shared memory, it
 * takes fewer stages, and then smaller tiles. */
#include "compiler/search/freeze.h"
#include "compiler/search/loops/halos.h"
#include "compiler/search/loops/loops.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"
#include "compiler/search/steps.h"
#include "compiler/search/work/demand.h"
#include "compiler/tile/passes.h"
#include "runtime/metadata.h"

#include <math.h>
#include <string.h>

static void estimate_extents(Sketch *sketch, const LowerInput *input) {
    for (int index = 0; index < (int)sketch->program->indices.count; index++) {
        int64_t fixed = index_fixed_extent(sketch->program, index);
        IndexProfile *profile = &sketch->profile[index];
        /* A partner's profile counts only the groups in which it has tasks. */
        if (input->partner &&
            (bounds_indices(sketch->program, sketch->program->tasks) & INDEX_BIT(index)))
            fixed = -1;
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
    shrink_scaled_codes(sketch->program);
    promote_axes(sketch);
    narrow_masked_axes(sketch);
    split_tasks(sketch);
}

static Lowered *lower_as_one(Sketch *sketch) {
    fuse_indices(sketch);
    scan_recurrences(sketch);
    sum_additions_in_tiles(sketch->program);
    lead_with_longest_fold(sketch);
    const char *obstacle = sketch->chained ? prepare_chain(sketch) : NULL;
    if (obstacle) {
        refuse_chain(sketch, obstacle);
        return NULL;
    }
    sketch->short_rows = find_short_rows(sketch);
    if (!sketch->short_rows && !sketch->held_matrix)
        introduce_fold(sketch);
    shorten_exponentials(sketch->program);
    if (!sketch->is_priced)
        add_long_versions(sketch);
    if (!program_verify(sketch->program, sketch->diagnostics))
        return NULL;
    analyze(&sketch->analysis, sketch->program);
    limit_runs(sketch);
    find_interior(sketch);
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
 * pipeline. Items of a chunk or two fill none: each waits for its own loads, with no other CTA on
 * the SM to hide that. */
static bool might_gain_on_fma(const Lowered *lowered) {
    enum { NARROW_SIDE = 8 };
    const Sketch *sketch = lowered->sketch;
    PlannedKernel kernel = describe_lowered(lowered);
    int fold = first_fold(sketch->program);
    bool has_short_items =
        tiles_along(sketch, &sketch->tiling, sketch->program->tasks) >
            2 * sketch->target->typical_sms &&
        (fold < 0
             ? !sketch->tiling.looped
             : tiles_along(sketch, &sketch->tiling,
                           fold_chunks(&sketch->program->stages.items[fold])) <= SHORT_ITEM_CHUNKS);
    bool waits = false;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        const Product *product = tensor_product(&sketch->tiling, value);
        if (product &&
            points_along(sketch, product->contraction.own[0] & ~sketch->analysis.single) >=
                NARROW_SIDE &&
            points_along(sketch, product->contraction.own[1] & ~sketch->analysis.single) >=
                NARROW_SIDE)
            return false;
        waits |= product && (has_short_items || unbuffered_us(kernel.nests.items, value) > 0);
    }
    return waits && !pins_a_kernel(&sketch->input->schedule);
}

/* The tile search pads as little as it can. These are the tasks along which it has thereby left a
 * store of a pipelined wgmma product less than a sector, though the rows are longer. */
static IndexSet find_narrow_tasks(const Sketch *sketch) {
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        const Product *product = tensor_product(&sketch->tiling, value);
        if (value->bound && !(product && product->operands[COLUMNS].feed == FEED_RING))
            return 0;
    }
    TiledKernel kernel = describe_tiles(sketch);
    IndexSet tasks = 0;
    for (size_t i = 0; i < sketch->analysis.stores.count; i++) {
        const Access *store = sketch->analysis.stores.items[i];
        if (store->contiguous >= 0 && !store->misaligned && narrow_stores_us(&kernel, store) > 0 &&
            sketch->tiling.sizes[store->contiguous] < sketch->extents[store->contiguous])
            tasks |= INDEX_BIT(store->contiguous) & sketch->program->tasks;
    }
    return pins_tiles(&sketch->options) ? 0 : tasks;
}

/* A copy to try another way with, whose failure is no error. */
static Sketch *quiet_copy(const Sketch *sketch) {
    Sketch *copy = sketch_copy(sketch);
    copy->diagnostics = ARENA_NEW(sketch->arena, Diagnostics);
    copy->diagnostics->arena = sketch->arena;
    return copy;
}

#define FAULT_PREFIX "a schedule was passed over after an internal error: "

/* The warning for the first internal error that these have, or have warned of; or NULL. */
static const char *find_fault(const Diagnostics *quiet) {
    for (size_t i = 0; i < quiet->list.count; i++) {
        const Diagnostic *entry = &quiet->list.items[i];
        if (entry->severity == SEVERITY_INTERNAL)
            return arena_format(quiet->arena, FAULT_PREFIX "%s", entry->message);
        if (strncmp(entry->message, FAULT_PREFIX, strlen(FAULT_PREFIX)) == 0)
            return entry->message;
    }
    return NULL;
}

void warn_of_fault(Diagnostics *diagnostics, const char *fault) {
    if (!fault || find_fault(diagnostics))
        return;
    diagnose(diagnostics, SEVERITY_WARNING, NOWHERE, "%s", fault);
    diagnose_hint(diagnostics, "the kernel is right, but may be slower; please report this");
}

/* Pinned tiles and warps are for the axes as they are written, unless the spread is pinned too. */
static const char *obstacle_to_spreading(const Sketch *sketch) {
    const Options *options = &sketch->options;
    if (!sketch->target->most_cluster)
        return arena_format(sketch->arena, "%s has no clusters", sketch->target->name);
    if (!schedule_is_round_robin(sketch) || pin_for_graph(options) || sketch->chained ||
        options->multicast.value > 1 ||
        (options->spread.value != WISH_TRUE && (options->spread.value || pins_tiles(options))))
        return "the schedule pins another use of clusters, a chain, or a plan that is not "
               "round-robin";
    if (first_reshare(sketch->program) || !spreadable_axes(sketch->program))
        return "it needs a program without folds, and an axis of a constant length that is "
               "reduced and then used again";
    return NULL;
}

static Lowered *lower_spread(Sketch *sketch) {
    fuse_indices(sketch);
    if (spread_longest_axis(sketch))
        return lower_as_one(sketch);
    refuse_spread(sketch, "its rows are too long");
    return NULL;
}

/* Whether one CTA went through a row more than once, or gave a product a long and narrow tile. */
static bool might_gain_spread(const Sketch *one, IndexSet axes) {
    FOR_EACH_INDEX (axis, axes)
        if ((one->tiling.looped & INDEX_BIT(axis)) ||
            (one->tiling.on_tensor_cores && one->extents[axis] > LARGEST_ROOM))
            return true;
    return false;
}

/* Takes the other way if it is quicker than `limit_us`, and then lets it report. A record is for
 * the first. */
static Lowered *take_if_quicker(Lowered *one, Lowered *other, Sketch *its_sketch, double limit_us) {
    if (!other || kernel_us(other) >= limit_us ||
        (one->selection->record.status == RECORD_HIT &&
         other->selection->record.status != RECORD_HIT))
        return one;
    its_sketch->diagnostics = one->sketch->diagnostics;
    return other;
}

/* The model overprices narrow stores, so they are no reason to give up the better instruction. */
static Lowered *try_wider(Lowered *best, Sketch *wide) {
    Lowered *other = lower_as_one(wide);
    if (wide->tiling.atom != best->sketch->tiling.atom)
        return best;
    return take_if_quicker(best, other, wide, kernel_us(best));
}

/* The model lets a CTA's later passes over a row find it in L2 for free, which they do not. */
static Lowered *try_spread(Lowered *best, Sketch *spread) {
    double limit_us = (best->sketch->tiling.on_tensor_cores ? 1 : 1.1) * kernel_us(best);
    Lowered *other = lower_spread(spread);
    if (other)
        other->spread_gain_us = limit_us - kernel_us(other);
    return take_if_quicker(best, other, spread, limit_us);
}

/* The folds of one nest share its tiles, while a stage graph has tiles for each. */
static Lowered *lower_as_quicker(Sketch *sketch) {
    Sketch *apart = quiet_copy(sketch), *variant = quiet_copy(sketch), *wide = quiet_copy(sketch);
    IndexSet rows = obstacle_to_spreading(sketch) ? 0 : spreadable_axes(sketch->program);
    Sketch *spread = rows ? quiet_copy(sketch) : NULL;
    Lowered *one = lower_as_one(sketch), *best = one;
    if (!one)
        return NULL;
    variant->prefers_fma = might_gain_on_fma(one);
    variant->chained = might_gain_as_chain(sketch);
    if (variant->prefers_fma || variant->chained)
        best = take_if_quicker(best, lower_as_one(variant), variant, kernel_us(best));
    wide->widened = find_narrow_tasks(sketch);
    if (wide->widened)
        best = try_wider(best, wide);
    if (might_gain_spread(sketch, rows))
        best = try_spread(best, spread);
    Lowered *graph = NULL;
    if (best->sketch != variant && might_gain_as_graph(sketch)) {
        take_apart(apart);
        graph = lower_as_graph(apart, &(const char *){0});
    }
    const Sketch *others[] = {variant, wide, spread, apart};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        warn_of_fault(sketch->diagnostics, others[i] ? find_fault(others[i]->diagnostics) : NULL);
    if (!graph || kernel_us(graph) >= kernel_us(best))
        return best;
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
    if (sketch->options.spread.value == WISH_TRUE) {
        const char *obstacle = obstacle_to_spreading(sketch);
        if (!obstacle)
            return lower_spread(sketch);
        refuse_spread(sketch, obstacle);
        return NULL;
    }
    if (sketch->chained)
        return lower_as_one(sketch);
    sketch->held_matrix = reshare || pin ? NULL : find_held_matrix(sketch);
    if (sketch->held_matrix)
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

/* NULL after an error. */
static Sketch *begin_sketch(const LowerInput *input, Arena *arena, Diagnostics *diagnostics) {
    Sketch *sketch = ARENA_NEW(arena, Sketch);
    sketch->arena = arena;
    sketch->diagnostics = diagnostics;
    sketch->target = input->target;
    sketch->model = input->model;
    sketch->input = input;
    sketch->program = program_copy(input->program);
    if (!options_parse(&sketch->options, &input->schedule, sketch->program, diagnostics))
        return NULL;
    if (input->sms)
        sketch->options.sms.value = input->sms;
    /* Its CTAs start at different times, which only tickets make up for. */
    if (input->partner == PARTNER_SECOND) {
        sketch->options.policy.value = POLICY_CYCLIC;
        sketch->options.reduce.value = REDUCE_NONE;
    }
    estimate_extents(sketch, input);
    return sketch;
}

FusionRole classify_step(const LowerInput *input, Arena *arena) {
    Sketch *sketch = begin_sketch(input, arena, &(Diagnostics){.arena = arena});
    if (!sketch || step_is_pinned(&input->schedule) || sketch->options.batch_invariant.value ||
        first_reshare(sketch->program))
        return FUSION_NONE;
    if (makes_few_vectors(sketch))
        return FUSION_WRITER;
    settle_tasks(sketch);
    return find_held_matrix(sketch) ? FUSION_READER : FUSION_NONE;
}

static const Lowered *lower_input(const LowerInput *input, bool is_priced, Arena *arena,
                                  Diagnostics *diagnostics) {
    Sketch *sketch = begin_sketch(input, arena, diagnostics);
    if (!sketch)
        return NULL;
    sketch->is_priced = is_priced;
    /* A stage graph needs the two passes that this would join. */
    if (!pin_for_graph(&sketch->options))
        normalize_softmax(sketch->program);
    mark_rough_values(sketch->program);
    view_tensors(sketch);
    return lower_program(sketch);
}

static bool only_draws_tickets(const Lowered *lowered) {
    return lowered->schedule->frame.scheduler.order.tickets &&
           lowered->emitted.kernel.regions.count == 1;
}

static Quote quote(LowerInput own, Arena *scratch) {
    const LowerInput *input = &own;
    Program moved = *input->program;
    moved.arena = scratch;
    own.program = program_copy(&moved);
    Diagnostics quiet = {.arena = scratch};
    const Lowered *lowered = lower_input(input, true, scratch, &quiet);
    if (!lowered || (input->partner == PARTNER_SECOND && !only_draws_tickets(lowered)))
        return (Quote){.us = INFINITY, .fault = find_fault(&quiet)};
    Quote price = {.us = kernel_us(lowered), .fault = find_fault(&quiet)};
    find_bottleneck(&price, lowered);
    price.spread_gain_us = lowered->spread_gain_us;
    return price;
}

/* The search prices dozens of kernels, so each is built in an arena that is freed at once. */
Quote lower_price(const LowerInput *input, Arena *arena) {
    jmp_buf on_exhausted;
    Arena *scratch = ARENA_NEW(arena, Arena);
    *scratch = (Arena){.on_exhausted = &on_exhausted, .most_bytes = arena->most_bytes};
    if (setjmp(on_exhausted)) {
        arena_free(scratch);
        longjmp(*arena->on_exhausted, 1);
    }
    Quote price = quote(*input, scratch);
    price.cause = price.cause ? arena_format(arena, "%s", price.cause) : NULL;
    price.remedy = price.remedy ? arena_format(arena, "%s", price.remedy) : NULL;
    price.fault = price.fault ? arena_format(arena, "%s", price.fault) : NULL;
    arena_free(scratch);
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
    const Lowered *lowered = lower_input(input, false, arena, diagnostics);
    if (!lowered)
        return false;
    if (input->partner == PARTNER_SECOND && !only_draws_tickets(lowered))
        return diagnose(diagnostics, SEVERITY_INTERNAL, NOWHERE,
                        "a nest needs the workspace that its partner is using");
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
