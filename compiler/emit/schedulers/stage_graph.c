/* Schedules the nests of a stage graph. For each task tile, a nest runs in pieces: the tiles of
 * those of its tasks that the other nests lack. What the nests pass on lies in the task tile's
 * slot.
 *
 * With slots in the workspace, CTAs draw tickets. The task tiles go in rounds, and within a round
 * the tickets list all pieces of the first nest, then of the second, and so on. A slot has a
 * counter for each nest, of the pieces that have ended there in all its tiles so far. A piece waits
 * only for lower tickets, which running CTAs hold, so the grid need not be resident.
 *
 * A slot in shared memory has a copy in each CTA of a cluster, and every piece stores to all of
 * them. Those CTAs take each nest's pieces round-robin, and then wait for each other. */
#include "compiler/emit/schedulers/schedulers.h"

enum { COUNTER_BYTES = 4 };

typedef struct {
    Emitter *emitter;
    int count;                     /* of the nests */
    Reg pieces[MOST_KERNEL_NESTS]; /* of each, for one task tile: at least 1 */
    IndexSet outer;                /* the tasks that others' bounds depend on */
    Line line;                     /* of those, each as long as it has task tiles */
    Reg tiles;
    Reg per_tile, total; /* pieces, of all nests */
} Pieces;

/* A task tile: its number, and those of its outer tasks and of the others within them. */
typedef struct {
    Reg number, outer, inner;
} Place;

static int64_t counter_bytes(const Emitter *emitter) {
    return round_up(emitter->scheduler->edge_slots * (int)emitter->tiles->nests.count *
                        COUNTER_BYTES,
                    VECTOR_BYTES);
}

static Reg barrier_of_nest(Emitter *emitter, Reg nest) {
    Builder *builder = emitter->builder;
    Reg first = int_offset(builder, emitter->shared, emitter->tiles->shared.edge_barriers);
    return int_as(builder, int_add(builder, first, int_scale(builder, nest, MBARRIER_BYTES)),
                  REG_I32);
}

/* A call needs no more slots than it has task tiles. */
static const Value *slots_in_use(const Emitter *emitter) {
    const Value *all = value_integer(emitter->program, emitter->scheduler->edge_slots);
    const Value *tiles = emitter->scheduler->most_tiles;
    return tiles ? value_binary(emitter->program, OP_MIN, tiles, all) : all;
}

void declare_stage_graph(Emitter *emitter) {
    Program *program = emitter->program;
    Builder *builder = emitter->builder;
    if (!emitter->scheduler->edge_slots && emitter->kernel->cluster > 1) {
        for (size_t i = 0; i < emitter->tiles->nests.count; i++)
            EMIT_EFFECT(emitter, T_MBARRIER_INIT, .immediate = emitter->kernel->cluster,
                        OPERANDS(thread_leads(emitter),
                                 barrier_of_nest(emitter, int_constant(builder, (int64_t)i))));
        EMIT_EFFECT(emitter, T_MBARRIER_FENCE);
        EMIT_EFFECT(emitter, T_CLUSTER_BARRIER);
    }
    if (!emitter->scheduler->edge_slots)
        return;
    const Value *none = value_integer(program, 0);
    emitter->counters = add_region(
        emitter, (Region){REGION_COUNTERS, "tickets and ended pieces",
                          value_integer(program, TICKET_BYTES + counter_bytes(emitter)), none, -1});
    emitter->slots =
        add_region(emitter, (Region){REGION_SCRATCH, "reshared temporaries",
                                     value_binary(program, OP_MULTIPLY, emitter->nest->slot_bytes,
                                                  slots_in_use(emitter)),
                                     none, -1});
}

static IndexSet own_tasks(const Emitter *emitter) {
    return emitter->program->tasks & ~emitter->scheduler->tasks;
}

static Reg inner_tiles(Emitter *emitter) {
    return tile_space(emitter, inner_tasks(emitter))->count;
}

/* Clamps to the 31 bits that a ticket has. */
static Reg narrowed(Builder *builder, Reg number) {
    return int_min(builder, number, int_constant(builder, INT32_MAX));
}

static Reg at_least_one(Builder *builder, Reg count) {
    return narrowed(builder, int_max(builder, count, int_constant(builder, 1)));
}

