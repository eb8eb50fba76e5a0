/* A tile of short ragged rows, in which each thread owns one task. The threads go through the rows
 * in teams whose size suits the row: four lanes, a warp, or the whole CTA. So a long row holds up
 * little, and the order of a row's sum depends only on its own length. */
#include "compiler/lower/thread/emitter.h"

enum { SMALL_TEAM_BITS = 2, ROUNDS_OF_A_WARP = 4 };

typedef struct {
    Emitter *emitter;
    int axis, task;
    const Tiling *tiling; /* of the whole tile */
    Tiling alone;         /* of a thread that has a few elements of one row, and exchanges none */
    Layout owners;
    Reg thread;
    Reg length; /* of this thread's own row */

    /* The reductions that the work on a row uses, and their results for this thread's row. */
    ValueList inputs;
    Reg *own_inputs;

    /* The work: a reduction, or else statements. */
    const Value *reduction;
    Carried result;
    const StatementList *statements;

    int team_bits;
    Reg owner; /* the thread whose row this thread's team has in hand */
} Walk;

static Reg number(const Walk *walk, int64_t constant) {
    return int_constant(walk->emitter->builder, constant);
}

static bool spans_warps(const Walk *walk) {
    return walk->team_bits > LANE_BITS;
}

static Reg **from_each_warp(const Walk *walk, Type type, Reg element) {
    return gather_across_warps(walk->emitter, &element, 1, type,
                               (1U << walk->team_bits) - WARP_SIZE);
}

static Reg from_owner(const Walk *walk, Type type, Reg element) {
    Builder *builder = walk->emitter->builder;
    element = shuffle(walk->emitter, type, element, SHUFFLE_INDEX,
                      int_modulo(builder, walk->owner, number(walk, WARP_SIZE)));
    Reg **all = spans_warps(walk) ? from_each_warp(walk, type, element) : NULL;
    for (int warp = 0; all && warp < 1 << (walk->team_bits - LANE_BITS); warp++) {
        Reg is_owners = int_equal(
            builder, int_divide(builder, walk->owner, number(walk, WARP_SIZE)), number(walk, warp));
        element =
            scalar_apply(builder, OP_SELECT, type, type, (Reg[]){is_owners, all[warp][0], element});
    }
    return element;
}

/* The first thread of the team whose row is `waiting`, or else the number of threads. Leaves the
 * loop in hand once no team that this one must keep in step with has such a row. */
static Reg next_owner(const Walk *walk, Reg waiting) {
    Builder *builder = walk->emitter->builder;
    int lanes = 1 << least(walk->team_bits, LANE_BITS), threads = tiling_threads(walk->tiling);
    Reg first = int_scale(builder, int_divide(builder, walk->thread, number(walk, lanes)), lanes);
    Reg votes =
        emit(builder, REG_I32, &(Instruction){T_BALLOT, OPERANDS(waiting), .result_count = 1});
    Reg shift = int_as(builder, int_modulo(builder, first, number(walk, WARP_SIZE)), REG_I32);
    Reg ours = emit_binary(builder, T_SHIFT_RIGHT, votes, shift);
    Reg below =
        emit_binary(builder, T_AND, emit_binary(builder, T_ADD, ours, emit_i32(builder, -1)),
                    emit_binary(builder, T_XOR, ours, emit_i32(builder, -1)));
    Reg lane = int_assume(builder, emit_unary(builder, T_COUNT_ONES, REG_I32, below),
                          (Facts){0, WARP_SIZE, 1});
    Reg owner = int_select(builder, int_less(builder, lane, number(walk, lanes)),
                           int_add(builder, first, lane), number(walk, threads));
    Reg **all = spans_warps(walk) ? from_each_warp(walk, TYPE_I32, owner) : NULL;
    for (int warp = 0; all && warp < threads / WARP_SIZE; warp++)
        owner = int_min(builder, owner, int_assume(builder, all[warp][0], (Facts){0, threads, 1}));
    emit_break_if(builder, all ? int_equal(builder, owner, number(walk, threads))
                               : emit_binary(builder, T_EQUAL, votes, emit_i32(builder, 0)));
    return owner;
}

