/* Chooses a graph's bundles. Lowering is slow, so only members that might be in one are lowered. */
#include "compiler/cost/bundle_time.h"
#include "compiler/front/syntax/names.h"
#include "compiler/graph/bundles/bundles.h"
#include "compiler/search/steps.h"
#include "ir/index/build.h"
#include "ir/support/numbers.h"
#include "runtime/graph/bundle_table.h"

#include <math.h>
#include <string.h>

enum {
    MOST_SIDE_BY_SIDE = 32,
    MOST_SIDE_BY_SIDE_BYTES = 4096, /* of parameters, which any driver takes */
    MOST_ROWS = BUNDLE_MOST_BYTES / sizeof(BundleRow),
};

typedef struct {
    ScheduledGraph *graph;
    const BundleInput *input;
    NameTable kernels; /* by their guests, and the length of their table */
    size_t kernel_count;
} Chooser;

/* The steps, lowered for one target. The arrays are by node. */
typedef struct {
    const Target *target;
    const StepCode **codes;
    StepTime *times;
} Steps;

static Steps no_steps(const ScheduledGraph *graph, const Target *target) {
    return (Steps){target, ARENA_ARRAY(graph->arena, const StepCode *, graph->nodes.count),
                   ARENA_ARRAY(graph->arena, StepTime, graph->nodes.count)};
}

static const StepCode *lower_step(const Chooser *chooser, Steps *steps, int number) {
    const GraphNode *node = &chooser->graph->nodes.items[number];
    const StepCode *code = chooser->input->lower(
        chooser->input->context, chooser->graph->calls[node->step].member, steps->target);
    steps->times[number] =
        (StepTime){code->us, code->roofline_us,
                   !code->failure && kernel_starts_early(code->nests.items->kernel),
                   node->dependencies.items, node->dependencies.count};
    return steps->codes[number] = code;
}

static bool is_pinned(const ScheduledGraph *graph, int node) {
    return step_is_pinned(&graph_member_of(graph, (size_t)node)->parsed.schedule);
}

/* For the nodes of a bundle. Returns as bundle_shape does. */
static bool shape(BundleSchedule *schedule, const Chooser *chooser, Bundle bundle,
                  const Steps *steps) {
    *schedule = (BundleSchedule){.persistent = bundle.persistent};
    for (int node = bundle.first_node; node < bundle.first_node + bundle.node_count; node++)
        for (size_t i = 0; i < steps->codes[node]->nests.count; i++)
            bundle_add_guest(schedule, steps->codes[node]->nests.items[i].kernel,
                             chooser->graph->arena);
    return bundle_shape(schedule, chooser->input->target);
}

/* A kernel is named as the members are, and numbered after them. */
static void add_bundle(Chooser *chooser, Bundle bundle, const BundleSchedule *schedule) {
    ScheduledGraph *graph = chooser->graph;
    Text key = {.arena = graph->arena};
    text_format(&key, "%d", schedule->table_bytes);
    for (size_t i = 0; i < schedule->guests.count; i++)
        text_format(&key, " %s", schedule->guests.items[i].kernel->program->name);
    bundle.kernel = names_find(&chooser->kernels, text_string(&key));
    if (!bundle.kernel) {
        const char *name = arena_format(graph->arena, "%s_%zu_%s", graph->program->name,
                                        graph->members.count + chooser->kernel_count++,
                                        bundle.persistent ? "persistent" : "bundle");
        bundle.kernel =
            emit_bundle(schedule, program_create(graph->arena, name), chooser->input->target);
        names_set(&chooser->kernels, text_string(&key), (void *)bundle.kernel);
    }
    LIST_PUSH(graph->arena, graph->bundles, bundle);
}

/* Side by side */

static bool depends_on_any_from(const GraphNode *node, int first) {
    for (size_t i = 0; i < node->dependencies.count; i++)
        if (node->dependencies.items[i] >= first)
            return true;
    return false;
}

static bool can_run_beside(const Chooser *chooser, Steps *steps, int node) {
    if (is_pinned(chooser->graph, node))
        return false;
    const StepCode *code = lower_step(chooser, steps, node);
    return !code->failure && code->nests.count == 1 &&
           step_is_short(chooser->input->model, &steps->times[node]) &&
           !obstacle_to_bundling(code->nests.items->kernel, false);
}

static bool fit_side_by_side(const Chooser *chooser, const Steps *steps, int first, int count) {
    Bundle bundle = {first, count, .persistent = false};
    BundleSchedule schedule;
    if (!shape(&schedule, chooser, bundle, steps))
        return false;
    bundle_write_table(chooser->graph, &bundle, &schedule, steps->codes);
    return schedule.table_bytes <= MOST_SIDE_BY_SIDE_BYTES;
}

/* The nodes from `first` on that share a launch; 1 if it has its own. */
static int count_side_by_side(const Chooser *chooser, Steps *steps, int first) {
    const ScheduledGraph *graph = chooser->graph;
    int end = first + 1;
    while (end < (int)graph->nodes.count && end - first < MOST_SIDE_BY_SIDE &&
           !depends_on_any_from(&graph->nodes.items[end], first) &&
           can_run_beside(chooser, steps, first) && can_run_beside(chooser, steps, end) &&
           fit_side_by_side(chooser, steps, first, end + 1 - first))
        end++;
    return end - first;
}

static void bundle_side_by_side(Chooser *chooser, Steps *steps) {
    for (int node = 0, count; node < (int)chooser->graph->nodes.count; node += count) {
        count = count_side_by_side(chooser, steps, node);
        if (count == 1)
            continue;
        Bundle bundle = {node, count, .persistent = false};
        BundleSchedule schedule;
        shape(&schedule, chooser, bundle, steps);
        bundle_write_table(chooser->graph, &bundle, &schedule, steps->codes);
        add_bundle(chooser, bundle, &schedule);
    }
}