/* Enough for any task tile. Only the `over` axis can be ragged. */
static Reg count_pieces(Emitter *emitter) {
    Builder *builder = emitter->builder;
    IndexSet even = own_tasks(emitter);
    Reg count = int_constant(builder, 1);
    FOR_EACH_INDEX (task, own_tasks(emitter)) {
        if (!bounds_indices(emitter->program, INDEX_BIT(task)))
            continue;
        int size = emitter->nest->sizes[task];
        Reg length = int_offset(builder, emit_single(emitter, emitter->nest->longest[task]),
                                emitter->nest->aligned & INDEX_BIT(task) ? size - 1 : 0);
        count = narrowed(builder, int_divide_up(builder, length, int_constant(builder, size)));
        even &= ~INDEX_BIT(task);
    }
    return at_least_one(builder, int_multiply(builder, count, tile_space(emitter, even)->count));
}

/* The number of pieces in a launch; NULL if it depends on index data. */
static const Value *pieces_at_launch(Emitter *emitter) {
    Program *program = emitter->program;
    const Value *tiles = tiles_at_launch(emitter, emitter->scheduler->tasks),
                *sum = value_integer(program, 0);
    for (size_t i = 0; tiles && i < emitter->tiles->nests.count; i++) {
        NestState before = nest_enter(emitter, (int)i);
        const Value *pieces = tiles_at_launch(emitter, own_tasks(emitter));
        nest_leave(emitter, before);
        if (!pieces)
            return NULL;
        pieces = value_binary(program, OP_MAX, pieces, value_integer(program, 1));
        sum = value_binary(program, OP_ADD, sum, pieces);
    }
    sum = value_binary(program, OP_MIN, sum, value_integer(program, INT32_MAX));
    return tiles ? value_binary(program, OP_MULTIPLY, tiles, sum) : NULL;
}

static Pieces count_work(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Pieces work = {emitter, (int)emitter->tiles->nests.count, .outer = outer_tasks(emitter)};
    for (int i = 0; i < work.count; i++) {
        NestState before = nest_enter(emitter, i);
        work.pieces[i] = count_pieces(emitter);
        nest_leave(emitter, before);
    }
    Reg began = trace_now(emitter);
    if (work.outer)
        work.line = line_measure(emitter, tile_space(emitter, work.outer), inner_tiles);
    work.tiles = narrowed(builder, work.outer ? line_uniform(emitter, work.line.total)
                                              : inner_tiles(emitter));
    trace_phase(emitter, "plan", began, (SliceFacts){.payload = work.tiles});
    work.per_tile = int_constant(builder, 0);
    for (int i = 0; i < work.count; i++)
        work.per_tile = narrowed(builder, int_add(builder, work.per_tile, work.pieces[i]));
    Reg total = int_multiply(builder, work.tiles, work.per_tile);
    limit_count(emitter, COUNTED_PIECES, total, pieces_at_launch(emitter));
    work.total = int_min(builder, total, int_constant(builder, MOST_COUNTED));
    return work;
}

static Place find_tile(const Pieces *work, Reg number) {
    Emitter *emitter = work->emitter;
    Builder *builder = emitter->builder;
    if (!work->outer)
        return (Place){number, int_constant(builder, 0), number};
    const TileSpace *space = tile_space(emitter, work->outer);
    Landmark near = line_near(emitter, &work->line, number);
    Reg left = line_variable(emitter, int_subtract(builder, number, near.position));
    Loop loop = loop_open(emitter, near.tile, int_offset(builder, space->count, -1),
                          int_constant(builder, 1), 0);
    task_tile_open(emitter, space, loop.counter);
    Reg beyond = int_subtract(builder, emit_read(builder, left), inner_tiles(emitter));
    emit_break_if(builder, int_less(builder, beyond, int_constant(builder, 0)));
    emit_write(builder, left, int_as(builder, beyond, REG_I64));
    scope_close(emitter);
    loop_close(emitter, &loop);
    Reg found[2] = {emit_read(builder, loop.variable), emit_read(builder, left)};
    for (int i = 0; i < 2; i++)
        found[i] = line_uniform(
            emitter,
            int_assume(builder, found[i],
                       (Facts){0, i ? INT32_MAX : int_facts(builder, space->count).high, 1}));
    return (Place){number, found[0], found[1]};
}

