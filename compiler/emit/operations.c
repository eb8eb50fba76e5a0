/* Goes through the operations of a block, and hands each to what emits it. */
#include "compiler/emit/products/products.h"
#include "compiler/emit/schedulers/schedulers.h"

Result *result_of(const Emitter *emitter, const TileOp *op) {
    return &emitter->results[op->id];
}

Reg single_of(const Emitter *emitter, const TileOp *op) {
    return op ? result_of(emitter, op)->tile.elements[0] : 0;
}

Tile spread_of(Emitter *emitter, const TileOp *op, const Layout *layout, IndexSet indices) {
    return tile_spread(emitter, &result_of(emitter, op)->tile, layout, indices);
}

void pass_argument(Emitter *emitter, ArgumentKind kind, Reg element) {
    Tile tile = tile_single(emitter, element);
    emitter->arguments[kind] = arena_copy(emitter->arena, &tile, 1, sizeof tile);
}

void emit_barrier(Emitter *emitter) {
    int threads = computing_threads(emitter);
    Instruction warp = {.opcode = T_SYNC_WARP};
    Instruction all = {.opcode = T_BARRIER, .mode = 1, .immediate = threads};
    emit(emitter->builder, REG_BOOL, threads == WARP_SIZE ? &warp : &all);
}

static Tile emit_index(Emitter *emitter, const TileOp *op) {
    return emit_expression(emitter, op->expression, &op->layout);
}

static Tile emit_count(Emitter *emitter, const TileOp *op) {
    return tile_single(emitter, chunks_of(emitter, op->axes, (Cut){0})->end);
}

static Tile emit_argument(Emitter *emitter, const TileOp *op) {
    return emitter->arguments[op->argument.kind][op->argument.number];
}

static Tile emit_contract(Emitter *emitter, const TileOp *op) {
    static Tile (*const multipliers[T_OPCODE_COUNT])(Emitter *, const TileOp *) = {
        [T_FMA] = multiply_by_ffma,
        [T_MMA] = multiply_by_mma,
        [T_GROUP_MMA] = multiply_by_wgmma,
    };
    if (op->contract.fit->in_first_group)
        return multiply_in_first_group(emitter, op);
    return multipliers[atom_info(op->contract.atom)->operation](emitter, op);
}

/* A copy's value is a list of raw words, so it is not spread along the indices. */
static Tile tile_for_variable(Emitter *emitter, const TileOp *variable, const TileOp *value) {
    return !value ? tile_filled(emitter, &variable->layout, variable->indices,
                                scalar_constant(emitter->builder, variable->type, (Number){0}))
           : value->opcode == TILE_COPY
               ? result_of(emitter, value)->tile
               : spread_of(emitter, value, &variable->layout, variable->indices);
}

static void emit_alloc(Emitter *emitter, const TileOp *op) {
    if (op->buffer.kind != BUFFER_REGISTERS)
        return;
    Tile initial = tile_for_variable(emitter, op, op->operands.items[0]);
    result_of(emitter, op)->carried =
        carried_create(emitter, op->type, op->buffer.packed, &initial);
    result_of(emitter, op)->carried.repeat = op->buffer.repeat;
}

static Tile emit_read_op(Emitter *emitter, const TileOp *op) {
    const TileOp *buffer = tile_buffer(op->operands.items[0]);
    return buffer->buffer.kind == BUFFER_REGISTERS
               ? carried_read(emitter, &result_of(emitter, buffer)->carried)
           : buffer->buffer.kind == BUFFER_WORKSPACE ? read_workspace(emitter, op)
                                                     : read_shared(emitter, op);
}

