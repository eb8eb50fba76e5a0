#include "cmd/sweep/summary.h"

#include "compiler/search/options.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

/* The rows of one program under one set of defines. */
typedef struct {
    const char *title;
    LIST(Row) rows;
    const Row *fastest; /* or NULL */
} Group;

typedef LIST(Group) GroupList;

static bool are_of_one_program(const Row *one, const Row *other) {
    return strcmp(one->file, other->file) == 0 && json_equal(one->defines, other->defines);
}

static GroupList group_rows(json_t *rows, Arena *arena) {
    GroupList groups = {0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        Row row;
        row_read(&row, json_array_get(rows, i));
        if (!groups.count || !are_of_one_program(&row, groups.items[groups.count - 1].rows.items)) {
            const char *defines = row_settings(row.defines, arena);
            LIST_PUSH(arena, groups,
                      (Group){.title = arena_format(arena, "%s%s%s", row.program,
                                                    *defines ? " " : "", defines)});
        }
        LIST_PUSH(arena, groups.items[groups.count - 1].rows, row);
    }
    for (Group *group = groups.items; group < groups.items + groups.count; group++)
        for (const Row *row = group->rows.items; row < group->rows.items + group->rows.count; row++)
            if (row->milliseconds > 0 &&
                (!group->fastest || row->milliseconds < group->fastest->milliseconds))
                group->fastest = row;
    return groups;
}

static const char *figure(const char *format, double number, Arena *arena) {
    return number > 0 ? arena_format(arena, format, number) : "-";
}

static const char *run_status(const Row *row) {
    return !row->built || !row->device ? "-" : row->right ? "ok" : row->wrong ? "WRONG" : "failed";
}

static void print_group(const Group *group, Arena *arena) {
    static const char format[] = "  %-*s  %-6s  %-6s  %9s  %7s  %7s%s%s\n";
    const Row *rows = group->rows.items;
    int width = (int)strlen("schedule");
    for (size_t i = 0; i < group->rows.count; i++)
        width = (int)fmax(width, (double)strlen(row_settings(rows[i].schedule, arena)));
    printf("%s for %s%s%s\n", group->title, rows->target, rows->device ? ", on " : "",
           rows->device ? rows->device : "");
    printf(format, width, "schedule", "build", "run", "time (ms)", "TFLOP/s", "GB/s", "  ",
           "error");
    for (const Row *row = rows; row < rows + group->rows.count; row++)
        printf(format, width, row_settings(row->schedule, arena), row->built ? "ok" : "failed",
               run_status(row), figure("%.4f", row->milliseconds, arena),
               figure("%.1f", row->teraflops, arena),
               figure("%.0f", row->gigabytes_per_second, arena), row->error ? "  " : "",
               row->error ? row->error : "");
    if (group->fastest)
        printf("  fastest: %s\n", row_settings(group->fastest->schedule, arena));
    putchar('\n');
}

typedef struct {
    int tried, built, right, timed_groups;
    double log_slowdown; /* summed over the groups, of its best row against the group's */
} Tally;

static void add_group(Tally *tally, const Group *group, bool by_waves, const char *name) {
    double best = INFINITY;
    for (const Row *row = group->rows.items; row < group->rows.items + group->rows.count; row++) {
        const char *own = by_waves ? row->waves : row->pipeline;
        if (!own || strcmp(own, name) != 0)
            continue;
        tally->tried++;
        tally->built += row->built;
        tally->right += row->right;
        best = row->milliseconds > 0 ? fmin(best, row->milliseconds) : best;
    }
    if (isfinite(best)) {
        tally->timed_groups++;
        tally->log_slowdown += log(best / group->fastest->milliseconds);
    }
}

/* The names start with "auto". */
static void print_totals(const GroupList *groups, bool by_waves, Arena *arena) {
    printf("%-18s  tried  built  right  time / fastest\n",
           by_waves ? "wave scheduler" : "pipeline");
    for (const char *const *name = (by_waves ? waves_names : pipeline_names) + 1; *name; name++) {
        Tally tally = {0};
        for (size_t i = 0; i < groups->count; i++)
            add_group(&tally, &groups->items[i], by_waves, *name);
        double slowdown = tally.timed_groups ? exp(tally.log_slowdown / tally.timed_groups) : 0;
        if (tally.tried)
            printf("  %-16s  %5d  %5d  %5s  %14s\n", *name, tally.tried, tally.built,
                   groups->items->rows.items->device ? arena_format(arena, "%d", tally.right) : "-",
                   figure("%.3f", slowdown, arena));
    }
}

void summary_print(json_t *rows, Arena *arena) {
    GroupList groups = group_rows(rows, arena);
    for (size_t i = 0; i < groups.count; i++)
        print_group(&groups.items[i], arena);
    print_totals(&groups, true, arena);
    print_totals(&groups, false, arena);
}

void summary_judge(json_t *rows, bool is_shard, Diagnostics *diagnostics) {
    GroupList groups = group_rows(rows, diagnostics->arena);
    for (const Group *group = groups.items; group < groups.items + groups.count; group++) {
        bool works = false;
        for (const Row *row = group->rows.items; row < group->rows.items + group->rows.count;
             row++) {
            works |= row_works(row);
            if (row->wrong)
                diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "%s gives wrong results with %s",
                         group->title, row_settings(row->schedule, diagnostics->arena));
        }
        if (!works && !is_shard)
            diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "no schedule works for %s",
                     group->title);
    }
    long long found = (long long)json_array_size(rows);
    long long total = groups.count ? groups.items->rows.items->total : 1;
    if (!is_shard && found < total)
        diagnose_error(diagnostics, NOWHERE, "merge the files of all its shards",
                       found ? "the sweep has only %lld of its %lld rows" : "the sweep has no rows",
                       found, total);
}
