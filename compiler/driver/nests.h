/* Lowers the nests of a program's Schedule. One nest is the compilation's kernel. Several are a
 * kernel each, and the compilation's is only their entry: the arguments, and no code. */
#ifndef DFC_COMPILER_DRIVER_NESTS_H
#define DFC_COMPILER_DRIVER_NESTS_H

#include "codegen/metadata.h"
#include "compiler/compilation/compilation.h"
#include "compiler/search/nests/schedule.h"
#include "ir/index/rewrite.h"

typedef struct {
    Kernel kernel;
    const KernelSchedule *schedule;
    Text decisions;          /* from report_lowered */
    const char *code_digest; /* once it has PTX */
} LoweredNest;

typedef struct Nesting {
    const Schedule *schedule;
    LoweredNest *nests;
    Split split; /* empty for one nest */
} Nesting;

/* Fills in the compilation's `nesting`, `kernel`, `decisions` and `selection`. The last two are the
 * lead nest's. */
bool nests_lower(Compilation *compilation, const LowerInput *whole, Diagnostics *diagnostics);

/* Names a lowered compilation's kernel, and its nests after it. */
void nests_rename(Compilation *compilation, const char *name);

/* The kernel that takes the pins, the plan and the trace. */
const Kernel *nests_lead(const Compilation *compilation);

/* The metadata of a lowered compilation's kernel, or of its entry. */
bool nests_write_metadata(MetadataBlob *blob, const Compilation *compilation,
                          const char *fingerprint);

/* The same under its own fingerprint, if it has one yet. Keeps a copy in `metadata`. */
bool nests_keep_metadata(Compilation *compilation, MetadataBlob *blob);

#endif
