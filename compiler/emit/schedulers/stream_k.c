/* Stream-K, the `capacity` policy, planned on the device: the task tiles lie end to end, each as
 * long as its chunks and a fixed cost, and the line is cut into equal shares. An empty range counts
 * as one chunk, so that some CTA finalizes it. Ragged tasks are measured and walked group by group.
 */
#include "compiler/emit/memory/rings.h"
#include "compiler/emit/schedulers/arrivals.h"

typedef struct {
    Team team;
    Reg total, quota, begin, end;
    Landmark near; /* a task tile, or else a group, that starts at or before `begin` */
    Reg padding;   /* before each task tile, besides its fixed cost */
} Share;

typedef struct {
    const PendingMerges *pending;
    Split split;
} Part;

Reg chunks_in_hand(Emitter *emitter) {
    return chunks_of(emitter, folded_chunks(emitter), (Cut){0})->end;
}

static Reg length_in_hand(Emitter *emitter) {
    Builder *builder = emitter->builder;
    return int_offset(builder, int_max(builder, chunks_in_hand(emitter), int_constant(builder, 1)),
                      emitter->scheduler->rules.item_cost);
}

/* Tiles are equally long along the tasks that the range does not depend on. */
static Reg group_length(Emitter *emitter) {
    Builder *builder = emitter->builder;
    IndexSet inner = inner_tasks(emitter),
             moving = inner & bounds_indices(emitter->program, folded_chunks(emitter));
    const TileSpace *space = first_team_tiles(emitter, moving);
    Reg length = run_length(emitter, space, length_in_hand, int_constant(builder, 0), space->count);
    return on_line(
        emitter, int_multiply(builder, length, first_team_tiles(emitter, inner & ~moving)->count));
}

static void cut_line(Emitter *emitter, Share *share, Reg total, Reg ctas) {
    Builder *builder = emitter->builder;
    share->quota = int_max(builder, int_divide_up(builder, total, ctas),
                           int_constant(builder, emitter->scheduler->rules.least_share));
    share->total = total;
    Reg rank = int_subtract(builder, emitter->cta, share->team.first_cta);
    share->begin =
        int_min(builder, on_line(emitter, int_multiply(builder, rank, share->quota)), total);
    share->end = int_min(builder, int_add(builder, share->begin, share->quota), total);
}

/* With a whole number of CTAs to each task tile, all tiles are cut at the same chunks, and a load
 * that they share is fetched from memory once. */
static void cut_in_step(Emitter *emitter, Share *share, Reg total, Reg tiles) {
    Builder *builder = emitter->builder;
    Reg zero = int_constant(builder, 0), one = int_constant(builder, 1), ctas = emitter->cta_count;
    tiles = int_max(builder, tiles, one);
    Reg idle = int_modulo(builder, ctas, tiles);
    /* Four CTAs to a tile leave under a fifth idle, and tiles out of step would lose more. */
    Reg in_step = emit_or(builder, divides_grid(emitter, tiles),
                          int_less_equal(builder, int_scale(builder, tiles, 4), ctas));
    Reg parts =
        int_select(builder, in_step, int_max(builder, int_divide(builder, ctas, tiles), one), one);
    Reg own = int_max(builder, int_divide(builder, total, tiles), one);
    Reg length = on_line(emitter, int_multiply(builder, int_divide_up(builder, own, parts), parts));
    share->padding = on_line(emitter, int_subtract(builder, length, own));
    total = on_line(emitter, int_add(builder, total, int_multiply(builder, share->padding, tiles)));
    ctas = int_max(builder, int_subtract(builder, ctas, int_select(builder, in_step, idle, zero)),
                   one);
    cut_line(emitter, share, total, ctas);
    share->near.tile = int_min(builder, int_divide(builder, share->begin, length), tiles);
    share->near.position = on_line(emitter, int_multiply(builder, share->near.tile, length));
}

static Share emit_share(Emitter *emitter) {
    Share share = {join_team(emitter), .padding = int_constant(emitter->builder, 0)};
    IndexSet outer = outer_tasks(emitter);
    const TileSpace *space = first_team_tiles(emitter, outer ? outer : inner_tasks(emitter));
    Line line = line_measure(emitter, space, outer ? group_length : length_in_hand);
    if (emitter->scheduler->tiles_in_step) {
        cut_in_step(emitter, &share, line.total, space->count);
    } else {
        cut_line(emitter, &share, line.total, share.team.ctas);
        share.near = line_near(emitter, &line, share.begin);
    }
    /* A walk through ragged tasks keeps too many positions for two registers each. */
    if (outer)
        limit_count(emitter, COUNTED_CHUNKS, line.total, NULL);
    emitter->has_short_line = outer;
    Reg *const fields[] = {&share.quota, &share.begin, &share.end, &share.near.tile,
                           &share.near.position};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = line_uniform(emitter, *fields[i]);
    return share;
}

