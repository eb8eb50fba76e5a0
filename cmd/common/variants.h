/* Expands `-D D=64,128` and several programs into the kernels to compile. */
#ifndef DFC_CMD_COMMON_VARIANTS_H
#define DFC_CMD_COMMON_VARIANTS_H

#include "cmd/common/grid.h"

typedef LIST(CompileOptions) KernelList;

/* One entry for each program and each combination of the values listed. Of several programs, each
 * takes only the defines that it has a name for. Returns false after a usage error. */
bool variants_expand(KernelList *kernels, Invocation *invocation);

#endif
