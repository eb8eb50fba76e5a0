/* Stream-K's cooperative fix-up, the `sliced` merge: it merges the parts of a task tile that
 * consecutive CTAs folded, without a second kernel. A CTA writes each part to a slot. When it has
 * no work left, it arrives at the counters of its split tiles.
 *
 * Where parts are polled, an arrival only promises the part. So a producer makes it, as soon as it
 * has asked for the last loads, and learns the CTA's share of the merges while those are folded. */
#include "compiler/emit/schedulers/arrivals.h"

/* The words of a pending merge. */
enum { TILE_LOW, TILE_HIGH, FIRST_CTA, PARTS, SPLIT_WORDS };

/* A share cuts at most two task tiles, the one it starts in and the one it ends in. */
void declare_sliced_merge(Emitter *emitter) {
    declare_part_slots(emitter, 1, 2 * greatest((int)emitter->scheduler->rules.most_pieces, 1),
                       NULL);
}

/* Lanes 0 and 1 of the first warp each look after one pending merge. */
static Reg is_clerk(Emitter *emitter) {
    return int_less(emitter->builder, emitter->thread, int_constant(emitter->builder, 2));
}

bool arrives_for_cta(const Emitter *emitter) {
    return emitter->role == (emitter->scheduler->polls_parts ? 1 : 0);
}

/* Returns a variable. A CTA's own count must come first, or 0 could mean that none has started. */
static Reg first_read_of_started(Emitter *emitter) {
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    return emit_variable(emitter->builder, read_started(emitter, is_clerk(emitter)));
}

PendingMerges pending_open(Emitter *emitter) {
    Builder *builder = emitter->builder;
    PendingMerges pending = {.splits = emit_variable(builder, emit_i32(builder, 0))};
    if (!is_producer(emitter) && arrives_for_cta(emitter))
        pending.started = first_read_of_started(emitter);
    return pending;
}

/* A tile's first part is in its CTA's second slot, and every later part in a first slot. */
static Reg slot_of(Emitter *emitter, const Parts *parts, Reg number) {
    Builder *builder = emitter->builder;
    const Split *split = parts->context;
    Reg slot = int_max(builder, int_scale(builder, number, 2), int_constant(builder, 1));
    slot = int_add(builder, int_scale(builder, split->first_cta, 2), slot);
    return slot_address(emitter, slot);
}

void add_pending(Emitter *emitter, const PendingMerges *pending, const Split *split) {
    Builder *builder = emitter->builder;
    Reg tile = int_as(builder, split->tile, REG_I64);
    const Reg words[SPLIT_WORDS] = {
        emit_unary(builder, T_TRUNCATE, REG_I32, tile),
        int_divide(builder, tile, int_constant(builder, (int64_t)1 << 32)), split->first_cta,
        split->parts};
    Reg first = int_select(builder, int_less_equal(builder, emitter->cta, split->first_cta),
                           int_constant(builder, SPLIT_WORDS), int_constant(builder, 0));
    Reg word = int_subtract(builder, thread_bits(emitter, 0, LANE_BITS), first);
    for (int i = 0; i < SPLIT_WORDS; i++)
        write_where(builder, equals(emitter, word, i), pending->splits, words[i]);
    if (!pending->started)
        return;
    /* An arrival would wait for this answer, so only a CTA that is still in doubt asks again. */
    Reg doubts = emit_not(builder, equals(emitter, emit_read(builder, pending->started), 0));
    emit_write(builder, pending->started,
               read_started(emitter, emit_and(builder, is_clerk(emitter), doubts)));
}

void publish_part(Emitter *emitter, const PendingMerges *pending, const Split *split) {
    Builder *builder = emitter->builder;
    Reg number = int_max(builder, int_subtract(builder, emitter->cta, split->first_cta),
                         int_constant(builder, 0));
    add_pending(emitter, pending, split);
    store_part(emitter, T_STORE_GLOBAL,
               slot_of(emitter, &(Parts){.context = (void *)split}, number));
}

/* Pending merge 0 or 1; `parts` is 0 if there is none. All lanes of a warp must ask. */
static Split pending_merge(Emitter *emitter, const PendingMerges *pending, Reg which) {
    Builder *builder = emitter->builder;
    Reg words[SPLIT_WORDS];
    for (int i = 0; i < SPLIT_WORDS; i++)
        words[i] = shuffle(emitter, TYPE_I32, emit_read(builder, pending->splits), SHUFFLE_INDEX,
                           int_offset(builder, int_scale(builder, which, SPLIT_WORDS), i));
    Reg tile;
    scalar_unpack(builder, TYPE_I64, words, 1, &tile);
    Facts of_ctas = {0, int_facts(builder, emitter->cta_count).high, 1};
    return (Split){int_assume(builder, tile, (Facts){0, MOST_TASK_TILES, 1}),
                   int_assume(builder, words[FIRST_CTA], of_ctas),
                   int_assume(builder, words[PARTS], of_ctas)};
}

