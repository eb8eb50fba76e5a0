/* Decides which steps of a graph share a kernel, a *bundle*. Short steps that follow each other and
 * are independent share a plain one. Or all share one that is persistent.
 *
 *   choose.c   prices the two ways
 *   shape.c    gives a bundle the threads, shared memory and registers that its steps need
 *   slabs.c    finds the part of a tensor that each CTA of a step touches
 *   table.c    works out what each row of its table waits for */
#ifndef DFC_COMPILER_GRAPH_BUNDLES_BUNDLES_H
#define DFC_COMPILER_GRAPH_BUNDLES_BUNDLES_H

#include "compiler/emit/bundle/bundle.h"
#include "compiler/graph/graph.h"

typedef struct {
    const Kernel *kernel;
    const KernelSchedule *schedule;
} NestCode;

/* A member of the graph, lowered. */
typedef struct {
    LIST(NestCode) nests;
    double us, roofline_us; /* the first is 0 if a pin or a record spared the search its pricing */
    const char *failure;    /* or NULL */
} StepCode;

typedef struct {
    const Target *target;
    const CostModel *model;
    /* Lowers a member for this target, which is the one above or `guest_target`'s. */
    const StepCode *(*lower)(void *context, int member, const Target *target);
    void *context;
} BundleInput;

/* Fills in the graph's `bundles` and `persistence`. False after an error. */
bool graph_bundle(ScheduledGraph *graph, const BundleInput *input);

/* describe.c: the artifact's member "bundles". The caller owns it. */
json_t *graph_describe_bundles(const ScheduledGraph *graph);

/* shape.c */

/* What the steps of a persistent bundle are compiled for: a part of an SM, and no feature that
 * belongs to a whole launch or CTA. */
const Target *guest_target(const Target *target, Arena *arena);

/* Why the kernel cannot be in such a bundle, as a predicate; or NULL. */
const char *obstacle_to_bundling(const Kernel *kernel, bool persistent);

/* The guest with this kernel, which is added if it is new. */
int bundle_add_guest(BundleSchedule *schedule, const Kernel *kernel, Arena *arena);

/* Fills in all that follows from the guests and from `persistent`. False if the bundle would be
 * slow: short of registers, or too long to be optimised. */
bool bundle_shape(BundleSchedule *schedule, const Target *target);

/* table.c */

/* Fills in `table`, `slab_waiters` and `table_bytes`. `codes` is by node of the graph, and
 * `schedule` is shaped. The table may be too long. */
void bundle_write_table(const ScheduledGraph *graph, Bundle *bundle, BundleSchedule *schedule,
                        const StepCode *const *codes);

#endif
