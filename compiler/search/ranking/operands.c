/* A ranking that takes several nests must find the same bits in each. But a nest may sum in another
 * order than the next, or fuse a product with an addition where the next does not. So whatever
 * could round in two ways is computed once, into a temporary. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/ranking/ranking.h"

typedef struct {
    Draft *draft;
    bool *is_kept; /* by id */
} Keeper;

static bool may_be_fused(const Value *value) {
    return (value->op == OP_ADD || value->op == OP_SUBTRACT) && value->type == TYPE_F32 &&
           (value->operands[0]->op == OP_MULTIPLY || value->operands[1]->op == OP_MULTIPLY);
}

/* Marks the operand itself if something in doubt varies along the axis, and else each such part. */
static bool mark_doubtful(const Program *program, const Value *operand, IndexSet axis,
                          bool *marks) {
    ValueList parts = values_under(program, &operand, 1);
    bool *is_exposed = ARENA_ARRAY(program->arena, bool, operand->id + 1), any = false;
    is_exposed[operand->id] = true;
    for (size_t i = parts.count; i-- > 0;) {
        const Value *part = parts.items[i];
        if (!is_exposed[part->id])
            continue;
        bool is_doubtful = part->bound || may_be_fused(part);
        any |= is_doubtful;
        if (is_doubtful && marks)
            marks[part->free & axis ? operand->id : part->id] = true;
        for (int k = 0; k < part->operand_count && !is_doubtful; k++)
            is_exposed[part->operands[k]->id] = true;
    }
    return any;
}

bool has_one_rounding(const Program *program, const Value *value) {
    return !mark_doubtful(program, value, 0, NULL);
}

static const Value *keep_if_marked(Program *program, const Value *value, const Value *original,
                                   void *context) {
    (void)program;
    const Keeper *keeper = context;
    return keeper->is_kept[original->id] && can_materialise(keeper->draft, value)
               ? materialise(keeper->draft, value,
                             original->statement ? original->statement->name : "ranked")
               : value;
}

bool settle_operands(Draft *draft, const Value *ranking) {
    Program *program = draft->program;
    Keeper keeper = {draft, ARENA_ARRAY(program->arena, bool, program->values.count)};
    size_t tensors = program->tensors.count;
    bool any = false;
    for (int i = 0; i < op_bound_operands(ranking->op); i++)
        any |= mark_doubtful(program, ranking->operands[i], ranking->bound, keeper.is_kept);
    if (any)
        rewrite_draft(draft, keep_if_marked, &keeper);
    return program->tensors.count > tensors;
}
