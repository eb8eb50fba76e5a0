/* The payloads of trace marks. One is written in terms of the program's own indices and values, and
 * the search has decided without it: a payload may use a reduction or a state that the nest has
 * anyway, and whatever a thread can work out alone. */
#include "compiler/tile/build/build.h"

#include <stdlib.h>
#include <string.h>

bool is_plain(const Program *program, const Value *payload) {
    ValueList parts = values_under(program, &payload, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->op == OP_STATE || parts.items[i]->bound)
            return false;
    return true;
}

static bool is_live(const Build *build, const Value *value) {
    return value && value->id < build->analysis.value_count && traits_of(build, value)->uses;
}

static const Value *translate(Build *build, const Value *root);

/* The length of a written index, by a name that need not be terminated; or NULL. */
static const Value *written_extent(Build *build, const char *name, size_t length) {
    for (size_t i = 0; i < build->marked->indices.count; i++) {
        const Index *index = &build->marked->indices.items[i];
        if (strlen(index->name) == length && !strncmp(index->name, name, length))
            return index->high->free ? NULL : translate(build, index->high);
    }
    return NULL;
}

/* The digit of a fused index, such as `c*h*w`, that begins at `digit` in its name. */
static const Value *digit_of(Build *build, int fused, const char *digit) {
    const Value *value = value_index(build->program, fused);
    const Value *own = written_extent(build, digit, strcspn(digit, "*"));
    for (const char *star = strchr(digit, '*'); star && own; star = strchr(star + 1, '*')) {
        const Value *extent = written_extent(build, star + 1, strcspn(star + 1, "*"));
        if (!extent)
            return NULL;
        value = value_binary(build->program, OP_FLOOR_DIVIDE, value, extent);
    }
    return own ? value_binary(build->program, OP_MODULO, value, own) : NULL;
}

/* Indices keep their numbers. Their names tell of a fusion, and of a split into `h` and `h%4`. */
static const Value *translate_index(Build *build, int number) {
    Program *program = build->program;
    const char *name = build->marked->indices.items[number].name;
    size_t length = strlen(name);
    const Value *value = value_index(program, number);
    for (int i = 0; i < (int)program->indices.count; i++) {
        bool is_fused = index_is_fused(program, i) &&
                        program->indices.items[i].kind != INDEX_CHUNK &&
                        index_fixed_extent(program, i) != 1;
        for (const char *digit = program->indices.items[i].name; *digit;) {
            bool is_own = !strncmp(digit, name, length);
            if (is_own && digit[length] == '%') {
                const Value *step = value_integer(program, strtoll(digit + length + 1, NULL, 10));
                return is_fused ? NULL
                                : value_binary(program, OP_ADD,
                                               value_binary(program, OP_MULTIPLY, value, step),
                                               value_index(program, i));
            }
            if (is_own && is_fused && (digit[length] == '*' || !digit[length]))
                return digit_of(build, i, digit);
            digit += strcspn(digit, "*");
            digit += *digit == '*';
        }
    }
    return value;
}

/* A fold with `step: 1` that became a scan has no state for each step. */
static const Value *translate_state(Build *build, const Value *value) {
    const State *written = &build->marked->states.items[value->ref];
    bool stepped = build->marked->stages.items[written->stage].stepped;
    for (int i = 0; i < (int)build->program->states.count; i++) {
        const State *state = &build->program->states.items[i];
        if (same_place(state->location, written->location) && !strcmp(state->name, written->name) &&
            (!value->transient || build->program->stages.items[state->stage].stepped == stepped))
            return value_state(build->program, i, value->version);
    }
    return NULL;
}

/* The one of this value or, for NULL, at this location. */
static const Statement *find_definition(const Program *program, const Value *value,
                                        Location location) {
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++)
            if (body->items[k]->kind == STATEMENT_DEFINE &&
                (value ? body->items[k]->value == value
                       : same_place(body->items[k]->location, location)))
                return body->items[k];
    }
    return NULL;
}

