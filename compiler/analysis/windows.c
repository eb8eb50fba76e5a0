/* Finds the loads that slide a window over their tensor. */
#include "compiler/analysis/analysis.h"

#include "ir/layout/layout.h"

#include <math.h>
#include <stdlib.h>

/* Makes the indices of one sum a dimension of the window. False if another sum has some of them in
 * other proportions, or none of them takes the smallest step. */
static bool add_dimension(SlidingWindow *window, IndexSet indices, const int *coefficients) {
    int carrier = index_after(indices, -1);
    FOR_EACH_INDEX (index, indices)
        if (abs(coefficients[index]) < abs(coefficients[carrier]) ||
            coefficients[index] == abs(coefficients[carrier]))
            carrier = index;
    int unit = coefficients[carrier];
    if (window->members[window->carriers[carrier]] == indices)
        unit = coefficients[carrier = window->carriers[carrier]];
    FOR_EACH_INDEX (index, indices) {
        if (!unit || !coefficients[index] || coefficients[index] % unit)
            return false;
        int step = coefficients[index] / unit;
        if (window->steps[index] &&
            (window->steps[index] != step || window->members[window->carriers[index]] != indices))
            return false;
        window->steps[index] = step;
        window->carriers[index] = carrier;
    }
    window->members[carrier] = indices;
    return true;
}

/* Walks down from the load to the largest sums under it. */
static bool find_dimensions(SlidingWindow *window, const Program *program, const Value *load) {
    ValueList parts = values_under(program, &load, 1);
    bool *reached = ARENA_ARRAY(program->arena, bool, load->id + 1);
    reached[load->id] = true;
    for (size_t i = parts.count; i-- > 0;) {
        const Value *part = parts.items[i];
        IndexSum sum;
        if (!reached[part->id] || !part->free)
            continue;
        if (value_as_sum(part, &sum)) {
            if (!add_dimension(window, part->free, sum.steps))
                return false;
            continue;
        }
        if (part->op != OP_LOAD && !op_is_elementwise(part->op))
            return false;
        for (int k = 0; k < part->operand_count; k++)
            reached[part->operands[k]->id] = true;
    }
    return true;
}

const SlidingWindow *find_sliding_window(const Program *program, const Value *load) {
    IndexSet parallel = program->tasks | halo_axes(program);
    if (!(load->free & parallel) || !(load->free & ~parallel) ||
        program->tensors.items[load->ref].role != ROLE_INPUT)
        return NULL;
    SlidingWindow window = {0};
    if (!find_dimensions(&window, program, load))
        return NULL;
    FOR_EACH_INDEX (index, load->free) {
        IndexSet members = window.members[window.carriers[index]];
        if ((members & parallel) && (members & ~parallel))
            window.sliding |= INDEX_BIT(index);
    }
    return window.sliding ? arena_copy(program->arena, &window, 1, sizeof window) : NULL;
}

static IndexSet sliding_indices(const Program *program, const Value *read) {
    const SlidingWindow *window = read->op == OP_LOAD ? find_sliding_window(program, read) : NULL;
    IndexSet sliding = window ? window->sliding : 0;
    for (int k = 1; k < read->operand_count && is_halo_read(program, read); k++)
        sliding |= read->operands[k]->free;
    return sliding;
}

bool is_filter(const Program *program, const Value *sum, const Contraction *contraction) {
    for (int side = 0; side < 2; side++)
        if (!contraction->own[!side] &&
            !(sum->bound & ~sliding_indices(program, contraction->factors[side])))
            return true;
    return false;
}

int window_span(const SlidingWindow *window, IndexSet indices, const int *sizes) {
    int64_t span = 1;
    FOR_EACH_INDEX (index, indices)
        span += (int64_t)abs(window->steps[index]) * (sizes[index] - 1);
    return (int)(span < EXTENT_LIMIT / 2 ? span : EXTENT_LIMIT / 2);
}

double window_elements(const SlidingWindow *window, IndexSet indices, const int *sizes) {
    double elements = 1;
    FOR_EACH_INDEX (carrier, indices) {
        IndexSet members = window->members[carrier];
        int spread = window->spreads[carrier];
        elements *= fmin(window_span(window, members, sizes) + spread,
                         tile_elements(members, sizes) * (spread + 1));
    }
    return elements;
}

/* The index with the longest tile among those that take single steps; or -1. It must be long enough
 * for the rows of one ldmatrix to be neighbours. */
static int shifted_index(const IndexSum *sum, const int *sizes) {
    enum { MATRIX_ROWS = 8 };
    int onto = -1;
    FOR_EACH_INDEX (index, sum->indices)
        if (sum->steps[index] == 1 && sizes[index] >= MATRIX_ROWS &&
            (onto < 0 || sizes[index] > sizes[onto]))
            onto = index;
    return onto;
}

SharedShifts find_shifts(const Program *program, const Access *access, const int *sizes) {
    SharedShifts shifts = {0};
    int rank = access->window ? program->tensors.items[access->tensor].rank : 0;
    IndexSet seen = 0, shared = access->contiguous < 0 ? 0 : INDEX_BIT(access->contiguous);
    for (int d = 0; d < rank; d++) {
        shared |= seen & access->subscripts[d]->free;
        seen |= access->subscripts[d]->free;
    }
    for (int d = 0; d < rank; d++) {
        IndexSum sum;
        bool is_sum = value_as_sum(access->subscripts[d], &sum) && !(sum.indices & shared);
        int onto = is_sum ? shifted_index(&sum, sizes) : -1;
        FOR_EACH_INDEX (index, onto < 0 ? 0 : sum.indices & ~INDEX_BIT(onto))
            if (sizes[index] > 1 && abs(sum.steps[index]) < sizes[onto] &&
                shifts.count < MAX_SHIFTS)
                shifts.items[shifts.count++] =
                    (SharedShift){index, sizes[index], onto, sum.steps[index]};
    }
    return shifts;
}