static void keep_part(Emitter *emitter, void *context) {
    const Part *part = context;
    publish_part(emitter, part->pending, &part->split);
}

/* The CTAs that share a task tile which lies from `start` to `end`. */
static void find_sharers(Emitter *emitter, const Share *share, Split *split, Reg start, Reg end) {
    Builder *builder = emitter->builder;
    Reg ctas[2] = {start, int_offset(builder, end, -1)};
    for (int i = 0; i < 2; i++)
        ctas[i] = int_min(
            builder,
            int_add(builder, share->team.first_cta, int_divide(builder, ctas[i], share->quota)),
            emitter->cta_count);
    split->first_cta = ctas[0];
    split->parts = int_offset(builder, int_subtract(builder, ctas[1], ctas[0]), 1);
}

/* The part of the task tile in hand, which lies from `start` to `end`, that is in the share. A
 * producer that notes the merge divides only after its loads. */
static void emit_overlap(Emitter *emitter, const Share *share, Part *part, Reg start, Reg end) {
    Builder *builder = emitter->builder;
    bool notes_merge = is_producer(emitter) && arrives_for_cta(emitter);
    if (!notes_merge)
        find_sharers(emitter, share, &part->split, start, end);
    Reg is_last = int_less_equal(builder, end, share->end);
    Reg is_whole = emit_and(builder, int_less_equal(builder, share->begin, start), is_last);
    /* The tile may be longer than the first team's, which the line was measured by. */
    Cut cut = cut_within_range(emitter, int_subtract(builder, share->begin, start),
                               int_select(builder, is_last, chunks_in_hand(emitter),
                                          int_subtract(builder, share->end, start)));
    if (emitter->throttle)
        emitter->throttle->chunks_left = int_subtract(builder, share->end, start);
    if (emitter->scheduler->rules.piece_chunks)
        emit_pieces(emitter, part->pending, &part->split, cut, is_whole);
    else
        emit_cut_item(emitter, part->split.tile, cut, is_whole, keep_part, part);
    if (!notes_merge)
        return;
    Reg is_split = emit_not(builder, is_whole);
    branch_open(emitter);
    find_sharers(emitter, share, &part->split, start, end);
    add_pending(emitter, part->pending, &part->split);
    branch_close(emitter, is_split);
}

static void walk_tiles(Emitter *emitter, const Share *share, const PendingMerges *pending,
                       Reg group, Landmark near) {
    Builder *builder = emitter->builder;
    const TileSpace *space = first_team_tiles(emitter, inner_tasks(emitter));
    Reg groups = tile_space(emitter, outer_tasks(emitter))->count;
    Reg cursor = line_variable(emitter, near.position);
    Loop loop = loop_open(emitter, near.tile, space->count, int_constant(builder, 1), 0);
    Reg position = on_line(emitter, int_add(builder, emit_read(builder, cursor), share->padding));
    Reg start = int_offset(builder, position, emitter->scheduler->rules.item_cost);
    emit_break_if(builder, int_less_equal(builder, share->end, start));
    task_tile_open(emitter, space, loop.counter);
    Reg end = int_add(builder, position, length_in_hand(emitter));
    scope_close(emitter);
    line_write(emitter, cursor, end);
    Reg mine = int_less(builder, share->begin, end);
    branch_open(emitter);
    Reg tile = tile_of_team(emitter, &share->team, loop.counter);
    Part part = {pending, {.tile = int_add(builder, int_multiply(builder, tile, groups), group)}};
    task_tile_open(emitter, tile_space(emitter, space->tasks), tile);
    emit_overlap(emitter, share, &part, start, end);
    scope_close(emitter);
    branch_close(emitter, mine);
    loop_close(emitter, &loop);
}

