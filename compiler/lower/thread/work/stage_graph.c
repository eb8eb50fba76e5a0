/* Deals the pieces of a stage graph, as work/scheduler/stage_plan.h describes.
 *
 * A slot in the workspace has a counter for each phase, of the pieces that have ended there in all
 * its tiles so far. A piece waits only for lower tickets, which running CTAs hold, so the grid need
 * not be resident. A slot in shared memory has a copy in each CTA of the cluster, and every piece
 * stores to all of them. */
#include "compiler/lower/thread/work/items.h"
#include "compiler/search/scheduler/problem.h"

enum { COUNTER_BYTES = 4 };

typedef struct {
    Emitter *frame;
    const StageGraph *graph;
    int count;               /* of the phases */
    Reg pieces[MOST_PHASES]; /* of each, for one task tile: at least 1 */
    IndexSet outer;          /* the tasks that others' bounds depend on */
    Line line;               /* of those, each as long as it has task tiles */
    Reg tiles;
    Reg per_tile, total; /* pieces, of all phases */
} Dealing;

/* A task tile: its number, and those of its outer tasks and of the others within them. */
typedef struct {
    Reg number, outer, inner;
} Place;

static int64_t counter_bytes(const StageGraph *graph) {
    return round_up(graph->slots * (int)graph->phases.count * COUNTER_BYTES, VECTOR_BYTES);
}

static Reg meeting_address(Emitter *frame, Reg phase) {
    Builder *builder = frame->builder;
    Reg first = int_offset(builder, frame->shared, frame->sketch->graph->meetings_at);
    return int_as(builder, int_add(builder, first, int_scale(builder, phase, MBARRIER_BYTES)),
                  REG_I32);
}

/* A call with fewer task tiles than slots has only as many of those. */
static const Value *slots_in_use(const Sketch *sketch) {
    const Value *all = value_integer(sketch->program, sketch->graph->slots);
    const Value *tiles = task_tile_bound(sketch);
    return tiles ? value_binary(sketch->program, OP_MIN, tiles, all) : all;
}

void declare_stage_graph(Emitter *frame) {
    const StageGraph *graph = frame->sketch->graph;
    Program *program = frame->program;
    Builder *builder = frame->builder;
    if (graph->in_shared && frame->kernel->cluster > 1) {
        for (size_t i = 0; i < graph->phases.count; i++)
            EMIT_EFFECT(frame, T_MBARRIER_INIT, .immediate = frame->kernel->cluster,
                        OPERANDS(thread_leads(frame),
                                 meeting_address(frame, int_constant(builder, (int64_t)i))));
        EMIT_EFFECT(frame, T_MBARRIER_FENCE);
        EMIT_EFFECT(frame, T_CLUSTER_BARRIER);
    }
    if (graph->in_shared)
        return;
    const Value *none = value_integer(program, 0);
    const Value *slot_bytes = graph->phases.items[0].offsets[graph->partition->edges.count];
    Program *first = graph->phases.items[0].sketch->program;
    frame->counters = add_region(
        frame, (Region){REGION_COUNTERS, "tickets and ended pieces",
                        value_integer(program, TICKET_BYTES + counter_bytes(graph)), none, -1});
    frame->slots =
        add_region(frame, (Region){REGION_SCRATCH, "reshared temporaries",
                                   value_binary(first, OP_MULTIPLY, slot_bytes,
                                                slots_in_use(graph->phases.items[0].sketch)),
                                   none, -1});
}

static IndexSet own_tasks(const Emitter *phase) {
    return phase->program->tasks & ~phase->sketch->graph->tasks;
}

static Reg inner_tiles(Emitter *emitter) {
    return tile_space(emitter, inner_tasks(emitter))->count;
}

/* Tickets have 31 bits. */
static Reg narrowed(Builder *builder, Reg number) {
    return int_min(builder, number, int_constant(builder, INT32_MAX));
}

