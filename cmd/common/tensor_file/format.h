/* The formats of tensor files, and what their readers share. Numbers in the files are
 * little-endian, like every host that dfc runs on. */
#ifndef DFC_CMD_COMMON_TENSOR_FILE_FORMAT_H
#define DFC_CMD_COMMON_TENSOR_FILE_FORMAT_H

#include "compiler/front/syntax/names.h"
#include "compiler/workload/workload.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPZ_MAGIC "PK\3\4"
#define NPZ_EMPTY_MAGIC "PK\5\6"

/* docs/limits.md lists them. */
enum { LIMIT_FILE_TENSORS = 8192, LIMIT_HEADER_BYTES = 1 << 20 };

typedef struct {
    const char *at;
    size_t size;
} Bytes;

bool bytes_start_with(Bytes bytes, const char *magic);
/* The `size` bytes from `offset` on. False if they are not all there. */
bool bytes_slice(Bytes bytes, uint64_t offset, uint64_t size, Bytes *part);
/* Moves the first `size` bytes out, to `into` unless that is NULL. False if there are too few. */
bool bytes_take(Bytes *bytes, uint64_t size, void *into);

typedef struct {
    Arena *arena;
    Diagnostics *diagnostics;
    Location location;
    NamedTensorList *tensors;
    const NameTable *wanted; /* of a checkpoint, whose other tensors are passed over; or NULL */
} TensorReader;

/* A tensor as a file's header describes it. */
typedef struct {
    NamedTensor named; /* without strides and data */
    bool is_double;    /* an f32 that is stored as an f64, as a Python number is */
    bool big_endian, column_major;
} StoredTensor;

/* These report a fault of the file and return false. */
bool reader_reject(const TensorReader *reader, const char *name, const char *problem);
bool reader_reject_type(const TensorReader *reader, const char *name, const char *type);
bool reader_reject_truncated(const TensorReader *reader, const char *part);

/* Each is false after reporting a limit that is passed. */
bool reader_check_header(const TensorReader *reader, uint64_t bytes);
bool reader_check_count(const TensorReader *reader, uint64_t tensors);
bool reader_add_extent(const TensorReader *reader, StoredTensor *stored, int64_t extent);

/* As a double, since a damaged shape may be beyond any integer. */
double stored_bytes(const StoredTensor *stored);
/* Appends a tensor whose elements are all there. */
bool reader_add(const TensorReader *reader, StoredTensor stored, const char *elements);

/* The writers take dense tensors. */
bool safetensors_read(const TensorReader *reader, Bytes file);
void safetensors_write(const NamedTensorList *tensors, Text *out);
bool npy_read(const TensorReader *reader, const char *name, Bytes file);
void npy_write(const HostTensor *tensor, Text *out);
/* All that comes before the elements. */
void npy_write_header(const HostTensor *tensor, Text *out);
bool npz_read(const TensorReader *reader, Bytes file);
/* False if libarchive ran out of memory. */
bool npz_write(const NamedTensorList *tensors, Text *out);

#endif
