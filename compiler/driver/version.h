/* Which dfc this is. */
#ifndef DFC_COMPILER_DRIVER_VERSION_H
#define DFC_COMPILER_DRIVER_VERSION_H

#define DFC_VERSION "0.2.0"

/* The SHA-256 of dfc's own sources, in hexadecimal. The Makefile defines it. */
extern const char dfc_source_hash[];

#endif
