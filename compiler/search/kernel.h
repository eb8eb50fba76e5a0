/* Compiles one nest: searches for its kernel's Schedule, and takes that down to thread IR. */
#ifndef DFC_COMPILER_SEARCH_KERNEL_H
#define DFC_COMPILER_SEARCH_KERNEL_H

#include "compiler/analysis/profile.h"
#include "compiler/cost/records.h"
#include "compiler/emit/emit.h"
#include "compiler/front/front.h"

#include <jansson.h>

typedef enum { LEVEL_SCHEDULE, LEVEL_INDEX, LEVEL_TILE, LEVEL_THREAD, LEVEL_COUNT } Level;

typedef struct {
    const Program *program;
    const Target *target;
    SettingList schedule;
    const Parsed *parsed;        /* for its workload */
    const IndexProfile *profile; /* by index */
    const int64_t *sizes;        /* by symbol: the workload's, or negative */
    const char *workload_fingerprint;
    const CostModel *model;
    RecordLookup record;
    Partner partner;
    int sms; /* that the first of two partners gets; else 0 */
    /* The program as written, with its trace marks; NULL unless the kernel is traced. No decision
     * depends on it. */
    const Program *marked;
    Text *listings[LEVEL_COUNT]; /* each level is printed to its entry, unless that is NULL */
} LowerInput;

/* A kernel at each level. */
typedef struct {
    /* With the reasons for its decisions. Of a stage graph, it is the lead nest's. */
    const struct Sketch *sketch;
    const KernelSchedule *schedule;
    const TileKernel *tiles;
    Emitted emitted;
    const struct Selection *selection;
    double spread_gain_us; /* by spreading a row over a cluster, against the best without */
} Lowered;

/* Leaves the input's program as it was. Remarks on speed are SEVERITY_PERFORMANCE diagnostics. */
bool lower(Lowered *lowered, const LowerInput *input, Arena *arena, Diagnostics *diagnostics);

/* The workload's time by the cost model, and what costs the most. */
typedef struct {
    double us; /* infinite if `lower` would fail */
    Location location;
    const char *cause, *remedy;
    double spread_gain_us; /* as in Lowered */
    const char *fault;     /* the warning for an internal error on the way, or NULL */
} Quote;

Quote lower_price(const LowerInput *input, Arena *arena);
/* Reports a Quote's fault, unless it is NULL or another has been reported. */
void warn_of_fault(Diagnostics *diagnostics, const char *fault);

#endif
