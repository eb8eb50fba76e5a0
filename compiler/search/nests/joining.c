/* Joins the two axes of a product that goes through a ragged number of blocks, as attention does
 * when it is written a page at a time. A fold can walk the joint axis in chunks of any length, and
 * SMs can share it. */
#include "compiler/search/loops/loops.h"
#include "compiler/search/nests/linear.h"
#include "compiler/search/nests/spelling.h"
#include "ir/index/bounds.h"

enum { LONGEST_BLOCK = 1024 };
/* The positions of a block with a greater number might wrap. No call can walk that far. */
static const int64_t FARTHEST_BLOCK = INT64_MAX / 2 / LONGEST_BLOCK;

/* The joint axis keeps the number of the blocks' axis. */
typedef struct {
    int blocks, within;
    int64_t length;
} Joint;

static bool is_near(const Program *program, const Value *bound) {
    ValueRange range = value_range(program, bound);
    return range.low >= (double)-FARTHEST_BLOCK && range.high <= (double)FARTHEST_BLOCK;
}

static bool find_joint(const Program *program, const ValueList *live, IndexSet axes, Joint *joint) {
    IndexSet ragged = 0;
    FOR_EACH_INDEX (axis, axes)
        ragged |= bounds_indices(program, INDEX_BIT(axis)) ? INDEX_BIT(axis) : 0;
    if (__builtin_popcountll(axes) != 2 || __builtin_popcountll(ragged) != 1 ||
        (axes & ~inner_axes(program)))
        return false;
    *joint = (Joint){innermost(ragged), innermost(axes & ~ragged),
                     .length = index_fixed_extent(program, innermost(axes & ~ragged))};
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        if ((value->bound & axes) && ((axes & ~value->bound) || !is_plain_reduction(value)))
            return false;
    }
    return joint->length > 1 && joint->length <= LONGEST_BLOCK &&
           starts_at_zero(program, joint->within) &&
           is_near(program, program->indices.items[joint->blocks].low);
}

/* t // n * n + t % n is t. */
static const Value *join_digits(Program *program, const Value *value, const Joint *joint) {
    const Value *position = value_index(program, joint->blocks);
    const Value *block = value_with(program, OP_FLOOR_DIVIDE, position, joint->length);
    const Value *within = value_with(program, OP_MODULO, position, joint->length);
    Linear sum = {0};
    if (!add_multiple(&sum, block, 0) || !add_multiple(&sum, within, 0) ||
        !add_multiple(&sum, value, 1) || !sum.factors[1] ||
        sum.factors[0] != sum.factors[1] * joint->length)
        return value;
    const Value *joined =
        plus_multiple(program, value_integer(program, 0), position, sum.factors[1]);
    for (int i = 2; i < sum.count; i++)
        joined = plus_multiple(program, joined, sum.values[i], sum.factors[i]);
    return value_with(program, OP_ADD, joined, sum.constant);
}

static const Value *use_joint(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)original;
    const Joint *joint = context;
    if (value->op == OP_INDEX && (value->ref == joint->blocks || value->ref == joint->within))
        return value_with(program, value->ref == joint->blocks ? OP_FLOOR_DIVIDE : OP_MODULO,
                          value_index(program, joint->blocks), joint->length);
    if (value->bound & INDEX_BIT(joint->within))
        return value_reduce(program, value->op, value->bound & ~INDEX_BIT(joint->within),
                            value->operands[0]);
    bool adds = (value->op == OP_ADD || value->op == OP_SUBTRACT) && value->type == TYPE_I64;
    return adds ? join_digits(program, value, joint) : value;
}

static void join(Program *program, Joint joint) {
    program_rewrite(program, use_joint, &joint);
    Index *range = &program->indices.items[joint.blocks];
    if (!is_near(program, range->high))
        range->high =
            value_with(program, OP_MAX, value_with(program, OP_MIN, range->high, FARTHEST_BLOCK),
                       -FARTHEST_BLOCK);
    range->low = value_with(program, OP_MULTIPLY, range->low, joint.length);
    range->high = value_with(program, OP_MULTIPLY, range->high, joint.length);
    for (size_t i = 0; i < program->stages.count; i++) {
        StatementList *body = &program->stages.items[i].body;
        for (size_t k = 0; k < body->count; k++) {
            Statement *statement = arena_copy(program->arena, body->items[k], 1, sizeof *statement);
            if (statement->axes & INDEX_BIT(joint.within))
                statement->axes =
                    (statement->axes & ~INDEX_BIT(joint.within)) | INDEX_BIT(joint.blocks);
            body->items[k] = statement;
        }
    }
}

IndexSet join_blocks(Program *program) {
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count && first_fold(program) < 0; i++) {
        Joint joint;
        if (contraction_match(&(Contraction){0}, program, live.items[i]) &&
            find_joint(program, &live, live.items[i]->bound, &joint)) {
            join(program, joint);
            return INDEX_BIT(joint.blocks);
        }
    }
    return 0;
}
