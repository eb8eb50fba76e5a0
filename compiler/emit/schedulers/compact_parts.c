/* Parts with a compact state: how that is stored, and how such parts are merged.
 *
 * The fold's `reduce` only weighs the two sides of that state and adds them. So a merge first finds
 * the weight that each part has in the end, from the small states alone and with a lane for each
 * part. The large state, whose loads are on their way meanwhile, then takes one multiply-add for
 * each element of each part. */
#include "compiler/emit/schedulers/parts.h"

enum {
    HALF_BYTES = 2,
    ROUNDED_AT_ONCE = 16, /* elements of a thread, between two branches */
    TESTS_OF_BATCH = 4,   /* the branches that skip the places of a batch which have no part */
};

static const CompactState *format_of(const Emitter *emitter) {
    return &emitter->scheduler->compact;
}

static IndexSet rows_of(const TileType *state) {
    return state->indices & ~INDEX_BIT(innermost(state->indices));
}

static int row_length(const Emitter *emitter, const TileType *state) {
    return emitter->nest->sizes[innermost(state->indices)];
}

/* Where a position of a row has its element, or its exponent, among those of that row. */
static int place_in_row(const Emitter *emitter, const TileType *state, bool exponents, int at) {
    return exponents ? compact_block(format_of(emitter), at)
                     : compact_place(format_of(emitter), row_length(emitter, state), at);
}

/* The addresses of a fragment's elements, or of their exponents. */
static Transfers locate_compact(Emitter *emitter, Opcode opcode, const TileType *state, Reg address,
                                const Reg *corner, const Fragment *fragment, bool exponents) {
    Builder *builder = emitter->builder;
    Transfers transfers =
        transfers_create(emitter, opcode, exponents ? TYPE_U8 : TYPE_F16, fragment->count);
    /* A thread may take a sector in two loads, so they go through L1. Its CTA has acquired them. */
    transfers.mode = opcode == T_LOAD_GLOBAL ? LOAD_PLAIN : STORE_KEPT;
    int along = innermost(state->indices);
    Layout placed = fragment->layout;
    for (Digit *digit = placed.bits; digit < placed.bits + MAX_THREAD_BITS; digit++)
        if (digit->index == along)
            digit->weight = place_in_row(emitter, state, exponents, digit->weight);
    int length = exponents ? compact_blocks(format_of(emitter)) : row_length(emitter, state);
    if (exponents)
        address = int_offset(builder, address,
                             part_state_bytes(TYPE_F16, state->indices, emitter->nest->sizes));
    for (int k = 0; k < fragment->count; k++) {
        Point point = fragment_point(fragment, k);
        Reg row = number_in_tile(emitter, &placed, rows_of(state), &point, corner);
        Reg place = int_offset(builder, thread_coordinate(emitter, &placed, along),
                               place_in_row(emitter, state, exponents, point.at[along]));
        place = int_add(builder, int_scale(builder, row, length), place);
        transfers.addresses[k] =
            int_add(builder, address, int_scale(builder, place, type_bytes(transfers.type)));
    }
    return transfers;
}

static void move(Emitter *emitter, Transfers transfers, Reg condition, Reg *elements) {
    for (int k = 0; k < transfers.count; k++)
        transfers.conditions[k] = condition;
    emit_transfers(emitter, &transfers, elements);
}

/* `count` of them, from `first` on. */
static Transfers some_of(Transfers transfers, int first, int count) {
    transfers.addresses += first;
    transfers.conditions += first;
    transfers.count = count;
    return transfers;
}

/* A thread's elements of one row are a block. Some blocks are stored while the next are rounded. */
void store_compact_state(Emitter *emitter, const TileType *state, Reg address, const Tile *tile) {
    const Fragment *fragment = &tile->fragment;
    Transfers halves =
        locate_compact(emitter, T_STORE_GLOBAL, state, address, NULL, fragment, false);
    Transfers exponents =
        locate_compact(emitter, T_STORE_GLOBAL, state, address, NULL, fragment, true);
    int rows = fragment_make(&state->layout, rows_of(state), fragment->sizes).count;
    int length = fragment->count / rows, at_once = greatest(ROUNDED_AT_ONCE / length, 1);
    Reg owns = thread_owns(emitter, fragment);
    Reg *rounded = ARENA_ARRAY(emitter->arena, Reg, (size_t)fragment->count);
    Reg *shared = ARENA_ARRAY(emitter->arena, Reg, (size_t)at_once);
    for (int row = 0; row < rows; row += at_once) {
        int blocks = least(at_once, rows - row), first = row * length;
        scalar_share_exponents(emitter->builder, tile->elements + first, length, blocks, rounded,
                               shared);
        move(emitter, some_of(halves, first, blocks * length), owns, rounded);
        for (int i = 0; i < blocks; i++)
            move(emitter, some_of(exponents, first + i * length, 1), owns, &shared[i]);
    }
}

