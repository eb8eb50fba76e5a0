/* Layout inference. Products anchor layouts, which pass forward through elementwise values and
 * states; what nothing anchors is laid out for its memory traffic. A user that wants another layout
 * gets a conversion, so there is always an answer. */
#include "compiler/search/sketch.h"

#include <string.h>

enum { MOST_RESULT_WORDS = 128, MOST_STREAMED_WORDS = 64, MOST_WAITING_WORDS = 256 };
enum { MOST_SCANNED_WORDS = 16 }; /* each element of a recurrence takes several registers */
enum { MOST_RANKED_WORDS = 32, SORTED_RUN = 16, COUNTED_RUN = 8 };

/* Gives thread bit `bit` the lowest digit left along `index` that is worth `lowest` or more. */
static bool place(Layout *layout, const int *sizes, int bit, int index, int lowest) {
    for (int weight = lowest; weight < sizes[index]; weight *= 2) {
        if (layout_leaves(layout, sizes, (Digit){index, weight})) {
            layout->bits[bit] = (Digit){index, weight};
            return true;
        }
    }
    return false;
}

/* Tries the indices from the innermost, starting `turn` places on. */
static bool place_in_turn(Layout *layout, const int *sizes, const int *lowest, int bit,
                          IndexSet indices, int turn) {
    int order[MAX_INDICES], count = 0;
    FOR_EACH_INDEX (index, indices)
        order[count++] = index;
    for (int i = 0; i < count; i++) {
        int index = order[count - 1 - (i + turn) % count];
        if (place(layout, sizes, bit, index, lowest ? greatest(lowest[index], 1) : 1))
            return true;
    }
    return false;
}

/* Gives the threads from bit `first` on the highest digits of the axis. Each then has a stretch of
 * its own, and a scan exchanges only one total for that. */
static void raise_digits(Layout *layout, const int *sizes, int axis, int first) {
    int weight = sizes[axis] & -sizes[axis];
    for (int bit = MAX_THREAD_BITS - 1; bit >= first; bit--)
        if (layout->bits[bit].weight && layout->bits[bit].index == axis)
            layout->bits[bit].weight = weight /= 2;
}

Layout streaming_layout(const Sketch *sketch, const int *sizes, const int *runs, IndexSet indices,
                        int thread_bits) {
    Layout layout = {0};
    const Tiling *tiling = &sketch->tiling;
    indices &= ~tiling->unrolled;
    IndexSet first = tiling->lanes_along < 0 ? tiling->blocked : INDEX_BIT(tiling->lanes_along);
    IndexSet contiguous = 0, tasks = indices & sketch->program->tasks;
    FOR_EACH_INDEX (index, indices)
        contiguous |= runs[index] && sizes[index] > 1 ? INDEX_BIT(index) : 0;
    for (int bit = 0; bit < thread_bits; bit++) {
        /* Lanes alternate between contiguous indices, so that each access fills whole sectors.
         * Warps prefer tasks, which exchange nothing. */
        bool lane = bit < LANE_BITS;
        if ((lane || tiling->unrolled) &&
            (place_in_turn(&layout, sizes, runs, bit, indices & first, bit) ||
             place_in_turn(&layout, sizes, runs, bit, indices & tiling->transposed, 0)))
            continue;
        tasks &= lane ? tasks : ~tiling->kept_together;
        if (place_in_turn(&layout, sizes, runs, bit, lane ? contiguous : tasks, lane ? bit : 0) ||
            place_in_turn(&layout, sizes, runs, bit, lane ? tasks : contiguous, 0) ||
            place_in_turn(&layout, sizes, runs, bit, indices, 0))
            continue;
        if (lane)
            place_in_turn(&layout, sizes, NULL, bit, indices, 0);
    }
    bool follows_products = tiling->on_tensor_cores && !has_fixed_chunks(sketch->program);
    FOR_EACH_INDEX (axis, follows_products ? 0 : indices & sketch->analysis.scanned)
        raise_digits(&layout, sizes, axis,
                     (contiguous | first | tiling->transposed) & INDEX_BIT(axis) ? LANE_BITS : 0);
    return layout;
}

