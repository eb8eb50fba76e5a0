/* Keeps the tensor cores busy from one round of a loop to the next.
 *
 * In flight, as in a GEMM: a round issues its tails, and waits only for those of the round before.
 *
 * Deferred, as in attention: a round
 *
 *     issues its heads, then the tails of the round before; waits for the heads;
 *     computes all else; waits for the tails; makes their addends and operands for the next.
 *
 * The loop is peeled, so its first body starts such a run, and its drain ends it. A third copy of
 * the body, `edge`, may let the tile at the end of the range join the run before it. */
#include "compiler/tile/passes.h"

typedef struct {
    TileOp *product;
    TileOp *write; /* of its result, to the variable of its state */
    TileOp *words; /* a variable for operand A, if that is deferred in registers */
} Tail;

typedef LIST(Tail) TailList;

typedef struct {
    TileBuilder *builder;
    TailList tails;    /* of the first body */
    RingSet late;      /* rings that only tails read, and so a round later */
    RingSet early;     /* and that only heads do */
    RingSet once;      /* rings whose stage serves the whole loop */
    TileOpList zeroed; /* the late buffers whose edges are zeroed */
} Loop;

static bool is_part(const TileOp *op, ProductPart part) {
    return op && op->opcode == TILE_CONTRACT && op->contract.part == part;
}

static TileOp *state_of(const Tail *tail) {
    return tail->write->operands.items[WRITE_BUFFER];
}

static bool writes_tail(const TileOp *op) {
    return op->opcode == TILE_WRITE && is_part(op->operands.items[WRITE_VALUE], PRODUCT_TAIL);
}

static TailList find_tails(Arena *arena, const TileBlock *body) {
    TailList tails = {0};
    for (size_t i = 0; i < body->ops.count; i++)
        if (writes_tail(body->ops.items[i]))
            LIST_PUSH(arena, tails,
                      (Tail){body->ops.items[i]->operands.items[WRITE_VALUE],
                             .write = body->ops.items[i]});
    return tails;
}

static bool is_event(const TileOp *op, Event event, RingSet rings) {
    return (op->opcode == TILE_WAIT || op->opcode == TILE_SIGNAL) && op->sync.event == event &&
           (rings & RING_BIT(op->sync.ring));
}

static void on_rings(TileBuilder *builder, RingSet rings, Event event, TileOp *condition) {
    FOR_EACH_RING (ring, rings)
        event == EVENT_FULL ? tile_wait(builder, event, ring)
                            : tile_signal(builder, event, ring, condition);
}

static void ping_pong_wait(TileBuilder *builder) {
    if (builder->kernel->frame.ping_pong)
        tile_wait(builder, EVENT_PING_PONG, 0);
}

static void ping_pong_signal(TileBuilder *builder) {
    if (builder->kernel->frame.ping_pong)
        tile_signal(builder, EVENT_PING_PONG, 0, NULL);
}

static void commit(TileBuilder *builder, TileOpList products) {
    for (size_t i = 0; i < products.count; i++)
        products.items[i]->contract.asynchronous = true;
    tile_emit(builder, &(TileOp){TILE_COMMIT, .operands = products});
}

static void await(TileBuilder *builder, TileOpList products, int pending) {
    tile_emit(builder, &(TileOp){TILE_WAIT, .operands = products,
                                 .sync = {EVENT_PRODUCTS, .pending = pending}});
}

static void write_states(const Loop *loop, const TileOpList *tiles) {
    for (size_t i = 0; i < tiles->count; i++)
        tile_write(loop->builder, state_of(&loop->tails.items[i]), tiles->items[i]);
}

static void note_operands(TileOp *op, void *is_used) {
    for (size_t i = 0; i < op->operands.count; i++)
        if (op->operands.items[i])
            ((bool *)is_used)[op->operands.items[i]->id] = true;
}

/* A load at a loaded subscript, as of `scale[row[i]]`, would hold the loop up until `row[i]` has
 * come. If only later operations need it, it moves behind the loop, with which the block ends, and
 * is made while the last products run. */
