/* Chooses the sizes that come from an unused stride: of extent 1, or of an empty tensor.
 *
 * With `strides: [PITCH, 1]` and `assume: PITCH % 8 == 0`, a tensor of one row may arrive with any
 * first stride: PyTorch's is often 1. Every PITCH addresses the same elements, so the call gets one
 * that suits the other tensors and the assumptions. */
#ifndef DFC_RUNTIME_UNUSED_STRIDES_H
#define DFC_RUNTIME_UNUSED_STRIDES_H

#include "runtime/metadata.h"

/* `tensor` is the one that the symbol is bound from. */
bool dfcrt_is_from_unused_stride(const SymbolRecord *symbol, const DfcTensor *tensor);

/* `values` holds every node's value, before and after. A size that fails no check keeps its value.
 * The tensors that are not open have the declared ranks, and extents within the limit. */
void dfcrt_unused_strides_choose(DfcScalar *values, const Metadata *metadata,
                                 const DfcTensor *tensors);

#endif
