/* Shares a long scan of few rows among the SMs. Its axis is cut into blocks: one nest works out
 * what each block does to the state, the next scans that to find where each block starts, and the
 * last scans within the blocks. The order is fixed, so the bits repeat. */
#include "compiler/search/loops/recurrence.h"
#include "compiler/search/nests/rewrites.h"

#include <math.h>

enum { SHORTEST_SHARED = 16384, SHORTEST_BLOCK = 256, LONGEST_BLOCK = 4096, TILES_PER_SM = 8 };

typedef struct {
    const Value *whole, *in_blocks;
} Replacement;

/* An index as low + block * length + offset. */
typedef struct {
    Draft *draft;
    int index, block, offset;
    int boundary; /* runs over the blocks and one more, whose start is the scan's end */
    const Value *length, *position;
    LIST(Replacement) done;
} Blocks;

/* False if the rows keep the SMs busy as they are. `roots` are what is computed along the index. */
static bool plan_blocks(Blocks *blocks, Draft *draft, int index, IndexSet rows, ValueList roots) {
    Program *program = draft->program;
    double steps = workload_points(draft, INDEX_BIT(index)),
           sms = draft->input->target->typical_sms;
    double tiles = workload_points(draft, rows);
    double width = walks_along_rows(program, roots, index) ? 1 : fmin(tiles, WARP_SIZE);
    tiles = ceil(tiles / width);
    if (steps < SHORTEST_SHARED || tiles >= sms || __builtin_popcountll(rows) >= MAX_RANK ||
        !has_range_at_launch(program, rows | INDEX_BIT(index)))
        return false;
    int length = LONGEST_BLOCK;
    while (length * width > 2 * LONGEST_BLOCK ||
           (length > SHORTEST_BLOCK && tiles * steps / length < TILES_PER_SM * sms))
        length /= 2;

    const char *name = program->indices.items[index].name;
    *blocks = (Blocks){draft, index, .length = value_integer(program, length)};
    const Value *count = value_binary(program, OP_FLOOR_DIVIDE,
                                      value_binary(program, OP_ADD, extent_of(program, index),
                                                   value_integer(program, length - 1)),
                                      blocks->length);
    blocks->block = add_axis(draft, arena_format(program->arena, "%s_block", name), count);
    blocks->offset =
        add_axis(draft, arena_format(program->arena, "%s_offset", name), blocks->length);
    blocks->boundary = add_axis(draft, arena_format(program->arena, "%s_boundary", name),
                                value_binary(program, OP_ADD, count, value_integer(program, 1)));
    if (blocks->boundary < 0)
        return false;
    const Value *start = value_binary(
        program, OP_ADD, program->indices.items[index].low,
        value_binary(program, OP_MULTIPLY, value_index(program, blocks->block), blocks->length));
    blocks->position = value_binary(program, OP_ADD, start, value_index(program, blocks->offset));
    return true;
}

static const Value *is_inside(const Blocks *blocks) {
    Program *program = blocks->draft->program;
    return value_binary(program, OP_LESS, blocks->position,
                        program->indices.items[blocks->index].high);
}

/* Stores a value of the rows and of `along`, which is the block or the boundary, and loads it. */
static const Value *keep(const Blocks *blocks, const char *name, const Value *value, int along) {
    Program *program = blocks->draft->program;
    const Value *shape[MAX_RANK], *subscripts[MAX_RANK];
    IndexSet rows = value->free & ~INDEX_BIT(along);
    int rank = 0;
    FOR_EACH_INDEX (row, rows) {
        shape[rank] = extent_of(program, row);
        subscripts[rank++] = value_binary(program, OP_SUBTRACT, value_index(program, row),
                                          program->indices.items[row].low);
    }
    shape[rank] = program->indices.items[along].high;
    subscripts[rank] = value_index(program, along);
    int tensor = add_temporary(blocks->draft, name, value->type, rank + 1, shape);
    add_store(blocks->draft, tensor, subscripts, rows | INDEX_BIT(along), value);
    return value_load(program, tensor, subscripts);
}

