#include "codegen/assembly.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The offsets that fit in a memory instruction. */
enum { OFFSET_LIMIT = 1 << 23 };

static const char constraint_letters[] = {
    [REG_BOOL] = 'b', [REG_I32] = 'r', [REG_I64] = 'l', [REG_F32] = 'f'};

static const char *const element_names[TYPE_COUNT] = {
    [TYPE_BOOL] = "pred",   [TYPE_I8] = "s8",   [TYPE_U8] = "u8",       [TYPE_I32] = "s32",
    [TYPE_I64] = "s64",     [TYPE_F16] = "f16", [TYPE_F8E4M3] = "e4m3", [TYPE_BF16] = "bf16",
    [TYPE_F8E5M2] = "e5m2", [TYPE_F32] = "f32", [TYPE_U32] = "u32",     [TYPE_TF32] = "tf32"};

/* The results are $0 and up; each use of an operand then takes the next number. */
typedef struct {
    const Translation *translation;
    const Instruction *instruction;
    const Reg *operands; /* those that are not tied */
    int operand_count;
    Text text, constraints;
    LIST(LLVMValueRef) arguments;
    bool guarded;
} Assembly;

LLVMAttributeRef llvm_attribute(LLVMContextRef context, const char *name, uint64_t value) {
    return LLVMCreateEnumAttribute(context, LLVMGetEnumAttributeKindForName(name, strlen(name)),
                                   value);
}

static void write_register(Assembly *assembly, Reg reg) {
    text_format(&assembly->text, "$%zu",
                (size_t)assembly->instruction->result_count + assembly->arguments.count);
    text_format(&assembly->constraints, ",%c",
                constraint_letters[register_type(assembly->translation, reg)]);
    LIST_PUSH(assembly->text.arena, assembly->arguments, assembly->translation->values[reg]);
}

static bool is_constant(const Translation *translation, Reg reg, int64_t *integer) {
    if (!LLVMIsAConstantInt(translation->values[reg]))
        return false;
    *integer = LLVMConstIntGetSExtValue(translation->values[reg]);
    return true;
}

static bool fits_offset(int64_t offset) {
    return offset > -OFFSET_LIMIT && offset < OFFSET_LIMIT;
}

/* Moves a constant term of `address` into `offset`. Left to LLVM, the sum may become an `or`, which
 * ptxas cannot fold. */
static bool peel_offset(const Translation *translation, Reg *address, int64_t *offset) {
    const Instruction *sum = translation->kernel->code.registers.items[*address].definition;
    for (int side = 0; sum->opcode == T_ADD && side < 2; side++) {
        int64_t term;
        if (is_constant(translation, sum->operands[side], &term) && fits_offset(term) &&
            fits_offset(*offset + term)) {
            *offset += term;
            *address = sum->operands[1 - side];
            return true;
        }
    }
    return false;
}

static void write_address(Assembly *assembly, Reg address) {
    int64_t offset = 0;
    while (peel_offset(assembly->translation, &address, &offset))
        ;
    text_format(&assembly->text, "[");
    write_register(assembly, address);
    if (offset)
        text_format(&assembly->text, "+%" PRId64, offset);
    text_format(&assembly->text, "]");
}

/* Members `first` to `last` of the results or of the operands. */
static void write_list(Assembly *assembly, bool results, int first, int last, bool as_vector) {
    bool braces = as_vector && last > first;
    text_format(&assembly->text, "%s", braces ? "{" : "");
    for (int i = first; i <= last; i++) {
        text_format(&assembly->text, "%s", i > first ? ", " : "");
        if (results)
            text_format(&assembly->text, "$%d", i);
        else
            write_register(assembly, assembly->operands[i]);
    }
    text_format(&assembly->text, "%s", braces ? "}" : "");
}

static void write_guard(Assembly *assembly) {
    if (!assembly->guarded)
        return;
    text_format(&assembly->text, "@");
    write_register(assembly, assembly->operands[0]);
    text_format(&assembly->text, " ");
}

static bool write_operands(Assembly *assembly, const char *field) {
    bool address = *field == '[';
    char *rest;
    int first = (int)strtol(field + address, &rest, 10), last = first;
    if (*rest == ':')
        last = isdigit((unsigned char)rest[1]) ? (int)strtol(rest + 1, NULL, 10)
                                               : assembly->operand_count - 1;
    if (rest == field + address || first > last || last >= assembly->operand_count)
        return false;
    if (address)
        write_address(assembly, assembly->operands[first]);
    else
        write_list(assembly, false, first, last, strncmp(rest, ":*", 2) == 0);
    return true;
}

static bool is_field(const char *field, const char *name) {
    return strncmp(field, name, strlen(name)) == 0 && field[strlen(name)] == '>';
}

