/* An independent index may be written as a task or as an axis, and a reduction's terms may be
 * limited by a range or by a mask. Every spelling first becomes the same normal form, with all the
 * tasks and ranges that it can have. The cost model then chooses among forms made from that one. */
#include "compiler/search/nests/spelling.h"

#include "compiler/search/loops/loops.h"
#include "compiler/search/nests/edges.h"
#include "compiler/search/nests/rewrites.h"
#include "compiler/workload/profile.h"

#include <math.h>

enum { MOST_COMBINED = 2 }; /* indices of which every set is priced */

static LowerInput *with_program(const LowerInput *input, const Program *program) {
    LowerInput *copy = arena_copy(program->arena, input, 1, sizeof *input);
    copy->program = program;
    return copy;
}

/* As one nest, which is how the search first prices it too. */
static double price_form(const LowerInput *input, KnownPrices *prices) {
    Draft *draft = draft_create(input);
    widen_additions(draft);
    fix_windows(draft);
    bool is_long = cut_long_chains(draft_copy(draft)) > MOST_CHAINS_PRICED;
    Schedule *schedule = is_long ? NULL : draft_finish(draft);
    return schedule ? price_schedule(prices, draft, schedule, INFINITY) : INFINITY;
}

/* The indices that may be of either kind. */
static IndexSet find_independent(const Program *program) {
    IndexSet all = 0, walked = 0;
    for (int i = 0; i < (int)program->indices.count; i++) {
        const Index *index = &program->indices.items[i];
        all |= INDEX_BIT(i);
        walked |= index->kind == INDEX_CHUNK ? INDEX_BIT(i) | INDEX_BIT(index->axis) : 0;
    }
    IndexSet indices = all & ~walked & ~bounds_indices(program, all) &
                       (program->tasks | independent_axes(program));
    for (size_t i = 0; i < program->stages.count; i++) {
        const Stage *stage = &program->stages.items[i];
        indices &= stage->over < 0 ? all : ~INDEX_BIT(stage->over);
        for (size_t k = 0; k < stage->body.count; k++) {
            const Statement *store = stage->body.items[k];
            if (!statement_writes(store))
                continue;
            IndexSet subscripted = 0;
            for (int d = 0; d < program->tensors.items[store->tensor].rank; d++)
                subscripted |= store->subscripts[d]->free;
            indices &= subscripted;
        }
    }
    return indices;
}

/* The plain ones of `indices`: as tasks, they repeat no reduction and no fold, and share tiles with
 * their neighbours. They always become tasks. */
static IndexSet find_plain(const Program *written, IndexSet indices) {
    Program *program = program_copy(written);
    simplify_values(program);
    ValueList live = values_live(program);
    for (size_t i = 0; i < live.count; i++)
        if (live.items[i]->bound || live.items[i]->op == OP_STATE)
            indices &= live.items[i]->free;
    FOR_EACH_INDEX (index, indices)
        if (bounds_indices(program, INDEX_BIT(index)))
            indices &= ~INDEX_BIT(index);
    return indices;
}

/* Of the `indices`, those in `tasks` become tasks, and the rest axes. */
static const LowerInput *with_tasks(const LowerInput *input, IndexSet indices, IndexSet tasks) {
    IndexSet written = input->program->tasks & indices;
    if (written == tasks)
        return input;
    Program *program = program_copy(input->program);
    change_kind(program, tasks & ~written, INDEX_TASK);
    change_kind(program, written & ~tasks, INDEX_AXIS);
    return with_program(input, program);
}

/* The independent indices that are not plain become axes, unless some are clearly quicker as tasks.
 * Of many, only the outermost are tried. They come as tasks, and stay so if no form has a price. */
static const LowerInput *choose_kinds(const LowerInput *input, KnownPrices *prices) {
    IndexSet independent = find_independent(input->program);
    IndexSet open = independent & ~find_plain(input->program, independent);
    if (!open)
        return input;
    const LowerInput *best = with_tasks(input, open, 0);
    double us = price_form(best, prices);
    if (us <= CLEAR_GAIN * draft_roofline_us(draft_create(best)))
        return best;
    double limit = us / CLEAR_GAIN;
    bool are_few = __builtin_popcountll(open) <= MOST_COMBINED;
    for (IndexSet tasks = open; tasks;
         tasks = are_few ? (tasks - 1) & open : tasks & ~INDEX_BIT(innermost(tasks))) {
        const LowerInput *form = with_tasks(input, open, tasks);
        us = price_form(form, prices);
        best = us < limit ? form : best;
        limit = fmin(limit, us);
    }
    return isfinite(limit) ? best : input;
}

/* All independent indices become tasks. A state that was written with one as an axis keeps it only
 * if it varies along it. */
