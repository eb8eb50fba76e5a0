/* SHA-256 by OpenSSL's low-level calls: its EVP interface takes milliseconds to start, which a
 * cache hit cannot spare. */
#include "compiler/support/digest.h"

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

const char *digest_bytes(Arena *arena, const void *bytes, size_t length) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, bytes, length);
    SHA256_Final(digest, &context);

    char *text = ARENA_ARRAY(arena, char, DIGEST_LENGTH + 1);
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    return text;
}

const char *digest_string(Arena *arena, const char *string) {
    return digest_bytes(arena, string, strlen(string));
}
