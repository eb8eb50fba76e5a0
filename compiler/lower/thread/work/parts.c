/* The parts of a split task tile: how they lie in their slots, and how they are merged. */
#include "compiler/lower/thread/work/items.h"

/* Small merges are chains of latencies, which overlap only if no branch parts them. */
enum { PARTS_BETWEEN_TESTS = 5 };

static const Stage *split_stage(const Sketch *sketch) {
    return &sketch->program->stages.items[sketch->work.split_stage];
}

static const State *state_of(const Sketch *sketch, int i) {
    return &sketch->program->states.items[split_stage(sketch)->first_state + i];
}

/* Where state `count` starts in a slot. */
static int slot_offset(const Sketch *sketch, int count) {
    return part_offset(sketch, &sketch->tiling, sketch->work.split_stage, count);
}

int part_bytes(const Sketch *sketch) {
    return slot_offset(sketch, split_stage(sketch)->state_count);
}

/* Writing parts back to memory would interrupt the stream of loads. They are kept in the L2 cache
 * where the merge will discard them. */
static bool is_discarded(const Sketch *sketch) {
    return sketch->work.rules.reduce == REDUCE_SLICED;
}

/* Where a tile of state `i`, which starts at `corner` of the task tile, lies in a slot. */
static Transfers locate_state(Emitter *emitter, Opcode opcode, int i, Reg slot, const Reg *corner,
                              Reg condition, const Tile *tile) {
    Builder *builder = emitter->builder;
    const State *state = state_of(emitter->sketch, i);
    Transfers transfers = transfers_create(emitter, opcode, state->type, tile->fragment.count);
    transfers.mode = opcode == T_LOAD_GLOBAL                                     ? LOAD_FROM_L2
                     : opcode == T_STORE_GLOBAL && is_discarded(emitter->sketch) ? STORE_KEPT
                                                                                 : 0;
    for (int k = 0; k < transfers.count; k++) {
        Point point = fragment_point(&tile->fragment, k);
        Reg coordinates[MAX_INDICES], element = int_constant(builder, 0);
        thread_coordinates(emitter, &tile->fragment.layout, state_indices(state), &point,
                           coordinates);
        FOR_EACH_INDEX (index, state_indices(state)) {
            element =
                int_add(builder, int_scale(builder, element, emitter->sketch->tiling.sizes[index]),
                        coordinates[index]);
            element = corner && corner[index] ? int_add(builder, element, corner[index]) : element;
        }
        transfers.addresses[k] =
            int_add(builder, int_offset(builder, slot, slot_offset(emitter->sketch, i)),
                    int_scale(builder, element, type_bytes(state->type)));
        transfers.conditions[k] = condition;
    }
    return transfers;
}

static void move_state(Emitter *emitter, Opcode opcode, int i, Reg slot, const Reg *corner,
                       Reg condition, Tile *tile) {
    Transfers transfers = locate_state(emitter, opcode, i, slot, corner, condition, tile);
    emit_transfers(emitter, &transfers, tile->elements);
}

/* Whether each line of the state is loaded by eight neighbouring lanes, and by no other thread. */
static bool is_read_by_lines(Emitter *emitter, const State *state, const Fragment *fragment) {
    const Digit *bits = fragment->layout.bits;
    int per_vector = VECTOR_BYTES / type_bytes(state->type), inner = bits[0].index;
    for (int bit = 0; bit < 3; bit++)
        if (!digit_equal(bits[bit], (Digit){inner, per_vector << bit}))
            return false;
    return inner == innermost(fragment->indices) &&
           tile_elements(state_indices(state) & ~(2 * INDEX_BIT(inner) - 1),
                         emitter->sketch->tiling.sizes) == 1 &&
           !(layout_digit_mask(&fragment->layout, inner) & (per_vector - 1)) &&
           reg_equals(emitter->builder, thread_owns(emitter, fragment), true);
}

static bool is_in_several_slices(const Emitter *emitter, const State *state, const Reg *corner) {
    FOR_EACH_INDEX (task, emitter->program->tasks & ~state_indices(state))
        if (corner[task])
            return true;
    return false;
}

