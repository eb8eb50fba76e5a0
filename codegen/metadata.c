#include "codegen/metadata.h"

#include "ir/index/build.h"
#include "runtime/trace.h"

#include <string.h>

#define SAME_NUMBER(a, b) ((int)(a) == (int)(b))
#define NODE_OF(op) ((op)-OP_CAST + NODE_CAST)

/* The stored numberings follow the compiler's for now. When one of these fails, write a table. */
_Static_assert(SAME_NUMBER(NODE_OF(OP_ADD), NODE_ADD) &&
                   SAME_NUMBER(NODE_OF(OP_DIVIDE), NODE_DIVIDE) &&
                   SAME_NUMBER(NODE_OF(OP_SHIFTED_EXP), NODE_TASK),
               "operations");
_Static_assert(SAME_NUMBER(TYPE_F32 + DFC_BOOL, DFC_F32) && SAME_NUMBER(TYPE_COUNT, DFC_TF32),
               "types");
_Static_assert(SAME_NUMBER(ROLE_INOUT + DFC_INPUT, DFC_INOUT), "roles");
_Static_assert(SAME_NUMBER(PARAMETER_TENSOR_MAP, PASS_MAP) &&
                   SAME_NUMBER(PARAMETER_TABLE, PASS_TABLE),
               "parameters");
_Static_assert(sizeof(WriterSlot) == TRACE_SLOT_BYTES && sizeof(SliceSlot) == TRACE_SLOT_BYTES &&
                   SAME_NUMBER(TRACE_OF_COMPILER, DFC_SLICE_OF_COMPILER),
               "traces");
_Static_assert(SAME_NUMBER(REGION_SNAPSHOT, SPACE_SNAPSHOT), "regions");
_Static_assert(SAME_NUMBER(MAX_RANK, DFC_MAX_RANK) && SAME_NUMBER(MAX_MAP_RANK, METADATA_MAP_RANK),
               "ranks");

typedef struct {
    const Program *program;
    Arena *arena;
    Text sections[SECTION_COUNT];
    uint32_t counts[SECTION_COUNT];
    LIST(const Value *) nodes; /* what each node stands for; NULL if it is no value's */
    bool planning;             /* values may also use task indices and loads */
    bool stray;                /* a value used more than constants and symbols */
} Writer;

DfcType metadata_type(Type type) {
    return (DfcType)(type + DFC_BOOL);
}

NodeOp metadata_operation(Op op) {
    return (NodeOp)NODE_OF(op);
}

static void print_list(const Program *program, const Value *const *values, int count, Text *out) {
    text_format(out, "[");
    for (int i = 0; i < count; i++) {
        text_format(out, "%s", i ? ", " : "");
        value_print(program, values[i], out);
    }
    text_format(out, "]");
}

const char *metadata_declaration(const Program *program, const Tensor *tensor) {
    Text text = {.arena = program->arena};
    text_format(&text, "%s", type_name(tensor->type));
    print_list(program, tensor->shape, tensor->rank, &text);
    if (tensor->strided) {
        text_format(&text, " with strides ");
        print_list(program, tensor->strides, tensor->rank, &text);
    }
    return text_string(&text);
}

/* FNV-1a: it guards against a slip, not an adversary. */
uint64_t metadata_interface_hash(const Program *program) {
    Text text = {.arena = program->arena};
    for (size_t i = 0; i < program->tensors.count; i++) {
        const Tensor *tensor = &program->tensors.items[i];
        text_format(&text, "%d %s %s;", tensor->role, tensor->name,
                    metadata_declaration(program, tensor));
    }
    for (size_t i = 0; i < program->symbols.count; i++)
        if (metadata_is_passed(&program->symbols.items[i]))
            text_format(&text, "%s %s;", program->symbols.items[i].name,
                        type_name(program->symbols.items[i].type));
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < text.length; i++)
        hash = (hash ^ (uint8_t)text.bytes[i]) * 0x100000001b3U;
    return hash ? hash : 1;
}

bool metadata_is_passed(const Symbol *symbol) {
    return !symbol->is_size || symbol->tensor < 0;
}

static uint32_t add_record(Writer *writer, SectionKind kind, const void *record, size_t bytes) {
    text_append(&writer->sections[kind], record, bytes);
    return writer->counts[kind]++;
}

static StringOffset add_string(Writer *writer, const char *string) {
    StringOffset offset = writer->counts[SECTION_STRINGS];
    text_append(&writer->sections[SECTION_STRINGS], string, strlen(string) + 1);
    writer->counts[SECTION_STRINGS] += strlen(string) + 1;
    return offset;
}

