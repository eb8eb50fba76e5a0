/* What the static rules need to know of a value, found once for each in the order of building. */
#include "compiler/front/checker.h"

static const Traits *known(const Checker *checker, const Value *value) {
    return &checker->traits.items[value->id];
}

static bool is_chunk(const Checker *checker, int index) {
    return checker->program->indices.items[index].kind == INDEX_CHUNK;
}

/* What the axes that a value binds add to its traits. */
static void add_bound_axes(const Checker *checker, const Value *value, Traits *traits) {
    int operand = 0;
    FOR_EACH_INDEX (axis, value->bound) {
        operand++;
        if (!is_chunk(checker, axis))
            continue;
        if (value->op != OP_REINDEX)
            traits->knows_chunk = true;
        else if (!known(checker, value->operands[operand])->knows_chunk)
            traits->stray = value;
    }
}

static Traits derive_traits(const Checker *checker, const Value *value) {
    Traits traits = {.loaded = value->op == OP_LOAD, .ragged = value->op == OP_LOAD};
    bool is_guard = value->op == OP_SELECT || value->op == OP_AND || value->op == OP_OR;
    bool guarded = is_guard && known(checker, value->operands[0])->knows_chunk;
    for (int i = 0; i < value->operand_count; i++) {
        const Traits *operand = known(checker, value->operands[i]);
        traits.loaded |= operand->loaded;
        traits.ragged |= operand->ragged;
        traits.knows_chunk |= operand->knows_chunk;
        if (!traits.stray && (i == 0 || !guarded))
            traits.stray = operand->stray;
    }
    add_bound_axes(checker, value, &traits);
    if (value->op == OP_INDEX) {
        const Index *index = &checker->program->indices.items[value->ref];
        traits.ragged = known(checker, index->low)->ragged || known(checker, index->high)->ragged;
    } else if (!value->operand_count) {
        traits.knows_chunk = value->transient;
    }
    return traits;
}

Traits traits_of(Checker *checker, const Value *value) {
    while (checker->traits.count <= value->id)
        LIST_PUSH(checker->arena, checker->traits,
                  derive_traits(checker, checker->program->values.items[checker->traits.count]));
    return *known(checker, value);
}
