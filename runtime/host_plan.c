#include "runtime/host_plan.h"

#include "runtime/arguments.h"
#include "runtime/expression.h"
#include "runtime/failure.h"
#include "runtime/number.h"

#include <inttypes.h>
#include <stdlib.h>

/* What the folded range of a task is worked out from. */
typedef struct {
    const Metadata *metadata;
    const DfcTensor *tensors;
    Launch *launch;
} Reader;

/* In bytes; negative outside the tensor. */
static int64_t add_subscript(const Reader *reader, const NodeRecord *node) {
    const DfcTensor *tensor = &reader->tensors[node->place.tensor];
    int64_t subscript = reader->launch->values[node->operands[0]].integer;
    int64_t offset = reader->launch->values[node->operands[1]].integer;
    if (offset < 0 || subscript < 0 || subscript >= tensor->shape[node->place.dimension])
        return -1;
    uint64_t step = (uint64_t)dfcrt_tensor_stride(tensor, (int)node->place.dimension) *
                    (uint64_t)dfcrt_type_bytes(tensor->type);
    return (int64_t)((uint64_t)offset + (uint64_t)subscript * step);
}

static DfcScalar load(const Reader *reader, const NodeRecord *node) {
    const DfcTensor *tensor = &reader->tensors[node->place.tensor];
    int64_t offset = reader->launch->values[node->operands[0]].integer;
    size_t bytes = (size_t)dfcrt_type_bytes(tensor->type);
    if (offset < 0 || (uint64_t)offset + bytes > reader->launch->tensors[node->place.tensor].bytes)
        return reader->launch->values[node->operands[1]];
    uint64_t bits = 0;
    for (size_t i = 0; i < bytes; i++)
        bits |= (uint64_t)((const uint8_t *)tensor->data)[(size_t)offset + i] << 8 * i;
    return dfcrt_decode(tensor->type, bits);
}

static Bounds bounds_of(const RangeRecord *range, const Launch *launch) {
    return (Bounds){launch->values[range->low].integer, launch->values[range->high].integer};
}

static Bounds read_range(void *context, const int64_t *tasks) {
    const Reader *reader = context;
    const Metadata *metadata = reader->metadata;
    DfcScalar *values = reader->launch->values;
    for (uint32_t i = metadata->planning->first_node; i < metadata->node_count; i++) {
        const NodeRecord *node = &metadata->nodes[i];
        if (node->op == NODE_TASK)
            values[i].integer = tasks[node->place.dimension];
        else if (node->op == NODE_SUBSCRIPT)
            values[i].integer = add_subscript(reader, node);
        else if (node->op == NODE_LOAD)
            values[i] = load(reader, node);
        else if (node->op != NODE_CONSTANT)
            values[i] = dfcrt_evaluate_node(metadata, node, values);
    }
    return bounds_of(&metadata->planning->folded, reader->launch);
}

static TiledBounds tiled(const RangeRecord *range, const Launch *launch) {
    return (TiledBounds){bounds_of(range, launch), range->size, range->aligned};
}

static void describe_grid(TileGrid *grid, const Launch *launch, const Metadata *metadata) {
    const PlanningRecord *planning = metadata->planning;
    grid->task_count = metadata->task_count;
    for (uint32_t i = 0; i < metadata->task_count; i++)
        grid->tasks[i] = tiled(&metadata->tasks[i], launch);
    grid->bounding = planning->bounding;
    grid->folded = tiled(&planning->folded, launch);
    grid->repeats = (uint64_t)launch->values[planning->repeats].integer;
}

bool dfcrt_plan_reads(const Metadata *metadata, uint32_t tensor) {
    for (uint32_t i = 0; i < metadata->node_count; i++)
        if (metadata->nodes[i].op == NODE_LOAD && metadata->nodes[i].place.tensor == tensor)
            return true;
    return false;
}

static uint64_t records_with_checksums(uint64_t records) {
    return records + (records + PLAN_RECORD_WORDS - 1) / PLAN_RECORD_WORDS;
}

DfcStatus dfcrt_plan_measure(Launch *launch, const Metadata *metadata, DfcError *error) {
    launch->plan = (Span){0};
    if (!metadata->planning || launch->ctas == 0)
        return DFC_OK;
    TileGrid grid;
    describe_grid(&grid, launch, metadata);
    PlanRequest request = {&metadata->planning->rules, launch->ctas, dfcrt_grid_tiles(&grid), NULL};
    launch->plan_records =
        launch->ctas <= PLAN_MOST_CTAS ? records_with_checksums(dfcrt_plan_capacity(&request)) : 0;
    launch->plan.bytes = launch->plan_records * PLAN_RECORD_BYTES;
    if (launch->plan_records == 0 || launch->plan_records >= PLAN_MOST_RECORDS)
        return FAIL(error, DFC_ERROR_PLAN,
                    "a host plan cannot hold %" PRIu64 " task tiles on %u CTAs; use plan=device",
                    request.tiles, launch->ctas);
    return DFC_OK;
}