/* Works on SHORT_ROW_RUN elements of the row in hand. Those past its end are all taken at the end,
 * where they cost no further traffic. */
static void work_on_round(Walk *walk, Reg first, Reg end, const Carried *partial) {
    Emitter *emitter = walk->emitter;
    Builder *builder = emitter->builder;
    Scope *scope = scope_open(emitter, INDEX_BIT(walk->axis));
    scope->sizes[walk->axis] = SHORT_ROW_RUN;
    scope->inside &= ~INDEX_BIT(walk->axis);
    Tile positions = tile_create(emitter, &(Layout){0}, INDEX_BIT(walk->axis));
    for (int i = 0; i < SHORT_ROW_RUN; i++)
        positions.elements[i] =
            int_min(builder, int_offset(builder, first, i << walk->team_bits), end);
    remember_tile(emitter, value_index(emitter->program, walk->axis), positions);

    emitter->thread = number(walk, 0);
    if (walk->reduction) {
        Tile before = carried_read(emitter, partial);
        Tile after = reduce_within_threads(emitter, walk->reduction, &before);
        carried_write(emitter, partial, &after);
    } else {
        emit_statements(emitter, walk->statements);
    }
    emitter->thread = walk->thread;
    scope_close(emitter);
}

static void finish_reduction(Walk *walk, const Carried *partial) {
    Emitter *emitter = walk->emitter;
    const Value *value = walk->reduction;
    Layout *team = &walk->alone.inputs[value->id];
    for (int bit = 0; bit < walk->team_bits; bit++)
        team->bits[bit] = (Digit){walk->axis, 1 << bit};
    Tile total = reduce_across_threads(emitter, value, carried_read(emitter, partial));
    *team = (Layout){0};
    Tile own = carried_read(emitter, &walk->result);
    own.elements[0] = scalar_apply(emitter->builder, OP_SELECT, value->type, value->type,
                                   (Reg[]){int_equal(emitter->builder, walk->owner, walk->thread),
                                           total.elements[0], own.elements[0]});
    carried_write(emitter, &walk->result, &own);
}

static Carried start_reduction(Emitter *emitter, const Value *value, const Layout *layout) {
    Tile start =
        tile_filled(emitter, layout, value->free,
                    scalar_constant(emitter->builder, value->type, reduction_identity(value)));
    return carried_create(emitter, value->type, &start);
}

static void work_on_row(Walk *walk) {
    Emitter *emitter = walk->emitter;
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[walk->axis];
    Reg offsets[MAX_INDICES], last = number(walk, tiling_threads(walk->tiling) - 1);
    offsets[walk->task] = int_min(builder, walk->owner, last);
    point_open(emitter, INDEX_BIT(walk->task), offsets);
    emitter->scope->closed_in = true;
    emitter->tiling = &walk->alone;
    for (size_t i = 0; i < walk->inputs.count; i++) {
        const Value *input = walk->inputs.items[i];
        remember_tile(emitter, input,
                      tile_filled(emitter, &(Layout){0}, input->free,
                                  from_owner(walk, input->type, walk->own_inputs[i])));
    }
    Reg low = emit_single(emitter, range->low), high = emit_single(emitter, range->high);
    Reg first = int_select(builder, int_less_equal(builder, walk->owner, last), low, high);
    Reg place = thread_bits(emitter, 0, walk->team_bits);
    Carried partial =
        walk->reduction ? start_reduction(emitter, walk->reduction, &(Layout){0}) : (Carried){0};
    if (walk->team_bits == SMALL_TEAM_BITS) {
        work_on_round(walk, int_add(builder, first, place), high, &partial);
    } else {
        Loop loop =
            loop_open(emitter, first, high, number(walk, SHORT_ROW_RUN << walk->team_bits), 0);
        work_on_round(walk, int_add(builder, loop.counter, place), high, &partial);
        loop_close(emitter, &loop);
    }
    if (walk->reduction)
        finish_reduction(walk, &partial);
    emitter->tiling = walk->tiling;
    scope_close(emitter);
}

