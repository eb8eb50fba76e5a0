#include "ir/tile/types.h"

typedef struct {
    const TileOp *op;
    IndexSet single;   /* their tiles are one point, so any value may have them or lack them */
    const char *fault; /* the first */
} Checker;

static void require(Checker *checker, bool holds, const char *fault) {
    if (!holds && !checker->fault)
        checker->fault = fault;
}

/* An operand repeats along the `indices` that it lacks. A buffer may name its own otherwise. */
static void takes(Checker *checker, size_t place, Type type, IndexSet indices) {
    const TileOp *value = checker->op->operands.items[place];
    require(checker, !value || value->type == type, "an operand has another type than it takes");
    require(checker,
            !value || tile_buffer(value) || !(value->indices & ~indices & ~checker->single),
            "an operand has an index that it does not take");
}

static void gives(Checker *checker, Type type, IndexSet indices) {
    require(checker, checker->op->type == type, "its result has another type than it gives");
    require(checker, !(indices & ~checker->op->indices & ~checker->single),
            "its result lacks an index that it has");
}

/* The sums of a contraction of integers may wait in an i32. */
static Type held_as(Type type, const TileOp *other) {
    return other && type_is_integer(type) && type_is_integer(other->type) ? other->type : type;
}

static void check_map(Checker *checker, const TileOp *op) {
    enum { MOST_OPERANDS = 3 };
    Value values[MOST_OPERANDS] = {0};
    const Value *operands[MOST_OPERANDS] = {&values[0], &values[1], &values[2]};
    for (size_t i = 0; i < op->operands.count && i < MOST_OPERANDS; i++)
        values[i].type = op->operands.items[i]->type;
    Value model = {.op = op->map.op,
                   .type = op->type,
                   .operand_count = (int)op->operands.count,
                   .operands = operands};
    require(checker, op->operands.count <= MOST_OPERANDS && value_suits_operands(&model),
            "its operation takes other types");
}

static void check_contraction(Checker *checker, const TileOp *op) {
    const Fit *fit = op->contract.fit;
    for (size_t side = 0; side < 2; side++)
        takes(checker, side, fit->type, op->indices | op->axes);
    takes(checker, CONTRACT_ADDEND, held_as(op->type, op->operands.items[CONTRACT_ADDEND]),
          op->indices);
    require(checker, !(op->indices & op->axes), "it keeps an axis that it sums over");
    gives(checker, type_is_float(fit->type) ? TYPE_F32 : TYPE_I64,
          fit->own[ROWS] | fit->own[COLUMNS] | fit->batch);
}

static void check_scan(Checker *checker, const TileOp *op) {
    takes(checker, SCAN_TERM, op->type, op->indices);
    takes(checker, SCAN_DECAY, op->type, op->indices);
    takes(checker, SCAN_RESET, op->type, op->indices);
    gives(checker, op->operands.items[SCAN_CARRY]->type, op->axes);
}

static void check_gather(Checker *checker, const TileOp *op) {
    size_t positions = op->gather.permutation ? 0 : (size_t)__builtin_popcountll(op->axes);
    require(checker, op->operands.count == GATHER_POSITIONS + positions,
            "it has not one position for each axis");
    takes(checker, GATHER_SOURCE, op->type, op->indices | op->axes);
    for (size_t i = GATHER_OTHERWISE; i < op->operands.count; i++)
        takes(checker, i, i == GATHER_OTHERWISE ? op->type : TYPE_I64, op->indices);
}

static void check_access(Checker *checker, const TileOp *op, const Tensor *tensor) {
    size_t first = op->opcode == TILE_LOAD ? LOAD_SUBSCRIPTS : STORE_SUBSCRIPTS;
    IndexSet varying = 0;
    for (int d = 0; d < tensor->rank; d++) {
        const Value *subscript = op->access.subscripts[d];
        takes(checker, first + (size_t)d, TYPE_I64, op->indices);
        require(checker, !subscript || subscript->type == TYPE_I64, "a subscript is no i64");
        varying |= subscript ? subscript->free : 0;
    }
    gives(checker, op->access.adds ? type_added_as(tensor->type) : tensor->type, varying);
    if (op->opcode == TILE_STORE) {
        takes(checker, STORE_VALUE, op->type, op->indices);
        takes(checker, STORE_GUARD, TYPE_BOOL, op->indices);
    }
}

static void check_move(Checker *checker, const TileOp *op) {
    const TileOp *buffer = op->operands.items[0], *alloc = tile_buffer(buffer);
    bool is_variable = alloc->buffer.kind == BUFFER_REGISTERS;
    if (op->opcode == TILE_READ)
        gives(checker, held_as(buffer->type, op), is_variable ? buffer->indices : 0);
    else if (!op->move.vectors)
        takes(checker, WRITE_VALUE, held_as(buffer->type, op->operands.items[WRITE_VALUE]),
              is_variable ? buffer->indices : op->indices);
}

const char *tile_type_fault(const TileKernel *kernel, const TileOp *op) {
    const NestTiles *nest = tile_nest(kernel, op->block);
    Checker checker = {.op = op};
    const int *sizes = tile_sizes(kernel, op->block);
    for (size_t i = 0; i < nest->program->indices.count; i++)
        checker.single |= sizes[i] == 1 ? INDEX_BIT(i) : 0;
    switch (op->opcode) {
    case TILE_CONST:
    case TILE_INDEX:
        gives(&checker, op->expression->type, op->expression->free);
        break;
    case TILE_MASK:
        gives(&checker, TYPE_BOOL, 0);
        break;
    case TILE_MAP:
        check_map(&checker, op);
        break;
    case TILE_CONTRACT:
        check_contraction(&checker, op);
        break;
    case TILE_REDUCE:
        takes(&checker, REDUCE_TERMS, op->type, op->indices | op->axes);
        if (!op->reduce.across)
            takes(&checker, REDUCE_START, op->type, op->indices);
        break;
    case TILE_SCAN:
        check_scan(&checker, op);
        break;
    case TILE_SORT:
    case TILE_HISTOGRAM:
        takes(&checker, 0, op->type, op->indices ^ op->axes);
        takes(&checker, 1, op->type, op->indices ^ (op->opcode == TILE_SORT ? 0 : op->axes));
        break;
    case TILE_GATHER:
        check_gather(&checker, op);
        break;
    case TILE_CONVERT:
        takes(&checker, 0, op->type, op->indices);
        break;
    case TILE_ALLOC:
        takes(&checker, 0, held_as(op->type, op->operands.items[0]), op->indices);
        break;
    case TILE_LOAD:
    case TILE_STORE:
        check_access(&checker, op, &nest->program->tensors.items[op->access.tensor]);
        break;
    case TILE_READ:
    case TILE_WRITE:
        check_move(&checker, op);
        break;
    case TILE_SIGNAL:
        takes(&checker, 0, TYPE_BOOL, 0);
        break;
    default:
        break;
    }
    return checker.fault;
}
