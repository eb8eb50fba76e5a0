/* The part of DLPack's binary interface that a reader of tensors needs. */
#ifndef DFC_RUNTIME_PYTHON_NATIVE_DLPACK_H
#define DFC_RUNTIME_PYTHON_NATIVE_DLPACK_H

#include <stdint.h>

/* A capsule of this name points at a PackedTensor, which lives as long as the capsule. */
#define DLPACK_CAPSULE "dltensor"

enum { DLPACK_CUDA = 2, DLPACK_CUDA_MANAGED = 13 };

enum {
    DLPACK_SIGNED = 0,
    DLPACK_UNSIGNED = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_BOOL = 6,
    DLPACK_E4M3_FINITE = 10,
    DLPACK_E5M2 = 12,
    DLPACK_E8M0 = 14,
};

typedef struct {
    char *base;
    int32_t device_kind, device;
    int32_t rank;
    uint8_t type_kind, bits;
    uint16_t lanes;
    const int64_t *shape;
    const int64_t *strides; /* in elements; NULL for dense row-major */
    uint64_t offset;        /* in bytes, from `base` */
} PackedTensor;

#endif