static NodeIndex add_node(Writer *writer, NodeRecord node, const Value *value) {
    LIST_PUSH(writer->arena, writer->nodes, value);
    return add_record(writer, SECTION_NODES, &node, sizeof node);
}

static NodeIndex add_integer(Writer *writer, int64_t integer) {
    NodeRecord node = {.op = NODE_CONSTANT, .type = DFC_I64, .constant.integer = integer};
    return add_node(writer, node, NULL);
}

static NodeIndex add_value(Writer *writer, const Value *value);

static NodeIndex add_load(Writer *writer, const Value *load) {
    const Value *outside = writer->program->tensors.items[load->ref].outside;
    NodeIndex offset = add_integer(writer, 0);
    NodeIndex otherwise = outside ? add_value(writer, outside) : offset;
    NodeRecord node = {NODE_SUBSCRIPT, DFC_I64, .place.tensor = (uint32_t)load->ref};
    for (; node.place.dimension < (uint32_t)load->operand_count; node.place.dimension++) {
        node.operands[0] = node.operands[2] =
            add_value(writer, load->operands[node.place.dimension]);
        node.operands[1] = offset;
        offset = add_node(writer, node, NULL);
    }
    return add_node(writer,
                    (NodeRecord){NODE_LOAD,
                                 metadata_type(load->type),
                                 {offset, otherwise, offset},
                                 .place.tensor = (uint32_t)load->ref},
                    load);
}

static uint32_t task_place(const Program *program, int task) {
    return (uint32_t)__builtin_popcountll(program->tasks & (INDEX_BIT(task) - 1));
}

static NodeIndex add_value(Writer *writer, const Value *value) {
    if (value->op == OP_SYMBOL)
        return (NodeIndex)value->ref;
    for (size_t i = 0; i < writer->nodes.count; i++)
        if (writer->nodes.items[i] == value)
            return (NodeIndex)i;
    NodeRecord node = {.op = NODE_CONSTANT, .type = metadata_type(value->type)};
    if (op_is_elementwise(value->op)) {
        node.op = NODE_OF(value->op);
        for (int i = 0; i < 3; i++)
            node.operands[i] =
                i < value->operand_count ? add_value(writer, value->operands[i]) : node.operands[0];
    } else if (writer->planning && value->op == OP_LOAD) {
        return add_load(writer, value);
    } else if (writer->planning && value->op == OP_INDEX) {
        node.op = NODE_TASK;
        node.place.dimension = task_place(writer->program, value->ref);
    } else if (value->op != OP_CONSTANT) {
        writer->stray = true;
    } else if (type_is_float(value->type)) {
        node.constant.real = value->constant.real;
    } else {
        node.constant.integer = value->constant.integer;
    }
    return add_node(writer, node, value);
}

static NodeIndex add_operation(Writer *writer, NodeOp op, DfcType type, NodeIndex a, NodeIndex b) {
    return add_node(writer, (NodeRecord){.op = op, .type = type, .operands = {a, b, a}}, NULL);
}

static void add_symbol(Writer *writer, const Symbol *symbol) {
    SymbolRecord record = {.name = add_string(writer, symbol->name),
                           .source = symbol->is_size ? SOURCE_SIZE : SOURCE_SCALAR};
    if (!metadata_is_passed(symbol)) {
        record.source = symbol->from_stride ? SOURCE_STRIDE : SOURCE_EXTENT;
        record.tensor = (uint32_t)symbol->tensor;
        record.dimension = (uint32_t)symbol->dimension;
        record.offset = symbol->offset;
    }
    add_record(writer, SECTION_SYMBOLS, &record, sizeof record);
    add_node(writer, (NodeRecord){.op = NODE_SYMBOL, .type = metadata_type(symbol->type)}, NULL);
}

static TensorRecord describe_tensor(Writer *writer, const Program *program, const Tensor *tensor) {
    TensorRecord record = {.name = add_string(writer, tensor->name),
                           .type = metadata_type(tensor->type),
                           .role = tensor->role + DFC_INPUT,
                           .rank = (uint32_t)tensor->rank,
                           .align = (uint32_t)tensor->align,
                           .strided = tensor->strided,
                           .fully_stored = tensor->fully_stored};
    record.declaration = add_string(writer, metadata_declaration(program, tensor));
    for (int i = 0; i < tensor->rank; i++) {
        record.shape[i] = add_value(writer, tensor->shape[i]);
        record.strides[i] = tensor->strided ? add_value(writer, tensor->strides[i]) : 0;
    }
    return record;
}

