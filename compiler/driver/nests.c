#include "compiler/driver/nests.h"

#include "compiler/analysis/analysis.h"
#include "compiler/cost/bundle_time.h"
#include "compiler/report/lowered.h"
#include "compiler/support/json.h"
#include "ir/index/build.h"
#include "runtime/host_plan.h"

#include <string.h>

_Static_assert((int)MOST_NESTS == (int)METADATA_MAX_NESTS, "a launch can run every schedule");

/* These say what a caller may rely on, so they hold for every nest. */
static SettingList promises_among(SettingList pins, Arena *arena) {
    static const char *const keys[] = {"batch_invariant", "pdl"};
    SettingList kept = {0};
    for (size_t i = 0; i < pins.count; i++)
        for (size_t key = 0; key < COUNT_OF(keys); key++)
            if (strcmp(pins.items[i].key, keys[key]) == 0)
                LIST_PUSH(arena, kept, pins.items[i]);
    return kept;
}

/* Short nests start while the one before ends, unless a pin says whether to. */
static bool overlaps_earlier_nest(const LowerInput *whole, const Schedule *schedule, int nest) {
    bool overlaps = nest > 0 && launches_count(whole->model, schedule->us, schedule->nests.count);
    for (size_t i = 0; i < whole->schedule.count; i++)
        overlaps &= strcmp(whole->schedule.items[i].key, "pdl") != 0;
    for (size_t i = 0; i < schedule->nests.count; i++)
        overlaps &= !schedule->nests.items[i].partner;
    return overlaps;
}

static LowerInput input_of(const LowerInput *whole, const Schedule *schedule, int nest,
                           Arena *arena) {
    LowerInput input = nest_input(whole, schedule, nest);
    memcpy(input.listings, whole->listings, sizeof input.listings);
    if (nest != schedule->lead) {
        input.schedule = promises_among(input.schedule, arena);
        input.record = (RecordLookup){.status = RECORD_DISABLED};
        input.marked = NULL;
    }
    if (overlaps_earlier_nest(whole, schedule, nest)) {
        input.schedule.capacity = input.schedule.count; /* copies on a push */
        LIST_PUSH(arena, input.schedule, (Setting){.key = "pdl", .value = "true"});
    }
    return input;
}

static bool are_alike(const Diagnostic *one, const Diagnostic *other) {
    return one->location.file == other->location.file &&
           one->location.line == other->location.line &&
           one->location.column == other->location.column && one->severity == other->severity &&
           strcmp(one->message, other->message) == 0;
}

/* Drops those from `own` on that repeat one between `first` and `own`. */
static void drop_repeats(Diagnostics *diagnostics, size_t first, size_t own) {
    Diagnostic *items = diagnostics->list.items;
    size_t kept = own;
    for (size_t i = own; i < diagnostics->list.count; i++) {
        bool repeats = false;
        for (size_t earlier = first; earlier < own; earlier++)
            repeats |= are_alike(&items[earlier], &items[i]);
        if (!repeats)
            items[kept++] = items[i];
    }
    diagnostics->list.count = kept;
}

static const Program *renamed(const Program *program, const char *name) {
    Program *copy = program_copy(program);
    copy->name = name;
    return copy;
}

static const Program *as_nest(const Program *program, const char *entry, size_t nest) {
    return renamed(program, arena_format(program->arena, NEST_FORMAT, entry, (unsigned)nest));
}

static bool lower_nest(Compilation *compilation, const LowerInput *whole, int number,
                       Diagnostics *diagnostics) {
    Arena *arena = compilation->arena;
    const Schedule *schedule = compilation->nesting->schedule;
    LowerInput input = input_of(whole, schedule, number, arena);
    if (schedule_is_split(schedule))
        input.program = as_nest(input.program, whole->program->name, (size_t)number);
    Lowered lowered = {0};
    if (!lower(&lowered, &input, arena, diagnostics))
        return false;
    LoweredNest *nest = &compilation->nesting->nests[number];
    *nest = (LoweredNest){lowered.emitted.kernel, lowered.schedule, .decisions.arena = arena};
    if (compilation->source_path)
        LIST_PUSH(arena, nest->kernel.sources,
                  (NamedSource){compilation->source, compilation->source_path});
    json_write(report_lowered(&lowered, &input), JSON_COMPACT, &nest->decisions);
    if (number == schedule->lead) {
        compilation->decisions = nest->decisions;
        compilation->selection = lowered.selection;
    }
    return true;
}

/* Each takes the first buffer that holds nothing in any nest of its lifetime. */
static void share_buffers(Split *split, Arena *arena) {
    uint64_t *busy = ARENA_ARRAY(arena, uint64_t, split->temporaries.count);
    for (size_t i = 0; i < split->temporaries.count; i++) {
        Temporary *temporary = &split->temporaries.items[i];
        uint64_t life = temporary_lifetime(temporary);
        int buffer = life ? 0 : (int)i;
        while ((size_t)buffer < i && (!busy[buffer] || (busy[buffer] & life)))
            buffer++;
        temporary->buffer = buffer;
        busy[buffer] |= life;
    }
}

/* A call without tasks reads nothing, so a nest that lacks the empty task must not run either. But
 * an output that starts at 0 gets its zeros from such nests. */
static const Value *only_with_tasks(Program *program, const Program *written,
                                    const Value *condition) {
    for (size_t i = 0; i < written->tensors.count; i++)
        if (written->tensors.items[i].starts_at_zero)
            return condition;
    FOR_EACH_INDEX (task, written->tasks) {
        const Index *index = &written->indices.items[task];
        if (!is_known_at_launch(written, index->low) || !is_known_at_launch(written, index->high))
            continue;
        const Value *some = value_binary(program, OP_LESS, index->low, index->high);
        condition = condition ? value_binary(program, OP_AND, condition, some) : some;
    }
    return condition;
}

