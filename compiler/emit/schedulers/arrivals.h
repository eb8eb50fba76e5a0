/* Arrival counters: how the CTAs that hold the parts of a split tile agree on who merges them.
 *
 * A CTA with no work left adds itself to the merge's counter. If it knows that the whole grid is
 * running it may also volunteer: it waits for the other parts, and the volunteers share the slices.
 * If there is none, the last to arrive does them all. Nobody waits for a CTA that has not started,
 * or with work unpublished, so this cannot deadlock on a shared GPU.
 *
 * The counters clean up after themselves: `started` wraps to 0 when the whole grid has counted
 * itself, and the last participant to leave a merge's counter resets it. */
#ifndef DFC_COMPILER_EMIT_SCHEDULERS_ARRIVALS_H
#define DFC_COMPILER_EMIT_SCHEDULERS_ARRIVALS_H

#include "compiler/emit/schedulers/schedulers.h"

/* Sets a variable, in the threads where the condition holds. */
void write_where(Builder *builder, Reg condition, Reg variable, Reg value);

enum { NO_COUNTERS = -1 };

/* Declares the counters and the slots: so many for each CTA, and `more` of both unless NULL. */
void declare_part_slots(Emitter *emitter, int counters_per_cta, int slots_per_cta,
                        const Value *more);
Reg slot_address(Emitter *emitter, Reg number);

/* The counter of the producers' throttle. */
Reg progress_address(Emitter *emitter);

/* Once, before the CTA's first item. */
void count_as_started(Emitter *emitter);
/* Reads `started` in the threads where `ask` holds. It is 0 once the whole grid has started. */
Reg read_started(Emitter *emitter, Reg ask);

/* One elected thread, the clerk, arrives for its CTA. It sees the counter before and after that. */
typedef struct {
    Reg volunteers, before, after;
} Arrival;

/* The CTA's part must be stored, and a barrier passed, unless parts are polled. */
Arrival arrive_at(Emitter *emitter, Reg is_clerk, Reg counter, Reg volunteers);

struct ArrivalCounter {
    Reg counter, parts, tile;
    Reg clerk;   /* its number among the threads */
    Reg mailbox; /* 0 or 1; one is used again only after a barrier */
    Arrival arrival;

    /* Set by counter_await. */
    Reg rank, participants, takes_part, left;
};

/* Waits if the clerk volunteered. What is emitted between these runs if the CTA takes part. */
void counter_await(Emitter *emitter, ArrivalCounter *arrivals);
void counter_leave(Emitter *emitter, const ArrivalCounter *arrivals);

/* The steps of counter_await, for a clerk in another role. It waits and writes the mailbox; after a
 * barrier the CTA's threads read that; the clerk opens the branch that counter_leave closes. */
void post_role(Emitter *emitter, ArrivalCounter *arrivals);
void read_role(Emitter *emitter, ArrivalCounter *arrivals);
void counter_take_part(Emitter *emitter, ArrivalCounter *arrivals);

#endif