static Reg at_least_one(Builder *builder, Reg count) {
    return narrowed(builder, int_max(builder, count, int_constant(builder, 1)));
}

/* Enough for any task tile. Only the `over` axis can be ragged. */
static Reg count_pieces(Emitter *phase) {
    Builder *builder = phase->builder;
    const Sketch *sketch = phase->sketch;
    IndexSet even = own_tasks(phase);
    Reg count = int_constant(builder, 1);
    FOR_EACH_INDEX (task, own_tasks(phase)) {
        if (!bounds_indices(phase->program, INDEX_BIT(task)))
            continue;
        int size = sketch->tiling.sizes[task];
        Reg length = int_offset(builder, emit_single(phase, sketch->analysis.length_bounds[task]),
                                sketch->analysis.aligned & INDEX_BIT(task) ? size - 1 : 0);
        count = narrowed(builder, int_divide_up(builder, length, int_constant(builder, size)));
        even &= ~INDEX_BIT(task);
    }
    return at_least_one(builder, int_multiply(builder, count, tile_space(phase, even)->count));
}

/* All the pieces of a launch; or NULL if index data has a say. */
static const Value *pieces_at_launch(const Emitter *frame) {
    const StageGraph *graph = frame->sketch->graph;
    Program *program = graph->whole->program;
    const Value *tiles = tiles_at_launch(frame, graph->tasks), *sum = value_integer(program, 0);
    for (size_t i = 0; tiles && i < graph->phases.count; i++) {
        const Value *pieces = tiles_at_launch(frame->phases[i], own_tasks(frame->phases[i]));
        if (!pieces)
            return NULL;
        pieces = value_binary(program, OP_MAX, pieces, value_integer(program, 1));
        sum = value_binary(program, OP_ADD, sum, pieces);
    }
    sum = value_binary(program, OP_MIN, sum, value_integer(program, INT32_MAX));
    return tiles ? value_binary(program, OP_MULTIPLY, tiles, sum) : NULL;
}

static Dealing dealing_open(Emitter *frame) {
    Builder *builder = frame->builder;
    const StageGraph *graph = frame->sketch->graph;
    Dealing dealing = {frame, graph, (int)graph->phases.count, .outer = outer_tasks(frame)};
    for (int i = 0; i < dealing.count; i++) {
        Emitter *phase = frame->phases[i];
        phase_enter(phase, frame);
        dealing.pieces[i] = count_pieces(phase);
        phase_leave(phase, frame);
    }
    Reg began = trace_now(frame);
    if (dealing.outer)
        dealing.line = line_measure(frame, tile_space(frame, dealing.outer), inner_tiles);
    dealing.tiles = narrowed(builder, dealing.outer ? line_uniform(frame, dealing.line.total)
                                                    : inner_tiles(frame));
    trace_phase(frame, "plan", began, (SliceFacts){.payload = dealing.tiles});
    dealing.per_tile = int_constant(builder, 0);
    for (int i = 0; i < dealing.count; i++)
        dealing.per_tile = narrowed(builder, int_add(builder, dealing.per_tile, dealing.pieces[i]));
    Reg total = int_multiply(builder, dealing.tiles, dealing.per_tile);
    limit_count(frame, COUNTED_PIECES, total, pieces_at_launch(frame));
    dealing.total = int_min(builder, total, int_constant(builder, MOST_COUNTED));
    return dealing;
}

