/* The regions that are open, and the values that have been built in them. */
#include "compiler/tile/build/build.h"

struct Memo {
    Memo *next;
    const Scope *scope;
    TileOp *tile;
};

Scope *region_open(Build *build, TileOp *owner, IndexSet binds) {
    tile_open(&build->builder, owner);
    Scope *scope = ARENA_NEW(build->arena, Scope);
    *scope = (Scope){build->scope, owner, build->builder.block, binds,
                     .closed = owner->opcode != TILE_FOR};
    return build->scope = scope;
}

void region_leave(Build *build) {
    build->scope->ended = true;
    build->builder.block = build->scope->owner->block;
    build->scope = build->scope->parent;
}

void region_close(Build *build) {
    TileOp *owner = build->scope->owner;
    region_leave(build);
    tile_close(&build->builder, owner);
}

void if_open(Build *build, TileOp *condition) {
    region_open(build, tile_create(&build->builder, &(TileOp){TILE_IF, TILE_OPERANDS(condition)}),
                0);
}

static bool changes(const Scope *scope, const Value *value) {
    return (scope->binds & value->free) || (scope->steps && value->transient);
}

Scope *home_of(const Build *build, const Value *value) {
    Scope *scope = build->scope;
    while (!scope->closed && !changes(scope, value))
        scope = scope->parent;
    return scope;
}

Scope *move_to(Build *build, Scope *scope) {
    Scope *previous = build->scope;
    build->scope = scope;
    build->builder.block = scope->block;
    return previous;
}

TileOp *recall(const Build *build, const Value *value) {
    for (Memo **link = &build->memos[value->id], *memo; (memo = *link);) {
        if (memo->scope->ended) {
            *link = memo->next;
            continue;
        }
        link = &memo->next;
        const Scope *scope = build->scope;
        while (scope && scope != memo->scope && !changes(scope, value))
            scope = scope->parent;
        if (scope == memo->scope)
            return memo->tile;
    }
    return NULL;
}

TileOp *remember(Build *build, const Value *value, TileOp *tile) {
    Memo *memo = ARENA_NEW(build->arena, Memo);
    *memo = (Memo){build->memos[value->id], build->scope, tile};
    build->memos[value->id] = memo;
    return tile;
}

const LoopSchedule *pipeline_of(const Build *build, int stage, const Value *reduction) {
    for (size_t i = 0; i < build->nest->loops.count && build->mapping == &build->nest->mapping;
         i++) {
        const LoopSchedule *loop = &build->nest->loops.items[i];
        if (loop->reduction == reduction && (reduction || loop->stage == stage))
            return loop;
    }
    return NULL;
}

Scope *for_open(Build *build, TileOp *loop, const LoopSchedule *schedule) {
    loop->loop = schedule ? schedule->pipelining : (Pipelining){0};
    Scope *scope = region_open(build, loop, loop->axes);
    scope->loop = schedule;
    return scope;
}

int loops_open(Build *build, IndexSet axes, const Value *reduction, bool shared) {
    const int *rounds = build->nest->rounds;
    axes &= build->in_rows ? 0 : build->nest->tiles.looped;
    const LoopSchedule *pipeline = reduction ? pipeline_of(build, -1, reduction) : NULL;
    int divided = -1;
    FOR_EACH_INDEX (axis, shared ? axes : 0)
        divided = divided < 0 || rounds[axis] > rounds[divided] ? axis : divided;

    FOR_EACH_INDEX (axis, axes) {
        TileOp *loop = tile_create(&build->builder,
                                   &(TileOp){TILE_FOR, .type = TYPE_I64, .axes = INDEX_BIT(axis)});
        if (axis == divided) {
            loop->operands.items[FOR_FIRST] = build->sharer;
            loop->operands.items[FOR_STEP] = build->sharers;
        }
        for_open(build, loop, axis == innermost(axes) ? pipeline : NULL);
    }
    if (pipeline && !axes) {
        for_open(build, tile_create(&build->builder, &(TileOp){TILE_FOR, .type = TYPE_I64}),
                 pipeline);
        return 1;
    }
    return __builtin_popcountll(axes);
}

void loops_close(Build *build, int count) {
    while (count-- > 0)
        region_close(build);
}