/* What the search has made of a reduction or of what follows from one, if the program names it. */
static const Value *translate_named(const Build *build, const Value *value) {
    const Statement *written = find_definition(build->marked, value, NOWHERE);
    const Statement *own = written && !is_plain(build->marked, value)
                               ? find_definition(build->program, NULL, written->location)
                               : NULL;
    return own && is_live(build, own->value) ? own->value : NULL;
}

/* `done` has its operands, by their ids. An inout may be overwritten at any time. */
static const Value *translate_part(Build *build, const Value *value, const Value **done) {
    const Value *named = translate_named(build, value), *operands[MAX_INDICES + 1];
    if (named)
        return named;
    if (value->op == OP_INDEX)
        return translate_index(build, value->ref);
    if (value->op == OP_STATE)
        return translate_state(build, value);
    if (value->op == OP_LOAD && build->marked->tensors.items[value->ref].role != ROLE_INPUT)
        return NULL;
    for (int i = 0; i < value->operand_count; i++) {
        operands[i] = done[value->operands[i]->id];
        if (!operands[i])
            return NULL;
    }
    Value model = *value;
    model.operands = operands;
    return value_build(build->program, &model);
}

static const Value *translate(Build *build, const Value *root) {
    const Value **done = ARENA_ARRAY(build->arena, const Value *, root->id + 1);
    ValueList parts = values_under(build->marked, &root, 1);
    for (size_t i = 0; i < parts.count; i++)
        done[parts.items[i]->id] = translate_part(build, parts.items[i], done);
    return done[root->id];
}

/* Within its fold, a state that accumulates in registers is only each thread's share. */
static bool is_unfinished(const Build *build, const Value *value) {
    const Value *term =
        value->op == OP_STATE ? build->analysis.accumulations[value->ref].term : value;
    return value->transient && is_live(build, term) && schedule_of(build, term)->accumulates;
}

static bool can_build(const Build *build, const Value *value, int depth) {
    enum { DEEPEST = 8 };
    if (is_live(build, value) || is_plain(build->program, value))
        return true;
    bool can = op_is_elementwise(value->op) && depth < DEEPEST;
    for (int i = 0; can && i < value->operand_count; i++)
        can = can_build(build, value->operands[i], depth + 1);
    return can;
}

const Value *translate_payload(Build *build, const Value *payload, const Stage *fold) {
    Program *program = build->program;
    const Value *value = translate(build, payload);
    IndexSet in_scope = program->tasks | (fold ? INDEX_BIT(fold->over) : 0);
    /* A task that became an axis lies whole in each tile. */
    FOR_EACH_INDEX (axis, value ? value->free & ~in_scope & build->nest->tiles.used : 0)
        if (value)
            value = value_replace_index(program, value, axis, program->indices.items[axis].low);
    if (!value || (value->free & ~in_scope) || (value->transient && !fold) ||
        !can_build(build, value, 0))
        return NULL;
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (is_unfinished(build, parts.items[i]))
            return NULL;
    return value;
}

TileOp *build_payload(Build *build, const Value *payload) {
    if (is_plain(build->program, payload))
        return tile_emit(&build->builder,
                         &(TileOp){payload->free || payload->transient ? TILE_INDEX : TILE_CONST,
                                   .type = payload->type, .indices = payload->free,
                                   .expression = payload});
    if (is_live(build, payload))
        return build_value(build, payload);
    TileOp *operands[3];
    TileOp model = {TILE_MAP, .operands = {operands, (size_t)payload->operand_count, 0},
                    .type = payload->type, .indices = payload->free, .map.op = payload->op};
    for (int i = 0; i < payload->operand_count; i++) {
        operands[i] = build_payload(build, payload->operands[i]);
        if (operands[i]->has_layout && !model.has_layout) {
            model.has_layout = true;
            model.layout = operands[i]->layout;
        }
    }
    return tile_emit(&build->builder, &model);
}