/* Once a slice is merged. The eight lanes that read a line each discard it in one part. */
static void discard_slice(Emitter *emitter, const Parts *parts, const Reg *corner) {
    Builder *builder = emitter->builder;
    const Stage *stage = split_stage(emitter->sketch);
    if (parts->load != T_LOAD_GLOBAL || !is_discarded(emitter->sketch))
        return;
    EMIT_EFFECT(emitter, T_SYNC_WARP);
    Loop loop =
        loop_open(emitter, thread_bits(emitter, 0, 3), parts->count, int_constant(builder, 8), 0);
    Reg slot = parts->slot(emitter, parts, loop.counter), yes = emit_bool(builder, true);
    for (int i = 0; i < stage->state_count; i++) {
        const State *state = state_of(emitter->sketch, i);
        Tile tile = tile_create(emitter, &emitter->tiling->states[stage->first_state + i],
                                state_indices(state));
        if (is_in_several_slices(emitter, state, corner) ||
            !is_read_by_lines(emitter, state, &tile.fragment))
            continue;
        int inner = innermost(tile.fragment.indices),
            per_line = SWIZZLE_LINE / type_bytes(state->type);
        for (int bit = 0; bit < 3; bit++)
            tile.fragment.layout.bits[bit] = (Digit){0};
        tile = tile_create(emitter, &tile.fragment.layout, state_indices(state));
        Transfers lines = locate_state(emitter, T_LOAD_GLOBAL, i, slot, corner, yes, &tile);
        for (int k = 0; k < lines.count; k++)
            if (fragment_point(&tile.fragment, k).at[inner] % per_line == 0)
                EMIT_EFFECT(emitter, T_DISCARD,
                            OPERANDS(yes, int_as(builder, lines.addresses[k], REG_I64)));
    }
    loop_close(emitter, &loop);
}

void store_part(Emitter *emitter, Opcode opcode, Reg slot) {
    const Stage *stage = split_stage(emitter->sketch);
    for (int i = 0; i < stage->state_count; i++) {
        Tile *tile = &emitter->states[stage->first_state + i].tiles[STATE_FINAL];
        move_state(emitter, opcode, i, slot, NULL, thread_owns(emitter, &tile->fragment), tile);
    }
}

static Tile *load_part(Emitter *emitter, const Parts *parts, Reg number, const Reg *corner,
                       Reg condition) {
    const Stage *stage = split_stage(emitter->sketch);
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)stage->state_count);
    Reg slot = parts->slot(emitter, parts, number);
    for (int i = 0; i < stage->state_count; i++) {
        tiles[i] = tile_create(emitter, &emitter->tiling->states[stage->first_state + i],
                               state_indices(state_of(emitter->sketch, i)));
        move_state(emitter, parts->load, i, slot, corner, condition, &tiles[i]);
    }
    return tiles;
}

static void merge_part(Emitter *emitter, const Carried *merged, const Tile *right, Reg exists) {
    const Stage *stage = split_stage(emitter->sketch);
    scope_open(emitter, 0)->steps = true;
    for (int i = 0; i < stage->state_count; i++) {
        emitter->states[stage->first_state + i].tiles[STATE_LEFT] =
            carried_read(emitter, &merged[i]);
        emitter->states[stage->first_state + i].tiles[STATE_RIGHT] = right[i];
    }
    for (int i = 0; i < stage->state_count; i++) {
        const State *state = state_of(emitter->sketch, i);
        Tile tile =
            emit_spread(emitter, state->merged, &emitter->tiling->states[stage->first_state + i],
                        state_indices(state));
        const Reg *left = emitter->states[stage->first_state + i].tiles[STATE_LEFT].elements;
        for (int k = 0; k < tile.fragment.count; k++)
            tile.elements[k] = scalar_apply(emitter->builder, OP_SELECT, state->type, state->type,
                                            (Reg[]){exists, tile.elements[k], left[k]});
        carried_write(emitter, &merged[i], &tile);
    }
    scope_close(emitter);
}

/* Whether all lanes of a warp would do the same in a merge, as for a sum to one number. */
static bool leaves_lanes_idle(const Emitter *emitter, const Parts *parts) {
    const Sketch *sketch = emitter->sketch;
    const Stage *stage = split_stage(sketch);
    if (parts->load != T_LOAD_GLOBAL || sketch->tiling.on_tensor_cores ||
        sketch->options.batch_invariant.value || sketch->work.on_host)
        return false;
    for (int i = 0; i < stage->state_count; i++)
        if (tile_elements(state_indices(state_of(sketch, i)), emitter->tiling->sizes) > 1 ||
            state_of(sketch, i)->axes)
            return false;
    for (int i = 0; i < stage->state_count; i++) {
        ValueList under = values_under(sketch->program, &state_of(sketch, i)->merged, 1);
        for (size_t k = 0; k < under.count; k++)
            if (under.items[k]->bound)
                return false;
    }
    return true;
}

