#include "codegen/translate.h"

#include "codegen/lines.h"
#include "ir/thread/opcode.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <pthread.h>

static bool report(const char *message, Diagnostics *diagnostics) {
    return diagnose(diagnostics, SEVERITY_INTERNAL, NOWHERE, "LLVM failed: %s", message);
}

bool llvm_failed(char *message, Diagnostics *diagnostics) {
    report(message, diagnostics);
    LLVMDisposeMessage(message);
    return false;
}

bool llvm_succeeded(LLVMErrorRef error, Diagnostics *diagnostics) {
    if (!error)
        return true;
    char *message = LLVMGetErrorMessage(error);
    report(message, diagnostics);
    LLVMDisposeErrorMessage(message);
    return false;
}

static void on_diagnostic(LLVMDiagnosticInfoRef info, void *diagnostics) {
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        llvm_failed(LLVMGetDiagInfoDescription(info), diagnostics);
}

/* Both at once, since registering a target is not safe while another thread compiles. */
static void register_targets(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

void translation_open(Translation *translation, const Kernel *kernel, const Backend *backend,
                      Arena *arena, Diagnostics *diagnostics) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_targets);

    LLVMValueRef *values = ARENA_ARRAY(arena, LLVMValueRef, kernel->code.registers.count);
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, on_diagnostic, diagnostics);
    *translation = (Translation){
        .kernel = kernel,
        .backend = backend,
        .arena = arena,
        .diagnostics = diagnostics,
        .context = context,
        .module = LLVMModuleCreateWithNameInContext("dfc", context),
        .builder = LLVMCreateBuilderInContext(context),
        .values = values,
    };
}

void translation_close(Translation *translation) {
    if (translation->builder)
        LLVMDisposeBuilder(translation->builder);
    if (translation->module)
        LLVMDisposeModule(translation->module);
    if (translation->context)
        LLVMContextDispose(translation->context);
}

LLVMTypeRef translate_type(const Translation *translation, RegType type) {
    static const unsigned widths[] = {[REG_BOOL] = 1, [REG_I32] = 32, [REG_I64] = 64};
    return type == REG_F32 ? LLVMFloatTypeInContext(translation->context)
                           : LLVMIntTypeInContext(translation->context, widths[type]);
}

RegType register_type(const Translation *translation, Reg reg) {
    return translation->kernel->code.registers.items[reg].type;
}

LLVMValueRef operand_value(const Translation *translation, const Instruction *instruction,
                           int operand) {
    return translation->values[instruction->operands[operand]];
}

static LLVMBasicBlockRef new_block(const Translation *translation, const char *name) {
    return LLVMAppendBasicBlockInContext(translation->context, translation->function, name);
}

/* Goes on in `block`, which moves to the end so that blocks stay in the order of the source. */
static void enter(const Translation *translation, LLVMBasicBlockRef block) {
    LLVMBasicBlockRef last = LLVMGetLastBasicBlock(translation->function);
    if (block != last)
        LLVMMoveBasicBlockAfter(block, last);
    LLVMPositionBuilderAtEnd(translation->builder, block);
}

static bool translate_block(Translation *translation, const Block *block);

static bool translate_arm(Translation *translation, const Block *arm, LLVMBasicBlockRef start,
                          LLVMBasicBlockRef join) {
    enter(translation, start);
    bool translated = translate_block(translation, arm);
    LLVMBuildBr(translation->builder, join);
    return translated;
}

static bool translate_if(Translation *translation, const Instruction *instruction) {
    LLVMBasicBlockRef then = new_block(translation, "then");
    LLVMBasicBlockRef join = new_block(translation, "join");
    LLVMBasicBlockRef otherwise = instruction->otherwise ? new_block(translation, "else") : join;
    LLVMBuildCondBr(translation->builder, operand_value(translation, instruction, 0), then,
                    otherwise);
    if (!translate_arm(translation, instruction->body, then, join) ||
        (instruction->otherwise &&
         !translate_arm(translation, instruction->otherwise, otherwise, join)))
        return false;
    enter(translation, join);
    return true;
}

