/* The slices in which split task tiles are merged. A merge is a few round trips to the L2 cache, so
 * each should fill the registers: with few parts the slices are large, and with many they are small
 * and spread over all the CTAs that made them. */
#include "compiler/cost/prices.h"
#include "compiler/search/sketch.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { COARSENING = 2 };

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

/* As few tasks as still give each thread `vectors` of the largest state. */
static Slicing slice(const Sketch *sketch, int vectors) {
    Slicing slicing = {
        .tiling = {.looped = sketch->tiling.looped, .warp_bits = sketch->tiling.warp_bits},
        .count = 1,
        .most_parts = INT_MAX};
    Tiling *tiling = &slicing.tiling;
    IndexSet largest = largest_state(sketch);
    memcpy(tiling->sizes, sketch->tiling.sizes, sizeof tiling->sizes);
    if (largest)
        tiling->runs[innermost(largest)] = VECTOR_BYTES / 4;
    double wanted = (double)vectors * tiling_threads(tiling) * VECTOR_BYTES / 4;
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
                                    slicing->batch);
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

void choose_slicings(Sketch *sketch) {
    sketch->slicings.count = 0;
    if (sketch->work.split_stage < 0)
        return;
    Slicing finest = slice(sketch, 1);
    finest.batch = greatest(finest.batch, 1);
    LIST_PUSH(sketch->arena, sketch->slicings, finest);
    for (int vectors = COARSENING; sketch->slicings.items[0].count > 1; vectors *= COARSENING) {
        const Slicing *finer = &sketch->slicings.items[0];
        Slicing coarser = slice(sketch, vectors);
        if (coarser.batch < 1)
            break;
        coarser.most_parts = 1;
        while (coarser.most_parts + 1 < finer->most_parts && coarser.most_parts < finer->count &&
               merge_time(sketch, &coarser, coarser.most_parts + 1) <
                   merge_time(sketch, finer, coarser.most_parts + 1))
            coarser.most_parts++;
        if (coarser.most_parts == 1)
            break;
        coarser.batch = least(coarser.batch, coarser.most_parts - 1);
        LIST_PUSH(sketch->arena, sketch->slicings, coarser);
        memmove(sketch->slicings.items + 1, sketch->slicings.items,
                (sketch->slicings.count - 1) * sizeof coarser);
        sketch->slicings.items[0] = coarser;
    }
}
