/* Moves loads, and what follows from them or from other threads, out of the loops that they do not
 * vary with; and lets equal values be one. Arithmetic on indices is cheaper to repeat than to keep.
 */
#include "compiler/tile/passes.h"

#include "ir/support/hash.h"

#include <string.h>

enum { MOST_HOISTED_WORDS = 64 }; /* that a load may take while it is kept across a loop */

typedef struct {
    TileBlock *home;     /* the outermost block that it could be in */
    const TileOp *scope; /* the innermost operation that gives its indices their meaning */
    bool loads, collective;
    TileOp *next_alike; /* the previous one with the same hash */
} Traits;

typedef struct {
    TileKernel *kernel;
    Traits *traits; /* by id */
    TileOp **alike; /* by hash */
} Hoister;

static bool is_movable(const TileOp *op) {
    return op->opcode == TILE_CONST || op->opcode == TILE_INDEX || op->opcode == TILE_MASK ||
           op->opcode == TILE_MAP || op->opcode == TILE_LOAD || op->opcode == TILE_CONVERT ||
           op->opcode == TILE_GATHER;
}

/* The indices whose tile in hand it depends on, whatever its operands. A chunk's bounds depend on
 * a chunk that they do not vary along. */
static IndexSet indices_needed(const TileKernel *kernel, const TileOp *op) {
    const Program *program = tile_nest(kernel, op->block)->program;
    bool transient = op->opcode == TILE_INDEX && op->expression->transient;
    for (int d = 0; d < MAX_RANK && op->opcode == TILE_LOAD; d++)
        transient |= op->access.subscripts[d] && op->access.subscripts[d]->transient;
    IndexSet needed = op->indices | op->axes | op->masked;
    for (int index = 0; index < (int)program->indices.count && transient; index++)
        needed |= program->indices.items[index].kind == INDEX_CHUNK ? INDEX_BIT(index) : 0;
    return needed;
}

static bool binds(const TileOp *owner, IndexSet indices, int ring) {
    if (owner->opcode == TILE_FOR && ring >= 0 && (owner->loop.rings & RING_BIT(ring)))
        return true;
    return owner->opcode == TILE_FOR || owner->opcode == TILE_AT ? owner->axes & indices
                                                                 : owner->opcode != TILE_IF;
}

/* A branch may not run at all, so nothing leaves it. */
static Traits traits_of(const Hoister *hoister, const TileOp *op) {
    IndexSet indices = indices_needed(hoister->kernel, op);
    int ring = op->opcode == TILE_LOAD ? tile_ring_of(op->operands.items[LOAD_BUFFER]) : -1;
    Traits traits = {op->block, op->block->owner, op->opcode == TILE_LOAD,
                     .collective = op->opcode == TILE_GATHER};
    while (traits.scope && !binds(traits.scope, indices, ring))
        traits.scope = traits.scope->block->owner;
    while (traits.home->owner && traits.home->owner->opcode == TILE_FOR &&
           traits.home->owner != traits.scope)
        traits.home = traits.home->owner->block;

    for (size_t i = 0; i < op->operands.count; i++) {
        const TileOp *operand = op->operands.items[i];
        if (!operand || tile_buffer(operand))
            continue;
        const Traits *theirs = &hoister->traits[operand->id];
        if (tile_block_within(theirs->home, traits.home))
            traits.home = theirs->home;
        traits.loads |= theirs->loads;
        traits.collective |= theirs->collective;
    }
    return traits;
}

static bool have_same_attributes(const TileOp *a, const TileOp *b) {
    switch (a->opcode) {
    case TILE_MASK:
        return a->mask.kind == b->mask.kind && a->mask.threads == b->mask.threads;
    case TILE_MAP:
        return a->map.op == b->map.op && a->map.ref == b->map.ref && a->map.rough == b->map.rough;
    case TILE_LOAD:
        return a->access.tensor == b->access.tensor &&
               !memcmp(a->access.subscripts, b->access.subscripts, sizeof a->access.subscripts);
    case TILE_CONVERT:
        return a->convert.staging == b->convert.staging;
    case TILE_GATHER:
        return !a->gather.permutation && !b->gather.permutation;
    default:
        return a->expression == b->expression;
    }
}

