/* Round-robin, the `cyclic` policy: whole task tiles go to the CTAs in turn or, with tickets, to
 * whichever asks next. */
#include "compiler/emit/schedulers/schedulers.h"

/* A CTA's walk through the tiles. */
typedef struct {
    Item *item;
    Reg step;   /* from one of its tiles to the next, unless it draws tickets */
    Reg next;   /* a variable: how many tiles there are from the walk's place to its next one */
    Reg ticket; /* a variable: the latest, if it draws them */
} Walk;

static void walk_in_bands(Emitter *emitter, const Reg *counts, Reg *digits) {
    Builder *builder = emitter->builder;
    const Order *order = &emitter->scheduler->order;
    Reg band = int_constant(builder, order->band), one = int_constant(builder, 1);
    Reg first = int_multiply(builder, int_divide(builder, digits[order->banded], band), band);
    Reg place = int_multiply(builder, int_modulo(builder, digits[order->banded], band),
                             counts[order->across]);
    place = int_add(builder, place, digits[order->across]);
    Reg width = int_max(
        builder, int_min(builder, int_subtract(builder, counts[order->banded], first), band), one);
    Reg most[2] = {int_constant(builder, int_facts(builder, digits[order->banded]).high),
                   int_constant(builder, int_facts(builder, digits[order->across]).high)};
    digits[order->banded] =
        int_min(builder, int_add(builder, first, int_modulo(builder, place, width)), most[0]);
    digits[order->across] = int_min(builder, int_divide(builder, place, width), most[1]);
}

/* The same for every item, which the optimizer must not learn: it would keep the position of each
 * element of the tile in a register, from one item to the next. */
static Reg rank_for_item(Emitter *emitter) {
    Builder *builder = emitter->builder;
    Reg rank = cluster_rank(emitter);
    Reg kept =
        emit(builder, REG_I32,
             &(Instruction){T_KEEP, OPERANDS(int_as(builder, rank, REG_I32)), .result_count = 1});
    return int_assume(builder, kept, int_facts(builder, rank));
}

/* The tile of the sorted task that has this place. Each lane weighs one of the 32 in question, and
 * its number breaks ties. The lanes' weights are then tried in turn, for the one that so many
 * exceed. */
static Reg tile_by_length(Emitter *emitter, int task, const Span *span, Reg place) {
    Builder *builder = emitter->builder;
    Reg zero = int_constant(builder, 0), lanes = int_constant(builder, WARP_SIZE);
    Reg last = int_max(builder, int_offset(builder, span->count, -1), zero);
    Reg rank = int_modulo(builder, place, lanes), first = int_subtract(builder, place, rank);
    Reg lane = int_modulo(builder, emitter->thread, lanes), own = int_add(builder, first, lane);
    scope_open(emitter, INDEX_BIT(task));
    bind_tile(emitter, task, span, int_min(builder, own, last));
    Reg length = int_min(builder, index_span(emitter, emitter->scheduler->order.weighed).count,
                         int_constant(builder, INT32_MAX / WARP_SIZE));
    scope_close(emitter);
    length = int_select(builder, int_less_equal(builder, own, last), length, zero);
    Reg weight = int_as(builder, int_subtract(builder, int_scale(builder, length, WARP_SIZE), lane),
                        REG_I32);

    Reg found = emit_variable(builder, emit_i32(builder, 0));
    Reg tiles = int_min(builder, int_subtract(builder, span->count, first), lanes);
    Loop loop = loop_open(emitter, zero, tiles, int_constant(builder, 1), 0);
    Reg tried = shuffle(emitter, TYPE_I32, weight, SHUFFLE_INDEX, loop.counter);
    Reg heavier = emit(
        builder, REG_I32,
        &(Instruction){T_BALLOT, OPERANDS(int_less(builder, tried, weight)), .result_count = 1});
    Reg fits = int_equal(builder, emit_unary(builder, T_COUNT_ONES, REG_I32, heavier), rank);
    emit_write(builder, found,
               int_as(builder, int_select(builder, fits, loop.counter, emit_read(builder, found)),
                      REG_I32));
    loop_close(emitter, &loop);
    /* The shuffle tells ptxas that the lanes agree. */
    lane = shuffle(emitter, TYPE_I32, emit_read(builder, found), SHUFFLE_INDEX, zero);
    return int_min(builder,
                   int_add(builder, first, int_assume(builder, lane, (Facts){0, WARP_SIZE - 1, 1})),
                   last);
}

static bool pairs_ragged_tiles(const Emitter *emitter) {
    return bounds_indices(emitter->program, emitter->scheduler->paired);
}

/* A pair takes two tiles that follow each other. The ragged task changes fastest, within its band,
 * so most pairs differ only along it. Tiles that are at most half full take less time, so they come
 * last and are paired with each other. After an odd number of tiles, one more lies beyond the
 * range. */
