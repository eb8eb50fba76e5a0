#include "codegen/embed.h"

#include "codegen/wrappers.h"

#include <inttypes.h>
#include <string.h>

enum { WORDS_PER_LINE = 5 };

static const char *signature(const char *name, bool is_unit, Arena *arena) {
    const char *prefix = wrappers_prefix(name, arena);
    const char *loaded = is_unit ? arena_format(arena, "%s_kernels *", prefix) : "DfcKernel **";
    return arena_format(arena, "DfcStatus %s_load_embedded(%sloaded, DfcError *error)", prefix,
                        loaded);
}

void embed_declare(const char *name, bool is_unit, Text *out) {
    text_format(
        out,
        "\n/* Loads the cubin that suits the GPU. `dfc compile --embed` defines it in %s.c. */\n"
        "#ifdef __cplusplus\nextern \"C\"\n#endif\n%s;\n",
        name, signature(name, is_unit, out->arena));
}

/* As words, which are aligned, and which a C compiler reads several times faster than bytes. */
static void write_array(const Image *image, Text *out) {
    const Text *cubin = image->cubin;
    text_format(out, "\nstatic const uint64_t dfc_cubin_%s[] = {", image->target->name);
    for (size_t i = 0; i * sizeof(uint64_t) < cubin->length; i++) {
        uint64_t word = 0;
        size_t rest = cubin->length - i * sizeof word;
        memcpy(&word, cubin->bytes + i * sizeof word, rest < sizeof word ? rest : sizeof word);
        text_format(out, "%s%#" PRIx64 ",", i % WORDS_PER_LINE ? "" : "\n    ", word);
    }
    text_format(out, "\n};\n");
}

void embed_write_source(const Embedding *embedding, Text *out) {
    text_format(out, "/* The cubins of %s, compiled by dfc. Do not edit. */\n#include \"%s.h\"\n",
                embedding->name, embedding->name);
    for (size_t i = 0; i < embedding->count; i++)
        write_array(&embedding->images[i], out);

    text_format(out, "\n%s {\n    static const DfcImage images[] = {\n",
                signature(embedding->name, embedding->is_unit, out->arena));
    for (const Image *image = embedding->images; image < embedding->images + embedding->count;
         image++)
        text_format(out, "        {\"%s\", dfc_cubin_%s, %zu},\n", image->target->name,
                    image->target->name, image->cubin->length);
    text_format(out,
                "    };\n    const DfcImage *image;\n"
                "    DfcStatus status = dfc_image_pick(&image, images, %zu, error);\n"
                "    if (status != DFC_OK)\n        return status;\n"
                "    return %s_load(loaded, image->cubin, image->bytes, error);\n}\n",
                embedding->count, wrappers_prefix(embedding->name, out->arena));
}

bool embed_join_headers(const Embedding *embedding, Text *out, Diagnostics *diagnostics) {
    const char *body = strchr(text_string(embedding->images->header), '\n');
    for (const Image *image = embedding->images; image < embedding->images + embedding->count;
         image++) {
        const char *header = text_string(image->header);
        int first_line = (int)strcspn(header, "\n");
        if (strcmp(header + first_line, body) != 0) {
            diagnose(diagnostics, SEVERITY_ERROR, NOWHERE,
                     "%s is not called the same way on %s and %s, so they cannot share a header",
                     embedding->name, embedding->images->target->name, image->target->name);
            return diagnose_hint(diagnostics, "compile for each target into a folder of its own");
        }
        text_format(out, "%s%.*s", image > embedding->images ? "\n" : "", first_line, header);
    }
    text_append(out, body, strlen(body));
    return true;
}
