/* What the rewrites of `+=` share. */
#ifndef DFC_COMPILER_SEARCH_NESTS_ADDITIONS_H
#define DFC_COMPILER_SEARCH_NESTS_ADDITIONS_H

#include "compiler/search/nests/rewrites.h"

/* As an f32 or an i64. */
const Value *widened(Program *program, const Value *value);
int writers_of(const Program *program, int tensor);
/* Whether each element gets one term at most, when the statement holds for these indices. */
bool adds_once(const Program *program, const Statement *addition, IndexSet indices);
/* Makes it a store of the old element plus `term`. */
void add_in_place(Program *program, Statement *addition, const Value *term);
/* Values that are built from here on point at this statement in messages. */
void attribute_to(Program *program, const Statement *statement);
/* A temporary that starts at 0, with new axes for its `points`; -1 if those have no room. */
int add_zeroed(Draft *draft, const char *name, Type type, int rank, const Value *const *shape,
               const Value **points, IndexSet *axes);

#endif
