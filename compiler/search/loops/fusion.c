/* Fuses neighbouring indices into one, where every access walks both densely or has neither. For
 * y[n, c, h, w] = x[n, c, h, w] * scale[c], w then runs over all H * W elements of a plane and h
 * stays 0, so a short or odd W costs neither padding nor vectors. If H * W is odd too, c goes the
 * same way, and the small load becomes scale[w // (H * W)]. */
#include "compiler/search/loops/loops.h"

#include <math.h>
#include <string.h>

enum {
    MOST_FACTORS = 2 * MAX_RANK,
    MOST_GATHERED = 4, /* loads that each element does for itself, at a quotient or a remainder */
};

typedef struct {
    int outer, inner;
} Pair;

static IndexSet both_of(Pair pair) {
    return INDEX_BIT(pair.outer) | INDEX_BIT(pair.inner);
}

/* A product of a constant and other values. */
typedef struct {
    double constant;
    int count;
    const Value *factors[MOST_FACTORS];
} Monomial;

static void multiply(Monomial *product, const Value *value) {
    int64_t constant;
    if (value_is_integer(value, &constant)) {
        product->constant *= (double)constant;
    } else if (value->op == OP_MULTIPLY && value->depth <= MOST_FACTORS) {
        multiply(product, value->operands[0]);
        multiply(product, value->operands[1]);
    } else if (product->count == MOST_FACTORS) {
        product->constant = NAN;
    } else {
        int place = product->count++;
        for (; place && product->factors[place - 1]->id > value->id; place--)
            product->factors[place] = product->factors[place - 1];
        product->factors[place] = value;
    }
}

static bool is_product_of(const Value *whole, const Value *left, const Value *right) {
    Monomial a = {.constant = 1}, b = {.constant = 1};
    multiply(&a, whole);
    multiply(&b, left);
    multiply(&b, right);
    return a.constant == b.constant && a.constant < 0x1p53 &&
           !memcmp(a.factors, b.factors, sizeof a.factors);
}

/* Whether the subscript is the index itself, and its range is all that the dimension has. */
static bool covers_dimension(const Program *program, const Tensor *tensor, int d,
                             const Value *subscript, int index) {
    const Index *range = &program->indices.items[index];
    return subscript->op == OP_INDEX && subscript->ref == index &&
           (range->high == tensor->shape[d] || index_is_fused(program, index));
}

static bool is_zero(const Value *value) {
    int64_t constant;
    return value_is_integer(value, &constant) && constant == 0;
}

/* Whether the access walks the two as one. If so, `found` gets their dimensions. */
static bool is_dense(const Program *program, int number, const Value *const *subscripts, Pair pair,
                     int *found) {
    const Tensor *tensor = &program->tensors.items[number];
    int count = 0;
    for (int d = 0; d < tensor->rank; d++) {
        if (!(subscripts[d]->free & both_of(pair)))
            continue;
        if (count == 2)
            return false;
        found[count++] = d;
    }
    return count == 2 &&
           covers_dimension(program, tensor, found[0], subscripts[found[0]], pair.outer) &&
           covers_dimension(program, tensor, found[1], subscripts[found[1]], pair.inner) &&
           is_product_of(tensor->strides[found[0]], tensor->strides[found[1]],
                         program->indices.items[pair.inner].high);
}

static bool has_one_of(IndexSet indices, Pair pair) {
    return (indices & both_of(pair)) && (indices & both_of(pair)) != both_of(pair);
}

/* Whether it has no need of either index by itself. */
static bool value_allows(const Program *program, const Value *value, Pair pair) {
    if (value->op == OP_LOAD)
        return !(value->free & both_of(pair)) ||
               is_dense(program, value->ref, value->operands, pair, (int[2]){0});
    for (int i = 0; i < value->operand_count; i++)
        if (has_one_of(value->operands[i]->free, pair))
            return false;
    return !(value->bound & both_of(pair)) ||
           (op_is_reduction(value->op) && !has_one_of(value->bound, pair));
}

