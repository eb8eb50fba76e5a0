/* Vectors that cannot be proved whole or aligned. The kernel tests each, and moves the elements of
 * those that fail one by one, in a branch that most warps never take. */
#include "compiler/emit/memory/places.h"

#include <stdlib.h>

enum {
    VECTOR_WORDS = VECTOR_BYTES / 4,
    MOST_APART = 32, /* elements in one branch, each of which takes a register there */
};

typedef struct {
    Place places[VECTOR_BYTES];
    Reg whole, broken;
    Reg variables[VECTOR_WORDS]; /* for a load: its words, as they lie in memory */
} Trial;

typedef struct {
    Emitter *emitter;
    const Transfers *transfers;
    Reg *elements;
    int bytes;  /* of a vector */
    int length; /* the same, in elements */
    int words;  /* that each vector leaves in registers */
} Mover;

static int compare_addresses(const void *left, const void *right) {
    Place a = *(const Place *)left, b = *(const Place *)right;
    a.condition = b.condition;
    return compare_places(&a, &b);
}

static bool is_worth_trying(const Mover *mover, const Place *places) {
    int bytes = mover->bytes / mover->length;
    for (int i = 0; i < mover->length; i++)
        if (places[i].base != places->base ||
            (uint64_t)places[i].offset - (uint64_t)places->offset != (uint64_t)i * (uint64_t)bytes)
            return false;
    int proved =
        vector_length(mover->emitter, mover->transfers, places, mover->length, &(Transfer){0});
    return places->offset % mover->bytes == 0 && proved < mover->length &&
           proved * bytes <= NARROW_BYTES;
}

static void pack_loaded(const Mover *mover, const Trial *trial, Reg *words) {
    Reg vector[VECTOR_BYTES];
    for (int i = 0; i < mover->length; i++)
        vector[i] = mover->elements[trial->places[i].element];
    if (mover->words)
        scalar_pack(mover->emitter->builder, mover->transfers->type, vector, mover->length, words);
}

static void move_whole(const Mover *mover, Trial *trial, const Place *places) {
    Builder *builder = mover->emitter->builder;
    Reg conditions[VECTOR_BYTES], words[VECTOR_WORDS];
    for (int i = 0; i < mover->length; i++) {
        trial->places[i] = places[i];
        conditions[i] = places[i].condition;
    }
    Agreement agreement = int_agreement(builder, conditions, mover->length);
    Reg skew = int_modulo(builder, places->base, int_constant(builder, mover->bytes));
    trial->whole =
        emit_and(builder, agreement.all, int_equal(builder, skew, int_constant(builder, 0)));
    trial->broken = emit_and(builder, agreement.some, emit_not(builder, trial->whole));

    trial->places->condition = trial->whole;
    move_vector(mover->emitter, mover->transfers, trial->places, mover->length, mover->elements);
    trial->places->condition = places->condition;
    pack_loaded(mover, trial, words);
    for (int i = 0; i < mover->words; i++)
        trial->variables[i] = emit_variable(builder, words[i]);
}

static void move_broken(const Mover *mover, Trial *trials, int count) {
    Builder *builder = mover->emitter->builder;
    Reg any = emit_bool(builder, false), words[VECTOR_WORDS];
    for (int k = 0; k < count; k++)
        any = emit_or(builder, any, trials[k].broken);
    block_open(builder);
    for (Trial *trial = trials; trial < trials + count; trial++) {
        for (Place *place = trial->places; place < trial->places + mover->length; place++)
            place->condition = emit_and(builder, place->condition, trial->broken);
        move_places(mover->emitter, mover->transfers, trial->places, mover->length,
                    mover->elements);
        pack_loaded(mover, trial, words);
        for (int i = 0; i < mover->words; i++)
            emit_write(builder, trial->variables[i],
                       emit_or(builder, emit_read(builder, trial->variables[i]), words[i]));
    }
    emit_if(builder, any, block_close(builder), NULL);
}

static void unpack_loaded(const Mover *mover, const Trial *trial) {
    Builder *builder = mover->emitter->builder;
    Reg words[VECTOR_WORDS], vector[VECTOR_BYTES];
    for (int i = 0; i < mover->words; i++)
        words[i] = emit_read(builder, trial->variables[i]);
    scalar_unpack(builder, mover->transfers->type, words, mover->length, vector);
    for (int i = 0; i < mover->length; i++)
        mover->elements[trial->places[i].element] = vector[i];
}

int try_vectors(Emitter *emitter, const Transfers *transfers, int bytes, Place *places, int count,
                Reg *elements) {
    Mover mover = {emitter,
                   transfers,
                   elements,
                   bytes,
                   bytes / type_bytes(transfers->type),
                   transfers_store(transfers) ? 0 : bytes / 4};
    Trial *trials = ARENA_ARRAY(emitter->arena, Trial, (size_t)(count / mover.length));
    int tried = 0, left = 0, batch = MOST_APART / mover.length;
    qsort(places, (size_t)count, sizeof *places, compare_addresses);
    for (int i = 0; i < count;) {
        if (i + mover.length <= count && is_worth_trying(&mover, places + i)) {
            move_whole(&mover, &trials[tried++], places + i);
            i += mover.length;
        } else {
            places[left++] = places[i++];
        }
    }
    qsort(places, (size_t)left, sizeof *places, compare_places);
    for (int k = 0; k < tried; k += batch)
        move_broken(&mover, trials + k, least(batch, tried - k));
    for (int k = 0; k < tried && mover.words; k++)
        unpack_loaded(&mover, &trials[k]);
    return left;
}