static Tile *shuffle_states(Emitter *emitter, const Carried *states, ShuffleMode mode, int lane) {
    int count = split_stage(emitter->sketch)->state_count;
    Tile *tiles = ARENA_ARRAY(emitter->arena, Tile, (size_t)count);
    for (int i = 0; i < count; i++) {
        tiles[i] = carried_read(emitter, &states[i]);
        tiles[i].elements[0] = shuffle(emitter, states[i].type, tiles[i].elements[0], mode,
                                       int_constant(emitter->builder, lane));
    }
    return tiles;
}

/* Each lane has merged `each` parts, from part `from` on. Neighbours merge in turn, in order. */
static void merge_lanes(Emitter *emitter, const Parts *parts, const Carried *merged, Reg from,
                        Reg each) {
    Builder *builder = emitter->builder;
    for (int distance = 1; distance < WARP_SIZE; distance *= 2) {
        Reg theirs = int_add(builder, from, int_scale(builder, each, distance));
        merge_part(emitter, merged, shuffle_states(emitter, merged, SHUFFLE_XOR, distance),
                   int_less(builder, theirs, parts->count));
    }
    const Tile *whole = shuffle_states(emitter, merged, SHUFFLE_INDEX, 0);
    for (int i = 0; i < split_stage(emitter->sketch)->state_count; i++)
        carried_write(emitter, &merged[i], &whole[i]);
}

/* Leaves the merged slice as the fold's final state. */
static void merge_parts(Emitter *emitter, const Parts *parts, const Reg *corner, int batch) {
    Builder *builder = emitter->builder;
    const Stage *stage = split_stage(emitter->sketch);
    bool by_lanes = leaves_lanes_idle(emitter, parts);
    Reg yes = emit_bool(builder, true), exists[MOST_PARTS_IN_FLIGHT];
    Reg each = int_divide_up(builder, parts->count, int_constant(builder, WARP_SIZE));
    each = by_lanes ? each : parts->count;
    Reg from = by_lanes ? int_multiply(builder, thread_bits(emitter, 0, LANE_BITS), each)
                        : int_constant(builder, 0);
    Tile *first = load_part(emitter, parts, from, corner,
                            by_lanes ? int_less(builder, from, parts->count) : yes);
    Tile *loaded[MOST_PARTS_IN_FLIGHT];
    Carried *merged = ARENA_ARRAY(emitter->arena, Carried, (size_t)stage->state_count);
    for (int i = 0; i < stage->state_count; i++)
        merged[i] = carried_create(emitter, state_of(emitter->sketch, i)->type, &first[i]);

    Reg end = by_lanes ? int_min(builder, int_add(builder, from, each), parts->count) : each;
    Loop loop = loop_open(emitter, int_constant(builder, 1), each, int_constant(builder, batch), 0);
    for (int k = 0; k < batch; k++) {
        Reg number = int_add(builder, from, int_offset(builder, loop.counter, k));
        exists[k] = k || by_lanes ? int_less(builder, number, end) : yes;
        loaded[k] = load_part(emitter, parts, number, corner, exists[k]);
    }
    for (int k = 0; k < batch; k++) {
        bool tested = k % PARTS_BETWEEN_TESTS == 0 || batch < 2 * PARTS_BETWEEN_TESTS;
        if (k && tested)
            emit_break_if(
                builder,
                emit_not(builder, int_less(builder, int_offset(builder, loop.counter, k), each)));
        merge_part(emitter, merged, loaded[k], tested && !by_lanes ? yes : exists[k]);
    }
    loop_close(emitter, &loop);
    if (by_lanes)
        merge_lanes(emitter, parts, merged, from, each);
    for (int i = 0; i < stage->state_count; i++)
        emitter->states[stage->first_state + i].tiles[STATE_FINAL] =
            carried_read(emitter, &merged[i]);
}

