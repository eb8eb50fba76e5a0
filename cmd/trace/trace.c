/* dfc trace: one launch of the traced kernel, as Chrome trace JSON and as tables. */
#include "runtime/graph/trace.h"
#include "cmd/common/call/call_files.h"
#include "cmd/common/call/graph_walk.h"
#include "cmd/common/timing/rotation.h"
#include "cmd/common/timing/traffic.h"
#include "cmd/trace/summary.h"
#include "cmd/trace/timeline.h"
#include "compiler/support/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MOST_SLICES = 1 << 24 };

typedef struct {
    Call call;
    int64_t slices; /* or 0 */
    DfcTrace *trace;
    int sms;
    double call_microseconds; /* 0 on the emulator */
} Tracing;

static DeviceOptions emulator_options(Tracing *tracing, DfcTrace **trace) {
    DeviceOptions options = call_device_options(&tracing->call);
    options.trace_slices = (size_t)tracing->slices;
    options.trace = trace;
    tracing->sms = emulated_sms(&options);
    return options;
}

static bool record_on_emulator(Tracing *tracing) {
    Call *call = &tracing->call;
    return call_launch(call, &call->arguments, emulator_options(tracing, &tracing->trace));
}

/* The launches share a trace buffer, so it ends up with the last one's slices: a launch that was
 * warmed up, followed another closely, and found its data in no cache. */
static DfcStatus record_last_of_many(Tracing *tracing, Gpu *gpu) {
    const Arguments *arguments = &tracing->call.arguments;
    Rotation rotation;
    gpu->trace_slices = (size_t)tracing->slices;
    tracing->sms = gpu->session.facts.sms;
    TRY(rotation_begin(&rotation, gpu, arguments,
                       traffic_count(arguments, gpu->compilation->arena).read));
    TRY(rotation_time(&rotation, &tracing->call_microseconds));
    rotation_warn_if_cached(&rotation, gpu->compilation->diagnostics);
    return gpu_fetch_trace(gpu, &rotation.copies[0], &tracing->trace);
}

static bool record_on_gpu(Tracing *tracing) {
    Gpu gpu;
    bool opened = gpu_open(&gpu, &tracing->call.compilation);
    return gpu_close(&gpu, opened ? record_last_of_many(tracing, &gpu) : DFC_OK) && opened;
}

static bool write_json(const DfcTrace *trace, const char *path, const Compilation *compilation) {
    Text json = {.arena = compilation->arena, .length = dfc_trace_json(NULL, 0, trace)};
    json.capacity = json.length + 1;
    json.bytes = arena_allocate(json.arena, json.capacity, 1);
    dfc_trace_json(json.bytes, json.capacity, trace);
    return files_update(&(FileToWrite){path, &json}, 1, &compilation->inputs,
                        compilation->diagnostics);
}

static void warn_of_dropped(const DfcTrace *trace, Diagnostics *diagnostics) {
    if (!trace->dropped)
        return;
    diagnose(diagnostics, SEVERITY_WARNING, NOWHERE,
             "the trace buffer was full: dropped %" PRIu64 " slices", trace->dropped);
    diagnose_hint(diagnostics, "--slices %" PRIu32 " keeps them all", trace->most_slices);
}

static void report(const Tracing *tracing, Invocation *invocation) {
    const DfcTrace *trace = tracing->trace;
    printf("%s: %zu slices from %" PRIu32 " CTAs in %.2f us", trace->kernel, trace->slice_count,
           trace->ctas, (double)trace->duration / 1000);
    if (tracing->call_microseconds > 0)
        printf("; a call takes %.2f us\n", tracing->call_microseconds);
    else
        puts(" of the emulator's clock, which shows order and not speed");
    Text tables = {.arena = invocation->arena};
    summarize_ranges(trace, &tables);
    summarize_sms(trace, tracing->sms, &tables);
    fputs(text_string(&tables), stdout);
    warn_of_dropped(trace, invocation->diagnostics);
}

static bool record(Tracing *tracing) {
    return call_is_on(&tracing->call, "emu") ? record_on_emulator(tracing) : record_on_gpu(tracing);
}

typedef struct {
    Invocation *invocation;
    int64_t slices;
    DfcTrace **traces; /* by node */
    uint64_t end;      /* of those so far, where each follows the one before */
    HeldSteps held;
} GraphTracing;

