/* Where a product goes to a temporary and is then reduced along a long axis, as for a batch norm,
 * the product's own nest takes the statistics of each block of that axis while it holds them. A
 * small nest combines the blocks, so the temporary is read only once more.
 *
 * A softmax's sum is taken at the block's own maximum, and squared deviations are taken from the
 * block's own mean. Both are corrected when the blocks are combined. */
#include "compiler/normalize/normalize.h"
#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/moments.h"
#include "compiler/search/nests/rewrites.h"

enum { BLOCK_LENGTH = 256, FEWEST_BLOCKS = 4 }; /* the longest side of a product's tile */

typedef struct {
    const Value *value, *replacement;
} Pair;

typedef LIST(Pair) PairList;

typedef struct {
    Draft *draft;
    const Value *result, *load; /* of the product's nest, and from its temporary */
    int axis, block, offset;
    const Value *position, *count; /* along the axis; and the points that the block has */
    PairList stored;               /* the blocks' parts, and their loads */
    PairList combined;             /* the program's reductions, and the same from those loads */
} Blocks;

static const Value *find_replacement(const PairList *pairs, const Value *value) {
    for (size_t i = 0; i < pairs->count; i++)
        if (pairs->items[i].value == value)
            return pairs->items[i].replacement;
    return NULL;
}

static bool has_reduction(const Program *program, const Value *value) {
    return reduces_along(program, value, ~(IndexSet)0);
}

/* Whether it reduces the temporary along one long axis, and keeps all the others. */
static bool reduces_result(const Blocks *blocks, const Value *value) {
    const Program *program = blocks->draft->program;
    return is_plain_reduction(value) && __builtin_popcountll(value->bound) == 1 &&
           (value->free | value->bound) == blocks->load->free &&
           has_range_at_launch(program, value->bound) &&
           workload_points(blocks->draft, value->bound) >= FEWEST_BLOCKS * BLOCK_LENGTH &&
           value_is_under(program, blocks->load, value->operands, 1);
}

static const Value *in_block(const Blocks *blocks, const Value *value) {
    Program *program = blocks->draft->program;
    return value_replace_index(program, value_replace(program, value, blocks->load, blocks->result),
                               blocks->axis, blocks->position);
}

/* Reduces a term that is already written for the block, as `like` does. */
static const Value *over_block(const Blocks *blocks, const Value *like, const Value *term) {
    Program *program = blocks->draft->program;
    if (index_fixed_extent(program, blocks->axis) % BLOCK_LENGTH)
        term = value_select(
            program,
            value_binary(program, OP_LESS, value_index(program, blocks->offset), blocks->count),
            term, value_constant(program, like->type, reduction_identity(like)));
    return value_reduce(program, like->op, INDEX_BIT(blocks->offset), term);
}

static const Value *over_blocks(const Blocks *blocks, const Value *like, const Value *term) {
    return value_reduce(blocks->draft->program, like->op, INDEX_BIT(blocks->block), term);
}

static const Value *stored(Blocks *blocks, const Value *part) {
    if (!find_replacement(&blocks->stored, part))
        LIST_PUSH(blocks->draft->program->arena, blocks->stored,
                  (Pair){part, materialise(blocks->draft, part, "block_parts")});
    return find_replacement(&blocks->stored, part);
}

static const Value *plain_part(const Blocks *blocks, const Value *reduction) {
    return over_block(blocks, reduction, in_block(blocks, reduction->operands[0]));
}

/* NULL unless the reduction follows an extreme that is taken by blocks. */
static const Value *combine_at_extreme(Blocks *blocks, const Value *reduction) {
    Program *program = blocks->draft->program;
    const Value *extreme = followed_extreme(program, reduction);
    const Value *final = extreme ? find_replacement(&blocks->combined, extreme) : NULL;
    if (!final || has_reduction(program, extreme->operands[0]))
        return NULL;
    const Value *own = plain_part(blocks, extreme);
    const Value *term =
        term_at_extreme(program, reduction, in_block(blocks, reduction->operands[0]), own);
    const Value *moved =
        move_to_extreme(program, reduction, stored(blocks, over_block(blocks, reduction, term)),
                        stored(blocks, own), final);
    return result_at_extreme(program, reduction, over_blocks(blocks, reduction, moved), final);
}

static const Value *use_combined(Program *program, const Value *value, const Value *original,
                                 void *context) {
    (void)program;
    const Value *combined = find_replacement(&((const Blocks *)context)->combined, original);
    return combined ? combined : value;
}

/* NULL unless it is a sum of (x - m)^2. With c the block's mean, a block adds
 * sum((x - c)^2) + (c - m) * (2 * sum(x - c) + count * (c - m)). */
