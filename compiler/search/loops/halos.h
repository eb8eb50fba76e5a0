/* A tensor or a temporary that is read at shifted subscripts, as in x[i + r] or x[i - 1] + x[i],
 * can be loaded or computed once for a tile and its halo. Each sum that slides gets a halo
 * axis: the value is written along that, and the read becomes a reindexing at the sum. */
#ifndef DFC_COMPILER_SEARCH_LOOPS_HALOS_H
#define DFC_COMPILER_SEARCH_LOOPS_HALOS_H

#include "compiler/search/sketch.h"

/* Reads of one tensor or temporary whose subscripts differ only by constants, and overlap. */
typedef struct {
    const Value *source; /* the temporary, or NULL for a tensor */
    ValueList reads;     /* loads or reindexings; the temporary too, if it is also read in place */
    /* For each sum in the subscripts: the values that it takes if it slides, or else 0. */
    double extents[MAX_RANK];
    bool chosen;
} Shifted;

typedef LIST(Shifted) ShiftedList;

/* None is chosen yet. `profile` is by index. */
ShiftedList find_shifted(Program *program, const IndexProfile *profile);

/* The state of one rewrite, of the program in which they were found or of a copy. */
typedef struct HaloRewrite HaloRewrite;
/* It gives each new axis its entry in `profile`. */
HaloRewrite *halo_rewrite_create(Program *program, ShiftedList shifted, IndexProfile *profile);
/* A RewriteRule, whose context is that: the chosen reads go by way of halos, where they can. */
const Value *read_from_halos(Program *program, const Value *value, const Value *original,
                             void *context);

/* Once the tiles are chosen: has the loads that gain from it go by way of halos. If there are any,
 * it analyzes the program again and returns true, and the tiles must be chosen anew. */
bool stage_windows(Sketch *sketch);

#endif
