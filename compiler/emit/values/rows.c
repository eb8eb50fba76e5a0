/* A tile of short ragged rows, in which each thread owns one task. The threads go through the rows
 * in teams whose size suits the row: four lanes, a warp, or the whole CTA. So a long row holds up
 * little, and the order of a row's sum depends only on its own range. */
#include "compiler/emit/emitter.h"

/* The lanes of a small team lie eight apart, so that a warp's teams take neighbouring rows at once,
 * whose elements share lines of the cache. */
enum { SMALL_TEAM = 0x18, ROUNDS_OF_A_WARP = 2 };

typedef struct {
    Emitter *emitter;
    const TileOp *op;
    int axis, task;
    Reg thread;
    Reg length;     /* of this thread's own row */
    bool reduces;   /* else it only stores */
    Carried result; /* of that row */

    unsigned team; /* the bits in which the numbers of a team's threads differ */
    Reg owner;     /* the thread whose row this thread's team has in hand */
} Walk;

static Reg number(const Walk *walk, int64_t constant) {
    return int_constant(walk->emitter->builder, constant);
}

static int team_size(unsigned team) {
    return 1 << __builtin_popcount(team);
}

static bool spans_warps(const Walk *walk) {
    return walk->team >= WARP_SIZE;
}

static Reg **from_each_warp(const Walk *walk, Type type, Reg element) {
    return gather_across_warps(walk->emitter, walk->op->operands.items[ROWS_SCRATCH], &element, 1,
                               type, walk->team & ~(WARP_SIZE - 1U));
}

static Reg from_owner(const Walk *walk, Type type, Reg element) {
    Builder *builder = walk->emitter->builder;
    element = shuffle(walk->emitter, type, element, SHUFFLE_INDEX,
                      int_modulo(builder, walk->owner, number(walk, WARP_SIZE)));
    Reg **all = spans_warps(walk) ? from_each_warp(walk, type, element) : NULL;
    for (int warp = 0; all && warp < computing_warps(walk->emitter); warp++) {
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
    int threads = computing_threads(walk->emitter);
    uint32_t members = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++)
        members |= (uint32_t) !(lane & ~walk->team) << lane;
    Reg first = int_bitwise(builder, T_AND, walk->thread,
                            number(walk, (unsigned)(threads - 1) & ~(walk->team % WARP_SIZE)));
    Reg votes =
        emit(builder, REG_I32, &(Instruction){T_BALLOT, OPERANDS(waiting), .result_count = 1});
    Reg shift = int_as(builder, int_modulo(builder, first, number(walk, WARP_SIZE)), REG_I32);
    Reg ours = emit_binary(builder, T_AND, emit_binary(builder, T_SHIFT_RIGHT, votes, shift),
                           emit_i32(builder, (int32_t)members));
    Reg below =
        emit_binary(builder, T_AND, emit_binary(builder, T_ADD, ours, emit_i32(builder, -1)),
                    emit_binary(builder, T_XOR, ours, emit_i32(builder, -1)));
    Reg lane = int_assume(builder, emit_unary(builder, T_COUNT_ONES, REG_I32, below),
                          (Facts){0, WARP_SIZE, 1});
    Reg owner = int_select(builder, int_less(builder, lane, number(walk, WARP_SIZE)),
                           int_add(builder, first, lane), number(walk, threads));
    Reg **all = spans_warps(walk) ? from_each_warp(walk, TYPE_I32, owner) : NULL;
    for (int warp = 0; all && warp < threads / WARP_SIZE; warp++)
        owner = int_min(builder, owner, int_assume(builder, all[warp][0], (Facts){0, threads, 1}));
    emit_break_if(builder, all ? int_equal(builder, owner, number(walk, threads))
                               : emit_binary(builder, T_EQUAL, votes, emit_i32(builder, 0)));
    return owner;
}

/* Works on SHORT_ROW_RUN elements of the row in hand. Those outside it are not loaded: each line
 * that a load touches is a request, and gathers are bound by those. */
static void work_on_round(Walk *walk, Reg first, const Carried *partial) {
    Emitter *emitter = walk->emitter;
    Builder *builder = emitter->builder;
    Scope *scope = scope_open(emitter, INDEX_BIT(walk->axis));
    scope->sizes[walk->axis] = SHORT_ROW_RUN;
    scope->inside &= ~INDEX_BIT(walk->axis);
    scope->guarded = INDEX_BIT(walk->axis);
    Tile positions = tile_blank(emitter, &(Layout){0}, INDEX_BIT(walk->axis));
    for (int i = 0; i < SHORT_ROW_RUN; i++)
        positions.elements[i] = int_offset(builder, first, (int64_t)i * team_size(walk->team));
    remember_tile(emitter, value_index(emitter->program, walk->axis), positions);

    emitter->thread = number(walk, 0);
    Tile before = walk->reduces ? carried_read(emitter, partial) : (Tile){0};
    emitter->arguments[ARGUMENT_PARTIAL] = &before;
    const TileOp *yield = emit_region(emitter, walk->op->regions.items[0]);
    emitter->arguments[ARGUMENT_PARTIAL] = NULL;
    if (walk->reduces)
        carried_write(emitter, partial, &result_of(emitter, yield->operands.items[0])->tile);
    emitter->thread = walk->thread;
    scope_close(emitter);
}

