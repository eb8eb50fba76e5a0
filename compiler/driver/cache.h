/* The cache: a folder of records, each one file that holds its own hash. A record is replaced
 * atomically, so any number of compiles may share the folder without locks. */
#ifndef DFC_COMPILER_DRIVER_CACHE_H
#define DFC_COMPILER_DRIVER_CACHE_H

#include "compiler/compilation/compilation.h"

/* False if the record is absent, damaged or of another format, or if `directory` is NULL. */
bool cache_read(const char *directory, const char *key, Text *record);

/* Returns 0, or the errno of what went wrong. */
int cache_write(const char *directory, const char *key, const Text *record);

/* If the cache has every output that the options ask for under the compilation's fingerprint, takes
 * them, reports the warnings that came with them, and returns true. */
bool cache_load(Compilation *compilation);

/* Stores the outputs, and the diagnostics from number `first_warning` on. Failing is a warning. */
void cache_store(const Compilation *compilation, size_t first_warning);

#endif