/* What the steps of one slice's merge have in common. Where they pass sets of states around, the
 * compact state's place has a weight for each row. */
typedef struct {
    Emitter *emitter;
    const TileOp *merge;
    const Parts *parts;
    const Reg *corner;
    const TileType *state; /* the compact one, */
    int number;            /* and its place among all */
    int batch;
} Merger;

/* A slice of one part's compact state, as it is loaded. */
typedef struct {
    Tile halves, exponents;
} Loaded;

static Tile weights_of(const Merger *merger, Reg weight) {
    return tile_filled(merger->emitter, &merger->state->layout, rows_of(merger->state), weight);
}

static Tile *blank_states(const Merger *merger) {
    return ARENA_ARRAY(merger->emitter->arena, Tile, (size_t)count_states(merger->merge));
}

static Tile select_tile(const Merger *merger, int i, Reg condition, const Tile *chosen,
                        const Tile *other) {
    Emitter *emitter = merger->emitter;
    Type type = merger->merge->merge->states.items[i].type;
    Tile tile = tile_blank(emitter, &chosen->fragment.layout, chosen->fragment.indices);
    for (int k = 0; k < tile.fragment.count; k++)
        tile.elements[k] =
            scalar_apply(emitter->builder, OP_SELECT, type, type,
                         (Reg[]){condition, chosen->elements[k], other->elements[k]});
    return tile;
}

/* The `reduce` is linear in the compact state. Given a weight on one side and 0 on the other, it
 * returns what that weight becomes. */
static Tile *combine_weights(const Merger *merger, Tile *left, Tile *right, Reg exists) {
    Emitter *emitter = merger->emitter;
    const TileType *state = merger->state;
    int number = merger->number;
    left[number] = tile_spread(emitter, &left[number], &state->layout, state->indices);
    right[number] = tile_spread(emitter, &right[number], &state->layout, state->indices);
    Tile *both = combine_states(emitter, merger->merge, left, right, exists);
    Tile weights = weights_of(merger, 0);
    for (int k = 0; k < weights.fragment.count; k++) {
        Point point = fragment_point(&weights.fragment, k);
        weights.elements[k] = tile_at(&both[number], &point);
    }
    both[number] = weights;
    return both;
}

/* The lanes of a row have a part each, of `count`. A butterfly merges those in order, and leaves
 * all lanes the merged states, and each the weight of its own part. */
static Tile *merge_lanes(const Merger *merger, Tile *own, Reg lane, Reg count) {
    Emitter *emitter = merger->emitter;
    Builder *builder = emitter->builder;
    Reg zero = emit_f32(builder, 0);
    own[merger->number] = weights_of(
        merger, emit_select(builder, int_less(builder, lane, count), emit_f32(builder, 1), zero));
    for (int apart = 1; apart < merger->batch; apart *= 2) {
        Reg is_left = equals(emitter, integer_digit(builder, lane, apart, 2), 0);
        Tile *left = blank_states(merger), *right = blank_states(merger);
        for (int i = 0; i < count_states(merger->merge); i++) {
            const TileType *state = &merger->merge->merge->states.items[i];
            Tile other = i == merger->number ? weights_of(merger, zero)
                                             : tile_blank(emitter, &state->layout, state->indices);
            for (int k = 0; i != merger->number && k < other.fragment.count; k++)
                other.elements[k] = shuffle(emitter, state->type, own[i].elements[k], SHUFFLE_XOR,
                                            int_constant(builder, apart));
            left[i] = select_tile(merger, i, is_left, &own[i], &other);
            right[i] = select_tile(merger, i, is_left, &other, &own[i]);
        }
        Reg pair = int_divide(builder, lane, int_constant(builder, (int64_t)2 * apart));
        Reg first_right = int_offset(builder, int_scale(builder, pair, (int64_t)2 * apart), apart);
        own = combine_weights(merger, left, right, int_less(builder, first_right, count));
    }
    return own;
}

