/* The driver: the steps of one compile, in order. Each returns false after reporting an error.
 *
 *   the reference evaluator needs   driver_parse
 *   the emulator                    driver_parse, driver_lower
 *   a GPU, or `dfc compile`         driver_parse, driver_build
 */
#ifndef DFC_COMPILER_DRIVER_DRIVER_H
#define DFC_COMPILER_DRIVER_DRIVER_H

#include "compiler/compilation/compilation.h"
#include "compiler/driver/lowering.h"

/* Reads and checks the program and its workload. It schedules a graph. */
bool driver_parse(Compilation *compilation);

/* Makes the outputs, or finds them in the cache. Lowers, unless that was done. */
bool driver_build(Compilation *compilation);

/* The program of the graph's kernel of that name; for any other compilation, its own. */
const Program *driver_program_of(const Compilation *compilation, const char *kernel);

/* Makes the outputs of `unit`, which has no program of its own, from kernels that were built
 * `for_unit`: one cubin, one header and one artifact, whatever the order of `members`. */
bool driver_build_unit(Compilation *unit, const char *name, const Compilation *const *members,
                       size_t count);

#endif
