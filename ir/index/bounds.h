/* Bounds that the host can work out before a launch, for the grid and the workspace. */
#ifndef DFC_IR_INDEX_BOUNDS_H
#define DFC_IR_INDEX_BOUNDS_H

#include "ir/index/program.h"

/* Whether it is made of constants, sizes and scalars alone. */
bool is_known_at_launch(const Program *program, const Value *value);
/* What an integer is at most in any task, from sizes and scalars alone; or NULL. */
const Value *value_upper_bound(Program *program, const Value *value);
/* The most that the ranges of `axis` can span over all tasks, from sizes and scalars alone; or
 * NULL. */
const Value *axis_extent_bound(Program *program, int axis);
/* The same for one task, in which what both bounds have cancels. */
const Value *axis_length_bound(Program *program, int axis);
/* The most that one task's range of `axis` can hold in any launch that meets the assumptions. */
int64_t axis_longest(Program *program, int axis);

/* Both ends are included, and infinite where nothing is known. */
typedef struct {
    double low, high;
} ValueRange;

/* What an integer can be, from its types, its constants and the constant bounds of its indices. */
ValueRange value_range(const Program *program, const Value *value);

/* The program with each Index.room in its index's bounds; the same one if it has none. */
const Program *bounded_by_rooms(const Program *program);

#endif
