#include "codegen/jit.h"

#include "codegen/translate.h"
#include "ir/thread/opcode.h"
#include "runtime/emulator/operations.h"

#include <llvm-c/LLJIT.h>

#define ENTRY_NAME "kernel"

/* Unoptimised code gives a value at most one stack slot of each of two sizes. */
enum { FRAME_BYTES_PER_INSTRUCTION = 16, NARROW_BYTES = 2 };
/* A loop that writes more variables than this is taken to be no spin. */
enum { SPIN_VARIABLES = 8 };

typedef struct {
    Translation translation; /* first, so that the backend's functions can find the rest */
    EmuKernel *kernel;
    /* Arrays of EmuValue in the frame, through which every hardware operation is called. */
    LLVMValueRef operands, results;
    /* A third, where a warpgroup product works in place, and what the latest left there. */
    LLVMValueRef accumulators;
    const Instruction *product;
    LLVMBasicBlockRef product_block;
    const EmuElement *elements[TYPE_COUNT];
} HostTranslation;

/* As a cast, since `satfinite` makes even an infinity the largest 8-bit float. */
static uint32_t encode(const EmuElement *element, float real) {
    Type type = (Type)element->type;
    return (uint32_t)type_encode(type, type_cast(type, TYPE_F32, (Number){.real = real}));
}

