/* The slices in which split task tiles are merged. A merge is a few round trips to the L2 cache, so
 * each should fill the registers: with few parts the slices are large, and with many they are small
 * and spread over all the CTAs that made them. */
#include "compiler/cost/prices.h"
#include "compiler/search/sketch.h"
#include "compiler/search/work/demand.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    COARSENING = 2,
    PART_BITS = 2,  /* eight lanes still load a whole line */
    FEW_SLICES = 8, /* with more, a merge has enough CTAs without groups of lanes */
    /* Each place in a batch costs instructions, even if it has no part. */
    SHORT_BATCH = 3,
    MIDDLE_BATCH = 7,
    LONG_BATCH = 10,
    MOST_POLLED_BYTES = 10 * 1024,
};

static const Stage *split_stage(const Sketch *sketch) {
    return &sketch->program->stages.items[sketch->work.split_stage];
}

static IndexSet largest_state(const Sketch *sketch) {
    const Stage *stage = split_stage(sketch);
    IndexSet largest = 0;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        IndexSet indices = state_indices(&sketch->program->states.items[i]);
        if (tile_elements(indices, sketch->tiling.sizes) >
            tile_elements(largest, sketch->tiling.sizes))
            largest = indices;
    }
    return largest;
}

static int words_per_part(const Sketch *sketch, const Tiling *tiling) {
    const Stage *stage = split_stage(sketch);
    int words = 0;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++)
        words += fragment_make(&tiling->states[i], state_indices(&sketch->program->states.items[i]),
                               tiling->sizes)
                     .count;
    return greatest(words, 1);
}

/* Groups of lanes merge in another order than from left to right, and exchange nothing else. */
static bool lanes_may_share_parts(const Sketch *sketch) {
    const Stage *stage = split_stage(sketch);
    if (sketch->options.batch_invariant.value || sketch->work.on_host)
        return false;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        ValueList under =
            values_under(sketch->program, &sketch->program->states.items[i].merged, 1);
        for (size_t k = 0; k < under.count; k++)
            if (under.items[k]->bound)
                return false;
    }
    return true;
}

/* Whether all lanes of a warp would do the same in a merge, as for a sum to one number. */
static bool leaves_lanes_idle(const Sketch *sketch) {
    const Stage *stage = split_stage(sketch);
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        const State *state = &sketch->program->states.items[i];
        if (tile_elements(state_indices(state), sketch->tiling.sizes) > 1 || state->axes)
            return false;
    }
    return !sketch->tiling.on_tensor_cores;
}

/* As few tasks as still give each thread `vectors` of the largest state. */
static Slicing slice(const Sketch *sketch, int vectors, int group_bits) {
    Slicing slicing = {.tiling = {.looped = sketch->tiling.looped,
                                  .warp_bits = sketch->tiling.warp_bits,
                                  .idle_lane_bits = group_bits},
                       .count = 1,
                       .most_parts = INT_MAX,
                       .group_bits = group_bits};
    Tiling *tiling = &slicing.tiling;
    IndexSet largest = largest_state(sketch);
    memcpy(tiling->sizes, sketch->tiling.sizes, sizeof tiling->sizes);
    if (largest)
        tiling->runs[innermost(largest)] = VECTOR_BYTES / 4;
    double wanted = (double)vectors * (tiling_threads(tiling) >> group_bits) * VECTOR_BYTES / 4;
    FOR_EACH_INDEX (task, largest & sketch->program->tasks) {
        while (tiling->sizes[task] % 2 == 0 &&
               tile_elements(largest, tiling->sizes) >= 2 * wanted) {
            tiling->sizes[task] /= 2;
            slicing.count *= 2;
        }
    }
    infer_layouts(sketch, tiling, sketch->work.split_stage, true);
    int spare_words = !sketch->tiling.on_tensor_cores ? 32 : tiling->warp_bits > 2 ? 96 : 192;
    slicing.batch = least(spare_words / words_per_part(sketch, tiling) - 1, MOST_PARTS_IN_FLIGHT);
    return slicing;
}

static double merge_time(const Sketch *sketch, const Slicing *slicing, int parts) {
    return sliced_merge_round_trips(parts, slicing->count, words_per_part(sketch, &slicing->tiling),
                                    slicing->batch, slicing->group_bits);
}

/* The most parts for which the coarser slicing is the quicker one; 1 if there are none. */
static int count_suited_parts(const Sketch *sketch, const Slicing *coarser, const Slicing *finer) {
    int parts = 1;
    while (parts + 1 < finer->most_parts && parts < finer->count &&
           merge_time(sketch, coarser, parts + 1) < merge_time(sketch, finer, parts + 1))
        parts++;
    return parts;
}

