/* The table of operations, and what follows from an operation's place and operands. */
#include "ir/tile/tile.h"

#define VALUE(name, operands, variadic)                                                            \
    { name, {NULL}, operands, variadic, true, true }
#define EFFECT(name, operands, variadic)                                                           \
    { name, {NULL}, operands, variadic, false, false }

static const TileOpInfo operations[TILE_OPCODE_COUNT] = {
    [TILE_CONST] = VALUE("const", 0, false),
    [TILE_INDEX] = VALUE("index", 0, false),
    [TILE_MASK] = VALUE("mask", 1, false),
    [TILE_COUNT] = VALUE("count", 0, false),
    [TILE_MAP] = VALUE("map", 1, true),
    [TILE_CONTRACT] = VALUE("contract", 4, false),
    [TILE_REDUCE] = VALUE("reduce", 2, false),
    [TILE_SCAN] = {"scan", .operands = 5, .has_result = true},
    [TILE_SORT] = VALUE("sort", 3, false),
    [TILE_HISTOGRAM] = VALUE("histogram", 3, false),
    [TILE_GATHER] = VALUE("gather", GATHER_POSITIONS, true),
    [TILE_CONVERT] = VALUE("convert", 1, false),
    [TILE_ARGUMENT] = VALUE("argument", 0, false),
    [TILE_LOAD] = {"load", .operands = LOAD_SUBSCRIPTS, true, true, true},
    [TILE_STORE] = EFFECT("store", STORE_SUBSCRIPTS, true),
    [TILE_ALLOC] = VALUE("alloc", 1, false),
    [TILE_VIEW] = VALUE("view", 1, false),
    [TILE_READ] = VALUE("read", 2, false),
    [TILE_WRITE] = EFFECT("write", 3, false),
    [TILE_COPY] = {"copy", .operands = COPY_SUBSCRIPTS, .variadic = true, .has_result = true},
    [TILE_COMMIT] = EFFECT("commit", 0, true),
    [TILE_SIGNAL] = EFFECT("signal", 1, false),
    [TILE_WAIT] = EFFECT("wait", 0, true),
    [TILE_MARK] = EFFECT("mark", 1, false),
    [TILE_FOR] = {"for", {"", "interior", "drain", "edge"}, 3, .has_result = true},
    [TILE_AT] = {"at", {""}, .operands = 1},
    [TILE_IF] = {"if", {"", "else"}, .operands = 1},
    [TILE_ROWS] = {"rows", {""}, ROWS_CAPTURED, true, .has_result = true},
    [TILE_ROLE] = {"role", .regions = {""}},
    [TILE_ITEMS] = {"items", .regions = {""}},
    [TILE_ITEM] = {"item", .regions = {""}},
    [TILE_SEND] = EFFECT("send", 0, true),
    [TILE_MERGE] = {"merge", .regions = {"", "finish"}},
    [TILE_CHAIN] = {"chain", {""}, CHAIN_VARIABLES, .variadic = true},
    [TILE_YIELD] = EFFECT("yield", 0, true),
};

const TileOpInfo *tile_op_info(TileOpcode opcode) {
    return &operations[opcode];
}

bool tile_is_pure(const TileOp *op) {
    return operations[op->opcode].pure && !(op->opcode == TILE_LOAD && op->access.prefetch);
}

static int tile_nest_number(const TileBlock *block) {
    for (; block->owner; block = block->owner->block)
        if (block->owner->opcode == TILE_ITEM)
            return block->owner->item.nest;
    return 0;
}

const NestTiles *tile_nest(const TileKernel *kernel, const TileBlock *block) {
    return &kernel->nests.items[tile_nest_number(block)];
}

const int *tile_sizes(const TileKernel *kernel, const TileBlock *block) {
    const TileOp *owner = block->owner;
    while (owner && owner->opcode != TILE_MERGE && owner->opcode != TILE_ROWS)
        owner = owner->block->owner;
    if (!owner)
        return tile_nest(kernel, block)->sizes;
    if (owner->opcode == TILE_MERGE)
        return owner->merge->sizes;

    const Program *program = tile_nest(kernel, block)->program;
    int *sizes =
        arena_copy(kernel->arena, tile_sizes(kernel, owner->block), MAX_INDICES, sizeof(int));
    FOR_EACH_INDEX (task, program->tasks)
        sizes[task] = 1;
    return sizes;
}