static Loaded load_compact_state(const Merger *merger, Reg number, Reg exists) {
    Emitter *emitter = merger->emitter;
    const TileType *state = merger->state;
    Reg address = state_in_slot(emitter, merger->merge->merge->states.items, merger->number,
                                merger->parts->slot(emitter, merger->parts, number));
    Loaded loaded = {tile_blank(emitter, &state->layout, state->indices),
                     tile_blank(emitter, &state->layout, state->indices)};
    const Fragment *fragment = &loaded.halves.fragment;
    move(emitter,
         locate_compact(emitter, T_LOAD_GLOBAL, state, address, merger->corner, fragment, true),
         exists, loaded.exponents.elements);
    move(emitter,
         locate_compact(emitter, T_LOAD_GLOBAL, state, address, merger->corner, fragment, false),
         exists, loaded.halves.elements);
    return loaded;
}

/* Adds the part at `place` of the batch, whose weights that lane has. `sum` may be blank. */
static void add_part(const Merger *merger, Tile *sum, const Loaded *loaded, const Tile *weights,
                     int place) {
    Emitter *emitter = merger->emitter;
    Builder *builder = emitter->builder;
    Reg others = integer_digit(builder, emitter->thread, merger->batch, WARP_SIZE / merger->batch);
    Reg lane = int_offset(builder, int_scale(builder, others, merger->batch), place);
    Tile own = weights_of(merger, 0);
    for (int k = 0; k < own.fragment.count; k++)
        own.elements[k] = shuffle(emitter, TYPE_F32, weights->elements[k], SHUFFLE_INDEX, lane);
    for (int k = 0; k < sum->fragment.count; k++) {
        Point point = fragment_point(&sum->fragment, k);
        Reg factor = emit_binary(builder, T_MULTIPLY, tile_at(&own, &point),
                                 scalar_shared_scale(builder, loaded->exponents.elements[k]));
        Reg term = scalar_apply(builder, OP_CAST, TYPE_F32, TYPE_F16, &loaded->halves.elements[k]);
        sum->elements[k] = sum->elements[k] ? emit_fma(builder, term, factor, sum->elements[k])
                                            : emit_binary(builder, T_MULTIPLY, term, factor);
    }
}

/* Merges the states of earlier batches with this one's, unless it is the first. Returns the compact
 * state of those, with its new weight. */
static Tile follow_earlier(const Merger *merger, const Carried *earlier, Tile *states,
                           Reg is_first) {
    Emitter *emitter = merger->emitter;
    Builder *builder = emitter->builder;
    int number = merger->number;
    Reg yes = emit_bool(builder, true);
    Tile *left = blank_states(merger), *right = blank_states(merger);
    for (int i = 0; i < count_states(merger->merge); i++) {
        left[i] = carried_read(emitter, &earlier[i]);
        right[i] = states[i];
    }
    Tile sum = left[number];
    left[number] = weights_of(merger, emit_f32(builder, 0));
    const Tile *both = combine_weights(merger, left, right, yes);
    left[number] = sum;
    right[number] =
        tile_filled(emitter, &merger->state->layout, merger->state->indices, emit_f32(builder, 0));
    const Tile *weighed = combine_states(emitter, merger->merge, left, right, yes);
    for (int i = 0; i < count_states(merger->merge); i++)
        states[i] = select_tile(merger, i, is_first, &states[i], &both[i]);
    return select_tile(merger, number, is_first, &sum, &weighed[number]);
}

