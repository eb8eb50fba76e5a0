#include "runtime/prepare.h"

#include "runtime/arguments.h"
#include "runtime/failure.h"
#include "runtime/host_plan.h"
#include "runtime/number.h"
#include "runtime/overlap.h"
#include "runtime/trace.h"

#include <inttypes.h>

enum { MAP_ALIGN = 16, MAP_STRIDE_BITS = 40, MAP_EXTENT_BITS = 32, REGION_BITS = 48 };

static const char *tensor_name(const Metadata *metadata, uint32_t index) {
    return metadata->strings + metadata->tensors[index].name;
}

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* `limit` is the value of the header's `cta_limit`, or INT64_MAX. */
static uint32_t count_ctas(const MetadataHeader *header, int sms, int64_t limit) {
    int64_t size = header->cluster, clusters = INT32_MAX / size;
    if (header->ctas_per_sm != 0) {
        int64_t resident =
            header->ctas_per_sm * least(sms, header->most_sms ? header->most_sms : INT32_MAX);
        clusters = least(clusters, resident > size ? resident / size : 1);
    }
    clusters = least(clusters, limit > 0 ? (limit - 1) / size + 1 : 0);
    return (uint32_t)(clusters * size);
}

static bool is_constant(const Metadata *metadata, NodeIndex node) {
    return metadata->nodes[node].op == NODE_CONSTANT;
}

static uint64_t constant_at(const Metadata *metadata, NodeIndex node) {
    return (uint64_t)metadata->nodes[node].constant.integer;
}

bool dfcrt_counters_vary(const Metadata *metadata) {
    if (!metadata_has_counters(metadata))
        return false;
    const RegionRecord *counters = &metadata->regions[0];
    NodeIndex limit = metadata->header->cta_limit;
    bool grid_varies = limit != METADATA_NONE && !is_constant(metadata, limit);
    return !is_constant(metadata, counters->bytes) ||
           !is_constant(metadata, counters->bytes_per_cta) ||
           (grid_varies && constant_at(metadata, counters->bytes_per_cta) != 0);
}

uint64_t dfcrt_fixed_counter_bytes(const Metadata *metadata, int sms) {
    if (!metadata_has_counters(metadata) || dfcrt_counters_vary(metadata))
        return 0;
    const RegionRecord *counters = &metadata->regions[0];
    NodeIndex limit = metadata->header->cta_limit;
    bool limited = limit != METADATA_NONE && is_constant(metadata, limit);
    uint32_t ctas = count_ctas(metadata->header, sms,
                               limited ? (int64_t)constant_at(metadata, limit) : INT64_MAX);
    return workspace_padded(constant_at(metadata, counters->bytes) +
                            constant_at(metadata, counters->bytes_per_cta) * ctas);
}

static bool measure_region(const Launch *launch, const RegionRecord *region, uint64_t *bytes) {
    if (region->kind == SPACE_SNAPSHOT) {
        *bytes = launch->tensors[region->tensor].bytes;
        return true;
    }
    return !__builtin_mul_overflow(launch->values[region->bytes_per_cta].integer, launch->ctas,
                                   bytes) &&
           !__builtin_add_overflow(*bytes, launch->values[region->bytes].integer, bytes) &&
           *bytes >> REGION_BITS == 0;
}

DfcStatus dfcrt_launch_measure(Launch *launch, const Metadata *metadata,
                               const DfcArguments *arguments, int sms, DfcError *error) {
    TRY(dfcrt_arguments_bind(launch, metadata, arguments, error));
    return dfcrt_launch_size(launch, metadata, sms, error);
}

DfcStatus dfcrt_launch_size(Launch *launch, const Metadata *metadata, int sms, DfcError *error) {
    NodeIndex limit = metadata->header->cta_limit;
    launch->ctas = count_ctas(metadata->header, sms,
                              limit == METADATA_NONE ? INT64_MAX : launch->values[limit].integer);
    launch->workspace_bytes = launch->temporary_bytes = 0;
    for (uint32_t i = 0; i < metadata->region_count; i++) {
        uint64_t bytes = 0;
        if (launch->ctas != 0 && !measure_region(launch, &metadata->regions[i], &bytes))
            return FAIL(error, DFC_ERROR_WORKSPACE,
                        "these sizes need a workspace of 2^%d bytes or more", REGION_BITS);
        launch->regions[i].bytes = bytes;
        launch->workspace_bytes += workspace_padded(bytes);
    }
    launch->counter_bytes =
        metadata_has_counters(metadata) ? workspace_padded(launch->regions[0].bytes) : 0;
    launch->round = 0;
    launch->rounds = metadata->planning ? dfcrt_plan_launches(&metadata->planning->rules) : 1;
    return dfcrt_plan_measure(launch, metadata, error);
}

