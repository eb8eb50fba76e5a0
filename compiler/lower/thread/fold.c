/* The loop of a fold, and its states. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/products/products.h"

/* A fold's states between two chunks. */
typedef struct {
    const Stage *stage;
    Carried *carried; /* for those in registers */
    bool any_in_memory;
    Reg bank; /* a variable, for the others */

    const Chunks *chunks;
    Odometer odometer;
    bool pipelined;
    Feeder feeder;
    Overlapping overlapping;
} Fold;

/* The reduction of which each thread keeps its own part in the state, or NULL. */
static const Value *unfinished_reduction(const Emitter *emitter, int state) {
    const Value *term = emitter->sketch->analysis.accumulations[state].term;
    return term && !tensor_product(emitter->tiling, term) &&
                   accumulator_of(emitter->sketch, emitter->tiling, term) == state
               ? term
               : NULL;
}

/* Their branch would otherwise wait for all that rescales the state. */
static void emit_weights_first(Emitter *emitter, const Value *reduction) {
    const Value *term = reduction->operands[0];
    const Value *weight = term->op == OP_MULTIPLY ? term->operands[0] : term;
    if (weight->op == OP_SHIFTED_EXP)
        emit_spread(emitter, weight, &emitter->tiling->inputs[reduction->id], weight->free);
}

static Tile state_tile(Emitter *emitter, int number, bool initial) {
    const State *state = &emitter->program->states.items[number];
    const Value *reduction = unfinished_reduction(emitter, number);
    const Value *value = initial     ? state->initial
                         : reduction ? emitter->sketch->analysis.accumulations[number].addend
                                     : state->next;
    if (reduction && !initial)
        emit_weights_first(emitter, reduction);
    Tile tile = emit_spread(emitter, value, &emitter->tiling->states[number], state_indices(state));
    if (reduction && initial)
        keep_in_first_thread(emitter, reduction, &tile);
    return reduction && !initial ? reduce_within_threads(emitter, reduction, &tile) : tile;
}

/* Makes `initial` or `next` of every state its value from here on. */
static void assign_states(Emitter *emitter, Fold *fold, bool initial) {
    Builder *builder = emitter->builder;
    Reg bank = int_constant(builder, 0);
    if (!initial)
        bank = int_subtract(builder, int_constant(builder, 1),
                            emitter->states[fold->stage->first_state].bank);
    if (initial && fold->any_in_memory)
        emit_barrier(emitter);
    for (int i = 0; i < fold->stage->state_count; i++) {
        int number = fold->stage->first_state + i;
        const State *state = &emitter->program->states.items[number];
        builder->location = state->location;
        if (!initial && tail_of_state(&emitter->sketch->pipeline, number))
            continue;
        if (state_in_memory(emitter->tiling, state)) {
            store_memory_state(emitter, number, initial ? state->initial : state->next, bank);
            continue;
        }
        Tile tile = state_tile(emitter, number, initial);
        if (initial)
            fold->carried[i] = carried_create(emitter, state_held_as(state), &tile);
        else
            carried_write(emitter, &fold->carried[i], &tile);
    }
    emit_write(builder, fold->bank, int_as(builder, bank, REG_I32));
    if (fold->any_in_memory)
        emit_barrier(emitter);
}

static void expose_states(Emitter *emitter, const Fold *fold, StateVersion version) {
    Reg bank =
        int_assume(emitter->builder, emit_read(emitter->builder, fold->bank), (Facts){0, 1, 1});
    for (int i = 0; i < fold->stage->state_count; i++) {
        StateStorage *storage = &emitter->states[fold->stage->first_state + i];
        storage->bank = bank;
        if (fold->carried[i].variables.elements)
            storage->tiles[version] = carried_read(emitter, &fold->carried[i]);
        const Value *reduction = unfinished_reduction(emitter, fold->stage->first_state + i);
        if (reduction && version == STATE_FINAL)
            storage->tiles[version] =
                reduce_across_threads(emitter, reduction, storage->tiles[version]);
    }
}