bool is_staged(const Tiling *tiling, const Access *access, const int *sizes) {
    int along = access->contiguous;
    if (along < 0 || !access->major || sizes[along] == 1)
        return false;
    if (tiling->blocked)
        return access->load && (access->free & tiling->unrolled) &&
               __builtin_popcountll(access->free & tiling->blocked) == 1;
    return (tiling->transposed & INDEX_BIT(along)) &&
           (access->free & INDEX_BIT(tiling->lanes_along)) && sizes[tiling->lanes_along] > 1;
}

/* The lanes cover a line of the cache, or more of a row that need not start with one. */
Layout coalesced_layout(const Sketch *sketch, const Tiling *tiling, const Access *access,
                        const int *sizes) {
    Layout layout = {0};
    int along = access->contiguous, bit = 0;
    int bytes = access->run * type_bytes(sketch->program->tensors.items[access->tensor].type);
    IndexSet others = access->free & ~INDEX_BIT(along);
    IndexSet across = tiling->lanes_along < 0 ? others : INDEX_BIT(tiling->lanes_along);
    while (bit < LANE_BITS && ((bytes << bit) < SWIZZLE_LINE || access->misaligned) &&
           place(&layout, sizes, bit, along, access->run))
        bit++;
    for (; bit < LANE_BITS + tiling->warp_bits; bit++)
        if (!place_in_turn(&layout, sizes, NULL, bit, across, 0) &&
            !place(&layout, sizes, bit, along, access->run))
            place_in_turn(&layout, sizes, NULL, bit, others, 0);
    return layout;
}

static bool covers(const Tiling *tiling, IndexSet have, IndexSet wanted) {
    return tile_elements(wanted & ~have, tiling->sizes) == 1;
}

Layout layout_for(const Sketch *sketch, const Tiling *tiling, const Value *value,
                  IndexSet indices) {
    if (value && tiling->anchored[value->id] && covers(tiling, value->free, indices))
        return tiling->natural[value->id];
    const Halo *halo = halo_over(sketch, indices);
    if (halo)
        return halo_layout(sketch, tiling, halo);
    int idle = tiling->idle_lane_bits;
    Layout layout = streaming_layout(sketch, tiling->sizes, tiling->runs, indices,
                                     LANE_BITS + tiling->warp_bits - idle);
    for (int bit = MAX_THREAD_BITS - 1; bit >= LANE_BITS - idle; bit--)
        layout.bits[bit] = bit < LANE_BITS ? (Digit){0} : layout.bits[bit - idle];
    return layout;
}

Layout statement_layout(const Sketch *sketch, const Tiling *tiling, const Statement *statement) {
    return layout_for(sketch, tiling, statement->value,
                      statement_indices(sketch->program, statement));
}

int accumulator_of(const Sketch *sketch, const Tiling *tiling, const Value *value) {
    int number = state_accumulating(&sketch->analysis, sketch->program, value);
    if (number < 0)
        return -1;
    const State *state = &sketch->program->states.items[number];
    const Product *product = tensor_product(tiling, value);
    bool suits = product
                     ? (value->type == TYPE_F32 || state->fits_i32) && !product_is_float8(product)
                     : sketch->analysis.accumulations[number].linear;
    return suits && covers(tiling, value->free, state_indices(state)) &&
                   !state_in_memory(tiling, state) &&
                   layout_equal(&tiling->states[number], &tiling->natural[value->id])
               ? number
               : -1;
}

static void hold(const Sketch *sketch, Tiling *tiling, Holding holding) {
    LIST_PUSH(sketch->arena, tiling->holdings, holding);
}

static void anchor(Tiling *tiling, const Value *value, const Layout *layout) {
    tiling->anchored[value->id] = true;
    tiling->natural[value->id] = layout_restrict(layout, value->free);
}

