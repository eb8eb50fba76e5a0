#include "compiler/cost/effort.h"

#include "compiler/candidate/peaks.h"
#include "compiler/cost/constants.h"
#include "compiler/cost/counter.h"
#include "compiler/cost/ranking.h"
#include "ir/thread/target.h"

#include <math.h>

static void count_reduction(Counter *counter, const Value *value) {
    const Layout *layout = &counter->tiling->inputs[value->id];
    unsigned threads = layout_thread_mask(layout, value->bound);
    int lane_steps = __builtin_popcount(threads % WARP_SIZE);
    int partners = 1 << __builtin_popcount(threads / WARP_SIZE);
    double results = elements_of(counter, layout, value->free);
    IndexSet indices = value->free | value->bound;
    /* Its partial results wait through all the products in its loop. */
    if ((value->bound & counter->tiling->looped) && counter->tiling->on_tensor_cores &&
        !accumulates(counter, value))
        hold_for(counter, value, results);
    add_effort(counter, value, indices,
               (Effort){.issue = issue_cycles(counter, elements_of(counter, layout, indices))});
    Effort across = {.issue =
                         issue_cycles(counter, results * (3 * lane_steps + 2 * (partners - 1))),
                     .latency = lane_steps * counter->model->shuffle_cycles,
                     .exchanges = partners > 1 ? ceil(results / 8) : 0};
    if (value->bound & counter->kernel->spread) {
        double ctas = kernel_tiles(counter->kernel, counter->kernel->spread);
        double bytes =
            ctas * tile_elements(value->free, counter->tiling->sizes) * type_bytes(value->type);
        across.issue += issue_cycles(counter, 2 * ctas * results);
        /* Each waits for the slowest, which is the later the more they are. */
        across.latency +=
            log2(ctas) * counter->model->cluster_barrier_us / cycles_us(counter->model, 1);
        across.exchanges++;
        counter->scratch_bytes = fmax(counter->scratch_bytes, 2 * bytes);
    }
    add_effort(counter, accumulates(counter, value) ? NULL : value, value->free, across);
}

/* A sort or a histogram. */
static void count_row(Counter *counter, const Value *value) {
    const Tiling *tiling = counter->tiling;
    IndexSet taken = taken_indices(value);
    double keys = elements_of(counter, &tiling->inputs[value->id], taken);
    double row = elements_of(counter, &tiling->natural[value->id], value->free);
    bool sorts = value->op == OP_SORT;
    double instructions =
        sorts ? fmax(keys, row) * sort_instructions(tiling->sizes[value->ref], value->type)
              : histogram_instructions(keys, row);
    counter->scratch_bytes =
        fmax(counter->scratch_bytes, sorts ? 0 : 4 * tile_elements(value->free, tiling->sizes));
    add_effort(counter, value, taken,
               (Effort){.issue = issue_cycles(counter, instructions), .exchanges = 2});
}

/* The reads of one halo share its buffer. A thread reads what its windows share only once, and its
 * neighbours in vectors. */
static void count_halo(Counter *counter, const Value *read, const Halo *halo) {
    const Tiling *tiling = counter->tiling;
    if (read != halo->reads.items[0])
        return;
    int own[MAX_INDICES], run = tiling->lanes_along < 0 ? 1 : tiling->runs[tiling->lanes_along];
    FOR_EACH_INDEX (index, read->free)
        own[index] = tiling->unrolled & INDEX_BIT(index) ? tiling->sizes[index]
                     : tiling->lanes_along < 0           ? 1
                                                         : greatest(tiling->runs[index], 1);
    double written = tile_elements(halo->source->free, tiling->sizes);
    double moved = written + window_elements(&halo->window, read->free, own) *
                                 tile_elements(read->free, tiling->sizes) /
                                 tile_elements(read->free, own);
    double accesses = moved / greatest(run, 1);
    counter->efforts.shared_bytes += written * type_bytes(read->type);
    add_effort(counter, read, read->free,
               (Effort){.shared = fmax(shared_cycles(counter, moved * type_bytes(read->type)),
                                       accesses / WARP_SIZE),
                        .issue = issue_cycles(counter, accesses / tiling_threads(tiling)),
                        .exchanges = 1});
}

