/* A thread should hold no longer a run of neighbours than it can move at once, or each instruction
 * of a warp would touch only part of every sector. The integer analysis of a throwaway kernel says
 * what the tensors' strides allow, always or at least in the workload. */
#include "compiler/emit/sandbox.h"
#include "compiler/search/freeze.h"
#include "compiler/search/loops/loops.h"

/* The index that fills the gaps between the steps of a strided access, as c in x[j, c]; or -1. */
static int filling_index(const Sketch *sketch, const Access *access) {
    const Program *program = sketch->program;
    const Value *last = access->subscripts[program->tensors.items[access->tensor].rank - 1];
    bool fills = last->op == OP_INDEX && last->ref != access->contiguous &&
                 !(last->free & sketch->analysis.single) &&
                 access_ends_with(program, access, last->ref) &&
                 (double)index_fixed_extent(program, last->ref) ==
                     element_stride(program, access, access->contiguous);
    return fills ? last->ref : -1;
}

static int row_alignment(const Sketch *sketch, Sandbox *sandbox, const Access *access) {
    const Program *program = sketch->program;
    const Tensor *tensor = &program->tensors.items[access->tensor];
    int bytes = type_bytes(tensor->type), alignment = least(tensor->align, VECTOR_BYTES);
    bool filled = access->interleaved || filling_index(sketch, access) >= 0;
    for (int d = 0; d < tensor->rank - filled; d++) {
        int64_t place;
        if ((access->subscripts[d]->free & INDEX_BIT(access->contiguous)) ||
            (value_is_integer(access->subscripts[d], &place) && place == 0))
            continue;
        int64_t divisor = int_facts(sandbox_builder(sandbox),
                                    sandbox_evaluate(sandbox, tensor->strides[d], 0, NULL))
                              .divisor;
        while (alignment > bytes && divisor % alignment * bytes % alignment)
            alignment /= 2;
    }
    return alignment;
}

static bool may_end_within_vector(const Sketch *sketch, Sandbox *sandbox, const Access *access) {
    const Index *index = &sketch->program->indices.items[access->contiguous];
    return index->kind == INDEX_TASK && !index->high->free &&
           int_facts(sandbox_builder(sandbox), sandbox_evaluate(sandbox, index->high, 0, NULL))
                   .divisor %
               access->run;
}

/* A size that the workload leaves open is most likely a round one. */
static Sandbox *sandbox_for_workload(const Sketch *sketch) {
    int64_t *divisors = ARENA_ARRAY(sketch->arena, int64_t, sketch->program->symbols.count);
    for (size_t i = 0; i < sketch->input->program->symbols.count; i++) {
        int64_t size = sketch->input->sizes[i], bits = (size < 0 ? 0 : size) | VECTOR_BYTES;
        divisors[i] = bits & -bits;
    }
    return sketch_sandbox(sketch, divisors);
}

void limit_runs(Sketch *sketch) {
    Analysis *analysis = &sketch->analysis;
    Sandbox *any = sketch_sandbox(sketch, NULL);
    Sandbox *typical = sandbox_for_workload(sketch);
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        Access *access = &analysis->accesses.items[i];
        if (access->contiguous < 0)
            continue;
        int alignment = row_alignment(sketch, any, access);
        access->unproved =
            alignment <= NARROW_BYTES && row_alignment(sketch, typical, access) == VECTOR_BYTES;
        alignment = access->unproved ? VECTOR_BYTES : alignment;
        access->misaligned = alignment < VECTOR_BYTES;
        access->run = greatest(access->run * alignment / VECTOR_BYTES, 1);
        access->cut_short = may_end_within_vector(sketch, any, access);
        if (access->major)
            analysis->runs[access->contiguous] = 1;
    }
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        const Access *access = &analysis->accesses.items[i];
        if (access->contiguous < 0 || !access->major)
            continue;
        int *runs = analysis->runs, filling = filling_index(sketch, access);
        runs[access->contiguous] = greatest(runs[access->contiguous], access->run);
        if (filling >= 0)
            runs[filling] =
                greatest(runs[filling],
                         power_of_two_above((int)index_fixed_extent(sketch->program, filling)));
    }
}