static const Value *combine_squares(Blocks *blocks, const Value *sum) {
    Program *program = blocks->draft->program;
    const Value *core = unscaled(sum->operands[0], sum->bound), *two = value_real(program, 2);
    bool is_square = core->op == OP_POW        ? core->operands[1] == two
                     : core->op == OP_MULTIPLY ? core->operands[1] == core->operands[0]
                                               : false;
    const Value *deviation = is_square ? core->operands[0] : core;
    if (sum->op != OP_SUM || sum->type != TYPE_F32 || !is_square || deviation->op != OP_SUBTRACT ||
        (deviation->operands[1]->free & sum->bound) ||
        has_reduction(program, scaled_like(program, sum, deviation->operands[0])))
        return NULL;

    const Value *x = in_block(blocks, deviation->operands[0]);
    const Value *count = value_cast(program, TYPE_F32, blocks->count);
    const Value *centre = value_binary(program, OP_DIVIDE, over_block(blocks, sum, x), count);
    const Value *own = value_binary(program, OP_SUBTRACT, x, centre);
    const Value *squares = scaled_like(program, sum, value_binary(program, OP_MULTIPLY, own, own));
    const Value *moment = stored(blocks, over_block(blocks, sum, squares));
    const Value *residue = stored(blocks, over_block(blocks, sum, own));

    const Value *shift =
        value_binary(program, OP_SUBTRACT, stored(blocks, centre),
                     value_rewrite(program, deviation->operands[1], use_combined, blocks));
    const Value *moved =
        value_binary(program, OP_ADD, value_binary(program, OP_MULTIPLY, two, residue),
                     value_binary(program, OP_MULTIPLY, count, shift));
    const Value *correction =
        value_binary(program, OP_MULTIPLY, scaled_like(program, sum, shift), moved);
    return keep_sign(program, sum,
                     over_blocks(blocks, sum, value_binary(program, OP_ADD, moment, correction)));
}

static const Value *reduce_by_blocks(Program *program, const Value *value, const Value *original,
                                     void *context) {
    Blocks *blocks = context;
    if (original->bound != INDEX_BIT(blocks->axis) || !reduces_result(blocks, original))
        return value;
    program->location = original->location;
    program->statement = original->statement;
    const Value *combined =
        has_reduction(program, original->operands[0])
            ? combine_at_extreme(blocks, original)
            : over_blocks(blocks, original, stored(blocks, plain_part(blocks, original)));
    combined = combined ? combined : combine_squares(blocks, original);
    if (!combined)
        return value;
    LIST_PUSH(program->arena, blocks->combined, (Pair){original, combined});
    return materialise(blocks->draft, combined, "statistic");
}

static bool cut_axis(Blocks *blocks) {
    Draft *draft = blocks->draft;
    Program *program = draft->program;
    Index whole = program->indices.items[blocks->axis];
    const Value *extent = extent_of(program, blocks->axis);
    const Value *length = value_integer(program, BLOCK_LENGTH);
    blocks->block = add_axis(draft, arena_format(program->arena, "%s_block", whole.name),
                             divided_up(program, extent, BLOCK_LENGTH));
    blocks->offset = add_axis(draft, arena_format(program->arena, "%s_offset", whole.name), length);
    if (blocks->offset < 0)
        return false;
    const Value *start =
        value_binary(program, OP_MULTIPLY, value_index(program, blocks->block), length);
    blocks->position =
        value_binary(program, OP_ADD, value_binary(program, OP_ADD, whole.low, start),
                     value_index(program, blocks->offset));
    blocks->count = index_fixed_extent(program, blocks->axis) % BLOCK_LENGTH
                        ? value_binary(program, OP_MIN, length,
                                       value_binary(program, OP_SUBTRACT, extent, start))
                        : length;
    return true;
}

/* What the last block stores beyond the temporary is dropped. */
static void store_by_blocks(const Blocks *blocks, Statement *store) {
    store->value = in_block(blocks, store->value);
    for (int d = 0; d < blocks->load->operand_count; d++)
        store->subscripts[d] = in_block(blocks, store->subscripts[d]);
    store->axes ^= INDEX_BIT(blocks->axis) | INDEX_BIT(blocks->block) | INDEX_BIT(blocks->offset);
}

bool is_result_of_product(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = parts.count; i-- > 0;) {
        Contraction contraction;
        if (parts.items[i]->bound)
            return parts.items[i]->free == value->free &&
                   contraction_match(&contraction, program, parts.items[i]) && contraction.own[0] &&
                   contraction.own[1];
    }
    return false;
}

static bool take_statistics_of(Draft *draft, size_t place) {
    const Statement *store = loose_statements(draft)->items[place];
    Blocks blocks = {draft, store->value,
                     value_load(draft->program, store->tensor, store->subscripts), .axis = -1};
    ValueList live = values_live(draft->program);
    for (size_t i = 0; i < live.count && blocks.axis < 0; i++)
        if (reduces_result(&blocks, live.items[i]) &&
            !has_reduction(draft->program, live.items[i]->operands[0]))
            blocks.axis = innermost(live.items[i]->bound);
    if (blocks.axis < 0 || !cut_axis(&blocks) || !in_block(&blocks, store->value))
        return false;
    rewrite_draft(draft, reduce_by_blocks, &blocks);
    store_by_blocks(&blocks, edit_statement(draft, &loose_statements(draft)->items[place]));
    draft->row_blocks = INDEX_BIT(blocks.block);
    return true;
}

bool take_statistics_in_blocks(Draft *draft) {
    const StatementList *loose = loose_statements(draft);
    for (size_t i = loose->count; i-- > 0;) {
        const Statement *store = loose->items[i];
        if (store->kind == STATEMENT_STORE && is_temporary(draft, store->tensor) &&
            store->axes == store->value->free && __builtin_popcountll(store->axes) <= MAX_RANK &&
            has_range_at_launch(draft->program, store->axes) &&
            is_result_of_product(draft->program, store->value) && take_statistics_of(draft, i))
            return true;
    }
    return false;
}
