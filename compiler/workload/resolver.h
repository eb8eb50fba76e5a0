/* Works out the arguments of a call on demand, so that a workload's entries may come in any order
 * and a profile costs only what it uses. */
#ifndef DFC_COMPILER_WORKLOAD_RESOLVER_H
#define DFC_COMPILER_WORKLOAD_RESOLVER_H

#include "compiler/workload/workload.h"
#include "ir/eval/evaluator.h"
#include "ir/index/rewrite.h"

typedef enum { PROGRESS_NONE, PROGRESS_STARTED, PROGRESS_DONE, PROGRESS_FAILED } Progress;

/* The program, or the workload's scope: two sets of values over the same arguments. */
typedef struct {
    Arguments arguments;
    Evaluator *evaluator;
    Progress *values;
    bool *walked; /* by value: scratch for resolve_uses, all false between its walks */
} Scope;

typedef struct {
    const WorkloadInput *input;
    const Program *program;
    const Workload *workload;
    Arena *arena;
    Diagnostics *diagnostics;
    bool for_profile;  /* random tensors stay unknown */
    double bytes_left; /* for the elements that must be written */

    Scope own, formulas;
    Progress *symbols;
    Progress *shapes, *strides, *contents; /* by tensor */
    const NamedTensor **given;             /* by tensor; NULL where no file has it */
} Resolver;

/* Takes the sizes and scalars that files and lists give. */
bool resolver_start(Resolver *resolver, const WorkloadInput *input, Arena *arena,
                    Diagnostics *diagnostics);
/* How a message names it, as the subject of a sentence. */
const char *given_title(const NamedTensor *given, Arena *arena);
/* For figures that only steer: it reports nothing, and takes little time and memory. */
void resolver_start_for_profile(Resolver *resolver, const Parsed *parsed, Arena *arena);

/* Each reports what stands in its way, once. */
bool resolve_symbol(Resolver *resolver, int symbol);
bool resolve_shape(Resolver *resolver, int tensor);
bool resolve_contents(Resolver *resolver, int tensor);
/* Every symbol and tensor that the value uses. */
bool resolve_uses(Resolver *resolver, Scope *scope, const Value *value);

/* exact.c: both report a value that the argument cannot hold, unless `for_profile` is set. */
bool check_symbol_fits(Resolver *resolver, int symbol);
/* Fills an allocated tensor from its file, list or formula. */
bool store_given_elements(Resolver *resolver, int tensor);

/* Gives a stride's symbol the least value that leaves no overlap and meets the assumptions. */
bool choose_stride(Resolver *resolver, int symbol);

#endif
