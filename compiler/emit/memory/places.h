/* The elements of a load or store as base + constant offset, for vectors.c and trials.c. */
#ifndef DFC_COMPILER_EMIT_MEMORY_PLACES_H
#define DFC_COMPILER_EMIT_MEMORY_PLACES_H

#include "compiler/emit/memory/memory.h"

typedef struct {
    Reg condition, base;
    int64_t offset;
    int element;
} Place;

/* For qsort: by base, then condition, then offset. */
int compare_places(const void *left, const void *right);
bool transfers_store(const Transfers *transfers);

/* How many of the first `available` places provably move as one; notes what kept it from more. */
int vector_length(Emitter *emitter, const Transfers *transfers, const Place *places, int available,
                  Transfer *transfer);
/* One instruction, under the first place's condition. */
void move_vector(Emitter *emitter, const Transfers *transfers, const Place *places, int count,
                 Reg *elements);
/* As few instructions as can be proved right. */
Transfer move_places(Emitter *emitter, const Transfers *transfers, const Place *places, int count,
                     Reg *elements);

/* Moves the neighbours that would make a vector of `bytes` if a test at run time allowed it, and
 * takes them out of the list. Returns how many places are left. */
int try_vectors(Emitter *emitter, const Transfers *transfers, int bytes, Place *places, int count,
                Reg *elements);

#endif
