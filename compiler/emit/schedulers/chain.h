/* What a chain's tile scheduler and its look-back share.
 *
 * A link publishes words in a ring of slots, at its ticket. Each word travels with a tag, the
 * ticket plus one, in one atomic access, so no fence is needed. The ring lies among the counters,
 * and so starts each launch as zeros, which are no link's tag. */
#ifndef DFC_COMPILER_EMIT_SCHEDULERS_CHAIN_H
#define DFC_COMPILER_EMIT_SCHEDULERS_CHAIN_H

#include "compiler/emit/schedulers/schedulers.h"

enum { TAGGED_BYTES = 8 };

typedef struct Link {
    Reg ticket;
    Reg number;           /* within its task tile */
    Reg is_last;          /* of those */
    Reg stride;           /* from the ticket of the link before it */
    Reg slots;            /* of a ring */
    LIST(int) slot_bytes; /* each look-back so far has a ring of its own */
} Link;

/* Where the ring of look-back `number` starts. */
Reg ring_address(Emitter *emitter, size_t number);
/* Two words, in one relaxed atomic access. They are zeros where the condition does not hold. */
Reg load_pair(Emitter *emitter, Reg condition, Reg address);

#endif