static void count_reindexing(Counter *counter, const Value *value) {
    if (counter->tiling->anchored[value->id] || renames_chunk(counter->program, value))
        return;
    double written = tile_elements(value->operands[0]->free | value->bound, counter->tiling->sizes);
    double moved = written + tile_elements(value->free, counter->tiling->sizes);
    counter->scratch_bytes = fmax(counter->scratch_bytes, written * type_bytes(value->type));
    add_effort(counter, value, value->free | value->bound,
               (Effort){.shared = moved / WARP_SIZE,
                        .issue = issue_cycles(counter, moved / tiling_threads(counter->tiling)),
                        .exchanges = 1});
}

/* A function that takes a polynomial or a Newton step, beyond the special function unit. */
static bool is_long_function(const Value *value) {
    return value->op >= OP_POW && value->op <= OP_COS && value->op != OP_RSQRT && !value->rough;
}

static void count_elementwise(Counter *counter, const Value *value) {
    const Tiling *tiling = counter->tiling;
    double elements = tiling->anchored[value->id]
                          ? elements_of(counter, &tiling->natural[value->id], value->free)
                          : tile_elements(value->free, tiling->sizes) / tiling_threads(tiling);
    /* Neighbours in a thread that share a loaded element convert it once. */
    const Value *source = value;
    while (source->op == OP_CAST || source->op == OP_BITCAST ||
           (source->op == OP_MULTIPLY && source->operands[1]->op == OP_CONSTANT))
        source = source->operands[0];
    if (source->op == OP_LOAD && tiling->on_tensor_cores)
        elements *= fmax(access_elements(access_of_load(counter->analysis, source), tiling->sizes) /
                             tile_elements(source->free, tiling->sizes),
                         1.0 / 8);
    /* The special function unit takes eight cycles for a warp, beside the others' work. */
    double instructions = value->op == OP_SHIFTED_EXP                        ? 5.5
                          : is_long_function(value)                          ? 16
                          : value->op >= OP_DIVIDE                           ? 4
                          : value->op == OP_CAST || value->op == OP_MULTIPLY ? 0.5
                                                                             : 1;
    add_effort(counter, value, value->free,
               (Effort){.issue = issue_cycles(counter, elements * instructions)});
}

static bool is_accumulation(const Counter *counter, const Value *value) {
    for (int side = 0; side < 2 && value->operand_count == 2; side++)
        if (accumulates(counter, value->operands[side]))
            return true;
    return false;
}

static bool adds_tile_sums(const TiledKernel *kernel) {
    for (size_t i = 0; i < kernel->analysis->stores.count; i++) {
        const Statement *store = kernel->analysis->stores.items[i]->store;
        if (store->value->bound & store->lacks & ~kernel->spread)
            return true;
    }
    return false;
}

static bool selects_or_reduces_in_chunks(const TiledKernel *kernel) {
    for (size_t i = 0; i < kernel->analysis->live.count; i++) {
        const Value *value = kernel->analysis->live.items[i];
        if (value->transient &&
            (value->op == OP_SELECT || (value->bound && !tensor_product(kernel->tiling, value))))
            return true;
    }
    return false;
}

/* Between products that run in sequence, a warp waits about as long as it issues. One that is
 * alone on its scheduler hides none of that, and less of its products' time. */
static void wait_for_own_results(Effort *effort, const Tiling *tiling) {
    effort->latency +=
        tiling->warp_bits > 2 ? effort->issue / 2 : effort->issue + effort->tensor / 5;
}

