#include "compiler/search/nests/draft.h"

#include "compiler/search/ranking/ranking.h"

#include <math.h>
#include <string.h>

enum { TEMPORARY_ALIGN = 256 };

Draft *draft_create(const LowerInput *input) {
    Program *program = program_copy(input->program);
    Draft *draft = ARENA_NEW(program->arena, Draft);
    *draft = (Draft){input, .program = program};
    memcpy(draft->profile, input->profile, program->indices.count * sizeof *input->profile);
    LIST_PUSH(program->arena, program->stages,
              (Stage){STAGE_MAP, program->stages.items[0].location, .over = -1});
    expand_rankings(draft);
    return draft;
}

Draft *draft_copy(const Draft *draft) {
    Draft *copy = arena_copy(draft->program->arena, draft, 1, sizeof *draft);
    copy->program = program_copy(draft->program);
    return copy;
}

StatementList *loose_statements(const Draft *draft) {
    return &draft->program->stages.items[draft->program->stages.count - 1].body;
}

Statement *edit_statement(const Draft *draft, const Statement **place) {
    Statement *statement = arena_copy(draft->program->arena, *place, 1, sizeof *statement);
    *place = statement;
    return statement;
}

bool loosen(Draft *draft) {
    Program *program = draft->program;
    if (first_fold(program) >= 0)
        return false;
    StatementList *loose = loose_statements(draft);
    for (Stage *stage = program->stages.items; &stage->body != loose; stage++)
        for (size_t i = 0; i < stage->body.count; i++) {
            if (!statement_writes(stage->body.items[i]))
                continue;
            edit_statement(draft, &stage->body.items[i])->axes |= program->tasks;
            LIST_PUSH(program->arena, *loose, stage->body.items[i]);
        }
    program->stages.items += program->stages.count - 1;
    program->stages.count = program->stages.capacity = 1;
    return true;
}

Statement *add_store(Draft *draft, int tensor, const Value *const *subscripts, IndexSet axes,
                     const Value *value) {
    Program *program = draft->program;
    const Tensor *target = &program->tensors.items[tensor];
    Statement *store = ARENA_NEW(program->arena, Statement);
    *store = (Statement){STATEMENT_STORE, value->location, .name = target->name,
                         .axes = axes,    .value = value,  .tensor = tensor};
    store->stage = value->statement ? value->statement->stage : "0.map";
    memcpy(store->subscripts, subscripts, (size_t)target->rank * sizeof *subscripts);
    Text text = {.arena = program->arena};
    value_print(program, value_load(program, tensor, subscripts), &text);
    text_format(&text, " = ");
    value_print(program, value, &text);
    store->text = text_string(&text);
    StatementList *list = draft->added ? draft->added : loose_statements(draft);
    LIST_PUSH(program->arena, *list, store);
    return store;
}

void rewrite_draft(Draft *draft, RewriteRule *rule, void *context) {
    StatementList added = {0}, *loose = loose_statements(draft);
    draft->added = &added;
    program_rewrite(draft->program, rule, context);
    draft->added = NULL;
    for (size_t i = 0; i < added.count; i++)
        LIST_PUSH(draft->program->arena, *loose, added.items[i]);
}

bool is_temporary(const Draft *draft, int tensor) {
    return (size_t)tensor >= draft->input->program->tensors.count;
}

static bool is_tensor_name(const Program *program, const char *name) {
    for (size_t i = 0; i < program->tensors.count; i++)
        if (strcmp(program->tensors.items[i].name, name) == 0)
            return true;
    return false;
}

static const Value *rounded_up(Program *program, const Value *value, int64_t multiple) {
    return value_binary(program, OP_MULTIPLY, divided_up(program, value, multiple),
                        value_integer(program, multiple));
}

CallSize draft_call_size(const Draft *draft) {
    double *extents = ARENA_ARRAY(draft->program->arena, double, MAX_INDICES);
    for (int index = 0; index < (int)draft->program->indices.count; index++)
        extents[index] = workload_points(draft, INDEX_BIT(index));
    return (CallSize){draft->program, extents, draft->profile, .sizes = draft->input->sizes};
}

/* A tile's rows that straddle cache lines take TMA half as long again. So a long row that needs
 * padding anyway gets it to a whole line. */
const Value *padded_row(const Draft *draft, Type type, const Value *length) {
    enum { LONG_ROW_BYTES = 8 * SWIZZLE_LINE };
    double bytes = workload_value(draft, length) * type_bytes(type);
    int multiple =
        bytes >= LONG_ROW_BYTES && fmod(bytes, VECTOR_BYTES) != 0 ? SWIZZLE_LINE : VECTOR_BYTES;
    return rounded_up(draft->program, length, multiple / type_bytes(type));
}

int add_temporary(Draft *draft, const char *name, Type type, int rank, const Value *const *shape) {
    Program *program = draft->program;
    Tensor tensor = {name, program->location, ROLE_OUTPUT, type, rank, .align = TEMPORARY_ALIGN};
    for (int number = 2; is_tensor_name(program, tensor.name); number++)
        tensor.name = arena_format(program->arena, "%s_%d", name, number);
    tensor.outside = zero_of(program, type);
    const Value *stride = value_integer(program, 1);
    for (int d = rank - 1; d >= 0; d--) {
        tensor.shape[d] = shape[d];
        tensor.strides[d] = stride;
        const Value *room = d > 0 && d == rank - 1 ? padded_row(draft, type, shape[d]) : shape[d];
        tensor.strided |= room != shape[d];
        stride = value_binary(program, OP_MULTIPLY, stride, room);
    }
    LIST_PUSH(program->arena, program->tensors, tensor);
    return (int)program->tensors.count - 1;
}

int add_axis(Draft *draft, const char *name, const Value *extent) {
    Program *program = draft->program;
    /* The lowering adds a chunk for each axis of a sum that it folds. */
    if (program->indices.count + MAX_RANK >= MAX_INDICES)
        return -1;
    double length = fmax(workload_value(draft, extent), 0);
    draft->profile[program->indices.count] =
        (IndexProfile){true, length, .longest = (int64_t)length};
    LIST_PUSH(
        program->arena, program->indices,
        (Index){name, program->location, INDEX_AXIS, value_integer(program, 0), .high = extent});
    return (int)program->indices.count - 1;
}

bool add_axes_of(Draft *draft, int tensor, const Value **subscripts, IndexSet *axes) {
    Program *program = draft->program;
    const Tensor *source = &program->tensors.items[tensor];
    for (int d = 0; d < source->rank; d++) {
        int axis = add_axis(draft, arena_format(program->arena, "%s%d", source->name, d),
                            source->shape[d]);
        if (axis < 0)
            return false;
        subscripts[d] = value_index(program, axis);
        *axes |= INDEX_BIT(axis);
    }
    return true;
}

double workload_value(const Draft *draft, const Value *value) {
    return (double)value_at_sizes(value, draft->input->sizes).integer;
}

double workload_points(const Draft *draft, IndexSet indices) {
    double points = 1;
    FOR_EACH_INDEX (index, indices) {
        int64_t fixed = index_fixed_extent(draft->program, index);
        points *= fixed >= 0                    ? (double)fixed
                  : draft->profile[index].known ? draft->profile[index].mean
                                                : GUESSED_EXTENT;
    }
    return points;
}
