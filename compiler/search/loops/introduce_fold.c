/* Chooses the reductions that become folds. */
#include "compiler/cost/ranking.h"
#include "compiler/search/loops/loops.h"

#include <math.h>

enum {
    SHORTEST_PIPELINED = 16,  /* one instruction's worth of a contraction */
    SHORTEST_APART = 256,     /* a shorter sum does not fill a ring */
    SHORTEST_SPLIT = 1 << 15, /* below this, one CTA is done before a merge would be */
    LEAST_OVERHANG = 1 << 18, /* the same, where the tiles must first be measured and placed */
    FEWEST_SPLIT_TERMS = 256, /* with fewer, the parts are nearly as large as what they sum */
    FEWEST_WAVES = 4,         /* CTAs on an SM, for their loads to keep the memory busy */
    MOST_KEPT_POINTS = 256,   /* along the axes of a state */
    MOST_KEPT_BY_DEEP = 1024, /* the same, for a product that is at least as deep */
    MOST_KEPT_STREAMING = MOST_RESIDENT / 2, /* the same, without tensor cores */
};

/* The search for the reduction to fold. */
typedef struct {
    const Sketch *sketch;
    ValueList live;
    bool has_product;
    bool streams;       /* it has none, and is no nest of a stage graph */
    const Value *value; /* the best so far, or NULL */
    double terms;
} Choice;

static double fixed_points(const Program *program, IndexSet axes) {
    double points = 1;
    FOR_EACH_INDEX (axis, axes) {
        int64_t extent = index_fixed_extent(program, axis);
        points *= extent > 0 ? (double)extent : INFINITY;
    }
    return points;
}

/* What a task keeps of its result. */
static double kept_points(const Program *program, const Value *value) {
    return fixed_points(program, value->free & ~program->tasks);
}

static bool is_foldable(const Program *program, const Value *value, double most_kept) {
    int axes = __builtin_popcountll(value->bound);
    return op_is_reduction(value->op) && !(value->bound & program->tasks) &&
           kept_points(program, value) <= most_kept &&
           (axes == 1 || !bounds_indices(program, value->bound)) &&
           program->indices.count + (size_t)axes <= MAX_INDICES;
}

/* The terms of the longest sum of a matrix product that is, or is under, `value`; or 0. */
static double product_terms(const Sketch *sketch, const Value *value) {
    ValueList parts = values_under(sketch->program, &value, 1);
    double most = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        Contraction contraction;
        if (!contraction_match(&contraction, sketch->program, part) ||
            !(contraction.own[0] | contraction.own[1]) ||
            is_filter(sketch->program, part, &contraction) ||
            is_within_row(sketch->program, &contraction) ||
            (part != value && !(contraction.batch & value->bound)))
            continue;
        double terms = 1;
        FOR_EACH_INDEX (axis, part->bound | value->bound)
            terms *= index_fixed_extent(sketch->program, axis) < 0 ? SHORTEST_PIPELINED
                                                                   : sketch->extents[axis];
        most = fmax(most, terms);
    }
    return most;
}

static double known_terms(const Sketch *sketch, const Value *value) {
    double terms = 1;
    FOR_EACH_INDEX (axis, value->bound)
        terms *= sketch->profile[axis].known ? sketch->extents[axis] : 0;
    return terms;
}

static double most_terms(const Sketch *sketch, const Value *value) {
    double terms = 1;
    FOR_EACH_INDEX (axis, value->bound)
        terms *= sketch->profile[axis].known ? (double)sketch->profile[axis].longest : 0;
    return terms;
}

/* A load in the terms that has one of the indices `with` too, and is contiguous along `index`. */
static const Value *load_along(const Program *program, const Value *value, int index,
                               IndexSet with) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *load = parts.items[i];
        if (load->op == OP_LOAD && (load->free & with) &&
            element_stride(program, &(Access){.tensor = load->ref, .subscripts = load->operands},
                           index) == 1)
            return load;
    }
    return NULL;
}

