/* Finds the loads that slide a window over their tensor. */
#include "compiler/analysis/analysis.h"

#include "ir/layout/layout.h"

#include <math.h>
#include <stdlib.h>

enum { DEEPEST_SUM = 12, LARGEST_STEP = 1 << 10 };

/* Adds `factor` times the coefficients of a sum of multiples of indices. False for other values. */
static bool add_coefficients(int64_t *coefficients, const Value *value, int64_t factor, int depth) {
    int64_t constant;
    if (!value->free)
        return true;
    if (depth == DEEPEST_SUM || value->type != TYPE_I64 || llabs(factor) > LARGEST_STEP)
        return false;
    switch (value->op) {
    case OP_INDEX:
        coefficients[value->ref] += factor;
        return true;
    case OP_NEGATE:
        return add_coefficients(coefficients, value->operands[0], -factor, depth + 1);
    case OP_ADD:
    case OP_SUBTRACT:
        return add_coefficients(coefficients, value->operands[0], factor, depth + 1) &&
               add_coefficients(coefficients, value->operands[1],
                                value->op == OP_ADD ? factor : -factor, depth + 1);
    case OP_MULTIPLY:
        for (int side = 0; side < 2; side++)
            if (value_is_integer(value->operands[side], &constant) && constant >= -LARGEST_STEP &&
                constant <= LARGEST_STEP)
                return add_coefficients(coefficients, value->operands[!side], factor * constant,
                                        depth + 1);
        return false;
    default:
        return false;
    }
}

/* Makes the indices of one sum a dimension of the window. False if another sum has some of them in
 * other proportions, or none of them takes the smallest step. */
static bool add_dimension(SlidingWindow *window, IndexSet indices, const int64_t *coefficients) {
    int carrier = index_after(indices, -1);
    FOR_EACH_INDEX (index, indices)
        if (llabs(coefficients[index]) < llabs(coefficients[carrier]) ||
            coefficients[index] == llabs(coefficients[carrier]))
            carrier = index;
    int64_t unit = coefficients[carrier];
    if (window->members[window->carriers[carrier]] == indices)
        unit = coefficients[carrier = window->carriers[carrier]];
    FOR_EACH_INDEX (index, indices) {
        if (!unit || !coefficients[index] || coefficients[index] % unit)
            return false;
        int step = (int)(coefficients[index] / unit);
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
        int64_t coefficients[MAX_INDICES] = {0};
        if (!reached[part->id] || !part->free)
            continue;
        if (add_coefficients(coefficients, part, 1, 0)) {
            if (!add_dimension(window, part->free, coefficients))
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
    if (!(load->free & program->tasks) || !(load->free & ~program->tasks) ||
        program->tensors.items[load->ref].role != ROLE_INPUT)
        return NULL;
    SlidingWindow window = {0};
    if (!find_dimensions(&window, program, load))
        return NULL;
    FOR_EACH_INDEX (index, load->free) {
        IndexSet members = window.members[window.carriers[index]];
        if ((members & program->tasks) && (members & ~program->tasks))
            window.sliding |= INDEX_BIT(index);
    }
    return window.sliding ? arena_copy(program->arena, &window, 1, sizeof window) : NULL;
}

bool is_filter(const Program *program, const Value *sum, const Contraction *contraction) {
    for (int side = 0; side < 2; side++) {
        const Value *factor = contraction->factors[side];
        const SlidingWindow *window =
            factor->op == OP_LOAD ? find_sliding_window(program, factor) : NULL;
        if (window && !contraction->own[!side] && !(sum->bound & ~window->sliding))
            return true;
    }
    return false;
}

int window_span(const SlidingWindow *window, IndexSet indices, const int *sizes) {
    int64_t span = 1;
    FOR_EACH_INDEX (index, indices)
        span += (int64_t)abs(window->steps[index]) * (sizes[index] - 1);
    return (int)(span < EXTENT_LIMIT / 2 ? span : EXTENT_LIMIT / 2);
}

double window_elements(const Access *access, const int *sizes) {
    double elements = 1;
    FOR_EACH_INDEX (carrier, access->free) {
        IndexSet members = access->window->members[carrier];
        elements *=
            fmin(window_span(access->window, members, sizes), tile_elements(members, sizes));
    }
    return elements;
}