/* The commonest case, done directly: the upper half, rounded to even. */
static uint32_t encode_bf16(const EmuElement *element, float real) {
    (void)element;
    uint32_t bits = (EmuValue){.real = real}.word;
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static const EmuElement *describe_element(Arena *arena, Type type) {
    EmuElement *element = ARENA_NEW(arena, EmuElement);
    *element = (EmuElement){type_bytes(type), type_is_float(type), NULL,
                            type == TYPE_BF16 ? encode_bf16 : encode, (int)type};
    if (element->bytes > NARROW_BYTES)
        return element;
    size_t count = (size_t)1 << 8 * element->bytes;
    float *values = ARENA_ARRAY(arena, float, count);
    for (size_t bits = 0; bits < count; bits++) {
        Number number = type_decode(type, bits);
        values[bits] = element->is_float ? number.real : (float)number.integer;
    }
    element->values = values;
    return element;
}

static const EmuSite *describe_site(HostTranslation *host, const Instruction *instruction,
                                    int operand_count) {
    Arena *arena = host->translation.arena;
    const EmuElement **element = &host->elements[instruction->element];
    if (!*element)
        *element = describe_element(arena, instruction->element);
    EmuSite *site = ARENA_NEW(arena, EmuSite);
    *site = (EmuSite){*element,      instruction->immediate,    instruction->mode,
                      operand_count, instruction->result_count, instruction};
    return site;
}

static LLVMTypeRef pointer_type(const Translation *translation) {
    return LLVMPointerTypeInContext(translation->context, 0);
}

/* The code lives only in this process, so it may hold the addresses of what it uses. */
static LLVMValueRef host_pointer(const Translation *translation, uintptr_t address) {
    return LLVMConstIntToPtr(LLVMConstInt(translate_type(translation, REG_I64), address, false),
                             pointer_type(translation));
}

static void call_host(HostTranslation *host, EmuOperation *function, const Instruction *instruction,
                      int operand_count, LLVMValueRef results) {
    const Translation *translation = &host->translation;
    const EmuSite *site = describe_site(host, instruction, operand_count);
    LLVMTypeRef pointer = pointer_type(translation), types[] = {pointer, pointer, pointer, pointer};
    LLVMValueRef arguments[] = {LLVMGetParam(translation->function, 0),
                                host_pointer(translation, (uintptr_t)site), host->operands,
                                results};
    LLVMBuildCall2(translation->builder,
                   LLVMFunctionType(LLVMVoidTypeInContext(translation->context), types,
                                    COUNT_OF(types), false),
                   host_pointer(translation, (uintptr_t)function), arguments, COUNT_OF(arguments),
                   "");
}

static LLVMValueRef slot(const Translation *translation, LLVMValueRef array, int64_t index) {
    LLVMTypeRef wide = translate_type(translation, REG_I64);
    LLVMValueRef place = LLVMConstInt(wide, (uint64_t)index, false);
    return index ? LLVMBuildGEP2(translation->builder, wide, array, &place, 1, "") : array;
}

static LLVMValueRef load_slot(const Translation *translation, LLVMValueRef array, int64_t index,
                              Reg reg) {
    return LLVMBuildLoad2(translation->builder,
                          translate_type(translation, register_type(translation, reg)),
                          slot(translation, array, index), "");
}

static LLVMValueRef read_parameter(Translation *translation, const Instruction *instruction) {
    return load_slot(translation, LLVMGetParam(translation->function, 1), instruction->immediate,
                     instruction->result);
}

static void store_slots(const Translation *translation, LLVMValueRef array, const Reg *regs,
                        int count) {
    for (int i = 0; i < count; i++) {
        LLVMValueRef value = translation->values[regs[i]];
        if (register_type(translation, regs[i]) == REG_BOOL)
            value = LLVMBuildZExt(translation->builder, value, translate_type(translation, REG_I32),
                                  "");
        LLVMBuildStore(translation->builder, value, slot(translation, array, i));
    }
}

/* In a chain of products the accumulators stay where they are, and unused loads of them vanish. */
static void place_accumulators(HostTranslation *host, const Instruction *product) {
    LLVMBasicBlockRef block = LLVMGetInsertBlock(host->translation.builder);
    const Instruction *last = block == host->product_block ? host->product : NULL;
    bool chained = last && last->result_count == product->result_count;
    for (int i = 0; chained && i < product->result_count; i++)
        chained = product->operands[i] == last->result + (Reg)i;
    if (!chained)
        store_slots(&host->translation, host->accumulators, product->operands,
                    product->result_count);
    host->product = product;
    host->product_block = block;
}

static bool call_emulator(Translation *translation, const HardwareOperation *operation,
                          const Instruction *instruction) {
    HostTranslation *host = (HostTranslation *)translation;
    bool in_place = instruction->opcode == T_GROUP_MMA,
         unchanged = opcode_info(instruction->opcode)->tied;
    LLVMValueRef results = in_place ? host->accumulators : host->results;
    int tied = hardware_tied(operation, instruction), passed = instruction->operand_count - tied;
    if (in_place)
        place_accumulators(host, instruction);
    if (passed)
        store_slots(translation, host->operands, instruction->operands + tied, passed);
    call_host(host, operation->emulate, instruction, passed, results);
    for (int i = 0; i < instruction->result_count; i++) {
        Reg result = instruction->result + (Reg)i;
        translation->values[result] = unchanged ? operand_value(translation, instruction, i)
                                                : load_slot(translation, results, i, result);
    }
    if (instruction->opcode == T_ATOMIC || instruction->opcode == T_WAIT_GLOBAL)
        host->kernel->cooperative = true;
    if (instruction->opcode == T_SET_REGISTERS &&
        instruction->immediate > host->kernel->most_registers)
        host->kernel->most_registers = (int)instruction->immediate;
    return true;
}

/* Adds the variables that `block` writes to the first `count`, unless they become too many. */
static int list_written(const Block *block, Reg *variables, int count) {
    for (size_t i = 0; block && i < block->instructions.count && count <= SPIN_VARIABLES; i++) {
        const Instruction *instruction = block->instructions.items[i];
        if (instruction->opcode == T_WRITE)
            variables[count++] = instruction->operands[0];
        count = list_written(instruction->body, variables, count);
        count = list_written(instruction->otherwise, variables, count);
    }
    return count;
}

static void repeat_fairly(Translation *translation, const Instruction *loop,
                          LLVMBasicBlockRef start) {
    HostTranslation *host = (HostTranslation *)translation;
    LLVMBuilderRef builder = translation->builder;
    Reg variables[SPIN_VARIABLES + 1];
    int count = list_written(loop->body, variables, 0);
    bool busy = count > SPIN_VARIABLES;
    for (int i = 0; !busy && i < count; i++) {
        LLVMValueRef place = slot(translation, host->operands, i);
        LLVMBuildStore(builder, LLVMConstNull(translate_type(translation, REG_I64)), place);
        LLVMBuildStore(builder,
                       load_slot(translation, translation->values[variables[i]], 0, variables[i]),
                       place);
    }
    call_host(host, busy ? emu_busy_loop : emu_loop, loop, count, host->results);
    LLVMBuildBr(builder, start);
}

static const Backend emulator = {true, read_parameter, call_emulator, repeat_fairly};

/* The most operands or results that any call of the emulator has. */
static int widest(const Block *block) {
    int most = SPIN_VARIABLES;
    for (size_t i = 0; block && i < block->instructions.count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        int counts[] = {instruction->operand_count, instruction->result_count,
                        widest(instruction->body), widest(instruction->otherwise)};
        for (size_t j = 0; j < COUNT_OF(counts); j++)
            most = counts[j] > most ? counts[j] : most;
    }
    return most;
}

static size_t count_instructions(LLVMValueRef function) {
    size_t count = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef at = LLVMGetFirstInstruction(block); at; at = LLVMGetNextInstruction(at))
            count++;
    return count;
}