static Place find_tile(const Dealing *dealing, Reg number) {
    Emitter *frame = dealing->frame;
    Builder *builder = frame->builder;
    if (!dealing->outer)
        return (Place){number, int_constant(builder, 0), number};
    const TileSpace *space = tile_space(frame, dealing->outer);
    Landmark near = line_near(frame, &dealing->line, number);
    Reg left = line_variable(frame, int_subtract(builder, number, near.position));
    Loop loop = loop_open(frame, near.tile, int_offset(builder, space->count, -1),
                          int_constant(builder, 1), 0);
    task_tile_open(frame, space, loop.counter);
    Reg beyond = int_subtract(builder, emit_read(builder, left), inner_tiles(frame));
    emit_break_if(builder, int_less(builder, beyond, int_constant(builder, 0)));
    emit_write(builder, left, int_as(builder, beyond, REG_I64));
    scope_close(frame);
    loop_close(frame, &loop);
    Reg found[2] = {emit_read(builder, loop.variable), emit_read(builder, left)};
    for (int i = 0; i < 2; i++)
        found[i] = line_uniform(
            frame,
            int_assume(builder, found[i],
                       (Facts){0, i ? INT32_MAX : int_facts(builder, space->count).high, 1}));
    return (Place){number, found[0], found[1]};
}

/* Runs one piece, in the frame's role. One beyond the end of its axis does nothing. */
static void emit_piece(const Dealing *dealing, int number, const Place *place, Reg piece, Reg slot,
                       Dependency dependency) {
    Emitter *phase = dealing->frame->phases[number];
    Builder *builder = phase->builder;
    if (phase->producing && !phase->sketch->pipeline.buffers.count)
        return;
    phase_enter(phase, dealing->frame);
    for (size_t i = 0; i < dealing->graph->partition->edges.count; i++) {
        Reg offset = emit_single(phase, dealing->graph->phases.items[number].offsets[i]);
        size_t tensor = (size_t)phase->sketch->first_passed + i;
        phase->readable[tensor] = phase->tensors[tensor] = int_add(builder, slot, offset);
    }
    task_tile_open(phase, tile_space(phase, dealing->outer), place->outer);
    task_tile_open(phase, tile_space(phase, inner_tasks(phase)), place->inner);
    phase->tile_starts = phase->scope->bases;
    phase->dependency = dependency;
    const TileSpace *pieces = tile_space(phase, own_tasks(phase));
    Reg exists = bounds_indices(phase->program, own_tasks(phase))
                     ? int_less(builder, piece, pieces->count)
                     : emit_not(builder, equals(phase, pieces->count, 0));
    branch_open(phase);
    task_tile_open(phase, pieces, piece);
    emit_whole_item(phase, place->number);
    scope_close(phase);
    branch_close(phase, exists);
    scope_close(phase);
    scope_close(phase);
    phase_leave(phase, dealing->frame);
}

static Reg counter_address(const Dealing *dealing, Reg slot, int phase) {
    Builder *builder = dealing->frame->builder;
    Reg number = int_offset(builder, int_scale(builder, slot, dealing->count), phase);
    return int_add(builder, int_offset(builder, dealing->frame->counters, TICKET_BYTES),
                   int_scale(builder, number, COUNTER_BYTES));
}

/* Whether the phase's producers wait in every piece, and its consumers read only what they copy,
 * and write only after that. */
static bool producers_wait(const Sketch *sketch) {
    bool copies = false;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (!access->load || !is_passed(sketch, access->tensor))
            continue;
        if (sketch->pipeline.sources[i].buffer < 0)
            return false;
        copies = true;
    }
    FOR_EACH_INDEX (chunk,
                    copies ? fold_chunks(&sketch->program->stages.items[sketch->pipeline.fold]) : 0)
        copies &= index_fixed_extent(sketch->program, chunk) > 0;
    FOR_EACH_INDEX (task, sketch->program->tasks & ~sketch->graph->tasks)
        copies &= index_fixed_extent(sketch->program, task) > 0;
    for (int i = 0; copies && i <= sketch->pipeline.fold; i++) {
        const StatementList *body = &sketch->program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++)
            copies &= !statement_writes(body->items[k]);
    }
    return copies;
}

