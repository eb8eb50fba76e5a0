#include "compiler/search/freeze.h"

#include "compiler/emit/sandbox.h"
#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"
#include "compiler/search/work/demand.h"

#include <math.h>
#include <string.h>

enum { MOST_EARLY_WORDS = 8 }; /* that a thread loads before a pipelined fold, for after it */
enum { LONGEST_STAGGER = 3 }; /* chunks, which take about as long as a tile's results do to leave */

/* Without the tensors' hazards and places. */
static NestTiles freeze_tiles(const Sketch *sketch) {
    int folded = folded_index(sketch);
    NestTiles tiles = {
        sketch->program,
        .used = sketch->analysis.used,
        .looped = sketch->tiling.looped,
        .aligned = sketch->analysis.aligned,
        .folded = folded < 0 ? 0 : INDEX_BIT(folded),
        .beside = folded_beside(sketch),
        .tensors = ARENA_ARRAY(sketch->arena, TensorSchedule, sketch->program->tensors.count)};
    memcpy(tiles.sizes, sketch->tiling.sizes, sizeof tiles.sizes);
    return tiles;
}

static const Program *arguments_of(const Sketch *sketch) {
    const Program *program = sketch->graph ? sketch->graph->whole->program : sketch->program;
    size_t count = sketch->input->program->tensors.count;
    if (program->tensors.count == count)
        return program;
    Program *without_views = program_copy(program);
    without_views->tensors.count = count;
    return without_views;
}

Sandbox *sketch_sandbox(const Sketch *sketch, const int64_t *divisors) {
    NestTiles tiles = freeze_tiles(sketch);
    return sandbox_create(&(KernelFrame){arguments_of(sketch), .target = sketch->target}, &tiles,
                          divisors, sketch->arena);
}

/* The number in the Schedule of each kind of ring that the pipeline has. */
static int ring_number(const Pipeline *pipeline, RingKind kind) {
    int number = 0;
    for (RingKind earlier = RING_MAIN; earlier < kind; earlier++)
        number += pipeline->rings[earlier].stages > 0;
    return number;
}

static Mirror mirror_of(const Sketch *sketch, const Access *access, const Boxes *boxes) {
    Mirror mirror = {access->tensor,
                     .location = access->load ? access->load->location : access->store->location,
                     .atom = ATOM_TMA, .boxes = *boxes, .ring = -1};
    for (int d = 0; d < sketch->program->tensors.items[access->tensor].rank; d++)
        mirror.subscripts[d] = access->subscripts[d];
    return mirror;
}

/* Each gathered row costs a thread a load and an address, and a further vector of it nothing. So
 * only the lanes that fill a line go along a row. */
static void favour_gathered_rows(const Sketch *sketch, const Access *access, const int *vectors,
                                 Mirror *mirror) {
    IndexSet rows = 0;
    for (int d = 0; d < access->load->operand_count; d++)
        FOR_EACH_INDEX (index, access->subscripts[d]->free & ~INDEX_BIT(access->contiguous))
            if (sketch->analysis.traits[access->subscripts[d]->id].loads && vectors[index] > 1 &&
                isinf(element_stride(sketch->program, access, index)))
                rows = INDEX_BIT(index);
    Layout *layout = &mirror->vectors;
    int first = __builtin_ctz((unsigned)(SWIZZLE_LINE / mirror->vector_bytes)), weight = 1;
    int along = layout_digit_mask(layout, access->contiguous) + 1;
    if (!rows || along <= 1 << first)
        return;
    Layout changed = {0};
    int bits = __builtin_popcount(layout_thread_mask(layout, access->free)), bit = 0;
    for (; bit < first; bit++)
        changed.bits[bit] = (Digit){access->contiguous, 1 << bit};
    for (; bit < bits && vectors[innermost(rows)] % (2 * weight) == 0; weight *= 2)
        changed.bits[bit++] = (Digit){innermost(rows), weight};
    for (weight = 1 << first; bit < bits && weight < along; weight *= 2)
        changed.bits[bit++] = (Digit){access->contiguous, weight};
    *layout = bit == bits ? changed : *layout;
}

