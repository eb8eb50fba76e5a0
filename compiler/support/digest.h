/* SHA-256, the one hash of fingerprints, artifacts and the cache. */
#ifndef DFC_COMPILER_SUPPORT_DIGEST_H
#define DFC_COMPILER_SUPPORT_DIGEST_H

#include "ir/support/arena.h"

enum { DIGEST_LENGTH = 64 };

/* In hexadecimal. */
const char *digest_bytes(Arena *arena, const void *bytes, size_t length);
const char *digest_string(Arena *arena, const char *string);

#endif
