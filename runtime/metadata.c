/* Checks a metadata blob once, so that a launch can follow its indices blindly. */
#include "runtime/metadata.h"

#include "runtime/failure.h"
#include "runtime/graph/bundle_table.h"

_Static_assert(sizeof(MetadataHeader) == 216 && sizeof(NodeRecord) == 24 &&
                   sizeof(SymbolRecord) == 24 && sizeof(TensorRecord) == 92 &&
                   sizeof(MapRecord) == 76 && sizeof(RegionRecord) == 16 &&
                   sizeof(PlanningRecord) == 88 && sizeof(TemporaryRecord) == 104,
               "a change to a record needs a new DFC_ABI_VERSION");

static bool is_string(const Metadata *metadata, StringOffset offset) {
    return offset < metadata->string_bytes;
}

static bool are_nodes(const Metadata *metadata, const NodeIndex *nodes, uint32_t count) {
    for (uint32_t i = 0; i < count; i++)
        if (nodes[i] >= metadata->node_count)
            return false;
    return true;
}

static bool check_place(const Metadata *metadata, const NodeRecord *node) {
    if (node->op == NODE_TASK)
        return node->place.dimension < metadata->task_count;
    return node->place.tensor < metadata->tensor_count &&
           (node->op == NODE_LOAD ||
            node->place.dimension < metadata->tensors[node->place.tensor].rank);
}

static bool check_node(const Metadata *metadata, uint32_t index) {
    const NodeRecord *node = &metadata->nodes[index];
    if (node->op >= NODE_OP_COUNT || !dfc_type_name(node->type) ||
        (node->op == NODE_SYMBOL) != (index < metadata->symbol_count))
        return false;
    if (node->op >= NODE_TASK && !check_place(metadata, node))
        return false;
    uint32_t end = node->op == NODE_TASK ? 1 : index;
    return node->op <= NODE_SYMBOL ||
           (node->operands[0] < end && node->operands[1] < end && node->operands[2] < end);
}

static bool check_symbol(const Metadata *metadata, uint32_t index) {
    const SymbolRecord *symbol = &metadata->symbols[index];
    if (!is_string(metadata, symbol->name) || symbol->source >= SOURCE_COUNT ||
        index >= metadata->node_count)
        return false;
    return symbol->source < SOURCE_EXTENT ||
           (symbol->tensor < metadata->tensor_count &&
            symbol->dimension < metadata->tensors[symbol->tensor].rank);
}

static bool is_sound_tensor(const Metadata *metadata, const TensorRecord *tensor) {
    return is_string(metadata, tensor->name) && is_string(metadata, tensor->declaration) &&
           dfc_type_name(tensor->type) && tensor->role >= DFC_INPUT && tensor->role <= DFC_INOUT &&
           tensor->align != 0 && tensor->rank <= DFC_MAX_RANK &&
           are_nodes(metadata, tensor->shape, tensor->rank) &&
           (!tensor->strided || are_nodes(metadata, tensor->strides, tensor->rank));
}

static bool check_tensor(const Metadata *metadata, uint32_t index) {
    return is_sound_tensor(metadata, &metadata->tensors[index]);
}

static bool check_temporary(const Metadata *metadata, uint32_t index) {
    const TemporaryRecord *temporary = &metadata->temporaries[index];
    return is_sound_tensor(metadata, &temporary->tensor) && temporary->buffer <= index &&
           metadata->temporaries[temporary->buffer].buffer == temporary->buffer;
}

static bool check_nest(const Metadata *metadata, uint32_t index) {
    return metadata->nests[index].condition < metadata->node_count;
}

static bool check_assumption(const Metadata *metadata, uint32_t index) {
    const AssumptionRecord *assumption = &metadata->assumptions[index];
    return assumption->condition < metadata->node_count && is_string(metadata, assumption->text);
}

