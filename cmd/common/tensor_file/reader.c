/* The checks and conversions that a tensor goes through, whatever its file's format. */
#include "cmd/common/tensor_file/format.h"

#include <string.h>

bool bytes_start_with(Bytes bytes, const char *magic) {
    return bytes.size >= strlen(magic) && !memcmp(bytes.at, magic, strlen(magic));
}

bool bytes_slice(Bytes bytes, uint64_t offset, uint64_t size, Bytes *part) {
    if (offset > bytes.size || size > bytes.size - offset)
        return false;
    *part = (Bytes){bytes.at + offset, size};
    return true;
}

bool bytes_take(Bytes *bytes, uint64_t size, void *into) {
    if (size > bytes->size)
        return false;
    if (into)
        memcpy(into, bytes->at, size);
    *bytes = (Bytes){bytes->at + size, bytes->size - size};
    return true;
}

bool reader_reject(const TensorReader *reader, const char *name, const char *problem) {
    return diagnose(reader->diagnostics, SEVERITY_ERROR, reader->location, "`%s` %s", name,
                    problem);
}

bool reader_reject_type(const TensorReader *reader, const char *name, const char *type) {
    return diagnose_error(reader->diagnostics, reader->location,
                          "convert it to the type that the program declares, as by "
                          "x.astype(numpy.float32)",
                          "`%s` has the type %s, which dfc lacks", name, type);
}

bool reader_reject_truncated(const TensorReader *reader, const char *part) {
    return diagnose_error(reader->diagnostics, reader->location, "copy or save it again",
                          "the file may be truncated: `%s` ends past its end", part);
}

bool reader_check_header(const TensorReader *reader, uint64_t bytes) {
    return bytes <= LIMIT_HEADER_BYTES ||
           diagnose_error(reader->diagnostics, reader->location, "save only the call's arguments",
                          "the header is larger than the limit of %d MiB",
                          LIMIT_HEADER_BYTES >> 20);
}

bool reader_check_count(const TensorReader *reader, uint64_t tensors) {
    return tensors <= LIMIT_FILE_TENSORS ||
           diagnose_error(reader->diagnostics, reader->location, "save only the call's arguments",
                          "the file has more than %d tensors", LIMIT_FILE_TENSORS);
}

bool reader_add_extent(const TensorReader *reader, StoredTensor *stored, int64_t extent) {
    HostTensor *tensor = &stored->named.tensor;
    if (tensor->rank == MAX_RANK)
        return reader_reject(reader, stored->named.name, "needs a shape of at most 8 dimensions");
    if (extent < 0 || extent >= EXTENT_LIMIT)
        return reader_reject(reader, stored->named.name,
                             "has an extent that is not from 0 to 2^30 - 1");
    tensor->shape[tensor->rank++] = extent;
    return true;
}

static size_t element_bytes(const StoredTensor *stored) {
    return stored->is_double ? sizeof(double) : (size_t)type_bytes(stored->named.tensor.type);
}

double stored_bytes(const StoredTensor *stored) {
    double bytes = (double)element_bytes(stored);
    for (int i = 0; i < stored->named.tensor.rank; i++)
        bytes *= (double)stored->named.tensor.shape[i];
    return bytes;
}

static void make_column_major(HostTensor *tensor) {
    uint64_t stride = 1;
    for (int i = 0; i < tensor->rank; i++) {
        tensor->strides[i] = (int64_t)stride;
        stride *= (uint64_t)tensor->shape[i];
    }
}

/* The elements, aligned and little-endian. Those that already are stay where they lie. */
static void *native_elements(const StoredTensor *stored, const char *elements, Arena *arena) {
    size_t size = element_bytes(stored);
    size_t bytes = (size_t)stored_bytes(stored);
    if (!stored->big_endian)
        return (uintptr_t)elements % size ? arena_copy(arena, elements, bytes, 1)
                                          : (void *)elements;
    char *swapped = arena_allocate(arena, bytes, 1);
    for (size_t i = 0; i < bytes; i++)
        swapped[i] = elements[i ^ (size - 1)];
    return swapped;
}

bool reader_add(const TensorReader *reader, StoredTensor stored, const char *elements) {
    HostTensor *tensor = &stored.named.tensor;
    if (stored.is_double && tensor->rank)
        return reader_reject_type(reader, stored.named.name, "f64");
    tensor->data = native_elements(&stored, elements, reader->arena);
    if (stored.is_double)
        tensor->data = arena_copy(reader->arena, &(float){(float)*(const double *)tensor->data}, 1,
                                  sizeof(float));
    if (stored.column_major)
        make_column_major(tensor);
    else
        host_tensor_make_dense(tensor);
    stored.named.location = reader->location;
    LIST_PUSH(reader->arena, *reader->tensors, stored.named);
    return true;
}
