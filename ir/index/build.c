/* The builder: it simplifies a value, then finds it in the table of values or adds it. */
#include "ir/index/build.h"

#include "ir/support/hash.h"

enum { FIRST_CAPACITY = 256 };

/* Open addressing; at most half full. */
struct ValueTable {
    const Value **slots;
    size_t capacity;
};

static ValueTable *table_create(Arena *arena, size_t capacity) {
    ValueTable *table = ARENA_NEW(arena, ValueTable);
    *table = (ValueTable){ARENA_ARRAY(arena, const Value *, capacity), capacity};
    return table;
}

static uint64_t hash_value(const Value *value) {
    uint64_t hash =
        hash_mix(value->op, (uint64_t)value->type << 8 | (uint64_t)value->version << 16);
    hash = hash_mix(hash_mix(hash, (uint64_t)value->ref), value->bound);
    hash = hash_mix(hash, (uint64_t)value->constant.integer);
    for (int i = 0; i < value->operand_count; i++)
        hash = hash_mix(hash, value->operands[i]->id);
    return hash;
}

static bool same_content(const Value *a, const Value *b) {
    if (a->op != b->op || a->type != b->type || a->ref != b->ref || a->version != b->version ||
        a->constant.integer != b->constant.integer || a->bound != b->bound ||
        a->rough != b->rough || a->operand_count != b->operand_count)
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return true;
}

/* Where the value with this content is, or belongs. */
static const Value **find_slot(const ValueTable *table, const Value *value) {
    size_t mask = table->capacity - 1;
    size_t slot = hash_value(value) & mask;
    while (table->slots[slot] && !same_content(table->slots[slot], value))
        slot = (slot + 1) & mask;
    return &table->slots[slot];
}

static void rebuild_table(Program *program, size_t capacity) {
    program->unique = table_create(program->arena, capacity);
    for (size_t i = 0; i < program->values.count; i++)
        *find_slot(program->unique, program->values.items[i]) = program->values.items[i];
}

Program *program_create(Arena *arena, const char *name) {
    Program *program = ARENA_NEW(arena, Program);
    program->arena = arena;
    program->name = name;
    program->unique = table_create(arena, FIRST_CAPACITY);
    return program;
}

#define UNSHARE(arena, list)                                                                       \
    ((list).capacity = (list).count,                                                               \
     (list).items =                                                                                \
         arena_copy((arena), (list).items, (list).count, sizeof(__typeof__(*(list).items))))

Program *program_copy(const Program *program) {
    Arena *arena = program->arena;
    Program *copy = arena_copy(arena, program, 1, sizeof *program);
    UNSHARE(arena, copy->symbols);
    UNSHARE(arena, copy->tensors);
    UNSHARE(arena, copy->assumptions);
    UNSHARE(arena, copy->indices);
    UNSHARE(arena, copy->states);
    UNSHARE(arena, copy->stages);
    UNSHARE(arena, copy->values);
    for (size_t i = 0; i < copy->stages.count; i++) {
        UNSHARE(arena, copy->stages.items[i].body);
        UNSHARE(arena, copy->stages.items[i].merge);
        UNSHARE(arena, copy->stages.items[i].reshared);
    }
    rebuild_table(copy, program->unique->capacity);
    return copy;
}

/* The value depends on where these axes begin and end. */
static void derive_from_ranges(const Program *program, Value *value, IndexSet axes) {
    FOR_EACH_INDEX (axis, axes) {
        const Index *index = &program->indices.items[axis];
        value->free |= (index->low ? index->low->free : 0) | (index->high ? index->high->free : 0);
        value->transient |= index->kind == INDEX_CHUNK;
    }
}

static void derive(const Program *program, Value *value) {
    value->free = 0;
    value->transient = false;
    for (int i = 0; i < value->operand_count; i++) {
        const Value *operand = value->operands[i];
        value->free |= operand->free & ~(i < op_bound_operands(value->op) ? value->bound : 0);
        value->transient |= operand->transient;
        if (value->depth <= operand->depth)
            value->depth = operand->depth + 1;
    }
    derive_from_ranges(program, value, value->bound);
    value->free |= row_axis(value);
    if (op_is_scan(value->op)) {
        value->free |= value->bound;
    } else if (value->op == OP_INDEX) {
        value->free = INDEX_BIT(value->ref);
        value->transient = program->indices.items[value->ref].kind == INDEX_CHUNK;
    } else if (value->op == OP_CHUNK_BEGIN || value->op == OP_CHUNK_END) {
        derive_from_ranges(program, value, INDEX_BIT(value->ref));
    } else if (value->op == OP_STATE) {
        const State *state = &program->states.items[value->ref];
        value->free = state->axes | state->tasks;
        value->transient = value->version != STATE_FINAL;
    }
}

IndexSet ranked_rows(const Program *program, const Value *ranking) {
    Value rows = *ranking;
    rows.operand_count = op_bound_operands(ranking->op);
    derive(program, &rows);
    return rows.free;
}

static IndexSet free_in(const Value *value) {
    return value ? value->free : 0;
}

