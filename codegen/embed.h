/* Gathers the cubins of one kernel or unit, for several targets, so that a program can hold them.
 */
#ifndef DFC_CODEGEN_EMBED_H
#define DFC_CODEGEN_EMBED_H

#include "ir/support/diagnostics.h"
#include "ir/thread/target.h"

typedef struct {
    const Target *target;
    const Text *cubin, *header;
} Image;

typedef struct {
    const char *name;
    bool is_unit;
    const Image *images;
    size_t count;
} Embedding;

/* A header's declaration of NAME_load_embedded. */
void embed_declare(const char *name, bool is_unit, Text *out);

/* NAME.c, which holds the cubins and defines that function. */
void embed_write_source(const Embedding *embedding, Text *out);

/* One header for all the images. Theirs may differ only in the first line, which names the target
 * and the fingerprint. */
bool embed_join_headers(const Embedding *embedding, Text *out, Diagnostics *diagnostics);

#endif