static bool check_parameter(const Metadata *metadata, uint32_t index) {
    const ParameterRecord *parameter = &metadata->parameters[index];
    const uint32_t counts[PASS_COUNT] = {[PASS_TENSOR] = metadata->tensor_count,
                                         [PASS_SYMBOL] = metadata->symbol_count,
                                         [PASS_REGION] = metadata->region_count,
                                         [PASS_MAP] = metadata->map_count,
                                         [PASS_TRACE] = metadata->header->trace_writers,
                                         [PASS_TRACE_SLOTS] = metadata->header->trace_writers,
                                         [PASS_PLAN] = metadata->planning != NULL,
                                         [PASS_PLAN_RECORDS] = metadata->planning != NULL,
                                         [PASS_ROUND] = 1,
                                         [PASS_TABLE] = BUNDLE_MOST_BYTES + 1};
    return parameter->kind < PASS_COUNT && parameter->ref < counts[parameter->kind];
}

static bool check_map(const Metadata *metadata, uint32_t index) {
    const MapRecord *map = &metadata->maps[index];
    return map->tensor < metadata->tensor_count && map->rank >= 1 &&
           map->rank <= METADATA_MAP_RANK && are_nodes(metadata, map->extents, map->rank) &&
           are_nodes(metadata, map->strides, map->rank);
}

static bool check_region(const Metadata *metadata, uint32_t index) {
    const RegionRecord *region = &metadata->regions[index];
    if (region->kind == SPACE_SNAPSHOT)
        return region->tensor < metadata->tensor_count;
    return (region->kind == SPACE_SCRATCH || (region->kind == SPACE_COUNTERS && index == 0)) &&
           region->bytes < metadata->node_count && region->bytes_per_cta < metadata->node_count;
}

static bool check_trace_range(const Metadata *metadata, uint32_t index) {
    const TraceRangeRecord *range = &metadata->trace_ranges[index];
    return is_string(metadata, range->name) && is_string(metadata, range->lane);
}

static bool check_range(const Metadata *metadata, const RangeRecord *range) {
    return range->low < metadata->node_count && range->high < metadata->node_count &&
           range->size != 0;
}

static bool check_planning(const Metadata *metadata, uint32_t index) {
    const PlanningRecord *planning = &metadata->planning[index];
    return check_range(metadata, &planning->folded) && planning->repeats < metadata->node_count &&
           planning->first_node >= metadata->symbol_count &&
           dfcrt_plan_rules_valid(&planning->rules) &&
           planning->rules.cluster == metadata->header->cluster;
}

static bool check_task(const Metadata *metadata, uint32_t index) {
    return check_range(metadata, &metadata->tasks[index]);
}

static const struct {
    const char *name;
    size_t record_bytes;
    uint32_t limit;
    bool (*check)(const Metadata *metadata, uint32_t index);
} formats[SECTION_COUNT] = {
    {"expressions", sizeof(NodeRecord), METADATA_MAX_NODES, check_node},
    {"symbols", sizeof(SymbolRecord), METADATA_MAX_SYMBOLS, check_symbol},
    {"tensors", sizeof(TensorRecord), METADATA_MAX_GRAPH_TENSORS, check_tensor},
    {"assumptions", sizeof(AssumptionRecord), UINT32_MAX, check_assumption},
    {"parameters", sizeof(ParameterRecord), METADATA_MAX_PARAMETERS, check_parameter},
    {"tensor maps", sizeof(MapRecord), METADATA_MAX_MAPS, check_map},
    {"workspace regions", sizeof(RegionRecord), METADATA_MAX_REGIONS, check_region},
    {"trace ranges", sizeof(TraceRangeRecord), UINT16_MAX, check_trace_range},
    {"planning rules", sizeof(PlanningRecord), 1, check_planning},
    {"task indices", sizeof(RangeRecord), GRID_MOST_TASKS, check_task},
    {"strings", 1, UINT32_MAX, NULL},
    {"temporaries", sizeof(TemporaryRecord), METADATA_MAX_TENSORS, check_temporary},
    {"nests", sizeof(NestRecord), METADATA_MAX_NESTS, check_nest},
};

static int count_sections(const MetadataHeader *header) {
    return header->version == 1 ? SECTION_TEMPORARIES : SECTION_COUNT;
}

static Section section_of(const MetadataHeader *header, int kind) {
    return kind < count_sections(header) ? header->sections[kind] : (Section){0};
}

static DfcStatus damaged(const char *part, DfcError *error) {
    return FAIL(error, DFC_ERROR_FORMAT, "the kernel's metadata is damaged (%s)", part);
}

