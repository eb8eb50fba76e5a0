/* Loads and stores of the program's tensors. */
#include "compiler/tile/build/build.h"

static const AccessSchedule *schedule_of_access(const Build *build, const Access *access) {
    return &build->mapping->accesses[access - build->analysis.accesses.items];
}

/* The same for all accesses of a ring of interleaved ones. */
static int neighbours_of(const Build *build, const Access *access) {
    const Access *first = access;
    for (const Access *other = access->interleaved; other && other != access;
         other = other->interleaved)
        first = other < first ? other : first;
    return access->interleaved ? (int)(first - build->analysis.accesses.items) + 1 : 0;
}

/* With `whole`, a later pass needs the subscripts at other points, so all stay expressions. */
static TileOp *create_access(Build *build, const Access *access, bool whole) {
    TileOp *operands[STORE_SUBSCRIPTS + MAX_RANK] = {0};
    size_t first = access->load ? LOAD_SUBSCRIPTS : STORE_SUBSCRIPTS;
    int rank = build->program->tensors.items[access->tensor].rank;
    TileOp model = {
        access->load ? TILE_LOAD : TILE_STORE,
        .operands = {operands, first + (size_t)rank, 0},
        .type = access->load ? access->load->type : access->store->value->type,
        .indices = access->load ? access->free : statement_indices(build->program, access->store),
        .access = {access->tensor, .tested_bytes = schedule_of_access(build, access)->tested_bytes,
                   .neighbours = neighbours_of(build, access)},
        .origin = access->load ? (const void *)access->load : access->store};
    for (int d = 0; d < rank; d++) {
        const Value *subscript = access->subscripts[d];
        if (whole || build->is_expression[subscript->id])
            model.access.subscripts[d] = subscript;
        else
            operands[first + (size_t)d] = build_value(build, subscript);
    }
    return tile_create(&build->builder, &model);
}

/* A load that lies within another's tile reads that one's buffer, under its own axis. */
static const SharedLayout *view_of(const Build *build, const Access *access, const Mirror *mirror) {
    if (!access->container ||
        !(mirror_indices(mirror) & ~access->free & INDEX_BIT(access->container_axis)))
        return NULL;
    SharedLayout *layout = arena_copy(build->arena, &mirror->boxes.layout, 1, sizeof *layout);
    for (int i = 0; i < layout->digit_count; i++)
        if (layout->digits[i].index == access->container_axis)
            layout->digits[i].index = access->axis;
    return layout;
}

static TileOp *load_by_buffer(Build *build, const Access *access) {
    int number = schedule_of_access(build, access)->buffer;
    TileOp *load = create_access(build, access, true);
    load->operands.items[LOAD_BUFFER] = build->buffers[number];
    const Mirror *mirror = &build->nest->buffers.items[number];
    load->access.position = schedule_of_access(build, access)->position;
    load->access.view =
        load->access.position ? &mirror->boxes.layout : view_of(build, access, mirror);
    load->access.tested_bytes = load->access.neighbours = 0;
    return tile_append(&build->builder, load);
}

TileOp *build_copied_factor(Build *build, const Value *load, const Layout *layout) {
    TileOp *tile = load_by_buffer(build, access_of_load(&build->analysis, load));
    tile->has_layout = true;
    tile->layout = layout_restrict(layout, tile->indices);
    return tile;
}

/* A buffer holds the load's tile only within the loop that fills it. */
static bool is_in_buffer(const Build *build, const Access *access) {
    int number = schedule_of_access(build, access)->buffer;
    const Mirror *mirror = number < 0 ? NULL : &build->nest->buffers.items[number];
    int ring = mirror ? mirror->ring : -1;
    if (ring < 0 || build->builder.kernel->frame.rings.items[ring].once)
        return false;
    for (const Scope *scope = build->scope; scope; scope = scope->parent) {
        if (scope->loop && (scope->loop->pipelining.rings & RING_BIT(ring)))
            return mirror->loop == SEVERAL_LOOPS ||
                   scope->loop == &build->nest->loops.items[mirror->loop];
        if (scope->binds & access->free)
            break;
    }
    return false;
}

