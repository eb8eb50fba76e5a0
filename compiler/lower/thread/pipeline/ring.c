/* The barriers of the rings, and each role's place in them. */
#include "compiler/lower/thread/pipeline/ring.h"

/* A stage's barriers: the one that frees it, then a full one for each piece. */
enum { FREE, FULL };

static const Ring *ring_of(const Emitter *emitter, RingKind kind) {
    return &emitter->sketch->pipeline.rings[kind];
}

/* The simpler pipelines order their stages by barriers of the whole CTA. */
static bool has_barriers(const Emitter *emitter, RingKind kind) {
    return ring_of(emitter, kind)->stages && emitter->sketch->tiling.pipeline >= PIPELINE_TENSOR &&
           (kind != RING_TICKETS || emitter->sketch->order.tickets);
}

static Reg barrier_address(Emitter *emitter, RingKind kind, Reg stage, int which) {
    Builder *builder = emitter->builder;
    Reg first = int_offset(builder, emitter->shared,
                           ring_of(emitter, kind)->barriers_at + which * MBARRIER_BYTES);
    return int_as(
        builder,
        int_add(builder, first,
                int_scale(builder, stage,
                          (int64_t)(ring_of(emitter, kind)->pieces + 1) * MBARRIER_BYTES)),
        REG_I32);
}

/* The producer warps that arrive once each when a stage is full. A warp that had nothing to copy
 * and did not arrive could fall a whole round behind. Vectors bring arrivals of their own. */
static int publishing_warps(const Emitter *emitter, RingKind kind) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    return pipeline->producer_warps && kind != RING_TICKETS && !ring_of(emitter, kind)->has_vectors
               ? pipeline->copying_warps
               : 1;
}

static int arrivals(const Emitter *emitter, RingKind kind, int which) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    const Ring *ring = ring_of(emitter, kind);
    if (which != FREE)
        return publishing_warps(emitter, kind) +
               (ring->has_vectors ? pipeline->copying_warps * WARP_SIZE : 0);
    int readers = (1 << emitter->sketch->tiling.warp_bits) +
                  (kind == RING_TICKETS ? pipeline->copying_warps : 0);
    return ring->is_multicast ? 2 * readers : readers;
}

/* A warp sets up one barrier after another, so they are dealt round the warps. */
static void initialize_barriers(Emitter *emitter, RingKind kind, int first, int per_stage,
                                int *dealt) {
    Builder *builder = emitter->builder;
    int warps = greatest((1 << emitter->tiling->warp_bits) - 1, 1),
        count = ring_of(emitter, kind)->stages * per_stage;
    Reg leads = emit_and(
        builder, int_equal(builder, thread_bits(emitter, 0, LANE_BITS), int_constant(builder, 0)),
        int_less(builder, emitter->warp, int_constant(builder, warps)));
    Reg turn = int_modulo(builder, int_offset(builder, emitter->warp, warps - *dealt % warps),
                          int_constant(builder, warps));
    for (int done = 0; done < count; done += warps) {
        Reg number = int_offset(builder, turn, done), each = int_constant(builder, per_stage);
        Reg address = int_add(
            builder, barrier_address(emitter, kind, int_divide(builder, number, each), first),
            int_scale(builder, int_modulo(builder, number, each), MBARRIER_BYTES));
        EMIT_EFFECT(emitter, T_MBARRIER_INIT, .immediate = arrivals(emitter, kind, first),
                    OPERANDS(emit_and(builder, leads,
                                      int_less(builder, number, int_constant(builder, count))),
                             int_as(builder, address, REG_I32)));
    }
    *dealt += count;
}

void rings_initialize(Emitter *emitter) {
    int dealt = 0;
    for (RingKind kind = RING_MAIN; kind < RING_COUNT; kind++) {
        if (!has_barriers(emitter, kind))
            continue;
        initialize_barriers(emitter, kind, FREE, 1, &dealt);
        initialize_barriers(emitter, kind, FULL, ring_of(emitter, kind)->pieces, &dealt);
    }
    if (dealt && emitter->sketch->target->tensor_copies)
        EMIT_EFFECT(emitter, T_MBARRIER_FENCE);
}

void rings_await(Emitter *emitter) {
    bool any = false;
    for (RingKind kind = RING_MAIN; kind < RING_COUNT; kind++)
        any |= has_barriers(emitter, kind);
    if (emitter->sketch->tiling.paired_task >= 0)
        EMIT_EFFECT(emitter, T_CLUSTER_BARRIER);
    else if (any)
        EMIT_EFFECT(emitter, T_BARRIER, .immediate = emitter->kernel->threads);
}

void rings_enter(Emitter *emitter) {
    Builder *builder = emitter->builder;
    for (RingKind kind = RING_MAIN; kind < RING_COUNT; kind++) {
        /* A new barrier counts as having finished the phase before its first, so the first round of
         * filling does not wait. */
        Cursor *cursors[] = {&emitter->reading[kind], &emitter->filling[kind]};
        for (int i = 0; i < 2; i++) {
            cursors[i]->stage_variable = emit_variable(builder, emit_i32(builder, 0));
            cursors[i]->phase_variable = emit_variable(builder, emit_i32(builder, i));
            cursors[i]->fresh = emit_variable(builder, emit_bool(builder, true));
        }
    }
}