/* The sets grow from none until they hold. */
void settle_states(Program *program, const Stage *fold, size_t first) {
    const Index *chunk = &program->indices.items[fold->over];
    State *states = program->states.items + fold->first_state;
    for (int i = 0; i < fold->state_count; i++)
        states[i].tasks = 0;
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = first; i < program->values.count; i++)
            derive(program, (Value *)program->values.items[i]);
        for (State *state = states; state < states + fold->state_count; state++) {
            IndexSet tasks =
                program->tasks & (chunk->low->free | chunk->high->free | free_in(state->initial) |
                                  free_in(state->next) | free_in(state->merged));
            changed |= tasks != state->tasks;
            state->tasks = tasks;
        }
    }
}

/* Only the content of `model`, with nothing left over in the unused bytes of a float constant. */
static Value content_of(const Value *model) {
    Value value = {.op = model->op,
                   .type = model->type,
                   .ref = model->ref,
                   .version = model->version,
                   .bound = model->bound,
                   .rough = model->rough,
                   .operand_count = model->operand_count,
                   .operands = model->operands};
    if (model->op == OP_CONSTANT)
        value.constant = type_decode(model->type, type_encode(model->type, model->constant));
    return value;
}

static const Value *intern(Program *program, const Value *model) {
    Value content = content_of(model);
    const Value **slot = find_slot(program->unique, &content);
    if (*slot)
        return *slot;

    Value *value = arena_copy(program->arena, &content, 1, sizeof content);
    value->id = (uint32_t)program->values.count;
    value->operands = arena_copy(program->arena, model->operands, (size_t)model->operand_count,
                                 sizeof(const Value *));
    value->location = program->location;
    value->statement = program->statement;
    derive(program, value);
    *slot = value;
    LIST_PUSH(program->arena, program->values, value);
    if (2 * program->values.count > program->unique->capacity)
        rebuild_table(program, 2 * program->unique->capacity);
    return value;
}

static const Value *fold_constants(Program *program, const Value *model) {
    Number operands[3] = {0};
    for (int i = 0; i < model->operand_count; i++) {
        if (model->operands[i]->op != OP_CONSTANT)
            return NULL;
        operands[i] = model->operands[i]->constant;
    }
    return value_constant(program, model->type, op_evaluate(model, operands));
}

/* `x op constant` is x, or else `result`; on either side if the operation commutes. */
typedef struct {
    Op op;
    bool commutes;
    int constant;
    bool keeps_operand;
    int result;
} Identity;

static const Identity identities[] = {
    {OP_ADD, true, 0, true, 0},
    {OP_SUBTRACT, false, 0, true, 0},
    {OP_MULTIPLY, true, 1, true, 0},
    {OP_MULTIPLY, true, 0, false, 0},
    {OP_FLOOR_DIVIDE, false, 1, true, 0},
    {OP_FLOOR_DIVIDE, false, 0, false, 0},
    {OP_MODULO, false, 1, false, 0},
    {OP_MODULO, false, 0, false, 0},
    {OP_SHIFT_LEFT, false, 0, true, 0},
    {OP_SHIFT_RIGHT, false, 0, true, 0},
    {OP_BIT_AND, true, 0, false, 0},
    {OP_BIT_AND, true, -1, true, 0},
    {OP_BIT_OR, true, 0, true, 0},
    {OP_BIT_XOR, true, 0, true, 0},
    {OP_AND, true, 1, true, 0},
    {OP_AND, true, 0, false, 0},
    {OP_OR, true, 0, true, 0},
    {OP_OR, true, 1, false, 1},
};

static bool equals(const Value *value, int64_t expected) {
    int64_t integer;
    return value_is_integer(value, &integer) && integer == expected;
}

static const Value *simplify_integers(Program *program, const Value *model) {
    const Value *left = model->operands[0];
    const Value *right = model->operands[1];
    Op op = model->op;
    if (left == right && (op == OP_MAX || op == OP_MIN || op == OP_AND || op == OP_OR))
        return left;
    if (left == right && (op == OP_SUBTRACT || op_is_comparison(op)))
        return value_constant(program, model->type, op_evaluate(model, (Number[2]){{0}, {0}}));
    for (const Identity *rule = identities; rule < identities + COUNT_OF(identities); rule++) {
        if (rule->op != op)
            continue;
        bool on_right = equals(right, rule->constant);
        if (!on_right && !(rule->commutes && equals(left, rule->constant)))
            continue;
        if (!rule->keeps_operand)
            return value_constant(program, model->type, (Number){.integer = rule->result});
        return on_right ? left : right;
    }
    return NULL;
}

/* An existing or simpler value that equals the elementwise `model`, or NULL. */
static const Value *simplify(Program *program, const Value *model) {
    const Value *first = model->operands[0];
    bool selects = model->op == OP_SELECT && model->operand_count == 3;
    if ((model->op == OP_CAST || model->op == OP_BITCAST) && first->type == model->type)
        return first;
    if (selects && model->ref && !equals(first, 1))
        return NULL;
    if (selects && first->op == OP_CONSTANT)
        return model->operands[first->constant.integer ? 1 : 2];
    if (selects && model->operands[1] == model->operands[2])
        return model->operands[1];
    if (model->op == OP_NOT && first->op == OP_NOT)
        return first->operands[0];
    const Value *folded = fold_constants(program, model);
    if (!folded && model->operand_count == 2 && !type_is_float(first->type))
        return simplify_integers(program, model);
    return folded;
}

