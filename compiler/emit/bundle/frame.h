/* What the parts of a bundle's own code share. */
#ifndef DFC_COMPILER_EMIT_BUNDLE_FRAME_H
#define DFC_COMPILER_EMIT_BUNDLE_FRAME_H

#include "compiler/emit/bundle/bundle.h"
#include "ir/thread/integer.h"
#include "runtime/graph/bundle_table.h"

typedef struct {
    Builder *builder;
    const BundleSchedule *schedule;
    Reg table, shared; /* addresses */
    Reg thread, warp, lane;
} BundleFrame;

/* An item of one row. */
typedef struct {
    Reg row;    /* its offset in the table */
    Reg number; /* among the row's items */
} BundleItem;

#define EMIT_IN(frame, ...) emit((frame)->builder, REG_BOOL, &(Instruction){.opcode = __VA_ARGS__})

/* The word at an offset in the table. */
Reg table_word(const BundleFrame *frame, Reg offset, size_t more);
#define ROW_FIELD(frame, row, field) table_word((frame), (row), offsetof(BundleRow, field))
#define HEADER_FIELD(frame, field)                                                                 \
    table_word((frame), int_constant((frame)->builder, 0), offsetof(BundleHeader, field))

/* The items of the rows before this one. */
Reg first_item(const BundleFrame *frame, Reg row);

/* counters.c: what the controller warp of a persistent bundle does. All its lanes take part. */

/* Leaves the number of an item, or one past them all, at this address in shared memory. */
void draw_item(const BundleFrame *frame, Reg mailbox);
void await_dependencies(const BundleFrame *frame, BundleItem item);
/* After a barrier that follows the item's stores. */
void signal_item(const BundleFrame *frame, BundleItem item);
/* The last CTA to end leaves the counters zero. */
void leave_counters(const BundleFrame *frame);

#endif
