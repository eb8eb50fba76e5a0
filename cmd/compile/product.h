/* The files that `dfc compile` makes of one kernel or unit, for one target or several. */
#ifndef DFC_CMD_COMPILE_PRODUCT_H
#define DFC_CMD_COMPILE_PRODUCT_H

#include "compiler/driver/driver.h"
#include "compiler/support/files.h"

typedef struct {
    const char *name;
    const char *folder;
    bool is_unit, embedded;
    Compilation *builds; /* one a target; they share an arena and diagnostics */
    size_t count;
} Product;

/* What is to be written once it is built. It needs only the options. */
PathList product_paths(const Product *product);

/* False after an error, if its header would hide another. It needs only the options. */
bool product_check_name(const Product *product);

/* Writes those of its files that were made: all of them, or after a failure the listings. None
 * may be one of `inputs`, or replace a file that dfc did not write. */
bool product_write(const Product *product, bool succeeded, const PathList *inputs);

#endif
