/* Tile IR to thread IR. It decides nothing: each operation becomes what one thread does for it, and
 * `items` becomes the code of a tile scheduler. */
#ifndef DFC_COMPILER_EMIT_EMIT_H
#define DFC_COMPILER_EMIT_EMIT_H

#include "ir/tile/tile.h"

typedef enum { NARROWED_BY_NOTHING, NARROWED_BY_ALIGNMENT, NARROWED_BY_BOUNDS } Narrowing;

/* How a load or a store came out, for the artifact. */
typedef struct {
    int bytes; /* of its narrowest instruction; 0 if there is none */
    bool by_matrix, by_descriptor, by_shuffle;
    bool tried; /* the kernel tests whether its vectors are whole and aligned */
    Narrowing narrowing;
    int most_bytes;
    Layout layout;
    const void *origin; /* as in TileOp */
} Transfer;

/* The block of thread IR that holds an item of the computing warps, or one round of their loops. */
typedef struct {
    const Block *code;
    const TileBlock *source;
} EmittedBody;

typedef struct {
    Kernel kernel;
    LIST(EmittedBody) bodies; /* for the cost model */
    LIST(Transfer) transfers; /* in the order of the code */
} Emitted;

/* The Tile IR must have been through all its passes. False after an error. */
bool emit_kernel(Emitted *emitted, const TileKernel *tiles, Diagnostics *diagnostics);

#endif