static void infer_product(const Sketch *sketch, Tiling *tiling, const Value *value,
                          Product *product) {
    for (int side = 0; side < 2; side++) {
        const Value *factor = product->contraction.factors[side];
        Operand *operand = &product->operands[side];
        IndexSet indices = product_operand_indices(product, value, side);
        bool in_passing =
            is_renewed(tiling, value, factor) && !sketch->analysis.traits[factor->id].collective;
        int bytes = type_bytes(factor->type);
        operand->staging = staging_threads(sketch, tiling, value, side);
        lay_out_staged(sketch, tiling, value, side);
        if (operand->feed == FEED_STAGED && !operand->holder)
            hold(sketch, tiling, (Holding){indices, operand->staging, bytes, MOST_RESULT_WORDS});
        if (!operand->in_place)
            hold(sketch, tiling,
                 (Holding){indices, operand->layout, bytes,
                           operand->feed != FEED_REGISTERS ? MOST_WAITING_WORDS
                           : in_passing                    ? MOST_RESULT_WORDS
                                                           : MOST_STREAMED_WORDS});
    }
    hold(sketch, tiling, (Holding){value->free, product->result, 4, MOST_RESULT_WORDS});
    anchor(tiling, value, &product->result);
}

/* Whether it leaves the digits that tell threads apart, `mask`, as they are. */
static bool keeps_threads(const Permutation *permutation, int mask) {
    for (int point = 0; point < permutation->count; point++) {
        int first = permutation->sources[point & ~mask];
        if (permutation->sources[point] != (first < 0 ? -1 : first + (point & mask)) ||
            (first >= 0 && (first & mask)))
            return false;
    }
    return true;
}

/* A reindexing has a layout of its own if each thread then finds its elements among its own.
 * Without products, the layouts that suit its users matter more. */
static void infer_reindexing(const Sketch *sketch, Tiling *tiling, const Value *value) {
    const Permutation *permutation = sketch->analysis.traits[value->id].permutation;
    Layout layout = tiling->inputs[value->id];
    if (!permutation || !sketch->tiling.on_tensor_cores ||
        !tiling->anchored[value->operands[0]->id] ||
        (tiling->looped & (INDEX_BIT(permutation->from) | INDEX_BIT(permutation->to))) ||
        !keeps_threads(permutation, layout_digit_mask(&layout, permutation->from)))
        return;
    layout = layout_restrict(&layout, value->operands[0]->free | value->bound);
    layout = layout_rename(&layout, permutation->from, permutation->to);
    if (layout_is_valid(&layout, tiling->sizes))
        anchor(tiling, value, &layout);
}

/* The same, but each thread has this many neighbours along `axis`, and the lanes come next. */
static Layout layout_in_runs(const Sketch *sketch, const Tiling *tiling, IndexSet indices, int axis,
                             int run) {
    int runs[MAX_INDICES];
    memcpy(runs, tiling->runs, sizeof runs);
    runs[axis] = least(run, tiling->sizes[axis] & -tiling->sizes[axis]);
    return streaming_layout(sketch, tiling->sizes, runs, indices, LANE_BITS + tiling->warp_bits);
}

/* A sort leaves each key in the threads that had its place. Where its row is longer than the tile
 * of keys, threads that had none of their own share the rest. */
static Layout sorted_layout(const Tiling *tiling, const Layout *keys, int axis, int row) {
    Layout layout = *keys;
    for (int bit = 0; bit < LANE_BITS + tiling->warp_bits; bit++) {
        Digit digit = keys->bits[bit];
        if (!digit.weight)
            place(&layout, tiling->sizes, bit, row, power_of_two_above(tiling->sizes[axis]));
        else if (digit.index == axis)
            layout.bits[bit] =
                digit.weight < tiling->sizes[row] ? (Digit){row, digit.weight} : (Digit){0};
    }
    return layout;
}

/* A sorting network compares near neighbours most often, and a histogram is scanned: both are
 * quickest with long runs in each thread. */
