/* Checks a kernel against the rules of code.h and kernel.h. */
#include "ir/thread/flight.h"
#include "ir/thread/kernel.h"
#include "ir/thread/opcode.h"

#include <string.h>

enum {
    MAX_THREADS = 1024,
    NAMED_BARRIERS = 16,
    TENSOR_COPY_OPERANDS = 4,
    TENSOR_STORE_OPERANDS = 3,
    MAX_COLUMNS = 256,
    WORDS_OF_A = 4,
    FEWEST_REGISTERS = 24,
    MOST_REGISTERS = 256
};

typedef struct {
    const Kernel *kernel;
    Diagnostics *diagnostics;
    bool *visible; /* for each register */
} Verifier;

static const Register *register_of(const Kernel *kernel, Reg reg) {
    return &kernel->code.registers.items[reg];
}

static int letter_count(const char *signature) {
    return (int)strcspn(signature, "+*");
}

static bool count_matches(const char *signature, int count) {
    int letters = letter_count(signature);
    return signature[letters] ? count >= letters - (signature[letters] == '*') : count == letters;
}

static char letter_at(const char *signature, int position) {
    int letters = letter_count(signature);
    return signature[position < letters ? position : letters - 1];
}

/* `bound` is the letter that t stands for, once that is known. */
static bool type_matches(char letter, RegType type, const char *generic, char *bound) {
    char actual = "bwlf"[type];
    if (letter == 't' || letter == 'v') {
        if (!*bound)
            *bound = actual;
        return actual == *bound && strchr(generic, actual);
    }
    if (letter == 'n')
        return type == REG_I32 || type == REG_I64;
    return letter == '?' || letter == actual;
}

static const char *signature_fault(const Verifier *verifier, const Instruction *instruction) {
    const OpcodeInfo *info = opcode_info(instruction->opcode);
    int operands = instruction->operand_count, results = instruction->result_count;
    if (!count_matches(info->operands, operands))
        return "has the wrong number of operands";
    if (!count_matches(info->results, results) || (info->tied && results != operands))
        return "has the wrong number of results";

    char bound = 0;
    for (int i = 0; i < operands; i++) {
        Reg reg = instruction->operands[i];
        if (reg >= verifier->kernel->code.registers.count || !verifier->visible[reg])
            return "uses a register that is not visible";
        const Register *operand = register_of(verifier->kernel, reg);
        char letter = letter_at(info->operands, i);
        if ((letter == 'v') != (operand->definition->opcode == T_VARIABLE))
            return "confuses a variable with a value";
        if (!type_matches(letter, operand->type, info->generic, &bound))
            return "has an operand of the wrong type";
    }
    for (int i = 0; i < results; i++) {
        Reg reg = instruction->result + i;
        if (reg >= verifier->kernel->code.registers.count ||
            register_of(verifier->kernel, reg)->definition != instruction)
            return "does not own its result";
        if (!type_matches(letter_at(info->results, i), register_of(verifier->kernel, reg)->type,
                          info->generic, &bound))
            return "has a result of the wrong type";
    }
    return NULL;
}

static bool is_access(int64_t bytes, int words) {
    return bytes >= 1 && bytes <= 16 && !(bytes & (bytes - 1)) && words == (bytes + 3) / 4;
}

static bool is_narrow_float(const Target *target, Type element) {
    return element == TYPE_F16 || element == TYPE_BF16 ||
           ((element == TYPE_F8E4M3 || element == TYPE_F8E5M2) && target->float8);
}

static RegType addend_type(Type element) {
    if (element == TYPE_F32)
        return REG_F32;
    return element == TYPE_I64 ? REG_I64 : REG_I32;
}

static bool is_matrix_count(int words) {
    return words == 1 || words == 2 || words == 4;
}

static bool can_multiply(const Target *target, Type element, RegType accumulator) {
    return accumulator == REG_F32 ? is_narrow_float(target, element) || element == TYPE_TF32
                                  : element == TYPE_I8 || element == TYPE_U8;
}

static bool operands_are(const Kernel *kernel, const Reg *operands, int count, RegType type) {
    for (int i = 0; i < count; i++)
        if (register_of(kernel, operands[i])->type != type)
            return false;
    return true;
}

static bool is_group_product(const Kernel *kernel, const Instruction *product) {
    RegType type = register_of(kernel, product->result)->type;
    int accumulators = product->result_count, columns = 2 * accumulators;
    int of_a = product->operand_count - accumulators - 2;
    int transposable = type_bytes(product->element) == 2
                           ? GROUP_TRANSPOSE_B | (of_a == 1 ? GROUP_TRANSPOSE_A : 0)
                           : 0;
    if (product->immediate != columns || columns > MAX_COLUMNS ||
        columns % (type == REG_I32 && columns > 32 ? 16 : 8) || (of_a != 1 && of_a != WORDS_OF_A))
        return false;
    const Reg *rest = product->operands + accumulators;
    return can_multiply(kernel->target, product->element, type) &&
           !(product->mode & ~transposable) &&
           operands_are(kernel, product->operands, accumulators, type) &&
           operands_are(kernel, rest, 1, REG_BOOL) && operands_are(kernel, rest + 1, 1, REG_I64) &&
           operands_are(kernel, rest + 2, of_a, of_a == 1 ? REG_I64 : REG_I32);
}

