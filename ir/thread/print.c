/* Prints a kernel. Constants appear where they are used, not where they are defined. */
#include "ir/thread/kernel.h"
#include "ir/thread/opcode.h"

#include <inttypes.h>

static const char *const type_names[] = {"bool", "i32", "i64", "f32"};
static const char *const parameter_names[] = {"tensor ", "symbol ",     "region ", "map ",
                                              "trace",   "trace slots", "plan",    "plan records",
                                              "round",   "table"};
_Static_assert(COUNT_OF(parameter_names) == PARAMETER_TABLE + 1, "each kind has a name");
static const char *const region_names[] = {"counters", "scratch", "snapshot"};

/* The names of the modes of each opcode that has some. */
static const char *const mode_names[T_OPCODE_COUNT][5] = {
    [T_LOAD_GLOBAL] = {"", ".read_only", ".from_l2", ".streaming", ".relaxed"},
    [T_STORE_GLOBAL] = {"", "", ".relaxed"},
    [T_ATOMIC] = {".add", ".increment", ".compare_swap"},
    [T_SHUFFLE] = {".index", ".xor", ".up"},
    [T_LOAD_MATRIX] = {"", ".transposed"},
    [T_COPY_TENSOR] = {"", ".evict_first"},
    [T_STORE_MATRIX] = {"", ".transposed"},
    [T_GROUP_MMA] = {"", ".transposed_a", ".transposed_b", ".transposed_both"},
    [T_SET_REGISTERS] = {".lower", ".raise"},
    [T_MBARRIER_ARRIVE] = {"", ".remote", ".remote_release"},
    [T_MBARRIER_WAIT] = {"", ".cluster"},
    [T_STORE_WAIT] = {"", ".read"},
};

static const Register *constant_of(const Code *code, Reg reg) {
    const Register *held = &code->registers.items[reg < code->registers.count ? reg : 0];
    return held->definition && held->definition->opcode == T_CONSTANT ? held : NULL;
}

static void print_operand(const Code *code, Reg reg, Text *out) {
    const Register *operand = constant_of(code, reg);
    const Instruction *definition = operand ? operand->definition : NULL;
    if (!operand)
        text_format(out, "%%%" PRIu32, reg);
    else if (operand->type == REG_BOOL)
        text_format(out, "%s", definition->immediate ? "true" : "false");
    else if (operand->type == REG_F32)
        text_format(out, "%.9gf", real_of_bits(definition->immediate));
    else
        text_format(out, "%" PRId64 "%s", definition->immediate,
                    operand->type == REG_I64 ? "l" : "");
}

static void print_operation(const Instruction *instruction, Text *out) {
    Opcode opcode = instruction->opcode;
    size_t mode = (size_t)instruction->mode;
    text_format(out, "%s", opcode_info(opcode)->name);
    if (mode < COUNT_OF(mode_names[opcode]) && mode_names[opcode][mode])
        text_format(out, "%s", mode_names[opcode][mode]);
    else if (mode || opcode == T_BARRIER || opcode == T_BARRIER_ARRIVE)
        text_format(out, ".%d", instruction->mode);
    if (instruction->element != TYPE_BOOL)
        text_format(out, ".%s", type_name(instruction->element));
    if (opcode == T_PERMUTE || opcode == T_MASK_XOR)
        text_format(out, "<0x%04" PRIx64 ">", instruction->immediate);
    else if (instruction->immediate || opcode == T_PARAMETER)
        text_format(out, "<%" PRId64 ">", instruction->immediate);
}

/* How many of `regs` are neighbouring registers that are printed by number. */
static int run_length(const Code *code, const Reg *regs, int count) {
    int run = 0;
    while (run < count && regs[run] == regs[0] + (Reg)run && !constant_of(code, regs[run]))
        run++;
    return run;
}

void instruction_print(const Code *code, const Instruction *instruction, Text *out) {
    Reg first = instruction->result, count = (Reg)instruction->result_count;
    if (count > MAX_RESULTS)
        text_format(out, "%%%" PRIu32 " to %%%" PRIu32, first, first + count - 1);
    for (Reg i = 0; count <= MAX_RESULTS && i < count; i++)
        text_format(out, "%s%%%" PRIu32, i ? ", " : "", first + i);
    if (instruction->result_count && instruction->result < code->registers.count)
        text_format(out, ": %s = ", type_names[code->registers.items[instruction->result].type]);
    print_operation(instruction, out);
    for (int i = 0; i < instruction->operand_count; i++) {
        text_format(out, "%s", i ? ", " : " ");
        print_operand(code, instruction->operands[i], out);
        int run = run_length(code, instruction->operands + i, instruction->operand_count - i);
        if (run > MAX_RESULTS) {
            i += run - 1;
            text_format(out, " to %%%" PRIu32, instruction->operands[i]);
        }
    }
}

static void print_block(const Code *code, const Block *block, int indent, Text *out) {
    text_format(out, " {\n");
    for (size_t i = 0; i < block->instructions.count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        if (instruction->opcode == T_CONSTANT)
            continue;
        text_format(out, "%*s", indent + 2, "");
        instruction_print(code, instruction, out);
        if (instruction->body)
            print_block(code, instruction->body, indent + 2, out);
        if (instruction->otherwise) {
            text_format(out, " else");
            print_block(code, instruction->otherwise, indent + 2, out);
        }
        text_format(out, "\n");
    }
    text_format(out, "%*s}", indent, "");
}

static void print_map(const Kernel *kernel, const TensorMap *map, Text *out) {
    text_format(out, "of %s, box", kernel->program->tensors.items[map->tensor].name);
    for (int i = 0; i < map->rank; i++)
        text_format(out, "%s%d", i ? " x " : " ", map->box[i]);
    text_format(out, ", swizzle %d, promotion %d", map->swizzle_bytes, map->promotion_bytes);
}

static void print_parameter(const Kernel *kernel, Parameter parameter, Text *out) {
    text_format(out, "%s", parameter_names[parameter.kind]);
    if (parameter.kind == PARAMETER_TENSOR) {
        text_format(out, "%s", kernel->program->tensors.items[parameter.ref].name);
    } else if (parameter.kind == PARAMETER_SYMBOL) {
        text_format(out, "%s", kernel->program->symbols.items[parameter.ref].name);
    } else if (parameter.kind == PARAMETER_REGION) {
        const Region *region = &kernel->regions.items[parameter.ref];
        text_format(out, "%s (%s)", region_names[region->kind], region->purpose);
    } else if (parameter.kind == PARAMETER_TENSOR_MAP) {
        print_map(kernel, &kernel->maps.items[parameter.ref], out);
    }
}

void kernel_print(const Kernel *kernel, Text *out) {
    text_format(out, "kernel %s for %s: %d threads, %d shared bytes, %d resident CTAs%s",
                kernel->program->name, kernel->target->name, kernel->threads, kernel->shared_bytes,
                kernel->resident_ctas, kernel->dependent_launch ? ", dependent launch" : "");
    if (kernel->cluster > 1)
        text_format(out, ", clusters of %d", kernel->cluster);
    if (kernel->most_sms)
        text_format(out, ", at most %d SMs", kernel->most_sms);
    text_format(out, "\n");
    for (size_t i = 0; i < kernel->parameters.count; i++) {
        text_format(out, "parameter<%zu>: ", i);
        print_parameter(kernel, kernel->parameters.items[i], out);
        text_format(out, "\n");
    }
    text_format(out, "code");
    print_block(&kernel->code, kernel->code.entry, 0, out);
    text_format(out, "\n");
}