/* Runs one piece, in the role in hand. One beyond the end of its axis does nothing. */
static void emit_piece(const Pieces *work, int number, const Place *place, Reg piece, Reg slot,
                       Dependency dependency) {
    Emitter *emitter = work->emitter;
    Builder *builder = emitter->builder;
    NestState before = nest_enter(emitter, number);
    if (!find_item(emitter, false)) {
        nest_leave(emitter, before);
        return;
    }
    for (int i = 0; i < (int)emitter->program->tensors.count; i++)
        if (is_edge(emitter, i))
            emitter->readable[i] = emitter->tensors[i] =
                int_add(builder, slot, emit_single(emitter, emitter->nest->tensors[i].edge_offset));

    task_tile_open(emitter, tile_space(emitter, work->outer), place->outer);
    task_tile_open(emitter, tile_space(emitter, inner_tasks(emitter)), place->inner);
    emitter->tile_starts = emitter->scope->bases;
    emitter->dependency = dependency;
    const TileSpace *pieces = tile_space(emitter, own_tasks(emitter));
    Reg exists = bounds_indices(emitter->program, own_tasks(emitter))
                     ? int_less(builder, piece, pieces->count)
                     : emit_not(builder, equals(emitter, pieces->count, 0));
    branch_open(emitter);
    task_tile_open(emitter, pieces, piece);
    emit_whole_item(emitter, place->number);
    scope_close(emitter);
    branch_close(emitter, exists);
    scope_close(emitter);
    scope_close(emitter);
    nest_leave(emitter, before);
}

static Reg counter_address(const Pieces *work, Reg slot, int nest) {
    Builder *builder = work->emitter->builder;
    Reg number = int_offset(builder, int_scale(builder, slot, work->count), nest);
    return int_add(builder, int_offset(builder, work->emitter->counters, TICKET_BYTES),
                   int_scale(builder, number, COUNTER_BYTES));
}

/* The first nest waits for the last one of the tile that had the slot before. */
static void emit_ticketed_piece(const Pieces *work, int nest, const Place *place, Reg piece) {
    Emitter *emitter = work->emitter;
    Builder *builder = emitter->builder;
    Reg slots = int_constant(builder, emitter->scheduler->edge_slots),
        slot = int_modulo(builder, place->number, slots);
    Reg uses = int_offset(builder, int_divide(builder, place->number, slots), nest > 0);
    int before = (nest + work->count - 1) % work->count;
    Dependency dependency = {counter_address(work, slot, before),
                             int_multiply(builder, uses, work->pieces[before])};
    if (!is_producer(emitter) && !emitter->tiles->nests.items[nest].copies_wait) {
        Reg follows = emit_not(builder, equals(emitter, uses, 0));
        branch_open(emitter);
        await_dependency(emitter, dependency);
        branch_close(emitter, follows);
    }
    Reg bytes = emit_single(emitter, emitter->nest->slot_bytes);
    emit_piece(work, nest, place, piece,
               int_add(builder, emitter->slots, int_multiply(builder, slot, bytes)), dependency);
    if (is_producer(emitter))
        return;
    Reg awaited = nest + 1 < work->count
                      ? emit_bool(builder, true)
                      : int_less(builder, int_add(builder, place->number, slots), work->tiles);
    emit_barrier(emitter);
    emit_atomic(emitter, emit_and(builder, thread_leads(emitter), awaited), ATOMIC_ADD, true,
                counter_address(work, slot, nest), int_constant(builder, 1));
}

/* The rounds are equal, so that the last one is never too short to fill the GPU. */
static void emit_ticket(const Pieces *work, Reg ticket) {
    Emitter *emitter = work->emitter;
    Builder *builder = emitter->builder;
    Reg rounds =
        at_least_one(builder, int_divide_up(builder, work->tiles,
                                            int_constant(builder, emitter->scheduler->edge_slots)));
    Reg size = at_least_one(builder, int_divide_up(builder, work->tiles, rounds));
    Reg per_round = at_least_one(builder, int_multiply(builder, size, work->per_tile));
    Reg first =
        narrowed(builder, int_multiply(builder, int_divide(builder, ticket, per_round), size));
    Reg tiles =
        at_least_one(builder, int_min(builder, size, int_subtract(builder, work->tiles, first)));

    Reg left = int_modulo(builder, ticket, per_round), nest = int_constant(builder, 0),
        pieces = work->pieces[0];
    for (int i = 1; i < work->count; i++) {
        Reg beyond = int_subtract(builder, left, int_multiply(builder, tiles, work->pieces[i - 1]));
        Reg later = emit_and(builder, equals(emitter, nest, i - 1),
                             int_less_equal(builder, int_constant(builder, 0), beyond));
        left = int_select(builder, later, int_max(builder, beyond, int_constant(builder, 0)), left);
        nest = int_select(builder, later, int_constant(builder, i), nest);
        pieces = int_select(builder, later, work->pieces[i], pieces);
    }
    Place place = find_tile(
        work, narrowed(builder, int_add(builder, first, int_divide(builder, left, pieces))));
    Reg piece = int_modulo(builder, left, pieces);
    for (int i = 0; i < work->count; i++) {
        Reg is_this = equals(emitter, nest, i);
        branch_open(emitter);
        emit_ticketed_piece(work, i, &place, piece);
        branch_close(emitter, is_this);
    }
}