static Mirror freeze_buffer(const Sketch *sketch, const Buffer *buffer) {
    const Access *access = access_of_load(&sketch->analysis, buffer->load);
    Mirror mirror = mirror_of(sketch, access, &buffer->boxes);
    mirror.ring = ring_number(&sketch->pipeline, buffer->ring);
    mirror.loop = buffer->loop;
    mirror.streamed = buffer->streamed;
    mirror.multicast = buffer->multicast;
    mirror.zero_filled = buffer->zero_filled;
    if (buffer->holds_records)
        mirror.subscripts[buffer->load->operand_count - 1] = record_box_start(sketch, access);
    if (buffer->atom == ATOM_TMA)
        return mirror;

    int vectors[MAX_INDICES], runs[MAX_INDICES] = {0};
    mirror.atom = buffer->atom;
    mirror.boxes = (Boxes){.layout = buffer->boxes.layout};
    mirror.vector_bytes = buffer->vector_bytes;
    for (int index = 0; index < MAX_INDICES; index++) {
        int size = sketch->tiling.sizes[index];
        mirror.spans[index] =
            access->free & INDEX_BIT(index) ? access_repeats(access, index, size) : 1;
        mirror.spans[index] *=
            index == access->contiguous ? buffer->vector_bytes / type_bytes(buffer->load->type) : 1;
        vectors[index] = size / mirror.spans[index];
    }
    runs[access->contiguous] = 1;
    int warps = sketch->pipeline.copying_warps[sketch->pipeline.rings[buffer->ring].producer];
    mirror.vectors = streaming_layout(sketch, vectors, runs, access->free,
                                      LANE_BITS + __builtin_ctz((unsigned)warps));
    favour_gathered_rows(sketch, access, vectors, &mirror);
    return mirror;
}

static Mirror freeze_outlet(const Sketch *sketch, const Access *access, const Outlet *outlet) {
    Mirror mirror = mirror_of(sketch, access, &outlet->boxes);
    mirror.rounds = outlet->rounds;
    mirror.by_warps = outlet->by_warps;
    mirror.inner = access->contiguous;
    FOR_EACH_INDEX (index, statement_indices(sketch->program, access->store))
        mirror.unclipped |= access_ends_with(sketch->program, access, index) ? 0 : INDEX_BIT(index);
    return mirror;
}

static bool is_throttled(const Sketch *sketch) {
    const Work *work = &sketch->work;
    const Ring *ring = &sketch->pipeline.rings[RING_MAIN];
    return !work->on_host && work->rules.policy == POLICY_CAPACITY && !work->rules.piece_chunks &&
           ring->stages && ring->window && sketch->pipeline.copying_warps[0] == 1;
}

/* The throttle makes up for the unfairness of a longer queue. So its window is up to a third wider
 * than the cost model's card needs, and also fills a faster memory. */
static int window_of(const Sketch *sketch) {
    int window = sketch->pipeline.rings[RING_MAIN].window;
    return is_throttled(sketch) ? window + window / 3 : window;
}

/* Only the first fold, for which the cost model counts the loads in flight, is throttled. */
static LoopSchedule freeze_loop(const Sketch *sketch, const PipelinedLoop *loop) {
    const Pipeline *pipeline = &sketch->pipeline;
    Pipelining pipelining = {sketch->tiling.pipeline, .overlap = loop->overlap,
                             .halved = loop->halved, .peeled = loop->peels};
    if (loop->staggers)
        pipelining.stagger = least(pipeline->rings[RING_MAIN].stages - 1, LONGEST_STAGGER);
    /* Few pieces of a split fold end at an edge, and their scheduler needs the uniform registers.
     */
    pipelining.has_edge =
        loop->overlap == OVERLAP_DEFERRED && loop->fold != sketch->work.split_stage;
    FOR_EACH_RING (kind, loop->rings)
        pipelining.rings |=
            pipeline->rings[kind].stages ? RING_BIT(ring_number(pipeline, (RingKind)kind)) : 0;
    if (!loop->product && loop->fold == first_fold(sketch->program)) {
        pipelining.window = window_of(sketch);
        pipelining.interior = loop->peels ? sketch->interior : (Interior){0};
    }
    return (LoopSchedule){greatest(loop->fold, 0), loop->product, pipelining};
}

static void freeze_pipeline(const Sketch *sketch, NestSchedule *nest) {
    const Pipeline *pipeline = &sketch->pipeline;
    for (size_t i = 0; i < pipeline->buffers.count; i++)
        LIST_PUSH(sketch->arena, nest->buffers, freeze_buffer(sketch, &pipeline->buffers.items[i]));
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++)
        if (pipeline->outlets[i].kind == OUTLET_TENSOR)
            LIST_PUSH(
                sketch->arena, nest->buffers,
                freeze_outlet(sketch, &sketch->analysis.accesses.items[i], &pipeline->outlets[i]));
    if (!pipeline->buffers.count)
        return;

    for (size_t i = 0; i < pipeline->loops.count; i++)
        LIST_PUSH(sketch->arena, nest->loops, freeze_loop(sketch, &pipeline->loops.items[i]));
    /* Deferred products leave few registers over, and with ping-pong one warpgroup's work hides
     * the other's loads anyway. */
    if (sketch->tiling.waves != WAVES_INTER || !pipeline->loops.count ||
        pipeline->loops.items->overlap != OVERLAP_DEFERRED)
        nest->spare_registers = least(
            register_limit(sketch, &sketch->tiling) - sketch->tiling.registers, MOST_EARLY_WORDS);
}