static void infer_row(const Sketch *sketch, Tiling *tiling, const Value *value) {
    const Value *operand = value->operands[0];
    IndexSet taken = taken_indices(value);
    int axis = innermost(value->bound & ~row_axis(value));
    bool sorts = value->op == OP_SORT, is_free = sorts && !tiling->on_tensor_cores;
    Layout input = is_free ? layout_in_runs(sketch, tiling, taken, axis, SORTED_RUN)
                           : layout_for(sketch, tiling, operand, taken);
    input = tiling->inputs[value->id] = layout_restrict(&input, taken);
    Layout row = sorts ? sorted_layout(tiling, &input, axis, value->ref)
                       : layout_in_runs(sketch, tiling, value->free, value->ref, COUNTED_RUN);
    hold(sketch, tiling, (Holding){taken, input, 4, is_free ? SORTED_RUN : MOST_RANKED_WORDS});
    hold(sketch, tiling, (Holding){value->free, row, 4, MOST_RANKED_WORDS});
    anchor(tiling, value, &row);
}

/* Gives a value the layout of an operand that only lacks some of its tasks. */
static void follow_shared_operand(const Sketch *sketch, Tiling *tiling, const Value *value) {
    for (int i = 0; i < value->operand_count && !tiling->anchored[value->id]; i++) {
        const Value *operand = value->operands[i];
        IndexSet tasks = tasks_sharing(sketch, operand);
        if (!tasks || !tiling->anchored[operand->id] ||
            !covers(tiling, operand->free | tasks, value->free))
            continue;
        Layout layout = tiling->natural[operand->id];
        for (int bit = LANE_BITS; bit < LANE_BITS + tiling->warp_bits; bit++)
            if (!layout.bits[bit].weight)
                place_in_turn(&layout, tiling->sizes, NULL, bit, tasks & value->free, 0);
        anchor(tiling, value, &layout);
    }
}

static void infer_value(const Sketch *sketch, Tiling *tiling, const Value *value,
                        bool states_known) {
    tiling->anchored[value->id] = false;
    Product *product = tensor_product(tiling, value);
    const Halo *halo = sketch->analysis.traits[value->id].halo;
    if (product) {
        infer_product(sketch, tiling, value, product);
    } else if (halo) {
        tiling->inputs[value->id] = halo_layout(sketch, tiling, halo);
        hold(sketch, tiling,
             (Holding){halo->source->free, tiling->inputs[value->id], 4, MOST_RESULT_WORDS});
    } else if (op_makes_row(value->op)) {
        infer_row(sketch, tiling, value);
    } else if (value->bound) {
        const Value *operand = value->operands[0];
        IndexSet indices = value->bound | (value->op == OP_REINDEX ? operand->free : value->free);
        Layout layout = tiling->inputs[value->id] = layout_for(sketch, tiling, operand, indices);
        hold(sketch, tiling,
             (Holding){indices & ~tiling->unrolled, layout, 4,
                       value->op == OP_SCAN ? MOST_SCANNED_WORDS : MOST_RESULT_WORDS});
        if (value->op == OP_REINDEX)
            infer_reindexing(sketch, tiling, value);
        else
            anchor(tiling, value, &layout);
    } else if (value->op == OP_STATE) {
        if (states_known && !state_in_memory(tiling, &sketch->program->states.items[value->ref]))
            anchor(tiling, value, &tiling->states[value->ref]);
    } else {
        /* Where two anchors disagree, a state's stands, since it would have to be converted back.
         */
        for (int i = value->operand_count - 1; i >= 0; i--) {
            const Value *operand = value->operands[i];
            bool first = !tiling->anchored[value->id];
            if (tiling->anchored[operand->id] && covers(tiling, operand->free, value->free) &&
                (first || operand->op == OP_STATE))
                anchor(tiling, value, &tiling->natural[operand->id]);
        }
        follow_shared_operand(sketch, tiling, value);
    }
}

