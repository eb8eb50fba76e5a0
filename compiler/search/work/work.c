#include "compiler/search/sketch.h"
#include "compiler/search/work/bins.h"

#include "compiler/search/scheduler/selection.h"
#include "compiler/search/stages/graph.h"
#include "compiler/search/work/demand.h"

#include <math.h>

enum {
    STREAMING_THREADS_PER_SM = 1024,
    TASKS_THAT_FILL_AN_SM = 64, /* the rows of a warpgroup */
    EXCHANGE_BYTES = 16 * 1024, /* of shared memory: a guess at what is not laid out yet */
};

/* The length of the range that a point of the index lies in, on average. */
static double length_around_point(const IndexProfile *profile) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < profile->range_count; i++) {
        double length = fmax((double)(profile->ranges[i].high - profile->ranges[i].low), 0);
        sum += length;
        squares += length * length;
    }
    return sum > 0 ? squares / sum : 0;
}

static bool pins_a_cut(const Options *options) {
    return options->policy.value > POLICY_CYCLIC || options->reduce.value > REDUCE_NONE ||
           options->candidate.value;
}

/* Whole tiles go in an order that keeps their shared loads in the cache. That is better wherever a
 * long range comes with many tasks. */
bool cuts_ragged_tasks(const Sketch *sketch) {
    const Program *program = sketch->program;
    if (pins_a_cut(&sketch->options))
        return true;
    if (!folds_ragged_ranges(sketch) || sketch->options.batch_invariant.value ||
        sketch->options.policy.value || sketch->options.reduce.value)
        return false;
    double tasks = 1, range = sketch->profile[folded_index(sketch)].mean;
    FOR_EACH_INDEX (task, program->tasks & ~bounds_indices(program, program->tasks)) {
        const IndexProfile *profile = &sketch->profile[task];
        tasks *= profile->known ? profile->mean : sketch->extents[task];
        if (bounds_indices(program, INDEX_BIT(task)) &&
            (!profile->known || 2 * length_around_point(profile) >= range))
            return false;
    }
    return tasks < TASKS_THAT_FILL_AN_SM * sketch->target->typical_sms;
}

/* Why no task can be cut, or NULL. */
static const char *obstacle_to_splitting(const Sketch *sketch, int fold) {
    const Program *program = sketch->program;
    if (sketch->chained)
        return "its chunks are the links of a chain";
    if (sketch->spread)
        return "a cluster shares each row";
    if (fold < 0 || !program->stages.items[fold].mergeable)
        return "the program has no fold with a reduce to cut";
    if (!fold_splits(&program->stages.items[fold]))
        return "its fold stores, so each chunk needs the state of all before it";
    if (sketch->tiling.paired_task >= 0)
        return "pairs of CTAs share their loads";
    if (bounds_indices(program, bounds_indices(program, program->tasks)))
        return "a ragged task index bounds another";
    if (bounds_indices(program, program->tasks) && !cuts_ragged_tasks(sketch))
        return "its ragged tasks are expected to fill the GPU uncut, so a cut must be pinned";
    for (size_t i = 0; i < program->states.count; i++)
        if (program->states.items[i].stage == fold &&
            state_in_memory(&sketch->tiling, &program->states.items[i]))
            return "the state does not fit in registers";
    return NULL;
}

/* Why the host cannot plan, or NULL. */
static const char *obstacle_to_planning(const Sketch *sketch) {
    const Program *program = sketch->program;
    const Traits *traits = sketch->analysis.traits;
    int folded = folded_index(sketch);
    FOR_EACH_INDEX (index,
                    program->tasks | folded_beside(sketch) | (folded < 0 ? 0 : INDEX_BIT(folded))) {
        const Index *range = &program->indices.items[index];
        Traits low = traits[range->low->id], high = traits[range->high->id];
        if (index != folded && (low.loads || high.loads || range->low->free || range->high->free))
            return "a host plan's size must follow from the shapes, and the task indices are "
                   "ragged";
        if (low.collective || high.collective)
            return "the host cannot evaluate a reduction in the bounds of a fold";
    }
    return NULL;
}

