/* Searches for the quickest way to put a program on the tensor cores: its instruction, orientation,
 * warps and tile, and for the best of those its pipeline, waves and multicast. */
#include "compiler/search/sketch.h"

#include <math.h>
#include <string.h>

enum { LARGEST_BATCH = 8, RUNNERS_UP = 4, SPARE_SHARED_BYTES = 2048 };

typedef struct {
    Tiling tiling; /* its arrays are another trial's by now */
    double cost;
    double excess; /* of registers or shared memory, as a share of what there is; 0 if it fits */
    const char *rejection;
} Trial;

typedef struct {
    Sketch *sketch;
    ValueList products;
    double shared_bytes;
    Trial best[RUNNERS_UP];
    int count;
} Search;

static bool allows(const Pin *pin, int value) {
    return !pin->value || pin->value == value;
}

const char *pipeline_objection(const Sketch *sketch, const Tiling *tiling) {
    CopyMethod copy = (CopyMethod)sketch->options.copy.value;
    int stages = sketch->options.stages.value;
    if (tiling->pipeline == PIPELINE_TENSOR && !target_has_atom(sketch->target, ATOM_TMA))
        return arena_format(sketch->arena, "%s has no TMA", sketch->target->name);
    if ((tiling->pipeline == PIPELINE_TENSOR && copy == COPY_ASYNC) ||
        (tiling->pipeline < PIPELINE_TENSOR && copy == COPY_TENSOR) ||
        (tiling->pipeline < PIPELINE_ASYNC && copy == COPY_ASYNC))
        return arena_format(sketch->arena, "it does not copy by %s", copy_names[copy]);
    int own = pipeline_own_stages(tiling->pipeline);
    if (stages && own && stages != own)
        return arena_format(sketch->arena, "it cannot have %d stages, only %d", stages, own);
    if (stages == 1 && !own && tiling->pipeline != PIPELINE_SPECIALIZED)
        return "it needs at least two stages";
    if (sketch->graph && tiling->pipeline != PIPELINE_SPECIALIZED)
        return "the stages of a stage graph share one ring, which producer warps fill";
    if (tiling->waves == WAVES_INTER &&
        tiling_threads(tiling) < 2 * atom_info(tiling->atom)->threads)
        return "ping-pong needs two groups of warps";
    return NULL;
}

static double shared_bytes_needed(const Sketch *sketch, const Tiling *tiling,
                                  const Efforts *efforts) {
    int stages = pipeline_own_stages(tiling->pipeline);
    /* A stage graph's pieces are short, and the ring must carry the loads across their ends. */
    int fewest = sketch->graph ? 3 : 2;
    stages = stages ? stages : sketch->options.stages.value ? sketch->options.stages.value : fewest;
    return efforts->shared_bytes + stages * efforts->stage_bytes + SPARE_SHARED_BYTES;
}

static Trial weigh(const Search *search, const TiledKernel *kernel, const Efforts *efforts) {
    Sketch *sketch = search->sketch;
    Tiling *tiling = &sketch->tiling;
    Trial trial = {.cost = time_tiling(tiling, kernel, efforts),
                   .excess = INFINITY,
                   .rejection = pipeline_objection(sketch, tiling)};
    trial.tiling = *tiling;
    if (trial.rejection)
        return trial;
    double registers = (double)tiling->registers / register_limit(sketch, tiling);
    registers = fmax(registers, 1 + holding_excess(tiling));
    double shared = shared_bytes_needed(sketch, tiling, efforts) / search->shared_bytes;
    trial.excess = fmax(fmax(registers, shared) - 1, 0);
    if (trial.excess > 0)
        trial.rejection = registers > shared ? "it needs more registers than a thread can have"
                                             : "it needs more shared memory than there is";
    return trial;
}

static bool is_better(const Trial *trial, const Trial *than) {
    return trial->excess != than->excess ? trial->excess < than->excess : trial->cost < than->cost;
}

/* The axes of the products that have pipelined loops of their own. */
static IndexSet looped_by_products(const Search *search) {
    IndexSet axes = 0;
    for (size_t i = 0; i < search->products.count; i++)
        axes |= pipelined_axes(&search->sketch->tiling, search->products.items[i]);
    return axes;
}