static const LowerInput *with_all_tasks(const LowerInput *input) {
    IndexSet independent = find_independent(input->program);
    const LowerInput *form = with_tasks(input, independent, independent);
    if (form == input || !input->program->states.count)
        return form;
    Program *program = program_clone(form->program);
    for (size_t i = 0; i < program->stages.count; i++)
        if (program->stages.items[i].kind == STAGE_FOLD)
            settle_states(program, &program->stages.items[i], 0);
    return with_program(input, program);
}

/* NULL if the workload does not give the lengths of the axes that changed. */
static const LowerInput *with_ranges(const LowerInput *input, const Program *program,
                                     IndexSet changed) {
    Parsed parsed = *input->parsed;
    parsed.program = program_renumber(program);
    LowerInput *form = with_program(input, parsed.program);
    form->profile = workload_profile(&parsed, program->arena);
    FOR_EACH_INDEX (axis, changed)
        if (!form->profile[axis].known || !input->profile[axis].known)
            return NULL;
    return form;
}

static const LowerInput *with_blocks_from_zero(const LowerInput *input) {
    Program *program = program_copy(input->program);
    IndexSet changed = count_from_blocks(program);
    const LowerInput *form = changed ? with_ranges(input, program, changed) : NULL;
    return form ? form : input;
}

/* A fold cannot take the two axes as they are. */
static const LowerInput *with_blocks_joined(const LowerInput *input) {
    Program *program = program_copy(input->program);
    IndexSet changed = join_blocks(program);
    const LowerInput *form = changed ? with_ranges(input, program, changed) : NULL;
    return form ? form : input;
}

/* The indices whose ranges move with the tasks and are short, as an adapter's rank is. A temporary
 * may be wanted along those, and is not along long ones, such as attention's keys. */
static IndexSet find_short_ranges(const LowerInput *input) {
    enum { LONGEST = 256 };
    IndexSet indices = 0;
    for (int index = 0; index < (int)input->program->indices.count; index++)
        if (input->profile[index].known && input->profile[index].longest <= LONGEST &&
            bounds_indices(input->program, INDEX_BIT(index)))
            indices |= INDEX_BIT(index);
    return indices;
}

/* A temporary needs a bound on its lengths. */
static const LowerInput *with_short_ranges_bounded(const LowerInput *input) {
    Program *program = program_copy(input->program);
    return bound_by_tensors(program, find_short_ranges(input)) ? with_program(input, program)
                                                               : input;
}

/* Each mask that says the same as a range becomes one. */
static const LowerInput *with_all_ranges(const LowerInput *input) {
    IndexSet changed;
    Program *program = masks_to_ranges(input->program, false, &changed);
    const LowerInput *form = tidy_ranges(program) ? with_ranges(input, program, changed) : NULL;
    return form ? form : input;
}

/* As one nest or, if that is quicker, with every edge cut. */
static double price_nests(const LowerInput *input, KnownPrices *prices) {
    double us = price_form(input, prices);
    Draft *draft = draft_create(input);
    if (!loosen(draft))
        return us;
    widen_additions(draft);
    EdgeList edges = find_edges(draft);
    for (size_t i = 0; i < edges.count; i++)
        edges.items[i].cut = true;
    cut_edges(draft, edges);
    Schedule *schedule = edges.count ? draft_finish(draft) : NULL;
    return schedule ? fmin(us, price_schedule(prices, draft, schedule, us)) : us;
}

/* Takes the program in its place, if that has other ranges and is quicker. */
static void try_ranges(const LowerInput **best, const LowerInput *input, const Program *program,
                       IndexSet changed, KnownPrices *prices) {
    const LowerInput *form = changed ? with_ranges(input, program, changed) : NULL;
    form = form ? choose_kinds(form, prices) : NULL;
    if (!form || price_form(form, prices) >= price_form(*best, prices))
        return;
    if (!(changed & find_short_ranges(input)) ||
        price_nests(form, prices) <= price_nests(*best, prices))
        *best = form;
}

const LowerInput *choose_spelling(const LowerInput *written, KnownPrices *prices) {
    /* The tasks of a stage graph are those whose pieces wait for each other. */
    if (first_reshare(written->program))
        return written;
    const LowerInput *input = with_blocks_joined(with_blocks_from_zero(written));
    input = with_short_ranges_bounded(with_all_ranges(with_all_tasks(input)));
    const LowerInput *best = choose_kinds(input, prices);

    /* A range does less work, but its tasks may share no tile. */
    IndexSet changed;
    Program *program = masks_to_ranges(input->program, true, &changed);
    try_ranges(&best, input, program, bounds_indices(program, changed) ? changed : 0, prices);
    program = program_copy(input->program);
    changed = ranges_to_masks(program);
    try_ranges(&best, input, program, changed, prices);
    return best;
}
