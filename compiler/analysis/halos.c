/* Groups the reads along halo axes that can share one buffer. */
#include "compiler/analysis/analysis.h"

#include <string.h>

/* Further apart, the buffer would hold mostly what lies between the reads. */
enum { WIDEST_SPREAD = 64 };

static IndexSum sum_along(const Value *read, int axis) {
    IndexSum sum;
    value_as_sum(read->operands[1 + __builtin_popcountll(read->bound & (INDEX_BIT(axis) - 1))],
                 &sum);
    return sum;
}

static bool can_join(const Halo *halo, const Value *read) {
    if (halo->source != read->operands[0] || halo->axes != read->bound ||
        halo->reads.items[0]->free != read->free)
        return false;
    FOR_EACH_INDEX (axis, halo->axes) {
        IndexSum sum = sum_along(read, axis);
        int distance = sum.shift - halo->sums[axis].shift;
        if (memcmp(sum.steps, halo->sums[axis].steps, sizeof sum.steps) != 0 ||
            greatest(distance, halo->spreads[axis] - distance) > WIDEST_SPREAD)
            return false;
    }
    return true;
}

static Halo *halo_for(Analysis *analysis, const Program *program, const Value *read) {
    for (size_t i = 0; i < analysis->halos.count; i++)
        if (can_join(analysis->halos.items[i], read))
            return analysis->halos.items[i];
    Halo *halo = ARENA_NEW(program->arena, Halo);
    *halo = (Halo){read->operands[0], read->bound,
                   .sums = ARENA_ARRAY(program->arena, IndexSum, program->indices.count)};
    FOR_EACH_INDEX (axis, halo->axes)
        halo->sums[axis] = sum_along(read, axis);
    LIST_PUSH(program->arena, analysis->halos, halo);
    return halo;
}

void find_halos(Analysis *analysis, const Program *program) {
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *read = analysis->live.items[i];
        if (!is_halo_read(program, read))
            continue;
        Halo *halo = halo_for(analysis, program, read);
        LIST_PUSH(program->arena, halo->reads, read);
        FOR_EACH_INDEX (axis, halo->axes) {
            IndexSum *first = &halo->sums[axis];
            int shift = sum_along(read, axis).shift;
            int last = greatest(first->shift + halo->spreads[axis], shift);
            first->shift = least(first->shift, shift);
            halo->spreads[axis] = last - first->shift;
            analysis->followed[axis] |= first->indices;
        }
        analysis->halo_axes |= halo->axes;
        analysis->traits[read->id].halo = halo;
    }
}

IndexSet without_halos(const Analysis *analysis, IndexSet indices) {
    for (IndexSet before = 0; before != indices;) {
        before = indices;
        FOR_EACH_INDEX (axis, before & analysis->halo_axes)
            indices |= analysis->followed[axis];
    }
    return indices & ~analysis->halo_axes;
}

static void describe_window(Halo *halo) {
    SlidingWindow *window = &halo->window;
    FOR_EACH_INDEX (index, halo->reads.items[0]->free) {
        window->members[index] = INDEX_BIT(index);
        window->carriers[index] = index;
        window->steps[index] = 1;
    }
    FOR_EACH_INDEX (axis, halo->axes) {
        const IndexSum *sum = &halo->sums[axis];
        FOR_EACH_INDEX (index, sum->indices) {
            int carrier = window->carriers[index] = innermost(sum->indices);
            window->members[index] = index == carrier ? sum->indices : 0;
            window->spreads[carrier] = halo->spreads[axis];
            window->steps[index] = sum->steps[index] ? sum->steps[index] : 1;
        }
        window->sliding |= sum->indices;
    }
}

/* The indices along which the loads that carry the traffic of `value` walk through memory. */
static IndexSet walked_indices(const Analysis *analysis, const Program *program,
                               const Value *value) {
    ValueList parts = values_under(program, &value, 1);
    IndexSet walked = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *part = parts.items[i];
        const Halo *halo = analysis->traits[part->id].halo;
        const Access *access = part->op == OP_LOAD ? access_of_load(analysis, part) : NULL;
        if (halo)
            walked |= halo->along;
        if (!access || !access->major || access->contiguous < 0)
            continue;
        const SlidingWindow *window = access->window;
        walked |= window ? window->members[window->carriers[access->contiguous]]
                         : INDEX_BIT(access->contiguous);
    }
    return walked & value->free;
}

void orient_halos(Analysis *analysis, const Program *program) {
    for (size_t i = 0; i < analysis->halos.count; i++) {
        Halo *halo = analysis->halos.items[i];
        IndexSet walked = walked_indices(analysis, program, halo->source);
        int inner = halo->inner = innermost(walked ? walked : halo->axes);
        halo->along = halo->axes & INDEX_BIT(inner) ? halo->sums[inner].indices : INDEX_BIT(inner);
        describe_window(halo);
    }
}
