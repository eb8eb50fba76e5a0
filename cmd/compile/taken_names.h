/* What `dfc compile` must not take over. A program's `name` names its outputs, so the user has not
 * chosen those paths, and the output folder goes on the include path. */
#ifndef DFC_CMD_COMPILE_TAKEN_NAMES_H
#define DFC_CMD_COMPILE_TAKEN_NAMES_H

#include "compiler/driver/driver.h"

/* False after an error, if NAME.h would hide a header of C, POSIX, glibc, the compiler, CUDA or
 * dfc. The answer is the same on every machine. */
bool check_header_name(const char *name, Diagnostics *diagnostics);

/* False after an error, if there is a file at `path` that no release of dfc wrote as such an
 * output. The C source of --embed counts as OUTPUT_HEADER. */
bool check_replaceable(const char *path, Output output, Diagnostics *diagnostics);

#endif