static void emit_chunk(Emitter *emitter, Fold *fold, Reg number, bool interior) {
    Builder *builder = emitter->builder;
    builder->location = fold->stage->location;
    if (fold->pipelined)
        feed_before(emitter, &fold->feeder, number);
    odometer_open(emitter, &fold->odometer, number);
    emitter->scope->stepped =
        fold->stage->stepped && !emitter->tiling->on_tensor_cores ? fold->chunks : NULL;
    emitter->scope->inside |= interior ? fold->chunks->indices : 0;
    expose_states(emitter, fold, STATE_CURRENT);
    if (fold->pipelined && !interior)
        scrub_buffers(emitter, fold->chunks);
    if (fold->pipelined)
        overlap_before(emitter, &fold->overlapping, interior);
    /* Exactly once, as the producers expect. */
    const Value *deep = emitter->tiling->deep;
    if (fold->pipelined && emitter->sketch->pipeline.rings[RING_DEEP].stages)
        emit_tile(emitter, deep, &emitter->tiling->natural[deep->id]);
    emit_statements(emitter, &fold->stage->body);
    if (fold->stage->state_count)
        assign_states(emitter, fold, false);
    builder->location = fold->stage->location;
    if (fold->pipelined)
        overlap_after(emitter, &fold->overlapping, interior,
                      int_equal(builder, number, fold->chunks->first));
    scope_close(emitter);
    if (fold->pipelined)
        feed_after(emitter, &fold->feeder);
}

static void emit_chunks(Emitter *emitter, Fold *fold, Reg first, Reg end, bool interior) {
    Loop loop = loop_open(emitter, first, end, int_constant(emitter->builder, 1), 0);
    emit_chunk(emitter, fold, loop.counter, interior);
    loop_close(emitter, &loop);
    if (fold->pipelined)
        overlap_finish(emitter, &fold->overlapping, int_less(emitter->builder, first, end));
}

/* Runs of one chunk with masks, and then as many without as there are. Two copies of the body thus
 * serve for both edges, and for the start of the overlap. */
static void emit_runs(Emitter *emitter, Fold *fold) {
    Builder *builder = emitter->builder;
    const Chunks *chunks = fold->chunks;
    Cut interior = interior_chunks(emitter, chunks);
    Reg last = int_min(builder, interior.end, chunks->end);
    Loop runs = loop_open(emitter, chunks->first, chunks->end, int_constant(builder, 1), 0);
    emit_chunk(emitter, fold, runs.counter, false);
    Reg next = int_offset(builder, runs.counter, 1);
    Reg end = int_select(builder, int_less(builder, next, interior.first), next,
                         int_max(builder, next, last));
    emit_chunks(emitter, fold, next, end, true);
    runs.step = int_subtract(builder, end, runs.counter);
    loop_close(emitter, &runs);
}

void emit_fold(Emitter *emitter, int number, Cut cut) {
    const Pipeline *pipeline = &emitter->sketch->pipeline;
    const Stage *stage = &emitter->program->stages.items[number];
    Fold fold = {.stage = stage,
                 .carried = ARENA_ARRAY(emitter->arena, Carried, (size_t)stage->state_count),
                 .bank = emit_variable(emitter->builder, emit_i32(emitter->builder, 0)),
                 .chunks = chunks_of(emitter, stage, cut),
                 .pipelined = pipeline->fold == number};
    for (int i = 0; i < stage->state_count; i++)
        fold.any_in_memory |= state_in_memory(
            emitter->tiling, &emitter->program->states.items[stage->first_state + i]);
    assign_states(emitter, &fold, true);

    emitter->builder->location = stage->location;
    fold.odometer = odometer_start(emitter, fold.chunks);
    if (fold.pipelined) {
        fold.feeder = feeder_open(emitter, fold.chunks);
        fold.overlapping = overlap_open(emitter, stage, fold.carried);
    }
    if (fold.pipelined && pipeline->peels)
        emit_runs(emitter, &fold);
    else
        emit_chunks(emitter, &fold, fold.chunks->first, fold.chunks->end, false);
    if (fold.pipelined)
        feeder_close(emitter, &fold.feeder);
    expose_states(emitter, &fold, STATE_FINAL);
}
