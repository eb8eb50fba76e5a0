/* Checks a schedule's blob once, so that all else can follow its indices blindly. */
#include "runtime/graph/schedule.h"

#include "runtime/failure.h"
#include "runtime/graph/bundle_table.h"

#include <string.h>

const char *dfc_node_kind_name(DfcNodeKind kind) {
    static const char *const names[] = {NULL,         "operation",  "transfer",
                                        "all_reduce", "all_gather", "reduce_scatter"};
    return (unsigned)kind <= DFC_NODE_REDUCE_SCATTER ? names[kind] : NULL;
}

static bool is_in(const Schedule *schedule, SchedulePart part, uint32_t index) {
    return index < schedule->counts[part];
}

static bool is_run_in(const Schedule *schedule, SchedulePart part, Run run) {
    return (uint64_t)run.first + run.count <= schedule->counts[part];
}

static bool is_shape(const Schedule *schedule, uint32_t rank, const NodeIndex *shape) {
    bool sound = rank <= DFC_MAX_RANK;
    for (uint32_t i = 0; sound && i < rank; i++)
        sound = shape[i] < schedule->interface->node_count;
    return sound;
}

static bool has_domain_on(const Schedule *schedule, int32_t device) {
    for (uint32_t i = 0; i < schedule->counts[PART_DOMAINS]; i++)
        if (schedule->domains[i].device == device)
            return true;
    return false;
}

static bool check_domain(const Schedule *schedule, uint32_t index) {
    const DomainRecord *domain = &schedule->domains[index];
    return is_in(schedule, PART_STRINGS, domain->name) && domain->device >= DFC_HOST &&
           domain->device < (index ? DFC_GRAPH_MAX_GPUS : 1) && (index || domain->slots) &&
           domain->slots <= SCHEDULE_MAX_NODES + 1;
}

static bool check_member(const Schedule *schedule, uint32_t index) {
    const MemberRecord *member = &schedule->members[index];
    return is_in(schedule, PART_STRINGS, member->name) && member->offset % 8 == 0 &&
           is_run_in(schedule, PART_INTERFACES, (Run){member->offset, member->bytes});
}

static bool check_bay(const Schedule *schedule, uint32_t index) {
    return has_domain_on(schedule, schedule->bays[index]);
}

static bool check_buffer(const Schedule *schedule, uint32_t index) {
    const BufferRecord *buffer = &schedule->buffers[index];
    const Metadata *interface = schedule->interface;
    if (buffer->argument != METADATA_NONE) {
        const TensorRecord *tensor = &interface->tensors[0];
        if (buffer->argument >= interface->tensor_count ||
            tensor[buffer->argument].type != buffer->type ||
            tensor[buffer->argument].rank != buffer->rank ||
            memcmp(tensor[buffer->argument].shape, buffer->shape, sizeof buffer->shape) != 0)
            return false;
    }
    bool placed = buffer->bay == METADATA_NONE ? buffer->argument != METADATA_NONE
                                               : is_in(schedule, PART_BAYS, buffer->bay) &&
                                                     schedule->bays[buffer->bay] == buffer->device;
    return placed && is_in(schedule, PART_STRINGS, buffer->name) &&
           is_in(schedule, PART_STRINGS, buffer->declaration) && dfc_type_name(buffer->type) &&
           is_shape(schedule, buffer->rank, buffer->shape);
}

static bool check_operand(const Schedule *schedule, uint32_t index) {
    const OperandRecord *operand = &schedule->operands[index];
    return is_in(schedule, PART_BUFFERS, operand->buffer) && operand->role >= DFC_INPUT &&
           operand->role <= DFC_INOUT &&
           is_shape(schedule, operand->reshaped ? operand->rank : 0, operand->shape);
}

static bool check_scalar(const Schedule *schedule, uint32_t index) {
    return schedule->scalars[index] < schedule->interface->node_count;
}

static bool check_view(const Schedule *schedule, uint32_t index) {
    Run terms = schedule->views[index];
    return schedule->counts[PART_VIEWS] == schedule->counts[PART_OPERANDS] &&
           is_run_in(schedule, PART_VIEW_TERMS, terms) &&
           (!terms.count || schedule->operands[index].reshaped);
}

static bool check_view_term(const Schedule *schedule, uint32_t index) {
    const ViewTermRecord *term = &schedule->view_terms[index];
    return term->start < schedule->interface->node_count &&
           term->stride < schedule->interface->node_count;
}

