#include "compiler/emit/memory/rings.h"

/* A stage's mbarriers: the "free" (empty) one, then a "full" one for each sub-buffer. */
enum { FREE, FULL };

static RingSchedule schedule_of(const Emitter *emitter, int ring) {
    return tile_ring_schedule(emitter->frame, ring);
}

static const TileRing *ring_of(const Emitter *emitter, int ring) {
    return &emitter->tiles->rings[ring];
}

static bool carries_tickets(const Emitter *emitter, int ring) {
    return ring == tile_ticket_ring(emitter->frame);
}

static int count_rings(const Emitter *emitter) {
    return (int)emitter->frame->rings.count + (tile_ticket_ring(emitter->frame) >= 0);
}

static Reg barrier_address(Emitter *emitter, int ring, Reg stage, int which) {
    Builder *builder = emitter->builder;
    Reg first = int_offset(builder, emitter->shared,
                           ring_of(emitter, ring)->barriers + which * MBARRIER_BYTES);
    int64_t stage_bytes = (int64_t)(schedule_of(emitter, ring).sub_buffers + 1) * MBARRIER_BYTES;
    return int_as(builder, int_add(builder, first, int_scale(builder, stage, stage_bytes)),
                  REG_I32);
}

static int copying_warps(const Emitter *emitter, int ring) {
    return emitter->frame->roles.items[schedule_of(emitter, ring).producer].warps;
}

/* The producer warps that arrive once each when a stage is full. A warp that had nothing to copy
 * and did not arrive could fall a whole lap of the ring behind. With cp.async, each thread's copies
 * arrive instead. */
static int publishing_warps(const Emitter *emitter, int ring) {
    return schedule_of(emitter, ring).producer && !carries_tickets(emitter, ring) &&
                   !ring_of(emitter, ring)->has_vectors
               ? copying_warps(emitter, ring)
               : 1;
}

static int arrivals(const Emitter *emitter, int ring, int which) {
    if (which != FREE)
        return publishing_warps(emitter, ring) +
               (ring_of(emitter, ring)->has_vectors ? copying_warps(emitter, ring) * WARP_SIZE : 0);
    int readers = 0;
    for (size_t role = 0; role < (carries_tickets(emitter, ring) ? emitter->frame->roles.count : 1);
         role++)
        readers += emitter->frame->roles.items[role].warps;
    return ring_of(emitter, ring)->multicast ? 2 * readers : readers;
}

int initializing_warps(const Emitter *emitter) {
    return greatest(computing_warps(emitter) - 1, 1);
}

/* A warp initializes barriers one after another, so they go round-robin to the warps. */
static void initialize_barriers(Emitter *emitter, int ring, int first, int per_stage, int *total) {
    Builder *builder = emitter->builder;
    int warps = initializing_warps(emitter), count = schedule_of(emitter, ring).stages * per_stage;
    Reg leads = emit_and(
        builder, int_equal(builder, thread_bits(emitter, 0, LANE_BITS), int_constant(builder, 0)),
        int_less(builder, emitter->warp, int_constant(builder, warps)));
    Reg first_barrier =
        int_modulo(builder, int_offset(builder, emitter->warp, warps - *total % warps),
                   int_constant(builder, warps));
    for (int done = 0; done < count; done += warps) {
        Reg number = int_offset(builder, first_barrier, done),
            each = int_constant(builder, per_stage);
        Reg address = int_add(
            builder, barrier_address(emitter, ring, int_divide(builder, number, each), first),
            int_scale(builder, int_modulo(builder, number, each), MBARRIER_BYTES));
        EMIT_EFFECT(emitter, T_MBARRIER_INIT, .immediate = arrivals(emitter, ring, first),
                    OPERANDS(emit_and(builder, leads,
                                      int_less(builder, number, int_constant(builder, count))),
                             int_as(builder, address, REG_I32)));
    }
    *total += count;
}

void rings_initialize(Emitter *emitter) {
    int total = 0;
    for (int ring = 0; ring < count_rings(emitter); ring++) {
        if (!ring_of(emitter, ring)->has_barriers)
            continue;
        initialize_barriers(emitter, ring, FREE, 1, &total);
        initialize_barriers(emitter, ring, FULL, schedule_of(emitter, ring).sub_buffers, &total);
        RingSchedule own = schedule_of(emitter, ring);
        LIST_PUSH(
            emitter->arena, emitter->kernel->mbarriers,
            (MbarrierArray){ring_of(emitter, ring)->barriers, own.stages * (own.sub_buffers + 1)});
    }
    if (emitter->scheduler->spread)
        inboxes_initialize(emitter);
    if ((total || emitter->scheduler->spread) && emitter->frame->target->tensor_copies)
        EMIT_EFFECT(emitter, T_MBARRIER_FENCE);
}