/* The first phase waits for the last one of the tile that had the slot before. */
static void emit_ticketed_piece(const Dealing *dealing, int phase, const Place *place, Reg piece) {
    Emitter *frame = dealing->frame;
    Builder *builder = frame->builder;
    const StageGraph *graph = dealing->graph;
    Reg slots = int_constant(builder, graph->slots),
        slot = int_modulo(builder, place->number, slots);
    Reg tenants = int_offset(builder, int_divide(builder, place->number, slots), phase > 0);
    int before = (phase + dealing->count - 1) % dealing->count;
    Dependency dependency = {counter_address(dealing, slot, before),
                             int_multiply(builder, tenants, dealing->pieces[before])};
    if (!frame->producing && !producers_wait(graph->phases.items[phase].sketch)) {
        Reg follows = emit_not(builder, equals(frame, tenants, 0));
        branch_open(frame);
        await_dependency(frame, dependency);
        branch_close(frame, follows);
    }
    const Phase *lead = graph->phases.items;
    while (lead->sketch != frame->sketch)
        lead++;
    Reg bytes = emit_single(frame, lead->offsets[graph->partition->edges.count]);
    emit_piece(dealing, phase, place, piece,
               int_add(builder, frame->slots, int_multiply(builder, slot, bytes)), dependency);
    if (frame->producing)
        return;
    Reg awaited = phase + 1 < dealing->count
                      ? emit_bool(builder, true)
                      : int_less(builder, int_add(builder, place->number, slots), dealing->tiles);
    emit_barrier(frame);
    emit_atomic(frame, emit_and(builder, thread_leads(frame), awaited), ATOMIC_ADD, true,
                counter_address(dealing, slot, phase), int_constant(builder, 1));
}

/* The rounds are equal, so that the last one is never too short to fill the GPU. */
static void emit_ticket(const Dealing *dealing, Reg ticket) {
    Emitter *frame = dealing->frame;
    Builder *builder = frame->builder;
    Reg rounds = at_least_one(builder, int_divide_up(builder, dealing->tiles,
                                                     int_constant(builder, dealing->graph->slots)));
    Reg size = at_least_one(builder, int_divide_up(builder, dealing->tiles, rounds));
    Reg per_round = at_least_one(builder, int_multiply(builder, size, dealing->per_tile));
    Reg first =
        narrowed(builder, int_multiply(builder, int_divide(builder, ticket, per_round), size));
    Reg tiles =
        at_least_one(builder, int_min(builder, size, int_subtract(builder, dealing->tiles, first)));

    Reg left = int_modulo(builder, ticket, per_round), phase = int_constant(builder, 0),
        pieces = dealing->pieces[0];
    for (int i = 1; i < dealing->count; i++) {
        Reg beyond =
            int_subtract(builder, left, int_multiply(builder, tiles, dealing->pieces[i - 1]));
        Reg later = emit_and(builder, equals(frame, phase, i - 1),
                             int_less_equal(builder, int_constant(builder, 0), beyond));
        left = int_select(builder, later, int_max(builder, beyond, int_constant(builder, 0)), left);
        phase = int_select(builder, later, int_constant(builder, i), phase);
        pieces = int_select(builder, later, dealing->pieces[i], pieces);
    }
    Place place = find_tile(
        dealing, narrowed(builder, int_add(builder, first, int_divide(builder, left, pieces))));
    Reg piece = int_modulo(builder, left, pieces);
    for (int i = 0; i < dealing->count; i++) {
        Reg is_this = equals(frame, phase, i);
        branch_open(frame);
        emit_ticketed_piece(dealing, i, &place, piece);
        branch_close(frame, is_this);
    }
}

