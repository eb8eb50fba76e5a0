/* The loop of a fold, and its states. */
#include "compiler/tile/build/build.h"

typedef struct {
    Build *build;
    const Stage *stage;
    TileOp **variables; /* by state, from the fold's first; NULL for one in the workspace */
    TileOp *bank; /* a variable, if there are such: a step writes the bank that it does not read */
} Fold;

TileType state_type(const Build *build, int state) {
    const State *entry = &build->program->states.items[state];
    IndexSet indices = state_indices(entry);
    return (TileType){entry->type, indices,
                      layout_restrict(&build->mapping->states[state], indices)};
}

/* A state with a looped axis is too large for registers, or of a size known only at launch. */
void declare_states(Build *build, int nest) {
    for (size_t i = 0; i < build->program->states.count; i++) {
        const State *state = &build->program->states.items[i];
        if (state->axes & build->nest->tiles.looped)
            build->states[i].workspace =
                tile_emit(&build->builder,
                          &(TileOp){TILE_ALLOC, .type = state->type,
                                    .indices = state_indices(state), .has_layout = true,
                                    .buffer = {BUFFER_WORKSPACE, nest, .name = state->name}});
    }
}

/* The reduction or product whose result a state's registers gather as they are, or NULL. */
static const Value *gathered_term(const Build *build, int state) {
    const Value *term = build->analysis.accumulations[state].term;
    return term && schedule_of(build, term)->accumulates ? term : NULL;
}

/* The reduction of which each thread keeps its own part in the state, or NULL. */
static const Value *unfinished_reduction(const Build *build, int state) {
    const Value *term = gathered_term(build, state);
    return term && !schedule_of(build, term)->product ? term : NULL;
}

static bool has_part(const Build *build, const Value *value, ProductPart part) {
    const ProductSchedule *product = value ? schedule_of(build, value)->product : NULL;
    return product && product->part == part;
}

static TileOp *initial_tile(Build *build, int state, TileOp *start) {
    const Value *reduction = unfinished_reduction(build, state);
    TileOp *tile = start ? start : build_value(build, build->program->states.items[state].initial);
    return reduction ? keep_in_first_thread(build, reduction, tile) : tile;
}

static TileOp *next_tile(Build *build, int state) {
    const Accumulation *accumulation = &build->analysis.accumulations[state];
    if (has_part(build, gathered_term(build, state), PRODUCT_TAIL))
        return build_product(build, accumulation->term, accumulation->addend);
    if (!unfinished_reduction(build, state))
        return build_value(build, build->program->states.items[state].next);

    /* The branch in a shifted exponential would otherwise wait for all that rescales the state. */
    const Value *term = accumulation->term->operands[0];
    const Value *weight = term->op == OP_MULTIPLY ? term->operands[0] : term;
    if (weight->op == OP_SHIFTED_EXP)
        build_value(build, weight);
    return reduce_within_threads(build, accumulation->term,
                                 build_value(build, accumulation->addend));
}

void build_definition(Build *build, const Value *value) {
    for (int state = 0; state < (int)build->program->states.count; state++) {
        if (build->program->states.items[state].next == value &&
            unfinished_reduction(build, state)) {
            build->states[state].next = next_tile(build, state);
            return;
        }
    }
    build_value(build, value);
}

static void write_to_workspace(Build *build, int state, const Value *value, TileOp *bank) {
    TileType type = state_type(build, state);
    int loops = loops_open(build, type.indices, NULL, false);
    tile_emit(&build->builder, &(TileOp){TILE_WRITE,
                                         TILE_OPERANDS(build->states[state].workspace,
                                                       build_value(build, value), bank),
                                         .type = type.type, .indices = type.indices,
                                         .has_layout = true, .layout = type.layout});
    loops_close(build, loops);
}

static void start_states(Fold *fold, TileOp *const *starts) {
    Build *build = fold->build;
    TileBuilder *builder = &build->builder;
    TileOp *first_bank = NULL;
    for (int i = 0; i < fold->stage->state_count && !first_bank; i++) {
        if (build->states[fold->stage->first_state + i].workspace) {
            first_bank = tile_constant(builder, TYPE_BOOL, (Number){0});
            fold->bank = tile_variable(builder, tile_type(first_bank), first_bank);
            tile_wait(builder, EVENT_THREADS, 0);
        }
    }
    for (int i = 0; i < fold->stage->state_count; i++) {
        int number = fold->stage->first_state + i;
        const State *state = &build->program->states.items[number];
        TileType type = state_type(build, number);
        type.type = state_held_as(state);
        builder->location = state->location;
        if (build->states[number].workspace)
            write_to_workspace(build, number, state->initial, first_bank);
        else
            fold->variables[i] = tile_variable(
                builder, type, initial_tile(build, number, starts ? starts[i] : NULL));
    }
    if (fold->bank)
        tile_wait(builder, EVENT_THREADS, 0);
}

