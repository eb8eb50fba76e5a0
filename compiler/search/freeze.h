/* Turns a finished sketch into a Schedule, which holds its decisions and none of their reasons. */
#ifndef DFC_COMPILER_SEARCH_FREEZE_H
#define DFC_COMPILER_SEARCH_FREEZE_H

#include "compiler/search/sketch.h"

/* For a stage graph, `sketch` is its lead. */
const KernelSchedule *freeze_schedule(const Sketch *sketch);

/* mapping.c. `tiling` is the sketch's own, or that of a slice of its merge, which has no buffers.
 */
Mapping freeze_mapping(const Sketch *sketch, const Tiling *tiling);
/* Whether the load is in a fold with `step: 1`, in a chain, or in a pipelined one whose rings
 * cannot take it, and what it reads later is known now. */
bool can_load_ahead(const Sketch *sketch, const Tiling *tiling, const Value *load);
Fit product_fit(const Product *product);

/* Evaluates the sketch's expressions as its kernel will. `divisors` is as for sandbox_create. */
struct Emitter *sketch_sandbox(const Sketch *sketch, const int64_t *divisors);

/* edge_kinds.c */
EdgeScheduleList name_edges(const Sketch *sketch);

/* pipeline/staging.c: the buffer of a read along halo axes. */
const HaloSchedule *plan_halo(const Sketch *sketch, const Tiling *tiling, const Value *read);
/* The way of an access through shared memory, or NULL if it takes none. A store
 * is computed in the layout `computed`. */
const Staging *plan_staging(const Sketch *sketch, const Tiling *tiling, const Access *access,
                            const Layout *computed);

#endif
