/* Finds loops that never end. If a trip round one changes none of its variables, and meanwhile
 * nothing changes that a thread could see, then the next trip will be the same. */
#include "runtime/emulator/machine.h"

static void end_lap(EmuThread *thread, const EmuSite *site, uint64_t variables, bool changed) {
    Machine *machine = thread->cta->machine;
    const Lap *last = &thread->lap;
    machine->progress += changed || last->loop != site || last->variables != variables;
    thread->lap = (Lap){site, variables, machine->progress, last->progress == machine->progress};
    /* Until another thread has run, further laps would be the same. */
    if (thread->lap.idle)
        machine->quantum = 0;
    emu_preempt(thread);
}

void emu_loop(EmuThread *thread, const EmuSite *site, const EmuValue *operands, EmuValue *results) {
    (void)results;
    uint64_t hash = 0;
    for (int i = 0; i < site->operand_count; i++)
        hash = (hash ^ hash >> 29 ^ operands[i].wide) * 0xbf58476d1ce4e5b9;
    end_lap(thread, site, hash, false);
}

void emu_busy_loop(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                   EmuValue *results) {
    (void)operands, (void)results;
    end_lap(thread, site, 0, true);
}

static bool spins(const Machine *machine, const Warp *warp) {
    for (uint32_t rest = warp->ready | warp->gathered; rest; rest &= rest - 1) {
        const Lap *lap = &warp->lanes[__builtin_ctz(rest)].lap;
        if (!lap->idle || lap->progress != machine->progress)
            return false;
    }
    return true;
}

bool emu_only_spins(const Machine *machine) {
    bool any = false;
    for (uint32_t i = 0; i < machine->runnable_count; i++) {
        const Warp *warp = machine->runnable[i];
        if (warp->ready && !spins(machine, warp))
            return false;
        any |= warp->ready != 0;
    }
    return any;
}
