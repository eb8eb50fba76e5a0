/* What the files that check a graph share. */
#ifndef DFC_COMPILER_FRONT_GRAPH_CHECKER_H
#define DFC_COMPILER_FRONT_GRAPH_CHECKER_H

#include "compiler/front/checker.h"
#include "compiler/front/graph.h"

typedef struct {
    Checker *checker;
    GraphSource *graph;
    const Definitions *definitions;
    SettingList consts;
    BondList loops;     /* the indices of those around the step in hand */
    size_t iterations;  /* of all loops so far */
    NameTable programs; /* of the inline steps, by all that tells them apart */
} GraphChecker;

/* The keys that an inline step has in place of `use`. Any but `stages` may be NULL. */
typedef struct {
    const Node *name, *assume, *tasks, *axes, *stages;
} InlineStep;

/* bonds.c */

/* The tensor or array of that name; NULL after an error. */
const Binding *check_tensor_name(Checker *checker, const char *name, Location location);
/* A tensor or a view, but no array. False after an error. */
bool check_one_tensor(Checker *checker, GraphSource *graph, const char *name, const Node *node,
                      Bond *bond);
/* Adds what an entry of `bind` gives. */
void check_bond(Checker *checker, GraphSource *graph, const Entry *entry, BondList *bonds);

/* inline.c: the program that an inline step stands for, once the step has its bonds. */
const Node *inline_program(GraphChecker *context, const GraphStep *step, const InlineStep *written);

/* checkpoint.c: `arguments` counts the graph's tensors without its temporaries. */
void check_checkpoint(Checker *checker, GraphSource *graph, const Node *section, size_t arguments);

/* graph.c: a const that stands for a loop's index or an array's subscript until it is dropped. NULL
 * after an error. */
Binding *declare_counter(Checker *checker, const char *name, Location location);
/* Drops all that were declared since there were `first` bindings. */
void drop_counters(Checker *checker, size_t first);

#endif
