/* Assembles PTX into a cubin by running NVIDIA's ptxas. Any number of threads may call this at
 * once. Results are allocated in the arena of `diagnostics`. */
#ifndef DFC_CODEGEN_PTXAS_H
#define DFC_CODEGEN_PTXAS_H

#include "ir/support/diagnostics.h"
#include "ir/thread/target.h"

typedef struct {
    const char *path;
    const char *version; /* such as "13.0.88" */
} Ptxas;

/* What ptxas says of one entry. */
typedef struct {
    const char *name;
    int registers;
    int spill_bytes; /* stored and loaded */
    int stack_bytes;
} EntryUsage;

typedef struct {
    const void *bytes;
    size_t length;
    LIST(EntryUsage) entries;
    LIST(const char *) messages; /* its warnings, and its C75xx notes of lost performance */
} Cubin;

/* Takes $DFC_PTXAS if that is set, else the first ptxas that is recent enough on $PATH, under
 * $CUDA_HOME, in this program's Python environment, under /usr/local/cuda or $DFC_TOOLS, or
 * installed with this program. Asking for its version takes about 3 ms. Reports one that is absent
 * or too old as SEVERITY_MISSING. */
bool ptxas_find(Ptxas *ptxas, Diagnostics *diagnostics);

typedef LIST(const char *) PathList;

/* The programs that ptxas_find would try, in order. It runs none of them. */
PathList ptxas_candidates(Arena *arena);

/* A line of PTX that asks for the cubin to be optimised less, and so made in less time. */
#define PTX_LONG_MARK "\n// dfc: long code, for ptxas -O1\n"

/* The cubin keeps whatever line information the PTX has. */
bool ptxas_assemble(const Ptxas *ptxas, const Target *target, const char *ptx, Cubin *cubin,
                    Diagnostics *diagnostics);

/* NULL if the cubin has no entry of that name. */
const EntryUsage *cubin_usage(const Cubin *cubin, const char *name);

#endif
