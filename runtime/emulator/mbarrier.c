/* Barriers in shared memory. */
#include "runtime/emulator/machine.h"
#include "runtime/emulator/words.h"

#include <inttypes.h>
#include <string.h>

enum { COUNT_LIMIT = 1 << 20, MBARRIER_MAGIC = 0x7fd17fd1 };

/* What an mbarrier's eight bytes of shared memory hold, so that a store over them is noticed. */
typedef struct {
    uint32_t magic, index;
} Handle;

/* The record for `address`, which is made if there is none yet. */
static uint32_t mbarrier_index(EmuThread *thread, const EmuSite *site, uint32_t address) {
    Cta *cta = thread->cta;
    uint32_t index = 0, offset = address - cta->shared_base;
    while (index < cta->state.mbarrier_count && cta->mbarriers[index]->offset != offset)
        index++;
    if (index == MAX_MBARRIERS)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site,
                 "makes more than the %d mbarriers that the emulator has room for", MAX_MBARRIERS);
    if (index == cta->state.mbarrier_count) {
        Mbarrier *mbarrier = emu_allocate(cta->cluster, sizeof *mbarrier);
        *mbarrier =
            (Mbarrier){cta, offset, .stamp = {emu_agent_create(cta, AGENT_TENSOR_COPIES), 1}};
        cta->mbarriers[cta->state.mbarrier_count++] = mbarrier;
    }
    return index;
}

void emu_mbarrier_init(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                       EmuValue *results) {
    (void)results;
    if (!operands[0].word)
        return;
    if (site->immediate < 1 || site->immediate >= COUNT_LIMIT)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site, "makes an mbarrier for %" PRId64 " arrivals",
                 site->immediate);
    Cta *cta = thread->cta;
    Handle handle = {MBARRIER_MAGIC, mbarrier_index(thread, site, operands[1].word)};
    emu_shared_write(thread, site, cta, operands[1].word, &handle, sizeof handle);
    Mbarrier *mbarrier = cta->mbarriers[handle.index];
    if (mbarrier->waiters || mbarrier->copies.first)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site, "initialises an mbarrier that is in use");
    emu_gathering_clear(cta->cluster, &mbarrier->gathering);
    emu_clock_assign(cta->cluster, &mbarrier->completed, NULL);
    mbarrier->unfenced = thread;
    mbarrier->parity = 0;
    mbarrier->pending = mbarrier->expected = (int32_t)site->immediate;
    mbarrier->pending_bytes = 0;
}

void emu_mbarrier_fence(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                        EmuValue *results) {
    (void)site, (void)operands, (void)results;
    const Cta *cta = thread->cta;
    for (uint32_t i = 0; i < cta->state.mbarrier_count; i++)
        if (cta->mbarriers[i]->unfenced == thread)
            cta->mbarriers[i]->unfenced = NULL;
}

Mbarrier *emu_mbarrier_at(EmuThread *thread, const EmuSite *site, Cta *owner, uint32_t address) {
    uint32_t offset = address - owner->shared_base;
    Handle handle;
    memcpy(&handle, emu_shared_read(thread, site, owner, address, sizeof handle), sizeof handle);
    if (handle.magic != MBARRIER_MAGIC || handle.index >= owner->state.mbarrier_count ||
        owner->mbarriers[handle.index]->offset != offset)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site,
                 "uses shared offset %u as an mbarrier, but none has been initialised there",
                 offset);
    return owner->mbarriers[handle.index];
}

void emu_mbarrier_invalidate(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                             EmuValue *results) {
    (void)results;
    if (!operands[0].word)
        return;
    const Mbarrier *mbarrier = emu_mbarrier_at(thread, site, thread->cta, operands[1].word);
    if (mbarrier->waiters || mbarrier->copies.first)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site, "invalidates an mbarrier that is in use");
    emu_shared_write(thread, site, thread->cta, operands[1].word, &(Handle){0}, sizeof(Handle));
}

static void end_phase(Mbarrier *mbarrier) {
    const Cta *cta = mbarrier->cta;
    emu_gather_stamp(cta->cluster, &mbarrier->gathering, KNOWN_DONE, mbarrier->stamp);
    if (mbarrier->completed)
        emu_gather_clock(cta->cluster, &mbarrier->gathering, mbarrier->completed);
    emu_clock_assign(cta->cluster, &mbarrier->completed, mbarrier->gathering.clock);
    emu_gathering_clear(cta->cluster, &mbarrier->gathering);
    mbarrier->learner = 0;
    mbarrier->stamp.time++;
    mbarrier->parity ^= 1;
    mbarrier->pending = mbarrier->expected;
    for (; mbarrier->waiters; mbarrier->waiters = mbarrier->waiters->next_waiter)
        emu_wake(mbarrier->waiters->warp, mbarrier->waiters->lane_bit);
}

