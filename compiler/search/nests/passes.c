/* Gives independent passes nests of their own, as the two attentions over a shared prefix and over
 * each request's own tokens are. A pass is all the reductions over one set of axes that the
 * statements use; one fold can take them together. In a nest of its own it has its own tiles, so
 * the tasks that share its loads can share a tile. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/rewrites.h"

typedef struct {
    Draft *draft;
    ValueList results;   /* the reductions that statements use, other than through a reduction */
    const Value **loads; /* by id: of those that have gone to temporaries */
} Passes;

static ValueList outermost_reductions(const Draft *draft) {
    const Program *program = draft->program;
    ValueList roots = {0}, live = values_live(program), results = {0};
    stage_roots(program, program->stages.items, &roots);
    bool *is_exposed = ARENA_ARRAY(program->arena, bool, program->values.count);
    for (size_t i = 0; i < roots.count; i++)
        is_exposed[roots.items[i]->id] = true;
    for (size_t i = live.count; i-- > 0;) {
        const Value *value = live.items[i];
        if (is_exposed[value->id] && value->bound)
            LIST_PUSH(program->arena, results, value);
        for (int k = 0; k < value->operand_count; k++)
            is_exposed[value->operands[k]->id] |= is_exposed[value->id] && !value->bound;
    }
    return results;
}

/* Whether one of these reductions has a product within its terms, and all can be kept. A lone
 * reduction is an ordinary edge. */
static bool is_pass(const Passes *passes, IndexSet axes) {
    const Program *program = passes->draft->program;
    ValueList terms = {0};
    for (size_t i = 0; i < passes->results.count; i++) {
        const Value *result = passes->results.items[i];
        if (result->bound != axes)
            continue;
        if (!op_is_reduction(result->op) || !can_materialise(passes->draft, result))
            return false;
        LIST_PUSH(program->arena, terms, result->operands[0]);
    }
    ValueList parts = values_under(program, terms.items, terms.count);
    for (size_t i = 0; i < parts.count && terms.count > 1; i++)
        if (contraction_match(&(Contraction){0}, program, parts.items[i]))
            return true;
    return false;
}

static const Value *load_result(Program *program, const Value *value, const Value *original,
                                void *context) {
    (void)program;
    const Value *load = ((const Passes *)context)->loads[original->id];
    return load ? load : original->bound ? original : value;
}

bool separate_passes(Draft *draft) {
    Program *program = draft->program;
    Passes passes = {draft, outermost_reductions(draft),
                     .loads = ARENA_ARRAY(program->arena, const Value *, program->values.count)};
    /* The last pass stays with the statements. */
    IndexSet last = 0;
    for (size_t i = 0; i < passes.results.count; i++) {
        IndexSet axes = passes.results.items[i]->bound;
        if (is_pass(&passes, axes)) {
            last = last ? last : axes;
            draft->passes |= axes & ~last;
        }
    }
    if (!draft->passes)
        return false;

    StatementList *loose = loose_statements(draft);
    size_t written = loose->count;
    for (size_t i = passes.results.count; i-- > 0;) {
        const Value *result = passes.results.items[i];
        if (!(result->bound & ~draft->passes) && is_pass(&passes, result->bound))
            passes.loads[result->id] =
                materialise(draft, result, result->statement ? result->statement->name : "pass");
    }
    for (size_t i = 0; i < written; i++) {
        Statement *statement = edit_statement(draft, &loose->items[i]);
        statement->value = value_rewrite(program, statement->value, load_result, &passes);
    }
    return true;
}
