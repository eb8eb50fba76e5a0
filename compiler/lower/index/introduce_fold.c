/* Chooses the reductions that become folds. */
#include "compiler/lower/index/passes.h"

#include <math.h>

enum {
    SHORTEST_PIPELINED = 16,  /* one instruction's worth of a contraction */
    SHORTEST_APART = 256,     /* a shorter sum does not fill a ring */
    SHORTEST_SPLIT = 1 << 15, /* below this, one CTA is done before a merge would be */
    MOST_KEPT_POINTS = 256,   /* along the axes of a state */
    MOST_KEPT_BY_DEEP = 1024, /* the same, for a product that is at least as deep */
};

/* The search for the reduction to fold. */
typedef struct {
    const Design *design;
    ValueList live;
    bool has_product;
    const Value *value; /* the best so far, or NULL */
    double terms;
} Choice;

/* What a task keeps of its result. */
static double kept_points(const Program *program, const Value *value) {
    double points = 1;
    FOR_EACH_INDEX (axis, value->free & ~program->tasks) {
        int64_t extent = index_fixed_extent(program, axis);
        points *= extent > 0 ? (double)extent : INFINITY;
    }
    return points;
}

static bool is_foldable(const Program *program, const Value *value, double most_kept) {
    int axes = __builtin_popcountll(value->bound);
    return op_is_reduction(value->op) && kept_points(program, value) <= most_kept &&
           (axes == 1 || !bounds_indices(program, value->bound)) &&
           program->indices.count + (size_t)axes <= MAX_INDICES;
}

/* The terms of the longest sum of a matrix product that is, or is under, `value`; or 0. */
static double product_terms(const Design *design, const Value *value) {
    ValueList parts = values_under(design->program, &value, 1);
    double most = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        Contraction contraction;
        if (!contraction_match(&contraction, design->program, part) ||
            !(contraction.own[0] | contraction.own[1]) ||
            (part != value && !(contraction.batch & value->bound)))
            continue;
        double terms = 1;
        FOR_EACH_INDEX (axis, part->bound | value->bound)
            terms *= index_fixed_extent(design->program, axis) < 0 ? SHORTEST_PIPELINED
                                                                   : design->extents[axis];
        most = fmax(most, terms);
    }
    return most;
}

static double known_terms(const Design *design, const Value *value) {
    double terms = 1;
    FOR_EACH_INDEX (axis, value->bound)
        terms *= design->profile[axis].known ? design->extents[axis] : 0;
    return terms;
}

/* A warp's loads along a task take that many tasks into one tile. */
static int tasks_in_a_row(const Program *program, const Value *value, int task) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *load = parts.items[i];
        if (load->op == OP_LOAD && (load->free & value->bound) &&
            element_stride(program, &(Access){.tensor = load->ref, .subscripts = load->operands},
                           task) == 1)
            return WARP_SIZE * VECTOR_BYTES / type_bytes(load->type);
    }
    return 1;
}

static bool is_worth_splitting(const Design *design, const Value *value, bool streams) {
    double tiles = 1, elements = known_terms(design, value);
    FOR_EACH_INDEX (task, design->program->tasks) {
        int row = streams ? tasks_in_a_row(design->program, value, task) : 1;
        tiles *= ceil(design->extents[task] / row);
        elements *= fmin(fmax(design->extents[task], 1), row);
    }
    return elements >= SHORTEST_SPLIT && tiles < design->target->typical_sms;
}

/* An axis that no tile holds whole would be read once for each reduction. */
static bool saves_a_pass(const Design *design, const ValueList *live, const Value *value) {
    for (size_t i = 0; i < live->count && known_terms(design, value) > MOST_RESIDENT; i++)
        if (op_is_reduction(live->items[i]->op) &&
            followed_extreme(design->program, live->items[i]) == value)
            return true;
    return false;
}

