/* From a compilation's PTX to its cubin. */
#ifndef DFC_COMPILER_DRIVER_ASSEMBLE_H
#define DFC_COMPILER_DRIVER_ASSEMBLE_H

#include "codegen/ptxas.h"
#include "compiler/compilation/compilation.h"

/* Also warns of spills, and adds to each kernel of the artifact the resources that ptxas reports.
 */
bool driver_assemble(Compilation *compilation, const Ptxas *ptxas, json_t *artifact);

#endif