static bool translate_loop(Translation *translation, const Instruction *instruction) {
    LLVMBasicBlockRef outer_exit = translation->loop_exit;
    LLVMBasicBlockRef start = new_block(translation, "loop");
    translation->loop_exit = new_block(translation, "exit");
    LLVMBuildBr(translation->builder, start);
    enter(translation, start);
    if (!translate_block(translation, instruction->body))
        return false;
    translation->backend->repeat(translation, instruction, start);
    enter(translation, translation->loop_exit);
    translation->loop_exit = outer_exit;
    return true;
}

static void translate_break(const Translation *translation, const Instruction *instruction) {
    LLVMBasicBlockRef stay = new_block(translation, "stay");
    LLVMBuildCondBr(translation->builder, operand_value(translation, instruction, 0),
                    translation->loop_exit, stay);
    enter(translation, stay);
}

static LLVMValueRef translate_variable(const Translation *translation, LLVMValueRef initial) {
    LLVMBuilderRef builder = translation->builder;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
    LLVMPositionBuilderAtEnd(builder, LLVMGetEntryBasicBlock(translation->function));
    LLVMValueRef variable = LLVMBuildAlloca(builder, LLVMTypeOf(initial), "");
    LLVMPositionBuilderAtEnd(builder, here);
    LLVMBuildStore(builder, initial, variable);
    return variable;
}

static bool translate_operation(Translation *translation, const Instruction *instruction) {
    const Backend *backend = translation->backend;
    const HardwareOperation *row = hardware_find(translation->kernel, instruction);
    if (row && (backend->on_host ? row->emulate != NULL : row->ptx != NULL))
        return backend->hardware(translation, row, instruction);
    LLVMValueRef value = translate_arithmetic(translation, instruction);
    translation->values[instruction->result] = value;
    return value ||
           diagnose(translation->diagnostics, SEVERITY_INTERNAL, instruction->location,
                    "%s has no instruction for `%s` of %s in mode %d",
                    translation->kernel->target->name, opcode_info(instruction->opcode)->name,
                    type_name(instruction->element), instruction->mode);
}

static bool translate_instruction(Translation *translation, const Instruction *instruction) {
    LLVMValueRef *result = &translation->values[instruction->result];
    lines_move_to(translation, instruction->location);
    switch (instruction->opcode) {
    case T_IF:
        return translate_if(translation, instruction);
    case T_LOOP:
        return translate_loop(translation, instruction);
    case T_BREAK_IF:
        translate_break(translation, instruction);
        return true;
    case T_VARIABLE:
        *result = translate_variable(translation, operand_value(translation, instruction, 0));
        return true;
    case T_READ: {
        LLVMValueRef variable = operand_value(translation, instruction, 0);
        *result =
            LLVMBuildLoad2(translation->builder, LLVMGetAllocatedType(variable), variable, "");
        return true;
    }
    case T_WRITE:
        LLVMBuildStore(translation->builder, operand_value(translation, instruction, 1),
                       operand_value(translation, instruction, 0));
        return true;
    case T_PARAMETER:
        *result = translation->backend->parameter(translation, instruction);
        return true;
    default:
        return translate_operation(translation, instruction);
    }
}

static bool translate_block(Translation *translation, const Block *block) {
    for (size_t i = 0; i < block->instructions.count; i++)
        if (!translate_instruction(translation, block->instructions.items[i]))
            return false;
    return true;
}

void translation_add_function(Translation *translation, const char *name, LLVMTypeRef *parameters,
                              size_t count) {
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(translation->context), parameters,
                                        (unsigned)count, false);
    translation->function = LLVMAddFunction(translation->module, name, type);
    enter(translation, new_block(translation, "entry"));
}

bool translate_code(Translation *translation) {
    /* LLVM takes its input on trust. */
    if (!kernel_verify(translation->kernel, translation->diagnostics))
        return false;
    LLVMBasicBlockRef start = new_block(translation, "start");
    enter(translation, start);
    if (!translate_block(translation, translation->kernel->code.entry))
        return false;
    LLVMBuildRetVoid(translation->builder);
    LLVMPositionBuilderAtEnd(translation->builder, LLVMGetEntryBasicBlock(translation->function));
    LLVMBuildBr(translation->builder, start);

    char *message = NULL;
    if (LLVMVerifyModule(translation->module, LLVMReturnStatusAction, &message))
        return llvm_failed(message, translation->diagnostics);
    LLVMDisposeMessage(message);
    return true;
}
