/* A launch of a graph, checked and encoded, which a binding keeps for the next launch. When only
 * addresses and scalars have changed, only they and the steps that take them are looked at again.
 *
 * It is for a graph whose nodes are all kernels on one stream. */
#ifndef DFC_RUNTIME_GRAPH_ENCODING_H
#define DFC_RUNTIME_GRAPH_ENCODING_H

#include "runtime/graph/changes.h"
#include "runtime/graph/layout.h"

typedef struct {
    Layout layout; /* its memos hold the commands of each step */
    /* The layout and the memos are those of one call. Clear it when a shape, a stride or the
     * context changes, and when another launch has used the memos. */
    bool is_valid;

    /* What the layout left in the graph, where any other call overwrites it. */
    Span *bays;
    Queue queue;
    Storage storage;

    /* By the interface's expression: it is an extent or a stride of an argument or a temporary. */
    bool sizes_memory[METADATA_MAX_NODES];

    /* The latest changes, and the steps that they reach. The next are usually the same. */
    Changes changes;
    ReachedStep *reached;
    uint32_t reached_count;
    struct Leader *leaders; /* by place in `reached` */
} Encoding;

/* NULL for want of memory. `memos` and `arguments` outlive it. */
Encoding *dfcrt_encoding_create(Graph *graph, Memo *memos, const DfcArguments *arguments);
/* Takes NULL. */
void dfcrt_encoding_free(Encoding *encoding);

/* Makes every check of a launch in the current context, and queues nothing. Afterwards each memo
 * has the commands for the arguments as they are now. */
DfcStatus dfcrt_encoding_update(Encoding *encoding, Span workspace, DfcError *error);

#endif
