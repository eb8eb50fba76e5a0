/* A lazy evaluator with a small cache and a budget of steps. */
#include "compiler/front/laws/probe.h"

#include "ir/eval/random.h"
#include "ir/support/hash.h"

enum { MEMORY_SLOTS = 1 << 11, MAX_DEPTH = 4096, MAX_REPAIRS = 200 };

struct Recollection {
    uint64_t key;
    Number number;
};

static Number evaluate(Probe *probe, const Value *value, const Moment *moment);

static uint64_t hash_point(const Probe *probe, uint64_t hash, IndexSet indices) {
    FOR_EACH_INDEX (index, indices) {
        hash = hash_mix(hash, (uint64_t)probe->point[index]);
    }
    return hash;
}

/* Where an argument stands among `count`, from the least to the greatest. */
static int64_t rank_of(Sample sample, int argument, size_t count) {
    return sample.descending ? (int64_t)count - 1 - argument : argument;
}

static Number make_up(const Probe *probe, Type type, uint64_t hash, uint64_t position) {
    if (type_is_float(type)) {
        float real = probe->sample.real * (1 + (float)(hash >> 54) / 1024);
        return type_cast(type, TYPE_F32, (Number){.real = real});
    }
    uint64_t integer = type == TYPE_BOOL ? hash >> 62 : 3 + 4 * position;
    return type_cast(type, TYPE_I64, (Number){.integer = (int64_t)integer});
}

static Number load(Probe *probe, const Value *value, const Moment *moment) {
    uint64_t hash = hash_mix(HASH_START, (uint64_t)value->ref);
    uint64_t position = (uint64_t)rank_of(probe->sample, value->ref, probe->program->tensors.count);
    for (int i = 0; i < value->operand_count; i++) {
        uint64_t subscript = (uint64_t)evaluate(probe, value->operands[i], moment).integer;
        hash = hash_mix(hash, subscript);
        position += subscript;
    }
    return make_up(probe, value->type, hash, position);
}

static void find_range(Probe *probe, int axis, const Moment *moment, int64_t range[2]) {
    const Index *index = &probe->program->indices.items[axis];
    bool is_chunk = index->kind == INDEX_CHUNK;
    range[0] = is_chunk ? moment->begin : probe_value(probe, index->low).integer;
    range[1] = is_chunk ? moment->end : probe_value(probe, index->high).integer;
}

static Number reindexed(Probe *probe, const Value *value, const Moment *moment) {
    int64_t subscripts[MAX_RANK] = {0};
    int64_t saved[MAX_RANK] = {0};
    bool inside = true;
    int count = 0;
    for (int i = 1; i < value->operand_count; i++)
        subscripts[i - 1] = evaluate(probe, value->operands[i], moment).integer;
    FOR_EACH_INDEX (axis, value->bound) {
        int64_t range[2];
        find_range(probe, axis, moment, range);
        inside = inside && subscripts[count] >= range[0] && subscripts[count] < range[1];
        saved[count] = probe->point[axis];
        probe->point[axis] = subscripts[count++];
    }
    Number result = inside ? evaluate(probe, value->operands[0], moment) : (Number){0};
    count = 0;
    FOR_EACH_INDEX (axis, value->bound) {
        probe->point[axis] = saved[count++];
    }
    return result;
}

static Number combine(Op op, const Value *operand, Number left, Number right) {
    Value model = {.op = op,
                   .type = op_is_comparison(op) ? TYPE_BOOL : operand->type,
                   .operand_count = 2,
                   .operands = (const Value *[]){operand, operand}};
    return op_evaluate(&model, (Number[]){left, right});
}

/* Over the first of `axes`, and within that over the others. */
static Number reduce(Probe *probe, const Value *value, IndexSet axes, const Moment *moment) {
    const Value *operand = value->operands[0];
    int axis = index_after(axes, -1);
    if (axis < 0)
        return evaluate(probe, operand, moment);
    bool finds_place = op_finds_position(value->op);
    Op step = reduction_operation(value->op);
    int64_t saved = probe->point[axis];
    int64_t range[2];
    find_range(probe, axis, moment, range);
    Number result = op_identity(value->op, value->type);
    Number total = {0};
    for (int64_t at = range[0]; at < range[1] && (!op_is_cumulative(value->op) || at <= saved);
         at++) {
        if (--probe->steps_left < 0)
            break;
        probe->point[axis] = at;
        Number term = reduce(probe, value, axes & ~INDEX_BIT(axis), moment);
        Number before = total;
        total = at == range[0] ? term : combine(step, operand, before, term);
        if (!finds_place)
            result = total;
        else if (at == range[0] || combine(OP_NOT_EQUAL, operand, before, total).integer)
            result.integer = at;
    }
    probe->point[axis] = saved;
    return result;
}

static Number elementwise(Probe *probe, const Value *value, const Moment *moment) {
    Number operands[3] = {evaluate(probe, value->operands[0], moment)};
    if (value->op == OP_SELECT)
        return evaluate(probe, value->operands[operands[0].integer ? 1 : 2], moment);
    if (value->operand_count == 2)
        operands[1] = evaluate(probe, value->operands[1], moment);
    return op_evaluate(value, operands);
}