/* A warp's loads along a task take that many tasks into one tile. */
static int tasks_in_a_row(const Program *program, const Value *value, int task) {
    const Value *load = load_along(program, value, task, value->bound);
    return load ? WARP_SIZE * VECTOR_BYTES / type_bytes(load->type) : 1;
}

/* The elements behind one term. Sums within it count only if no tile holds all the terms: one that
 * does makes them once for all their uses, which a fold would not. */
static double term_width(const Sketch *sketch, const Value *value) {
    const Program *program = sketch->program;
    double widest = kept_points(program, value);
    if (fixed_points(program, value->bound) <= MOST_RESIDENT)
        return widest;
    ValueList parts = values_under(program, value->operands, 1);
    IndexSet others = ~(program->tasks | value->bound);
    for (size_t i = 0; i < parts.count; i++)
        if (parts.items[i]->free & value->bound)
            widest = fmax(widest, points_along(sketch, parts.items[i]->free & others));
    return widest;
}

/* The tiles are too few, or the longest would go on well after all others have ended. */
static bool is_worth_splitting(const Choice *choice, const Value *value) {
    const Sketch *sketch = choice->sketch;
    double tiles = 1, width = choice->streams ? term_width(sketch, value) : 1;
    FOR_EACH_INDEX (task, sketch->program->tasks) {
        int row = choice->streams ? tasks_in_a_row(sketch->program, value, task) : 1;
        tiles *= ceil(sketch->extents[task] / row);
        width *= fmin(fmax(sketch->extents[task], 1), row);
    }
    double waves = tiles / sketch->target->typical_sms, mean = width * known_terms(sketch, value);
    return (mean >= SHORTEST_SPLIT && waves < (choice->streams ? FEWEST_WAVES : 1)) ||
           width * most_terms(sketch, value) - waves * mean >= LEAST_OVERHANG;
}

/* An axis that no tile holds whole would be read once for each reduction. */
static bool saves_a_pass(const Sketch *sketch, const ValueList *live, const Value *value) {
    const Program *program = sketch->program;
    double width = 1;
    FOR_EACH_INDEX (task, program->tasks)
        width *= fmin(fmax(sketch->extents[task], 1), tasks_in_a_row(program, value, task));
    double terms = known_terms(sketch, value);
    for (size_t i = 0; i < live->count && terms * width > MOST_RESIDENT; i++) {
        const Value *other = live->items[i];
        if (!op_is_reduction(other->op) || other == value)
            continue;
        if (followed_extreme(program, other) == value
                ? terms > MOST_RESIDENT
                : other->bound == value->bound && other->free == value->free &&
                      !reduces_along(program, other->operands[0], other->bound))
            return true;
    }
    return false;
}

static bool is_matrix_product(const Program *program, const Value *value) {
    Contraction contraction;
    return contraction_match(&contraction, program, value) &&
           (contraction.own[0] | contraction.own[1]) && !is_within_row(program, &contraction);
}

static bool has_matrix_product(const Program *program, const ValueList *live) {
    for (size_t i = 0; i < live->count; i++)
        if (is_matrix_product(program, live->items[i]))
            return true;
    return false;
}

static bool is_long_on_fma(const Choice *choice, const Value *value) {
    const Sketch *sketch = choice->sketch;
    return value == find_blocked_product(sketch, &choice->live) &&
           (known_terms(sketch, value) >= SHORTEST_APART ||
            sketch->options.pipeline.value > PIPELINE_BASIC);
}

/* The best has a result for each task, and needs no other over its axis. */
static bool is_plain(const Choice *choice, const Value *value) {
    const Sketch *sketch = choice->sketch;
    const Program *program = sketch->program;
    return is_foldable(program, value, 1) && !(value->free & ~program->tasks) &&
           !reduces_along(program, value->operands[0], value->bound) &&
           (product_terms(sketch, value) >= SHORTEST_PIPELINED || is_long_on_fma(choice, value) ||
            is_worth_splitting(choice, value) ||
            (choice->streams && saves_a_pass(sketch, &choice->live, value)));
}