static void add_tensor(Writer *writer, const Tensor *tensor) {
    TensorRecord record = describe_tensor(writer, writer->program, tensor);
    add_record(writer, SECTION_TENSORS, &record, sizeof record);
}

static void add_split(Writer *writer, const Split *split) {
    for (size_t i = 0; i < split->temporaries.count; i++) {
        const Temporary *temporary = &split->temporaries.items[i];
        TemporaryRecord record = {temporary->nests,
                                  describe_tensor(writer, split->program, temporary->tensor),
                                  (uint32_t)temporary->buffer};
        add_record(writer, SECTION_TEMPORARIES, &record, sizeof record);
    }
    for (size_t i = 0; i < split->conditions.count; i++) {
        const Value *condition = split->conditions.items[i];
        NestRecord record = {condition ? add_value(writer, condition) : add_integer(writer, 1),
                             (int)i == split->lead};
        add_record(writer, SECTION_NESTS, &record, sizeof record);
    }
}

static void add_assumption(Writer *writer, NodeIndex condition, const char *text) {
    AssumptionRecord record = {condition, add_string(writer, text)};
    add_record(writer, SECTION_ASSUMPTIONS, &record, sizeof record);
}

/* By id, whether a value is made of constants and symbols alone. */
static const bool *find_known_at_launch(const Program *program, Arena *arena) {
    bool *known = ARENA_ARRAY(arena, bool, program->values.count);
    for (size_t id = 0; id < program->values.count; id++) {
        const Value *value = program->values.items[id];
        known[id] =
            value->op == OP_CONSTANT || value->op == OP_SYMBOL || op_is_elementwise(value->op);
        for (int i = 0; i < value->operand_count; i++)
            known[id] &= known[value->operands[i]->id];
    }
    return known;
}

static NodeIndex add_extent(Writer *writer, const Index *index) {
    NodeIndex low = add_value(writer, index->low), high = add_value(writer, index->high);
    return add_operation(writer, NODE_SUBTRACT, DFC_I64, high, low);
}

/* An index that runs over a scalar, or a product of sizes, is held by no tensor's limit. */
static void add_extent_limits(Writer *writer, const bool *known) {
    const Program *program = writer->program;
    for (size_t i = 0; i < program->indices.count; i++) {
        const Index *index = &program->indices.items[i];
        if (index->kind == INDEX_CHUNK || !known[index->low->id] || !known[index->high->id] ||
            (index->low->op == OP_CONSTANT && index->high->op == OP_CONSTANT))
            continue;
        NodeIndex extent = add_extent(writer, index);
        NodeIndex limit = add_integer(writer, EXTENT_LIMIT);
        add_assumption(writer, add_operation(writer, NODE_LESS, DFC_BOOL, extent, limit),
                       arena_format(writer->arena, "the extent of %s is below 2^30", index->name));
    }
}

/* The most values that the index can have in any launch. */
static double extent_bound(const Index *index) {
    int64_t low, high;
    bool is_fixed = value_is_integer(index->low, &low) && value_is_integer(index->high, &high);
    return is_fixed ? (double)high - (double)low : (double)EXTENT_LIMIT;
}

/* A kernel multiplies its tasks' extents in an i64. The check divides the limit by each extent in
 * turn, which cannot overflow. It passes a call with an empty range. */
static void add_task_limit(Writer *writer, const bool *known) {
    const int64_t limit = (int64_t)1 << 62;
    const Index *indices = writer->program->indices.items;
    IndexSet tasks = 0;
    double most = 1;
    FOR_EACH_INDEX (task, writer->program->tasks) {
        if (!known[indices[task].low->id] || !known[indices[task].high->id])
            continue;
        tasks |= INDEX_BIT(task);
        most *= extent_bound(&indices[task]);
    }
    if (most <= (double)limit)
        return;
    NodeIndex zero = add_integer(writer, 0), quotient = add_integer(writer, limit);
    NodeIndex least = quotient;
    FOR_EACH_INDEX (task, tasks) {
        NodeIndex extent = add_extent(writer, &indices[task]);
        quotient = add_operation(writer, NODE_FLOOR_DIVIDE, DFC_I64, quotient, extent);
        least = add_operation(writer, NODE_MIN, DFC_I64, least, extent);
    }
    NodeIndex fits = add_operation(writer, NODE_LESS, DFC_BOOL, zero, quotient);
    NodeIndex is_empty = add_operation(writer, NODE_LESS_EQUAL, DFC_BOOL, least, zero);
    add_assumption(writer, add_operation(writer, NODE_OR, DFC_BOOL, fits, is_empty),
                   "a call has at most 2^62 tasks");
}

