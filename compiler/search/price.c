/* The time of a whole kernel, by which it is held against others for the same work. */
#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"

#include <math.h>

enum {
    ELEMENTS_PER_CYCLE =
        8, /* that an SM loads one by one and puts where the tensor cores need them */
    TERMS_PER_CYCLE = 64, /* that an SM reduces without tensor cores, beside fetching them */
    ADDITIONS_PER_SECTOR = 8,
    ADDITION_CYCLES = 3,
    LINES_AT_ONCE = 192,
    CACHED_INSTRUCTIONS = 8192,
};

/* A product that waits for each of its loads takes about a third longer than estimated. After a
 * merge, it also runs while the other SMs have nothing left to do. */
double kernel_us(const Sketch *sketch) {
    const Tiling *tiling = &sketch->tiling;
    double tail_us = sketch->work.split_stage < 0 ? 0 : tiling->estimate.item_us;
    for (size_t i = 0; i < sketch->analysis.live.count; i++)
        if (lacks_pipeline(sketch, sketch->analysis.live.items[i]))
            return 1.3 * (tiling->workload_us + tail_us);
    return tiling->workload_us;
}

/* The tiles were chosen as if every factor came through the ring. For one that does not, each tile
 * is a round trip to memory, and an instruction or two for each element. */
double unbuffered_us(const Sketch *sketch, const Value *product) {
    const Tiling *tiling = &sketch->tiling;
    const CostModel *model = sketch->model;
    ValueList parts = values_under(sketch->program, product->operands, 1);
    double each_us = 0;
    for (size_t i = 0; i < parts.count; i++) {
        const Value *load = parts.items[i];
        if (load->op != OP_LOAD || !(load->transient || (load->free & tiling->looped)) ||
            sketch->pipeline.sources[sketch->analysis.traits[load->id].access].buffer >= 0)
            continue;
        double elements = access_elements(access_of_load(&sketch->analysis, load), tiling->sizes);
        if (elements >= tiling_threads(tiling))
            each_us +=
                model->round_trip_us + elements / ELEMENTS_PER_CYCLE / model->clock_ghz / 1e3;
    }
    IndexSet indices = product->free | product->bound | sketch->program->tasks;
    return each_us * tiles_along(sketch, tiling, indices) / sketch->target->typical_sms;
}

/* The L2 cache takes the additions to one line in turn, and only so many lines at once. */
double contention_us(const Sketch *sketch, const Access *access) {
    const Tensor *tensor = &sketch->program->tensors.items[access->tensor];
    double additions = points_along(sketch, statement_indices(sketch->program, access->store));
    double requests = access->contiguous < 0 ? additions : additions / ADDITIONS_PER_SECTOR;
    double lines = ceil(tensor_bytes(tensor, sketch->input->sizes) / SWIZZLE_LINE);
    /* The tiles that run together are neighbours, so they seldom differ in the outermost task. */
    IndexSet tasks = sketch->program->tasks, outermost = tasks & -tasks;
    for (int d = 0; d < tensor->rank && tasks != outermost; d++)
        if (access->subscripts[d]->op == OP_INDEX && access->subscripts[d]->free == outermost)
            lines /= tiles_along(sketch, &sketch->tiling, outermost);
    return requests * ADDITION_CYCLES / fmin(fmax(lines, 1), LINES_AT_ONCE) /
           sketch->model->clock_ghz / 1e3;
}

/* Accumulators that cannot leave in whole sectors go one store at a time, while the tensor cores
 * wait. */
static double narrow_stores_us(const Sketch *sketch, const Access *access) {
    const Tiling *tiling = &sketch->tiling;
    double run_bytes = access_run(sketch, tiling, access) * type_bytes(access->store->value->type);
    if (!tiling->on_tensor_cores || (!access->misaligned && run_bytes >= SECTOR_BYTES))
        return 0;
    double stores =
        points_along(sketch, access->free) /
        (run_bytes >= SECTOR_BYTES ? access->run : fmin(access_run(sketch, tiling, access), 2));
    return 1.5 * stores / sketch->target->typical_sms / sketch->model->clock_ghz / 1e3;
}

/* A split fold has few loads in flight if each chunk waits for a reduction within it, and so has a
 * loop that follows the merge. */
static bool stalls_split_fold(const Sketch *sketch) {
    int split = sketch->work.split_stage;
    for (size_t i = 0; i < sketch->analysis.live.count && split >= 0; i++) {
        const Value *value = sketch->analysis.live.items[i];
        if (value->op == OP_LOAD && !value->transient && (value->free & sketch->tiling.looped))
            return true;
        if (value->bound && (value->free & fold_chunks(&sketch->program->stages.items[split])))
            return true;
    }
    return false;
}

/* The scheduler knows how many CTAs share an SM, and the tiles what limits a pipeline. */
static double scheduled_us(const Sketch *sketch) {
    const WorkCandidate *selected = sketch->graph ? NULL : sketch->work.selection->selected;
    if (!selected)
        return kernel_us(sketch) - sketch->model->launch_us;
    double us = selected->cost_us - selected->imbalance_us;
    return sketch->tiling.on_tensor_cores ? fmax(us, kernel_us(sketch))
           : stalls_split_fold(sketch)    ? 2 * us
                                          : us;
}

static double phase_us(const Sketch *sketch) {
    const Analysis *analysis = &sketch->analysis;
    double us = scheduled_us(sketch);
    double cycles = 0;
    for (size_t i = 0; i < analysis->live.count; i++) {
        const Value *value = analysis->live.items[i];
        if (tensor_product(&sketch->tiling, value))
            us += unbuffered_us(sketch, value);
        else if (op_is_reduction(value->op))
            cycles += points_along(sketch, value->free | value->bound) / TERMS_PER_CYCLE;
    }
    us = fmax(us, cycles / sketch->target->typical_sms / sketch->model->clock_ghz / 1e3);
    for (size_t i = 0; i < analysis->accesses.count; i++) {
        const Access *access = &analysis->accesses.items[i];
        if (access->store && access->store->kind == STATEMENT_ADD)
            us = fmax(us, contention_us(sketch, access));
        else if (access->store)
            us += narrow_stores_us(sketch, access);
    }
    return us;
}

/* A copy of a whole tensor is also charged the kernel's own time, however small the workload has
 * the tensor: a pool of states grows without the call's work. */
static double snapshots_us(const Sketch *sketch, double kernel_time) {
    double bytes = 0;
    for (size_t i = 0; i < sketch->input->program->tensors.count && sketch->work.hazards; i++)
        if (sketch->work.hazards[i] == HAZARD_SNAPSHOT)
            bytes += 2 * tensor_bytes(&sketch->program->tensors.items[i], sketch->input->sizes);
    return bytes ? kernel_time + bytes / sketch->model->memory_gb_per_s / 1e3 : 0;
}

double sketch_us(const Sketch *sketch, const Kernel *kernel) {
    double us = sketch->graph ? sketch->model->launch_us : phase_us(sketch);
    for (size_t i = 0; sketch->graph && i < sketch->graph->phases.count; i++)
        us += phase_us(sketch->graph->phases.items[i].sketch);
    /* Long code without tensor cores waits for its instructions. */
    if (!sketch->graph && !sketch->tiling.on_tensor_cores)
        us *= fmax((double)kernel->code.length / CACHED_INSTRUCTIONS, 1);
    return us + snapshots_us(sketch, us);
}
