/* Finds the task tiles and warps that suit all phases, and gives them one ring. */
#include "compiler/search/stages/graph.h"

#include <math.h>
#include <string.h>

enum { SPARE_ROWS = 64 };

static const int ragged_tiles[] = {16, 32, 48, 64, 80, 96, 128};

/* What the phases must agree on. */
typedef struct {
    int sizes[MAX_INDICES];
    int warps;
} Terms;

typedef struct {
    StageGraph blank;
    int shared_budget;
    Diagnostics *diagnostics;
    LIST(Terms) tried;
    StageGraph *best;
    double best_us, least_us; /* its cost, and the least of any */
} Talks;

static StageGraph *graph_create(const Talks *talks, const Terms *terms) {
    StageGraph *graph = arena_copy(talks->blank.whole->arena, &talks->blank, 1, sizeof *graph);
    FOR_EACH_INDEX (task, graph->tasks)
        graph->sizes[task] = greatest(terms->sizes[task], 1);
    return graph;
}

/* Terms of 0 leave the choice to the phase. */
static bool add_phase(const Talks *talks, StageGraph *graph, int number, const Terms *terms) {
    Phase phase = phase_create(graph, number, talks->diagnostics);
    int64_t bytes = 0;
    if (!phase.sketch)
        return false;
    if (graph->in_shared &&
        (!value_is_integer(phase.offsets[graph->partition->edges.count], &bytes) ||
         bytes > phase.sketch->target->shared_bytes / 2))
        return diagnose(talks->diagnostics, SEVERITY_ERROR, NOWHERE,
                        bytes
                            ? "what a task tile passes on would take over half of the shared memory"
                            : "the size of what is reshared is not a constant");
    graph->slot_bytes = (int)bytes;
    if (terms->warps) {
        phase.sketch->options.warps.value = terms->warps;
        FOR_EACH_INDEX (task, graph->tasks)
            phase.sketch->options.tile[task].value = terms->sizes[task];
    }
    LIST_PUSH(phase.sketch->arena, graph->phases, phase);
    return choose_tiling(phase.sketch, talks->shared_budget);
}

static Terms terms_of(const Sketch *sketch) {
    Terms terms = {.warps = 1 << sketch->tiling.warp_bits};
    FOR_EACH_INDEX (task, sketch->graph->tasks)
        terms.sizes[task] = sketch->tiling.sizes[task];
    return terms;
}

/* Takes the terms if they cost less than `limit_us`. */
static bool propose(Talks *talks, Terms terms, double limit_us) {
    for (size_t i = 0; i < talks->tried.count; i++)
        if (!memcmp(&talks->tried.items[i], &terms, sizeof terms))
            return false;
    LIST_PUSH(talks->blank.whole->arena, talks->tried, terms);
    StageGraph *graph = graph_create(talks, &terms);
    double us = 0;
    for (size_t i = 0; i < graph->partition->spans.count; i++) {
        if (!add_phase(talks, graph, (int)i, &terms))
            return false;
        const Sketch *sketch = graph->phases.items[i].sketch;
        bool spills = sketch->tiling.on_tensor_cores &&
                      sketch->tiling.registers > register_limit(sketch, &sketch->tiling);
        us += sketch->tiling.workload_us * (spills ? 4 : 1);
    }
    if (us >= limit_us)
        return false;
    talks->best_us = us;
    talks->least_us = fmin(us, talks->least_us);
    talks->best = graph;
    return true;
}

/* Other calls have longer ranges than the workload, and each further tile of one reads the other
 * factors again. So up to SPARE_ROWS, its tile is as long as costs next to nothing. */
static void lengthen_ragged_tiles(Talks *talks) {
    const Sketch *whole = talks->blank.whole;
    FOR_EACH_INDEX (task, talks->blank.tasks & ~whole->analysis.single) {
        if (!bounds_indices(whole->program, INDEX_BIT(task)) || whole->options.tile[task].value)
            continue;
        Terms terms = terms_of(talks->best->phases.items[0].sketch);
        for (size_t i = 0; i < COUNT_OF(ragged_tiles); i++) {
            if (ragged_tiles[i] <= terms.sizes[task])
                continue;
            terms.sizes[task] = ragged_tiles[i];
            bool taken = false;
            for (int warps = 4; warps <= 8; warps *= 2) {
                terms.warps = whole->options.warps.value ? terms.warps : warps;
                taken |= propose(talks, terms,
                                 taken || ragged_tiles[i] > SPARE_ROWS ? talks->best_us
                                                                       : 1.02 * talks->least_us);
            }
        }
    }
}