static bool is_matrix_product(const Program *program, const Value *value) {
    Contraction contraction;
    return contraction_match(&contraction, program, value) &&
           (contraction.own[0] | contraction.own[1]);
}

static bool has_matrix_product(const Program *program, const ValueList *live) {
    for (size_t i = 0; i < live->count; i++)
        if (is_matrix_product(program, live->items[i]))
            return true;
    return false;
}

/* The best has a result for each task, and needs no other over its axis. */
static bool is_plain(const Choice *choice, const Value *value) {
    const Design *design = choice->design;
    const Program *program = design->program;
    bool streams = !design->graph && !choice->has_product;
    return is_foldable(program, value, 1) && !(value->free & ~program->tasks) &&
           !reduces_along(program, value->operands[0], value->bound) &&
           (product_terms(design, value) >= SHORTEST_PIPELINED ||
            is_worth_splitting(design, value, streams) ||
            (streams && saves_a_pass(design, &choice->live, value)));
}

/* Any matrix product is better off with a pipeline. */
static bool is_product(const Choice *choice, const Value *value) {
    const Design *design = choice->design;
    double depth = fmin(known_terms(design, value), MOST_KEPT_BY_DEEP);
    return !design->graph && is_foldable(design->program, value, fmax(depth, MOST_KEPT_POINTS)) &&
           product_terms(design, value) >= SHORTEST_PIPELINED &&
           !must_stay_whole(design->program, value, NULL);
}

/* A reduction along the rows or columns of a product, such as the search for its largest. */
static bool is_sweep(const Choice *choice, const Value *value) {
    const Program *program = choice->design->program;
    if (choice->design->graph || !choice->has_product ||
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

/* Of two that do not use each other, the one with more terms; else the one that came first. */
static void consider(Choice *choice, const Value *value) {
    const Program *program = choice->design->program;
    const Value *held = choice->value;
    double terms = terms_within(choice->design, &value, 1, value->bound);
    if (held && (terms <= choice->terms || value_is_under(program, held, &value, 1) ||
                 value_is_under(program, value, &held, 1)))
        return;
    choice->value = value;
    choice->terms = terms;
}

void introduce_fold(Design *design) {
    static bool (*const kinds[])(const Choice *, const Value *) = {is_plain, is_product, is_sweep};
    if (first_fold(design->program) >= 0)
        return;
    Choice choice = {design, .live = values_live(design->program)};
    choice.has_product = has_matrix_product(design->program, &choice.live);
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (size_t i = 0; i < choice.live.count; i++)
            if (kinds[kind](&choice, choice.live.items[i]))
                consider(&choice, choice.live.items[i]);
    if (!choice.value)
        return;
    IndexSet kept = choice.value->free;
    for (size_t i = 0; i < choice.live.count; i++)
        if (choice.live.items[i]->bound == choice.value->bound &&
            is_product(&choice, choice.live.items[i]))
            kept |= choice.live.items[i]->free;
    fold_around(design, &choice.live, choice.value, kept);
}

static bool is_long_product(const Design *design, const Value *value) {
    const Program *program = design->program;
    double depth = fmin(known_terms(design, value), MOST_KEPT_BY_DEEP);
    if (value->transient || !is_foldable(program, value, fmax(depth, MOST_KEPT_POINTS)) ||
        points_along(design, value->bound) < SHORTEST_APART ||
        must_stay_whole(program, value, NULL))
        return false;
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++)
        if (((parts.items[i]->free | parts.items[i]->bound) & value->bound) &&
            is_matrix_product(program, parts.items[i]))
            return true;
    return false;
}

void fold_long_products(Design *design) {
    for (size_t states = SIZE_MAX; states != design->program->states.count;) {
        states = design->program->states.count;
        ValueList live = values_live(design->program);
        size_t i = 0;
        while (i < live.count && !is_long_product(design, live.items[i]))
            i++;
        if (i < live.count)
            fold_around(design, &live, live.items[i], live.items[i]->free);
    }
}
