/* The element types, and numbers in them. The runtime links nothing of the compiler, so it has its
 * own arithmetic, which a test holds to the compiler's. */
#ifndef DFC_RUNTIME_NUMBER_H
#define DFC_RUNTIME_NUMBER_H

#include "runtime/metadata.h"

/* But for dfc_type_name, these take valid types only. */
int dfcrt_type_bytes(DfcType type);
bool dfcrt_type_is_float(DfcType type);

/* The number whose bits are the low ones of `bits`. */
DfcScalar dfcrt_decode(DfcType type, uint64_t bits);
DfcScalar dfcrt_cast(DfcType to, DfcType from, DfcScalar number);
DfcScalar dfcrt_bitcast(DfcType to, DfcType from, DfcScalar number);

#endif
