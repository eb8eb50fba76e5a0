/* Vector clocks: what each thread knows to have happened in its cluster. */
#ifndef DFC_RUNTIME_EMULATOR_CLOCK_H
#define DFC_RUNTIME_EMULATOR_CLOCK_H

#include "runtime/emulator/emulator.h"

typedef struct Cluster Cluster;

/* An agent is a thread, or something that works beside threads. Each counts its own time from 1. */
typedef struct {
    uint32_t agent, time;
} Stamp;

/* How far an action is known to be visible. */
typedef enum {
    KNOWN_DONE,
    KNOWN_FENCED,   /* a proxy fence has followed it */
    KNOWN_RELEASED, /* a release at cluster scope has followed it */
    KNOWN_ACQUIRED, /* and an acquire has followed that, so another CTA may read what it wrote */
    VISIBILITY_COUNT
} Visibility;

/* For each visibility and agent, the latest time that is known to have passed. Threads share a
 * clock until their knowledge differs, so that most synchronisation costs them no pass over the
 * agents.
 */
typedef struct Clock {
    struct Clock *next_free;
    uint64_t serial;
    uint32_t references;
    uint32_t stride;                   /* from one visibility to the next in `times` */
    uint32_t widths[VISIBILITY_COUNT]; /* the times of later agents are 0 */
    /* What emu_clock_promote made of it for that visibility; NULL if that is the clock itself. */
    Visibility promoted_to;
    struct Clock *promoted;
    uint32_t times[];
} Clock;

/* A clock in the making, from those who have arrived at a barrier. */
typedef struct {
    Clock *clock;    /* NULL before the first */
    uint64_t joined; /* the serial of the clock last taken in */
} Gathering;

Clock *emu_clock_create(Cluster *cluster);
/* A new clock with the knowledge of both. */
Clock *emu_clock_join(Cluster *cluster, const Clock *left, const Clock *right);
/* Makes `*holder` refer to `clock`; either may be NULL. */
void emu_clock_assign(Cluster *cluster, Clock **holder, Clock *clock);
/* Whatever has the visibility `from` in `*holder` gets the visibility `to` as well. */
void emu_clock_promote(Cluster *cluster, Clock **holder, Visibility from, Visibility to);

void emu_gather_clock(Cluster *cluster, Gathering *gathering, const Clock *clock);
void emu_gather_stamp(Cluster *cluster, Gathering *gathering, Visibility visibility, Stamp stamp);
/* Takes in all that `thread` has done and knows of. */
void emu_gather_thread(Gathering *gathering, EmuThread *thread);
void emu_gathering_clear(Cluster *cluster, Gathering *gathering);

static inline bool emu_clock_covers(const Clock *clock, Visibility visibility, Stamp stamp) {
    return stamp.agent < clock->widths[visibility] &&
           clock->times[visibility * clock->stride + stamp.agent] >= stamp.time;
}

#endif