static Split describe_split(const Schedule *schedule, const Program *written, Arena *arena) {
    Program *interface = program_copy(schedule->program);
    Split split = {.program = interface, .lead = schedule->lead};
    size_t first = (size_t)schedule->first_temporary;
    for (size_t i = first; i < schedule->program->tensors.count; i++)
        LIST_PUSH(arena, split.temporaries,
                  (Temporary){.tensor = &schedule->program->tensors.items[i]});
    for (size_t nest = 0; nest < schedule->nests.count; nest++) {
        LIST_PUSH(arena, split.conditions,
                  only_with_tasks(interface, written, schedule->nests.items[nest].condition));
        NestContents contents = nest_contents(schedule->nests.items[nest].program);
        NumberList uses[] = {contents.reads, contents.writes};
        for (const NumberList *used = uses; used < uses + COUNT_OF(uses); used++)
            for (size_t i = 0; i < used->count; i++)
                if ((size_t)used->items[i] >= first)
                    split.temporaries.items[(size_t)used->items[i] - first].nests |= (uint64_t)1
                                                                                     << nest;
    }
    share_buffers(&split, arena);
    return split;
}

/* The host plans before any nest has run. */
static bool check_planning(const Kernel *lead, int first_temporary, Diagnostics *diagnostics) {
    MetadataBlob blob;
    Metadata metadata;
    if (!lead->planning)
        return true;
    if (!metadata_write(&blob, lead, "", diagnostics->arena, diagnostics))
        return false;
    dfcrt_metadata_open(&metadata, blob.bytes, blob.size, NULL);
    for (uint32_t i = (uint32_t)first_temporary; i < metadata.tensor_count; i++)
        if (dfcrt_plan_reads(&metadata, i))
            return diagnose_error(diagnostics, lead->program->tensors.items[i].location,
                                  "set plan=device",
                                  "the host cannot plan from '%s', which the GPU computes",
                                  lead->program->tensors.items[i].name);
    return true;
}

static Kernel entry_of(const Nesting *nesting, const LowerInput *whole) {
    Kernel entry = {.program = whole->program, .target = whole->target};
    for (size_t i = 0; i < nesting->schedule->nests.count; i++)
        if (entry.shared_bytes < nesting->nests[i].kernel.shared_bytes)
            entry.shared_bytes = nesting->nests[i].kernel.shared_bytes;
    return entry;
}

/* A record that pins `nests` was timed with the nests that the search gives without a record. */
static const Schedule *search(const LowerInput *whole, Arena *arena, Diagnostics *diagnostics) {
    LowerInput *input = arena_copy(arena, whole, 1, sizeof *whole);
    if (whole->record.schedule && strstr(whole->record.schedule, "nests="))
        input->record = (RecordLookup){.status = RECORD_DISABLED};
    return schedule_search(input, diagnostics);
}

bool nests_lower(Compilation *compilation, const LowerInput *whole, Diagnostics *diagnostics) {
    Arena *arena = compilation->arena;
    const Schedule *schedule = search(whole, arena, diagnostics);
    if (!schedule)
        return false;
    Nesting *nesting = compilation->nesting = ARENA_NEW(arena, Nesting);
    *nesting = (Nesting){schedule, .nests = ARENA_ARRAY(arena, LoweredNest, schedule->nests.count)};
    size_t first = diagnostics->list.count;
    for (int nest = 0; nest < (int)schedule->nests.count; nest++) {
        size_t own = diagnostics->list.count;
        bool lowered = lower_nest(compilation, whole, nest, diagnostics);
        drop_repeats(diagnostics, first, own);
        if (!lowered)
            return false;
    }
    if (!schedule_is_split(schedule)) {
        compilation->kernel = nesting->nests->kernel;
        return true;
    }
    if (!check_planning(&nesting->nests[schedule->lead].kernel, schedule->first_temporary,
                        diagnostics))
        return false;
    nesting->split = describe_split(schedule, whole->program, arena);
    compilation->kernel = entry_of(nesting, whole);
    return true;
}

void nests_rename(Compilation *compilation, const char *name) {
    const Nesting *nesting = compilation->nesting;
    compilation->kernel.program = renamed(compilation->kernel.program, name);
    for (size_t i = 0; i < nesting->split.conditions.count; i++)
        nesting->nests[i].kernel.program = as_nest(nesting->nests[i].kernel.program, name, i);
}

const Kernel *nests_lead(const Compilation *compilation) {
    const Nesting *nesting = compilation->nesting;
    return schedule_is_split(nesting->schedule) ? &nesting->nests[nesting->schedule->lead].kernel
                                                : &compilation->kernel;
}

bool nests_write_metadata(MetadataBlob *blob, const Compilation *compilation,
                          const char *fingerprint) {
    return metadata_write_entry(blob, &compilation->kernel, &compilation->nesting->split,
                                fingerprint, compilation->arena, compilation->diagnostics);
}

bool nests_keep_metadata(Compilation *compilation, MetadataBlob *blob) {
    const char *fingerprint = compilation->fingerprint ? compilation->fingerprint : "";
    if (!nests_write_metadata(blob, compilation, fingerprint))
        return false;
    compilation->metadata = (Text){.arena = compilation->arena};
    text_append(&compilation->metadata, blob->bytes, blob->size);
    return true;
}
