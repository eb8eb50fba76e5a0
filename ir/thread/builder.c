#include "ir/thread/builder.h"

#include "ir/support/hash.h"
#include "ir/thread/identity.h"
#include "ir/thread/opcode.h"

#include <string.h>

enum { FIRST_CAPACITY = 1024, MAX_PURE_OPERANDS = 3 };

/* Open addressing. Of equal instructions only the latest is kept, so that a thousand sibling blocks
 * which compute the same thing cost one slot. */
struct InstructionTable {
    Reg *slots;
    size_t count, capacity;
};

static const Register *register_of(const Builder *builder, Reg reg) {
    return &builder->code->registers.items[reg];
}

RegType reg_type(const Builder *builder, Reg reg) {
    return register_of(builder, reg)->type;
}

const Instruction *reg_made_by(const Builder *builder, Reg reg, Opcode opcode) {
    const Instruction *definition = register_of(builder, reg)->definition;
    return definition && definition->opcode == opcode ? definition : NULL;
}

bool reg_is_constant(const Builder *builder, Reg reg, int64_t *bits) {
    const Instruction *constant = reg_made_by(builder, reg, T_CONSTANT);
    if (constant && bits)
        *bits = constant->immediate;
    return constant != NULL;
}

bool reg_equals(const Builder *builder, Reg reg, int64_t bits) {
    const Instruction *constant = reg_made_by(builder, reg, T_CONSTANT);
    return constant && constant->immediate == bits;
}

bool reg_is_visible(const Builder *builder, Reg reg) {
    const Block *home = register_of(builder, reg)->block;
    for (const Block *block = builder->block; block; block = block->parent)
        if (block == home)
            return true;
    return false;
}

static bool same_instruction(const Instruction *a, const Instruction *b) {
    return a->opcode == b->opcode && a->element == b->element && a->mode == b->mode &&
           a->immediate == b->immediate && a->operand_count == b->operand_count &&
           (!a->operand_count ||
            memcmp(a->operands, b->operands, (size_t)a->operand_count * sizeof(Reg)) == 0);
}

static Reg *find_slot(const Builder *builder, RegType type, const Instruction *model) {
    uint64_t hash = hash_mix(hash_mix(type, (uint64_t)model->opcode << 8), model->immediate);
    for (int i = 0; i < model->operand_count; i++)
        hash = hash_mix(hash, model->operands[i]);
    for (const InstructionTable *table = builder->reusable;; hash++) {
        Reg *slot = &table->slots[hash & (table->capacity - 1)];
        const Register *held = register_of(builder, *slot);
        if (!*slot || (held->type == type && same_instruction(held->definition, model)))
            return slot;
    }
}

static void make_room(Builder *builder) {
    InstructionTable old = *builder->reusable;
    if (2 * old.count < old.capacity)
        return;
    builder->reusable->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    builder->reusable->slots = ARENA_ARRAY(builder->arena, Reg, builder->reusable->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        const Register *held = register_of(builder, old.slots[i]);
        if (old.slots[i])
            *find_slot(builder, held->type, held->definition) = old.slots[i];
    }
}

Builder *builder_create(Arena *arena, const Target *target, Code *code) {
    *code = (Code){.entry = ARENA_NEW(arena, Block)};
    LIST_PUSH(arena, code->registers, (Register){0});
    Builder *builder = ARENA_NEW(arena, Builder);
    *builder = (Builder){.arena = arena,
                         .target = target,
                         .code = code,
                         .block = code->entry,
                         .reusable = ARENA_NEW(arena, InstructionTable)};
    return builder;
}

void builder_spend(Builder *builder) {
    if (builder->on_full && ++builder->spent > MOST_INSTRUCTIONS)
        longjmp(*builder->on_full, 1);
}

static Reg append(Builder *builder, Block *block, RegType type, const Instruction *model) {
    Arena *arena = builder->arena;
    builder_spend(builder);
    Instruction *instruction = arena_copy(arena, model, 1, sizeof *model);
    instruction->operands = arena_copy(arena, model->operands, model->operand_count, sizeof(Reg));
    instruction->result = model->result_count ? (Reg)builder->code->registers.count : 0;
    if (!model->location.file)
        instruction->location = builder->location;
    for (int i = 0; i < model->result_count; i++) {
        if (opcode_info(model->opcode)->tied)
            type = reg_type(builder, model->operands[i]);
        LIST_PUSH(arena, builder->code->registers, (Register){type, instruction, block});
    }
    LIST_PUSH(arena, block->instructions, instruction);
    return instruction->result;
}

static Reg reuse_or_append(Builder *builder, RegType type, const Instruction *model) {
    make_room(builder);
    Reg *slot = find_slot(builder, type, model);
    if (!*slot)
        builder->reusable->count++;
    else if (reg_is_visible(builder, *slot))
        return *slot;
    Block *block = model->operand_count ? builder->block : builder->code->entry;
    *slot = append(builder, block, type, model);
    return *slot;
}

Reg emit_constant(Builder *builder, RegType type, int64_t bits) {
    Instruction constant = {T_CONSTANT, .immediate = bits_in_type(type, bits), .result_count = 1};
    return reuse_or_append(builder, type, &constant);
}

/* Several results must be neighbouring registers, so they can't be the shared constants. */
static Reg constant_results(Builder *builder, RegType type, const int64_t *bits, int count) {
    if (count == 1)
        return emit_constant(builder, type, bits[0]);
    Reg first = count ? (Reg)builder->code->registers.count : 0;
    for (int i = 0; i < count; i++)
        append(builder, builder->code->entry, type,
               &(Instruction){T_CONSTANT, .immediate = bits[i], .result_count = 1});
    return first;
}