/* Such loops need every lane. */
static bool later_stages_loop(const Sketch *sketch) {
    const Program *program = sketch->program;
    ValueList roots = {0};
    for (size_t i = (size_t)sketch->work.split_stage + 1; i < program->stages.count; i++) {
        if (program->stages.items[i].kind == STAGE_FOLD)
            return true;
        stage_roots(program, &program->stages.items[i], &roots);
    }
    ValueList parts = values_under(program, roots.items, roots.count);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->free | parts.items[i]->bound) & sketch->tiling.looped)
            return true;
    return false;
}

/* A small tile has so few slices that a few CTAs would go through all its parts one by one. With
 * slices that are smaller still, groups of lanes share the parts. */
static void add_grouped_slicing(Sketch *sketch, Slicing *finest) {
    if (finest->count > FEW_SLICES || sketch->work.rules.policy != POLICY_CAPACITY ||
        !lanes_may_share_parts(sketch) || later_stages_loop(sketch))
        return;
    Slicing grouped = slice(sketch, 1, PART_BITS);
    if (grouped.count == finest->count || grouped.batch < 1)
        return;
    Slicing shorter = grouped;
    shorter.batch = least(grouped.batch, SHORT_BATCH);
    shorter.most_parts = (shorter.batch + 1) << PART_BITS;
    grouped.batch = least(grouped.batch, LONG_BATCH);
    finest->most_parts = greatest(count_suited_parts(sketch, finest, &grouped), 2);
    finest->batch = least(finest->batch, finest->most_parts - 1);
    sketch->slicings.items[0] = *finest;
    if (shorter.most_parts > finest->most_parts)
        LIST_PUSH(sketch->arena, sketch->slicings, shorter);
    LIST_PUSH(sketch->arena, sketch->slicings, grouped);
}

/* Each of the CTAs would repeat a long reduction, and might read what another has overwritten. */
static bool is_local(const Program *program, const Stage *stage, IndexSet looped) {
    ValueList roots = {0};
    stage_roots(program, stage, &roots);
    ValueList parts = values_under(program, roots.items, roots.count);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        if ((part->bound & looped) ||
            (part->op == OP_LOAD && program->tensors.items[part->ref].role == ROLE_INOUT))
            return false;
    }
    return true;
}

bool shares_last_stores(const Sketch *sketch, const Tiling *tiling) {
    const Program *program = sketch->program;
    const Stage *last = &program->stages.items[program->stages.count - 1];
    int fold = first_fold(program);
    if (fold < 0 || fold + 2 != (int)program->stages.count || last->kind != STAGE_MAP ||
        !fold_splits(&program->stages.items[fold]) || tiling->on_tensor_cores || sketch->graph)
        return false;
    IndexSet axes = 0;
    for (size_t i = 0; i < last->body.count; i++)
        axes |= statement_writes(last->body.items[i]) ? last->body.items[i]->axes : 0;
    return (axes & tiling->looped) && is_local(program, last, tiling->looped);
}

/* Gives the lowest `bits` of a thread's number to digits along a row, in the order of the slot. The
 * digits of a run are the first to stay in registers. False if a row has too few. */
static bool go_along_row(const CompactState *compact, int along, int length, int bits,
                         Layout *layout) {
    unsigned digits = (unsigned)(((length & -length) - 1) & ~compact->vector);
    while (__builtin_popcount(digits) > bits)
        digits &= digits % COMPACT_RUN ? digits - 1 : ~0U >> (__builtin_clz(digits) + 1);
    int places = compact_place(compact, length, (int)digits);
    for (unsigned left = digits; left; left &= left - 1) {
        int weight = (int)(left & -left);
        int below = places & (compact_place(compact, length, weight) - 1);
        layout->bits[__builtin_popcount((unsigned)below)] = (Digit){along, weight};
    }
    return __builtin_popcount(digits) == bits;
}

/* Rows take as many of the highest thread bits as they can, since a thread works out the weights of
 * each of its rows. They leave a lane for each part of a batch, and for each vector of a line.
 * False if the slice is too small for the threads. */
static bool lay_out_compact_slice(const Sketch *sketch, const CompactState *compact,
                                  const Slicing *slicing, Layout *layout) {
    const int *sizes = slicing->tiling.sizes;
    IndexSet indices = largest_state(sketch);
    int along = innermost(indices), bits = LANE_BITS + sketch->tiling.warp_bits;
    int lanes = greatest(slicing->batch, SWIZZLE_LINE / VECTOR_BYTES);
    FOR_EACH_INDEX (task, indices & ~INDEX_BIT(along))
        for (int weight = (sizes[task] & -sizes[task]) / 2; weight && 1 << bits > lanes;
             weight /= 2)
            layout->bits[--bits] = (Digit){task, weight};
    return go_along_row(compact, along, sizes[along], bits, layout);
}