static Reg exists(Emitter *emitter, const Split *split) {
    return emit_not(emitter->builder, equals(emitter, split->parts, 0));
}

/* `split` is the clerk's own. */
static Arrival arrive(Emitter *emitter, const PendingMerges *pending, const Split *split) {
    Builder *builder = emitter->builder;
    Split last = pending_merge(emitter, pending, int_constant(builder, 1));
    /* Two merges in a row would make this CTA the last to end, so it volunteers for only one. */
    Reg is_free = emit_or(builder, equals(emitter, emitter->thread, 1),
                          emit_not(builder, exists(emitter, &last)));
    return arrive_at(
        emitter, emit_and(builder, is_clerk(emitter), exists(emitter, split)), split->first_cta,
        emit_and(builder, is_free, equals(emitter, emit_read(builder, pending->started), 0)));
}

static void merge_share(Emitter *emitter, Split *split, ArrivalCounter *arrivals) {
    Builder *builder = emitter->builder;
    const TileSpace *groups = tile_space(emitter, outer_tasks(emitter));
    Reg count = int_max(builder, groups->count, int_constant(builder, 1));
    task_tile_open(emitter, groups, int_modulo(builder, split->tile, count));
    task_tile_open(emitter, tile_space(emitter, inner_tasks(emitter)),
                   int_divide(builder, split->tile, count));
    Parts parts =
        emitter->scheduler->rules.piece_chunks
            ? pieces_in_hand(emitter, split)
            : (Parts){T_LOAD_GLOBAL, split->parts, slot_of, .context = split, .fewest = 2};
    if (arrives_for_cta(emitter))
        await_and_finish_slices(emitter, &parts, arrivals);
    else
        finish_slices(emitter, &parts, arrivals->rank, arrivals->participants);
    scope_close(emitter);
    scope_close(emitter);
}

/* `arrival` is NULL if a producer has arrived. */
static void finish_merges(Emitter *emitter, const PendingMerges *pending, const Arrival *arrival) {
    Builder *builder = emitter->builder;
    Loop loop = loop_open(emitter, int_constant(builder, 0), int_constant(builder, 2),
                          int_constant(builder, 1), 0);
    Split split = pending_merge(emitter, pending, loop.counter);
    ArrivalCounter arrivals = {split.first_cta, split.parts, split.tile, loop.counter,
                               .mailbox = loop.counter};
    Reg is_pending = exists(emitter, &split);
    branch_open(emitter);
    if (arrival) {
        arrivals.arrival = *arrival;
        merge_share(emitter, &split, &arrivals);
    } else {
        read_role(emitter, &arrivals);
        branch_open(emitter);
        merge_share(emitter, &split, &arrivals);
        branch_close(emitter, arrivals.takes_part);
    }
    branch_close(emitter, is_pending);
    loop_close(emitter, &loop);
}

/* Of the consumers and the producer. That may not yet have come to barrier 0, at which the
 * consumers did not wait. */
static void meet(Emitter *emitter, Opcode opcode) {
    enum { SPARE_BARRIER = 4 }; /* after those of ping-pong */
    EMIT_EFFECT(emitter, opcode, .mode = SPARE_BARRIER, .immediate = emitter->kernel->threads);
}

/* The two clerks look after their merges side by side. */
static void arrive_ahead(Emitter *emitter, Reg splits) {
    Builder *builder = emitter->builder;
    const PendingMerges *pending = &(PendingMerges){splits, first_read_of_started(emitter)};
    Reg which = thread_bits(emitter, 0, 1);
    Split split = pending_merge(emitter, pending, which);
    Reg clerk = int_select(builder, exists(emitter, &split), which, int_constant(builder, -1));
    ArrivalCounter arrivals = {split.first_cta, split.parts,
                               split.tile,      clerk,
                               which,           .arrival = arrive(emitter, pending, &split)};
    post_role(emitter, &arrivals);
    meet(emitter, T_BARRIER_ARRIVE);
    counter_take_part(emitter, &arrivals);
    counter_leave(emitter, &arrivals);
}

void finish_pending(Emitter *emitter, const PendingMerges *pending) {
    Builder *builder = emitter->builder;
    if (is_producer(emitter)) {
        if (arrives_for_cta(emitter))
            arrive_ahead(emitter, pending->splits);
        return;
    }
    builder->location = merge_location(emitter);
    Reg began = trace_now(emitter);
    if (!arrives_for_cta(emitter)) {
        meet(emitter, T_BARRIER);
        trace_phase(emitter, "arrive", began, (SliceFacts){0});
        finish_merges(emitter, pending, NULL);
        return;
    }
    Split split = pending_merge(emitter, pending, thread_bits(emitter, 0, 1));
    emit_barrier(emitter);
    Arrival arrival = arrive(emitter, pending, &split);
    trace_phase(emitter, "arrive", began, (SliceFacts){.payload = arrival.before});
    finish_merges(emitter, pending, &arrival);
}