static Reg fold(Builder *builder, RegType type, const Instruction *model) {
    int64_t operands[MAX_PURE_OPERANDS] = {0}, results[MAX_RESULTS] = {0};
    if (!model->operand_count || model->operand_count > MAX_PURE_OPERANDS)
        return 0;
    for (int i = 0; i < model->operand_count; i++)
        if (!reg_is_constant(builder, model->operands[i], &operands[i]))
            return 0;
    RegType operand_type = reg_type(builder, model->operands[0]);
    if (!instruction_evaluate(model, operand_type, type, operands, results))
        return 0;
    return constant_results(builder, type, results, model->result_count);
}

/* Constants go last, and other registers in order of age. */
static bool in_order(const Builder *builder, Reg left, Reg right) {
    return reg_made_by(builder, right, T_CONSTANT) ||
           (!reg_made_by(builder, left, T_CONSTANT) && left <= right);
}

static Reg emit_pure(Builder *builder, RegType type, Instruction model) {
    Reg swapped[2];
    if (model.opcode == T_CONSTANT)
        return emit_constant(builder, type, model.immediate);
    if (opcode_info(model.opcode)->commutative && model.operand_count == 2 &&
        !in_order(builder, model.operands[0], model.operands[1])) {
        swapped[0] = model.operands[1];
        swapped[1] = model.operands[0];
        model.operands = swapped;
    }
    Reg simpler = fold(builder, type, &model);
    if (!simpler)
        simpler = apply_identities(builder, type, &model);
    return simpler ? simpler : reuse_or_append(builder, type, &model);
}

Reg emit(Builder *builder, RegType type, const Instruction *model) {
    const OpcodeInfo *info = opcode_info(model->opcode);
    if (info->effect == EFFECT_NONE)
        return emit_pure(builder, type, *model);
    if (info->predicated && model->operand_count && model->result_count <= MAX_RESULTS &&
        reg_equals(builder, model->operands[0], 0))
        return constant_results(builder, type, (int64_t[MAX_RESULTS]){0}, model->result_count);
    if (model->opcode == T_LOAD_GLOBAL &&
        (model->mode == LOAD_READ_ONLY || model->mode == LOAD_STREAMING))
        return reuse_or_append(builder, type, model);
    Instruction whole = *model;
    if (info->tied)
        whole.result_count = model->operand_count;
    return append(builder, builder->block, type, &whole);
}

Reg emit_bool(Builder *builder, bool truth) {
    return emit_constant(builder, REG_BOOL, truth);
}

Reg emit_i32(Builder *builder, int32_t integer) {
    return emit_constant(builder, REG_I32, integer);
}

Reg emit_f32(Builder *builder, float real) {
    return emit_constant(builder, REG_F32, bits_of_real(real));
}

Reg emit_unary(Builder *builder, Opcode opcode, RegType type, Reg operand) {
    return emit(builder, type, &(Instruction){opcode, OPERANDS(operand), .result_count = 1});
}

Reg emit_binary(Builder *builder, Opcode opcode, Reg left, Reg right) {
    RegType type = opcode_info(opcode)->results[0] == 'b' ? REG_BOOL : reg_type(builder, left);
    return emit(builder, type, &(Instruction){opcode, OPERANDS(left, right), .result_count = 1});
}

Reg emit_select(Builder *builder, Reg condition, Reg if_true, Reg if_false) {
    return emit(
        builder, reg_type(builder, if_true),
        &(Instruction){T_SELECT, OPERANDS(condition, if_true, if_false), .result_count = 1});
}

Reg emit_fma(Builder *builder, Reg a, Reg b, Reg addend) {
    return emit(builder, REG_F32, &(Instruction){T_FMA, OPERANDS(a, b, addend), .result_count = 1});
}

Reg emit_and(Builder *builder, Reg left, Reg right) {
    return emit_binary(builder, T_AND, left, right);
}

Reg emit_or(Builder *builder, Reg left, Reg right) {
    return emit_binary(builder, T_OR, left, right);
}

Reg emit_not(Builder *builder, Reg condition) {
    return emit_binary(builder, T_XOR, condition, emit_bool(builder, true));
}

Reg emit_variable(Builder *builder, Reg initial) {
    return emit_unary(builder, T_VARIABLE, reg_type(builder, initial), initial);
}

Reg emit_read(Builder *builder, Reg variable) {
    return emit_unary(builder, T_READ, reg_type(builder, variable), variable);
}

void emit_write(Builder *builder, Reg variable, Reg value) {
    emit(builder, REG_BOOL, &(Instruction){T_WRITE, OPERANDS(variable, value)});
}

Block *block_open(Builder *builder) {
    Block *block = ARENA_NEW(builder->arena, Block);
    block->parent = builder->block;
    builder->block = block;
    return block;
}

Block *block_close(Builder *builder) {
    Block *block = builder->block;
    builder->block = block->parent;
    return block;
}

void emit_if(Builder *builder, Reg condition, Block *body, Block *otherwise) {
    int64_t truth;
    if (reg_is_constant(builder, condition, &truth)) {
        condition = emit_bool(builder, true);
        body = truth ? body : otherwise;
        otherwise = NULL;
    }
    if (body)
        emit(builder, REG_BOOL,
             &(Instruction){T_IF, OPERANDS(condition), .body = body, .otherwise = otherwise});
}

void emit_loop(Builder *builder, Block *body) {
    emit(builder, REG_BOOL, &(Instruction){T_LOOP, .body = body});
}

void emit_break_if(Builder *builder, Reg condition) {
    emit(builder, REG_BOOL, &(Instruction){T_BREAK_IF, OPERANDS(condition)});
}
