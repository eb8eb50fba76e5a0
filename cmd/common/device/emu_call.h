/* A call that is ready for the emulator: checked and laid out by libdfcrt, as for a GPU. */
#ifndef DFC_CMD_COMMON_DEVICE_EMU_CALL_H
#define DFC_CMD_COMMON_DEVICE_EMU_CALL_H

#include "cmd/common/device/device.h"
#include "codegen/jit.h"
#include "compiler/driver/nests.h"
#include "runtime/prepare.h"

/* One kernel's part of a call. */
typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    const Kernel *kernel;
    const Split *split;
    uint32_t nest;
    Metadata metadata;
    Launch *launch;
    LIST(EmuBuffer) buffers;
} EmuCall;

typedef struct {
    EmuCall *items; /* by nest */
    size_t count;
    const EmuCall *lead;
} EmuCalls;

/* Gives the call a workspace, a trace buffer and a plan of its own. */
bool emu_calls_prepare(EmuCalls *prepared, const Compilation *compilation,
                       const DfcArguments *arguments, const DeviceOptions *options, Arena *arena);

/* Makes the temporaries that this nest is the first to use read as NaN, or as -1. */
void emu_call_poison(const EmuCall *call);

/* Fills in the grid, the parameters, the maps and the buffers. */
bool emu_call_describe(EmuCall *call, EmuLaunch *launch);

/* Does nothing if `trace` is NULL. */
bool emu_call_decode_trace(const EmuCall *call, DfcTrace **trace);

#endif