static bool statement_allows(const Program *program, const Statement *statement, Pair pair,
                             bool divides) {
    if (!statement_writes(statement))
        return true;
    IndexSet subscripted = 0;
    for (int d = 0; d < program->tensors.items[statement->tensor].rank; d++)
        subscripted |= statement->subscripts[d]->free;
    if ((subscripted & both_of(pair)) &&
        !is_dense(program, statement->tensor, statement->subscripts, pair, (int[2]){0}))
        return false;
    return divides ||
           !(has_one_of(statement->axes, pair) || has_one_of(statement->value->free, pair) ||
             (statement->guard && has_one_of(statement->guard->free, pair)));
}

/* A host plan counts in 32 bits, which a product of open sizes may exceed. */
static bool ranges_allow(const Sketch *sketch, Pair pair) {
    const Program *program = sketch->program;
    const Index *a = &program->indices.items[pair.outer], *b = &program->indices.items[pair.inner];
    IndexSet all = 0;
    for (size_t i = 0; i < program->indices.count; i++)
        all |= INDEX_BIT(i);
    double first = (double)index_fixed_extent(program, pair.outer);
    double second = (double)index_fixed_extent(program, pair.inner);
    return pair.outer != pair.inner && a->kind == b->kind && is_zero(a->low) && is_zero(b->low) &&
           !index_is_fused(program, pair.outer) &&
           !(bounds_indices(program, all) & both_of(pair)) &&
           !sketch->options.tile[pair.outer].value && !sketch->options.tile[pair.inner].value &&
           (first >= 0 && second >= 0 ? first * second < (double)EXTENT_LIMIT
                                      : schedule_is_round_robin(sketch));
}

/* Whether vectors are worth a division by a constant for each element. They are in an elementwise
 * program whose rows are not aligned, if only a few small loads need the two indices apart. */
static bool is_worth_dividing(const Program *program, const ValueList *live, Pair pair, int bytes) {
    int64_t row = index_fixed_extent(program, pair.inner);
    int gathered = 0;
    if (row <= 1 || row * bytes % VECTOR_BYTES == 0 || (both_of(pair) & ~program->tasks))
        return false;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        if (value->bound)
            return false;
        if (value->op != OP_LOAD || value_allows(program, value, pair))
            continue;
        if (!has_one_of(value->free, pair) || ++gathered > MOST_GATHERED)
            return false;
        /* No remainder may run on through other dimensions, as a fused index does. */
        for (int d = 0; d < value->operand_count; d++)
            if (value->operands[d]->op == OP_INDEX &&
                index_is_fused(program, value->operands[d]->ref))
                return false;
    }
    return true;
}

static bool can_fuse(const Sketch *sketch, const ValueList *live, Pair pair, int bytes) {
    const Program *program = sketch->program;
    if (!ranges_allow(sketch, pair))
        return false;
    bool divides = is_worth_dividing(program, live, pair, bytes), allowed = true;
    for (size_t i = 0; i < live->count && allowed && !divides; i++)
        allowed = value_allows(program, live->items[i], pair);
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count && allowed; j++)
            allowed = statement_allows(program, body->items[j], pair, divides);
    }
    return allowed;
}

/* Gives an access that was dense its new subscripts. */
static void flatten(Program *program, int tensor, const Value *const *before, Pair pair,
                    const Value **after) {
    int found[2];
    if (!is_dense(program, tensor, before, pair, found))
        return;
    after[found[0]] = value_integer(program, 0);
    after[found[1]] = value_index(program, pair.inner);
}

