/* Finds the task tiles and warps that suit all nests, and gives them one ring. */
#include "compiler/search/stages/graph.h"

#include <math.h>
#include <string.h>

enum { SPARE_ROWS = 64 };

static const int ragged_tiles[] = {16, 32, 48, 64, 80, 96, 128};

/* What the nests must agree on. */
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
} Search;

static StageGraph *graph_create(const Search *search, const Terms *terms) {
    StageGraph *graph = arena_copy(search->blank.whole->arena, &search->blank, 1, sizeof *graph);
    FOR_EACH_INDEX (task, graph->tasks)
        graph->sizes[task] = greatest(terms->sizes[task], 1);
    return graph;
}

/* Terms of 0 leave the choice to the nest. */
static bool add_nest(const Search *search, StageGraph *graph, int number, const Terms *terms) {
    GraphNest nest = graph_nest_create(graph, number, search->diagnostics);
    int64_t bytes = 0;
    if (!nest.sketch)
        return false;
    if (graph->in_shared &&
        (!value_is_integer(nest.offsets[graph->partition->edges.count], &bytes) ||
         bytes > nest.sketch->target->shared_bytes / 2))
        return diagnose(search->diagnostics, SEVERITY_ERROR, NOWHERE,
                        bytes
                            ? "what a task tile passes on would take over half of the shared memory"
                            : "the size of what is reshared is not a constant");
    graph->slot_bytes = (int)bytes;
    if (terms->warps) {
        nest.sketch->options.warps.value = terms->warps;
        FOR_EACH_INDEX (task, graph->tasks)
            nest.sketch->options.tile[task].value = terms->sizes[task];
    }
    LIST_PUSH(nest.sketch->arena, graph->nests, nest);
    return choose_tiling(nest.sketch, search->shared_budget);
}

static Terms terms_of(const Sketch *sketch) {
    Terms terms = {.warps = 1 << sketch->tiling.warp_bits};
    FOR_EACH_INDEX (task, sketch->graph->tasks)
        terms.sizes[task] = sketch->tiling.sizes[task];
    return terms;
}

/* Takes the terms if they cost less than `limit_us`. */
static bool propose(Search *search, Terms terms, double limit_us) {
    for (size_t i = 0; i < search->tried.count; i++)
        if (!memcmp(&search->tried.items[i], &terms, sizeof terms))
            return false;
    LIST_PUSH(search->blank.whole->arena, search->tried, terms);
    StageGraph *graph = graph_create(search, &terms);
    double us = 0;
    for (size_t i = 0; i < graph->partition->spans.count; i++) {
        if (!add_nest(search, graph, (int)i, &terms))
            return false;
        const Sketch *sketch = graph->nests.items[i].sketch;
        bool spills = sketch->tiling.on_tensor_cores &&
                      sketch->tiling.registers > register_limit(sketch, &sketch->tiling);
        us += sketch->tiling.workload_us * (spills ? 4 : 1);
        if (us >= limit_us)
            return false;
    }
    search->best_us = us;
    search->least_us = fmin(us, search->least_us);
    search->best = graph;
    return true;
}

/* Other calls have longer ranges than the workload, and each further tile of one reads the other
 * factors again. So up to SPARE_ROWS, its tile is as long as costs next to nothing. */
static void lengthen_ragged_tiles(Search *search) {
    const Sketch *whole = search->blank.whole;
    FOR_EACH_INDEX (task, search->blank.tasks & ~whole->analysis.single) {
        if (!bounds_indices(whole->program, INDEX_BIT(task)) || whole->options.tile[task].value)
            continue;
        Terms terms = terms_of(search->best->nests.items[0].sketch);
        for (size_t i = 0; i < COUNT_OF(ragged_tiles); i++) {
            if (ragged_tiles[i] <= terms.sizes[task])
                continue;
            terms.sizes[task] = ragged_tiles[i];
            bool taken = false;
            for (int warps = 4; warps <= 8; warps *= 2) {
                terms.warps = whole->options.warps.value ? terms.warps : warps;
                taken |= propose(search, terms,
                                 taken || ragged_tiles[i] > SPARE_ROWS ? search->best_us
                                                                       : 1.02 * search->least_us);
            }
        }
    }
}