bool bound_memory_states(const Sketch *sketch, bool *any) {
    Program *program = sketch->program;
    for (size_t i = 0; i < program->states.count; i++) {
        const State *state = &program->states.items[i];
        if (!state_in_memory(&sketch->tiling, state))
            continue;
        *any = true;
        FOR_EACH_INDEX (axis, state->axes) {
            if (sketch->analysis.extent_bounds[axis])
                continue;
            diagnose(sketch->diagnostics, SEVERITY_ERROR, state->location,
                     "the size of the state '%s' has no bound that is known at launch",
                     state->name);
            return diagnose_hint(sketch->diagnostics, "bound the range of '%s' with min(..., SIZE)",
                                 program->indices.items[axis].name);
        }
    }
    return true;
}

const Value *task_tile_bound(const Sketch *sketch) {
    Program *program = sketch->program;
    const Value *tiles = value_integer(program, 1);
    IndexSet tasks = sketch->graph ? sketch->graph->tasks : program->tasks;
    if (bounds_indices(program, tasks))
        return NULL;
    FOR_EACH_INDEX (task, tasks) {
        const Value *extent = sketch->analysis.extent_bounds[task];
        if (!extent)
            return NULL;
        int size = sketch->tiling.sizes[task];
        int slack = sketch->analysis.aligned & INDEX_BIT(task) ? 2 * (size - 1) : size - 1;
        const Value *count = value_binary(program, OP_ADD, extent, value_integer(program, slack));
        count = value_binary(program, OP_FLOOR_DIVIDE, count, value_integer(program, size));
        tiles = value_binary(program, OP_MIN, value_binary(program, OP_MULTIPLY, tiles, count),
                             value_integer(program, INT32_MAX));
    }
    return tiles;
}

int part_bytes(const Sketch *sketch, int fold, const CompactState *compact) {
    const Stage *stage = &sketch->program->stages.items[fold];
    int bytes = 0;
    for (int i = stage->first_state; i < stage->first_state + stage->state_count; i++) {
        const State *state = &sketch->program->states.items[i];
        bytes += compact && compact->vector && i == stage->first_state + compact->state
                     ? compact_bytes(compact, state_indices(state), sketch->tiling.sizes)
                     : part_state_bytes(state->type, state_indices(state), sketch->tiling.sizes);
    }
    return bytes;
}

int count_ctas_per_sm(const Sketch *sketch, const Tiling *tiling) {
    if (sketch->options.ctas_per_sm.value)
        return sketch->options.ctas_per_sm.value;
    if (tiling->resident_ctas)
        return least(tiling->resident_ctas, 8);
    return tiling->on_tensor_cores ? 1
                                   : least(STREAMING_THREADS_PER_SM / tiling_threads(tiling), 8);
}

bool schedule_is_round_robin(const Sketch *sketch) {
    const Options *options = &sketch->options;
    return options->plan.value != PLAN_HOST && options->policy.value <= POLICY_CYCLIC &&
           options->reduce.value <= REDUCE_NONE && options->queue_order.value <= ORDER_TASK &&
           !options->tree_shape.value && !options->consumer.value && !options->cluster.value;
}

TileCost tile_cost(const Tiling *tiling, int part_bytes) {
    const Estimate *estimate = &tiling->estimate;
    Estimate written = {
        real_as_written(estimate->chunk_us),      real_as_written(estimate->item_us),
        real_as_written(estimate->chunk_bytes),   real_as_written(estimate->item_bytes),
        real_as_written(estimate->memory_share),  real_as_written(estimate->chunk_claim_us),
        real_as_written(estimate->item_claim_us), real_as_written(estimate->item_cached_share)};
    return (TileCost){written, tiling_threads(tiling), .part_bytes = part_bytes};
}

/* A ring can give up all but two stages, unless they are pinned. */
static int spare_shared_bytes(const Sketch *sketch, int ctas_per_sm) {
    const Ring *rings = sketch->pipeline.rings;
    int taken = sketch->pipeline.planned_bytes;
    for (RingKind kind = RING_MAIN; kind < RING_ITEM && !sketch->options.stages.value; kind++)
        taken -= rings[kind].stage_bytes * greatest(rings[kind].stages - 2, 0);
    return greatest(sketch->target->shared_bytes / ctas_per_sm - taken - EXCHANGE_BYTES, 0);
}

