/* The slices in which split task tiles are merged. A merge is a few round trips to the L2 cache, so
 * each should fill the registers: with few parts the slices are large, and with many they are small
 * and spread over all the CTAs that made them. */
#include "compiler/lower/design.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum {
    COARSENING = 2,
    WORDS_PER_ROUND_TRIP = 128, /* that a thread could have merged while it waits for one */
    WORDS_PER_STEP = 4,         /* what a merge costs besides */
};

static const Stage *split_stage(const Design *design) {
    return &design->program->stages.items[design->work.split_stage];
}

static IndexSet largest_state(const Design *design) {
    const Stage *stage = split_stage(design);
    IndexSet largest = 0;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        IndexSet indices = state_indices(&design->program->states.items[i]);
        if (tile_elements(indices, design->tiling.sizes) >
            tile_elements(largest, design->tiling.sizes))
            largest = indices;
    }
    return largest;
}

static int words_per_part(const Design *design, const Tiling *tiling) {
    const Stage *stage = split_stage(design);
    int words = 0;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++)
        words += fragment_make(&tiling->states[i], state_indices(&design->program->states.items[i]),
                               tiling->sizes)
                     .count;
    return greatest(words, 1);
}

/* As few tasks as still give each thread `vectors` of the largest state. */
static Slicing slice(const Design *design, int vectors) {
    Slicing slicing = {
        .tiling = {.looped = design->tiling.looped, .warp_bits = design->tiling.warp_bits},
        .count = 1,
        .most_parts = INT_MAX};
    Tiling *tiling = &slicing.tiling;
    IndexSet largest = largest_state(design);
    memcpy(tiling->sizes, design->tiling.sizes, sizeof tiling->sizes);
    if (largest)
        tiling->runs[innermost(largest)] = VECTOR_BYTES / 4;
    double wanted = (double)vectors * tiling_threads(tiling) * VECTOR_BYTES / 4;
    FOR_EACH_INDEX (task, largest & design->program->tasks) {
        while (tiling->sizes[task] % 2 == 0 &&
               tile_elements(largest, tiling->sizes) >= 2 * wanted) {
            tiling->sizes[task] /= 2;
            slicing.count *= 2;
        }
    }
    infer_layouts(design, tiling, design->work.split_stage, true);
    int spare_words = !design->tiling.on_tensor_cores ? 32 : tiling->warp_bits > 2 ? 96 : 192;
    slicing.batch = least(spare_words / words_per_part(design, tiling) - 1, MOST_PARTS_IN_FLIGHT);
    return slicing;
}

/* In round trips, if the CTA of each part but one takes its share. */
static double merge_time(const Design *design, const Slicing *slicing, int parts) {
    double words = words_per_part(design, &slicing->tiling) + WORDS_PER_STEP;
    return ceil(slicing->count / (parts - 1.0)) *
           (ceil((parts - 1.0) / slicing->batch) + parts * words / WORDS_PER_ROUND_TRIP);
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

bool shares_last_stores(const Design *design, const Tiling *tiling) {
    const Program *program = design->program;
    const Stage *last = &program->stages.items[program->stages.count - 1];
    int fold = first_fold(program);
    if (fold < 0 || fold + 2 != (int)program->stages.count || last->kind != STAGE_MAP ||
        !program->stages.items[fold].mergeable || tiling->on_tensor_cores || design->graph)
        return false;
    IndexSet axes = 0;
    for (size_t i = 0; i < last->body.count; i++) {
        if (statement_marks(last->body.items[i]))
            return false;
        axes |= statement_writes(last->body.items[i]) ? last->body.items[i]->axes : 0;
    }
    return (axes & tiling->looped) && is_local(program, last, tiling->looped);
}

void choose_slicings(Design *design) {
    design->slicings.count = 0;
    if (design->work.split_stage < 0)
        return;
    Slicing finest = slice(design, 1);
    finest.batch = greatest(finest.batch, 1);
    LIST_PUSH(design->arena, design->slicings, finest);
    for (int vectors = COARSENING; design->slicings.items[0].count > 1; vectors *= COARSENING) {
        const Slicing *finer = &design->slicings.items[0];
        Slicing coarser = slice(design, vectors);
        if (coarser.batch < 1)
            break;
        coarser.most_parts = 1;
        while (coarser.most_parts + 1 < finer->most_parts && coarser.most_parts < finer->count &&
               merge_time(design, &coarser, coarser.most_parts + 1) <
                   merge_time(design, finer, coarser.most_parts + 1))
            coarser.most_parts++;
        if (coarser.most_parts == 1)
            break;
        coarser.batch = least(coarser.batch, coarser.most_parts - 1);
        LIST_PUSH(design->arena, design->slicings, coarser);
        memmove(design->slicings.items + 1, design->slicings.items,
                (design->slicings.count - 1) * sizeof coarser);
        design->slicings.items[0] = coarser;
    }
}