static const Value *use_fused(Program *program, const Value *value, const Value *original,
                              void *context) {
    Pair pair = *(const Pair *)context;
    if (original->op == OP_INDEX && (original->free & both_of(pair)))
        return value_binary(program, original->ref == pair.outer ? OP_FLOOR_DIVIDE : OP_MODULO,
                            value_index(program, pair.inner),
                            program->indices.items[pair.inner].high);
    if (original->op == OP_LOAD) {
        const Value *subscripts[MAX_RANK];
        for (int d = 0; d < value->operand_count; d++)
            subscripts[d] = value->operands[d];
        flatten(program, value->ref, original->operands, pair, subscripts);
        return value_load(program, value->ref, subscripts);
    }
    if (!(value->bound & INDEX_BIT(pair.outer)))
        return value;
    return value_reduce(program, value->op, value->bound & ~INDEX_BIT(pair.outer),
                        value->operands[0]);
}

static void fuse(Sketch *sketch, Pair pair) {
    Program *program = sketch->program;
    const Program *before = program_copy(program);
    program_rewrite(program, use_fused, &pair);
    for (size_t i = 0; i < program->stages.count; i++) {
        StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++) {
            if (!statement_writes(body->items[j]))
                continue;
            Statement *store = arena_copy(program->arena, body->items[j], 1, sizeof *store);
            flatten(program, store->tensor, before->stages.items[i].body.items[j]->subscripts, pair,
                    store->subscripts);
            body->items[j] = store;
        }
    }
    Index *outer = &program->indices.items[pair.outer],
          *inner = &program->indices.items[pair.inner];
    inner->name = arena_format(program->arena, "%s*%s", outer->name, inner->name);
    inner->high = value_binary(program, OP_MULTIPLY, outer->high, inner->high);
    outer->high = value_integer(program, 1);

    IndexProfile *profile = sketch->profile;
    double extent = sketch->extents[pair.inner] *= sketch->extents[pair.outer];
    profile[pair.inner] = (IndexProfile){profile[pair.outer].known && profile[pair.inner].known,
                                         extent, .longest = (int64_t)fmin(extent, 0x1p62)};
    profile[pair.outer] = (IndexProfile){true, sketch->extents[pair.outer] = 1, .longest = 1};
}

/* The index of an access's last dimension with that of the one before, if the others allow it. */
static bool fuse_along(Sketch *sketch, const ValueList *live, int number,
                       const Value *const *subscripts) {
    const Tensor *tensor = &sketch->program->tensors.items[number];
    int last = tensor->rank - 1, d = last - 1;
    while (d >= 0 && is_zero(subscripts[d]))
        d--;
    if (d < 0 || subscripts[d]->op != OP_INDEX || subscripts[last]->op != OP_INDEX)
        return false;
    Pair pair = {subscripts[d]->ref, subscripts[last]->ref};
    if (!can_fuse(sketch, live, pair, type_bytes(tensor->type)))
        return false;
    fuse(sketch, pair);
    return true;
}

static bool fuse_one_pair(Sketch *sketch) {
    const Program *program = sketch->program;
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i]->op == OP_LOAD &&
            fuse_along(sketch, &live, live.items[i]->ref, live.items[i]->operands))
            return true;
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++)
            if (statement_writes(body->items[j]) &&
                fuse_along(sketch, &live, body->items[j]->tensor, body->items[j]->subscripts))
                return true;
    }
    return false;
}

/* TMA holds each subscript to its own dimension, and the width of a sum of integers
 * follows from a bound on the lengths of its axes. */
static bool has_unsuitable_contraction(const Program *program) {
    ValueList live = values_live(program);
    Contraction contraction;
    for (size_t i = 0; i < live.count; i++)
        if (contraction_match(&contraction, program, live.items[i]) &&
            ((contraction.own[0] | contraction.own[1]) || !type_is_float(contraction.type)))
            return true;
    return false;
}

void fuse_indices(Sketch *sketch) {
    const Program *program = sketch->program;
    if (first_fold(program) >= 0 || has_unsuitable_contraction(program))
        return;
    while (fuse_one_pair(sketch))
        continue;
}
