/* Which part of a tensor each CTA of a kernel touches. A *slab* is one tile of the kernel's first
 * task index, as a block of rows is. Consecutive CTAs share each slab. */
#ifndef DFC_COMPILER_GRAPH_BUNDLES_SLABS_H
#define DFC_COMPILER_GRAPH_BUNDLES_SLABS_H

#include "ir/schedule/kernel.h"

typedef struct {
    const Program *program; /* NULL if the CTAs take their tiles in any other way */
    int task, length, ctas;
} Slabs;

Slabs find_slabs(const KernelSchedule *schedule);

/* Whether the slabs cover the tensor's first dimension, and each CTA touches only its own. */
bool slabs_divide(Slabs slabs, int tensor);

#endif