/* The tasks along which two CTAs could share loads. They must have the same chunks, and get their
 * tiles together. Where tasks are ragged, only those are paired. */
static IndexSet pairable_tasks(const Search *search) {
    const Sketch *sketch = search->sketch;
    const Tiling *tiling = &sketch->tiling;
    const Program *program = sketch->program;
    IndexSet tasks = 0;
    if (!sketch->target->multicast || sketch->spread || tiling->pipeline != PIPELINE_SPECIALIZED ||
        sketch->options.copy.value == COPY_ASYNC || sketch->graph || looped_by_products(search) ||
        bounds_indices(program, sketch->analysis.used & ~program->tasks) ||
        sketch->options.multicast.value == 1 || sketch->options.sms.value == 1 ||
        !schedule_is_round_robin(sketch))
        return 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->load && access->load->transient && access->major &&
            !(access->free & sketch->analysis.halo_axes))
            tasks |= sketch->program->tasks & ~access->free;
    }
    FOR_EACH_INDEX (task, tasks)
        if (tiling->sizes[task] == 1 ||
            (sketch->analysis.bounding && !bounds_indices(program, INDEX_BIT(task))))
            tasks &= ~INDEX_BIT(task);
    return tasks;
}

/* The best pairing for the tiling in hand. */
static Trial weigh_pairings(const Search *search, const TiledKernel *kernel,
                            const Efforts *efforts) {
    Sketch *sketch = search->sketch;
    sketch->tiling.paired_task = -1;
    Trial best = weigh(search, kernel, efforts);
    if (sketch->options.multicast.value == 2 && isfinite(best.excess))
        best = (Trial){best.tiling, best.cost, INFINITY,
                       "multicast needs TMA, clusters, the specialized pipeline, equal ranges, and "
                       "a load that neighbouring task tiles share"};
    FOR_EACH_INDEX (task, pairable_tasks(search)) {
        sketch->tiling.paired_task = task;
        Trial trial = weigh(search, kernel, efforts);
        best = is_better(&trial, &best) ? trial : best;
    }
    return best;
}

static void keep(Search *search, const Trial *trial) {
    int place = search->count;
    for (int i = 0; i < search->count; i++)
        if (!memcmp(search->best[i].tiling.sizes, trial->tiling.sizes, sizeof trial->tiling.sizes))
            place = i;
    if (place == RUNNERS_UP)
        place--;
    if (place < search->count && !is_better(trial, &search->best[place]))
        return;
    search->count = greatest(search->count, place + 1);
    for (; place > 0 && is_better(trial, &search->best[place - 1]); place--)
        search->best[place] = search->best[place - 1];
    search->best[place] = *trial;
}

static bool uses_its_instruction(const Search *search) {
    const Tiling *tiling = &search->sketch->tiling;
    for (size_t i = 0; i < search->products.count; i++)
        if (tiling->products[search->products.items[i]->id]->atom == tiling->atom)
            return true;
    return tiling->atom == FIRST_TENSOR_ATOM;
}

static void try_sizes(Search *search) {
    Sketch *sketch = search->sketch;
    Tiling *tiling = &sketch->tiling;
    settle_sizes(sketch, tiling);
    infer_layouts(sketch, tiling, 0, false);
    if (!uses_its_instruction(search))
        return;
    TiledKernel kernel = describe_tiles(sketch);
    Efforts efforts = count_efforts(&kernel);
    for (tiling->waves = WAVES_INTRA; tiling->waves <= WAVES_INTER; tiling->waves++) {
        if (allows(&sketch->options.waves, (int)tiling->waves)) {
            Trial trial = weigh_pairings(search, &kernel, &efforts);
            keep(search, &trial);
        }
    }
}

