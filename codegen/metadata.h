/* Writes what the runtime must know about a kernel, in the format of runtime/metadata.h. */
#ifndef DFC_CODEGEN_METADATA_H
#define DFC_CODEGEN_METADATA_H

#include "ir/thread/kernel.h"
#include "runtime/metadata.h"

/* The cubin must define `symbol` as a visible, writable variable in global memory (address space
 * 1), aligned to METADATA_ALIGN and initialized with the bytes. The kernel's entry point has the
 * program's name. The emulator gives the bytes straight to dfcrt_metadata_open. */
typedef struct {
    const char *symbol;
    const void *bytes;
    size_t size;
} MetadataBlob;

/* `fingerprint` is in hexadecimal. Fails if the kernel is beyond the runtime's limits. */
bool metadata_write(MetadataBlob *blob, const Kernel *kernel, const char *fingerprint, Arena *arena,
                    Diagnostics *diagnostics);

/* A value of constants and symbols, and the node that a launch finds it at. */
typedef struct {
    const Value *value;
    NodeIndex node;
} Expression;

typedef LIST(Expression) Expressions;

/* The same, with further expressions, whose nodes it fills in. */
bool metadata_write_with(MetadataBlob *blob, const Kernel *kernel, const char *fingerprint,
                         Expressions further, Arena *arena, Diagnostics *diagnostics);

/* A tensor that the nests of a split program pass on through the workspace. */
typedef struct {
    const Tensor *tensor;
    uint64_t nests; /* a bit for each that uses it */
    int buffer;     /* the first temporary that lies in the same bytes */
} Temporary;

/* A bit for each nest from the first that uses it to the last. */
static inline uint64_t temporary_lifetime(const Temporary *temporary) {
    uint64_t nests = temporary->nests;
    return nests ? (UINT64_MAX >> __builtin_clzll(nests)) & (UINT64_MAX << __builtin_ctzll(nests))
                 : 0;
}

/* What the entry of a split program holds beside the arguments. */
typedef struct {
    const Program *program; /* that the values below belong to; it has the entry's symbols */
    LIST(Temporary) temporaries;
    LIST(const Value *) conditions; /* of each nest; NULL for always */
    int lead;
} Split;

/* As metadata_write, for such an entry. An empty `split` adds nothing. */
bool metadata_write_entry(MetadataBlob *blob, const Kernel *kernel, const Split *split,
                          const char *fingerprint, Arena *arena, Diagnostics *diagnostics);

/* Covers the arguments' order, names, roles, types, shapes and strides. Never 0. */
uint64_t metadata_interface_hash(const Program *program);

DfcType metadata_type(Type type);
/* Of an elementwise operation. */
NodeOp metadata_operation(Op op);

/* Whether the caller passes it, in DfcArguments.scalars. */
bool metadata_is_passed(const Symbol *symbol);

/* As the language writes it: "bf16[B, 32, 128]", and then any declared strides. */
const char *metadata_declaration(const Program *program, const Tensor *tensor);

#endif
