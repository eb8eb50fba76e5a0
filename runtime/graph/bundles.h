/* Launches the operations of a bundle as one kernel. Each is checked and encoded as if it had a
 * launch of its own, and that launch then becomes a row of the bundle's table. A caller's own
 * driver gets the operations one by one instead. */
#ifndef DFC_RUNTIME_GRAPH_BUNDLES_H
#define DFC_RUNTIME_GRAPH_BUNDLES_H

#include "runtime/graph/layout.h"

/* The bytes of a persistent bundle's counters, which start gpu0's workspace; or 0. */
uint64_t dfcrt_bundle_counter_bytes(const Graph *graph);

/* NULL if the node has a launch of its own. */
const BundleRecord *dfcrt_bundle_of(const Graph *graph, uint32_t node);

/* For a placed layout with memos: brings the command of each bundle up to date with them. */
DfcStatus dfcrt_bundles_join(Layout *layout);

/* For a placed layout without memos. */
DfcStatus dfcrt_bundle_launch(Layout *layout, const BundleRecord *bundle, CallStream *stream);

#endif
