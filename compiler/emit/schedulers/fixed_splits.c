/* The capacity policy under batch_invariant. A CTA folds, each into a slot of its own, the pieces
 * that start in its share; and all of a tile's pieces are merged from left to right, whether one
 * CTA folded them or many. So the bits do not depend on where the shares end. */
#include "compiler/emit/schedulers/arrivals.h"

static Reg piece_length(Emitter *emitter) {
    Builder *builder = emitter->builder;
    const PlanRules *rules = &emitter->scheduler->rules;
    Reg stretched =
        int_divide_up(builder, chunks_in_hand(emitter), int_constant(builder, rules->most_pieces));
    return int_max(builder, stretched, int_constant(builder, rules->piece_chunks));
}

/* How many pieces start before this chunk. */
static Reg pieces_before(Emitter *emitter, Reg chunk) {
    Builder *builder = emitter->builder;
    return int_min(builder, int_divide_up(builder, chunk, piece_length(emitter)),
                   int_constant(builder, emitter->scheduler->rules.most_pieces));
}

/* Each CTA has slots for a tile that it folds alone, and for the one that goes on in the next. */
static Reg slot_of(Emitter *emitter, const Parts *parts, Reg number) {
    Builder *builder = emitter->builder;
    const Split *split = parts->context;
    Reg goes_on = int_min(builder, int_offset(builder, split->parts, -1), int_constant(builder, 1));
    Reg block = int_add(builder, int_scale(builder, split->first_cta, 2), goes_on);
    return slot_address(
        emitter,
        int_add(builder, int_scale(builder, block, emitter->scheduler->rules.most_pieces), number));
}

Parts pieces_in_hand(Emitter *emitter, Split *split) {
    return (Parts){T_LOAD_GLOBAL, pieces_before(emitter, chunks_in_hand(emitter)), slot_of,
                   .context = split};
}

static void keep_piece(Emitter *emitter, void *slot) {
    store_part(emitter, T_STORE_GLOBAL, *(const Reg *)slot);
}

static void merge_alone(Emitter *emitter, const Parts *parts) {
    emit_barrier(emitter);
    finish_slices(emitter, parts, int_constant(emitter->builder, 0),
                  int_constant(emitter->builder, 1));
    emit_barrier(emitter);
}

void emit_pieces(Emitter *emitter, const PendingMerges *pending, Split *split, Cut cut,
                 Reg is_whole) {
    Builder *builder = emitter->builder;
    Reg one = int_constant(builder, 1), length = piece_length(emitter);
    Parts parts = pieces_in_hand(emitter, split);
    Reg several = int_less(builder, one, parts.count);

    /* An empty range has one piece too. */
    Loop loop = loop_open(emitter, pieces_before(emitter, cut.first),
                          int_max(builder, pieces_before(emitter, cut.end), one), one, 0);
    Reg first = int_multiply(builder, loop.counter, length);
    Reg slot = slot_of(emitter, &parts, loop.counter);
    emit_cut_item(emitter, split->tile,
                  cut_within_range(emitter, first, int_add(builder, first, length)),
                  emit_not(builder, several), keep_piece, &slot);
    loop_close(emitter, &loop);
    if (is_producer(emitter))
        return;

    Reg alone = emit_and(builder, several, is_whole);
    Reg with_others = emit_and(builder, several, emit_not(builder, is_whole));
    branch_open(emitter);
    merge_alone(emitter, &parts);
    branch_close(emitter, alone);
    branch_open(emitter);
    add_pending(emitter, pending, split);
    branch_close(emitter, with_others);
}
