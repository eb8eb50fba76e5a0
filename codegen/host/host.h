/* Compiles programs for the CPU, ahead of time, into a shared library that runtime/graph/host.h
 * calls. The code is plain loops over the index IR, on one thread. */
#ifndef DFC_CODEGEN_HOST_HOST_H
#define DFC_CODEGEN_HOST_HOST_H

#include "ir/thread/kernel.h"

/* What a program's metadata must declare for its host code. */
Kernel host_interface(const Program *program, const Target *target);

/* Needs the system's `ld`. */
bool host_library_write(const Program *const *programs, size_t count, const char *fingerprint,
                        Text *library, Diagnostics *diagnostics);

/* Puts bytes in a temporary file, which the caller soon removes: until then no signal ends the
 * process. NULL after an error. */
const char *host_file_save(const Text *contents, Diagnostics *diagnostics);
void host_file_remove(const char *path);

#endif
