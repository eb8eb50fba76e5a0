/* Cubins, and their metadata alone: the runtime finds it, checks it, and prepares and plans a
 * launch by it. */
#include "tests/fuzz/fuzz.h"

#include "runtime/cubin.h"
#include "runtime/host_plan.h"
#include "runtime/nests.h"
#include "tests/fuzz/launches.h"

enum { SMS = 132, MOST_BYTES = 1 << 20 };

/* The tensors that planning reads get memory, filled from the input. */
static void plan(Launch *launch, const Metadata *metadata, DfcArguments arguments, Fuzz *fuzz) {
    DfcTensor *tensors =
        arena_copy(fuzz->arena, arguments.tensors, arguments.tensor_count, sizeof *tensors);
    for (uint32_t i = 0; i < metadata->tensor_count; i++) {
        size_t length = launch->tensors[i].bytes;
        if (!dfcrt_plan_reads(metadata, i))
            continue;
        if (length > MOST_BYTES)
            return;
        char *bytes = ARENA_ARRAY(fuzz->arena, char, length);
        for (size_t at = 0; at < length; at++)
            bytes[at] = fuzz->input.bytes[at % fuzz->input.length];
        tensors[i].data = bytes;
    }
    arguments.tensors = tensors;
    size_t bytes = launch->plan.bytes;
    if (bytes <= MOST_BYTES)
        dfcrt_plan_call(&bytes, ARENA_ARRAY(fuzz->arena, PlanRecord, launch->plan_records), bytes,
                        launch, metadata, &arguments, &(DfcError){0});
}

static bool open_copy(Metadata *metadata, EmbeddedMetadata found, Fuzz *fuzz) {
    const void *blob = arena_copy(fuzz->arena, found.bytes, found.size, 1);
    return dfcrt_metadata_open(metadata, blob, found.size, &(DfcError){0}) == DFC_OK;
}

static void prepare_nests(NestedCall *call, Fuzz *fuzz) {
    const Metadata *entry = call->entry;
    for (uint32_t i = 0; i < entry->nest_count; i++) {
        const char *name =
            arena_format(fuzz->arena, NEST_FORMAT, entry->strings + entry->header->name, i);
        Metadata *nest = ARENA_NEW(fuzz->arena, Metadata);
        EmbeddedMetadata found;
        if (dfcrt_cubin_find(&found, fuzz->input.bytes, fuzz->input.length, name, NULL) != DFC_OK ||
            !open_copy(nest, found, fuzz) || !dfcrt_nest_fits(nest, entry))
            return;
        call->nests[i] = nest;
        call->sms[i] = SMS;
    }
    dfcrt_nests_prepare(call, fuzz_workspace(), &(DfcError){0});
}

void fuzz_one(Fuzz *fuzz) {
    EmbeddedMetadata found;
    Metadata metadata;
    DfcError error;
    if (dfcrt_cubin_find(&found, fuzz->input.bytes, fuzz->input.length, NULL, &error) != DFC_OK)
        found = (EmbeddedMetadata){.bytes = fuzz->input.bytes, .size = fuzz->input.length};
    if (!open_copy(&metadata, found, fuzz))
        return;
    Launch *launch = ARENA_NEW(fuzz->arena, Launch);
    DfcArguments arguments = fuzz_arguments(&metadata, fuzz->arena);
    if (metadata.nest_count) {
        prepare_nests(&(NestedCall){&metadata, .arguments = &arguments, .whole = launch}, fuzz);
        return;
    }
    if (dfcrt_launch_prepare(launch, &metadata, &arguments, SMS, fuzz_workspace(), &error) !=
        DFC_OK)
        return;
    for (uint32_t i = 0; i < metadata.parameter_count; i++)
        dfcrt_launch_parameter(launch, &metadata.parameters[i]);
    plan(launch, &metadata, arguments, fuzz);
}
