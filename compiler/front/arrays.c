/* Arrays of tensors, such as `gain[LAYERS]: bf16[D]`. Each element is an argument of its own. */
#include "compiler/front/checker.h"

#include <inttypes.h>

int array_length(const ArrayShape *shape) {
    int length = 1;
    for (int i = 0; i < shape->rank; i++)
        length *= shape->extents[i];
    return length;
}

const char *element_name(const Checker *checker, const char *array, const ArrayShape *shape,
                         int place) {
    int inner = array_length(shape);
    for (int i = 0; i < shape->rank; i++) {
        inner /= shape->extents[i];
        array = arena_format(checker->arena, "%s.%d", array, place / inner % shape->extents[i]);
    }
    return array;
}

bool check_fixed_integer(Checker *checker, const Term *term, const char *what, int64_t *integer) {
    const Value *value = term->kind == TERM_RANGE ? NULL : check_integer(checker, term, what);
    if (value ? value_is_integer(value, integer) : term->kind != TERM_RANGE)
        return value;
    return REFUSE(checker, term_start(term),
                  "it may use numbers, consts and the indices of loops, but no size or scalar",
                  "%s must be one constant", what);
}

bool check_array_shape(Checker *checker, const Term *key, ArrayShape *shape) {
    if (!checker->is_graph)
        return REFUSE(checker, key->location, "stack them along a further dimension of one tensor",
                      "only a graph can have an array of tensors");
    if (!key->count || key->count > MAX_RANK)
        return REFUSE(checker, key->location, "write it as in 'gain[LAYERS]: bf16[D]'",
                      "an array has from 1 to %d dimensions", MAX_RANK);
    ArrayShape found = {0};
    for (; found.rank < key->count; found.rank++) {
        int64_t extent = 0;
        if (!check_fixed_integer(checker, key->operands[found.rank], "the length of an array",
                                 &extent))
            return false;
        if (extent < 1 || extent > LIMIT_GRAPH_TENSORS / array_length(&found))
            return REFUSE(checker, term_start(key->operands[found.rank]),
                          "check the consts that it uses, and any -D",
                          "an array has from 1 to %d tensors, so this length cannot be %" PRId64,
                          LIMIT_GRAPH_TENSORS, extent);
        found.extents[found.rank] = (int)extent;
    }
    *shape = found;
    return true;
}
