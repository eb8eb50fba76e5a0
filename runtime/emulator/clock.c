#include "runtime/emulator/machine.h"

#include <string.h>

/* Clocks are joined four times at once, so their widths are multiples of that. */
typedef int32_t Times __attribute__((vector_size(16), aligned(4)));
enum { TIMES_AT_ONCE = 4 };

Clock *emu_clock_create(Cluster *cluster) {
    Clock *clock = cluster->state.free_clocks;
    uint32_t stride = cluster->agent_capacity + TIMES_AT_ONCE;
    size_t senses = cluster->size > 1 ? VISIBILITY_COUNT : KNOWN_RELEASED;
    if (clock)
        cluster->state.free_clocks = clock->next_free;
    else
        clock = emu_allocate(cluster, sizeof *clock + senses * stride * sizeof(uint32_t));
    *clock = (Clock){.serial = ++cluster->machine->clock_serial, .stride = stride};
    return clock;
}

void emu_clock_assign(Cluster *cluster, Clock **holder, Clock *clock) {
    Clock *old = *holder;
    *holder = clock;
    if (clock)
        clock->references++;
    for (; old && --old->references == 0; old = old->promoted) {
        old->next_free = cluster->state.free_clocks;
        cluster->state.free_clocks = old;
    }
}

static void join_visibility(Clock *clock, Visibility to, const Clock *other, Visibility from) {
    uint32_t *times = clock->times + (size_t)to * clock->stride;
    const uint32_t *others = other->times + (size_t)from * other->stride;
    uint32_t width = other->widths[from];
    uint32_t common = clock->widths[to] < width ? clock->widths[to] : width;
    for (uint32_t agent = 0; agent < common; agent += TIMES_AT_ONCE) {
        Times *mine = (Times *)&times[agent], theirs = *(const Times *)&others[agent];
        *mine ^= (*mine ^ theirs) & (theirs > *mine);
    }
    if (width > common) {
        memcpy(times + common, others + common, (width - common) * sizeof *times);
        clock->widths[to] = width;
    }
}

static void join_into(Clock *clock, const Clock *other) {
    for (Visibility visibility = KNOWN_DONE; visibility < VISIBILITY_COUNT; visibility++)
        if (other->widths[visibility])
            join_visibility(clock, visibility, other, visibility);
}

Clock *emu_clock_join(Cluster *cluster, const Clock *left, const Clock *right) {
    Clock *clock = emu_clock_create(cluster);
    join_into(clock, left);
    join_into(clock, right);
    return clock;
}

void emu_clock_promote(Cluster *cluster, Clock **holder, Visibility from, Visibility to) {
    Clock *clock = *holder;
    if (clock->promoted_to != to) {
        Clock *promoted = emu_clock_create(cluster);
        join_into(promoted, clock);
        join_visibility(promoted, to, clock, from);
        clock->promoted_to = promoted->promoted_to = to;
        emu_clock_assign(cluster, &clock->promoted, promoted);
    }
    if (clock->promoted)
        emu_clock_assign(cluster, holder, clock->promoted);
}

static Clock *gathered(Cluster *cluster, Gathering *gathering) {
    if (!gathering->clock)
        emu_clock_assign(cluster, &gathering->clock, emu_clock_create(cluster));
    return gathering->clock;
}

void emu_gather_clock(Cluster *cluster, Gathering *gathering, const Clock *clock) {
    if (gathering->joined != clock->serial)
        join_into(gathered(cluster, gathering), clock);
    gathering->joined = clock->serial;
}

void emu_gather_stamp(Cluster *cluster, Gathering *gathering, Visibility visibility, Stamp stamp) {
    Clock *clock = gathered(cluster, gathering);
    uint32_t *times = clock->times + (size_t)visibility * clock->stride,
             *width = &clock->widths[visibility];
    if (stamp.agent >= *width) {
        uint32_t wider = (stamp.agent / TIMES_AT_ONCE + 1) * TIMES_AT_ONCE;
        memset(times + *width, 0, (wider - *width) * sizeof *times);
        *width = wider;
    }
    if (times[stamp.agent] < stamp.time)
        times[stamp.agent] = stamp.time;
}

static void gather_stream(Cluster *cluster, Gathering *gathering, const Stream *stream) {
    uint32_t agent = stream->stamp.agent;
    if (agent == NO_AGENT)
        return;
    if (stream->waited)
        emu_gather_stamp(cluster, gathering, KNOWN_DONE, (Stamp){agent, stream->waited});
    if (stream->fenced)
        emu_gather_stamp(cluster, gathering, KNOWN_FENCED, (Stamp){agent, stream->fenced});
}

void emu_gather_thread(Gathering *gathering, EmuThread *thread) {
    Cluster *cluster = thread->cta->cluster;
    emu_gather_clock(cluster, gathering, thread->known);
    emu_gather_stamp(cluster, gathering, KNOWN_DONE, thread->now);
    if (thread->fenced)
        emu_gather_stamp(cluster, gathering, KNOWN_FENCED,
                         (Stamp){thread->now.agent, thread->fenced});
    for (int kind = 0; thread->has_waited && kind < STREAM_COUNT; kind++)
        gather_stream(cluster, gathering, &thread->streams[kind]);
    thread->now.time++;
}

void emu_gathering_clear(Cluster *cluster, Gathering *gathering) {
    emu_clock_assign(cluster, &gathering->clock, NULL);
    gathering->joined = 0;
}
