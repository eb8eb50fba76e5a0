/* A compile's configuration is all that can change its outputs, and nothing else. Its fingerprint
 * is the SHA-256 of that as canonical JSON. */
#ifndef DFC_COMPILER_DRIVER_FINGERPRINT_H
#define DFC_COMPILER_DRIVER_FINGERPRINT_H

#include "codegen/ptxas.h"
#include "compiler/compilation/compilation.h"

/* The caller owns these. */
json_t *configuration_of_kernel(const Compilation *compilation, const Ptxas *ptxas);
json_t *configuration_of_unit(const char *name, const Compilation *const *members, size_t count);

const char *fingerprint_of(json_t *configuration, Arena *arena);

/* An object of texts. The caller owns it. */
json_t *describe_settings(const SettingList *settings, Arena *arena);

#endif
