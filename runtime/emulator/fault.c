/* Stops a launch, and says why. */
#include "runtime/emulator/machine.h"
#include "runtime/emulator/operations.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append_list(EmuFault *fault, const char *format, va_list arguments) {
    size_t used = strlen(fault->message);
    vsnprintf(fault->message + used, sizeof fault->message - used, format, arguments);
}

__attribute__((format(printf, 2, 3))) static void append(EmuFault *fault, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    append_list(fault, format, arguments);
    va_end(arguments);
}

static _Noreturn void stop(Machine *machine) {
    machine->failed = true;
    emu_fiber_switch(&machine->running->fiber, &machine->host);
    __builtin_unreachable();
}

void emu_fail(Machine *machine, const EmuThread *thread, EmuFault fault, const char *format, ...) {
    if (thread)
        append(&fault, "thread %u of CTA %u ", thread->index, thread->cta->state.index);
    va_list arguments;
    va_start(arguments, format);
    append_list(&fault, format, arguments);
    va_end(arguments);
    *machine->fault = fault;
    stop(machine);
}

void emu_trap(EmuThread *thread, const EmuSite *site, const EmuValue *operands, EmuValue *results) {
    (void)results;
    if (operands[0].word)
        emu_fail(thread->cta->machine, NULL, (EmuFault){.kind = EMU_FAULT_TRAP, .site = site},
                 "the kernel stopped itself");
}

static void describe_mbarrier(EmuFault *fault, const EmuThread *thread) {
    const Cta *cta = thread->cta;
    for (uint32_t i = 0; i < cta->state.mbarrier_count; i++) {
        const Mbarrier *mbarrier = cta->mbarriers[i];
        if (cta->shared_base + mbarrier->offset == thread->operands[0].word)
            append(fault,
                   "for parity %u of the mbarrier at shared offset %u, which lacks %d of %d "
                   "arrivals and %" PRId64 " bytes",
                   mbarrier->parity, mbarrier->offset, mbarrier->pending, mbarrier->expected,
                   mbarrier->pending_bytes);
    }
}

static void describe_wait(EmuFault *fault, const EmuThread *thread) {
    const EmuSite *site = thread->site;
    if (thread->wait == WAIT_WARP)
        append(fault, "for the rest of the warp");
    else if (thread->wait == WAIT_GROUP)
        append(fault, "for the rest of the warpgroup");
    else if (thread->wait == WAIT_CLUSTER)
        append(fault, "for the rest of the cluster");
    else if (thread->wait == WAIT_BARRIER)
        append(fault, "at barrier %u, for %" PRId64 " threads",
               emu_barrier_number(site, thread->operands), site->immediate);
    else if (thread->wait == WAIT_REGISTERS)
        append(fault, "for %" PRId64 " registers each, where only %d more are free",
               site->immediate, thread->cta->state.free_registers);
    else if (thread->wait == WAIT_SPIN)
        append(fault, "in a loop in which nothing changes");
    else if (thread->wait == WAIT_MBARRIER)
        describe_mbarrier(fault, thread);
    else
        append(fault, "for bits %#x of a global word to be %#x, where it holds %#x",
               thread->operands[1].word, thread->operands[2].word,
               *(const uint32_t *)emu_global_source(thread, site, thread->operands[0].wide, 4, 4));
}

static bool wait_alike(const EmuThread *left, const EmuThread *right) {
    if (left->wait != right->wait || left->site != right->site)
        return false;
    bool named =
        left->wait == WAIT_MBARRIER || (left->wait == WAIT_BARRIER && left->site->operand_count);
    return !named || left->operands[0].word == right->operands[0].word;
}

/* Lists the runs of threads that wait alike. Of those, the later kinds of Wait are more often the
 * cause, and the earlier the effect. */
static void describe_cta(EmuFault *fault, const Cta *cta, int threads) {
    Wait blamed = WAIT_NONE;
    for (int first = 0, end = 1; first < threads; first = end++) {
        const EmuThread *thread = &cta->threads[first];
        while (end < threads && wait_alike(thread, &cta->threads[end]))
            end++;
        if (thread->wait == WAIT_NONE)
            continue;
        if (end - first > 1)
            append(fault, "; threads %d to %d wait ", first, end - 1);
        else
            append(fault, "; thread %d waits ", first);
        describe_wait(fault, thread);
        if (thread->wait > blamed) {
            blamed = thread->wait;
            fault->other = fault->site;
            fault->site = thread->site;
        } else if (!fault->other && thread->site != fault->site) {
            fault->other = thread->site;
        }
    }
}

/* Marks the threads that can run as waiting in their loops, and returns the most telling Wait. */
static Wait survey(Cta *cta, int threads) {
    Wait worst = WAIT_NONE;
    for (EmuThread *thread = cta->threads; thread < cta->threads + threads; thread++) {
        if (thread->warp->ready & thread->lane_bit) {
            thread->wait = WAIT_SPIN;
            thread->site = thread->lap.loop;
        }
        worst = thread->wait > worst ? thread->wait : worst;
    }
    return worst;
}

void emu_fail_deadlock(Machine *machine) {
    int threads = machine->launch->kernel->threads;
    const Cta *stuck = machine->clusters[0]->ctas;
    Wait worst = WAIT_NONE;
    for (uint32_t i = 0; i < machine->cluster_count; i++)
        for (uint32_t rank = 0; rank < machine->cluster_size; rank++) {
            Cta *cta = &machine->clusters[i]->ctas[rank];
            Wait wait = survey(cta, threads);
            stuck = wait > worst ? cta : stuck;
            worst = wait > worst ? wait : worst;
        }
    EmuFault *fault = machine->fault;
    *fault = (EmuFault){.kind = EMU_FAULT_DEADLOCK};
    append(fault, "deadlock in CTA %u, with %u of %u CTAs started", stuck->state.index,
           machine->started * machine->cluster_size, machine->launch->ctas);
    describe_cta(fault, stuck, threads);
    stop(machine);
}