/* `sum` stands for the histogram. */
static bool is_shared_histogram(const Choice *choice, const Value *histogram, const Value *sum) {
    const Sketch *sketch = choice->sketch;
    RankedVolume volume = {sketch->model,
                           sketch->target->typical_sms,
                           points_along(sketch, sum->free),
                           known_terms(sketch, sum),
                           most_terms(sketch, sum),
                           histogram->operands[1]->op != OP_CONSTANT};
    return is_foldable(sketch->program, sum, 1) && !(sum->free & ~sketch->program->tasks) &&
           !reduces_along(sketch->program, sum->operands[0], sum->bound) &&
           is_shared_pass(volume, 0);
}

/* Any matrix product is better off with a pipeline. One that follows an extreme would otherwise
 * take several passes, however short it is. */
static bool is_product(const Choice *choice, const Value *value) {
    const Sketch *sketch = choice->sketch;
    double depth = followed_extreme(sketch->program, value)
                       ? MOST_KEPT_BY_DEEP
                       : fmin(known_terms(sketch, value), MOST_KEPT_BY_DEEP);
    return !sketch->graph && is_foldable(sketch->program, value, fmax(depth, MOST_KEPT_POINTS)) &&
           product_terms(sketch, value) >= SHORTEST_PIPELINED &&
           !must_stay_whole(sketch->program, value, NULL);
}

/* A reduction along the rows or columns of a product, such as the search for its largest. */
static bool is_sweep(const Choice *choice, const Value *value) {
    const Program *program = choice->sketch->program;
    if (choice->sketch->graph || !choice->has_product ||
        !is_foldable(program, value, MOST_KEPT_POINTS) ||
        reduces_along(program, value->operands[0], value->bound))
        return false;
    ValueList parts = values_under(program, value->operands, 1);
    for (size_t i = 0; i < parts.count; i++) {
        Contraction contraction;
        if (contraction_match(&contraction, program, parts.items[i]) &&
            (value->bound & (contraction.own[0] | contraction.own[1])) &&
            kept_points(program, parts.items[i]) > MOST_KEPT_POINTS)
            return true;
    }
    return false;
}

/* The more a state keeps, the shorter the chunks, which loads that run along them cannot afford. */
static bool sums_rows(const Choice *choice, const Value *value) {
    const Program *program = choice->sketch->program;
    double most_kept = MOST_KEPT_STREAMING;
    FOR_EACH_INDEX (axis, choice->streams ? value->bound : 0)
        if (load_along(program, value, axis, value->free & ~program->tasks))
            most_kept = MOST_KEPT_POINTS;
    return choice->streams && is_foldable(program, value, most_kept) &&
           most_terms(choice->sketch, value) >= FEWEST_SPLIT_TERMS;
}

/* A reduction of many rows to one, which the task then needs whole. */
static bool is_pooling(const Choice *choice, const Value *value) {
    return sums_rows(choice, value) &&
           !reduces_along(choice->sketch->program, value->operands[0], value->bound) &&
           is_worth_splitting(choice, value);
}

/* Of two that do not use each other, the one with more terms; else the one that came first. */
static void consider(Choice *choice, const Value *value) {
    const Program *program = choice->sketch->program;
    const Value *held = choice->value;
    double terms = call_terms(call_size(choice->sketch), &value, 1, value->bound);
    if (held && (terms <= choice->terms || value_is_under(program, held, &value, 1) ||
                 value_is_under(program, value, &held, 1)))
        return;
    choice->value = value;
    choice->terms = terms;
}

/* A fold around an extreme also takes the reductions that follow it, in the same pass. */
static const Value *leader_of(const Program *program, const Value *value) {
    const Value *extreme = followed_extreme(program, value);
    return extreme && !(extreme->free & ~value->free) &&
                   !reduces_along(program, extreme->operands[0], extreme->bound)
               ? extreme
               : value;
}