static bool check_checkpoint_name(const Schedule *schedule, uint32_t index) {
    StringOffset name = schedule->checkpoint[index];
    return name == METADATA_NONE || is_in(schedule, PART_STRINGS, name);
}

static bool check_bundle(const Schedule *schedule, uint32_t index) {
    const BundleRecord *bundle = &schedule->bundles[index];
    Run nodes = bundle->nodes, before = index ? bundle[-1].nodes : (Run){0};
    bool sound =
        is_in(schedule, PART_STRINGS, bundle->name) && schedule->counts[PART_DOMAINS] == 1 &&
        nodes.count != 0 && nodes.first >= before.first + before.count &&
        is_run_in(schedule, PART_NODES, nodes) &&
        (!bundle->persistent || nodes.count == schedule->counts[PART_NODES]) &&
        bundle->table.first % 8 == 0 && is_run_in(schedule, PART_TABLES, bundle->table) &&
        dfcrt_bundle_table_is_sound(schedule->tables + bundle->table.first, bundle->table.count);
    for (uint32_t i = 0; sound && i < nodes.count; i++)
        sound = schedule->nodes[nodes.first + i].kind == DFC_NODE_OPERATION &&
                schedule->domains->device == 0;
    return sound;
}

/* A collective's first rank is followed by its others, and by no more. */
static bool check_group(const Schedule *schedule, uint32_t index) {
    const ScheduledNode *node = &schedule->nodes[index];
    if (node->group == 0)
        return index != 0;
    if (node->group > (node->kind > DFC_NODE_TRANSFER ? DFC_GRAPH_MAX_GPUS : 1) ||
        !is_run_in(schedule, PART_NODES, (Run){index, node->group}))
        return false;
    for (uint32_t i = 1; i < node->group; i++)
        if (node[i].group != 0 || node[i].kind != node->kind)
            return false;
    return !is_in(schedule, PART_NODES, index + node->group) || node[node->group].group != 0;
}

static bool check_node(const Schedule *schedule, uint32_t index) {
    const ScheduledNode *node = &schedule->nodes[index];
    DfcToken end = node->completion;
    if (!dfc_node_kind_name(node->kind) || !is_in(schedule, PART_DOMAINS, node->source) ||
        !is_in(schedule, PART_DOMAINS, end.domain) ||
        end.slot >= schedule->domains[end.domain].slots - (end.domain == 0) ||
        !is_run_in(schedule, PART_OPERANDS, node->operands) ||
        !is_run_in(schedule, PART_SCALARS, node->scalars) ||
        !is_run_in(schedule, PART_DEPENDENCIES, node->dependencies) ||
        (node->kind != DFC_NODE_TRANSFER && node->source != end.domain) ||
        !check_group(schedule, index))
        return false;
    if (node->kind == DFC_NODE_OPERATION)
        return is_in(schedule, PART_MEMBERS, node->member) &&
               !schedule->members[node->member].on_host ==
                   (schedule->domains[node->source].device != DFC_HOST);
    const OperandRecord *operands = node_operands(schedule, node);
    return node->operands.count == 2 && operands[0].role == DFC_INPUT &&
           operands[1].role == DFC_OUTPUT && !operands[0].reshaped && !operands[1].reshaped &&
           node->scalars.count == 0;
}

static const struct {
    const char *name;
    size_t record_bytes;
    uint32_t least, most;
    bool (*check)(const Schedule *schedule, uint32_t index);
} formats[PART_COUNT] = {
    {"domains", sizeof(DomainRecord), 1, SCHEDULE_MAX_DOMAINS, check_domain},
    {"programs", sizeof(MemberRecord), 0, SCHEDULE_MAX_NODES, check_member},
    {"bays", sizeof(int32_t), 0, UINT16_MAX, check_bay},
    {"buffers", sizeof(BufferRecord), 0, UINT16_MAX, check_buffer},
    {"operands", sizeof(OperandRecord), 0, UINT32_MAX, check_operand},
    {"scalars", sizeof(NodeIndex), 0, UINT32_MAX, check_scalar},
    {"dependencies", sizeof(DfcToken), 0, UINT32_MAX, NULL},
    {"nodes", sizeof(ScheduledNode), 1, SCHEDULE_MAX_NODES, check_node},
    {"interfaces", 1, 0, UINT32_MAX, NULL},
    {"strings", 1, 1, UINT32_MAX, NULL},
    {"views", sizeof(Run), 0, UINT32_MAX, check_view},
    {"terms of views", sizeof(ViewTermRecord), 0, UINT32_MAX, check_view_term},
    {"names in a checkpoint", sizeof(StringOffset), 0, UINT32_MAX, check_checkpoint_name},
    {"bundles", sizeof(BundleRecord), 0, SCHEDULE_MAX_NODES, check_bundle},
    {"tables", 1, 0, UINT32_MAX, NULL},
};

