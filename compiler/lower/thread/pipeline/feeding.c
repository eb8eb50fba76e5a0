/* When chunks are copied, and by whom: the kinds of pipeline differ in nothing else.
 *
 *   basic        load a chunk, store it to shared memory, compute
 *   prefetch     the next chunk waits in registers
 *   double       it goes from there to a second stage, which saves a barrier
 *   async        cp.async fills all stages but the one in hand
 *   tma          so does the copy engine, on barriers
 *   specialized  warps of their own do, also across items */
#include "compiler/lower/thread/pipeline/ring.h"

#include <string.h>

static PipelineKind kind_of(const Emitter *emitter) {
    return emitter->sketch->pipeline.buffers.count ? emitter->sketch->tiling.pipeline
                                                   : PIPELINE_SPECIALIZED;
}

static int stages_of(const Emitter *emitter) {
    return emitter->sketch->pipeline.rings[RING_MAIN].stages;
}

/* They come after all other copies of the item's first chunk, which need not wait. */
static void issue_passed(Emitter *emitter, const Chunks *chunks, const CopyList *copies) {
    if (!copies->count)
        return;
    Reg is_first = int_equal(emitter->builder, emitter->scope->round, chunks->first);
    branch_open(emitter);
    await_dependency(emitter, emitter->dependency);
    branch_close(emitter, is_first);
    issue_copies(emitter, copies);
}

static void fill_stage(Emitter *emitter, RingKind kind, const Chunks *chunks) {
    const Ring *ring = &emitter->sketch->pipeline.rings[kind];
    CopyList copies[MOST_PIECES], passed[MOST_PIECES];
    if (!ring->stages)
        return;
    for (int piece = 0; piece < ring->pieces; piece++) {
        CopyOrder order = {kind, piece, chunks, .wanted = emit_bool(emitter->builder, true)};
        order.stage = ring_next_stage(emitter, kind, piece, &order.full);
        copies[piece] = list_copies(emitter, &order);
        order.passed = true;
        passed[piece] = list_copies(emitter, &order);
    }
    ring_claim(emitter, kind);
    for (int piece = 0; piece < ring->pieces; piece++) {
        ring_keep_pace(emitter, kind, piece);
        issue_copies(emitter, &copies[piece]);
        issue_passed(emitter, chunks, &passed[piece]);
        ring_publish(emitter, kind, piece);
    }
}

static void fill_item_stage(Emitter *emitter, const Chunks *chunks, Reg condition) {
    if (reg_equals(emitter->builder, condition, false))
        return;
    branch_open(emitter);
    fill_stage(emitter, RING_ITEM, chunks);
    emit_write(emitter->builder, emitter->filling[RING_ITEM].fresh,
               emit_bool(emitter->builder, false));
    branch_close(emitter, condition);
}

void produce_chunks(Emitter *emitter, Cut cut) {
    Builder *builder = emitter->builder;
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    if (!pipeline->buffers.count)
        return;
    const Chunks *chunks = chunks_of(emitter, &emitter->program->stages.items[pipeline->fold], cut);
    /* An item's own buffers come first, unless the last item may still hold their stage: then its
     * first chunk does not wait behind them. */
    Reg early = pipeline->rings[RING_ITEM].stages == 1
                    ? emit_read(builder, emitter->filling[RING_ITEM].fresh)
                    : emit_bool(builder, true);
    Reg before = emit_and(builder, early, int_less(builder, chunks->first, chunks->end));
    fill_item_stage(emitter, chunks, before);
    Odometer odometer = odometer_start(emitter, chunks);
    Loop loop = loop_open(emitter, chunks->first, chunks->end, int_constant(builder, 1), 0);
    odometer_open(emitter, &odometer, loop.counter);
    fill_stage(emitter, RING_MAIN, chunks);
    fill_stage(emitter, RING_LATE, chunks);
    fill_item_stage(emitter, chunks,
                    emit_and(builder, emit_not(builder, early),
                             int_equal(builder, loop.counter, chunks->first)));
    if (pipeline->rings[RING_DEEP].stages) {
        Nest nest = nest_open(emitter, emitter->tiling->deep->bound);
        fill_stage(emitter, RING_DEEP, chunks);
        nest_close(emitter, &nest);
    }
    scope_close(emitter);
    loop_close(emitter, &loop);
}