/* `field` follows a '<'. */
static bool write_field(Assembly *assembly, const char *field) {
    const Instruction *instruction = assembly->instruction;
    Text *text = &assembly->text;
    int64_t immediate = instruction->immediate;
    if (is_field(field, "if"))
        write_guard(assembly);
    else if (is_field(field, "out") || is_field(field, "outs"))
        write_list(assembly, true, 0, instruction->result_count - 1, is_field(field, "out"));
    else if (is_field(field, "out0") || is_field(field, "out1"))
        text_format(text, "$%d", is_field(field, "out1"));
    else if (is_field(field, "immediate"))
        text_format(text, "%" PRId64, immediate);
    else if (is_field(field, "mode"))
        text_format(text, "%d", instruction->mode);
    else if (is_field(field, "element"))
        text_format(text, "%s", element_names[instruction->element]);
    else if (is_field(field, "vector"))
        text_format(text, immediate > 4 ? "v%d.u32" : "u%d",
                    (int)(immediate > 4 ? immediate / 4 : immediate * 8));
    else if (is_field(field, "count"))
        text_format(text, "%d", instruction->result_count);
    else if (is_field(field, "flag1") || is_field(field, "flag2"))
        text_format(text, "%d", instruction->mode >> is_field(field, "flag2") & 1);
    else if (*field == '#')
        text_format(text, "%ld", assembly->operand_count - strtol(field + 1, NULL, 10));
    else
        return write_operands(assembly, field);
    return true;
}

/* Several statements go in braces, which make their registers and labels local. */
static bool write_statements(Assembly *assembly, const char *ptx) {
    bool several = strchr(ptx, '\n');
    text_format(&assembly->text, "%s", several ? "{\n\t" : "");
    while (*ptx) {
        size_t plain = strcspn(ptx, "<\n");
        text_append(&assembly->text, ptx, plain);
        ptx += plain;
        if (*ptx == '\n') {
            text_format(&assembly->text, "\n\t");
            ptx++;
        } else if (*ptx == '<') {
            if (!write_field(assembly, ptx + 1))
                return false;
            ptx = strchr(ptx, '>') + 1;
        }
    }
    text_format(&assembly->text, "%s", several ? "\n\t}" : "");
    return true;
}

static LLVMTypeRef result_type(const Assembly *assembly) {
    const Translation *translation = assembly->translation;
    int count = assembly->instruction->result_count;
    if (count == 0)
        return LLVMVoidTypeInContext(translation->context);
    LLVMTypeRef *types = ARENA_ARRAY(assembly->text.arena, LLVMTypeRef, (size_t)count);
    for (int i = 0; i < count; i++)
        types[i] = translate_type(
            translation, register_type(translation, assembly->instruction->result + (Reg)i));
    return count == 1
               ? types[0]
               : LLVMStructTypeInContext(translation->context, types, (unsigned)count, false);
}

static LLVMValueRef build_call(const Assembly *assembly, unsigned traits) {
    const Translation *translation = assembly->translation;
    unsigned count = (unsigned)assembly->arguments.count;
    LLVMTypeRef *types = ARENA_ARRAY(assembly->text.arena, LLVMTypeRef, count);
    for (unsigned i = 0; i < count; i++)
        types[i] = LLVMTypeOf(assembly->arguments.items[i]);
    LLVMTypeRef type = LLVMFunctionType(result_type(assembly), types, count, false);

    /* LLVM keeps assembly with side effects in order, and that is all it need know of memory. */
    size_t comma = assembly->constraints.length > 0;
    LLVMValueRef callee = LLVMGetInlineAsm(
        type, text_string(&assembly->text), assembly->text.length,
        text_string(&assembly->constraints) + comma, assembly->constraints.length - comma,
        !(traits & TRAIT_PURE), false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call =
        LLVMBuildCall2(translation->builder, type, callee, assembly->arguments.items, count, "");

    static const struct {
        unsigned trait;
        const char *name;
    } attributes[] = {{TRAIT_PURE, "memory"}, /* whose value 0 is "none" */
                      {TRAIT_PURE, "nounwind"},
                      {TRAIT_PURE, "willreturn"},
                      {TRAIT_WARP_WIDE, "convergent"}};
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (traits & attributes[i].trait)
            LLVMAddCallSiteAttribute(call, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                                     llvm_attribute(translation->context, attributes[i].name, 0));
    return call;
}

bool assembly_emit(Translation *translation, const HardwareOperation *operation,
                   const Instruction *instruction) {
    Arena *arena = translation->arena;
    int tied = hardware_tied(operation, instruction);
    Assembly assembly = {translation,
                         instruction,
                         instruction->operands + tied,
                         instruction->operand_count - tied,
                         .text.arena = arena,
                         .constraints.arena = arena};
    int64_t guard;
    assembly.guarded = (operation->traits & TRAIT_GUARDED) &&
                       !(is_constant(translation, instruction->operands[0], &guard) && guard);

    Reg first = instruction->result, count = (Reg)instruction->result_count;
    for (Reg i = 0; i < count; i++)
        text_format(&assembly.constraints, ",=%c",
                    constraint_letters[register_type(translation, first + i)]);
    if (!write_statements(&assembly, operation->ptx))
        return diagnose(translation->diagnostics, SEVERITY_INTERNAL, instruction->location,
                        "an instruction lacks an operand of `%s`", operation->ptx);
    /* A zero tied to each result is what remains where the guard is false. */
    for (Reg i = 0; (tied || assembly.guarded) && i < count; i++) {
        LLVMTypeRef type = translate_type(translation, register_type(translation, first + i));
        text_format(&assembly.constraints, ",%u", i);
        LIST_PUSH(arena, assembly.arguments,
                  tied ? operand_value(translation, instruction, (int)i) : LLVMConstNull(type));
    }

    LLVMValueRef call = build_call(&assembly, operation->traits);
    for (Reg i = 0; i < count; i++)
        translation->values[first + i] =
            count == 1 ? call : LLVMBuildExtractValue(translation->builder, call, i, "");
    return true;
}