void emu_mbarrier_update(EmuThread *thread, const EmuSite *site, Mbarrier *mbarrier, int arrivals,
                         int64_t bytes) {
    uint32_t offset = mbarrier->offset;
    thread->cta->machine->progress++;
    mbarrier->pending -= arrivals;
    mbarrier->pending_bytes += bytes;
    if (mbarrier->pending < 0)
        EMU_FAIL(
            thread, EMU_FAULT_BARRIER, site,
            "arrives at the mbarrier at shared offset %u, whose phase has had all its %d arrivals",
            offset, mbarrier->expected);
    if (imaxabs(mbarrier->pending_bytes) >= COUNT_LIMIT)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site,
                 "overflows the byte count of the mbarrier at shared offset %u", offset);
    if (mbarrier->pending || mbarrier->pending_bytes)
        return;
    if (mbarrier->tensor_copies)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site,
                 "ends a phase of the mbarrier at shared offset %u with a copy in flight, whose "
                 "bytes it did not expect",
                 offset);
    end_phase(mbarrier);
}

/* Where an arrival goes, once others have had a chance to run; NULL if its guard is false. */
static Mbarrier *begin_arrival(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                               bool remote) {
    if (!operands[0].word)
        return NULL;
    emu_preempt(thread);
    uint32_t address = operands[1].word;
    return emu_mbarrier_at(thread, site, remote ? emu_visit(thread, site, address) : thread->cta,
                           address);
}

static void arrive(EmuThread *thread, const EmuSite *site, Mbarrier *mbarrier, int64_t bytes) {
    if (!mbarrier)
        return;
    emu_gather_thread(&mbarrier->gathering, thread);
    emu_mbarrier_update(thread, site, mbarrier, 1, bytes);
}

void emu_mbarrier_arrive(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                         EmuValue *results) {
    (void)results;
    arrive(thread, site, begin_arrival(thread, site, operands, false), 0);
}

void emu_mbarrier_expect(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                         EmuValue *results) {
    (void)results;
    arrive(thread, site, begin_arrival(thread, site, operands, false), operands[2].word);
}

void emu_mbarrier_arrive_remote(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                                EmuValue *results) {
    (void)results;
    arrive(thread, site, begin_arrival(thread, site, operands, true), 0);
}

void emu_mbarrier_release_remote(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                                 EmuValue *results) {
    (void)results;
    Mbarrier *mbarrier = begin_arrival(thread, site, operands, true);
    if (!mbarrier)
        return;
    Cluster *cluster = thread->cta->cluster;
    Gathering released = {0};
    emu_gather_thread(&released, thread);
    emu_clock_promote(cluster, &released.clock, KNOWN_DONE, KNOWN_RELEASED);
    emu_gather_clock(cluster, &mbarrier->gathering, released.clock);
    emu_gathering_clear(cluster, &released);
    emu_mbarrier_update(thread, site, mbarrier, 1, 0);
}

void emu_send_cluster(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                      EmuValue *results) {
    (void)results;
    Mbarrier *mbarrier = begin_arrival(thread, site, (EmuValue[]){operands[0], operands[2]}, true);
    if (!mbarrier)
        return;
    Cta *owner = emu_visit(thread, site, operands[1].word);
    if (owner != mbarrier->cta)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site,
                 "sends to CTA %u, and has an mbarrier of CTA %u count the bytes",
                 owner->state.index, mbarrier->cta->state.index);
    uint8_t data[SHARED_LINE];
    emu_pack(site, operands + 3, data);
    emu_shared_write(thread, site, owner, operands[1].word, data, (uint32_t)site->immediate);
    emu_gather_stamp(owner->cluster, &mbarrier->gathering, KNOWN_ACQUIRED, thread->now);
    emu_gather_thread(&mbarrier->gathering, thread);
    emu_mbarrier_update(thread, site, mbarrier, 0, -site->immediate);
}

/* A thread that is woken looks again, so it waits on if a second phase has ended meanwhile. */
void emu_mbarrier_wait(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                       EmuValue *results) {
    (void)results;
    Cta *cta = thread->cta;
    Mbarrier *mbarrier = emu_mbarrier_at(thread, site, cta, operands[0].word);
    if (operands[1].word > 1)
        EMU_FAIL(thread, EMU_FAULT_BARRIER, site, "waits for parity %u, which is neither 0 nor 1",
                 operands[1].word);
    while (mbarrier->parity == operands[1].word) {
        thread->next_waiter = mbarrier->waiters;
        mbarrier->waiters = thread;
        emu_block(thread, WAIT_MBARRIER, site, operands);
    }
    if (!mbarrier->completed)
        return;
    if (mbarrier->learner != thread->known->serial) {
        mbarrier->learner = thread->known->serial;
        emu_clock_assign(cta->cluster, &mbarrier->learnt,
                         emu_clock_join(cta->cluster, thread->known, mbarrier->completed));
    }
    emu_clock_assign(cta->cluster, &thread->known, mbarrier->learnt);
}

void emu_mbarrier_acquire(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                          EmuValue *results) {
    emu_mbarrier_wait(thread, site, operands, results);
    emu_clock_promote(thread->cta->cluster, &thread->known, KNOWN_RELEASED, KNOWN_ACQUIRED);
}
