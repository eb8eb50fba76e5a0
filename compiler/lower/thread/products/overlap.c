/* Keeps the tensor cores busy from one chunk to the next. With deferred tails, a chunk runs
 *
 *     issue its heads, then the tails of the chunk before; wait for the heads;
 *     compute all else; wait for the tails; make their addends and operands for the next. */
#include "compiler/lower/thread/pipeline/ring.h"
#include "compiler/lower/thread/products/products.h"

static const Pipeline *pipeline_of(const Emitter *emitter) {
    return &emitter->sketch->pipeline;
}

static const Carried *state_of(const Emitter *emitter, const Overlapping *overlapping,
                               size_t tail) {
    return &overlapping
                ->states[pipeline_of(emitter)->tails.items[tail].state - overlapping->first_state];
}

Overlapping overlap_open(Emitter *emitter, const Stage *fold, const Carried *states) {
    size_t count = pipeline_of(emitter)->tails.count;
    return (Overlapping){states, fold->first_state,
                         ARENA_ARRAY(emitter->arena, GroupProduct, count),
                         ARENA_ARRAY(emitter->arena, GroupProduct, count)};
}

/* The tails as the variables have them. */
static void read_tails(Emitter *emitter, Overlapping *overlapping) {
    for (size_t i = 0; i < pipeline_of(emitter)->tails.count; i++) {
        GroupProduct *tail = &overlapping->tails[i];
        *tail = (GroupProduct){pipeline_of(emitter)->tails.items[i].product,
                               .sums = carried_read(emitter, state_of(emitter, overlapping, i))};
        for (size_t k = 0; k < overlapping->deferred[i].words.count; k++)
            LIST_PUSH(emitter->arena, tail->words,
                      emit_read(emitter->builder, overlapping->deferred[i].words.items[k]));
    }
}

static void write_tails(Emitter *emitter, const Overlapping *overlapping) {
    for (size_t i = 0; i < pipeline_of(emitter)->tails.count; i++)
        carried_write(emitter, state_of(emitter, overlapping, i), &overlapping->tails[i].sums);
}

static void issue_tails(Emitter *emitter, Overlapping *overlapping) {
    read_tails(emitter, overlapping);
    ring_acquire(emitter, RING_LATE);
    group_issue(emitter, overlapping->tails, pipeline_of(emitter)->tails.count);
}

static void await_tails(Emitter *emitter, Overlapping *overlapping) {
    group_wait(emitter, overlapping->tails, pipeline_of(emitter)->tails.count, 0);
    ring_release(emitter, RING_LATE);
}

void overlap_before(Emitter *emitter, Overlapping *overlapping, bool follows) {
    const Pipeline *pipeline = pipeline_of(emitter);
    if (pipeline->overlap != OVERLAP_DEFERRED)
        return;
    GroupProduct *heads = ARENA_ARRAY(emitter->arena, GroupProduct, pipeline->heads.count);
    for (size_t i = 0; i < pipeline->heads.count; i++)
        heads[i] = group_prepare(emitter, pipeline->heads.items[i]);
    take_turn(emitter);
    group_issue(emitter, heads, pipeline->heads.count);
    if (follows)
        issue_tails(emitter, overlapping);
    pass_turn(emitter);

    group_wait(emitter, heads, pipeline->heads.count, follows);
    for (size_t i = 0; i < pipeline->heads.count; i++)
        remember_tile(emitter, heads[i].value, heads[i].sums);
    if (pipeline->only_heads_read)
        ring_release(emitter, RING_MAIN);
}

/* All of a tail's operand but a last narrowing, which would need the registers that are in flight.
 */
static void compute_early(Emitter *emitter, const Tail *tail) {
    const Product *product = emitter->tiling->products[tail->product->id];
    const Value *factor = product->contraction.factors[ROWS];
    if (factor->op == OP_CAST && emitter->tiling->anchored[factor->operands[0]->id])
        emit_tile(emitter, factor->operands[0], &emitter->tiling->natural[factor->operands[0]->id]);
}

/* The first chunk of a run makes the variables. */
static void defer_words(Emitter *emitter, GroupProduct *deferred, const GroupProduct *tail,
                        bool follows) {
    for (size_t k = 0; k < tail->words.count; k++) {
        if (follows)
            emit_write(emitter->builder, deferred->words.items[k], tail->words.items[k]);
        else
            LIST_PUSH(emitter->arena, deferred->words,
                      emit_variable(emitter->builder, tail->words.items[k]));
    }
}

static void defer_tails(Emitter *emitter, Overlapping *overlapping, bool follows) {
    const Pipeline *pipeline = pipeline_of(emitter);
    for (size_t i = 0; i < pipeline->tails.count; i++)
        compute_early(emitter, &pipeline->tails.items[i]);
    if (follows)
        await_tails(emitter, overlapping);
    for (size_t i = 0; i < pipeline->tails.count; i++) {
        const Tail *tail = &pipeline->tails.items[i];
        if (follows)
            emitter->states[tail->state].tiles[STATE_CURRENT] = overlapping->tails[i].sums;
        overlapping->tails[i] = group_prepare(emitter, tail->product);
        overlapping->tails[i].sums = emit_spread(
            emitter, tail->addend, &emitter->tiling->states[tail->state], tail->product->free);
        defer_words(emitter, &overlapping->deferred[i], &overlapping->tails[i], follows);
    }
    write_tails(emitter, overlapping);
}

void overlap_after(Emitter *emitter, Overlapping *overlapping, bool follows, Reg is_first) {
    const Pipeline *pipeline = pipeline_of(emitter);
    if (pipeline->overlap == OVERLAP_IN_FLIGHT) {
        take_turn(emitter);
        issue_tails(emitter, overlapping);
        pass_turn(emitter);
        group_wait(emitter, NULL, 0, 1);
        write_tails(emitter, overlapping);
        ring_free_previous(emitter, RING_MAIN, emit_not(emitter->builder, is_first));
        ring_pass(emitter, RING_MAIN);
        return;
    }
    if (pipeline->overlap == OVERLAP_DEFERRED)
        defer_tails(emitter, overlapping, follows);
    if (!pipeline->only_heads_read)
        ring_release(emitter, RING_MAIN);
}

void overlap_finish(Emitter *emitter, Overlapping *overlapping, Reg any) {
    Overlap overlap = pipeline_of(emitter)->overlap;
    if (overlap == OVERLAP_NONE)
        return;
    if (overlap == OVERLAP_DEFERRED) {
        take_turn(emitter);
        issue_tails(emitter, overlapping);
        pass_turn(emitter);
    } else {
        read_tails(emitter, overlapping);
    }
    await_tails(emitter, overlapping);
    write_tails(emitter, overlapping);
    if (overlap == OVERLAP_IN_FLIGHT)
        ring_free_previous(emitter, RING_MAIN, any);
}