/* All the parts of a slice fill the registers that held the state, so they take one round trip. */
static bool slice_compact_parts(Sketch *sketch, const CompactState *compact) {
    IndexSet indices = largest_state(sketch);
    Slicing slicing = {
        .tiling = {.looped = sketch->tiling.looped, .warp_bits = sketch->tiling.warp_bits},
        .count = 1};
    memcpy(slicing.tiling.sizes, sketch->tiling.sizes, sizeof slicing.tiling.sizes);
    for (IndexSet rows = indices & ~INDEX_BIT(innermost(indices)); 2 * slicing.count <= WARP_SIZE;
         slicing.count *= 2) {
        Layout *layout = ARENA_NEW(sketch->arena, Layout);
        slicing.batch = slicing.most_parts = 2 * slicing.count;
        if (!lay_out_compact_slice(sketch, compact, &slicing, layout))
            break;
        Slicing laid_out = slicing;
        laid_out.tiling.given = layout;
        infer_layouts(sketch, &laid_out.tiling, sketch->work.split_stage, true);
        LIST_PUSH(sketch->arena, sketch->slicings, laid_out);
        while (rows && slicing.tiling.sizes[__builtin_ctzll(rows)] % 2)
            rows &= rows - 1;
        if (!rows)
            break;
        slicing.tiling.sizes[__builtin_ctzll(rows)] /= 2;
    }
    if (sketch->slicings.count)
        sketch->slicings.items[sketch->slicings.count - 1].most_parts = INT_MAX;
    return sketch->slicings.count;
}

/* Polling saves a fence and a counter's round trips, but a merge must clear what it has read, and
 * loads all of it again while it waits. So that is for small parts, each word of which is in one
 * slice, and for calls so short that the CTAs end together. Groups of lanes keep a poll short. */
static bool suits_polling(const Sketch *sketch) {
    const Stage *stage = split_stage(sketch);
    const Slicing *finest = &sketch->slicings.items[sketch->slicings.count - 1];
    if (!finest->group_bits || !producers_plan_first(sketch) || !folds_ragged_ranges(sketch) ||
        shares_last_stores(sketch, &sketch->tiling) ||
        part_bytes(sketch, sketch->work.split_stage, NULL) > MOST_POLLED_BYTES ||
        !is_short_call(mean_share(sketch) * sketch->tiling.estimate.chunk_bytes))
        return false;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        const State *state = &sketch->program->states.items[i];
        IndexSet lacking = sketch->program->tasks & ~state_indices(state);
        if (state->type != TYPE_F32 || tile_elements(lacking, finest->tiling.sizes) <
                                           tile_elements(lacking, sketch->tiling.sizes))
            return false;
    }
    return true;
}

/* Each poll loads a whole batch, however few parts there are. */
static void shorten_polls(Sketch *sketch) {
    for (Slicing *slicing = sketch->slicings.items; !slicing->group_bits; slicing++) {
        slicing->batch = least(slicing->batch, MIDDLE_BATCH);
        slicing->most_parts = least(slicing->most_parts, MIDDLE_BATCH + 1);
    }
    Slicing *last = &sketch->slicings.items[sketch->slicings.count - 1], longest = *last;
    int most_parts = (MIDDLE_BATCH + 1) << longest.group_bits;
    if (longest.batch <= MIDDLE_BATCH ||
        (sketch->slicings.count > 1 && last[-1].most_parts >= most_parts))
        return;
    last->batch = MIDDLE_BATCH;
    last->most_parts = most_parts;
    LIST_PUSH(sketch->arena, sketch->slicings, longest);
}

void choose_slicings(Sketch *sketch) {
    sketch->slicings.count = 0;
    if (sketch->work.split_stage < 0)
        return;
    CompactState compact = choose_compact_state(sketch);
    if (compact.vector && lanes_may_share_parts(sketch) && !later_stages_loop(sketch) &&
        slice_compact_parts(sketch, &compact)) {
        sketch->work.compact = compact;
        return;
    }
    Slicing finest = slice(sketch, 1, 0);
    if (leaves_lanes_idle(sketch) && lanes_may_share_parts(sketch))
        finest.group_bits = LANE_BITS;
    finest.batch = greatest(finest.batch, 1);
    LIST_PUSH(sketch->arena, sketch->slicings, finest);
    add_grouped_slicing(sketch, &finest);
    for (int vectors = COARSENING; sketch->slicings.items[0].count > 1; vectors *= COARSENING) {
        const Slicing *finer = &sketch->slicings.items[0];
        Slicing coarser = slice(sketch, vectors, 0);
        if (coarser.batch < 1)
            break;
        coarser.most_parts = count_suited_parts(sketch, &coarser, finer);
        if (coarser.most_parts == 1)
            break;
        coarser.batch = least(coarser.batch, coarser.most_parts - 1);
        LIST_PUSH(sketch->arena, sketch->slicings, coarser);
        memmove(sketch->slicings.items + 1, sketch->slicings.items,
                (sketch->slicings.count - 1) * sizeof coarser);
        sketch->slicings.items[0] = coarser;
    }
    sketch->work.polls_parts = suits_polling(sketch);
    if (sketch->work.polls_parts)
        shorten_polls(sketch);
}
