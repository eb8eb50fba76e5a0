/* NumPy's .npy format: a magic word, a version, the length of a header, the header, which is a
 * Python dict, and the elements. */
#include "cmd/common/tensor_file/format.h"

#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, LATEST_VERSION = 3, DATA_ALIGN = 64 };

/* NumPy lacks four of the floats, and holds them as raw bytes of type V. */
static const char *const type_codes[ARGUMENT_TYPE_COUNT] = {
    [TYPE_BOOL] = "b1", [TYPE_I8] = "i1",     [TYPE_U8] = "u1",     [TYPE_I32] = "i4",
    [TYPE_I64] = "i8",  [TYPE_F8E4M3] = "V1", [TYPE_F8E5M2] = "V1", [TYPE_F16] = "f2",
    [TYPE_BF16] = "V2", [TYPE_F32] = "f4",    [TYPE_I16] = "i2",    [TYPE_U16] = "u2",
    [TYPE_U32] = "u4",  [TYPE_F8E8M0] = "V1",
};

/* What follows a key and its colon; "" if the key is not there. */
static const char *find_value(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool read_type(const TensorReader *reader, StoredTensor *stored, const char *value) {
    const char *description =
        arena_format(reader->arena, "%.*s", (int)strcspn(value, "'\""), value);
    const char *code = description + strspn(description, "<>|=");
    Type *type = &stored->named.tensor.type;
    stored->big_endian = *description == '>';
    stored->is_double = !strcmp(code, "f8");
    stored->named.any_float8 = !strcmp(code, "V1");
    if (stored->is_double || !strcmp(code, "f1")) { /* the latter from the ml_dtypes package */
        *type = stored->is_double ? TYPE_F32 : TYPE_F8E5M2;
        return true;
    }
    while (*type < ARGUMENT_TYPE_COUNT && strcmp(type_codes[*type], code))
        ++*type;
    return *type < ARGUMENT_TYPE_COUNT ||
           reader_reject_type(reader, stored->named.name, *value == '[' ? "record" : description);
}

static bool read_shape(const TensorReader *reader, StoredTensor *stored, const char *tuple) {
    for (const char *at = tuple + 1; *(at += strspn(at, ", ")) != ')';) {
        char *end;
        int64_t extent = strtoll(at, &end, 10);
        if (!reader_add_extent(reader, stored, end > at ? extent : -1))
            return false;
        at = end;
    }
    return true;
}

static bool read_header(const TensorReader *reader, StoredTensor *stored, const char *header) {
    const char *type = find_value(header, "descr");
    const char *order = find_value(header, "fortran_order");
    const char *shape = find_value(header, "shape");
    stored->column_major = *order == 'T';
    if (!*type || (*order != 'T' && *order != 'F') || *shape != '(')
        return reader_reject(reader, stored->named.name,
                             "needs a descr, a fortran_order and a shape");
    return read_type(reader, stored, type) && read_shape(reader, stored, shape);
}

bool npy_read(const TensorReader *reader, const char *name, Bytes file) {
    uint8_t version[2];
    uint32_t length = 0;
    if (!bytes_start_with(file, NPY_MAGIC))
        return reader_reject(reader, name, "is not a NumPy array");
    if (!bytes_take(&file, MAGIC_BYTES, NULL) || !bytes_take(&file, sizeof version, version))
        return reader_reject_truncated(reader, name);
    if (!version[0] || version[0] > LATEST_VERSION)
        return reader_reject(reader, name,
                             "has a version of the .npy format that dfc does not know");
    if (!bytes_take(&file, version[0] == 1 ? sizeof(uint16_t) : sizeof length, &length) ||
        length > file.size)
        return reader_reject_truncated(reader, name);
    if (!reader_check_header(reader, length))
        return false;
    char *header = arena_allocate(reader->arena, length + 1, 1);
    bytes_take(&file, length, header);

    StoredTensor stored = {.named.name = name};
    if (!read_header(reader, &stored, header))
        return false;
    if (stored_bytes(&stored) > (double)file.size)
        return reader_reject_truncated(reader, name);
    if (stored_bytes(&stored) < (double)file.size)
        return reader_reject(reader, name, "is followed by more data than its type and shape take");
    return reader_add(reader, stored, file.at);
}

void npy_write_header(const HostTensor *tensor, Text *out) {
    static const char start[] = NPY_MAGIC "\1"; /* with its terminator, version 1.0 */
    Text header = {.arena = out->arena};
    text_format(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                type_codes[tensor->type]);
    for (int i = 0; i < tensor->rank; i++)
        text_format(&header, "%lld, ", (long long)tensor->shape[i]);
    text_format(&header, ")}");
    size_t before_data = sizeof start + sizeof(uint16_t) + header.length + 1;
    text_format(&header, "%*s\n", (int)(-before_data % DATA_ALIGN), "");

    text_append(out, start, sizeof start);
    text_append(out, &(uint16_t){(uint16_t)header.length}, sizeof(uint16_t));
    text_append(out, header.bytes, header.length);
}

void npy_write(const HostTensor *tensor, Text *out) {
    npy_write_header(tensor, out);
    text_reserve(out, host_tensor_bytes(tensor));
    text_append(out, tensor->data, host_tensor_bytes(tensor));
}
