/* The parts of a split task tile: how they lie in their slots, and how they are merged. */
#include "compiler/emit/schedulers/parts.h"

#include "compiler/emit/schedulers/arrivals.h"

/* Small merges are chains of latencies, which overlap only if no branch separates them. */
enum { PARTS_BETWEEN_TESTS = 5 };

Location merge_location(const Emitter *emitter) {
    const TileOpList *ops = &emitter->items->regions.items[0]->ops;
    return ops->items[ops->count - 1]->location;
}

/* Writing parts back to memory would interrupt the stream of loads. They are kept in the L2 cache
 * where the merge will discard them. */
static bool is_discarded(const Emitter *emitter) {
    return emitter->scheduler->rules.reduce == REDUCE_SLICED;
}

Reg state_in_slot(Emitter *emitter, const TileType *states, int i, Reg slot) {
    const int *sizes = emitter->nest->sizes;
    int offset = 0;
    for (int k = 0; k < i; k++)
        offset += is_compact(emitter, k)
                      ? compact_bytes(&emitter->scheduler->compact, states[k].indices, sizes)
                      : part_state_bytes(states[k].type, states[k].indices, sizes);
    return int_offset(emitter->builder, slot, offset);
}

Reg number_in_tile(Emitter *emitter, const Layout *layout, IndexSet indices, const Point *point,
                   const Reg *corner) {
    Builder *builder = emitter->builder;
    Reg coordinates[MAX_INDICES], number = int_constant(builder, 0);
    thread_coordinates(emitter, layout, indices, point, coordinates);
    FOR_EACH_INDEX (index, indices) {
        number = int_add(builder, int_scale(builder, number, emitter->nest->sizes[index]),
                         coordinates[index]);
        number = corner && corner[index] ? int_add(builder, number, corner[index]) : number;
    }
    return number;
}

/* Where a tile of state `i`, which starts at `corner` of the task tile, lies in a slot. */
static Transfers locate_state(Emitter *emitter, Opcode opcode, const TileType *states, int i,
                              Reg slot, const Reg *corner, Reg condition, const Tile *tile) {
    Builder *builder = emitter->builder;
    const TileType *state = &states[i];
    Transfers transfers = transfers_create(emitter, opcode, state->type, tile->fragment.count);
    bool polled = emitter->scheduler->polls_parts;
    if (opcode == T_LOAD_GLOBAL)
        transfers.mode = polled ? LOAD_RELAXED_WORDS : LOAD_FROM_L2;
    else if (opcode == T_STORE_GLOBAL && is_discarded(emitter))
        transfers.mode = polled ? STORE_RELAXED_WORDS : STORE_KEPT;
    for (int k = 0; k < transfers.count; k++) {
        Point point = fragment_point(&tile->fragment, k);
        Reg element =
            number_in_tile(emitter, &tile->fragment.layout, state->indices, &point, corner);
        transfers.addresses[k] = int_add(builder, state_in_slot(emitter, states, i, slot),
                                         int_scale(builder, element, type_bytes(state->type)));
        transfers.conditions[k] = condition;
    }
    return transfers;
}

void move_state(Emitter *emitter, Opcode opcode, const TileType *states, int i, Reg slot,
                const Reg *corner, Reg condition, Tile *tile) {
    Transfers transfers = locate_state(emitter, opcode, states, i, slot, corner, condition, tile);
    emit_transfers(emitter, &transfers, tile->elements);
}

/* Whether each line of the state is loaded by eight neighbouring lanes, and by no other thread. */
static bool is_read_by_lines(Emitter *emitter, const TileType *state, const Fragment *fragment) {
    const Digit *bits = fragment->layout.bits;
    int per_vector = VECTOR_BYTES / type_bytes(state->type), inner = bits[0].index;
    for (int bit = 0; bit < 3; bit++)
        if (!digit_equal(bits[bit], (Digit){inner, per_vector << bit}))
            return false;
    return inner == innermost(fragment->indices) &&
           tile_elements(state->indices & ~(2 * INDEX_BIT(inner) - 1), emitter->nest->sizes) == 1 &&
           !(layout_digit_mask(&fragment->layout, inner) & (per_vector - 1)) &&
           reg_equals(emitter->builder, thread_owns(emitter, fragment), true);
}

static bool is_in_several_slices(const Emitter *emitter, const TileType *state, const Reg *corner) {
    FOR_EACH_INDEX (task, emitter->program->tasks & ~state->indices)
        if (corner[task])
            return true;
    return false;
}

