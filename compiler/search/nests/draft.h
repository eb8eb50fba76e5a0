/* A schedule in the making: a program with temporaries, whose statements are not yet in nests.
 *
 * Its last stage holds the loose statements. Each of those stands alone: its `axes` are all the
 * indices that it holds for, tasks too. The stages before, if any are left, stay one nest as they
 * were written. A temporary is read after all that is stored or added to it. */
#ifndef DFC_COMPILER_SEARCH_NESTS_DRAFT_H
#define DFC_COMPILER_SEARCH_NESTS_DRAFT_H

#include "compiler/analysis/analysis.h"
#include "compiler/cost/volume.h"
#include "compiler/search/nests/schedule.h"

typedef struct {
    const LowerInput *input;
    Program *program;
    IndexProfile profile[MAX_INDICES];
    bool is_full;         /* it lacked room for an index that it cannot do without */
    StatementList *added; /* where new statements wait during a rewrite, or NULL */
    IndexSet ranked;      /* axes within the algorithms of ranking, along which nothing is cut */
    IndexSet passes;      /* statements that reduce one of these axes share a nest */
    IndexSet row_blocks;  /* statements with this index share a nest, whatever each reduces */
} Draft;

/* draft.c */

/* Its rankings are expanded, which may already give it temporaries and loose statements. */
Draft *draft_create(const LowerInput *input);
Draft *draft_copy(const Draft *draft);

StatementList *loose_statements(const Draft *draft);
/* Makes all statements loose. False for a program with folds, which stays as it was. */
bool loosen(Draft *draft);
/* Adds a loose statement that stores `value`; it is attributed to the value's own statement. */
Statement *add_store(Draft *draft, int tensor, const Value *const *subscripts, IndexSet axes,
                     const Value *value);
/* Replaces a statement by a copy, which the caller may change. */
Statement *edit_statement(const Draft *draft, const Statement **place);
/* As program_rewrite, but the rule may add loose statements, which stay as it makes them. */
void rewrite_draft(Draft *draft, RewriteRule *rule, void *context);

bool is_temporary(const Draft *draft, int tensor);
/* Its rows start at multiples of a vector, or long ones of a cache line, and reads outside it give
 * 0. The name is made unique. */
int add_temporary(Draft *draft, const char *name, Type type, int rank, const Value *const *shape);
/* The elements that such a row takes. */
const Value *padded_row(const Draft *draft, Type type, const Value *length);
/* An axis from 0 to `extent`, which a launch knows; -1 if the program has no room for one. */
int add_axis(Draft *draft, const char *name, const Value *extent);
/* One for each dimension of the tensor; false if there is no room. */
bool add_axes_of(Draft *draft, int tensor, const Value **subscripts, IndexSet *axes);

/* In the workload: a value that a launch knows, and the points of some indices. */
double workload_value(const Draft *draft, const Value *value);
double workload_points(const Draft *draft, IndexSet indices);
CallSize draft_call_size(const Draft *draft);

/* values.c */

const Value *zero_of(Program *program, Type type);
bool is_zero_constant(const Value *value);
/* A sum, a product or an extreme: its result does not depend on how its terms are numbered. */
bool is_plain_reduction(const Value *value);
/* The quotient, rounded up. */
const Value *divided_up(Program *program, const Value *value, int64_t divisor);
bool starts_at_zero(const Program *program, int index);
bool has_range_at_launch(const Program *program, IndexSet indices);
/* The length of its range, which is never negative. */
const Value *extent_of(Program *program, int index);
/* The extent of a temporary's dimension for the index, or NULL if a launch cannot size one. */
const Value *room_for(Program *program, int index);
/* The index's subscript in that dimension. */
const Value *place_in_range(Program *program, int index);

/* nests.c: groups and orders the statements. NULL if the result would break a rule of the IR. */
Schedule *draft_finish(Draft *draft);

#endif
