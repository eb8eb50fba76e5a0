/* A call of a split program, without a GPU: its nests are kernels that run in order, and pass
 * temporaries to each other through the workspace.
 *
 *   | counters | ... | one nest's scratch | temporaries |
 *
 * All nests keep their counters at the start, since each leaves them zero. The size counts the
 * nests that the call skips too, so that a workspace for the largest call serves all smaller ones.
 */
#ifndef DFC_RUNTIME_NESTS_H
#define DFC_RUNTIME_NESTS_H

#include "runtime/prepare.h"

/* The members after `arguments` are filled in by measuring. */
typedef struct {
    const Metadata *entry;
    const Metadata *nests[METADATA_MAX_NESTS];
    int sms[METADATA_MAX_NESTS]; /* that each nest's grid may count */
    const DfcArguments *arguments;
    Launch *whole;    /* of the entry; the temporaries follow the arguments in its `tensors` */
    uint64_t running; /* a bit for each nest whose condition holds */
    Span workspace;   /* after preparing */
} NestedCall;

/* Whether `nest` takes the symbols and tensors of `entry`, and plans from arguments alone. */
bool dfcrt_nest_fits(const Metadata *nest, const Metadata *entry);

/* As dfcrt_launch_measure and dfcrt_launch_prepare, for the whole call. */
DfcStatus dfcrt_nests_measure(NestedCall *call, DfcError *error);
DfcStatus dfcrt_nests_prepare(NestedCall *call, Span workspace, DfcError *error);

/* The launch of one nest, in a call that was measured or prepared. A skipped one has no CTAs. */
DfcStatus dfcrt_nest_measure(Launch *launch, const NestedCall *call, uint32_t nest,
                             DfcError *error);
DfcStatus dfcrt_nest_prepare(Launch *launch, const NestedCall *call, uint32_t nest,
                             DfcError *error);

#endif
