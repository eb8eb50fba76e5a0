/* Copies a kernel's code into a bundle. */
#ifndef DFC_COMPILER_EMIT_BUNDLE_GUEST_H
#define DFC_COMPILER_EMIT_BUNDLE_GUEST_H

#include "ir/thread/builder.h"
#include "ir/thread/kernel.h"

/* The bundle's registers that stand for what a launch of its own would give the kernel. */
typedef struct {
    Reg thread, cta, cta_count, shared;
    Reg first_barrier; /* is added to the number of each named barrier; or 0 for none */
    Reg parameters;    /* their address in the table */
    /* The mbarrier, and its parity, that replaces the wait for the predecessor; or 0 for none. */
    Reg ready, parity;
} GuestPlace;

void copy_guest(Builder *builder, const Kernel *kernel, const GuestPlace *place);

#endif