static DfcStatus place_tensors(Launch *launch, const Metadata *metadata, const DfcTensor *tensors,
                               DfcError *error) {
    for (uint32_t i = 0; i < metadata->tensor_count; i++) {
        Span *span = &launch->tensors[i];
        span->address = (uintptr_t)tensors[i].data;
        if (span->bytes == 0)
            continue;
        if (span->address == 0)
            return FAIL(error, DFC_ERROR_ARGUMENT, "'%s' is not empty, but its address is NULL",
                        tensor_name(metadata, i));
        if (span->address % metadata->tensors[i].align != 0)
            return FAIL(error, DFC_ERROR_ARGUMENT,
                        "'%s' is at %#" PRIx64 ", which is not aligned to %u bytes",
                        tensor_name(metadata, i), span->address, metadata->tensors[i].align);
    }
    return DFC_OK;
}

static DfcStatus check_written(const Launch *launch, const Metadata *metadata,
                               const DfcTensor *tensors, uint32_t index, DfcError *error) {
    if (metadata->tensors[index].strided && launch->tensors[index].bytes != 0 &&
        dfcrt_tensor_overlaps_itself(&tensors[index]))
        return FAIL(error, DFC_ERROR_ARGUMENT,
                    "'%s' is written, but its strides make its elements overlap",
                    tensor_name(metadata, index));
    for (uint32_t other = 0; other < metadata->tensor_count; other++)
        if (other != index && spans_meet(launch->tensors[index], launch->tensors[other]) &&
            dfcrt_tensors_overlap(&tensors[index], &tensors[other]))
            return FAIL(error, DFC_ERROR_ARGUMENT, "'%s' is written, but overlaps '%s'",
                        tensor_name(metadata, index), tensor_name(metadata, other));
    return DFC_OK;
}

DfcStatus dfcrt_workspace_check(const Launch *launch, const Metadata *metadata, Span workspace,
                                DfcError *error) {
    uint64_t bytes = workspace.address ? workspace.bytes : 0;
    if (bytes < launch->workspace_bytes)
        return FAIL(error, DFC_ERROR_WORKSPACE,
                    "the workspace has %" PRIu64 " bytes, but this launch needs %" PRIu64, bytes,
                    launch->workspace_bytes);
    if (workspace.address % WORKSPACE_ALIGN != 0)
        return FAIL(error, DFC_ERROR_WORKSPACE,
                    "the workspace is at %#" PRIx64 ", which is not aligned to %d bytes",
                    workspace.address, WORKSPACE_ALIGN);
    for (uint32_t i = 0; i < metadata->tensor_count; i++)
        if (spans_meet(workspace, launch->tensors[i]))
            return FAIL(error, DFC_ERROR_WORKSPACE, "the workspace overlaps '%s'",
                        tensor_name(metadata, i));
    return DFC_OK;
}

/* The counters start the workspace and all else ends it, so that what lies between may hold the
 * counters of the kernel's alternatives, or of a graph's other kernels. */
static void place_regions(Launch *launch, const Metadata *metadata, Span workspace) {
    uint64_t end = workspace_end(workspace) - launch->temporary_bytes;
    for (uint32_t i = metadata->region_count; i-- > 0;) {
        end -= workspace_padded(launch->regions[i].bytes);
        bool counters = metadata->regions[i].kind == SPACE_COUNTERS;
        launch->regions[i].address = counters ? workspace.address : end;
    }
}

static bool map_is_empty(const Launch *launch, const MapRecord *record) {
    bool empty = launch->tensors[record->tensor].bytes == 0;
    for (uint32_t i = 0; i < record->rank; i++)
        empty |= launch->values[record->extents[i]].integer <= 0;
    return empty;
}