void rings_await(Emitter *emitter) {
    bool any = emitter->scheduler->plans_first;
    for (int ring = 0; ring < count_rings(emitter); ring++)
        any |= ring_of(emitter, ring)->has_barriers;
    if (ctas_in_step(emitter->scheduler) > 1)
        EMIT_EFFECT(emitter, T_CLUSTER_BARRIER);
    else if (any)
        EMIT_EFFECT(emitter, T_BARRIER, .immediate = emitter->kernel->threads);
}

/* A new barrier counts as having finished the phase before its first, so the first lap of filling
 * does not wait. */
void rings_enter(Emitter *emitter) {
    Builder *builder = emitter->builder;
    for (int ring = 0; ring < count_rings(emitter); ring++) {
        Cursor *cursors[] = {&emitter->reading[ring], &emitter->filling[ring]};
        for (int i = 0; i < 2; i++) {
            cursors[i]->stage = emit_variable(builder, emit_i32(builder, 0));
            cursors[i]->phase = emit_variable(builder, emit_i32(builder, i));
        }
    }
}

static Reg read_stage(Emitter *emitter, int ring, const Cursor *cursor) {
    return int_assume(emitter->builder, emit_read(emitter->builder, cursor->stage),
                      (Facts){0, schedule_of(emitter, ring).stages - 1, 1});
}

static void advance(Emitter *emitter, int ring, const Cursor *cursor) {
    Builder *builder = emitter->builder;
    Reg stage = read_stage(emitter, ring, cursor);
    Reg wraps =
        int_equal(builder, stage, int_constant(builder, schedule_of(emitter, ring).stages - 1));
    Reg next = int_select(builder, wraps, int_constant(builder, 0), int_offset(builder, stage, 1));
    emit_write(builder, cursor->stage, int_as(builder, next, REG_I32));
    emit_write(builder, cursor->phase,
               emit_binary(builder, T_XOR, emit_read(builder, cursor->phase),
                           emit_unary(builder, T_ZERO_EXTEND, REG_I32, wraps)));
}

static void await_barrier(Emitter *emitter, int ring, const Cursor *cursor, int which) {
    Reg phase = emit_read(emitter->builder, cursor->phase);
    Reg began = carries_tickets(emitter, ring) ? 0 : trace_now(emitter);
    for (int i = 0; i < (which == FULL ? schedule_of(emitter, ring).sub_buffers : 1); i++)
        EMIT_EFFECT(emitter, T_MBARRIER_WAIT,
                    OPERANDS(barrier_address(emitter, ring, cursor->in_hand, which + i), phase));
    trace_phase(emitter, which == FULL ? "wait for data" : "wait for room", began, (SliceFacts){0});
}

static Reg stage_address(Emitter *emitter, int ring, Reg stage) {
    Builder *builder = emitter->builder;
    return int_add(builder, int_offset(builder, emitter->shared, ring_of(emitter, ring)->offset),
                   int_scale(builder, stage, ring_of(emitter, ring)->stage_bytes));
}

/* All readers of a stage use one register for its number, so they share address arithmetic too. */
Reg ring_stage(Emitter *emitter, int ring, int ahead) {
    Builder *builder = emitter->builder;
    const Cursor *cursor = &emitter->reading[ring];
    bool is_known = ring_of(emitter, ring)->has_barriers && cursor->in_hand &&
                    reg_is_visible(builder, cursor->in_hand);
    Reg stage = is_known ? cursor->in_hand : read_stage(emitter, ring, cursor);
    return stage_address(emitter, ring,
                         int_modulo(builder, int_offset(builder, stage, ahead),
                                    int_constant(builder, schedule_of(emitter, ring).stages)));
}

void ring_await_full(Emitter *emitter, int ring) {
    Cursor *cursor = &emitter->reading[ring];
    cursor->in_hand = read_stage(emitter, ring, cursor);
    await_barrier(emitter, ring, cursor, FULL);
}

static void free_stage(Emitter *emitter, int ring, Reg stage, Reg condition) {
    Builder *builder = emitter->builder;
    bool both = ring_of(emitter, ring)->multicast;
    Reg lane = thread_bits(emitter, 0, LANE_BITS),
        barrier = barrier_address(emitter, ring, stage, FREE);
    condition =
        emit_and(builder, condition, int_less(builder, lane, int_constant(builder, both ? 2 : 1)));
    if (both)
        barrier = emit(builder, REG_I32,
                       &(Instruction){T_MAP_SHARED, OPERANDS(barrier, thread_bits(emitter, 0, 1)),
                                      .result_count = 1});
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, .mode = both ? BARRIER_REMOTE : BARRIER_LOCAL,
                OPERANDS(condition, barrier));
}

void ring_pass(Emitter *emitter, int ring) {
    advance(emitter, ring, &emitter->reading[ring]);
    emitter->reading[ring].in_hand = 0;
}

void ring_free(Emitter *emitter, int ring) {
    free_stage(emitter, ring, read_stage(emitter, ring, &emitter->reading[ring]),
               emit_bool(emitter->builder, true));
    ring_pass(emitter, ring);
}

