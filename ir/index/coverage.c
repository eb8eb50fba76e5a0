#include "ir/index/coverage.h"

#include "ir/index/build.h"

#include <string.h>

enum { MOST_FACTORS = 8, MOST_TERMS = 8 };

/* A constant times other values, which are sorted by id so that equal products compare equal. */
typedef struct {
    int64_t constant;
    int count;
    uint32_t factors[MOST_FACTORS];
} Product;

/* A subscript, as a sum of indices times their coefficients. */
typedef struct {
    int count;
    int indices[MOST_TERMS];
    Product coefficients[MOST_TERMS];
} Terms;

static const Product one = {.constant = 1};

static bool multiply(Product *product, const Value *value) {
    int64_t integer;
    if (value_is_integer(value, &integer))
        return !__builtin_mul_overflow(product->constant, integer, &product->constant);
    if (value->op == OP_MULTIPLY)
        return multiply(product, value->operands[0]) && multiply(product, value->operands[1]);
    if (value->free || product->count == MOST_FACTORS)
        return false;
    int place = product->count++;
    for (; place > 0 && product->factors[place - 1] > value->id; place--)
        product->factors[place] = product->factors[place - 1];
    product->factors[place] = value->id;
    return true;
}

static bool products_equal(const Product *a, const Product *b) {
    return a->constant == b->constant && a->count == b->count &&
           memcmp(a->factors, b->factors, sizeof a->factors) == 0;
}

static bool is_zero(const Value *value) {
    int64_t integer;
    return value_is_integer(value, &integer) && integer == 0;
}

static bool add_terms(Terms *terms, const Value *value, Product coefficient) {
    const Value *const *operands = value->operands;
    if (value->op == OP_ADD)
        return add_terms(terms, operands[0], coefficient) &&
               add_terms(terms, operands[1], coefficient);
    if (value->op == OP_MULTIPLY) {
        int varying = operands[0]->free ? 0 : 1;
        return multiply(&coefficient, operands[1 - varying]) &&
               add_terms(terms, operands[varying], coefficient);
    }
    if (value->op != OP_INDEX || terms->count == MOST_TERMS)
        return is_zero(value);
    terms->indices[terms->count] = value->ref;
    terms->coefficients[terms->count++] = coefficient;
    return true;
}

/* Whether the subscript's indices are the digits of a number that runs from 0 to `extent` - 1. It
 * takes them out of `unused`. Two negative ranges could have the right product, and be empty. */
static bool counts_through(const Program *program, const Value *subscript, const Value *extent,
                           IndexSet *unused) {
    Terms terms = {0};
    Product reached = one, wanted = one;
    if (!add_terms(&terms, subscript, one) || !multiply(&wanted, extent))
        return false;
    for (int digit = 0; digit < terms.count; digit++) {
        int next = 0;
        while (next < terms.count && !(*unused & INDEX_BIT(terms.indices[next]) &&
                                       products_equal(&terms.coefficients[next], &reached)))
            next++;
        if (next == terms.count)
            return false;
        const Index *index = &program->indices.items[terms.indices[next]];
        const Value *high = index->high;
        bool never_negative = (high->op == OP_CONSTANT && high->constant.integer >= 0) ||
                              (high->op == OP_SYMBOL && program->symbols.items[high->ref].is_size);
        bool is_last = digit + 1 == terms.count;
        if (!is_zero(index->low) || !(never_negative || is_last) || !multiply(&reached, high))
            return false;
        *unused &= ~INDEX_BIT(terms.indices[next]);
    }
    return products_equal(&reached, &wanted);
}

bool store_covers(const Program *program, const Statement *store, IndexSet indices) {
    if (store->kind != STATEMENT_STORE || store->guard)
        return false;
    const Tensor *tensor = &program->tensors.items[store->tensor];
    IndexSet unused = indices | store->axes;
    for (int i = 0; i < tensor->rank; i++)
        if (!counts_through(program, store->subscripts[i], tensor->shape[i], &unused))
            return false;
    /* The store does not run if any other range is empty. */
    FOR_EACH_INDEX (other, unused) {
        const Index *index = &program->indices.items[other];
        int64_t low, high;
        if (!value_is_integer(index->low, &low) || !value_is_integer(index->high, &high) ||
            high <= low)
            return false;
    }
    return true;
}

IndexSet stage_indices(const Program *program, const Stage *stage) {
    return program->tasks | (stage->over >= 0 ? INDEX_BIT(stage->over) : 0);
}

void mark_fully_stored_outputs(Program *program) {
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        for (size_t k = 0; k < stage->body.count; k++) {
            const Statement *store = stage->body.items[k];
            if (store->kind != STATEMENT_STORE && store->kind != STATEMENT_ADD)
                continue;
            Tensor *tensor = &program->tensors.items[store->tensor];
            tensor->fully_stored |= tensor->starts_at_zero ||
                                    (tensor->role == ROLE_OUTPUT &&
                                     store_covers(program, store, stage_indices(program, stage)));
        }
    }
}