/* By the first warp of the last CTA to end. */
static void clear_counters(const Pieces *work, Reg is_last) {
    Emitter *emitter = work->emitter;
    Builder *builder = emitter->builder;
    Reg zero = emit_i32(builder, 0);
    Reg lasts =
        emit(builder, REG_I32, &(Instruction){T_BALLOT, .result_count = 1, OPERANDS(is_last)});
    Reg clears = emit_not(builder, equals(emitter, lasts, 0));
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    branch_open(emitter);
    Loop loop = loop_open(emitter, emitter->thread,
                          int_constant(builder, counter_bytes(emitter) / VECTOR_BYTES),
                          int_constant(builder, WARP_SIZE), 0);
    Reg address = int_add(builder, int_offset(builder, emitter->counters, TICKET_BYTES),
                          int_scale(builder, loop.counter, VECTOR_BYTES));
    EMIT_EFFECT(emitter, T_STORE_GLOBAL, .immediate = VECTOR_BYTES,
                OPERANDS(emit_bool(builder, true), int_as(builder, address, REG_I64), zero, zero,
                         zero, zero));
    loop_close(emitter, &loop);
    branch_close(emitter, clears);
}

static void schedule_by_tickets(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg first = draw_ticket(emitter);
    Pieces work = count_work(emitter);
    Loop loop = loop_open(emitter, first, work.total, int_constant(builder, INT32_MAX), 0);
    emit_ticket(&work, loop.counter);
    loop.step = int_subtract(builder, draw_ticket(emitter), loop.counter);
    loop_close(emitter, &loop);
    if (!is_producer(emitter))
        clear_counters(&work, return_tickets(emitter));
}

/* A barrier for the consumers of the whole cluster. Each nest has its own barrier, so an early
 * arrival for the next one is not counted for this one. */
static void sync_cluster_consumers(Emitter *emitter, int nest, Reg parity) {
    Builder *builder = emitter->builder;
    emit_barrier(emitter);
    if (emitter->kernel->cluster == 1)
        return;
    Reg began = trace_now(emitter), own = barrier_of_nest(emitter, int_constant(builder, nest));
    Reg size = int_constant(builder, emitter->kernel->cluster);
    Reg theirs = emit(
        builder, REG_I32,
        &(Instruction){
            T_MAP_SHARED, .result_count = 1,
            OPERANDS(own, int_as(builder, int_modulo(builder, emitter->thread, size), REG_I32))});
    EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, .mode = BARRIER_REMOTE_RELEASE,
                OPERANDS(int_less(builder, emitter->thread, size), theirs));
    EMIT_EFFECT(emitter, T_MBARRIER_WAIT, .mode = 1, OPERANDS(own, parity));
    trace_phase(emitter, "wait for the cluster", began, (SliceFacts){0});
}

static void schedule_on_whole_clusters(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Pieces work = count_work(emitter);
    Reg size = int_constant(builder, emitter->kernel->cluster),
        parity = emit_variable(builder, emit_i32(builder, 0));
    Reg slot = int_offset(builder, emitter->shared, emitter->tiles->shared.edges);
    Loop tiles = loop_open(emitter, int_divide(builder, emitter->cta, size), work.tiles,
                           at_least_one(builder, int_divide(builder, emitter->cta_count, size)), 0);
    Place place = find_tile(&work, tiles.counter);
    for (int i = 0; i < work.count; i++) {
        Loop pieces =
            loop_open(emitter, int_modulo(builder, emitter->cta, size), work.pieces[i], size, 0);
        emit_piece(&work, i, &place, pieces.counter, slot, (Dependency){0});
        loop_close(emitter, &pieces);
        if (!is_producer(emitter))
            sync_cluster_consumers(emitter, i, emit_read(builder, parity));
    }
    emit_write(builder, parity,
               emit_binary(builder, T_XOR, emit_read(builder, parity), emit_i32(builder, 1)));
    loop_close(emitter, &tiles);
}

void schedule_stage_graph(Emitter *emitter) {
    (!emitter->scheduler->edge_slots ? schedule_on_whole_clusters : schedule_by_tickets)(emitter);
}