void prefetch_chunk(Emitter *emitter, Reg number) {
    Builder *builder = emitter->builder;
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    const Ring *ring = &pipeline->rings[RING_MAIN];
    const Chunks *chunks =
        chunks_of(emitter, &emitter->program->stages.items[pipeline->fold], (Cut){0});
    Reg exists = int_less(builder, number, chunks->end);
    chunk_open(emitter, chunks, number);
    for (int piece = 0; piece < least(ring->window / 2, ring->pieces); piece++) {
        CopyList copies =
            list_copies(emitter, &(CopyOrder){RING_MAIN, piece, chunks, .stage = emitter->shared,
                                              .wanted = exists});
        for (const Instruction *copy = copies.items; copy < copies.items + copies.count; copy++) {
            Reg operands[2 + MAX_MAP_RANK] = {emit_and(builder, copy->operands[0], exists),
                                              copy->operands[2]};
            memcpy(operands + 2, copy->operands + 4,
                   (size_t)(copy->operand_count - 4) * sizeof(Reg));
            EMIT_EFFECT(emitter, T_PREFETCH_TENSOR, .operands = operands,
                        .operand_count = copy->operand_count - 2);
        }
    }
    scope_close(emitter);
}

/* The copies of a chunk that may lie past the end, to the stage `ahead` of the next to be read. */
static CopyList list_vectors_of(Emitter *emitter, const Chunks *chunks, Reg number, int ahead) {
    Builder *builder = emitter->builder;
    Reg stage = int_assume(builder, emit_read(builder, emitter->reading[RING_MAIN].stage_variable),
                           (Facts){0, stages_of(emitter) - 1, 1});
    stage = int_modulo(builder, int_offset(builder, stage, ahead),
                       int_constant(builder, stages_of(emitter)));
    chunk_open(emitter, chunks, number);
    CopyOrder order = {RING_MAIN, .chunks = chunks,
                       .stage = ring_stage_address(emitter, RING_MAIN, stage)};
    order.wanted = int_less(builder, number, chunks->end);
    CopyList copies = list_copies(emitter, &order);
    scope_close(emitter);
    return copies;
}

enum { OWNER, TO, FROM, VALID, VECTOR_WORDS = VECTOR_BYTES / 4 }; /* the operands of T_COPY_ASYNC */

static void load_vectors(Emitter *emitter, Feeder *feeder, Reg number) {
    Builder *builder = emitter->builder;
    CopyList copies = list_vectors_of(emitter, feeder->chunks, number, 0);
    bool first_time = !feeder->waiting;
    if (first_time)
        feeder->waiting = ARENA_ARRAY(emitter->arena, Reg, copies.count * VECTOR_WORDS);
    for (size_t i = 0; i < copies.count; i++) {
        const Reg *operands = copies.items[i].operands;
        Reg word =
            emit(builder, REG_I32,
                 &(Instruction){T_LOAD_GLOBAL, .mode = LOAD_FROM_L2, .immediate = VECTOR_BYTES,
                                OPERANDS(operands[VALID], operands[FROM]),
                                .result_count = VECTOR_WORDS});
        for (Reg *waiting = feeder->waiting + i * VECTOR_WORDS;
             waiting < feeder->waiting + (i + 1) * VECTOR_WORDS; waiting++) {
            if (first_time)
                *waiting = emit_variable(builder, word++);
            else
                emit_write(builder, *waiting, word++);
        }
    }
}

static void store_vectors(Emitter *emitter, const Feeder *feeder) {
    CopyList copies = list_vectors_of(emitter, feeder->chunks, feeder->chunks->first, 0);
    for (size_t i = 0; i < copies.count; i++) {
        Reg operands[2 + VECTOR_WORDS] = {copies.items[i].operands[OWNER],
                                          copies.items[i].operands[TO]};
        for (size_t k = 0; k < VECTOR_WORDS; k++)
            operands[2 + k] = emit_read(emitter->builder, feeder->waiting[i * VECTOR_WORDS + k]);
        EMIT_EFFECT(emitter, T_STORE_SHARED, .immediate = VECTOR_BYTES, .operands = operands,
                    .operand_count = COUNT_OF(operands));
    }
}