/* Once a slice is merged. The eight lanes that read a line each discard it in one part. */
static void discard_slice(Emitter *emitter, const TileOp *merge, const Parts *parts,
                          const Reg *corner) {
    Builder *builder = emitter->builder;
    const TileType *states = merge->merge->states.items;
    if (parts->load != T_LOAD_GLOBAL || !is_discarded(emitter))
        return;
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    Loop loop =
        loop_open(emitter, thread_bits(emitter, 0, 3), parts->count, int_constant(builder, 8), 0);
    Reg slot = parts->slot(emitter, parts, loop.counter), yes = emit_bool(builder, true);
    for (int i = 0; i < count_states(merge); i++) {
        const TileType *state = &states[i];
        Tile tile = tile_blank(emitter, &states[i].layout, state->indices);
        if (is_in_several_slices(emitter, state, corner) ||
            !is_read_by_lines(emitter, state, &tile.fragment))
            continue;
        int inner = innermost(tile.fragment.indices),
            per_line = SWIZZLE_LINE / type_bytes(state->type);
        for (int bit = 0; bit < 3; bit++)
            tile.fragment.layout.bits[bit] = (Digit){0};
        tile = tile_blank(emitter, &tile.fragment.layout, state->indices);
        Transfers lines = locate_state(emitter, T_LOAD_GLOBAL, states, i, slot, corner, yes, &tile);
        for (int k = 0; k < lines.count; k++)
            if (fragment_point(&tile.fragment, k).at[inner] % per_line == 0)
                EMIT_EFFECT(emitter, T_DISCARD,
                            OPERANDS(yes, int_as(builder, lines.addresses[k], REG_I64)));
    }
    loop_close(emitter, &loop);
}

void store_part(Emitter *emitter, Opcode opcode, Reg slot) {
    const TileOpList *part = &emitter->part->operands;
    TileType *states = ARENA_ARRAY(emitter->arena, TileType, part->count);
    for (size_t i = 0; i < part->count; i++) {
        const TileOp *state = part->items[i];
        Tile tile = spread_of(emitter, state, &state->layout, state->indices);
        if (emitter->scheduler->polls_parts)
            encode_polled(emitter, &tile);
        states[i] = (TileType){state->type, state->indices, state->layout};
        if (is_compact(emitter, (int)i))
            store_compact_state(emitter, &states[i], state_in_slot(emitter, states, (int)i, slot),
                                &tile);
        else
            move_state(emitter, opcode, states, (int)i, slot, NULL,
                       thread_owns(emitter, &tile.fragment), &tile);
    }
}

void emit_send(Emitter *emitter, const TileOp *send) {
    Reg began = trace_now(emitter);
    emitter->part = send;
    emitter->keep_part(emitter, emitter->keeper_context);
    trace_phase(emitter, "send", began, (SliceFacts){0});
}

Tile *load_part(Emitter *emitter, const TileOp *merge, const Parts *parts, Reg number,
                const Reg *corner, Reg condition) {
    const TileType *states = merge->merge->states.items;
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count_states(merge));
    Reg slot = parts->slot(emitter, parts, number);
    for (int i = 0; i < count_states(merge); i++) {
        tiles[i] = tile_blank(emitter, &states[i].layout, states[i].indices);
        if (!is_compact(emitter, i))
            move_state(emitter, parts->load, states, i, slot, corner, condition, &tiles[i]);
    }
    return tiles;
}

Carried *zeroed_states(Emitter *emitter, const TileOp *merge) {
    const TileType *states = merge->merge->states.items;
    Carried *carried = ARENA_ARRAY(emitter->arena, Carried, (size_t)count_states(merge));
    for (int i = 0; i < count_states(merge); i++) {
        Tile zeros = tile_filled(emitter, &states[i].layout, states[i].indices,
                                 scalar_constant(emitter->builder, states[i].type, (Number){0}));
        carried[i] = carried_create(emitter, states[i].type, 0, &zeros);
    }
    return carried;
}

static void load_batch(Emitter *emitter, const TileOp *merge, const Parts *parts, const Reg *corner,
                       PartBatch *batch) {
    for (int k = 0; k < batch->count; k++)
        batch->loaded[k] =
            load_part(emitter, merge, parts, int_offset(emitter->builder, batch->first, k), corner,
                      batch->exists[k]);
}

static Tile *read_states(Emitter *emitter, const TileOp *merge, const Carried *merged) {
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count_states(merge));
    for (int i = 0; i < count_states(merge); i++)
        tiles[i] = carried_read(emitter, &merged[i]);
    return tiles;
}