/* Narrows the tasks in hand to one slice, and returns whether it has any. */
static Reg bind_slice(Emitter *emitter, const Slicing *slicing, Reg number, Reg *corner) {
    Builder *builder = emitter->builder;
    Scope *scope = emitter->scope;
    Reg exists = emit_bool(builder, true);
    int weight = slicing->count;
    FOR_EACH_INDEX (task, emitter->program->tasks) {
        int size = slicing->tiling.sizes[task], count = scope->sizes[task] / size;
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
static Reg stores_state(Emitter *emitter, int i, const Reg *corner) {
    Builder *builder = emitter->builder;
    const Scope *scope = emitter->scope;
    Reg stores = emit_bool(builder, true);
    FOR_EACH_INDEX (task, emitter->program->tasks & ~state_indices(state_of(emitter->sketch, i))) {
        if (!corner[task])
            continue;
        Reg high = emit_single(emitter, emitter->program->indices.items[task].high);
        Reg ends_range = int_less_equal(
            builder, high, int_offset(builder, scope->bases[task], scope->sizes[task]));
        Reg ends_tile =
            equals(emitter, corner[task], emitter->sketch->tiling.sizes[task] - scope->sizes[task]);
        stores = emit_and(builder, stores, emit_or(builder, ends_range, ends_tile));
    }
    return stores;
}

/* Stores the merged slice where it is wanted, and returns whether that is nowhere. */
static Reg pass_on(Emitter *emitter, const Parts *parts, const Reg *corner) {
    Builder *builder = emitter->builder;
    const Stage *stage = split_stage(emitter->sketch);
    Reg finishes = emit_bool(builder, true);
    for (const Onward *onward = parts->onward; onward < parts->onward + parts->onward_count;
         onward++) {
        branch_open(emitter);
        emit_barrier(emitter);
        for (int i = 0; i < stage->state_count; i++) {
            Tile *tile = &emitter->states[stage->first_state + i].tiles[STATE_FINAL];
            move_state(emitter, onward->store, i, onward->slot, corner,
                       emit_and(builder, thread_owns(emitter, &tile->fragment),
                                stores_state(emitter, i, corner)),
                       tile);
        }
        branch_close(emitter, onward->wanted);
        finishes = emit_and(builder, finishes, emit_not(builder, onward->wanted));
    }
    return finishes;
}

static void finish_by(Emitter *emitter, const Slicing *slicing, const Parts *parts, Reg rank,
                      Reg participants) {
    Builder *builder = emitter->builder;
    const Sketch *sketch = emitter->sketch;
    Reg corner[MAX_INDICES] = {0}, firsts[MAX_INDICES];
    FOR_EACH_INDEX (task, emitter->program->tasks)
        firsts[task] = emit_at_corner(emitter, value_index(emitter->program, task), false);
    bool shared =
        slicing->count == 1 && !parts->onward_count && shares_last_stores(sketch, &sketch->tiling);
    if (shared) {
        emitter->sharer = rank;
        emitter->sharers = participants;
    }
    Loop loop =
        loop_open(emitter, shared ? int_constant(builder, 0) : rank,
                  int_constant(builder, slicing->count), participants, emitter->program->tasks);
    Reg exists = bind_slice(emitter, slicing, loop.counter, corner);
    /* The slice with the tile's first task speaks for the tile. */
    emitter->tracer.muted =
        shared ? int_less(builder, int_constant(builder, 0), rank) : emit_bool(builder, false);
    FOR_EACH_INDEX (task, emitter->program->tasks)
        emitter->tracer.muted =
            emit_or(builder, emitter->tracer.muted,
                    int_less(builder, firsts[task], emitter->scope->bases[task]));
    emitter->tiling = &slicing->tiling;
    branch_open(emitter);
    Reg began = trace_now(emitter);
    merge_parts(emitter, parts, corner, slicing->batch);
    trace_phase(emitter, "merge", began, (SliceFacts){.payload = parts->count});
    Reg finishes = pass_on(emitter, parts, corner);
    branch_open(emitter);
    emit_stages(emitter, sketch->work.split_stage + 1, (int)emitter->program->stages.count);
    branch_close(emitter, finishes);
    if (!shared)
        discard_slice(emitter, parts, corner);
    branch_close(emitter, exists);
    emitter->tiling = &sketch->tiling;
    emitter->tracer.muted = emitter->sharer = emitter->sharers = 0;
    loop_close(emitter, &loop);
}

void finish_slices(Emitter *emitter, const Parts *parts, Reg rank, Reg participants) {
    Builder *builder = emitter->builder;
    int fewest = 0;
    for (size_t i = 0; i < emitter->sketch->slicings.count; i++) {
        const Slicing *slicing = &emitter->sketch->slicings.items[i];
        Reg suits = emit_and(
            builder, int_less(builder, int_constant(builder, fewest), parts->count),
            int_less_equal(builder, parts->count, int_constant(builder, slicing->most_parts)));
        branch_open(emitter);
        finish_by(emitter, slicing, parts, rank, participants);
        branch_close(emitter, suits);
        fewest = slicing->most_parts;
    }
}