static void add_count_limit(Writer *writer, const Count *count) {
    NodeIndex value = add_value(writer, count->value), limit = add_integer(writer, MOST_COUNTED);
    add_assumption(writer, add_operation(writer, NODE_LESS_EQUAL, DFC_BOOL, value, limit),
                   counted_limit(count->what));
}

static void add_map(Writer *writer, const TensorMap *map) {
    MapRecord record = {.tensor = (uint32_t)map->tensor,
                        .rank = (uint32_t)map->rank,
                        .swizzle_bytes = (uint32_t)map->swizzle_bytes,
                        .promotion_bytes = (uint32_t)map->promotion_bytes};
    for (int i = 0; i < map->rank; i++) {
        record.extents[i] = add_value(writer, map->extents[i]);
        record.strides[i] = add_value(writer, map->strides[i]);
        record.box[i] = (uint32_t)map->box[i];
    }
    add_record(writer, SECTION_MAPS, &record, sizeof record);
}

static NodeIndex add_length(Writer *writer, const Value *bytes) {
    return bytes ? add_value(writer, bytes) : add_integer(writer, 0);
}

static void add_region(Writer *writer, const Region *region) {
    RegionRecord record = {.kind = region->kind};
    if (region->kind == REGION_SNAPSHOT) {
        record.tensor = (uint32_t)region->tensor;
    } else {
        record.bytes = add_length(writer, region->bytes);
        record.bytes_per_cta = add_length(writer, region->bytes_per_cta);
    }
    add_record(writer, SECTION_REGIONS, &record, sizeof record);
}

static void add_trace_range(Writer *writer, const TraceRange *range) {
    TraceRangeRecord record = {.name = add_string(writer, range->name), .flags = range->flags};
    record.lane = add_string(writer, range->lane);
    add_record(writer, SECTION_TRACE_RANGES, &record, sizeof record);
}

static RangeRecord describe_range(Writer *writer, const TiledRange *range) {
    RangeRecord record = {add_value(writer, range->low), 0, (uint32_t)range->size, range->aligned};
    record.high = add_value(writer, range->high);
    return record;
}

/* Its nodes must be the last. */
static void add_planning(Writer *writer, const Planning *planning) {
    const Program *program = writer->program;
    PlanningRecord record = {.rules = *planning->rules};
    FOR_EACH_INDEX (task, program->tasks) {
        RangeRecord range = describe_range(writer, &planning->tasks[task]);
        add_record(writer, SECTION_TASKS, &range, sizeof range);
    }
    FOR_EACH_INDEX (task, planning->folded.low->free | planning->folded.high->free)
        record.bounding |= INDEX_BIT(task_place(program, task));
    record.repeats = add_value(writer, planning->repeats);
    record.first_node = writer->counts[SECTION_NODES];
    writer->planning = true;
    record.folded = describe_range(writer, &planning->folded);
    add_record(writer, SECTION_PLANNING, &record, sizeof record);
}

static void add_records(Writer *writer, const Kernel *kernel) {
    const Program *program = kernel->program;
    for (size_t i = 0; i < program->symbols.count; i++)
        add_symbol(writer, &program->symbols.items[i]);
    for (size_t i = 0; i < program->tensors.count; i++)
        add_tensor(writer, &program->tensors.items[i]);
    for (size_t i = 0; i < program->assumptions.count; i++)
        add_assumption(writer, add_value(writer, program->assumptions.items[i].condition),
                       program->assumptions.items[i].text);
    const bool *known = find_known_at_launch(program, writer->arena);
    add_extent_limits(writer, known);
    add_task_limit(writer, known);
    for (size_t i = 0; i < kernel->counts.count; i++)
        add_count_limit(writer, &kernel->counts.items[i]);
    for (size_t i = 0; i < kernel->parameters.count; i++) {
        Parameter parameter = kernel->parameters.items[i];
        ParameterRecord record = {parameter.kind, (uint32_t)parameter.ref};
        add_record(writer, SECTION_PARAMETERS, &record, sizeof record);
    }
    for (size_t i = 0; i < kernel->maps.count; i++)
        add_map(writer, &kernel->maps.items[i]);
    for (size_t i = 0; i < kernel->regions.count; i++)
        add_region(writer, &kernel->regions.items[i]);
    for (size_t i = 0; i < kernel->trace_ranges.count; i++)
        add_trace_range(writer, &kernel->trace_ranges.items[i]);
}

