/* Sums of multiples of indices, such as 2 * j + s - 1, and the reads of a halo at them. */
#ifndef DFC_IR_INDEX_SUMS_H
#define DFC_IR_INDEX_SUMS_H

#include "ir/index/program.h"

typedef struct {
    IndexSet indices;
    int steps[MAX_INDICES];
    int shift;
    bool has_rest; /* it also adds something that varies with no index, and is no small constant */
} IndexSum;

/* False for any other value. */
bool value_as_sum(const Value *value, IndexSum *sum);

/* All indices of the kind INDEX_HALO. */
IndexSet halo_axes(const Program *program);
/* Whether it is a reindexing along such. Its subscripts are sums without a rest. */
bool is_halo_read(const Program *program, const Value *value);
/* Whether the reindexing has such subscripts. */
bool reads_at_sums(const Value *reindex);

#endif