static DfcStatus describe_map(Launch *launch, const Metadata *metadata, uint32_t index,
                              DfcError *error) {
    const MapRecord *record = &metadata->maps[index];
    const TensorRecord *tensor = &metadata->tensors[record->tensor];
    MapDescription *map = &launch->maps[index];
    *map = (MapDescription){.address = launch->tensors[record->tensor].address,
                            .element_bytes = (uint32_t)dfcrt_type_bytes(tensor->type),
                            .rank = record->rank,
                            .swizzle_bytes = record->swizzle_bytes,
                            .promotion_bytes = record->promotion_bytes,
                            .empty = map_is_empty(launch, record)};
    if (map->empty)
        map->address = tensor->role == DFC_INPUT ? offsetof(MetadataHeader, zeros)
                                                 : offsetof(MetadataHeader, sink);
    for (uint32_t i = 0; i < record->rank; i++) {
        uint64_t extent = map->empty ? 1 : (uint64_t)launch->values[record->extents[i]].integer;
        uint64_t stride = (uint64_t)launch->values[record->strides[i]].integer * map->element_bytes;
        /* The driver judges even a stride that is never taken. */
        if (i == 0 || extent == 1)
            stride = i == 0 ? map->element_bytes : MAP_ALIGN;
        if (extent >> MAP_EXTENT_BITS || stride >> MAP_STRIDE_BITS || (i && stride % MAP_ALIGN))
            return FAIL(error, DFC_ERROR_ARGUMENT,
                        "TMA cannot take '%s' as %" PRIu64 " steps of %" PRIu64 " bytes",
                        tensor_name(metadata, record->tensor), extent, stride);
        map->extents[i] = extent;
        map->strides[i] = stride;
        map->box[i] = record->box[i];
    }
    return DFC_OK;
}

DfcStatus dfcrt_addresses_check(Launch *launch, const Metadata *metadata,
                                const DfcArguments *arguments, Span workspace, DfcError *error) {
    TRY(place_tensors(launch, metadata, arguments->tensors, error));
    for (uint32_t i = 0; i < metadata->tensor_count; i++)
        if (metadata->tensors[i].role != DFC_INPUT)
            TRY(check_written(launch, metadata, arguments->tensors, i, error));
    return launch->workspace_bytes ? dfcrt_workspace_check(launch, metadata, workspace, error)
                                   : DFC_OK;
}

bool dfcrt_address_is_sound(const Launch *launch, const Metadata *metadata,
                            const DfcArguments *arguments, uint32_t index, Span workspace) {
    Span span = launch->tensors[index];
    const TensorRecord *records = metadata->tensors;
    if (span.bytes == 0)
        return true;
    if (span.address == 0 || span.address % records[index].align != 0 ||
        spans_meet(span, workspace))
        return false;
    for (uint32_t other = 0; other < metadata->tensor_count; other++)
        if (spans_meet(span, launch->tensors[other]) && other != index &&
            (records[index].role != DFC_INPUT || records[other].role != DFC_INPUT) &&
            dfcrt_tensors_overlap(&arguments->tensors[index], &arguments->tensors[other]))
            return false;
    return true;
}

DfcStatus dfcrt_launch_place(Launch *launch, const Metadata *metadata,
                             const DfcArguments *arguments, Span workspace, DfcError *error) {
    place_regions(launch, metadata, workspace);
    TRY(dfcrt_trace_place(launch, metadata, arguments, workspace, error));
    TRY(dfcrt_plan_place(launch, metadata, arguments, workspace, error));
    for (uint32_t i = 0; i < metadata->map_count; i++)
        TRY(describe_map(launch, metadata, i, error));
    return DFC_OK;
}

DfcStatus dfcrt_launch_prepare(Launch *launch, const Metadata *metadata,
                               const DfcArguments *arguments, int sms, Span workspace,
                               DfcError *error) {
    TRY(dfcrt_launch_measure(launch, metadata, arguments, sms, error));
    TRY(dfcrt_addresses_check(launch, metadata, arguments, workspace, error));
    return dfcrt_launch_place(launch, metadata, arguments, workspace, error);
}

void *dfcrt_launch_parameter(Launch *launch, const ParameterRecord *parameter) {
    switch (parameter->kind) {
    case PASS_TENSOR:
        return &launch->tensors[parameter->ref].address;
    case PASS_SYMBOL:
        return &launch->values[parameter->ref];
    case PASS_REGION:
        return &launch->regions[parameter->ref].address;
    case PASS_TRACE:
        return &launch->trace.address;
    case PASS_TRACE_SLOTS:
        return &launch->trace_slots;
    case PASS_PLAN:
        return &launch->plan.address;
    case PASS_PLAN_RECORDS:
        return &launch->plan_records;
    case PASS_ROUND:
        return &launch->round;
    default:
        return &launch->maps[parameter->ref];
    }
}