static void describe_kernel(Problem *problem, const Sketch *sketch) {
    int fold = first_fold(sketch->program);
    const PipelinedLoop *loop = find_loop(&sketch->pipeline, fold, NULL);
    double bytes = fmax(sketch->tiling.estimate.chunk_bytes, 1);
    bool ragged = sketch->tiling.on_tensor_cores && folds_ragged_ranges(sketch);
    problem->sms = usable_sms(sketch, &sketch->tiling);
    problem->uncuttable = obstacle_to_splitting(sketch, fold);
    problem->unplannable = obstacle_to_planning(sketch);
    problem->tile =
        tile_cost(&sketch->tiling, problem->uncuttable ? 0 : part_bytes(sketch, fold, NULL));
    problem->tile.shares_last_pass = shares_last_stores(sketch, &sketch->tiling);
    problem->item_cost = item_in_chunks(sketch->model, sketch->tiling.estimate.item_bytes, bytes,
                                        loop ? loop->overlap : OVERLAP_NONE, ragged);
    problem->least_share = ragged && !problem->uncuttable && !problem->batch_invariant
                               ? shortest_ragged_split(bytes, problem->tile.part_bytes)
                               : shortest_split(bytes);
    problem->ctas_per_sm = count_ctas_per_sm(sketch, &sketch->tiling);
    problem->ring_bytes = sketch->pipeline.chunk_ring_bytes;
    problem->spare_bytes = spare_shared_bytes(sketch, problem->ctas_per_sm);
}

Problem *pose_topology(const Sketch *sketch) {
    const Options *options = &sketch->options;
    Problem *problem = ARENA_NEW(sketch->arena, Problem);
    *problem = (Problem){
        .least_share = 1,
        .target = sketch->target->name,
        .sms = sketch->target->typical_sms,
        .most_cluster = sketch->target->most_cluster,
        .model = sketch->model,
        .pins = {options->plan.value, options->policy.value, options->reduce.value,
                 options->queue_order.value, options->tree_shape.value, options->consumer.value,
                 options->cluster.value, options->transport.value, options->scratch_slots.value},
        .most_sms = options->sms.value,
        .batch_invariant = options->batch_invariant.value,
        .candidate = options->candidate.value ? options->candidate.setting->value : NULL,
        .record = sketch->input->record,
    };
    return problem;
}

bool refuse_work_pins(const Sketch *sketch, const char *reason) {
    const Options *options = &sketch->options;
    const Pin *const pins[] = {&options->candidate,     &options->plan,        &options->policy,
                               &options->reduce,        &options->queue_order, &options->tree_shape,
                               &options->consumer,      &options->cluster,     &options->sms,
                               &options->scratch_slots, &options->transport};
    Text spelled = {.arena = sketch->arena};
    Location location = NOWHERE;
    for (size_t i = 0; i < COUNT_OF(pins); i++) {
        if (!pins[i]->setting)
            continue;
        location = location.file ? location : pins[i]->location;
        text_format(&spelled, "%s%s=%s", spelled.length ? " with " : "", pins[i]->setting->key,
                    pins[i]->setting->value);
    }
    diagnose(sketch->diagnostics, SEVERITY_ERROR, location, "%s is not possible: %s",
             text_string(&spelled), reason);
    return diagnose_hint(sketch->diagnostics, "pin less, and the artifact lists the candidates");
}

static bool tiles_share_loads(const Sketch *sketch) {
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (access->load && access->load->transient && access->major &&
            tiles_along(sketch, &sketch->tiling, sketch->program->tasks & ~access->free) > 1)
            return true;
    }
    return false;
}

/* Whether the ranges of the fold differ by less than a chunk along the task. */
static bool barely_moves_range(const Sketch *sketch, int task) {
    const Program *program = sketch->program;
    int64_t extent = index_fixed_extent(program, task);
    FOR_EACH_INDEX (chunk, fold_chunks(&program->stages.items[first_fold(program)])) {
        const Value *bounds[] = {program->indices.items[chunk].low,
                                 program->indices.items[chunk].high};
        for (size_t i = 0; i < COUNT_OF(bounds); i++) {
            Slope slope = value_slope(program, bounds[i], task, false);
            double steepest = fmax(-slope.least, slope.most);
            if (steepest > 0 &&
                (extent < 0 || steepest * (double)extent > sketch->tiling.sizes[chunk]))
                return false;
        }
    }
    return true;
}

