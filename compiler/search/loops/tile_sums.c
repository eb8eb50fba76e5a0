/* Where the tasks of a tile all add a product to the same elements, as the keys of attention do to
 * the queries' gradient, the tensor cores first sum over the tile:
 *
 *     dq[i, d] += ds[i] * k[j, d]   becomes   dq[i, d] += sum(j in the tile: ds[i] * k[j, d]) */
#include "compiler/search/loops/loops.h"

/* The tasks that products have rows or columns along, so that a tile is long along them anyway. */
static IndexSet tasks_of_products(const Program *program) {
    ValueList live = values_live(program);
    IndexSet tasks = 0, all = 0;
    for (size_t i = 0; i < live.count; i++) {
        Contraction contraction;
        if (contraction_match(&contraction, program, live.items[i]) && contraction.own[0] &&
            contraction.own[1])
            tasks |= contraction.own[0] | contraction.own[1];
    }
    for (size_t i = 0; i < program->indices.count; i++)
        all |= INDEX_BIT(i);
    /* Tasks with ranges of their own add to different elements. */
    return tasks & program->tasks & ~bounds_indices(program, all);
}

/* The sum of the statement's terms over those of `tasks` that it can take, or NULL. */
static const Value *sum_in_tile(Program *program, const Statement *addition, IndexSet tasks) {
    const Value *term = addition->value;
    int rank = program->tensors.items[addition->tensor].rank;
    if (term->op != OP_MULTIPLY || term->type != TYPE_F32 || !rank)
        return NULL;
    for (int d = 0; d < rank; d++)
        tasks &= ~addition->subscripts[d]->free;
    tasks &= term->operands[0]->free & term->operands[1]->free;
    tasks &= addition->guard ? ~addition->guard->free : tasks;
    if (!tasks || !multiplies_matrices(term, tasks))
        return NULL;

    /* Neighbouring accumulators lie along the second factor, and are best added as one vector. */
    bool swaps = addition->subscripts[rank - 1]->free & ~term->operands[1]->free;
    program->location = addition->location;
    program->statement = addition;
    const Value *sum = value_reduce(
        program, OP_SUM, tasks,
        value_binary(program, OP_MULTIPLY, term->operands[swaps], term->operands[!swaps]));
    return contraction_match(&(Contraction){0}, program, sum) ? sum : NULL;
}

bool sum_additions_in_tiles(Program *program) {
    IndexSet tasks = tasks_of_products(program);
    bool any = false;
    for (size_t i = 0; i < program->stages.count && tasks; i++) {
        StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++) {
            const Value *sum = body->items[k]->kind == STATEMENT_ADD
                                   ? sum_in_tile(program, body->items[k], tasks)
                                   : NULL;
            if (!sum)
                continue;
            Statement *addition = arena_copy(program->arena, body->items[k], 1, sizeof *addition);
            addition->value = sum;
            addition->lacks |= sum->bound;
            body->items[k] = addition;
            any = true;
        }
    }
    return any;
}