Tile *combine_states(Emitter *emitter, const TileOp *merge, const Tile *left, const Tile *right,
                     Reg exists) {
    emitter->arguments[ARGUMENT_LEFT] = left;
    emitter->arguments[ARGUMENT_RIGHT] = right;
    const TileOp *yield = emit_region(emitter, merge->regions.items[MERGE_COMBINE]);
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count_states(merge));
    for (int i = 0; i < count_states(merge); i++) {
        const TileType *state = &merge->merge->states.items[i];
        tiles[i] = spread_of(emitter, yield->operands.items[i], &state->layout, state->indices);
        for (int k = 0; k < tiles[i].fragment.count; k++)
            tiles[i].elements[k] =
                scalar_apply(emitter->builder, OP_SELECT, state->type, state->type,
                             (Reg[]){exists, tiles[i].elements[k], left[i].elements[k]});
    }
    return tiles;
}

static void merge_part(Emitter *emitter, const TileOp *merge, const Carried *merged,
                       const Tile *right, Reg exists) {
    const Tile *both =
        combine_states(emitter, merge, read_states(emitter, merge, merged), right, exists);
    for (int i = 0; i < count_states(merge); i++)
        carried_write(emitter, &merged[i], &both[i]);
}

static Tile *shuffle_states(Emitter *emitter, const TileOp *merge, const Carried *states,
                            ShuffleMode mode, Reg lane) {
    Tile *tiles = read_states(emitter, merge, states);
    for (int i = 0; i < count_states(merge); i++)
        for (int k = 0; k < tiles[i].fragment.count; k++)
            tiles[i].elements[k] =
                shuffle(emitter, states[i].type, tiles[i].elements[k], mode, lane);
    return tiles;
}

/* Each group of lanes has merged `each` parts, from part `from` on. Shuffles merge the groups in
 * order, and give them all the result. */
static void merge_groups(Emitter *emitter, const TileOp *merge, const Parts *parts,
                         const Carried *merged, Reg from, Reg each) {
    Builder *builder = emitter->builder;
    int low_bits = LANE_BITS - merge->merge->group_bits;
    for (int distance = 1; distance << low_bits < WARP_SIZE; distance *= 2) {
        Reg theirs = int_add(builder, from, int_scale(builder, each, distance));
        merge_part(emitter, merge, merged,
                   shuffle_states(emitter, merge, merged, SHUFFLE_XOR,
                                  int_constant(builder, distance << low_bits)),
                   int_less(builder, theirs, parts->count));
    }
    const Tile *whole =
        shuffle_states(emitter, merge, merged, SHUFFLE_INDEX, thread_bits(emitter, 0, low_bits));
    for (int i = 0; i < count_states(merge); i++)
        carried_write(emitter, &merged[i], &whole[i]);
}

/* Variables for the merged states, which start as part `from`. */
static Carried *start_with(Emitter *emitter, const TileOp *merge, const Parts *parts, Reg from,
                           const Reg *corner, Reg exists) {
    Tile *first = load_part(emitter, merge, parts, from, corner, exists);
    Carried *merged = ARENA_ARRAY(emitter->arena, Carried, (size_t)count_states(merge));
    for (int i = 0; i < count_states(merge); i++)
        merged[i] = carried_create(emitter, merge->merge->states.items[i].type, 0, &first[i]);
    return merged;
}

static void start_or_merge(Emitter *emitter, const TileOp *merge, const Carried *merged,
                           const Tile *part, Reg exists, Reg starts) {
    Builder *builder = emitter->builder;
    branch_open(emitter);
    for (int i = 0; i < count_states(merge); i++)
        carried_write(emitter, &merged[i], &part[i]);
    branch_close(emitter, starts);
    Reg follows = emit_not(builder, starts);
    branch_open(emitter);
    merge_part(emitter, merge, merged, part, exists);
    branch_close(emitter, follows);
}

/* Returns the merged slice. A first part that is polled joins the first batch, which would
 * otherwise wait for it. */
