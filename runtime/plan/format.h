/* The stored form of a host plan, which the planner writes and the kernel's dispatcher runs.
 *
 * A plan is an array of records: the header; the first step of each CTA's queue, launch by launch;
 * the merges; and then their inputs and the later steps. A queue folds its pieces, meets its
 * cluster to merge the parts that lie in shared memory, and last attends to the merges in the
 * workspace.
 *
 * Each of those has a counter. A CTA adds itself for the part that it brings. If the merge is its
 * to make and the whole grid is running, it volunteers and waits for the other parts; a merge with
 * no volunteer falls to the last to arrive. Whoever makes a merge brings the result to the next. So
 * nobody waits for a CTA that has not started.
 *
 * After the last record comes a 32-bit checksum of each record, which the kernel verifies. */
#ifndef DFC_RUNTIME_PLAN_FORMAT_H
#define DFC_RUNTIME_PLAN_FORMAT_H

#include <stdint.h>

enum {
    PLAN_RECORD_WORDS = 8,
    PLAN_RECORD_BYTES = 4 * PLAN_RECORD_WORDS,
    PLAN_MOST_RECORDS = 1 << 26,
    PLAN_CTA_BITS = 14,
    PLAN_MOST_CTAS = 1 << PLAN_CTA_BITS,
    PLAN_CLERKS = 32, /* the arrivals that one step makes, a thread each */
    /* A tile's last piece ends where its range does, so an old plan is right for new lengths. */
    PLAN_OPEN_END = INT32_MAX,
};

/* Where a state goes: a slot of the workspace, from 0, or one of these. */
enum {
    SLOT_FINISH = -1, /* it is the whole tile's, and the later stages take it */
    SLOT_SHARED = -2, /* the one slot in this CTA's shared memory */
};

/* A kernel whose own figures differ from the first three takes whole task tiles round-robin. */
typedef struct {
    uint32_t stamp; /* of the kernel's PlanRules */
    uint32_t ctas, tiles;
    uint32_t merges, records;
} PlanHeader;

typedef enum {
    STEP_REST, /* only its barriers */
    STEP_FOLD,
    STEP_GATHER, /* a share of a merge of shared slots, which its inputs name by their CTAs' ranks
                  */
    STEP_MERGE,  /* a share of a merge of slots that the launch before has filled */
    STEP_ARRIVE, /* at the merges of the climbs that follow, which lie side by side */
    STEP_CLIMB,  /* attends one such merge, and each later one that falls to this CTA */
    STEP_KIND_COUNT
} StepKind;

typedef struct {
    uint32_t kind;
    uint32_t next;     /* a later record, or 0 */
    uint32_t barriers; /* of the cluster, to pass first */
    uint32_t merge;    /* for a gather, merge or climb */
    union {
        struct {
            uint32_t tile, first, end; /* in chunks */
            int32_t slot;
        } fold;
        struct {
            uint32_t rank, count;
        } share;
        struct {
            uint32_t climbs;
        } arrive;
        struct {
            uint32_t clerk;      /* its place among those that arrived together */
            uint32_t volunteers; /* for this first merge */
            uint32_t may_wait;   /* further up; not while the CTA has arrivals yet to make */
        } climb;
    };
} PlanStep;

typedef struct {
    uint32_t tile;
    uint32_t inputs, count; /* where its slots are listed, in words of the plan, and how many */
    int32_t slot;           /* of the result; it may be an input's */
    /* The later merge that a climb brings the result to, and whether to volunteer there. */
    uint32_t parent, volunteers;
} PlanMerge;

typedef union {
    PlanHeader header;
    PlanStep step;
    PlanMerge merge;
    uint32_t words[PLAN_RECORD_WORDS];
} PlanRecord;

/* A checksum starts as PLAN_CHECKSUM_SEED plus the record's number. For each word it becomes
 * (checksum ^ word) * PLAN_CHECKSUM_FACTOR, and then its upper half is xored into its lower. Each
 * step is invertible, so a change to any one word changes the result. */
enum { PLAN_CHECKSUM_SEED = 0x5bd1e995, PLAN_CHECKSUM_FACTOR = 0x2c1b3c6d };

_Static_assert(sizeof(PlanRecord) == PLAN_RECORD_BYTES, "the dispatcher loads two vectors");

#endif