static const Value *keep_by_block(const Blocks *blocks, const char *name, const Value *value) {
    Program *program = blocks->draft->program;
    return value_replace_index(program, keep(blocks, name, value, blocks->block), blocks->block,
                               value_index(program, blocks->boundary));
}

/* The state after a whole block of steps. */
static const Value *after_block(const Blocks *blocks, const Recurrence *step, const Value *start) {
    Program *program = blocks->draft->program;
    const Value *last =
        value_binary(program, OP_SUBTRACT, blocks->length, value_integer(program, 1));
    const Value *before = recurrence_scan(program, step, blocks->offset, start);
    return value_at_position(program, recurrence_apply(program, step, before), blocks->offset,
                             last);
}

/* The states at the boundaries, as a load. */
static const Value *scan_blocks(const Blocks *blocks, Recurrence step, const Value *start) {
    Program *program = blocks->draft->program;
    const Recurrence idle = recurrence_idle(program, step.combine, start->type);
    const Value *inside = is_inside(blocks);
    IndexSet offset = INDEX_BIT(blocks->offset);
    step.term = value_select(program, inside, step.term, idle.term);
    step.decay = value_select(program, inside, step.decay, idle.decay);
    step.reset = value_select(program, inside, step.reset, idle.reset);

    Recurrence total = idle, decays = idle;
    decays.decay = step.decay;
    Op reduction = reduction_of(step.combine);
    if (step.term != idle.term || step.reset != idle.reset)
        total.term = keep_by_block(blocks, "block_terms",
                                   step.decay == idle.decay && step.reset == idle.reset
                                       ? value_reduce(program, reduction, offset, step.term)
                                       : after_block(blocks, &step, idle.term));
    if (step.decay != idle.decay)
        total.decay =
            keep_by_block(blocks, "block_decays", after_block(blocks, &decays, idle.decay));
    if (step.reset != idle.reset)
        total.reset = keep_by_block(blocks, "block_resets",
                                    value_reduce(program, OP_REDUCE_MAX, offset, step.reset));
    return keep(blocks, "block_starts", recurrence_scan(program, &total, blocks->boundary, start),
                blocks->boundary);
}

static const Value *start_of(const Blocks *blocks, const Value *starts, const Value *block) {
    return value_replace_index(blocks->draft->program, starts, blocks->boundary, block);
}

static void replace(Blocks *blocks, const Value *whole, const Value *in_blocks) {
    LIST_PUSH(blocks->draft->program->arena, blocks->done, (Replacement){whole, in_blocks});
}

static const Value *into_blocks(Program *program, const Value *value, const Value *original,
                                void *context) {
    Blocks *blocks = context;
    for (size_t i = 0; i < blocks->done.count; i++)
        if (blocks->done.items[i].whole == original)
            return blocks->done.items[i].in_blocks;
    if (value->op == OP_INDEX && value->ref == blocks->index)
        return blocks->position;
    if ((value->op == OP_CHUNK_BEGIN || value->op == OP_CHUNK_END) && value->ref == blocks->index)
        return value_binary(program, OP_ADD, blocks->position,
                            value_integer(program, value->op == OP_CHUNK_END));
    if (!(value->bound & INDEX_BIT(blocks->index)))
        return value;
    Recurrence step = recurrence_idle(program, OP_ADD, value->type);
    const Value *zero = step.term;
    step.term = value->operands[0];
    const Value *start =
        start_of(blocks, scan_blocks(blocks, step, zero), value_index(program, blocks->block));
    replace(blocks, original,
            value_binary(program, OP_ADD, start,
                         value_reduce(program, OP_CUMSUM, INDEX_BIT(blocks->offset), step.term)));
    return blocks->done.items[blocks->done.count - 1].in_blocks;
}

static void rewrite_statement(Blocks *blocks, Statement *statement, bool along) {
    Program *program = blocks->draft->program;
    statement->value = value_rewrite(program, statement->value, into_blocks, blocks);
    for (int d = 0; d < program->tensors.items[statement->tensor].rank; d++)
        statement->subscripts[d] =
            value_rewrite(program, statement->subscripts[d], into_blocks, blocks);
    const Value *guard =
        statement->guard ? value_rewrite(program, statement->guard, into_blocks, blocks) : NULL;
    statement->guard = guard;
    if (!along)
        return;
    statement->guard =
        guard ? value_binary(program, OP_AND, is_inside(blocks), guard) : is_inside(blocks);
    statement->axes &= ~INDEX_BIT(blocks->index);
    statement->axes |= INDEX_BIT(blocks->block) | INDEX_BIT(blocks->offset);
}