/* Persistent */

/* The steps are lowered. */
static double apart_us(const Chooser *chooser, Steps *steps) {
    double us = 0;
    for (int node = 0, count; node < (int)chooser->graph->nodes.count; node += count) {
        count = count_side_by_side(chooser, steps, node);
        us += side_by_side_us(chooser->input->model, &steps->times[node], (size_t)count);
    }
    return us;
}

/* Whether its gaps, along the longest chain of dependencies, are less than the launches'. */
static bool might_gain(const Chooser *chooser) {
    const ScheduledGraph *graph = chooser->graph;
    const CostModel *model = chooser->input->model;
    int *depths = ARENA_ARRAY(graph->arena, int, graph->nodes.count), deepest = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const GraphNode *node = &graph->nodes.items[i];
        for (size_t n = 0; n < node->dependencies.count; n++)
            depths[i] = greatest(depths[i], depths[node->dependencies.items[n]] + 1);
        deepest = greatest(deepest, depths[i]);
    }
    return (deepest + 1) * persistent_gap_us(model) <
           (double)(graph->nodes.count - 1) * launch_gap_us(model, false);
}

/* Lowers all the steps as guests. NULL if they can all be such. */
static const char *obstacle_in_steps(const Chooser *chooser, Steps *guests) {
    const ScheduledGraph *graph = chooser->graph;
    for (int node = 0; node < (int)graph->nodes.count; node++) {
        const StepCode *code = lower_step(chooser, guests, node);
        const char *name = graph_member_of(graph, (size_t)node)->family;
        if (code->failure)
            return arena_format(graph->arena, "the step '%s' does not fit in it: %s", name,
                                code->failure);
        for (size_t i = 0; i < code->nests.count; i++) {
            const char *obstacle = obstacle_to_bundling(code->nests.items[i].kernel, true);
            if (obstacle)
                return arena_format(graph->arena, "the step '%s' %s", name, obstacle);
        }
    }
    return NULL;
}

/* Under dependent launch, even independent steps overlap better than in a persistent kernel. */
static const char *obstacle_to_choosing(const Chooser *chooser, Steps *apart) {
    if (chooser->input->target->dependent_launch)
        return "dependent launch is quicker";
    for (int node = 0; node < (int)chooser->graph->nodes.count; node++)
        if (is_pinned(chooser->graph, node))
            return "a step is pinned";
    if (!might_gain(chooser))
        return "its waits would take longer than the gaps between kernels";
    for (int node = 0; node < (int)chooser->graph->nodes.count; node++) {
        double us = lower_step(chooser, apart, node)->us;
        if (us == 0 || !isfinite(us))
            return arena_format(chooser->graph->arena, "the step '%s' has no modelled time",
                                graph_member_of(chooser->graph, (size_t)node)->family);
    }
    return NULL;
}

/* Returns why the graph is not persistent, or NULL. */
static const char *try_persistent(Chooser *chooser, Steps *apart, bool insists) {
    const double least_gain = 1.2; /* the model cannot be trusted with less */
    static const char too_many[] = "the arguments of its steps do not fit in a kernel's parameters";
    ScheduledGraph *graph = chooser->graph;
    Steps guests = no_steps(graph, guest_target(chooser->input->target, graph->arena));
    const char *obstacle = graph->nodes.count > MOST_ROWS ? too_many
                           : insists                      ? NULL
                                                          : obstacle_to_choosing(chooser, apart);
    if (obstacle || (obstacle = obstacle_in_steps(chooser, &guests)))
        return obstacle;
    Bundle bundle = {0, (int)graph->nodes.count, .persistent = true};
    BundleSchedule schedule;
    if (!shape(&schedule, chooser, bundle, &guests) && !insists)
        return "its steps together need too many registers or instructions";
    bundle_write_table(graph, &bundle, &schedule, guests.codes);
    if (schedule.table_bytes > BUNDLE_MOST_BYTES)
        return too_many;
    Persistence *prices = &graph->persistence;
    prices->us =
        persistent_us(chooser->input->model, guests.times, graph->nodes.count, graph->arena);
    prices->apart_us = insists ? 0 : apart_us(chooser, apart);
    if (!insists && least_gain * prices->us > prices->apart_us)
        return "it is not clearly quicker than separate kernels";
    add_bundle(chooser, bundle, &schedule);
    return NULL;
}

bool graph_bundle(ScheduledGraph *graph, const BundleInput *input) {
    const Setting *pin = graph->persistent;
    bool insists = pin && strcasecmp(pin->value, "true") == 0;
    bool has_one_stream = graph->domains.count == 1 && graph_has_one_clock(graph);
    Chooser chooser = {graph, input, .kernels.arena = graph->arena};
    Steps apart = no_steps(graph, input->target);
    const char *obstacle = pin && !insists   ? "persistent=false is pinned"
                           : !has_one_stream ? "its steps are not all kernels on one stream"
                                             : try_persistent(&chooser, &apart, insists);
    graph->persistence.reason = obstacle  ? obstacle
                                : insists ? "persistent=true is pinned"
                                          : "it is quicker than separate kernels";
    if (obstacle && insists)
        return diagnose_error(graph->diagnostics, pin->location, "leave the pin out",
                              "persistent=true is not possible: %s", obstacle);
    if (obstacle && has_one_stream)
        bundle_side_by_side(&chooser, &apart);
    return true;
}
