/* The adversary. It gives a warp a turn of random length, in which the lanes run one by one, each
 * until it must wait. Between turns it starts CTAs and finishes copies, most often only when
 * nothing else can run. A thread that stops picks the next itself, and switches straight to it. */
#include "runtime/emulator/machine.h"

enum {
    LONGEST_TURN_BITS = 12,
    SLUGGISH_REDRAWS = 3,
    EARLY_COPY_ODDS = 32,
    TURNS_BETWEEN_SPIN_CHECKS = 64,
    /* Where clusters cannot tell, more than this at once would only cost the host memory. */
    ENOUGH_CLUSTERS = 2,
};

/* SplitMix64. */
uint32_t emu_random(Machine *machine, uint32_t limit) {
    uint64_t bits = machine->random += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((bits >> 32) * limit >> 32);
}

static uint32_t common_divisor(uint32_t a, uint32_t b) {
    return b ? common_divisor(b, a % b) : a;
}

void emu_plan(Machine *machine) {
    const EmuLaunch *launch = machine->launch;
    const EmuKernel *kernel = launch->kernel;
    uint32_t size = machine->cluster_size = kernel->cluster > 1 ? (uint32_t)kernel->cluster : 1;
    uint32_t grid = machine->grid = launch->ctas / size;
    uint64_t per_sm = kernel->resident_ctas > 1 ? (uint64_t)kernel->resident_ctas : 1;
    uint64_t room = kernel->cooperative ? (uint64_t)launch->sms * per_sm / size : ENOUGH_CLUSTERS;
    machine->cluster_capacity = room && room < grid ? (uint32_t)room : grid;
    /* The GPU may be shared with other work. */
    if (emu_random(machine, 3) == 0)
        machine->cluster_capacity = 1 + emu_random(machine, machine->cluster_capacity);
    machine->start_odds = emu_random(machine, 2) ? 1U << emu_random(machine, 10) : 0;

    machine->first_cluster = emu_random(machine, grid);
    do
        machine->cluster_step = 1 + emu_random(machine, grid);
    while (common_divisor(machine->cluster_step, grid) != 1);
}

static Cluster *vacant_cluster(Machine *machine) {
    for (uint32_t i = 0; i < machine->cluster_count; i++)
        if (!machine->clusters[i]->state.running)
            return machine->clusters[i];
    Cluster *cluster = emu_cluster_create(machine);
    if (cluster)
        machine->clusters[machine->cluster_count++] = cluster;
    else
        machine->cluster_capacity = machine->cluster_count;
    return cluster;
}

static bool start_cluster(Machine *machine) {
    bool room = machine->started < machine->grid && machine->resident < machine->cluster_capacity;
    Cluster *cluster = room ? vacant_cluster(machine) : NULL;
    if (!cluster)
        return false;
    machine->resident++;
    uint64_t place = machine->first_cluster + (uint64_t)machine->started++ * machine->cluster_step;
    emu_cluster_start(cluster, (uint32_t)(place % machine->grid));
    return true;
}

static bool land_copies(Machine *machine, bool unawaited) {
    uint32_t size = machine->cluster_size, count = machine->cluster_count * size;
    uint32_t first = emu_random(machine, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t cta = (first + i) % count;
        if (emu_land_copies(&machine->clusters[cta / size]->ctas[cta % size], unawaited))
            return true;
    }
    return false;
}

void emu_wake(Warp *warp, uint32_t lanes) {
    warp->ready |= lanes;
    if (!warp->listed) {
        Machine *machine = warp->cta->machine;
        warp->listed = true;
        machine->runnable[machine->runnable_count++] = warp;
    }
}

static Warp *draw_warp(Machine *machine) {
    for (int redraws = SLUGGISH_REDRAWS; machine->runnable_count;) {
        uint32_t place = emu_random(machine, machine->runnable_count);
        Warp *warp = machine->runnable[place];
        if (!warp->ready) {
            warp->listed = false;
            machine->runnable[place] = machine->runnable[--machine->runnable_count];
        } else if (!warp->sluggish || !redraws--) {
            return warp;
        }
    }
    return NULL;
}

static void between_turns(Machine *machine) {
    if (machine->global_changed)
        emu_wake_watchers(machine);
    if (!machine->start_odds)
        while (start_cluster(machine))
            ;
    else if (emu_random(machine, machine->start_odds) == 0)
        start_cluster(machine);
    /* A thread that spins must not hold a copy back for ever. */
    if (emu_random(machine, EARLY_COPY_ODDS) == 0)
        land_copies(machine, false);
}

/* For when no thread can get any further by itself. */
static void unblock(Machine *machine) {
    if (!land_copies(machine, false) && !land_copies(machine, true) && !start_cluster(machine))
        emu_fail_deadlock(machine);
}

/* False when the grid has ended. */
static bool begin_turn(Machine *machine) {
    between_turns(machine);
    if (emu_random(machine, TURNS_BETWEEN_SPIN_CHECKS) == 0 && emu_only_spins(machine))
        unblock(machine);
    for (machine->turn = draw_warp(machine); !machine->turn; machine->turn = draw_warp(machine)) {
        if (!machine->resident && machine->started == machine->grid)
            return false;
        unblock(machine);
    }
    machine->time++;
    machine->quantum = 1 << emu_random(machine, LONGEST_TURN_BITS);
    machine->first_lane = emu_random(machine, LANES);
    machine->descending = emu_random(machine, 2);
    return true;
}

static EmuThread *take_lane(const Machine *machine) {
    Warp *warp = machine->turn;
    uint32_t later = warp->ready & ALL_LANES << machine->first_lane;
    uint32_t choices = later ? later : warp->ready;
    int lane = machine->descending ? LANES - 1 - __builtin_clz(choices) : __builtin_ctz(choices);
    warp->ready &= ~(1U << lane);
    return &warp->lanes[lane];
}

static void yield(Machine *machine, Fiber *from) {
    bool more = (machine->turn && machine->turn->ready) || begin_turn(machine);
    machine->running = more ? take_lane(machine) : NULL;
    Fiber *to = more ? &machine->running->fiber : &machine->host;
    if (to != from)
        emu_fiber_switch(from, to);
}

void emu_run(Machine *machine) {
    yield(machine, &machine->host);
}

void emu_block(EmuThread *thread, Wait wait, const EmuSite *site, const EmuValue *operands) {
    thread->wait = wait;
    thread->site = site;
    thread->operands = operands;
    yield(thread->cta->machine, &thread->fiber);
    thread->wait = WAIT_NONE;
}

void emu_preempt(EmuThread *thread) {
    Machine *machine = thread->cta->machine;
    if (--machine->quantum > 0)
        return;
    emu_wake(thread->warp, thread->lane_bit);
    machine->turn = NULL;
    yield(machine, &thread->fiber);
}

static void end_thread(EmuThread *thread) {
    Cta *cta = thread->cta;
    thread->warp->exited |= thread->lane_bit;
    if (thread->warp->gathered)
        EMU_FAIL(thread, EMU_FAULT_DIVERGENCE, thread->warp->collective,
                 "ends while other lanes wait for it in an instruction of the whole warp");
    cta->state.running--;
    emu_take_leave(thread);
    if (cta->state.running)
        return;
    emu_check_copies_landed(cta);
    if (--cta->cluster->state.running == 0)
        cta->machine->resident--;
}

void emu_thread_main(void *argument) {
    EmuThread *thread = argument;
    Machine *machine = thread->cta->machine;
    for (;;) {
        machine->launch->kernel->entry(thread, machine->launch->parameters);
        end_thread(thread);
        yield(machine, &thread->fiber);
    }
}