/* A reduction of more rows than a tile holds, which are stored too. */
static bool shares_pass_with_stores(const Choice *choice, const Value *value) {
    const Sketch *sketch = choice->sketch;
    const Program *program = sketch->program;
    return !sketch->graph && __builtin_popcountll(value->bound) == 1 &&
           is_foldable(program, value, MOST_KEPT_STREAMING) &&
           !bounds_indices(program, value->bound) &&
           !reduces_along(program, value->operands[0], value->bound) &&
           !is_matrix_product(program, value) &&
           kept_points(program, value) * known_terms(sketch, value) >= MOST_RESIDENT / 2.0 &&
           is_stored_along(program, value);
}

/* If the tasks keep the SMs busy without a split. */
static bool fold_with_stores(Sketch *sketch, const Choice *choice) {
    if (points_along(sketch, sketch->program->tasks) < sketch->target->typical_sms)
        return false;
    for (size_t i = 0; i < choice->live.count; i++) {
        const Value *value = choice->live.items[i];
        if (!shares_pass_with_stores(choice, value))
            continue;
        fold_around(sketch, &choice->live, value, value->free);
        move_stores_into_fold(sketch->program);
        return true;
    }
    return false;
}

void introduce_fold(Sketch *sketch) {
    static bool (*const kinds[])(const Choice *, const Value *) = {is_plain, is_product, is_sweep,
                                                                   is_pooling};
    if (first_fold(sketch->program) >= 0)
        return;
    Choice choice = {sketch, .live = values_live(sketch->program)};
    choice.has_product = has_matrix_product(sketch->program, &choice.live);
    choice.streams = !sketch->graph && !choice.has_product;
    if (fold_with_stores(sketch, &choice))
        return;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (size_t i = 0; i < choice.live.count; i++)
            if (kinds[kind](&choice, choice.live.items[i]))
                consider(&choice, choice.live.items[i]);
    for (size_t i = 0; i < choice.live.count; i++) {
        const Value *sum = as_reduction(sketch->program, choice.live.items[i]);
        if (choice.live.items[i]->op == OP_HISTOGRAM &&
            is_shared_histogram(&choice, choice.live.items[i], sum))
            consider(&choice, sum);
    }
    if (!choice.value)
        return;
    IndexSet kept = choice.value->free;
    for (size_t i = 0; i < choice.live.count; i++)
        if (choice.live.items[i]->bound == choice.value->bound &&
            (is_product(&choice, choice.live.items[i]) || sums_rows(&choice, choice.live.items[i])))
            kept |= choice.live.items[i]->free;
    fold_around(sketch, &choice.live, leader_of(sketch->program, choice.value), kept);
    move_tile_sums_into_fold(sketch->program);
}

static bool is_long_product(const Sketch *sketch, const Value *value) {
    const Program *program = sketch->program;
    double depth = fmin(known_terms(sketch, value), MOST_KEPT_BY_DEEP);
    if (value->transient || !is_foldable(program, value, fmax(depth, MOST_KEPT_POINTS)) ||
        points_along(sketch, value->bound) < SHORTEST_APART ||
        must_stay_whole(program, value, NULL))
        return false;
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (((parts.items[i]->free | parts.items[i]->bound) & value->bound) &&
            is_matrix_product(program, parts.items[i]))
            return true;
    return false;
}

void fold_long_products(Sketch *sketch) {
    for (size_t states = SIZE_MAX; states != sketch->program->states.count;) {
        states = sketch->program->states.count;
        ValueList live = values_live(sketch->program);
        size_t i = 0;
        while (i < live.count && !is_long_product(sketch, live.items[i]))
            i++;
        if (i < live.count)
            fold_around(sketch, &live, live.items[i], live.items[i]->free);
    }
}