static void emit_write_op(Emitter *emitter, const TileOp *op) {
    const TileOp *buffer = tile_buffer(op->operands.items[WRITE_BUFFER]);
    if (buffer->buffer.kind == BUFFER_REGISTERS) {
        Tile tile = tile_for_variable(emitter, buffer, op->operands.items[WRITE_VALUE]);
        carried_write(emitter, &result_of(emitter, buffer)->carried, &tile);
    } else if (buffer->buffer.kind == BUFFER_WORKSPACE) {
        write_workspace(emitter, op);
    } else if (buffer->buffer.kind == BUFFER_BINS) {
        zero_bins(emitter, buffer);
    } else {
        (op->move.vectors ? store_vectors : write_shared)(emitter, op);
    }
}

static Tile emit_copy(Emitter *emitter, const TileOp *op) {
    const TileOp *buffer = op->operands.items[COPY_BUFFER];
    if (buffer->buffer.kind == BUFFER_BINS)
        flush_bins(emitter, buffer);
    else if (!atom_info(buffer->buffer.mirror->atom)->asynchronous)
        return load_vectors(emitter, op);
    return (Tile){0};
}

static void emit_commit(Emitter *emitter, const TileOp *op) {
    const TileOp *first = op->operands.count ? op->operands.items[0] : NULL;
    if (!first)
        EMIT_EFFECT(emitter, T_COPY_COMMIT);
    else if (first->opcode == TILE_CONTRACT)
        commit_products(emitter, op);
    else if (tile_ring_of(first->operands.items[COPY_BUFFER]) < 0)
        commit_copies_out(emitter, op);
    else
        commit_copies_in(emitter, op);
}

static void emit_event(Emitter *emitter, const TileOp *op) {
    switch (op->sync.event) {
    case EVENT_FULL:
        ring_await_full(emitter, op->sync.ring);
        break;
    case EVENT_FREE:
        ring_free(emitter, op->sync.ring);
        break;
    case EVENT_PASSED:
        ring_pass(emitter, op->sync.ring);
        break;
    case EVENT_PREVIOUS_FREE:
        ring_free_previous(emitter, op->sync.ring, single_of(emitter, op->operands.items[0]));
        break;
    case EVENT_PRODUCTS:
        await_products(emitter, op);
        break;
    case EVENT_COPIES_IN:
        EMIT_EFFECT(emitter, T_COPY_WAIT, .immediate = op->sync.pending);
        break;
    case EVENT_COPIES_OUT:
        EMIT_EFFECT(emitter, T_STORE_WAIT, .mode = 1, .immediate = op->sync.pending);
        break;
    case EVENT_THREADS:
        emit_barrier(emitter);
        break;
    case EVENT_WARP:
        EMIT_EFFECT(emitter, T_SYNC_WARP);
        break;
    case EVENT_STAGGER:
        stagger_meet(emitter, op->opcode == TILE_WAIT,
                     single_of(emitter, op->operands.count ? op->operands.items[0] : NULL));
        break;
    case EVENT_PROXY:
        EMIT_EFFECT(emitter, T_PROXY_FENCE);
        break;
    case EVENT_PING_PONG:
        (op->opcode == TILE_WAIT ? ping_pong_wait : ping_pong_signal)(emitter);
        break;
    case EVENT_PREDECESSOR:
        EMIT_EFFECT(emitter, T_WAIT_FOR_PREDECESSOR);
        break;
    }
}

static void emit_at(Emitter *emitter, const TileOp *op) {
    if (op->expression)
        halo_open(emitter, innermost(op->axes), op->expression);
    else
        chunk_open(emitter, chunks_of(emitter, op->axes, (Cut){0}),
                   single_of(emitter, op->operands.items[0]));
    emit_block(emitter, op->regions.items[0]);
    scope_close(emitter);
}

static void emit_branch(Emitter *emitter, const TileOp *op) {
    Reg condition = single_of(emitter, op->operands.items[0]);
    Block *blocks[2] = {0};
    for (size_t i = 0; i < op->regions.count; i++) {
        branch_open(emitter);
        if (!reg_equals(emitter->builder, condition, (int64_t)i))
            emit_block(emitter, op->regions.items[i]);
        scope_close(emitter);
        blocks[i] = block_close(emitter->builder);
    }
    emit_if(emitter->builder, condition, blocks[0], blocks[1]);
}