static void sink_dependent_loads(TileBuilder *builder) {
    TileOpList *ops = &builder->block->ops, sunk = {0};
    bool *is_needed = TILE_TABLE(builder->kernel, bool),
         *is_loaded = TILE_TABLE(builder->kernel, bool);
    for (size_t i = ops->count; i-- > 0;) {
        TileOp *op = ops->items[i];
        bool is_input =
            op->opcode == TILE_LOAD && !op->operands.items[LOAD_BUFFER] && !op->access.neighbours &&
            tile_nest(builder->kernel, op->block)->program->tensors.items[op->access.tensor].role ==
                ROLE_INPUT;
        is_needed[op->id] |= !is_input && op->opcode != TILE_MAP;
        if (is_needed[op->id])
            tile_walk(&(TileBlock){.ops = {&op, 1, 1}}, note_operands, is_needed);
    }
    size_t kept = 0;
    for (size_t i = 0; i < ops->count; i++) {
        TileOp *op = ops->items[i];
        bool waits = false;
        for (size_t k = 0; k < op->operands.count; k++)
            waits |= op->operands.items[k] && is_loaded[op->operands.items[k]->id];
        is_loaded[op->id] = waits || op->opcode == TILE_LOAD;
        if (waits && !is_needed[op->id])
            LIST_PUSH(builder->kernel->arena, sunk, op);
        else
            ops->items[kept++] = op;
    }
    ops->count = kept;
    for (size_t i = 0; i < sunk.count; i++)
        tile_append(builder, sunk.items[i]);
}

static TileOp *test_halves(TileBuilder *builder, const TileOp *loop, MaskKind kind) {
    return tile_emit(builder, &(TileOp){TILE_MASK, .type = TYPE_BOOL, .has_layout = true,
                                        .masked = loop->loop.halved, .mask.kind = kind});
}

/* A warpgroup without tasks takes all its rounds in a loop that only frees the stages, and none in
 * the one that multiplies. ptxas would serialize products that lay in a branch. */
static void pass_if_unused(TileBuilder *builder, TileOp *loop, RingSet rings) {
    TileOp **bounds = loop->operands.items;
    TileOp *end = tile_emit(
        builder, &(TileOp){TILE_MAP,
                           TILE_OPERANDS(test_halves(builder, loop, MASK_OWN_HALF), bounds[FOR_END],
                                         bounds[FOR_FIRST]),
                           .type = bounds[FOR_END]->type, .has_layout = true, .map.op = OP_SELECT});
    TileOp *passing =
        tile_create(builder, &(TileOp){TILE_FOR, TILE_OPERANDS(end, bounds[FOR_END]),
                                       .type = loop->type, .has_layout = true, .axes = loop->axes,
                                       .loop = {loop->loop.kind, .rings = rings}});
    tile_open(builder, passing);
    on_rings(builder, rings, EVENT_FULL, NULL);
    on_rings(builder, rings, EVENT_FREE, NULL);
    tile_close(builder, passing);
    bounds[FOR_END] = end;
}

/* Whether so many rounds are left, or all of a shorter loop, and both warpgroups multiply. */
static TileOp *meets_before(TileBuilder *builder, TileOp *loop, int rounds) {
    TileOp **bounds = loop->operands.items;
    TileOp *round = tile_scalar(builder, OP_MAX, bounds[FOR_FIRST],
                                tile_offset(builder, bounds[FOR_END], -rounds));
    TileOp *is_due = tile_scalar(builder, OP_EQUAL, loop, round);
    return loop->loop.halved
               ? tile_scalar(builder, OP_AND, is_due, test_halves(builder, loop, MASK_BOTH_HALVES))
               : is_due;
}