static void try_depths(Search *search) {
    Tiling *tiling = &search->sketch->tiling;
    settle_sizes(search->sketch, tiling);
    if (spread_objection(search->sketch, tiling))
        return;
    try_sizes(search);
    IndexSet summed = 0;
    for (size_t i = 0; i < search->products.count; i++)
        summed |=
            search->products.items[i]->bound & pipelined_axes(tiling, search->products.items[i]);
    FOR_EACH_INDEX (axis, summed) {
        int shortest = tiling->sizes[axis];
        for (int size = 2 * shortest; size <= LARGEST_ROOM; size *= 2) {
            tiling->sizes[axis] = size;
            try_sizes(search);
        }
        tiling->sizes[axis] = shortest;
    }
}

/* A short window wastes much of its last chunk, so lengths that divide it evenly are tried too:
 * into as many chunks, and into one fewer. */
static void try_even_chunks(Search *search) {
    enum { GRANULE = 16 };
    Sketch *sketch = search->sketch;
    int fold = first_fold(sketch->program);
    int chunk = fold < 0 ? -1 : sketch->program->stages.items[fold].over;
    int window = fold < 0 ? 0 : sliding_window(call_size(sketch), sketch->tiling.sizes, chunk);
    if (!window)
        return;
    int size = sketch->tiling.sizes[chunk], most = (window + size - 1) / size;
    for (int count = greatest(most - 1, 1); count <= most; count++) {
        sketch->tiling.sizes[chunk] = round_up((window + count - 1) / count, GRANULE);
        if (sketch->tiling.sizes[chunk] != size && !(sketch->analysis.aligned & INDEX_BIT(chunk)))
            try_depths(search);
    }
    sketch->tiling.sizes[chunk] = size;
}

typedef struct {
    int sizes[MAX_INDICES];
} TileSizes;

typedef LIST(TileSizes) TriedSizes;

/* Many shapes come to the same sizes where some are pinned, as in the nests of a stage graph. */
static void try_warps(Search *search, TriedSizes *tried) {
    Sketch *sketch = search->sketch;
    TileSizes own;
    settle_sizes(sketch, &sketch->tiling);
    memcpy(own.sizes, sketch->tiling.sizes, sizeof own.sizes);
    for (size_t i = 0; i < tried->count; i++)
        if (!memcmp(&tried->items[i], &own, sizeof own))
            return;
    LIST_PUSH(sketch->arena, *tried, own);
    for (int bits = 3; bits >= (sketch->options.warps.value ? 3 : 2); bits--) {
        sketch->tiling.warp_bits = bits;
        try_depths(search);
        try_even_chunks(search);
    }
}

/* False if the shape fails with the shortest chunk, since it then does with any. */
static bool try_chunks(Search *search, Shape shape, TriedSizes *tried) {
    Sketch *sketch = search->sketch;
    for (shape.chunk = 1; shape.chunk <= LARGEST_ROOM; shape.chunk *= 2) {
        if (apply_shape(sketch, &sketch->tiling, &search->products, shape))
            try_warps(search, tried);
        else if (shape.chunk == 1)
            return false;
    }
    return true;
}

/* Likewise, sides that fail with the smallest batch do with any. */
static void try_shapes(Search *search) {
    TriedSizes tried = {0};
    Shape shape = {0};
    for (shape.sides[ROWS] = 8; shape.sides[ROWS] <= LARGEST_ROOM; shape.sides[ROWS] *= 2)
        for (shape.sides[COLUMNS] = 8; shape.sides[COLUMNS] <= LARGEST_ROOM;
             shape.sides[COLUMNS] *= 2)
            for (shape.batch = 1; shape.batch <= LARGEST_BATCH; shape.batch *= 2)
                if (!try_chunks(search, shape, &tried) && shape.batch == 1)
                    break;
}

static void try_instructions(Search *search, PipelineKind pipeline) {
    const Sketch *sketch = search->sketch;
    Tiling *tiling = &search->sketch->tiling;
    tiling->pipeline = pipeline;
    for (Atom atom = FIRST_TENSOR_ATOM; atom <= LAST_TENSOR_ATOM; atom++) {
        for (Orientation orientation = ORIENT_PLAIN; orientation <= ORIENT_SWAPPED; orientation++) {
            tiling->atom = atom;
            tiling->swapped = orientation == ORIENT_SWAPPED;
            if (target_has_atom(sketch->target, atom) &&
                allows(&sketch->options.multiplier, (int)atom) &&
                allows(&sketch->options.orientation, (int)orientation))
                try_shapes(search);
        }
    }
}