/* Whether the target, and for clusters the kernel, has what the instruction needs. */
static bool is_available(const Kernel *kernel, const Instruction *instruction) {
    const Target *target = kernel->target;
    switch (instruction->opcode) {
    case T_REDUCE_ADD:
        return instruction->operand_count == 3 || target->vector_reductions;
    case T_STORE_MATRIX:
        return target->store_matrix;
    case T_GROUP_MMA:
    case T_GROUP_FENCE:
    case T_GROUP_COMMIT:
    case T_GROUP_WAIT:
    case T_SET_REGISTERS:
        return target->group_products && kernel->threads >= GROUP_SIZE;
    case T_MBARRIER_ARRIVE:
    case T_MBARRIER_WAIT:
        return !instruction->mode || kernel->cluster > 1;
    case T_CLUSTER_BARRIER:
    case T_MAP_SHARED:
    case T_LOAD_CLUSTER:
    case T_STORE_CLUSTER:
    case T_SEND_CLUSTER:
        return kernel->cluster > 1;
    case T_MBARRIER_EXPECT:
    case T_COPY_TENSOR:
    case T_STORE_TENSOR:
    case T_STORE_COMMIT:
    case T_STORE_WAIT:
    case T_PREFETCH_TENSOR_MAP:
    case T_PREFETCH_TENSOR:
        return target->tensor_copies;
    default:
        return true;
    }
}

/* The rules that a signature cannot state. */
static bool details_hold(const Kernel *kernel, const Instruction *instruction) {
    const Target *target = kernel->target;
    int64_t immediate = instruction->immediate;
    int operands = instruction->operand_count;
    Type element = instruction->element;
    RegType type = register_of(kernel, instruction->result)->type;
    RegType last = register_of(kernel, operands ? instruction->operands[operands - 1] : 0)->type;
    switch (instruction->opcode) {
    case T_PARAMETER:
        return (uint64_t)immediate < kernel->parameters.count &&
               (type == REG_I64 ||
                (type == REG_F32 && kernel->parameters.items[immediate].kind == PARAMETER_SYMBOL));
    case T_ZERO_EXTEND:
        return type != last;
    case T_BITCAST:
        return type == (last == REG_F32 ? REG_I32 : REG_F32);
    case T_NARROW_PAIR:
        return is_narrow_float(target, element);
    case T_WIDEN_PAIR:
        return is_narrow_float(target, element) && element != TYPE_BF16;
    case T_FMA_PAIR:
        return element == TYPE_F16 || element == TYPE_BF16;
    case T_LOAD_GLOBAL:
    case T_LOAD_SHARED:
    case T_LOAD_CLUSTER:
        return is_access(immediate, instruction->result_count);
    case T_STORE_GLOBAL:
    case T_STORE_SHARED:
    case T_STORE_CLUSTER:
        return is_access(immediate, operands - 2);
    case T_SEND_CLUSTER:
        return immediate >= 4 && is_access(immediate, operands - 3);
    case T_REDUCE_ADD:
    case T_REDUCE_SHARED:
        return type_bytes(element) >= 4 && last == addend_type(element) &&
               (operands == 3 || (element == TYPE_F32 && (operands == 4 || operands == 6)));
    case T_SWAP_NARROW:
        return immediate == 1 || immediate == 2;
    case T_ATOMIC:
        return operands == (instruction->mode == ATOMIC_COMPARE_SWAP ? 4 : 3);
    case T_LOAD_MATRIX:
        return is_matrix_count(instruction->result_count);
    case T_STORE_MATRIX:
        return is_matrix_count(operands - 1);
    case T_MMA:
        return can_multiply(target, element, type);
    case T_GROUP_MMA:
        return is_group_product(kernel, instruction);
    case T_GROUP_WAIT:
    case T_COPY_WAIT:
    case T_STORE_WAIT:
        return immediate >= 0 && immediate < MAX_PENDING_GROUPS;
    case T_SET_REGISTERS:
        return immediate >= FEWEST_REGISTERS && immediate <= MOST_REGISTERS && immediate % 8 == 0;
    case T_BARRIER:
    case T_BARRIER_ARRIVE:
        return operands <= 1 && instruction->mode >= 0 && instruction->mode < NAMED_BARRIERS &&
               immediate > 0 && immediate <= kernel->threads && immediate % WARP_SIZE == 0;
    case T_MBARRIER_INIT:
        return immediate > 0;
    case T_COPY_ASYNC:
        return immediate == 4 || immediate == 8 || immediate == 16;
    case T_COPY_TENSOR:
        return operands <= TENSOR_COPY_OPERANDS + MAX_MAP_RANK &&
               !(immediate >> (target->multicast && kernel->cluster > 1 ? kernel->cluster : 0));
    case T_PREFETCH_TENSOR:
        return operands < TENSOR_STORE_OPERANDS + MAX_MAP_RANK;
    case T_STORE_TENSOR:
        return operands <= TENSOR_STORE_OPERANDS + MAX_MAP_RANK;
    default:
        return true;
    }
}

