/* Lowers those of a graph's members that the choice of its bundles needs. */
#ifndef DFC_COMPILER_DRIVER_BUNDLES_H
#define DFC_COMPILER_DRIVER_BUNDLES_H

#include "compiler/graph/graph.h"

/* Returns a copy of `graph`, one of the compilation's, that has its bundles; NULL after an error.
 * Each member of the copy has the compilation's target, and those that are in a bundle are lowered.
 * `built` are members that may be lowered already. */
ScheduledGraph *driver_bundle(Compilation *compilation, const ScheduledGraph *graph,
                              const Compilation *const *built, size_t built_count);

#endif
