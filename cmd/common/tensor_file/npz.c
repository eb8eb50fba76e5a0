/* NumPy's .npz format: a zip archive with a .npy file for each tensor, stored or deflated.
 * libarchive reads and writes the archive. */
#include "cmd/common/tensor_file/format.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

enum {
    BEST_RATIO = 1032,     /* of deflate */
    PIECE_BYTES = 1 << 20, /* libarchive passes each piece on to zlib, which counts in 32 bits */
    EMPTY_ARCHIVE_BYTES = 22,
    RECORD_BYTES = 512, /* more than the headers of a member take, or the end of an archive */
};

/* Reading */

typedef struct {
    const TensorReader *reader;
    struct archive *zip;
    /* What the members so far have not claimed: of the most that the file can unpack to, and of
     * memory. */
    uint64_t unpacked_left, memory_left;
} Archive;

static bool reject_directory(const TensorReader *reader) {
    return diagnose_error(reader->diagnostics, reader->location, "copy or save it again",
                          "the archive has no sound directory, and may be truncated");
}

/* The format's name is all that libarchive tells of the current member's method. */
static bool is_stored_or_deflated(struct archive *zip) {
    const char *format = archive_format_name(zip);
    return strstr(format, "(uncompressed)") || strstr(format, "(deflation)");
}

static bool read_member(Archive *archive, const char *name, uint64_t size) {
    static const char damaged[] = "is damaged in the archive";
    const TensorReader *reader = archive->reader;
    if (!is_stored_or_deflated(archive->zip))
        return reader_reject(reader, name, "is compressed by a method other than deflate");
    if (size > archive->unpacked_left)
        return reader_reject(reader, name, damaged);
    if (size > archive->memory_left)
        return reader_reject(reader, name, "is too large for memory");
    archive->unpacked_left -= size;
    archive->memory_left -= size;
    /* Asking for a byte too many reaches the member's end, where its checksum is compared. */
    char *contents = arena_allocate(reader->arena, size + 1, 1);
    if (archive_read_data(archive->zip, contents, size + 1) != (la_ssize_t)size)
        return reader_reject(reader, name, damaged);
    return npy_read(reader, name, (Bytes){contents, size});
}

/* "q", of "q.npy". */
static const char *tensor_name(const char *path, Arena *arena) {
    size_t length = strlen(path), ending = strlen(".npy");
    if (length > ending && !strcmp(path + length - ending, ".npy"))
        length -= ending;
    return arena_format(arena, "%.*s", (int)length, path);
}

static bool read_members(Archive *archive) {
    const TensorReader *reader = archive->reader;
    for (uint64_t count = 1;; count++) {
        struct archive_entry *entry;
        int status = archive_read_next_header(archive->zip, &entry);
        if (status == ARCHIVE_EOF)
            return true;
        if (status < ARCHIVE_WARN)
            return reject_directory(reader);
        const char *path = archive_entry_pathname(entry);
        if (!path)
            return diagnose_error(reader->diagnostics, reader->location,
                                  "name each array after an argument of the program",
                                  "the name of array %llu in the archive is not plain ASCII",
                                  (unsigned long long)count);
        if (!reader_check_count(reader, count) ||
            !read_member(archive, tensor_name(path, reader->arena),
                         (uint64_t)archive_entry_size(entry)))
            return false;
    }
}

bool npz_read(const TensorReader *reader, Bytes file) {
    /* libarchive finds no directory in an archive without members. */
    if (bytes_start_with(file, NPZ_EMPTY_MAGIC))
        return file.size >= EMPTY_ARCHIVE_BYTES || reject_directory(reader);
    Archive archive = {reader, archive_read_new(), file.size * BEST_RATIO, host_memory_bytes()};
    /* The seekable reader goes by the directory, as NumPy does, so it notices a truncated file. */
    bool opened =
        archive.zip && archive_read_support_format_zip_seekable(archive.zip) == ARCHIVE_OK &&
        archive_read_open_memory2(archive.zip, file.at, file.size, PIECE_BYTES) == ARCHIVE_OK;
    bool read = opened ? read_members(&archive) : reject_directory(reader);
    archive_read_free(archive.zip);
    return read;
}

/* Writing */

static la_ssize_t append(struct archive *zip, void *text, const void *bytes, size_t length) {
    (void)zip;
    text_append(text, bytes, length);
    return (la_ssize_t)length;
}

static bool write_bytes(struct archive *zip, const char *bytes, size_t size) {
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        size_t piece = size - done < PIECE_BYTES ? size - done : PIECE_BYTES;
        if (archive_write_data(zip, bytes + done, piece) != (la_ssize_t)piece)
            return false;
    }
    return true;
}

/* A member gets no time, so that equal tensors make equal files. */
static bool write_member(struct archive *zip, const NamedTensor *named, Arena *arena) {
    Text header = {.arena = arena};
    npy_write_header(&named->tensor, &header);
    size_t bytes = host_tensor_bytes(&named->tensor);
    struct archive_entry *entry = archive_entry_new();
    if (!entry)
        return false;
    archive_entry_set_pathname(entry, arena_format(arena, "%s.npy", named->name));
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)(header.length + bytes));
    bool started = archive_write_header(zip, entry) == ARCHIVE_OK;
    archive_entry_free(entry);
    return started && write_bytes(zip, header.bytes, header.length) &&
           write_bytes(zip, named->tensor.data, bytes);
}

static size_t most_bytes(const NamedTensorList *tensors) {
    size_t bytes = RECORD_BYTES;
    for (size_t i = 0; i < tensors->count; i++) {
        const NamedTensor *named = &tensors->items[i];
        bytes += RECORD_BYTES + 2 * strlen(named->name) + host_tensor_bytes(&named->tensor);
    }
    return bytes;
}

bool npz_write(const NamedTensorList *tensors, Text *out) {
    text_reserve(out, most_bytes(tensors));
    struct archive *zip = archive_write_new();
    /* With blocks of 0 bytes, nothing is buffered and the end is not padded. */
    bool written = zip && archive_write_set_format_zip(zip) == ARCHIVE_OK &&
                   archive_write_zip_set_compression_store(zip) == ARCHIVE_OK &&
                   archive_write_set_bytes_per_block(zip, 0) == ARCHIVE_OK &&
                   archive_write_open(zip, out, NULL, append, NULL) == ARCHIVE_OK;
    for (size_t i = 0; written && i < tensors->count; i++)
        written = write_member(zip, &tensors->items[i], out->arena);
    written = written && archive_write_close(zip) == ARCHIVE_OK;
    archive_write_free(zip);
    return written;
}