static Reg read_stage(Emitter *emitter, RingKind kind, const Cursor *cursor) {
    return int_assume(emitter->builder, emit_read(emitter->builder, cursor->stage_variable),
                      (Facts){0, ring_of(emitter, kind)->stages - 1, 1});
}

static void advance(Emitter *emitter, RingKind kind, const Cursor *cursor) {
    Builder *builder = emitter->builder;
    Reg stage = read_stage(emitter, kind, cursor);
    Reg wraps =
        int_equal(builder, stage, int_constant(builder, ring_of(emitter, kind)->stages - 1));
    Reg next = int_select(builder, wraps, int_constant(builder, 0), int_offset(builder, stage, 1));
    emit_write(builder, cursor->stage_variable, int_as(builder, next, REG_I32));
    emit_write(builder, cursor->phase_variable,
               emit_binary(builder, T_XOR, emit_read(builder, cursor->phase_variable),
                           emit_unary(builder, T_ZERO_EXTEND, REG_I32, wraps)));
}

static void await_barrier(Emitter *emitter, RingKind kind, const Cursor *cursor, int which) {
    Reg phase = emit_read(emitter->builder, cursor->phase_variable);
    Reg began = kind == RING_TICKETS ? 0 : trace_now(emitter);
    for (int piece = 0; piece < (which == FULL ? ring_of(emitter, kind)->pieces : 1); piece++)
        EMIT_EFFECT(emitter, T_MBARRIER_WAIT,
                    OPERANDS(barrier_address(emitter, kind, cursor->stage, which + piece), phase));
    trace_phase(emitter, which == FULL ? "wait for data" : "wait for room", began, (SliceFacts){0});
}

Reg ring_stage_address(Emitter *emitter, RingKind kind, Reg stage) {
    Builder *builder = emitter->builder;
    return int_add(builder, int_offset(builder, emitter->shared, ring_of(emitter, kind)->at),
                   int_scale(builder, stage, ring_of(emitter, kind)->stage_bytes));
}

Reg ring_acquire(Emitter *emitter, RingKind kind) {
    Cursor *cursor = &emitter->reading[kind];
    if (!ring_of(emitter, kind)->stages)
        return 0;
    cursor->stage = read_stage(emitter, kind, cursor);
    if (has_barriers(emitter, kind)) {
        await_barrier(emitter, kind, cursor, FULL);
        if (ring_of(emitter, kind)->has_vectors && emitter->tiling->multiplier == MULTIPLY_GROUP)
            EMIT_EFFECT(emitter, T_PROXY_FENCE);
    }
    return ring_stage_address(emitter, kind, cursor->stage);
}

static bool is_filled_by_engine(const Emitter *emitter, RingKind kind) {
    const Sketch *sketch = emitter->sketch;
    bool is = sketch->graph && sketch->target->tensor_copies; /* in another phase, perhaps */
    for (size_t i = 0; i < sketch->pipeline.buffers.count; i++)
        is |= sketch->pipeline.buffers.items[i].ring == kind &&
              sketch->pipeline.buffers.items[i].method == COPY_TENSOR;
    return is;
}

static void free_stage(Emitter *emitter, RingKind kind, Reg stage, Reg condition) {
    Builder *builder = emitter->builder;
    bool both = ring_of(emitter, kind)->is_multicast;
    Reg lane = thread_bits(emitter, 0, LANE_BITS),
        barrier = barrier_address(emitter, kind, stage, FREE);
    condition =
        emit_and(builder, condition, int_less(builder, lane, int_constant(builder, both ? 2 : 1)));
    if (both)
        barrier = emit(builder, REG_I32,
                       &(Instruction){T_MAP_SHARED, OPERANDS(barrier, thread_bits(emitter, 0, 1)),
                                      .result_count = 1});
    /* The arrival can overtake loads that are still queued, and so can the copy that it lets start.
     */
    if (emitter->reading[kind].touched && is_filled_by_engine(emitter, kind))
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, .mode = both ? BARRIER_REMOTE : BARRIER_LOCAL,
                OPERANDS(condition, barrier));
}

void ring_pass(Emitter *emitter, RingKind kind) {
    if (ring_of(emitter, kind)->stages)
        advance(emitter, kind, &emitter->reading[kind]);
}

void ring_release(Emitter *emitter, RingKind kind) {
    if (has_barriers(emitter, kind))
        free_stage(emitter, kind, read_stage(emitter, kind, &emitter->reading[kind]),
                   emit_bool(emitter->builder, true));
    ring_pass(emitter, kind);
}

void ring_free_previous(Emitter *emitter, RingKind kind, Reg condition) {
    Builder *builder = emitter->builder;
    if (!has_barriers(emitter, kind))
        return;
    Reg stage = read_stage(emitter, kind, &emitter->reading[kind]);
    Reg previous = int_select(builder, int_equal(builder, stage, int_constant(builder, 0)),
                              int_constant(builder, ring_of(emitter, kind)->stages - 1),
                              int_offset(builder, stage, -1));
    free_stage(emitter, kind, previous, condition);
}

