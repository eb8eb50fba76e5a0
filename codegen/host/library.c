/* From programs to a shared library: LLVM makes the object, and the system's linker wraps it. */
#include "codegen/host/host.h"
#include "codegen/host/writer.h"
#include "codegen/interrupt.h"
#include "codegen/process.h"
#include "runtime/graph/host.h"

#include <errno.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A task must see an inout as it was before the launch, though it may have stored to it since. */
Kernel host_interface(const Program *program, const Target *target) {
    Kernel kernel = {.program = program, .target = target};
    bool *copied = ARENA_ARRAY(program->arena, bool, program->tensors.count);
    for (size_t i = 0; i < program->values.count; i++) {
        const Value *value = program->values.items[i];
        if (value->op != OP_LOAD || program->tensors.items[value->ref].role != ROLE_INOUT ||
            copied[value->ref])
            continue;
        copied[value->ref] = true;
        LIST_PUSH(program->arena, kernel.regions, (Region){REGION_SNAPSHOT, .tensor = value->ref});
    }
    return kernel;
}

const char *host_file_save(const Text *contents, Diagnostics *diagnostics) {
    const char *folder = getenv("TMPDIR");
    char *path =
        arena_format(diagnostics->arena, "%s/dfc-XXXXXX", folder && *folder ? folder : "/tmp");
    interrupt_hold();
    int file = mkstemp(path);
    bool written = file >= 0 && write(file, text_string(contents), contents->length) ==
                                    (ssize_t)contents->length;
    if (file >= 0 && close(file) == 0 && written)
        return path;
    diagnose_error(diagnostics, NOWHERE, "TMPDIR names the folder for temporary files",
                   "cannot write '%s': %s", path, strerror(errno));
    if (file >= 0)
        unlink(path);
    interrupt_release();
    return NULL;
}

void host_file_remove(const char *path) {
    unlink(path);
    interrupt_release();
}

static bool run_linker(const char *input, const char *output, Text *library,
                       Diagnostics *diagnostics) {
    const char *const command[] = {"/usr/bin/env", "ld", "-shared", "-s",  "-z",
                                   "noexecstack",  "-o", output,    input, NULL};
    Text printed = {.arena = diagnostics->arena};
    const char *failure = process_run(command, &printed);
    if (failure) {
        diagnose(diagnostics, SEVERITY_MISSING, NOWHERE, "ld, which links a host library, %s: %.*s",
                 failure, (int)strcspn(text_string(&printed), "\n"), text_string(&printed));
        return diagnose_hint(diagnostics, "install binutils, or run the step on a GPU");
    }
    FILE *file = fopen(output, "rb");
    char block[4096];
    for (size_t count = sizeof block; file && count == sizeof block;) {
        count = fread(block, 1, sizeof block, file);
        text_append(library, block, count);
    }
    bool whole = file && !ferror(file);
    if (file)
        (void)fclose(file);
    return whole || diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot read '%s'", output);
}

static bool link_object(const Text *object, Text *library, Diagnostics *diagnostics) {
    const char *input = host_file_save(object, diagnostics);
    if (!input)
        return false;
    const char *output = host_file_save(&(Text){0}, diagnostics);
    bool linked = output && run_linker(input, output, library, diagnostics);
    host_file_remove(input);
    if (output)
        host_file_remove(output);
    return linked;
}

static bool emit_object(const Translation *translation, LLVMTargetMachineRef machine,
                        Text *object) {
    char *message = NULL;
    if (LLVMVerifyModule(translation->module, LLVMReturnStatusAction, &message))
        return llvm_failed(message, translation->diagnostics);
    LLVMDisposeMessage(message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(translation->module, "default<O2>", machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!llvm_succeeded(error, translation->diagnostics))
        return false;
    LLVMMemoryBufferRef buffer;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, translation->module, LLVMObjectFile, &message,
                                            &buffer))
        return llvm_failed(message, translation->diagnostics);
    text_append(object, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return true;
}

/* For any CPU of this machine's architecture. NULL after an error. */
static LLVMTargetMachineRef choose_machine(const Translation *translation) {
    char *triple = LLVMGetDefaultTargetTriple(), *message;
    LLVMTargetRef target;
    LLVMTargetMachineRef machine = NULL;
    if (LLVMGetTargetFromTriple(triple, &target, &message)) {
        llvm_failed(message, translation->diagnostics);
    } else {
        machine = LLVMCreateTargetMachine(target, triple, "", "", LLVMCodeGenLevelDefault,
                                          LLVMRelocPIC, LLVMCodeModelDefault);
        LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
        LLVMSetTarget(translation->module, triple);
        LLVMSetModuleDataLayout(translation->module, layout);
        LLVMDisposeTargetData(layout);
    }
    LLVMDisposeMessage(triple);
    return machine;
}

static void add_fingerprint(const Translation *translation, const char *fingerprint) {
    LLVMValueRef text =
        LLVMConstStringInContext2(translation->context, fingerprint, strlen(fingerprint), false);
    LLVMValueRef global =
        LLVMAddGlobal(translation->module, LLVMTypeOf(text), HOST_FINGERPRINT_SYMBOL);
    LLVMSetInitializer(global, text);
    LLVMSetGlobalConstant(global, true);
}

bool host_library_write(const Program *const *programs, size_t count, const char *fingerprint,
                        Text *library, Diagnostics *diagnostics) {
    static const Kernel no_kernel;
    Translation translation;
    Text object = {.arena = diagnostics->arena};
    translation_open(&translation, &no_kernel, NULL, diagnostics->arena, diagnostics);
    LLVMTargetMachineRef machine = choose_machine(&translation);
    add_fingerprint(&translation, fingerprint);
    for (size_t i = 0; i < count; i++)
        host_write_program(&translation, programs[i]);
    bool emitted = machine && emit_object(&translation, machine, &object);
    if (machine)
        LLVMDisposeTargetMachine(machine);
    translation_close(&translation);
    return emitted && link_object(&object, library, diagnostics);
}
