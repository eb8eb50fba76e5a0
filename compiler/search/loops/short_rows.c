/* Finds a ragged axis whose rows are many and short, as in a sparse matrix. A CTA for each row
 * would stand mostly idle, so a tile takes a row for each thread (thread/values/short_rows.c). */
#include "compiler/search/loops/loops.h"

#include <math.h>

enum {
    FEWEST_ROWS = 1024,
    LONGEST_MEAN = 256,
    ROWS_PER_ELEMENT = 256, /* of the mean length: a warp takes its longer rows one by one */
    LONGEST_ROW = 1 << 17,  /* a longer one is worth splitting among SMs */
};

/* Whether neighbouring tasks, or another axis, walk through memory along with the rows. */
static bool walks_across_rows(const Program *program, const Value *load, int axis) {
    Access access = {.tensor = load->ref, .subscripts = load->operands};
    FOR_EACH_INDEX (index, load->free & INDEX_BIT(axis) ? load->free & ~INDEX_BIT(axis) : 0)
        if (element_stride(program, &access, index) == 1)
            return true;
    return false;
}

static bool only_reduces_and_stores(const Program *program, const ValueList *live, int axis,
                                    IndexSet stored) {
    for (size_t i = 0; i < live->count; i++) {
        const Value *value = live->items[i];
        if (value->bound && !op_is_reduction(value->op))
            return false;
        if (value->op == OP_LOAD &&
            (walks_across_rows(program, value, axis) ||
             (stored && program->tensors.items[value->ref].role == ROLE_INOUT)))
            return false;
    }
    return true;
}

IndexSet find_short_rows(const Sketch *sketch) {
    const Program *program = sketch->program;
    if (first_fold(program) >= 0 || pins_tiles(&sketch->options) ||
        !schedule_is_round_robin(sketch))
        return 0;
    ValueList live = values_live(program);
    IndexSet stored = 0, axes = 0;
    for (size_t i = 0; i < program->stages.count; i++) {
        const StatementList *body = &program->stages.items[i].body;
        for (size_t j = 0; j < body->count; j++)
            stored |= statement_writes(body->items[j]) ? body->items[j]->axes : 0;
    }
    for (size_t i = 0; i < live.count; i++)
        axes |= live.items[i]->bound;
    axes |= stored;
    if (__builtin_popcountll(axes) != 1 || !bounds_indices(program, axes))
        return 0;

    int axis = innermost(axes), task = innermost(bounds_indices(program, axes));
    const Index *range = &program->indices.items[axis];
    const IndexProfile *profile = &sketch->profile[axis];
    ValueList bounds = values_under(program, (const Value *[]){range->low, range->high}, 2);
    bool loaded = false;
    for (size_t i = 0; i < bounds.count; i++) {
        if (bounds.items[i]->bound)
            return 0;
        loaded |= bounds.items[i]->op == OP_LOAD && (bounds.items[i]->free & INDEX_BIT(task));
    }
    bool suits = loaded && !(bounds_indices(program, program->tasks) & INDEX_BIT(task)) &&
                 profile->known && profile->mean <= LONGEST_MEAN &&
                 profile->longest <= LONGEST_ROW && sketch->extents[task] >= FEWEST_ROWS &&
                 points_along(sketch, program->tasks) >= ROWS_PER_ELEMENT * profile->mean;
    return suits && only_reduces_and_stores(program, &live, axis, stored) ? axes : 0;
}
