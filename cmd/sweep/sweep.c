/* dfc sweep: builds, checks and times programs under many schedules; or merges such results. */
#include "cmd/common/device/device.h"
#include "cmd/common/jobs/parallel.h"
#include "cmd/common/space.h"
#include "cmd/common/variants.h"
#include "cmd/sweep/attempt.h"
#include "cmd/sweep/summary.h"
#include "compiler/driver/tools.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT = 120, MOST_TIMEOUT = 86400, MOST_JOBS = 1024 };

/* What a row needs of its program, after that is gone. */
typedef struct {
    const char *name;
    double operations, bytes;
} Figures;

typedef struct {
    Invocation *invocation;
    const char *device, *output;
    size_t shard, shards; /* it has the rows whose numbers leave `shard` when divided by `shards` */
    Processes processes;

    KernelList programs;
    ScheduleList schedules;
    Figures *figures; /* by program; one has a name once it was prepared */
    PathList inputs;

    /* Only one program's tensors are held at a time. The jobs have copies. */
    Arena arena;
    Entrant entrant;

    json_t *rows;
    time_t saved;
} Sweep;

static size_t row_of(const Sweep *sweep, size_t job) {
    return sweep->shard + job * sweep->shards;
}

static size_t program_of(const Sweep *sweep, size_t job) {
    return row_of(sweep, job) / sweep->schedules.count;
}

static const SettingList *schedule_of(const Sweep *sweep, size_t job) {
    return &sweep->schedules.items[row_of(sweep, job) % sweep->schedules.count];
}

static void prepare(void *context, size_t job) {
    Sweep *sweep = context;
    const CompileOptions *options = &sweep->programs.items[program_of(sweep, job)];
    Figures *figures = &sweep->figures[program_of(sweep, job)];
    if (figures->name)
        return;
    arena_free(&sweep->arena);
    sweep->arena = (Arena){0};
    Diagnostics diagnostics = {.arena = &sweep->arena};
    Entrant *entrant = &sweep->entrant;
    *entrant =
        (Entrant){{&sweep->arena, &diagnostics, .options = *options}, .device = sweep->device};
    entrant_prepare(entrant);
    entrant->compilation.diagnostics = NULL;
    command_report(sweep->invocation, &diagnostics);
    const char *name = entrant->compilation.family ? entrant->compilation.family : options->path;
    *figures = (Figures){arena_format(sweep->invocation->arena, "%s", name), entrant->operations,
                         (double)(entrant->traffic.read + entrant->traffic.written)};
}

static void work(const Processes *processes, size_t job, void *outcome) {
    const Sweep *sweep = processes->context;
    attempt_run(outcome, &sweep->entrant, schedule_of(sweep, job), processes);
}

static json_t *add_settings(json_t *object, const SettingList *settings, Arena *arena) {
    for (size_t i = 0; i < settings->count; i++)
        json_object_set_new(object, settings->items[i].key,
                            json_text(settings->items[i].value, arena));
    return object;
}

/* What the compiler took, or else what it was asked for. */
static const char *decision(const char *taken, const Row *row, const char *key) {
    return *taken ? taken : json_string_value(json_object_get(row->schedule, key));
}

static json_t *describe_row(const Sweep *sweep, size_t job, const Outcome *outcome,
                            const char *death) {
    Arena *arena = sweep->invocation->arena;
    const CompileOptions *options = &sweep->programs.items[program_of(sweep, job)];
    const Figures *figures = &sweep->figures[program_of(sweep, job)];
    Row row = {.number = (json_int_t)row_of(sweep, job),
               .total = (json_int_t)sweep->programs.count * (json_int_t)sweep->schedules.count,
               .program = figures->name,
               .file = options->path,
               .target = options->target->name,
               .device = sweep->device,
               .defines = add_settings(json_object(), &options->defines, arena),
               .schedule = add_settings(json_object(), &options->schedule, arena),
               .built = outcome->built,
               .right = outcome->right,
               .wrong = outcome->wrong,
               .error = *outcome->error ? outcome->error : NULL};
    add_settings(row.schedule, schedule_of(sweep, job), arena);
    row.pipeline = decision(outcome->pipeline, &row, "pipeline");
    row.waves = decision(outcome->waves, &row, "waves");
    if (death)
        row.error = arena_format(arena, "the %s %s", outcome->built ? "run" : "build", death);
    if (outcome->right && outcome->microseconds > 0) {
        row.milliseconds = outcome->microseconds / 1e3;
        row.teraflops = figures->operations / outcome->microseconds / 1e6;
        row.gigabytes_per_second = figures->bytes / outcome->microseconds / 1e3;
    }
    return row_write(&row, arena);
}

/* A terminal keeps one line, and a log gets one a row. */
static void show_progress(const Sweep *sweep, size_t job, bool works) {
    const Invocation *invocation = sweep->invocation;
    const char *format = invocation->diagnostics_format;
    size_t done = json_array_size(sweep->rows), count = sweep->processes.count;
    if (format && strcmp(format, "json") == 0)
        return;
    if (isatty(STDERR_FILENO))
        (void)fprintf(stderr, done < count ? "\033[K[%zu/%zu] %s\r" : "\033[K", done, count,
                      sweep->figures[program_of(sweep, job)].name);
    else
        (void)fprintf(stderr, "[%zu/%zu] %s %s: %s\n", done, count,
                      sweep->figures[program_of(sweep, job)].name,
                      space_label(schedule_of(sweep, job), invocation->arena),
                      works ? "ok" : "failed");
}

