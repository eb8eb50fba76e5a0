/* Instructions that touch nothing but one thread's registers. */
#include "runtime/emulator/machine.h"
#include "runtime/emulator/words.h"

#include <math.h>

/* Defines an operation whose one result is an expression of its arguments. */
#define OPERATION(name, member, expression)                                                        \
    void name(EmuThread *thread, const EmuSite *site, const EmuValue *operands,                    \
              EmuValue *results) {                                                                 \
        (void)thread, (void)site, (void)operands;                                                  \
        results[0].member = (expression);                                                          \
    }

static uint64_t divisor(const EmuThread *thread, const EmuSite *site, uint64_t value) {
    if (!value)
        EMU_FAIL(thread, EMU_FAULT_DIVISION, site, "divides by 0");
    return value;
}

static uint64_t tick(Machine *machine) {
    machine->progress++;
    return ++machine->time;
}

/* A number comes before NaN, and -0 before 0. */
static float least(float left, float right) {
    return isnan(right) || left < right || (left == right && signbit(left)) ? left : right;
}

/* Each four bits of `selector` pick a byte; the highest of them asks for its sign in all bits. */
static uint32_t permute(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t word = 0;
    for (int place = 0; place < 32; place += 8, selector >>= 4) {
        uint32_t byte = (uint8_t)(bytes >> 8 * (selector & 7));
        word |= (selector & 8 ? (byte >> 7) * 0xff : byte) << place;
    }
    return word;
}

OPERATION(emu_thread, word, thread->index)
OPERATION(emu_cta, word, thread->cta->state.index)
OPERATION(emu_cta_count, word, thread->cta->machine->launch->ctas)
OPERATION(emu_shared_base, word, thread->cta->shared_base)
OPERATION(emu_nothing, word, 0)
OPERATION(emu_time, wide, tick(thread->cta->machine))
OPERATION(emu_sm, word, thread->cta->sm)

OPERATION(emu_select, word, operands[operands[0].word ? 1 : 2].word)
OPERATION(emu_min, real, least(operands[0].real, operands[1].real))
OPERATION(emu_max, real, -least(-operands[0].real, -operands[1].real))
OPERATION(emu_fma_saturated, real,
          fminf(fmaxf(fmaf(operands[0].real, operands[1].real, operands[2].real), 0), 1))

OPERATION(emu_divide_32, word, operands[0].word / (uint32_t)divisor(thread, site, operands[1].word))
OPERATION(emu_divide_64, wide, operands[0].wide / divisor(thread, site, operands[1].wide))
OPERATION(emu_remainder_32, word,
          operands[0].word % (uint32_t)divisor(thread, site, operands[1].word))
OPERATION(emu_remainder_64, wide, operands[0].wide % divisor(thread, site, operands[1].wide))

OPERATION(emu_permute, word, permute(operands[0].word, operands[1].word, (uint32_t)site->immediate))
OPERATION(emu_look_up_bytes, word, permute(operands[0].word, operands[1].word, operands[2].word))
OPERATION(emu_mask_xor, word, (operands[0].word & (uint32_t)site->immediate) ^ operands[1].word)
OPERATION(emu_narrow_pair, word,
          emu_narrow(site->element, operands[0].real) | emu_narrow(site->element, operands[1].real)
                                                            << 8 * site->element->bytes)

void emu_widen_pair(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                    EmuValue *results) {
    (void)thread;
    int bits = 8 * site->element->bytes;
    for (int i = 0; i < 2; i++)
        results[i].real = site->element->values[operands[0].word >> i * bits & ((1U << bits) - 1)];
}

static uint32_t fma_half(const EmuSite *site, const EmuValue *operands, int shift) {
    float reals[3];
    for (int k = 0; k < 3; k++)
        reals[k] = site->element->values[operands[k].word >> shift & 0xffff];
    return emu_narrow(site->element, fmaf(reals[0], reals[1], reals[2])) << shift;
}

OPERATION(emu_fma_pair, word, fma_half(site, operands, 0) | fma_half(site, operands, 16))

void emu_load_table_32(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                       EmuValue *results) {
    memcpy(results, emu_global_source(thread, site, operands->wide, 4, 4), 4);
}

void emu_load_table_64(EmuThread *thread, const EmuSite *site, const EmuValue *operands,
                       EmuValue *results) {
    memcpy(results, emu_global_source(thread, site, operands->wide, 8, 8), 8);
}