static void finish_reduction(Walk *walk, const Carried *partial) {
    Emitter *emitter = walk->emitter;
    const TileOp *op = walk->op;
    Tile total = reduce_across(emitter, op, op->operands.items[ROWS_SCRATCH], walk->team,
                               carried_read(emitter, partial));
    Tile own = carried_read(emitter, &walk->result);
    own.elements[0] = scalar_apply(emitter->builder, OP_SELECT, op->type, op->type,
                                   (Reg[]){int_equal(emitter->builder, walk->owner, walk->thread),
                                           total.elements[0], own.elements[0]});
    carried_write(emitter, &walk->result, &own);
}

static Carried start_reduction(const Walk *walk, const Layout *layout) {
    Emitter *emitter = walk->emitter;
    const TileOp *op = walk->op;
    if (!walk->reduces)
        return (Carried){0};
    Tile start = tile_filled(
        emitter, layout, op->indices,
        scalar_constant(emitter->builder, op->type,
                        reduction_identity(&(Value){.op = op->reduce.op, .type = op->type})));
    return carried_create(emitter, op->type, 0, &start);
}

static void work_on_row(Walk *walk) {
    Emitter *emitter = walk->emitter;
    Builder *builder = emitter->builder;
    const Index *range = &emitter->program->indices.items[walk->axis];
    Reg offsets[MAX_INDICES], last = number(walk, computing_threads(walk->emitter) - 1);
    offsets[walk->task] = int_min(builder, walk->owner, last);
    point_open(emitter, INDEX_BIT(walk->task), offsets);
    Tile *captured = ARENA_ARRAY(emitter->arena, Tile, walk->op->operands.count);
    for (size_t i = ROWS_CAPTURED; i < walk->op->operands.count; i++) {
        const TileOp *input = walk->op->operands.items[i];
        captured[i - ROWS_CAPTURED] =
            tile_single(emitter, from_owner(walk, input->type, single_of(emitter, input)));
    }
    emitter->arguments[ARGUMENT_CAPTURED] = captured;

    Reg low = emit_single(emitter, range->low), high = emit_single(emitter, range->high);
    Reg first = int_select(builder, int_less_equal(builder, walk->owner, last), low, high);
    Reg place = thread_bits(emitter, __builtin_ctz(walk->team), __builtin_popcount(walk->team));
    Carried partial = start_reduction(walk, &(Layout){0});
    if (walk->team == SMALL_TEAM) {
        work_on_round(walk, int_add(builder, first, place), &partial);
    } else {
        /* From a multiple of its lanes, each load of a warp lies in as few lines as it can. */
        first = int_scale(builder, int_divide(builder, first, number(walk, WARP_SIZE)), WARP_SIZE);
        Loop loop = loop_open(emitter, first, high,
                              number(walk, (int64_t)SHORT_ROW_RUN * team_size(walk->team)), 0);
        work_on_round(walk, int_add(builder, loop.counter, place), &partial);
        loop_close(emitter, &loop);
    }
    if (walk->reduces)
        finish_reduction(walk, &partial);
    scope_close(emitter);
}

/* Takes the rows of more than `shortest` elements and at most `longest`. */
static void walk_in_teams(Walk *walk, unsigned team, int64_t shortest, int64_t longest) {
    Builder *builder = walk->emitter->builder;
    Reg waiting = emit_variable(
        builder, emit_and(builder, int_less(builder, number(walk, shortest), walk->length),
                          int_less_equal(builder, walk->length, number(walk, longest))));
    walk->team = team;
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

static void walk_rows(Walk *walk) {
    int small = SHORT_ROW_RUN * team_size(SMALL_TEAM);
    int medium = ROUNDS_OF_A_WARP * SHORT_ROW_RUN * WARP_SIZE;
    walk_in_teams(walk, (unsigned)computing_threads(walk->emitter) - 1, medium, INT64_MAX);
    walk_in_teams(walk, WARP_SIZE - 1, small, medium);
    walk_in_teams(walk, SMALL_TEAM, 0, small);
}

Tile emit_rows(Emitter *emitter, const TileOp *op) {
    Builder *builder = emitter->builder;
    const Program *program = emitter->program;
    const Layout *owners = &op->reduce.input;
    const TileOpList *body = &op->regions.items[0]->ops;
    Walk walk = {emitter,
                 op,
                 innermost(op->axes),
                 innermost(bounds_indices(program, op->axes)),
                 emitter->thread,
                 .reduces = body->count && body->items[body->count - 1]->opcode == TILE_YIELD};
    const Index *range = &program->indices.items[walk.axis];
    Reg high = emit_expression(emitter, range->high, owners).elements[0];
    Reg length =
        int_subtract(builder, high, emit_expression(emitter, range->low, owners).elements[0]);
    walk.length = int_select(builder, emit_mask(emitter, program->tasks, owners).elements[0],
                             length, number(&walk, 0));
    walk.result = start_reduction(&walk, owners);
    walk_rows(&walk);
    return walk.reduces ? carried_read(emitter, &walk.result) : (Tile){0};
}
