#include "cmd/sweep/attempt.h"

#include "cmd/common/timing/arithmetic.h"
#include "cmd/common/timing/rotation.h"
#include "compiler/support/json.h"
#include "compiler/workload/workload.h"

#include <stdio.h>
#include <string.h>

static bool is_timed(const Entrant *entrant) {
    return entrant->device && strcmp(entrant->device, "cuda") == 0;
}

static void prepare(Entrant *entrant) {
    Compilation *compilation = &entrant->compilation;
    Arena *arena = compilation->arena;
    Diagnostics *diagnostics = compilation->diagnostics;
    WorkloadInput input = {.parsed = &compilation->parsed,
                           .pinned = compilation->options.arguments};
    if (!driver_parse(compilation) || !driver_require_kernel(compilation) ||
        (entrant->device &&
         (!workload_arguments(&entrant->arguments, &input, arena, diagnostics) ||
          !sample_take(&entrant->sample, &entrant->arguments, arena, diagnostics)))) {
        entrant->obstacle = diagnostics_first_error(diagnostics);
    } else if (is_timed(entrant)) {
        entrant->traffic = traffic_count(&entrant->arguments, arena);
        entrant->operations = arithmetic_count(&entrant->arguments, arena);
    }
}

void entrant_prepare(Entrant *entrant) {
    jmp_buf on_exhausted;
    entrant->compilation.arena->on_exhausted = &on_exhausted;
    if (setjmp(on_exhausted))
        entrant->obstacle = "out of memory for the call's tensors";
    else
        prepare(entrant);
    entrant->compilation.arena->on_exhausted = NULL;
}

static void note_decisions(Outcome *outcome, const Compilation *compilation) {
    json_t *artifact = json_read(&compilation->outputs[OUTPUT_ARTIFACT]);
    const char *pipeline = "", *waves = "";
    json_unpack(artifact, "{s:{s?s, s?s}}", "pipeline", "kind", &pipeline, "waves", &waves);
    (void)snprintf(outcome->pipeline, sizeof outcome->pipeline, "%s", pipeline);
    (void)snprintf(outcome->waves, sizeof outcome->waves, "%s", waves);
    json_decref(artifact);
}

static bool judge(Outcome *outcome, const Entrant *entrant, const Arguments *results,
                  Diagnostics *diagnostics) {
    Verdict verdict = sample_judge(&entrant->sample, results);
    outcome->wrong = verdict.wrong != 0;
    return !verdict.wrong || diagnose(diagnostics, SEVERITY_ERROR, NOWHERE,
                                      "%lld of %lld elements differ from the reference's",
                                      (long long)verdict.wrong, (long long)verdict.judged);
}

static bool run_on_emulator(Outcome *outcome, const Entrant *entrant, Compilation *compilation) {
    Arguments results = arguments_fork(&entrant->arguments, compilation->arena);
    return device_run_emu(compilation, device_arguments(&results, compilation->arena),
                          &(DeviceOptions){.seed = 1}) &&
           judge(outcome, entrant, &results, compilation->diagnostics);
}

/* The process's end frees the GPU's memory. */
static bool run_on_gpu(Outcome *outcome, const Entrant *entrant, Compilation *compilation) {
    Arguments results = arguments_fork(&entrant->arguments, compilation->arena);
    Gpu gpu = {.compilation = compilation};
    Rotation rotation;
    if (cuda_session_open(&gpu.session) != DFC_OK ||
        gpu_load(&gpu, &compilation->outputs[OUTPUT_CUBIN]) != DFC_OK ||
        rotation_begin(&rotation, &gpu, &results, entrant->traffic.read) != DFC_OK)
        return device_report(compilation->diagnostics, &gpu.session.error);
    return judge(outcome, entrant, &results, compilation->diagnostics) &&
           (rotation_time(&rotation, &outcome->microseconds) == DFC_OK ||
            device_report(compilation->diagnostics, &gpu.session.error));
}

static bool build_and_run(Outcome *outcome, const Entrant *entrant, Compilation *compilation,
                          const Processes *processes) {
    if (!driver_parse(compilation) || !driver_require_kernel(compilation) ||
        !driver_build(compilation))
        return false;
    note_decisions(outcome, compilation);
    outcome->built = true;
    if (!entrant->device)
        return true;
    if (entrant->obstacle)
        return diagnose(compilation->diagnostics, SEVERITY_ERROR, NOWHERE, "%s", entrant->obstacle);
    processes_next_step(processes, is_timed(entrant));
    outcome->right =
        (is_timed(entrant) ? run_on_gpu : run_on_emulator)(outcome, entrant, compilation);
    return outcome->right;
}

void attempt_run(Outcome *outcome, const Entrant *entrant, const SettingList *schedule,
                 const Processes *processes) {
    jmp_buf on_exhausted;
    if (setjmp(on_exhausted)) {
        (void)snprintf(outcome->error, sizeof outcome->error, "out of memory");
        return;
    }
    Arena *arena = entrant->compilation.arena;
    arena->on_exhausted = &on_exhausted;
    Diagnostics diagnostics = {.arena = arena};
    Compilation compilation = {arena, &diagnostics, .options = entrant->compilation.options};
    for (size_t i = 0; i < schedule->count; i++)
        LIST_PUSH(arena, compilation.options.schedule, schedule->items[i]);
    if (!build_and_run(outcome, entrant, &compilation, processes))
        (void)snprintf(outcome->error, sizeof outcome->error, "%s",
                       diagnostics_first_error(&diagnostics));
}