static void open_pair(Emitter *emitter, const TileSpace *space, const Reg *counts, Reg turn) {
    Builder *builder = emitter->builder;
    int task = innermost(emitter->scheduler->paired), size = emitter->nest->sizes[task];
    const Span *span = &space->spans[task];
    IndexSet others = space->tasks & ~INDEX_BIT(task);
    Reg zero = int_constant(builder, 0), one = int_constant(builder, 1), across = one;
    FOR_EACH_INDEX (other, others)
        across =
            int_min(builder, int_multiply(builder, across, int_max(builder, counts[other], one)),
                    int_constant(builder, MOST_TASK_TILES));
    Reg last = int_max(builder, int_offset(builder, span->count, -1), zero);
    Reg middle = int_add(builder, int_offset(builder, span->origin, size / 2),
                         int_scale(builder, last, size));
    Reg fuller = int_select(builder, int_less(builder, middle, span->high), span->count, last);

    Reg band = int_constant(builder, emitter->scheduler->order.band);
    Reg number = int_scale(builder, turn, 2), in_band = int_multiply(builder, band, across);
    Reg first = int_multiply(builder, int_divide(builder, number, in_band), band);
    Reg width = int_max(builder, int_min(builder, int_subtract(builder, fuller, first), band), one);
    Reg place = int_modulo(builder, number, in_band);
    Reg along = int_modulo(builder, place, width), rest = int_divide(builder, place, width);
    Reg beyond = int_subtract(builder, number, int_multiply(builder, fuller, across));
    emitter->shares_loads =
        emit_and(builder, int_less(builder, int_offset(builder, along, 1), width),
                 int_less(builder, beyond, zero));

    Reg rank = integer_digit(builder, emitter->cta, 1, 2), digits[MAX_INDICES];
    Reg wraps =
        emit_and(builder, emit_not(builder, emitter->shares_loads), int_equal(builder, rank, one));
    along =
        int_add(builder, first, int_select(builder, wraps, zero, int_add(builder, along, rank)));
    rest = int_select(builder, wraps, int_offset(builder, rest, 1), rest);
    beyond = int_add(builder, beyond, rank);
    Reg is_late = int_less_equal(builder, zero, beyond);
    along = int_select(builder, is_late,
                       int_select(builder, int_less(builder, beyond, across), fuller, span->count),
                       along);
    split_number(emitter, int_select(builder, is_late, int_max(builder, beyond, zero), rest),
                 others, counts, digits);
    digits[task] =
        int_min(builder, along, int_constant(builder, int_facts(builder, span->count).high));
    task_tile_open_at(emitter, space, digits);
}

static void open_in_order(Emitter *emitter, const TileSpace *space, const Reg *counts, Reg number) {
    Builder *builder = emitter->builder;
    const Order *order = &emitter->scheduler->order;

    Reg digits[MAX_INDICES];
    IndexSet left = space->tasks;
    for (int i = 0; i < order->fastest_count; i++) {
        int task = order->fastest[i];
        if (!(left & INDEX_BIT(task)) || left == INDEX_BIT(task))
            continue;
        Reg count = int_max(builder, counts[task], int_constant(builder, 1));
        digits[task] = int_modulo(builder, number, count);
        number = int_divide(builder, number, count);
        left &= ~INDEX_BIT(task);
    }
    FOR_EACH_INDEX (task, order->sorted & left) {
        Reg others = int_constant(builder, 1);
        left &= ~INDEX_BIT(task);
        FOR_EACH_INDEX (other, left)
            others = int_multiply(builder, others,
                                  int_max(builder, counts[other], int_constant(builder, 1)));
        digits[task] =
            tile_by_length(emitter, task, &space->spans[task], int_divide(builder, number, others));
        number = int_modulo(builder, number, others);
    }
    split_number(emitter, number, left, counts, digits);
    if (order->band)
        walk_in_bands(emitter, counts, digits);
    FOR_EACH_INDEX (task, order->reversed & space->tasks)
        digits[task] = int_max(
            builder, int_subtract(builder, int_offset(builder, counts[task], -1), digits[task]),
            int_constant(builder, 0));
    FOR_EACH_INDEX (paired, emitter->scheduler->paired)
        digits[paired] = int_add(builder, int_scale(builder, digits[paired], 2),
                                 integer_digit(builder, emitter->cta, 1, 2));
    FOR_EACH_INDEX (spread, emitter->scheduler->spread)
        digits[spread] = rank_for_item(emitter);
    task_tile_open_at(emitter, space, digits);
}

/* The places in the order for each tile. */
static int visits(const Emitter *emitter) {
    return emitter->scheduler->order.heavy ? 2 : 1;
}

