/* Whether SMs should share a scan as a chain, and the shape of that. */
#include "compiler/search/loops/loops.h"

#include <math.h>

enum {
    FEWEST_CHUNKS = 4, /* fewer take one CTA no longer than a look-back would */
    ENOUGH_WAVES = 2,  /* task tiles for each SM, which keep the memory busy as they are */
    FEWEST_STEPS = 64, /* of a link with `step: 1`, for its look-back to count for little */
    MOST_STEPS = 1024,
    MOST_STATE_ELEMENTS = 2048, /* of a task tile: more would be a large part of the traffic */
    /* The further apart the links of one task tile are, the less each waits for those before it.
     * But the ring has a slot for each ticket that a link reads back. */
    MOST_TICKETS_BACK = 4096,
};

bool might_gain_as_chain(const Sketch *sketch) {
    const Options *options = &sketch->options;
    const Program *program = sketch->program;
    int fold = first_fold(program);
    if (options->chain.value || !schedule_is_round_robin(sketch) || pins_tiles(options) ||
        sketch->tiling.on_tensor_cores)
        return false;
    IndexSet along = sketch->analysis.scanned;
    if (fold >= 0 && program->stages.items[fold].mergeable &&
        !fold_splits(&program->stages.items[fold]))
        along |= fold_chunks(&program->stages.items[fold]);
    double tiles = tiles_along(sketch, &sketch->tiling, program->tasks);
    FOR_EACH_INDEX (index, along) {
        double longest = fmax(sketch->extents[index], (double)sketch->profile[index].longest);
        if (longest >= FEWEST_CHUNKS * sketch->tiling.sizes[index] &&
            tiles * sketch->extents[index] < ENOUGH_WAVES * sketch->target->typical_sms * longest)
            return true;
    }
    return false;
}

bool refuse_chain(const Sketch *sketch, const char *obstacle) {
    return diagnose_error(sketch->diagnostics, sketch->options.chain.location,
                          "leave chain to the compiler, which takes one where it can and gains",
                          "chain=true is not possible: %s", obstacle);
}

static const char *obstacle_to_links(const Sketch *sketch, const Stage *fold) {
    if (sketch->work.on_host || sketch->work.rules.policy != POLICY_CYCLIC)
        return "the schedule pins another policy, plan or merge";
    if (sketch->tiling.on_tensor_cores || sketch->pipeline.buffers.count)
        return "it has a matrix product";
    if (!fold->stepped && sketch->tiling.sizes[fold->over] == 1)
        return "its chunks are single indices";
    double elements = 0;
    for (int i = 0; i < fold->state_count; i++) {
        const State *state = &sketch->program->states.items[fold->first_state + i];
        if (state_in_memory(&sketch->tiling, state))
            return "the state does not fit in registers";
        elements += tile_elements(state_indices(state), sketch->tiling.sizes);
    }
    return elements > MOST_STATE_ELEMENTS ? "the state is too large to pass from link to link"
                                          : NULL;
}

/* In a look-back, threads that hold the same state merge different parts. They cannot if the merge
 * moves elements between threads: to reduce them, or to convert a layout. */
static bool merges_within_threads(const Sketch *sketch, const Stage *fold, int number) {
    const State *states = sketch->program->states.items;
    const Layout *layouts = sketch->tiling.states;
    ValueList parts =
        values_under(sketch->program, &states[number].merged, states[number].merged != NULL);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        if (part->bound)
            return false;
        if (part->op != OP_STATE || states[part->ref].stage != states[fold->first_state].stage)
            continue;
        Layout wanted = layout_restrict(&layouts[number], part->free);
        Layout own = layout_restrict(&layouts[part->ref], part->free);
        if (!layout_equal(&wanted, &own))
            return false;
    }
    return true;
}

static unsigned threads_with_same_states(const Sketch *sketch, const Stage *fold) {
    const Tiling *tiling = &sketch->tiling;
    unsigned threads = (unsigned)tiling_threads(tiling) - 1;
    for (int i = fold->first_state; i < fold->first_state + fold->state_count; i++) {
        if (!merges_within_threads(sketch, fold, i))
            return 0;
        threads &= ~layout_thread_mask(&tiling->states[i],
                                       state_indices(&sketch->program->states.items[i]));
    }
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        if (value->op == OP_SCAN && value->bound == fold_chunks(fold))
            threads &= ~layout_thread_mask(&tiling->inputs[value->id], value->free & ~value->bound);
    }
    return threads;
}

bool plan_chain(Sketch *sketch) {
    const Program *program = sketch->program;
    const Stage *fold = &program->stages.items[first_fold(program)];
    const char *obstacle = obstacle_to_links(sketch, fold);
    if (obstacle)
        return refuse_chain(sketch, obstacle);
    double chunks_per_sm =
        tiles_along(sketch, &sketch->tiling, program->tasks | fold_chunks(fold)) /
        sketch->target->typical_sms;
    double steps_per_cta = chunks_per_sm / sketch->work.ctas_per_sm;
    Chain *chain = &sketch->work.chain;
    chain->link_chunks =
        fold->stepped ? power_of_two_above(fmin(fmax(steps_per_cta, FEWEST_STEPS), MOST_STEPS)) : 1;
    /* A CTA that finds no link still takes its turn at the counters. */
    if (!sketch->options.ctas_per_sm.value)
        sketch->work.ctas_per_sm =
            (int)fmin(fmax(ceil(chunks_per_sm / chain->link_chunks), 1), sketch->work.ctas_per_sm);
    chain->threads = threads_with_same_states(sketch, fold);
    IndexSet inner = program->tasks & ~bounds_indices(program, program->tasks | fold_chunks(fold));
    double tiles = fmax(tiles_along(sketch, &sketch->tiling, inner), 1);
    chain->abreast =
        power_of_two_above(fmin(tiles, (double)MOST_TICKETS_BACK / chain_window(chain)));
    if (!fold->stepped && sketch->analysis.runs[fold->over])
        chain->lead = (int)ceil(links_in_flight(sketch->model, &sketch->tiling.estimate) /
                                fmin(tiles, chain->abreast));
    return true;
}
