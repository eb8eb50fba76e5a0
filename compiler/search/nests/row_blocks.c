/* Lets one read of a large tensor serve both the statements along its rows and the reductions down
 * its columns, as in the backward pass of a norm. The rows are cut into blocks. One nest takes a
 * block at a time, does the statements, and keeps the block's part of each column; another reduces
 * those parts. */
#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/rewrites.h"

#include <math.h>

enum {
    FEWEST_BYTES = 16 << 20, /* a smaller tensor is still in the L2 cache for a second read */
    SHORTEST_BLOCK = 32,     /* with fewer rows, the parts cost about as much as that read */
    BLOCKS_PER_SM = 4,
};

typedef struct {
    Draft *draft;
    IndexSet rows, columns;
    int index, block, offset;
    const Value *position, *inside; /* of `index`, from the block and the offset within it */
} RowBlocks;

/* Whether no row needs another. A scan along one would leave no registers for the columns. */
static bool takes_rows_apart(const RowBlocks *blocks, const Value *const *roots, size_t count) {
    ValueList parts = values_under(blocks->draft->program, roots, count);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->bound & blocks->rows) || op_is_scan(parts.items[i]->op) ||
            is_halo_read(blocks->draft->program, parts.items[i]))
            return false;
    return true;
}

static bool is_column_reduction(const RowBlocks *blocks, const Value *value) {
    return is_plain_reduction(value) && value->bound == blocks->rows &&
           value->free == blocks->columns && takes_rows_apart(blocks, value->operands, 1);
}

static bool is_row_statement(const RowBlocks *blocks, const Statement *statement) {
    ValueList roots = {0};
    statement_roots(blocks->draft->program, statement, &roots);
    return statement->kind == STATEMENT_STORE &&
           (statement->axes & ~blocks->columns) == blocks->rows &&
           takes_rows_apart(blocks, roots.items, roots.count);
}

static bool is_large_load(const Draft *draft, const Value *value) {
    return value->op == OP_LOAD && has_range_at_launch(draft->program, value->free) &&
           __builtin_popcountll(value->free) <= MAX_RANK &&
           workload_points(draft, value->free) * type_bytes(value->type) >= FEWEST_BYTES;
}

static bool is_read_along_rows(const RowBlocks *blocks, const Value *load) {
    const StatementList *loose = loose_statements(blocks->draft);
    for (size_t i = 0; i < loose->count; i++)
        if (is_row_statement(blocks, loose->items[i]) &&
            value_is_under(blocks->draft->program, load, &loose->items[i]->value, 1))
            return true;
    return false;
}

/* Finds the rows and columns, of which the last lies along memory. */
static bool find_shared_read(RowBlocks *blocks) {
    const Program *program = blocks->draft->program;
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i];
        blocks->rows = value->bound;
        blocks->columns = value->free;
        ValueList parts =
            is_column_reduction(blocks, value) ? values_under(program, &value, 1) : (ValueList){0};
        for (size_t k = 0; k < parts.count; k++) {
            const Value *load = parts.items[k];
            if (load->free == (value->bound | value->free) && is_large_load(blocks->draft, load) &&
                (load->operands[load->operand_count - 1]->free & value->free) &&
                is_read_along_rows(blocks, load))
                return true;
        }
    }
    return false;
}

/* Cuts the longest index of the rows. The others are whole within each part. */
static bool cut_rows(RowBlocks *blocks) {
    Draft *draft = blocks->draft;
    Program *program = draft->program;
    double longest = 0;
    FOR_EACH_INDEX (index, blocks->rows) {
        double extent = workload_points(draft, INDEX_BIT(index));
        blocks->index = extent > longest ? index : blocks->index;
        longest = fmax(longest, extent);
    }
    double share =
        workload_points(draft, blocks->rows) / BLOCKS_PER_SM / draft->input->target->typical_sms;
    if (longest < SHORTEST_BLOCK)
        return false;
    int length = greatest(power_of_two_above(fmin(share, longest)) / 2, SHORTEST_BLOCK);
    Index whole = program->indices.items[blocks->index];
    blocks->block = add_axis(draft, arena_format(program->arena, "%s_block", whole.name),
                             divided_up(program, extent_of(program, blocks->index), length));
    blocks->offset = add_axis(draft, arena_format(program->arena, "%s_offset", whole.name),
                              value_integer(program, length));
    if (blocks->offset < 0)
        return false;
    const Value *start = value_binary(program, OP_MULTIPLY, value_index(program, blocks->block),
                                      value_integer(program, length));
    blocks->position =
        value_binary(program, OP_ADD, value_binary(program, OP_ADD, whole.low, start),
                     value_index(program, blocks->offset));
    blocks->inside = value_binary(program, OP_LESS, blocks->position, whole.high);
    return true;
}

static const Value *in_block(const RowBlocks *blocks, const Value *value) {
    return value_replace_index(blocks->draft->program, value, blocks->index, blocks->position);
}

static const Value *reduce_by_blocks(Program *program, const Value *value, const Value *original,
                                     void *context) {
    const RowBlocks *blocks = context;
    if (!is_column_reduction(blocks, original))
        return value;
    program->location = original->location;
    program->statement = original->statement;
    const Value *term =
        value_select(program, blocks->inside, in_block(blocks, value->operands[0]),
                     value_constant(program, value->type, reduction_identity(value)));
    const Value *part = value_reduce(program, value->op, INDEX_BIT(blocks->offset), term);
    return value_reduce(program, value->op,
                        blocks->rows ^ INDEX_BIT(blocks->index) ^ INDEX_BIT(blocks->block),
                        materialise(blocks->draft, part, "block_parts"));
}

static void move_into_blocks(const RowBlocks *blocks, Statement *statement) {
    Program *program = blocks->draft->program;
    statement->value = in_block(blocks, statement->value);
    for (int d = 0; d < program->tensors.items[statement->tensor].rank; d++)
        statement->subscripts[d] = in_block(blocks, statement->subscripts[d]);
    statement->guard = statement->guard ? value_binary(program, OP_AND, blocks->inside,
                                                       in_block(blocks, statement->guard))
                                        : blocks->inside;
    statement->axes &= ~INDEX_BIT(blocks->index);
    statement->axes |= INDEX_BIT(blocks->block) | INDEX_BIT(blocks->offset);
}

bool share_row_blocks(Draft *draft) {
    RowBlocks blocks = {.draft = draft};
    if (first_fold(draft->program) >= 0 || !find_shared_read(&blocks) || !cut_rows(&blocks))
        return false;
    StatementList *loose = loose_statements(draft);
    for (size_t i = 0; i < loose->count; i++)
        if (is_row_statement(&blocks, loose->items[i]))
            move_into_blocks(&blocks, edit_statement(draft, &loose->items[i]));
    rewrite_draft(draft, reduce_by_blocks, &blocks);
    draft->row_blocks = INDEX_BIT(blocks.block);
    return true;
}