/* Halves the longest tile that is not pinned, until the terms are accepted. */
static void propose_smaller(Search *search, Terms terms) {
    while (!propose(search, terms, INFINITY)) {
        int longest = -1;
        FOR_EACH_INDEX (task, search->blank.tasks)
            if (terms.sizes[task] > (longest < 0 ? 1 : terms.sizes[longest]) &&
                !search->blank.whole->options.tile[task].value)
                longest = task;
        if (longest < 0)
            return;
        terms.sizes[longest] = power_of_two_above(terms.sizes[longest]) / 2;
    }
}

static bool negotiate(Search *search) {
    for (size_t i = 0; i < search->blank.partition->spans.count; i++) {
        StageGraph *alone = graph_create(search, &(Terms){0});
        if (!add_nest(search, alone, (int)i, &(Terms){0}))
            return false;
        propose(search, terms_of(alone->nests.items[0].sketch), search->best_us);
    }
    if (!search->best && search->tried.count)
        propose_smaller(search, search->tried.items[0]);
    if (search->best && has_tensor_products(search->blank.whole))
        lengthen_ragged_tiles(search);
    return true;
}

/* All nests take the largest stage and the most producers that any needs. */
static void share_ring(StageGraph *graph) {
    Pipeline common = {0};
    Ring *main = &common.rings[RING_MAIN];
    graph->lead = graph->nests.items[0].sketch;
    for (size_t i = graph->nests.count; i-- > 0;) {
        const Pipeline *own = &graph->nests.items[i].sketch->pipeline;
        if (own->buffers.count ||
            (!common.producer_warps && graph->nests.items[i].sketch->tiling.on_tensor_cores))
            graph->lead = graph->nests.items[i].sketch;
        main->stage_bytes = greatest(main->stage_bytes, own->rings[RING_MAIN].stage_bytes);
        main->has_vectors |= own->rings[RING_MAIN].has_vectors;
        common.producer_warps = greatest(common.producer_warps, own->producer_warps);
        common.copying_warps[0] = greatest(common.copying_warps[0], own->copying_warps[0]);
        common.trades_registers |= own->trades_registers;
    }
    for (size_t i = 0; i < graph->nests.count; i++) {
        Sketch *sketch = graph->nests.items[i].sketch;
        sketch->tiling.pipeline = PIPELINE_SPECIALIZED;
        sketch->pipeline.rings[RING_MAIN].stage_bytes = main->stage_bytes;
        sketch->pipeline.rings[RING_MAIN].has_vectors = main->has_vectors;
        sketch->pipeline.producer_warps = common.producer_warps;
        sketch->pipeline.copying_warps[0] = common.copying_warps[0];
        sketch->pipeline.trades_registers = common.trades_registers;
    }
}

StageGraph *agree_on_tiles(const Sketch *whole, const Partition *partition, const StageGraph *start,
                           int shared_budget, Diagnostics *diagnostics) {
    Search search = {{whole, partition, whole->program->tasks, .in_shared = start},
                     shared_budget,
                     .diagnostics = diagnostics,
                     .best_us = INFINITY,
                     .least_us = INFINITY};
    if (start)
        propose_smaller(&search, terms_of(start->lead));
    if ((!start && !negotiate(&search)) || !search.best)
        return NULL;
    for (size_t i = 0; i < search.best->nests.count; i++)
        if (!plan_buffers(search.best->nests.items[i].sketch))
            return NULL;
    share_ring(search.best);
    return search.best;
}

int share_memory(StageGraph *graph, int scratch_bytes) {
    int most_staged = 0, bytes = 0;
    for (size_t i = 0; i < graph->nests.count; i++) {
        plan_shared_memory(graph->nests.items[i].sketch, 0);
        most_staged = greatest(most_staged, graph->nests.items[i].sketch->pipeline.staged_bytes);
    }
    for (size_t i = 0; i < graph->nests.count; i++) {
        Sketch *sketch = graph->nests.items[i].sketch;
        bytes =
            plan_shared_memory(sketch, scratch_bytes + most_staged - sketch->pipeline.staged_bytes);
        if (!sketch->pipeline.buffers.count)
            sketch->pipeline.rings[RING_MAIN].stages = 0;
    }
    if (!graph->in_shared)
        return bytes;
    return round_up(bytes + (int)graph->nests.count * MBARRIER_BYTES, SWIZZLE_LINE) +
           graph->slot_bytes;
}
