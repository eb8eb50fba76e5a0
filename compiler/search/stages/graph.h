/* Stage graphs. A program with a `reshare` is cut into nests, each a program of its own with its
 * own sketch: the `over` axis is one more task there, and what it reshares is a tensor. A nest
 * of one task tile runs in pieces, once all pieces of the nest before have ended. A program with
 * several folds can be cut between them too, so that each has a pipeline.
 *
 * The nests share the kernel, so they agree on the task tiles, the warps and the ring. What a task
 * tile passes on lies in a slot: in the workspace, or in the shared memory of a whole cluster. */
#ifndef DFC_COMPILER_SEARCH_STAGES_GRAPH_H
#define DFC_COMPILER_SEARCH_STAGES_GRAPH_H

#include "compiler/search/sketch.h"

/* A reshared temporary or a final state that a later nest uses. */
typedef struct {
    const Value *value;
    const char *name;
    const Statement *origin; /* or NULL */
    int nest;
    IndexSet indices; /* of its tensor: its own, and the tasks that bound them */
    int task_rank;    /* the first dimensions, which span one task tile */
} Edge;

typedef struct {
    int first, end; /* the program's stages */
    int over;       /* the axis whose pieces run apart, or -1 */
} NestSpan;

typedef struct {
    LIST(NestSpan) spans;
    LIST(Edge) edges;
} Partition;

typedef struct {
    Sketch *sketch;
    const Value **offsets; /* of each edge in a slot, and past the last its size */
} GraphNest;

struct StageGraph {
    const Sketch *whole;
    const Partition *partition;
    IndexSet tasks;         /* the program's own */
    int sizes[MAX_INDICES]; /* of their tiles */
    bool in_shared;
    LIST(GraphNest) nests;
    Sketch *lead; /* a nest that has the ring, if any has; the kernel's frame is made from it */

    int slots;      /* in the workspace */
    int slot_bytes; /* in shared memory */
};

static inline const Edge *edge_of(const Sketch *sketch, int tensor) {
    return &sketch->graph->partition->edges.items[tensor - sketch->first_passed];
}

static inline bool is_passed_in_shared(const Sketch *sketch, int tensor) {
    return is_passed(sketch, tensor) && sketch->graph->in_shared;
}

/* partition.c */

/* Returns why the program is no stage graph, or NULL. */
const char *partition_stages(Partition *partition, const Sketch *whole);

/* nests.c: the program of one nest, analyzed, in a sketch that has no tiles yet. */
GraphNest graph_nest_create(const StageGraph *graph, int number, Diagnostics *diagnostics);

/* agreement.c */

/* Tiles all nests. Where what they pass is to lie in shared memory, `start` is the graph that
 * has it in the workspace; else it is NULL. Returns NULL after an error. */
StageGraph *agree_on_tiles(const Sketch *whole, const Partition *partition, const StageGraph *start,
                           int shared_budget, Diagnostics *diagnostics);
/* Lays out the shared memory of all nests, each with this much scratch, and returns its bytes. */
int share_memory(StageGraph *graph, int scratch_bytes);

/* graph.c */

/* Whether the pins leave room for a stage graph, and whether they insist on one. */
bool schedule_allows_graph(const Options *options);
const Pin *pin_for_graph(const Options *options);
/* Plans the graph for each transport, and returns the one that the scheduler selects; NULL after
 * an error. */
StageGraph *plan_graph(const Sketch *whole, const Partition *partition, int shared_budget,
                       Diagnostics *diagnostics);

#endif
