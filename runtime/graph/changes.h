/* Which steps of a graph a change of its addresses and scalars reaches. */
#ifndef DFC_RUNTIME_GRAPH_CHANGES_H
#define DFC_RUNTIME_GRAPH_CHANGES_H

#include "runtime/graph/layout.h"

typedef struct {
    bool values[METADATA_MAX_NODES];          /* by the interface's expression */
    bool tensors[METADATA_MAX_GRAPH_TENSORS]; /* by argument: it has another address */
} Changes;

/* The layers of a model repeat their steps. A step *follows* another if both have the same kernel,
 * shapes and scalars, and whatever has moved in one has moved as far in the other. It then passes
 * the checks that its leader passes, and its parameters change as the leader's do. */
typedef struct {
    uint32_t node;
    uint32_t leader;   /* the place in the list of an earlier step that it follows, or its own */
    bool has_new_view; /* whose bounds must be checked even if it follows */
} ReachedStep;

/* Lists the steps whose arguments have changed, and returns their number. `reached` has room for
 * all nodes. No change is to the shape of an argument or of a temporary. The list holds until one
 * is. */
uint32_t dfcrt_changes_reach(ReachedStep *reached, const Layout *layout, const Changes *changes);

#endif
