/* One link of a chain. It folds its chunks from the initial state, which gives its part; learns
 * from the earlier links' parts where it really starts; and makes its stores from there. */
#include "compiler/tile/build/build.h"

typedef struct {
    Build *build;
    int stage;
    const Stage *fold;
    const State *states;
    StateTiles *tiles;
    TileOp *is_first;
} Link;

static TileOp *variable_for(const Link *link, int i, TileOp *tile) {
    return tile_variable(&link->build->builder,
                         state_type(link->build, link->fold->first_state + i), tile);
}

/* Replaces each of `parts` that is not NULL by that state's value before this link. */
static void trade_parts(const Link *link, TileOp **parts) {
    Build *build = link->build;
    int count = link->fold->state_count;
    bool *chosen = ARENA_ARRAY(build->arena, bool, (size_t)count);
    TileOpList operands = {0};
    LIST_PUSH(build->arena, operands, NULL);
    build->builder.location = link->fold->location;
    for (int i = 0; i < count; i++) {
        chosen[i] = parts[i];
        if (chosen[i])
            LIST_PUSH(build->arena, operands, parts[i] = variable_for(link, i, parts[i]));
    }
    if (operands.count == CHAIN_VARIABLES)
        return;
    TileOp *chain = tile_create(&build->builder, &(TileOp){TILE_CHAIN, .operands = operands});
    build_combine(build, link->fold, chain, chosen);
    tile_close(&build->builder, chain);

    if_open(build, link->is_first);
    for (int i = 0; i < count; i++)
        if (chosen[i])
            tile_write(&build->builder, parts[i], build_value(build, link->states[i].initial));
    region_close(build);
    for (int i = 0; i < count; i++)
        parts[i] = chosen[i] ? tile_read(&build->builder, parts[i]) : NULL;
}

/* By value id: whether it uses what one of the `chosen` states is before the chunk. */
static const bool *find_users(const Link *link, const bool *chosen) {
    const Analysis *analysis = &link->build->analysis;
    bool *uses = ARENA_ARRAY(link->build->arena, bool, analysis->value_count);
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        int state = value->ref - link->fold->first_state;
        uses[value->id] = value->op == OP_STATE && value->version == STATE_CURRENT && state >= 0 &&
                          state < link->fold->state_count && chosen[state];
        for (int k = 0; k < value->operand_count; k++)
            uses[value->id] |= uses[value->operands[k]->id];
    }
    return uses;
}

/* A `reduce` merges all its states at once. Others merge one by one, and so the part of a sum of
 * prefix sums has to wait until those know where they start. */
static bool is_ready(const Link *link, bool *pending, int i) {
    if (!pending[i] || link->fold->mergeable)
        return pending[i];
    pending[i] = false;
    bool waits = find_users(link, pending)[link->states[i].next->id];
    pending[i] = true;
    return !waits;
}

/* Finds where the pending states that are ready start. False if none is left. */
static bool start_next_states(const Link *link, bool *pending) {
    Build *build = link->build;
    size_t count = (size_t)link->fold->state_count;
    TileOp **parts = ARENA_ARRAY(build->arena, TileOp *, count);
    bool *ready = ARENA_ARRAY(build->arena, bool, count), any = false;
    for (size_t i = 0; i < count; i++) {
        any |= ready[i] = is_ready(link, pending, (int)i);
        parts[i] = ready[i] ? build_value(build, link->states[i].next) : NULL;
    }
    trade_parts(link, parts);
    for (size_t i = 0; i < count; i++) {
        pending[i] &= !ready[i];
        link->tiles[i].tiles[STATE_CURRENT] =
            ready[i] ? parts[i] : link->tiles[i].tiles[STATE_CURRENT];
    }
    /* What follows from the chunk alone, its loads above all, is kept. */
    const bool *is_stale = find_users(link, ready);
    for (size_t id = 0; id < build->analysis.value_count; id++)
        build->memos[id] = is_stale[id] ? NULL : build->memos[id];
    return any;
}

/* A state without a merge is the end of a chained scan, which looks back by itself. All that the
 * states need is read before anything is stored. */
static void fold_chunk(const Link *link) {
    Build *build = link->build;
    int count = link->fold->state_count;
    bool *pending = ARENA_ARRAY(build->arena, bool, (size_t)count), loads = false;
    for (int i = 0; i < count; i++) {
        const State *state = &link->states[i];
        pending[i] = state->merged;
        loads |= traits_of(build, state->initial)->loads;
        link->tiles[i].tiles[STATE_CURRENT] =
            tile_read(&build->builder, variable_for(link, i, build_value(build, state->initial)));
    }
    /* Once the first link has published, the last may overwrite what these were loaded from. */
    if (loads)
        tile_wait(&build->builder, EVENT_THREADS, 0);
    while (start_next_states(link, pending))
        continue;
    for (int i = 0; i < count; i++)
        link->tiles[i].tiles[STATE_FINAL] = tile_read(
            &build->builder, variable_for(link, i, build_value(build, link->states[i].next)));
    build_statements(build, &build->bodies[link->stage].lines);
}

/* With `step: 1`, a link goes through its steps twice. */
static void fold_steps(const Link *link, TileOp *first, TileOp *end) {
    Build *build = link->build;
    TileOp **parts = ARENA_ARRAY(build->arena, TileOp *, (size_t)link->fold->state_count);
    build_fold_from(build, link->stage, first, end, NULL, &(StatementList){0});
    for (int i = 0; i < link->fold->state_count; i++)
        parts[i] = link->tiles[i].tiles[STATE_FINAL];
    trade_parts(link, parts);
    build_fold_from(build, link->stage, first, end, parts, &build->bodies[link->stage].lines);
}

/* The first link makes the stores that come before the fold, and the last runs what follows it. */
void build_link(Build *build) {
    const Program *program = build->program;
    TileBuilder *builder = &build->builder;
    const TileType integer = {.type = TYPE_I64};
    int stage = first_fold(program);
    const Stage *fold = &program->stages.items[stage];
    TileOp *first = build_argument(build, ARGUMENT_FIRST, 0, integer);
    Link link = {build,
                 stage,
                 fold,
                 &program->states.items[fold->first_state],
                 &build->states[fold->first_state],
                 tile_scalar(builder, OP_EQUAL, first, tile_integer(builder, 0))};
    build->writes_if = link.is_first;
    build_stages(build, 0, stage);
    build->writes_if = NULL;

    builder->location = fold->location;
    if (fold->stepped) {
        fold_steps(&link, first, build_argument(build, ARGUMENT_END, 0, integer));
    } else {
        TileOp *at = tile_create(
            builder, &(TileOp){TILE_AT, TILE_OPERANDS(first), .axes = fold_chunks(fold)});
        region_open(build, at, at->axes)->steps = true;
        fold_chunk(&link);
    }
    if_open(build, build_argument(build, ARGUMENT_WHOLE, 0, (TileType){.type = TYPE_BOOL}));
    build_stages(build, stage + 1, (int)program->stages.count);
    loops_close(build, fold->stepped ? 1 : 2);
}