static IndexSet choose_team_tasks(const Sketch *sketch) {
    IndexSet lacking = 0, tasks = 0;
    double most = 0;
    for (size_t i = 0; i < sketch->analysis.accesses.count; i++) {
        const Access *access = &sketch->analysis.accesses.items[i];
        if (!access->load || !access->load->transient || !access->major)
            continue;
        double bytes =
            access_elements(access, sketch->tiling.sizes) * type_bytes(access->load->type);
        lacking = bytes > most ? sketch->program->tasks & ~access->free : lacking;
        most = fmax(most, bytes);
    }
    FOR_EACH_INDEX (task, lacking & ~bounds_indices(sketch->program, sketch->program->tasks))
        if (tiles_along(sketch, &sketch->tiling, INDEX_BIT(task)) > 1 &&
            !bounds_indices(sketch->program, INDEX_BIT(task)) && barely_moves_range(sketch, task))
            tasks |= INDEX_BIT(task);
    return tasks;
}

/* Bins gain more than further CTAs do. So an SM holds fewer of those, unless their number is
 * pinned. Returns the bytes for each tensor, or NULL if none gets bins. */
static int *plan_bins(Problem *problem, const Sketch *sketch) {
    size_t count = sketch->program->tensors.count;
    int *bytes = ARENA_ARRAY(sketch->arena, int, count), total = 0;
    int pinned = sketch->options.ctas_per_sm.value, room = sketch->target->shared_bytes / 2;
    if (pinned > 1)
        room = least(room, spare_shared_bytes(sketch, pinned));
    for (size_t i = 0; i < count; i++) {
        int wanted = bins_bytes(call_size(sketch), sketch->target->typical_sms,
                                tiling_threads(&sketch->tiling), (int)i);
        bytes[i] = total + wanted <= room ? wanted : 0;
        total += bytes[i];
    }
    while (problem->ctas_per_sm > 1 && spare_shared_bytes(sketch, problem->ctas_per_sm) < total)
        problem->ctas_per_sm--;
    problem->spare_bytes = greatest(spare_shared_bytes(sketch, problem->ctas_per_sm) - total, 0);
    return total ? bytes : NULL;
}

bool plan_work(Sketch *sketch) {
    Problem *problem = pose_topology(sketch);
    describe_kernel(problem, sketch);
    int *bins = plan_bins(problem, sketch);
    measure_demand(problem, sketch);
    const Selection *selection = select_schedule(problem, sketch->arena);
    const WorkCandidate *selected = selection->selected;
    bool memory_states = false;
    if (!selected)
        return refuse_work_pins(sketch, selection->reason);

    const Choices *choices = &selected->choices;
    Work *work = &sketch->work;
    *work = (Work){
        .selection = selection,
        .on_host = choices->plan == PLAN_HOST,
        .rules = selected->rules,
        .split_stage = choices->reduce == REDUCE_NONE ? -1 : first_fold(sketch->program),
        .ctas_per_sm = selection->problem->ctas_per_sm,
        .shared_slots = choices->transport != TRANSPORT_GLOBAL,
        .fetches_parts = choices->scratch_slots == WISH_TRUE,
        .slots_in_ring = choices->scratch_slots != WISH_FALSE,
        .bins_bytes = bins,
    };
    if (!work->on_host && choices->policy == POLICY_CAPACITY && !selected->rules.piece_chunks) {
        work->tiles_in_step = !sketch->analysis.bounding && tiles_share_loads(sketch);
        work->team_tasks = sketch->analysis.bounding ? choose_team_tasks(sketch) : 0;
    }
    if ((sketch->chained && !plan_chain(sketch)) || !bound_memory_states(sketch, &memory_states))
        return false;
    work->persistent = work->bins_bytes || sketch->chained || work->on_host ||
                       work->split_stage >= 0 || sketch->pipeline.buffers.count || memory_states ||
                       !task_tile_bound(sketch) || sketch->options.ctas_per_sm.value ||
                       sketch->options.sms.value || sketch->spread;
    find_hazards(sketch);
    return true;
}

bool producers_plan_first(const Sketch *sketch) {
    const Pipeline *pipeline = &sketch->pipeline;
    return !sketch->work.on_host && sketch->work.rules.policy == POLICY_CAPACITY &&
           pipeline->producer_warps && pipeline->producer_warps == pipeline->copying_warps[0] &&
           !sketch->options.pdl.value;
}