static void keep_in_flight(Loop *loop, TileOp *op) {
    TileBuilder *builder = loop->builder;
    Arena *arena = builder->kernel->arena;
    make_bounds_explicit(builder, op);
    TileOp *first = op->operands.items[FOR_FIRST];
    TileOpList body = op->regions.items[FOR_BODY]->ops, products = {0}, sums = {0};
    RingSet freed = 0;
    for (size_t i = 0; i < body.count; i++)
        if (is_event(body.items[i], EVENT_FREE, op->loop.rings))
            freed |= RING_BIT(body.items[i]->sync.ring);
    if (op->loop.halved)
        pass_if_unused(builder, op, freed);

    builder->block = op->regions.items[FOR_BODY];
    builder->block->ops = (TileOpList){0};
    if (op->loop.stagger)
        tile_emit(builder,
                  &(TileOp){TILE_WAIT, TILE_OPERANDS(meets_before(builder, op, op->loop.stagger)),
                            .sync.event = EVENT_STAGGER});
    for (size_t i = 0; i < body.count; i++)
        if (!is_event(body.items[i], EVENT_FREE, freed) && !writes_tail(body.items[i]))
            tile_append(builder, body.items[i]);
    for (size_t i = 0; i < loop->tails.count; i++)
        LIST_PUSH(arena, products, loop->tails.items[i].product);
    ping_pong_wait(builder);
    commit(builder, products);
    ping_pong_signal(builder);
    await(builder, (TileOpList){0}, 1);
    write_states(loop, &products);
    on_rings(builder, freed, EVENT_PREVIOUS_FREE, tile_scalar(builder, OP_NOT_EQUAL, op, first));
    on_rings(builder, freed, EVENT_PASSED, NULL);
    if (op->loop.stagger)
        tile_signal(builder, EVENT_STAGGER, 0, meets_before(builder, op, 1));
    tile_close(builder, op);

    if (op->loop.stagger)
        sink_dependent_loads(builder);
    for (size_t i = 0; i < loop->tails.count; i++)
        LIST_PUSH(arena, sums, tile_read(builder, state_of(&loop->tails.items[i])));
    await(builder, sums, 0);
    write_states(loop, &sums);
    on_rings(builder, freed, EVENT_PREVIOUS_FREE,
             tile_scalar(builder, OP_LESS, first, op->operands.items[FOR_END]));
}

/* A view of the loop's body is made again where the tail now is. */
static TileOp *buffer_here(TileBuilder *builder, TileOp *buffer) {
    return buffer->opcode == TILE_VIEW ? tile_emit(builder, buffer) : buffer;
}

/* The tails as the variables have them. */
static TileOpList resume_tails(const Loop *loop) {
    TileBuilder *builder = loop->builder;
    TileOpList products = {0};
    for (const Tail *tail = loop->tails.items; tail < loop->tails.items + loop->tails.count;
         tail++) {
        TileOp *product = tile_duplicate(builder, tail->product),
               **operands = product->operands.items;
        operands[CONTRACT_ADDEND] = tile_read(builder, state_of(tail));
        operands[ROWS] =
            tail->words ? tile_read(builder, tail->words) : buffer_here(builder, operands[ROWS]);
        operands[COLUMNS] = buffer_here(builder, operands[COLUMNS]);
        LIST_PUSH(builder->kernel->arena, products, tile_append(builder, product));
    }
    return products;
}

/* Only the tails of a tile within every range are followed by another round. */
static TileOpList issue_deferred(const Loop *loop) {
    on_rings(loop->builder, loop->late, EVENT_FULL, NULL);
    TileOpList products = resume_tails(loop);
    for (size_t i = 0; i < products.count; i++)
        products.items[i]->masked = 0;
    commit(loop->builder, products);
    return products;
}

static void await_deferred(const Loop *loop, TileOpList products) {
    await(loop->builder, products, 0);
    on_rings(loop->builder, loop->late, EVENT_FREE, NULL);
}

/* Which of the tails the operation reads the state of, or -1. */
static int tail_read_by(const Loop *loop, const TileOp *op) {
    for (size_t i = 0; op && op->opcode == TILE_READ && i < loop->tails.count; i++)
        if (op->operands.items[0] == state_of(&loop->tails.items[i]))
            return (int)i;
    return -1;
}

typedef struct {
    const Loop *loop;
    bool found;
} Need;

/* Whether it reads a tail's next operand from shared memory. ptxas would put that straight into the
 * registers of the one in flight, and then wait for every wgmma of the kernel (its note C7513). */