/* Whether the nest's producers wait in every piece, and its other warps read only what they copy,
 * and write only after that. */
static bool copies_wait(const Sketch *sketch) {
    const Program *program = sketch->program;
    bool copies = false;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (!access->load || !is_passed(sketch, access->tensor))
            continue;
        if (sketch->pipeline.sources[i].buffer < 0)
            return false;
        copies = true;
    }
    FOR_EACH_INDEX (index, copies ? fold_chunks(&program->stages.items[first_fold(program)]) |
                                        (program->tasks & ~sketch->graph->tasks)
                                  : 0)
        copies &= index_fixed_extent(program, index) > 0;
    for (int i = 0; copies && i <= first_fold(program); i++)
        for (size_t k = 0; k < program->stages.items[i].body.count; k++)
            copies &= !statement_writes(program->stages.items[i].body.items[k]);
    return copies;
}

static void freeze_edges(const GraphNest *nest, NestTiles *tiles) {
    const Sketch *sketch = nest->sketch;
    size_t count = sketch->graph->partition->edges.count;
    for (size_t i = 0; i < count; i++) {
        int tensor = sketch->first_passed + (int)i;
        tiles->tensors[tensor].edge_offset = nest->offsets[i];
        tiles->tensors[tensor].task_rank = edge_of(sketch, tensor)->task_rank;
    }
    tiles->slot_bytes = nest->offsets[count];
    tiles->copies_wait = copies_wait(sketch);
    FOR_EACH_INDEX (task, sketch->program->tasks & ~sketch->graph->tasks)
        tiles->longest[task] = sketch->analysis.length_bounds[task];
}

static NestSchedule freeze_nest(const Sketch *sketch) {
    const Program *program = sketch->program;
    const Tiling *tiling = &sketch->tiling;
    NestSchedule nest = {freeze_tiles(sketch),
                         freeze_mapping(sketch, tiling),
                         sketch->analysis.value_count,
                         sketch->analysis.accesses.count,
                         .split_stage = sketch->work.split_stage,
                         .short_rows = sketch->short_rows,
                         .edges = name_edges(sketch)};
    for (size_t i = 0; i < program->tensors.count; i++) {
        nest.tiles.tensors[i].hazard = sketch->work.hazards[i];
        nest.tiles.tensors[i].bins_bytes = sketch->work.bins_bytes ? sketch->work.bins_bytes[i] : 0;
        nest.tiles.tensors[i].bins_per_thread =
            nest.tiles.tensors[i].bins_bytes && swaps_collide(call_size(sketch), (int)i);
    }
    for (size_t i = 0; i < program->states.count; i++)
        FOR_EACH_INDEX (axis, state_in_memory(tiling, &program->states.items[i])
                                  ? program->states.items[i].axes
                                  : 0)
            nest.tiles.longest[axis] = sketch->analysis.extent_bounds[axis];
    freeze_pipeline(sketch, &nest);

    for (size_t i = 0; i < sketch->slicings.count; i++) {
        const Slicing *slicing = &sketch->slicings.items[i];
        bool shares_stores = slicing->count == 1 && shares_last_stores(sketch, tiling);
        LIST_PUSH(sketch->arena, nest.slicings,
                  (SlicingSchedule){freeze_mapping(sketch, &slicing->tiling), slicing->batch,
                                    slicing->most_parts, slicing->group_bits, shares_stores});
        FOR_EACH_INDEX (axis, shares_stores ? tiling->looped : 0)
            nest.rounds[axis] =
                (int)fmin(ceil(tiles_along(sketch, tiling, INDEX_BIT(axis))), INT32_MAX);
    }
    return nest;
}

/* Half a window keeps the memory busy during planning. More than half of a short call would only
 * hold up the loads that the plan waits for. */
static int count_warmed(const Sketch *sketch) {
    int sub_buffers = sketch->pipeline.rings[RING_MAIN].sub_buffers;
    int most = least(window_of(sketch) / 2, sub_buffers);
    return greatest((int)fmin(most, mean_share(sketch) * sub_buffers / 2), 1);
}

/* How the producers of a stream-K kernel start, and keep level. */
static void freeze_stream_k(const Sketch *sketch, TileScheduler *scheduler) {
    const Pipeline *pipeline = &sketch->pipeline;
    const Ring *ring = &pipeline->rings[RING_MAIN];
    if (scheduler->on_host || scheduler->rules.policy != POLICY_CAPACITY ||
        !pipeline->producer_warps)
        return;
    bool has_window = ring->stages && ring->window;
    scheduler->plans_first = producers_plan_first(sketch);
    if (scheduler->plans_first && has_window && !ring->has_vectors && folds_ragged_ranges(sketch) &&
        !bounds_indices(sketch->program, sketch->program->tasks))
        scheduler->warmed = count_warmed(sketch);
    /* The answer to a count then comes back with the loads that were issued beside it. */
    if (is_throttled(sketch))
        scheduler->throttle_period =
            round_up(window_of(sketch), ring->sub_buffers) / ring->sub_buffers;
}

