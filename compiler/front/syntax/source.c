/* Reads a file as editors save it, into UTF-8 with one kind of space and of line end, and no
 * byte-order mark. */
#include "compiler/front/front.h"
#include "compiler/front/limit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Returns 0 or an errno. Stops a little past the limit, since the file may be endless. */
static int read_bytes(const char *path, Text *bytes) {
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return errno;
    char block[16384];
    size_t length = sizeof block;
    while (length == sizeof block && bytes->length <= LIMIT_FILE_BYTES) {
        length = fread(block, 1, sizeof block, stream);
        text_append(bytes, block, length);
    }
    int error = ferror(stream) ? errno : 0;
    (void)fclose(stream);
    return error;
}

static void append_character(Text *text, uint32_t code) {
    static const unsigned char leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char bytes[4] = {leads[tail] | code >> 6 * tail};
    for (int i = 1; i <= tail; i++)
        bytes[i] = 0x80 | (code >> 6 * (tail - i) & 0x3f);
    text_append(text, bytes, (size_t)tail + 1);
}

/* A broken pair or an odd last byte becomes invalid UTF-8, which the YAML reader then locates. */
static Text from_utf16(const Text *bytes, bool big_endian) {
    const unsigned char *at = (const unsigned char *)bytes->bytes;
    Text text = {.arena = bytes->arena};
    for (size_t i = 0; i + 1 < bytes->length; i += 2) {
        uint32_t code = at[i + !big_endian] << 8 | at[i + big_endian];
        if (code >> 10 == 0x36 && i + 3 < bytes->length && at[i + 2 + !big_endian] >> 2 == 0x37) {
            i += 2;
            code = 0x10000 +
                   ((code & 0x3ff) << 10 | (at[i + !big_endian] & 3) << 8 | at[i + big_endian]);
        }
        append_character(&text, code);
    }
    text_append(&text, "\xff", bytes->length % 2);
    return text;
}

/* UTF-16 shows by its mark, or by the zero half of a first character that is ASCII. */
static Text to_utf8(const Text *bytes) {
    const char *start = bytes->bytes;
    if (bytes->length < 2)
        return *bytes;
    if (!memcmp(start, "\xfe\xff", 2) || (!start[0] && start[1]))
        return from_utf16(bytes, true);
    if (!memcmp(start, "\xff\xfe", 2) || (start[0] && !start[1]))
        return from_utf16(bytes, false);
    return *bytes;
}

static void normalize(SourceFile *file, const Text *text) {
    const char *from = text_string(text);
    char *to = arena_allocate(text->arena, text->length + 1, 1);
    file->text = to;
    for (size_t i = strncmp(from, "\xef\xbb\xbf", 3) ? 0 : 3; i < text->length; i++)
        if (!strncmp(&from[i], "\u00a0",
                     2)) { /* the no-break space of text copied from a web page */
            to[file->length++] = ' ';
            i++;
        } else if (from[i] != '\r') {
            to[file->length++] = from[i];
        } else if (from[i + 1] != '\n') {
            to[file->length++] = '\n';
        }
}

static SourceFile *empty_file(const char *path, Arena *arena) {
    SourceFile *file = ARENA_NEW(arena, SourceFile);
    *file = (SourceFile){.path = arena_format(arena, "%s", path), .text = ""};
    return file;
}

static bool has_at(const Text *bytes, size_t offset, const char *mark, size_t length) {
    return bytes->length >= offset + length && !memcmp(bytes->bytes + offset, mark, length);
}

/* Tells the binary files that dfc deals in, which are easily named in place of a text. */
static bool check_not_binary(const Text *bytes, Location location, Diagnostics *diagnostics) {
    if (has_at(bytes, 0, "\177ELF", 4))
        return diagnose_error(diagnostics, location,
                              "name the program's YAML file; `dfc explain` and `dfc diff` read the "
                              "NAME.json beside a cubin",
                              "this is compiled code, not text");
    bool is_numpy = has_at(bytes, 0, "\x93NUMPY", 6) || has_at(bytes, 0, "PK\3\4", 4);
    bool is_safetensors = has_at(bytes, 4, "\0\0\0\0{", 5);
    if (is_numpy || is_safetensors)
        return diagnose_error(diagnostics, location,
                              "tensors go to `dfc run` and `dfc check` by --inputs",
                              "this looks like a tensor file, not text");
    return true;
}

const SourceFile *source_file_decode(const char *path, const Text *bytes,
                                     Diagnostics *diagnostics) {
    SourceFile *file = empty_file(path, bytes->arena);
    if (!check_not_binary(bytes, (Location){.file = file}, diagnostics))
        return NULL;
    Text text = to_utf8(bytes);
    normalize(file, &text);
    return file;
}

const SourceFile *source_file_read(Arena *arena, const char *path, Diagnostics *diagnostics) {
    Text bytes = {.arena = arena};
    int error = read_bytes(path, &bytes);
    if (error) {
        diagnose(diagnostics, SEVERITY_ERROR, (Location){.file = empty_file(path, arena)},
                 "cannot read the file: %s", strerror(error));
        return NULL;
    }
    const SourceFile *file = source_file_decode(path, &bytes, diagnostics);
    if (!file || bytes.length <= LIMIT_FILE_BYTES)
        return file;
    diagnose_error(diagnostics, (Location){.file = file},
                   "give long lists by a formula, or in a tensor file",
                   "the file is larger than the limit of %d MiB", LIMIT_FILE_BYTES >> 20);
    return NULL;
}