void ring_free_previous(Emitter *emitter, int ring, Reg condition) {
    Builder *builder = emitter->builder;
    Reg stage = read_stage(emitter, ring, &emitter->reading[ring]);
    Reg previous = int_select(builder, int_equal(builder, stage, int_constant(builder, 0)),
                              int_constant(builder, schedule_of(emitter, ring).stages - 1),
                              int_offset(builder, stage, -1));
    free_stage(emitter, ring, previous, condition);
}

Reg ring_stage_at(Emitter *emitter, int ring, Reg stage, int sub_buffer, Reg *full) {
    *full = barrier_address(emitter, ring, stage, FULL + sub_buffer);
    return stage_address(emitter, ring, stage);
}

Reg ring_next_stage(Emitter *emitter, int ring, int sub_buffer, Reg *full) {
    Cursor *cursor = &emitter->filling[ring];
    cursor->in_hand = read_stage(emitter, ring, cursor);
    return ring_stage_at(emitter, ring, cursor->in_hand, sub_buffer, full);
}

/* The full barrier, and its phase, of the sub-buffer that lies `window` before this one. It looks
 * back one lap of the ring at most, and that sub-buffer has arrived already. */
static void find_earlier(Emitter *emitter, int ring, int sub_buffer, int window, Reg *wait) {
    Builder *builder = emitter->builder;
    RingSchedule schedule = schedule_of(emitter, ring);
    const Cursor *cursor = &emitter->filling[ring];
    window = least(window, schedule.stages * schedule.sub_buffers);
    int back =
        round_up(greatest(window - sub_buffer, 0), schedule.sub_buffers) / schedule.sub_buffers;
    Reg stage = int_offset(builder, cursor->in_hand, -back);
    Reg wrapped = int_less(builder, stage, int_constant(builder, 0));
    stage = int_select(builder, wrapped, int_offset(builder, stage, schedule.stages), stage);
    wait[0] = barrier_address(emitter, ring, stage,
                              FULL + sub_buffer - window + back * schedule.sub_buffers);
    /* The filling cursor's phase is that of the lap before. */
    wait[1] = emit_binary(builder, T_XOR, emit_read(builder, cursor->phase),
                          emit_unary(builder, T_ZERO_EXTEND, REG_I32, emit_not(builder, wrapped)));
}

void ring_throttle(Emitter *emitter, int ring, int sub_buffer, int window, Reg applies) {
    RingSchedule schedule = schedule_of(emitter, ring);
    Reg wait[2];
    if (!window ||
        (!emitter->throttle && window > sub_buffer + (schedule.stages - 1) * schedule.sub_buffers))
        return;
    find_earlier(emitter, ring, sub_buffer, window, wait);
    if (emitter->throttle) {
        if (sub_buffer == 0)
            throttle_step(emitter);
        Lead lead = throttle_lead(emitter);
        Reg nearer[2], further[2];
        find_earlier(emitter, ring, sub_buffer, window - 1, nearer);
        find_earlier(emitter, ring, sub_buffer, window + 1, further);
        for (int i = 0; i < 2; i++)
            wait[i] =
                emit_select(emitter->builder, lead.is_ahead, nearer[i],
                            emit_select(emitter->builder, lead.is_behind, further[i], wait[i]));
    }
    if (applies)
        branch_open(emitter);
    EMIT_EFFECT(emitter, T_MBARRIER_WAIT, OPERANDS(wait[0], wait[1]));
    if (applies)
        branch_close(emitter, applies);
    EMIT_EFFECT(emitter, T_SYNC_WARP);
}

Reg ring_claim(Emitter *emitter, int ring) {
    Reg full, address = ring_next_stage(emitter, ring, 0, &full);
    await_barrier(emitter, ring, &emitter->filling[ring], FREE);
    /* No lane may fall a whole lap behind, where it would mistake the next phase for the last. */
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    return address;
}

void ring_publish(Emitter *emitter, int ring, int sub_buffer, int bytes) {
    Builder *builder = emitter->builder;
    Reg full = barrier_address(emitter, ring, emitter->filling[ring].in_hand, FULL + sub_buffer);
    if (bytes)
        EMIT_EFFECT(emitter, T_MBARRIER_EXPECT,
                    OPERANDS(thread_leads(emitter), full, emit_i32(builder, bytes)));
    else
        EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, OPERANDS(thread_leads(emitter), full));
    if (publishing_warps(emitter, ring) > 1) {
        Reg zero = int_constant(builder, 0);
        Reg leads_other =
            emit_and(builder, int_equal(builder, thread_bits(emitter, 0, LANE_BITS), zero),
                     emit_not(builder, thread_leads(emitter)));
        EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, OPERANDS(leads_other, full));
    }
    if (ring_of(emitter, ring)->has_vectors)
        EMIT_EFFECT(emitter, T_COPY_ASYNC_ARRIVE, OPERANDS(full));
    if (sub_buffer == schedule_of(emitter, ring).sub_buffers - 1)
        advance(emitter, ring, &emitter->filling[ring]);
}