/* Merges `count` parts from `first` on, which are at least `fewest`; `earlier` may be NULL. */
static Tile *merge_batch(const Merger *merger, Reg first, Reg count, int fewest,
                         const Carried *earlier) {
    Emitter *emitter = merger->emitter;
    Builder *builder = emitter->builder;
    Reg lane = integer_digit(builder, emitter->thread, 1, merger->batch);
    Tile *states = load_part(emitter, merger->merge, merger->parts, int_add(builder, first, lane),
                             merger->corner, int_less(builder, lane, count));
    Loaded *loaded = ARENA_ARRAY(emitter->arena, Loaded, (size_t)merger->batch);
    Reg *exists = ARENA_ARRAY(emitter->arena, Reg, (size_t)merger->batch);
    for (int k = 0; k < merger->batch; k++) {
        exists[k] = k < fewest ? emit_bool(builder, true)
                               : int_less(builder, int_constant(builder, k), count);
        loaded[k] = load_compact_state(merger, int_offset(builder, first, k), exists[k]);
    }
    states = merge_lanes(merger, states, lane, count);
    Tile sum = earlier ? follow_earlier(merger, earlier, states, equals(emitter, first, 0))
                       : tile_blank(emitter, &merger->state->layout, merger->state->indices);

    const Tile *weights = &states[merger->number];
    for (int k = 0; k < fewest; k++)
        add_part(merger, &sum, &loaded[k], weights, k);
    Carried carried = carried_create(emitter, TYPE_F32, 0, &sum);
    int run = greatest(merger->batch / 2 / TESTS_OF_BATCH, 1);
    for (int from = fewest; from < merger->batch; from += run) {
        branch_open(emitter);
        sum = carried_read(emitter, &carried);
        for (int k = from; k < least(from + run, merger->batch); k++)
            add_part(merger, &sum, &loaded[k], weights, k);
        carried_write(emitter, &carried, &sum);
        branch_close(emitter, exists[from]);
    }
    states[merger->number] = carried_read(emitter, &carried);
    return states;
}

/* No batch leaves fewer than half a batch for the next. */
static Tile *merge_batches(const Merger *merger, int fewest) {
    Emitter *emitter = merger->emitter;
    Builder *builder = emitter->builder;
    int state_count = count_states(merger->merge), half = merger->batch / 2;
    Carried *merged = zeroed_states(emitter, merger->merge);
    Reg batch = int_constant(builder, merger->batch), total = merger->parts->count;
    Loop loop = loop_open(emitter, int_constant(builder, 0), total, batch, 0);
    Reg left = int_subtract(builder, total, loop.counter);
    loop.step = int_select(builder, int_less(builder, batch, left),
                           int_min(builder, batch, int_offset(builder, left, -half)), left);
    Tile *states = merge_batch(merger, loop.counter, loop.step, least(fewest, half), merged);
    for (int i = 0; i < state_count; i++)
        carried_write(emitter, &merged[i], &states[i]);
    loop_close(emitter, &loop);
    for (int i = 0; i < state_count; i++)
        states[i] = carried_read(emitter, &merged[i]);
    return states;
}

Tile *merge_compact_parts(Emitter *emitter, const TileOp *merge, const Parts *parts,
                          const Reg *corner, int fewest) {
    int number = format_of(emitter)->state, batch = merge->merge->batch;
    Merger merger = {emitter, merge, parts, corner, &merge->merge->states.items[number],
                     number,  batch};
    if (merge->merge->most_parts > batch)
        return merge_batches(&merger, fewest);
    return merge_batch(&merger, int_constant(emitter->builder, 0), parts->count,
                       least(fewest, batch), NULL);
}

/* The threads take the slice's lines of all parts in turn. */
void discard_compact_slice(Emitter *emitter, const TileOp *merge, const Parts *parts,
                           const Reg *corner) {
    Builder *builder = emitter->builder;
    const TileType *states = merge->merge->states.items,
                   *state = &states[format_of(emitter)->state];
    int row_bytes = row_length(emitter, state) * HALF_BYTES, per_row = row_bytes / SWIZZLE_LINE;
    int lines = per_row * (int)tile_elements(rows_of(state), merge->merge->sizes), weight = lines;
    emit_barrier(emitter);
    Loop loop = loop_open(emitter, emitter->thread, int_scale(builder, parts->count, lines),
                          int_constant(builder, computing_threads(emitter)), 0);
    Reg row = int_constant(builder, 0);
    FOR_EACH_INDEX (task, rows_of(state)) {
        weight /= merge->merge->sizes[task];
        row = int_add(builder, int_scale(builder, row, emitter->nest->sizes[task]),
                      integer_digit(builder, loop.counter, weight, merge->merge->sizes[task]));
        row = corner[task] ? int_add(builder, row, corner[task]) : row;
    }
    Reg line = int_add(builder, int_scale(builder, row, per_row),
                       integer_digit(builder, loop.counter, 1, per_row));
    Reg slot = parts->slot(emitter, parts,
                           int_divide(builder, loop.counter, int_constant(builder, lines)));
    Reg address = int_add(builder, state_in_slot(emitter, states, format_of(emitter)->state, slot),
                          int_scale(builder, line, SWIZZLE_LINE));
    EMIT_EFFECT(emitter, T_DISCARD,
                OPERANDS(emit_bool(builder, true), int_as(builder, address, REG_I64)));
    loop_close(emitter, &loop);
}