/* These nodes were traced on one clock, which now goes on from the end of those before. */
static void append_nodes(GraphTracing *graph, Tracing *tracing, uint32_t first, uint32_t count) {
    uint64_t start = graph->end, earliest = UINT64_MAX;
    for (uint32_t node = first; node < first + count; node++)
        if (graph->traces[node]->slice_count && graph->traces[node]->origin < earliest)
            earliest = graph->traces[node]->origin;
    for (uint32_t node = first; node < first + count; node++) {
        DfcTrace *trace = tracing->trace = graph->traces[node];
        printf("node %u, ", node);
        report(tracing, graph->invocation);
        trace->origin = start + (trace->slice_count ? trace->origin - earliest : 0);
        raise_to(&graph->end, trace->origin + trace->duration);
    }
}

static bool record_held_steps(GraphTracing *graph, Tracing *tracing) {
    const Bundle *bundle = graph->held.bundle;
    DeviceOptions options = emulator_options(tracing, &graph->traces[bundle->first_node]);
    if (!launch_held_steps(&graph->held, &options))
        return false;
    append_nodes(graph, tracing, (uint32_t)bundle->first_node, (uint32_t)bundle->node_count);
    return true;
}

static bool record_step(Call *step, uint32_t node, void *context) {
    GraphTracing *graph = context;
    if (step->compilation.options.on_host)
        return call_execute(step);
    Tracing tracing = {*step, .slices = graph->slices};
    if (hold_step(&graph->held, step, node))
        return !holds_all_steps(&graph->held) || record_held_steps(graph, &tracing);
    bool recorded = record(&tracing);
    graph->traces[node] = tracing.trace;
    if (recorded)
        append_nodes(graph, &tracing, node, 1);
    return recorded;
}

/* On the emulator, or across devices, each kernel runs alone and goes after the one before. */
static bool record_graph(DfcTrace **whole, GraphTracing *graph, Call *call) {
    const ScheduledGraph *scheduled = call->compilation.graph;
    bool at_once = call_is_on(call, "cuda") && graph_has_one_clock(scheduled);
    if (!(at_once ? timeline_record(graph->traces, call, (size_t)graph->slices)
                  : call_bundle(call) && graph_walk(call, &call->arguments, 0, record_step, graph)))
        return false;
    DfcError error;
    if (dfcrt_traces_join(whole, scheduled->program->name, graph->traces, scheduled->nodes.count,
                          &error) != DFC_OK)
        return device_report(graph->invocation->diagnostics, &error);
    if (at_once)
        warn_of_dropped(*whole, graph->invocation->diagnostics);
    return true;
}

static void trace_graph(Tracing *tracing, Invocation *invocation, const CallFiles *files,
                        const char *path) {
    Call *call = &tracing->call;
    size_t nodes = call->compilation.graph->nodes.count;
    GraphTracing graph = {invocation, tracing->slices,
                          .traces = ARENA_ARRAY(invocation->arena, DfcTrace *, nodes)};
    if (call_save_inputs(call, files) && record_graph(&tracing->trace, &graph, call) &&
        call_save_outputs(call, files) && path)
        write_json(tracing->trace, path, &call->compilation);
    for (size_t i = 0; i < nodes; i++)
        dfc_trace_free(graph.traces[i]);
}

void command_trace(Invocation *invocation) {
    Tracing tracing = {.call.device = "emu"};
    Call *call = &tracing.call;
    CallFiles files = {0};
    const char *path = NULL;
    const Option options[] = {
        {"output", 'o', "FILE", "write Chrome trace JSON here", .text = &path},
        {"slices", 0, "N", "keep at most N slices for each role of a CTA",
         .integer = &tracing.slices, .least = 1, .most = MOST_SLICES},
    };
    call_add_file_options(invocation, &files);
    invocation->compile.trace = true;
    if (!call_prepare(call, invocation, options, COUNT_OF(options)))
        return;
    if (call_is_on(call, "ref")) {
        command_usage_error(invocation, "only --device emu and cuda run a kernel to trace");
        return;
    }
    if (call->compilation.graph)
        trace_graph(&tracing, invocation, &files, path);
    else if (call_save_inputs(call, &files) && record(&tracing) &&
             call_save_outputs(call, &files) &&
             (!path || write_json(tracing.trace, path, &call->compilation)))
        report(&tracing, invocation);
    dfc_trace_free(tracing.trace);
}
