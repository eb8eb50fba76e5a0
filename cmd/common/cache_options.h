/* Where the cache is and how large it may grow, by the options and the environment. */
#ifndef DFC_CMD_COMMON_CACHE_OPTIONS_H
#define DFC_CMD_COMMON_CACHE_OPTIONS_H

#include "cmd/common/command.h"

/* Completes the cache's part of `invocation->compile`. The folder stays NULL if nothing names one.
 * `limit` is the value of an option, or NULL. Returns false after a usage error. */
bool cache_options_choose(Invocation *invocation, const char *limit);

/* "1.5 MiB" */
const char *size_text(Arena *arena, uint64_t bytes);

#endif
