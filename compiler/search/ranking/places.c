/* Which places a topk or an argtopk may be asked for. */
#include "compiler/search/ranking/ranking.h"
#include "compiler/workload/profile.h"

#include <math.h>

enum { GUESSED_PLACE = 64 }; /* where the workload does not say */

bool can_bound_range(const Program *program, const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        if (part->bound || part->transient || part->op == OP_STATE ||
            (part->op == OP_LOAD && program->tensors.items[part->ref].role != ROLE_INPUT))
            return false;
    }
    return true;
}

/* The greatest `place` for one row, in terms of its `tasks`; or NULL. */
static const Value *last_place(Program *program, const Value *place, IndexSet tasks) {
    const Value *last = can_bound_range(program, place) ? place : NULL;
    while (last && (last->free & ~tasks)) {
        int index = innermost(last->free & ~tasks);
        const Index *range = &program->indices.items[index];
        Slope slope = value_slope(program, last, index, false);
        const Value *end = slope.least >= 0  ? value_with(program, OP_SUBTRACT, range->high, 1)
                           : slope.most <= 0 ? range->low
                                             : NULL;
        last = end ? value_replace_index(program, last, index, end) : NULL;
    }
    return last ? last : value_upper_bound(program, place);
}

/* How many places the workload asks for, up to its greatest; or -1 if it does not say. */
static double places_in_workload(const Draft *draft, const Value *place, IndexSet tasks) {
    Parsed parsed = *draft->input->parsed;
    Program *program = program_copy(draft->input->program);
    bool is_written = place->id < program->values.count;
    const Value *last = is_written ? last_place(program, place, tasks) : NULL;
    if (!last)
        return -1;
    LIST_PUSH(program->arena, program->indices,
              (Index){"places", NOWHERE, INDEX_AXIS, value_integer(program, 0),
                      .high = value_with(program, OP_ADD, last, 1)});
    parsed.program = program;
    IndexProfile profile = workload_profile(&parsed, program->arena)[program->indices.count - 1];
    return profile.known ? (double)profile.longest : -1;
}

Places find_places(const Draft *draft, const Value *ranking) {
    Program *program = draft->program;
    int axis = innermost(ranking->bound);
    IndexSet rows = ranked_rows(program, ranking), tasks = rows & program->tasks;
    const Value *place = ranking->operands[1], *last = last_place(program, place, tasks);
    Places places = {place, extent_of(program, axis), axis_longest(program, axis),
                     longest_range(draft, axis), workload_points(draft, place->free & ~rows)};
    if (!last)
        return places;
    const Value *end = value_with(program, OP_SUBTRACT, places.needed, 1);
    places.needed = value_with(program, OP_ADD, value_binary(program, OP_MIN, last, end), 1);

    int64_t most;
    const Value *bound = value_upper_bound(program, last);
    if (bound && value_is_integer(bound, &most) && most < places.most)
        places.most = most < 0 ? 1 : most + 1;
    double typical =
        last->op == OP_CONSTANT ? (double)places.most : places_in_workload(draft, place, tasks);
    typical = typical < 0 ? fmax(places.count, GUESSED_PLACE) : typical;
    places.typical = fmax(fmin(fmin(places.typical, typical), (double)places.most), 1);
    return places;
}
