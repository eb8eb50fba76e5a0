/* A file of dependencies in the syntax of Make, which Ninja and CMake read too. */
#ifndef DFC_COMPILER_DRIVER_DEPFILE_H
#define DFC_COMPILER_DRIVER_DEPFILE_H

#include "compiler/support/files.h"

/* Each input also gets a rule of its own, so that Make goes on when one is deleted. Refuses a path
 * that the syntax cannot hold. */
bool depfile_write(const char *path, const PathList *targets, const PathList *inputs,
                   Diagnostics *diagnostics);

#endif
