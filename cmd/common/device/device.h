/* Compiles a parsed program for a device, and runs it there on arguments in host memory. */
#ifndef DFC_CMD_COMMON_DEVICE_DEVICE_H
#define DFC_CMD_COMMON_DEVICE_DEVICE_H

#include "compiler/driver/driver.h"
#include "ir/eval/arguments.h"
#include "runtime/dfcrt.h"

typedef struct {
    int sms;       /* the emulator's; 0 for its default */
    uint64_t seed; /* of the emulator's adversary */
    /* For a traced kernel: how many slices a role may keep, or 0 for plenty; and unless NULL, where
     * the trace goes, for the caller to free. */
    size_t trace_slices;
    DfcTrace **trace;
    /* Unless NULL, it may change a host plan before the emulator runs it. */
    void (*alter_plan)(void *plan, size_t bytes);
} DeviceOptions;

enum { EMULATED_SMS = 8 };

static inline int emulated_sms(const DeviceOptions *options) {
    return options->sms ? options->sms : EMULATED_SMS;
}

/* `compilation` has been through driver_parse; each function takes it as far as its device needs,
 * and reports to its diagnostics. The tensors' `data` are host addresses, aligned as the program
 * declares. Outputs and inouts are changed in place. */
typedef bool DeviceRun(Compilation *compilation, const DfcArguments *arguments,
                       const DeviceOptions *options);

DeviceRun device_run_emu;
/* The same for a compilation that has been through driver_lower. */
DeviceRun device_emulate;
/* With no target in the options, it compiles for the GPU that it finds. */
DeviceRun device_run_cuda;
DeviceRun device_run_host;

struct Bundle;

typedef struct {
    const Compilation *compilation; /* lowered */
    const DfcArguments *arguments;
} EmuStep;

/* Emulates the steps of a bundle in its one launch; `trace` is then an array, by step. With no
 * bundle, it emulates one step. */
bool device_emulate_steps(const struct Bundle *bundle, const EmuStep *steps,
                          const DeviceOptions *options);

/* Zeroed, and aligned as a workspace must be. */
void *device_allocate_aligned(Arena *arena, size_t bytes);

/* The same arguments as libdfcrt takes them. They share the tensors' data and strides. */
const DfcArguments *device_arguments(const Arguments *arguments, Arena *arena);

/* The best target for the first GPU. NULL after an error. */
const Target *device_native_target(Diagnostics *diagnostics);

/* The same, asked by a child process, since CUDA does not work in a fork of one that started it. */
const Target *device_native_target_apart(Diagnostics *diagnostics);

/* Reports a failure of libdfcrt with the severity that fits it. Returns false. */
bool device_report(Diagnostics *diagnostics, const DfcError *error);

#endif