Fragment tile_fragment(const TileKernel *kernel, const TileOp *op) {
    return fragment_make(&op->layout, op->indices, tile_sizes(kernel, op->block));
}

TileOp *tile_buffer(const TileOp *value) {
    while (value && value->opcode == TILE_VIEW)
        value = value->operands.items[0];
    return value && value->opcode == TILE_ALLOC ? (TileOp *)value : NULL;
}

int tile_ring_of(const TileOp *value) {
    const TileOp *alloc = tile_buffer(value);
    return alloc && alloc->buffer.mirror ? alloc->buffer.mirror->ring : -1;
}

const SharedLayout *tile_shared_layout(const TileOp *buffer) {
    return buffer->opcode == TILE_VIEW ? buffer->view.layout
           : buffer->buffer.mirror     ? &buffer->buffer.mirror->boxes.layout
                                       : buffer->buffer.layout;
}

static const Layout *operand_layout(const TileOp *op, size_t operand) {
    static const Layout scalar = {0};
    switch (op->opcode) {
    case TILE_CONTRACT:
        return operand >= CONTRACT_ADDEND ? &op->layout : &op->contract.fit->operands[operand];
    case TILE_REDUCE:
        return operand == REDUCE_TERMS && !op->reduce.across ? &op->reduce.input : &op->layout;
    case TILE_SORT:
        return operand == SORT_KEYS ? &op->reduce.input : &op->layout;
    case TILE_GATHER:
        return operand == GATHER_SOURCE ? &op->gather.input : &op->layout;
    case TILE_CONVERT:
        return op->convert.staging ? &op->convert.staging->threads : NULL;
    case TILE_WRITE:
        return operand != WRITE_VALUE || op->move.vectors ? &scalar
               : op->has_layout                           ? &op->layout
                                                          : &op->operands.items[0]->layout;
    case TILE_HISTOGRAM:
    case TILE_ROWS:
        return &op->reduce.input;
    case TILE_YIELD:
        if (op->block->owner->opcode == TILE_CHAIN)
            return &op->block->owner->operands.items[CHAIN_VARIABLES + operand]->layout;
        return op->block->owner->opcode == TILE_MERGE
                   ? &op->block->owner->merge->states.items[operand].layout
                   : &scalar;
    case TILE_VIEW:
    case TILE_COPY:
    case TILE_SEND:
    case TILE_MARK:
    case TILE_COMMIT:
    case TILE_WAIT:
        return NULL;
    default:
        return &op->layout;
    }
}

bool tile_operand_layout(const TileOp *op, size_t operand, Layout *layout) {
    const TileOp *value = op->operands.items[operand];
    const Layout *wanted = value && !tile_buffer(value) ? operand_layout(op, operand) : NULL;
    if (!wanted)
        return false;
    /* A permutation keeps each element in its thread. */
    const TilePermutation *permutation = op->opcode == TILE_GATHER ? op->gather.permutation : NULL;
    Layout source =
        permutation ? layout_rename(&op->layout, permutation->to, permutation->from) : *wanted;
    *layout = layout_restrict(&source, value->indices);
    return true;
}

bool tile_has_layout(const TileKernel *kernel, const TileOp *value, const Layout *layout) {
    if (layout_equal(&value->layout, layout))
        return true;
    const int *sizes = tile_sizes(kernel, value->block);
    Fragment own = fragment_make(&value->layout, value->indices, sizes);
    Fragment wanted = fragment_make(layout, value->indices, sizes);
    return layout_equal(&own.layout, &wanted.layout);
}

bool tile_block_within(const TileBlock *inner, const TileBlock *outer) {
    while (inner != outer && inner->owner)
        inner = inner->owner->block;
    return inner == outer;
}

int tile_ticket_ring(const KernelFrame *frame) {
    return frame->roles.count > 1 && frame->scheduler.order.tickets ? (int)frame->rings.count : -1;
}

RingSchedule tile_ring_schedule(const KernelFrame *frame, int ring) {
    return ring < (int)frame->rings.count
               ? frame->rings.items[ring]
               : (RingSchedule){"tickets", TICKET_STAGES, .producer = 1, .sub_buffers = 1};
}

bool tile_refuse_length(Diagnostics *diagnostics, Location location) {
    return diagnose_error(
        diagnostics, location,
        "pin smaller tiles, or split the program; a temporary is computed again for "
        "each subscript that it is read at, and in each loop that reads it",
        "the kernel would have more than %d instructions", MOST_TILE_OPS);
}
