/* What becomes of `+=`, other than one atomic addition for each term. */
#include "compiler/search/nests/additions.h"

#include "compiler/search/work/bins.h"
#include "ir/index/coverage.h"

#include <math.h>

enum {
    MOST_COPIES = 1024,
    COPIES_BYTES = 4 << 20, /* so many stay in the L2 cache */
    MOST_BYTES = 64 << 20,  /* beyond which a call makes do with one copy */
    TERMS_PER_ELEMENT = 64, /* of the copies: these repay zeroing and summing them */
};

static IndexSet subscripted(const Program *program, const Statement *statement) {
    IndexSet indices = 0;
    for (int d = 0; d < program->tensors.items[statement->tensor].rank; d++)
        indices |= statement->subscripts[d]->free;
    return indices;
}

const Value *widened(Program *program, const Value *value) {
    return value_cast(program, type_is_float(value->type) ? TYPE_F32 : TYPE_I64, value);
}

int writers_of(const Program *program, int tensor) {
    int count = 0;
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t j = 0; j < program->stages.items[i].body.count; j++) {
            const Statement *statement = program->stages.items[i].body.items[j];
            count += statement_writes(statement) && statement->tensor == tensor;
        }
    return count;
}

bool adds_once(const Program *program, const Statement *addition, IndexSet indices) {
    for (int d = 0; d < program->tensors.items[addition->tensor].rank; d++)
        if (addition->subscripts[d]->op == OP_INDEX)
            indices &= ~addition->subscripts[d]->free;
    return !indices && writers_of(program, addition->tensor) == 1;
}

static const Value *plus_old(Program *program, const Statement *statement, const Value *term) {
    const Tensor *target = &program->tensors.items[statement->tensor];
    const Value *old = target->starts_at_zero
                           ? zero_of(program, target->type)
                           : value_load(program, statement->tensor, statement->subscripts);
    return value_cast(program, old->type,
                      value_binary(program, OP_ADD, widened(program, old), term));
}

void add_in_place(Program *program, Statement *addition, const Value *term) {
    addition->kind = STATEMENT_STORE;
    addition->value = plus_old(program, addition, term);
}

void attribute_to(Program *program, const Statement *statement) {
    program->location = statement->location;
    program->statement = statement;
}

void sum_additions(Draft *draft) {
    Program *program = draft->program;
    StatementList *loose = loose_statements(draft);
    for (size_t i = 0; i < loose->count; i++) {
        const Statement *written = loose->items[i];
        IndexSet summed = written->axes & ~subscripted(program, written);
        summed &= ~bounds_indices(program, written->axes);
        if (written->kind != STATEMENT_ADD || !summed)
            continue;
        attribute_to(program, written);
        Statement *addition = edit_statement(draft, &loose->items[i]);
        const Value *term = widened(program, addition->value);
        if (addition->guard && (addition->guard->free & summed)) {
            term = value_select(program, addition->guard, term, zero_of(program, term->type));
            addition->guard = NULL;
        }
        const Value *sum = value_reduce(program, OP_SUM, summed, term);
        addition->axes &= ~summed;
        addition->value = value_cast(program, addition->value->type, sum);
        if (adds_once(program, addition, addition->axes))
            add_in_place(program, addition, sum);
    }
}

int add_zeroed(Draft *draft, const char *name, Type type, int rank, const Value *const *shape,
               const Value **points, IndexSet *axes) {
    int temporary = add_temporary(draft, name, type, rank, shape);
    if (!add_axes_of(draft, temporary, points, axes)) {
        draft->program->tensors.count--;
        return -1;
    }
    add_store(draft, temporary, points, *axes, zero_of(draft->program, type));
    return temporary;
}

/* A call's target may be far larger than the workload's. */
static const Value *affords_copies(Program *program, const Tensor *target, int64_t copies) {
    const Value *elements = value_integer(program, 1);
    for (int d = 0; d < target->rank; d++)
        elements = value_binary(program, OP_MULTIPLY, elements, target->shape[d]);
    return value_binary(program, OP_LESS_EQUAL, elements,
                        value_integer(program, MOST_BYTES / type_bytes(target->type) / copies));
}

