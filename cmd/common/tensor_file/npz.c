/* NumPy's .npz format: a zip archive with a .npy file for each tensor, stored or deflated. */
#include "cmd/common/tensor_file/format.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#define PACKED __attribute__((packed))

enum {
    LOCAL_SIGNATURE = 0x04034b50,
    ENTRY_SIGNATURE = 0x02014b50,
    END_SIGNATURE = 0x06054b50,
    WIDE_END_SIGNATURE = 0x06064b50,
    LOCATOR_SIGNATURE = 0x07064b50,
    WIDE_TAG = 1,
    WIDE_VERSION = 45,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
    FIRST_DATE = 0x21, /* 1 January 1980, so that equal tensors make equal files */
    BEST_RATIO = 1032, /* of deflate */
};

/* What a member's own header and its entry in the directory both say. A name and extra fields
 * follow each. */
typedef struct PACKED {
    uint16_t version, flags, method, time, date;
    uint32_t checksum, packed_size, size;
    uint16_t name_length, extra_length;
} Description;

typedef struct PACKED {
    uint32_t signature;
    Description description;
} LocalHeader;

typedef struct PACKED {
    uint32_t signature;
    uint16_t writer_version;
    Description description;
    uint16_t comment_length, disk, inner_attributes;
    uint32_t outer_attributes, offset;
} Entry;

/* A field of 32 bits that are all ones has its value in the "wide" (zip64) records. */
typedef struct PACKED {
    uint16_t tag, length;
} ExtraHeader;

typedef struct {
    uint64_t size, packed_size, offset; /* in the order of the wide extra field */
} Place;

typedef struct PACKED {
    uint32_t signature;
    uint16_t disk, directory_disk, count_here, count;
    uint32_t directory_size, directory_offset;
    uint16_t comment_length;
} End;

typedef struct PACKED {
    uint32_t signature;
    uint64_t rest_length;
    uint16_t writer_version, version;
    uint32_t disk, directory_disk;
    uint64_t count_here, count, directory_size, directory_offset;
} WideEnd;

/* It stands right before the End. */
typedef struct PACKED {
    uint32_t signature, disk;
    uint64_t wide_end_offset;
    uint32_t disks;
} Locator;

/* Reading */

typedef struct {
    const TensorReader *reader;
    Bytes file, directory;
    uint64_t count;
    uint64_t packed_left, memory_left; /* what the members so far have not claimed */
} Archive;

static bool record_at(Bytes file, uint64_t offset, void *record, size_t size, uint32_t signature) {
    return bytes_take(&file, offset, NULL) && bytes_take(&file, size, record) &&
           !memcmp(record, &signature, sizeof signature);
}

static bool find_directory(Archive *archive) {
    Bytes file = archive->file;
    End end;
    /* Only a comment follows the End. */
    uint64_t at = file.size - sizeof end;
    for (; !record_at(file, at, &end, sizeof end, END_SIGNATURE); at--)
        if (file.size - at > sizeof end + UINT16_MAX)
            return false;
    WideEnd wide = {.count = end.count,
                    .directory_size = end.directory_size,
                    .directory_offset = end.directory_offset};
    Locator locator;
    if (record_at(file, at - sizeof locator, &locator, sizeof locator, LOCATOR_SIGNATURE) &&
        !record_at(file, locator.wide_end_offset, &wide, sizeof wide, WIDE_END_SIGNATURE))
        return false;
    archive->count = wide.count;
    return bytes_slice(file, wide.directory_offset, wide.directory_size, &archive->directory);
}

static Place find_place(const Entry *entry, Bytes extra) {
    Place place = {entry->description.size, entry->description.packed_size, entry->offset};
    uint64_t *fields[] = {&place.size, &place.packed_size, &place.offset};
    ExtraHeader header;
    while (bytes_take(&extra, sizeof header, &header) && header.tag != WIDE_TAG)
        bytes_take(&extra, header.length < extra.size ? header.length : extra.size, NULL);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (*fields[i] == UINT32_MAX)
            bytes_take(&extra, sizeof(uint64_t), fields[i]);
    return place;
}

/* zlib counts in 32 bits. */
static unsigned piece_of(size_t size) {
    return size < UINT32_MAX ? (unsigned)size : UINT32_MAX;
}

