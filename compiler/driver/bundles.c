#include "compiler/driver/bundles.h"

#include "compiler/driver/choices.h"
#include "compiler/driver/lowering.h"
#include "compiler/driver/nests.h"
#include "compiler/graph/bundles/bundles.h"

#include <string.h>

typedef struct {
    Compilation *compilation;
    StepCode code;
} Version;

typedef struct {
    const Compilation *whole;
    MemberList members;
    Version *plain, *guests; /* by member */
} Lowerer;

/* A guest is compiled to start early, whatever the target and the pins. Policy records are of
 * kernels that have the GPU to themselves. */
static void make_guest(Compilation *member, const Target *target) {
    SettingList pins = {0};
    for (size_t i = 0; i < member->parsed.schedule.count; i++)
        if (strcmp(member->parsed.schedule.items[i].key, "pdl") != 0)
            LIST_PUSH(member->arena, pins, member->parsed.schedule.items[i]);
    LIST_PUSH(member->arena, pins, (Setting){.key = "pdl", .value = "true"});
    settings_sort(pins);
    member->parsed.schedule = pins;
    member->options.is_guest = member->options.no_records = true;
    member->record = (RecordLookup){.status = RECORD_DISABLED};
    member->options.target = target;
}

/* The cubin has each guest as a kernel of its own too, for a caller's own driver. */
static void retarget(Kernel *kernel, const Target *target) {
    kernel->target = target;
    kernel->dependent_launch &= target->dependent_launch;
}

static StepCode describe(const Compilation *member) {
    const Nesting *nesting = member->nesting;
    StepCode code = {.us = nesting->schedule->us, .roofline_us = nesting->schedule->roofline_us};
    for (size_t i = 0; i < nesting->schedule->nests.count; i++)
        LIST_PUSH(member->arena, code.nests,
                  (NestCode){&nesting->nests[i].kernel, nesting->nests[i].schedule});
    return code;
}

/* Its remarks would repeat those of the member's own build. */
static bool lower_quietly(Compilation *member, const char **failure) {
    Diagnostics *aloud = member->diagnostics, *own = ARENA_NEW(member->arena, Diagnostics);
    own->arena = member->arena;
    member->diagnostics = own;
    bool lowered = driver_lower(member);
    member->diagnostics = aloud;
    *failure = lowered ? NULL : diagnostics_first_error(own);
    return lowered;
}

static const StepCode *lower_member(void *context, int number, const Target *target) {
    const Lowerer *lowerer = context;
    const Target *real = lowerer->whole->options.target;
    Version *version = &(target == real ? lowerer->plain : lowerer->guests)[number];
    if (version->compilation)
        return &version->code;
    Compilation *member = version->compilation =
        arena_copy(lowerer->whole->arena, lowerer->members.items[number], 1, sizeof *member);
    if (target != real)
        make_guest(member, target);
    if (!lower_quietly(member, &version->code.failure))
        return &version->code;
    version->code = describe(member);
    member->options.target = real;
    retarget(&member->kernel, real);
    for (size_t i = 0; i < version->code.nests.count; i++)
        retarget(&member->nesting->nests[i].kernel, real);
    return &version->code;
}

static void adopt_lowered(const Lowerer *lowerer, const Compilation *built) {
    for (size_t i = 0; built->nesting && i < lowerer->members.count; i++)
        if (built->parsed.program == lowerer->members.items[i]->parsed.program)
            lowerer->plain[i] =
                (Version){arena_copy(built->arena, built, 1, sizeof *built), describe(built)};
}

ScheduledGraph *driver_bundle(Compilation *compilation, const ScheduledGraph *graph,
                              const Compilation *const *built, size_t built_count) {
    Arena *arena = compilation->arena;
    compilation_choose_target(compilation);
    if (!choices_load(compilation))
        return NULL;
    ScheduledGraph *copy = arena_copy(arena, graph, 1, sizeof *graph);
    copy->members = (MemberList){0};
    for (size_t i = 0; i < graph->members.count; i++) {
        Compilation *member = arena_copy(arena, graph->members.items[i], 1, sizeof *member);
        member->options.target = compilation->options.target;
        member->inputs = (PathList){0};
        LIST_PUSH(arena, copy->members, member);
    }
    Lowerer lowerer = {compilation, copy->members, ARENA_ARRAY(arena, Version, copy->members.count),
                       ARENA_ARRAY(arena, Version, copy->members.count)};
    for (size_t i = 0; i < built_count; i++)
        adopt_lowered(&lowerer, built[i]);
    BundleInput input = {compilation->options.target, compilation->model, lower_member, &lowerer};
    if (!graph_bundle(copy, &input))
        return NULL;
    const Version *chosen = graph_is_persistent(copy) ? lowerer.guests : lowerer.plain;
    for (size_t i = 0; i < copy->members.count; i++)
        if (chosen[i].compilation && !chosen[i].code.failure)
            copy->members.items[i] = chosen[i].compilation;
    return copy;
}