static double state_elements(const Sketch *sketch, const Tiling *tiling, int state) {
    return tile_elements(state_indices(&sketch->program->states.items[state]), tiling->sizes);
}

/* A state that nothing anchors follows the largest state of its fold that has all its indices. */
static Layout state_layout(const Sketch *sketch, const Tiling *tiling, int number, bool merging) {
    const Program *program = sketch->program;
    const State *state = &program->states.items[number];
    const Stage *stage = &program->stages.items[state->stage];
    const Value *update = merging ? state->merged : state->next;
    IndexSet indices = state_indices(state);
    if (merging && tiling->given)
        return layout_restrict(tiling->given, indices);
    if (tiling->anchored[update->id] && covers(tiling, update->free, indices))
        return tiling->natural[update->id];
    int leader = number;
    for (int other = stage->first_state; other < stage->first_state + stage->state_count; other++)
        if (covers(tiling, state_indices(&program->states.items[other]), indices) &&
            state_elements(sketch, tiling, other) > state_elements(sketch, tiling, leader))
            leader = other;
    Layout layout = leader == number ? layout_for(sketch, tiling, NULL, indices)
                                     : state_layout(sketch, tiling, leader, merging);
    return layout_restrict(&layout, indices);
}

static void infer_values(const Sketch *sketch, Tiling *tiling, const ValueList *values,
                         bool states_known) {
    tiling->holdings.count = 0;
    for (size_t i = 0; i < values->count; i++)
        infer_value(sketch, tiling, values->items[i], states_known);
}

/* A merge needs only the `reduce` of its own stage. */
static ValueList values_from(const Program *program, int first_stage, bool merging) {
    ValueList roots = {0};
    for (size_t i = (size_t)first_stage + merging; i < program->stages.count; i++)
        stage_roots(program, &program->stages.items[i], &roots);
    for (size_t i = 0; merging && i < program->states.count; i++)
        if (program->states.items[i].stage == first_stage)
            LIST_PUSH(program->arena, roots, program->states.items[i].merged);
    return values_under(program, roots.items, roots.count);
}

void infer_layouts(const Sketch *sketch, Tiling *tiling, int first_stage, bool merging) {
    const Program *program = sketch->program;
    size_t count = sketch->analysis.value_count;
    if (!tiling->inputs) {
        tiling->inputs = ARENA_ARRAY(sketch->arena, Layout, count);
        tiling->natural = ARENA_ARRAY(sketch->arena, Layout, count);
        tiling->anchored = ARENA_ARRAY(sketch->arena, bool, count);
        tiling->products = ARENA_ARRAY(sketch->arena, Product *, count);
        tiling->loops = ARENA_ARRAY(sketch->arena, ProductLoop, count);
        tiling->states = ARENA_ARRAY(sketch->arena, Layout, program->states.count);
    }
    ValueList values = values_from(program, first_stage, merging);
    for (size_t i = 0; i < values.count; i++)
        tiling->products[values.items[i]->id] = plan_product(sketch, tiling, values.items[i]);

    infer_values(sketch, tiling, &values, false);
    for (int i = 0; i < (int)program->states.count; i++) {
        int stage = program->states.items[i].stage;
        if (stage >= first_stage)
            tiling->states[i] = state_layout(sketch, tiling, i, merging && stage == first_stage);
    }
    infer_values(sketch, tiling, &values, true);

    for (size_t i = 0; i < program->states.count; i++) {
        const State *state = &program->states.items[i];
        if (state->stage >= first_stage)
            hold(sketch, tiling,
                 (Holding){state_indices(state), tiling->states[i], 4, MOST_RESULT_WORDS});
    }
    for (size_t i = (size_t)first_stage + merging; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++)
            if (statement_writes(body->items[j]))
                hold(sketch, tiling,
                     (Holding){statement_indices(program, body->items[j]),
                               statement_layout(sketch, tiling, body->items[j]), 4,
                               MOST_RESULT_WORDS});
    }
}