static bool inflate_member(Bytes *contents, size_t size, Arena *arena) {
    unsigned char *unpacked = arena_allocate(arena, size, 1);
    z_stream stream = {.next_in = (const unsigned char *)contents->at, .next_out = unpacked};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK) {
        stream.avail_in = piece_of(contents->size - stream.total_in);
        stream.avail_out = piece_of(size - stream.total_out);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    *contents = (Bytes){(const char *)unpacked, stream.total_out};
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static uint32_t checksum_of(Bytes bytes) {
    return (uint32_t)crc32_z(0, (const unsigned char *)bytes.at, bytes.size);
}

static bool find_packed(const Archive *archive, Place place, Bytes *packed) {
    LocalHeader local;
    return record_at(archive->file, place.offset, &local, sizeof local, LOCAL_SIGNATURE) &&
           bytes_slice(archive->file,
                       place.offset + sizeof local + local.description.name_length +
                           local.description.extra_length,
                       place.packed_size, packed);
}

static bool read_member(Archive *archive, const char *name, Description description, Place place) {
    static const char damaged[] = "is damaged in the archive";
    const TensorReader *reader = archive->reader;
    Bytes contents;
    if (description.method != METHOD_STORED && description.method != METHOD_DEFLATED)
        return reader_reject(reader, name, "is compressed by a method other than deflate");
    if (!find_packed(archive, place, &contents) || contents.size > archive->packed_left ||
        place.size / BEST_RATIO > contents.size)
        return reader_reject(reader, name, damaged);
    if (place.size > archive->memory_left)
        return reader_reject(reader, name, "is too large for memory");
    archive->packed_left -= contents.size;
    archive->memory_left -= place.size;
    if ((description.method == METHOD_DEFLATED &&
         !inflate_member(&contents, place.size, reader->arena)) ||
        checksum_of(contents) != description.checksum)
        return reader_reject(reader, name, damaged);
    return npy_read(reader, name, contents);
}

static bool reject_directory(const TensorReader *reader) {
    return diagnose_error(reader->diagnostics, reader->location, "copy or save it again",
                          "the archive has no sound directory, and may be truncated");
}

static bool read_entry(Archive *archive) {
    Bytes *directory = &archive->directory;
    Entry entry;
    Bytes extra;
    if (!bytes_take(directory, sizeof entry, &entry) || entry.signature != ENTRY_SIGNATURE ||
        !bytes_slice(*directory, entry.description.name_length, entry.description.extra_length,
                     &extra))
        return reject_directory(archive->reader);
    size_t length = entry.description.name_length;
    char *name = arena_allocate(archive->reader->arena, length + 1, 1);
    bytes_take(directory, length, name);
    bytes_take(directory, extra.size + entry.comment_length, NULL);
    if (length > strlen(".npy") && !strcmp(name + length - strlen(".npy"), ".npy"))
        name[length - strlen(".npy")] = '\0';
    return read_member(archive, name, entry.description, find_place(&entry, extra));
}

bool npz_read(const TensorReader *reader, Bytes file) {
    Archive archive = {reader, file, .packed_left = file.size, .memory_left = host_memory_bytes()};
    if (!find_directory(&archive))
        return reject_directory(reader);
    bool read = reader_check_count(reader, archive.count);
    for (uint64_t i = 0; read && i < archive.count; i++)
        read = read_entry(&archive);
    return read;
}

/* Writing. Every size is in the wide records, so that small and huge files take one path. */

/* The name, and the first `fields` of the place as a wide extra field. */
static void write_tail(Text *out, const char *name, Place place, uint16_t fields) {
    ExtraHeader header = {WIDE_TAG, fields * sizeof(uint64_t)};
    text_append(out, name, strlen(name));
    text_append(out, &header, sizeof header);
    text_append(out, &place, header.length);
}

static void write_member(const NamedTensor *named, Text *out, Text *directory) {
    enum { LOCAL_FIELDS = 2, ENTRY_FIELDS = 3 };
    const char *name = arena_format(out->arena, "%s.npy", named->name);
    Text array = {.arena = out->arena};
    npy_write(&named->tensor, &array);
    Place place = {array.length, array.length, out->length};
    Description description = {.version = WIDE_VERSION,
                               .date = FIRST_DATE,
                               .checksum = checksum_of((Bytes){array.bytes, array.length}),
                               .packed_size = UINT32_MAX,
                               .size = UINT32_MAX,
                               .name_length = (uint16_t)strlen(name),
                               .extra_length =
                                   sizeof(ExtraHeader) + LOCAL_FIELDS * sizeof(uint64_t)};
    text_append(out, &(LocalHeader){LOCAL_SIGNATURE, description}, sizeof(LocalHeader));
    write_tail(out, name, place, LOCAL_FIELDS);
    text_append(out, array.bytes, array.length);

    description.extra_length = sizeof(ExtraHeader) + ENTRY_FIELDS * sizeof(uint64_t);
    Entry entry = {ENTRY_SIGNATURE, WIDE_VERSION, description, .offset = UINT32_MAX};
    text_append(directory, &entry, sizeof entry);
    write_tail(directory, name, place, ENTRY_FIELDS);
}

void npz_write(const NamedTensorList *tensors, Text *out) {
    Text directory = {.arena = out->arena};
    for (size_t i = 0; i < tensors->count; i++)
        write_member(&tensors->items[i], out, &directory);
    WideEnd wide = {WIDE_END_SIGNATURE,
                    sizeof wide - offsetof(WideEnd, writer_version),
                    WIDE_VERSION,
                    WIDE_VERSION,
                    .count_here = tensors->count,
                    .count = tensors->count,
                    .directory_size = directory.length,
                    .directory_offset = out->length};
    text_append(out, directory.bytes, directory.length);
    Locator locator = {LOCATOR_SIGNATURE, .wide_end_offset = out->length, .disks = 1};
    End end = {.signature = END_SIGNATURE};
    /* NumPy knows an empty archive by its starting with the End. */
    if (tensors->count) {
        text_append(out, &wide, sizeof wide);
        text_append(out, &locator, sizeof locator);
        end = (End){END_SIGNATURE, 0, 0, UINT16_MAX, UINT16_MAX, UINT32_MAX, UINT32_MAX, 0};
    }
    text_append(out, &end, sizeof end);
}
