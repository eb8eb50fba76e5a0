/* Instructions of a whole warp. The last lane to come does the work of all. */
#include "runtime/emulator/machine.h"

bool emu_gather_warp(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                     EmuValue *results) {
    Warp *warp = thread->warp;
    if (warp->exited)
        EMU_FAIL(thread, EMU_FAULT_DIVERGENCE, site,
                 "is in an instruction of the whole warp, but lane %d has ended",
                 __builtin_ctz(warp->exited));
    if (warp->gathered && warp->collective != site)
        EMU_CLASH(thread, EMU_FAULT_DIVERGENCE, site, warp->collective,
                  "is in an instruction of the whole warp, but lane %d is in another",
                  __builtin_ctz(warp->gathered));
    warp->collective = site;
    warp->gathered |= thread->lane_bit;
    thread->operands = operands;
    thread->results = results;
    if (warp->gathered != ALL_LANES) {
        emu_block(thread, WAIT_WARP, site, operands);
        return false;
    }
    warp->gathered = 0;
    return true;
}

void emu_resume_warp(const EmuThread *thread) {
    emu_wake(thread->warp, ~thread->lane_bit);
}

void emu_tell_warp(Warp *warp, const Gathering *gathering) {
    for (int lane = 0; lane < LANES; lane++)
        emu_clock_assign(warp->cta->cluster, &warp->lanes[lane].known, gathering->clock);
}

void emu_block_warp(EmuThread *thread, Wait wait) {
    for (int lane = 0; lane < LANES; lane++)
        thread->warp->lanes[lane].wait = wait;
    emu_block(thread, wait, thread->warp->collective, thread->operands);
}

static inline void shuffle(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                           EmuValue *results, uint32_t (*source)(uint32_t lane, uint32_t operand)) {
    if (!emu_gather_warp(thread, site, operands, results))
        return;
    EmuThread *lanes = thread->warp->lanes;
    for (uint32_t lane = 0; lane < LANES; lane++)
        lanes[lane].results[0].word =
            lanes[source(lane, lanes[lane].operands[1].word % LANES)].operands[0].word;
    emu_resume_warp(thread);
}

static uint32_t named_lane(uint32_t lane, uint32_t operand) {
    (void)lane;
    return operand;
}

static uint32_t flipped_lane(uint32_t lane, uint32_t operand) {
    return lane ^ operand;
}

static uint32_t lower_lane(uint32_t lane, uint32_t operand) {
    return lane >= operand ? lane - operand : lane;
}

void emu_shuffle_index(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                       EmuValue *results) {
    shuffle(thread, site, operands, results, named_lane);
}

void emu_shuffle_xor(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                     EmuValue *results) {
    shuffle(thread, site, operands, results, flipped_lane);
}

void emu_shuffle_up(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                    EmuValue *results) {
    shuffle(thread, site, operands, results, lower_lane);
}

void emu_ballot(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                EmuValue *results) {
    if (!emu_gather_warp(thread, site, operands, results))
        return;
    EmuThread *lanes = thread->warp->lanes;
    uint32_t votes = 0;
    for (int lane = 0; lane < LANES; lane++)
        votes |= lanes[lane].operands[0].word << lane;
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane].results[0].word = votes;
    emu_resume_warp(thread);
}

/* Of the instructions here, only this one orders memory. */
void emu_sync_warp(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                   EmuValue *results) {
    if (!emu_gather_warp(thread, site, operands, results))
        return;
    Gathering gathering = {0};
    for (int lane = 0; lane < LANES; lane++)
        emu_gather_thread(&gathering, &thread->warp->lanes[lane]);
    emu_tell_warp(thread->warp, &gathering);
    emu_gathering_clear(thread->cta->cluster, &gathering);
    emu_resume_warp(thread);
}