static bool translate_for_host(HostTranslation *host) {
    Translation *translation = &host->translation;
    LLVMTypeRef parameters[] = {pointer_type(translation), pointer_type(translation)};
    translation_add_function(translation, ENTRY_NAME, parameters, COUNT_OF(parameters));
    LLVMTypeRef array = LLVMArrayType2(translate_type(translation, REG_I64),
                                       (uint64_t)widest(translation->kernel->code.entry));
    host->operands = LLVMBuildAlloca(translation->builder, array, "operands");
    host->results = LLVMBuildAlloca(translation->builder, array, "results");
    host->accumulators = LLVMBuildAlloca(translation->builder, array, "accumulators");
    if (!translate_code(translation))
        return false;
    host->kernel->frame_bytes =
        FRAME_BYTES_PER_INSTRUCTION * count_instructions(translation->function);
    return true;
}

/* Most launches are short, so the time to compile counts for more than the code's speed. */
static bool create_engine(HostKernel *host, Diagnostics *diagnostics) {
    char *triple = LLVMGetDefaultTargetTriple(), *message;
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(triple, &target, &message)) {
        LLVMDisposeMessage(triple);
        return llvm_failed(message, diagnostics);
    }
    char *features = LLVMGetHostCPUFeatures();
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, triple, "", features, LLVMCodeGenLevelNone,
                                LLVMRelocDefault, LLVMCodeModelJITDefault);
    LLVMDisposeMessage(features);
    LLVMDisposeMessage(triple);
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
        builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(machine));
    return llvm_succeeded(LLVMOrcCreateLLJIT(&host->engine, builder), diagnostics);
}

static bool load(Translation *translation, HostKernel *host) {
    LLVMOrcThreadSafeContextRef context =
        LLVMOrcCreateNewThreadSafeContextFromLLVMContext(translation->context);
    LLVMOrcThreadSafeModuleRef module =
        LLVMOrcCreateNewThreadSafeModule(translation->module, context);
    LLVMOrcDisposeThreadSafeContext(context);
    LLVMDisposeBuilder(translation->builder);
    *translation = (Translation){.diagnostics = translation->diagnostics};

    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(host->engine);
    LLVMOrcExecutorAddress address;
    if (!llvm_succeeded(LLVMOrcLLJITAddLLVMIRModule(host->engine, library, module),
                        translation->diagnostics) ||
        !llvm_succeeded(LLVMOrcLLJITLookup(host->engine, &address, ENTRY_NAME),
                        translation->diagnostics))
        return false;
    host->kernel.entry = (void (*)(EmuThread *, const EmuValue *))address; // NOLINT(*-int-to-ptr)
    return true;
}

bool jit_compile(const Kernel *kernel, HostKernel *host, Arena *arena, Diagnostics *diagnostics) {
    *host = (HostKernel){.kernel = {.threads = kernel->threads,
                                    .shared_bytes = kernel->shared_bytes,
                                    .resident_ctas = kernel->resident_ctas,
                                    .cluster = kernel->cluster}};
    HostTranslation translation = {.kernel = &host->kernel};
    translation_open(&translation.translation, kernel, &emulator, arena, diagnostics);
    bool compiled = translate_for_host(&translation) && create_engine(host, diagnostics) &&
                    load(&translation.translation, host);
    translation_close(&translation.translation);
    if (!compiled)
        jit_free(host);
    return compiled;
}

void jit_free(HostKernel *host) {
    LLVMErrorRef error = host->engine ? LLVMOrcDisposeLLJIT(host->engine) : NULL;
    if (error)
        LLVMConsumeError(error);
    *host = (HostKernel){0};
}

static Location site_location(const EmuSite *site) {
    return site ? ((const Instruction *)site->origin)->location : NOWHERE;
}

bool jit_report_fault(const EmuFault *fault, Diagnostics *diagnostics) {
    if (fault->kind == EMU_FAULT_TRAP && fault->site->mode == TRAP_DAMAGED_PLAN)
        return diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "the host plan is damaged");
    if (fault->kind == EMU_FAULT_TRAP)
        return diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "the call is past a limit: %s",
                        counted_limit((Counted)fault->site->mode));
    /* No program may make a kernel misbehave, so a fault is the compiler's. */
    diagnose(diagnostics, fault->kind == EMU_FAULT_HOST_MEMORY ? SEVERITY_ERROR : SEVERITY_INTERNAL,
             site_location(fault->site), "the emulator stopped: %s", fault->message);
    Location other = site_location(fault->other);
    if (other.file)
        diagnose_hint(diagnostics, "the other instruction comes from %s:%u:%u", other.file->path,
                      other.line, other.column);
    return false;
}