/* The axis of a statement's cumulative sums, if nothing else reduces along it; else -1. */
static int scanned_axis(const Program *program, ValueList roots, IndexSet axes, IndexSet *rows) {
    ValueList parts = values_under(program, roots.items, roots.count);
    IndexSet scanned = 0, reduced = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        if (part->op == OP_STATE || is_halo_read(program, part))
            return -1;
        *(part->op == OP_CUMSUM ? &scanned : &reduced) |= part->bound;
        *rows |= part->op == OP_CUMSUM ? part->free & ~part->bound : 0;
    }
    return __builtin_popcountll(scanned) == 1 && (scanned & axes & ~reduced)
               ? index_after(scanned, -1)
               : -1;
}

void share_cumulative_sums(Draft *draft) {
    Blocks blocks = {.index = -1};
    for (size_t i = 0, count = loose_statements(draft)->count; i < count; i++) {
        const Statement **place = &loose_statements(draft)->items[i];
        ValueList roots = {0};
        IndexSet rows = 0;
        statement_roots(draft->program, *place, &roots);
        int axis = scanned_axis(draft->program, roots, (*place)->axes, &rows);
        Blocks planned = blocks;
        bool is_planned = axis == blocks.index && __builtin_popcountll(rows) < MAX_RANK &&
                          has_range_at_launch(draft->program, rows);
        if (axis < 0 || (!is_planned && !plan_blocks(&planned, draft, axis, rows, roots)))
            continue;
        rewrite_statement(&planned, edit_statement(draft, place), true);
        blocks = planned;
    }
}

static void scan_state(Blocks *blocks, int number, Recurrence step) {
    Program *program = blocks->draft->program;
    const State *state = &program->states.items[number];
    const Value **parts[] = {&step.term, &step.decay, &step.reset};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = value_rewrite(program, *parts[i], into_blocks, blocks);
    program->location = state->location;
    program->statement = state->next->statement;
    const Value *starts =
        scan_blocks(blocks, step, value_cast(program, step.term->type, state->initial));
    const Value *start = start_of(blocks, starts, value_index(program, blocks->block));
    const Value *end = start_of(blocks, starts, program->indices.items[blocks->block].high);
    replace(
        blocks, value_state(program, number, STATE_CURRENT),
        value_cast(program, state->type, recurrence_scan(program, &step, blocks->offset, start)));
    replace(blocks, value_state(program, number, STATE_FINAL),
            value_cast(program, state->type, end));
}

void share_recurrence(Draft *draft) {
    Program *program = draft->program;
    int number = first_fold(program);
    if (number < 0)
        return;
    const Stage fold = program->stages.items[number];
    IndexSet rows = program->tasks;
    for (size_t i = (size_t)number + 1; i < program->stages.count; i++)
        if (program->stages.items[i].kind == STAGE_FOLD)
            return;
    for (size_t i = 0; i < program->states.count; i++)
        rows |= program->states.items[i].axes;
    ValueList roots = {0};
    stage_roots(program, &fold, &roots);
    const ScannedState *states = fold.stepped ? order_recurrences(program, &fold) : NULL;
    Blocks blocks;
    if (!states || !plan_blocks(&blocks, draft, fold.over, rows, roots))
        return;

    for (int i = 0; i < fold.state_count; i++)
        scan_state(&blocks, states[i].state, states[i].step);
    for (size_t i = (size_t)number; i + 1 < program->stages.count; i++) {
        StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++)
            if (statement_writes(body->items[j]))
                rewrite_statement(&blocks, edit_statement(draft, &body->items[j]),
                                  i == (size_t)number);
    }
    program->stages.items[number] = (Stage){STAGE_MAP, fold.location, fold.body, .over = -1};
}
