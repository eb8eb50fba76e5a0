/* Proves that a program stores every element of an output, from the form of one store's subscripts:
 * each is an index that runs over its dimension, or digits of it, as in out[b, h * G + g]. */
#include "compiler/graph/graph.h"

#include "ir/index/build.h"

/* An expression of the sizes; or, without one, a number. */
typedef struct {
    const Value *value;
    int64_t number;
} Extent;

static Extent extent_of(const Value *value) {
    int64_t number;
    return value_is_integer(value, &number) ? (Extent){NULL, number} : (Extent){value, 0};
}

static bool extents_equal(Extent one, Extent other) {
    return one.value == other.value && one.number == other.number;
}

static bool divide(Extent *quotient, Extent whole, Extent part) {
    if (!whole.value && !part.value && part.number > 0 && whole.number % part.number == 0) {
        *quotient = (Extent){NULL, whole.number / part.number};
        return true;
    }
    for (int i = 0; whole.value && whole.value->op == OP_MULTIPLY && i < 2; i++) {
        *quotient = extent_of(whole.value->operands[!i]);
        if (extents_equal(extent_of(whole.value->operands[i]), part))
            return true;
    }
    return false;
}

/* Whether the subscript takes each value from 0 up to the extent, whatever the indices in `*used`
 * are. If so, it adds its own to those. */
static bool runs_over(const Program *program, const Value *subscript, Extent extent,
                      IndexSet *used) {
    static const Extent zero = {NULL, 0}, one = {NULL, 1};
    if (subscript->op == OP_INDEX) {
        const Index *index = &program->indices.items[subscript->ref];
        bool is_new = !(*used & INDEX_BIT(subscript->ref));
        *used |= INDEX_BIT(subscript->ref);
        return is_new && extents_equal(extent_of(index->low), zero) &&
               extents_equal(extent_of(index->high), extent);
    }
    for (int side = 0; subscript->op == OP_ADD && side < 2; side++) {
        const Value *product = subscript->operands[side], *low = subscript->operands[!side];
        for (int i = 0; product->op == OP_MULTIPLY && i < 2; i++) {
            Extent radix = extent_of(product->operands[i]), rest;
            IndexSet digits = *used;
            if (divide(&rest, extent, radix) && runs_over(program, low, radix, &digits) &&
                runs_over(program, product->operands[!i], rest, &digits)) {
                *used = digits;
                return true;
            }
        }
    }
    return extents_equal(extent_of(subscript), zero) && extents_equal(extent, one);
}

static bool is_never_empty(const Index *index) {
    int64_t low, high;
    return value_is_integer(index->low, &low) && value_is_integer(index->high, &high) && low < high;
}

static bool statement_stores_all(const Program *program, const Statement *statement, int tensor) {
    if (statement->kind != STATEMENT_STORE || statement->tensor != tensor || statement->guard)
        return false;
    const Tensor *declared = &program->tensors.items[tensor];
    IndexSet used = 0;
    for (int i = 0; i < declared->rank; i++)
        if (!runs_over(program, statement->subscripts[i], extent_of(declared->shape[i]), &used))
            return false;
    for (int i = 0; i < (int)program->indices.count; i++) {
        const Index *index = &program->indices.items[i];
        bool repeats_it = index->kind == INDEX_TASK || statement->axes & INDEX_BIT(i);
        if (repeats_it && !(used & INDEX_BIT(i)) && !is_never_empty(index))
            return false;
    }
    return true;
}

bool program_stores_all(const Program *program, int tensor) {
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        for (size_t n = 0; stage->kind == STAGE_MAP && n < stage->body.count; n++)
            if (statement_stores_all(program, stage->body.items[n], tensor))
                return true;
    }
    return false;
}
