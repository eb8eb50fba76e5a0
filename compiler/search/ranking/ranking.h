/* Expands topk, argtopk and cutoff into sorts, histograms and ordinary values, which the search
 * then cuts into nests and tiles as it does any others.
 *
 * All algorithms work on keys: integers that are ordered as the ranked numbers are. */
#ifndef DFC_COMPILER_SEARCH_RANKING_RANKING_H
#define DFC_COMPILER_SEARCH_RANKING_RANKING_H

#include "compiler/cost/ranking.h"
#include "compiler/search/nests/draft.h"

enum { MOST_SORTED = 4096 }; /* places that one sort keeps */

/* An element of a row. Among equal keys, the lesser offset comes first. */
typedef struct {
    const Value *key;
    const Value *offset; /* from the start of the ranked range */
} Element;

typedef struct {
    Element element; /* along `axis` */
    int axis;
    int key_bits;           /* keys are signed integers of this width: up to 32, or 64 */
    int offset_bits;        /* offsets are below the greatest number of this width */
    double length, longest; /* in the workload */
    bool weighs;            /* it is a cutoff's */
} Row;

/* Says that an integer fits 32 bits, in which it is then computed with. */
static inline const Value *low_word(Program *program, const Value *value) {
    return value_cast(program, TYPE_I64, value_cast(program, TYPE_I32, value));
}

/* The places that one ranking is asked for. */
typedef struct {
    const Value *place;
    /* Every place is below this, which only the row's tasks decide. It may be far too high. */
    const Value *needed;
    int64_t most;   /* the most that `needed` can be in any call */
    double typical; /* and the most that it is in the workload */
    double count;   /* of the places, for each row */
} Places;

/* places.c */

Places find_places(const Draft *draft, const Value *ranking);
/* Whether it is known when a task starts, as the bound of a range must be. */
bool can_bound_range(const Program *program, const Value *value);

/* operands.c */

/* Whether every nest that computes it gets the same bits. */
bool has_one_rounding(const Program *program, const Value *value);
/* Makes that so for what a ranking ranks, as far as temporaries can. Returns whether it added any.
 */
bool settle_operands(Draft *draft, const Value *ranking);

/* expand.c */

/* Sets Draft.is_full if the program has no room for the axes that they need. */
void expand_rankings(Draft *draft);
/* A topk of `x` along the axis, already expanded. */
const Value *value_at_place(Draft *draft, const Value *x, int axis, const Places *places);
/* By the quicker of selection and sorting. */
double ranking_us(const Draft *draft, const Row *row, const Places *places, bool with_offsets);

/* rows.c */

/* The narrowest type that is known to hold the values of `x`. */
Type source_type(const Value *x);
/* The row of the numbers `x` along an axis. */
Row row_of(const Draft *draft, const Value *x, int axis);
/* Their keys; and the number that one of those stands for. */
const Value *key_of(Program *program, const Value *x);
const Value *number_of_key(Program *program, const Value *x, const Value *key);
/* The element where the condition holds, and elsewhere one that comes after all of the row's. */
Element element_if(Program *program, const Row *row, const Value *condition, Element element);
/* The first point of a range or chunk, and its length. */
const Value *range_begin(Program *program, int axis);
const Value *range_length(Program *program, int axis);
/* `value` at another position along the axis. Outside its range the result means nothing. */
const Value *value_at(Program *program, const Value *value, int axis, const Value *position);
/* An axis from 0 to `extent`, which may depend on tasks. It has this mean length in the workload.
 * Rankings share those of one name and extent. */
int ranking_axis(Draft *draft, const char *name, const Value *extent, double length);
/* A sort or a histogram of `operands` along `axis`, with a row of `length`. */
const Value *make_row(Draft *draft, Op op, int axis, int length, const Value *const *operands);
/* A range from 0 to `length` in blocks, which a launch can count and which so can be tasks. */
typedef struct {
    IndexSet axes;      /* the block, and then the member of a block */
    const Value *place; /* of that member in the range */
    const Value *length;
} Blocks;