static TileOp *load_for_staging(Build *build, const Access *access) {
    const Staging *staging = schedule_of_access(build, access)->staging;
    TileOp *load = create_access(build, access, false);
    load->access.neighbours = 0;
    load->has_layout = true;
    load->layout = layout_restrict(&staging->threads, load->indices);
    return tile_append(&build->builder, load);
}

static TileOp *stage(Build *build, TileOp *tile, IndexSet indices, const Staging *staging) {
    return tile_emit(&build->builder,
                     &(TileOp){TILE_CONVERT, TILE_OPERANDS(tile), .type = tile->type,
                               .indices = indices, .convert.staging = staging});
}

/* The tile waits in registers, two narrow neighbours to a word, so that its stage is free at once.
 */
static TileOp *load_in_own_loop(Build *build, const Access *access) {
    TileType type = {access->load->type, access->free, schedule_of_access(build, access)->layout};
    TileOp *tile = tile_variable(&build->builder, type, NULL);
    FOR_EACH_INDEX (index, type_bytes(type.type) == 2 ? type.indices : 0)
        if (build->mapping->sizes[index] > 1 && !(layout_digit_mask(&type.layout, index) & 1))
            tile->buffer.packed = INDEX_BIT(index);
    int loops = loops_open(build, 0, access->load, false);
    tile_write(&build->builder, tile, load_by_buffer(build, access));
    loops_close(build, loops);
    return tile_read(&build->builder, tile);
}

TileOp *build_load(Build *build, const Value *load) {
    const Access *access = access_of_load(&build->analysis, load);
    const AccessSchedule *schedule = schedule_of_access(build, access);
    bool is_table = access->entries && access->entries <= WARP_SIZE;
    if (schedule->staging && !is_table)
        return stage(build, load_for_staging(build, access), load->free, schedule->staging);
    if (pipeline_of(build, -1, load))
        return load_in_own_loop(build, access);
    if (is_in_buffer(build, access))
        return load_by_buffer(build, access);

    TileOp *tile = create_access(build, access, schedule->ahead);
    tile->access.ahead = schedule->ahead;
    tile->access.repeat = schedule->repeat;
    tile->access.table = is_table ? access->entries : 0;
    return tile_append(&build->builder, tile);
}

void build_staged_loads(Build *build, const Value *term) {
    ValueList parts = values_under(build->program, &term, 1);
    TileOp **loaded = ARENA_ARRAY(build->arena, TileOp *, parts.count);
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < parts.count; i++) {
            const Value *part = parts.items[i];
            const Access *access =
                part->op == OP_LOAD ? access_of_load(&build->analysis, part) : NULL;
            const Staging *staging = access ? schedule_of_access(build, access)->staging : NULL;
            if (pass == 0 && staging && !recall(build, part))
                loaded[i] = load_for_staging(build, access);
            else if (loaded[i])
                remember(build, part, stage(build, loaded[i], part->free, staging));
        }
    }
}

TileOp *prepare_store(Build *build, const Statement *statement, bool in_place) {
    const Access *access = access_of_store(&build->analysis, statement);
    const AccessSchedule *schedule = schedule_of_access(build, access);
    IndexSet indices = statement_indices(build->program, statement);
    build->builder.location = statement->location;
    TileOp *value = build_value(build, statement->value);
    if (schedule->staging)
        value = stage(build, value, indices, schedule->staging);

    TileOp *store = create_access(build, access, schedule->buffer >= 0),
           **operands = store->operands.items;
    operands[STORE_BUFFER] = schedule->buffer < 0 ? NULL : build->buffers[schedule->buffer];
    operands[STORE_VALUE] = value;
    operands[STORE_GUARD] = statement->guard ? build_value(build, statement->guard) : NULL;
    store->has_layout = true;
    store->layout = build->in_rows ? (Layout){0} : layout_restrict(&schedule->layout, indices);
    store->masked = indices;
    store->access.adds = statement->kind == STATEMENT_ADD;
    store->access.in_place =
        !store->access.adds && build->nest->tiles.tensors[access->tensor].hazard == HAZARD_BARRIER;

    /* A load that is wanted in a second layout is made again, which must happen before any store.
     */
    for (size_t i = STORE_VALUE; i < store->operands.count && in_place; i++)
        if (operands[i])
            operands[i] = tile_convert(&build->builder, operands[i], &store->layout);
    return store;
}