static bool are_equal(const TileOp *a, const TileOp *b) {
    return a->opcode == b->opcode && a->type == b->type && a->indices == b->indices &&
           a->axes == b->axes && a->masked == b->masked && a->operands.count == b->operands.count &&
           (!a->operands.count ||
            !memcmp(a->operands.items, b->operands.items, a->operands.count * sizeof(TileOp *))) &&
           layout_equal(&a->layout, &b->layout) && have_same_attributes(a, b);
}

static TileOp **bucket_of(const Hoister *hoister, const TileOp *op) {
    uint64_t hash = hash_mix(op->opcode, op->indices);
    for (size_t i = 0; i < op->operands.count; i++)
        hash = hash_mix(hash, op->operands.items[i] ? (uint64_t)op->operands.items[i]->id : 0);
    if (op->opcode == TILE_CONST || op->opcode == TILE_INDEX)
        hash = hash_mix(hash, op->expression->id);
    for (int d = 0; d < MAX_RANK && op->opcode == TILE_LOAD; d++)
        hash = hash_mix(hash, op->access.subscripts[d] ? op->access.subscripts[d]->id
                                                       : (uint64_t)op->access.tensor);
    return &hoister->alike[hash % (uint64_t)hoister->kernel->op_count];
}

/* Its operands go along. An operation stays listed where it was until the end of that block. */
static void move(Hoister *hoister, TileOp *op, TileBlock *block) {
    if (tile_block_within(block, op->block))
        return;
    for (size_t i = 0; i < op->operands.count; i++)
        if (op->operands.items[i])
            move(hoister, op->operands.items[i], block);
    tile_append(&(TileBuilder){hoister->kernel, .block = block}, op);
}

static void hoist_block(TileBuilder *builder, TileBlock *block, Hoister *hoister);

static void hoist(TileBuilder *builder, TileOp *op, void *context) {
    Hoister *hoister = context;
    Traits *traits = &hoister->traits[op->id];
    if (!is_movable(op)) {
        *traits = (Traits){op->block, .collective = true};
        for (size_t i = 0; i < op->regions.count; i++)
            hoist_block(builder, op->regions.items[i], hoister);
        tile_append(builder, op);
        return;
    }

    *traits = traits_of(hoister, op);
    TileOp **bucket = bucket_of(hoister, op);
    for (TileOp *other = *bucket; other; other = hoister->traits[other->id].next_alike) {
        if (are_equal(op, other) && hoister->traits[other->id].scope == traits->scope &&
            tile_block_within(op->block, other->block)) {
            op->replacement = other;
            return;
        }
    }
    traits->next_alike = *bucket;
    *bucket = tile_append(builder, op);
    if (traits->collective || (traits->loads && tile_fragment(hoister->kernel, op).count <=
                                                    MOST_HOISTED_WORDS * 4 / type_bytes(op->type)))
        move(hoister, op, traits->home);
}

static void hoist_block(TileBuilder *builder, TileBlock *block, Hoister *hoister) {
    tile_rewrite(builder, block, hoist, hoister);
    size_t kept = 0;
    for (size_t i = 0; i < block->ops.count; i++)
        if (block->ops.items[i]->block == block)
            block->ops.items[kept++] = block->ops.items[i];
    block->ops.count = kept;
}

void hoist_invariants(TileKernel *kernel) {
    Hoister hoister = {kernel, TILE_TABLE(kernel, Traits), TILE_TABLE(kernel, TileOp *)};
    hoist_block(&(TileBuilder){.kernel = kernel}, kernel->body, &hoister);
}