static void read_states(const Fold *fold, StateVersion version) {
    Build *build = fold->build;
    TileOp *bank = fold->bank ? tile_read(&build->builder, fold->bank) : NULL;
    for (int i = 0; i < fold->stage->state_count; i++) {
        int number = fold->stage->first_state + i;
        StateTiles *state = &build->states[number];
        state->bank = bank;
        if (!fold->variables[i])
            continue;
        TileOp *tile = tile_read(&build->builder, fold->variables[i]);
        tile->type = build->program->states.items[number].type;
        const Value *reduction =
            version == STATE_FINAL ? unfinished_reduction(build, number) : NULL;
        state->tiles[version] = reduction ? reduce_across_threads(build, reduction, tile) : tile;
    }
}

static void advance_state(const Fold *fold, int i, TileOp *bank) {
    Build *build = fold->build;
    int number = fold->stage->first_state + i;
    const State *state = &build->program->states.items[number];
    TileOp *next = build->states[number].next;
    build->states[number].next = NULL;
    build->builder.location = state->location;
    if (fold->variables[i])
        tile_write(&build->builder, fold->variables[i], next ? next : next_tile(build, number));
    else
        write_to_workspace(build, number, state->next, bank);
}

/* The tails come last, so that all else can run while those of the chunk before do. */
static void advance_states(const Fold *fold) {
    Build *build = fold->build;
    int first = fold->stage->first_state, count = fold->stage->state_count;
    TileOp *bank =
        fold->bank ? tile_scalar(&build->builder, OP_NOT, build->states[first].bank, NULL) : NULL;
    for (int i = 0; i < count; i++)
        if (!has_part(build, gathered_term(build, first + i), PRODUCT_TAIL))
            advance_state(fold, i, bank);
    for (int i = 0; i < count; i++) {
        const Value *term = gathered_term(build, first + i);
        const Value *factor = has_part(build, term, PRODUCT_TAIL)
                                  ? schedule_of(build, term)->product->factors[ROWS].value
                                  : NULL;
        if (factor && schedule_of(build, factor)->anchored)
            build_value(build, factor);
    }
    for (int i = 0; i < count; i++)
        if (has_part(build, gathered_term(build, first + i), PRODUCT_TAIL))
            advance_state(fold, i, bank);

    /* The next chunk overwrites the bank that this one reads, as a tail's factor may have too. */
    if (bank) {
        tile_write(&build->builder, fold->bank, bank);
        tile_wait(&build->builder, EVENT_THREADS, 0);
    }
}

/* The heads, and the products with a pipeline of their own, come first. */
static void build_leading_products(Build *build, int stage) {
    for (size_t i = 0; i < build->analysis.live.count; i++) {
        const Value *value = build->analysis.live.items[i];
        if (traits_of(build, value)->fold == stage && schedule_of(build, value)->product &&
            (has_part(build, value, PRODUCT_HEAD) ||
             (pipeline_of(build, -1, value) && !(value->free & build->nest->tiles.looped))))
            build_value(build, value);
    }
}

void build_fold_from(Build *build, int stage, TileOp *first, TileOp *end, TileOp *const *starts,
                     const StatementList *lines) {
    const Stage *entry = &build->program->stages.items[stage];
    Fold fold = {build, entry,
                 .variables = ARENA_ARRAY(build->arena, TileOp *, (size_t)entry->state_count)};
    start_states(&fold, starts);

    build->builder.location = entry->location;
    TileOp *loop =
        tile_create(&build->builder, &(TileOp){TILE_FOR, TILE_OPERANDS(first, end),
                                               .type = TYPE_I64, .axes = fold_chunks(entry)});
    for_open(build, loop, pipeline_of(build, stage, NULL))->steps = true;
    read_states(&fold, STATE_CURRENT);
    build_leading_products(build, stage);
    build_statements(build, lines);
    advance_states(&fold);
    build->builder.location = entry->location;
    region_close(build);
    read_states(&fold, STATE_FINAL);
}

void build_fold(Build *build, int stage, TileOp *first, TileOp *end) {
    build_fold_from(build, stage, first, end, NULL, &build->bodies[stage].lines);
}
