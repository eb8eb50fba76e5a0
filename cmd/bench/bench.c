/* dfc bench: checks a kernel on the GPU, then times it and the floors for the bytes it moves. */
#include "cmd/bench/graph_times.h"
#include "cmd/common/call/call.h"
#include "cmd/common/timing/floor.h"
#include "cmd/common/timing/rotation.h"
#include "cmd/common/timing/sample.h"
#include "cmd/common/timing/traffic.h"
#include "compiler/support/json.h"
#include "runtime/kernel.h"

#include <stdio.h>

enum { REPORT_VERSION = 1 };

typedef struct {
    Call call;
    Arena *arena;
    Gpu gpu;
    Rotation rotation;

    const char *device_name;
    Sample sample;
    Traffic traffic;
    bool dependent_launch;
    double microseconds;
    Floor read_floor, copy_floor; /* the second is 0 unless the job is much like a copy */
} Bench;

static DfcStatus measure_floors(Bench *bench, DfcError *error) {
    uint64_t read = (uint64_t)bench->traffic.read, written = (uint64_t)bench->traffic.written;
    Floors *floors;
    TRY(floors_open(&floors, bench->dependent_launch, error));
    DfcStatus status = floors_measure(&bench->read_floor, floors, read, false, error);
    if (status == DFC_OK && written != 0 && 2 * written >= read)
        status = floors_measure(&bench->copy_floor, floors, (read + written) / 2, true, error);
    floors_close(floors);
    return status;
}

static DfcStatus measure(Bench *bench) {
    CudaSession *session = &bench->gpu.session;
    Arguments results = arguments_fork(&bench->call.arguments, bench->arena);
    bench->traffic = traffic_count(&bench->call.arguments, bench->arena);
    bench->dependent_launch =
        dfcrt_kernel_lead(bench->gpu.kernel)->metadata.header->dependent_launch;
    bench->device_name = gpu_name(session, bench->arena);
    TRY(rotation_begin(&bench->rotation, &bench->gpu, &results, bench->traffic.read));
    Verdict verdict = sample_judge(&bench->sample, &results);
    if (verdict.wrong)
        return FAIL(&session->error, DFC_ERROR_ARGUMENT,
                    "%lld of %lld elements differ from the reference's, so the kernel was not "
                    "timed; `dfc check --device cuda` shows them",
                    (long long)verdict.wrong, (long long)verdict.judged);
    TRY(rotation_time(&bench->rotation, &bench->microseconds));
    return bench->call.compilation.options.in_graph ? DFC_OK
                                                    : measure_floors(bench, &session->error);
}

static void print_floor(const Bench *bench, const char *label, const Floor *floor) {
    if (floor->microseconds > 0)
        printf("  %-11s %9.1f us   time / floor %.3f   (%s)\n", label, floor->microseconds,
               bench->microseconds / floor->microseconds, floor->variant);
}

static void print_text(const Bench *bench) {
    double read = (double)bench->traffic.read, written = (double)bench->traffic.written;
    printf("%s on %s%s\n", bench->call.arguments.program->name, bench->device_name,
           bench->dependent_launch ? ", with dependent launch (the floors too)" : "");
    printf("  checked     %lld of %lld tasks\n", (long long)bench->sample.tasks_checked,
           (long long)bench->sample.tasks);
    printf("  moves       %s%.3f MB read, %.3f MB written\n",
           bench->traffic.estimated ? "at most " : "", read / 1e6, written / 1e6);
    printf("  time        %9.1f us   %.3f TB/s read\n", bench->microseconds,
           read / bench->microseconds / 1e6);
    print_floor(bench, "read floor", &bench->read_floor);
    print_floor(bench, "copy floor", &bench->copy_floor);
}

static json_t *floor_json(const Bench *bench, const Floor *floor) {
    if (floor->microseconds <= 0)
        return json_null();
    return json_pack("{sf sf ss}", "microseconds", floor->microseconds, "ratio",
                     bench->microseconds / floor->microseconds, "variant", floor->variant);
}

static void print_json(const Bench *bench) {
    Traffic traffic = bench->traffic;
    json_t *bytes = json_pack("{sI sI sb}", "read", (json_int_t)traffic.read, "written",
                              (json_int_t)traffic.written, "estimated", traffic.estimated);
    json_t *report = json_pack(
        "{si ss ss ss sb sI sI si so sf sf so so}", "schema_version", REPORT_VERSION, "name",
        bench->call.arguments.program->name, "fingerprint", bench->call.compilation.fingerprint,
        "device", bench->device_name, "dependent_launch", bench->dependent_launch, "tasks",
        (json_int_t)bench->sample.tasks, "tasks_checked", (json_int_t)bench->sample.tasks_checked,
        "copies", bench->rotation.count, "bytes", bytes, "microseconds", bench->microseconds,
        "bytes_read_per_second", (double)traffic.read / bench->microseconds * 1e6, "read_floor",
        floor_json(bench, &bench->read_floor), "copy_floor", floor_json(bench, &bench->copy_floor));
    Text text = {.arena = bench->arena};
    json_write(report, JSON_INDENT(2), &text);
    (void)fputs(text_string(&text), stdout);
}

static bool check_and_time(Bench *bench) {
    Compilation *compilation = &bench->call.compilation;
    bool ready =
        gpu_open(&bench->gpu, compilation) &&
        sample_take(&bench->sample, &bench->call.arguments, bench->arena, compilation->diagnostics);
    return gpu_close(&bench->gpu, ready ? measure(bench) : DFC_OK) && ready;
}

static bool time_step(const Call *step, double *microseconds) {
    Bench bench = {.call = *step, .arena = step->compilation.arena};
    bool timed = check_and_time(&bench);
    *microseconds = bench.microseconds;
    return timed;
}

void command_bench(Invocation *invocation) {
    bool as_json = false;
    Bench bench = {.call.device = "cuda", .arena = invocation->arena};
    const Option options[] = {{"json", 0, NULL, "print the results as JSON", .flag = &as_json}};
    if (!call_prepare(&bench.call, invocation, options, COUNT_OF(options)))
        return;
    if (!call_is_on(&bench.call, "cuda")) {
        command_usage_error(invocation, "only --device cuda can be timed");
        return;
    }
    if (bench.call.compilation.graph) {
        graph_bench(&bench.call, time_step, as_json);
        return;
    }
    if (!check_and_time(&bench))
        return;
    rotation_warn_if_cached(&bench.rotation, invocation->diagnostics);
    if (as_json)
        print_json(&bench);
    else
        print_text(&bench);
}
