/* Stage graphs. A program with a `reshare` is cut into phases, each a program of its own with its
 * own sketch: the `over` axis is one more task there, and what it reshares is a tensor. A phase
 * of one task tile runs in pieces, once all pieces of the phase before have ended. A program with
 * several folds can be cut between them too, so that each has a pipeline.
 *
 * The phases share the kernel, so they agree on the task tiles, the warps and the ring. What a task
 * tile passes on lies in a slot: in the workspace, or in the shared memory of a whole cluster. */
#ifndef DFC_COMPILER_SEARCH_STAGES_GRAPH_H
#define DFC_COMPILER_SEARCH_STAGES_GRAPH_H

#include "compiler/search/sketch.h"

/* A reshared temporary or a final state that a later phase uses. */
typedef struct {
    const Value *value;
    const char *name;
    const Statement *origin; /* or NULL */
    int phase;
    IndexSet indices; /* of its tensor: its own, and the tasks that bound them */
    int task_rank;    /* the first dimensions, which span one task tile */
} Edge;

typedef struct {
    int first, end; /* the program's stages */
    int over;       /* the axis whose pieces run apart, or -1 */
} PhaseSpan;

typedef struct {
    LIST(PhaseSpan) spans;
    LIST(Edge) edges;
} Partition;

typedef struct {
    Sketch *sketch;
    const Value **offsets; /* of each edge in a slot, and past the last its size */
} Phase;

struct StageGraph {
    const Sketch *whole;
    const Partition *partition;
    IndexSet tasks;         /* the program's own */
    int sizes[MAX_INDICES]; /* of their tiles */
    bool in_shared;
    LIST(Phase) phases;
    Sketch *lead; /* a phase that has the ring, if any has; the kernel's frame is made from it */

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

/* phases.c: the program of one phase, analyzed, in a sketch that has no tiles yet. */
Phase phase_create(const StageGraph *graph, int number, Diagnostics *diagnostics);

/* agreement.c */

/* Tiles all phases. Where what they pass is to lie in shared memory, `start` is the graph that
 * has it in the workspace; else it is NULL. Returns NULL after an error. */
StageGraph *agree_on_tiles(const Sketch *whole, const Partition *partition, const StageGraph *start,
                           int shared_budget, Diagnostics *diagnostics);
/* Lays out the shared memory of all phases, each with this much scratch, and returns its bytes. */
int share_memory(StageGraph *graph, int scratch_bytes);

/* graph.c */

/* Whether the pins leave room for a stage graph, and whether they insist on one. */
bool schedule_allows_graph(const Options *options);
const Pin *pin_for_graph(const Options *options);
/* Designs the graph for each transport, and returns the one that the scheduler selects; NULL after
 * an error. */
StageGraph *plan_graph(const Sketch *whole, const Partition *partition, int shared_budget,
                       Diagnostics *diagnostics);

#endif