const Value *value_build(Program *program, const Value *model) {
    const Value *simpler = op_is_elementwise(model->op) ? simplify(program, model) : NULL;
    return simpler ? simpler : intern(program, model);
}

const Value *value_constant(Program *program, Type type, Number number) {
    return intern(program, &(Value){.op = OP_CONSTANT, .type = type, .constant = number});
}

const Value *value_integer(Program *program, int64_t integer) {
    return value_constant(program, TYPE_I64, (Number){.integer = integer});
}

const Value *value_real(Program *program, float real) {
    return value_constant(program, TYPE_F32, (Number){.real = real});
}

const Value *value_symbol(Program *program, int symbol) {
    Type type = program->symbols.items[symbol].type;
    return intern(program, &(Value){.op = OP_SYMBOL, .type = type, .ref = symbol});
}

const Value *value_index(Program *program, int index) {
    return intern(program, &(Value){.op = OP_INDEX, .type = TYPE_I64, .ref = index});
}

const Value *value_state(Program *program, int state, StateVersion version) {
    Type type = program->states.items[state].type;
    return intern(program,
                  &(Value){.op = OP_STATE, .type = type, .ref = state, .version = version});
}

const Value *value_load(Program *program, int tensor, const Value *const *subscripts) {
    const Tensor *source = &program->tensors.items[tensor];
    return intern(program, &(Value){.op = OP_LOAD,
                                    .type = source->type,
                                    .ref = tensor,
                                    .operand_count = source->rank,
                                    .operands = subscripts});
}

static const Value *apply(Program *program, Op op, Type type, int count,
                          const Value *const *operands) {
    return value_build(
        program, &(Value){.op = op, .type = type, .operand_count = count, .operands = operands});
}

const Value *value_cast(Program *program, Type type, const Value *operand) {
    return apply(program, OP_CAST, type, 1, &operand);
}

const Value *value_unary(Program *program, Op op, const Value *operand) {
    return apply(program, op, operand->type, 1, &operand);
}

const Value *value_binary(Program *program, Op op, const Value *left, const Value *right) {
    Type type = op_is_comparison(op) ? TYPE_BOOL : left->type;
    return apply(program, op, type, 2, (const Value *[]){left, right});
}

const Value *value_with(Program *program, Op op, const Value *left, int64_t right) {
    return value_binary(program, op, left, value_integer(program, right));
}

const Value *value_bitcast(Program *program, Type type, const Value *operand) {
    return apply(program, OP_BITCAST, type, 1, &operand);
}

const Value *value_select(Program *program, const Value *condition, const Value *if_true,
                          const Value *if_false) {
    return apply(program, OP_SELECT, if_true->type, 3,
                 (const Value *[]){condition, if_true, if_false});
}

const Value *value_list_read(Program *program, const Value *subscript, int length,
                             const Value *element) {
    const Value *inside = value_binary(
        program, OP_AND, value_binary(program, OP_LESS_EQUAL, value_integer(program, 0), subscript),
        value_binary(program, OP_LESS, subscript, value_integer(program, length)));
    const Value *operands[] = {inside, element,
                               value_constant(program, element->type, (Number){0})};
    return value_build(program, &(Value){.op = OP_SELECT,
                                         .type = element->type,
                                         .ref = length,
                                         .operand_count = 3,
                                         .operands = operands});
}

const Value *list_subscript(const Value *value) {
    bool varies = value->op == OP_SELECT && value->ref && value->operands[0]->op == OP_AND;
    return varies ? value->operands[0]->operands[1]->operands[0] : NULL;
}

const Value *value_reduce(Program *program, Op op, IndexSet axes, const Value *operand) {
    Type type = op_finds_position(op) ? TYPE_I64 : operand->type;
    return intern(
        program,
        &(Value){.op = op, .type = type, .bound = axes, .operand_count = 1, .operands = &operand});
}

bool value_is_real(const Value *value, float real) {
    return value->op == OP_CONSTANT && value->type == TYPE_F32 && value->constant.real == real;
}

bool value_is_integer(const Value *value, int64_t *integer) {
    if (value->op != OP_CONSTANT || type_is_float(value->type))
        return false;
    *integer = value->constant.integer;
    return true;
}

const Value *value_less_offset(const Value *value, int64_t *offset) {
    uint64_t sum = 0;
    int64_t constant;
    while (value->op == OP_ADD || value->op == OP_SUBTRACT) {
        bool on_right = value_is_integer(value->operands[1], &constant);
        if (!on_right && (value->op != OP_ADD || !value_is_integer(value->operands[0], &constant)))
            break;
        sum += value->op == OP_ADD ? (uint64_t)constant : -(uint64_t)constant;
        value = value->operands[!on_right];
    }
    *offset = (int64_t)sum;
    return value;
}
