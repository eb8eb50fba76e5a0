/* Products of a matrix of weights and a few vectors, in a step of a graph. Such a step is too short
 * for a pipeline to pay. Instead the threads load the whole matrix into their registers while the
 * step before still runs. What is left after the wait is one load of the vector, FMAs and a sum
 * across threads. */
#include "compiler/search/sketch.h"

#include <math.h>

enum {
    MOST_VECTORS = 4, /* with more, the FMAs take longer than the tensor cores' pipeline */
    /* At most, of 16 bytes each, that a thread holds of one row. Where CTAs come in waves, small
     * ones keep the loads steadier. */
    ROW_RUNS_AT_ONCE = 6,
    ROW_RUNS_IN_WAVES = 4,
    VECTOR_RUNS = 12, /* and of all the vectors, which a fused norm holds in f32 */
    HELD_RUNS = 24,   /* and of all its rows */
    MOST_WARP_BITS = 3,
    SCHEDULERS_PER_SM = 4,
};

static double register_bytes(const Sketch *sketch) {
    return sketch->target->typical_sms * (double)REGISTERS_PER_SM * sizeof(float);
}

/* Whether the CTAs that hold so many bytes all fit beside those of the steps around them. */
static bool start_at_once(const Sketch *sketch, double bytes) {
    return bytes <= register_bytes(sketch) / 4;
}

/* The factor that is such a matrix, and walks through memory along the sum; or NULL. */
static const Value *matrix_of(const Sketch *sketch, const Value *value) {
    const Program *program = sketch->program;
    Contraction contraction;
    if (!contraction_match(&contraction, program, value) || contraction.batch ||
        __builtin_popcountll(value->bound) != 1)
        return NULL;
    for (int side = 0; side < 2; side++) {
        const Value *factor = contraction.factors[side];
        if (factor->op == OP_LOAD && program->tensors.items[factor->ref].settled &&
            __builtin_popcountll(contraction.own[side]) == 1 &&
            points_along(sketch, contraction.own[!side]) <= MOST_VECTORS &&
            element_stride(program,
                           &(Access){.tensor = factor->ref, .subscripts = factor->operands},
                           innermost(value->bound)) == 1)
            return factor;
    }
    return NULL;
}

/* `results` gets the indices of the products. */
static const Value *find_matrix(const Sketch *sketch, IndexSet *results) {
    const Program *program = sketch->program;
    if (!sketch->options.pdl.value || !sketch->target->dependent_launch || sketch->graph ||
        first_fold(program) >= 0 || sketch->options.batch_invariant.value ||
        pins_a_kernel(&sketch->input->schedule))
        return NULL;
    for (size_t i = 0; i < program->indices.count; i++)
        if (!sketch->profile[i].known || bounds_indices(program, INDEX_BIT(i)))
            return NULL;
    ValueList live = values_live(program);
    const Value *held = NULL;
    double bytes = 0; /* of the matrices, once for each vector */
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i], *matrix = matrix_of(sketch, value);
        if (!value->bound)
            continue;
        int64_t length = index_fixed_extent(program, innermost(value->bound));
        if (!op_is_reduction(value->op) || __builtin_popcountll(value->bound) != 1 || length <= 0 ||
            length > MOST_RESIDENT || (matrix && held && matrix->free != held->free) ||
            (!matrix && points_along(sketch, value->free) > MOST_VECTORS))
            return NULL;
        held = matrix ? matrix : held;
        *results |= matrix ? value->free : 0;
        bytes += matrix ? points_along(sketch, taken_indices(value)) * type_bytes(matrix->type) : 0;
    }
    /* With one vector, CTAs that start later load while others compute. That streams a little less
     * well than a ring does, which counts where the matrix is many times what the registers hold.
     * Several vectors take registers too, and a sum across threads each, so then all CTAs must be
     * able to start at once. */
    bool is_one_vector = held && points_along(sketch, *results & ~held->free) <= 1;
    bool fits = is_one_vector ? bytes <= 2 * register_bytes(sketch) : start_at_once(sketch, bytes);
    return fits ? held : NULL;
}

IndexSet held_product_indices(const Sketch *sketch) {
    IndexSet results = 0;
    return find_matrix(sketch, &results) ? results : 0;
}

const Value *find_held_matrix(const Sketch *sketch) {
    IndexSet results = 0;
    const Value *matrix = find_matrix(sketch, &results);
    return results & ~sketch->program->tasks ? NULL : matrix;
}