static const char *structure_fault(const Instruction *instruction, const Block *block,
                                   bool in_loop) {
    Opcode opcode = instruction->opcode;
    const Block *body = instruction->body, *otherwise = instruction->otherwise;
    if ((opcode == T_IF || opcode == T_LOOP) != (body != NULL) || (otherwise && opcode != T_IF))
        return "has the wrong blocks";
    if ((body && body->parent != block) || (otherwise && otherwise->parent != block))
        return "holds a block that was opened elsewhere";
    return opcode == T_BREAK_IF && !in_loop ? "is outside every loop" : NULL;
}

static bool verify_instruction(const Verifier *verifier, const Instruction *instruction,
                               const Block *block, bool in_loop) {
    const char *fault = signature_fault(verifier, instruction);
    if (!fault)
        fault = structure_fault(instruction, block, in_loop);
    if (!fault && !(is_available(verifier->kernel, instruction) &&
                    details_hold(verifier->kernel, instruction)))
        fault = "has a width, mode or element type that it or the target does not allow";
    if (!fault)
        return true;
    Text text = {.arena = verifier->diagnostics->arena};
    instruction_print(&verifier->kernel->code, instruction, &text);
    return diagnose(verifier->diagnostics, SEVERITY_INTERNAL, instruction->location,
                    "the thread instruction `%s` %s", text_string(&text), fault);
}

static void set_visible(const Verifier *verifier, const Instruction *instruction, bool visible) {
    for (int i = 0; i < instruction->result_count; i++)
        verifier->visible[instruction->result + i] = visible;
}

static bool verify_block(const Verifier *verifier, const Block *block, bool in_loop) {
    size_t count = block ? block->instructions.count : 0;
    for (size_t i = 0; i < count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        if (!verify_instruction(verifier, instruction, block, in_loop) ||
            !verify_block(verifier, instruction->body, in_loop || instruction->opcode == T_LOOP) ||
            !verify_block(verifier, instruction->otherwise, in_loop))
            return false;
        set_visible(verifier, instruction, true);
    }
    for (size_t i = 0; i < count; i++)
        set_visible(verifier, block->instructions.items[i], false);
    return true;
}

static const char *launch_fault(const Kernel *kernel) {
    if (kernel->threads < 1 || kernel->threads > MAX_THREADS || kernel->threads % WARP_SIZE)
        return "a number of threads that is not 1 to 32 whole warps";
    if (kernel->shared_bytes < 0 || kernel->shared_bytes > kernel->target->shared_bytes)
        return "more shared memory than the target";
    if (kernel->cluster < 0 ||
        (kernel->cluster > 1 && kernel->cluster > kernel->target->most_cluster))
        return "larger clusters than the target";
    if (kernel->most_sms < 0)
        return "a negative number of SMs";
    for (size_t i = 0; i < kernel->parameters.count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        size_t ref = (size_t)parameter.ref;
        if ((parameter.kind == PARAMETER_REGION && ref >= kernel->regions.count) ||
            (parameter.kind == PARAMETER_TENSOR_MAP && ref >= kernel->maps.count))
            return "a parameter that refers to nothing";
    }
    for (size_t i = 1; i < kernel->regions.count; i++)
        if (kernel->regions.items[i].kind == REGION_COUNTERS)
            return "counters outside its first region";
    for (size_t i = 0; i < kernel->maps.count; i++)
        if (kernel->maps.items[i].rank < 1 || kernel->maps.items[i].rank > MAX_MAP_RANK)
            return "a tensor map of an impossible rank";
    return NULL;
}

bool kernel_verify(const Kernel *kernel, Diagnostics *diagnostics) {
    const char *fault = launch_fault(kernel);
    if (fault)
        return diagnose(diagnostics, SEVERITY_INTERNAL, NOWHERE, "the kernel has %s", fault);
    Verifier verifier = {kernel, diagnostics,
                         ARENA_ARRAY(diagnostics->arena, bool, kernel->code.registers.count)};
    return verify_block(&verifier, kernel->code.entry, false) &&
           flight_verify(&kernel->code, diagnostics);
}