static void spread(Draft *draft, size_t place, int64_t copies) {
    Program *program = draft->program;
    const Statement *written = loose_statements(draft)->items[place];
    Tensor target = program->tensors.items[written->tensor];
    const Value *affords = affords_copies(program, &target, copies);
    const Value *count = value_integer(program, copies), *points[MAX_RANK];
    const Value *shape[MAX_RANK] = {
        value_select(program, affords, count, value_integer(program, 1))};
    IndexSet axes = 0;
    for (int d = 0; d < target.rank; d++)
        shape[d + 1] = target.shape[d];
    Type type = type_added_as(target.type);
    int temporary = add_zeroed(draft, arena_format(program->arena, "%s_copies", target.name), type,
                               target.rank + 1, shape, points, &axes);
    if (temporary < 0)
        return;
    Statement *addition = edit_statement(draft, &loose_statements(draft)->items[place]);
    int longest = index_after(written->axes, -1);
    FOR_EACH_INDEX (index, written->axes)
        if (workload_points(draft, INDEX_BIT(index)) > workload_points(draft, INDEX_BIT(longest)))
            longest = index;
    addition->tensor = temporary;
    addition->subscripts[0] = value_select(
        program, affords, value_binary(program, OP_MODULO, value_index(program, longest), count),
        value_integer(program, 0));
    for (int d = 0; d < target.rank; d++)
        addition->subscripts[d + 1] = written->subscripts[d];
    const Value *sum = value_reduce(program, OP_SUM, points[0]->free,
                                    widened(program, value_load(program, temporary, points)));
    Statement *total = add_store(draft, written->tensor, points + 1, axes & ~points[0]->free, sum);
    add_in_place(program, total, sum);
}

void spread_additions(Draft *draft) {
    Program *program = draft->program;
    for (size_t i = 0, count = loose_statements(draft)->count; i < count; i++) {
        const Statement *addition = loose_statements(draft)->items[i];
        const Tensor *target = &program->tensors.items[addition->tensor];
        if (addition->kind != STATEMENT_ADD || target->rank == MAX_RANK ||
            writers_of(program, addition->tensor) > 1 ||
            bins_bytes(draft_call_size(draft), draft->input->target->typical_sms, TYPICAL_THREADS,
                       addition->tensor))
            continue;
        double bytes = fmax(tensor_bytes(target, draft->input->sizes), type_bytes(target->type));
        double terms = workload_points(draft, addition->axes) * type_bytes(target->type) / bytes;
        double copies = fmin(fmin(COPIES_BYTES / bytes, terms / TERMS_PER_ELEMENT), MOST_COPIES);
        attribute_to(program, addition);
        if (copies >= 2)
            spread(draft, i, (int64_t)exp2(floor(log2(copies))));
    }
}

static bool is_covered(const Draft *draft, int tensor) {
    const Program *program = draft->program;
    for (const Stage *stage = program->stages.items;
         stage < program->stages.items + program->stages.count; stage++) {
        IndexSet indices =
            &stage->body == loose_statements(draft) ? 0 : stage_indices(program, stage);
        for (size_t i = 0; i < stage->body.count; i++)
            if (stage->body.items[i]->tensor == tensor &&
                store_covers(program, stage->body.items[i], indices))
                return true;
    }
    return false;
}

StatementList zero_outputs(Draft *draft) {
    Program *program = draft->program;
    StatementList zeroings = {0};
    draft->added = &zeroings;
    for (int tensor = 0; !is_temporary(draft, tensor); tensor++) {
        const Tensor *output = &program->tensors.items[tensor];
        if (!output->starts_at_zero || is_covered(draft, tensor))
            continue;
        const Value *points[MAX_RANK];
        IndexSet axes = 0;
        if (add_axes_of(draft, tensor, points, &axes))
            add_store(draft, tensor, points, axes, zero_of(program, output->type))->location =
                output->location;
        else
            draft->is_full = true;
    }
    draft->added = NULL;
    return zeroings;
}
