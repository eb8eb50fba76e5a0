/* Masks a softmax's scores once, with -inf, where each step after them would have a mask of its
 * own.
 *
 * The maximum then needs none. The weights are 0 beyond the ranges, so their sum needs none either,
 * and neither does a product that they are a factor of. */
#include "compiler/tile/passes.h"

#include "compiler/normalize/normalize.h"

#include <math.h>

enum { SCORES, SCALE, SHIFT }; /* the operands of OP_SHIFTED_EXP */
enum { FEW_SCORES = 8 }; /* of a thread, whose masks stay in predicates and cost next to nothing */

typedef struct {
    TileKernel *kernel;
    TileOpList weights, scores; /* the scores that have been masked */
    IndexSet *zero_beyond;      /* by id: the indices beyond whose ranges a value is 0 */
} Premasker;

static bool is_map(const TileOp *op, Op operation) {
    return op->opcode == TILE_MAP && op->map.op == operation && !op->map.fused;
}

/* NaN unless it is a constant f32. */
static float real_of(const TileOp *op) {
    return op->opcode == TILE_CONST && op->type == TYPE_F32 && op->expression->op == OP_CONSTANT
               ? op->expression->constant.real
               : NAN;
}

typedef struct {
    const TileKernel *kernel;
    const TileOp *variable; /* whose writes are being checked, or NULL */
    bool holds;
} Proof;

static bool exceeds_bottom(const Proof *proof, const TileOp *op);

static void check_write(TileOp *op, void *context) {
    Proof *proof = context;
    if (op->opcode == TILE_WRITE && op->operands.items[WRITE_BUFFER] == proof->variable)
        proof->holds = proof->holds && exceeds_bottom(proof, op->operands.items[WRITE_VALUE]);
}

/* Whether it is never -inf: it is guarded against that, or is a running maximum that starts at a
 * number. */
static bool exceeds_bottom(const Proof *proof, const TileOp *op) {
    TileOp *const *operands = op->operands.items;
    if (is_map(op, OP_MAX))
        return exceeds_bottom(proof, operands[0]) || exceeds_bottom(proof, operands[1]);
    if (is_map(op, OP_SELECT))
        return is_map(operands[0], OP_EQUAL) && operands[0]->operands.items[0] == operands[2] &&
               real_of(operands[0]->operands.items[1]) == -INFINITY &&
               isfinite(real_of(operands[1]));
    if (op->opcode != TILE_READ || tile_buffer(operands[0])->buffer.kind != BUFFER_REGISTERS)
        return isfinite(real_of(op));
    if (proof->variable)
        return operands[0] == proof->variable;
    const TileOp *initial = operands[0]->operands.items[0];
    Proof induction = {proof->kernel, operands[0], initial && isfinite(real_of(initial))};
    tile_walk(proof->kernel->body, check_write, &induction);
    return induction.holds;
}

/* Those for which a score of -inf gives 0. */
static void note_weights(TileOp *op, void *context) {
    Premasker *premasker = context;
    const TileKernel *kernel = premasker->kernel;
    if (!is_map(op, OP_SHIFTED_EXP) || tile_fragment(kernel, op).count <= FEW_SCORES)
        return;
    const TileOp *scale = op->operands.items[SCALE];
    if (scale->opcode == TILE_CONST &&
        is_positive(tile_nest(kernel, op->block)->program, scale->expression) &&
        exceeds_bottom(&(Proof){.kernel = kernel}, op->operands.items[SHIFT]))
        LIST_PUSH(kernel->arena, premasker->weights, op);
}

/* The weights that follow a masked maximum of their scores, or NULL. Tasks with different ranges
 * must not share a score. */
static const TileOp *weights_after(const Premasker *premasker, const TileOp *maximum) {
    if (maximum->opcode != TILE_REDUCE || maximum->reduce.op != OP_REDUCE_MAX || !maximum->masked)
        return NULL;
    const TileOp *scores = maximum->operands.items[REDUCE_TERMS];
    const Program *program = tile_nest(premasker->kernel, maximum->block)->program;
    IndexSet varying = maximum->masked | bounds_indices(program, maximum->masked);
    if (scores->block != maximum->block ||
        tile_elements(varying & ~scores->indices, tile_sizes(premasker->kernel, maximum->block)) >
            1)
        return NULL;
    for (size_t i = 0; i < premasker->weights.count; i++)
        if (premasker->weights.items[i]->operands.items[SCORES] == scores &&
            premasker->weights.items[i]->block == maximum->block)
            return premasker->weights.items[i];
    return NULL;
}