Efforts count_efforts(const TiledKernel *kernel) {
    const Program *program = kernel->call.program;
    const Analysis *analysis = kernel->analysis;
    const Tiling *tiling = kernel->tiling;
    Counter counter = {kernel,
                       kernel->model,
                       program,
                       analysis,
                       tiling,
                       1 << tiling->warp_bits,
                       {.registers = BASIC_REGISTERS},
                       .passing = ARENA_ARRAY(program->arena, int, program->states.count),
                       .loop_bytes = ARENA_ARRAY(program->arena, double,
                                                 program->stages.count + analysis->value_count)};
    counter.reuses_sums = adds_tile_sums(kernel);
    counter.in_sequence = multiplies_in_sequence(program, analysis, tiling);
    if (counter.in_sequence) {
        Peaks peaks = find_peaks(program, analysis, tiling);
        counter.efforts.registers += (int)fmin(1.125 * peaks.words, COUNTLESS);
        counter.efforts.shared_bytes = peaks.staged_bytes;
        counter.scratch_bytes = peaks.scratch_bytes;
    }
    if (counter.reuses_sums && !selects_or_reduces_in_chunks(kernel))
        counter.efforts.registers = FEWEST_BASIC_REGISTERS;
    counter.efforts.steps = count_steps(kernel);
    counter.efforts.chunk.issue = issue_cycles(&counter, LOOP_INSTRUCTIONS * counter.efforts.steps);
    for (size_t i = analysis->live.count; i-- > 0;) {
        const Value *value = analysis->live.items[i];
        const Product *product = tensor_product(tiling, value);
        ValueRole role = kernel->values[value->id].role;
        if (role == ROLE_WITHIN_PRODUCT || role == ROLE_RARE ||
            (value->transient && analysis->traits[value->id].fold < 0))
            continue;
        if (product) {
            count_product(&counter, value, product);
        } else if (value->op == OP_LOAD && access_of_load(analysis, value)->entries) {
            count_lookup(&counter, access_of_load(analysis, value));
        } else if (kernel->values[value->id].in_record) {
            if (access_of_load(analysis, value)->record == value)
                count_record(&counter, access_of_load(analysis, value));
        } else if (value->op == OP_LOAD) {
            const Value *loop = kernel->values[value->id].loop;
            count_access(&counter, access_of_load(analysis, value), loop ? loop : value,
                         role != ROLE_PLAIN);
        } else if (analysis->traits[value->id].halo) {
            count_halo(&counter, value, analysis->traits[value->id].halo);
        } else if (value->op == OP_REINDEX) {
            count_reindexing(&counter, value);
        } else if (op_makes_row(value->op)) {
            count_row(&counter, value);
        } else if (value->bound && value->op != OP_SCAN_END) {
            count_reduction(&counter, value);
        } else if (op_is_elementwise(value->op) && type_is_float(value->type) &&
                   !is_accumulation(&counter, value)) {
            count_elementwise(&counter, value);
        }
    }
    for (size_t i = 0; i < analysis->stores.count; i++)
        count_store(&counter, analysis->stores.items[i], &kernel->store_layouts[i]);
    int passing = 0;
    for (size_t i = 0; i < program->states.count; i++) {
        passing = greatest(passing, counter.passing[i]);
        const State *state = &program->states.items[i];
        double words = elements_of(&counter, &tiling->states[i], state_indices(state)) *
                       type_bytes(state_held_as(state)) / 4;
        counter.efforts.registers += counter.in_sequence ? 0 : (int)fmin(words, COUNTLESS);
        /* A state in memory is read and written for every chunk. */
        if (state_in_memory(tiling, state))
            add_effort(&counter, state->next, state->axes,
                       (Effort){.bytes = 8 * words * tiling_threads(tiling), .round_trips = 1});
    }
    counter.efforts.registers += passing;
    if (counter.in_sequence) {
        /* The warps meet in every chunk, to store its results. */
        counter.efforts.chunk.exchanges = fmax(counter.efforts.chunk.exchanges, 1);
        wait_for_own_results(&counter.efforts.chunk, tiling);
        wait_for_own_results(&counter.efforts.item, tiling);
    }
    counter.efforts.alternates = alternates(&counter);
    counter.efforts.defers = counter.has_head && counter.has_tail &&
                             tiling->pipeline == PIPELINE_SPECIALIZED && !kernel->in_stage_graph;
    counter.efforts.shared_bytes += counter.scratch_bytes;
    counter.efforts.stage_bytes = fmax(
        counter.efforts.stage_bytes, counter.efforts.chunk.buffered_bytes / counter.efforts.steps);
    return counter.efforts;
}
