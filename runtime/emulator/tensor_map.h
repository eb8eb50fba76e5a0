/* How TMA reads and writes a box of a tensor. */
#ifndef DFC_RUNTIME_EMULATOR_TENSOR_MAP_H
#define DFC_RUNTIME_EMULATOR_TENSOR_MAP_H

#include "runtime/emulator/emulator.h"

enum { TENSOR_ALIGN = 16 };

/* What a copy writes and counts, the zeros outside the tensor included. */
uint32_t emu_box_bytes(const EmuTensorMap *map);

typedef struct {
    const EmuTensorMap *map;
    int32_t corner[EMU_MAX_RANK];
    uint32_t shared_address; /* which the swizzle depends on */
} Box;

/* The box that a tensor copy or store names, whose coordinates start at operand `corner`. */
Box emu_box(const EmuThread *thread, const EmuSite *site, const EmuValue *operands, int corner);
void emu_copy_box(const EmuThread *thread, const EmuSite *site, const Box *box, uint8_t *shared);
void emu_store_box(const EmuThread *thread, const EmuSite *site, const Box *box,
                   const uint8_t *shared);

#endif