/* An operation that is not in this table is emitted by emit_block, its user or its owner. */
static const struct {
    Tile (*value)(Emitter *emitter, const TileOp *op);
    void (*effect)(Emitter *emitter, const TileOp *op);
} emitters[TILE_OPCODE_COUNT] = {
    [TILE_CONST] = {.value = emit_index},     [TILE_INDEX] = {.value = emit_index},
    [TILE_MASK] = {.value = emit_mask_op},    [TILE_COUNT] = {.value = emit_count},
    [TILE_MAP] = {.value = emit_map},         [TILE_CONTRACT] = {.value = emit_contract},
    [TILE_REDUCE] = {.value = emit_reduce},   [TILE_SCAN] = {.value = emit_scan},
    [TILE_SORT] = {.value = emit_sort},       [TILE_HISTOGRAM] = {.value = emit_histogram},
    [TILE_GATHER] = {.value = emit_gather},   [TILE_ARGUMENT] = {.value = emit_argument},
    [TILE_ALLOC] = {.effect = emit_alloc},    [TILE_READ] = {.value = emit_read_op},
    [TILE_WRITE] = {.effect = emit_write_op}, [TILE_COPY] = {.value = emit_copy},
    [TILE_COMMIT] = {.effect = emit_commit},  [TILE_SIGNAL] = {.effect = emit_event},
    [TILE_WAIT] = {.effect = emit_event},     [TILE_MARK] = {.effect = emit_mark},
    [TILE_FOR] = {.effect = emit_for},        [TILE_AT] = {.effect = emit_at},
    [TILE_IF] = {.effect = emit_branch},      [TILE_ROWS] = {.value = emit_rows},
    [TILE_ITEMS] = {.effect = emit_items},    [TILE_SEND] = {.effect = emit_send},
    [TILE_CONVERT] = {.value = emit_convert}, [TILE_CHAIN] = {.effect = emit_chain},
};

/* The load or store at `ops`, and those that are joined to it. */
static int count_joined(TileOp *const *ops, size_t left) {
    size_t count = 1;
    while (count < left && ops[count]->opcode == ops[0]->opcode && ops[count]->access.joined &&
           ops[count]->access.neighbours && ops[count]->access.tensor == ops[0]->access.tensor)
        count++;
    return (int)count;
}

void emit_block(Emitter *emitter, const TileBlock *block) {
    Location location = emitter->builder->location;
    TileOpcode owner = block->owner ? block->owner->opcode : TILE_OPCODE_COUNT;
    if (!is_producer(emitter) && (owner == TILE_ITEM || owner == TILE_FOR || owner == TILE_ROWS))
        LIST_PUSH(emitter->arena, emitter->emitted->bodies,
                  (EmittedBody){emitter->builder->block, block});
    for (size_t i = 0; i < block->ops.count; i++) {
        const TileOp *op = block->ops.items[i];
        builder_spend(emitter->builder); /* all that it makes may turn out to be there already */
        emitter->builder->location = op->location;
        if (op->opcode == TILE_LOAD || op->opcode == TILE_STORE) {
            int count = count_joined(block->ops.items + i, block->ops.count - i);
            (op->opcode == TILE_LOAD ? emit_loads : emit_stores)(emitter, block->ops.items + i,
                                                                 count);
            i += (size_t)count - 1;
        } else if (emitters[op->opcode].value) {
            result_of(emitter, op)->tile = emitters[op->opcode].value(emitter, op);
        } else if (emitters[op->opcode].effect) {
            emitters[op->opcode].effect(emitter, op);
        }
    }
    emitter->builder->location = location;
}

const TileOp *emit_region(Emitter *emitter, const TileBlock *block) {
    emit_block(emitter, block);
    const TileOp *last = block->ops.count ? block->ops.items[block->ops.count - 1] : NULL;
    return last && last->opcode == TILE_YIELD ? last : NULL;
}