static Tile *merge_parts(Emitter *emitter, const TileOp *merge, const Parts *parts,
                         const Reg *corner) {
    Builder *builder = emitter->builder;
    int group_bits = parts->load == T_LOAD_GLOBAL ? merge->merge->group_bits : 0;
    bool by_lanes = group_bits > 0, polled = emitter->scheduler->polls_parts;
    Reg yes = emit_bool(builder, true);
    Reg each = int_divide_up(builder, parts->count, int_constant(builder, 1 << group_bits));
    Reg from =
        int_multiply(builder, thread_bits(emitter, LANE_BITS - group_bits, group_bits), each);
    Carried *merged = polled ? zeroed_states(emitter, merge)
                             : start_with(emitter, merge, parts, from, corner,
                                          by_lanes ? int_less(builder, from, parts->count) : yes);

    PartBatch batch = {.count = merge->merge->batch + polled};
    Reg end = by_lanes ? int_min(builder, int_add(builder, from, each), parts->count) : each;
    Loop loop = loop_open(emitter, int_constant(builder, !polled), each,
                          int_constant(builder, batch.count), 0);
    batch.first = int_add(builder, from, loop.counter);
    for (int k = 0; k < batch.count; k++)
        batch.exists[k] =
            k || by_lanes ? int_less(builder, int_offset(builder, batch.first, k), end) : yes;
    (polled ? poll_batch : load_batch)(emitter, merge, parts, corner, &batch);
    if (polled)
        start_or_merge(emitter, merge, merged, batch.loaded[0], batch.exists[0],
                       equals(emitter, loop.counter, 0));
    for (int k = polled; k < batch.count; k++) {
        bool tested =
            k % PARTS_BETWEEN_TESTS == 0 || (!by_lanes && batch.count < 2 * PARTS_BETWEEN_TESTS);
        if (k && tested)
            emit_break_if(
                builder,
                emit_not(builder, int_less(builder, int_offset(builder, loop.counter, k), each)));
        merge_part(emitter, merge, merged, batch.loaded[k],
                   tested && !by_lanes ? yes : batch.exists[k]);
    }
    loop_close(emitter, &loop);
    if (by_lanes)
        merge_groups(emitter, merge, parts, merged, from, each);
    return read_states(emitter, merge, merged);
}

static int count_slices(const Emitter *emitter, const TileMerge *merge) {
    int count = 1;
    FOR_EACH_INDEX (task, emitter->program->tasks)
        count *= emitter->nest->sizes[task] / merge->sizes[task];
    return count;
}

/* Narrows the tasks in hand to one slice, and returns whether it has any. */
static Reg bind_slice(Emitter *emitter, const TileMerge *merge, Reg number, Reg *corner) {
    Builder *builder = emitter->builder;
    Scope *scope = emitter->scope;
    Reg exists = emit_bool(builder, true);
    int weight = count_slices(emitter, merge);
    FOR_EACH_INDEX (task, emitter->program->tasks) {
        int size = merge->sizes[task], count = scope->sizes[task] / size;
        if (count == 1)
            continue;
        weight /= count;
        corner[task] = int_scale(builder, integer_digit(builder, number, weight, count), size);
        scope->bases[task] = int_add(builder, scope->bases[task], corner[task]);
        scope->sizes[task] = size;
        const Index *range = &emitter->program->indices.items[task];
        Reg lowest = int_offset(builder, emit_single(emitter, range->low), 1 - size);
        exists = emit_and(
            builder, exists,
            int_within(builder, scope->bases[task], lowest, emit_single(emitter, range->high)));
    }
    return exists;
}

/* A state that several slices have is stored by the last, when no other can still need the old one.
 */
static Reg stores_state(Emitter *emitter, const TileType *state, const Reg *corner) {
    Builder *builder = emitter->builder;
    const Scope *scope = emitter->scope;
    Reg stores = emit_bool(builder, true);
    FOR_EACH_INDEX (task, emitter->program->tasks & ~state->indices) {
        if (!corner[task])
            continue;
        Reg high = emit_single(emitter, emitter->program->indices.items[task].high);
        Reg ends_range = int_less_equal(
            builder, high, int_offset(builder, scope->bases[task], scope->sizes[task]));
        Reg ends_tile =
            equals(emitter, corner[task], emitter->nest->sizes[task] - scope->sizes[task]);
        stores = emit_and(builder, stores, emit_or(builder, ends_range, ends_tile));
    }
    return stores;
}

/* Stores the merged slice for the merge that takes it next. Returns whether there is none. */
static Reg pass_on(Emitter *emitter, const TileOp *merge, Tile *merged, const Parts *parts,
                   const Reg *corner) {
    Builder *builder = emitter->builder;
    const TileType *states = merge->merge->states.items;
    Reg finishes = emit_bool(builder, true);
    for (const Onward *onward = parts->onward; onward < parts->onward + parts->onward_count;
         onward++) {
        branch_open(emitter);
        emit_barrier(emitter);
        for (int i = 0; i < count_states(merge); i++) {
            Tile *tile = &merged[i];
            move_state(emitter, onward->store, states, i, onward->slot, corner,
                       emit_and(builder, thread_owns(emitter, &tile->fragment),
                                stores_state(emitter, &states[i], corner)),
                       tile);
        }
        branch_close(emitter, onward->wanted);
        finishes = emit_and(builder, finishes, emit_not(builder, onward->wanted));
    }
    return finishes;
}

