#include "compiler/lower/index/passes.h"

#include <math.h>
#include <string.h>

enum {
    SHORTEST_PIPELINED = 16,  /* one instruction's worth of a contraction */
    SHORTEST_SPLIT = 1 << 15, /* below this, one CTA is done before a merge would be */
    MOST_KEPT_POINTS = 256,   /* along the axes of a state */
    MOST_KEPT_BY_DEEP = 1024, /* the same, for a product that is at least as deep */
    MOST_FOLDED = 256,        /* as many states as a program may declare; further sums stay sums */
};

typedef struct {
    IndexSet axes, chunks;
    const Value *chunk_of[MAX_INDICES];
    const Value **finals; /* by the id of the reduction replaced */
} Folding;

/* What a task keeps of its result. */
static double kept_points(const Program *program, const Value *value) {
    double points = 1;
    FOR_EACH_INDEX (axis, value->free & ~program->tasks) {
        int64_t extent = index_fixed_extent(program, axis);
        points *= extent > 0 ? (double)extent : INFINITY;
    }
    return points;
}

/* Whether it uses a scan or reindexing along its axes, or a reduction that is among `finals`. */
static bool must_stay_whole(const Program *program, const Value *value, const Value **finals) {
    ValueList parts = values_under(program, value->operands, 1);
    for (size_t i = 0; i < parts.count; i++)
        if ((parts.items[i]->bound & value->bound) &&
            (!op_is_reduction(parts.items[i]->op) || (parts.items[i]->free & value->bound) ||
             (finals && finals[parts.items[i]->id])))
            return true;
    return false;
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

static bool has_matrix_product(const Program *program, const ValueList *live) {
    Contraction contraction;
    for (size_t i = 0; i < live->count; i++)
        if (contraction_match(&contraction, program, live->items[i]) &&
            (contraction.own[0] | contraction.own[1]))
            return true;
    return false;
}

/* What a version of state `number` brings into the next chunk or a merge. */
static const Value *gathered(Program *program, const Value *value, int number, int leader,
                             StateVersion version) {
    const Value *own = value_state(program, number, version);
    if (leader < 0)
        return own;
    const State *extreme = &program->states.items[leader];
    return move_to_extreme(program, value, own, value_state(program, leader, version),
                           version == STATE_CURRENT ? extreme->next : extreme->merged);
}

/* `leader` is the state of the extreme that the reduction follows, or -1. */
static void add_state(Program *program, Folding *folding, const Value *value, int leader) {
    const Value *term =
        value_substitute(program, value->operands[0], folding->axes, folding->chunk_of);
    if (!term)
        return;
    if (leader >= 0)
        term = term_at_extreme(program, value, term, program->states.items[leader].next);
    program->location = value->location;
    program->statement = value->statement;
    int number = (int)program->states.count;
    LIST_PUSH(program->arena, program->states,
              (State){.name = arena_format(program->arena, "%s%d", op_name(value->op), number),
                      .location = value->location,
                      .type = value->type,
                      .tasks = value->free & program->tasks,
                      .axes = value->free & ~program->tasks,
                      .fits_i32 = !type_is_float(value->type) &&
                                  contraction_match(&(Contraction){0}, program, value)});
    Op combine = reduction_operation(value->op);
    State *state = &program->states.items[number];
    state->initial = value_constant(program, value->type, reduction_identity(value));
    const Value *part = value_reduce(program, value->op, folding->chunks, term);
    state->next = value_binary(program, combine,
                               gathered(program, value, number, leader, STATE_CURRENT), part);
    const Value *left = gathered(program, value, number, leader, STATE_LEFT);
    state->merged =
        value_binary(program, combine, left, gathered(program, value, number, leader, STATE_RIGHT));
    const Value *final = value_state(program, number, STATE_FINAL);
    folding->finals[value->id] =
        leader < 0
            ? final
            : result_at_extreme(program, value, final, value_state(program, leader, STATE_FINAL));
}

static const Value *use_final(Program *program, const Value *value, const Value *original,
                              void *context) {
    (void)program;
    const Value *final = ((const Folding *)context)->finals[original->id];
    return final ? final : value;
}

static void add_chunk(Design *design, Folding *folding, int axis) {
    Program *program = design->program;
    int number = (int)program->indices.count;
    Index chunk = program->indices.items[axis];
    chunk.kind = INDEX_CHUNK;
    chunk.axis = axis;
    LIST_PUSH(program->arena, program->indices, chunk);
    design->extents[number] = design->extents[axis];
    design->profile[number] = design->profile[axis];
    folding->chunks |= INDEX_BIT(number);
    folding->chunk_of[axis] = value_index(program, number);
}

/* Folds `chosen`, and with it the other reductions over its axes that need no pass of their own. */
static void fold_around(Design *design, const ValueList *live, const Value *chosen) {
    Program *program = design->program;
    IndexSet axes = chosen->bound;
    bool *is_earlier = ARENA_ARRAY(program->arena, bool, program->values.count);
    ValueList earlier = values_under(program, chosen->operands, 1);
    for (size_t i = 0; i < earlier.count; i++)
        is_earlier[earlier.items[i]->id] = true;
    /* Every part of a split fold would repeat an earlier pass. */
    bool mergeable = !reduces_along(program, chosen->operands[0], axes);
    Folding folding = {.axes = axes};
    FOR_EACH_INDEX (axis, axes)
        add_chunk(design, &folding, axis);

    const Value **finals = ARENA_ARRAY(program->arena, const Value *, program->values.count);
    size_t known = program->values.count;
    folding.finals = finals;
    for (size_t i = 0; i < live->count && program->states.count < MOST_FOLDED; i++) {
        const Value *value = live->items[i];
        if (value->bound != axes || !op_is_reduction(value->op) || is_earlier[value->id] ||
            (value->free & ~program->tasks & ~chosen->free))
            continue;
        const Value *extreme = followed_extreme(program, value);
        const Value *leader = extreme ? finals[extreme->id] : NULL;
        if (leader && leader->op == OP_STATE)
            add_state(program, &folding, value, leader->ref);
        else if (mergeable ? !reduces_along(program, value->operands[0], axes)
                           : !must_stay_whole(program, value, finals))
            add_state(program, &folding, value, -1);
    }
    folding.finals = ARENA_ARRAY(program->arena, const Value *, program->values.count);
    memcpy(folding.finals, finals, known * sizeof(const Value *));

    for (size_t i = 0; i < program->states.count && !mergeable; i++)
        program->states.items[i].merged = NULL;
    Stage fold = {.kind = STAGE_FOLD,
                  .location = program->stages.items[0].location,
                  .over = innermost(folding.chunks),
                  .beside = folding.chunks & ~INDEX_BIT(innermost(folding.chunks)),
                  .mergeable = mergeable,
                  .state_count = (int)program->states.count};
    LIST_PUSH(program->arena, program->stages, fold);
    memmove(program->stages.items + 1, program->stages.items,
            (program->stages.count - 1) * sizeof fold);
    program->stages.items[0] = fold;
    program_rewrite(program, use_final, &folding);
}

/* The best has a result for each task, and needs no other over its axis. */
static const Value *find_plain(const Design *design, const ValueList *live) {
    const Program *program = design->program;
    bool streams = !design->graph && !has_matrix_product(program, live);
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        if (is_foldable(program, value, 1) && !(value->free & ~program->tasks) &&
            !reduces_along(program, value->operands[0], value->bound) &&
            (product_terms(design, value) >= SHORTEST_PIPELINED ||
             is_worth_splitting(design, value, streams) ||
             (streams && saves_a_pass(design, live, value))))
            return value;
    }
    return NULL;
}

