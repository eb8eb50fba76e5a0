/* `+=` on a narrow float: the terms are summed in an f32 temporary, which is then added once. */
#include "compiler/search/nests/additions.h"
#include "compiler/search/nests/edges.h"

static bool is_only_added_to(const Program *program, int tensor) {
    for (size_t i = 0; i < program->stages.count; i++)
        for (size_t k = 0; k < program->stages.items[i].body.count; k++) {
            const Statement *statement = program->stages.items[i].body.items[k];
            if (statement->kind == STATEMENT_STORE && statement->tensor == tensor)
                return false;
        }
    return true;
}

/* An element that got nothing is not stored, since another statement may store it. */
static Statement *add_total(Draft *draft, int tensor, const Value *const *subscripts, IndexSet axes,
                            const Value *sum) {
    Statement *total = add_store(draft, tensor, subscripts, axes, sum);
    add_in_place(draft->program, total, sum);
    total->guard =
        value_binary(draft->program, OP_NOT_EQUAL, sum, zero_of(draft->program, TYPE_F32));
    return total;
}

static int add_sums_of(Draft *draft, int tensor) {
    Program *program = draft->program;
    Tensor target = program->tensors.items[tensor];
    const Value *points[MAX_RANK];
    IndexSet axes = 0;
    int sums = add_zeroed(draft, arena_format(program->arena, "%s_sums", target.name), TYPE_F32,
                          target.rank, target.shape, points, &axes);
    if (sums < 0)
        return -1;
    bool stores_all = target.starts_at_zero && is_only_added_to(program, tensor);
    Statement *total = add_total(draft, tensor, points, axes, value_load(program, sums, points));
    total->guard = stores_all ? NULL : total->guard;
    return sums;
}

/* Of a scatter: the dimensions that one index walks by itself, and the indices that tell apart the
 * terms for one point of those. */
typedef struct {
    IndexSet plain, terms;
    int rank, scattered_rank; /* of the sums, and of the other dimensions */
    const Value *shape[MAX_RANK + 1], *points[MAX_RANK + 1]; /* the first is the term's number */
    const Value *scattered_shape[MAX_RANK], *scattered[MAX_RANK];
} Scatter;

/* False if the terms would need more than `most` numbers in the workload. */
static bool number_terms(Draft *draft, Scatter *scatter, double most) {
    Program *program = draft->program;
    double count = 1;
    scatter->shape[0] = value_integer(program, 1);
    scatter->points[0] = value_integer(program, 0);
    FOR_EACH_INDEX (index, scatter->terms) {
        const Value *room = room_for(program, index);
        if (!room)
            return false;
        count *= workload_value(draft, room);
        const Value *place = place_in_range(program, index);
        scatter->shape[0] = value_binary(program, OP_MULTIPLY, scatter->shape[0], room);
        scatter->points[0] = value_binary(
            program, OP_ADD, value_binary(program, OP_MULTIPLY, scatter->points[0], room), place);
    }
    return count <= most;
}

/* Whether a sum for each term takes no more room than one for each element. */
static bool has_few_terms(Scatter *scatter, Draft *draft, const Statement *addition,
                          IndexSet indices) {
    const Program *program = draft->program;
    const Tensor *target = &program->tensors.items[addition->tensor];
    IndexSet others = bounds_indices(program, indices);
    for (int d = 0; d < target->rank; d++)
        others |= addition->subscripts[d]->op == OP_INDEX ? 0 : addition->subscripts[d]->free;
    FOR_EACH_INDEX (index, indices)
        others |= bounds_indices(program, INDEX_BIT(index)) ? INDEX_BIT(index) : 0;
    double elements = 1;
    *scatter = (Scatter){.rank = 1};
    for (int d = 0; d < target->rank; d++) {
        const Value *subscript = addition->subscripts[d];
        if (!can_materialise(draft, subscript))
            return false;
        if (subscript->op == OP_INDEX && !(subscript->free & (others | scatter->plain))) {
            scatter->plain |= subscript->free;
            scatter->shape[scatter->rank] = target->shape[d];
            scatter->points[scatter->rank++] = subscript;
        } else {
            elements *= workload_value(draft, target->shape[d]);
            scatter->scattered_shape[scatter->scattered_rank] = target->shape[d];
            scatter->scattered[scatter->scattered_rank++] = subscript;
        }
    }
    scatter->terms = indices & ~scatter->plain;
    return scatter->scattered_rank > 0 && writers_of(program, addition->tensor) == 1 &&
           number_terms(draft, scatter, elements);
}

/* Of the terms that go to one element, whichever stores its number last gathers them all. */
static void add_to_owners(Draft *draft, Statement *addition, const Scatter *scatter) {
    Program *program = draft->program;
    const char *name = program->tensors.items[addition->tensor].name;
    int owners = add_temporary(draft, arena_format(program->arena, "%s_owners", name), TYPE_I32,
                               scatter->scattered_rank, scatter->scattered_shape);
    program->tensors.items[owners].outside =
        value_constant(program, TYPE_I32, (Number){.integer = -1});
    IndexSet owning = scatter->terms;
    for (int d = 0; d < scatter->scattered_rank; d++)
        owning |= scatter->scattered[d]->free;
    add_store(draft, owners, scatter->scattered, owning,
              value_cast(program, TYPE_I32, scatter->points[0]));
    int sums = add_temporary(draft, arena_format(program->arena, "%s_sums", name), TYPE_F32,
                             scatter->rank, scatter->shape);
    IndexSet indices = scatter->terms | scatter->plain;
    add_store(draft, sums, scatter->points, indices, zero_of(program, TYPE_F32));
    add_total(draft, addition->tensor, addition->subscripts, indices,
              value_load(program, sums, scatter->points));
    addition->tensor = sums;
    addition->subscripts[0] = widened(program, value_load(program, owners, scatter->scattered));
    for (int d = 1; d < MAX_RANK; d++)
        addition->subscripts[d] = scatter->points[d];
}

static void widen(Draft *draft, const Stage *stage, const Statement **place, int *sums) {
    Program *program = draft->program;
    attribute_to(program, *place);
    Statement *addition = edit_statement(draft, place);
    IndexSet indices = addition->axes;
    if (&stage->body != loose_statements(draft))
        indices |= program->tasks | (stage->kind == STAGE_FOLD ? INDEX_BIT(stage->over) : 0);
    if (adds_once(program, addition, indices)) {
        add_in_place(program, addition, widened(program, addition->value));
        return;
    }
    if (addition->value->type == program->tensors.items[addition->tensor].type)
        return;
    Scatter scatter;
    if (stage->kind == STAGE_MAP && has_few_terms(&scatter, draft, addition, indices)) {
        add_to_owners(draft, addition, &scatter);
        return;
    }
    int *own = &sums[addition->tensor];
    *own = *own ? *own : add_sums_of(draft, addition->tensor);
    if (*own < 0)
        draft->is_full = true;
    else
        addition->tensor = *own;
}

void widen_additions(Draft *draft) {
    Program *program = draft->program;
    int *sums = ARENA_ARRAY(program->arena, int, program->tensors.count);
    for (const Stage *stage = program->stages.items;
         stage < program->stages.items + program->stages.count; stage++)
        for (size_t i = 0; i < stage->body.count; i++) {
            const Statement *statement = stage->body.items[i];
            if (statement->kind != STATEMENT_ADD)
                continue;
            const Tensor *target = &program->tensors.items[statement->tensor];
            if (statement->value->type != target->type || target->starts_at_zero)
                widen(draft, stage, &stage->body.items[i], sums);
        }
}
