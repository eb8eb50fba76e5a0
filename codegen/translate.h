/* Translates thread IR to LLVM IR. Structure and arithmetic are the same for the GPU and the host;
 * a Backend supplies the parameters and the hardware operations. */
#ifndef DFC_CODEGEN_TRANSLATE_H
#define DFC_CODEGEN_TRANSLATE_H

#include "codegen/hardware.h"

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

typedef struct Translation Translation;

typedef struct {
    bool on_host;
    LLVMValueRef (*parameter)(Translation *translation, const Instruction *instruction);
    /* Sets the values of the instruction's results. */
    bool (*hardware)(Translation *translation, const HardwareOperation *operation,
                     const Instruction *instruction);
    /* Emits the branch from the end of a loop's body to its start. */
    void (*repeat)(Translation *translation, const Instruction *loop, LLVMBasicBlockRef start);
} Backend;

struct Translation {
    const Kernel *kernel;
    const Backend *backend;
    Arena *arena;
    Diagnostics *diagnostics;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function;
    LLVMValueRef *values; /* of each register; for a variable, its alloca */
    LLVMBasicBlockRef loop_exit;
    LLVMMetadataRef *scopes; /* of line information, by the kernel's source */
};

/* Makes an empty module in a context of its own, to which LLVM reports in place of exiting. */
void translation_open(Translation *translation, const Kernel *kernel, const Backend *backend,
                      Arena *arena, Diagnostics *diagnostics);
/* Frees the builder, the module and the context, but none that has been set to NULL. */
void translation_close(Translation *translation);

/* Adds the function, with an entry block for allocas, where the builder then stands. */
void translation_add_function(Translation *translation, const char *name, LLVMTypeRef *parameters,
                              size_t count);
/* Verifies the kernel, fills the function with its code, and verifies the module. */
bool translate_code(Translation *translation);

LLVMTypeRef translate_type(const Translation *translation, RegType type);
RegType register_type(const Translation *translation, Reg reg);
LLVMValueRef operand_value(const Translation *translation, const Instruction *instruction,
                           int operand);
/* LLVM's own form of a pure instruction, or NULL if it has none. */
LLVMValueRef translate_arithmetic(const Translation *translation, const Instruction *instruction);

/* Reports and consumes `error`; true if there is none. */
bool llvm_succeeded(LLVMErrorRef error, Diagnostics *diagnostics);
/* Reports and frees `message`, and returns false. */
bool llvm_failed(char *message, Diagnostics *diagnostics);

#endif