static bool fetches_operand(const Loop *loop, const TileOp *op) {
    if (op->opcode != TILE_READ || !tile_shared_layout(op->operands.items[0]))
        return false;
    for (const Tail *tail = loop->tails.items; tail < loop->tails.items + loop->tails.count; tail++)
        if (tail->words && op->type == tail->words->type &&
            layout_equal(&op->layout, &tail->words->layout))
            return true;
    return false;
}

static void note_need(TileOp *op, void *context) {
    Need *need = context;
    need->found |= is_part(op, PRODUCT_TAIL) || fetches_operand(need->loop, op);
    for (size_t i = 0; i < op->operands.count; i++)
        need->found |= tail_read_by(need->loop, op->operands.items[i]) >= 0;
}

/* Whether it needs the tails of the round before to have ended. */
static bool needs_tails(const Loop *loop, TileOp *op) {
    Need need = {loop, false};
    tile_walk(&(TileBlock){.ops = {&op, 1, 1}}, note_need, &need);
    return need.found;
}

/* One body of the loop while it is rewritten. */
typedef struct {
    const Loop *loop;
    bool follows;      /* the tails of the round before are deferred */
    size_t head_count; /* in all */
    TileOpList heads;  /* so far */
    TileOpList running;
    TileOpList reads; /* of the tails' states */
    size_t written;   /* tails so far */
} Round;

static void issue_round(Round *round) {
    TileBuilder *builder = round->loop->builder;
    ping_pong_wait(builder);
    commit(builder, round->heads);
    if (round->follows)
        round->running = issue_deferred(round->loop);
    ping_pong_signal(builder);
    await(builder, round->heads, round->follows);
    on_rings(builder, round->loop->early, EVENT_FREE, NULL);
}

static void defer_op(Round *round, TileOp *op) {
    const Loop *loop = round->loop;
    TileBuilder *builder = loop->builder;
    if (round->running.count && needs_tails(loop, op)) {
        await_deferred(loop, round->running);
        for (size_t i = 0; i < round->reads.count; i++)
            round->reads.items[i]->replacement =
                round->running.items[tail_read_by(loop, round->reads.items[i])];
        round->running.count = 0;
    }

    if (writes_tail(op)) {
        const Tail *tail = &loop->tails.items[round->written++];
        TileOp *const *operands = op->operands.items[WRITE_VALUE]->operands.items;
        if (tail->words)
            tile_write(builder, tail->words, operands[ROWS]);
        tile_write(builder, state_of(tail), operands[CONTRACT_ADDEND]);
    } else if (round->follows && tail_read_by(loop, op) >= 0) {
        LIST_PUSH(builder->kernel->arena, round->reads, op);
    } else if (!is_part(op, PRODUCT_TAIL) && !is_event(op, EVENT_FULL, loop->late) &&
               !is_event(op, EVENT_FREE, loop->late | loop->early)) {
        tile_append(builder, op);
    }

    if (is_part(op, PRODUCT_HEAD)) {
        LIST_PUSH(builder->kernel->arena, round->heads, op);
        if (round->heads.count == round->head_count)
            issue_round(round);
    }
}

/* Only the last tile of a run can lie at an edge, so the drain zeroes the late buffers for it. */
static bool zeroes_late_buffer(const Loop *loop, const TileOp *op) {
    int ring = op->opcode == TILE_WRITE ? tile_ring_of(op->operands.items[WRITE_BUFFER]) : -1;
    return ring >= 0 && (loop->late & RING_BIT(ring));
}

static void note_late_buffer(TileOp *op, void *context) {
    Loop *loop = context;
    if (zeroes_late_buffer(loop, op))
        LIST_PUSH(loop->builder->kernel->arena, loop->zeroed, op->operands.items[WRITE_BUFFER]);
}