static const void *assemble(const Writer *writer, MetadataHeader *header) {
    header->bytes = sizeof *header;
    for (int kind = 0; kind < SECTION_COUNT; kind++) {
        header->sections[kind] = (Section){header->bytes, writer->counts[kind]};
        header->bytes += (writer->sections[kind].length + 7) / 8 * 8;
    }
    char *bytes = arena_allocate(writer->arena, header->bytes, 1);
    memcpy(bytes, header, sizeof *header);
    for (int kind = 0; kind < SECTION_COUNT; kind++)
        memcpy(bytes + header->sections[kind].offset, text_string(&writer->sections[kind]),
               writer->sections[kind].length);
    return bytes;
}

static bool write_blob(MetadataBlob *blob, const Kernel *kernel, const Split *split,
                       const char *fingerprint, Expressions further, Arena *arena,
                       Diagnostics *diagnostics) {
    Writer writer = {.program = kernel->program, .arena = arena};
    for (int kind = 0; kind < SECTION_COUNT; kind++)
        writer.sections[kind].arena = arena;
    add_records(&writer, kernel);
    add_split(&writer, split);
    for (size_t i = 0; i < further.count; i++)
        further.items[i].node = add_value(&writer, further.items[i].value);
    MetadataHeader header = {.magic = METADATA_MAGIC,
                             .version = DFC_ABI_VERSION,
                             .interface_hash = metadata_interface_hash(kernel->program),
                             .compute_capability = (uint32_t)kernel->target->compute_capability,
                             .threads = (uint32_t)kernel->threads,
                             .shared_bytes = (uint32_t)kernel->shared_bytes,
                             .ctas_per_sm = (uint32_t)kernel->ctas_per_sm,
                             .most_sms = (uint32_t)kernel->most_sms,
                             .cluster = kernel->cluster > 1 ? (uint32_t)kernel->cluster : 1,
                             .dependent_launch =
                                 kernel_starts_early(kernel) || kernel->partner == PARTNER_SECOND
                                     ? DEPENDENT_WITHIN_CALL
                                     : kernel->dependent_launch};
    header.trace_writers = (uint32_t)kernel->trace_writers;
    header.name = add_string(&writer, kernel->program->name);
    header.target = add_string(&writer, kernel->target->name);
    header.fingerprint = add_string(&writer, fingerprint ? fingerprint : "");
    header.cta_limit = kernel->cta_limit ? add_value(&writer, kernel->cta_limit) : METADATA_NONE;
    header.dependent_rounds = kernel->target->dependent_launch;
    header.alternative_count = (uint32_t)kernel->alternative_count;
    header.choice = kernel->choice ? add_value(&writer, kernel->choice) : METADATA_NONE;
    if (kernel->planning)
        add_planning(&writer, kernel->planning);
    if (writer.stray)
        return diagnose(diagnostics, SEVERITY_INTERNAL, NOWHERE,
                        "a figure of the launch depends on more than constants and symbols");

    blob->symbol = arena_format(arena, METADATA_PREFIX "%s", kernel->program->name);
    blob->bytes = assemble(&writer, &header);
    blob->size = header.bytes;
    /* The reader knows the limits. */
    Metadata metadata;
    DfcError error;
    return dfcrt_metadata_open(&metadata, blob->bytes, blob->size, &error) == DFC_OK ||
           diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "%s", error.message);
}

bool metadata_write(MetadataBlob *blob, const Kernel *kernel, const char *fingerprint, Arena *arena,
                    Diagnostics *diagnostics) {
    return metadata_write_with(blob, kernel, fingerprint, (Expressions){0}, arena, diagnostics);
}

bool metadata_write_with(MetadataBlob *blob, const Kernel *kernel, const char *fingerprint,
                         Expressions further, Arena *arena, Diagnostics *diagnostics) {
    return write_blob(blob, kernel, &(Split){0}, fingerprint, further, arena, diagnostics);
}

bool metadata_write_entry(MetadataBlob *blob, const Kernel *kernel, const Split *split,
                          const char *fingerprint, Arena *arena, Diagnostics *diagnostics) {
    return write_blob(blob, kernel, split, fingerprint, (Expressions){0}, arena, diagnostics);
}