static void walk_groups(Emitter *emitter, const Share *share, const PendingMerges *pending) {
    Builder *builder = emitter->builder;
    const TileSpace *groups = tile_space(emitter, outer_tasks(emitter));
    Reg cursor = line_variable(emitter, share->near.position);
    Loop loop = loop_open(emitter, share->near.tile, groups->count, int_constant(builder, 1), 0);
    Reg start = on_line(emitter, emit_read(builder, cursor));
    emit_break_if(builder, int_less_equal(builder, share->end, start));
    task_tile_open(emitter, groups, loop.counter);
    Reg end = int_add(builder, start, group_length(emitter));
    line_write(emitter, cursor, end);
    Reg mine = int_less(builder, share->begin, end);
    branch_open(emitter);
    Line line =
        line_measure(emitter, first_team_tiles(emitter, inner_tasks(emitter)), length_in_hand);
    Landmark near = line_near(emitter, &line, int_subtract(builder, share->begin, start));
    near = (Landmark){line_uniform(emitter, near.tile),
                      line_uniform(emitter, int_add(builder, start, near.position))};
    walk_tiles(emitter, share, pending, loop.counter, near);
    branch_close(emitter, mine);
    scope_close(emitter);
    loop_close(emitter, &loop);
}

/* The CTAs that have a share: line / share, rounded in floats to avoid an integer division. */
static Reg count_sharers(Emitter *emitter, Reg line, Reg share) {
    Builder *builder = emitter->builder;
    Reg total = emit_unary(builder, T_TO_FLOAT, REG_F32, line),
        quota = emit_unary(builder, T_TO_FLOAT, REG_F32, share);
    Reg shares =
        emit_binary(builder, T_MULTIPLY, total, emit_unary(builder, T_RECIPROCAL, REG_F32, quota));
    return emit_unary(builder, T_TO_INTEGER, REG_I32,
                      emit_unary(builder, T_ROUND, REG_F32, shares));
}

/* The memory would idle while the producers work out their shares. So the consumers ask for chunks
 * that take no plan to find, and that some CTA will want: the first ones of each task tile. */
static void warm_cache(Emitter *emitter) {
    Builder *builder = emitter->builder;
    const TileOp *prefetch = find_item(emitter, true);
    if (!prefetch)
        return;
    TileSpace *space = tile_space(emitter, emitter->program->tasks);
    Reg tiles = int_max(builder, int_min(builder, space->count, emitter->cta_count),
                        int_constant(builder, 1));
    Reg thread = emitter->thread, warp = int_constant(builder, WARP_SIZE);
    Reg asks = emit_and(builder, equals(emitter, emitter->warp, computing_warps(emitter) - 1),
                        emit_not(builder, equals(emitter, space->count, 0)));
    branch_open(emitter);
    emitter->thread = int_modulo(builder, thread, warp);
    task_tile_open(emitter, space, int_modulo(builder, emitter->cta, tiles));
    pass_argument(emitter, ARGUMENT_FIRST, int_divide(builder, emitter->cta, tiles));
    emit_block(emitter, prefetch->regions.items[0]);
    scope_close(emitter);
    emitter->thread = thread;
    branch_close(emitter, asks);
}

/* The consumers set up the rings, but for the last warp, which warms the cache at once. They wait
 * for each other only after their own plan, and never for the producers. */
static void start_consumers(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg sets_up =
        int_less(builder, emitter->warp, int_constant(builder, initializing_warps(emitter)));
    branch_open(emitter);
    rings_initialize(emitter);
    branch_close(emitter, sets_up);
    EMIT_EFFECT(emitter, T_BARRIER_ARRIVE, .immediate = emitter->kernel->threads);
    warm_cache(emitter);
}

void schedule_stream_k(Emitter *emitter) {
    if (arrives_for_cta(emitter))
        count_as_started(emitter);
    if (emitter->scheduler->plans_first && !is_producer(emitter))
        start_consumers(emitter);
    Reg began = trace_now(emitter);
    Share share = emit_share(emitter);
    trace_phase(emitter, "plan", began, (SliceFacts){.payload = share.near.tile});
    if (emitter->scheduler->plans_first && !is_producer(emitter))
        emit_barrier(emitter);
    PendingMerges pending = pending_open(emitter);
    Builder *builder = emitter->builder;
    if (emitter->scheduler->plans_first && is_producer(emitter))
        rings_await(emitter);
    Reg total = int_multiply(builder, share.total, share.team.count);
    if (emitter->scheduler->throttle_period &&
        emitter->role == emitter->frame->rings.items->producer)
        throttle_open(emitter, progress_address(emitter),
                      int_subtract(builder, share.end, share.begin), total,
                      count_sharers(emitter, total, share.quota));
    if (outer_tasks(emitter))
        walk_groups(emitter, &share, &pending);
    else
        walk_tiles(emitter, &share, &pending, int_constant(builder, 0), share.near);
    emitter->has_short_line = false;
    finish_pending(emitter, &pending);
    throttle_close(emitter);
}