/* Runs the tile at a place in the order of `total` tiles, unless it has its turn at another. */
static void visit(Emitter *emitter, const TileSpace *space, const Reg *counts, Reg total, Reg place,
                  Item *item) {
    Builder *builder = emitter->builder;
    const Order *order = &emitter->scheduler->order;
    Reg number = order->heavy ? int_modulo(builder, place, total) : place;
    (pairs_ragged_tiles(emitter) ? open_pair : open_in_order)(emitter, space, counts, number);
    if (order->heavy) {
        Span span = index_span(emitter, order->weighed);
        Reg is_light =
            int_less_equal(builder, span.high, int_offset(builder, span.low, order->heavy));
        Reg has_turn = emit_binary(builder, T_XOR, int_less(builder, place, total), is_light);
        branch_open(emitter);
        item(emitter, number);
        branch_close(emitter, has_turn);
    } else {
        item(emitter, number);
    }
    scope_close(emitter);
}

/* For a grid with a CTA for every tile. Without a loop, no registers are kept for a next one. */
static void take_one_tile(Emitter *emitter, const TileSpace *space) {
    Builder *builder = emitter->builder;
    Reg places = int_scale(builder, space->count, visits(emitter));
    Reg counts[MAX_INDICES], has_tile = int_less(builder, emitter->cta, places);
    FOR_EACH_INDEX (task, space->tasks)
        counts[task] = space->spans[task].count;
    branch_open(emitter);
    Reg number = int_assume(builder, emit_read(builder, emit_variable(builder, emitter->cta)),
                            (Facts){0, greatest((int)int_facts(builder, places).high - 1, 0), 1});
    visit(emitter, space, counts, space->count, number, emit_whole_item);
    branch_close(emitter, has_tile);
}

/* The turns that a space's tiles take, in all and along each task. A cluster has one for all its
 * CTAs. */
static Reg count_turns(Emitter *emitter, const TileSpace *space, Reg *counts) {
    Builder *builder = emitter->builder;
    Reg total = int_constant(builder, 1);
    FOR_EACH_INDEX (task, space->tasks) {
        counts[task] = space->spans[task].count;
        if ((emitter->scheduler->paired & INDEX_BIT(task)) && !pairs_ragged_tiles(emitter))
            counts[task] = int_divide_up(builder, counts[task], int_constant(builder, 2));
        if (emitter->scheduler->spread & INDEX_BIT(task))
            counts[task] = int_constant(builder, 1);
        total = int_multiply(builder, total, counts[task]);
    }
    total = int_min(builder, int_max(builder, total, int_constant(builder, 0)), space->count);
    return pairs_ragged_tiles(emitter) ? int_divide_up(builder, total, int_constant(builder, 2))
                                       : total;
}

/* The tiles that the outer tasks in hand leave open. */
static void walk_inner_tasks(Emitter *emitter, const Walk *walk) {
    Builder *builder = emitter->builder;
    const Program *program = emitter->program;
    TileSpace *space = tile_space(emitter, inner_tasks(emitter));
    Reg counts[MAX_INDICES], total = count_turns(emitter, space, counts);
    Reg first = int_assume(builder, emit_read(builder, walk->next), (Facts){0, INT32_MAX, 1});
    if (walk->ticket) {
        Reg earlier = int_subtract(builder, emit_read(builder, walk->ticket), first);
        limit_count(emitter, COUNTED_TICKETS, int_add(builder, earlier, total),
                    tiles_at_launch(emitter, program->tasks));
    }
    Reg step = walk->ticket ? int_constant(builder, INT32_MAX) : walk->step;
    Reg places = int_scale(builder, total, visits(emitter));
    Loop loop = loop_open(emitter, first, places, step, 0);
    visit(emitter, space, counts, total, loop.counter, walk->item);
    if (walk->ticket) {
        Reg ticket = draw_ticket(emitter);
        loop.step = int_subtract(builder, ticket, emit_read(builder, walk->ticket));
        emit_write(builder, walk->ticket, ticket);
    }
    loop_close(emitter, &loop);
    Reg beyond = int_subtract(builder, emit_read(builder, loop.variable), places);
    emit_write(builder, walk->next, int_as(builder, beyond, REG_I32));
}

enum { MOST_SKIPPED = 1 << 25 }; /* places, so that the sum over a warp's lanes fits 32 bits */