/* Makes what all threads have written to shared memory visible to the products. */
static void synchronize(Emitter *emitter) {
    if (emitter->tiling->multiplier == MULTIPLY_GROUP)
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
    emit_barrier(emitter);
}

static void copy_ahead(Emitter *emitter, const Chunks *chunks, Reg number, int ahead) {
    Reg wanted = int_offset(emitter->builder, number, ahead);
    Reg exists = int_less(emitter->builder, wanted, chunks->end);
    branch_open(emitter);
    if (kind_of(emitter) == PIPELINE_TENSOR) {
        chunk_open(emitter, chunks, wanted);
        fill_stage(emitter, RING_MAIN, chunks);
        scope_close(emitter);
    } else {
        CopyList copies = list_vectors_of(emitter, chunks, wanted, ahead);
        issue_copies(emitter, &copies);
    }
    branch_close(emitter, exists);
    if (kind_of(emitter) == PIPELINE_ASYNC)
        EMIT_EFFECT(emitter, T_COPY_COMMIT);
}

Feeder feeder_open(Emitter *emitter, const Chunks *chunks) {
    Feeder feeder = {chunks, .any = int_less(emitter->builder, chunks->first, chunks->end)};
    PipelineKind kind = kind_of(emitter);
    if (kind == PIPELINE_PREFETCH || kind == PIPELINE_DOUBLE)
        load_vectors(emitter, &feeder, chunks->first);
    if (kind == PIPELINE_DOUBLE || kind == PIPELINE_ASYNC)
        emit_barrier(emitter);
    if (kind == PIPELINE_DOUBLE)
        store_vectors(emitter, &feeder);
    for (int ahead = 0;
         (kind == PIPELINE_ASYNC || kind == PIPELINE_TENSOR) && ahead < stages_of(emitter) - 1;
         ahead++)
        copy_ahead(emitter, chunks, chunks->first, ahead);
    if (emitter->sketch->pipeline.rings[RING_ITEM].stages) {
        branch_open(emitter);
        ring_acquire(emitter, RING_ITEM);
        branch_close(emitter, feeder.any);
        Cursor *cursor = &emitter->reading[RING_ITEM];
        cursor->stage =
            int_assume(emitter->builder, emit_read(emitter->builder, cursor->stage_variable),
                       (Facts){0, emitter->sketch->pipeline.rings[RING_ITEM].stages - 1, 1});
    }
    return feeder;
}

void feed_before(Emitter *emitter, Feeder *feeder, Reg number) {
    PipelineKind kind = kind_of(emitter);
    if (kind == PIPELINE_BASIC) {
        feeder->waiting = NULL;
        load_vectors(emitter, feeder, number);
    }
    if (kind == PIPELINE_BASIC || kind == PIPELINE_PREFETCH) {
        emit_barrier(emitter);
        store_vectors(emitter, feeder);
    }
    if (kind == PIPELINE_ASYNC)
        EMIT_EFFECT(emitter, T_COPY_WAIT, .immediate = stages_of(emitter) - 2);
    if (kind <= PIPELINE_ASYNC)
        synchronize(emitter);
    if (kind == PIPELINE_PREFETCH || kind == PIPELINE_DOUBLE)
        load_vectors(emitter, feeder, int_offset(emitter->builder, number, 1));
    if (kind == PIPELINE_ASYNC || kind == PIPELINE_TENSOR)
        copy_ahead(emitter, feeder->chunks, number, stages_of(emitter) - 1);
    ring_acquire(emitter, RING_MAIN);
}

void feed_after(Emitter *emitter, const Feeder *feeder) {
    if (kind_of(emitter) == PIPELINE_DOUBLE)
        store_vectors(emitter, feeder);
}

void feeder_close(Emitter *emitter, const Feeder *feeder) {
    branch_open(emitter);
    ring_release(emitter, RING_ITEM);
    branch_close(emitter, feeder->any);
}
