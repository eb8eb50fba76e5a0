/* How tiles pass through shared memory. A Schedule decides it, and the Tile IR carries it out. */
#ifndef DFC_IR_SCHEDULE_MEMORY_H
#define DFC_IR_SCHEDULE_MEMORY_H

#include "ir/layout/shared.h"
#include "ir/schedule/atoms.h"
#include "ir/thread/kernel.h"

enum {
    MBARRIER_BYTES = 8,
    MAILBOX_BYTES = 16, /* in which one thread tells the others what a counter held */
    TICKET_STAGES = 2,  /* of the ring in which one role hands tile numbers to the others */
    MOST_RINGS = 16,
    MOST_SUB_BUFFERS = 4,
    SEVERAL_LOOPS = -1,
};

/* Bit n stands for ring n of a kernel. */
typedef unsigned RingSet;
#define RING_BIT(ring) (1U << (ring))
#define FOR_EACH_RING(ring, set) FOR_EACH_INDEX (ring, set)

/* The buffers of a software pipeline. Each stage holds one tile of every buffer, and has a barrier
 * that says it is full and one that says it is free. With a producer role, a ring runs on from one
 * work item to the next. */
typedef struct {
    const char *name;
    int stages;
    int producer; /* the role that fills it; role 0 reads it */
    bool once;    /* a stage serves a whole loop, not one round of it */
    /* A stage is filled in this many parts, each with a full barrier of its own. */
    int sub_buffers;
} RingSchedule;

/* A tile in shared memory, as TMA moves it. */
typedef struct {
    SharedLayout layout;
    TensorMap map;
    int dimensions[MAX_MAP_RANK]; /* the tensor's, for each of the map's */
    /* The tensor's dense dimension may be cut into rows of the box's first length. The map's first
     * dimension is then within a row, and this one counts them; else it is 0. */
    int row_counter;
} Boxes;

/* A buffer that mirrors a tile of a tensor: copied in through a ring, or copied out. */
typedef struct {
    int tensor;
    const Value *subscripts[MAX_RANK];
    Location location;
    Atom atom;
    Boxes boxes; /* only its layout, unless the atom is TMA */

    /* Copies in. */
    int ring; /* or -1 for a copy out */
    /* The loop of its nest that fills it, or SEVERAL_LOOPS. Buffers of different loops share the
     * same bytes of a stage. */
    int loop;
    bool streamed;        /* no other task tile reads the same elements */
    bool multicast;       /* each CTA of a pair copies half of it to both */
    IndexSet zero_filled; /* its readers first zero it beyond the ranges of these indices */

    /* Copies by vectors: the points of the tile that one covers, and the thread that takes it. */
    int vector_bytes, spans[MAX_INDICES];
    Layout vectors;

    /* Copies out. Each round moves the next slab along `inner`. TMA clips at the tensor's edges,
     * which does not stop it at the ends of the `unclipped` ranges. */
    int rounds, inner;
    IndexSet unclipped;
    /* Each box has the rows of one warp, which copies it out without waiting for the others. */
    bool by_warps;
} Mirror;

/* The indices that its subscripts vary with. */
IndexSet mirror_indices(const Mirror *mirror);

/* A way through shared memory: threads write a tile in one layout, and read it in another. */
typedef struct {
    Layout threads; /* of the writers */
    SharedLayout written;
} Staging;

/* A reindexing along halo axes: its operand is computed once for all that the tile in hand reads of
 * it, and staged. Reads that differ only by constants share that buffer. */
typedef struct {
    const Staging *staging;
    /* By halo axis: how far its tile starts before what the tile in hand's first point reads. */
    int margins[MAX_INDICES];
    /* How the reader's own indices address the buffer, from `offset` on. */
    SharedLayout read;
    int offset;
} HaloSchedule;

#endif