static Number compute(Probe *probe, const Value *value, const Moment *moment) {
    switch (value->op) {
    case OP_SYMBOL:
        return probe->symbols[value->ref];
    case OP_CHUNK_BEGIN:
    case OP_CHUNK_END:
        return (Number){.integer = value->op == OP_CHUNK_BEGIN ? moment->begin : moment->end};
    case OP_STATE:
        if (value->version != STATE_FINAL)
            return probe_state(probe, value->ref, moment->from[value->version]);
        return make_up(probe, value->type, hash_point(probe, value->id, value->free), 0);
    case OP_LOAD:
        return load(probe, value, moment);
    case OP_REINDEX:
        return reindexed(probe, value, moment);
    case OP_TOPK:
    case OP_ARGTOPK:
    case OP_CUTOFF: /* the laws of a fold that ranks are left to `dfc check` */
        probe->steps_left = -1;
        return (Number){0};
    default:
        return op_is_elementwise(value->op) ? elementwise(probe, value, moment)
                                            : reduce(probe, value, value->bound, moment);
    }
}

static Number evaluate(Probe *probe, const Value *value, const Moment *moment) {
    if (value->op == OP_CONSTANT)
        return value->constant;
    if (value->op == OP_INDEX)
        return (Number){.integer = probe->point[value->ref]};
    if (probe->depth == MAX_DEPTH)
        probe->steps_left = 0;
    if (--probe->steps_left < 0)
        return (Number){0};
    uint64_t key = hash_mix(hash_mix(probe->era, value->id), value->transient ? moment->serial : 0);
    key = hash_point(probe, key, value->free);
    Recollection *slot = &probe->memory[(key >> 32) % MEMORY_SLOTS];
    if (slot->key != key) {
        probe->depth++;
        Number number = compute(probe, value, moment);
        probe->depth--;
        *slot = (Recollection){key, number};
    }
    return slot->number;
}

Probe probe_start(const Program *program, const Stage *fold, Sample sample, int64_t steps,
                  Arena *arena) {
    Number *symbols = ARENA_ARRAY(arena, Number, program->symbols.count);
    for (int i = 0; i < (int)program->symbols.count; i++) {
        Type type = program->symbols.items[i].type;
        int64_t rank = rank_of(sample, i, program->symbols.count);
        symbols[i] =
            type_is_float(type)
                ? type_cast(type, TYPE_F32, (Number){.real = sample.real * (1 + (float)rank / 8)})
                : type_cast(type, TYPE_I64, (Number){.integer = sample.integer * (1 + rank)});
    }
    return (Probe){.program = program,
                   .fold = fold,
                   .sample = sample,
                   .symbols = symbols,
                   .steps_left = steps,
                   .memory = ARENA_ARRAY(arena, Recollection, MEMORY_SLOTS),
                   .era = HASH_START};
}

/* A part of a condition that makes it false; NULL if it holds. */
static const Value *broken_part(Probe *probe, const Value *condition) {
    if (probe_value(probe, condition).integer)
        return NULL;
    while (condition->op == OP_AND)
        condition = condition->operands[probe_value(probe, condition->operands[0]).integer];
    return condition;
}

static const Value *any_leaf(const Value *value, Random *random) {
    while (value->operand_count)
        value = value->operands[random_below(random, value->operand_count)];
    return value;
}

/* Moves a symbol of a condition to one of the condition's own numbers, or next to it. That is
 * enough for the usual ones: `N % 256 == 0`, `N > 1000`, `A == B`. */
static void repair(Probe *probe, const Value *condition, Random *random) {
    const Value *symbol = any_leaf(condition, random);
    const Value *model = any_leaf(condition, random);
    Number near = type_cast(TYPE_F32, model->type, probe_value(probe, model));
    near.real += (float)(random_below(random, 3) - 1);
    if (symbol->op != OP_SYMBOL ||
        (probe->program->symbols.items[symbol->ref].is_size && near.real < 1))
        return;
    probe->symbols[symbol->ref] = type_cast(symbol->type, TYPE_F32, near);
    probe->era = hash_mix(probe->era, 1);
}

bool probe_meet_assumptions(Probe *probe) {
    const Program *program = probe->program;
    Random random = {(uint64_t)probe->sample.integer};
    for (int repairs = 0; repairs < MAX_REPAIRS && probe->steps_left > 0; repairs++) {
        const Value *broken = NULL;
        for (size_t i = 0; !broken && i < program->assumptions.count; i++)
            broken = broken_part(probe, program->assumptions.items[i].condition);
        if (!broken)
            return true;
        repair(probe, broken, &random);
    }
    return false;
}

Number probe_value(Probe *probe, const Value *value) {
    static const Moment timeless = {0};
    return evaluate(probe, value, &timeless);
}

Number probe_state(Probe *probe, int state, const Moment *moment) {
    const State *own = &probe->program->states.items[state];
    const Value *const values[] = {own->initial, own->next, own->merged};
    /* A stepped fold's index is free in its next state. */
    int64_t saved = probe->point[probe->fold->over];
    probe->point[probe->fold->over] = moment->begin;
    Number number = evaluate(probe, values[moment->kind], moment);
    probe->point[probe->fold->over] = saved;
    return number;
}