/* Each lane takes one of the task's values from `first` on, and gets the places of those before. */
static Reg places_before_lane(Emitter *emitter, int task, const Span *span, Reg first) {
    Builder *builder = emitter->builder;
    Reg lane = thread_bits(emitter, 0, LANE_BITS), zero = int_constant(builder, 0);
    Reg last = int_max(builder, int_offset(builder, span->count, -1), zero), counts[MAX_INDICES];
    scope_open(emitter, INDEX_BIT(task));
    bind_tile(emitter, task, span, int_min(builder, int_add(builder, first, lane), last));
    Reg turns = count_turns(emitter, tile_space(emitter, inner_tasks(emitter)), counts);
    scope_close(emitter);
    Reg own = int_min(builder, int_scale(builder, turns, visits(emitter)),
                      int_constant(builder, MOST_SKIPPED));
    Reg through = own;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        Reg step = int_constant(builder, distance);
        Reg below = int_assume(builder, shuffle(emitter, TYPE_I32, through, SHUFFLE_UP, step),
                               int_facts(builder, through));
        through = int_add(builder, through,
                          int_select(builder, int_less(builder, lane, step), zero, below));
    }
    return int_as(builder, int_subtract(builder, through, own), REG_I32);
}

/* Of the next 32 values of the last outer task, visits the first with a tile for this CTA, or else
 * the last. It counts anew each time, since a producer has no registers to keep the counts in. A
 * skip is shorter than MOST_SKIPPED, so it passes no value whose count was cut to that. */
static void skip_along(Emitter *emitter, int task, const Span *span, const Walk *walk) {
    Builder *builder = emitter->builder;
    Reg zero = int_constant(builder, 0);
    Loop loop =
        loop_open(emitter, zero, span->count, int_constant(builder, WARP_SIZE), INDEX_BIT(task));
    Reg before = places_before_lane(emitter, task, span, loop.counter);
    Reg next = int_assume(builder, emit_read(builder, walk->next), (Facts){0, INT32_MAX, 1});
    Reg goal = int_min(builder, next, int_constant(builder, MOST_SKIPPED - 1));
    Reg reached = emit(builder, REG_I32,
                       &(Instruction){T_BALLOT, OPERANDS(int_less_equal(builder, before, goal)),
                                      .result_count = 1});
    reached = int_assume(builder, emit_unary(builder, T_COUNT_ONES, REG_I32, reached),
                         (Facts){1, WARP_SIZE, 1});
    Reg last = int_max(builder, int_offset(builder, span->count, -1), zero);
    Reg value =
        int_min(builder, int_offset(builder, int_add(builder, loop.counter, reached), -1), last);
    Reg lane = int_assume(builder, int_subtract(builder, value, loop.counter),
                          (Facts){0, WARP_SIZE - 1, 1});
    Reg skipped = shuffle(emitter, TYPE_I32, before, SHUFFLE_INDEX, lane);
    emit_write(builder, walk->next, int_as(builder, int_subtract(builder, next, skipped), REG_I32));
    bind_tile(emitter, task, span, value);
    walk_inner_tasks(emitter, walk);
    loop.step = int_offset(builder, lane, 1);
    loop_close(emitter, &loop);
}

/* The tasks that others' bounds depend on are walked one by one. */
static void walk_outer_tasks(Emitter *emitter, IndexSet outer, const Walk *walk) {
    Builder *builder = emitter->builder;
    if (!outer) {
        walk_inner_tasks(emitter, walk);
        return;
    }
    int task = index_after(outer, -1);
    Span span = index_span(emitter, task);
    if (emitter->scheduler->order.skips && outer == INDEX_BIT(task)) {
        skip_along(emitter, task, &span, walk);
        return;
    }
    Loop loop = loop_open(emitter, int_constant(builder, 0), span.count, int_constant(builder, 1),
                          INDEX_BIT(task));
    bind_tile(emitter, task, &span, loop.counter);
    walk_outer_tasks(emitter, outer & ~INDEX_BIT(task), walk);
    loop_close(emitter, &loop);
}

void walk_round_robin(Emitter *emitter, int ctas, Item *item) {
    Builder *builder = emitter->builder;
    bool tickets = emitter->scheduler->order.tickets;
    Reg size = int_constant(builder, ctas);
    Reg first = tickets ? draw_ticket(emitter) : int_divide(builder, emitter->cta, size);
    Walk walk = {
        item,
        int_max(builder, int_divide(builder, emitter->cta_count, size), int_constant(builder, 1)),
        emit_variable(builder, first), tickets ? emit_variable(builder, first) : 0};
    walk_outer_tasks(emitter, outer_tasks(emitter), &walk);
    if (tickets && !is_producer(emitter))
        return_tickets(emitter);
}

void schedule_round_robin(Emitter *emitter) {
    const TileScheduler *scheduler = emitter->scheduler;
    const TileSpace *all = scheduler->ctas_per_sm || scheduler->order.tickets
                               ? NULL
                               : tile_space(emitter, emitter->program->tasks);
    if (all && int_facts(emitter->builder, all->count).high <= INT32_MAX / visits(emitter))
        take_one_tile(emitter, all);
    else
        walk_round_robin(emitter, ctas_in_step(scheduler), emit_whole_item);
}
