/* What dfc explain says of a graph, before it goes through the graph's kernels. */
#ifndef DFC_CMD_EXPLAIN_GRAPH_H
#define DFC_CMD_EXPLAIN_GRAPH_H

#include "cmd/explain/document.h"

#include <jansson.h>

/* Adds nothing for the artifact of a kernel or a unit. */
void graph_explain(Document *document, json_t *artifact);

#endif