static int count_parts(const ScheduleHeader *header) {
    return header->version == 1 ? PART_VIEWS : PART_COUNT;
}

static Section section_of(const ScheduleHeader *header, int part) {
    return part < count_parts(header) ? header->parts[part] : (Section){0};
}

static DfcStatus damaged(const char *part, DfcError *error) {
    return FAIL(error, DFC_ERROR_FORMAT, "the graph's schedule is damaged (%s)", part);
}

static DfcStatus check_bounds(const ScheduleHeader *header, size_t bytes, DfcError *error) {
    size_t start = offsetof(ScheduleHeader, parts);
    if (bytes < start || header->magic != SCHEDULE_MAGIC || header->version == 0 ||
        header->version > DFC_ABI_VERSION || bytes < start + count_parts(header) * sizeof(Section))
        return damaged("header", error);
    for (int part = 0; part < PART_COUNT; part++) {
        Section section = section_of(header, part);
        if (section.offset % 8 != 0 || section.count < formats[part].least ||
            section.offset + section.count * formats[part].record_bytes > bytes)
            return damaged(formats[part].name, error);
        if (section.count > formats[part].most)
            return FAIL(error, DFC_ERROR_FORMAT, "the graph has %u %s, and the limit is %u",
                        section.count, formats[part].name, formats[part].most);
    }
    return DFC_OK;
}

static const void *locate(const ScheduleHeader *header, SchedulePart part) {
    return (const char *)header + section_of(header, (int)part).offset;
}

DfcStatus dfcrt_schedule_open(Schedule *schedule, const Metadata *interface, const void *blob,
                              size_t bytes, DfcError *error) {
    const ScheduleHeader *header = blob;
    TRY(check_bounds(header, bytes, error));
    *schedule = (Schedule){.interface = interface,
                           .domains = locate(header, PART_DOMAINS),
                           .members = locate(header, PART_MEMBERS),
                           .bays = locate(header, PART_BAYS),
                           .buffers = locate(header, PART_BUFFERS),
                           .operands = locate(header, PART_OPERANDS),
                           .scalars = locate(header, PART_SCALARS),
                           .dependencies = locate(header, PART_DEPENDENCIES),
                           .nodes = locate(header, PART_NODES),
                           .interfaces = locate(header, PART_INTERFACES),
                           .strings = locate(header, PART_STRINGS),
                           .views = locate(header, PART_VIEWS),
                           .view_terms = locate(header, PART_VIEW_TERMS),
                           .checkpoint = locate(header, PART_CHECKPOINT),
                           .bundles = locate(header, PART_BUNDLES),
                           .tables = locate(header, PART_TABLES)};
    for (int part = 0; part < PART_COUNT; part++)
        schedule->counts[part] = section_of(header, part).count;
    if (schedule->strings[schedule->counts[PART_STRINGS] - 1] != '\0')
        return damaged("strings", error);
    for (int part = 0; part < PART_COUNT; part++)
        for (uint32_t i = 0; formats[part].check && i < schedule->counts[part]; i++)
            if (!formats[part].check(schedule, i))
                return damaged(formats[part].name, error);
    return DFC_OK;
}

DfcStatus dfcrt_schedule_blame(DfcStatus status, const Schedule *schedule, uint32_t node,
                               DfcGraphFault *fault, DfcError *error) {
    if (status == DFC_OK)
        return status;
    const ScheduledNode *record = &schedule->nodes[node];
    if (fault)
        *fault = (DfcGraphFault){node, record->kind};
    if (!error)
        return status;
    DfcError cause = *error;
    dfcrt_error_set(error, status, "node %u (%s", node, dfc_node_kind_name(record->kind));
    if (record->kind == DFC_NODE_OPERATION)
        dfcrt_error_append(error, " %s",
                           schedule->strings + schedule->members[record->member].name);
    dfcrt_error_append(error, "): %.*s", (int)sizeof cause.message, cause.message);
    return status;
}