/* So that a sweep which is stopped keeps its rows. The last save reports what goes wrong. */
static void save_so_far(Sweep *sweep) {
    if (!sweep->output || time(NULL) == sweep->saved)
        return;
    Arena scratch = {.on_exhausted = sweep->invocation->arena->on_exhausted};
    rows_save(sweep->rows, sweep->output, &sweep->inputs, &(Diagnostics){.arena = &scratch});
    arena_free(&scratch);
    sweep->saved = time(NULL);
}

static void finish(void *context, size_t job, const void *result, const char *death) {
    Sweep *sweep = context;
    const Outcome *outcome = result;
    rows_insert(sweep->rows, describe_row(sweep, job, outcome, death));
    show_progress(sweep, job, sweep->device ? outcome->right : outcome->built);
    save_so_far(sweep);
}

static bool choose_shard(Sweep *sweep, const char *text) {
    char *slash = NULL, *end = NULL;
    long shard = strtol(text, &slash, 10);
    long shards = slash > text && *slash == '/' ? strtol(slash + 1, &end, 10) : 0;
    if (shards < 1 || shards > INT32_MAX || shard < 0 || shard > shards || *end)
        return command_usage_error(sweep->invocation,
                                   "--shard takes I/N, with I from 0 or 1 up to N, not '%s'", text);
    sweep->shards = (size_t)shards;
    sweep->shard = (size_t)(shard % shards);
    return true;
}

static bool choose_device(Sweep *sweep) {
    Invocation *invocation = sweep->invocation;
    const Target **target = &invocation->compile.target;
    if (!sweep->device || strcmp(sweep->device, "cuda") == 0) {
        Diagnostics ignored = {.arena = invocation->arena};
        const Target *native =
            device_native_target_apart(sweep->device ? invocation->diagnostics : &ignored);
        if (!native && sweep->device)
            return false;
        sweep->device = native ? "cuda" : NULL;
        *target = *target ? *target : native;
    }
    *target = *target ? *target : target_find(DEFAULT_TARGET);
    return true;
}

static bool run_rows(Sweep *sweep, const SettingList *over) {
    Invocation *invocation = sweep->invocation;
    if (!space_expand(&sweep->schedules, over, &invocation->compile.schedule, invocation) ||
        !choose_device(sweep) || !variants_expand(&sweep->programs, invocation) ||
        !tools_find_ptxas(&(Ptxas){0}, invocation->compile.cache_directory,
                          invocation->diagnostics))
        return false;
    for (size_t i = 0; i < invocation->operands.count; i++)
        paths_add(invocation->arena, &sweep->inputs, invocation->operands.items[i]);
    const CompileOptions *options = &invocation->compile;
    const char *named[] = {options->workload_path, options->records_path, options->cost_model_path};
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (named[i])
            paths_add(invocation->arena, &sweep->inputs, named[i]);
    if (sweep->output &&
        !rows_save(sweep->rows, sweep->output, &sweep->inputs, invocation->diagnostics))
        return false;
    size_t rows = sweep->programs.count * sweep->schedules.count;
    sweep->figures = ARENA_ARRAY(invocation->arena, Figures, sweep->programs.count);
    sweep->processes.count = (rows + sweep->shards - 1 - sweep->shard) / sweep->shards;
    bool ran = processes_run(&sweep->processes, invocation->diagnostics);
    arena_free(&sweep->arena);
    return ran;
}

static bool merge_rows(const Sweep *sweep) {
    const Invocation *invocation = sweep->invocation;
    for (size_t i = 0; i < invocation->operands.count; i++)
        if (!rows_merge(sweep->rows, invocation->operands.items[i], invocation->diagnostics))
            return false;
    return true;
}

void command_sweep(Invocation *invocation) {
    Sweep sweep = {invocation, .shards = 1};
    SettingList over = {0};
    const char *shard = NULL;
    bool merge = false;
    int64_t jobs = (int64_t)processor_count(), timeout = DEFAULT_TIMEOUT;
    const Option options[] = {
        {"device", 0, "cuda|emu", "run there (default: a GPU if there is one, else only build)",
         .text = &sweep.device},
        space_option(&over),
        {"arg", 0, "NAME=VALUE", "give a scalar, a size or a tensor, as a workload would",
         .settings = &invocation->compile.arguments},
        {"output", 'o', "FILE", "write the rows here, as JSON", .text = &sweep.output},
        {"jobs", 'j', "N", "build N kernels at once (default: one a processor)", .integer = &jobs,
         .least = 1, .most = MOST_JOBS},
        {"timeout", 0, "SECONDS", "give up on a build or a run after this long (default: 120)",
         .integer = &timeout, .least = 1, .most = MOST_TIMEOUT},
        {"shard", 0, "I/N", "take only every Nth row, from the Ith", .text = &shard},
        {"merge", 0, NULL, "join the files of shards, named in place of programs", .flag = &merge},
    };
    invocation->forks = true;
    if (!command_parse(invocation, options, COUNT_OF(options)) ||
        (shard && !choose_shard(&sweep, shard)))
        return;
    if (merge && (shard || over.count || sweep.device)) {
        command_usage_error(invocation,
                            "--merge runs nothing, so it takes only files and --output");
        return;
    }
    sweep.processes = (Processes){.width = (size_t)jobs,
                                  .timeout = (unsigned)timeout,
                                  .result_bytes = sizeof(Outcome),
                                  .context = &sweep,
                                  .prepare = prepare,
                                  .work = work,
                                  .finish = finish};
    sweep.rows = json_array();
    if (merge ? merge_rows(&sweep) : run_rows(&sweep, &over)) {
        summary_print(sweep.rows, invocation->arena);
        summary_judge(sweep.rows, sweep.shards > 1, invocation->diagnostics);
        if (sweep.output)
            rows_save(sweep.rows, sweep.output, &sweep.inputs, invocation->diagnostics);
    }
    json_decref(sweep.rows);
}
