#include "codegen/ptx.h"

#include "codegen/assembly.h"
#include "codegen/lines.h"
#include "codegen/ptxas.h"

#include <llvm-c/DebugInfo.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <string.h>

#define TRIPLE "nvptx64-nvidia-cuda"
/* The oldest version of PTX that has every target. */
#define FEATURES "+ptx87"
#define VERSION "8.7"
/* The thread IR is optimised already, and ptxas optimises again. */
#define PASSES "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)"
/* The last line of what all modules for one target begin with. */
#define SHARED_DECLARATION ".extern .shared .align 1024 .b8 " SHARED_SYMBOL "[];\n"

enum { TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGN = 64, BYTES_PER_LINE = 24 };

/* Of a parameter that the code takes by its address; 0 for any other. */
static int bytes_by_value(Parameter parameter) {
    return parameter.kind == PARAMETER_TENSOR_MAP ? TENSOR_MAP_BYTES
           : parameter.kind == PARAMETER_TABLE    ? parameter.ref
                                                  : 0;
}

static LLVMValueRef read_parameter(Translation *translation, const Instruction *instruction) {
    LLVMValueRef parameter = LLVMGetParam(translation->function, (unsigned)instruction->immediate);
    if (!bytes_by_value(translation->kernel->parameters.items[instruction->immediate]))
        return parameter;
    return LLVMBuildPtrToInt(translation->builder, parameter, translate_type(translation, REG_I64),
                             "");
}

static void repeat_without_unrolling(Translation *translation, const Instruction *instruction,
                                     LLVMBasicBlockRef start) {
    (void)instruction;
    static const char option[] = "llvm.loop.unroll.disable", kind[] = "llvm.loop";
    LLVMContextRef context = translation->context;
    LLVMMetadataRef name = LLVMMDStringInContext2(context, option, strlen(option));
    /* A loop's metadata begins with a reference to itself. */
    LLVMMetadataRef parts[] = {LLVMTemporaryMDNode(context, NULL, 0),
                               LLVMMDNodeInContext2(context, &name, 1)};
    LLVMMetadataRef loop = LLVMMDNodeInContext2(context, parts, COUNT_OF(parts));
    LLVMMetadataReplaceAllUsesWith(parts[0], loop);
    LLVMSetMetadata(LLVMBuildBr(translation->builder, start),
                    LLVMGetMDKindIDInContext(context, kind, strlen(kind)),
                    LLVMMetadataAsValue(context, loop));
}

static const Backend gpu = {false, read_parameter, assembly_emit, repeat_without_unrolling};

static LLVMTypeRef parameter_type(const Translation *translation, Parameter parameter) {
    if (bytes_by_value(parameter))
        return LLVMPointerTypeInContext(translation->context, 0);
    bool real = parameter.kind == PARAMETER_SYMBOL &&
                type_is_float(translation->kernel->program->symbols.items[parameter.ref].type);
    return translate_type(translation, real ? REG_F32 : REG_I64);
}

static void annotate(const Translation *translation, LLVMAttributeIndex index, const char *name,
                     const char *value) {
    LLVMAddAttributeAtIndex(translation->function, index,
                            LLVMCreateStringAttribute(translation->context, name,
                                                      (unsigned)strlen(name), value,
                                                      (unsigned)strlen(value)));
}

/* TMA reads a map where the launch put it: a copy in local memory would not do. */
static void pass_by_value(const Translation *translation, LLVMAttributeIndex index, int length) {
    LLVMContextRef context = translation->context;
    LLVMTypeRef bytes = LLVMArrayType2(LLVMInt8TypeInContext(context), (uint64_t)length);
    unsigned by_value = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
    LLVMAddAttributeAtIndex(translation->function, index,
                            LLVMCreateTypeAttribute(context, by_value, bytes));
    LLVMAddAttributeAtIndex(translation->function, index,
                            llvm_attribute(context, "align", TENSOR_MAP_ALIGN));
    annotate(translation, index, "nvvm.grid_constant", "");
}

static void add_entry(Translation *translation, const char *name) {
    const Kernel *kernel = translation->kernel;
    Arena *arena = translation->arena;
    size_t count = kernel->parameters.count;
    LLVMTypeRef *types = ARENA_ARRAY(arena, LLVMTypeRef, count);
    for (size_t i = 0; i < count; i++)
        types[i] = parameter_type(translation, kernel->parameters.items[i]);
    translation_add_function(translation, name, types, count);
    LLVMSetFunctionCallConv(translation->function, LLVMPTXKernelCallConv);
    for (size_t i = 0; i < count; i++)
        if (bytes_by_value(kernel->parameters.items[i]))
            pass_by_value(translation, (LLVMAttributeIndex)i + 1,
                          bytes_by_value(kernel->parameters.items[i]));

    LLVMAttributeIndex whole = (LLVMAttributeIndex)LLVMAttributeFunctionIndex;
    annotate(translation, whole, "nvvm.reqntid", arena_format(arena, "%d", kernel->threads));
    if (kernel->resident_ctas > 0)
        annotate(translation, whole, "nvvm.minctasm",
                 arena_format(arena, "%d", kernel->resident_ctas));
    if (kernel->cluster > 1)
        annotate(translation, whole, "nvvm.cluster_dim",
                 arena_format(arena, "%d,1,1", kernel->cluster));
    LLVMSetModuleInlineAsm2(translation->module, SHARED_DECLARATION, strlen(SHARED_DECLARATION));
}

