/* Writes a bundle's table, with a row for each nest of each step. A row waits for the steps that
 * its own depends on, for the nest before it, and for the last row that used the workspace. */
#include "compiler/graph/bundles/bundles.h"
#include "compiler/graph/bundles/slabs.h"
#include "runtime/graph/bundle_table.h"

#include <string.h>

typedef enum { WAIT_NONE, WAIT_BY_SLABS, WAIT_WHOLE } WaitKind;

typedef struct {
    const Kernel *kernel;
    Slabs slabs;     /* only for a step of one nest */
    WaitKind *waits; /* by earlier row */
    bool *follows;   /* by earlier row: when this one has ended, so has that */
} Row;

typedef struct {
    const ScheduledGraph *graph;
    LIST(Row) rows;
    int *last_rows;     /* by node, from the bundle's first; a persistent one has them all */
    int last_workspace; /* the row that used it last, or -1 */
} Writer;

static bool share_memory(const ScheduledGraph *graph, const Access *one, const Access *other) {
    int bay = graph->buffers.items[one->buffer].bay;
    return one->buffer == other->buffer ||
           (bay != NO_BAY && bay == graph->buffers.items[other->buffer].bay);
}

/* Whether each position along their first dimensions has the same bytes. */
static bool lie_alike(const ScheduledGraph *graph, const Bond *one, const Bond *other) {
    const Tensor *tensors = graph->source->tensors.items;
    return !one->view.count && !other->view.count && one->rank == other->rank &&
           type_bytes(tensors[one->tensor].type) == type_bytes(tensors[other->tensor].type) &&
           memcmp(one->shape, other->shape, (size_t)one->rank * sizeof *one->shape) == 0;
}

/* Slabs will do if they divide all the memory that one step writes and the other touches. */
static WaitKind wait_between(const Writer *writer, int earlier, const GraphNode *node,
                             Slabs slabs) {
    const ScheduledGraph *graph = writer->graph;
    const GraphNode *before = &graph->nodes.items[earlier];
    Slabs theirs = writer->rows.items[writer->last_rows[earlier]].slabs;
    for (int i = 0; i < (int)node->accesses.count; i++) {
        for (int n = 0; n < (int)before->accesses.count; n++) {
            const Access *own = &node->accesses.items[i], *other = &before->accesses.items[n];
            if (share_memory(graph, own, other) &&
                (own->role != ROLE_INPUT || other->role != ROLE_INPUT) &&
                !(lie_alike(graph, own->bond, other->bond) && slabs_divide(slabs, i) &&
                  slabs_divide(theirs, n)))
                return WAIT_WHOLE;
        }
    }
    return WAIT_BY_SLABS;
}

/* Drops the waits that a wait for the whole of a later row includes. */
static void simplify_waits(const Writer *writer, Row *row) {
    size_t count = writer->rows.count;
    bool *included = ARENA_ARRAY(writer->graph->arena, bool, count);
    for (size_t i = count; i-- > 0;) {
        if (included[i])
            row->waits[i] = WAIT_NONE;
        row->follows[i] |= row->waits[i] != WAIT_NONE;
        for (size_t n = 0; row->waits[i] && n < i; n++) {
            row->follows[n] |= writer->rows.items[i].follows[n];
            included[n] |= row->waits[i] == WAIT_WHOLE && writer->rows.items[i].follows[n];
        }
    }
}

static void add_waits(Writer *writer, Row *row, const GraphNode *node, const StepCode *code,
                      size_t nest) {
    int number = (int)writer->rows.count;
    if (code->nests.count == 1)
        row->slabs = find_slabs(code->nests.items->schedule);
    if (nest)
        row->waits[number - 1] = WAIT_WHOLE;
    for (size_t i = 0; !nest && i < node->dependencies.count; i++) {
        int earlier = node->dependencies.items[i];
        row->waits[writer->last_rows[earlier]] = wait_between(writer, earlier, node, row->slabs);
    }
    if (row->kernel->regions.count || code->nests.count > 1) {
        if (writer->last_workspace >= 0)
            row->waits[writer->last_workspace] = WAIT_WHOLE;
        writer->last_workspace = number;
    }
    simplify_waits(writer, row);
}

static bool waits_by_slabs(const Writer *writer, const Row *row) {
    for (size_t i = 0; i < writer->rows.count; i++)
        if (row->waits[i] == WAIT_BY_SLABS)
            return true;
    return false;
}

static void list_rows(Writer *writer, Bundle *bundle, const StepCode *const *codes) {
    Arena *arena = writer->graph->arena;
    for (int node = bundle->first_node; node < bundle->first_node + bundle->node_count; node++) {
        for (size_t nest = 0; nest < codes[node]->nests.count; nest++) {
            Row row = {codes[node]->nests.items[nest].kernel,
                       .waits = ARENA_ARRAY(arena, WaitKind, writer->rows.count),
                       .follows = ARENA_ARRAY(arena, bool, writer->rows.count)};
            if (bundle->persistent)
                add_waits(writer, &row, &writer->graph->nodes.items[node], codes[node], nest);
            if (waits_by_slabs(writer, &row))
                LIST_PUSH(arena, bundle->slab_waiters, node);
            LIST_PUSH(arena, writer->rows, row);
        }
        writer->last_rows[node - bundle->first_node] = (int)writer->rows.count - 1;
    }
}

static void append_word(Text *table, uint32_t word) {
    text_append(table, (const char *)&word, sizeof word);
}

static void pad(Text *table, size_t multiple) {
    while (table->length % multiple)
        append_word(table, 0);
}

static void write_row(Text *table, const Row *row, uint32_t number, BundleSchedule *schedule) {
    int code = bundle_add_guest(schedule, row->kernel, table->arena);
    BundleRow record = {.code = (uint32_t)code,
                        .packed = (uint32_t)schedule->guests.items[code].packed,
                        .parameters = (uint32_t)table->length,
                        .slab_length = (uint32_t)row->slabs.length,
                        .slab_ctas = (uint32_t)row->slabs.ctas};
    for (size_t i = 0; i < 2 * row->kernel->parameters.count; i++)
        append_word(table, 0);
    record.waits = (uint32_t)table->length;
    for (uint32_t i = 0; i < number; i++)
        if (row->waits[i])
            append_word(table, bundle_row_offset(i) +
                                   (row->waits[i] == WAIT_BY_SLABS ? BUNDLE_WAIT_BY_SLABS : 0));
    append_word(table, 0);
    pad(table, sizeof(uint64_t));
    memcpy(table->bytes + bundle_row_offset(number), &record, sizeof record);
}

void bundle_write_table(const ScheduledGraph *graph, Bundle *bundle, BundleSchedule *schedule,
                        const StepCode *const *codes) {
    enum { TABLE_ALIGN = 64 };
    Writer writer = {graph, .last_rows = ARENA_ARRAY(graph->arena, int, (size_t)bundle->node_count),
                     .last_workspace = -1};
    list_rows(&writer, bundle, codes);
    BundleHeader header = {.row_count = (uint32_t)writer.rows.count};
    Text table = {.arena = graph->arena};
    text_append(&table, (const char *)&header, sizeof header);
    while (table.length < bundle_row_offset(header.row_count))
        append_word(&table, 0);
    for (uint32_t i = 0; i < header.row_count; i++)
        write_row(&table, &writer.rows.items[i], i, schedule);
    pad(&table, TABLE_ALIGN);
    bundle->table = table;
    schedule->table_bytes = (int)table.length;
}
