/* How many CTAs of a kernel without tensor cores an SM should hold. Left to itself, ptxas spends
 * registers on code that seldom runs, such as a merge or the elements of a broken vector, and the
 * loads in flight are then too few. */
#include "compiler/lower/design.h"

#include <math.h>

enum {
    ENOUGH_THREADS = 1024, /* on an SM, with four vectors in flight each */
    BASE_REGISTERS = 24,   /* for addresses, counters and arithmetic in passing */
    MOST_OPERATIONS = 64,  /* with more, that arithmetic may need any number */
};

/* Whether all that a thread loads is used up as it arrives. A row that is needed again after its
 * reduction is not, nor is what a written fold carries along its axes. */
static bool only_streams(const Design *design, const Tiling *tiling) {
    const Analysis *analysis = &design->analysis;
    int operations = 0;
    /* Quotients and functions take many registers, unless only the results of a fold have them. */
    IndexSet outer = first_fold(design->program) < 0 ? 0 : design->program->tasks;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        IndexSet axes = value->free & ~design->program->tasks;
        if (value->bound ? !op_is_reduction(value->op) || axes
                         : analysis->traits[value->id].collective && (axes & ~tiling->looped))
            return false;
        if (value->op >= OP_DIVIDE && (value->free & ~outer))
            return false;
        operations += value->free && type_is_float(value->type);
    }
    return operations <= MOST_OPERATIONS && !design->graph && !tiling->unrolled &&
           !design->short_rows;
}

static bool has_cold_code(const Design *design) {
    int fold = first_fold(design->program);
    if (fold >= 0)
        return design->program->stages.items[fold].mergeable;
    for (size_t i = 0; i < design->analysis.accesses.count; i++) {
        const Access *access = &design->analysis.accesses.items[i];
        int along = access->major ? access->contiguous : -1;
        if (along >= 0 && (access->unproved || (index_is_fused(design->program, along) &&
                                                index_fixed_extent(design->program, along) < 0)))
            return true;
    }
    return false;
}

static double words_of(const Design *design, const Tiling *tiling, IndexSet indices, Type type) {
    Layout layout = layout_for(design, tiling, NULL, indices | design->program->tasks);
    return fragment_make(&layout, indices, tiling->sizes).count * type_bytes(type) / 4.0;
}

void count_resident_ctas(const Design *design, Tiling *tiling) {
    int threads = tiling_threads(tiling);
    if (!has_cold_code(design) || !only_streams(design, tiling))
        return;
    double registers = BASE_REGISTERS;
    for (size_t i = 0; i < design->analysis.accesses.count; i++) {
        const Access *access = &design->analysis.accesses.items[i];
        if (!access->load)
            continue;
        /* A narrow element that is loaded by itself takes a whole register. */
        bool packed = access->contiguous >= 0 && access->run > 1;
        registers += words_of(design, tiling, access->free, packed ? access->load->type : TYPE_F32);
    }
    for (size_t i = 0; i < design->program->states.count; i++) {
        const State *state = &design->program->states.items[i];
        registers += words_of(design, tiling, state_indices(state), TYPE_F32);
    }
    tiling->resident_ctas =
        (int)fmin(REGISTERS_PER_SM / (registers * threads), least(ENOUGH_THREADS / threads, 8));
}