/* A temporary with a row of `extent` for each point of `rows`. */
typedef struct {
    IndexSet rows;
    const Value *extent;
    IndexSet axes;             /* of its store, beside the rows */
    const Value *slot, *guard; /* of that store; the guard may be NULL */
    int axis;                  /* along which it is read */
} RowStore;

/* Adds the temporary and the store of `value` in this type. Returns its load, in the value's type.
 */
const Value *store_rows(Draft *draft, const RowStore *store, const char *name, Type type,
                        const Value *value);
/* The indices of a temporary for the value, but for `axis`. */
IndexSet rows_beside(const Program *program, const Value *value, int axis);
/* In the workload. */
double longest_range(const Draft *draft, int index);
RankedVolume volume_of(const Draft *draft, const Row *row);

/* A sorted run of keys, which lie along an axis from `start` on. */
typedef struct {
    const Value *keys;
    int axis;
    const Value *start, *length;
    int length_bits;
} Run;

/* By a binary search: how many of them are greater than `key`, or equal if `or_equal` holds. */
const Value *count_greater(Program *program, Run run, const Value *key, const Value *or_equal);

/* selection.c: radix selection. */

/* The element at a place within the row. Its offset is NULL unless `with_offset`. */
Element select_place(Draft *draft, const Row *row, const Value *place, bool with_offset);
/* Whether each pass is best a nest of its own. */
bool has_shared_passes(const Draft *draft, const Row *row);
double selection_us(const Draft *draft, const Row *row, bool with_offset);
/* The last two are the `max` and the `min` of the row. */
const Value *select_cutoff(Draft *draft, const Value *cutoff, const Value *greatest_x,
                           const Value *least_x);

/* sorting.c: sorts within a tile. */

/* The first places of a row. */
typedef struct {
    const Value *keys, *offsets; /* sorts; the second may be NULL, or the same as the first */
    int offset_bits;             /* at the low end of the words of `offsets` */
} Sorted;

/* For `places` from 1 to MOST_SORTED. */
Sorted sort_row(Draft *draft, const Row *row, int places, bool with_offsets);
double sorting_us(const Draft *draft, const Row *row, int places, bool with_offsets);
Element sorted_at(Program *program, Sorted sorted, const Value *place);
/* The element at a place from `block` on, of a row whose first `needed` places may be asked for.
 * This takes no memory, but reads the row again for each `block` places. */
Element sort_by_blocks(Draft *draft, const Row *row, const Value *needed, int block,
                       const Value *place, bool with_offsets);

/* merging.c: sorts whole rows of any length, through temporaries. */

/* Whether temporaries can hold the rows, and would not be mostly empty. The keys must also have one
 * rounding. */
bool can_merge_sort(const Draft *draft, const Row *row);
/* Sorts only the rows for which `needed` exceeds `beyond`; the first is known within a task.
 * Returns loads, along the row's axis. */
Element merge_sort(Draft *draft, const Row *row, const Value *needed, int beyond,
                   bool with_offsets);

/* candidates.c */

/* The elements of a long row among which its first places lie. */
typedef struct {
    Draft *draft;
    const Value *x;
    int axis;
    Row row;
    double growth;       /* the most places of any call, over those of the workload */
    int length;          /* of a group */
    int group, member;   /* axes; an empty row has one group too */
    Blocks groups;       /* the groups again, as the SMs share them */
    const Value *minima; /* of the groups, once they have been asked for */

    int own;             /* the axis of the candidates */
    const Value *count;  /* its length */
    const Value *offset; /* of each in the row */
    const Value *number; /* its x */
} Candidates;

bool wants_candidates(const Draft *draft, const Value *ranking, const Places *places);
Candidates find_candidates(Draft *draft, const Value *x, int axis, const Places *places);
/* The `min` of the whole row. */
const Value *least_of_groups(Candidates *candidates);

/* confine.c: makes rankings of the candidates out of those that gain by it. */
void confine_rankings(Draft *draft);

#endif