/* Halves the longest tile that is not pinned, until the terms are accepted. */
static void propose_smaller(Talks *talks, Terms terms) {
    while (!propose(talks, terms, INFINITY)) {
        int longest = -1;
        FOR_EACH_INDEX (task, talks->blank.tasks)
            if (terms.sizes[task] > (longest < 0 ? 1 : terms.sizes[longest]) &&
                !talks->blank.whole->options.tile[task].value)
                longest = task;
        if (longest < 0)
            return;
        terms.sizes[longest] = power_of_two_above(terms.sizes[longest]) / 2;
    }
}

static bool negotiate(Talks *talks) {
    for (size_t i = 0; i < talks->blank.partition->spans.count; i++) {
        StageGraph *alone = graph_create(talks, &(Terms){0});
        if (!add_phase(talks, alone, (int)i, &(Terms){0}))
            return false;
        propose(talks, terms_of(alone->phases.items[0].sketch), talks->best_us);
    }
    if (!talks->best && talks->tried.count)
        propose_smaller(talks, talks->tried.items[0]);
    if (talks->best && has_tensor_products(talks->blank.whole))
        lengthen_ragged_tiles(talks);
    return true;
}

/* All phases take the largest stage and the most producers that any needs. */
static void share_ring(StageGraph *graph) {
    Pipeline common = {0};
    Ring *main = &common.rings[RING_MAIN];
    graph->lead = graph->phases.items[0].sketch;
    for (size_t i = graph->phases.count; i-- > 0;) {
        const Pipeline *own = &graph->phases.items[i].sketch->pipeline;
        if (own->buffers.count ||
            (!common.producer_warps && graph->phases.items[i].sketch->tiling.on_tensor_cores))
            graph->lead = graph->phases.items[i].sketch;
        main->stage_bytes = greatest(main->stage_bytes, own->rings[RING_MAIN].stage_bytes);
        main->has_vectors |= own->rings[RING_MAIN].has_vectors;
        common.producer_warps = greatest(common.producer_warps, own->producer_warps);
        common.copying_warps = greatest(common.copying_warps, own->copying_warps);
        common.trades_registers |= own->trades_registers;
    }
    for (size_t i = 0; i < graph->phases.count; i++) {
        Sketch *sketch = graph->phases.items[i].sketch;
        sketch->tiling.pipeline = PIPELINE_SPECIALIZED;
        sketch->pipeline.rings[RING_MAIN].stage_bytes = main->stage_bytes;
        sketch->pipeline.rings[RING_MAIN].has_vectors = main->has_vectors;
        sketch->pipeline.producer_warps = common.producer_warps;
        sketch->pipeline.copying_warps = common.copying_warps;
        sketch->pipeline.trades_registers = common.trades_registers;
    }
}

StageGraph *agree_on_tiles(const Sketch *whole, const Partition *partition, const StageGraph *start,
                           int shared_budget, Diagnostics *diagnostics) {
    Talks talks = {{whole, partition, whole->program->tasks, .in_shared = start},
                   shared_budget,
                   .diagnostics = diagnostics,
                   .best_us = INFINITY,
                   .least_us = INFINITY};
    if (start)
        propose_smaller(&talks, terms_of(start->lead));
    if ((!start && !negotiate(&talks)) || !talks.best)
        return NULL;
    for (size_t i = 0; i < talks.best->phases.count; i++)
        if (!plan_buffers(talks.best->phases.items[i].sketch))
            return NULL;
    share_ring(talks.best);
    return talks.best;
}

int share_memory(StageGraph *graph, int scratch_bytes) {
    int most_staged = 0, bytes = 0;
    for (size_t i = 0; i < graph->phases.count; i++) {
        plan_shared_memory(graph->phases.items[i].sketch, 0);
        most_staged = greatest(most_staged, graph->phases.items[i].sketch->pipeline.staged_bytes);
    }
    for (size_t i = 0; i < graph->phases.count; i++) {
        Sketch *sketch = graph->phases.items[i].sketch;
        bytes =
            plan_shared_memory(sketch, scratch_bytes + most_staged - sketch->pipeline.staged_bytes);
        if (!sketch->pipeline.buffers.count)
            sketch->pipeline.rings[RING_MAIN].stages = 0;
    }
    if (!graph->in_shared)
        return bytes;
    return round_up(bytes + (int)graph->phases.count * MBARRIER_BYTES, SWIZZLE_LINE) +
           graph->slot_bytes;
}
