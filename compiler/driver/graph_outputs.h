/* What the driver makes of a graph, beyond what it makes of a unit of the graph's kernels. */
#ifndef DFC_COMPILER_DRIVER_GRAPH_OUTPUTS_H
#define DFC_COMPILER_DRIVER_GRAPH_OUTPUTS_H

#include "compiler/graph/graph.h"

/* Makes the PTX, the header, the listings and any host library, and adds to the artifact. `graph`
 * is the compilation's, with its bundles and those of its alternatives. */
bool graph_write_outputs(Compilation *compilation, const ScheduledGraph *graph,
                         const Compilation *const *kernels, size_t count, json_t *artifact);

#endif
