#include "compiler/driver/lowering.h"

#include "compiler/driver/choices.h"
#include "compiler/driver/nests.h"
#include "compiler/workload/workload.h"
#include "ir/index/bounds.h"

static bool lower_under(Compilation *compilation, SettingList schedule, Diagnostics *diagnostics) {
    Arena *arena = compilation->arena;
    choices_profile(compilation);
    LowerInput input = {
        .program = bounded_by_rooms(compilation->parsed.program),
        .target = compilation->options.target,
        .schedule = schedule,
        .parsed = &compilation->parsed,
        .profile = compilation->profile,
        .sizes = workload_sizes(&compilation->parsed, arena),
        .workload_fingerprint = compilation->workload_fingerprint,
        .model = compilation->model,
        .record = compilation->record,
        .marked = compilation->parsed.marked ? compilation->parsed.marked->program : NULL,
    };
    for (Level level = 0; level < LEVEL_COUNT; level++)
        input.listings[level] = compilation_begin_listing(compilation, OUTPUT_SCHEDULE + level);
    if (!nests_lower(compilation, &input, diagnostics))
        return false;
    if (input.listings[LEVEL_SCHEDULE]) {
        Text kernels = *input.listings[LEVEL_SCHEDULE];
        Text *listing = compilation_begin_output(compilation, OUTPUT_SCHEDULE);
        schedule_print(compilation->nesting->schedule, listing);
        text_append(listing, kernels.bytes, kernels.length);
    }
    return true;
}

/* The user's pins go over the record's. A record whose pins cannot be had is a miss. */
static bool lower_as_recorded(Compilation *compilation) {
    Arena *arena = compilation->arena;
    RecordLookup *record = &compilation->record;
    SettingList pins = choices_read_pins(record->schedule, arena);
    for (size_t i = 0; i < compilation->parsed.schedule.count; i++)
        LIST_PUSH(arena, pins, compilation->parsed.schedule.items[i]);
    Diagnostics own = {.arena = arena};
    if (!lower_under(compilation, pins, &own)) {
        record->status = RECORD_MISS;
        record->rejection_reason = diagnostics_first_error(&own);
        return false;
    }
    for (size_t i = 0; i < own.list.count; i++)
        LIST_PUSH(compilation->diagnostics->arena, compilation->diagnostics->list,
                  own.list.items[i]);
    return true;
}

bool lowering_run(Compilation *compilation) {
    const RecordLookup *record = &compilation->record;
    return (record->status == RECORD_HIT && record->schedule && lower_as_recorded(compilation)) ||
           lower_under(compilation, compilation->parsed.schedule, compilation->diagnostics);
}

bool driver_require_kernel(const Compilation *compilation) {
    return !compilation->graph ||
           diagnose_error(compilation->diagnostics, (Location){.file = compilation->source},
                          "name the program of one of its steps",
                          "this is a graph, where one kernel is needed");
}

bool driver_lower(Compilation *compilation) {
    MetadataBlob blob;
    compilation_choose_target(compilation);
    return driver_require_kernel(compilation) && choices_load(compilation) &&
           lowering_run(compilation) && nests_keep_metadata(compilation, &blob);
}