static DfcStatus check_bounds(const MetadataHeader *header, size_t bytes, DfcError *error) {
    if (bytes < offsetof(MetadataHeader, interface_hash) || header->magic != METADATA_MAGIC)
        return damaged("header", error);
    if (header->version > DFC_ABI_VERSION)
        return FAIL(error, DFC_ERROR_VERSION,
                    "the kernel has ABI version %u, and this libdfcrt reads up to %d: upgrade it",
                    header->version, DFC_ABI_VERSION);
    size_t header_bytes =
        offsetof(MetadataHeader, sections) + count_sections(header) * sizeof(Section);
    if (header->version == 0 || bytes < header_bytes || header->bytes > bytes)
        return damaged("header", error);
    for (int kind = 0; kind < SECTION_COUNT; kind++) {
        Section section = section_of(header, kind);
        if (section.offset % 8 != 0 ||
            section.offset + section.count * formats[kind].record_bytes > header->bytes)
            return damaged(formats[kind].name, error);
        if (section.count > formats[kind].limit)
            return FAIL(error, DFC_ERROR_FORMAT, "the kernel has %u %s, and the limit is %u",
                        section.count, formats[kind].name, formats[kind].limit);
    }
    return DFC_OK;
}

static const void *locate(const MetadataHeader *header, SectionKind kind, uint32_t *count) {
    Section section = section_of(header, (int)kind);
    *count = section.count;
    return (const char *)header + section.offset;
}

static bool check_header(const Metadata *metadata) {
    const MetadataHeader *header = metadata->header;
    return is_string(metadata, header->name) && is_string(metadata, header->target) &&
           is_string(metadata, header->fingerprint) && header->cluster != 0 &&
           metadata->strings[metadata->string_bytes - 1] == '\0' &&
           header->trace_writers <= header->threads &&
           (metadata->tensor_count + metadata->temporary_count <= METADATA_MAX_TENSORS ||
            (header->threads == 0 && metadata->temporary_count == 0)) &&
           header->alternative_count <= METADATA_MAX_ALTERNATIVES &&
           (header->alternative_count == 0 || header->choice < metadata->node_count) &&
           (header->cta_limit == METADATA_NONE || header->cta_limit < metadata->node_count);
}

DfcStatus dfcrt_metadata_open(Metadata *metadata, const void *blob, size_t bytes, DfcError *error) {
    const MetadataHeader *header = blob;
    TRY(check_bounds(header, bytes, error));
    *metadata = (Metadata){.header = header};
    metadata->nodes = locate(header, SECTION_NODES, &metadata->node_count);
    metadata->symbols = locate(header, SECTION_SYMBOLS, &metadata->symbol_count);
    metadata->tensors = locate(header, SECTION_TENSORS, &metadata->tensor_count);
    metadata->assumptions = locate(header, SECTION_ASSUMPTIONS, &metadata->assumption_count);
    metadata->parameters = locate(header, SECTION_PARAMETERS, &metadata->parameter_count);
    metadata->maps = locate(header, SECTION_MAPS, &metadata->map_count);
    metadata->regions = locate(header, SECTION_REGIONS, &metadata->region_count);
    metadata->trace_ranges = locate(header, SECTION_TRACE_RANGES, &metadata->trace_range_count);
    uint32_t planned;
    const PlanningRecord *planning = locate(header, SECTION_PLANNING, &planned);
    metadata->planning = planned ? planning : NULL;
    metadata->tasks = locate(header, SECTION_TASKS, &metadata->task_count);
    metadata->strings = locate(header, SECTION_STRINGS, &metadata->string_bytes);
    metadata->temporaries = locate(header, SECTION_TEMPORARIES, &metadata->temporary_count);
    metadata->nests = locate(header, SECTION_NESTS, &metadata->nest_count);
    if (!check_header(metadata))
        return damaged("header", error);
    for (int kind = 0; kind < SECTION_COUNT; kind++)
        for (uint32_t i = 0; formats[kind].check && i < section_of(header, kind).count; i++)
            if (!formats[kind].check(metadata, i))
                return damaged(formats[kind].name, error);
    for (uint32_t i = 0; i < metadata->symbol_count; i++)
        metadata->scalar_count += metadata->symbols[i].source < SOURCE_EXTENT;
    for (uint32_t i = 0; i < metadata->nest_count; i++)
        if (metadata->nests[i].leads)
            metadata->lead = i;
    return DFC_OK;
}