static DfcStatus check_buffer(Span given, const Launch *launch, const Metadata *metadata,
                              size_t align, DfcError *error) {
    uint64_t bytes = given.address ? given.bytes : 0;
    if (bytes < launch->plan.bytes)
        return FAIL(error, DFC_ERROR_PLAN,
                    "'%s' is planned on the host, and needs a plan buffer of %" PRIu64
                    " bytes, not %" PRIu64,
                    metadata->strings + metadata->header->name, launch->plan.bytes, bytes);
    if (given.address % align != 0)
        return FAIL(error, DFC_ERROR_PLAN,
                    "the plan buffer is at %#" PRIx64 ", which is not aligned to %zu bytes",
                    given.address, align);
    return DFC_OK;
}

static DfcStatus check_readable(const Reader *reader, DfcError *error) {
    const Metadata *metadata = reader->metadata;
    for (uint32_t i = 0; i < metadata->tensor_count; i++)
        if (dfcrt_plan_reads(metadata, i) && !reader->tensors[i].data &&
            reader->launch->tensors[i].bytes != 0)
            return FAIL(error, DFC_ERROR_ARGUMENT,
                        "planning reads '%s' in host memory, but its address is NULL",
                        metadata->strings + metadata->tensors[i].name);
    return DFC_OK;
}

static DfcStatus make_plan(PlanRecord *plan, Reader *reader, DfcError *error) {
    TileGrid grid;
    describe_grid(&grid, reader->launch, reader->metadata);
    grid.range_at = read_range;
    grid.context = reader;
    uint64_t tiles = dfcrt_grid_tiles(&grid);
    uint32_t *chunks = malloc((tiles + 1) * sizeof *chunks);
    if (chunks)
        dfcrt_grid_measure(&grid, chunks, tiles);
    PlanRequest request = {&reader->metadata->planning->rules, reader->launch->ctas, tiles, chunks};
    bool made = chunks && dfcrt_plan_make(plan, &request);
    free(chunks);
    return made ? DFC_OK : FAIL(error, DFC_ERROR_MEMORY, "out of memory");
}

static uint32_t checksum_of(const PlanRecord *plan, uint32_t number) {
    uint32_t checksum = PLAN_CHECKSUM_SEED + number;
    for (int i = 0; i < PLAN_RECORD_WORDS; i++) {
        checksum = (checksum ^ plan[number].words[i]) * PLAN_CHECKSUM_FACTOR;
        checksum ^= checksum >> 16;
    }
    return checksum;
}

/* Returns the plan's length in bytes, checksums included. */
static size_t append_checksums(PlanRecord *plan) {
    uint32_t records = plan->header.records;
    for (uint32_t i = 0; i < records; i++)
        plan[records + i / PLAN_RECORD_WORDS].words[i % PLAN_RECORD_WORDS] = checksum_of(plan, i);
    return records * (PLAN_RECORD_BYTES + sizeof(uint32_t));
}

DfcStatus dfcrt_plan_call(size_t *used, void *plan, size_t bytes, Launch *launch,
                          const Metadata *metadata, const DfcArguments *arguments,
                          DfcError *error) {
    Reader reader = {metadata, arguments->tensors, launch};
    *used = 0;
    if (launch->plan.bytes == 0)
        return DFC_OK;
    TRY(check_buffer((Span){(uintptr_t)plan, bytes}, launch, metadata, sizeof(uint32_t), error));
    TRY(check_readable(&reader, error));
    TRY(make_plan(plan, &reader, error));
    *used = append_checksums(plan);
    return DFC_OK;
}

DfcStatus dfcrt_plan_place(Launch *launch, const Metadata *metadata, const DfcArguments *arguments,
                           Span workspace, DfcError *error) {
    Span given = {(uintptr_t)arguments->plan, arguments->plan_bytes};
    if (launch->plan.bytes == 0)
        return DFC_OK;
    TRY(check_buffer(given, launch, metadata, PLAN_RECORD_BYTES, error));
    launch->plan.address = given.address;
    if ((launch->workspace_bytes != 0 && spans_meet(launch->plan, workspace)) ||
        spans_meet(launch->plan, launch->trace))
        return FAIL(error, DFC_ERROR_PLAN, "the plan overlaps the workspace or the trace buffer");
    for (uint32_t i = 0; i < metadata->tensor_count; i++)
        if (spans_meet(launch->plan, launch->tensors[i]))
            return FAIL(error, DFC_ERROR_PLAN, "the plan overlaps '%s'",
                        metadata->strings + metadata->tensors[i].name);
    return DFC_OK;
}
