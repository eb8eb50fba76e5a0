#include "compiler/emit/bundle/guest.h"

#include "ir/thread/integer.h"

typedef struct {
    Builder *builder;
    const Code *code;
    const GuestPlace *place;
    Reg *copies; /* by the guest's register */
} Copier;

static void copy_instructions(const Copier *copier, const Block *block);

static Block *copy_block(const Copier *copier, const Block *block) {
    if (!block)
        return NULL;
    block_open(copier->builder);
    copy_instructions(copier, block);
    return block_close(copier->builder);
}

static Reg load_parameter(const Copier *copier, int64_t number, RegType type) {
    Builder *builder = copier->builder;
    Reg address =
        int_offset(builder, copier->place->parameters, number * (int64_t)sizeof(uint64_t));
    return emit_unary(builder, T_LOAD_TABLE, type, int_as(builder, address, REG_I64));
}

static Reg copy_as_it_is(const Copier *copier, Instruction instruction, RegType type) {
    Reg *operands = ARENA_ARRAY(copier->builder->arena, Reg, (size_t)instruction.operand_count);
    for (int i = 0; i < instruction.operand_count; i++)
        operands[i] = copier->copies[instruction.operands[i]];
    instruction.operands = operands;
    instruction.body = copy_block(copier, instruction.body);
    instruction.otherwise = copy_block(copier, instruction.otherwise);
    return emit(copier->builder, type, &instruction);
}

static Reg copy_barrier(const Copier *copier, Instruction instruction) {
    Reg added = copier->place->first_barrier;
    if (instruction.operand_count)
        added = emit_binary(copier->builder, T_ADD, added, copier->copies[*instruction.operands]);
    instruction.operands = &added;
    instruction.operand_count = 1;
    return emit(copier->builder, REG_BOOL, &instruction);
}

/* Returns the first result. */
static Reg copy_instruction(const Copier *copier, Instruction instruction) {
    const GuestPlace *place = copier->place;
    RegType type = copier->code->registers.items[instruction.result].type;
    switch (instruction.opcode) {
    case T_THREAD:
        return place->thread;
    case T_CTA:
        return place->cta;
    case T_CTA_COUNT:
        return place->cta_count;
    case T_SHARED_BASE:
        return place->shared;
    case T_PARAMETER:
        return load_parameter(copier, instruction.immediate, type);
    case T_RELEASE_DEPENDENTS:
        return 0;
    case T_WAIT_FOR_PREDECESSOR:
        if (!place->ready)
            break;
        return emit(copier->builder, type,
                    &(Instruction){T_MBARRIER_WAIT, OPERANDS(place->ready, place->parity)});
    case T_BARRIER:
    case T_BARRIER_ARRIVE:
        if (!place->first_barrier)
            break;
        return copy_barrier(copier, instruction);
    default:
        break;
    }
    return copy_as_it_is(copier, instruction, type);
}

static void copy_instructions(const Copier *copier, const Block *block) {
    for (size_t i = 0; i < block->instructions.count; i++) {
        const Instruction *instruction = block->instructions.items[i];
        Reg first = copy_instruction(copier, *instruction);
        for (Reg k = 0; k < (Reg)instruction->result_count; k++)
            copier->copies[instruction->result + k] = first + k;
    }
}

void copy_guest(Builder *builder, const Kernel *kernel, const GuestPlace *place) {
    Copier copier = {builder, &kernel->code, place,
                     ARENA_ARRAY(builder->arena, Reg, kernel->code.registers.count)};
    copy_instructions(&copier, kernel->code.entry);
}
