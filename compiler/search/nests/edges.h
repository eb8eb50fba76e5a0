/* The edges of a program, from a value to its readers. One that is cut goes through a temporary,
 * and one that is shared through a halo in shared memory. Any other stays within its nest. */
#ifndef DFC_COMPILER_SEARCH_NESTS_EDGES_H
#define DFC_COMPILER_SEARCH_NESTS_EDGES_H

#include "compiler/search/loops/halos.h"
#include "compiler/search/nests/draft.h"

typedef struct {
    const Value *value;
    /* For a load that is a factor of a product: its whole tensor is copied, with this dimension
     * innermost. Otherwise -1. */
    int innermost;
    bool cut;
    const Value *product; /* whose factor it repacks, or NULL */
} Edge;

typedef LIST(Edge) EdgeList;

/* edges.c. None is cut yet. */
EdgeList find_edges(const Draft *draft);
/* The draft is the one in which they were found, or a copy. */
void cut_edges(Draft *draft, EdgeList edges);
/* The same, and the chosen ones of `shifted` are shared. */
void place_edges(Draft *draft, EdgeList edges, ShiftedList shifted);
/* Whether it is one window of a tensor, and no factor of a matrix product. The search for a
 * kernel's tiles stages such a load where that gains. */
bool is_left_to_tiles(const Draft *draft, const Shifted *shifted);
/* Chooses these reads, in place of any cut of what they read. */
void choose_shared(const Draft *draft, EdgeList edges, Shifted *shifted);
/* Each loop of a nest computes again all that it needs, so the code for a chain of loops grows with
 * its square. This cuts such chains short, and returns how often. */
size_t cut_long_chains(Draft *draft);

/* The indices of a temporary for the value: its own, and the tasks that bound those. */
IndexSet temporary_indices(const Program *program, const Value *value);
/* Whether a temporary could hold the value: no fold changes it, and a launch can size it. */
bool can_materialise(const Draft *draft, const Value *value);

/* Adds a temporary for it and the store to that, and returns the load. */
const Value *materialise(Draft *draft, const Value *value, const char *name);

/* packing.c */

typedef struct {
    const Value *extent; /* NULL if a launch cannot size it */
    const Value *subscript;
} Dimension;

/* Those of a temporary's indices that need a dimension. */
IndexSet dimension_indices(const Draft *draft, IndexSet indices);
Dimension dimension_for(const Draft *draft, int index);

/* repack.c */

/* Whether the store could leave a product's tile in aligned sectors. */
bool has_whole_rows(const Draft *draft, const Statement *store);
/* Adds an edge for each factor of a product that copies cannot take in vectors as it lies. */
void find_repacking(const Draft *draft, const Value *product, const Contraction *contraction,
                    EdgeList *edges);
/* Adds a temporary with the tensor's elements and `outside`, and this dimension innermost. Returns
 * it, or -1 if there is no room. */
int copy_tensor(Draft *draft, int tensor, int innermost, const char *suffix);
const Value *load_from_copy(Program *program, const Value *load, int copy, int innermost);
/* Returns the load from the copy; or `load`, if there is no room for one. */
const Value *repack(Draft *draft, const Value *load, int innermost);

/* saving.c: has these loads of inouts read temporaries. False if none can hold one of them. */
bool save_loads(Draft *draft, ValueList loads);

#endif