/* Where a chunk has much fixed work and its double does not fit, one and a half may. That costs
 * boxes and padding which the model does not see, so it must clearly gain. */
static void try_longer_chunk(Search *search) {
    enum { SHORTEST = 32 };
    Sketch *sketch = search->sketch;
    int fold = first_fold(sketch->program);
    Tiling *tiling = &sketch->tiling;
    if (fold < 0 || has_fixed_chunks(sketch->program) || !search->count ||
        search->best[0].excess > 0)
        return;
    *tiling = search->best[0].tiling;
    int *size = &tiling->sizes[sketch->program->stages.items[fold].over];
    if (*size % SHORTEST)
        return;
    *size += *size / 2;
    Search longer = {sketch, search->products, .shared_bytes = search->shared_bytes};
    try_sizes(&longer);
    if (longer.count && longer.best[0].cost < 0.92 * search->best[0].cost)
        keep(search, &longer.best[0]);
}

/* Tiles that leave SMs idle in their only wave are narrowed until nearly all have one. */
static void try_filling_wave(Search *search) {
    enum { GRANULE = 16 };
    Sketch *sketch = search->sketch;
    Tiling *tiling = &sketch->tiling;
    if (!search->count || search->best[0].excess > 0 || sketch->analysis.bounding ||
        sketch->graph || sketch->spread)
        return;
    Trial best = search->best[0];
    FOR_EACH_INDEX (task, sketch->program->tasks) {
        *tiling = best.tiling;
        double others = tiles_along(sketch, tiling, sketch->program->tasks & ~INDEX_BIT(task));
        double room = fmax(floor(sketch->target->typical_sms / others), 1);
        int size = round_up((int)fmin(ceil(sketch->extents[task] / room), LARGEST_ROOM), GRANULE);
        if (size >= tiling->sizes[task] || 2 * size <= tiling->sizes[task])
            continue;
        tiling->sizes[task] = size;
        Search narrower = {sketch, search->products, .shared_bytes = search->shared_bytes};
        try_sizes(&narrower);
        if (narrower.count && narrower.best[0].cost < 0.97 * best.cost)
            keep(search, &narrower.best[0]);
    }
}

static void list_candidate(Sketch *sketch, const Trial *trial) {
    const Tiling *tiling = &trial->tiling;
    Text id = {.arena = sketch->arena};
    text_format(&id, "multiply=%s orient=%s warps=%d pipeline=%s waves=%s multicast=%d",
                atom_info(tiling->atom)->public_name,
                orientation_names[ORIENT_PLAIN + tiling->swapped], 1 << tiling->warp_bits,
                pipeline_names[tiling->pipeline], waves_names[tiling->waves],
                tiling->paired_task < 0 ? 1 : 2);
    if (sketch->spread)
        text_format(&id, " spread=true");
    if (first_fold(sketch->program) >= 0 &&
        sketch->program->stages.items[first_fold(sketch->program)].chunk_length)
        text_format(&id, " chunked=true");
    FOR_EACH_INDEX (index, sketch->analysis.used)
        if (index_is_pinnable(sketch, index))
            text_format(&id, " tile.%s=%d", sketch->program->indices.items[index].name,
                        tiling->sizes[index]);
    LIST_PUSH(sketch->arena, sketch->tile_candidates,
              (TileCandidate){text_string(&id), trial->cost, trial->rejection});
}

