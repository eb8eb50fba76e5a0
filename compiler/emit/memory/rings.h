/* The barriers of the rings, and each role's place in them. */
#ifndef DFC_COMPILER_EMIT_MEMORY_RINGS_H
#define DFC_COMPILER_EMIT_MEMORY_RINGS_H

#include "compiler/emit/memory/memory.h"

/* rings.c */

/* The computing warps initialize the mbarriers. Every thread awaits that before it uses a ring. */
void rings_initialize(Emitter *emitter);
void rings_await(Emitter *emitter);
/* The first so many warps initialize. The last that computes is left out, to warm the cache. */
int initializing_warps(const Emitter *emitter);
/* Once in each role. */
void rings_enter(Emitter *emitter);

/* The address of the stage that lies `ahead` of the one in hand. */
Reg ring_stage(Emitter *emitter, int ring, int ahead);
/* EVENT_FULL, EVENT_FREE, EVENT_PASSED and EVENT_PREVIOUS_FREE of the Tile IR. */
void ring_await_full(Emitter *emitter, int ring);
void ring_free(Emitter *emitter, int ring);
void ring_pass(Emitter *emitter, int ring);
void ring_free_previous(Emitter *emitter, int ring, Reg condition);

/* A stage's address, and the full barrier of one sub-buffer; then those of the next to be filled.
 */
Reg ring_stage_at(Emitter *emitter, int ring, Reg stage, int sub_buffer, Reg *full);
Reg ring_next_stage(Emitter *emitter, int ring, int sub_buffer, Reg *full);
/* Waits until that stage is free, and returns its address. */
Reg ring_claim(Emitter *emitter, int ring);
/* Before a sub-buffer's copies: waits until fewer than `window` are on their way. Unless `applies`
 * is 0, it waits only if that is true. */
void ring_throttle(Emitter *emitter, int ring, int sub_buffer, int window, Reg applies);
/* After those copies: arrives at the full barrier, which expects `bytes` from TMA. After the last
 * sub-buffer it moves on to the next stage. */
void ring_publish(Emitter *emitter, int ring, int sub_buffer, int bytes);

/* throttle.c: for producers whose shares are `own` of `total` chunks, among `sharers` CTAs. */

typedef struct Throttle {
    Reg counter, sharers, total;
    Reg chunks_left; /* of the share, at chunk 0 of the item in hand */
    /* Variables. At its last count: the sub-buffers left to copy, the counter's value, and its
     * value had all CTAs been level with this one. `lead` is their difference a count earlier. */
    Reg left, counted, level, lead;
} Throttle;

typedef struct {
    Reg is_ahead, is_behind;
} Lead;

void throttle_open(Emitter *emitter, Reg counter, Reg own, Reg total, Reg sharers);
/* Before the copies of the chunk in hand. */
void throttle_step(Emitter *emitter);
Lead throttle_lead(Emitter *emitter);
void throttle_close(Emitter *emitter);

#endif