bool makes_few_vectors(const Sketch *sketch) {
    enum { MOST_OPERATIONS = 24 }; /* for each element, which every CTA of a reader repeats */
    ValueList live = values_live(sketch->program);
    int operations = 0;
    for (size_t i = 0; i < live.count; i++) {
        const Value *value = live.items[i];
        FOR_EACH_INDEX (index, value->free)
            if (!sketch->profile[index].known)
                return false;
        if (points_along(sketch, value->free) > (value->bound ? MOST_VECTORS : MOST_RESIDENT))
            return false;
        operations += value->free && value->op != OP_INDEX && value->op != OP_CAST;
    }
    return operations <= MOST_OPERATIONS;
}

void size_for_held_matrix(Sketch *sketch) {
    const Program *program = sketch->program;
    const Value *matrix = sketch->held_matrix;
    Tiling *tiling = &sketch->tiling;
    int rows = innermost(matrix->free & program->tasks),
        depth = innermost(matrix->free & ~program->tasks), matrices = 0;
    for (size_t i = 0; i < sketch->analysis.live.count; i++)
        matrices += matrix_of(sketch, sketch->analysis.live.items[i]) != NULL;
    FOR_EACH_INDEX (index, sketch->analysis.used & ~INDEX_BIT(rows))
        tiling->sizes[index] = program->tasks & INDEX_BIT(index)
                                   ? least(power_of_two_above(sketch->extents[index]), MOST_VECTORS)
                                   : longest_useful(sketch, index);
    FOR_EACH_INDEX (task, program->tasks)
        tiling->runs[task] = 0;
    tiling->kept_together = program->tasks;

    /* Threads share a row as far as its length has factors of two. Lanes left over take other rows.
     */
    int runs = greatest(tiling->sizes[depth] * type_bytes(matrix->type) / VECTOR_BYTES, 1),
        most_threads = runs & -runs, threads = least(most_threads, WARP_SIZE);
    double bytes = matrices * sketch->extents[rows] * runs * VECTOR_BYTES;
    int row_runs = start_at_once(sketch, bytes) ? ROW_RUNS_AT_ONCE : ROW_RUNS_IN_WAVES;
    IndexSet vectors = program->tasks & sketch->analysis.used & ~INDEX_BIT(rows);
    row_runs =
        least(row_runs, greatest(VECTOR_RUNS / (int)tile_elements(vectors, tiling->sizes), 1));
    for (;
         tiling->warp_bits < MOST_WARP_BITS && runs > row_runs * threads && threads < most_threads;
         threads *= 2)
        tiling->warp_bits++;
    int abreast = greatest(WARP_SIZE / threads, 1), each = 1;
    double warps = sketch->extents[rows] / abreast * (1 << tiling->warp_bits);
    while (2 * each * matrices * runs <= HELD_RUNS * threads &&
           warps / (2 * each) >= SCHEDULERS_PER_SM * sketch->target->typical_sms)
        each *= 2;
    tiling->sizes[rows] = abreast * each;
    /* Fewer CTAs start sooner, so warps that have rows to themselves share one. */
    if (!tiling->warp_bits) {
        tiling->kept_together &= ~INDEX_BIT(rows);
        tiling->warp_bits = __builtin_ctz(SCHEDULERS_PER_SM);
        tiling->sizes[rows] *= SCHEDULERS_PER_SM;
    }
}

/* Whether it reduces the vectors by themselves too, as a fused norm does. */
static bool reduces_vectors(const Sketch *sketch) {
    const ValueList *live = &sketch->analysis.live;
    for (size_t i = 0; i < live->count; i++)
        if (live->items[i]->bound && !matrix_of(sketch, live->items[i]))
            return true;
    return false;
}

/* Left to itself, ptxas widens the matrix while it waits, and an SM then holds half as much. */
int count_held_ctas(const Sketch *sketch) {
    enum { WORKING_REGISTERS = 32, MOST_CTAS = 32 };
    const Tiling *tiling = &sketch->tiling;
    Layout layout = layout_for(sketch, tiling, NULL, sketch->analysis.used);
    IndexSet rows = sketch->held_matrix->free & sketch->program->tasks;
    double registers = WORKING_REGISTERS, widened = 0;
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        if (value->op != OP_LOAD && !value->bound)
            continue;
        int elements = fragment_make(&layout, value->free, tiling->sizes).count;
        registers += ceil(elements * type_bytes(value->type) / 4.0);
        widened = value->free & rows ? widened : fmax(widened, elements);
    }
    /* Those stay in f32 between their two uses. A large matrix has more rows in each thread, whose
     * first ones make room. */
    double bytes =
        points_along(sketch, sketch->held_matrix->free) * type_bytes(sketch->held_matrix->type);
    registers += reduces_vectors(sketch) && start_at_once(sketch, bytes) ? widened : 0;
    registers = 8 * ceil(registers / 8);
    return (int)fmax(fmin(REGISTERS_PER_SM / (registers * tiling_threads(tiling)), MOST_CTAS), 1);
}