/* Takes the rows of more than `shortest` elements and at most `longest`. */
static void walk_in_teams(Walk *walk, int team_bits, int64_t shortest, int64_t longest) {
    Builder *builder = walk->emitter->builder;
    Reg waiting = emit_variable(
        builder, emit_and(builder, int_less(builder, number(walk, shortest), walk->length),
                          int_less_equal(builder, walk->length, number(walk, longest))));
    walk->team_bits = team_bits;
    block_open(builder);
    scope_open(walk->emitter, 0);
    Reg waits = emit_read(builder, waiting);
    walk->owner = next_owner(walk, waits);
    emit_write(
        builder, waiting,
        emit_and(builder, waits, emit_not(builder, int_equal(builder, walk->owner, walk->thread))));
    work_on_row(walk);
    scope_close(walk->emitter);
    emit_loop(builder, block_close(builder));
}

static Walk walk_create(Emitter *emitter, const ValueList *roots) {
    const Program *program = emitter->program;
    Builder *builder = emitter->builder;
    IndexSet axes = emitter->sketch->short_rows;
    size_t values = emitter->sketch->analysis.value_count;
    Walk walk = {emitter,         innermost(axes),  innermost(bounds_indices(program, axes)),
                 emitter->tiling, *emitter->tiling, .thread = emitter->thread};
    for (int bit = 0; bit < LANE_BITS + walk.tiling->warp_bits; bit++)
        walk.owners.bits[bit] = (Digit){walk.task, 1 << bit};
    walk.alone.sizes[walk.task] = walk.alone.sizes[walk.axis] = 1;
    walk.alone.looped = 0;
    walk.alone.anchored = ARENA_ARRAY(emitter->arena, bool, values);
    walk.alone.inputs = ARENA_ARRAY(emitter->arena, Layout, values);

    const Index *range = &program->indices.items[walk.axis];
    Reg length = int_subtract(builder, emit_tile(emitter, range->high, &walk.owners).elements[0],
                              emit_tile(emitter, range->low, &walk.owners).elements[0]);
    walk.length = int_select(builder, emit_mask(emitter, program->tasks, &walk.owners).elements[0],
                             length, number(&walk, 0));
    ValueList parts = values_under(program, roots->items, roots->count);
    walk.own_inputs = ARENA_ARRAY(emitter->arena, Reg, parts.count);
    for (size_t i = 0; i < parts.count; i++) {
        if (!parts.items[i]->bound)
            continue;
        walk.own_inputs[walk.inputs.count] =
            emit_tile(emitter, parts.items[i], &walk.owners).elements[0];
        LIST_PUSH(emitter->arena, walk.inputs, parts.items[i]);
    }
    return walk;
}

static void walk_rows(Walk *walk) {
    int small = SHORT_ROW_RUN << SMALL_TEAM_BITS;
    int medium = ROUNDS_OF_A_WARP * SHORT_ROW_RUN * WARP_SIZE;
    walk_in_teams(walk, SMALL_TEAM_BITS, 0, small);
    walk_in_teams(walk, LANE_BITS, small, medium);
    walk_in_teams(walk, LANE_BITS + walk->tiling->warp_bits, medium, INT64_MAX);
}

Tile reduce_short_rows(Emitter *emitter, const Value *value) {
    ValueList terms = {0};
    LIST_PUSH(emitter->arena, terms, value->operands[0]);
    Walk walk = walk_create(emitter, &terms);
    walk.reduction = value;
    walk.result = start_reduction(emitter, value, &walk.owners);
    walk_rows(&walk);
    Tile result = carried_read(emitter, &walk.result);
    const Layout *natural = &emitter->tiling->natural[value->id];
    return layout_equal(natural, &walk.owners)
               ? result
               : convert_layout(emitter, &result, value->type, natural);
}

void store_short_rows(Emitter *emitter, const StatementList *statements) {
    ValueList roots = {0};
    for (size_t i = 0; i < statements->count; i++)
        statement_roots(emitter->program, statements->items[i], &roots);
    Walk walk = walk_create(emitter, &roots);
    walk.statements = statements;
    walk_rows(&walk);
}
