/* Takes a parsed program to its kernels in the thread IR, under the pins and the policy record. */
#ifndef DFC_COMPILER_DRIVER_LOWERING_H
#define DFC_COMPILER_DRIVER_LOWERING_H

#include "compiler/compilation/compilation.h"

/* False after an error, if it is a graph. */
bool driver_require_kernel(const Compilation *compilation);

/* Lowers it for the target, by the workload. Needs no ptxas and uses no cache. */
bool driver_lower(Compilation *compilation);

/* The lowering alone, once the target is chosen and choices_load has run. */
bool lowering_run(Compilation *compilation);

#endif