/* Inside the entry, so that other cubins have no such variable. */
static void declare_lock(const Translation *translation) {
    static const char text[] = ".global .b32 " LOCK_SYMBOL ";";
    const Code *code = &translation->kernel->code;
    bool needed = false;
    for (size_t reg = 1; reg < code->registers.count; reg++)
        needed |= code->registers.items[reg].definition->opcode == T_SWAP_NARROW;
    if (!needed)
        return;
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(translation->context), NULL, 0, false);
    LLVMValueRef declaration = LLVMGetInlineAsm(type, text, strlen(text), "", 0, true, false,
                                                LLVMInlineAsmDialectATT, false);
    LLVMPositionBuilderAtEnd(translation->builder, LLVMGetEntryBasicBlock(translation->function));
    LLVMBuildCall2(translation->builder, type, declaration, NULL, 0, "");
}

static bool optimise(const Translation *translation, LLVMTargetMachineRef machine, Text *llvm) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(translation->module, PASSES, machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (llvm && !error) {
        char *text = LLVMPrintModuleToString(translation->module);
        text_append(llvm, text, strlen(text));
        LLVMDisposeMessage(text);
    }
    return llvm_succeeded(error, translation->diagnostics);
}

/* Leaves out the comments that LLVM puts round each piece of inline assembly. */
static void append_tidied(Text *ptx, const char *text, size_t length) {
    for (const char *end = text + length; text < end;) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        size_t line = (size_t)(newline ? newline + 1 - text : end - text);
        if (line < 3 || memcmp(text, "\t//", 3) != 0)
            text_append(ptx, text, line);
        text += line;
    }
}

static bool emit_ptx(const Translation *translation, LLVMTargetMachineRef machine, Text *ptx) {
    char *message;
    LLVMMemoryBufferRef buffer;
    size_t reported = translation->diagnostics->list.count;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, translation->module, LLVMAssemblyFile,
                                            &message, &buffer))
        return llvm_failed(message, translation->diagnostics);
    append_tidied(ptx, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return translation->diagnostics->list.count == reported;
}

static bool generate(Translation *translation, const char *name, Text *ptx, Text *llvm) {
    char *message;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(TRIPLE, &target, &message))
        return llvm_failed(message, translation->diagnostics);
    bool is_long = code_is_long(&translation->kernel->code);
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, TRIPLE, translation->kernel->target->name, FEATURES,
                                is_long ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault,
                                LLVMRelocDefault, LLVMCodeModelDefault);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(translation->module, TRIPLE);
    LLVMSetModuleDataLayout(translation->module, layout);
    LLVMDisposeTargetData(layout);

    add_entry(translation, name);
    declare_lock(translation);
    lines_begin(translation, name);
    bool generated = translate_code(translation) && optimise(translation, machine, llvm) &&
                     emit_ptx(translation, machine, ptx);
    LLVMDisposeTargetMachine(machine);
    if (is_long)
        text_format(ptx, PTX_LONG_MARK);
    return generated;
}

static bool is_entry_name(const char *name) {
    static const char digits[] = "0123456789";
    static const char word[] = "0123456789_$abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    static const char *const reserved[] = {
        "", "_", "A7", "WARP_SZ", "function_name", "inlined_at", SHARED_SYMBOL, LOCK_SYMBOL};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcmp(name, reserved[i]) == 0)
            return false;
    return !strspn(name, digits) && !name[strspn(name, word)];
}

bool ptx_generate(const Kernel *kernel, const char *name, Text *ptx, Text *llvm,
                  Diagnostics *diagnostics) {
    if (!is_entry_name(name))
        return diagnose(diagnostics, SEVERITY_ERROR, NOWHERE,
                        "PTX does not allow a kernel to be named `%s`", name);
    Translation translation;
    translation_open(&translation, kernel, &gpu, diagnostics->arena, diagnostics);
    bool generated = generate(&translation, name, ptx, llvm);
    translation_close(&translation);
    return generated;
}

void ptx_write_empty(Text *ptx, const Target *target) {
    text_format(ptx, ".version " VERSION "\n.target %s\n.address_size 64\n", target->name);
}

void ptx_embed(Text *ptx, const char *symbol, const void *bytes, size_t length) {
    const unsigned char *data = bytes;
    text_format(ptx, "\n.visible .global .align 16 .b8 %s[%zu] = {", symbol, length);
    for (size_t i = 0; i < length; i++)
        text_format(ptx, "%s%s%u", i ? "," : "", i % BYTES_PER_LINE ? " " : "\n\t", data[i]);
    text_format(ptx, "\n};\n");
}

void ptx_join(Text *unit, const char *module) {
    const char *declaration = strstr(module, SHARED_DECLARATION);
    if (unit->length && declaration)
        module = declaration + strlen(SHARED_DECLARATION);
    lines_append_module(unit, module);
}

const char *ptx_llvm_version(Arena *arena) {
    unsigned major, minor, patch;
    LLVMGetVersion(&major, &minor, &patch);
    return arena_format(arena, "%u.%u.%u", major, minor, patch);
}