/* By the first warp of the last CTA to end. */
static void clear_counters(const Dealing *dealing, Reg is_last) {
    Emitter *frame = dealing->frame;
    Builder *builder = frame->builder;
    Reg zero = emit_i32(builder, 0);
    Reg lasts =
        emit(builder, REG_I32, &(Instruction){T_BALLOT, .result_count = 1, OPERANDS(is_last)});
    Reg clears = emit_not(builder, equals(frame, lasts, 0));
    EMIT_EFFECT(frame, T_SYNC_WARP);
    branch_open(frame);
    Loop loop = loop_open(frame, frame->thread,
                          int_constant(builder, counter_bytes(dealing->graph) / VECTOR_BYTES),
                          int_constant(builder, WARP_SIZE), 0);
    Reg address = int_add(builder, int_offset(builder, frame->counters, TICKET_BYTES),
                          int_scale(builder, loop.counter, VECTOR_BYTES));
    EMIT_EFFECT(frame, T_STORE_GLOBAL, .immediate = VECTOR_BYTES,
                OPERANDS(emit_bool(builder, true), int_as(builder, address, REG_I64), zero, zero,
                         zero, zero));
    loop_close(frame, &loop);
    branch_close(frame, clears);
}

static void deal_by_tickets(Emitter *frame) {
    Builder *builder = frame->builder;
    Reg first = draw_ticket(frame);
    Dealing dealing = dealing_open(frame);
    Loop loop = loop_open(frame, first, dealing.total, int_constant(builder, INT32_MAX), 0);
    emit_ticket(&dealing, loop.counter);
    loop.step = int_subtract(builder, draw_ticket(frame), loop.counter);
    loop_close(frame, &loop);
    if (!frame->producing)
        clear_counters(&dealing, return_tickets(frame));
}

/* The consumers of the whole cluster meet. Each phase has its own barrier, so an early arrival for
 * the next meeting is not counted for this one. */
static void meet_cluster(Emitter *frame, int phase, Reg parity) {
    Builder *builder = frame->builder;
    emit_barrier(frame);
    if (frame->kernel->cluster == 1)
        return;
    Reg began = trace_now(frame), own = meeting_address(frame, int_constant(builder, phase));
    Reg size = int_constant(builder, frame->kernel->cluster);
    Reg theirs =
        emit(builder, REG_I32,
             &(Instruction){T_MAP_SHARED, .result_count = 1,
                            OPERANDS(own, int_as(builder, int_modulo(builder, frame->thread, size),
                                                 REG_I32))});
    EMIT_EFFECT(frame, T_MBARRIER_ARRIVE, .mode = BARRIER_REMOTE_RELEASE,
                OPERANDS(int_less(builder, frame->thread, size), theirs));
    EMIT_EFFECT(frame, T_MBARRIER_WAIT, .mode = 1, OPERANDS(own, parity));
    trace_phase(frame, "wait for the cluster", began, (SliceFacts){0});
}

static void deal_to_whole_clusters(Emitter *frame) {
    Builder *builder = frame->builder;
    Dealing dealing = dealing_open(frame);
    Reg size = int_constant(builder, frame->kernel->cluster),
        parity = emit_variable(builder, emit_i32(builder, 0));
    Reg slot = int_offset(builder, frame->shared, dealing.graph->slot_at);
    Loop tiles = loop_open(frame, int_divide(builder, frame->cta, size), dealing.tiles,
                           at_least_one(builder, int_divide(builder, frame->cta_count, size)), 0);
    Place place = find_tile(&dealing, tiles.counter);
    for (int i = 0; i < dealing.count; i++) {
        Loop pieces =
            loop_open(frame, int_modulo(builder, frame->cta, size), dealing.pieces[i], size, 0);
        emit_piece(&dealing, i, &place, pieces.counter, slot, (Dependency){0});
        loop_close(frame, &pieces);
        if (!frame->producing)
            meet_cluster(frame, i, emit_read(builder, parity));
    }
    emit_write(builder, parity,
               emit_binary(builder, T_XOR, emit_read(builder, parity), emit_i32(builder, 1)));
    loop_close(frame, &tiles);
}

void deal_stage_graph(Emitter *frame) {
    (frame->sketch->graph->in_shared ? deal_to_whole_clusters : deal_by_tickets)(frame);
}