Reg ring_next_stage(Emitter *emitter, RingKind kind, int piece, Reg *full) {
    Cursor *cursor = &emitter->filling[kind];
    cursor->stage = read_stage(emitter, kind, cursor);
    *full = barrier_address(emitter, kind, cursor->stage, FULL + piece);
    return ring_stage_address(emitter, kind, cursor->stage);
}

/* The full barrier, and its phase, of the piece that lies `window` before this one. At most that is
 * the same piece of the round before, which has arrived. */
static void piece_before(Emitter *emitter, RingKind kind, int piece, int window, Reg *wait) {
    Builder *builder = emitter->builder;
    const Ring *ring = ring_of(emitter, kind);
    const Cursor *cursor = &emitter->filling[kind];
    window = least(window, ring->stages * ring->pieces);
    int back = round_up(greatest(window - piece, 0), ring->pieces) / ring->pieces;
    Reg stage = int_offset(builder, cursor->stage, -back);
    Reg wrapped = int_less(builder, stage, int_constant(builder, 0));
    stage = int_select(builder, wrapped, int_offset(builder, stage, ring->stages), stage);
    wait[0] = barrier_address(emitter, kind, stage, FULL + piece - window + back * ring->pieces);
    /* The filling cursor's phase is that of the round before. */
    wait[1] = emit_binary(builder, T_XOR, emit_read(builder, cursor->phase_variable),
                          emit_unary(builder, T_ZERO_EXTEND, REG_I32, emit_not(builder, wrapped)));
}

void ring_keep_pace(Emitter *emitter, RingKind kind, int piece) {
    const Ring *ring = ring_of(emitter, kind);
    Reg wait[2];
    if (!ring->window ||
        (!emitter->pace && ring->window > piece + (ring->stages - 1) * ring->pieces))
        return;
    piece_before(emitter, kind, piece, ring->window, wait);
    if (emitter->pace) {
        Lead lead = pace_step(emitter, piece);
        Reg nearer[2], further[2];
        piece_before(emitter, kind, piece, ring->window - 1, nearer);
        piece_before(emitter, kind, piece, ring->window + 1, further);
        for (int i = 0; i < 2; i++)
            wait[i] =
                emit_select(emitter->builder, lead.is_ahead, nearer[i],
                            emit_select(emitter->builder, lead.is_behind, further[i], wait[i]));
    }
    EMIT_EFFECT(emitter, T_MBARRIER_WAIT, OPERANDS(wait[0], wait[1]));
    EMIT_EFFECT(emitter, T_SYNC_WARP);
}

Reg ring_claim(Emitter *emitter, RingKind kind) {
    Reg full, address = ring_next_stage(emitter, kind, 0, &full);
    await_barrier(emitter, kind, &emitter->filling[kind], FREE);
    /* No lane may fall a whole round behind, where it would take the next phase for the last. */
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    return address;
}

void ring_publish(Emitter *emitter, RingKind kind, int piece) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    Reg full = barrier_address(emitter, kind, emitter->filling[kind].stage, FULL + piece);
    int bytes = 0;
    for (size_t i = 0; i < pipeline->buffers.count; i++) {
        const Buffer *buffer = &pipeline->buffers.items[i];
        int end, first = boxes_of_piece(pipeline, buffer, piece, &end);
        if (buffer->ring == kind && buffer->method == COPY_TENSOR)
            bytes += (end - first) * shared_box_bytes(&buffer->boxes.layout);
    }
    if (bytes)
        EMIT_EFFECT(emitter, T_MBARRIER_EXPECT,
                    OPERANDS(thread_leads(emitter), full, emit_i32(emitter->builder, bytes)));
    else
        EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, OPERANDS(thread_leads(emitter), full));
    if (publishing_warps(emitter, kind) > 1) {
        Builder *builder = emitter->builder;
        Reg zero = int_constant(builder, 0);
        Reg leads_other =
            emit_and(builder, int_equal(builder, thread_bits(emitter, 0, LANE_BITS), zero),
                     emit_not(builder, thread_leads(emitter)));
        EMIT_EFFECT(emitter, T_MBARRIER_ARRIVE, OPERANDS(leads_other, full));
    }
    if (ring_of(emitter, kind)->has_vectors)
        EMIT_EFFECT(emitter, T_COPY_ASYNC_ARRIVE, OPERANDS(full));
    if (piece == ring_of(emitter, kind)->pieces - 1)
        advance(emitter, kind, &emitter->filling[kind]);
}

View ring_view(Emitter *emitter, const Value *load, bool by_threads) {
    const Sketch *sketch = emitter->sketch;
    const Source *source = &sketch->pipeline.sources[sketch->analysis.traits[load->id].access];
    const Buffer *buffer = &sketch->pipeline.buffers.items[source->buffer];
    emitter->reading[buffer->ring].touched |= by_threads;
    Reg stage = ring_stage_address(emitter, buffer->ring, emitter->reading[buffer->ring].stage);
    return (View){int_offset(emitter->builder, stage, buffer->offset), load->type,
                  layout_of_load(sketch, load)};
}