/* There are at least `fewest` parts. A result that goes on to another merge has no stores to share.
 */
static void finish_by(Emitter *emitter, const TileOp *merge, const Parts *parts, int fewest,
                      Reg rank, Reg participants) {
    Builder *builder = emitter->builder;
    IndexSet tasks = emitter->program->tasks;
    Reg corner[MAX_INDICES] = {0}, firsts[MAX_INDICES], zero = int_constant(builder, 0);
    FOR_EACH_INDEX (task, tasks)
        firsts[task] = emit_at_corner(emitter, value_index(emitter->program, task), false);
    bool shared = merge->merge->shares_stores && !parts->onward_count;
    pass_argument(emitter, ARGUMENT_SHARER, shared ? rank : zero);
    pass_argument(emitter, ARGUMENT_SHARERS, shared ? participants : int_constant(builder, 1));
    Loop loop =
        loop_open(emitter, shared ? zero : rank,
                  int_constant(builder, count_slices(emitter, merge->merge)), participants, tasks);
    Reg exists = bind_slice(emitter, merge->merge, loop.counter, corner);

    /* Only the slice with the tile's first task records the program's trace ranges. */
    Tracer *tracer = &emitter->tracer;
    tracer->muted = shared ? int_less(builder, zero, rank) : emit_bool(builder, false);
    FOR_EACH_INDEX (task, tasks)
        tracer->muted = emit_or(builder, tracer->muted,
                                int_less(builder, firsts[task], emitter->scope->bases[task]));

    /* A slice without tasks was stored too, so a polled one must be awaited and cleared. */
    bool compact = emitter->scheduler->compact.vector, polled = emitter->scheduler->polls_parts;
    branch_open(emitter);
    tracer->merge_began = trace_now(emitter);
    Tile *merged = compact ? merge_compact_parts(emitter, merge, parts, corner, fewest)
                           : merge_parts(emitter, merge, parts, corner);
    trace_phase(emitter, "merge", tracer->merge_began, (SliceFacts){.payload = parts->count});
    pass_argument(emitter, ARGUMENT_FINAL,
                  polled ? exists : pass_on(emitter, merge, merged, parts, corner));
    emitter->arguments[ARGUMENT_LEFT] = merged;
    emit_block(emitter, merge->regions.items[MERGE_FINISH]);
    if (compact)
        discard_compact_slice(emitter, merge, parts, corner);
    else if (polled)
        clear_polled_slice(emitter, merge, parts, corner);
    else if (!shared)
        discard_slice(emitter, merge, parts, corner);
    branch_close(emitter, polled ? emit_bool(builder, true) : exists);
    tracer->muted = 0;
    loop_close(emitter, &loop);
}

/* `arrivals` has the CTA's role, or gets it by waiting. */
static void finish_by_suited(Emitter *emitter, const Parts *parts, ArrivalCounter *arrivals,
                             bool waits) {
    Builder *builder = emitter->builder;
    const TileOpList *ops = &emitter->items->regions.items[0]->ops;
    int fewest = 0;
    for (size_t i = 0; i < ops->count; i++) {
        const TileOp *merge = ops->items[i];
        if (merge->opcode != TILE_MERGE)
            continue;
        Reg suits = emit_and(
            builder, int_less(builder, int_constant(builder, fewest), parts->count),
            int_less_equal(builder, parts->count, int_constant(builder, merge->merge->most_parts)));
        branch_open(emitter);
        if (waits)
            counter_await(emitter, arrivals);
        finish_by(emitter, merge, parts, greatest(fewest + 1, parts->fewest), arrivals->rank,
                  arrivals->participants);
        if (waits)
            counter_leave(emitter, arrivals);
        branch_close(emitter, suits);
        fewest = merge->merge->most_parts;
    }
}

void finish_slices(Emitter *emitter, const Parts *parts, Reg rank, Reg participants) {
    finish_by_suited(emitter, parts, &(ArrivalCounter){.rank = rank, .participants = participants},
                     false);
}

/* Each slicing has a wait of its own, which then hides the jumps to its code: they all miss the
 * instruction cache. */
void await_and_finish_slices(Emitter *emitter, const Parts *parts, ArrivalCounter *arrivals) {
    finish_by_suited(emitter, parts, arrivals, true);
}