static TileScheduler freeze_scheduler(const Sketch *sketch) {
    const StageGraph *graph = sketch->graph;
    const Work *work = &sketch->work;
    TileScheduler scheduler = {
        work->rules,
        work->on_host,
        graph ? graph->tasks : sketch->program->tasks,
        task_tile_bound(graph ? graph->nests.items->sketch : sketch),
        work->persistent ? work->ctas_per_sm : 0,
        sketch->options.sms.value,
        sketch->order,
        sketch->tiling.paired_task < 0 ? 0 : INDEX_BIT(sketch->tiling.paired_task),
        work->chain,
        sketch->spread,
        sketch->spread ? spread_ctas(sketch, &sketch->tiling) : 0,
        work->tiles_in_step,
        work->team_tasks,
        .part_bytes =
            work->split_stage < 0 ? 0 : part_bytes(sketch, work->split_stage, &work->compact),
        .shared_slots = work->shared_slots,
        .fetches_parts = work->fetches_parts,
        .polls_parts = work->polls_parts,
        .compact = work->compact,
        .edge_slots = graph && !graph->in_shared ? graph->slots : 0};
    int slot_bytes = scheduler_slot_bytes(&scheduler);
    scheduler.slots_in_ring =
        work->slots_in_ring && slot_bytes && slot_bytes <= sketch->pipeline.chunk_ring_bytes;
    freeze_stream_k(sketch, &scheduler);
    return scheduler;
}

static KernelFrame freeze_frame(const Sketch *sketch) {
    const Pipeline *pipeline = &sketch->pipeline;
    int pinned = sketch->options.ctas_per_sm.value;
    KernelFrame frame = {arguments_of(sketch),
                         sketch->target,
                         .scheduler = freeze_scheduler(sketch),
                         .resident_ctas = pinned ? pinned : sketch->tiling.resident_ctas,
                         .ping_pong = sketch->tiling.waves == WAVES_INTER,
                         .dependent_launch =
                             sketch->input->partner == PARTNER_SECOND ||
                             (sketch->options.pdl.value && sketch->target->dependent_launch),
                         .partner = sketch->input->partner};
    /* Fixed chunks cannot be shortened to save registers, and staggered warps end a tile with no
     * barrier to limit what ptxas keeps live. So the producer gives up what it can. */
    bool is_short =
        has_fixed_chunks(sketch->program) || (is_staggered(sketch) && !sketch->analysis.bounding);
    int given = is_short && !pipeline->rings[RING_MAIN].has_vectors && !pipeline->copying_warps[1]
                    ? UNUSED_BY_ONE_WARP
                    : 0;
    LIST_PUSH(sketch->arena, frame.roles,
              (Role){1 << sketch->tiling.warp_bits,
                     .registers = pipeline->trades_registers ? CONSUMER_REGISTERS + given / 2 : 0});
    int idle = pipeline->producer_warps;
    for (int i = 0; i < RING_COUNT && idle && pipeline->copying_warps[i]; i++) {
        idle -= pipeline->copying_warps[i];
        bool trades = pipeline->trades_registers && i == 0;
        LIST_PUSH(sketch->arena, frame.roles,
                  (Role){pipeline->copying_warps[i],
                         .registers = trades ? PRODUCER_REGISTERS - given : 0});
    }
    frame.roles.items[frame.roles.count - 1].idle_warps = idle;
    for (RingKind kind = RING_MAIN; kind < RING_COUNT; kind++)
        if (pipeline->rings[kind].stages)
            LIST_PUSH(
                sketch->arena, frame.rings,
                (RingSchedule){ring_names[kind], pipeline->rings[kind].stages,
                               pipeline->producer_warps ? 1 + pipeline->rings[kind].producer : 0,
                               kind == RING_ITEM, pipeline->rings[kind].sub_buffers});
    return frame;
}

const KernelSchedule *freeze_schedule(const Sketch *sketch) {
    KernelSchedule *schedule = ARENA_NEW(sketch->arena, KernelSchedule);
    schedule->frame = freeze_frame(sketch);
    if (!sketch->graph)
        LIST_PUSH(sketch->arena, schedule->nests, freeze_nest(sketch));
    for (size_t i = 0; sketch->graph && i < sketch->graph->nests.count; i++) {
        LIST_PUSH(sketch->arena, schedule->nests,
                  freeze_nest(sketch->graph->nests.items[i].sketch));
        freeze_edges(&sketch->graph->nests.items[i], &schedule->nests.items[i].tiles);
    }
    return schedule;
}