static void leave_to_drain(TileBuilder *builder, TileOp *op, void *context) {
    const Loop *loop = context;
    tile_rewrite_regions(builder, op, leave_to_drain, context);
    bool is_empty =
        op->opcode == TILE_IF && op->regions.count == 1 && !op->regions.items[0]->ops.count;
    if (!is_empty && !zeroes_late_buffer(loop, op) && !is_event(op, EVENT_FREE, loop->once))
        tile_append(builder, op);
}

static void defer_body(Loop *loop, TileBlock *body, bool follows) {
    Round round = {loop, .follows = follows};
    TileOpList ops = body->ops;
    for (size_t i = 0; i < ops.count; i++)
        round.head_count += is_part(ops.items[i], PRODUCT_HEAD);
    body->ops = (TileOpList){0};
    loop->builder->block = body;
    for (size_t i = 0; i < ops.count; i++)
        defer_op(&round, ops.items[i]);
    tile_rewrite(loop->builder, body, leave_to_drain, loop);
}

/* The next item's copy into a ring that serves the whole loop overlaps the last tails, unless they
 * read that ring. */
static void drain(const Loop *loop, TileOp *op, RingSet read_by_tails) {
    TileBuilder *builder = loop->builder;
    free_after_last_round(builder, op, loop->once & ~read_by_tails);
    on_rings(builder, loop->late, EVENT_FULL, NULL);
    zero_edges(builder, &loop->zeroed);
    TileOpList last = resume_tails(loop);
    on_rings(builder, loop->late, EVENT_FREE, NULL);
    free_after_last_round(builder, op, loop->once & read_by_tails);
    write_states(loop, &last);
}

static void defer(Loop *loop, TileOp *op) {
    TileBuilder *builder = loop->builder;
    RingUses uses = ring_uses(op->regions.items[FOR_BODY]);
    FOR_EACH_RING (ring, op->loop.rings)
        loop->once |= builder->kernel->frame.rings.items[ring].once ? RING_BIT(ring) : 0;
    loop->once &= uses.read_by_threads | uses.read_by_wgmma;
    RingSet rounds = op->loop.rings & ~loop->once & ~uses.read_by_threads & ~uses.read_alone;
    loop->late = rounds & uses.read_by_tails & ~uses.read_by_heads;
    loop->early = rounds & uses.read_by_heads & ~uses.read_by_tails;
    for (Tail *tail = loop->tails.items; tail < loop->tails.items + loop->tails.count; tail++) {
        const Fit *fit = tail->product->contract.fit;
        if (fit->in_shared[ROWS])
            continue;
        TileType type = {fit->type, fit->batch | fit->own[ROWS] | tail->product->axes,
                         fit->operands[ROWS]};
        tail->words = tile_variable(builder, type, NULL);
        tail->words->buffer.packed = INDEX_BIT(fit->in_word[0].index);
    }

    tile_walk(op->regions.items[FOR_BODY], note_late_buffer, loop);

    defer_body(loop, op->regions.items[FOR_INTERIOR], true);
    tile_open(builder, op);
    drain(loop, op, uses.read_by_tails);
    if (op->loop.has_edge) {
        tile_open(builder, op);
        tile_clone_ops(builder, op->regions.items[FOR_BODY], NULL,
                       TILE_TABLE(builder->kernel, TileOp *));
        defer_body(loop, op->regions.items[FOR_EDGE], true);
    }
    defer_body(loop, op->regions.items[FOR_BODY], false);
    tile_close(builder, op);
}

static void overlap(TileBuilder *builder, TileOp *op, void *context) {
    tile_rewrite_regions(builder, op, overlap, context);
    Loop loop = {.builder = builder};
    if (op->opcode == TILE_FOR && op->loop.overlap)
        loop.tails = find_tails(builder->kernel->arena, op->regions.items[FOR_BODY]);
    if (!loop.tails.count)
        tile_append(builder, op);
    else if (op->loop.overlap == OVERLAP_IN_FLIGHT)
        keep_in_flight(&loop, op);
    else
        defer(&loop, op);
}

void overlap_products(TileKernel *kernel) {
    tile_rewrite(&(TileBuilder){.kernel = kernel}, kernel->body, overlap, NULL);
    tile_remove_dead(kernel);
}