/* Nothing depends on what a value is beyond the ranges, so all later users take the masked one. */
static void mask_scores(TileBuilder *builder, TileOp *maximum) {
    TileOp *scores = maximum->operands.items[REDUCE_TERMS];
    const Program *program = tile_nest(builder->kernel, builder->block)->program;
    IndexSet varying = maximum->masked | bounds_indices(program, maximum->masked);
    TileOp *mask = tile_emit(
        builder, &(TileOp){TILE_MASK, .type = TYPE_BOOL, .indices = varying & scores->indices,
                           .has_layout = true,
                           .layout = layout_restrict(&scores->layout, varying & scores->indices),
                           .masked = maximum->masked, .mask.kind = MASK_OWN});
    TileOp *bottom = tile_constant(builder, TYPE_F32, (Number){.real = -INFINITY});
    scores->replacement = maximum->operands.items[REDUCE_TERMS] = tile_emit(
        builder, &(TileOp){TILE_MAP, TILE_OPERANDS(mask, scores, bottom), .type = TYPE_F32,
                           .indices = scores->indices, .has_layout = true, .layout = scores->layout,
                           .map.op = OP_SELECT});
    maximum->masked = 0;
}

static IndexSet zero_beyond(const Premasker *premasker, const TileOp *op) {
    if (is_map(op, OP_SHIFTED_EXP))
        return premasker->zero_beyond[op->id];
    bool keeps_zero = (is_map(op, OP_CAST) && type_is_float(op->type)) ||
                      (is_map(op, OP_MULTIPLY) && isfinite(real_of(op->operands.items[1])));
    return keeps_zero ? zero_beyond(premasker, op->operands.items[0]) : 0;
}

static bool zeroes_again(const Premasker *premasker, const TileOp *op) {
    TileOp *const *operands = op->operands.items;
    if (!is_map(op, OP_SELECT) || operands[0]->opcode != TILE_MASK ||
        operands[2]->opcode != TILE_CONST)
        return false;
    const Value *otherwise = operands[2]->expression;
    IndexSet zero = zero_beyond(premasker, operands[1]);
    return zero && operands[0]->mask.kind == MASK_OWN && !(operands[0]->masked & ~zero) &&
           otherwise->op == OP_CONSTANT && otherwise->constant.real == 0;
}

static void premask(TileBuilder *builder, TileOp *op, void *context) {
    Premasker *premasker = context;
    tile_rewrite_regions(builder, op, premask, context);
    const TileOp *weights = weights_after(premasker, op);
    if (weights) {
        premasker->zero_beyond[weights->id] = op->masked;
        LIST_PUSH(builder->kernel->arena, premasker->scores, op->operands.items[REDUCE_TERMS]);
        mask_scores(builder, op);
    }
    bool is_sum = (op->opcode == TILE_REDUCE && op->reduce.op == OP_SUM) ||
                  (op->opcode == TILE_CONTRACT && op->contract.atom == ATOM_FFMA &&
                   isfinite(real_of(op->operands.items[COLUMNS])));
    if (is_sum)
        op->masked &= ~zero_beyond(premasker, op->operands.items[0]);
    if (zeroes_again(premasker, op))
        op->replacement = op->operands.items[1];
    else
        tile_append(builder, op);
}

void premask_scores(TileKernel *kernel) {
    Premasker premasker = {kernel, .zero_beyond = TILE_TABLE(kernel, IndexSet)};
    tile_walk(kernel->body, note_weights, &premasker);
    if (!premasker.weights.count)
        return;
    tile_rewrite(&(TileBuilder){.kernel = kernel}, kernel->body, premask, &premasker);
    for (size_t i = 0; i < premasker.scores.count; i++)
        premasker.scores.items[i]->replacement = NULL; /* they stay, as the masks' operands */
    tile_remove_dead(kernel);
}