/* Weighs every pipeline for the best tile, and lists the candidates. */
static Trial choose_pipeline(Search *search) {
    Sketch *sketch = search->sketch;
    Tiling *tiling = &sketch->tiling;
    LIST(Trial) trials = {0};
    size_t best = 0;
    for (PipelineKind kind = PIPELINE_SPECIALIZED; kind > PIPELINE_AUTO; kind--) {
        if (!allows(&sketch->options.pipeline, (int)kind))
            continue;
        *tiling = search->best[0].tiling;
        tiling->pipeline = kind;
        infer_layouts(sketch, tiling, 0, false);
        TiledKernel kernel = describe_tiles(sketch);
        Efforts efforts = count_efforts(&kernel);
        for (tiling->waves = WAVES_INTRA; tiling->waves <= WAVES_INTER; tiling->waves++) {
            if (!allows(&sketch->options.waves, (int)tiling->waves))
                continue;
            LIST_PUSH(sketch->arena, trials, weigh_pairings(search, &kernel, &efforts));
            best = is_better(&trials.items[trials.count - 1], &trials.items[best])
                       ? trials.count - 1
                       : best;
        }
    }
    sketch->tile_candidates.count = 0;
    list_candidate(sketch, &trials.items[best]);
    for (size_t i = 0; i < trials.count; i++)
        if (i != best)
            list_candidate(sketch, &trials.items[i]);
    for (int i = 1; i < search->count; i++)
        list_candidate(sketch, &search->best[i]);
    sketch->tile_candidates.items[0].rejection = NULL;
    return trials.items[best];
}

static bool refuse_atom(const Sketch *sketch) {
    const Pin *pin = &sketch->options.multiplier;
    Atom atom = pin->value ? (Atom)pin->value : FIRST_TENSOR_ATOM;
    const AtomInfo *info = atom_info(atom);
    if (target_has_atom(sketch->target, atom))
        return diagnose(
            sketch->diagnostics, SEVERITY_ERROR, pin->location,
            "multiply=%s is not possible: no product has %d rows, %d columns and %d warps for it",
            info->public_name, info->shape[ROWS], info->shape[COLUMNS], info->threads / WARP_SIZE);
    Text owners = {.arena = sketch->arena};
    for (size_t i = 0; i < target_count; i++)
        if (target_has_atom(&targets[i], atom))
            text_format(&owners, "%s%s", owners.length ? " or " : "", targets[i].name);
    return diagnose(sketch->diagnostics, SEVERITY_ERROR, pin->location,
                    "multiply=%s is not possible: only %s has it", info->public_name,
                    text_string(&owners));
}

bool size_for_products(Sketch *sketch, int shared_budget) {
    const Options *options = &sketch->options;
    Search search = {.sketch = sketch,
                     .shared_bytes = least(shared_bytes_per_cta(sketch), shared_budget)};
    for (size_t i = 0; i < sketch->analysis.live.count; i++) {
        const Value *value = sketch->analysis.live.items[i];
        if (product_is_eligible(sketch, &sketch->tiling, value, &(Contraction){0}))
            LIST_PUSH(sketch->arena, search.products, value);
    }
    try_instructions(&search, options->pipeline.value ? (PipelineKind)options->pipeline.value
                                                      : PIPELINE_SPECIALIZED);
    /* Where producer warps cannot give their registers up, larger tiles fit without them. */
    if (!options->pipeline.value && !sketch->target->group_products && !sketch->graph)
        try_instructions(&search, PIPELINE_ASYNC);
    /* So they do if chunks cannot be shortened to fit beside the producers' registers. */
    else if (!options->pipeline.value && !sketch->graph && has_fixed_chunks(sketch->program))
        try_instructions(&search, PIPELINE_TENSOR);
    try_longer_chunk(&search);
    try_filling_wave(&search);
    if (!search.count && spread_objection(sketch, &sketch->tiling))
        return refuse_spread(sketch, spread_objection(sketch, &sketch->tiling));
    if (!search.count)
        return refuse_atom(sketch);
    Trial chosen = choose_pipeline(&search);
    sketch->tiling = chosen.tiling;
    if (isfinite(chosen.excess))
        return true;
    const Pin *pins[] = {&options->pipeline, &options->waves, &options->multicast, &options->stages,
                         &options->copy};
    Location location = NOWHERE;
    for (size_t i = 0; i < COUNT_OF(pins) && !location.file; i++)
        location = pins[i]->location;
    return diagnose(sketch->diagnostics, SEVERITY_ERROR, location,
                    "pipeline=%s with waves=%s is not possible: %s",
                    pipeline_names[chosen.tiling.pipeline], waves_names[chosen.tiling.waves],
                    chosen.rejection);
}