/* Any matrix product is better off with a pipeline. */
static const Value *find_product(const Design *design, const ValueList *live) {
    for (size_t i = 0; i < live->count && !design->graph; i++) {
        const Value *value = live->items[i];
        double depth = fmin(known_terms(design, value), MOST_KEPT_BY_DEEP);
        if (is_foldable(design->program, value, fmax(depth, MOST_KEPT_POINTS)) &&
            product_terms(design, value) >= SHORTEST_PIPELINED &&
            !must_stay_whole(design->program, value, NULL))
            return value;
    }
    return NULL;
}

/* A reduction along the rows or columns of a product, such as the search for its largest. */
static const Value *find_sweep(const Design *design, const ValueList *live) {
    const Program *program = design->program;
    if (design->graph || !has_matrix_product(program, live))
        return NULL;
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        if (!is_foldable(program, value, MOST_KEPT_POINTS) ||
            reduces_along(program, value->operands[0], value->bound))
            continue;
        ValueList parts = values_under(program, value->operands, 1);
        for (size_t k = 0; k < parts.count; k++) {
            Contraction contraction;
            if (contraction_match(&contraction, program, parts.items[k]) &&
                (value->bound & (contraction.own[0] | contraction.own[1])) &&
                kept_points(program, parts.items[k]) > MOST_KEPT_POINTS)
                return value;
        }
    }
    return NULL;
}

void introduce_fold(Design *design) {
    if (first_fold(design->program) >= 0)
        return;
    ValueList live = values_live(design->program);
    const Value *chosen = find_plain(design, &live);
    chosen = chosen ? chosen : find_product(design, &live);
    chosen = chosen ? chosen : find_sweep(design, &live);
    if (chosen)
        fold_around(design, &live, chosen);
}
