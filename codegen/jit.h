/* Compiles a kernel's thread IR for the host, as code that the emulator runs. */
#ifndef DFC_CODEGEN_JIT_H
#define DFC_CODEGEN_JIT_H

#include "ir/thread/kernel.h"
#include "runtime/emulator/emulator.h"

typedef struct {
    EmuKernel kernel;
    struct LLVMOrcOpaqueLLJIT *engine;
} HostKernel;

/* `kernel` and `arena` must outlive `host`. */
bool jit_compile(const Kernel *kernel, HostKernel *host, Arena *arena, Diagnostics *diagnostics);
void jit_free(HostKernel *host);

/* Reports a fault at the source line of the instruction that made it. Returns false. */
bool jit_report_fault(const EmuFault *fault, Diagnostics *diagnostics);

#endif
