#include "runtime/graph/bundles.h"

#include "runtime/failure.h"
#include "runtime/graph/bundle_table.h"

#include <string.h>

/* A bundle's launch, as it is put together. */
typedef struct {
    Layout *layout;
    const BundleRecord *bundle;
    uint32_t rows; /* of the nodes so far */
    _Alignas(TENSOR_MAP_ALIGN) char bytes[BUNDLE_MOST_BYTES];
    void *parameter;
} Joiner;

uint64_t dfcrt_bundle_counter_bytes(const Graph *graph) {
    const Schedule *schedule = &graph->schedule;
    if (!schedule->counts[PART_BUNDLES] || !schedule->bundles->persistent)
        return 0;
    const BundleHeader *table = (const void *)(schedule->tables + schedule->bundles->table.first);
    return bundle_counter_bytes(table->row_count);
}

static bool runs_bundles(const Graph *graph) {
    return graph->queues->driver == &graph->cuda.domains;
}

const BundleRecord *dfcrt_bundle_of(const Graph *graph, uint32_t node) {
    const Schedule *schedule = &graph->schedule;
    for (uint32_t i = 0; runs_bundles(graph) && i < schedule->counts[PART_BUNDLES]; i++)
        if (node - schedule->bundles[i].nodes.first < schedule->bundles[i].nodes.count)
            return &schedule->bundles[i];
    return NULL;
}

static BundleTable table_of(Joiner *joiner) {
    return (BundleTable){(BundleHeader *)joiner->bytes, joiner->bundle->table.count};
}

/* A Joiner is large, so it is not cleared. */
static void begin(Joiner *joiner, Layout *layout, const BundleRecord *bundle) {
    joiner->layout = layout;
    joiner->bundle = bundle;
    joiner->rows = 0;
    joiner->parameter = memcpy(joiner->bytes, layout->graph->schedule.tables + bundle->table.first,
                               bundle->table.count);
}

/* A node has a row for each nest. One that this call does not launch keeps a grid of 0. */
static DfcStatus add_node(Joiner *joiner, uint32_t node, const Recording *launches) {
    const Graph *graph = joiner->layout->graph;
    const DfcKernel *member = graph->code[graph->schedule.nodes[node].member].kernel;
    DfcError *error = joiner->layout->error;
    for (const KeptCommand *kept = launches->first; kept; kept = kept->next) {
        const StreamCommand *command = &kept->command;
        if (command->kind != COMMAND_LAUNCH || member->metadata.header->alternative_count)
            return FAIL(error, DFC_ERROR_FORMAT, "the graph's schedule is damaged (bundles)");
        uint32_t nest = member->nests ? (uint32_t)(command->kernel - member->nests) : 0;
        TRY(dfcrt_bundle_fill(table_of(joiner), joiner->rows + nest, command->launch.ctas,
                              command->launch.parameters, command->kernel->metadata.parameter_count,
                              error));
    }
    joiner->rows += member->nests ? member->metadata.nest_count : 1;
    return DFC_OK;
}

/* The command points into the joiner. */
static DfcStatus finish(StreamCommand *command, Joiner *joiner) {
    Graph *graph = joiner->layout->graph;
    DfcError *error = joiner->layout->error;
    const DfcKernel *kernel = graph->bundle_kernels[joiner->bundle - graph->schedule.bundles];
    const MetadataHeader *header = kernel->metadata.header;
    *command = (StreamCommand){COMMAND_LAUNCH, kernel,
                               .launch = {.entry = kernel->entry,
                                          .threads = header->threads,
                                          .shared_bytes = header->shared_bytes,
                                          .dependent = header->dependent_launch,
                                          .parameters = &joiner->parameter}};
    int sms;
    TRY(dfcrt_kernel_sms(&sms, kernel, error));
    uint64_t counters = joiner->bundle->persistent ? graph_storage(graph, 0)->memory.address : 0;
    return dfcrt_bundle_finish(&command->launch.ctas, table_of(joiner),
                               header->ctas_per_sm * (uint32_t)sms, counters, error);
}

static DfcStatus join_memos(Layout *layout, const BundleRecord *bundle) {
    Memo *memos = &layout->memos[bundle->nodes.first];
    Joiner joiner;
    StreamCommand command;
    begin(&joiner, layout, bundle);
    for (uint32_t i = 0; i < bundle->nodes.count; i++)
        TRY(add_node(&joiner, bundle->nodes.first + i, &memos[i].recording));
    TRY(finish(&command, &joiner));
    dfcrt_recording_clear(&memos->joined);
    memos->is_captured = false;
    TRY(dfcrt_recording_add(&memos->joined, &command, layout->error));
    for (uint32_t i = 0; i < bundle->nodes.count; i++)
        memos[i].is_joined = true;
    return DFC_OK;
}

DfcStatus dfcrt_bundles_join(Layout *layout) {
    const Schedule *schedule = &layout->graph->schedule;
    for (uint32_t i = 0; runs_bundles(layout->graph) && i < schedule->counts[PART_BUNDLES]; i++) {
        Run nodes = schedule->bundles[i].nodes;
        bool is_joined = true;
        for (uint32_t n = nodes.first; n < nodes.first + nodes.count; n++)
            is_joined &= layout->memos[n].is_joined;
        if (!is_joined)
            TRY(join_memos(layout, &schedule->bundles[i]));
    }
    return DFC_OK;
}

static DfcStatus encode_node(Joiner *joiner, uint32_t node) {
    DfcOperation operation = dfcrt_layout_operation(joiner->layout, node);
    Span workspace = {(uintptr_t)operation.workspace, operation.workspace_bytes};
    Recording launches = {0};
    DfcStatus status = dfcrt_launch_record(&launches, operation.kernel, &operation.arguments,
                                           workspace, joiner->layout->error);
    if (status == DFC_OK)
        status = add_node(joiner, node, &launches);
    dfcrt_recording_clear(&launches);
    return status;
}

DfcStatus dfcrt_bundle_launch(Layout *layout, const BundleRecord *bundle, CallStream *stream) {
    Joiner joiner;
    StreamCommand command;
    begin(&joiner, layout, bundle);
    for (uint32_t i = 0; i < bundle->nodes.count; i++)
        TRY(encode_node(&joiner, bundle->nodes.first + i));
    TRY(finish(&command, &joiner));
    return dfcrt_command_queue(&command, stream, layout->error);
}
