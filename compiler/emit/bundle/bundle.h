/* Joins finished kernels into a bundle: one kernel that runs their CTAs as its work items, by the
 * table of runtime/graph/bundle_table.h. There are two kinds.
 *
 * A plain bundle has a CTA for each item. Its rows must not depend on each other, and all wait for
 * the kernel before.
 *
 * A persistent one keeps its CTAs, which draw items in order from a counter. Each CTA has a
 * controller warp. Where a kernel would wait for its predecessor, it waits for the controller,
 * which watches the counters of the rows that the item depends on. Those items have lower numbers,
 * so running CTAs hold them, and no wait can hang. */
#ifndef DFC_COMPILER_EMIT_BUNDLE_BUNDLE_H
#define DFC_COMPILER_EMIT_BUNDLE_BUNDLE_H

#include "ir/thread/kernel.h"

enum {
    GUEST_BARRIERS = 14, /* named ones, which an item's CTAs divide; the bundle has the last two */
    CONTROL_BYTES = 16,  /* of shared memory, for the controller */
    GUEST_ALIGN = 1024,  /* of each CTA's shared memory within an item */
};

/* A kernel within a bundle. It has no cluster, no tensor map and no setmaxnreg. */
typedef struct {
    const Kernel *kernel;
    int packed; /* its CTAs in one item, side by side in the threads and in shared memory */
} Guest;

typedef struct {
    LIST(Guest) guests; /* by a row's `code` */
    bool persistent;
    int workers;      /* the threads of a CTA, but for the controller warp */
    int shared_bytes; /* of the guests; a persistent bundle has CONTROL_BYTES more */
    int resident_ctas;
    int table_bytes;
} BundleSchedule;

const Kernel *emit_bundle(const BundleSchedule *schedule, const Program *name,
                          const Target *target);

#endif
