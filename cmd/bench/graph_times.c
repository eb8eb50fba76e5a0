#include "cmd/bench/graph_times.h"

#include "cmd/common/call/graph_walk.h"
#include "cmd/common/timing/rotation.h"
#include "cmd/common/timing/traffic.h"
#include "compiler/support/json.h"

#include <stdio.h>

enum { REPORT_VERSION = 1 };

typedef struct {
    Call *call;
    TimeKernel *time_kernel;
    double *alone; /* microseconds, by node; 0 for what is no kernel */
    double sum, whole;
    int64_t bytes_read;
    bool captured;
    const char *device_name;
} GraphBench;

static bool time_step(Call *step, uint32_t node, void *context) {
    GraphBench *bench = context;
    if (!step->compilation.options.on_host && !bench->time_kernel(step, &bench->alone[node]))
        return false;
    bench->sum += bench->alone[node];
    bench->bytes_read += traffic_count(&step->arguments, step->compilation.arena).read;
    return call_execute(step);
}

static DfcStatus time_whole(GraphBench *bench, Gpu *gpu, const Arguments *stepwise, bool *right) {
    Rotation rotation;
    bench->device_name = gpu_name(&gpu->session, gpu->compilation->arena);
    TRY(rotation_begin(&rotation, gpu, &bench->call->arguments, bench->bytes_read));
    *right = graph_compare(bench->call, stepwise, &bench->call->arguments, "one at a time");
    if (!*right)
        return DFC_OK;
    rotation_warn_if_cached(&rotation, gpu->compilation->diagnostics);
    bench->captured = rotation_can_capture(&rotation);
    return rotation_time(&rotation, &bench->whole);
}

static void print_text(const GraphBench *bench) {
    const ScheduledGraph *graph = bench->call->compilation.graph;
    printf("%s on %s%s\n", graph->program->name, bench->device_name,
           bench->captured ? "" : ", by the host's clock");
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (bench->alone[i] > 0)
            printf("  node %-6zu %9.1f us   %s, alone\n", i, bench->alone[i],
                   graph_member_of(graph, i)->family);
    printf("  their sum   %9.1f us\n  time        %9.1f us", bench->sum, bench->whole);
    if (bench->sum > 0)
        printf("   time / sum %.3f", bench->whole / bench->sum);
    putchar('\n');
}

static void print_json(const GraphBench *bench) {
    const Compilation *compilation = &bench->call->compilation;
    const ScheduledGraph *graph = compilation->graph;
    json_t *kernels = json_array();
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (bench->alone[i] > 0)
            json_array_append_new(kernels,
                                  json_pack("{si ss sf}", "node", (int)i, "name",
                                            graph_member_of(graph, i)->parsed.program->name,
                                            "microseconds", bench->alone[i]));
    Text text = {.arena = compilation->arena};
    json_write(json_pack("{si ss ss ss sb so sf sf}", "schema_version", REPORT_VERSION, "name",
                         graph->program->name, "fingerprint", compilation->fingerprint, "device",
                         bench->device_name, "captured", bench->captured, "kernels", kernels,
                         "kernel_microseconds", bench->sum, "microseconds", bench->whole),
               JSON_INDENT(2), &text);
    (void)fputs(text_string(&text), stdout);
}

void graph_bench(Call *call, TimeKernel *time_kernel, bool as_json) {
    Arena *arena = call->compilation.arena;
    GraphBench bench = {call, time_kernel,
                        .alone = ARENA_ARRAY(arena, double, call->compilation.graph->nodes.count)};
    Arguments stepwise = arguments_fork(&call->arguments, arena);
    Gpu gpu;
    bool right = gpu_open(&gpu, &call->compilation) && call_bundle(call) &&
                 graph_walk(call, &stepwise, 0, time_step, &bench);
    DfcStatus status = right ? time_whole(&bench, &gpu, &stepwise, &right) : DFC_OK;
    if (gpu_close(&gpu, status) && right)
        (as_json ? print_json : print_text)(&bench);
}
